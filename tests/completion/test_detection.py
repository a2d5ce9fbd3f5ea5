"""The detection curve's kernels and its fit, against quadrature and a general optimiser."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit, log_ndtr, logit, ndtr

from ivmf import _core
from ivmf._runtime import communicator
from ivmf.completion.data.cells import Cells
from ivmf.completion.detection import Curve
from ivmf.completion.factor_model.blanks import Blanks, Expected

# A margin's centre and spread, the slope, and the share that is blank at random.
CASES = [
    (1, 0.7, 2, 1e-9),
    (-3, 1, 1, 0.01),
    (-0.7, 1, 5, 0.05),
    (2.5, 0.8, 4, 0.02),
    (6, 1, 30, 1e-12),
    (60, 1, 5, 1e-6),
]


def distribution_of_a_blank(centre, spread, slope, share):
    grid = centre + spread * np.linspace(-10, 10, 40_001)
    density = stats.norm.pdf(grid, centre, spread) * (share + (1 - share) * ndtr(-slope * grid))
    return lambda x: np.interp(x, grid, (density.cumsum() - density / 2) / density.sum())


def with_curve(blank, values, thresholds, slope, share):
    rows, cols = (each.astype(np.int32) for each in np.nonzero(~blank))
    cells = Cells(rows, cols, blank.shape, lo=values[~blank], hi=values[~blank])
    columns = np.ones(blank.shape[1], bool)
    curve = Curve(columns, thresholds, slope, share, thresholds.mean(), 0.2, variation=0)
    return Blanks(cells, curve, (0, 0), 2), curve


@pytest.mark.parametrize(("centre", "spread", "slope", "share"), CASES)
def test_the_normals_of_a_blank_mix_to_its_posterior(kernel, centre, spread, slope, share):
    levels = (np.arange(4001) + 0.5) / 4001
    margins, spreads = (np.full((1, len(levels)), each, float) for each in (centre, spread))
    _core.given_blank(margins, spreads, levels, slope, share, 1)
    places = centre + spread * np.linspace(-9, 4, 50)
    found = ndtr((places[:, None] - margins) / spreads).mean(axis=1)
    expected = distribution_of_a_blank(centre, spread, slope, share)(places)
    assert_allclose(found, expected, atol=5e-4)


@pytest.mark.parametrize(("centre", "spread", "slope", "share"), CASES)
def test_draws_of_a_blank_follow_its_posterior(kernel, centre, spread, slope, share):
    n, m, threshold = 3, 7001, 1.5
    expected = (
        np.full((n, 1), centre + threshold),
        np.zeros((m, 1)),
        np.ones(n),
        np.full(m, 1.0 * spread),
    )
    starts, cols = m * np.arange(n + 1), np.tile(np.arange(m, dtype=np.int32), n)
    below, values = distribution_of_a_blank(centre, spread, slope, share), None
    blanks = starts, cols, expected, np.full(n, threshold), slope, share
    for seed in range(6):  # The later draws may be steps from the last.
        values = _core.draw_blanks(*blanks, seed, (0, 0), False, 2, last=values)
        assert stats.kstest(values - threshold, below).pvalue > 0.001


def table_with_blanks(n, m):
    rng = np.random.default_rng(0)
    expected = Expected(
        rng.normal(0, 0.4, (n, 3)),
        rng.normal(0, 0.8, (m, 3)),
        *(rng.uniform(0.4, 0.8, k) for k in (n, m)),
    )
    p, q = expected[:2]
    means = p[:, :-1] @ q[:, :-1].T + p[:, -1:] + q[:, -1]
    spreads = np.outer(*expected[2:])
    values, thresholds = rng.normal(means, spreads), rng.normal(-0.6, 0.3, n)
    blank = rng.random((n, m)) < 0.05 + 0.95 * ndtr(2.5 * (thresholds[:, None] - values))

    def log_likelihoods(thresholds, log_slope, logit_share):
        slope, share, t = np.exp(log_slope), expit(logit_share), thresholds[:, None]
        faint = ndtr((t - means) / np.hypot(spreads, 1 / slope))
        detected = np.log1p(-share) + log_ndtr(slope * (values - t))
        return np.where(blank, np.log(share + (1 - share) * faint), detected)

    return blank, values, expected, log_likelihoods


def test_scores_are_the_gradients_of_the_likelihood(kernel):
    blank, values, expected, log_likelihoods = table_with_blanks(4, 1203)
    at, step = (np.full(4, -1.2), np.log(0.7), logit(0.1)), 1e-6
    blanks, curve = with_curve(blank, values, at[0], 0.7, 0.1)
    moved = ([each + step * (k == which) for k, each in enumerate(at)] for which in range(3))
    gradients = (
        np.stack([log_likelihoods(*each) for each in moved], 1) - log_likelihoods(*at)[:, None]
    ) / step
    scores = blanks.scores(curve, expected)
    assert_allclose(scores[:, 0], gradients.sum(axis=2), rtol=2e-3, atol=0.1)
    assert_allclose(scores[:, 1:], gradients @ gradients.mT, rtol=2e-3, atol=0.1)


def test_steps_from_afar_reach_the_greatest_likelihood():
    blank, values, expected, log_likelihoods = table_with_blanks(5, 4000)
    blanks, curve = with_curve(blank, values, np.full(5, 1.0), 0.5, 0.002)
    for _ in range(40):
        curve = curve.improved(blanks.scores(curve, expected), communicator.SERIAL)
    best = optimize.minimize(
        lambda x: -log_likelihoods(x[:5], *x[5:]).mean(), np.append(np.zeros(6), -2), tol=1e-7
    ).x
    assert_allclose(curve.thresholds, best[:5], atol=0.01)
    assert_allclose([curve.slope, curve.share], [np.exp(best[5]), expit(best[6])], rtol=0.02)


@pytest.mark.parametrize("rank", [1, 7, 16, 40])
def test_full_lines_that_share_equations_get_the_same_draws(kernel, rank):
    rng, n, m = np.random.default_rng(rank), 11, 300
    rows, cols = np.indices((n, m), np.int32).reshape(2, -1)[:, rng.permutation(n * m)[3:]].copy()
    values = rng.normal(size=len(rows))
    lines = Cells(rows, cols, (n, m), lo=values, hi=values).lines(0, 1)
    other, noise = rng.normal(size=(m, rank + 1)), rng.uniform(1, 2, m)

    def drawn(full):
        own, prior = np.zeros((n, rank + 1)), (np.ones(rank + 1), np.zeros(rank + 1))
        squares = _core.draw_lines(
            lines, own, other, *prior, 1.5, 5, np.ones(n), noise, [(1, 0)], False, 2, full=full
        )
        return np.column_stack([own, squares])

    assert_allclose(drawn(m), drawn(0), rtol=1e-9, atol=1e-11)


def test_no_more_cells_are_overwritten_than_a_line_has():
    places, values = np.zeros(2, np.int32), np.ones(2)
    lines = Cells(places[:1], places[:1], (2, 2), lo=values[:1], hi=values[:1]).lines(0, 1)
    with pytest.raises(ValueError, match="fewer measured cells"):
        lines.overwrite_last(places, values)

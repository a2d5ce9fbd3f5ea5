"""Rows drawn from a mixture of multivariate t whose parameters are known."""

import numpy as np
import pytest
from scipy import stats

import ivmf
from ivmf.completion.mixture_model import t_mixture
from ivmf.completion.mixture_model.imputation import COMPONENTS, MEASURED_CELLS, DenseRows, Mixtures

INF = np.inf


def draws(means, covariances, freedom, lo, hi, count, among=1, restarts=None):
    """Draw one row's hidden cells, as (count, cells, among), with components of equal shares."""
    precisions = np.linalg.inv(covariances)
    parameters = {
        "means": means.T,
        "precisions": precisions[:, *np.tril_indices(len(lo))].T,
        "log_weights": np.linalg.slogdet(precisions)[1][None] / 2,
        "freedom": np.array([freedom], float),
        "effects": np.empty((0, len(lo))),
    }
    mixtures = Mixtures(
        {name: each[None].copy() for name, each in parameters.items()}, MEASURED_CELLS
    )
    ends = (np.tile(np.array(end, float), (count, 1)) for end in (lo, hi))
    lo, hi = ends
    rows = DenseRows(np.empty((count, 0)), lo=lo, hi=hi)
    return mixtures[[0] * among].draw(rows, 0, 1, restarts=restarts)[0].reshape(count, -1, among)


def test_hidden_cells_have_the_distribution_that_rejection_gives(kernel):
    random, freedom = np.random.default_rng(0), 6
    means = random.normal(0, 0.7, (COMPONENTS, 6))
    covariances = stats.wishart(20, (np.eye(6) + 1) / 40).rvs(COMPONENTS, random)
    lo, hi = np.array([[-INF, 1, -INF, 0, -0.5, 0.3], [-0.2, 1, INF, 2, -0.5, INF]])
    known, hidden = lo == hi, lo < hi

    # Given the measured cells, each component is a t again.
    pairs = list(zip(means, covariances, strict=True))
    margins = [stats.multivariate_t(c[known], s[known][:, known], freedom) for c, s in pairs]
    odds, parts = np.array([each.pdf(lo[known]) for each in margins]), []
    for (c, s), count in zip(pairs, random.multinomial(100_000, odds / odds.sum()), strict=True):
        inverse, offset, ties = np.linalg.inv(s[known][:, known]), (lo - c)[known], s[hidden]
        shape = ties[:, hidden] - ties[:, known] @ inverse @ ties[:, known].T
        shape *= (freedom + offset @ inverse @ offset) / (freedom + 2)
        centre = c[hidden] + ties[:, known] @ inverse @ offset
        parts.append(stats.multivariate_t(centre, shape, freedom + 2).rvs(count, random))
    exact = np.vstack(parts)
    exact = exact[((lo[hidden] < exact) & (exact < hi[hidden])).all(axis=1)]

    found = draws(means, covariances, freedom, lo, hi, 5000, among=20)
    for direction in (*np.eye(4), [1, 1, 1, 1], [1, -1, 1, -1]):
        first, *_, before, last = (found.mT @ direction).T
        for each in (first, last):
            assert stats.ks_2samp(each, exact @ direction).pvalue > 0.001
        assert abs(np.corrcoef(before, last)[0, 1]) < 0.15


def test_rows_that_restart_from_exact_draws_stay_exact_where_steps_alone_would_lag():
    # The two cells are nearly opposite, so each holds the other still.
    covariance, count = np.array([[1, -0.999], [-0.999, 1]]), 2000
    same = np.zeros((COMPONENTS, 2)), np.tile(covariance, (COMPONENTS, 1, 1))
    exact = stats.multivariate_t([0, 0], covariance, 10, seed=0).rvs(4 * count)
    exact = exact[(exact < 2).all(axis=1)]
    restarts = np.float32(exact[: 2 * count]).reshape(2, -1)
    warm, cold = (
        draws(*same, 10, [-INF, -INF], [2, 2], count, 2, each)[:, 0].T for each in (restarts, None)
    )
    others = exact[2 * count :, 0]
    assert all(stats.ks_2samp(each, others).pvalue > 0.001 for each in warm)
    assert abs(np.corrcoef(warm)[0, 1]) < 0.1
    assert cold.std() < 0.6 * others.std()


@pytest.mark.parametrize("room", [t_mixture.MOST_RESTARTS, 0])
def test_each_row_is_drawn_near_its_own_value_with_and_without_restarts(
    room, monkeypatch, tmp_path
):
    monkeypatch.setattr(t_mixture, "MOST_RESTARTS", room)
    random = np.random.default_rng(0)
    truth = random.normal(size=(2500, 1)) + random.normal(0, 0.1, (2500, 4))
    model = ivmf.BayesianImputer(floor={0: -0.5, 1: 0}, random_state=0)
    drawn = model.fit(truth.clip([-0.5, 0, -INF, -INF])).sample(20)
    assert (model._fit.model.restarts is not None) == bool(room)
    # The best possible is 0.12, and the values of other rows would give 0.6.
    assert (drawn.mean(axis=0) - truth)[truth[:, 1] < 0, 1].std() < 0.25

    model.save(path := tmp_path / "model.npz", data=True)
    np.testing.assert_array_equal(ivmf.load(path).sample(20), drawn)
    model.save(path)
    assert ivmf.load(path)._fit.model.restarts is None


def test_an_outlier_that_only_shows_once_a_missing_value_is_filled_is_set_aside():
    # All cells follow the first, which is a gap and starts at 0, where it agrees with the outlier.
    covariance = 1 + np.diag([0] + [0.01] * 11)
    same = np.zeros((COMPONENTS, 12)), np.tile(covariance, (COMPONENTS, 1, 1))
    found = draws(*same, 100, [-INF, 0] + [2] * 10, [INF, 0] + [2] * 10, 200)
    np.testing.assert_allclose(found.mean(), 2, atol=0.05)

"""Rows drawn from a mixture of multivariate t whose parameters are known."""

import numpy as np
from scipy import stats

from ivmf.completion.mixture_model.imputation import COMPONENTS, MEASURED_CELLS, DenseRows, Mixtures

INF = np.inf


def draws(means, covariances, freedom, lo, hi, count, among=1):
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
    return mixtures[[0] * among].draw(rows, 0, 1)[0].reshape(count, -1, among)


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


def test_an_outlier_that_only_shows_once_a_missing_value_is_filled_is_set_aside():
    # All cells follow the first, which is a gap and starts at 0, where it agrees with the outlier.
    covariance = 1 + np.diag([0] + [0.01] * 11)
    same = np.zeros((COMPONENTS, 12)), np.tile(covariance, (COMPONENTS, 1, 1))
    found = draws(*same, 100, [-INF, 0] + [2] * 10, [INF, 0] + [2] * 10, 200)
    np.testing.assert_allclose(found.mean(), 2, atol=0.05)

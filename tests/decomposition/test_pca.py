"""IntervalPCA, against scikit-learn's PCA of points that stand for the boxes."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from ivmf import IntervalArray, IntervalPCA
from ivmf.datasets import make_uniform

METHODS = ["centers", "vertices", "complete"]
BOXES = (make_uniform(12, 4, random_state=0) - 0.5) * [1, 10, 3, 5]


def corners(X, reach=1.0):
    """Shape (2 ** n_columns, n_rows, n_columns)."""
    signs = np.array(list(itertools.product([-1, 1], repeat=X.shape[1])))
    return X.mid + reach * signs[:, None] * X.rad


@pytest.mark.parametrize("shape", [(30, 6), (6, 30), (400, 150)])
@pytest.mark.parametrize("method", METHODS)
def test_points_give_ordinary_pca(method, shape):
    X = np.random.default_rng(0).standard_normal(shape) + 1e6
    ours, theirs = IntervalPCA(4, method=method).fit(X), PCA(4, svd_solver="full").fit(X)
    for name in ("components_", "explained_variance_", "explained_variance_ratio_", "mean_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-7)
    scores = ours.transform(X)
    assert_allclose(scores, theirs.transform(X), atol=1e-7)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), rtol=1e-12)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    # Two-point Gauss quadrature has the exact second moments of a uniform spread.
    ("method", "reach"),
    [("centers", 0), ("vertices", 1), ("complete", 3**-0.5)],
)
def test_each_method_is_the_pca_of_its_enumerated_points(method, reach, standardize):
    points = StandardScaler(with_std=standardize).fit_transform(np.vstack(corners(BOXES, reach)))
    ours, theirs = IntervalPCA(3, method=method, standardize=standardize).fit(BOXES), PCA(3)
    scores = theirs.fit_transform(points)
    assert_allclose(ours.components_, theirs.components_, atol=1e-10)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)
    assert_allclose(ours.explained_variance_, scores.var(axis=0) * 12 / 11)
    assert_allclose(ours.loadings_, np.corrcoef(points.T, scores.T)[:4, 4:], atol=1e-10)


@given(st.sampled_from(METHODS), st.booleans(), st.integers(0, 99))
def test_interval_scores_are_the_hull_of_the_corners_scores(method, standardize, seed):
    X = make_uniform(5, 3, random_state=seed) - 0.5
    pca = IntervalPCA(2, method=method, standardize=standardize).fit(X)
    scores, box = [pca.transform(corner) for corner in corners(X)], pca.transform_interval(X)
    assert_allclose([box.lo, box.hi], [np.min(scores, 0), np.max(scores, 0)], atol=1e-12)


@pytest.mark.parametrize("unit", [1e3, 1e-6, 1e150])
@pytest.mark.parametrize("standardize", [False, True])
def test_scores_follow_the_units_unless_standardized(standardize, unit):
    pca = IntervalPCA(method="vertices", standardize=standardize)
    expected = pca.fit_transform(BOXES) * (1 if standardize else unit)
    assert_allclose(pca.fit_transform(BOXES * unit), expected, rtol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_column_is_not_blown_up_by_standardizing(method):
    X = IntervalArray(*(np.c_[end, np.full(12, 0.1)] for end in (BOXES.lo, BOXES.hi)))
    pca = IntervalPCA(5, method=method, standardize=True).fit(X)
    assert pca.explained_variance_ratio_[:4].sum() == pytest.approx(1)
    assert_allclose(pca.loadings_[4], 0)
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(5), atol=1e-12)


def test_identical_rows_have_no_variance_to_explain():
    pca = IntervalPCA().fit(np.ones((4, 3)))
    assert_allclose(pca.explained_variance_ratio_, 0)
    assert_allclose(pca.transform(np.ones((1, 3))), 0)


@pytest.mark.parametrize("rank", [3, 8])
@pytest.mark.parametrize("same_widths", [False, True])
def test_a_wide_table_has_the_variances_of_its_corners_covariance(same_widths, rank):
    X = make_uniform(8, 200, random_state=0)
    X = IntervalArray.from_midrad(X.mid, 0.3) if same_widths else X
    covariance = np.cov(X.mid.T) + np.diag((X.rad**2).sum(axis=0) / 7)
    pca = IntervalPCA(rank, method="vertices").fit(X)
    variances, V = pca.explained_variance_, pca.components_.T
    assert_allclose(variances, np.linalg.eigvalsh(covariance)[::-1][:rank], rtol=1e-12)
    assert_allclose(covariance @ V, V * variances, atol=1e-12)


def test_a_table_too_wide_for_its_gram_matrix_is_decomposed():
    mid = np.outer([-1, 0, 1], np.ones(250_000))
    pca = IntervalPCA(1, method="vertices").fit(IntervalArray(mid - 2, mid + 2))
    assert_allclose(pca.explained_variance_, [(2 * 250_000 + 3 * 2**2) / 2])
    assert_allclose(pca.components_, 1 / 500)

"""Sparse input gives the results of the same matrix made dense, and is never made dense."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import svds

import ivmf
from ivmf import ISVD, IntervalArray, IntervalNMF, IntervalPCA, SparseIntervalArray, isvd
from ivmf.decomposition import endpoint_gram, factors
from tests.decomposition.test_blocks import on_shards
from tests.decomposition.test_isvd import VARIANTS
from tests.ends import assert_allclose, assert_array_equal

# Tall and wide, both with a Gram matrix that is formed, and with one that is only multiplied.
SHAPES = [(40, 13), (13, 40), (520, 410), (410, 520)]


def ratings(shape, density=None, signed=False):
    """Ranges around 1 to 5, in rows and columns that are unevenly popular."""
    rng = np.random.default_rng(0)
    count = int(shape[0] * shape[1] * (density or (0.5 if min(shape) < 100 else 0.03)))
    places = tuple((side * rng.random(count) ** 2).astype(np.int32) for side in shape)
    lo = sparse.csr_array((np.ones(count), places), shape)
    lo.data = rng.integers(1, 6, lo.nnz) - rng.random(lo.nnz) * (1 + signed)
    hi = lo.copy()
    hi.data += 2 * rng.random(lo.nnz)
    return SparseIntervalArray(lo, hi)


def assert_same_factors(ours, theirs):
    for name in "USV":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_method_gives_the_dense_factors(shape, signed, monkeypatch):
    monkeypatch.setattr(endpoint_gram, "_TERMS_PER_STRIP", 10**5)
    X = ratings(shape, signed=signed)
    dense = X.toarray()
    for method, target in VARIANTS if min(shape) < 100 else [VARIANTS[k] for k in (0, 1, 4, -2)]:
        ours, theirs = (isvd(form, 4, method=method, target=target) for form in (X, dense))
        assert_same_factors(ours, theirs)
        assert ours.h_mean(X) == pytest.approx(theirs.h_mean(dense), abs=1e-7)


def test_linear_programs_give_the_dense_factors():
    mid = ratings((30, 4), signed=True).mid
    X = SparseIntervalArray(mid - 1e-4 * abs(mid), mid + 1e-4 * abs(mid))
    assert_same_factors(isvd(X, 2, method="lp"), isvd(X.toarray(), 2, method="lp"))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("unit", [np.float32(1), 1e-170])
def test_scipy_points_give_the_singular_values_of_svds(kernel, form, unit):
    X = ratings((900, 500)).hi.astype(np.float32)
    expected = np.sort(svds(X.astype(float), 11, random_state=0)[1])[::-1]
    assert_allclose(isvd(form(X.astype(type(unit)) * unit), 11).S.hi / unit, expected, rtol=1e-10)


@pytest.mark.parametrize("shape", SHAPES[1:3])
@pytest.mark.parametrize(
    "model",
    [
        ISVD(3),
        ISVD(3, standardize=True),
        ISVD(3, standardize=True, method="isvd4"),
        IntervalPCA(3),
        IntervalPCA(0.4),
        IntervalPCA("auto"),
        IntervalPCA(3, method="vertices", standardize=True),
        IntervalNMF(2, random_state=0),
    ],
    ids=repr,
)
def test_every_estimator_gives_the_dense_answers(model, shape, tmp_path):
    def answers(X):
        model.fit(X).save(tmp_path / "model.npz")
        loaded = ivmf.load(tmp_path / "model.npz")
        boxes = getattr(loaded, "transform_interval", loaded.transform)(X[:9])
        return loaded.components_, loaded.transform(X), boxes, loaded.score(X)

    X = ratings(shape)
    for ours, theirs in zip(answers(X), answers(X.toarray()), strict=True):
        assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES[1:])
@pytest.mark.parametrize(
    ("model", "settings"),
    [(ISVD, {}), (ISVD, {"method": "isvd4"}), (IntervalPCA, {"standardize": True})],
)
def test_shards_give_the_serial_result(model, settings, shape):
    def job(X):
        fitted = model(3, **settings).fit(X)
        return fitted.transform(X), fitted.score(X)

    X = ratings(shape, signed=bool(settings))
    (scores, score), results = job(X), on_shards(job, X)
    assert_allclose(np.concatenate([part for part, _ in results]), scores, atol=1e-5)
    assert_allclose([each for _, each in results], score, atol=1e-7)


def test_the_threads_change_no_bit():
    X = ratings((3000, 500), 0.1)
    one, two = (ISVD(3, n_jobs=threads).fit(X).decomposition_ for threads in (1, 2))
    assert_array_equal(one.U, two.U)


def test_a_column_with_a_large_offset_keeps_the_small_singular_values():
    X = sparse.hstack([ratings((600, 420)).hi, np.full((600, 1), 1e8)])
    exact = np.linalg.svd(X.toarray(), compute_uv=False)[:5]
    assert_allclose(isvd(X, 5).S.hi, exact, rtol=1e-7)
    assert_allclose(isvd(X.T, 5).S.hi, exact, rtol=1e-7)


@pytest.mark.parametrize("method", ["joint", "isvd4"])
@pytest.mark.parametrize("filled", [0, 2])
def test_components_beyond_the_rank_are_zero(method, filled):
    X = sparse.diags_array(np.where(np.arange(500) < filled, np.arange(500) + 1.0, 0))
    S = isvd(SparseIntervalArray(X, 2 * X), 3, method=method).S
    assert_allclose(S.hi, [4, 2, 0] if filled else [0, 0, 0], atol=1e-9)


@pytest.mark.parametrize("method", ["joint", "isvd1"])
def test_the_sampled_h_mean_is_close_to_the_exact_one(method, monkeypatch):
    X = ratings((3000, 4000), 0.01, signed=True)
    fitted = isvd(X, 8, method=method)
    exact = fitted.h_mean(X)
    monkeypatch.setattr(factors, "_MOST_CELLS_REBUILT", 0)
    monkeypatch.setattr(factors, "_SAMPLE_SIDE", 1000)
    assert fitted.h_mean(X) == pytest.approx(exact, abs=1e-4)
    monkeypatch.setattr(factors, "_SAMPLE_SIDE", 10**9)
    assert fitted.h_mean(X) == pytest.approx(exact, abs=1e-12)


def test_a_matrix_of_ten_billion_cells_needs_little_memory():
    X = ratings((50_000, 200_000), 2e-5)
    tracemalloc.start()
    model = ISVD(2).fit(X)
    for fitted in (model, IntervalPCA(2).fit(X)):
        assert fitted.transform_interval(X).shape == (50_000, 2)
        assert fitted.score(X) < 1
    assert 0 < model.decomposition_.h_mean(X) < 1
    row = model.decomposition_.reconstruct(7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (row.shape, peak < 2e8) == ((200_000,), True)
    with pytest.raises(MemoryError, match="a few rows at a time"):
        model.decomposition_.reconstruct()


@pytest.mark.parametrize("target", "abc")
def test_single_rows_are_those_of_the_whole_reconstruction(target):
    fitted = isvd(ratings((40, 13)), 3, method="isvd4", target=target)
    for rows in (0, -1, slice(3, 9), [5, 2], np.arange(40) % 7 == 0):
        assert_allclose(fitted.reconstruct(rows), fitted.reconstruct()[rows], atol=1e-12)


def one_cell(lo, hi):
    return SparseIntervalArray(*(sparse.csr_array([[1, 0, 0], [0, 2, end]]) for end in (lo, hi)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: isvd(one_cell(np.nan, np.nan), 1),
            ValueError,
            "row 1, column 2.*remove its entry",
        ),
        (lambda: isvd(one_cell(3, np.inf), 1), ValueError, "row 1, column 2.*support="),
        (lambda: IntervalNMF(1).fit(one_cell(-1, 1)), ValueError, "row 1, column 2 reaches down"),
        (lambda: isvd(ivmf.Observations([1], [1], [1]), 1), TypeError, r"X\.to_sparse\(\)"),
        (
            lambda: ISVD(1).fit(one_cell(1, 2)).transform(IntervalArray([[1, 2, np.nan]])),
            ValueError,
            "fitted on a sparse matrix",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_support_closes_stored_cells():
    assert_same_factors(isvd(one_cell(3, np.inf), 2, support=(1, 5)), isvd(one_cell(3, 5), 2))

"""Sparse interval matrices, against dense ones and exact rationals."""

import operator
import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ivmf import IntervalArray, Observations, SparseIntervalArray
from tests.ends import assert_array_equal
from tests.exact import exact_cells, exact_product, matrices, plus

inf = np.inf
DENSE = IntervalArray([[1, 0, -2], [0, 0, 0], [0, -3, 4]], [[2, 5, 0], [0, 0, 0], [0, -1, 4]])
FORMS = [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_array, sparse.dok_array]


def as_sparse(X, form=sparse.csr_array):
    return SparseIntervalArray(form(X.lo), form(X.hi))


@pytest.mark.parametrize("form", FORMS)
def test_an_entry_that_one_end_lacks_is_zero_there(form):
    X = as_sparse(DENSE, form)
    assert (X.shape, X.nnz, X.lo.nnz, X.hi.nnz, X.is_point) == ((3, 3), 5, 5, 5, False)
    assert_array_equal(X.toarray(), DENSE)
    assert_array_equal(X.T.toarray(), DENSE.T)
    assert_array_equal(X.mid.toarray(), DENSE.mid)
    assert_array_equal(pickle.loads(pickle.dumps(X)).toarray(), DENSE)


def test_indexing_gives_matrices():
    X, rows = as_sparse(DENSE), np.array([2, 0])
    for key in (
        slice(1, None),
        slice(0),
        rows,
        (rows, ...),
        (slice(None), rows),
        rows[[0, 1, 1]] > 0,
    ):
        assert_array_equal(X[key].toarray(), DENSE[key])
    assert_array_equal(X[-1].toarray(), DENSE[-1:])
    assert_array_equal(X[:, 1].toarray(), DENSE[:, 1:2])


def test_ordered_matrices_are_not_copied_and_others_are_not_changed():
    lo = sparse.csr_array(DENSE.lo)
    assert np.shares_memory(SparseIntervalArray(lo, abs(lo)).lo.data, lo.data)
    jumbled = sparse.csr_array(([1.0, 2, 4], [1, 0, 1], [0, 3]))
    assert_array_equal(SparseIntervalArray(jumbled).lo.toarray(), [[2, 5]])
    assert (jumbled.indices.tolist(), jumbled.data.tolist()) == ([1, 0, 1], [1, 2, 4])


@pytest.mark.parametrize(
    "values", [[1.0, 2.0**-60], [0.1, 0.2, -0.3], [2**53, 1], np.int8([100, 100]), [True, True]]
)
def test_repeated_entries_enclose_their_exact_sum(values):
    places = np.zeros(len(values), int)
    matrix = sparse.coo_array((values, (places, places)))
    total = sum(map(Fraction, np.asarray(values).tolist()))
    for product in (SparseIntervalArray(matrix) @ [[1]], IntervalArray([[1]]) @ matrix):
        [[(lo, hi)]] = exact_cells(product)
        assert lo <= total <= hi <= lo + 1e-15 * max(total, 1)


@given(st.data(), st.sampled_from([np.float32, np.float64]), st.sampled_from(FORMS[:3]))
def test_a_product_encloses_the_exact_one_on_either_side(choices, dtype, form):
    limit = choices.draw(st.sampled_from([1.0, float(np.finfo(dtype).max)]))
    depth = choices.draw(st.integers(0, 4))
    A, B = (choices.draw(matrices(shape, dtype, limit)) for shape in ((2, depth), (depth, 3)))
    rows, columns = exact_cells(A), exact_cells(B.T)
    for product in (as_sparse(A, form) @ B, A @ as_sparse(B, form)):
        assert (product.dtype, product.shape) == (dtype, (2, 3))
        for row, cells in zip(rows, exact_cells(product), strict=True):
            for column, (lo, hi) in zip(columns, cells, strict=True):
                terms = list(map(exact_product, row, column))
                assert lo <= plus(*(t[0] for t in terms)) <= plus(*(t[1] for t in terms)) <= hi


def test_a_product_is_as_narrow_as_the_dense_one():
    X, points = as_sparse(DENSE), np.array([[1.0, -2, 3], [-1, 0, 2], [4, 1, -1]])
    for other in (points, points[0], IntervalArray(points - 2, points + 1)):
        assert_array_equal(X @ other, DENSE @ other)
        assert_array_equal(other @ X, other @ DENSE)


def test_a_scipy_matrix_multiplies_vectors_and_its_stored_zeros_absorb_infinity():
    x, S = IntervalArray([1, 2, 3], [2, 3, inf]), sparse.csr_array(([1, -1, 0], [0, 1, 2], [0, 3]))
    for product in (SparseIntervalArray(S) @ x, x @ S.T, x @ sparse.csr_matrix(S).T):
        assert_array_equal(product, [[-2, 0]])
    assert_array_equal(x @ sparse.coo_array(np.array([1, -1, 0])), [-2, 0])
    assert S.nnz == 3
    with pytest.raises(ValueError, match=r"\(2,\) and \(1, 3\)"):
        x[:2] @ S


def test_observations_give_the_hull_of_repeats_and_zeros_for_what_is_missing():
    cells = Observations(
        [7, 3, 7, 3, 7], list("baaab"), [1, 2, np.nan, 4, -1], [2, 2, np.nan, 5, 0]
    )
    assert_array_equal(cells.to_sparse().toarray(), [[[2, 5], [0, 0]], [[0, 0], [-1, 2]]])
    assert len(cells) == 5


S = sparse.csr_array(DENSE.hi)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: SparseIntervalArray(S, 0 * S), ValueError, "row 0, column 0: lower bound 2.0 is"),
        (
            lambda: SparseIntervalArray(S[1:].tocsc() * inf),
            ValueError,
            "row 1, column 1.*no number",
        ),
        (lambda: SparseIntervalArray(S, S[:2]), ValueError, "of one shape"),
        (lambda: SparseIntervalArray(DENSE.lo), TypeError, "use IntervalArray"),
        (lambda: as_sparse(DENSE) @ S, TypeError, "one dense operand"),
        (lambda: operator.matmul(S, DENSE), TypeError, r"SparseIntervalArray\(sparse\) @ X"),
        (lambda: np.asarray(as_sparse(DENSE)), TypeError, "use its .lo"),
        (lambda: DENSE + as_sparse(DENSE), TypeError, "toarray"),
        (lambda: SparseIntervalArray(sparse.eye_array(10**6)).toarray(), MemoryError, "some rows"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()

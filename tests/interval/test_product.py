"""The interval product against exact arithmetic, on every kernel path and in both precisions."""

import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ivmf import IntervalArray, _core
from ivmf.linalg import endpoint_matmul
from tests.ends import assert_array_equal
from tests.exact import KINDS, exact, exact_cells, exact_product, matrices, of_kind, plus

inf = np.inf
pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def assert_encloses_the_hull_tightly(A, B):
    result, limits, depth = A @ B, np.finfo(A.dtype), A.shape[1]
    assert (result.dtype, result.shape) == (A.dtype, (len(A), B.shape[1]))
    columns = exact_cells(B.T)
    for row, cells in zip(exact_cells(A), exact_cells(result), strict=True):
        for column, cell in zip(columns, cells, strict=True):
            terms = list(map(exact_product, row, column))
            for end, outward in enumerate((-1, 1)):
                hull = plus(*(term[end] for term in terms))
                if isinstance(hull, float):
                    assert cell[end] == hull
                    continue
                # A term is rounded once when it is formed, and once in each later addition.
                ulp = exact(limits.eps) * sum(abs(term[end]) for term in terms)
                slack = (depth + 1) * (ulp + exact(limits.smallest_subnormal))
                assert 0 <= outward * (cell[end] - hull) <= slack


@given(st.data())
def test_the_product_encloses_the_exact_hull_and_is_wider_only_by_rounding(kernel, dtype, choices):
    n, k, m = choices.draw(st.tuples(*[st.integers(0, 5)] * 3))
    A, B = (choices.draw(matrices(shape, dtype, 2.0**40)) for shape in ((n, k), (k, m)))
    assert_encloses_the_hull_tightly(A, B)


@pytest.mark.parametrize("left", KINDS)
@pytest.mark.parametrize("right", KINDS)
def test_every_path_rounds_outward(kernel, dtype, left, right):
    random = np.random.default_rng(0)
    for n, k, m in [(2, 3, 11), (17, 3, 1), (9, 2, 17), (17, 2, 9)]:
        A, B = (
            IntervalArray(
                *of_kind(kind, random.normal(size=s).astype(dtype), random.random(s) < 0.1)
            )
            for kind, s in ((left, (2, n, k)), (right, (2, k, m)))
        )
        assert_encloses_the_hull_tightly(A, B)


def whole_numbers(kind, shape, random, dtype):
    ends = random.integers(-9, 10, (2, *shape)).astype(dtype)
    return IntervalArray(*of_kind(kind, ends, random.random(ends.shape) < 2 / ends.size))


def hull_of_whole_numbers(A, B):
    """Small whole numbers are multiplied and added without rounding."""
    with np.errstate(invalid="ignore"):
        corners = np.array([a[:, :, None] * b for a in (A.lo, A.hi) for b in (B.lo, B.hi)])
    corners[np.isnan(corners)] = 0
    return corners.min(axis=0).sum(axis=1), corners.max(axis=0).sum(axis=1)


# Ragged against every tile, and past the edge of a task, of a block's side and of its depth. Then
# the same for thin products, by rows and by columns, and for those that are cut into slabs.
@pytest.mark.parametrize(
    "sizes",
    [
        *[(1, 1, 1), (13, 7, 67), (101, 3, 401), (9, 1031, 35), (3100, 2, 33), (9, 2, 3100)],
        *[(1, 8209, 1), (13, 1301, 11), (1100, 3, 2), (3, 37, 1100), (100, 2100, 4), (9, 4099, 17)],
    ],
)
def test_the_product_is_exact_across_the_edges_of_tiles_and_blocks(kernel, dtype, sizes):
    (n, k, m), random = sizes, np.random.default_rng(0)
    pairs = [(kind, kind) for kind in KINDS] + [("point", "signed"), ("signed", "point")]
    for left, right in pairs:
        A, B = (
            whole_numbers(left, (n, k), random, dtype),
            whole_numbers(right, (k, m), random, dtype),
        )
        expected = hull_of_whole_numbers(A, B)
        for result in (A @ B, A._map(np.asfortranarray) @ B._map(np.asfortranarray)):
            assert np.array_equal((result.lo, result.hi), expected), (left, right)


def test_every_thread_rounds_outward_and_their_number_changes_nothing(kernel, dtype):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 400, 400)).astype(dtype)
    for operation, left, right in [
        (_core.multiply, np.tile(a, 3), np.tile(b, 3)),
        (_core.matmul, a, b),
        (_core.matmul, a, b[:, :3]),
        (_core.matmul, a.T, b[:, :3]),
        (_core.matmul, a.reshape(4, -1), b.reshape(-1, 4)),
    ]:
        lo, hi = operation(left, left, right, right, 3)
        assert np.array_equal((lo, hi), operation(left, left, right, right, 1))
        assert np.mean(lo < hi) > 0.99


@pytest.fixture
def intervals(dtype):
    return lambda lo, hi: IntervalArray(np.array(lo, dtype), np.array(hi, dtype))


def test_mixed_signs_widen_the_product_but_not_the_endpoint_product(kernel, intervals):
    row, column = intervals([[1, 1]], [[2, 2]]), intervals([[1], [-1]], [[1], [-1]])
    assert_array_equal(row @ column, [[[-1, 1]]])
    assert_array_equal(endpoint_matmul(row, column), [[[0, 0]]])


def test_the_product_is_not_the_wider_midpoint_radius_one(kernel, intervals):
    assert_array_equal(intervals([[1]], [[9]]) @ intervals([[1]], [[9]]), [[[1, 81]]])


@pytest.mark.parametrize("operation", [operator.mul, operator.matmul])
def test_zero_times_infinity_is_zero(kernel, intervals, operation):
    for a, b, expected in [((0, 1), (-inf, 1), [-inf, 1]), ((0, 0), (-inf, inf), [0, 0])]:
        A, B = (intervals([[lo]], [[hi]]) for lo, hi in (a, b))
        assert_array_equal(operation(A, B), [[expected]])
        assert_array_equal(operation(B, A), [[expected]])


def test_cancellation_does_not_lose_a_small_term(kernel, dtype):
    assert (IntervalArray(np.array([1e16, 1, -1e16], dtype)) @ np.ones(3, dtype)).contains(1)


def test_overflow_opens_only_the_outer_end(kernel, dtype, intervals):
    largest = np.finfo(dtype).max
    huge = intervals([largest], [largest])
    assert_array_equal(huge * 10, [[largest, inf]])
    assert_array_equal(huge @ np.array([-10], dtype), [-inf, -largest])
    opposed = intervals([largest, -largest], [largest, -largest]) @ intervals([9, 9], [10, 10])
    assert opposed.contains(0)


@given(st.sampled_from(KINDS[:3]), st.sampled_from(KINDS[:3]), st.integers(0, 99))
def test_the_endpoint_product_spans_the_four_products_of_ends(dtype, left, right, seed):
    random = np.random.default_rng(seed)
    A, B = whole_numbers(left, (3, 4), random, dtype), whole_numbers(right, (4, 2), random, dtype)
    products = np.array([A.lo @ B.lo, A.lo @ B.hi, A.hi @ B.lo, A.hi @ B.hi])
    result = endpoint_matmul(A, B)
    assert_array_equal((result.lo, result.hi), (products.min(axis=0), products.max(axis=0)))
    assert (A @ B).contains(result).all()


def test_the_endpoint_product_refuses_infinite_ends(intervals):
    with pytest.raises(ValueError, match="needs finite cells"):
        endpoint_matmul(intervals([[0]], [[inf]]), [[1]])


@pytest.mark.parametrize("operation", [operator.matmul, endpoint_matmul])
def test_shapes_that_do_not_match_are_named(dtype, operation):
    X = IntervalArray(np.ones((2, 3), dtype))
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(2, 3\)"):
        operation(X, X)

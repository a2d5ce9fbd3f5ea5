"""Interval arithmetic against exact arithmetic, on every kernel path and in both precisions."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from ivmf import IntervalArray, _core
from ivmf.linalg import endpoint_matmul

inf = np.inf
pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])

# Between them, pairs of these take every path of the product.
KINDS = ["signed", "point", "non-negative", "unbounded"]
LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda end: np.repeat(end, 3, axis=1)[:, ::3],
    lambda end: end[::-1, ::-1].copy()[::-1, ::-1],
]


def exact(x):
    return Fraction(float(x)) if math.isfinite(x) else float(x)


def exact_cells(X):
    return [[(exact(lo), exact(hi)) for lo, hi in row] for row in np.asarray(X).tolist()]


def plus(*terms):
    """Fractions beyond the largest float cannot be added to an infinity."""
    return next((term for term in terms if isinstance(term, float)), None) or sum(terms)


def times(x, y):
    if x == 0 or y == 0:
        return Fraction(0)
    return x * y


def exact_sum(a, b):
    return plus(a[0], b[0]), plus(a[1], b[1])


def exact_difference(a, b):
    return exact_sum(a, (-b[1], -b[0]))


def exact_product(a, b):
    corners = [times(x, y) for x in a for y in b]
    return min(corners), max(corners)


def round_up(value, dtype):
    """The least float that is not below `value`."""
    largest = exact(np.finfo(dtype).max)
    if abs(value) > largest:
        return inf if value > 0 else -inf if value == -inf else -largest
    nearest = dtype(float(value))
    return exact(nearest if exact(nearest) >= value else np.nextafter(nearest, dtype(inf)))


def of_kind(kind, ends, opened):
    """Makes intervals from two layers of numbers, and two of flags that say which ends to open."""
    lo, hi = np.sort(np.abs(ends) if kind == "non-negative" else ends, axis=0)
    if kind == "unbounded":
        lo, hi = np.where(opened[0], -inf, lo), np.where(opened[1], inf, hi)
    return (ends[0], ends[0]) if kind == "point" else (lo, hi)


@st.composite
def matrices(draw, shape, dtype, limit):
    width = np.finfo(dtype).bits
    numbers = st.floats(-limit, limit, width=width) | st.sampled_from([0, 1, -1, 2.0**-20])
    ends = draw(arrays(dtype, (2, *shape), elements=numbers))
    ends = of_kind(draw(st.sampled_from(KINDS)), ends, draw(arrays(bool, (2, *shape))))
    return IntervalArray(*(draw(st.sampled_from(LAYOUTS))(end) for end in ends))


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
    for n, k, m in [(2, 3, 11), (11, 3, 2)]:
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


# Ragged against every tile, and past the edge of a task, of a block's side and of its depth.
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1), (13, 7, 67), (101, 3, 401), (7, 1031, 35), (3100, 2, 33), (9, 2, 3100)]
)
def test_the_product_is_exact_across_the_edges_of_tiles_and_blocks(kernel, dtype, sizes):
    (n, k, m), random = sizes, np.random.default_rng(0)
    pairs = [(kind, kind) for kind in KINDS] + [("point", "signed"), ("signed", "point")]
    for left, right in pairs:
        A, B = (
            whole_numbers(left, (n, k), random, dtype),
            whole_numbers(right, (k, m), random, dtype),
        )
        result = A @ B
        assert np.array_equal((result.lo, result.hi), hull_of_whole_numbers(A, B)), (left, right)


def test_every_thread_rounds_outward_and_their_number_changes_nothing(kernel, dtype):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 400, 400)).astype(dtype)
    for operation in (_core.matmul, _core.multiply):
        lo, hi = operation(a, a, b, b, 3)
        assert np.array_equal((lo, hi), operation(a, a, b, b, 1))
        assert np.mean(lo < hi) > 0.99


@pytest.mark.parametrize(
    ("operation", "oracle"),
    [(operator.add, exact_sum), (operator.sub, exact_difference), (operator.mul, exact_product)],
)
@given(st.data())
def test_cellwise_arithmetic_gives_the_narrowest_enclosure(dtype, operation, oracle, choices):
    shape = choices.draw(st.tuples(st.integers(0, 3), st.integers(0, 3)))
    limit = choices.draw(st.sampled_from([1.0, float(np.finfo(dtype).max)]))
    A, B = (choices.draw(matrices(shape, dtype, limit)) for _ in range(2))
    for rows in zip(*map(exact_cells, (A, B, operation(A, B))), strict=True):
        for a, b, cell in zip(*rows, strict=True):
            lo, hi = oracle(a, b)
            assert cell == (-round_up(-lo, dtype), round_up(hi, dtype))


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

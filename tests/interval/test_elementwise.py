"""Cell-wise operations and sums against rationals and mpmath, on every kernel path."""

import ctypes
import operator
import platform
from contextlib import contextmanager
from fractions import Fraction

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ivmf import IntervalArray, linalg
from tests.ends import assert_array_equal
from tests.exact import exact, exact_cells, exact_product, matrices, plus, round_up

inf = np.inf
pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def any_matrices(choices, dtype, count=1):
    shape = choices.draw(st.tuples(st.integers(0, 3), st.integers(0, 6)))
    limit = choices.draw(st.sampled_from([1.0, 100.0, float(np.finfo(dtype).max)]))
    return [choices.draw(matrices(shape, dtype, limit)) for _ in range(count)]


def cell_by_cell(*arrays):
    return zip(*(exact_cells(X.reshape(1, -1))[0] for X in arrays), strict=True)


def exact_sum(a, b):
    return plus(a[0], b[0]), plus(a[1], b[1])


def exact_difference(a, b):
    return exact_sum(a, (-b[1], -b[0]))


def exact_quotient(a, b):
    if b == (0, 0):
        return -inf, inf
    if b[0] < 0 < b[1]:
        return exact_product(a, (-inf, inf))
    lo = -inf if b[1] == 0 else Fraction(0) if b[1] == inf else 1 / b[1]
    hi = inf if b[0] == 0 else Fraction(0) if b[0] == -inf else 1 / b[0]
    return exact_product(a, (lo, hi))


def exact_power(a, n):
    if n < 0:
        return exact_quotient((1, 1), exact_power(a, -n))
    values = [end**n for end in a] + [0] * (n > 0 and a[0] < 0 < a[1])
    return min(values), max(values)


@pytest.mark.parametrize(
    ("operation", "oracle"),
    [
        (operator.add, exact_sum),
        (operator.sub, exact_difference),
        (operator.mul, exact_product),
        (operator.truediv, exact_quotient),
        (lambda a, b: abs(a), lambda a, b: (max(a[0], -a[1], 0), max(-a[0], a[1]))),
        (lambda a, b: a**2, lambda a, b: exact_power(a, 2)),
    ],
)
@given(st.data())
def test_arithmetic_gives_the_narrowest_enclosure(kernel, dtype, operation, oracle, choices):
    A, B = any_matrices(choices, dtype, 2)
    for a, b, cell in cell_by_cell(A, B, operation(A, B)):
        lo, hi = oracle(a, b)
        assert cell == (-round_up(-lo, dtype), round_up(hi, dtype))


@pytest.mark.parametrize(
    ("operation", "oracle"), [(operator.mul, exact_product), (operator.truediv, exact_quotient)]
)
def test_every_pair_of_signs_zeros_and_infinities(kernel, dtype, operation, oracle):
    ends = [-inf, -4, -0.0, 0.0, 2, inf]
    pairs = [(lo, hi) for lo in ends[:-1] for hi in ends[1:] if lo <= hi]
    A, B = (
        IntervalArray(*np.array(cells, dtype).T)
        for cells in (np.repeat(pairs, len(pairs), axis=0), pairs * len(pairs))
    )
    for a, b, cell in cell_by_cell(A, B, operation(A, B)):
        assert cell == oracle(a, b), (a, b)


@given(st.data(), st.integers(-5, 9))
def test_a_power_encloses_the_exact_one_and_an_even_one_is_never_negative(
    kernel, dtype, choices, n
):
    (A,) = any_matrices(choices, dtype)
    limits = np.finfo(dtype)
    for a, cell in cell_by_cell(A, A**n):
        lo, hi = exact_power(a, n)
        assert cell[0] <= lo <= hi <= cell[1]
        assert n % 2 or cell[0] >= 0 or (n < 0 and a == (0, 0))
        for end, true in zip(cell, (lo, hi), strict=True):
            if 1e-30 < abs(true) < 1e30 and n > 0:
                assert abs(end - true) <= n * exact(limits.eps) * abs(true)


def test_only_whole_exponents_are_taken(dtype):
    A = IntervalArray(dtype(2), dtype(3))
    assert_array_equal(A**2.0, [4, 9])
    for exponent in (0.5, np.nan, A, [1, 2]):
        with pytest.raises(TypeError, match="whole number"):
            A**exponent


def assert_encloses_tightly(name, A):
    """Each end is outside the true value, and by a few epsilons of it."""
    limits, result = np.finfo(A.dtype), getattr(np, name)(A)
    eps, least, largest = map(float, (limits.eps, limits.smallest_subnormal, limits.max))
    assert result.dtype == A.dtype
    with mpmath.workprec(150):
        for ends, bounds, outward in ((A.lo, result.lo, -1), (A.hi, result.hi, 1)):
            for x, bound in zip(ends.ravel().tolist(), bounds.ravel().tolist(), strict=True):
                x = np.clip(x, -1e4, 1e4) if name == "exp" else max(x, 0)
                true = getattr(mpmath, name)(x)
                assert outward * bound >= outward * true, x
                if abs(true) < largest / 2:
                    assert (
                        abs(bound - true)
                        <= (1 if name == "sqrt" else 11) * eps * abs(true) + 2 * least
                    ), x


@pytest.mark.parametrize("name", ["sqrt", "exp", "log"])
@given(st.data())
def test_functions_enclose_mpmaths_values(kernel, dtype, name, choices):
    (A,) = any_matrices(choices, dtype)
    assert_encloses_tightly(name, A if name == "exp" else A[A.hi > 0])


@pytest.mark.parametrize("name", ["sqrt", "exp", "log"])
def test_functions_hold_over_every_binade_and_where_their_reductions_turn(kernel, dtype, name):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    binades = 2 ** random.uniform(limits.minexp - limits.nmant, limits.maxexp, 500)
    near = 1 + random.normal(size=500) * 10 ** random.uniform(-16, -2, 500)
    if name == "exp":
        turns = random.integers(2 * (limits.minexp - 60), 2 * limits.maxexp + 4, 500)
        x = np.r_[binades, -binades, near * turns * np.log(2) / 2, random.normal(size=500)]
    else:
        x = np.r_[binades, near, near * 2 ** (random.integers(-5, 6, 500) / 2)]
    assert_encloses_tightly(name, IntervalArray(x.astype(dtype)))


def test_exact_values_stay_exact_and_a_cell_outside_the_domain_is_named(kernel, dtype):
    A = IntervalArray(np.array([[0, -1], [1, -3]], dtype), np.array([[0, 4], [1, -2]], dtype))
    assert_array_equal(np.sqrt(A[0]), [[0, 0], [0, 2]])
    assert_array_equal(np.exp(A[0, 0]), [1, 1])
    assert_array_equal(np.log(A[1, 0]), [0, 0])
    with pytest.raises(ValueError, match=r"row 1, column 1: sqrt is defined nowhere in \[-3, -2\]"):
        np.sqrt(A)
    with pytest.raises(ValueError, match="cell 0: log"):
        np.log(A[0])


@given(st.data())
def test_sums_and_means_enclose_the_exact_ones(kernel, dtype, choices):
    (A,) = any_matrices(choices, dtype)
    for axis, lines in ((0, A.T), (1, A), (None, A.reshape(1, -1))):
        if count := lines.shape[1]:
            results = cell_by_cell(A.sum(axis), A.mean(axis), A.min(axis), A.max(axis))
            for line, (total, mean, least, most) in zip(exact_cells(lines), results, strict=True):
                lows, highs = zip(*line, strict=True)
                assert total[0] <= plus(*lows) <= plus(*highs) <= total[1]
                assert mean[0] <= plus(*lows) / count <= plus(*highs) / count <= mean[1]
                assert (least, most) == ((min(lows), min(highs)), (max(lows), max(highs)))


def test_long_sums_round_outward_along_every_axis(dtype):
    A = IntervalArray(np.full((1000, 300), 0.1, dtype))
    for total, count in ((A.sum(), 300_000), (A.sum(0), 1000), (np.cumsum(A, 1)[:, -1], 300)):
        (cell,) = next(cell_by_cell(total))
        assert cell[0] < count * exact(dtype(0.1)) < cell[1]
        assert total.width.max() < 1000 * np.finfo(dtype).eps * count * 0.1
    with pytest.raises(ValueError, match="no cells"):
        A[:0].mean()


@pytest.mark.parametrize(
    "shapes",
    [
        ((), ()), ((5,), ()), ((700, 3), (3,)), ((3, 1), (1, 2100)), ((1500, 1), (1500, 2)),
        ((2, 1, 4), (3, 1)), ((2, 0, 3), (3,)), ((2, 3, 0), ()), ((1, 1), (0,)),
    ],
)  # fmt: skip
@pytest.mark.parametrize("order", "CF")
def test_shapes_broadcast_as_in_numpy(dtype, shapes, order):
    random = np.random.default_rng(0)
    a, b = (np.asarray(random.integers(-9, 9, shape), dtype, order=order) for shape in shapes)
    A = IntervalArray(a, a + 1)
    assert_array_equal(A - b, IntervalArray(a - b, a + 1 - b), strict=True)
    assert_array_equal(abs(b - A).hi, np.maximum(abs(b - a), abs(b - a - 1)))
    with pytest.raises(ValueError, match="broadcast"):
        IntervalArray(np.ones(2)) + np.ones(3)


@contextmanager
def flush_to_zero():
    """Sets the two flags that a library built with -ffast-math sets when it is loaded."""
    libm, saved = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(saved)
    flushing = (ctypes.c_uint32 * 8)(*saved[:7], saved[7] | 0x8040)
    libm.fesetenv(flushing)
    try:
        yield
    finally:
        libm.fesetenv(saved)


@pytest.mark.skipif(
    (platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"), reason="needs x86-64 glibc"
)
def test_flush_to_zero_changes_no_answer(kernel, dtype):
    limits = np.finfo(dtype)
    small, huge = 1000 * limits.smallest_subnormal, limits.max / 4
    lo, hi = np.zeros((17, 17), dtype), np.full((17, 17), small)
    double, weights = hi.astype(float) * 1.0001, sparse.csr_array(hi)

    def answers():
        A, B = IntervalArray(lo, hi), IntervalArray(-huge, huge) + lo
        return [
            *(A, A @ B, A[0] @ B[0], A * B, -A, abs(-A), A / 3, A.sqrt(), A.log(), A.sum(0)),
            *(A.astype(float), IntervalArray(double).astype(np.float32), A + np.zeros(17)),
            *(A * float(double[0, 0]), A.hull(-A), (A + A).intersect(A), (-A).min(), A.max()),
            *(A.mid, A.rad, A.width, A.is_point, A == 0, A.contains(-hi), repr(A[0, 0])),
            *(IntervalArray.from_midrad(lo, hi), np.maximum(A, 0), B @ weights, A.censor(0)),
            *(linalg.singular_value_bounds(A), linalg.guaranteed_rank(hi[:1, :1])),
            linalg.solve(np.eye(17), A[0]),
            IntervalArray(pd.DataFrame({"a_min": lo[0], "a_max": hi[0]})),
        ]

    expected = answers()
    with flush_to_zero():
        flushed = answers()
        assert not (hi * dtype(1)).any()
    for at, pair in enumerate(zip(flushed, expected, strict=True)):
        assert_array_equal(*pair, err_msg=f"answer {at}")
    assert expected[2].contains(17 * float(small) * float(huge))

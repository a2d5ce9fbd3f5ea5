"""Exact interval arithmetic on rationals, and the matrices that it is compared on."""

import math
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ivmf import IntervalArray

inf = np.inf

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
    return [[(exact(lo), exact(hi)) for lo, hi in row] for row in X.to_numpy().tolist()]


def plus(*terms):
    """Fractions beyond the largest float cannot be added to an infinity."""
    return next((term for term in terms if isinstance(term, float)), None) or sum(terms)


def times(x, y):
    if x == 0 or y == 0:
        return Fraction(0)
    if isinstance(x, float) or isinstance(y, float):
        return inf if (x > 0) == (y > 0) else -inf
    return x * y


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
    width, least = np.finfo(dtype).bits, float(np.finfo(dtype).smallest_subnormal)
    numbers = st.floats(-limit, limit, width=width) | st.sampled_from(
        [0, 1, -1, 2.0**-20, 3 * least, -least]
    )
    ends = draw(arrays(dtype, (2, *shape), elements=numbers))
    ends = of_kind(draw(st.sampled_from(KINDS)), ends, draw(arrays(bool, (2, *shape))))
    return IntervalArray(*(draw(st.sampled_from(LAYOUTS))(end) for end in ends))

"""The assignment solver against SciPy's, on every kernel path."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal
from scipy.optimize import linear_sum_assignment

from ivmf.linalg import linear_assignment

inf = np.inf
SHAPES = array_shapes(min_dims=2, max_dims=2, min_side=0, max_side=19)


def total(cost, pairs):
    rows, cols = pairs
    assert len(set(rows)) == len(set(cols)) == len(rows) == min(cost.shape)
    assert_array_equal(rows, np.sort(rows))
    return cost[rows, cols].sum()


@given(arrays(float, SHAPES, elements=st.sampled_from([-2, 0, 1, 1, 3, inf])), st.booleans())
def test_ties_and_forbidden_pairs_give_scipys_verdict(kernel, cost, maximize):
    cost = -cost if maximize else cost
    try:
        best = total(cost, linear_sum_assignment(cost, maximize))
    except ValueError:
        with pytest.raises(ValueError, match="infeasible"):
            linear_assignment(cost, maximize)
    else:
        assert total(cost, linear_assignment(cost, maximize)) == best


@pytest.mark.parametrize("shape", [(1, 1), (67, 67), (200, 200), (45, 131), (131, 45)])
def test_a_unique_optimum_is_scipys_pair_for_pair(kernel, shape):
    random = np.random.default_rng(0)
    cost = random.normal(size=shape)
    assert_array_equal(linear_assignment(cost), linear_sum_assignment(cost))
    assert_array_equal(linear_assignment(cost, True), linear_sum_assignment(cost, True))
    cost[(random.random(shape) < 0.8) & ~np.eye(*shape, dtype=bool)] = inf
    assert_array_equal(linear_assignment(cost), linear_sum_assignment(cost))


@pytest.mark.parametrize("shape", [(70, 70), (33, 70), (70, 33)])
def test_hard_whole_number_costs_reach_the_optimum(kernel, shape):
    i, j = np.indices(shape)
    for cost in (i * j, (i - j) ** 2, 0 * i, np.random.default_rng(0).integers(0, 30, shape)):
        assert total(cost, linear_assignment(cost)) == total(cost, linear_sum_assignment(cost))


@pytest.mark.parametrize("scale", [2.0**1020, 2.0**-1070])
@given(arrays(float, SHAPES, elements=st.integers(-15, 15), fill=st.nothing()))
def test_costs_at_either_end_of_the_floats_reach_the_optimum(kernel, scale, cost):
    assert total(cost, linear_assignment(cost * scale)) == total(cost, linear_sum_assignment(cost))


@pytest.mark.parametrize("penalty", [1e18, 1e300, np.finfo(float).max])
def test_a_huge_cost_forbids_a_pair_without_blurring_the_others(kernel, penalty):
    random = np.random.default_rng(0)
    orders = np.array(list(permutations(range(6))))
    for _ in range(50):
        cost = random.random((6, 6))
        cost[(random.random((6, 6)) < 0.5) & (random.permutation(np.eye(6)) == 0)] = inf
        best = orders[cost[range(6), orders].sum(axis=1).argmin()]
        assert_array_equal(linear_assignment(np.minimum(cost, penalty))[1], best)


def test_any_layout_and_type_gives_the_same_pairs_and_is_left_unchanged():
    cost = np.random.default_rng(0).permutation(35).reshape(5, 7) ** 3
    expected = linear_sum_assignment(cost)
    strided = np.repeat(cost * 1.0, 2, axis=1)[:, ::2]
    for given_cost in (
        cost * 1.0,
        cost.astype("f4"),
        np.asfortranarray(cost),
        strided,
        cost.tolist(),
    ):
        assert_array_equal(linear_assignment(given_cost), expected)
        assert_array_equal(given_cost, cost)


@pytest.mark.parametrize(
    ("cost", "maximize", "message"),
    [
        ([[1, 2], [np.nan, 4]], False, "nan at row 1, column 0"),
        ([[1, -inf], [3, 4]], False, "-inf at row 0, column 1"),
        ([[1, inf], [3, 4]], True, "inf at row 0, column 1.* -inf to forbid"),
        ([[1, inf], [3, inf]], False, "infeasible"),
        ([[1, inf, inf], [3, inf, inf], [1, 1, 1]], False, "infeasible"),
        ([1, 2], False, "must be a matrix"),
    ],
)
def test_costs_without_an_optimum_are_refused(kernel, cost, maximize, message):
    with pytest.raises(ValueError, match=message):
        linear_assignment(cost, maximize)

"""The three pairings against a search through all permutations."""

from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from ivmf.linalg import align

each_method = pytest.mark.parametrize("method", ["optimal", "stable", "greedy"])


@st.composite
def factors(draw):
    """Two factors, and the absolute cosine of each upper column with each lower one."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    lower, upper = random.normal(size=(2, 4, draw(st.integers(1, 5))))
    return lower, upper, np.abs(1 - cdist(upper.T, lower.T, "cosine"))


@given(factors())
def test_the_optimal_pairing_has_the_greatest_total(case):
    lower, upper, cosine = case
    columns = range(len(cosine))
    best = max(permutations(columns), key=lambda order: cosine[columns, order].sum())
    assert_array_equal(align(lower, upper)[0], best)


@given(factors())
def test_the_stable_pairing_is_the_only_one_that_no_two_columns_would_leave(case):
    lower, upper, cosine = case
    columns = range(len(cosine))
    stable = [
        order
        for order in permutations(columns)
        if not any(
            cosine[i, order[j]] > max(cosine[i, order[i]], cosine[j, order[j]])
            for i, j in product(columns, columns)
        )
    ]
    assert stable == [tuple(align(lower, upper, "stable")[0])]


@given(factors())
def test_the_greedy_pairing_gives_each_favourite_to_its_closest_suitor(case):
    lower, upper, cosine = case
    order, _ = align(lower, upper, "greedy")
    assert sorted(order) == list(range(len(cosine)))
    for favourite in cosine.argmax(axis=1):
        suitors = [i for i, row in enumerate(cosine) if row.argmax() == favourite]
        assert order[max(suitors, key=lambda i: cosine[i, favourite])] == favourite


def test_the_pairings_differ_where_they_should():
    # Against the axes, the cosines are these entries: the last row brings each column to length 1.
    cosines = np.array([[0.5, 0.45, 0.0], [0.48, 0.4, 0.1], [0.3, 0.2, 0.19]])
    lower = np.vstack([cosines, np.sqrt(1 - np.sum(cosines**2, axis=0))])
    assert_array_equal(align(lower, np.eye(4, 3), "optimal")[0], [1, 0, 2])
    assert_array_equal(align(lower, np.eye(4, 3), "stable")[0], [0, 1, 2])
    # Greedy serves the losers in the order of their claims, though the second has the better one.
    lower[:3] = cosines = np.array([[0.5, 0.0, 0.0], [0.48, 0.2, 0.1], [0.45, 0.4, 0.19]])
    lower[3] = np.sqrt(1 - np.sum(cosines**2, axis=0))
    assert_array_equal(align(lower, np.eye(4, 3), "greedy")[0], [0, 1, 2])
    assert_array_equal(align(lower, np.eye(4, 3), "stable")[0], [0, 2, 1])


@each_method
@given(factors())
def test_aligned_columns_never_point_apart(method, case):
    lower, upper, _ = case
    order, signs = align(lower, upper, method)
    assert np.all(np.sum(lower[:, order] * signs * upper, axis=0) >= 0)


@each_method
@pytest.mark.parametrize("scale", [1, 1e-300, 1e300])
def test_shuffled_and_flipped_columns_are_put_back_in_any_units(method, scale):
    random = np.random.default_rng(0)
    upper = random.normal(size=(30, 12))
    lower = upper[:, random.permutation(12)] * random.choice([-1, 1], 12)
    order, signs = align(lower * scale, upper * scale, method)
    assert_array_equal(lower[:, order] * signs, upper)


@each_method
@pytest.mark.parametrize("kept", [[1, 0, 1], [0, 0, 0]])
def test_zero_columns_still_give_a_permutation_and_signs(method, kept):
    order, signs = align(np.eye(3) * kept, np.eye(3)[::-1] * kept, method)
    assert sorted(order) == [0, 1, 2]
    assert set(signs) <= {-1, 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.eye(2), np.eye(3)), "one shape"),
        ((np.eye(1), [[np.nan]]), "finite"),
        ((np.eye(2), np.eye(2), "best"), "'optimal', 'stable', 'greedy'"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        align(*arguments)

"""Verified solutions against exact elimination."""

import itertools
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.linalg import LinAlgError
from scipy.linalg import hilbert

from ivmf import IntervalArray
from ivmf.linalg import inv, solve
from tests.exact import exact_cells, matrices


def exact_solution(A, b):
    """Gauss-Jordan elimination on rationals. Raises StopIteration if A is singular."""
    rows = [[Fraction(x) for x in row] for row in np.column_stack([A, b]).astype(float).tolist()]
    for k in range(len(rows)):
        at = next(i for i in range(k, len(rows)) if rows[i][k])
        pivot, rows[at] = [x / rows[at][k] for x in rows[at]], rows[k]
        rows = [[x - row[k] * p for x, p in zip(row, pivot, strict=True)] for row in rows]
        rows[k] = pivot
    return [row[-1] for row in rows]


def assert_holds(x, A, b):
    for (lo, hi), true in zip(exact_cells(x[None])[0], exact_solution(A, b), strict=True):
        assert lo <= true <= hi


@given(st.data(), st.integers(1, 3), st.sampled_from([1.0, 2.0**1023]), st.sampled_from([0, 9]))
def test_whatever_is_returned_encloses_the_solutions(kernel, choices, n, limit, dominance):
    A, b = (choices.draw(matrices(shape, np.float64, limit)) for shape in ((n, n), (n, 1)))
    A, b = A + dominance * np.eye(n), b[:, 0]
    if np.isinf(np.column_stack([A.lo, A.hi, b.lo, b.hi])).any():
        with pytest.raises(ValueError, match="missing or open-ended"):
            solve(A, b)
        return
    try:
        x = solve(A, b)
    except LinAlgError:
        assert limit > 1 or not dominance
        return
    for corner in np.random.default_rng(0).random((6, n, n + 1)) < 0.5:
        assert_holds(x, np.where(corner[:, 1:], A.lo, A.hi), np.where(corner[:, 0], b.lo, b.hi))


def test_every_corner_of_barth_and_nudings_system_is_inside():
    A, b = IntervalArray([[2, -2], [-1, 2]], [[4, 1], [2, 4]]), IntervalArray([-2, -2], [2, 2])
    x = solve(A, b)
    for corner in itertools.product([False, True], repeat=6):
        pick = np.reshape(corner, (3, 2))
        assert_holds(x, np.where(pick[1:], A.lo, A.hi), np.where(pick[0], b.lo, b.hi))
    assert x.hi.max() < 14.001  # The hull is [-4, 4], and that of R A x = R b is [-14, 14].


@pytest.mark.parametrize("n", [1, 5, 10])
def test_an_ill_conditioned_system_is_enclosed_narrowly(kernel, n):
    x = solve(hilbert(n), np.ones(n))
    assert_holds(x, hilbert(n), np.ones(n))
    assert np.max(x.width / np.abs(x.mid)) < (1e-7 if n == 10 else 1e-14)


def test_a_point_system_is_solved_to_thirteen_digits_in_any_units():
    random = np.random.default_rng(0)
    A, b = random.normal(size=(300, 300)), random.normal(size=300)
    rows, columns = 10 ** random.uniform(-100, 100, 300), 10 ** random.uniform(-3, 3, 300)
    for x in (solve(A, b), solve(rows[:, None] * A * columns, rows * b)):
        assert np.max(x.width / np.abs(x.mid)) < 1e-13


def test_the_inverse_holds_each_exact_column(kernel):
    A = np.random.default_rng(0).normal(size=(18, 18)).astype(np.float32)
    inverse = inv(A)
    assert inverse.width.max() < 1e-14 * np.abs(inverse.mid).max()
    for j in (0, 17):
        assert_holds(inverse[:, j], A, np.eye(18)[j])


@pytest.mark.parametrize(
    "A",
    [
        [[1, 2], [2, 4]],
        np.arange(1, 10).reshape(3, 3),
        np.zeros((2, 2)),
        hilbert(16),
        IntervalArray([[0]], [[2]]),
        IntervalArray.from_midrad(np.eye(3), 1 / 3 + 1e-9),
    ],
)
def test_a_matrix_that_may_be_singular_is_refused(A):
    for call in (
        lambda: solve(A, np.ones(len(A))),
        lambda: solve(A, np.zeros(len(A))),
        lambda: inv(A),
    ):
        with pytest.raises(LinAlgError, match="no enclosure could be verified"):
            call()


def test_shapes_and_labels_are_checked():
    assert solve(np.eye(2), np.ones((2, 0))).shape == (2, 0)
    assert inv(np.eye(0)).shape == (0, 0)
    with pytest.raises(ValueError, match="square"):
        inv(np.ones((2, 3)))
    with pytest.raises(ValueError, match=r"b must have shape \(2,\)"):
        solve(np.eye(2), np.ones(3))
    frame = pd.DataFrame(np.diag([1, 2]), index=["p", "q"])
    assert solve(frame, pd.Series({"p": 1, "q": 4})).contains([1, 2]).all()
    with pytest.raises(ValueError, match="labelled differently"):
        solve(frame, pd.Series({"q": 4, "p": 1}))


def test_a_right_hand_side_of_zeros_gives_exact_zeros():
    A = IntervalArray.from_midrad([[4, 1], [1, 3]], 0.5)
    x = solve(A, [[0, 1], [0, 0]])
    assert (x[:, 0] == 0).all()
    assert_holds(x[:, 1], A.lo, [1, 0])


def test_a_wide_diagonal_gives_the_quotients():
    A = IntervalArray(np.diag([1, -8]), np.diag([100, -2]))
    x = solve(A, IntervalArray([1, 2], [1, 4]))
    np.testing.assert_allclose(x.to_numpy(), [[0.01, 1], [-2, -0.25]], rtol=1e-12)


def hull_of_vertices(A, b):
    """The extremes lie among the systems (mid - Y rad Z) x = mid + Y rad, for signs Y and Z."""
    signs = np.array(list(itertools.product([-1, 1], repeat=len(A))))
    x = [
        np.linalg.solve(A.mid - y[:, None] * A.rad * z, b.mid + y * b.rad)
        for y, z in itertools.product(signs, signs)
    ]
    return np.stack([np.min(x, axis=0), np.max(x, axis=0)], axis=-1)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "b", [np.ones(5), [1, -3, 2, 0, -1], IntervalArray([-1, 2, -4, 0, 1], [1, 3, -2, 0, 1])]
)
def test_the_second_difference_matrix_gets_its_hull(b, sign):
    mid = sign * (2 * np.eye(5) - np.eye(5, k=1) - np.eye(5, k=-1))
    A, b = IntervalArray.from_midrad(mid, 0.05 * np.abs(mid)), IntervalArray(b)
    np.testing.assert_allclose(solve(A, b).to_numpy(), hull_of_vertices(A, b), atol=1e-9)


@given(st.integers(0, 999), st.integers(1, 4), st.floats(0.01, 0.95))
def test_a_system_around_the_identity_gets_its_hull(seed, n, spectral_radius):
    random = np.random.default_rng(seed)
    radius = random.random((n, n))
    radius *= spectral_radius / np.abs(np.linalg.eigvals(radius)).max()
    A = IntervalArray.from_midrad(np.eye(n), radius)
    b = IntervalArray.from_midrad(random.normal(size=n), random.random(n) / 2)
    np.testing.assert_allclose(solve(A, b).to_numpy(), hull_of_vertices(A, b), atol=1e-9)


@given(st.integers(0, 999), st.integers(1, 4))
def test_an_m_matrix_gets_its_hull_with_every_extreme_solution_inside(seed, n):
    random = np.random.default_rng(seed)
    least, most = np.sort(random.random((2, n, n)) * (1 - np.eye(n)), axis=0)
    diagonal = np.diag(most.sum(axis=1) + 0.1)
    A, b = IntervalArray(diagonal - most, 1.5 * diagonal - least), random.normal(size=n)
    x = solve(A, b)
    np.testing.assert_allclose(x.to_numpy(), hull_of_vertices(A, IntervalArray(b)), atol=1e-8)
    assert_holds(x, np.where(x.hi > 0, A.lo, A.hi), b)
    assert_holds(x, np.where(x.lo > 0, A.hi, A.lo), b)


def test_a_list_of_intervals_is_not_read_as_a_matrix_of_their_ends():
    A = IntervalArray.from_midrad([[4, 1], [1, 3]], 0.5)
    assert np.array_equal(inv(list(A)), inv(A))
    with pytest.raises(ValueError, match=r"expected a matrix, not shape \(2,\)"):
        inv(list(A[0]))

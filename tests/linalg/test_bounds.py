from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ivmf import IntervalArray
from ivmf.linalg import guaranteed_rank, singular_value_bounds


def count_singular_values(A, bound):
    """Count exactly the singular values of A that are above `bound`, and those not below it."""
    A = np.vectorize(Fraction, otypes=[object])(A.astype(float))
    gram = A.T @ A if len(A) >= A.shape[1] else A @ A.T
    identity = np.eye(len(gram), dtype=int).astype(object)
    shifted = gram - Fraction(bound) ** 2 * identity
    # Faddeev and LeVerrier give the characteristic polynomial. Its roots are real, so Descartes'
    # rule of signs counts the positive ones exactly.
    coefficients, power = [Fraction(1)], 0 * identity
    for k in range(1, len(gram) + 1):
        power = shifted @ (power + coefficients[-1] * identity)
        coefficients.append(-np.trace(power) / k)
    present = np.flatnonzero([c != 0 for c in coefficients])
    above = np.count_nonzero(np.diff([coefficients[k] > 0 for k in present]))
    return above, above + len(gram) - present[-1]


def assert_encloses_exactly(bounds, A):
    for i, (lo, hi) in enumerate(zip(bounds.lo, bounds.hi, strict=True)):
        assert count_singular_values(A, lo)[1] > i
        assert hi == np.inf or count_singular_values(A, hi)[0] <= i


@st.composite
def matrices(draw, widths=(0, 1e-15, 1e-6, 0.1, 3), scales=(1, 1e-300, 1e300, 1e-320)):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, m, rank = (draw(st.integers(1, 4)) for _ in range(3))
    lo = rng.normal(size=(n, rank)) @ rng.normal(size=(rank, m))
    lo = draw(st.sampled_from([lo, np.abs(lo), lo.round(), lo * np.logspace(0, -20, m)]))
    width = draw(st.sampled_from(widths)) * rng.random((n, m)) * (rng.random((n, m)) < 0.7)
    scale = draw(st.sampled_from(scales))
    A = IntervalArray(lo * scale, (lo + width) * scale)
    return -A if draw(st.booleans()) else A


@given(matrices(widths=[0]))
def test_the_exact_singular_values_of_points_are_inside(A):
    assert_encloses_exactly(singular_value_bounds(A), A.lo)


@given(matrices(), st.integers(0, 2**32))
def test_no_corner_or_interior_matrix_is_outside(A, seed):
    rng, bounds = np.random.default_rng(seed), singular_value_bounds(A)
    corner = np.where(rng.random(A.shape) < 0.5, A.lo, A.hi)
    for inside in (A.lo, A.hi, corner, np.clip(rng.uniform(A.lo, A.hi), A.lo, A.hi)):
        assert_encloses_exactly(bounds, inside)


@given(matrices(widths=[0.1, 3], scales=[1]))
def test_every_corner_of_a_small_matrix_is_inside(A):
    A = A[:3, :3]
    choices = (np.arange(2**A.lo.size)[:, None] >> np.arange(A.lo.size) & 1).reshape(-1, *A.shape)
    values = np.linalg.svd(np.where(choices, A.hi, A.lo), compute_uv=False)
    assert (singular_value_bounds(A) + IntervalArray(-1e-14, 1e-14)).contains(values).all()


@given(matrices(scales=[1, 1e-300, 1e300]))
def test_bounds_descend_and_are_no_looser_than_weyls(A):
    bounds, s = singular_value_bounds(A), np.linalg.svd(A.mid, compute_uv=False)
    reach = np.linalg.norm(A.rad, 2) * (1 + 1e-12) + 1e-13 * s[0]
    assert (bounds.lo >= np.maximum(s - reach, 0)).all()
    assert (bounds.hi <= s + reach).all()
    assert (np.diff(bounds.lo) <= 0).all()
    assert (np.diff(bounds.hi) <= 0).all()


@pytest.mark.parametrize("density", [1, 0.01])
def test_the_first_bound_is_sharp_for_cells_of_one_sign(density):
    rng = np.random.default_rng(0)
    lo = rng.random((120, 80)) * (rng.random((120, 80)) < density)
    A = IntervalArray(lo, lo * (1 + rng.random(lo.shape)))
    for bounds in map(singular_value_bounds, (A, -A.T)):
        norms = np.linalg.norm(A.lo, 2), np.linalg.norm(A.hi, 2)
        assert_allclose((bounds.lo[0], bounds.hi[0]), norms, rtol=1e-11)


def test_a_poor_svd_widens_the_bounds_and_does_not_break_them(monkeypatch):
    A = np.random.default_rng(0).normal(size=(4, 3))
    U, s, Vt = np.linalg.svd(A, full_matrices=False)
    for factors in [(U * 1.1, s / 1.1, Vt), (U, s * 1.1, Vt / 1.1), (U, s + 0.1, Vt)]:
        monkeypatch.setattr(np.linalg, "svd", lambda *_, factors=factors, **__: factors)
        assert_encloses_exactly(singular_value_bounds(A), A)


@pytest.mark.parametrize("cell", [np.finfo(float).max, 5e-324, np.float32(3e38)])
def test_the_largest_and_smallest_numbers_are_enclosed(cell):
    A = np.array([[cell, cell], [cell, -cell]])
    assert_encloses_exactly(singular_value_bounds(A), A)
    assert guaranteed_rank(A) == 2


def test_guaranteed_rank_counts_the_components_that_stand_above_the_ranges():
    rng = np.random.default_rng(0)
    U, V = (np.linalg.qr(rng.normal(size=(20, 3)))[0] for _ in range(2))
    mid = U * [100, 10, 1] @ V.T
    # A constant radius r has norm 20 r.
    ranks = [
        guaranteed_rank(IntervalArray.from_midrad(mid, r / 20)) for r in (0, 0.9, 1.1, 11, 101)
    ]
    assert ranks == [3, 3, 2, 1, 0]
    assert guaranteed_rank(np.zeros((3, 2))) == guaranteed_rank(np.zeros((0, 2))) == 0


def test_an_open_cell_is_named():
    with pytest.raises(ValueError, match="row 1, column 0 is missing"):
        singular_value_bounds([[1, 2], [np.nan, 3]])

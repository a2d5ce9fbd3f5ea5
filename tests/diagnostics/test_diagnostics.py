"""The diagnostics against their definitions, written out with an explicit basis of tangents."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import hadamard, orth
from scipy.optimize import linprog, minimize

from ivmf.diagnostics import coherence, recoverability

SLIDES = np.array(
    [[4, 7, 4, 7, 4], [0, 3, 6, 15, 12], [4, 6, 2, 2, 0], [2, 6, 7, 16, 12], [8, 13, 6, 9, 4]]
)


def low_rank(n, m, rank, seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, rank)) @ rng.normal(size=(rank, m))


def tangent_basis(M):
    n, m = M.shape
    return orth(np.hstack([np.kron(orth(M), np.eye(m)), np.kron(np.eye(n), orth(M.T))]))


def brute_nu(M, hidden):
    basis = tangent_basis(M)
    projector = basis @ basis.T
    return np.linalg.norm(projector @ np.diag(~hidden.ravel()) @ projector - projector, 2)


def best_ratio(M, ceiling, ratio):
    """Sample tangents densely, and polish the best few without gradients."""
    basis = tangent_basis(M)

    def minus_ratio(x):
        Z = (x @ basis.T).reshape(-1, *M.shape)
        shown = np.where(ceiling > M, Z, np.where(ceiling == M, np.maximum(Z, 0), 0))
        return -ratio(shown, Z, basis).squeeze()

    samples = np.random.default_rng(0).normal(size=(20_000, basis.shape[1]))
    starts = samples[np.argsort(minus_ratio(samples))[:3]]
    return -min(minimize(minus_ratio, x, method="Nelder-Mead").fun for x in starts)


def test_coherence_is_least_when_spread_evenly_and_most_in_one_cell():
    assert coherence(np.ones((4, 6))) == pytest.approx((1, 1, 1))
    assert coherence(hadamard(8)) == pytest.approx((1, 1, 8))
    assert coherence(np.pad([[3.0]], ((0, 3), (0, 5)))) == pytest.approx((6, np.sqrt(24), 1))


@given(st.integers(3, 8), st.integers(3, 8), st.integers(1, 3), st.integers(0, 99))
def test_coherence_matches_projectors_and_the_polar_factor(n, m, rank, seed):
    M = low_rank(n, m, rank, seed)
    inverse = np.linalg.pinv(M, rtol=1e-10)
    mu0 = max(n * np.diag(M @ inverse).max(), m * np.diag(inverse @ M).max()) / rank
    squares, v = np.linalg.eigh(M.T @ M)
    polar = M @ (v[:, -rank:] / np.sqrt(squares[-rank:])) @ v[:, -rank:].T
    mu1 = np.sqrt(n * m / rank) * np.abs(polar).max()
    assert coherence(M) == pytest.approx((mu0, mu1, rank))


def test_the_rank_ignores_rounding_and_units_and_can_be_given():
    M = low_rank(30, 20, 3, 0)
    for same in (M.astype(np.float32), 1e-150 * M, 1e150 * M):
        assert coherence(same) == pytest.approx(coherence(M), rel=1e-5)
    noisy = M + 1e-6 * low_rank(30, 20, 20, 1)
    assert coherence(noisy).rank == 20
    assert coherence(noisy, rank=3) == pytest.approx(coherence(M), rel=1e-4)


@pytest.mark.parametrize(("n", "m", "rank"), [(6, 9, 2), (12, 7, 1), (4, 4, 4), (1, 3, 1)])
def test_nu_matches_the_explicit_operator_and_equals_rho_f_without_ties(n, m, rank):
    M = low_rank(n, m, rank, 1)
    ceiling = np.quantile(M, 0.87)
    found = recoverability(M, ceiling=ceiling)
    assert found.nu_B == pytest.approx(brute_nu(M, ceiling <= M))
    assert found.rho_F_lower == found.nu_B


@pytest.mark.parametrize(("M", "ceiling"), [(SLIDES, 10), (low_rank(6, 7, 1, 2), 0.5)])
def test_rho_inf_is_just_under_the_best_linear_program(M, ceiling):
    basis = tangent_basis(M)
    lost = basis @ basis.T @ np.diag((ceiling < M).ravel()) @ basis
    box = {"A_ub": np.vstack([basis, -basis]), "b_ub": np.ones(2 * M.size), "bounds": (None, None)}
    supremum = max(-linprog(-row, **box).fun for row in lost)
    assert 0.97 * supremum <= recoverability(M, ceiling=ceiling).rho_inf_lower <= supremum + 1e-9


@pytest.mark.parametrize("ceiling", [3.5, 4, 6])
def test_rho_f_and_rho_op_match_a_dense_search_also_with_cells_at_the_ceiling(ceiling):
    M = np.outer([1.0, 2, 3], [1, 1.5, 2])

    def frobenius(shown, Z, basis):
        projected = (shown.reshape(len(Z), -1) @ basis @ basis.T).reshape(Z.shape)
        return np.linalg.matrix_norm(projected - Z) / np.linalg.matrix_norm(Z)

    def operator(shown, Z, basis):
        return np.linalg.matrix_norm(shown - Z, ord=2) / np.linalg.matrix_norm(Z, ord=2)

    found = recoverability(M, ceiling=ceiling)
    assert found.rho_F_lower == pytest.approx(best_ratio(M, ceiling, frobenius), rel=1e-3)
    supremum = coherence(M).mu1 * best_ratio(M, ceiling, operator)
    assert 0.99 * supremum <= found.rho_op_lower <= 1.001 * supremum


def test_a_floor_mirrors_a_ceiling_and_limits_can_go_by_column():
    above, below = recoverability(SLIDES, ceiling=12), recoverability(-SLIDES, floor=-12)
    assert below == pytest.approx(above, rel=0.01)
    limits = np.array([np.nan, 7, np.nan, 15.5, np.nan])
    assert recoverability(SLIDES, ceiling=limits).nu_B == pytest.approx(
        brute_nu(SLIDES, limits <= SLIDES)
    )


def test_nothing_is_lost_under_the_ceiling_and_everything_in_a_clipped_row():
    M = np.outer([1, 1, 9], [1, 2, 3])
    assert recoverability(M, ceiling=99) == (0, 0, 0, 0)
    for ceiling, measure in product((5, 0), ("nu_B", "rho_F_lower")):
        assert getattr(recoverability(M, ceiling=ceiling), measure) == pytest.approx(1)


@pytest.mark.parametrize(
    ("M", "options", "message"),
    [
        ([[1, 2], [np.nan, 4]], {"ceiling": 3}, "row 1, column 0 is missing"),
        ([[0, 0], [0, 0]], {"ceiling": 3}, "all zero"),
        ([[1, 2], [2, 4]], {}, "ceiling= or floor="),
        ([[1, 2], [2, 4]], {"ceiling": 3, "rank": 2}, "between 1 and the matrix's own, 1"),
        ([[1, 2], [2, 4]], {"ceiling": [1, 2, 3]}, "one per column"),
        ([[1, 2], [2, 4]], {"ceiling": 1, "floor": 3}, "swapped"),
    ],
)
def test_bad_input_is_named(M, options, message):
    with pytest.raises(ValueError, match=message):
        recoverability(M, **options)

"""The default method, which fits one pair of factors to both ends of the matrix at once.

With ``X = [L, H]``, unit columns in U and V, and ``s_j = (S_lo[j], S_hi[j])``, it minimises

    sqrt(‖L - U S_lo V'‖² + ‖H - U S_hi V'‖²) + penalty * sum_j ‖s_j‖

This is a CP model with two slices. Without the penalty, pairs of components can grow without bound
while they cancel. Both terms are lengths, so the balance does not depend on units, and the
shrinkage is a share of the residual: it spares small components of data that fit well.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ivmf._runtime.advice import still_improving
from ivmf._runtime.iteration import Improving, iterate
from ivmf._runtime.warn import warn
from ivmf.decomposition.factors import Decomposition, column_signs, reciprocal
from ivmf.decomposition.pipelines import Alignment, isvd0, isvd4
from ivmf.decomposition.rows import Array, IntervalRows
from ivmf.decomposition.spectra import NEGLIGIBLE, Spectra
from ivmf.interval import IntervalArray

MAX_ITER = 5000
TOL = 1e-5

_PENALTY = 2e-3
# Below this share of the data, a residual can go on shrinking for ever, to no visible effect.
_CLOSE_FIT = 1e-3


@dataclass(kw_only=True)
class _Fit(Improving):
    """The factors in the compressed space, where the data are the two slices of C."""

    weights: Array  # U = C[0] @ weights[0] + C[1] @ weights[1]
    S: Array  # one row for each end
    V: Array
    S_before: Array
    V_before: Array
    residual: float
    streak: int = 0  # steps since the momentum last overshot


def joint(
    spectra: Spectra, rank: int, alignment: Alignment, max_iter: int, tol: float, verbose: bool
) -> tuple[Decomposition, int]:
    """Compress, alternate and expand. Return the factors and the number of steps."""
    X = spectra.X
    if X.is_point:
        return isvd0(spectra, rank, "b", alignment), 1
    basis, C = _compress(X, np.hstack(spectra.of_ends(rank).V))
    scale = float(np.linalg.norm(C))
    fit = _start(C / scale, rank)
    _alternate(X, C / scale, fit, max_iter, tol, verbose)
    fitted = _expand(X, basis, C, *X.processes.broadcast((fit.weights, fit.V)))
    if X.is_nonnegative:
        # Least squares is not the H-mean, by which ISVD4-b is sometimes ahead.
        fitted = max(fitted, isvd4(spectra, rank, "b", alignment), key=lambda f: f._h_mean(X))
    return fitted, fit.iteration


def _compress(X: IntervalRows, directions: Array) -> tuple[Array, Array]:
    """Return an orthonormal basis Q of `directions`, and C with [L Q, H Q] = P [C[0], C[1]].

    P has orthonormal columns and is never formed. For V in the span of Q, the best U lies in that
    of P, so fitting C is fitting X at a cost that does not depend on its size.
    """
    Q, lengths, _ = np.linalg.svd(directions, full_matrices=False)
    Q = X.processes.broadcast(Q[:, lengths > NEGLIGIBLE])
    R = X.lo.triangle(lambda span: np.hstack([X.lo.times(span, Q), X.hi.times(span, Q)]))
    return Q, np.stack(np.hsplit(R, 2))


def _start(C: Array, rank: int) -> _Fit:
    """Take the leading subspaces of both ends, with the axes that best diagonalise them."""
    V = np.linalg.svd(np.vstack([*C]), full_matrices=False)[2][:rank].T
    U = np.linalg.svd(np.hstack([*(C @ V)]), full_matrices=False)[0][:, :rank]
    cores = U.T @ C @ V
    mixture = np.linalg.svd(cores.reshape(2, -1), full_matrices=False)[0][:, 0]
    left, _, right = np.linalg.svd(np.tensordot(mixture, cores, 1), full_matrices=False)
    U, V = U @ left, V @ right.T
    S = _diagonals(C, U, V)
    S[:, np.linalg.norm(S, axis=0) < NEGLIGIBLE] = 0
    residual = _residual(C, U, S, V)
    # Components beyond the rank of the data are zero, and every update leaves them so.
    S, V = (np.pad(factor, [(0, 0), (0, rank - V.shape[1])]) for factor in (S, V))
    weights = np.zeros((2, *V.shape))
    return _Fit(weights=weights, S=S, V=V, S_before=S, V_before=V, residual=residual)


def _alternate(
    X: IntervalRows, C: Array, fit: _Fit, max_iter: int, tol: float, verbose: bool
) -> None:
    """Run alternating least squares with Nesterov's momentum, restarted when it overshoots."""
    for _ in iterate("joint", fit, max_iter, verbose=verbose):
        momentum = fit.streak / (fit.streak + 3)
        weights, S, V, residual = _sweep(
            C,
            fit.S + momentum * (fit.S - fit.S_before),
            fit.V + momentum * (fit.V - fit.V_before),
            shrinkage=_PENALTY * max(fit.residual, NEGLIGIBLE),
        )
        loss = residual + _PENALTY * float(np.hypot(*S).sum())
        gain = fit.losses[-1] - loss if fit.losses else np.inf
        if gain < 0 and fit.streak:
            fit.streak = 0
        else:
            fit.S_before, fit.V_before, fit.streak = fit.S, fit.V, fit.streak + 1
            fit.weights, fit.S, fit.V, fit.residual = weights, S, V, residual
            fit.losses.append(loss)
            fit.converged = gain <= tol * max(residual, _CLOSE_FIT)
        fit.converged = X.processes.broadcast(fit.converged)
    if not fit.converged:
        warn(still_improving("the joint fit", max_iter), RuntimeWarning)


def _sweep(C: Array, S: Array, V: Array, shrinkage: float) -> tuple[Array, Array, Array, float]:
    """Solve for U, V and S in turn, each with the other two at unit length."""

    def inverse(first: Array, second: Array, sizes: Array) -> Array:
        # ‖s‖ <= (‖s‖² / size + size) / 2 turns the penalty into a ridge.
        normal = first * second
        normal.flat[:: len(normal) + 1] += shrinkage / np.maximum(sizes, _PENALTY * NEGLIGIBLE)
        return np.asarray(np.linalg.inv(normal))

    D, sizes = _unit_columns(S)
    DD = D.T @ D
    weights = (V * D[:, None]) @ inverse(V.T @ V, DD, sizes)
    U, sizes = _unit_columns((C @ weights).sum(axis=0))
    UU, CU = U.T @ U, C.mT @ U
    V, sizes = _unit_columns((CU * D[:, None]).sum(axis=0) @ inverse(UU, DD, sizes))
    S = (CU * V).sum(axis=1) @ inverse(UU, V.T @ V, sizes)
    return weights, S, V, _residual(C, U, S, V)


def _expand(X: IntervalRows, basis: Array, C: Array, weights: Array, V: Array) -> Decomposition:
    """Refit the core without the penalty, fix order and signs, and return to the full space."""
    U, lengths = _unit_columns((C @ weights).sum(axis=0))
    S = _diagonals(C, U, V) @ np.linalg.pinv((U.T @ U) * (V.T @ V), hermitian=True)
    V = basis @ V
    # Flipping a component's sign swaps the order of its two core entries.
    V_signs = column_signs(V)
    is_width = np.abs(S[1] - S[0]) > NEGLIGIBLE * np.abs(S).max()
    core_signs = np.where(np.where(is_width, S[1] - S[0], S[1]) < 0, -1, 1)
    weights = basis @ (weights * reciprocal(lengths) * V_signs * core_signs)
    order = np.argsort(-np.hypot(*S), kind="stable")
    (A, B), S, V = X.processes.broadcast(
        (weights[..., order], np.sort(S * core_signs, axis=0)[:, order], (V * V_signs)[:, order])
    )
    U = X.lo.stack(lambda span: X.lo.times(span, A) + X.hi.times(span, B), len(order))
    return Decomposition(U, IntervalArray(*(S * X.unit)), V)


def _diagonals(C: Array, U: Array, V: Array) -> Array:
    return np.asarray((U * (C @ V)).sum(axis=1))


def _residual(C: Array, U: Array, S: Array, V: Array) -> float:
    return float(np.linalg.norm(C - U @ (V * S[:, None]).mT))


def _unit_columns(F: Array) -> tuple[Array, Array]:
    lengths = np.sqrt(np.einsum("ij,ij->j", F, F))
    return F * reciprocal(lengths), lengths

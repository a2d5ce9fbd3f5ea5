"""The default method, which fits one pair of factors to both ends of the matrix at once.

With ``X = [L, H]``, unit columns in U and V, and ``s_j = (S_lo[j], S_hi[j])``, it minimises

    sqrt(‖L - U S_lo V'‖² + ‖H - U S_hi V'‖²) + penalty * sum_j ‖s_j‖

This is a CP model with two slices. Without the penalty, pairs of components can grow without bound
while they cancel. Both terms are lengths, so the balance does not depend on units, and the
shrinkage is a share of the residual: it spares small components of data that fit well.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ivmf._runtime.advice import still_improving
from ivmf._runtime.iteration import Improving, iterate
from ivmf._runtime.warn import warn
from ivmf.decomposition.factors import Decomposition, column_signs, reciprocal
from ivmf.decomposition.interval_operator import IntervalOperator
from ivmf.decomposition.operators import Array
from ivmf.decomposition.pipelines import Alignment, isvd0, isvd4
from ivmf.decomposition.spectra import NEGLIGIBLE, Spectra
from ivmf.interval import IntervalArray

MAX_ITER = 5000
TOL = 1e-5

_PENALTY = 2e-3
# Below this share of the data, a residual can go on shrinking for ever, to no visible effect.
_CLOSE_FIT = 1e-3
# Beyond so many cells, two fits are compared with the help of a sample of this side.
_MOST_CELLS_COMPARED, _SAMPLE_SIDE = 2**23, 512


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
    basis, C = _compress(spectra, rank)
    scale = float(np.linalg.norm(C))
    fit = _start(C / scale, rank)
    _alternate(X, C / scale, fit, max_iter, tol, verbose)
    candidates = [lambda: _expand(X, basis, C, *X.processes.broadcast((fit.weights, fit.V)))]
    if X.is_nonnegative:
        # Least squares is not the H-mean, by which ISVD4-b is sometimes ahead.
        candidates.append(lambda: isvd4(spectra, rank, "b", alignment))
    return _best(X, *candidates), fit.iteration


def _best(
    X: IntervalOperator,
    make: Callable[[], Decomposition],
    make_rival: Callable[[], Decomposition] | None = None,
) -> Decomposition:
    """Return the fit with the higher H-mean. Only one of them is in memory at any time."""

    def score(factors: Decomposition) -> float:
        if X.shape[0] * X.shape[1] <= _MOST_CELLS_COMPARED:
            return factors._h_mean(X)
        return factors._sampled_h_mean(X, _SAMPLE_SIDE)

    if make_rival is None:
        return make()
    to_beat = score(make_rival())
    if X.processes.broadcast(score(factors := make()) >= to_beat):
        return factors
    del factors
    return make_rival()


def _compress(spectra: Spectra, rank: int) -> tuple[Array, Array]:
    """Return an orthonormal basis Q of both ends' vectors, and C with [L Q, H Q] = P [C[0], C[1]].

    P has orthonormal columns and is never formed. For V in the span of Q, the best U lies in that
    of P, so fitting C is fitting X at a cost that does not depend on its size.
    """
    X, (_, V, Q) = spectra.X, spectra.of_ends.leading(rank)
    if rank < spectra.max_rank:
        axes, lengths, _ = np.linalg.svd(np.hstack(V), full_matrices=False)
        Q = Q @ X.processes.broadcast(axes[:, lengths > NEGLIGIBLE])
    R = X.lo.triangle(lambda span: np.hstack([X.lo.times(Q, span), X.hi.times(Q, span)]))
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
    X: IntervalOperator, C: Array, fit: _Fit, max_iter: int, tol: float, verbose: bool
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


def _expand(X: IntervalOperator, basis: Array, C: Array, weights: Array, V: Array) -> Decomposition:
    """Refit the core without the penalty, fix order and signs, and return to the full space."""
    U, lengths = _unit_columns((C @ weights).sum(axis=0))
    S = _diagonals(C, U, V) @ np.linalg.pinv((U.T @ U) * (V.T @ V), hermitian=True)
    # Flipping a component's sign swaps the order of its two core entries.
    is_width = np.abs(S[1] - S[0]) > NEGLIGIBLE * np.abs(S).max()
    core_signs = np.where(np.where(is_width, S[1] - S[0], S[1]) < 0, -1, 1)
    weights, order = (
        weights * reciprocal(lengths) * core_signs,
        np.argsort(-np.hypot(*S), kind="stable"),
    )
    (A, B), S, V = X.processes.broadcast(
        (weights[..., order], np.sort(S * core_signs, axis=0)[:, order], V[:, order])
    )
    U = X.lo @ (basis @ A)
    U += X.hi @ (basis @ B)
    V = basis @ V
    signs = X.processes.broadcast(column_signs(V))
    U *= signs
    V *= signs
    return Decomposition(U, IntervalArray(*(S * X.unit)), V)


def _diagonals(C: Array, U: Array, V: Array) -> Array:
    return np.asarray((U * (C @ V)).sum(axis=1))


def _residual(C: Array, U: Array, S: Array, V: Array) -> float:
    return float(np.linalg.norm(C - U @ (V * S[:, None]).mT))


def _unit_columns(F: Array) -> tuple[Array, Array]:
    lengths = np.sqrt(np.einsum("ij,ij->j", F, F))
    return F * reciprocal(lengths), lengths

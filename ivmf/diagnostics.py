"""Whether a known low-rank matrix could be recovered from some of its cells, clipped.

These are the quantities in the recovery theorem of Teshima, Xu, Sato and Sugiyama (AAAI 2019). They
describe the true matrix, so they serve simulations and the design of a measurement.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator, eigsh

from ivmf._ends import check_limit, name_place
from ivmf._runtime.memory import require_memory
from ivmf._typing import Floats, Mask
from ivmf.interval import as_matrix

__all__ = ["Coherence", "Recoverability", "coherence", "recoverability"]

# A maximum is smoothed into each of these p-norms in turn, for so many steps of L-BFGS.
_POWERS, _STEPS = (4, 16, 64, 256), 15
# A search makes as many starts as fit into this many cells, within these bounds.
_SEARCHED_CELLS, _FEWEST_STARTS, _MOST_STARTS = 200_000, 2, 24


class Coherence(NamedTuple):
    """What `coherence` returns."""

    mu0: float
    mu1: float
    rank: int


class Recoverability(NamedTuple):
    """What `recoverability` returns."""

    nu_B: float
    rho_F_lower: float
    rho_inf_lower: float
    rho_op_lower: float


def _smooth_max(values: Floats, power: int) -> tuple[float, Floats]:
    """Return the `power`-norm of `values` and its gradient."""
    largest = np.abs(values).max()
    shares = np.maximum(np.abs(values) / largest, 2 ** (-500 / power))  # Underflow is slow.
    slopes = shares ** (power - 1)
    total = np.vdot(slopes, shares)
    root = total ** (1 / power)
    return float(largest * root), np.copysign(slopes * (root / total), values)


@dataclass(frozen=True)
class _Tangents:
    """The space ``T`` of ``u Aᵀ + B vᵀ``. With ``uᵀB = 0``, ``[A; B]`` is isometric to it."""

    u: Floats
    v: Floats

    @classmethod
    def at(cls, M: Floats, rank: int | None) -> _Tangents:
        require_memory(100 * M.size, "the diagnosis of this matrix", "use a sample of its rows")
        u, s, vt = np.linalg.svd(M.astype(float), full_matrices=False)
        # Rounding in the input's own precision, or in the SVD, adds singular values this large.
        noise = max(np.finfo(M.dtype).eps * np.sqrt(len(s)), np.finfo(float).eps * max(M.shape))
        found = int(np.count_nonzero(s > noise * s.max(initial=0)))
        if not found:
            raise ValueError("the matrix is empty or all zero, so it has no singular vectors")
        if rank is not None and not 1 <= rank <= found:
            raise ValueError(f"rank must lie between 1 and the matrix's own, {found}, not {rank}")
        return cls(u[:, : rank or found], vt[: rank or found].T)

    def coherence(self) -> Coherence:
        (n, rank), m = self.u.shape, len(self.v)
        mu0 = max(len(side) * np.square(side).sum(axis=1).max() for side in (self.u, self.v)) / rank
        mu1 = np.sqrt(n * m / rank) * np.abs(self.u @ self.v.T).max()
        return Coherence(float(mu0), float(mu1), rank)

    def _normal(self, b: Floats) -> Floats:
        return b - self.u @ (self.u.T @ b)

    def factors(self, x: Floats) -> tuple[Floats, Floats]:
        a, b = np.split(x.reshape(-1, self.u.shape[1]), [len(self.v)])
        return np.hstack([self.u, self._normal(b)]), np.hstack([a, self.v])

    def matrix(self, x: Floats) -> Floats:
        left, right = self.factors(x)
        return left @ right.T

    def coordinates(self, Z: Floats) -> Floats:
        """Return those of the projection of `Z`."""
        return np.vstack([Z.T @ self.u, self._normal(Z @ self.v)]).ravel()

    def most_hidden(self, hidden: Mask) -> tuple[float, Floats]:
        """Return the largest share of a tangent's energy in `hidden`, and that tangent."""
        size = (len(self.u) + len(self.v)) * self.u.shape[1]
        # The shift by one gives ARPACK's relative tolerance a meaning when the share is zero.
        operator = LinearOperator(
            (size, size), lambda x: x + self.coordinates(hidden * self.matrix(x)), dtype=float
        )
        start = np.random.default_rng(0).standard_normal(size)
        values, vectors = eigsh(operator, k=1, which="LA", v0=start, tol=1e-9)
        return float(np.clip(values[0] - 1, 0, 1)), vectors[:, 0]

    def entry_norm(self, x: Floats, power: int) -> tuple[float, Floats]:
        """Return the smoothed largest entry of a tangent, and its gradient."""
        norm, slopes = _smooth_max(self.matrix(x), power)
        return norm, self.coordinates(slopes)

    def operator_norm(self, x: Floats, power: int) -> tuple[float, Floats]:
        """Return the smoothed largest singular value of a tangent, and its gradient."""
        (left, r_left), (right, r_right) = map(np.linalg.qr, self.factors(x))
        u, s, vt = np.linalg.svd(r_left @ r_right.T, full_matrices=False)
        norm, slopes = _smooth_max(s, power)
        return norm, self.coordinates(left @ ((u * slopes) @ vt) @ right.T)


@dataclass(frozen=True)
class _Clipping:
    """``Z - P*(Z)``: the part of a small change ``Z`` that the clipped matrix does not show."""

    beyond: Mask
    at_floor: Mask
    at_ceiling: Mask

    @property
    def reached(self) -> Mask:
        return self.beyond | self.at_floor | self.at_ceiling

    def hidden(self, Z: Floats) -> Mask:
        return self.beyond | (self.at_ceiling & (Z < 0)) | (self.at_floor & (Z > 0))


# Each takes a tangent, and returns its ratio and the direction along which that is read.
_Ratio = Callable[[_Tangents, _Clipping, Floats], tuple[float, Floats]]
_SmoothNorm = Callable[[Floats, int], tuple[float, Floats]]


def _frobenius_ratio(T: _Tangents, clipping: _Clipping, Z: Floats) -> tuple[float, Floats]:
    lost = T.matrix(T.coordinates(clipping.hidden(Z) * Z))
    return float(np.linalg.norm(lost) / np.linalg.norm(Z)), lost


def _cell_tangent(T: _Tangents, cell: int) -> Floats:
    indicator = np.zeros((len(T.u), len(T.v)))
    indicator.flat[cell] = 1
    return T.matrix(T.coordinates(indicator))


def _entry_ratio(T: _Tangents, clipping: _Clipping, Z: Floats) -> tuple[float, Floats]:
    lost = T.matrix(T.coordinates(clipping.hidden(Z) * Z))
    cell = int(np.abs(lost).argmax())
    ratio = abs(lost.flat[cell]) / np.abs(Z).max()
    return float(ratio), np.sign(lost.flat[cell]) * _cell_tangent(T, cell)


def _operator_ratio(T: _Tangents, clipping: _Clipping, Z: Floats) -> tuple[float, Floats]:
    u, s, vt = np.linalg.svd(clipping.hidden(Z) * Z, full_matrices=False)
    return float(s[0] / np.linalg.norm(Z, 2)), np.outer(u[:, 0], vt[0])


def _climb(
    T: _Tangents, clipping: _Clipping, ratio: _Ratio, norm: _SmoothNorm | None, direction: Floats
) -> Iterator[float]:
    """Yield the ratios of tangents that lose ever more, first along `direction`.

    The numerator is at least its linear part along a direction. That part, over the smoothed
    `norm`, is maximised in turn with the direction. For the Frobenius norm this is a power step.
    """

    def descent(x: Floats, gain: Floats, power: int) -> tuple[float, Floats]:
        assert norm is not None
        size, slope = norm(x, power)
        value = float(gain @ x) / size
        return -value, (value * slope - gain) / size

    Z, x = direction, None
    for power in _POWERS if norm else range(len(_POWERS) * _STEPS):
        gain = T.coordinates(clipping.hidden(Z) * direction)
        if (length := np.linalg.norm(gain)) < 1e-12:
            return
        x = gain / length if x is None or norm is None else x
        if norm:
            objective = partial(descent, gain=gain / length, power=power)
            x = minimize(objective, x, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS}).x
        value, direction = ratio(T, clipping, Z := T.matrix(x))
        yield value


def _measured(M: Any) -> Floats:
    matrix = as_matrix(M)
    for index in np.argwhere(matrix.lo != matrix.hi)[:1].tolist():
        raise ValueError(
            f"{name_place(tuple(index))} is missing, a bound or a range: the diagnostics need the "
            "true matrix, or an estimate such as model.row_factors_ @ model.components_"
        )
    return matrix.lo


def coherence(M: ArrayLike, *, rank: int | None = None) -> Coherence:
    """Measure how far a matrix's singular vectors are from being spread evenly over its cells.

    Both measures are at least 1, and the larger they are, the more cells recovery needs.

    Parameters
    ----------
    M : array_like of shape (n, m)
        The true matrix, with no cell missing.
    rank : int, optional
        How many singular vectors count. By default all that stand above rounding error, so give it
        for a matrix with noise.

    Returns
    -------
    mu0 : float
        The largest squared length of a row of ``U`` or of ``V``, over the mean one.
    mu1 : float
        The largest entry of ``U Vᵀ``, over the root mean square one.
    rank : int

    Examples
    --------
    >>> round(coherence([[1, 1], [1, 1]]).mu0, 6), round(coherence([[1, 0], [0, 0]]).mu0, 6)
    (1.0, 2.0)
    """
    return _Tangents.at(_measured(M), rank).coherence()


def recoverability(
    M: ArrayLike,
    *,
    floor: ArrayLike | None = None,
    ceiling: ArrayLike | None = None,
    rank: int | None = None,
) -> Recoverability:
    """Measure how much of a change in a low-rank matrix can hide behind its limits.

    Changes that keep the rank form the tangent space ``T``. All four measures are 0 if no cell
    reaches a limit. Three are suprema over ``T`` with no closed form: the best value that a search
    finds is returned, and is a lower bound. It can show that a condition fails, but never that one
    holds.

    Parameters
    ----------
    M : array_like of shape (n, m)
        The true matrix, before clipping, with no cell missing.
    floor, ceiling : float or array_like, optional
        One limit, one per column or one per cell; NaN means none. At least one is needed.
    rank : int, optional
        As for `coherence`.

    Returns
    -------
    nu_B : float
        The largest share of a change's energy that lies in cells at or beyond a limit. At 1, some
        change touches no other cell.
    rho_F_lower, rho_inf_lower : float
        Lower bounds on the largest hidden part of a change, projected on ``T``, relative to the
        change, in the Frobenius norm and by largest entry. The first never exceeds `nu_B`, and is
        exact and equal to it if no cell lies exactly at a limit.
    rho_op_lower : float
        Likewise in the operator norm, without the projection, times ``√rank mu1``.

    Examples
    --------
    >>> round(recoverability([[1, 2], [2, 4]], ceiling=3).nu_B, 6)
    0.96
    """
    matrix = _measured(M)
    if floor is None and ceiling is None:
        raise ValueError("pass the limit at which the matrix is clipped, as ceiling= or floor=")
    shapes = {"column": matrix.shape[1:], "cell": matrix.shape}
    low, high = (
        np.asarray(check_limit(name, np.nan if limit is None else limit, shapes), matrix.dtype)
        for name, limit in (("floor", floor), ("ceiling", ceiling))
    )
    if np.any(low >= high):
        raise ValueError("floor must be below ceiling: were they swapped?")
    T = _Tangents.at(matrix, rank)
    clipping = _Clipping((matrix < low) | (matrix > high), matrix == low, matrix == high)
    reached = clipping.reached
    if not reached.any():
        return Recoverability(0.0, 0.0, 0.0, 0.0)
    nu, worst = T.most_hidden(reached)
    tied = not np.array_equal(reached, clipping.beyond)

    # By Cauchy and Schwarz, these bound what the two halves of a cell's own tangent can lose.
    exposure = np.outer(np.linalg.norm(T.u, axis=1), np.sqrt(reached.sum(axis=0)))
    exposure += np.outer(np.sqrt(reached.sum(axis=1)), np.linalg.norm(T.v, axis=1))
    n_starts = np.clip(_SEARCHED_CELLS // matrix.size, _FEWEST_STARTS, _MOST_STARTS)
    cells = np.argsort(-exposure, axis=None, kind="stable")[: n_starts - 1]
    starts = [T.matrix(worst), *(_cell_tangent(T, cell) for cell in cells)]
    if tied:  # Which of the cells at a limit are hidden then depends on the sign.
        starts += [-start for start in starts]

    def search(ratio: _Ratio, norm: _SmoothNorm | None) -> float:
        climbs = (_climb(T, clipping, ratio, norm, start) for start in starts)
        return max((value for climb in climbs for value in climb), default=0.0)

    _, mu1, rank = T.coherence()
    return Recoverability(
        nu,
        min(nu, search(_frobenius_ratio, None)) if tied else nu,
        search(_entry_ratio, T.entry_norm),
        float(np.sqrt(rank)) * mu1 * search(_operator_ratio, T.operator_norm),
    )

"""The result of an interval SVD, and the three forms ("targets") that it can take."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from ivmf.decomposition.rows import Array, IntervalRows
from ivmf.interval import IntervalArray
from ivmf.linalg import endpoint_matmul

Target = Literal["a", "b", "c"]


class Ends(NamedTuple):
    """Values computed from the lower and from the upper end of a matrix, in no known order."""

    lo: Array
    hi: Array

    @property
    def mid(self) -> Array:
        """Halfway between the ends."""
        return self.lo if self.lo is self.hi else (self.lo + self.hi) / 2

    def map(self, function: Callable[[Array], Array]) -> Ends:
        """Apply `function` to each end."""
        lo = function(self.lo)
        return Ends(lo, lo if self.lo is self.hi else function(self.hi))

    def sorted(self) -> Ends:
        """Where the ends have crossed, swap them."""
        return self if self.lo is self.hi else Ends(np.minimum(*self), np.maximum(*self))

    def repaired(self) -> IntervalArray:
        """Where the ends have crossed, replace both by their mean."""
        mid = self.mid
        return IntervalArray(np.minimum(self.lo, mid), np.maximum(self.hi, mid))


def repaired_rows(compute: Callable[[slice], Ends], shape: tuple[int, int]) -> IntervalArray:
    """Return ``compute(slice(None)).repaired()``, from blocks of rows that stay in the cache."""
    lo, hi = np.empty(shape), np.empty(shape)
    step = max(2**15 // shape[1], 64)
    for start in range(0, shape[0], step):
        span = slice(start, start + step)
        ends = compute(span)
        mid = ends.mid
        np.minimum(ends.lo, mid, out=lo[span])
        np.maximum(ends.hi, mid, out=hi[span])
    return IntervalArray(lo, hi)


@dataclass(frozen=True, eq=False)
class Decomposition:
    """The factors of ``X ≈ U diag(S) Vᵀ``, as returned by :func:`ivmf.isvd`.

    Attributes
    ----------
    U : ndarray or IntervalArray of shape (n_rows, rank)
        Intervals for target a, and otherwise columns of unit length. Under MPI, the rows of this
        process.
    S : IntervalArray or ndarray of shape (rank,)
        The core: intervals for targets a and b. It is no bound on the singular values of the
        matrices inside `X`; :func:`ivmf.linalg.singular_value_bounds` gives those.
    V : ndarray or IntervalArray of shape (n_columns, rank)
        Like `U`. Components beyond the rank of `X` are zero in all three.

    Examples
    --------
    >>> from ivmf import IntervalArray, isvd
    >>> X = IntervalArray([[1, 2], [2, 4]], [[2, 4], [4, 8]])
    >>> factors = isvd(X, 1)
    >>> factors.reconstruct().hi.round(6)
    array([[2., 4.],
           [4., 8.]])
    >>> round(factors.h_mean(X), 6)
    1.0
    """

    U: IntervalArray | Array
    S: IntervalArray | Array
    V: IntervalArray | Array

    def reconstruct(self) -> IntervalArray:
        """Multiply the factors out. The result has no gaps, and need not enclose the matrix."""
        return repaired_rows(lambda span: self._reconstruct(span, 1.0), (len(self.U), len(self.V)))

    def h_mean(self, X: Any) -> float:
        """Return ``ivmf.metrics.h_mean(X, self.reconstruct())`` without forming the matrix."""
        rows = IntervalRows.of(X, gaps=True)
        shape, expected = (len(rows.lo.local), rows.shape[1]), (len(self.U), len(self.V))
        if shape != expected:
            raise ValueError(f"X has shape {shape}, but these are the factors of {expected}")
        return self._h_mean(rows)

    def _h_mean(self, X: IntervalRows) -> float:
        return X.h_mean(lambda span: self._reconstruct(span, X.unit))

    def _reconstruct(self, span: slice, unit: float) -> Ends:
        S = self.S if isinstance(self.S, IntervalArray) else IntervalArray(self.S)
        U = self.U[span]
        if isinstance(U, IntervalArray) or isinstance(self.V, IntervalArray):
            core = IntervalArray(np.diag(S.lo / unit), np.diag(S.hi / unit))
            product = endpoint_matmul(endpoint_matmul(U, core), self.V.T)
            return Ends(np.asarray(product.lo), np.asarray(product.hi))
        return Ends(*((U * (core / unit)) @ self.V.T for core in (S.lo, S.hi)))


def to_target(X: IntervalRows, U: Ends, S: Ends, V: Ends, target: Target) -> Decomposition:
    """Put raw factors of `X` in the form asked for, and in its units. `U` is overwritten."""
    if target == "a":
        return Decomposition(U.repaired(), S.map(lambda s: s * X.unit).repaired(), V.repaired())
    U_mid, V_mid = U.mid, V.mid
    U_norms = np.sqrt(X.processes.sum(np.einsum("ij,ij->j", U_mid, U_mid)))
    V_norms = np.linalg.norm(V_mid, axis=0)
    U_mid *= reciprocal(U_norms) * (V_norms > 0)
    core = S.map(lambda s: s * U_norms * V_norms * X.unit)
    return Decomposition(
        U_mid, core.repaired() if target == "b" else core.mid, V_mid * reciprocal(V_norms)
    )


def midpoint(factor: IntervalArray | Array) -> Array:
    """Return the midpoint of a factor of any target."""
    return np.asarray(factor.mid if isinstance(factor, IntervalArray) else factor, np.float64)


def reciprocal(values: Array) -> Array:
    """Return ``1 / values``, and zero for zero."""
    return np.divide(1, values, out=np.zeros_like(values), where=values != 0)


def column_signs(V: Array) -> Array:
    """Return the signs that make each column's sum positive or, at zero, its first large entry."""
    sums, sizes = V.sum(axis=0), np.abs(V)
    first_large = V[np.argmax(sizes > 0.4 * sizes.max(axis=0), axis=0), np.arange(V.shape[1])]
    return np.where(np.where(np.abs(sums) > 1e-8, sums, first_large) < 0, -1.0, 1.0)

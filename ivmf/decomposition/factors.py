"""The result of an interval SVD, and the three forms ("targets") that it can take."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from ivmf._runtime.memory import require_memory
from ivmf.decomposition.interval_operator import IntervalOperator
from ivmf.decomposition.operators import EVERY, Array
from ivmf.decomposition.sampled_h_mean import sampled_h_mean
from ivmf.interval import IntervalArray
from ivmf.linalg import endpoint_matmul

Target = Literal["a", "b", "c"]

# The H-mean of a sparse matrix is estimated beyond so many cells, from a sample of this side.
_MOST_CELLS_REBUILT, _SAMPLE_SIDE = 2**27, 4096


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
    what = f"rebuilding {shape[0]:,} x {shape[1]:,} cells"
    require_memory(16 * shape[0] * shape[1], what, "take a few rows at a time")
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

    def reconstruct(self, rows: Any = None) -> IntervalArray:
        """Multiply the factors out. The result has no gaps, and need not enclose the matrix.

        Parameters
        ----------
        rows : int, slice or array_like, optional
            The rows to rebuild, as an index into `U`. By default all.

        Returns
        -------
        IntervalArray of shape (n_rows, n_columns), or (n_columns,) for one integer

        Examples
        --------
        >>> from ivmf import isvd
        >>> isvd([[1, 2], [2, 4]], 1).reconstruct(1).mid.round(6)
        array([2., 4.])
        """
        if rows is not None:
            U = self.U[rows]
            cells = Decomposition(U.reshape(-1, len(self.S)), self.S, self.V).reconstruct()
            return cells.reshape(*U.shape[:-1], len(self.V))
        return repaired_rows(lambda span: self._block(span, EVERY), (len(self.U), len(self.V)))

    def h_mean(self, X: Any, *, support: Any = None) -> float:
        """Return ``ivmf.metrics.h_mean(X, self.reconstruct())`` without forming the matrix.

        For a sparse matrix of over 134 million cells, absent ones included, the small effect of
        repairing crossed ends is estimated from a sample of them. Target a has no such shortcut.

        Parameters
        ----------
        X : IntervalArray, SparseIntervalArray, array or DataFrame of shape (n_rows, n_columns)
        support : (lo, hi) or mapping by column, optional
            Closes the open ends of `X`, as in :func:`ivmf.isvd`.

        Examples
        --------
        >>> from ivmf import isvd
        >>> round(isvd([[4, 0], [0, 3]], 1).h_mean([[4, 0], [0, 3]]), 6)
        0.4
        """
        matrix = IntervalOperator.of(X, support)
        shape, expected = matrix.cells.shape, (len(self.U), len(self.V))
        if shape != expected:
            raise ValueError(f"X has shape {shape}, but these are the factors of {expected}")
        return self._h_mean(matrix)

    def _h_mean(self, X: IntervalOperator) -> float:
        is_vast = X.lo.is_sparse and X.shape[0] * X.shape[1] > _MOST_CELLS_REBUILT
        if is_vast and not isinstance(self.U, IntervalArray):
            return self._sampled_h_mean(X, _SAMPLE_SIDE)
        return X.h_mean(lambda rows, cols: self._block(rows, cols, X.unit))

    def _sampled_h_mean(self, X: IntervalOperator, side: int) -> float:
        core = np.asarray(IntervalArray(self.S).to_numpy().T / X.unit, np.float64)
        return sampled_h_mean(X, midpoint(self.U), core, midpoint(self.V), side)

    def _block(self, rows: slice, cols: slice, unit: float = 1.0) -> Ends:
        """Return some cells of the product, in multiples of `unit`, before they are repaired."""
        U, S, V = self.U[rows], IntervalArray(self.S), self.V[cols]
        if isinstance(U, IntervalArray) or isinstance(V, IntervalArray):
            core = IntervalArray(np.diag(S.lo / unit), np.diag(S.hi / unit))
            product = endpoint_matmul(endpoint_matmul(U, core), V.T)
            return Ends(np.asarray(product.lo), np.asarray(product.hi))
        return Ends(*((U * (core / unit)) @ V.T for core in (S.lo, S.hi)))


def to_target(X: IntervalOperator, U: Ends, S: Ends, V: Ends, target: Target) -> Decomposition:
    """Put raw factors of `X` in the form asked for, and in its units. They are overwritten."""
    if target == "a":
        return Decomposition(U.repaired(), S.map(lambda s: s * X.unit).repaired(), V.repaired())
    U_mid, V_mid = U.mid, V.mid
    U_norms = np.sqrt(X.processes.sum(np.einsum("ij,ij->j", U_mid, U_mid)))
    V_norms = np.sqrt(np.einsum("ij,ij->j", V_mid, V_mid))
    U_mid *= reciprocal(U_norms) * (V_norms > 0)
    V_mid *= reciprocal(V_norms)
    core = S.map(lambda s: s * U_norms * V_norms * X.unit)
    return Decomposition(U_mid, core.repaired() if target == "b" else core.mid, V_mid)


def midpoint(factor: IntervalArray | Array) -> Array:
    """Return the midpoint of a factor of any target."""
    return np.asarray(factor.mid if isinstance(factor, IntervalArray) else factor, np.float64)


def reciprocal(values: Array) -> Array:
    """Return ``1 / values``, and zero for zero."""
    return np.divide(1, values, out=np.zeros_like(values), where=values != 0)


def column_signs(V: Array) -> Array:
    """Return the signs that make each column's sum positive or, at zero, its first large entry."""
    deciding = np.ones(len(V)) @ V
    for j in np.flatnonzero(np.abs(deciding) <= 1e-8):
        sizes = np.abs(V[:, j])
        deciding[j] = V[np.argmax(sizes > 0.4 * sizes.max()), j]
    return np.where(deciding < 0, -1.0, 1.0)

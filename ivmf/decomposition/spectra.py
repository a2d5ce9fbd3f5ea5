"""Singular values and right singular vectors: the costly first step of every decomposition."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ivmf._runtime.memory import require_memory
from ivmf._typing import Floats
from ivmf.decomposition.eigen import leading_eigenpairs
from ivmf.decomposition.factors import Ends, column_signs, reciprocal
from ivmf.decomposition.rows import Array, IntervalRows, Rows
from ivmf.interval import IntervalArray

# A Gram matrix gives an eigenvalue this far below its largest to about ten digits.
_TRUSTED_EIGENVALUE = 1e-6
# A singular value this far below the largest cannot be told from rounding.
NEGLIGIBLE = 1e-11


class Spectrum(NamedTuple):
    """Singular values and right vectors for each end, descending and not yet paired."""

    S: Ends
    V: Ends

    @classmethod
    def of(cls, lower: tuple[Floats, Floats], upper: tuple[Floats, Floats]) -> Spectrum:
        """Combine the values and vectors of one end with those of the other."""
        S, V = (Ends(np.asarray(lo), np.asarray(hi)) for lo, hi in zip(lower, upper, strict=True))
        return cls(S, V)


def _shared(compute: Callable[[Spectra], Spectrum]) -> Callable[[Spectra, int], Spectrum]:
    """Make a method that computes its spectrum once, and returns the leading `rank` of it."""

    def leading(self: Spectra, rank: int) -> Spectrum:
        if compute.__name__ not in self.known:
            self.known[compute.__name__] = compute(self)
        S, V = self.known[compute.__name__]
        return Spectrum(S.map(lambda s: s[:rank]), V.map(lambda vectors: vectors[:, :rank]))

    return leading


@dataclass(frozen=True)
class Spectra:
    """The spectra of `X` up to `max_rank`, each computed once and shared by methods and ranks."""

    X: IntervalRows
    max_rank: int
    known: dict[str, Spectrum] = field(default_factory=dict)

    @_shared
    def of_midpoint(self) -> Spectrum:
        """The SVD of the midpoint, for both ends."""
        both = truncated_svd(self.X.mid, self.max_rank)
        return Spectrum.of(both, both)

    @_shared
    def of_ends(self) -> Spectrum:
        """The SVD of each end."""
        if self.X.is_point:
            return self.of_midpoint(self.max_rank)
        return Spectrum.of(*(truncated_svd(end, self.max_rank) for end in (self.X.lo, self.X.hi)))

    @_shared
    def of_gram(self) -> Spectrum:
        """The eigenvectors of both ends of the endpoint product ``X.T @ X``."""
        if self.X.is_point or self.X.is_nonnegative:
            return self.of_ends(self.max_rank)  # the product is then [L'L, H'H]
        ends = []
        for gram in _endpoint_gram(self.X):
            values, V = leading_eigenpairs(gram, self.max_rank)
            # With mixed signs an end can be indefinite. Its negative eigenvalues count as zero.
            values[values <= len(gram) * np.finfo(float).eps * np.abs(gram).max()] = 0
            ends.append((np.sqrt(values), V * column_signs(V)))
        return self.X.processes.broadcast(Spectrum.of(*ends))

    @_shared
    def of_linear_programs(self) -> Spectrum:
        """Bounds on the eigenpairs of that same product."""
        from ivmf.decomposition import lp  # SciPy's optimizers are slow to import

        if self.X.is_point:
            return self.of_midpoint(self.max_rank)
        lp.check_size(self.X.shape[1], self.max_rank)
        values, V = lp.eigenpair_bounds(IntervalArray(*_endpoint_gram(self.X)), self.max_rank)
        ends = (np.sqrt(np.maximum(values.lo, 0)), V.lo), (np.sqrt(np.maximum(values.hi, 0)), V.hi)
        return self.X.processes.broadcast(Spectrum.of(*ends))


def truncated_svd(X: Rows, rank: int) -> tuple[Array, Array]:
    """Return the leading singular values and right vectors, from the smaller Gram matrix.

    Past the rank of `X` both are zero.
    """
    if X.shape[0] >= X.shape[1]:
        s, V = _tall_svd(X, rank)
    else:
        s, U = X.processes.broadcast(_tall_svd(X.T, rank))
        V = X.transpose_times(U[X.local.start : X.local.stop] * reciprocal(s))
        # Dividing by a small singular value magnifies the trace of the larger vectors in its own.
        # Cholesky QR removes it.
        R = np.linalg.cholesky(V.T @ V + np.diag(s == 0), upper=True)
        V = (np.linalg.inv(R).T @ V.T).T  # keeps the long columns contiguous
    return X.processes.broadcast((s, V * column_signs(V)))


def _tall_svd(X: Rows, rank: int) -> tuple[Array, Array]:
    """Take what a Gram matrix resolves, project it out of the data, and repeat on the rest.

    Squaring loses singular values under 1e-8 of the largest, which data with a large offset have.
    Most matrices need one round.
    """
    require_gram_memory(X.shape[1], 6, "decompose fewer rows or columns")
    s, V, found = np.zeros(rank), np.zeros((X.shape[1], rank)), 0
    while found < rank:
        known = V[:, :found]
        gram = (X.without(known) if found else X).gram()
        if np.trace(gram) <= (NEGLIGIBLE * s[0]) ** 2:
            break
        values, vectors = X.processes.broadcast(leading_eigenpairs(gram, rank - found))
        floor = max(_TRUSTED_EIGENVALUE * values[0], (NEGLIGIBLE * s[0]) ** 2)
        count = int(np.count_nonzero(values > floor))
        if count == 0:
            break
        new = vectors[:, :count]
        s[found : found + count] = np.sqrt(values[:count])
        V[:, found : found + count] = new - known @ (known.T @ new)
        found += count
    return s, V


def _endpoint_gram(X: IntervalRows) -> Ends:
    """Return ``endpoint_matmul(X.T, X)``, whose four sums are complete before they are compared."""
    require_gram_memory(
        X.shape[1], 8, "with negative cells, use the method joint or isvd1, which do not form it"
    )
    cross = X.lo.gram(X.hi)
    lo, hi = np.minimum(cross, cross.T), np.maximum(cross, cross.T)
    for end in (X.lo, X.hi):
        gram = end.gram()
        np.minimum(lo, gram, out=lo)
        np.maximum(hi, gram, out=hi)
    return Ends(lo, hi)


def require_gram_memory(side: int, copies: int, remedy: str) -> None:
    """Refuse a Gram matrix that, with its eigensolver's workspace, would not fit in memory."""
    require_memory(copies * 8 * side**2, f"a {side} x {side} Gram matrix", remedy)

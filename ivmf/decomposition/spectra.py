"""Singular values and right singular vectors: the costly first step of every decomposition."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ivmf.decomposition.caching import cached
from ivmf.decomposition.eigen import leading_eigenpairs
from ivmf.decomposition.endpoint_gram import endpoint_gram
from ivmf.decomposition.factors import Ends, column_signs, reciprocal
from ivmf.decomposition.interval_operator import IntervalOperator
from ivmf.decomposition.operators import Array, Operator, Symmetric, qr_triangle, runs_in_cache

# A Gram matrix gives an eigenvalue this far below its largest to about ten digits.
_TRUSTED_EIGENVALUE = 1e-6
# A singular value this far below the largest cannot be told from rounding.
NEGLIGIBLE = 1e-11


class Spectrum(NamedTuple):
    """Singular values and right vectors for each end.

    The vectors are coordinates in one orthonormal `basis`. That keeps their lengths and angles, so
    they can be paired and mixed without a copy that is as long as a row.
    """

    S: Ends
    V: Ends
    basis: Array

    def leading(self, rank: int) -> Spectrum:
        """Return the first `rank` components."""
        return Spectrum(
            self.S.map(lambda s: s[:rank]), self.V.map(lambda V: V[:, :rank]), self.basis
        )

    def vectors(self) -> Ends:
        """Return the vectors themselves."""
        return self.V.map(self.basis.__matmul__)


@dataclass(frozen=True)
class Spectra:
    """The spectra of `X` up to `max_rank`, each computed once and shared by methods and ranks."""

    X: IntervalOperator
    max_rank: int
    approximate: bool = False  # as for `truncated_svd`

    @cached
    def of_midpoint(self) -> Spectrum:
        """The SVD of the midpoint, for both ends."""
        s, V = truncated_svd(self.X.mid, self.max_rank, approximate=self.approximate)
        coordinates = np.diag(np.sign(s))
        return Spectrum(Ends(s, s), Ends(coordinates, coordinates), V)

    @cached
    def of_ends(self) -> Spectrum:
        """The SVD of each end, descending and not yet paired."""
        if self.X.is_point:
            return self.of_midpoint
        ends = self.X.lo, self.X.hi
        return self._of_both(
            lambda k: truncated_svd(ends[k], self.max_rank, approximate=self.approximate)
        )

    @cached
    def of_gram(self) -> Spectrum:
        """The eigenvectors of both ends of the endpoint product ``X.T @ X``."""
        if self.X.is_point or self.X.is_nonnegative:
            return self.of_ends  # The product is then [L'L, H'H].
        pairs = [leading_eigenpairs(end, self.max_rank) for end in endpoint_gram(self.X)]
        rounding = self.X.shape[1] * np.finfo(float).eps * pairs[1][0][0]

        def roots(k: int) -> tuple[Array, Array]:
            # With mixed signs an end can be indefinite. Its negative eigenvalues count as zero.
            values, V = pairs[k]
            return np.sqrt(np.where(values > rounding, values, 0)), V * column_signs(V)

        return self._of_both(roots)

    @cached
    def of_linear_programs(self) -> Spectrum:
        """Bounds on the eigenpairs of that same product."""
        from ivmf.decomposition import lp  # SciPy's optimizers are slow to import

        if self.X.is_point:
            return self.of_midpoint
        lp.check_size(self.X.shape[1], self.max_rank)
        gram = Ends(*(end.form() for end in endpoint_gram(self.X))).repaired()
        values, V = self.X.processes.broadcast(lp.eigenpair_bounds(gram, self.max_rank))
        S = np.sqrt(np.maximum([values.lo, values.hi], 0))
        return Spectrum(Ends(*S), Ends(*np.array([V.lo, V.hi])), np.eye(len(V)))

    def _of_both(self, decompose: Callable[[int], tuple[Array, Array]]) -> Spectrum:
        """Take the values and vectors of ends 0 and 1, and turn those vectors into a basis."""
        S, both = np.empty((2, self.max_rank)), np.empty((self.X.shape[1], 2 * self.max_rank))
        for k, half in enumerate(np.hsplit(both, 2)):
            S[k], half[:] = decompose(k)
        triangle = qr_triangle(both)
        left, lengths, right = np.linalg.svd(triangle, full_matrices=False)
        size = max(np.count_nonzero(lengths > NEGLIGIBLE), 1)
        basis = _times_in_place(both, right[:size].T * reciprocal(lengths[:size]))
        V = Ends(*np.hsplit(left[:, :size].T @ triangle, 2))
        return self.X.processes.broadcast(Spectrum(Ends(*S), V, basis))


def truncated_svd(X: Operator, rank: int, *, approximate: bool = False) -> tuple[Array, Array]:
    """Return the leading singular values and right vectors. Past the rank of `X` both are zero.

    If `approximate`, the search in a large matrix may leave vectors of nearly equal values mixed.
    """
    if X.shape[0] >= X.shape[1]:
        s, V = _roots_of_gram(X.gram(), rank, approximate)
    else:
        s, U = _roots_of_gram(X.row_gram(), rank, approximate)
        V = X.transpose_times(X.own_rows(U) * reciprocal(s))
        # Dividing by a small singular value magnifies the trace of the larger vectors in its own.
        # Cholesky QR removes it.
        R = np.linalg.cholesky(V.T @ V + np.diag(s == 0), upper=True)
        V = _times_in_place(V, np.linalg.inv(R))
    V *= column_signs(V)
    return X.processes.broadcast((s, V))


def _roots_of_gram(gram: Symmetric, rank: int, approximate: bool) -> tuple[Array, Array]:
    """Take what a Gram matrix resolves, project it out, and repeat on the rest.

    Squaring loses singular values under 1e-8 of the largest, which data with a large offset have.
    Most matrices need one round.
    """
    s, V, found = np.zeros(rank), np.zeros((gram.size, rank)), 0
    while found < rank:
        known, floor = V[:, :found], (NEGLIGIBLE * s[0]) ** 2
        values, vectors = leading_eigenpairs(
            gram.without(known) if found else gram,
            rank - found,
            approximate=approximate,
            floor=floor,
        )
        count = int(np.count_nonzero(values > max(_TRUSTED_EIGENVALUE * values[0], floor)))
        if count == 0:
            break
        new = vectors[:, :count]
        s[found : found + count] = np.sqrt(values[:count])
        V[:, found : found + count] = new - known @ (known.T @ new) if found else new
        found += count
    return s, V


def _times_in_place(tall: Array, small: Array) -> Array:
    """Return ``tall @ small``, written over the first columns of `tall`."""
    product = tall[:, : small.shape[1]]
    for run in runs_in_cache(*tall.shape):
        product[run] = tall[run] @ small
    return product

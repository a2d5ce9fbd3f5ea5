"""The leading eigenpairs of a symmetric matrix, to the accuracy of a dense solver.

Lanczos needs a few hundred matrix-vector products where a dense solver reduces the whole matrix.
It can overlook copies of a repeated eigenvalue, so its answer is used only once a Cholesky
factorization, or a count of signs, has shown that nothing larger is left over.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, eigh_tridiagonal, lapack

from ivmf._runtime.threads import blas_threads

Array = NDArray[np.float64]

_EPS = float(np.finfo(np.float64).eps)
# The last eigenvalue found must lie this share above the next.
_MARGIN = 1e-5


def leading_eigenpairs(A: Array, rank: int) -> tuple[Array, Array]:
    """Return the `rank` largest eigenvalues of `A`, descending, and their vectors as columns."""
    columns = np.asfortranarray(A.T)
    if found := _certified(
        lambda q: blas.dsymv(1.0, columns, q, lower=True),
        lambda values, vectors: _nothing_larger_remains(A, values, vectors),
        A.shape,
        rank,
    ):
        return found
    values, vectors = np.linalg.eigh(A)
    return values[::-1][:rank], np.ascontiguousarray(vectors[:, ::-1][:, :rank])


def leading_eigenpairs_of_sum(X: Array, diagonal: Array, rank: int) -> tuple[Array, Array] | None:
    """Do the same for ``X.T @ X + diag(diagonal)`` without forming it, or give up with None."""
    rows = np.asfortranarray(X.T)

    def times(q: Array) -> Array:
        return blas.dgemv(1.0, rows, blas.dgemv(1.0, rows, q, trans=1), 1.0, diagonal * q)

    def is_complete(values: Array, _: Array) -> bool:
        # With D = diag(diagonal) - t I, both Schur complements of [[D, X'], [X, -I]] tell how many
        # of its eigenvalues are positive (Haynsworth). One is the sum less t I, and one is small.
        shifted = diagonal - (1 - _MARGIN) * values[-1]
        if np.abs(shifted).min() < _MARGIN**2 * values[-1]:
            return False
        small = np.linalg.eigvalsh((X / shifted) @ X.T)
        return bool(np.count_nonzero(shifted > 0) + np.count_nonzero(small < -1) == rank)

    return _certified(times, is_complete, X.shape, rank)


def _certified(
    times: Callable[[Array], Array],
    is_complete: Callable[[Array, Array], bool],
    shape: tuple[int, ...],
    rank: int,
) -> tuple[Array, Array] | None:
    """Run Lanczos where it pays, on a matrix that is held in an array of this shape."""
    if shape[1] < max(128, 8 * rank):
        return None
    # SciPy's BLAS has its own threads, which spin against NumPy's for longer than a small problem
    # takes.
    with blas_threads(1) if shape[0] * shape[1] < 2000**2 else nullcontext():
        if (found := _lanczos(times, shape[1], rank)) is None:
            return None
        values = found[0]
        return found if values[-1] > max(_EPS * values[0], 0) and is_complete(*found) else None


def _lanczos(times: Callable[[Array], Array], size: int, rank: int) -> tuple[Array, Array] | None:
    """Return `rank` eigenpairs with residuals at the level of rounding, or None on failure."""
    max_steps = min(3 * size // 4, 500 + 20 * rank)
    basis = np.empty((max_steps, size))
    alpha, beta = np.empty(max_steps), np.empty(max_steps)
    w = np.random.default_rng(0).standard_normal(size)
    q, length, norm = np.zeros(size), blas.dnrm2(w), 0.0
    next_check = 2 * rank

    for steps in range(1, max_steps + 1):
        previous, q = q, np.divide(w, length, out=basis[steps - 1])
        # beta q_next = A q - alpha q - beta_previous q_previous
        w = blas.daxpy(previous, times(q), size, -length)
        alpha[steps - 1] = diagonal = blas.ddot(w, q)
        w = blas.daxpy(q, w, size, -diagonal)
        Q = basis[:steps].T
        w = blas.dgemv(-1.0, Q, blas.dgemv(1.0, Q, w, trans=1), 1.0, w)
        beta[steps - 1] = length = blas.dnrm2(w)
        norm = max(norm, abs(diagonal), length)

        tolerance = 16 * _EPS * norm
        if steps < rank and length <= tolerance:
            break
        if steps >= next_check or length <= tolerance:
            # The residual of a Ritz pair is beta times the last entry of its eigenvector of T.
            # The smallest pair usually converges last, and alone is far cheaper to test.
            for count in (1, rank):
                values, Z = _ritz_pairs(alpha[:steps], beta[: steps - 1], steps - rank, count)
                residual = length * np.abs(Z[-1]).max()
                if residual > tolerance:
                    break
            else:
                return values[::-1], Q @ Z[:, ::-1]
            next_check = steps + 4 + 2 * int(np.log10(residual / tolerance))
    return None


def _ritz_pairs(alpha: Array, beta: Array, first: int, count: int) -> tuple[Array, Array]:
    wanted = (first, first + count - 1)
    values, Z = eigh_tridiagonal(alpha, beta, select="i", select_range=wanted, check_finite=False)
    return np.asarray(values, np.float64), np.asarray(Z, np.float64)


def _nothing_larger_remains(A: Array, values: Array, vectors: Array) -> bool:
    """Tell whether every other eigenvalue of `A` lies below the last of `values`."""
    # That is so exactly if I - (A - V diag(values) V') / values[-1] is positive definite. Deflation
    # has removed the large entries, so single precision with a small margin can decide it.
    rest = (vectors * values) @ vectors.T
    rest -= A
    test = np.divide(rest, values[-1], out=np.empty(A.shape, np.float32), casting="same_kind")
    test[np.diag_indices_from(test)] += 1 - _MARGIN
    return bool(lapack.spotrf(test.T, lower=True, clean=False, overwrite_a=True)[1] == 0)

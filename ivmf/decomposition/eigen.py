"""The leading eigenpairs of a symmetric matrix, which is formed only where that is cheaper."""

from __future__ import annotations

from contextlib import nullcontext

import numpy as np
from scipy.linalg import blas, lapack

from ivmf import _core
from ivmf._runtime.memory import require_memory
from ivmf._runtime.threads import blas_threads
from ivmf.decomposition.lanczos import block_lanczos
from ivmf.decomposition.operators import Array, Symmetric

# Eigenvalues must differ by this share to count as distinct.
_MARGIN = 1e-5


def is_worth_forming(size: int, cost: float, rank: int) -> bool:
    """Compare the `cost` of forming a matrix with the vectors that Lanczos would multiply."""
    return min(size, cost) <= max(400, 10 * rank)


def leading_eigenpairs(
    A: Symmetric, rank: int, *, approximate: bool = False, floor: float = 0.0
) -> tuple[Array, Array]:
    """Return the `rank` largest eigenvalues of `A`, descending, and their vectors as columns.

    `approximate` and `floor` let a search end early, as `block_lanczos` describes.
    """
    if is_worth_forming(A.size, A.cost_of_forming, rank):
        require_gram_memory(A.size, 6, "use a lower rank")
        return A.processes.broadcast(eigenpairs_of_array(A.form(), rank))
    values, vectors = block_lanczos(A, rank, A.width, approximate, floor)
    # A block finds only as many copies of a repeated eigenvalue as it has vectors.
    firsts, lasts = values[: max(rank - A.width + 1, 0)], values[A.width - 1 :]
    margin = _MARGIN * np.abs(firsts) + 1e-14 * abs(values[0])
    if np.any((firsts - lasts <= margin) & (lasts - values[-1] > margin)):
        values, vectors = block_lanczos(A, rank, rank, approximate, floor)
    _core.release_freed_memory()  # The search's basis, before the long vectors are allocated.
    return values, vectors


def require_gram_memory(side: int, copies: int, remedy: str) -> None:
    """Refuse a Gram matrix that, with its eigensolver's workspace, would not fit in memory."""
    require_memory(copies * 8 * side**2, f"a {side} x {side} Gram matrix", remedy)


def eigenpairs_of_array(A: Array, rank: int) -> tuple[Array, Array]:
    """Return the leading eigenpairs of a formed matrix, to the accuracy of a dense solver."""
    if len(A) >= max(128, 8 * rank):
        # SciPy's BLAS has its own threads, which spin against NumPy's for longer than a small
        # problem takes.
        with blas_threads(1) if len(A) < 2000 else nullcontext():
            if (found := _by_arpack(A, rank)) and _nothing_larger_remains(A, *found):
                return found
    values, vectors = np.linalg.eigh(A)
    return values[::-1][:rank], np.ascontiguousarray(vectors[:, ::-1][:, :rank])


def _by_arpack(A: Array, rank: int) -> tuple[Array, Array] | None:
    """Return distinct positive eigenvalues with their vectors, or give up with None."""
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh  # slow to import

    # ARPACK's tolerance has a floor, which suits a matrix of moderate size.
    columns, unit = np.asfortranarray(A.T), np.abs(np.diag(A)).max() or 1.0
    operator = LinearOperator(
        A.shape, lambda q: blas.dsymv(1 / unit, columns, q, lower=True), dtype=np.float64
    )
    start = np.random.default_rng(0).standard_normal(len(A))
    try:
        values, vectors = eigsh(operator, rank, which="LA", v0=start, ncv=2 * rank + 20, maxiter=50)
    except ArpackError:
        return None
    if np.any(np.diff(values, prepend=0) <= 1e-14 * values[-1]):
        return None
    return unit * values[::-1], np.ascontiguousarray(vectors[:, ::-1])


def _nothing_larger_remains(A: Array, values: Array, vectors: Array) -> bool:
    """Tell whether all other eigenvalues lie below `values`. ARPACK can miss a repeated one."""
    # That is so exactly if I - (A - V diag(values) V') / values[-1] is positive definite. Deflation
    # has removed the large entries, so single precision with a small margin can decide it.
    rest = (vectors * values) @ vectors.T
    rest -= A
    test = np.divide(rest, values[-1], out=np.empty(A.shape, np.float32), casting="same_kind")
    test[np.diag_indices_from(test)] += 1 - _MARGIN
    return bool(lapack.spotrf(test.T, lower=True, clean=False, overwrite_a=True)[1] == 0)

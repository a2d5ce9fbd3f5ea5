"""The leading directions of a matrix whose rows or columns may be spread over processes."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ivmf import _core
from ivmf._runtime.communicator import SERIAL, Communicator
from ivmf._typing import Floats

ITERATIONS = 5
# A direction with under this share of a basis's sum of squares is rounding error.
NEGLIGIBLE = 1e-13


def times(matrix: Any, dense: Floats, threads: int) -> Floats:
    """Return ``matrix @ dense`` for a CSR or CSC matrix, many times as fast as SciPy."""
    places = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
    by_column = matrix.format == "csc"
    return _core.times_dense(*places, matrix.data, by_column, matrix.shape[0], dense, threads)


def _tall_qr(matrix: Floats) -> tuple[Floats, Floats]:
    """LAPACK's recursive form gives NumPy's factors, for many columns in a fifth of the time."""
    size = min(matrix.shape)
    reflectors, block, _ = lapack.dgeqrt(size, matrix)
    start = np.eye(len(matrix), size, order="F")
    q, _ = lapack.dgemqrt(reflectors[:, :size], block, start, overwrite_c=True)
    return q, np.triu(reflectors[:size])


def qr(lines: Floats, group: Communicator) -> tuple[Floats, Floats]:
    """Return this process's rows of ``Q``, and ``R``, of a matrix that a `group` holds in runs."""
    if group.size == 1:
        return _tall_qr(lines)
    # The top rows decide the signs in a Householder factorization, so they stay as they are.
    top, rest = np.split(lines, [lines.shape[1]])
    inner, triangle = _tall_qr(rest) if len(rest) else np.linalg.qr(rest)
    blocks = group.gather(np.vstack([top, triangle]))
    outer, r = np.linalg.qr(np.vstack(blocks))
    own = outer[sum(map(len, blocks[: group.rank])) :][: len(blocks[group.rank])]
    return np.vstack([own[: len(top)], inner @ own[len(top) :]]), r


def orthonormal(lines: Floats, group: Communicator) -> Floats:
    """Return ``Q`` by Cholesky QR, which is quick but leaves the negligible directions near 0."""
    gram = group.sum(lines.T @ lines)
    gram += (NEGLIGIBLE * np.trace(gram) or 1) * np.eye(len(gram))
    basis: Floats = lines @ np.linalg.inv(np.linalg.cholesky(gram)).T
    return basis


def unit_rows(pattern: Any, over_cols: Communicator = SERIAL) -> Any:
    """Divide each row of a CSR or CSC matrix of ones by the root of its count.

    The fullest rows then do not decide all.
    """
    is_csr = pattern.format == "csr"
    own = (
        np.diff(pattern.indptr) if is_csr else np.bincount(pattern.indices, None, pattern.shape[0])
    )
    scales = np.maximum(over_cols.sum(own), 1) ** -0.5
    values = np.repeat(scales, own) if is_csr else scales.take(pattern.indices)
    return type(pattern)((values, pattern.indices, pattern.indptr), pattern.shape)


def leading_subspace(
    matrix: Any,
    basis: Floats,
    threads: int,
    over_rows: Communicator = SERIAL,
    over_cols: Communicator = SERIAL,
    iterations: int = ITERATIONS,
) -> Floats:
    """Return orthonormal columns that nearly span a sparse matrix's first right singular vectors.

    This is subspace iteration from a given `basis`. Unlike singular vectors, whose signs and ties
    are arbitrary, its result moves little when rounding does, as on another number of processes.
    """
    for _ in range(iterations):
        image = over_cols.sum(times(matrix, basis, threads))
        basis = orthonormal(over_rows.sum(times(matrix.T, image, threads)), over_cols)
    return basis


def principal_axes(
    matrix: Any,
    weights: Floats | None = None,
    centre: Floats | None = None,
    total: float = 0,
    over_rows: Communicator = SERIAL,
) -> tuple[Floats, Floats]:
    """Return the eigenvalues that are not 0, rising, and the eigenvectors of the rows' scatter.

    Rows count by their `weights`, which sum to `total`. A `centre` is their weighted mean.
    """
    gram = matrix.T @ (matrix if weights is None else sparse.diags_array(weights) @ matrix)
    gram = over_rows.sum(gram if isinstance(gram, np.ndarray) else gram.toarray())
    negligible = 1e-10 * np.trace(gram)
    if centre is not None:
        gram -= total * np.outer(centre, centre)
    squares, axes = np.linalg.eigh(gram)
    return squares[squares > negligible], axes[:, squares > negligible]

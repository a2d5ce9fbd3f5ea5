"""The block Lanczos method with thick restarts (Wu and Simon, 2000), for the largest eigenvalues.

It multiplies several vectors in each pass over the data, where ARPACK multiplies one. Vectors are
kept as rows, so that any run of them is contiguous.
"""

from __future__ import annotations

import numpy as np

from ivmf._runtime.memory import require_memory
from ivmf._runtime.warn import warn
from ivmf.decomposition.operators import Array, Symmetric

_EPS = float(np.finfo(np.float64).eps)
# The residual of an eigenpair, as a share of its value. The value's own error is about its square.
_TOLERANCE = 1e-8
# An approximate search may end after so many steps, at one that raises no value by more than this
# share of the last. That is about as accurate as scikit-learn's randomized SVD, or more so.
_LEAST_STEPS, _SMALL_GAIN = 7, 0.02
_BLOCKS_BETWEEN_RESTARTS, _MOST_STEPS = 8, 5000


def block_lanczos(
    A: Symmetric, rank: int, width: int, approximate: bool, floor: float
) -> tuple[Array, Array]:
    """Return the `rank` largest eigenvalues, descending, and their vectors, by blocks of `width`.

    If `approximate`, the search ends once the values have all but stopped rising. Eigenvalues that
    stand apart are exact by then, but the vectors of a dense cluster, as of noise, are still mixed.
    It also ends if the whole matrix is under `floor`.
    """
    kept = rank + max(rank // 2, 2 * width)
    room = min(kept + _BLOCKS_BETWEEN_RESTARTS * width, A.size - width)
    require_memory(8 * (room + kept) * A.size, "finding the leading vectors", "use a lower rank")
    random = np.random.default_rng(0)
    basis, projection = np.empty((room, A.size)), np.zeros((room, room))
    block = _orthonormal(random.standard_normal((width, A.size)), basis[:0], random)
    filled, coupled, values = 0, 0, np.empty(0)

    for step in range(1, _MOST_STEPS + 1):
        newest, filled = slice(filled, filled + width), filled + width
        basis[newest] = block = A.processes.broadcast(block)
        image = np.ascontiguousarray(A.times(block.T).T)
        # The image lies along this block, the one before (or all that a restart kept) and the next.
        projection[newest, coupled:filled] = along = image @ basis[coupled:filled].T
        image -= along @ basis[coupled:filled]
        block, coupled = _orthonormal(image, basis[:filled], random), newest.start

        before, (values, Z) = values, np.linalg.eigh(projection[:filled, :filled])
        values, Z = values[::-1], Z[:, ::-1]
        if len(before) >= rank:
            residuals = np.linalg.norm((block @ image.T) @ Z[newest, :rank], axis=0)
            norm = np.abs(values).max()
            done = np.all(residuals <= _TOLERANCE * np.abs(values[:rank]) + 16 * _EPS * norm)
            if approximate and step >= _LEAST_STEPS:
                done |= np.all(values[:rank] - before[:rank] <= _SMALL_GAIN * values[rank - 1])
            if A.processes.broadcast(done or norm <= floor):
                break
        if filled + width > room and step < _MOST_STEPS:
            basis[:kept] = Z[:, :kept].T @ basis[:filled]
            projection[:] = np.diag(np.pad(values[:kept], (0, room - kept)))
            filled, coupled = kept, 0
    else:
        warn(
            f"the leading vectors had not converged after {_MOST_STEPS:,} passes over the matrix, "
            "as their singular values are nearly equal: the last components may be mixed",
            RuntimeWarning,
        )
    return A.processes.broadcast((values[:rank], basis[:filled].T @ Z[:, :rank]))


def _orthonormal(rows: Array, known: Array, random: np.random.Generator) -> Array:
    """Return orthonormal rows that span what `rows` have beyond `known`, filled up at random.

    Each round removes `known` and then whitens the rows by their Gram matrix (Stathopoulos and Wu,
    2002). One round is enough unless that magnifies rounding errors.
    """
    while True:
        along = rows @ known.T
        rest = along @ known
        np.subtract(rows, rest, out=rest)
        squares, axes = np.linalg.eigh(rest @ rest.T)
        lengths = np.sqrt(np.maximum(squares, _EPS * squares[-1] or 1.0))
        rows = (axes / lengths).T @ rest
        if squares[0] > 1e-3 * (squares[-1] + np.vdot(along, along)):
            return np.asarray(rows)
        vanished = ~rows.any(axis=1)
        rows[vanished] = random.standard_normal((vanished.sum(), rows.shape[1]))

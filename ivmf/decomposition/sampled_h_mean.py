"""The H-mean of ``U S Vᵀ`` for a matrix with too many cells to rebuild.

Without the repair of crossed ends, an end's squared error is a closed form in one thin product:

    ‖X - U S V'‖² = ‖X‖² - 2 Σⱼ sⱼ uⱼ' X vⱼ + s' (U'U ∘ V'V) s

The repair changes that little, and only the change is estimated, from a sample of rows and columns.
"""

from __future__ import annotations

import numpy as np

from ivmf._runtime.communicator import SERIAL, Communicator
from ivmf._typing import Integers
from ivmf.decomposition.interval_operator import IntervalOperator
from ivmf.decomposition.operators import Array, evenly_spread, runs_in_cache
from ivmf.metrics import _h_mean_of_norms


def sampled_h_mean(X: IntervalOperator, U: Array, S: Array, V: Array, side: int) -> float:
    """Score `X`, which has no gaps, by about `side` rows and columns. `S` is (2, rank)."""
    ends, processes = (X.lo, X.hi), X.processes
    norms = np.array([end.squared_norm() for end in ends])
    along = processes.sum(np.array([np.einsum("ij,ij->j", U, end @ V) for end in ends]))
    overlap = processes.sum(U.T @ U) * (V.T @ V)
    errors = norms + ((S @ overlap - 2 * along) * S).sum(axis=1)

    sizes = (S**2).sum(axis=0)
    rows, row_weights = _sample(U, sizes, side, X.lo.local.start, processes)
    cols, col_weights = _sample(V, sizes, side, 0, SERIAL)
    change, V = np.zeros(2), V[cols]
    for run in runs_in_cache(len(rows), len(cols)):
        fitted = [(U[rows[run]] * core) @ V.T for core in S]
        crossing = np.maximum(fitted[0] - fitted[1], 0) / 2
        for k, move in enumerate((-crossing, crossing)):
            residual = ends[k].block(rows[run], cols) - fitted[k]
            change[k] += row_weights[run] @ (move * (move - 2 * residual)) @ col_weights
    return _h_mean_of_norms(np.sqrt(np.maximum(errors + processes.sum(change), 0)), np.sqrt(norms))


def _sample(
    factor: Array, sizes: Array, count: int, first: int, processes: Communicator
) -> tuple[Integers, Array]:
    """Choose rows of a factor, the more likely the longer they are, and return 1 / chance too."""
    lengths = np.sqrt(np.einsum("ij,ij,j->i", factor, factor, sizes))
    chances = np.minimum(count * lengths / (processes.sum(lengths.sum()) or 1), 1)
    chosen = np.flatnonzero(evenly_spread(first + np.arange(len(factor))) < chances)
    return chosen, 1 / chances[chosen]

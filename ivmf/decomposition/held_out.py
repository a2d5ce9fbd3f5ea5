"""Judging components by how well they predict cells that they have not seen.

Projecting a new row on more axes always fits it better, so that cannot choose a rank. Here each
cell of a new row is predicted from the row's other cells (Bro, Kjeldahl, Smilde and Kiers, 2008).
That needs no refitting: the error is the cell's residual over one minus its column's leverage.
"""

from __future__ import annotations

import numpy as np

from ivmf._typing import Mask
from ivmf.decomposition.operators import Array, Operator


def prediction_errors(X: Operator, V: Array, weights: Array) -> tuple[Array, Array]:
    """Predict each cell from the rest of its row, by the first 0, 1, 2, ... orthonormal axes `V`.

    `weights` shrink the scores. Return each column's sum of squared errors and its leverage, both
    with a column for each number of axes.
    """
    T = (X @ V) * weights
    overlap = X.processes.sum(T.T @ T)
    # For a column x with the entries v in V, axis k changes ‖x - T v‖² by
    # v_k T_k'(v_k T_k + 2 Σ v_l T_l - 2 x), where l runs over the axes before it.
    changes = V * (V @ (np.triu(overlap) + np.triu(overlap, 1)) - 2 * X.transpose_times(T))
    squares = X.column_moments[1][:, None]
    residuals = np.maximum(np.cumsum(np.hstack([squares, changes]), axis=1), 0)
    leverage = np.cumsum(np.hstack([0 * squares, V**2 * weights]), axis=1)
    is_alone = _is_alone(leverage)
    leverage[is_alone] = 0
    return np.where(is_alone, squares, residuals / (1 - leverage) ** 2), leverage


def explained_share(X: Operator, V: Array, known: Mask | None) -> float:
    """Return the share of the variance that those predictions explain, in the `known` cells."""
    if not X.processes.max(known is not None):
        error = prediction_errors(X, V, np.ones(V.shape[1]))[0][:, -1].sum()
        variance = X.centred(X.column_moments[0] / X.shape[0]).squared_norm()
    else:
        cells, leverage = X.block(slice(None)), (V**2).sum(axis=1)
        known, is_alone = (
            np.full(cells.shape, True) if known is None else known,
            _is_alone(leverage),
        )
        errors = (cells - cells @ V @ V.T * ~is_alone) / (1 - leverage * ~is_alone)
        total, count = (X.processes.sum(each.sum(axis=0)) for each in (cells * known, known))
        offsets = cells - total / np.maximum(count, 1)
        error, variance = (X.processes.sum(np.sum(each[known] ** 2)) for each in (errors, offsets))
    return float(1 - error / variance if variance else error == 0)


def _is_alone(leverage: Array) -> Mask:
    """Find the columns that the axes reproduce by themselves. Other cells say nothing of those."""
    return leverage > 1 - 1e-6

"""Measures of how close two interval matrices, or their rows, are."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import norm

from ivmf._inputs.ends import check_labels
from ivmf.interval import IntervalArray, SparseIntervalArray, as_table
from ivmf.interval.array import is_sparse

__all__ = ["h_mean", "interval_distances"]


def h_mean(X: Any, X_hat: Any) -> float:
    """Score a reconstruction from 0 to 1 by the accuracy of both its ends.

    The accuracy of an end is one minus its relative Frobenius error, and at least 0. The H-mean is
    the harmonic mean of the two.

    Parameters
    ----------
    X, X_hat : IntervalArray, array or DataFrame of shape (n_rows, n_columns)
        The data and their reconstruction. Cells are finite, or missing in `X` and then left out.
        Two DataFrames must have the same labels. `X` may be sparse.

    Returns
    -------
    float

    Examples
    --------
    >>> from ivmf import IntervalArray
    >>> round(h_mean(IntervalArray([[2]], [[4]]), IntervalArray([[1]], [[4]])), 3)
    0.667
    """
    X = SparseIntervalArray(X).toarray() if is_sparse(X) else X  # X_hat is as large already.
    (data, X), (estimate, X_hat) = as_table(X), as_table(X_hat)
    if data.shape != estimate.shape:
        raise ValueError(f"X has shape {data.shape} but X_hat has shape {estimate.shape}")
    check_labels(X, X_hat, "X and X_hat")
    known = np.isfinite(data.lo) | np.isfinite(data.hi)
    _require_finite(data, "X", known)
    _require_finite(estimate, "X_hat", known)
    if not known.all():
        data, estimate = data[known], estimate[known]
    # The norm of a flat array goes to BLAS, whose sum of squares cannot overflow.
    ends = [(data.lo, estimate.lo), (data.hi, estimate.hi)]
    errors = [norm(np.subtract(a, b, dtype=np.float64).ravel()) for a, b in ends]
    return _h_mean_of_norms(errors, [norm(np.asarray(a, np.float64).ravel()) for a, _ in ends])


def _h_mean_of_norms(errors: Any, norms: Any) -> float:
    # An end that is all zero has no relative error, so it is measured against the other end.
    lower, upper = (
        max(0.0, 1 - error / (size or max(norms))) if max(norms) else float(error == 0)
        for error, size in zip(errors, norms, strict=True)
    )
    return float(2 * lower * upper / (lower + upper)) if lower + upper else 0.0


def interval_distances(A: Any, B: Any = None) -> NDArray[np.float64]:
    """Compute the distance ``sqrt(‖a_lo - b_lo‖² + ‖a_hi - b_hi‖²)`` between every pair of rows.

    Parameters
    ----------
    A : IntervalArray, array or DataFrame of shape (n_a, n_columns)
    B : IntervalArray, array or DataFrame of shape (n_b, n_columns), default `A`
        Two DataFrames must have the same columns.

    Returns
    -------
    ndarray of shape (n_a, n_b)

    Examples
    --------
    >>> from ivmf import IntervalArray
    >>> interval_distances(IntervalArray([[0], [3]], [[1], [5]]))
    array([[0., 5.],
           [5., 0.]])
    """
    from scipy.spatial.distance import cdist  # slow to import, and isvd() loads this module

    first, A = as_table(A)
    second, B = (first, A) if B is None else as_table(B)
    _require_finite(first, "A")
    _require_finite(second, "B")
    if first.shape[1] != second.shape[1]:
        raise ValueError(f"A has {first.shape[1]} columns but B has {second.shape[1]}")
    check_labels(A, B, "the columns of A and B", rows=False)
    a, b = (np.hstack([rows.lo, rows.hi], dtype=np.float64) for rows in (first, second))
    unit = 2.0 ** (np.frexp(max(np.abs(a).max(initial=0), np.abs(b).max(initial=0)))[1] - 1)
    return np.asarray(cdist(a / unit, b / unit) * unit)


def _require_finite(cells: IntervalArray, name: str, among: Any = True) -> None:
    for row, column in np.argwhere((np.isinf(cells.lo) | np.isinf(cells.hi)) & among)[:1]:
        raise ValueError(
            f"{name}, row {row}, column {column}: the cell is missing or open-ended; "
            "complete or drop it first"
        )

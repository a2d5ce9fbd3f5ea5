"""From whatever users pass as a matrix to an `IntervalArray`."""

from typing import Any

import numpy as np

from ivmf._inputs.ends import as_numbers
from ivmf._inputs.frames import as_pandas, frame_ends, is_frame, measurements
from ivmf.interval.array import IntervalArray, is_sparse


def as_matrix(X: Any) -> IntervalArray:
    """Convert an IntervalArray, a plain array, an ``(n, m, 2)`` array or a DataFrame."""
    if isinstance(X, IntervalArray):
        matrix = X
    elif isinstance(X, list | tuple) and X and isinstance(X[0], IntervalArray):
        matrix = IntervalArray(np.stack(X))
    elif is_frame(X := as_pandas(X)):
        matrix = IntervalArray._trusted(*frame_ends(X))
    elif hasattr(X, "matrix_shape"):
        raise TypeError(
            "Observations do not say what their absent cells are: use X.to_sparse() if those are "
            "zeros, or a completion model such as BayesianMF if they are missing"
        )
    elif is_sparse(X):
        raise TypeError("this function needs a dense matrix, and not a sparse one: use X.toarray()")
    else:
        array = as_numbers(X)
        paired = array.ndim == 3 and array.shape[2] == 2
        matrix = IntervalArray(array[..., 0], array[..., 1]) if paired else IntervalArray(array)
    if matrix.ndim != 2:
        raise ValueError(
            f"expected a matrix, not shape {matrix.shape}. Reshape your data to (rows, columns), "
            "or to (rows, columns, 2) for lower and upper ends"
        )
    return matrix


def as_table(X: Any) -> tuple[IntervalArray, Any]:
    """Convert like `as_matrix`, but take a DataFrame's measurements, with paired columns as ranges.

    Also returns the input in that form, whose labels are those of the cells.
    """
    source = measurements(X) if is_frame(X := as_pandas(X)) else X
    return as_matrix(source), source

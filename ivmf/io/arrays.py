"""Read a matrix that NumPy, MATLAB or a sparse library has saved."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import scipy.sparse

from ivmf._runtime import communicator
from ivmf._runtime.advice import Advice
from ivmf.interval import IntervalArray
from ivmf.io.arrayfiles import READERS, is_matrix
from ivmf.io.files import FilePath, decoding, naming, require_size
from ivmf.io.report import Report
from ivmf.observations import Observations


def is_array_file(path: FilePath) -> bool:
    """Whether `read_array`, and not a table reader, is the one for a file of this name.

    Examples
    --------
    >>> is_array_file("X.npy"), is_array_file("X.csv")
    (True, False)
    """
    return os.fspath(path).lower().endswith(tuple(READERS))


def read_array(
    path: FilePath,
    *,
    variable: str | None = None,
    long: bool = False,
    row: int | str | None = None,
    col: int | str | None = None,
    value: int | str | None = None,
    duplicates: str | None = None,
    shard: bool = False,
    report: Callable[[Report], object] | None = None,
) -> IntervalArray | Observations:
    """Read a matrix from a `.npy`, `.npz`, `.mat` or Matrix Market (`.mtx`) file.

    A dense array has the shape (n, m), or (n, m, 2) for lower and upper ends, and NaN where a
    cell is missing. A `.npy` file of floats is memory-mapped, not copied.

    Parameters
    ----------
    path : str or path
    variable : str, optional
        Which array of a `.npz` or `.mat` file to read. By default its only matrix, or the two
        named `lo` and `hi`.
    long : bool, default False
        Whether each row of the array is one cell: two integer ids and a value.
    row, col, value : int, optional
        Their positions in a long array, by default 0, 1 and 2.
    duplicates, report
        As in `read_observations`.
    shard : bool, default False
        Whether to take only this rank's rows of a dense array, as `ivmf.mpi.shard` does.

    Returns
    -------
    IntervalArray or Observations
        Observations for a sparse matrix or a long array.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savez(pathlib.Path(folder, "X.npz"), lo=np.zeros((3, 2)), hi=np.ones((3, 2)))
    ...     read_array(pathlib.Path(folder, "X.npz")).shape
    (3, 2)
    """
    data: IntervalArray | Observations
    notes: dict[str, Any] = {}
    with naming(path), ExitStack() as context:
        name = os.fspath(path).lower()
        reader = next((read for end, read in READERS.items() if name.endswith(end)), None)
        if reader is None:
            raise ValueError(f"an array file's name ends in one of {', '.join(READERS)}")
        ends = reader(path, variable)
        for end in ends:
            _check(end)
        if shard and not scipy.sparse.issparse(ends[0]):
            rows = communicator.current().share_of(len(ends[0]))
            ends = [end[rows] for end in ends]
            if rows.start:
                context.enter_context(naming(f"with row {rows.start} counted as row 0"))
        first = ends[0]
        if scipy.sparse.issparse(first):
            data = _from_sparse(path, ends, duplicates)
        elif long:
            asked = enumerate({"row": row, "col": col, "value": value}.items())
            keys = {role: str(default if key is None else key) for default, (role, key) in asked}
            data = _from_lines(first, keys, duplicates)
            notes["roles"] = [f"{role}s from column {at}" for role, at in keys.items()]
            notes["set_aside"] = sorted(set(range(first.shape[1])) - set(map(int, keys.values())))
        else:
            data = IntervalArray(*(np.moveaxis(first, 2, 0) if first.ndim == 3 else ends))
    if report and isinstance(data, Observations):
        report(Report.of_cells(data, **notes))
    elif report and isinstance(data, IntervalArray):
        report(Report.of(data.shape, data.lo, data.hi))
    return data


def _check(array: Any) -> None:
    if getattr(array, "dtype", np.dtype(object)).kind not in "biuf":
        raise ValueError("the array must hold real numbers")
    if not is_matrix(array.shape):
        raise ValueError(f"the array has shape {array.shape}; it must be (n, m) or (n, m, 2)")


def _from_sparse(path: FilePath, ends: list[Any], rule: str | None) -> Observations:
    if len(ends) > 1 or ends[0].ndim != 2:
        raise ValueError(
            Advice("sparse ends cannot be paired", "pass {} to read one matrix", {"variable": ...})
        )
    require_size(path, sum(ends[0].shape), "rows and columns")
    with decoding(path, "a sparse matrix"):
        if ends[0].format != "coo":
            ends[0].check_format(full_check=True)  # SciPy's conversions trust the indices
        cells = ends[0].tocoo()
    return Observations.from_sparse(cells, duplicates=rule)


def _from_lines(array: Any, keys: Mapping[str, str], rule: str | None) -> Observations:
    columns = []
    for role, at in keys.items():
        if array.ndim != 2 or not at.isdecimal() or int(at) >= array.shape[1]:
            raise ValueError(f"{role}={at} names no column of an array of shape {array.shape}")
        column = array[:, int(at)]
        if role != "value" and column.dtype.kind not in "iu":
            if (bad := ~(np.abs(column) < 2.0**53) | (column != np.round(column))).any():
                raise ValueError(
                    f"row {bad.argmax()}, column {at}: the id {column[bad][0]} is not an integer; "
                    "choose another column"
                )
            column = column.astype(np.int64)
        columns.append(column)
    rows, cols, values = columns
    return Observations(rows, cols, values, duplicates=rule)

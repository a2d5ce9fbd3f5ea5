"""Read the array formats of NumPy, MATLAB and Matrix Market. Nothing is ever unpickled."""

from __future__ import annotations

import math
import os
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from ivmf.interval import IntervalArray
from ivmf.io.files import FilePath, decoding, naming, require_size
from ivmf.io.report import Report
from ivmf.observations import Observations

_MATLAB_NUMBERS = ("double", "single", "int", "uint", "sparse", "logical")


def is_array_file(path: FilePath) -> bool:
    """Whether `read_array`, and not a table reader, is the one for a file of this name.

    Examples
    --------
    >>> is_array_file("X.npy"), is_array_file("X.csv")
    (True, False)
    """
    return os.fspath(path).lower().endswith(tuple(_READERS))


def read_array(
    path: FilePath,
    *,
    variable: str | None = None,
    long: bool = False,
    row: int | str | None = None,
    col: int | str | None = None,
    value: int | str | None = None,
    duplicates: str | None = None,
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
    with naming(path):
        name = os.fspath(path).lower()
        reader = next((read for end, read in _READERS.items() if name.endswith(end)), None)
        if reader is None:
            raise ValueError(f"an array file's name ends in one of {', '.join(_READERS)}")
        ends = reader(path, variable)
        for end in ends:
            _check(end)
        first = ends[0]
        if scipy.sparse.issparse(first):
            data = _from_sparse(path, ends, duplicates)
        elif long:
            data = _from_lines(first, {"row": row, "col": col, "value": value}, duplicates)
        else:
            data = IntervalArray(*(np.moveaxis(first, 2, 0) if first.ndim == 3 else ends))
    if report and isinstance(data, Observations):
        report(Report.of(data.matrix_shape, data.lo, data.hi, repeats=data.n_duplicates))
    elif report and isinstance(data, IntervalArray):
        report(Report.of(data.shape, data.lo, data.hi))
    return data


def _check(array: Any) -> None:
    if getattr(array, "dtype", np.dtype(object)).kind not in "biuf":
        raise ValueError("the array must hold real numbers")
    if not _is_matrix(array.shape):
        raise ValueError(f"the array has shape {array.shape}; it must be (n, m) or (n, m, 2)")


def _is_matrix(shape: tuple[int, ...]) -> bool:
    return len(shape) >= 2 and shape[2:] in ((), (2,)) and 0 not in shape


def _from_sparse(path: FilePath, ends: list[Any], rule: str | None) -> Observations:
    if len(ends) > 1 or ends[0].ndim != 2:
        raise ValueError("sparse ends cannot be paired; pass variable= to read one matrix")
    require_size(path, sum(ends[0].shape), "rows and columns")
    with decoding(path, "a sparse matrix"):
        if ends[0].format != "coo":
            ends[0].check_format(full_check=True)  # SciPy's conversions trust the indices
        cells = ends[0].tocoo()
    return Observations.from_sparse(cells, duplicates=rule)


def _from_lines(array: Any, keys: Mapping[str, Any], rule: str | None) -> Observations:
    columns = []
    for default, (role, key) in enumerate(keys.items()):
        at = str(default if key is None else key)
        if array.ndim != 2 or not at.isdecimal() or int(at) >= array.shape[1]:
            raise ValueError(f"{role}={at} names no column of an array of shape {array.shape}")
        column = array[:, int(at)]
        if role != "value" and column.dtype.kind not in "iu":
            if (bad := ~(np.abs(column) < 2.0**53) | (column != np.round(column))).any():
                raise ValueError(
                    f"row {bad.argmax()}, column {at}: the id {column[bad][0]} is not an integer; "
                    f"choose another column with {role}="
                )
            column = column.astype(np.int64)
        columns.append(column)
    rows, cols, values = columns
    return Observations(rows, cols, values, duplicates=rule)


def _choose(shapes: Mapping[str, tuple[int, ...]], variable: str | None) -> list[str]:
    """The name of the array to read, or of its two ends."""
    if variable in shapes:
        return [variable]
    if variable is None:
        if "lo" in shapes and shapes["lo"] == shapes.get("hi") and len(shapes["lo"]) == 2:
            return ["lo", "hi"]
        # MATLAB stores vectors, such as class labels, as matrices of one column.
        matrices = [name for name, shape in shapes.items() if _is_matrix(shape)]
        matrices = [name for name in matrices if 1 not in shapes[name]] or matrices
        if len(matrices) == 1:
            return matrices
    listed = ", ".join(f"{name!r} {shape}" for name, shape in list(shapes.items())[:12])
    raise ValueError(f"say which array to read with variable=; it has {listed or 'none'}")


def _read_npy(path: FilePath, _: str | None) -> list[Any]:
    with decoding(path, "a NumPy array"):
        return [np.lib.format.open_memmap(Path(path), mode="r")]


def _read_npz(path: FilePath, variable: str | None) -> list[Any]:
    with decoding(path, "a NumPy archive"), zipfile.ZipFile(path) as archive:
        require_size(path, sum(member.file_size for member in archive.infolist()), "bytes", 1)
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        shapes = {name.removesuffix(".npy"): _member_shape(archive, name) for name in names}
        if {"format", "shape", "data"} <= shapes.keys():
            for shape in shapes.values():
                require_size(path, math.prod(shape), "cells")
            matrix = scipy.sparse.load_npz(path)
            require_size(path, sum(matrix.shape), "rows and columns")
            return [matrix.tocoo() if matrix.format == "dia" else matrix]
    chosen = _choose(shapes, variable)
    require_size(path, math.prod(shapes[chosen[0]]), "cells")
    with decoding(path, "a NumPy archive"), np.load(path, allow_pickle=False) as arrays:
        return [arrays[name] for name in chosen]


def _member_shape(archive: zipfile.ZipFile, name: str) -> tuple[int, ...]:
    with archive.open(name) as member:
        if np.lib.format.read_magic(member) == (1, 0):
            return np.lib.format.read_array_header_1_0(member)[0]
        return np.lib.format.read_array_header_2_0(member)[0]


def _read_mat(path: FilePath, variable: str | None) -> list[Any]:
    what = "a MATLAB file of version 7 or older (save it with -v7)"
    with decoding(path, what):
        found = scipy.io.whosmat(os.fspath(path))
    found = [entry for entry in found if entry[2].startswith(_MATLAB_NUMBERS)]
    chosen = _choose({name: tuple(map(int, shape)) for name, shape, _ in found}, variable)
    for name, shape, kind in found:
        if name in chosen and kind != "sparse":
            require_size(path, math.prod(map(int, shape)), "cells")
    with decoding(path, what):
        arrays = scipy.io.loadmat(os.fspath(path), variable_names=chosen)
        return [arrays[name] for name in chosen]


def _read_mtx(path: FilePath, _: str | None) -> list[Any]:
    with decoding(path, "Matrix Market"):
        n, m, entries, layout, *_rest = scipy.io.mminfo(os.fspath(path))
    require_size(path, n + m, "rows and columns")
    require_size(path, n * m if layout == "array" else entries, "cells", 24)
    with decoding(path, "Matrix Market"):
        return [scipy.io.mmread(os.fspath(path))]


_READERS = {
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".mat": _read_mat,
    ".mtx": _read_mtx,
    ".mtx.gz": _read_mtx,
}

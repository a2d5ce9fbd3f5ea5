"""Write a table so that `read_table` and a spreadsheet both see what was meant."""

from __future__ import annotations

import csv
import gzip
import io
import math
import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from ivmf._runtime.atomic import atomic_write
from ivmf.io.cells import Kind, parse
from ivmf.io.columns import is_single, pair_up, stray_ends
from ivmf.io.files import FilePath
from ivmf.io.header import is_end_word
from ivmf.io.labels import NOTE, TOTAL, guard, is_id_name

_CELLS_AT_A_TIME = 1 << 20


def write_table(frame: pd.DataFrame, path: FilePath | TextIO) -> None:
    """Write a table as CSV: one header row, and the row labels in the first column.

    Cells are written as `4.5`, `<=10.0`, `>=32.0` or `[1.0, 2.0]`, with the digits that read back
    to the very same ends. Text that a spreadsheet would run as a formula gets an apostrophe in
    front, which `read_table` removes.

    Parameters
    ----------
    frame : pandas.DataFrame
        Columns of intervals, numbers or text.
    path : str, path or text stream
        A file is written atomically, with tabs if it ends in `.tsv`, and compressed if in `.gz`.

    Examples
    --------
    >>> import sys
    >>> import pandas as pd
    >>> cells = pd.arrays.IntervalArray.from_arrays([1, 5], [2, float("inf")], closed="both")
    >>> write_table(pd.DataFrame({"x": cells}, index=["a", "=1+1"]), sys.stdout)
    ,x
    a,"[1.0, 2.0]"
    '=1+1,>=5.0
    """
    if not isinstance(path, (str, os.PathLike)):
        _write(frame, path, ",")
        return
    suffixes = [suffix.lower() for suffix in Path(path).suffixes]
    if {".xlsx", ".xls", ".parquet"} & set(suffixes[-1:]):
        raise ValueError(f"{os.fspath(path)}: tables are written as text; end the name in .csv")
    with ExitStack() as stack:
        file: Any = stack.enter_context(atomic_write(path))
        if suffixes[-1:] == [".gz"]:
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        stream = io.TextIOWrapper(file, "utf-8", newline="")
        stack.callback(stream.detach)
        _write(frame, stream, "\t" if ".tsv" in suffixes[-2:] else ",")


def _write(frame: pd.DataFrame, stream: TextIO, sep: str) -> None:
    texts = _texts(frame.index)
    labels = [guard(label) for label in texts]
    if labels and (TOTAL.fullmatch(texts[-1]) or NOTE.fullmatch(texts[-1])):
        labels[-1] = guard(texts[-1], always=True)
    writer = csv.writer(stream, delimiter=sep, lineterminator="\n")
    writer.writerow(_header(frame, texts))
    step = max(1, _CELLS_AT_A_TIME // max(1, frame.shape[1]))
    for start in range(0, len(frame), step):
        columns = [_cells(column) for _, column in frame.iloc[start : start + step].items()]
        writer.writerows(zip(labels[start : start + step], *columns, strict=True))


def _texts(items: Iterable[object]) -> list[str]:
    """Items as text. A carriage return would end the line, so it becomes a line break in quotes."""
    return [str(item).replace("\r\n", "\n").replace("\r", "\n") for item in items]


def _header(frame: pd.DataFrame, labels: list[str]) -> list[str]:
    """Names that read back as a header, above a first column that reads back as labels."""
    names = _texts(frame.columns)
    corner = "" if frame.index.name is None else _texts([frame.index.name])[0]
    if not is_id_name(corner) and not (parse(labels).kind >= Kind.CODE).all():
        corner = ""  # only a blank marks labels such as 30-39 as labels
    cells = parse(names)
    # Rising numbers, such as years or positions, pass for a header beside a blank or an id.
    numbers = (cells.kind == Kind.VALUE).all() and (cells.lo == cells.hi).all()
    rising = numbers and (cells.lo[1:] > cells.lo[:-1]).all()
    unique = len(set(labels)) == len(labels) and all(label and "." not in label for label in labels)
    clear = rising and (is_id_name(corner) or (not corner and unique))
    variables = pair_up(names, range(len(names)))
    alone = {variable.lo for variable in variables if is_single(variable)}
    alone -= stray_ends(names, variables).keys()
    header = [guard(corner, always=corner.startswith("'"))]
    for at, name in enumerate(names):
        misleading = at not in alone or is_end_word(name) or name.startswith("'")
        header.append(guard(name, always=misleading or not (clear or cells.kind[at] == Kind.TEXT)))
    return header


def _cells(column: pd.Series[Any]) -> list[str]:
    # A float32 is also a float64, and the shortest text for that one reads back exactly.
    if isinstance(column.array, pd.arrays.IntervalArray):
        ends = (column.array.left, column.array.right)
        return list(map(_interval, *(end.to_numpy(np.float64).tolist() for end in ends)))
    if column.dtype.kind == "f":
        numbers = column.to_numpy(np.float64, na_value=np.nan).tolist()
        return ["" if math.isnan(number) else repr(number) for number in numbers]
    texts = _texts(column.astype(object).where(column.notna(), ""))
    if column.dtype.kind in "iu":
        return texts
    looks_measured = parse(texts).kind < Kind.CODE
    return [
        guard(text, always=bool(text and (flag or TOTAL.fullmatch(text))))
        for text, flag in zip(texts, looks_measured, strict=True)
    ]


def _interval(lo: float, hi: float) -> str:
    if math.isnan(lo) or (lo == -math.inf and hi == math.inf):
        return ""
    if lo == hi:
        return repr(lo)
    if lo == -math.inf:
        return f"<={hi!r}"
    return f">={lo!r}" if hi == math.inf else f"[{lo!r}, {hi!r}]"

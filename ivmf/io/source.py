"""Open a text file, a workbook or a Parquet file as column names over a grid of unparsed cells."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ivmf.io.cells import Kind
from ivmf.io.delimited import (
    load_columns,
    records,
    refuse_split_range,
    with_delimiter,
)
from ivmf.io.files import FilePath, decoding, read_bytes, require_size
from ivmf.io.header import HEAD, Layout, Record, find_layout, padded
from ivmf.io.labels import tidy
from ivmf.io.separator import find_separator
from ivmf.io.workbook import sheet_records

_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".zip", ".bz2", ".xz", ".zst", ".npy", ".npz", ".mat"}


@dataclass
class Source:
    """A table whose layout is known, and whose cells are not yet parsed."""

    names: list[str] | None
    head: NDArray[np.object_]  # the first rows of data
    load: Callable[[list[int] | None], pd.DataFrame]  # these columns or all, indexed by line
    skipped: list[str] = field(default_factory=list)
    sep: str = ""
    indexed: bool = False  # the file itself says that the first column is labels

    def read(self, use: list[int] | None = None) -> pd.DataFrame:
        """Load some columns or all, without the rows in which all of them are empty."""
        grid = self.load(use)
        blank = np.ones(len(grid), bool)
        for column in grid:
            blank &= (grid[column] == "").to_numpy(bool, na_value=False)
            if not blank.any():
                break
        if blank.all():
            raise ValueError("there are no rows of data")
        return without_unused(grid[~blank]) if blank.any() else grid


def without_unused(grid: pd.DataFrame) -> pd.DataFrame:
    """Drop the categories that only removed rows had, or they would count as ids."""
    grid = grid.copy(deep=False)
    for at in grid.select_dtypes("category"):
        grid[at] = grid[at].cat.remove_unused_categories()
    return grid


def open_source(
    path: FilePath,
    *,
    header: bool | None = None,
    long: bool = False,
    words: Mapping[str, Kind] | None = None,
    sep: str | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | int | None = None,
) -> Source:
    """Open a file by its suffix; anything unknown is text."""

    def layout_of(head: Sequence[Record]) -> Layout:
        if not head:
            raise ValueError("the file is empty")
        layout = find_layout(head, header=header, long=long, words=words or {})
        if layout.start == len(head):
            raise ValueError("there are no rows of data")
        return layout

    suffix = Path(path).suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise ValueError(f"{suffix} files are not read as tables; save it as .csv or .xlsx")
    if suffix in (".parquet", ".pq"):
        return _open_parquet(path)
    if suffix in (".xlsx", ".xlsm"):
        rows = sheet_records(path, sheet)
        layout = layout_of(rows[:HEAD])
        body = rows[layout.start :]
        cells = padded(body, layout.width)
        grid = pd.DataFrame(cells, index=[record.line for record in body], dtype=object)
        return Source(
            layout.names, cells[:HEAD], lambda use: grid[use] if use else grid, layout.skipped,
            indexed=layout.indexed,
        )  # fmt: skip

    data = read_bytes(path, encoding)
    sep = {None: None, "\\t": "\t", "tab": "\t", "space": " "}.get(sep, sep) or find_separator(data)
    data, delimiter = with_delimiter(data, sep)
    head = list(islice(records(data, delimiter), HEAD))
    for record in head if sep == "," else ():
        refuse_split_range(record)
    layout = layout_of(head)
    skip = head[layout.start - 1].line if layout.start else 0
    cells = padded(head[layout.start :], layout.width)
    if layout.names and (sep, layout.width, len(head[layout.start - 1].fields)) == (",", 2, 1):
        raise ValueError(
            f"one name stands above rows such as {','.join(cells[0])!r}; add a name for the first "
            "column, or pass sep=';' if that is one cell"
        )
    load = partial(load_columns, data, delimiter, skip, layout.width)
    return Source(layout.names, cells, load, layout.skipped, sep, layout.indexed)


def _open_parquet(path: FilePath) -> Source:
    with decoding(path, "Parquet"), Path(path).open("rb") as file:
        import pyarrow.parquet

        metadata = pyarrow.parquet.read_metadata(file)
        rows = sum(metadata.row_group(at).num_rows for at in range(metadata.num_row_groups))
        require_size(path, max(rows, metadata.num_rows) * metadata.num_columns, "cells")
        frame = pd.read_parquet(file)
        indexed = not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None
        if indexed:
            levels = [name or "" for name in frame.index.names]
            frame = frame.reset_index(names=levels, allow_duplicates=True)
        names = [tidy(name) for name in frame.columns]
        grid = frame.set_axis(range(len(names)), axis=1).set_axis(range(1, len(frame) + 1))
        for at, dtype in enumerate(grid.dtypes):
            if dtype.kind not in "iuf" and not isinstance(dtype, pd.IntervalDtype):
                grid[at] = grid[at].map(tidy).astype(object).fillna("")
    if grid.empty:
        raise ValueError("there are no rows of data")
    head = grid.head(HEAD).to_numpy(object)
    return Source(names, head, lambda use: grid[use] if use else grid, indexed=indexed)

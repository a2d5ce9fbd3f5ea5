"""Open a text file, a workbook or a Parquet file by its suffix; anything unknown is text."""

import io
import re
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ivmf._inputs.grammar import STORED_POINT
from ivmf.io.fields import delimited, workbook
from ivmf.io.fields.grid import HEAD, Grid, Sheet
from ivmf.io.fields.separator import find_separator
from ivmf.io.files import decoding, expand, is_parquet, naming, read_bytes, require_size
from ivmf.io.labels import texts_of, tidy
from ivmf.io.options import Options

_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".zip", ".bz2", ".xz", ".zst", ".npy", ".npz", ".mat"}
_HEAD_BYTES, _LEAST_HEAD = 1 << 17, 8  # A few rows say enough about a very wide table.


def open_sheets(options: Options) -> list[Sheet]:
    """Open every file or sheet that the options name."""
    files, sheets = expand(options.path), []
    for path in files:
        suffix, stem = Path(path).suffix.lower(), Path(path.removesuffix(".gz")).stem
        with naming(path if files[1:] else ""):
            if suffix in _OTHER_FORMATS:
                raise ValueError(f"{suffix} files are not read as tables; save it as .csv or .xlsx")
            if suffix in (".xlsx", ".xlsm"):
                found = workbook.open_sheets(path, options)
            else:
                found = [_open_parquet(path) if is_parquet(path) else _open_text(path, options)]
        for sheet in found:
            sheet.name = " ".join([stem] * bool(files[1:]) + [sheet.name] * bool(found[1:]))
        sheets += found
    if len({sheet.name for sheet in sheets}) < len(sheets):
        raise ValueError("two files have one name, and it is to be a sample's id; rename one")
    return sheets


def _open_text(path: str, options: Options) -> Sheet:
    data, encoding = read_bytes(path, options.encoding)
    if options.lines:  # The lines above the block stay, empty, so that each keeps its number.
        above, block = options.block.start - 1, io.BytesIO(data).readlines()
        data = b"\n" * min(above, len(block)) + b"".join(block[above : options.block.stop - 1])
    # The last of the comments at the top may be the header.
    comments = sum(1 for _ in takewhile(lambda line: line[:1] == b"#", io.BytesIO(data)))
    above = max(0, (options.header_row or comments) - 1)
    numbered = islice(enumerate(io.BytesIO(data), 1), above, None)
    lines = (line for number, line in numbered if line.strip() and not options.skips(number))
    start = list(islice(lines, _LEAST_HEAD))
    count = min(HEAD, max(_LEAST_HEAD, _HEAD_BYTES // max(map(len, start), default=1)))
    sep = {"\\t": "\t", "tab": "\t", "space": " "}.get(options.sep or "", options.sep)
    sep = sep or find_separator(b"".join([*start, *islice(lines, count - _LEAST_HEAD)]))
    data, delimiter = delimited.with_delimiter(data, sep)
    rows = (row for row in delimited.records(data, delimiter, above) if not options.skips(row.line))
    head = list(islice(rows, count))
    for record in head if sep == "," else ():
        delimited.refuse_split_range(record)
    notes = [] if re.match("(?i)utf.?8", encoding) else [f"text in the encoding {encoding}"]
    skipped = dict.fromkeys(range(options.block.start, above + 1) if head else (), "title")
    return Sheet(head, partial(delimited.load, data, delimiter, options), "", sep, notes, skipped)


def _open_parquet(path: str) -> Sheet:
    with decoding(path, "Parquet"):
        import pyarrow.parquet

        dataset = pyarrow.parquet.ParquetDataset(path)
        for part in dataset.fragments:
            rows = max(part.metadata.num_rows, sum(group.num_rows for group in part.row_groups))
            require_size(part.path, rows * part.metadata.num_columns, "cells")
        # Integers stay Arrow's: with a null among them they would become floats, and ids merge.
        frame = dataset.read().to_pandas(types_mapper=_kept_type)
        indexed = not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None
        if indexed:
            levels = [name or "" for name in frame.index.names]
            frame = frame.reset_index(names=levels, allow_duplicates=True)
        grid = Grid([_column(column) for _, column in frame.items()], np.arange(len(frame)) + 1)
    return Sheet([], lambda *_: grid, names=list(map(tidy, frame.columns)), indexed=indexed)


def _kept_type(kind: pa.DataType) -> pd.ArrowDtype | None:
    return pd.ArrowDtype(kind) if pa.types.is_integer(kind) or pa.types.is_decimal(kind) else None


def _column(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_decimal(column.dtype.pyarrow_dtype):
        return pc.replace_substring(texts_of(column), ".", STORED_POINT)
    if column.dtype.kind == "f":
        return pa.array(column.to_numpy(np.float64, na_value=np.nan), from_pandas=True)
    if column.dtype.kind in "iu":
        return pa.table({"": column})[0].combine_chunks()
    if isinstance(column.dtype, pd.IntervalDtype):
        column = column.map("[{0.left}; {0.right}]".format, na_action="ignore")
        column = column.astype("string").str.replace(".", STORED_POINT)
    return texts_of(column)

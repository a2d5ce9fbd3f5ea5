"""Open a text file, a workbook or a Parquet file as column names over a grid of unparsed cells."""

from __future__ import annotations

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ivmf.io.cells import Kind, is_measurement, parse
from ivmf.io.files import FilePath, decoding, require_size
from ivmf.io.header import Layout, Record, find_layout, padded, usual_width
from ivmf.io.labels import tidy

_HEAD = 60  # records that decide the separator and the header
_SEPARATORS = ("\t", ";", "|", ",", "::", " ")  # a tie goes to the earlier
_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".zip", ".bz2", ".xz", ".zst", ".npy", ".npz", ".mat"}


@dataclass
class Source:
    """A table whose layout is known, and whose cells are not yet parsed."""

    names: list[str] | None
    head: NDArray[np.object_]  # the first rows of data
    # Takes {column position: dtype}; gives those columns, indexed by line number.
    load: Callable[[Mapping[int, Any]], pd.DataFrame]
    skipped: list[str] = field(default_factory=list)
    sep: str = ""
    indexed: bool = False  # the file itself says that the first column is labels

    def read(self, dtypes: Mapping[int, Any]) -> pd.DataFrame:
        """Load some columns, without the rows in which all of them are empty."""
        grid = self.load(dtypes)
        blank = np.ones(len(grid), bool)
        for column in dtypes:
            blank &= (grid[column] == "").to_numpy(bool, na_value=False)
            if not blank.any():
                break
        if blank.all():
            raise ValueError("there are no rows of data")
        return grid[~blank] if blank.any() else grid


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
        records = _sheet_records(path, sheet)
        layout = layout_of(records[:_HEAD])
        body = records[layout.start :]
        cells = padded(body, layout.width)
        grid = pd.DataFrame(cells, index=[record.line for record in body], dtype=object)
        return Source(layout.names, cells[:_HEAD], lambda use: grid[list(use)], layout.skipped)

    data = _read_bytes(path, encoding)
    sep = {None: None, "\\t": "\t", "tab": "\t", "space": " "}.get(sep, sep) or _separator(data)
    data, delimiter = _with_delimiter(data, sep)
    head = list(islice(_records(data, delimiter), _HEAD))
    layout = layout_of(head)
    if delimiter == "," and layout.width == 2 and len(head[layout.start - 1].fields) == 1:
        if layout.names is not None:
            raise ValueError(
                "one name stands above rows such as "
                f"{','.join(head[layout.start].fields)!r}; add a name for the first column, or "
                "pass sep=';' if that is one cell"
            )
    skip = head[layout.start - 1].line if layout.start else 0
    return Source(
        layout.names,
        padded(head[layout.start :], layout.width),
        lambda dtypes: _load_text(data, delimiter, skip, layout.width, dtypes),
        layout.skipped,
        sep,
    )


def _read_bytes(path: FilePath, encoding: str) -> bytes:
    """The file's text as UTF-8 with Unix line ends, which is what pandas reads fastest."""
    opener: Any = gzip.open if Path(path).suffix.lower() == ".gz" else open
    remedy = "pass encoding= with the one it was saved in, such as 'cp1252' or 'utf-16'"
    try:
        with opener(path, "rt", encoding=encoding) as file:
            data: bytes = file.read().encode()
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"it is not {encoding} text; {remedy}") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"cannot be read as gzip: {error}") from error
    if (at := data.find(b"\0")) >= 0:  # pandas would silently end the cell there
        line = data.count(b"\n", 0, at) + 1
        raise ValueError(f"line {line} holds a NUL character; remove it, or {remedy}")
    return data.removeprefix("\ufeff".encode())


def _with_delimiter(data: bytes, sep: str) -> tuple[bytes, str]:
    """Reduce a separator to the one ASCII character that the CSV parsers need."""
    if sep == " ":
        return data.replace(b"\t", b" "), sep
    if len(sep.encode()) > 1 or sep in '"\r\n':
        return data.replace(sep.encode(), b"\x1f"), "\x1f"
    return data, sep


def _records(data: bytes, delimiter: str, skip: int = 0) -> Iterator[Record]:
    after_quote = re.compile(rf'" +(?={re.escape(delimiter)}|$)')
    lines = (line.decode() for line in islice(io.BytesIO(data), skip, None))
    if delimiter == " ":
        lines = (line.strip(" \n") + "\n" for line in lines)
    else:
        lines = (after_quote.sub('"', line) if '" ' in line else line for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skip
    try:
        for fields in reader:
            line = skip + reader.line_num
            if any(map(str.strip, fields)):
                yield Record(line, fields)
    except csv.Error as error:
        raise ValueError(f"line {line + 1} has a stray quote or a huge cell: {error}") from None


def _separator(data: bytes) -> str:
    """The separator that gives rows of one length, with the most cells that read as numbers."""
    start = b"".join(islice(filter(bytes.strip, io.BytesIO(data)), _HEAD))
    scores = {",": (0.0, False)}
    for sep in _SEPARATORS:
        head: list[Record] = []
        try:
            head.extend(_records(*_with_delimiter(start, sep)))
        except ValueError:
            pass  # judged by the records before the fault, which is reported if this one wins
        if head:
            width, later = usual_width(head), head[len(head) // 2 :]
            regular = sum(len(record.fields) == width for record in later) / len(later)
            cells = parse(padded(later, min(width, 50)))
            readable = float(np.mean(cells.kind < Kind.GARBLED) + np.mean(cells.marks > 15) / 4)
            split = width > 1 or (readable > 0 and sep == ",")
            scores[sep] = (split * (2 * regular + min(readable, 1)), width > 1)
    return max(filter(scores.__contains__, _SEPARATORS), key=scores.__getitem__)


def _is_regular(body: bytes, delimiter: str, width: int) -> bool:
    """Whether each line plainly has `width` fields. pandas would pad a short one in silence."""
    if delimiter == " " and (body[:1] == b" " or any(s in body for s in (b"  ", b" \n", b"\n "))):
        return False
    others = bytes(set(range(256)) - set(f'{delimiter}"\n'.encode()))
    skeleton = body.translate(None, others).replace(b'""', b"")
    row = (delimiter * (width - 1) + "\n").encode()
    return skeleton == row * (len(skeleton) // len(row))


def _load_text(
    data: bytes, delimiter: str, skip: int, width: int, dtypes: Mapping[int, Any]
) -> pd.DataFrame:
    offset = sum(map(len, islice(io.BytesIO(data), skip)))
    body, lines = data[offset:], None
    if not body.endswith(b"\n") or body.endswith(b"\n\n"):
        body = body.rstrip(b"\n") + b"\n"
    if not _is_regular(body, delimiter, width):
        rewritten, lines = io.StringIO(), []
        writer = csv.writer(rewritten, delimiter=delimiter, quoting=csv.QUOTE_ALL)
        for line, fields in _records(data, delimiter, skip):
            if len(fields) < width or any(map(str.strip, fields[width:])):
                raise ValueError(
                    f"line {line} has {len(fields)} field(s), starting {fields[0][:30]!r}, where "
                    f"the table has {width}; correct or remove it, or name the separator with sep="
                )
            writer.writerow(fields[:width])
            lines.append(line)
        body = rewritten.getvalue().encode()
    grid = pd.read_csv(
        io.BytesIO(body),
        sep=delimiter,
        header=None,
        names=range(width),
        usecols=list(dtypes),
        dtype=object if set(dtypes.values()) == {object} else dict(dtypes),
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )
    grid.index = pd.Index(lines) if lines else pd.RangeIndex(skip + 1, skip + 1 + len(grid))
    return grid


def _sheet_records(path: FilePath, sheet: str | int | None) -> list[Record]:
    """Read by openpyxl itself, since pandas would turn `#DIV/0!` into a missing cell."""
    with decoding(path, "a workbook"), Path(path).open("rb") as file:
        import openpyxl

        with zipfile.ZipFile(file) as archive:
            require_size(path, sum(member.file_size for member in archive.infolist()), "bytes")
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {
            page.title: _page_records(path, page)
            for at, page in enumerate(book.worksheets)
            if sheet is None
            or page.title == sheet
            or (str(at) == str(sheet) and sheet not in book.sheetnames)
        }
    if len(sheets) > 1:
        sheets = {name: rows for name, rows in sheets.items() if _has_numbers(rows)} or sheets
    if len(sheets) != 1:
        choices = ", ".join(map(repr, sheets or book.sheetnames))
        raise ValueError(f"say which sheet holds the table: pass sheet= with one of {choices}")
    return sheets.popitem()[1]


def _page_records(path: FilePath, page: Any) -> list[Record]:
    page.reset_dimensions()  # some programs declare them wrongly
    records, width, checked = [], 0, 0
    for line, row in enumerate(page.iter_rows(values_only=True), 1):
        if line * max(width, len(row), 20) > checked:
            checked = 2 * line * max(width, len(row), 20)
            require_size(path, checked // 2, "cells")
        fields = [cell if type(cell) in (str, float) else tidy(cell) for cell in row]
        while fields and not tidy(fields[-1]):
            fields.pop()
        if fields:
            records.append(Record(line, fields))
            width = max(width, len(fields))
    margin = min((_leading_blanks(record.fields) for record in records), default=0)
    return [
        Record(line, [*fields[margin:], *[""] * (width - len(fields))]) for line, fields in records
    ]


def _leading_blanks(fields: Sequence[Any]) -> int:
    return next(at for at, cell in enumerate(fields) if tidy(cell))


def _has_numbers(records: Sequence[Record]) -> bool:
    """Whether a sheet holds more numbers than a page of notes does."""
    head = records[:_HEAD]
    return bool(head) and is_measurement(parse(padded(head, usual_width(head)))).sum() > 2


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
    head = grid.head(_HEAD).to_numpy(object)
    return Source(names, head, lambda use: grid[list(use)], indexed=indexed)

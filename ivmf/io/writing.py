"""Write a table so that `read_table` and a spreadsheet both see what was meant."""

import gzip
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ivmf._inputs.frames import as_pandas
from ivmf._inputs.grammar import TEXT, Kind, parse
from ivmf._runtime.atomic import atomic_write
from ivmf._runtime.threads import thread_count
from ivmf._typing import Floats, Mask
from ivmf.io.fields.grid import in_threads
from ivmf.io.files import FilePath
from ivmf.io.labels import FRAGILE, changed, guard, matches, texts_of
from ivmf.io.layout.header import is_element
from ivmf.io.layout.heading import is_end_word
from ivmf.io.names import NO_SAMPLE, is_id_name
from ivmf.io.roles.pairs import named_alike, pair_up, stray_ends

NUMBER = r"[-+]?\d*[%s]?\d+(?:e[-+]?\d+)?"  # with a place for the decimal marks
_CELLS_AT_A_TIME = 1 << 17


class Fields(NamedTuple):
    """A table that is ready to be written: Arrow columns of text, as a person is to see them."""

    header: list[str] | None
    columns: Sequence[pa.Array]
    sep: str = ","
    subheaders: Sequence[Sequence[str]] = ()


class Style(NamedTuple):
    """How the results for a file are written."""

    sep: str = ","
    decimal: str = "."


def in_notation(texts: pa.Array, decimal: str) -> pa.Array:
    """Numbers and ranges as they are written with this decimal mark."""
    if decimal == ".":
        return texts
    return pc.replace_substring(pc.replace_substring(texts, ",", ";"), ".", ",")


def style_for(sep: str, decimal: str) -> Style:
    """The style of an input, with another separator if spreadsheets do not know its own."""
    return Style(sep if sep in ("\t", ";", "|") else ";" if decimal == "," else ",", decimal)


def inert(texts: pa.Array) -> pa.Array:
    """Escape what a spreadsheet would run as a formula, and nothing else."""
    runs = matches(texts, r"\s*[-+=@].*[^-].*")
    runs[runs] = ~matches(texts.filter(runs), r"\s*" + NUMBER % ".,")
    return changed(texts, runs, "'".__add__)


def fields_of(frame: pd.DataFrame, style: Style) -> Fields:
    """A table of results, in the input's notation."""
    labels = texts_of(frame.index)
    columns = (
        in_notation(spelled(*column), style.decimal) if isinstance(column, tuple) else inert(column)
        for column in _columns(frame, guarded=False)
    )
    return Fields(_header(frame, labels), [_as_labels(labels), *columns], style.sep)


def for_r(frame: pd.DataFrame) -> Fields:
    """A table for R's ``read.csv``, with NA for missing text and no apostrophe on numbers."""
    columns = (
        column
        if isinstance(column, tuple)
        else pc.if_else(pc.equal(column, ""), "NA", inert(column))
        for column in _columns(frame, guarded=False)
    )
    return Fields([guard(str(name)) for name in frame.columns], list(columns))


def write_table(
    frame: pd.DataFrame | Fields, path: FilePath | TextIO, *, index: bool = True
) -> None:
    """Write a table as CSV: one header row, and the row labels in the first column.

    Cells are written as `4.5`, `<=10`, `>=32` or `[1, 2]`, with the digits that read back to the
    very same ends. Text that a spreadsheet would run as a formula gets an apostrophe in front,
    which `read_table` removes.

    Parameters
    ----------
    frame : pandas.DataFrame
        Columns of intervals, numbers or text.
    path : str, path or text stream
        A file is written atomically, with tabs if it ends in `.tsv`, and compressed if in `.gz`.
    index : bool, default=True
        Write the row labels.

    Examples
    --------
    >>> import sys
    >>> import pandas as pd
    >>> cells = pd.arrays.IntervalArray.from_arrays([1, 5], [2, float("inf")], closed="both")
    >>> write_table(pd.DataFrame({"x": cells}, index=["a", "=1+1"]), sys.stdout)
    ,x
    a,"[1, 2]"
    '=1+1,>=5
    """
    frame = as_pandas(frame)
    if isinstance(path, (str, os.PathLike)):
        _write(partial(_fields, frame, index=index), path)
    else:
        pieces = _pieces(_fields(frame, ",", index), mark=False)
        path.writelines(str(piece, "utf-8") for piece in pieces)


def write_with_rows(frame: pd.DataFrame, rows: Mapping[str, Sequence[str]], path: FilePath) -> None:
    """Write a table as a laboratory would: with `<0.5`, and labelled `rows` under the header."""

    def fields(sep: str) -> Fields:
        header, columns, *_ = _fields(frame, sep)
        texts = [
            pc.replace_substring_regex(spelled(*each), "^([<>])=", r"\1")
            if isinstance(each, tuple)
            else each
            for each in columns
        ]
        return Fields(
            header, texts, sep, [[label, *map(guard, cells)] for label, cells in rows.items()]
        )

    _write(fields, path)


def _write(fields: Callable[[str], Fields], path: FilePath) -> None:
    suffixes = [suffix.lower() for suffix in Path(path).suffixes]
    if {".xlsx", ".xls", ".parquet"} & set(suffixes[-1:]):
        raise ValueError(f"{os.fspath(path)}: tables are written as text; end the name in .csv")
    with ExitStack() as stack:
        file: Any = stack.enter_context(atomic_write(path))
        if suffixes[-1:] == [".gz"]:
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        sep = "\t" if ".tsv" in suffixes[-2:] else ","
        for piece in _pieces(fields(sep), mark=True):
            file.write(piece)


def _fields(frame: pd.DataFrame | Fields, sep: str, index: bool = True) -> Fields:
    """Columns of numbers stay pairs of ends, to be spelled a block at a time."""
    if isinstance(frame, Fields):
        return frame
    if not index:
        return Fields([guard(str(name)) for name in frame.columns], list(_columns(frame)), sep)
    labels = texts_of(frame.index)
    return Fields(_header(frame, labels), [_as_labels(labels), *_columns(frame)], sep)


def _as_labels(texts: pa.Array) -> pa.Array:
    return _guarded(texts, matches(texts, NO_SAMPLE))


def _pieces(fields: Fields, *, mark: bool) -> Iterator[Any]:
    """The file's bytes. Only a byte-order `mark` makes Excel read `µg` as UTF-8."""
    header, columns, sep, subheaders = fields
    heading = [pa.array(row, TEXT) for row in (header, *subheaders) if row]
    texts = pa.chunked_array([*heading, *(c for c in columns if isinstance(c, pa.Array))], TEXT)
    if mark and not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        yield "\ufeff".encode()
    for names in heading:
        yield (sep.join(_quoted(names, sep).to_pylist()) + "\n").encode()
    n = len(columns[0][0] if isinstance(columns[0], tuple) else columns[0])
    step = max(_CELLS_AT_A_TIME // len(columns), 32)
    blocks = [(np.s_[start : start + step],) for start in range(0, n, step)]
    for first in range(0, len(blocks), at_once := 4 * thread_count()):
        yield from in_threads(partial(_lines, columns, sep), blocks[first : first + at_once])


def _lines(columns: Sequence[Any], sep: str, rows: slice) -> Any:
    """Some rows as bytes. A column is text, or its two ends, and all ends are formatted at once."""
    texts = [at for at, column in enumerate(columns) if isinstance(column, pa.Array)]
    numbers = [at for at, column in enumerate(columns) if isinstance(column, tuple)]
    cells = _quoted(
        pa.concat_arrays([pa.array([], TEXT), *(columns[at][rows] for at in texts)]), sep
    )
    if numbers:
        lo, hi = (np.concatenate([columns[at][end][rows] for at in numbers]) for end in (0, 1))
        cells = pa.concat_arrays([cells, spelled(lo, hi, quote=sep == ",")])
    n = len(cells) // len(columns)
    by_row = cells.take((np.argsort(texts + numbers) * n + np.arange(n)[:, None]).ravel())
    lines = pa.LargeListArray.from_arrays(np.arange(n + 1) * len(columns), by_row)
    ended = _joined(pc.binary_join(lines, pa.scalar(sep, TEXT)), "\n")
    return ended.buffers()[2][: pc.sum(pc.binary_length(ended)).as_py()]


def _joined(*parts: Any) -> pa.Array:
    texts = (pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, ""))
    return pc.binary_join_element_wise(*texts)


def _quoted(texts: pa.Array, sep: str) -> pa.Array:
    data = bytes(texts.buffers()[2] or b"")
    if not any(sign.encode() in data for sign in (sep, '"', "\n", "\r")):
        return texts
    # A carriage return would end the line, so it becomes a line break in quotes.
    inner = pc.replace_substring_regex(pc.replace_substring(texts, '"', '""'), "\r\n?", "\n")
    needed = pc.match_substring_regex(texts, f'[{sep}"\r\n]')
    return pc.if_else(needed, _joined('"', inner, '"'), texts)


def spelled(lo: Floats, hi: Floats, *, quote: bool = False) -> pa.Array:
    """Intervals as text, in the shortest digits that read back exactly. NaN is missing."""
    has_lo, has_hi, wide = np.isfinite(lo), np.isfinite(hi), lo != hi
    cells = pa.array(np.where(has_lo | ~wide, lo, hi), mask=wide & ~has_lo & ~has_hi).cast(TEXT)
    for which, sign in ((~has_lo & has_hi, "<="), (has_lo & ~has_hi, ">=")):
        if which.any():
            cells = pc.replace_with_mask(cells, which, _joined(sign, cells.filter(which)))
    if (which := has_lo & has_hi & wide).any():
        mark, ends = '"' * quote, (cells.filter(which), ", ", pa.array(hi[which]).cast(TEXT))
        cells = pc.replace_with_mask(cells, which, _joined(mark + "[", *ends, "]" + mark))
    return cells.fill_null("")


def _guarded(texts: pa.Array, always: Mask) -> pa.Array:
    texts = changed(texts, matches(texts, f"{FRAGILE}|'.*|.*[^ -~].*") & ~always, guard)
    return changed(texts, always, partial(guard, always=True))


def _columns(frame: pd.DataFrame, *, guarded: bool = True) -> Iterable[Any]:
    # A float32 is also a float64, and the shortest text for that one reads back exactly.
    if all(dtype.kind == "f" for dtype in set(frame.dtypes)):
        yield from ((ends, ends) for ends in frame.to_numpy(np.float64, na_value=np.nan).T)
        return
    for _, column in frame.items():
        if isinstance(cells := column.array, pd.arrays.IntervalArray):
            yield cells.left.to_numpy(np.float64), cells.right.to_numpy(np.float64)
        elif column.dtype.kind == "f":
            yield (column.to_numpy(np.float64, na_value=np.nan),) * 2
        elif column.dtype.kind in "iu" or not guarded:
            yield texts_of(column)
        else:
            texts = texts_of(column)
            yield _guarded(texts, (parse(texts).kind < Kind.DATE) & ~matches(texts, ""))


def _header(frame: pd.DataFrame, labels: pa.Array) -> list[str]:
    """Names that read back as a header, above a first column that reads back as labels."""
    names = list(map(str, frame.columns.tolist()))
    corner = "" if frame.index.name is None else str(frame.index.name)
    if not is_id_name(corner) and not (parse(labels).kind >= Kind.CODE).all():
        corner = ""  # only a blank marks labels such as 30-39 as labels
    cells = parse(names)
    # Rising numbers, such as years or positions, pass for a header beside a blank or an id.
    numbers = (cells.kind == Kind.VALUE).all() and (cells.lo == cells.hi).all()
    clear = numbers and (cells.lo[1:] > cells.lo[:-1]).all()
    if clear and not is_id_name(corner):
        unique = len(labels.unique()) == len(labels) and not matches(labels, r"|.*\..*").any()
        clear = not corner and unique
    variables = pair_up(names, range(len(names)))
    alone = {variable.lo for variable in variables if variable.is_single}
    alone -= {*stray_ends(names, variables), *(pair.lo for pair in named_alike(names, variables))}
    is_word = (clear | (cells.kind == Kind.TEXT) | is_element(np.array(names, object))).tolist()
    header = [guard(corner, always=corner.startswith("'"))]
    for at, name in enumerate(names):
        misleading = at not in alone or is_end_word(name) or name.startswith("'")
        header.append(guard(name, always=misleading or not is_word[at]))
    return header

"""CSV and its relatives: check the rows, and split them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ivmf import _core
from ivmf._runtime.threads import thread_count
from ivmf.io.header import Record

_SPLIT_RANGE = re.compile(r"(?:^|\n)([\[(] *[-+.\deinf]+)\n([-+.\deinf]+ *[\])])(?:\n|$)")
_PIECE_SIZES = 1 << 20, 1 << 27  # the least and the most bytes that a thread takes at a time


def with_delimiter(data: bytes, sep: str) -> tuple[bytes, str]:
    """Reduce a separator to the one ASCII character that the CSV parsers need."""
    if sep == " ":
        return data.replace(b"\t", b" "), sep
    if len(sep.encode()) > 1 or sep in '"\r\n':
        return data.replace(sep.encode(), b"\x1f"), "\x1f"
    return data, sep


def records(data: bytes, delimiter: str, skip: int = 0) -> Iterator[Record]:
    """The rows below line `skip` that are not empty."""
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


def refuse_split_range(record: Record) -> None:
    """Refuse a row in which the comma of `[1,2]` was taken for a separator."""
    if split := _SPLIT_RANGE.search("\n".join(record.fields)):
        lo, hi = split.groups()
        raise ValueError(
            f"line {record.line}: the range {lo},{hi} is split at its comma; put it in quotes, "
            f'as "{lo},{hi}", or write {lo};{hi}'
        )


def _regularize(data: bytes, delimiter: str, skip: int, width: int) -> tuple[bytes, list[int]]:
    """The slow way, for empty lines and quoted separators: rewrite the rows, and number them."""
    rewritten, lines = io.StringIO(), []
    writer = csv.writer(rewritten, delimiter=delimiter, quoting=csv.QUOTE_ALL)
    for line, fields in records(data, delimiter, skip):
        if len(fields) < width or any(map(str.strip, fields[width:])):
            refuse_split_range(Record(line, fields))
            raise ValueError(
                f"line {line} has {len(fields)} field(s), starting {fields[0][:30]!r}, where the "
                f"table has {width}; correct or remove it, or name the separator with sep="
            )
        writer.writerow(fields[:width])
        lines.append(line)
    return rewritten.getvalue().encode(), lines


def _split(piece: bytes, delimiter: str, width: int, use: list[int] | None = None) -> pd.DataFrame:
    return pd.read_csv(
        io.BytesIO(piece), sep=delimiter, header=None, names=range(width), usecols=use,
        dtype=object, na_filter=False, skip_blank_lines=False, low_memory=False,
        skipinitialspace=b" " in piece,  # which slows pandas by half
    )  # fmt: skip


def load_columns(
    data: bytes, delimiter: str, skip: int, width: int, use: list[int] | None
) -> pd.DataFrame:
    """The text below line `skip`, indexed by line: all columns, or a few as categories."""
    start, stop = sum(map(len, islice(io.BytesIO(data), skip))), len(data)
    while data.endswith(b"\n", start, stop):
        stop -= 1
    threads, positions = thread_count(), sorted(use or ())
    cuts, size = [start], int(np.clip((stop - start) // threads, *_PIECE_SIZES))
    while cuts[-1] < stop:
        cuts.append(data.find(b"\n", cuts[-1] + size, stop) + 1 or stop)
    number = partial(
        _core.number_fields, data, delimiter=delimiter, width=width, positions=positions
    )
    with ThreadPoolExecutor(threads) as pool:
        # This also checks each line, where pandas would pad a short one in silence.
        pieces = list(pool.map(number, cuts, cuts[1:]))
        if None in pieces:
            body, lines = _regularize(data, delimiter, skip, width)
            return _split(body, delimiter, width, use).set_axis(lines)
        if use:
            columns = pool.map(partial(_categories, delimiter), zip(*pieces, strict=True))
            grid = pd.DataFrame(dict(zip(positions, columns, strict=True)), copy=False)
        else:
            grid = _split(data[start:stop], delimiter, width)
    return grid.set_axis(pd.RangeIndex(skip + 1, skip + 1 + len(grid)))


def _categories(
    delimiter: str, pieces: Sequence[tuple[NDArray[np.int32], bytes]]
) -> pd.Categorical[Any]:
    """Join the pieces of a column. Only its distinct fields are unquoted, and become strings."""
    fields = _split(b"".join(distinct for _, distinct in pieces), delimiter, 1)[0]
    numbers, texts = pd.factorize(fields)
    numbers = numbers.astype(np.min_scalar_type(-len(texts) - 2))  # as pandas would make them
    tables = np.split(numbers, np.cumsum([distinct.count(b"\n") for _, distinct in pieces[:-1]]))
    codes = np.concatenate([table[own] for table, (own, _) in zip(tables, pieces, strict=True)])
    return pd.Categorical.from_codes(codes, pd.Index(texts, dtype=object), validate=False)

"""CSV and its relatives: find the separator, check the rows, and let pandas split them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ivmf._runtime.threads import thread_count
from ivmf.io.cells import HAS_COMMA, Kind, parse
from ivmf.io.header import HEAD, Record, padded, usual_width

_SEPARATORS = ("\t", ";", "|", ",", "::", " ")  # a tie goes to the earlier
_SPLIT_RANGE = re.compile(r"(?:^|\n)([\[(] *[-+.\deinf]+)\n([-+.\deinf]+ *[\])])(?:\n|$)")
_PIECE = 1 << 20  # bytes that a thread splits at a time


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


def find_separator(data: bytes) -> str:
    """The separator that gives rows of one length, with the most cells that read as numbers."""
    start = b"".join(islice((line for line in io.BytesIO(data) if line.strip()), HEAD))
    scores = {",": (0.0, False)}
    for sep in _SEPARATORS:
        head: list[Record] = []
        with suppress(ValueError):  # a fault is reported later, if this separator wins
            head.extend(records(*with_delimiter(start, sep)))
        if head:
            width, later = usual_width(head), head[len(head) // 2 :]
            regular = sum(len(record.fields) == width for record in later) / len(later)
            cells = parse(padded(later, min(width, 50)))
            # A decimal comma is readable too, but less sure than a comma between fields.
            readable = float(np.mean(cells.kind < Kind.GARBLED))
            readable += float(np.mean(cells.marks >= HAS_COMMA)) / 4
            split = width > 1 or (readable > 0 and sep == ",")
            scores[sep] = (split * (2 * regular + min(readable, 1)), width > 1)
    return max(filter(scores.__contains__, _SEPARATORS), key=scores.__getitem__)


def _is_regular(piece: bytes, delimiter: str, width: int) -> bool:
    """Whether each line plainly has `width` fields. pandas would pad a short one in silence."""
    if delimiter == " " and b"  " in b" " + piece.replace(b"\n", b" "):
        return False
    others = bytes(set(range(256)) - set(f'{delimiter}"\n'.encode()))
    skeleton = piece.translate(None, others)
    if b'"' in skeleton:
        skeleton = skeleton.replace(b'""', b"")
    row = (delimiter * (width - 1) + "\n").encode()
    return skeleton == row * (len(skeleton) // len(row))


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


def _split(piece: bytes, delimiter: str, width: int, use: list[int], dtype: Any) -> pd.DataFrame:
    return pd.read_csv(
        io.BytesIO(piece), sep=delimiter, header=None, names=range(width), usecols=use, dtype=dtype,
        na_filter=False, skip_blank_lines=False, low_memory=False,
        skipinitialspace=b" " in piece,  # which slows pandas by half
    )  # fmt: skip


def load_columns(
    data: bytes, delimiter: str, skip: int, head: NDArray[np.object_], use: list[int] | None
) -> pd.DataFrame:
    """The text below line `skip`, indexed by line: all columns, or a few as categories."""
    width = head.shape[1]
    cuts = [sum(map(len, islice(io.BytesIO(data), skip)))]
    while cuts[-1] < len(data):
        cuts.append(data.find(b"\n", cuts[-1] + _PIECE) + 1 or len(data))
    if use is not None and (grid := _load_packed(data, cuts, delimiter, head, use)) is not None:
        return grid.set_axis(pd.RangeIndex(skip + 1, skip + 1 + len(grid)))
    body, lines = _piece(data, (cuts[0], cuts[-1])), None
    if not _is_regular(body, delimiter, width):
        body, lines = _regularize(data, delimiter, skip, width)
    grid = _split(body, delimiter, width, use or list(range(width)), object)
    return grid.set_axis(lines or pd.RangeIndex(skip + 1, skip + 1 + len(grid)))


def _piece(data: bytes, span: tuple[int, int]) -> bytes:
    """Whole lines, the last of the file with exactly one line end."""
    piece = data[span[0] : span[1]]
    if span[1] == len(data) and (piece.endswith(b"\n\n") or not piece.endswith(b"\n")):
        return piece.rstrip(b"\n") + b"\n"
    return piece


def _load_packed(
    data: bytes, cuts: list[int], delimiter: str, head: NDArray[np.object_], use: list[int]
) -> pd.DataFrame | None:
    """Read short cells as fixed-width bytes, which threads can split and hash as integers.

    No Python string is made for a cell that repeats another, and `007` stays apart from `7`.
    Gives None if the rows are not regular, or a cell is too long.
    """
    sizes = {at: 8 * (max(len(cell.encode()) for cell in head[:, at]) // 8 + 1) for at in use}
    if max(sizes.values()) > 48:
        return None
    dtypes = {at: f"S{size}" for at, size in sizes.items()}

    def split(span: tuple[int, int]) -> list[NDArray[np.bytes_]] | None:
        piece = _piece(data, span)
        if not _is_regular(piece, delimiter, head.shape[1]):
            return None
        grid = _split(piece, delimiter, head.shape[1], use, dtypes)
        return [np.asarray(grid[at], dtypes[at]) for at in use]

    with ThreadPoolExecutor(thread_count()) as pool:
        pieces = list(pool.map(split, pairwise(cuts)))
        if any(piece is None for piece in pieces):
            return None
        columns = list(pool.map(_categories, zip(*pieces, strict=True)))
    if any(column is None for column in columns):
        return None
    return pd.DataFrame(dict(zip(use, columns, strict=True)), copy=False)


def _categories(pieces: Sequence[NDArray[np.bytes_]]) -> pd.Categorical[Any] | None:
    cells = np.concatenate(pieces)
    words = cells.view(np.uint64).reshape(len(cells), -1)
    codes, distinct = pd.factorize(words[:, 0], size_hint=1 << 14)
    distinct = distinct[:, None]
    for word in words.T[1:]:
        more, values = pd.factorize(word, size_hint=1 << 14)
        codes, pairs = pd.factorize(codes * len(values) + more, size_hint=1 << 14)
        distinct = np.column_stack([distinct[pairs // len(values)], values[pairs % len(values)]])
    texts = np.ascontiguousarray(distinct).view(cells.dtype)[:, 0].tolist()
    if max(map(len, texts)) == cells.itemsize:  # pandas may have cut it off
        return None
    categories = pd.Index([text.decode() for text in texts], dtype=object)
    return pd.Categorical.from_codes(codes, categories, validate=False)

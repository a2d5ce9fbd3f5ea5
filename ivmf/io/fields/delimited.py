"""CSV and its relatives: check the rows, and split them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ivmf._inputs.grammar import TEXT
from ivmf._runtime.memory import require_memory
from ivmf._runtime.threads import thread_count
from ivmf.io.errors import refusal
from ivmf.io.fields.grid import Grid, Record, grid_of, in_threads
from ivmf.io.options import Options

_SPLIT_RANGE = re.compile(r"(?:^|\n)([\[(] *[-+.\deinf]+)\n([-+.\deinf]+ *[\])])(?:\n|$)")
_PIECE_SIZES = 1 << 21, 1 << 27  # the least and the most bytes that a thread takes at a time
_MOST_SKIPPED = 20
_MOST_PADDING = 2_000_000  # cells


def with_delimiter(data: bytes, sep: str) -> tuple[bytes, str]:
    """Reduce a separator to the one ASCII character that the CSV parsers need."""
    if sep == " ":
        return data.replace(b"\t", b" "), sep
    if len(sep.encode()) > 1 or sep in '"\r\n':
        return data.replace(sep.encode(), b"\x1f"), "\x1f"
    return data, sep


def records(data: bytes, delimiter: str, skip: int = 0) -> Iterator[Record]:
    """The rows below line `skip` that are not empty."""
    quoted = re.compile(rf'("(?:[^"]|"")*+")(?: +(?={re.escape(delimiter)}|$))?')
    lines = (line.decode() for line in islice(io.BytesIO(data), skip, None))
    if delimiter == " ":
        lines = (line.strip(" \n") + "\n" for line in lines)
    else:
        lines = (quoted.sub(r"\1", line) if '" ' in line else line for line in lines)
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


def load(data: bytes, delimiter: str, options: Options, skip: int, width: int) -> Grid:
    """The text below line `skip`: by Arrow if each line plainly is a row, or else line by line."""
    start, stop = sum(map(len, islice(io.BytesIO(data), skip))), len(data)
    while data.endswith(b"\n", start, stop):
        stop -= 1
    # Arrow would keep the quotes after a space, and make empty fields of aligned columns.
    irregular = (b"  ", b" \n", b"\n ") if delimiter == " " else (b' "',) * (b'"' in data)
    if start < stop and not any(data.find(sign, start - bool(start)) >= 0 for sign in irregular):
        share = max((stop - start) // thread_count() + 1, 1000 * width)  # Each column has a cost.
        cuts, size = [start], int(np.clip(share, *_PIECE_SIZES))
        while cuts[-1] < stop:
            cuts.append(data.find(b"\n", cuts[-1] + size, stop) + 1 or stop)
        jobs = [(data, *ends, delimiter, width) for ends in pairwise(cuts)]
        if all(pieces := in_threads(_split, jobs)):
            chunked = pa.concat_tables(pieces).columns
            if chunked[0].num_chunks > 1:
                columns = in_threads(pa.concat_arrays, [(each.chunks,) for each in chunked])
            else:
                columns = [each.chunk(0) for each in chunked]
            return Grid(columns, np.arange(skip + 1, skip + 1 + len(columns[0])))
    return _padded(list(records(data, delimiter, skip)), width, options)


def _split(data: bytes, start: int, stop: int, delimiter: str, width: int) -> pa.Table | None:
    names = list(map(str, range(width)))
    block = 1 << 20 if width < 1000 else min(stop - start + 1, 1 << 30)
    lines = np.count_nonzero(np.frombuffer(data, np.uint8)[start : stop - 1] == ord("\n")) + 1
    if lines * (width - 1) > stop - start + (1 << 20):  # Arrow pads empty lines.
        return None
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)[start:stop]),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=block),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    closed = data.count(b'"', data.rfind(b"\n", 0, stop - 1) + 1, stop) % 2 == 0
    return table if len(table) == lines and closed else None


def refuse_ragged(misfits: Sequence[Record], width: int) -> None:
    """Refuse rows with too few or too many fields. Only the owner knows which cells they lack."""
    if not misfits:
        return
    line, fields = misfits[0]
    refuse_split_range(misfits[0])
    choices: dict[str, Any] = {}
    if all(width / 2 < len(row.fields) < width for row in misfits):
        choices["pass {} if they end in missing cells"] = {"gap_at": width - 1}
    if len(misfits) <= _MOST_SKIPPED:
        choices["pass {} to leave them out"] = {"skip": [row.line for row in misfits]}
    choices["name the table's lines with {}"] = {"lines": ...}
    choices["the separator with {}"] = {"sep": ...}
    raise refusal(
        f"line {line} has {len(fields)} field(s), starting {fields[0][:30]!r}, where the table "
        f"has {width}",
        ", or ".join(["correct such lines", *choices]),
        *choices.values(),
        count=len(misfits),
        ask="gap_at" not in next(iter(choices.values())),
    )


def _padded(rows: list[Record], width: int, options: Options) -> Grid:
    """Ragged rows may prove to be notes or another table's, so they are refused later."""
    ragged = [
        row
        for row in rows
        if (len(row.fields) < width and options.gap_at is None)
        or any(map(str.strip, row.fields[width:]))
    ]
    if width * len(ragged) > _MOST_PADDING:
        refuse_ragged([row for row in ragged if not options.skips(row.line)], width)
    require_memory(24 * width * len(rows), "reading the table", "correct its short lines")
    return grid_of(rows, width, ragged)

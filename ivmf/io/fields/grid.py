"""A file's cells before they mean anything."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, groupby, starmap
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ivmf._inputs.grammar import POINT, STORED_POINT, TEXT, Cells, Kind, buffers_of, parse_into
from ivmf._runtime.threads import thread_count
from ivmf._typing import Integers, Mask
from ivmf.io.labels import read_texts, tidy

HEAD = 200  # the records that decide the separator and the header
_CELLS_AT_A_TIME = 1 << 17


class Record(NamedTuple):
    """A row of a file that is not empty, and the line on which it ends."""

    line: int
    fields: Sequence[str]


@dataclass(frozen=True)
class Grid:
    """Arrow columns of text, or of numbers if the file stores them so, and each row's line."""

    columns: list[pa.Array]
    lines: Integers
    ragged: Sequence[Record] = ()  # rows that had too few or too many fields
    _distinct: dict[int, tuple[Integers, pa.Array]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Any) -> Grid:
        """Keep some rows: a slice, a mask or positions."""
        if isinstance(rows, slice):
            return Grid([column[rows] for column in self.columns], self.lines[rows], self.ragged)
        at = pa.array(np.flatnonzero(rows) if rows.dtype == bool else rows)
        return Grid([column.take(at) for column in self.columns], self.lines[rows], self.ragged)

    def select(self, columns: Iterable[int]) -> Grid:
        """Keep some columns."""
        return Grid([self.columns[at] for at in columns], self.lines, self.ragged)

    def is_empty(self, at: int) -> Mask:
        """Which cells of a column hold nothing."""
        if (column := self.columns[at]).type != TEXT:
            return np.asarray(column.is_null())
        starts = buffers_of(column)[1]
        return np.asarray(starts[1:] == starts[:-1])

    def row(self, row: int) -> list[str]:
        """One row's text."""
        cells = (column[row].as_py() for column in self.columns)
        return ["" if cell is None else tidy(cell) for cell in cells]

    def written(self, at: int) -> pa.Array:
        """A column as the file has it."""
        return pc.replace_substring(_as_text(self.columns[at]), STORED_POINT, ".")

    def texts(self, at: int) -> pa.Array:
        """A column as labels."""
        return read_texts(_as_text(self.columns[at]))

    def distinct(self, at: int) -> tuple[Integers, pa.Array]:
        """Each row's position among a column's distinct labels, and those."""
        if at not in self._distinct:
            raw = self.columns[at].dictionary_encode(null_encoding="encode")
            tidied = read_texts(_as_text(raw.dictionary)).dictionary_encode()
            codes = tidied.indices.to_numpy()[raw.indices.to_numpy()]
            self._distinct[at] = codes, tidied.dictionary
        return self._distinct[at]

    def cell(self, row: int, at: int) -> str:
        """One cell's text."""
        return tidy(_as_text(self.columns[at][row : row + 1])[0].as_py())

    def parse(
        self,
        use: Sequence[int],
        words: Mapping[str, Kind] = {},
        notation: int = POINT,
        flags: Sequence[object] = (),
    ) -> Cells:
        """Parse some columns into the shape (columns, rows), without any `flags` on numbers."""
        cells, jobs, start = Cells.empty(len(use) * len(self)), [], 0
        step = max(1, _CELLS_AT_A_TIME // max(len(self), 1))  # Short columns go together.
        for _, run in groupby(range(len(use)), lambda k: (k // step, self.columns[use[k]].type)):
            columns = [self.columns[use[k]] for k in run]
            joined = pa.concat_arrays(columns) if columns[1:] else columns[0]
            for flag in flags if joined.type == TEXT else ():
                around = rf"(?i)^\s*\Q{flag}\E\s*(\d.*)$|^(.*\d)\s*\Q{flag}\E\s*$"
                joined = pc.replace_substring_regex(joined, around, r"\1\2")
            for cut in range(0, len(joined), _CELLS_AT_A_TIME):
                texts = joined[cut : cut + _CELLS_AT_A_TIME]
                jobs.append((cells.take(np.s_[start : start + len(texts)]), texts, notation, words))
                start += len(texts)
        in_threads(parse_into, jobs)
        return cells.reshape((len(use), len(self)))


def stacked(
    names: Sequence[str], grids: Sequence[Grid], headers: Sequence[Any]
) -> tuple[Grid, Any]:
    """Join grids by their `headers`, behind a column of their `names`. Also return the header."""
    tables = []
    for name, grid, header in zip(names, grids, headers, strict=True):
        columns = [pa.repeat(name, len(grid)), *grid.columns]
        tables.append(pa.table([c.cast(TEXT) for c in columns], ["\0", *map(str, header)]))
    table = pa.concat_tables(tables, promote_options="default")
    columns = [column.combine_chunks().fill_null("") for column in table.columns]
    return Grid(columns, np.concatenate([grid.lines for grid in grids])), table.column_names[1:]


def in_threads(function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]) -> list[Any]:
    """Call `function` with each tuple of arguments. Arrow and the core release the GIL."""
    if (n_threads := min(len(jobs), thread_count())) < 2:
        return list(starmap(function, jobs))
    size = max(1, len(jobs) // (8 * n_threads))  # Handing over a job takes longer than a small one.
    batches = (starmap(function, jobs[start : start + size]) for start in range(0, len(jobs), size))
    with ThreadPoolExecutor(n_threads) as pool:
        return list(chain.from_iterable(pool.map(lambda batch: [*batch], batches)))


def _as_text(column: pa.Array) -> pa.Array:
    return column if column.type == TEXT else column.cast(TEXT).fill_null("")


def usual_width(head: Sequence[Record]) -> int:
    """The commonest number of fields in the later records, which are clear of any titles."""
    counts = Counter(len(record.fields) for record in head[len(head) // 2 :])
    return max(counts, key=lambda width: (counts[width], width))


def padded(records: Sequence[Record], width: int) -> NDArray[np.object_]:
    """The records as an array of `width` columns."""
    grid = np.full((len(records), width), "", dtype=object)
    for row, record in zip(grid, records, strict=True):
        row[: len(record.fields)] = record.fields[:width]
    return grid


def grid_of(records: Sequence[Record], width: int, ragged: Sequence[Record] = ()) -> Grid:
    """Make a grid of rows that Python has split."""
    flat, n = pa.array(padded(records, width).T.ravel(), TEXT), len(records)
    lines = np.array([record.line for record in records], np.int64)
    return Grid([flat.slice(at * n, n) for at in range(width)], lines, ragged)


@dataclass
class Sheet:
    """A file, or a sheet of one. `load` takes the last line above the data, and their width."""

    head: list[Record]
    load: Callable[[int, int], Grid]
    name: str = ""
    sep: str = ""
    notes: list[str] = field(default_factory=list)
    skipped: dict[int, str] = field(default_factory=dict)  # why, by line
    left_out: list[str] = field(default_factory=list)  # anything else that was not read
    names: list[str] | None = None  # if the format stores them, and not as a row
    indexed: bool = False  # likewise that the first column is labels

"""Rows among the data that are no results: notes, titles, limits and the header once more."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivmf._typing import Integers, Mask
from ivmf.io.fields.grid import HEAD, Grid, Record
from ivmf.io.grammar import Kind, is_measurement, parse
from ivmf.io.labels import matches
from ivmf.io.names import LIMIT_ROW, NOTE, shape_of

_LAST_ROWS = 50  # among which notes of several cells are looked for


def count_filled(grid: Grid) -> Integers:
    """How many cells each row has: 0, 1, or 2 for any more."""
    filled = np.zeros(len(grid), np.int32)
    for at in range(len(grid.columns)):
        filled += ~grid.is_empty(at)
        if filled.min(initial=2) > 1:
            break
    return np.minimum(filled, 2)


def row_labels(grid: Grid) -> pa.Array:
    """Each row's first text."""
    labels = grid.written(0)
    for at in range(1, len(grid.columns)):
        if np.all(filled := pc.not_equal(labels, "")):
            break
        labels = pc.if_else(filled, labels, grid.written(at))
    return pc.ascii_trim_whitespace(labels)


def labelled(labels: pa.Array, pattern: str) -> Mask:
    """Which labels match. Most end in a digit, which none of these patterns do."""
    found = ~np.asarray(pc.ascii_is_decimal(pc.utf8_slice_codeunits(labels, -1)))
    found[found] = matches(labels.filter(found), pattern)
    return found


def unlike_the_rest(labels: pa.Array, rows: Iterable[int]) -> list[int]:
    """Those of `rows` whose labels do not have the shape of any other row's."""
    rows = list(rows)
    some = np.linspace(0, len(labels) - 1, 5 * HEAD if rows else 0, dtype=int)
    usual = set(map(shape_of, labels.take(np.setdiff1d(some, rows)).to_pylist()))
    return [row for row in rows if shape_of(labels[row].as_py()) not in usual]


def other_rows(grid: Grid, heading: Sequence[Record], form: str) -> dict[int, str]:
    """Find them in a "table", a "long" file or a "list" of ids, and say which each is.

    A sample without results is told from a title by its label, which is like the other samples'.
    """
    labels, n, found = row_labels(grid), len(grid), dict[int, str]()
    for _, cells in heading:
        first = next(filter(None, cells), "")
        for row in np.flatnonzero(pc.equal(labels, first)).tolist():
            found |= {row: "header"} if grid.row(row) == list(cells) else {}
    if form == "table":
        found |= dict.fromkeys(np.flatnonzero(labelled(labels, LIMIT_ROW)).tolist(), "limits")

    tail = grid.take(np.s_[-_LAST_ROWS:])
    has_results = is_measurement(tail.parse(range(min(len(grid.columns), HEAD)))).max(0)
    end = n - int(has_results[::-1].argmax())
    lone = np.flatnonzero(count_filled(grid) == 1) if grid.columns[1:] else np.empty(0, int)
    rows = np.union1d(lone, np.arange(end, n)) if form == "table" and grid.columns[1:] else lone
    texts = labels.take(rows)
    rows = rows[(parse(texts).kind >= Kind.CODE) & ~matches(texts, "'.*")].tolist()
    notes = [row for row in rows if re.fullmatch(NOTE, labels[row].as_py(), re.I | re.S)]
    for row in notes if form == "list" else [*notes, *unlike_the_rest(labels, rows)]:
        found.setdefault(row, "note" if row >= end else "title")
    return found if len(found) < n else {}


def with_gap(grid: Grid, at: int) -> Grid:
    """Give the rows that end early an empty cell in column `at`, and move their later ones on."""
    short, written = grid.is_empty(-1), [*map(grid.written, range(at, len(grid.columns)))]
    moved = (pc.if_else(short, *pair) for pair in zip(["", *written], written, strict=False))
    return Grid([*grid.columns[:at], *moved], grid.lines, grid.ragged)

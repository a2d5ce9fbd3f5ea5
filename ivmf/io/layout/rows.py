"""Rows among the data that are no results: notes, titles, limits and the header once more."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivmf._inputs.grammar import TEXT, Kind, is_measurement, parse
from ivmf._typing import Integers
from ivmf.io.fields.grid import HEAD, Grid, Record
from ivmf.io.labels import matches, shapes_of
from ivmf.io.names import LIMIT_ROW, NOTE

_LAST_ROWS = 50  # among which notes of several cells are looked for


def count_filled(grid: Grid) -> Integers:
    """How many cells each row has: 0, 1, or 2 for any more."""
    filled = np.zeros(len(grid), np.int8)
    for at in range(len(grid.columns)):
        filled += (filled < 2) & ~grid.is_empty(at)
        if filled.min(initial=2) == 2:
            break
    return filled


def row_labels(grid: Grid) -> pa.Array:
    """Each row's first text."""
    labels = grid.columns[0] if grid.columns[0].type == TEXT else grid.written(0)
    for at in range(1, len(grid.columns)):
        if not (is_empty := Grid([labels], grid.lines).is_empty(0)).any():
            break
        labels = pc.if_else(is_empty, grid.written(at), labels)
    return labels


def labelled(labels: pa.Array, pattern: str) -> list[int]:
    """The rows whose labels match. Most end in a digit, which none of our patterns do."""
    rows = np.flatnonzero(~np.asarray(pc.ascii_is_decimal(pc.utf8_slice_codeunits(labels, -1))))
    return list(rows[matches(labels.take(rows), rf" *(?:{pattern}) *")].tolist())


def unlike_the_rest(labels: pa.Array, rows: Sequence[int]) -> list[int]:
    """Those of `rows` whose labels do not have the shape of any other row's."""
    some = np.linspace(0, len(labels) - 1, HEAD if rows else 0, dtype=int)
    shapes = (
        shapes_of(labels.take(np.array(each, int))) for each in (np.setdiff1d(some, rows), rows)
    )
    usual, theirs = set(next(shapes)), next(shapes)
    return [row for row, shape in zip(rows, theirs, strict=True) if shape not in usual]


def other_rows(grid: Grid, heading: Sequence[Record], form: str) -> dict[int, str]:
    """Find them in a "table", a "long" file or a "list" of ids, and say which each is.

    A sample without results is told from a title by its label, which is like the other samples'.
    """
    labels, n, found = row_labels(grid), len(grid), dict[int, str]()
    for _, cells in heading:
        for row in pc.indices_nonzero(pc.equal(labels, next(filter(None, cells), ""))).to_pylist():
            found |= {row: "header"} if grid.row(row) == list(cells) else {}
    if form == "table":
        found |= dict.fromkeys(labelled(labels, LIMIT_ROW), "limits")

    tail = grid.select(range(min(len(grid.columns), HEAD))).take(np.s_[-_LAST_ROWS:])
    end = n - int(is_measurement(tail.parse(range(len(tail.columns)))).max(0)[::-1].argmax())
    rows = np.flatnonzero(count_filled(grid) == 1) if grid.columns[1:] else np.empty(0, int)
    if form == "table" and grid.columns[1:]:
        rows = np.union1d(rows, np.arange(end, n))
    if len(rows):
        texts = labels.take(rows)
        is_text = (parse(texts).kind >= Kind.CODE) & ~matches(texts, "'.*")
        unlike = [] if form == "list" else unlike_the_rest(labels, rows[is_text].tolist())
        for row in [*rows[is_text & matches(texts, NOTE)].tolist(), *unlike]:
            found.setdefault(row, "note" if row >= end else "title")
    return found if len(found) < n else {}


def with_gap(grid: Grid, at: int) -> Grid:
    """Give the rows that end early an empty cell in column `at`, and move their later ones on."""
    short, written = grid.is_empty(-1), [*map(grid.written, range(at, len(grid.columns)))]
    moved = (pc.if_else(short, *pair) for pair in zip(["", *written], written, strict=False))
    return Grid([*grid.columns[:at], *moved], grid.lines, grid.ragged)

"""One block, one unit: a file holds one table, and each row's cells are in their own columns."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ivmf._inputs.grammar import Kind, is_measurement
from ivmf._runtime.units import is_unit, power_between, split_unit
from ivmf._typing import Mask
from ivmf.io.errors import refusal
from ivmf.io.source import Source

_MOST_LISTED = 30  # blocks
_LEAST_SHIFTED = 5  # columns


def wordy_rows(source: Source) -> Mask:
    """Which rows have words and no measurement in the columns where the others have numbers."""
    kind = source.cells.kind
    if not len(mixed := np.flatnonzero((kind.max(1) > Kind.GARBLED) & (kind.min(1) <= Kind.VALUE))):
        return np.zeros(len(source.grid), bool)
    measured = is_measurement(source.cells)
    numeric = measured.sum(1) > (kind > Kind.GARBLED).sum(1)
    n_words = (kind[mixed[numeric[mixed]]] >= Kind.DATE).sum(0)
    return np.asarray(
        (n_words > min(1, numeric.sum() - 1)) & (n_words > 4 * measured[numeric].sum(0))
    )


def require_one(source: Source, layout: str) -> None:
    """Refuse a file in which another header, another unit or the same labels start a second table.

    A transposed file may have a row of words anywhere, about its samples.
    """
    grid = source.grid
    headers = [] if layout == "long" else np.flatnonzero(wordy_rows(source)).tolist()
    headers = [row for row in headers[: 100 * _MOST_LISTED] if _is_header(source, row, layout)]
    starts = np.union1d(np.searchsorted(grid.lines, list(source.sections)), headers).astype(int)
    if not len(starts):
        return
    is_data = np.isin(np.arange(len(grid)), headers, invert=True)
    blocks = [rows[is_data[rows]] for rows in np.split(np.arange(len(grid)), starts)]
    blocks = [rows for rows in blocks if len(rows)]
    titles = source.sections.values()
    units = {unit for title in titles if (unit := split_unit(title)[1])}
    has_units = layout == "wide" and any(power_between(unit, min(units)) != 0 for unit in units)
    if blocks[1:] and (headers or has_units or (layout != "long" and _repeat(source, blocks))):
        _refuse(source, blocks, headers)


def _is_header(source: Source, row: int, layout: str) -> bool:
    """One word many times over, beside a label, is a sample's excuse for having no results."""
    label, *cells = source.grid.row(row)
    if layout == "transposed":
        return not label or label in (record.fields[0] for record in source.heading)
    is_word = source.cells.kind[1:, row] >= Kind.DATE
    numeric = is_measurement(source.top.cells)[1:].any(1)
    words = {cell for cell, both in zip(cells, is_word & numeric, strict=True) if both}
    return not label or len(words) > 1 or any(map(is_unit, words))


def _repeat(source: Source, blocks: list[Any]) -> bool:
    """Whether a block has mostly the labels of the one before."""
    columns = np.flatnonzero(source.top.cells.kind.max(1) > Kind.GARBLED)[:3].tolist() or [0]
    codes = [source.grid.distinct(at)[0] for at in columns]
    labels = [set(zip(*(each[rows].tolist() for each in codes), strict=True)) for rows in blocks]
    return any(2 * len(first & second) > len(second) for first, second in pairwise(labels))


def _refuse(source: Source, blocks: list[Any], headers: list[int]) -> None:
    lines = source.grid.lines
    if source.header is None and len(headers) == 1 and 2 * headers[0] < len(lines):
        raise refusal(
            "the row holds words, and no numbers",
            "pass {} if it holds the names, or {} if it starts another table",
            *({"header_row": int(lines[headers[0]])}, {"lines": ...}),
            place=f"line {lines[headers[0]]}",
            ask=bool((source.cells.lo < source.cells.hi)[1:, : headers[0]].any()),
        )
    # A stray row of one word, with new labels below it, starts nothing.
    words = {cell for row in headers for cell in source.grid.row(row)} - {""}
    if len(words) == 1 and not is_unit(*words) and not _repeat(source, blocks):
        raise refusal(
            "the row holds a word, and no numbers",
            "pass {} to leave it out, or {} if it starts another table",
            *({"skip": lines[headers].tolist()}, {"lines": ...}),
            place=f"line {lines[headers[0]]}",
        )
    listed = _describe(source, blocks)
    more = f" and {len(listed) - _MOST_LISTED:,} more" * (len(listed) > _MOST_LISTED)
    what = f"there seem to be several tables, on the lines {', '.join(listed[:_MOST_LISTED])}{more}"
    breaks = sorted({*source.sections, *lines[headers].tolist()})
    remedy = "pass {} with the lines of one table and its header, or {} if they are one table"
    raise refusal(what, remedy, {"lines": ...}, {"skip": breaks if len(breaks) < 10 else ...})


def _describe(source: Source, blocks: list[Any]) -> list[str]:
    """The lines and the title of each block that has numbers on several rows."""
    lines, numbers, listed, end = source.grid.lines, is_measurement(source.cells).sum(0), [], -1
    for rows in blocks:
        if 4 * np.sort(numbers[rows])[-2:].min() < numbers.max():
            continue
        # Above its first row, a table has a header and a title at most.
        above = {
            int(lines[row]): " ".join(source.grid.row(row)[:2])
            for row in range(max(end + 1, rows[0] - 2), rows[0])
        }
        last = lines[end] if end >= 0 else np.inf
        above |= {
            line: text for line, text in source.sections.items() if last < line < lines[rows[0]]
        }
        first = min(above, default=lines[rows[0]] if rows[0] else source.options.block.start)
        end = rows[4 * numbers[rows] >= numbers.max()][-1]
        listed.append(f"{first}-{lines[end]}" + (f" ({above[first][:60]!r})" if above else ""))
    return listed


def shared_units(by_file: Mapping[str, Mapping[Any, str]]) -> dict[Any, str]:
    """Return each analyte's unit, which must be the same in all files that give one."""
    first: dict[Any, tuple[str, str]] = {}
    for file, units in by_file.items():
        for analyte, unit in units.items():
            known, where = first.setdefault(analyte, (unit, file)) if unit else ("", "")
            if power_between(unit, known) != 0:
                what = f"{analyte!r} is in {known!r} in {where}, and in {unit!r} in {file}"
                raise refusal(what, "convert one of them, or read each by itself")
    return {analyte: unit for analyte, (unit, _) in first.items()}


def require_aligned(source: Source) -> None:
    """Refuse rows that end one cell early if, from some column on, they hold the next one's sizes.

    That is what pasting a batch that lacks one analyte leaves.
    """
    grid, cells, names = source.grid, source.cells, source.names
    short, first = grid.is_empty(-1), max(0, len(names) - 200)
    if len(names) <= _LEAST_SHIFTED or not short.any() or (~short).sum() < 3:
        return

    def sizes(rows: Mask) -> Any:
        lo, hi, kind, _ = cells.take(np.s_[first:, np.flatnonzero(rows)[:500]])
        size = np.abs(np.where(np.isfinite(hi), hi, lo))
        usable = (kind == Kind.VALUE) & (size > 0)
        return np.log(pd.DataFrame(np.where(usable, size, np.nan).T).median().to_numpy(float))

    usual, theirs = sizes(~short), sizes(short)[:-1]
    here, on = np.abs(theirs - usual[:-1]), np.abs(theirs - usual[1:])
    known = np.isfinite(here + on)
    at = int(np.where(known, here - on, 0)[::-1].cumsum()[::-1].argmax())
    here, on, steps = (array[at:][known[at:]] for array in (here, on, np.diff(usual)))
    # In a dilution series, the next column's sizes are also those of a weaker sample.
    uneven = len(here) >= _LEAST_SHIFTED and steps.min() < -1 and steps.max() > 1
    if uneven and here.sum() > 3 * on.sum() and np.median(here) > 0.7:
        name = names[first + at + int(known[at:].argmax())]
        raise refusal(
            f"from column {name!r} on, the row seems to hold the next column's values, and it ends "
            "one cell early",
            "pass {} if such rows lack that column, or {} if they are right",
            {"gap_at": name},
            {"gap_at": names[-1]},
            place=f"line {grid.lines[short.argmax()]}",
            count=int(short.sum()),
        )

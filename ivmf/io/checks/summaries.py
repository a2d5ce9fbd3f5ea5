"""A skipped row is a summary: it stands outside the data, or its numbers are a statistic of it."""

import re
import warnings
from collections import Counter
from dataclasses import replace

import numpy as np

from ivmf._typing import Floats
from ivmf.io.errors import refusal
from ivmf.io.fields.grid import HEAD
from ivmf.io.grammar import COMMA, POINT, Kind
from ivmf.io.layout.rows import labelled, row_labels, unlike_the_rest
from ivmf.io.names import SHORT_SUMMARY, SUMMARY, TOTAL
from ivmf.io.source import Source

_LONGEST_FOOTER = 20  # rows
_ROUNDING = 0.005  # of a statistic as it is printed, with three digits or more
_LEAST_ROWS = 4  # Of fewer, a sample is too often the mean or the sum of the others.


def without_summaries(source: Source, *, long: bool = False) -> Source:
    """Leave out the statistics, totals and rows of limits that a wide table has among its samples.

    A long file has only totals.
    """
    labels, n = row_labels(source.grid), len(source.grid)
    pattern = TOTAL if long else f"{SUMMARY}|{SHORT_SUMMARY}|dl|rl"
    named = {int(row): labels[row].as_py() for row in np.flatnonzero(labelled(labels, pattern))}
    times = Counter(map(str.casefold, named.values()))
    tail = range(max(n - _LONGEST_FOOTER, n // 2 + 1), n)
    odd = [] if long or "role" in source.stated else unlike_the_rest(labels, tail)
    last = Counter(labels[row].as_py() for row in odd)
    odd = [row for row in odd if last[labels[row].as_py()] == 1]
    odd = _run(range(n - 1, -1, -1), {*odd, *named})
    outside = {*odd, *_run(range(n), set(named))}
    # SD and Max are words for statistics only beside others, and not among codes of their kind.
    is_sure = any(len(label) > 3 for label in times) or {"min", "max"} <= times.keys()
    is_sure |= not labelled(labels, r"\pL{1,3}")[np.setdiff1d(range(n), list(named))].any()
    found: dict[int, str] = {}
    for row in sorted(named.keys() | outside)[:HEAD]:
        label, since = named.get(row, ""), max(found, default=-1) + 1
        is_total = bool(re.fullmatch(TOTAL, label, re.IGNORECASE))
        starts = {0, since} if times[label.casefold()] > 1 else {0}
        above = ([r for r in range(start, row) if r not in found] for start in starts)
        if any(_is_statistic(source, row, rows, is_named=bool(label)) for rows in above):
            found[row] = "totals" if is_total else label or labels[row].as_py()
        elif row not in outside or times[label.casefold()] > 1:
            continue
        elif is_total and not (long and not all(source.grid.row(row))):
            _refuse_total(source, row)
        elif label and (is_sure or len(label) > 3):
            found[row] = "totals" if is_total else label
        elif not label and _follows_summary(source, row, found):
            found[row] = labels[row].as_py()
    if len(found) == n:
        return source
    limits = [row for row in found if found[row].casefold() in ("dl", "rl")]
    if limits and not source.limits:
        source = replace(source, limits=source.grid.take(np.array(limits)))
    has_label = any(source.grid.cell(row, 0) for row in found)
    return replace(source.without(found), indexed=source.indexed or has_label) if found else source


def _run(rows: range, among: set[int]) -> list[int]:
    """The first `rows`, up to one that is not `among` these."""
    return list(rows[: next((k for k, row in enumerate(rows) if row not in among), len(rows))])


def _follows_summary(source: Source, row: int, found: dict[int, str]) -> bool:
    lines = source.grid.lines
    between = (source.skipped.get(line) for line in range(lines[row - 1], lines[row]))
    return row - 1 in found or "limits" in between


def _refuse_total(source: Source, row: int) -> None:
    if row:
        line = int(source.grid.lines[row])
        raise refusal(
            f"line {line} is labelled as a total, but is not the sum of the rows above",
            "pass {} to leave it out, or give it another label if it is data",
            {"skip": [line]},
        )


def _is_statistic(source: Source, row: int, above: list[int], *, is_named: bool) -> bool:
    """Whether a row is one statistic of the rows `above` in most columns.

    Without a name to say so, it takes more rows and columns, and no statistic that a sample can be.
    """
    if len(above) < (1 if is_named else _LEAST_ROWS):
        return False
    grid, columns = source.grid.take(np.array([*above, row])), range(min(len(source.names), 50))
    readings = (grid.parse(columns, notation=notation) for notation in (POINT, COMMA))
    lo, hi, kind, _ = max(readings, key=lambda cells: np.count_nonzero(cells.kind == Kind.VALUE))
    points = np.where((lo == hi) & (kind == Kind.VALUE), lo, np.nan)
    points = points[np.isfinite(points[:, -1]) & np.isfinite(points[:, :-1]).any(1)]
    values, stated = points[:, :-1], points[:, -1]
    with warnings.catch_warnings(action="ignore"):
        fits = [
            np.isclose(s, stated, rtol=_ROUNDING, atol=0) for s in _statistics(values, is_named)
        ]
        varies = (np.nanstd(values, 1) > 10 * _ROUNDING * np.abs(stated)) & (stated != 0)
    if not is_named:
        return any((fit & varies).sum() >= max(2, 0.8 * varies.sum()) for fit in fits)
    return bool(len(stated) and max(2 * np.count_nonzero(fit) for fit in fits) >= len(stated))


def _statistics(values: Floats, is_named: bool) -> list[Floats]:
    count, spread = np.isfinite(values).sum(1), np.nanstd(values, 1, ddof=1)
    found = [np.nansum(values, 1), spread, spread / np.sqrt(count)]
    if is_named or count.min(initial=_LEAST_ROWS) >= _LEAST_ROWS:
        found += [np.nanmean(values, 1), np.exp(np.nanmean(np.log(values), 1))]
    return found

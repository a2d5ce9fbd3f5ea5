"""A skipped row is a summary: it stands outside the data, or its numbers are a statistic of it."""

import re
import warnings
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import NoReturn

import numpy as np
import pyarrow as pa

from ivmf._inputs.grammar import COMMA, POINT, Kind
from ivmf._typing import Floats, Integers
from ivmf.io.checks.orientation import are_guidelines
from ivmf.io.errors import refusal
from ivmf.io.fields.grid import HEAD
from ivmf.io.labels import tidy
from ivmf.io.layout.rows import labelled, row_labels, unlike_the_rest
from ivmf.io.names import SHORT_SUMMARY, SUMMARY, TOTAL, is_guideline
from ivmf.io.source import Source

_ANY_SUMMARY = f"{SUMMARY}|{SHORT_SUMMARY}|dl|rl"
_LONGEST_FOOTER = 20  # rows
_EDGE = 3  # rows at either end, among which guidelines are looked for
_ROUNDING = 0.005  # of a statistic as it is printed, with three digits or more
_LEAST_ROWS = 4  # Of fewer, a sample is too often the mean or the sum of the others.


def without_summaries(source: Source, layout: str) -> Source:
    """Leave out the statistics, totals and rows of limits that a wide table has among its samples.

    Other layouts have only totals, at their end. Among analytes, one that is no sum is data.
    """
    long = layout != "wide"
    labels, n = row_labels(source.grid), len(source.grid)
    start, pattern = (max(0, n - _LONGEST_FOOTER), TOTAL) if long else (0, _ANY_SUMMARY)
    tail = range(max(n - _LONGEST_FOOTER, n // 2 + 1), n)
    odd = [] if long or "role" in source.stated else unlike_the_rest(labels, tail)
    named = {start + row for row in labelled(labels[start:], pattern)}
    text = {row: tidy(labels[row].as_py()) for row in {*named, *odd}}
    times = Counter(map(str.casefold, text.values()))
    once = {row for row in text if times[text[row].casefold()] == 1}
    outside = {*_run(range(n - 1, -1, -1), named | once), *_run(range(n), named)} & once

    found: dict[int, str] = {}
    for row in sorted(named | outside)[:HEAD]:
        is_total = bool(re.fullmatch(TOTAL, text[row], re.IGNORECASE))
        # A label that recurs can only be the statistic of a group.
        above = np.arange(0 if row in once else max(found, default=-1) + 1, row)
        if _is_statistic(source, row, np.setdiff1d(above, list(found)), is_named=row in named):
            is_summary = True
        elif row not in outside or (is_total and not row) or layout == "transposed":
            is_summary = False
        elif is_total and not (long and not all(source.grid.row(row))):
            _refuse_total(source, row)
        elif row in named:
            is_summary = len(text[row]) > 3 or not _may_be_code(labels, named, times)
        else:
            is_summary = _follows_summary(source, row, found)
        if is_summary:
            found[row] = "totals" if is_total else text[row]
    if not long and "role" not in source.stated:
        _refuse_guidelines(source, labels, found)
    if len(found) in (0, n):
        return source
    limits = [row for row in found if found[row].casefold() in ("dl", "rl")]
    if limits and not source.limits:
        source = replace(source, limits=source.grid.take(np.array(limits)))
    has_label = any(source.grid.cell(row, 0) for row in found)
    return replace(source.without(found), indexed=source.indexed or has_label)


def _refuse_guidelines(source: Source, labels: pa.Array, skipped: Collection[int]) -> None:
    """Refuse first or last rows that have odd labels, and a guideline's name or numbers."""
    n = len(labels)
    edge = min(_EDGE, n // 4)
    edges = sorted({*range(edge), *range(n - edge, n)} - set(skipped))
    if odd := unlike_the_rest(labels, edges):
        rows = np.union1d(odd, np.arange(min(n, HEAD)))
        lo, hi, *_ = source.cells.take(np.s_[1:HEAD, rows])
        named = [row for row in odd if is_guideline(labels[row].as_py())]
        for row in (*named, *np.intersect1d(odd, rows[are_guidelines(lo.T, hi.T)])):
            line, label = source.grid.lines[row], labels[row].as_py()
            raise refusal(
                f"line {line}, {label!r}, looks like a guideline or a check, and not a sample",
                "pass {} to leave it out, or label it like the samples if it is one",
                {"skip": [int(line)]},
                ask=True,
            )


def _may_be_code(labels: pa.Array, named: set[int], words: Collection[str]) -> bool:
    """SD and Max are statistics beside others, but not alone among labels that are as short."""
    if {"min", "max"} <= set(words) or any(re.fullmatch(SUMMARY, word) for word in words):
        return False
    return bool(set(labelled(labels, r"\pL{1,3}")) - named)


def _run(rows: range, among: set[int]) -> list[int]:
    """The first `rows`, up to one that is not `among` these."""
    return list(rows[: next((k for k, row in enumerate(rows) if row not in among), len(rows))])


def _follows_summary(source: Source, row: int, found: dict[int, str]) -> bool:
    lines = source.grid.lines
    between = (source.skipped.get(line) for line in range(lines[row - 1], lines[row]))
    return row - 1 in found or "limits" in between


def _refuse_total(source: Source, row: int) -> NoReturn:
    line = int(source.grid.lines[row])
    raise refusal(
        f"line {line} is labelled as a total, but is not the sum of the rows above",
        "pass {} to leave it out, or give it another label if it is data",
        {"skip": [line]},
    )


def _is_statistic(source: Source, row: int, above: Integers, *, is_named: bool) -> bool:
    """Whether a row is one statistic of the rows `above` in most columns.

    Without a name to say so, it takes more rows and columns, and no statistic that a sample can be.
    """
    if len(above) < (1 if is_named else _LEAST_ROWS):
        return False
    columns = range(min(len(source.names), 50))
    grid = source.grid.select(columns).take(np.append(above, row))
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

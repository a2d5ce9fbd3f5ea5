"""Columns that are parts of a whole, such as sand, silt and clay, and sum to a constant.

The models know nothing of that sum. It narrows what they are asked about a row's hidden parts, and
their answers are then scaled to meet it.
"""

from dataclasses import dataclass, replace

import numpy as np

from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.choices.layout import FEW_COLUMNS, SAMPLE
from ivmf.completion.choices.transform import Transform
from ivmf.completion.data.cells import Cells

# A sum is constant if it varies by under this share of itself, as rounding to whole percentages may
# make it, and by under a tenth of what independent parts would give.
TOLERANCE = 0.015


@dataclass(frozen=True)
class Sum:
    """Columns whose values, none negative, sum to within `slack` of a `total` in each row."""

    cols: Integers
    total: float
    slack: float

    def _parts(self, table: Cells) -> tuple[Floats, Floats, Mask]:
        """Return the ends of the parts in each row, and the rows that can reach the total."""
        lo, hi = (end.reshape(table.shape)[:, self.cols] for end in (table.lo, table.hi))
        most, rounding = self.total + self.slack, 1e-9 * self.total
        lo, hi = np.where(lo < hi, lo.clip(0), lo), np.where(lo < hi, hi.clip(0, most), hi)
        can = (lo.sum(axis=1) <= most + rounding) & (lo <= hi).all(axis=1)
        return lo, hi, can & (hi.sum(axis=1) >= self.total - self.slack - rounding)

    def narrow(self, table: Cells) -> Cells:
        """Cut each part to what the others leave it. `table` has every place, row by row."""
        lo, hi, can = self._parts(table)
        least = self.total - self.slack - (hi.sum(axis=1, keepdims=True) - hi)
        most = self.total + self.slack - (lo.sum(axis=1, keepdims=True) - lo)
        lo, hi = least.clip(lo, hi), most.clip(lo, hi)
        fixed = hi - lo < 1e-8 * self.total
        ends = table.lo.copy(), table.hi.copy()
        for end, new in zip(ends, (lo, hi), strict=True):
            end.reshape(table.shape)[np.ix_(can, self.cols)] = np.where(fixed, (lo + hi) / 2, new)[
                can
            ]
        return replace(table, lo=ends[0], hi=ends[1])

    def close(self, values: Floats, table: Cells, discrete: Mask) -> None:
        """Scale the hidden parts, in place and within their cells, in rows that miss the total."""
        (lo, hi, can), parts = self._parts(table), values[:, self.cols]
        free = (can & (np.abs(parts.sum(axis=1) - self.total) > self.slack))[:, None]
        free = free & ~discrete[self.cols]
        for _ in self.cols:  # Each pass meets the total, or takes another part to its cell's end.
            short = self.total - parts.sum(axis=1, keepdims=True)
            free &= np.where(short > 0, parts < hi, parts > lo)
            weights = free * (parts - lo)
            weights = np.where(weights.any(axis=1, keepdims=True), weights, free)
            shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), np.finfo(float).tiny)
            parts = np.where(free, (parts + short * shares).clip(lo, hi), parts)
            if (np.abs(short[free.any(axis=1)]) < 1e-12 * self.total).all():
                break
        values[:, self.cols] = parts


def _middle(values: Floats) -> tuple[Floats, Floats, Integers]:
    """Return each column's median, the half-width of its middle 80%, and its count of numbers."""
    ordered, sizes = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0)
    places = np.array([sizes // 10, sizes // 2, sizes - 1 - sizes // 10])
    low, median, high = np.take_along_axis(ordered, places, axis=0)
    return median, (high - low) / 2, sizes


def _candidates(values: Floats, percentages: Mask) -> Mask:
    """Return sets of columns to try, as (columns, sets).

    They are all columns, the percentages, each run of neighbours unless the columns are very many,
    and, if enough rows are complete, those that each column falls with one for one.
    """
    m, complete = values.shape[1], values[~np.isnan(values).any(axis=1)]
    sets, at = [np.ones((m, 1), bool), percentages[:, None]], np.arange(m)[:, None]
    if m <= 2 * FEW_COLUMNS:
        first, last = np.triu_indices(m, 1)
        sets.append((first <= at) & (at <= last))
    if len(complete) > m + 1 and (spreads := complete.std(axis=0)).all():
        slopes = np.linalg.inv(np.corrcoef(complete.T) + 1e-9 * np.eye(m)) / spreads[:, None]
        sets.append(np.abs(slopes / slopes.diagonal() - 1) < 0.5)
    return np.hstack(sets)


def choose_sums(cells: Cells, transform: Transform) -> tuple[list[Sum], str]:
    """Return the sums that hold in a table of cells in the data's units, and the reason."""
    rows = np.zeros(cells.shape[0], bool)
    rows[np.argsort(-cells.count(0, cells.exact()), kind="stable")[: SAMPLE // 5]] = True
    some = cells[rows[cells.rows]].renumbered(rows, np.ones(cells.shape[1], bool)).gathered()
    # A non-detect counts as half its limit.
    values = np.full(some.shape, np.nan)
    values[some.rows, some.cols] = np.where(
        some.hi < np.inf, some.lo.clip(0) / 2 + some.hi / 2, np.nan
    )
    values /= (unit := np.fmax.reduce(np.abs(values), axis=None, initial=np.finfo(float).tiny))
    varying = np.fmin.reduce(values) < np.fmax.reduce(values)
    cols = np.flatnonzero(varying & np.isfinite(transform.lowest[:-1]))
    if len(cols) < 2:
        return [], "none"

    values = values[:, cols]
    sets = _candidates(values, transform.highest[cols] == 100)
    totals = np.where(np.isnan(values) @ sets.astype(float), np.nan, np.nan_to_num(values) @ sets)
    medians, widths, sizes = _middle(totals)
    of_parts = np.sqrt(np.nan_to_num(_middle(values)[1]) ** 2 @ sets)
    # The fewer the rows, the tighter a sum must be, or one of the many tried would pass by chance.
    share = np.minimum(0.1, 1e-9 ** (1 / np.maximum(sizes - 1, 1)))
    holds = (sizes > 4) & (widths < TOLERANCE * medians) & (widths < share * of_parts)

    found, taken = list[Sum](), np.zeros(len(cols), bool)
    # A further column must tighten a sum, and not only leave it as it was.
    n_parts = sets.sum(axis=0)
    order = np.lexsort((n_parts, (n_parts * widths / np.where(holds, medians, 1)).round(7)))
    for at in order[holds[order]]:
        if not (taken & sets[:, at]).any():
            taken |= sets[:, at]
            found.append(
                Sum(cols[sets[:, at]], float(unit * medians[at]), float(3 * unit * widths[at]))
            )
    return found, "; ".join(f"{len(s.cols)} columns sum to {s.total:g}" for s in found) or "none"

"""Values that recur, read as intervals of a latent normal value.

Every value of a discrete column is such a step. So is a pile of zeros in a continuous column, or of
values at either end of its support. A latent value that falls in a step's interval is that step.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.choices.layout import MOST_LEVELS, SAMPLE, coarsened, sample_columns
from ivmf.completion.data.cells import Cells

# The outer steps end this far out. Nothing else bounds the latent spread of a 0/1 column.
FAR = 6.0


@dataclass(frozen=True)
class Levels:
    """The discrete columns. A last axis has an entry for each column, and for an unseen one.

    Level ``k`` lies between cuts ``k - 1`` and ``k``, which give a standard normal its frequency. A
    column with fewer levels repeats its last, past infinite cuts. A continuous one's are NaN.
    """

    values: Floats
    cuts: Floats

    @classmethod
    def of(cls, cells: Cells, discrete: Mask) -> Self:
        """Count the levels of these columns. A censored cell counts for its limit."""
        cols, values, counts = _distinct(cells[discrete[cells.cols]].gathered())
        starts, sizes = np.searchsorted(cols, cols), np.bincount(cols)
        numbers, under = np.arange(len(cols)) - starts, np.cumsum(counts)
        shares = (under - (under - counts)[starts]) / np.bincount(cols, counts)[cols]
        table = np.full((sizes.max(), len(discrete) + 1), np.nan)
        cuts = np.full_like(table, np.inf)
        table[numbers, cols], cuts[numbers, cols] = values, ndtri(shares)
        return cls(np.fmax.accumulate(table), cuts[:-1])

    @cached_property
    def columns(self) -> Mask:
        """Which columns are discrete."""
        discrete: Mask = ~np.isnan(self.values[0])
        return discrete

    def to_latent(self, cells: Cells) -> Cells:
        """Give each cell of a discrete column the interval of the levels that it allows."""
        at = np.flatnonzero(self.columns[cells.cols])
        cols, ends = cells.cols[at], [cells.lo.copy(), cells.hi.copy()]
        cuts = np.pad(self.cuts, [(1, 1), (0, 0)], constant_values=(-FAR, FAR)).clip(-FAR, FAR)
        for end, passes in zip(ends, (np.greater, np.greater_equal), strict=True):
            inside = end[at].clip(self.values[0, cols], self.values[-1, cols])
            number = sum(passes(inside, level[cols]) for level in self.values)
            end[at] = np.where(np.isinf(end[at]), end[at], cuts[number, cols])
        return replace(cells, lo=ends[0], hi=ends[1])

    def from_latent(self, latent: Floats, cols: Integers | slice) -> Floats:
        """Return the level of each latent value in a discrete column, and leave the others."""
        levels = self.values[0, cols]
        for cut, level in zip(self.cuts, self.values[1:], strict=True):
            levels = np.where(latent > cut[cols], level[cols], levels)
        return np.where(self.columns[cols], levels, latent)


@dataclass(frozen=True)
class Piles:
    """The piles at the lower and the upper end of each column and an unseen one, as (2, columns).

    A standardised value at or beyond an edge is in the pile. The piles take their `shares` of a
    standard normal from its ends, and the values between the edges, which are normal themselves,
    are bent to fill the rest. Where a pile is just the tail of those values, nothing is bent.
    """

    edges: Floats  # Infinite where there is no pile.
    shares: Floats

    @classmethod
    def of(cls, between: Cells, counts: Integers, support: Floats) -> Self:
        """Place piles of these `counts` just past the standardised cells `between` them."""
        least, greatest = between.extent()
        edges = np.array(
            [
                np.maximum(coarsened(least, -1), support[0]),
                np.minimum(coarsened(greatest, 1), support[1]),
            ]
        )
        sizes = np.append(between.count(1), 1) + counts.sum(axis=0)
        return cls(
            np.where(counts > 0, edges, [[-np.inf], [np.inf]]), counts / np.maximum(sizes, 1)
        )

    @cached_property
    def columns(self) -> Mask:
        """Which columns have a pile."""
        piled: Mask = self.shares.sum(axis=0) > 0
        return piled

    @cached_property
    def _ends(self) -> tuple[Floats, Floats]:
        """The ends of the bent part: as standardised values, and as latent ones."""
        piled = self.shares > 0
        latent = np.where(piled, ndtri(self.shares) * [[1], [-1]], [[-FAR], [FAR]])
        return np.where(piled, self.edges, [[-FAR], [FAR]]), latent

    @cached_property
    def cuts(self) -> Floats:
        """The edges as latent values."""
        return np.where(self.shares > 0, self._ends[1], self.edges)

    def to_latent(self, cells: Cells) -> Cells:
        """Bend the cells of columns with piles, and give a cell in a pile the whole of that."""
        at = np.flatnonzero(self.columns[cells.cols])
        own, lo, hi = cells[at], cells.lo.copy(), cells.hi.copy()
        (low, high), (under, over) = self.edges[:, own.cols], self.cuts[:, own.cols]
        bent = own.map(lambda end: _match_quantiles(end, own.cols, *self._ends))
        down, up = own.hi <= low, own.lo >= high
        lo[at] = np.select([down, own.lo <= low, up], [under - FAR, -np.inf, over], bent.lo)
        hi[at] = np.select([up, own.hi >= high, down], [over + FAR, np.inf, under], bent.hi)
        return replace(cells, lo=lo, hi=hi)

    def from_latent(self, latent: Floats, cols: Integers | slice) -> Floats:
        """Undo the bend. A value in a pile becomes infinite, so the support's end will catch it."""
        under, over = self.cuts[:, cols]
        values = _match_quantiles(latent, cols, *self._ends[::-1])
        cases = [~self.columns[cols] | np.isnan(latent), latent <= under, latent >= over]
        return np.select(cases, [latent, -np.inf, np.inf], values)


def _match_quantiles(values: Floats, cols: Integers | slice, old: Floats, new: Floats) -> Floats:
    """Map a standard normal between the `old` ends to one between the `new`. Shift the rest."""
    inner = values.clip(*old[:, cols])
    (a, b), (c, d) = ndtr(old)[:, cols], ndtr(new)[:, cols]
    matched: Floats = ndtri(c + (ndtr(inner) - a) / (b - a) * (d - c)) + (values - inner)
    return matched


def _distinct(cells: Cells) -> tuple[Integers, Floats, Integers]:
    """Return each column's distinct values in order: their columns, they, and their counts."""
    keys, counts = np.unique(cells.cols + 1j * cells.stand_ins(), return_counts=True)
    return keys.real.astype(np.intp), keys.imag, counts


def look_discrete(cells: Cells) -> Mask:
    """Say which columns are measured on a few steps, each of which recurs.

    Fewer steps are allowed where those are not whole numbers, as they may be rounded amounts.
    Doublings, such as titres, are amounts too.
    """
    m, exact = cells.shape[1], cells.count(1, ~cells.exact()) == 0
    cols, values, counts = _distinct(sample_columns(cells, exact * SAMPLE))
    n_levels, sizes = np.bincount(cols, minlength=m), np.bincount(cols, counts, m)
    is_whole = np.bincount(cols, values % 1, m) == 0
    doubles = (cols[1:] == cols[:-1]) & (values[1:] > 1.8 * values[:-1]) & (values[:-1] > 0)
    is_doubling = (n_levels > 3) & (np.bincount(cols[1:], doubles, m) == n_levels - 1)
    few = (n_levels > 1) & (n_levels <= np.where(is_whole, MOST_LEVELS, MOST_LEVELS / 2))
    found: Mask = few & (3 * n_levels <= sizes) & ~is_doubling
    return found

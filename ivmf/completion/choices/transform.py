"""The map between a column's values and the standardised ones that solvers see."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.data.cells import CHUNK, Cells

VERY_LOW = 3.0  # standard deviations under a column's centre
# So many standard deviations out, a new cell only shows that its column was thought constant.
ABSURD = 1e6


def logarithms(cells: Cells, log: Mask) -> Cells:
    """Take logs in the columns where `log` is true. An end at or under 0 becomes ``-inf``."""
    if not log.any():
        return cells
    where = True if log.all() else log[cells.cols]

    def convert(end: Floats) -> Floats:
        values = end.astype(float)
        with np.errstate(divide="ignore"):
            np.log(np.maximum(values, 0), out=values, where=where)
        return values

    return cells.map(convert)


@dataclass(frozen=True)
class Transform:
    """Solvers see ``(x - centre) / spread``, where ``x`` is a value or, with `log`, its logarithm.

    Each array has an entry for each column, and for an unseen one. Predictions lie in the support,
    from `lowest` to `highest` in the data's units; both are NaN if a column can have none. Where
    data lie on an end of the support it is `attained`, and predictions may lie there too.
    """

    centre: Floats
    spread: Floats
    log: Mask
    lowest: Floats
    highest: Floats
    attained: Mask

    @classmethod
    def of(cls, centre: Floats, spread: Floats, log: Mask | bool) -> Self:
        """Return a transform whose columns can hold any value."""
        everywhere = np.full(len(centre), np.inf)
        logs = np.append(np.broadcast_to(log, len(centre) - 1), np.mean(log) > 0.5)
        return cls(centre, spread, logs, -everywhere, everywhere, np.zeros(len(centre), bool))

    @property
    def typical_spread(self) -> float:
        """That of an unseen column, which converts a weight or a loss to the data's units."""
        return float(self.spread[-1])

    @cached_property
    def _limited(self) -> Mask:
        """The columns whose support leaves out values that the model can give."""
        free: Mask = (self.lowest <= np.where(self.log, 0, -np.inf)) & (self.highest == np.inf)
        return ~free

    @cached_property
    def cuts(self) -> bool:
        """Whether `restrict` changes what a model is asked about any missing cell."""
        return bool((self._limited & ~self.attained & ~np.isnan(self.lowest)).any())

    @cached_property
    def _clips(self) -> bool:
        return bool(self._limited.any())

    @cached_property
    def _has_logs(self) -> bool:
        return bool(self.log.any())

    @cached_property
    def _alike(self) -> bool:
        return bool(np.ptp(self.centre) == np.ptp(self.spread) == 0)

    def standardize(self, cells: Cells) -> Cells:
        """Convert cells from the data's units, into float64."""
        return self.standardize_scaled(logarithms(cells, self.log))

    def standardize_scaled(self, cells: Cells) -> Cells:
        """Convert cells that are on their columns' scales already."""

        def convert(end: Floats) -> Floats:
            out = np.empty(len(end))
            for start in range(0, len(end), CHUNK):
                run = slice(start, start + CHUNK)
                cols = [0] if self._alike else cells.cols[run]
                np.divide(end[run] - self.centre.take(cols), self.spread.take(cols), out=out[run])
            return out

        return cells.map(convert)

    def unstandardize(self, cells: Cells) -> Cells:
        """Undo `standardize_scaled`, which leaves any logs."""
        centre, spread = self.centre[cells.cols], self.spread[cells.cols]
        return cells.map(lambda end: end * spread + centre)

    def restore(self, values: Floats, cols: Integers | slice, out: Floats | None = None) -> Floats:
        """Convert values in the columns `cols` back to the data's units, inside the support."""
        restored: Floats = np.multiply(values, self.spread[cols], out=out)
        restored += self.centre[cols]
        return self.finish(restored, cols)

    def finish(self, values: Floats, cols: Integers | slice) -> Floats:
        """Do the rest of `restore`, in place, for values that have their centres and spreads."""
        if self._has_logs:
            np.exp(values, out=values, where=self.log[cols])
        if self._clips:
            # Twice as fast as np.clip.
            np.maximum(values, self.lowest[cols], out=values)
            np.minimum(values, self.highest[cols], out=values)
        return values

    def restore_components(self, components: Floats) -> Floats:
        """Convert a factor whose last axis is the columns. It shares the spread with the rows'."""
        return components * self.spread[:-1] / math.sqrt(self.typical_spread)

    def restrict(self, cells: Cells) -> Cells:
        """Cut cells, in the data's units, to the support, so that nothing piles up on its ends."""
        lo = np.fmax(cells.lo, self.lowest[cells.cols])
        hi = np.fmin(cells.hi, self.highest[cells.cols])
        cut = (lo < hi) & ~self.attained[cells.cols]
        cells = replace(cells, lo=np.where(cut, lo, cells.lo), hi=np.where(cut, hi, cells.hi))
        return self._above_zero(cells)

    def _above_zero(self, cells: Cells) -> Cells:
        """Read a cell that has no logarithm, in a column that takes them, as very low."""
        if not self._has_logs or not (under := self.log[cells.cols] & (cells.hi <= 0)).any():
            return cells
        low = np.exp(np.where(self.log, self.centre - VERY_LOW * self.spread, 0))
        return replace(cells, hi=np.where(under, low[cells.cols], cells.hi))

    def standardize_new(self, cells: Cells) -> Cells:
        """Standardise those cells of new rows from which the model can learn."""
        cells = self.standardize(self._above_zero(cells))
        said = (np.abs(cells.lo) < ABSURD) | (np.abs(cells.hi) < ABSURD)
        return cells[said & ~np.isnan(self.lowest)[cells.cols]]

"""The map between a column's values and the standardised ones that solvers see."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.choices.steps import Levels, Piles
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


def logits(cells: Cells, logit: Mask, lowest: Floats, highest: Floats) -> Cells:
    """Take logits, between each column's two ends, where `logit` is true."""
    if not logit.any():
        return cells
    where = logit[cells.cols]
    bottom, top = lowest[cells.cols[where]], highest[cells.cols[where]]

    def convert(end: Floats) -> Floats:
        values, inside = end.astype(float), end[where].clip(bottom, top)
        with np.errstate(divide="ignore"):
            values[where] = np.log(inside - bottom) - np.log(top - inside)
        return values

    return cells.map(convert)


@dataclass(frozen=True)
class Transform:
    """Solvers see ``(x - centre) / spread``, where ``x`` is a value, its `log` or its `logit`.

    In a column with `levels` or `piles`, they see the latent value behind that.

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
    logit: Mask
    levels: Levels | None = None
    piles: Piles | None = None

    @classmethod
    def of(cls, centre: Floats, spread: Floats, log: Mask | bool) -> Self:
        """Return a transform whose columns can hold any value."""
        everywhere = np.full(len(centre), np.inf)
        logs = np.append(np.broadcast_to(log, len(centre) - 1), np.mean(log) > 0.5)
        none = np.zeros(len(centre), bool)
        return cls(centre, spread, logs, -everywhere, everywhere, none, none)

    def with_steps(self, levels: Levels | None, piles: Piles | None) -> Self:
        """Add levels and piles. A discrete column's support is that of its levels."""
        stepped = replace(self, levels=levels, piles=piles)
        ends = np.array([self.lowest, self.highest])
        if levels:
            ends = np.where(levels.columns, levels.values[[0, -1]], ends)
        attained = self.attained | stepped.stepped
        return replace(stepped, lowest=ends[0], highest=ends[1], attained=attained)

    @cached_property
    def discrete(self) -> Mask:
        """The columns that have levels."""
        return self.levels.columns if self.levels else np.zeros_like(self.log)

    @cached_property
    def stepped(self) -> Mask:
        """The columns that have levels or piles."""
        return self.discrete | self.piles.columns if self.piles else self.discrete

    @property
    def scales(self) -> NDArray[np.str_]:
        """The name of each column's scale."""
        marks = [self.discrete, self.logit, self.log]
        return np.select(marks, ["discrete", "logit", "log"], "linear")[:-1]

    @cached_property
    def bottom(self) -> Floats:
        """The least value of each column's scale and support."""
        return np.where(self.log, np.maximum(self.lowest, 0), self.lowest)

    def on_ends(self, cells: Cells) -> Mask:
        """Say which cells lie at or under their column's `bottom`, and which at its other end."""
        return np.array([cells.hi <= self.bottom[cells.cols], cells.lo >= self.highest[cells.cols]])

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
        """Whether any missing cell's estimate is more than the model's value, restored."""
        restricted = self._limited & ~self.attained & ~np.isnan(self.lowest)
        return bool((restricted | self.stepped).any())

    @cached_property
    def _clips(self) -> bool:
        return bool(self._limited.any())

    @cached_property
    def _has_logs(self) -> bool:
        return bool(self.log.any())

    @cached_property
    def _has_logits(self) -> bool:
        return bool(self.logit.any())

    @cached_property
    def _alike(self) -> bool:
        return bool(np.ptp(self.centre) == np.ptp(self.spread) == 0)

    def standardize(self, cells: Cells) -> Cells:
        """Convert cells from the data's units, into float64."""
        cells = self.standardize_scaled(self.scale(cells))
        cells = self.piles.to_latent(cells) if self.piles else cells
        return self.levels.to_latent(cells) if self.levels else cells

    def scale(self, cells: Cells) -> Cells:
        """Take the logs and the logits. A value on an end of its scale becomes infinite."""
        cells = logarithms(cells, self.log)
        return logits(cells, self.logit, self.lowest, self.highest) if self._has_logits else cells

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
        values = self.levels.from_latent(values, cols) if self.levels else values
        values = self.piles.from_latent(values, cols) if self.piles else values
        restored: Floats = np.multiply(values, self.spread[cols], out=out)
        restored += self.centre[cols]
        return self.finish(restored, cols)

    def finish(self, values: Floats, cols: Integers | slice) -> Floats:
        """Do the rest of `restore`, in place, for values that have their centres and spreads."""
        if self._has_logs:
            np.exp(values, out=values, where=self.log[cols])
        if self._has_logits:
            lowest, highest = np.where(self.logit, [self.lowest, self.highest], 0)[:, cols]
            np.copyto(values, lowest + (highest - lowest) * expit(values), where=self.logit[cols])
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
        return self.onto_scale(cells)

    def onto_scale(self, cells: Cells) -> Cells:
        """Read a value that has no log or logit, and is in no pile, as very low or very high."""
        if not self._has_logs and not self._has_logits:
            return cells
        lo, hi = cells.lo, cells.hi
        under = (self.log[cells.cols] & (hi <= 0)) | (
            self.logit[cells.cols] & (hi <= self.lowest[cells.cols])
        )
        over = self.logit[cells.cols] & (lo >= self.highest[cells.cols])
        if self.piles:
            under, over = [under, over] & (self.piles.shares[:, cells.cols] == 0)
        if not under.any() and not over.any():
            return cells
        low, high = self.finish(
            self.centre + np.outer([-1, 1], VERY_LOW * self.spread), slice(None)
        )
        return replace(
            cells, lo=np.where(over, high[cells.cols], lo), hi=np.where(under, low[cells.cols], hi)
        )

    def standardize_new(self, cells: Cells) -> Cells:
        """Standardise those cells of new rows from which the model can learn."""
        cells = self.standardize(self.onto_scale(cells))
        said = (np.abs(cells.lo) < ABSURD) | (np.abs(cells.hi) < ABSURD)
        return cells[said & ~np.isnan(self.lowest)[cells.cols]]

"""What is assumed about the values beyond a limit, which no measurement shows.

Any model is too sure there, and some are too deep. Four corrections are made:

- `Tails.stretch` and `Tails.widen` make draws and intervals allow for the unseen shape of a tail.
- `Tails.cut` holds a dilution series within reach of its ends.
- `choose_pulls` moves estimates toward the median where much of a row or column is censored.
- `MOST_SPREAD` and `MOST_ROW_NOISE` bound the spread in an odd row.

analysis/imputations.py also fences the draws that it averages.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.choices.scale import DILUTION_TOLERANCE
from ivmf.completion.choices.transform import Transform
from ivmf.completion.data.cells import Cells

# The standard deviation of log(true depth beyond a limit / a model's depth) in real columns. Its
# square gains SCARCITY / the number of cells that show the column's shape, up to WIDEST.
WIDTH, SCARCITY, WIDEST = 0.33, 3.0, 0.6
# The same for a fully censored column.
FULLY_CENSORED_WIDTH = 1.0
# Under this noise, other columns fix a depth better than that, and the width falls in proportion.
LOW_NOISE = 0.07
# A dilution series lies within this many times its range, or this many doublings, of its ends.
REACH, LEAST_DOUBLINGS = 2, 4
# A row of nonsense must not make its missing values nonsense. In the mixture no standard deviation
# is over the first, and in the factor model no row's share of the noise is over the second.
MOST_SPREAD, MOST_ROW_NOISE = 5.0, 5.0


def _by_column(cells: Cells, keep: Mask | None = None) -> Integers:
    """Count the cells of each column, and of an unseen one."""
    return np.append(cells.count(1, keep), 0)


@dataclass(frozen=True)
class Tails:
    """For each column and an unseen one, in standardised units.

    A cell's *depth* is how far its value lies beyond a limit. Each draw multiplies a column's
    depths by ``exp(width * z)``, with one standard normal ``z``.
    """

    width: Floats
    lowest: Floats
    highest: Floats
    fully_censored: Mask  # Every known cell is beyond a limit, on one side, or exactly at it.
    dilution_series: Mask  # A short one, such as an antibiotic's, that most values are off.

    def given_noise(self, noise: Floats) -> Self:
        """Narrow the columns that the others nearly determine. `noise` is what those leave."""
        share = np.where(self.fully_censored, 1, np.minimum(noise / LOW_NOISE, 1))
        return replace(self, width=self.width * share)

    def evidence(self, cells: Cells) -> Cells:
        """Return what a model learns from. It knows the reach of dilutions, but no support."""
        reach = np.where(self.dilution_series, [self.lowest, self.highest], [[-np.inf], [np.inf]])
        return replace(self, lowest=reach[0], highest=reach[1]).cut(cells)

    def cut(self, cells: Cells) -> Cells:
        """Cut cells to the values that their columns can have, where that leaves room."""
        if cells.hi is cells.lo or np.isinf([self.lowest, self.highest]).all():
            return cells
        return cells.within(self.lowest[cells.cols], self.highest[cells.cols])

    def sides(self, cells: Cells) -> tuple[Mask, Mask]:
        """Mark the left-censored cells, and the right-censored ones."""
        wide = cells.lo < cells.hi
        down, up = cells.lo <= self.lowest[cells.cols], cells.hi >= self.highest[cells.cols]
        return wide & down & ~up, wide & up & ~down

    def limits(self, cells: Cells) -> Floats:
        """Return the limit that each cell is beyond, or NaN."""
        below, above = self.sides(cells)
        return np.where(below, cells.hi, np.where(above, cells.lo, np.nan))

    def stretches(self, n_draws: int, seed: int) -> Floats:
        """Return the factors, as (columns, draws). A column's `z` are the normal's quantiles."""
        z = ndtri((np.arange(n_draws) + 0.5) / n_draws)
        shuffled = np.random.default_rng(seed).permuted(np.tile(z, (len(self.width), 1)), axis=1)
        factors: Floats = np.exp(self.width[:, None] * shuffled)
        return factors

    def stretch(self, cells: Cells, values: Floats, factors: Floats) -> Floats:
        """Multiply the depths of the cells' values or, where a cell has a far end, their odds."""
        limits = self.limits(cells)
        depths = values - limits
        used = np.abs(depths) / (cells.hi - cells.lo)
        stretched = limits + depths * factors / (1 + used * (factors - 1))
        return np.where(np.isnan(limits), values, stretched)

    def widen(self, cells: Cells, centres: Floats, spreads: Floats, stretches: Floats) -> None:
        """Stretch normal distributions, of shape (cells, draws), about the limits, in place."""
        beyond = ~np.isnan(limits := self.limits(cells))
        anchors, factors = np.where(beyond, limits, 0)[:, None], stretches[cells.cols]
        factors[~beyond] = 1
        centres -= anchors
        centres *= factors
        centres += anchors
        spreads *= factors


def choose_tails(cells: Cells, transform: Transform) -> tuple[Tails, str]:
    """Return the tails for these standardised cells, and the reason."""
    n, m = cells.shape
    every, none = np.arange(m + 1, dtype=np.int32), np.zeros(m + 1, bool)
    support = transform.standardize(transform.restrict(Cells.missing(every, every, (n, m))))
    tails = Tails(np.full(m + 1, WIDTH), support.lo, support.hi, none, none)
    if cells.all_exact():
        return tails, "no cell is censored"

    below, above = (_by_column(cells, side) for side in tails.sides(cells))
    known = _by_column(cells)
    # In a sparse matrix, a column borrows from the others what its few cells do not show.
    filled = 2 * known >= n
    off_scale = filled & (2 * (below + above) > known)
    part = cells[off_scale[cells.cols]]
    ends, doubling = part.stand_ins(), math.log(2) / transform.spread
    low = part.extreme(np.minimum, ends, np.inf)
    high = part.extreme(np.maximum, ends, -np.inf)
    one_sided = np.minimum(below, above) == 0
    fully_censored = off_scale & one_sided & ((below + above == known) | (low == high))
    steps = (ends - low[part.cols]) / doubling[part.cols]
    stepped = _by_column(part, np.abs(steps - steps.round()) > DILUTION_TOLERANCE) == 0
    dilution_series = off_scale & transform.log & ~fully_censored & (stepped | ~one_sided)
    low, high = np.where(dilution_series, low, -np.inf), np.where(dilution_series, high, np.inf)
    reach = np.maximum(REACH * (high - low), LEAST_DOUBLINGS * doubling)
    lowest, highest = np.maximum(support.lo, low - reach), np.minimum(support.hi, high + reach)
    width = np.minimum(np.sqrt(WIDTH**2 + SCARCITY / np.maximum(known - below - above, 1)), WIDEST)
    width[fully_censored] = FULLY_CENSORED_WIDTH
    found = (
        f"{fully_censored.sum()} fully censored columns, {dilution_series.sum()} dilution series"
    )
    return Tails(width, lowest, highest, fully_censored, dilution_series), found


def choose_pulls(cells: Cells, tails: Tails, has_mixture: bool) -> tuple[Floats, str]:
    """Return, by column, how far estimates beyond a limit move from the mean to the median.

    Where much of a cell's row or column is censored, a few draws of the mixture put a component
    very deep, and would drag the mean. The mean of a dilution series can fall between two modes.
    """
    usual = ~(tails.fully_censored | tails.dilution_series)
    beyond = ~np.isnan(tails.limits(cells)) & usual[cells.cols] & has_mixture
    by_row, by_col = (cells.count(at, beyond) / np.maximum(cells.count(at), 1) for at in (0, 1))
    m = cells.shape[1]
    of_rows = cells[beyond].total(lambda part: np.bincount(part.cols, by_row[part.rows], m) * 1.0)
    shares = np.maximum(of_rows / np.maximum(cells.count(1, beyond), 1), by_col)
    pulls = np.where(tails.dilution_series, 1, np.clip(3 * np.append(shares, 0) - 1, 0, 1))
    return pulls, f"in {np.count_nonzero(pulls)} heavily censored columns"

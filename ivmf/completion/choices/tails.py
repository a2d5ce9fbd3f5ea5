"""What is assumed about the values beyond a limit, which no measurement shows.

Any model is too sure there, and some are too deep. Four corrections are made after sampling:

- `Tails.stretch` and `Tails.widen` make draws and intervals allow for the unseen shape of a tail.
- `Tails.cut` holds a dilution series within reach of its ends.
- `choose_extrapolation` tempers the mixture where much of a row or column is censored.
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
        lowest, highest = np.where(
            self.dilution_series, [self.lowest, self.highest], [[-np.inf], [np.inf]]
        )
        return replace(self, lowest=lowest, highest=highest).cut(cells)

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
        if (beyond := ~np.isnan(limits := self.limits(cells))).any():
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
        return tails, "the usual width, as no cell is censored"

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
    tails = Tails(
        np.where(fully_censored, FULLY_CENSORED_WIDTH, width),
        lowest,
        highest,
        fully_censored,
        dilution_series,
    )
    found = (
        f"{fully_censored.sum()} fully censored columns and {dilution_series.sum()} dilution series"
    )
    return tails, f"widened by how few cells are measured, with {found}"


def choose_extrapolation(cells: Cells, tails: Tails) -> tuple[float, Floats]:
    """Return the weight of one normal distribution, and each column's pull toward the median.

    Both grow with the share of a cell's column, or of its row, that is beyond a limit. There a few
    draws put a component very deep, and would drag the mean.
    """
    cells = cells.gathered()
    (n, m), cols = cells.shape, cells.cols
    beyond = ~np.isnan(tails.limits(cells)) & ~tails.fully_censored[cols]
    counted = beyond & ~tails.dilution_series[cols]
    of_row, of_col = (
        (np.bincount(lines, counted) / np.maximum(np.bincount(lines), 1))[lines[counted]]
        for lines in (cells.rows, cols)
    )
    hidden = beyond.sum() + max(n * m - len(cells), 0)
    weight = max(np.minimum(of_col, 0.5).sum(), of_row.sum()) / max(hidden, 1)
    sums = [np.bincount(cols[counted], each, m + 1) for each in (of_row, of_col, None)]
    shares = np.maximum(*sums[:2]) / np.maximum(sums[2], 1)
    return float(weight), np.clip(3 * shares - 1, 0, 1)

"""What is assumed about values beyond everything that a column shows, where any model is too sure.

One rising map takes a model's values to those that users get. Between a column's least and greatest
value or limit it changes nothing, so a limit far beyond the data says no more than a blank.

- Beyond a limit, each draw stretches the depths by a factor of its own, for the unseen shape.
- Far beyond a limit, it discounts depths that the draws disagree on. Nothing holds a component of
  the mixture whose rows are all censored, and it can drift to any depth.
- Beyond the extremes, it pulls depths in: the exponential of a t distribution has no mean.

The factors have a median of 1, so only the other two move estimates. A row that is far out as a
whole is still followed: there the pull starts only where the model is no longer sure.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from ivmf._typing import Floats, Mask
from ivmf.completion.choices.layout import SAMPLE, Layout, coarsened, inliers, sample_columns
from ivmf.completion.choices.marginals import fit_normals
from ivmf.completion.choices.transform import Transform
from ivmf.completion.data.cells import Cells
from ivmf.completion.detection import Curve

# The standard deviation of log(true depth beyond a limit / a model's depth) in real columns. Its
# square gains SCARCITY / the number of cells that show the column's shape, up to WIDEST.
WIDTH, SCARCITY, WIDEST = 0.33, 3.0, 0.6
# Under this noise, other columns fix a depth better than that, and the width falls in proportion.
LOW_NOISE = 0.07
# The pull's softness, in a column's standard deviations. The upper tail of logs has at most the
# second.
SOFTNESS, SOFTNESS_OF_LOGS = 2.0, 0.5
# The draws may disagree on a cell by this many of its column's standard deviations at no discount.
DISAGREEMENT = 1.25
# A dilution series lies within twice its range, or this many doublings, of its ends.
LEAST_DOUBLINGS = 4
# A row of nonsense must not make its missing values nonsense. In the mixture no standard deviation
# is over this, and in the factor model no row's share of the noise.
MOST_SPREAD = 5.0

OUTWARD = np.array([[-1.0], [1.0]])


@dataclass(frozen=True)
class Tails:
    """For each column and an unseen one, in standardised units. A pair is the low and high side.

    A draw multiplies depths beyond the `edges` by ``exp(width * z)``, with one standard normal
    ``z`` for the column. A depth ``d`` beyond the `extremes` then becomes ``s log(1 + d / s)``,
    with the `softness` ``s``.
    """

    width: Floats
    edges: Floats
    extremes: Floats
    softness: Floats
    lowest: Floats
    highest: Floats
    fully_censored: Mask  # Every known cell is beyond a limit, on one side, or exactly at it.
    dilution_series: Mask  # A short one, such as an antibiotic's, that most values are off.
    # The pull may start this many of a cell's standard deviations short of its mean. It is 0 in a
    # model of version 0.2.0, which discounts no depth either, and so keeps its estimates.
    caution: float = 1.0

    @cached_property
    def moves_estimates(self) -> bool:
        """Whether an estimate beyond its column's extremes is pulled in too."""
        return bool(self.caution and np.isfinite(self.extremes).any())

    def given_noise(self, noise: Floats) -> Self:
        """Narrow the columns that the others nearly determine. `noise` is what those leave."""
        share = np.where(self.fully_censored, 1, np.minimum(noise / LOW_NOISE, 1))
        return replace(self, width=self.width * share)

    def evidence(self, cells: Cells) -> Cells:
        """Return what a model learns from. It knows the reach of dilutions, but no support."""
        reach = np.where(self.dilution_series, [self.lowest, self.highest], np.inf * OUTWARD)
        return replace(self, lowest=reach[0], highest=reach[1]).cut(cells)

    def cut(self, cells: Cells) -> Cells:
        """Cut cells to the values that their columns can have, where that leaves room."""
        if cells.hi is cells.lo or np.isinf([self.lowest, self.highest]).all():
            return cells
        return cells.within(self.lowest[cells.cols], self.highest[cells.cols])

    def are_censored(self, cells: Cells) -> Mask:
        """Say which cells are open on one side."""
        below, above = _sides(cells, self.lowest, self.highest)
        return below | above

    def edges_of(self, cells: Cells) -> Floats:
        """Return where each cell's stretch starts: at an edge, or at its own limit beyond that."""
        (low, high), lowest, highest = (
            self.edges[:, cells.cols],
            self.lowest[cells.cols],
            self.highest[cells.cols],
        )
        low, high = np.minimum(low, cells.hi), np.maximum(high, cells.lo)
        down = (cells.lo <= lowest) & (cells.lo < low) & (low < highest)
        up = (cells.hi >= highest) & (cells.hi > high) & (high > lowest)
        return np.where([down, up], [low, high], np.inf * OUTWARD)

    def stretches(self, n_draws: int, seed: int) -> Floats:
        """Return the factors, as (columns, draws). A column's `z` are the normal's quantiles."""
        z = ndtri((np.arange(n_draws) + 0.5) / n_draws)
        shuffled = np.random.default_rng(seed).permuted(np.tile(z, (len(self.width), 1)), axis=1)
        factors: Floats = np.exp(self.width[:, None] * shuffled)
        return factors

    def stretch(self, cells: Cells, values: Floats, factors: Floats) -> Floats:
        """Multiply the depths of the cells' values or, where a cell has a far end, their odds.

        cpp/algorithms/cell_posterior.h undoes this, to find quantiles and probabilities.
        """
        inner = values.clip(*(edges := self.edges_of(cells)))
        depths = values - inner
        if (np.isfinite(edges) & np.isfinite([cells.lo, cells.hi])).any():
            room = np.where(depths < 0, cells.lo, cells.hi) - inner
            used = np.divide(depths, room, out=np.zeros(depths.shape), where=depths != 0)
            factors = factors / (1 + used * (factors - 1))
        stretched: Floats = inner + depths * factors
        return stretched

    @property
    def deviations(self) -> Floats:
        """Each column's standard deviation, or infinity if it has no extremes."""
        return np.where(np.isfinite(self.extremes[1]), self.softness[0] / SOFTNESS, np.inf)

    def trusted(self, cells: Cells, values: Floats) -> Floats:
        """Hold the cells' values within a standard deviation beyond their edges."""
        low, high = self.edges_of(cells) + OUTWARD * self.deviations[cells.cols]
        return values.clip(low, high)

    def tolerated(self, cells: Cells) -> Floats:
        """Return the variance that the draws' centres may have, for each cell, at no discount."""
        variances: Floats = (DISAGREEMENT * self.deviations[cells.cols]) ** 2
        return variances

    def credence(self, cells: Cells, centres: Floats) -> Floats:
        """Return the share that counts of each cell's depth beyond what is `trusted`.

        It is under 1 if the draws' `centres` vary clearly more than the whole column does: the
        model then knows less of the cell than the column alone tells.
        """
        shares: Floats = 1 / np.maximum(centres.var(axis=1) / self.tolerated(cells), 1)
        return shares

    def discount(self, cells: Cells, values: Floats, credence: Floats) -> Floats:
        """Multiply the depths beyond what is `trusted` by each cell's `credence`."""
        inner = self.trusted(cells, values)
        depths = np.subtract(values, inner, out=np.zeros(values.shape), where=values != inner)
        discounted: Floats = inner + credence * depths
        return discounted

    def are_extreme(self, cells: Cells, values: Floats) -> Mask:
        """Say which values lie beyond their columns' extremes, with the cells as a last axis."""
        low, high = self.extremes[:, cells.cols]
        extreme: Mask = np.atleast_2d((values < low) | (values > high))
        return extreme

    def pull(self, cells: Cells, values: Floats, assured: Floats, *, undo: bool = False) -> Floats:
        """Pull in what lies beyond the extremes, and beyond what is `assured` of each cell."""
        (low, high), (below, above) = self.extremes[:, cells.cols], self.softness[:, cells.cols]
        inner = values.clip(np.minimum(low, assured[0]), np.maximum(high, assured[1]))
        softness = np.where(values < inner, -below, above)
        with np.errstate(over="ignore"):
            pulled: Floats = inner + softness * (np.expm1 if undo else np.log1p)(
                (values - inner) / softness
            )
        return pulled


def _sides(cells: Cells, lowest: Floats, highest: Floats) -> tuple[Mask, Mask]:
    """Mark the left-censored cells, and the right-censored ones."""
    wide = cells.lo < cells.hi
    down, up = cells.lo <= lowest[cells.cols], cells.hi >= highest[cells.cols]
    return wide & down & ~up, wide & up & ~down


def choose_tails(
    cells: Cells, transform: Transform, layout: Layout, curve: Curve | None = None
) -> tuple[Tails, str]:
    """Return the tails for these standardised cells, and the reason."""
    n, m = cells.shape
    every, none = np.arange(m + 1, dtype=np.int32), np.zeros(m + 1, bool)
    support = transform.standardize(transform.restrict(Cells.missing(every, every, (n, m))))
    nowhere = np.tile(np.inf * OUTWARD, m + 1)
    plain = np.full(m + 1, WIDTH), nowhere, nowhere, np.ones_like(nowhere)
    tails, reason = Tails(*plain, support.lo, support.hi, none, none), "no cell is censored"
    if not cells.all_exact():
        tails, reason = _with_limits(tails, cells, transform)
    if layout.is_table:
        tails = _with_extremes(tails, cells, transform)
    if curve:  # Faint blanks are expected to lie under all that was measured.
        tails.extremes[0, curve.columns] = -np.inf
    return tails, reason


def _with_limits(tails: Tails, cells: Cells, transform: Transform) -> tuple[Tails, str]:
    """Set what is stretched, and how far."""
    below, above = _sides(cells, tails.lowest, tails.highest)
    inner = cells[~below & ~above].extent()
    # A limit that is beyond every measured value says nothing, unless the limits are most cells.
    known = np.append(cells.count(1), 0)
    mostly = 2 * np.append(cells.count(1, below | above), 0) > known
    idle = (below & (cells.hi > inner[1][cells.cols])) | (above & (cells.lo < inner[0][cells.cols]))
    kept = ~idle | mostly[cells.cols]
    cells, below, above = cells[kept], below[kept], above[kept]
    known, n_below, n_above = (np.append(cells.count(1, each), 0) for each in (None, below, above))

    limits = np.array([cells[below].extent()[0], cells[above].extent()[1]])
    edges = np.where(OUTWARD * inner > OUTWARD * limits, coarsened(inner, OUTWARD), limits)
    edges = np.where(np.isfinite(limits), edges, np.inf * OUTWARD)
    edges[1] = edges.max(axis=0)
    width = np.sqrt(WIDTH**2 + SCARCITY / np.maximum(known - n_below - n_above, 1))

    # In a sparse matrix, a column borrows from the others what its few cells do not show.
    off_scale = (2 * known >= cells.shape[0]) & (2 * (n_below + n_above) > known)
    part = cells[off_scale[cells.cols]]
    ends, doubling = part.stand_ins(), math.log(2) / transform.spread
    low, high = replace(part, lo=ends, hi=ends).extent()
    one_sided = np.minimum(n_below, n_above) == 0
    fully_censored = off_scale & one_sided & ((n_below + n_above == known) | (low == high))
    steps = (ends - low[part.cols]) / doubling[part.cols]
    # 0.06 and 0.12 stand for 1/16 and 1/8.
    stepped = np.append(part.count(1, np.abs(steps - steps.round()) > 0.15), 0) == 0
    dilution_series = off_scale & transform.log & ~fully_censored & (stepped | ~one_sided)
    low, high = np.where(dilution_series, [low, high], np.inf * OUTWARD)
    reach = np.maximum(2 * (high - low), LEAST_DOUBLINGS * doubling)
    found = (
        f"{fully_censored.sum()} fully censored columns, {dilution_series.sum()} dilution series"
    )
    return replace(
        tails,
        width=np.where(fully_censored, 1, np.minimum(width, WIDEST)),
        edges=edges,
        lowest=np.maximum(tails.lowest, low - reach),
        highest=np.minimum(tails.highest, high + reach),
        fully_censored=fully_censored,
        dilution_series=dilution_series,
    ), found


def _with_extremes(tails: Tails, cells: Cells, transform: Transform) -> Tails:
    """Set where the pull starts: at a column's extremes or, if censored, where those should lie."""
    cells = cells[inliers(cells)]
    shown, hidden = cells.extent(), np.isfinite(tails.edges)
    extremes, deviations = coarsened(shown, 0), np.ones(len(tails.width))
    if (has_limits := (hidden[0] | hidden[1])[:-1]).any():
        fitted = fit_normals(sample_columns(cells, has_limits * SAMPLE))
        sizes = np.maximum(cells.count(1), 1)
        expected = fitted.mean + OUTWARD * fitted.deviation * ndtri(sizes / (sizes + 0.6))
        farther = OUTWARD * np.maximum(OUTWARD * expected, (OUTWARD * extremes)[:, :-1])
        extremes[:, :-1] = np.where(hidden[:, :-1], farther, extremes[:, :-1])
        deviations[:-1] = np.where(has_limits, fitted.deviation, 1)
    softness = np.tile(SOFTNESS * deviations, (2, 1))
    np.minimum(
        softness[1], SOFTNESS_OF_LOGS / transform.spread, out=softness[1], where=transform.log
    )
    varying = (shown[0] < shown[1]) & ~transform.discrete
    return replace(tails, extremes=np.where(varying, extremes, np.inf * OUTWARD), softness=softness)


def choose_pulls(cells: Cells, tails: Tails, has_mixture: bool) -> tuple[Floats, str]:
    """Return, by column, how far estimates beyond a limit move from the mean to the median.

    The more of a column is censored, the more would a few very deep draws of the mixture drag the
    mean. The mean of a dilution series can fall between two modes.
    """
    shares = cells.count(1, tails.are_censored(cells)) / np.maximum(cells.count(1), 1)
    pulls = np.minimum(2 * np.append(shares, 0), 1) * (has_mixture & ~tails.fully_censored)
    pulls[tails.dilution_series] = 1
    moved = f", moved toward the medians in {np.count_nonzero(pulls)} censored columns"
    return pulls, "posterior means on each column's scale" + moved * bool(pulls.any())

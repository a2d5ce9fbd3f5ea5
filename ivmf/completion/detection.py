"""The detection curve: how the chance that a cell is blank rises as its value gets fainter.

With the values ``y`` of all columns on one scale, usually of logs, a cell of row ``i`` is blank
with the chance::

    share + (1 - share) Φ(slope (threshold[i] - y))

So a blank is a cell censored at a limit that is itself normal, unless it is among the `share` that
go missing whatever their size. The thresholds have a t distribution, which is learned, so a row
with few cells borrows from the others. cpp/kernels/detection.h has the sums over cells.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit, ndtri

from ivmf import _core
from ivmf._runtime.communicator import Communicator
from ivmf._typing import Floats, Mask
from ivmf.completion.data.cells import Cells

# The degrees of freedom of the thresholds' distribution, whose tails leave room for a failed run.
FREEDOM = 4
# Weak normal priors on the usual threshold, the slope's log and the share's logit.
PRIOR_MEANS, PRIOR_PRECISIONS = np.array([0.0, 1.0, -5.0]), np.array([0.1, 0.5, 0.25])
# A step of Fisher scoring is damped, and changes none of those, nor any threshold, by more than so.
DAMPING, LONGEST_STEP = 0.7, 0.3
# Under a hard limit the slope would grow without end, and a threshold could then step past detected
# values, which no longer pull it back. So this is the most, and no step is wider than the curve.
STEEPEST = 25.0
# Factors can fit the detected values closely, and still miss how far a value falls when it is lost.
# No value shows how far. So in each draw, a blank's noise is at least this share of a typical
# column's variation, times exp(z) with a standard normal z.
LEAST_NOISE = 0.5

_GOLDEN = (np.sqrt(5) - 1) / 2


@dataclass(frozen=True, kw_only=True)
class Unmeasured(Cells):
    """Cells that a model is asked about, of which some were left `blank` in their rows."""

    blank: Mask

    @classmethod
    def among(cls, cells: Cells) -> Self:
        """Mark the missing cells as blank. They must not yet be cut to a support."""
        blank = ~cells.known()
        return cls(cells.rows, cells.cols, cells.shape, lo=cells.lo, hi=cells.hi, blank=blank)

    def __getitem__(self, chosen: Any) -> Self:
        return replace(super().__getitem__(chosen), blank=self.blank[chosen])


@dataclass(frozen=True)
class Curve:
    """A detection curve, in standardised units. Arrays end with an entry for an unseen line."""

    columns: Mask  # Those whose missing cells are blanks under it.
    thresholds: Floats  # NaN for a row with no value in those columns, whose blanks say nothing.
    slope: float
    share: float
    centre: float  # Of the thresholds' distribution.
    spread: float
    variation: float  # The standard deviation of a typical column's detected values.

    @classmethod
    def mean(cls, curves: list[Self]) -> Self:
        """Return the mean of several chains' curves."""
        thresholds = np.mean([each.thresholds for each in curves], axis=0)
        names = "slope", "share", "centre", "spread"
        shared: Any = {name: float(np.mean([vars(c)[name] for c in curves])) for name in names}
        return replace(curves[0], thresholds=thresholds, **shared)

    def of_new_rows(self, cells: Cells) -> Self:
        """Return the curve for the rows of these cells, each at first with the usual threshold."""
        counts = np.bincount(cells.rows[self.columns[cells.cols]], minlength=cells.shape[0])
        return replace(self, thresholds=np.where(counts > 0, self.centre, np.nan))

    def _row_steps(self, scores: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each threshold's step by itself, its precision, and its weight in the spread."""
        offsets = self.thresholds - self.centre
        weights = (FREEDOM + 1) / (FREEDOM + (offsets / self.spread) ** 2)
        prior = weights / self.spread**2
        precisions = scores[:, 1, 0] + prior
        return (scores[:, 0, 0] - prior * offsets) / precisions, precisions, weights

    def _moved(self, steps: Floats) -> Floats:
        longest = min(LONGEST_STEP, 1 / self.slope)
        moved: Floats = self.thresholds + np.clip(steps, -longest, longest)
        return moved

    def with_better_thresholds(self, scores: Floats) -> Self:
        """Take a step for each row's threshold alone. `scores` are as `score_curve` gives them."""
        return replace(self, thresholds=self._moved(DAMPING * self._row_steps(scores)[0]))

    def improved(self, scores: Floats, over_rows: Communicator) -> Self:
        """Take a step of Fisher scoring for all parameters, given the `scores` of this one's rows.

        The sum of the scores' outer products stands for the information. A threshold is the centre
        plus an offset, and the offsets are eliminated, which leaves three equations.
        """
        steps, precisions, weights = self._row_steps(scores)
        seen, couplings = ~np.isnan(self.thresholds), scores[:, 1]
        own, ratios = couplings[seen], couplings / precisions[:, None]
        explained = np.vstack([steps[seen] @ own, ratios[seen].T @ own])
        system = over_rows.sum(scores.sum(axis=0) - explained)
        shared = np.array([self.centre, np.log(self.slope), logit(self.share)])
        gradient = system[0] - PRIOR_PRECISIONS * (shared - PRIOR_MEANS)
        step = DAMPING * np.linalg.solve(system[1:] + np.diag(PRIOR_PRECISIONS), gradient)
        step /= max(1, np.abs(step).max() / LONGEST_STEP)

        centre, log_slope, logit_share = (shared + step).tolist()
        thresholds = self._moved(DAMPING * steps - ratios @ step + step[0])
        squares = (weights * ((thresholds - centre) ** 2 + 1 / precisions))[seen]
        total, count = over_rows.sum(np.array([squares.sum(), len(squares)]))
        return replace(
            self,
            thresholds=thresholds,
            slope=float(min(np.exp(log_slope), STEEPEST)),
            share=float(expit(logit_share)),
            centre=centre,
            spread=float(np.sqrt(total / count)),
        )

    def applies(self, cells: Cells) -> Mask:
        """Say which of these cells are blanks under the curve."""
        if not isinstance(cells, Unmeasured):
            return np.zeros(len(cells), bool)
        return cells.blank & self.columns[cells.cols] & ~np.isnan(self.thresholds[cells.rows])

    def _noise(self, spreads: Floats, z: Floats) -> Floats:
        """Return the noise of blanks, given the model's and a standard normal `z` for the doubt."""
        noise: Floats = np.maximum(spreads, LEAST_NOISE * self.variation * np.exp(z))
        return noise

    def condition(self, cells: Cells, centres: Floats, spreads: Floats, threads: int) -> None:
        """Give the blanks among the cells their distributions, in place, as (cells, draws).

        Given the probit's latent variable, a blank is normal again. The draws take that variable
        and the doubt about the noise from an even lattice, so their mixture is the posterior.
        """
        numbers = np.arange(centres.shape[1]) + 0.5
        z, levels = ndtri(numbers * _GOLDEN % 1), numbers / len(numbers)
        chosen = self.applies(cells)
        thresholds = self.thresholds[cells.rows[chosen], None]
        margins, deviations = centres[chosen] - thresholds, self._noise(spreads[chosen], z)
        _core.given_blank(margins, deviations, levels, self.slope, self.share, threads)
        centres[chosen], spreads[chosen] = margins + thresholds, deviations

    def condition_at_random(
        self, cells: Cells, centres: Floats, spreads: Floats, random: np.random.Generator
    ) -> None:
        """As `condition`, for one joint draw. A column's blanks share their factor of doubt."""
        chosen = self.applies(cells)
        z = random.standard_normal(len(self.columns))[cells.cols[chosen]]
        thresholds = self.thresholds[cells.rows[chosen]]
        margins, deviations = centres[chosen] - thresholds, self._noise(spreads[chosen], z)
        levels = random.random(len(margins))
        _core.given_blank(margins[None], deviations[None], levels, self.slope, self.share, 1)
        centres[chosen], spreads[chosen] = margins + thresholds, deviations

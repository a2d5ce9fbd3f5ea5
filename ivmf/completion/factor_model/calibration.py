"""The distribution of a new measurement, as held-out cells show it.

A sampler's noise is normal. An assay's is skewed, heavy-tailed and rounded, and a rating lies on a
step. So for each of some thresholds, a logistic regression gives the chance of a value above it,
from the mean and the standard deviation that the sampler predicts. The log odds are linear between
thresholds, and jump at a step or a much-tied value. This is distribution regression (Foresi and
Peracchi, JASA 90, 1995), with the odds sorted where they cross.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, log_expit, log_ndtr, logit, ndtr

from ivmf._runtime import communicator
from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.choices.ratings import RatingScale
from ivmf.completion.choices.transform import Transform
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.evidence import Evidence
from ivmf.completion.factor_model.draws import FactorDraws

# The log odds are a linear spline, with these knots, of the deviations from a mean to a threshold.
KNOTS = -3, -1.5, -0.5, 0.5, 1.5, 3
# A column of tied values seems to have no noise, so this share of a typical deviation is added.
LEAST_DEVIATION = 0.2
# Weights of `_regressors`: for nearly the normal distribution, and for a probability of exactly 1.
NORMAL, CERTAIN = (np.pad(first, (0, 2 + len(KNOTS))) for first in ([0, 1.7], [1e3, 0]))
# The weights' prior has the mean NORMAL, and these precisions.
PRECISIONS = np.append(0.1, np.full(len(NORMAL) - 1, 2.0))
# The thresholds are so many quantiles, each value that this share of the cells have, and as many
# more as keep them a standard deviation apart, up to a limit.
QUANTILES, TIED_SHARE, MOST_THRESHOLDS = 16, 0.01, 64
# A threshold has this many cells on either side, and at most this share that could be on both.
FEWEST_BEYOND, MOST_UNDECIDED = 10, 0.02
# At a mean threshold, the regression must raise the log likelihood this much for each weight.
LEAST_EVIDENCE = 2.0
MOST_NEWTON_STEPS = 50
# A draw is placed by the moments of so many draws, and a table of odds has so many cells.
PLACING_DRAWS, CELLS_AT_ONCE = 32, 4096


def _on_scale(values: Floats, log: bool) -> Floats:
    return np.log(np.maximum(values, np.finfo(float).tiny)) if log else values


def _unstandardised(
    means: Floats, variances: Floats, cells: Cells, transform: Transform
) -> tuple[Floats, Floats]:
    spreads = transform.spread[cells.cols]
    return means * spreads + transform.centre[cells.cols], np.sqrt(variances) * spreads


class HeldOut(NamedTuple):
    """Cells as recorded, and what a chain without them predicted on their columns' scale."""

    lo: Floats
    hi: Floats
    means: Floats
    deviations: Floats

    @classmethod
    def of(cls, cells: Cells, means: Floats, variances: Floats, transform: Transform) -> Self:
        """Gather the cells of all processes, given their standardised predictions."""
        ends, moments = cells.as_doubles(), _unstandardised(means, variances, cells, transform)
        return cls(*map(communicator.current().concatenate, (ends.lo, ends.hi, *moments)))

    def sides(self, threshold: float) -> tuple[Mask, Mask]:
        """Say which cells are above a threshold, and which are known to be or not to be."""
        above = (self.lo >= threshold) & (self.hi > threshold)
        return above, above | (self.hi <= threshold)


def _regressors(distances: Floats, deviations: Floats, unit: float) -> list[Floats]:
    """Return the regressors of cells whose means lie these `distances` above a threshold."""
    sizes = np.hypot(deviations / unit, LEAST_DEVIATION)
    z = distances / (unit * sizes)
    bends = (z.clip(min(knot, 0), max(knot, 0)) for knot in KNOTS)
    return [np.ones(len(sizes)), z, distances / unit, np.log(sizes), *bends]


def _regress(regressors: Floats, above: Mask) -> tuple[Floats, float]:
    """Return the weights of a logistic regression, and its log likelihood."""
    signs = np.where(above, 1.0, -1.0)

    def loss(weights: Floats) -> float:
        misfit = -log_expit(signs * (weights @ regressors)).sum()
        return float(misfit + PRECISIONS @ (weights - NORMAL) ** 2 / 2)

    weights, least = NORMAL, loss(NORMAL)
    for _ in range(MOST_NEWTON_STEPS):
        chances = expit(weights @ regressors)
        slope = regressors @ (above - chances) - PRECISIONS * (weights - NORMAL)
        curvature = (regressors * (chances * (1 - chances))) @ regressors.T + np.diag(PRECISIONS)
        step = np.linalg.solve(curvature, slope)
        if step @ slope < 1e-4:
            break
        while (found := loss(weights + step)) > least:
            step /= 2
        weights, least = weights + step, found
    return weights, -least


@dataclass(frozen=True)
class Calibration:
    """At each of the rising `values`, in the data's units, the log odds of a greater one.

    A value that is listed twice has the probability that lies between its two odds.
    """

    values: Floats
    cuts: Floats  # What the regressors measure from, on the columns' scale.
    weights: Floats  # (values, regressors)
    unit: float  # A typical standard deviation.
    log: bool
    is_discrete: bool

    @property
    def steps(self) -> Floats:
        """The steps of a discrete scale."""
        return np.unique(self.values)

    def odds(self, means: Floats, deviations: Floats) -> Floats:
        """Return the falling log odds, as (values, cells)."""
        regressors = _regressors(means - self.cuts[:, None], deviations, self.unit)
        odds = sum(map(np.multiply, self.weights.T[..., None], regressors))
        return np.sort(odds, axis=0)[::-1]

    def above(self, means: Floats, deviations: Floats, thresholds: Floats) -> Floats:
        """Return the probability of a value above each cell's thresholds, as (some, cells)."""
        odds, knots = self.odds(means, deviations), _on_scale(self.values, self.log)
        after = self.values.searchsorted(thresholds, "right")
        scaled = _on_scale(thresholds, self.log)
        left, right = np.clip([after - 1, after], 0, len(knots) - 1)
        inside = scaled.clip(knots[0], knots[-1])
        share = _share(inside - knots[left], knots[right] - knots[left])
        first, second = (np.take_along_axis(odds, at, 0) for at in (left, right))
        chances: Floats = expit(
            first + share * (second - first) - NORMAL[1] * (scaled - inside) / deviations
        )
        return chances

    def quantiles(self, means: Floats, deviations: Floats, levels: Floats) -> Floats:
        """Return the value under which each cell lies with its `levels`, as (some, cells)."""
        odds, wanted = self.odds(means, deviations), -logit(levels.clip(1e-15, 1 - 1e-15))
        after = (odds > wanted[:, None]).sum(axis=1)
        left, right = np.clip([after - 1, after], 0, len(odds) - 1)
        inside = wanted.clip(odds[-1], odds[0])
        first, second = (np.take_along_axis(odds, at, 0) for at in (left, right))
        knots = _on_scale(self.values, self.log)
        move = _share(first - inside, first - second) * (knots[right] - knots[left])
        move += (inside - wanted) * deviations / NORMAL[1]
        values: Floats = self.values[left] * np.exp(move) if self.log else self.values[left] + move
        return values


def _share(part: Floats, whole: Floats) -> Floats:
    shares: Floats = np.divide(part, whole, out=np.zeros(part.shape), where=whole > 0)
    return shares


def calibrate_steps(held: HeldOut | None, scale: RatingScale) -> tuple[Calibration, str]:
    """Return the calibration of a rating scale. With no held-out cells, values are just rounded."""
    steps = scale.steps
    cuts, unit = (steps[:-1] + steps[1:]) / 2, float(steps[1] - steps[0])
    weights = [NORMAL] * len(cuts)
    if held is not None:
        unit = float(np.median(held.deviations))
        weights = [_fit(held, cut, cut, unit)[0] for cut in cuts]
    # No value lies between two steps, so both have the odds of the cut between them.
    found = np.vstack([CERTAIN, np.repeat(weights, 2, axis=0), -CERTAIN])
    kept = slice(int(scale.is_open[0]), len(found) - int(scale.is_open[1]))
    values, cuts = np.repeat(steps, 2), np.pad(np.repeat(cuts, 2), 1, "edge")
    calibration = Calibration(values[kept], cuts[kept], found[kept], unit, False, True)
    how = "by rounding" if held is None else f"by {len(held.lo):,} held-out cells"
    return calibration, f"to {len(steps)} steps from {steps[0]:g} to {steps[-1]:g}, {how}"


def calibrate(held: HeldOut, log: bool) -> tuple[Calibration | None, str]:
    """Return the calibration of a continuous quantity, if it needs one, and the reason."""
    thresholds, values = _thresholds(held, log)
    if not len(values):
        return None, "none, as the values spread too far beside their noise, or are too few"
    cuts, unit = _on_scale(values, log), float(np.median(held.deviations))
    fits = [_fit(held, *each, unit) for each in zip(thresholds, cuts, strict=True)]
    weights, gains = zip(*fits, strict=True)
    if np.mean(gains) < LEAST_EVIDENCE * len(NORMAL):
        return None, f"none, as the sampler's probabilities suit {len(held.lo):,} held-out cells"
    calibration = Calibration(values, cuts, np.array(weights), unit, log, False)
    return calibration, f"at {len(values)} thresholds, by {len(held.lo):,} held-out cells"


def _fit(held: HeldOut, threshold: float, cut: float, unit: float) -> tuple[Floats, float]:
    """Return the weights for a threshold, and their gain in log likelihood over the normal's."""
    above, decided = held.sides(threshold)
    above, deviations = above[decided], held.deviations[decided]
    distances = held.means[decided] - cut
    weights, likelihood = _regress(np.array(_regressors(distances, deviations, unit)), above)
    return weights, likelihood - log_ndtr(np.where(above, 1, -1) * distances / deviations).sum()


def _thresholds(held: HeldOut, log: bool) -> tuple[Floats, Floats]:
    """Return the thresholds to regress on, and their values. A tied one has one just under it."""
    cells = Evidence(lo=held.lo, hi=held.hi)
    shown = np.sort(cells.stand_ins())
    shown = shown[np.isfinite(shown) & (shown > 0 if log else True)][FEWEST_BEYOND:-FEWEST_BEYOND]
    if len(shown) < QUANTILES:
        return np.empty((2, 0))  # type: ignore[return-value]
    distinct, counts = np.unique(held.lo[cells.exact()], return_counts=True)
    tied = distinct[(counts >= TIED_SHARE * len(held.lo)) & (distinct >= shown[0])]
    values = np.union1d(np.quantile(shown, np.linspace(0, 1, QUANTILES), method="lower"), tied)
    knots, apart = _on_scale(values, log), np.quantile(held.deviations, 0.25)
    if knots[-1] - knots[0] > MOST_THRESHOLDS * apart:
        return np.empty((2, 0))  # type: ignore[return-value]
    gaps = zip(knots[:-1], knots[1:], (np.diff(knots) // apart).astype(int), strict=True)
    more = np.concatenate([[], *(np.linspace(a, b, count + 2)[1:-1] for a, b, count in gaps)])
    values = np.concatenate([values, np.exp(more) if log else more])
    thresholds = np.append(np.nextafter(tied, -np.inf), values)
    usable = np.array([1 - held.sides(each)[1].mean() <= MOST_UNDECIDED for each in thresholds])
    order = np.argsort(thresholds[usable])
    return thresholds[usable][order], np.append(tied, values)[usable][order]


@dataclass(frozen=True)
class Calibrated:
    """Answers as a `Posterior` does, but about new measurements only, and in the data's units."""

    posterior: FactorDraws
    calibration: Calibration
    transform: Transform

    def _in_runs(
        self,
        answer: Callable[[Floats, Floats, Floats], Floats],
        cells: Cells,
        given: Floats,
        threads: int,
    ) -> Floats:
        """Return ``answer(means, deviations, given)``, where `given` broadcasts by cell."""
        given = np.broadcast_to(given, (len(given), len(cells)))
        found = np.empty(given.shape)
        for start in range(0, len(cells), CELLS_AT_ONCE):
            part = cells[run := slice(start, start + CELLS_AT_ONCE)]
            means, variances = self.posterior.summarise(_moments, part, threads)
            means, deviations = _unstandardised(means, variances, part, self.transform)
            found[:, run] = answer(means, deviations, given[:, run])
        return found

    def exceeds(self, cells: Cells, thresholds: Floats, threads: int) -> Floats:
        """Return the probability of a value above each cell's thresholds, as (some, cells)."""
        return self._in_runs(self.calibration.above, cells, thresholds, threads)

    def quantiles(self, cells: Cells, levels: Floats, threads: int) -> Floats:
        """Return, as (levels, cells), the value under which a cell lies with each probability."""
        levels = levels.reshape(len(levels), -1)
        return self._supported(
            self._in_runs(self.calibration.quantiles, cells, levels, threads), cells
        )

    def draw(
        self, cells: Cells, slots: Integers, random: np.random.Generator, threads: int
    ) -> Floats:
        """Draw each cell, at the quantile where the sampler's own draw lies."""
        drawn = self.posterior.draw_jointly(cells, slots, random, threads)
        drawn = drawn * self.transform.spread[cells.cols] + self.transform.centre[cells.cols]

        def answer(means: Floats, deviations: Floats, drawn: Floats) -> Floats:
            return self.calibration.quantiles(means, deviations, ndtr((drawn - means) / deviations))

        some = np.arange(0, self.posterior.n_draws, 1 + self.posterior.n_draws // PLACING_DRAWS)
        thinned = replace(self, posterior=self.posterior.pick(some))
        return self._supported(thinned._in_runs(answer, cells, drawn, threads), cells)

    def _supported(self, values: Floats, cells: Cells) -> Floats:
        return values.clip(self.transform.lowest[cells.cols], self.transform.highest[cells.cols])


def _moments(centres: Floats, spreads: Floats, _: Cells) -> Floats:
    means = centres.mean(axis=1)
    centres -= means[:, None]
    squares = np.vecdot(centres, centres) + np.vecdot(spreads, spreads)
    return np.array([means, squares / centres.shape[1]])

"""Stage 4 for probabilities: the chance that a new measurement passes a threshold."""

from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from ivmf._typing import Floats, Integers
from ivmf.completion.data.cells import Cells
from ivmf.completion.posterior import Posterior
from ivmf.completion.predictions import Predictor


def exceeds(predictor: Predictor, cells: Cells, limits: Floats) -> Floats:
    """Return the chance of a value over the `limits`, as (some, cells), at each cell's place."""
    posterior, transform = cast("Posterior", predictor.fit.model), predictor.fit.transform
    if predictor.calibrated:
        chances = predictor.calibrated.exceeds(cells, limits, predictor.threads)
    else:
        places = Cells.missing(cells.rows, cells.cols, cells.shape)
        thresholds = np.array([transform.standardize(replace(places, hi=at)).hi for at in limits])
        chances = posterior.exceeds(places, thresholds, predictor.threads)
    outside = [limits < transform.bottom[cells.cols], limits >= transform.highest[cells.cols]]
    return np.select([np.isnan(transform.lowest[cells.cols]), *outside], [np.nan, 1, 0], chances)


def exceeds_own_value(predictor: Predictor, cells: Cells) -> Floats:
    """Return the chance of a value over each cell's stand-in, or NaN if it is missing."""
    with np.errstate(invalid="ignore"):
        limits = np.where(known := cells.known(), cells.stand_ins(), 0.0)
    return np.where(known, exceeds(predictor, cells, limits[None].astype(float))[0], np.nan)


@dataclass(frozen=True)
class Window:
    """The values strictly `above` one threshold and `below` another. Either may be None."""

    above: Floats | None
    below: Floats | None

    @classmethod
    def of(cls, above: Any, below: Any) -> Self | None:
        """Check the arguments of these names. Return None if neither is given."""
        ends = {"above": above, "below": below}
        given = {name: np.asarray(end, float) for name, end in ends.items() if end is not None}
        for name in (name for name, end in given.items() if np.isnan(end).any()):
            raise ValueError(f"{name} holds NaN: give a threshold for every pair")
        return cls(given.get("above"), given.get("below")) if given else None

    @property
    def is_one(self) -> bool:
        """Whether all pairs have the same thresholds."""
        return all(end is None or end.ndim == 0 for end in (self.above, self.below))

    def over(self, shape: tuple[int, ...]) -> Integers:
        """Broadcast the thresholds against pairs of this shape. Return the pairs' numbers."""
        numbers = np.arange(int(np.prod(shape))).reshape(shape)
        for name, end in vars(self).items():
            try:
                numbers = np.broadcast_arrays(numbers, 0 if end is None else end)[0]
            except ValueError:
                raise ValueError(f"{name} has shape {end.shape}, and the pairs {shape}") from None
        return numbers

    def flat(self, shape: tuple[int, ...], chosen: Integers | slice) -> Self:
        """Return the thresholds of some of the pairs, which have this shape after `over`."""

        def pick(end: Floats | None) -> Floats | None:
            return end if end is None or end.ndim == 0 else np.broadcast_to(end, shape).flat[chosen]

        return type(self)(pick(self.above), pick(self.below))

    def chances(self, predictor: Predictor, cells: Cells) -> Floats:
        """Return the chance that a new measurement at each cell's place is in the window."""
        ends = [] if self.above is None else [self.above]
        if self.below is not None:  # On a scale of steps, a value can be exactly at it.
            ends.append(np.nextafter(self.below, -np.inf))
        found = exceeds(predictor, cells, np.array([np.broadcast_to(e, len(cells)) for e in ends]))
        upper = 1 if self.above is None else found[0]
        return np.asarray(upper if self.below is None else np.maximum(upper - found[-1], 0))


def of_steps(steps: Floats, predictor: Predictor, cells: Cells) -> Floats:
    """Return the chance of each step, as (steps, cells). An end takes all that lies past it."""
    above = exceeds(predictor, cells, np.repeat(steps[:-1, None], len(cells), axis=1))
    chances: Floats = np.abs(np.diff(above, axis=0, prepend=1, append=0))
    return chances

"""SGD that finds the penalty's weight in one short run, for a matrix with many cells.

Weak components move by the step times the weight in an epoch, so steps that only shrink need many
epochs at each weight. Here they stay long while the weight is annealed. The noise that this leaves
is taken out at the end, by a few epochs on all cells with ever shorter steps.
"""

import math
from typing import Any

import numpy as np

from ivmf._typing import Floats, Mask
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Problem
from ivmf.completion.least_squares import SIDES, Form, Point
from ivmf.completion.penalised.sgd import FORMED, SGD

# In each epoch, a line remembers this share of its errors.
RECALL = 0.7
# Each of the last epochs has steps this many times those of the one before.
COOLING = 0.45
# The epochs at a weight, times the RMS error, are about this many.
WORK, FEWEST_EPOCHS, MOST_EPOCHS = 2.0, 3, 15
# A run waits for small components if a weight has left this share of the squared errors, and is
# still this share of the norm that they would have as noise.
STUCK, HOLDING = 0.9, 0.3


def _epochs(error: float) -> int:
    """The smaller the mean squared error, the slower it moves components that have yet to form."""
    return int(np.clip(WORK // math.sqrt(error + 1e-6), FEWEST_EPOCHS, MOST_EPOCHS))


class AnnealedSGD(SGD):
    """Lowers the weight on the cells to `keep`, or shortens the steps on all of them."""

    pace = first_weight = 0.75
    # What is left of a larger start would stay in the factors as noise.
    first_size = 0.03

    def __init__(self, problem: Problem, form: Form, keep: Mask | None, **options: Any) -> None:
        super().__init__(problem, form, keep, **options)
        self.steps_per_weight, self.cools = MOST_EPOCHS, keep is None
        self.noise_norm = problem.cells.noise_norm()

    def start(self) -> Point:  # noqa: D102
        return super().start() | {"boost": math.inf, "epochs": FEWEST_EPOCHS, "last error": 1.0}

    def start_at(self, p: Floats, q: Floats, cells: Cells) -> Point | None:
        """The factors have little noise to take out, so only the shorter steps are made."""
        point = super().start_at(p, q, cells)
        return point and point | {"boost": 1.0, "epochs": FEWEST_EPOCHS - 1, "last error": 1.0}

    def resume(self, point: Point, alpha: float) -> None:
        """Plan the epochs at this weight, and revive components if there may be more to find."""
        epochs, error = point["epochs"], point["error"]
        held_back = alpha > HOLDING * self.noise_norm * math.sqrt(error)
        stuck = held_back and error > STUCK * point["last error"] and _epochs(error) > epochs
        if (stuck or point["boost"] > 1) and point["epoch"] and not self.cools:
            self._nudge(point, alpha)
            epochs = _epochs(error)
        point["end"], point["last error"] = point["epoch"] + epochs, error

    def step(self, point: Point, alpha: float) -> float:  # noqa: D102
        for name in SIDES:
            point[f"{name} errors"] *= RECALL
        # Until they have formed, factors make little noise, and need long steps. The errors that
        # the biases leave them set the pace of the whole run.
        if point["boost"] > 1:
            point["boost"] = math.sqrt(FORMED * point["error"] / max(self._size(point), 1e-12))
            point["epochs"] = _epochs(point["error"])
        return super().step(point, alpha)

    def _steps(self, point: Point, errors: Floats) -> tuple[Floats, Floats]:
        steps, _ = super()._steps(point, errors)
        if self.cools:
            steps = steps * COOLING ** max(FEWEST_EPOCHS + point["epoch"] - point["end"], 0)
            return steps, steps
        return np.minimum(max(point["boost"], 1) * steps, self.rate), steps

    def settled(self, point: Point, losses: list[float], tol: float) -> bool:  # noqa: D102
        return bool(point["epoch"] >= point["end"])

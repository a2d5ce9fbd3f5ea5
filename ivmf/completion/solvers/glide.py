"""SGD that finds the penalty's weight in one short run, for a matrix with many cells.

Weak components move by the step times the weight in an epoch, so steps that only shrink need many
epochs at each weight. Here they stay long while the weight glides down. The noise that this leaves
is taken out at the end, by a few epochs on all cells with ever shorter steps.
"""

import math
from typing import Any

import numpy as np

from ivmf._typing import Floats, Mask
from ivmf.completion.solvers.als import SIDES
from ivmf.completion.solvers.path import Form, Point, folds
from ivmf.completion.solvers.sgd import FORMED, LEARNING_RATE, SGD
from ivmf.completion.values.problem import Problem

# In each epoch, a line remembers this share of its errors.
RECALL = 0.7
# Each of the last epochs has steps this many times those of the one before.
COOLING = 0.45
# The epochs at a weight, times the RMS error of the biases alone, are about this many.
WORK, FEWEST_EPOCHS, MOST_EPOCHS = 2.0, 3, 15


def can_glide(problem: Problem) -> bool:
    """Say whether the noise of long steps averages out, in the lines and in the held-out score."""
    return not problem.narrow and folds(problem.cells) == 1


class GlidingSGD(SGD):
    """Glides on the cells to `keep`, or cools on all of them."""

    pace = first_weight = 0.75
    # What is left of a larger start would stay in the factors as noise.
    first_size = 0.03

    def __init__(self, problem: Problem, form: Form, keep: Mask | None, **options: Any) -> None:
        super().__init__(problem, form, keep, **options)
        self.steps_per_weight, self.cools = MOST_EPOCHS, keep is None

    def start(self) -> Point:  # noqa: D102
        return super().start() | {"haste": math.inf, "epochs": FEWEST_EPOCHS}

    def resume(self, point: Point, alpha: float) -> None:
        """Plan the epochs at this weight. Once formed, components are kept alive by the noise."""
        if point["haste"] > 1 and point["epoch"] and not self.cools:
            self._nudge(point, alpha)
        point["end"] = point["epoch"] + point["epochs"]

    def step(self, point: Point, alpha: float) -> float:  # noqa: D102
        for name in SIDES:
            point[f"{name} errors"] *= RECALL
        if point["haste"] > 1:
            # Small factors make little noise, and need long steps to form before the weight is
            # gone. The less that the biases leave for them to explain, the slower they move.
            point["haste"] = math.sqrt(FORMED * point["error"] / max(self._size(point), 1e-12))
            epochs = WORK // math.sqrt(point["error"] + 1e-6)
            point["epochs"] = int(np.clip(epochs, FEWEST_EPOCHS, MOST_EPOCHS))
        return super().step(point, alpha)

    def _steps(self, point: Point, errors: Floats) -> tuple[Floats, Floats]:
        """The rate, which one large value can lower, is here only the most that is stable."""
        steps = LEARNING_RATE / np.sqrt(1 + self.damping * errors)
        if self.cools:
            cooled = max(FEWEST_EPOCHS + point["epoch"] - point["end"], 0)
            steps = np.minimum(steps, self.rate) * COOLING**cooled
            return steps, steps
        return np.minimum(max(point["haste"], 1) * steps, self.rate), np.minimum(steps, self.rate)

    def settled(self, point: Point, losses: list[float], tol: float) -> bool:  # noqa: D102
        return bool(point["epoch"] >= point["end"])

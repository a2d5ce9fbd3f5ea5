"""Lowering a penalty's weight in warm-started steps, and choosing where to stop.

A large weight keeps only the strongest components, which makes the problem easy. Each smaller one
starts from the last solution, so the path avoids the poor minima of a cold start and passes every
candidate weight on the way.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from ivmf import _core
from ivmf._runtime.iteration import Improving, iterate
from ivmf._typing import Floats, Mask
from ivmf.completion.choices.candidates import FOLDS
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Problem
from ivmf.completion.least_squares import Point, Solver

# On the way to a given weight, each is this many times smaller than the last. None is scored,
# so each is left at a gain that is SLACK times as large as in a search.
STRIDE, SLACK = 3, 5
# An RMS residual under this, in standard deviations, means that the data have no noise.
NOISELESS = 1e-3

# Makes a solver for the cells where the mask is true, or for all.
MakeSolver: TypeAlias = Callable[[Mask | None], Solver]


@dataclass(kw_only=True)
class Descent(Improving):
    """A walk down the path."""

    alpha: float
    points: list[Point]
    weight_began: int = 0


@dataclass(kw_only=True)
class Search(Descent):
    """A walk that is scored, after each weight, by the mean squared distance of held-out cells."""

    scores: list[float] = field(default_factory=list)
    best_score: float = np.inf
    best_alpha: float
    best_point: Point
    stalled: int = 0


def _suppresses(solver: Solver, walk: Search, noise: float, gain: float) -> bool:
    """Say whether the weight may hold back components, of which the score then says nothing.

    `noise` is the norm that the errors would have as noise. Above that, nothing is overfitted.
    """
    if not noise / 10 < walk.alpha <= noise:
        return walk.alpha > noise
    return abs(gain) < 1e-3 or not solver.formed(walk.points[0])


@dataclass(frozen=True)
class Path:
    """The settings that the walks of one fit share."""

    problem: Problem
    max_iter: int
    tol: float
    held_folds: int
    yardstick: Floats | None = None  # By column, what converts a distance to the units of scores.

    @property
    def cells(self) -> Cells:
        """The problem's cells."""
        return self.problem.cells

    @property
    def top(self) -> float:
        """The first weight. A larger one would only remove signal."""
        return self.cells.noise_norm()

    @property
    def bottom(self) -> float:
        """The weight whose shrinkage is lost in the tolerance."""
        return self.top * float(np.clip(0.1 * self.tol, 1e-12, 1e-3))

    def squared_distance(self, solver: Solver, point: Point, cells: Cells) -> float:
        """Return the sum of the squared distances of `cells` from the solver's values."""
        errors = solver.errors(point)

        def squares(part: Cells) -> Any:
            weights = 1 if self.yardstick is None else self.yardstick[part.cols]
            return np.square(errors(part) * weights).sum()

        return float(cells.total(squares))

    def _step(self, solvers: list[Solver], walk: Descent, tol: float) -> bool:
        """Take one step with every solver, and say whether they have settled at this weight."""
        pairs = list(zip(solvers, walk.points, strict=True))
        if walk.iteration == walk.weight_began:
            for solver, point in pairs:
                solver.resume(point, walk.alpha)
        walk.losses.append(sum(solver.step(point, walk.alpha) for solver, point in pairs))
        losses = walk.losses[walk.weight_began :]
        return all(solver.settled(point, losses, tol) for solver, point in pairs)

    def _pass_weight(self, solvers: list[Solver], walk: Descent, slack: float = 1) -> bool:
        """Take one step, and say whether it is time for the next weight."""
        settled = self._step(solvers, walk, slack * solvers[0].path_tol)
        if solvers[0].keeps_pace and walk.iteration == walk.weight_began > 0:
            settled = 2 * walk.losses[-1] < walk.losses[-2]
        allowed = min(solvers[0].steps_per_weight, self.max_iter // 5)
        if settled or walk.iteration + 1 - walk.weight_began >= allowed:
            walk.weight_began = walk.iteration + 1
        return walk.weight_began > walk.iteration

    def descend(self, name: str, solver: Solver, point: Point, top: float, alpha: float) -> Descent:
        """Lower the weight from `top` to `alpha`, and converge there."""
        walk, least = Descent(alpha=max(top, alpha), points=[point]), max(alpha, self.bottom)
        for _ in iterate(name, walk, self.max_iter, verbose=self.problem.verbose):
            if walk.alpha == alpha:
                walk.converged = self._step([solver], walk, self.tol)
            elif self._pass_weight([solver], walk, SLACK):
                walk.alpha /= STRIDE
                if walk.alpha <= least or 2 * walk.iteration > self.max_iter:
                    walk.alpha = alpha
        return walk

    def fit_exactly(self, solver: Solver) -> Descent | None:
        """Lower the weight to nearly nothing. Return the walk if it ends through every cell."""
        walk = self.descend(
            "trying an exact fit", solver, solver.start(), self.top, self.bottom / 100
        )
        squares = self.squared_distance(solver, walk.points[0], self.cells)
        return walk if squares < NOISELESS**2 * self.cells.size else None

    def search(self, name: str, make: MakeSolver, top: float, bottom: float) -> Search:
        """Lower the weight from `top` toward `bottom` until held-out cells stop gaining."""
        folds = _core.assign_folds(
            self.cells.rows, self.cells.cols, FOLDS, self.problem.seed, self.problem.threads
        )
        parts = ((fold, self.cells[np.flatnonzero(folds == fold)]) for fold in range(FOLDS))
        held = dict(islice(((fold, part) for fold, part in parts if part.size), self.held_folds))
        solvers, n_held = [make(folds != fold) for fold in held], sum(c.size for c in held.values())
        points = [solver.start() for solver in solvers]
        first = top * solvers[0].first_weight
        walk = Search(alpha=first, points=points, best_alpha=first, best_point=points[0])
        for step in iterate(name, walk, self.max_iter, verbose=self.problem.verbose):
            if not self._pass_weight(solvers, walk) and step + 1 < self.max_iter:
                continue
            trials = zip(solvers, walk.points, held.values(), strict=True)
            squares = sum(self.squared_distance(*trial) for trial in trials)
            score = squares / n_held
            walk.scores.append(score)
            gain = 1 - score / walk.best_score
            gaining = gain > 1e-3 and gain * np.sqrt(score) > self.tol / 10
            suppressed = not gaining and walk.alpha > bottom
            suppressed = suppressed and _suppresses(
                solvers[0], walk, top * min(score, 1) ** 0.5, gain
            )
            walk.stalled = 0 if gaining else walk.stalled + (not suppressed)
            if gain > 0:
                walk.best_score, walk.best_alpha = score, walk.alpha
                walk.best_point = deepcopy(walk.points[0])
            turned = len(held) == 1 and not suppressed and -gain > solvers[0].turning
            walk.converged = turned or walk.stalled >= solvers[0].patience or score <= self.tol**2
            # An error that falls with the weight is all shrinkage, so larger strides lose nothing.
            stride = 0.4 if 0.35 * solvers[0].pace < gain < 1 else 0.7
            walk.alpha = max(bottom, walk.alpha * stride ** solvers[0].pace)
        return walk

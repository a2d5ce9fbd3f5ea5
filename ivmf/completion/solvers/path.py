"""Lowering a penalty's weight in warm-started steps, and choosing where to stop.

A large weight keeps only the strongest components, which makes the problem easy. Each smaller one
starts from the last solution, so the path avoids the poor minima of a cold start and passes every
candidate weight on the way.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from ivmf import _core
from ivmf._runtime import communicator
from ivmf._runtime.iteration import Improving, iterate
from ivmf._typing import Floats, Mask
from ivmf.completion.homes import Homes
from ivmf.completion.values.cells import Cells
from ivmf.completion.values.factors import product
from ivmf.completion.values.problem import Problem
from ivmf.completion.values.transform import Transform

# A solver's iterate: the arrays and numbers that one step hands to the next.
Point: TypeAlias = dict[str, Any]

# A tenth of the cells is held out. Small problems repeat that with up to five different tenths.
HANDS, MOST_FOLDS, ENOUGH_HELD_OUT = 10, 5, 1500
# On the way to a given weight, each is this many times smaller than the last. None is scored,
# so each is left at a gain that is SLACK times as large as in a search.
STRIDE, SLACK = 3, 5
# An objective that falls to zero gains a large share in every step, so it counts as this much more.
NEGLIGIBLE = 1e-12


def folds(cells: Cells) -> int:
    """Return how many sets of these cells are held out in turn."""
    return min(MOST_FOLDS, 1 + ENOUGH_HELD_OUT * HANDS // int(cells.total(len)))


class Form(NamedTuple):
    """The terms of a model: its rank, and whether the rows and the columns have biases."""

    rank: int
    row_biases: bool = False
    col_biases: bool = False

    def parameters(self, shape: tuple[int, int]) -> int:
        """Count the degrees of freedom that such a model has in a matrix of this shape."""
        rank, (n, m) = min(self.rank, *shape), shape
        rows, cols = n - self.col_biases - rank, m - self.row_biases - rank
        return n * m - max(rows, 0) * max(cols, 0)


class Solver:
    """Minimises half the squared distance to some cells, plus `alpha` times a penalty.

    It holds what follows from the cells and the settings. All that changes is in the `Point`. It
    fits the cells where `keep` is true, or all. A subclass may take options, in the data's units.
    """

    # Whether the penalty is that of the factors, which have a given rank and may have biases.
    # Otherwise it is the matrix's own, and finds the rank.
    factored: ClassVar[bool] = True
    # Whether a given weight is best reached from a larger one.
    anneals: ClassVar[bool] = True
    # Whether the weight matters at all.
    weighted: ClassVar[bool] = True
    # Whether both ends of a range are data.
    spreads = False
    # On the path, a weight is left after this many steps, or once a step gains less than this.
    steps_per_weight: int = 10
    path_tol: ClassVar[float] = 1e-2
    # Whether a step that halves the objective shows that the iterate has kept up with the weight.
    keeps_pace: ClassVar[bool] = False
    # A search starts at this share of the usual weight, and takes this share of the usual stride.
    first_weight: ClassVar[float] = 1
    pace: ClassVar[float] = 1
    # A search ends after this many weights in a row that do nothing for the held-out cells.
    patience: ClassVar[int] = 3
    # Or, if those are many, at a weight that raises their loss by this share.
    turning: ClassVar[float] = np.inf

    def __init__(self, problem: Problem, form: Form, keep: Mask | None) -> None:
        self.form, self.seed, self.threads = form, problem.seed, problem.threads
        self.homes = Homes.alone(problem.cells.shape)

    @property
    def rank(self) -> int:
        """The rank, or the most that is allowed."""
        return self.form.rank

    def start(self) -> Point:
        """Return the first iterate."""
        raise NotImplementedError

    def resume(self, point: Point, alpha: float) -> None:
        """Prepare `point`, which may come from other cells or another weight, for `step`."""

    def step(self, point: Point, alpha: float) -> float:
        """Improve `point` in place, and return the objective."""
        raise NotImplementedError

    def settled(self, point: Point, losses: list[float], tol: float) -> bool:
        """Say whether the steps at this weight, which gave `losses`, have converged."""
        return len(losses) > 1 and abs(losses[-2] - losses[-1]) <= tol * (losses[-1] + NEGLIGIBLE)

    def formed(self, point: Point) -> bool:
        """Say whether the components have grown enough for held-out cells to judge them."""
        return True

    def factors(self, point: Point) -> tuple[Floats, Floats]:
        """Return this rank's row and column factors, in float64, with a last column of biases."""
        return point["rows"], point["cols"]

    def ridge(self, alpha: float) -> float:
        """Return the weight of the ridge under which a new row is fitted like the others."""
        return alpha

    def details(self, walk: "Descent", transform: Transform) -> dict[str, Any]:
        """Return the fitted attributes that depend on the penalty, in the data's units."""
        with np.errstate(over="ignore"):
            losses = np.array(walk.losses) * transform.unit * transform.unit
        return {"alpha_": walk.alpha * transform.unit, "alpha_clip_": 0.0, "loss_history_": losses}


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
        """Return the sum, over all ranks, of the squared distance of `cells`, which are at home."""
        p, q = map(np.ascontiguousarray, solver.factors(point))

        def squares(part: Cells) -> Any:
            local = solver.homes.local(part)
            values = product(p, q, local.rows, local.cols, solver.threads)
            weights = 1 if self.yardstick is None else self.yardstick[part.cols]
            return np.square(part.distances(values) * weights).sum()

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

    def search(self, name: str, make: MakeSolver, top: float, bottom: float) -> Search:
        """Lower the weight from `top` toward `bottom` until held-out cells stop gaining."""
        hands = _core.deal(self.cells.rows, self.cells.cols, HANDS, self.problem.seed)
        sizes = communicator.current().sum(
            np.array([np.count_nonzero(hands == h) for h in range(HANDS)])
        )
        tried = np.flatnonzero(sizes)[: folds(self.cells)].tolist()
        solvers = [make(hands != fold) for fold in tried]
        held = [
            solver.homes.bring(self.cells[np.flatnonzero(hands == fold)])[0]
            for solver, fold in zip(solvers, tried, strict=True)
        ]
        points = [solver.start() for solver in solvers]
        first = top * solvers[0].first_weight
        walk = Search(alpha=first, points=points, best_alpha=first, best_point=points[0])
        for step in iterate(name, walk, self.max_iter, verbose=self.problem.verbose):
            if not self._pass_weight(solvers, walk) and step + 1 < self.max_iter:
                continue
            trials = zip(solvers, walk.points, held, strict=True)
            squares = sum(self.squared_distance(*trial) for trial in trials)
            score = float(squares / sizes[tried].sum())
            walk.scores.append(score)
            gain = 1 - score / walk.best_score
            gaining = gain > 1e-3 and gain * np.sqrt(score) > self.tol / 10
            blank = not gaining and walk.alpha > bottom
            blank = blank and _suppresses(solvers[0], walk, top * min(score, 1) ** 0.5, gain)
            walk.stalled = 0 if gaining else walk.stalled + (not blank)
            if gain > 0:
                walk.best_score, walk.best_alpha = score, walk.alpha
                walk.best_point = deepcopy(walk.points[0])
            turned = len(tried) == 1 and not blank and -gain > solvers[0].turning
            walk.converged = turned or walk.stalled >= solvers[0].patience or score <= self.tol**2
            # An error that falls with the weight is all shrinkage, so larger strides lose nothing.
            stride = 0.4 if 0.35 * solvers[0].pace < gain < 1 else 0.7
            walk.alpha = max(bottom, walk.alpha * stride ** solvers[0].pace)
        return walk

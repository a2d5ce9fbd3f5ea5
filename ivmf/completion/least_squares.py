"""Penalised least squares on intervals: what its solvers share, and alternating least squares.

The other solvers are in penalised/. This one also serves the trial fits of choices/. Its row solves
are in cpp/algorithms/als.cpp.
"""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from ivmf import _core
from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Problem
from ivmf.completion.data.distributed import Partition
from ivmf.completion.subspace import qr

# A solver's iterate: the arrays and numbers that one step hands to the next.
Point: TypeAlias = dict[str, Any]

SIDES = "rows", "cols"
# A bias is penalised this much less than a factor's entry: its prior is twice as wide.
BIAS_WEIGHT = 0.25
# An objective that falls to zero gains a large share in every step, so it counts as this much more.
NEGLIGIBLE = 1e-12
# At a new weight, each component gets a singular value of at least this share of the weight.
REVIVAL = 1e-2
RELAXATION, NEWTON_STEPS = 1.3, 2


def ridges(alpha: float, rank: int) -> Floats:
    """Return the penalty's weight on each entry of a line."""
    return np.append(np.full(rank, alpha), BIAS_WEIGHT * alpha)


def product(p: Floats, q: Floats, rows: Integers, cols: Integers, threads: int) -> Floats:
    """Return ``p·q`` plus both biases, which are the factors' last columns, at each place."""
    return _core.predict(np.ascontiguousarray(p), np.ascontiguousarray(q), rows, cols, threads)


class Form(NamedTuple):
    """The terms of a model: its rank, and whether the rows and the columns have biases."""

    rank: int
    row_biases: bool = False
    col_biases: bool = False

    def __str__(self) -> str:
        if self.col_biases and not self.row_biases:
            return f"rank {self.rank} with column biases"
        return f"rank {self.rank} {'with' if self.row_biases else 'without'} biases"

    def parameters(self, shape: tuple[int, int]) -> int:
        """Count the degrees of freedom that such a model has in a matrix of this shape."""
        rank, (n, m) = min(self.rank, *shape), shape
        rows, cols = n - self.col_biases - rank, m - self.row_biases - rank
        return n * m - max(rows, 0) * max(cols, 0)


class Solver:
    """Minimises half the squared distance to some cells, plus `alpha` times a penalty.

    It holds what follows from the cells and the settings. All that changes is in the `Point`. It
    fits the cells where `keep` is true, or all.
    """

    # Whether a given weight is best reached from a larger one.
    warm_starts: ClassVar[bool] = True
    # Whether the weight matters at all.
    weighted: ClassVar[bool] = True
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
        self.partition = problem.partition

    @property
    def rank(self) -> int:
        """The rank, or the most that is allowed."""
        return self.form.rank

    def start(self) -> Point:
        """Return the first iterate."""
        raise NotImplementedError

    def start_at(self, p: Floats, q: Floats, cells: Cells) -> Point | None:
        """Return the iterate that has these `factors`, or None if they do not make one."""
        return None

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
        """Return the row and the column factors, in float64, with a last column of biases."""
        return point["rows"], point["cols"]

    def clip_weight(self, alpha: float) -> float:
        """Return the weight of the clipped matrix's norm, if the penalty has one."""
        return 0.0

    def column_radii(self, point: Point) -> Floats:
        """Return what the upper end adds to the column factor, if the ends are fitted apart."""
        return np.zeros_like(self.factors(point)[1])

    def predict(self, factors: tuple[Floats, Floats], cells: Cells) -> Floats:
        """Return the values that `factors` give these cells."""
        local = self.partition.local(cells)
        return product(*factors, local.rows, local.cols, self.threads)

    def errors(self, point: Point) -> Callable[[Cells], Floats]:
        """Return a function that gives the residuals of any cells, whose squares are their loss."""
        p, q = map(np.ascontiguousarray, self.factors(point))
        return lambda cells: cells.distances(self.predict((p, q), cells))


def carry_mean(p: Floats, q: Floats, mean: float) -> None:
    """Start the first component at the data's mean, which a model without biases must fit too."""
    p[:, 0] += np.sqrt(abs(mean))
    q[:, 0] += np.sign(mean) * np.sqrt(abs(mean))


def balance(p: Floats, q: Floats, least: float, partition: Partition) -> None:
    """Rewrite ``p @ q.T``, in place, as ``(U √S)(V √S)ᵀ``: the pair with the least penalty.

    Singular values under `least` are raised to it.
    """
    (left, r_left), (right, r_right) = (
        qr(p, partition.over_lines(0)),
        qr(q, partition.over_lines(1)),
    )
    u, s, vt = np.linalg.svd(r_left @ r_right.T, full_matrices=False)
    root = np.sqrt(np.maximum(s, least))
    p[:, len(s) :] = q[:, len(s) :] = 0
    p[:, : len(s)], q[:, : len(s)] = left @ (u * root), right @ (vt.T * root)


def _solved(counts: Integers, span: slice) -> Mask:
    """Choose the lines of a span to solve for: all, unless so many are empty as to cost time."""
    return (counts[span] > 0) | (4 * np.count_nonzero(counts) > 3 * len(counts))


class ALS(Solver):
    """Minimises ``½ Σ distance² + ½ alpha (‖P‖² + ‖Q‖²)``. No step raises that."""

    keeps_pace = True

    def __init__(self, problem: Problem, form: Form, keep: Mask | None) -> None:
        super().__init__(problem, form, keep)
        cells = problem.cells
        self.solved = [_solved(cells.count(axis), self.partition.span(axis)) for axis in (0, 1)]
        own = self.partition.local(cells).renumbered(*self.solved)
        self.lines = [own.lines(axis, self.threads, keep) for axis in (0, 1)]
        self.biases = {"rows": form.row_biases, "cols": form.col_biases}
        # The columns' biases are drawn toward the overall mean, and all else toward zero.
        self.mean = cells.mean()
        self.bias_means = {"rows": 0.0, "cols": self.mean if form.col_biases else 0.0}

    def _means(self, name: str) -> Floats:
        return np.append(np.zeros(self.rank), self.bias_means[name])

    def start(self) -> Point:  # noqa: D102
        random = np.random.default_rng(self.seed)
        point = {}
        for axis, name in enumerate(SIDES):
            lines = self.partition.draw(axis, lambda size: random.normal(0, 0.1, (size, self.rank)))
            lines = lines[self.solved[axis]]
            point[name] = np.column_stack([lines, np.full(len(lines), self.bias_means[name])])
        if not self.form.col_biases:
            carry_mean(point["rows"], point["cols"], self.mean)
        return point

    def start_at(self, p: Floats, q: Floats, cells: Cells) -> Point:  # noqa: D102
        return {"rows": p[self.solved[0]], "cols": q[self.solved[1]]}

    def resume(self, point: Point, alpha: float) -> None:
        """Keep alive the components that a larger weight suppressed: zero is a saddle point."""
        balance(point["rows"][:, :-1], point["cols"][:, :-1], REVIVAL * alpha, self.partition)

    def step(self, point: Point, alpha: float) -> float:  # noqa: D102
        weights = ridges(alpha, self.rank)
        for axis, name in enumerate(SIDES):
            problem = point[SIDES[1 - axis]], self.biases[name], weights, self._means(name)
            settings = RELAXATION, NEWTON_STEPS, self.threads, self.partition.sharing(axis)
            objectives = _core.solve_lines(self.lines[axis], point[name], *problem, *settings)
        row_penalty = np.einsum("ij,ij->j", point["rows"], point["rows"]) @ weights / 2
        rows, cols = map(self.partition.over_lines, (0, 1))
        return float(cols.sum(objectives.sum()) + rows.sum(row_penalty))

    def factors(self, point: Point) -> tuple[Floats, Floats]:  # noqa: D102
        def whole(name: str, solved: Mask) -> Floats:
            lines: Floats = point[name]
            if not solved.all():
                lines = np.tile(self._means(name), (len(solved), 1))
                lines[solved] = point[name]
            return lines

        return whole("rows", self.solved[0]), whole("cols", self.solved[1])

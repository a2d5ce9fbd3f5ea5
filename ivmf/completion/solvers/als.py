"""Fro-CMC by alternating least squares. The row solves are in cpp/algorithms/als.cpp."""

import numpy as np

from ivmf import _core
from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.homes import Homes
from ivmf.completion.solvers.path import Form, Point, Solver
from ivmf.completion.values.factors import ridges
from ivmf.completion.values.problem import Problem
from ivmf.completion.values.subspace import qr

# At a new weight, each component gets a singular value of at least this share of the weight.
REVIVAL = 1e-2
RELAXATION = 1.3
NEWTON_STEPS = 2
SIDES = "rows", "cols"


def carry_mean(p: Floats, q: Floats, mean: float) -> None:
    """Start the first component at the data's mean, which a model without biases must fit too."""
    p[:, 0] += np.sqrt(abs(mean))
    q[:, 0] += np.sign(mean) * np.sqrt(abs(mean))


def balance(p: Floats, q: Floats, least: float, homes: Homes) -> None:
    """Rewrite ``p @ q.T``, in place, as ``(U √S)(V √S)ᵀ``: the pair with the least penalty.

    Singular values under `least` are raised to it.
    """
    (left, r_left), (right, r_right) = qr(p, homes.over_lines(0)), qr(q, homes.over_lines(1))
    u, s, vt = np.linalg.svd(r_left @ r_right.T, full_matrices=False)
    root = np.sqrt(np.maximum(s, least))
    p[:, len(s) :] = q[:, len(s) :] = 0
    p[:, : len(s)], q[:, : len(s)] = left @ (u * root), right @ (vt.T * root)


def _solved(counts: Integers, span: slice) -> Mask:
    """Choose the lines of this rank to solve for: all, unless so many are empty as to cost time."""
    return (counts[span] > 0) | (4 * np.count_nonzero(counts) > 3 * len(counts))


class ALS(Solver):
    """Minimises ``½ Σ distance² + ½ alpha (‖P‖² + ‖Q‖²)``. No step raises that."""

    keeps_pace = True

    def __init__(self, problem: Problem, form: Form, keep: Mask | None) -> None:
        super().__init__(problem, form, keep)
        cells = problem.cells
        self.homes = Homes.of(cells)
        self.solved = [_solved(cells.count(axis), self.homes.span(axis)) for axis in (0, 1)]
        own, keep = self.homes.bring(cells, keep)
        self.lines = self.homes.local(own).renumbered(*self.solved).both_lines(self.threads, keep)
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
            lines = self.homes.draw(axis, lambda size: random.normal(0, 0.1, (size, self.rank)))
            lines = lines[self.solved[axis]]
            point[name] = np.column_stack([lines, np.full(len(lines), self.bias_means[name])])
        if not self.form.col_biases:
            carry_mean(point["rows"], point["cols"], self.mean)
        return point

    def resume(self, point: Point, alpha: float) -> None:
        """Keep alive the components that a larger weight suppressed: zero is a saddle point."""
        balance(point["rows"][:, :-1], point["cols"][:, :-1], REVIVAL * alpha, self.homes)

    def step(self, point: Point, alpha: float) -> float:  # noqa: D102
        weights = ridges(alpha, self.rank)
        for axis, name in enumerate(SIDES):
            problem = point[SIDES[1 - axis]], self.biases[name], weights, self._means(name)
            settings = RELAXATION, NEWTON_STEPS, self.threads, self.homes.sharing(axis)
            objectives = _core.solve_lines(self.lines[axis], point[name], *problem, *settings)
        row_penalty = np.einsum("ij,ij->j", point["rows"], point["rows"]) @ weights / 2
        rows, cols = map(self.homes.over_lines, (0, 1))
        return float(cols.sum(objectives.sum()) + rows.sum(row_penalty))

    def factors(self, point: Point) -> tuple[Floats, Floats]:  # noqa: D102
        def whole(name: str, solved: Mask) -> Floats:
            lines: Floats = point[name]
            if not solved.all():
                lines = np.tile(self._means(name), (len(solved), 1))
                lines[solved] = point[name]
            return lines

        return whole("rows", self.solved[0]), whole("cols", self.solved[1])

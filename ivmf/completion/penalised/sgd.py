"""PMF, I-PMF, AI-PMF and the squared hinge by SGD. The epochs are in cpp/algorithms/sgd.cpp."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from ivmf import _core
from ivmf._runtime.advice import worded
from ivmf._typing import Floats, Mask
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Problem
from ivmf.completion.least_squares import (
    BIAS_WEIGHT,
    REVIVAL,
    SIDES,
    Form,
    Point,
    Solver,
    carry_mean,
)
from ivmf.completion.penalised.sgd_grid import Grid
from ivmf.linalg import align

# The columns of a factor's table of lines: SgdLine in cpp/kernels/table.h.
BIAS, SQUARED_ERROR, KEEP, STEP, BIAS_KEEP, BIAS_STEP = range(6)

LEARNING_RATE = 0.1
# A step is stable while it is under 1 / ‖q‖², and ‖q‖² grows to about the largest value. Up to
# this value, steps need no cap, which costs a fifth of an epoch's time.
SAFE = 4.0
# A line's step has halved once its squared errors add up to three times this.
MEMORY = 12.0
# A bias has the regressor 1, which is large beside a factor's entries.
BIAS_RATE = 0.3
# At a new weight, a line remembers this share of its errors.
RESTART = 0.5
# A line settles at a weight in about this many steps.
STEPS_OF_LINE = 600
# Factors whose `_size` is under this share of the mean squared error still hardly count.
FORMED = 0.03
# Given factors count as having run for so many epochs, with the errors of so many cells.
REMEMBERED_EPOCHS, SAMPLED_CELLS = 3, 2000


def cache_aligned(rows: Floats) -> Floats:
    """Return a copy that starts on a cache line, so that no vector straddles two."""
    spare = np.empty(rows.size + 16, np.float32)
    copy = spare[-spare.ctypes.data % 64 // 4 :][: rows.size].reshape(rows.shape)
    copy[:] = rows
    return copy


def _mean_radii(cells: Cells) -> Floats:
    """Return the mean half-width in each column or, where it has no cell, in all."""
    m, counts = cells.shape[1], cells.count(1)
    sums = cells.total(lambda part: np.bincount(part.cols, (part.hi - part.lo) / 2, m))
    overall = sums.sum() / max(counts.sum(), 1)
    radii: Floats = np.where(counts > 0, sums / np.maximum(counts, 1), overall)
    return radii.astype(np.float32)  # which hides the order of the processes' sums


class SGD(Solver):
    """Minimises the objective of `ALS` or, if `both_ends` are data, that of I-PMF, in float32.

    I-PMF has one ``Q`` for each end, and its objective is the mean of the two ends' objectives.
    """

    turning = 2e-3
    path_tol = 1e-3
    warm_starts = False
    # The length of a line at the start, at rank 1.
    first_size: ClassVar[float] = 0.1

    def __init__(
        self,
        problem: Problem,
        form: Form,
        keep: Mask | None,
        *,
        learning_rate: float | Literal["auto"],
        adaptive: bool,
        both_ends: bool = False,
        aligned: bool = False,
    ) -> None:
        super().__init__(problem, form, keep)
        cells = problem.cells
        both_ends = both_ends and not cells.all_exact()
        self.ends, self.aligned = 1 + both_ends, aligned and both_ends
        self.biases = {"rows": form.row_biases, "cols": form.col_biases}
        mean = cells.mean()
        self.centre, self.offset = (mean, 0.0) if form.col_biases else (0.0, mean)
        # Within an epoch, a line takes a step for each of its cells.
        self.steps_per_weight = int(np.clip(STEPS_OF_LINE * sum(cells.shape) / cells.size, 8, 15))
        self.damping = adaptive * (1 + abs(self.offset)) ** 2 / MEMORY
        # Like the mean, a column's usual width is taken out first, so that no penalty shrinks it.
        self.radii: Floats = np.zeros(cells.shape[1])
        if both_ends and form.col_biases:
            self.radii = _mean_radii(cells if keep is None else cells[keep])
            own = self.radii[cells.cols]
            problem = replace(problem, cells=replace(cells, lo=cells.lo + own, hi=cells.hi - own))
        self.grid = Grid(problem, keep, self.centre, self.ends)
        self.counts = dict(zip(SIDES, self.grid.counts, strict=True))
        self.n_cells = int(self.counts["cols"].sum()) // self.ends
        # A rate low enough for the largest values would slow all other cells, so steps are capped.
        # A range's ends can lie at any distance from the midpoints, which set the scale.
        self.capped = learning_rate == "auto" and (both_ends or cells.largest(self.centre) > SAFE)
        self.rate = LEARNING_RATE if learning_rate == "auto" else learning_rate

    def _normals(self, name: str, random: np.random.Generator) -> Floats:
        """Draw this process's lines of a factor."""
        lines = self.ends if name == "cols" else 1
        return self.partition.draw(
            SIDES.index(name),
            lambda size: random.standard_normal((lines * size, self.rank), np.float32),
        )

    def _at_zero(self) -> Point:
        width = -(-self.rank // _core.sgd_padding) * _core.sgd_padding
        point: Point = {"epoch": 0, "error": 1.0}
        for name, counts in self.counts.items():
            point[name] = np.zeros((len(counts), width), np.float32)
            point[f"{name} lines"] = np.zeros((len(counts), 6), np.float32)
            point[f"{name} errors"] = np.zeros(len(counts), np.float32)
        return point

    def start(self) -> Point:  # noqa: D102
        random, point = np.random.default_rng(self.seed), self._at_zero()
        for name in SIDES:
            point[name][:, : self.rank] = self._normals(name, random)
            point[name] *= self.first_size * self.rank**-0.25
        carry_mean(point["rows"], point["cols"], self.offset)
        return point

    def start_at(self, p: Floats, q: Floats, cells: Cells) -> Point | None:
        """Each line remembers the errors of a few epochs, so its steps are short."""
        if self.ends > 1:  # The factors are the mean of the ends'.
            return None
        some = cells[np.arange(0, len(cells), 1 + len(cells) // SAMPLED_CELLS)]
        error = float(np.mean(some.distances(self.predict((p, q), some)) ** 2))
        point = self._at_zero()
        point["error"] = min(error, 1)
        for name, factor, centre in zip(SIDES, (p, q), (0, self.centre), strict=True):
            point[name][:, : self.rank] = factor[:, :-1]
            point[f"{name} lines"][:, BIAS] = factor[:, -1] - centre
            point[f"{name} errors"] += REMEMBERED_EPOCHS * error * self.counts[name]
        return point

    def resume(self, point: Point, alpha: float) -> None:
        """At a new weight, lengthen the steps again."""
        if point.setdefault("alpha", alpha) == alpha:
            return
        point["alpha"] = alpha
        for name in SIDES:
            point[f"{name} errors"] *= RESTART
        self._nudge(point, alpha)

    def _nudge(self, point: Point, alpha: float) -> None:
        """Move suppressed components off the saddle at zero."""
        random = np.random.default_rng([self.seed, point["epoch"]])
        for name, size in zip(SIDES, (self.partition.shape[0], len(point["cols"])), strict=True):
            nudge = np.sqrt(REVIVAL * alpha / size)
            point[name][:, : self.rank] += nudge * self._normals(name, random)

    def _steps(self, point: Point, errors: Floats) -> tuple[Floats, Floats]:
        """Return the steps of lines that have had these `errors`, for factors and for biases."""
        steps = self.rate / np.sqrt(1 + self.damping * errors)
        return steps, steps

    def _size(self, point: Point) -> float:
        """Return the product of the two factors' variances, over the cells."""
        size = 1.0
        for axis, (name, counts) in enumerate(self.counts.items()):
            lines = point[name]
            sums = np.append([counts.sum(), counts @ np.vecdot(lines, lines)], counts @ lines)
            sums = self.partition.over_lines(axis).sum(sums)
            means = sums[1:] / max(sums[0], 1)
            size *= means[0] - means[1:] @ means[1:]
        return float(np.float32(size))  # which hides the order of the processes' sums

    def formed(self, point: Point) -> bool:  # noqa: D102
        return bool(self._size(point) >= FORMED * point["error"])

    def step(self, point: Point, alpha: float) -> float:  # noqa: D102
        if self.aligned and point["epoch"]:
            lower, upper = (point["cols"][end::2, : self.rank] for end in (0, 1))
            order, signs = align(lower, upper)
            lower[:] = lower[:, order] * signs
        for name, counts in self.counts.items():
            if point[name].ctypes.data % 64:
                point[name] = cache_aligned(point[name])
            lines = point[f"{name} lines"]
            point[f"{name} errors"] += lines[:, SQUARED_ERROR]
            step, bias_step = self._steps(point, point[f"{name} errors"])
            decay = np.float32(alpha) / np.maximum(counts, 1, dtype=np.float32)
            lines[:, KEEP] = 1 / (1 + step * decay)  # Implicit, so never past zero.
            lines[:, STEP] = step * lines[:, KEEP]
            lines[:, BIAS_STEP] = self.biases[name] * BIAS_RATE * bias_step * lines[:, KEEP]
            lines[:, BIAS_KEEP] = 1 - BIAS_WEIGHT * decay * lines[:, BIAS_STEP]
            lines[:, SQUARED_ERROR] = 0
        rows, cols = ((point[name], point[f"{name} lines"]) for name in SIDES)
        self.grid.run_epoch(rows, cols, self.seed + point["epoch"], capped=self.capped)
        point["epoch"] += 1
        with np.errstate(over="ignore", invalid="ignore"):
            errors = point["rows lines"][:, SQUARED_ERROR].sum(dtype=float)
            errors, rows_penalty = self.partition.over_lines(0).sum(
                np.array([errors, self._penalty(point, "rows")])
            )
            loss = (errors + alpha * (rows_penalty + self._penalty(point, "cols") / self.ends)) / 2
        if not np.isfinite(loss):
            what = f"SGD diverged in epoch {point['epoch']} with "
            rate = {"learning_rate": self.rate}
            raise ValueError(worded(what, rate, ": pass a smaller one"))
        # The mean squared error, up to that of the data. Rounding hides the order of the sums.
        point["error"] = float(np.float32(min(errors / max(self.n_cells, 1), 1)))
        return float(loss)

    def _penalty(self, point: Point, name: str) -> float:
        rows, biases = point[name], point[f"{name} lines"][:, BIAS]
        return float((np.vecdot(rows, rows) + BIAS_WEIGHT * biases**2).sum(dtype=float))

    def _column_ends(self, point: Point) -> Floats:
        """Return the column factors, of shape (columns, ends, rank + 1)."""
        cols = self._with_biases(point, "cols").reshape(-1, self.ends, self.rank + 1)
        cols[..., -1] += self.centre
        cols[:, 0, -1] -= self.radii
        cols[:, -1, -1] += self.radii
        return cols

    def _with_biases(self, point: Point, name: str) -> Floats:
        parts = point[name][:, : self.rank], point[f"{name} lines"][:, BIAS, None]
        return np.concatenate(parts, axis=1, dtype=float)

    def factors(self, point: Point) -> tuple[Floats, Floats]:  # noqa: D102
        return self._with_biases(point, "rows"), self._column_ends(point).mean(axis=1)

    def errors(self, point: Point) -> Callable[[Cells], Floats]:
        """Where both ends are data, a cell's error is the root mean square of theirs."""
        if self.ends == 1:
            return super().errors(point)
        rows = self._with_biases(point, "rows")
        lower, upper = np.ascontiguousarray(self._column_ends(point).swapaxes(0, 1))

        def of_both(cells: Cells) -> Floats:
            lo, hi = (self.predict((rows, cols), cells) for cols in (lower, upper))
            return np.hypot(cells.lo - lo, cells.hi - hi) / math.sqrt(2)

        return of_both

    def column_radii(self, point: Point) -> Floats:  # noqa: D102
        ends = self._column_ends(point)
        return (ends[:, -1] - ends[:, 0]) / 2

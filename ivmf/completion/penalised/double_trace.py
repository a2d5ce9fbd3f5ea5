"""DTr-CMC, which minimises ``½ Σ distance² + alpha ‖X‖_tr + weight ‖Clip(X)‖_tr``.

The objective is not convex, so a step can raise it, and the best iterate at a weight is the answer.
The authors' published results lie on the path of their subgradient method, and not at its end. ADMM
reaches the minimum, which that method only approaches.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from ivmf._runtime.threads import blas_threads
from ivmf._typing import Floats, Mask
from ivmf.completion.choices.transform import Transform
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Problem
from ivmf.completion.least_squares import Form, Point
from ivmf.completion.penalised.dense import Dense, multiply_out, shrink

# ADMM has settled once its best objective has stood for so many steps: the first if the copies
# agree with the estimate, and the second if they still swing around it, as they may for ever.
CALM_STEPS, SWINGING_STEPS = 20, 100
MOST_SUBGRADIENT_STEPS = 200


def _trace_norm(matrix: Floats) -> float:
    wide = matrix.T if matrix.shape[0] > matrix.shape[1] else matrix
    squares = np.linalg.eigvalsh(wide @ wide.T)
    return float(np.sqrt(squares[squares > 4 * np.finfo(float).eps * squares[-1]]).sum())


def _trace_norm_with_subgradient(matrix: Floats) -> tuple[float, Floats]:
    """Return the sum of the singular values, and ``U Vᵀ``."""
    if matrix.shape[0] > matrix.shape[1]:
        norm, subgradient = _trace_norm_with_subgradient(matrix.T)
        return norm, subgradient.T
    squares, u = np.linalg.eigh(matrix @ matrix.T)
    is_resolved = squares > len(squares) * np.finfo(float).eps * squares[-1]
    u, s = u[:, is_resolved], np.sqrt(squares[is_resolved])
    return float(s.sum()), u @ ((u / s).T @ matrix)


class DoubleTrace(Dense):
    """ADMM, which shrinks a copy of the estimate for each norm and then reconciles the copies."""

    steps_per_weight = 25
    patience = 2
    penalty = "double_trace"

    def __init__(
        self,
        problem: Problem,
        form: Form,
        keep: Mask | None,
        *,
        limits: Callable[[], Cells],
        transform: Transform,
        weight: float | Literal["auto"],
    ) -> None:
        """`limits` gives every cell, row by row, as the range from its floor to its ceiling."""
        super().__init__(problem, form, keep)
        ends = transform.standardize(limits())
        self.floor, self.ceiling = ends.lo.reshape(ends.shape), ends.hi.reshape(ends.shape)
        self.weight = None if weight == "auto" else weight / transform.typical_spread

    def clip_weight(self, alpha: float) -> float:  # noqa: D102
        return alpha if self.weight is None else self.weight

    def resume(self, point: Point, alpha: float) -> None:
        """Forget the best iterate, which was best for another objective."""
        point["best"] = np.inf

    def _clip(self, matrix: Floats) -> Floats:
        return np.clip(matrix, self.floor, self.ceiling)

    def _loss(self, matrix: Floats) -> float:
        return float(np.square(self.cells.distances(matrix.take(self.known))).sum() / 2)

    def start(self) -> Point:  # noqa: D102
        return super().start() | {"clip multiplier": np.zeros(self.cells.shape), "boost": 1.0}

    def _reconcile(self, whole: Floats, clipped: Floats, stiffness: float) -> Floats:
        """Minimise ``distance² + stiffness ((x - whole)² + (Clip(x) - clipped)²)`` in each cell.

        That is convex between the limits and beyond each, so the better of two minima is the least.
        """
        between: Floats = (whole + clipped) / 2
        beyond = whole.copy()
        for x, resistance in ((between, 2 * stiffness), (beyond, stiffness)):
            values = x.take(self.known)
            x.put(self.known, values + self.cells.distances(values) / (1 + resistance))
        between = self._clip(between)

        def cost(x: Floats) -> Floats:
            total: Floats = stiffness * (np.square(x - whole) + np.square(self._clip(x) - clipped))
            total.ravel()[self.known] += np.square(self.cells.distances(x.take(self.known)))
            return total

        return np.where(cost(between) <= cost(beyond), between, beyond)

    def step(self, point: Point, alpha: float) -> float:  # noqa: D102
        weight = self.clip_weight(alpha)
        stiffness, before = point["boost"] * (alpha + weight) / self.threshold, point["estimate"]
        with blas_threads(self.threads):
            svd = shrink(before - point["multiplier"], alpha / stiffness, self.rank)
            low_rank = multiply_out(svd)
            clipped = self._clip(before) - point["clip multiplier"]
            clipped = multiply_out(shrink(clipped, weight / stiffness, min(clipped.shape)))
            penalty = alpha * svd["s"].sum() + weight * _trace_norm(self._clip(low_rank))
        whole, clipped = low_rank + point["multiplier"], clipped + point["clip multiplier"]
        estimate = point["estimate"] = self._reconcile(whole, clipped, stiffness)
        # A cap on the rank acts as a larger weight, and the iterates swing unless the stiffness
        # follows. Without one, nothing over the threshold is cut, and the boost stays at 1.
        boost = max(1.0, point["boost"] * (svd["first cut"] / self.threshold) ** 0.25)
        rescale, point["boost"] = point["boost"] / boost, boost
        point["multiplier"] = rescale * (whole - estimate)
        point["clip multiplier"] = rescale * (clipped - self._clip(estimate))
        point["swing"] = (alpha + weight) * np.linalg.norm(low_rank - estimate)

        loss = self._loss(low_rank) + penalty
        if loss < point["best"]:
            point |= {"best": float(loss), "svd": svd}
        return float(point["best"])

    def settled(self, point: Point, losses: list[float], tol: float) -> bool:  # noqa: D102
        allowed = tol / 2 * losses[-1]
        steps = CALM_STEPS if point["swing"] <= allowed else SWINGING_STEPS
        return len(losses) > steps and losses[-steps] - losses[-1] <= allowed


class SubgradientDoubleTrace(DoubleTrace):
    """Takes the authors' steps, from a start beyond the limit, before it turns to ADMM.

    A step goes against the loss and the clipped matrix's norm, and then shrinks the singular
    values. The missing cells sink slowly from that start, and a fit that is stopped on the way
    finds far more of the top ratings than the minimum does.
    """

    warm_starts = False

    def start(self) -> Point:
        """Put all cells a standard deviation beyond the limit at which most are censored."""
        point, lo, hi = super().start(), self.cells.lo, self.cells.hi
        ceilings, floors = lo[np.isinf(hi)], hi[np.isinf(lo)]
        if len(floors) > len(ceilings):
            point["estimate"] = np.maximum(self.floor, floors.min()) - 1
        elif len(ceilings):
            point["estimate"] = np.minimum(self.ceiling, ceilings.max()) + 1
        return point | {"subgradient": 0.0, "steps left": MOST_SUBGRADIENT_STEPS, "swing": np.inf}

    def step(self, point: Point, alpha: float) -> float:  # noqa: D102
        if not point["steps left"]:
            return super().step(point, alpha)
        weight, before = self.clip_weight(alpha), point["estimate"]
        moved = before - weight * point["subgradient"]
        moved.flat[self.known] += self.cells.distances(before.take(self.known))
        with blas_threads(self.threads):
            svd = shrink(moved, alpha, self.rank)
            estimate = point["estimate"] = multiply_out(svd)
            clipped = self._clip(estimate)
            clipped_norm, subgradient = _trace_norm_with_subgradient(clipped)
        # A cell beyond its limit has no effect on the clipped matrix.
        point["subgradient"] = subgradient * (clipped == estimate)

        objective = self._loss(estimate) + alpha * svd["s"].sum() + weight * clipped_norm
        if objective < point["best"]:
            point |= {"best": float(objective), "svd": svd, "steps left": point["steps left"] - 1}
        else:  # Steps of a fixed length only circle round the minimum.
            point["steps left"] = 0
        return float(point["best"])

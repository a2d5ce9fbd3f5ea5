"""Exact trace-norm minimisation and DTr-CMC, by ADMM on the dense matrix.

Each trace norm acts on its own copy of the estimate, where it is a shrinkage of singular values.
All else then goes cell by cell, and a scaled multiplier draws each copy to the estimate.
"""

from collections.abc import Callable
from typing import ClassVar, Literal

import numpy as np

from ivmf._runtime.advice import Advice
from ivmf._runtime.memory import require_memory
from ivmf._runtime.threads import blas_threads
from ivmf._typing import Floats, Mask
from ivmf.completion.choices.transform import Transform
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Problem
from ivmf.completion.least_squares import Form, Point, Solver
from ivmf.completion.penalised.trace import most_repeats, root_factors

MOST_CELLS = 4_000_000
BYTES_PER_CELL = 200
# With fewer rows or columns than this, BLAS threads cost more than they give.
THREADED_SIDE = 256
# A Gram matrix resolves singular values down to this share of the largest.
GRAM_RANGE = 1e-5
RELAXATION = 1.6
# DTr-CMC has settled once its best objective has stood for so many steps: the first if the copies
# agree with the estimate, and the second if they still swing around it, as they may for ever.
CALM_STEPS, SWINGING_STEPS = 20, 100
# The exact solver adapts its threshold at these steps only: ADMM converges once changes cease.
BALANCING_STEPS = range(10, 500, 10)


def _require_small(cells: Cells, penalty: str) -> None:
    """Refuse cells that these solvers cannot hold as one dense matrix."""
    (n, m), name = cells.shape, f"the {penalty} penalty"
    others = {"penalty": "trace"}, {"penalty": "frobenius"}
    if n * m > MOST_CELLS:
        what = (
            f"{name} decomposes the dense matrix at every step, and {n:,} x {m:,} is more than its "
            f"limit of {MOST_CELLS:,} cells"
        )
        raise ValueError(Advice(what, "use {} or {}", *others))
    what = f"{name} on a {n:,} x {m:,} matrix"
    require_memory(BYTES_PER_CELL * n * m, what, "use {} or {}", *others)
    if most_repeats(cells) > 1:
        what, remedy = f"{name} takes each cell once", "merge repeats with {}, or use {} or {}"
        raise ValueError(Advice(what, remedy, {"duplicates": "mean"}, *others))


def shrink(matrix: Floats, threshold: float, rank: int) -> Point:
    """Lower the singular values by `threshold`. ``first cut`` is the largest that is left out."""
    if matrix.shape[0] > matrix.shape[1]:
        flipped = shrink(matrix.T, threshold, rank)
        return flipped | {"u": flipped["v"], "v": flipped["u"]}
    if threshold > GRAM_RANGE * np.linalg.norm(matrix):
        squares, u = np.linalg.eigh(matrix @ matrix.T)
        u, s = u[:, ::-1], np.sqrt(np.maximum(squares[::-1], 0))
    else:
        u, s, _ = np.linalg.svd(matrix, full_matrices=False)
    rank = min(rank, int(np.sum(s > threshold)))
    u, s, cut = u[:, :rank].copy(), s[:rank], s[rank:].max(initial=0)
    return {"u": u, "s": s - threshold, "v": matrix.T @ (u / s), "first cut": cut}


def _product(svd: Point) -> Floats:
    matrix: Floats = (svd["u"] * svd["s"]) @ svd["v"].T
    return matrix


def _trace_norm(matrix: Floats) -> float:
    wide = matrix.T if matrix.shape[0] > matrix.shape[1] else matrix
    squares = np.linalg.eigvalsh(wide @ wide.T)
    return float(np.sqrt(squares[squares > 4 * np.finfo(float).eps * squares[-1]]).sum())


class Dense(Solver):
    """What both solvers hold: the cells, and how to start."""

    penalty: ClassVar[str]

    def __init__(self, problem: Problem, form: Form, keep: Mask | None) -> None:
        super().__init__(problem, form, keep)
        cells = problem.cells
        _require_small(cells, self.penalty)
        self.cells = cells if keep is None else cells[keep]
        self.known = self.cells.places()
        self.threads = problem.threads if min(cells.shape) >= THREADED_SIDE else 1
        # The singular values of a matrix of unit variance are about this large.
        self.threshold = float(np.sqrt(max(cells.shape)))

    def start(self) -> Point:  # noqa: D102
        estimate = np.full(self.cells.shape, self.cells.mean() if len(self.cells) else 0.0)
        estimate.put(self.known, self.cells.stand_ins())
        return {"estimate": estimate, "multiplier": np.zeros_like(estimate)}

    def factors(self, point: Point) -> tuple[Floats, Floats]:  # noqa: D102
        return root_factors(point["svd"])


class Exact(Dense):
    """Minimises ``‖X‖_tr`` with every cell inside its interval. It has no use for `alpha`."""

    penalty = "exact"
    weighted = False

    def start(self) -> Point:  # noqa: D102
        return super().start() | {"threshold": self.threshold, "steps": 0}

    def step(self, point: Point, alpha: float) -> float:  # noqa: D102
        before, threshold = point["estimate"], point["threshold"]
        with blas_threads(self.threads):
            svd = point["svd"] = shrink(before - point["multiplier"], threshold, self.rank)
            low_rank = _product(svd)
        wanted = before + RELAXATION * (low_rank - before) + point["multiplier"]
        estimate = wanted.copy()
        estimate.put(self.known, np.clip(wanted.take(self.known), self.cells.lo, self.cells.hi))

        # How far the low-rank copy is outside the intervals, and the norm's slope inside them.
        outside = np.sqrt(np.square(self.cells.distances(low_rank.take(self.known))).mean())
        slope = np.linalg.norm(estimate - before) / threshold / np.sqrt(len(svd["s"]) or 1)
        point |= {"outside": outside, "slope": slope, "steps": point["steps"] + 1}
        # A lower threshold favours the first, and a higher one the second.
        change = 1.0
        if point["steps"] in BALANCING_STEPS:
            change = 0.5 if outside > slope / 10 else 2.0 if outside < slope / 100 else 1.0
        point |= {"estimate": estimate, "multiplier": change * (wanted - estimate)}
        point["threshold"] = change * threshold
        return float(svd["s"].sum())

    def settled(self, point: Point, losses: list[float], tol: float) -> bool:  # noqa: D102
        return bool(point["outside"] <= tol / 4 and point["slope"] <= np.sqrt(tol) / 10)


class DoubleTrace(Dense):
    """Minimises ``½ Σ distance² + alpha ‖X‖_tr + weight ‖Clip(X)‖_tr``.

    That is not convex, so steps can raise it, and the best iterate at each weight is the answer.
    """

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

    def start(self) -> Point:  # noqa: D102
        return super().start() | {"clip multiplier": np.zeros(self.cells.shape), "boost": 1.0}

    def resume(self, point: Point, alpha: float) -> None:
        """Forget the best iterate, which was best for another objective."""
        point["best"] = np.inf

    def _clip(self, matrix: Floats) -> Floats:
        return np.clip(matrix, self.floor, self.ceiling)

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
            low_rank = _product(svd)
            clipped = self._clip(before) - point["clip multiplier"]
            clipped = _product(shrink(clipped, weight / stiffness, min(clipped.shape)))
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

        loss = np.square(self.cells.distances(low_rank.take(self.known))).sum() / 2 + penalty
        if loss < point["best"]:
            point |= {"best": float(loss), "svd": svd}
        return float(point["best"])

    def settled(self, point: Point, losses: list[float], tol: float) -> bool:  # noqa: D102
        allowed = tol / 2 * losses[-1]
        steps = CALM_STEPS if point["swing"] <= allowed else SWINGING_STEPS
        return len(losses) > steps and losses[-steps] - losses[-1] <= allowed

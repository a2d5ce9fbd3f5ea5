"""What the solvers on the dense matrix share, and exact trace-norm minimisation by ADMM.

In ADMM a trace norm acts on a copy of the estimate, where it is a shrinkage of singular values. All
else then goes cell by cell, and a scaled multiplier draws the copy to the estimate.
"""

from typing import ClassVar

import numpy as np

from ivmf._runtime.advice import Advice
from ivmf._runtime.memory import require_memory
from ivmf._runtime.threads import blas_threads
from ivmf._typing import Floats, Mask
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


def multiply_out(svd: Point) -> Floats:
    """Return the matrix that `shrink` has factored."""
    matrix: Floats = (svd["u"] * svd["s"]) @ svd["v"].T
    return matrix


class Dense(Solver):
    """What the dense solvers hold: the cells, and how to start."""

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
            low_rank = multiply_out(svd)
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

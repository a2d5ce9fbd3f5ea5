"""Tr-CMC by accelerated proximal gradient (Toh and Yun, 2010), with no dense matrix.

Each step shrinks the singular values of a low-rank iterate plus a sparse gradient. That sum is only
ever multiplied by a thin basis, which the last step left close to its leading singular vectors.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ivmf._typing import Floats, Mask
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Problem
from ivmf.completion.least_squares import Form, Point, Solver, product

# The basis has this many columns beyond the rank, and a tenth more, to find new components in.
SPARE = 8
# A move that is spread over a sparse matrix mostly misses its cells, so steps can be far over 1.
STEP_GROWTH = 1.1
# The objective's error is second order in the gradient: at most about tol, when the gradient is
# this multiple of √tol times the penalty's.
GRADIENT_TOL = 0.1


def root_factors(point: Point) -> tuple[Floats, Floats]:
    """Return ``U √S`` and ``V √S``, with zero biases.

    At the optimum each row of one solves the ridge problem of `ALS` against the other.
    """
    root = np.sqrt(point["s"])
    return np.pad(point["u"] * root, ((0, 0), (0, 1))), np.pad(point["v"] * root, ((0, 0), (0, 1)))


def most_repeats(cells: Cells) -> int:
    """Return how many times the commonest cell is given."""
    return int(np.unique(cells.places(), return_counts=True)[1].max(initial=1))


def _qr(tall: Floats) -> tuple[Floats, Floats]:
    """Return the thin QR factors by LAPACK's recursive routine, which suits tall matrices."""
    height, width = tall.shape
    packed, blocks, _ = lapack.dgeqrt(min(width, 32), tall)
    q, _ = lapack.dgemqrt(packed, blocks, np.eye(height, width, order="F"), overwrite_c=True)
    return q, np.triu(packed[:width])


@dataclass(frozen=True)
class Product:
    """The matrix ``left @ right.T``."""

    left: Floats
    right: Floats

    def squared_distance(self, u: Floats, s: Floats, v: Floats) -> float:
        """Return ``‖self - u diag(s) vᵀ‖²``, split along `u` so that no large terms cancel."""
        along = u.T @ self.left
        across = self.left - u @ along
        inside = np.square(self.right @ along.T - v * s).sum()
        return float(inside + max(0, np.vdot(across.T @ across, self.right.T @ self.right)))

    def partial_svd(self, plus: sparse.csr_array, basis: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the leading ``U``, ``S`` and ``V`` of ``self + plus``, by one power step."""
        columns, _ = _qr(self.left @ (self.right.T @ basis) + plus @ basis)
        rows, core = _qr(self.right @ (self.left.T @ columns) + plus.T @ columns)
        v, s, ut = np.linalg.svd(core)
        return columns @ ut.T, s, rows @ v


class Trace(Solver):
    """Minimises ``½ Σ distance² + alpha ‖X‖_tr`` over matrices of at most `rank`."""

    steps_per_weight = 25
    path_tol = 0.1
    patience = 2

    def __init__(self, problem: Problem, form: Form, keep: Mask | None) -> None:
        super().__init__(problem, form, keep)
        cells = problem.cells
        order = np.lexsort((cells.cols, cells.rows))
        self.cells = cells[order if keep is None else order[keep[order]]]
        self.row_starts = np.searchsorted(self.cells.rows, np.arange(cells.shape[0] + 1))
        # No direction curves more than that of the cell which is given most often.
        self.safe_length = 1 / most_repeats(self.cells)

    def start(self) -> Point:
        """Start from the mean, which short steps would be slow to spread over missing cells."""
        u, v = (np.sign(self.cells.count(axis)).astype(float)[:, None] for axis in (0, 1))
        mean = self.cells.mean() if len(self.cells) else 0.0
        sizes = np.sqrt([max(1, u.sum()), max(1, v.sum())])
        point: Point = {"u": np.copysign(u, mean) / sizes[0], "v": v / sizes[1]}
        return point | {"s": abs(mean) * sizes.prod(keepdims=True), "spare": v[:, :0], "steps": 0}

    def resume(self, point: Point, alpha: float) -> None:
        """Forget the momentum and the step length, which belong to another objective."""
        values = self._values(point)
        point |= {"values": values, "loss": self._objective(values, point["s"], alpha)}
        point |= {"last": {key: point[key] for key in ("u", "s", "v", "values")}}
        point |= {"age": 0, "length": self.safe_length, "gradient": np.inf}

    def _values(self, point: Point) -> Floats:
        return product(*root_factors(point), self.cells.rows, self.cells.cols, self.threads)

    def _objective(self, values: Floats, s: Floats, alpha: float) -> float:
        return float(np.square(self.cells.distances(values)).sum() / 2 + alpha * s.sum())

    def _basis(self, point: Point) -> Floats:
        """Return the last right singular vectors, with random ones if the rank has grown."""
        rank, (n, m) = len(point["s"]), self.cells.shape
        width = min(rank + SPARE + rank // 10, n, m)
        known = np.hstack([point["v"], point["spare"]])[:, :width]
        random = np.random.default_rng([self.seed, point["steps"]])
        return np.hstack([known, random.standard_normal((m, width - known.shape[1]))])

    def step(self, point: Point, alpha: float) -> float:  # noqa: D102
        last, momentum = point["last"], point["age"] / (point["age"] + 3)
        ahead = Product(
            np.hstack(
                [point["u"] * point["s"] * (1 + momentum), last["u"] * last["s"] * -momentum]
            ),
            np.hstack([point["v"], last["v"]]),
        )
        values = point["values"] + momentum * (point["values"] - last["values"])
        pull, basis, length = self.cells.distances(values), self._basis(point), point["length"]
        while True:
            plus = sparse.csr_array(
                (length * pull, self.cells.cols, self.row_starts), shape=self.cells.shape
            )
            u, s, v = ahead.partial_svd(plus, basis)
            rank = min(self.rank, int(np.sum(s > length * alpha)))
            new = {"u": u[:, :rank].copy(), "s": s[:rank] - length * alpha, "v": v[:, :rank].copy()}
            move = ahead.squared_distance(**new)
            new["values"] = self._values(new)
            # The loss curves along the move by at most the share of the move that meets cells.
            met = np.square(new["values"] - values).sum()
            if length * met <= move or length <= self.safe_length:
                break
            length = max(self.safe_length, 0.8 * move / met)

        loss = self._objective(new["values"], new["s"], alpha)
        point["last"] = {key: point[key] for key in new}
        point["age"] = point["age"] + 1 if loss <= point["loss"] else 0
        point["length"] = length * (STEP_GROWTH if STEP_GROWTH**3 * length * met < move else 1)
        point["gradient"] = np.sqrt(move / max(rank, 1)) / (length * alpha)
        point |= new | {"spare": v[:, rank:].copy(), "loss": loss, "steps": point["steps"] + 1}
        return loss

    def settled(self, point: Point, losses: list[float], tol: float) -> bool:
        """Judge by the gradient: under a small weight the objective creeps, far from its least."""
        return len(losses) > 4 and bool(point["gradient"] <= GRADIENT_TOL * np.sqrt(tol))

    def factors(self, point: Point) -> tuple[Floats, Floats]:  # noqa: D102
        return root_factors(point)

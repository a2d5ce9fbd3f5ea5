"""A model that is one pair of factors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ivmf import _core
from ivmf._runtime.threads import blas_threads
from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.choices.transform import Transform
from ivmf.completion.data.cells import Cells
from ivmf.completion.least_squares import product, ridges

MOST_NEWTON_STEPS = 100


@dataclass(frozen=True)
class Factors:
    """Factors of the shape (lines + 1, rank + 1).

    The last column holds the biases, and the unseen line is a typical one. A new row minimises its
    distance to its cells, or to their `midpoints`, under this `ridge`.
    """

    rows: Floats
    cols: Floats
    ridge: float
    row_biases: bool
    midpoints: bool = False

    def values(self, rows: Integers, cols: Integers, threads: int) -> Floats:  # noqa: D102
        return product(self.rows, self.cols, rows, cols, threads)

    def _sides(self, rows: Integers | slice, cols: Integers | slice) -> tuple[Floats, Floats]:
        """Return new matrices with the values ``left @ right.T``. The last of `left` is all 1."""
        p, q = self.rows[rows], self.cols[:-1][cols]
        left = np.column_stack([p, np.ones(len(p))])
        return left, np.column_stack([q[:, :-1], np.ones(len(q)), q[:, -1]])

    def block(self, rows: Integers, cols: Integers | slice, threads: int) -> Floats:  # noqa: D102
        left, right = self._sides(rows, cols)
        with blas_threads(threads):
            return left @ right.T

    def write(self, first: int, transform: Transform, out: Floats, threads: int) -> None:
        """Fill a matrix with the values, in the data's units, of the rows from `first` on."""
        left, right = self._sides(slice(first, first + len(out)), slice(None))
        right *= transform.spread[:-1, None]
        right[:, -1] += transform.centre[:-1]
        with blas_threads(threads):
            np.matmul(left, right.T, out=out)
        transform.finish(out, slice(-1))

    def estimate(self, cells: Cells, medians: Mask, threads: int) -> Floats:  # noqa: D102
        values = self.values(cells.rows, cells.cols, threads)
        return np.minimum(np.maximum(values, cells.lo), cells.hi)

    def fold_in(self, cells: Cells, covariates: pd.DataFrame | None, threads: int) -> Self:  # noqa: D102
        n, weights = cells.shape[0], ridges(self.ridge, self.cols.shape[1] - 1)
        if self.midpoints:
            cells = replace(cells, lo=cells.stand_ins(), hi=cells.stand_ins())
        rows, means = np.zeros((n, len(weights))), np.zeros(len(weights))
        problem = self.cols[:-1], self.row_biases, weights, means
        _core.solve_lines(cells.lines(0, threads), rows, *problem, 1.0, MOST_NEWTON_STEPS, threads)
        rows[np.bincount(cells.rows, minlength=n) == 0] = self.rows[-1]
        return replace(self, rows=rows)

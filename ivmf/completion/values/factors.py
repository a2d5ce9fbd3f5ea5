"""A model that is one pair of factors."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ivmf import _core
from ivmf._runtime.checks import check_values, require
from ivmf._runtime.threads import blas_threads
from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.values.cells import Cells
from ivmf.completion.values.transform import Transform

# A bias is penalised this much less than a factor's entry: its prior is twice as wide.
BIAS_WEIGHT = 0.25
FOLD_IN_STEPS = 100


def ridges(alpha: float, rank: int) -> Floats:
    """Return the penalty's weight on each entry of a line."""
    return np.append(np.full(rank, alpha), BIAS_WEIGHT * alpha)


def product(p: Floats, q: Floats, rows: Integers, cols: Integers, threads: int) -> Floats:
    """Return ``p·q`` plus both biases, which are the factors' last columns, at each place."""
    return _core.predict(np.ascontiguousarray(p), np.ascontiguousarray(q), rows, cols, threads)


@dataclass(frozen=True)
class Factors:
    """A `Fitted` model whose factors have the shape (lines + 1, rank + 1).

    The last column holds the biases, and the last line is a typical one. A new row minimises its
    distance to its cells, or to their `midpoints`, under this `ridge`.
    """

    rows: Floats
    cols: Floats
    ridge: float
    row_biases: bool
    midpoints: bool = False

    def components(self, transform: Transform) -> Floats:
        """Return the columns' factor in the data's units, of shape (rank, columns)."""
        return self.cols[:-1, :-1].T * transform.scale[:-1] / math.sqrt(transform.unit)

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
        right *= transform.scale[:-1, None]
        right[:, -1] += transform.centre[:-1]
        with blas_threads(threads):
            np.matmul(left, right.T, out=out)
        transform.finish(out, slice(-1))

    def estimate(self, cells: Cells, medians: Mask, threads: int) -> Floats:  # noqa: D102
        return np.minimum(
            np.maximum(self.values(cells.rows, cells.cols, threads), cells.lo), cells.hi
        )

    def fold_in(self, cells: Cells, covariates: pd.DataFrame | None, threads: int) -> Self:  # noqa: D102
        n, weights = cells.shape[0], ridges(self.ridge, self.cols.shape[1] - 1)
        lines = (cells.as_points() if self.midpoints else cells).lines(0, threads)
        rows, means = np.zeros((n, len(weights))), np.zeros(len(weights))
        problem = self.cols[:-1], self.row_biases, weights, means
        _core.solve_lines(lines, rows, *problem, 1.0, FOLD_IN_STEPS, threads)
        rows[np.bincount(cells.rows, minlength=n) == 0] = self.rows[-1]
        return replace(self, rows=rows)

    def check(self, shape: tuple[int, int]) -> None:  # noqa: D102
        check_values("the row factors", self.rows, shape[0] + 1, None, dtype=np.float64)
        width = self.rows.shape[1]
        check_values("the column factors", self.cols, shape[1] + 1, width, dtype=np.float64)
        require(width > 0 and self.ridge >= 0, "the factors are empty, or their ridge is negative")
        require(isinstance(self.row_biases, bool | np.bool_), "row_biases is not true or false")

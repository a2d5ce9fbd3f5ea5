"""The pattern, which is the set of known cells, as the terms of a regression."""

from typing import NamedTuple

import numpy as np

from ivmf._runtime import communicator
from ivmf._typing import Floats
from ivmf.completion.data.dataset import Problem
from ivmf.completion.subspace import (
    leading_subspace,
    orthonormal,
    principal_axes,
    times,
    unit_rows,
)

# So many vectors find a pattern's largest eigenvalue, at a small share of the cost of all.
TRIAL_VECTORS, TRIAL_ITERATIONS = 6, 5
# The terms need only span most of the structure, which takes so many subspace iterations.
ITERATIONS = 2


class Scores(NamedTuple):
    """A process's share of the scores of each side that has any, with its unseen line.

    A row's are its unit pattern times `vectors`.
    """

    rows: Floats | None = None
    cols: Floats | None = None
    vectors: Floats | None = None


class Pattern:
    """The 0/1 matrix of this process's cells, with unit rows and, transposed, with unit columns."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem = problem.with_unseen()
        partition = problem.partition
        self.groups = partition.over_lines(0), partition.over_lines(1)
        ones = partition.local(problem.cells).pattern()
        self.sides = unit_rows(ones, self.groups[1]), unit_rows(ones.T, self.groups[0])

    def _leading(self, axis: int, count: int, iterations: int) -> Floats:
        random, problem = np.random.default_rng(0), self.problem
        start = problem.partition.draw(1 - axis, lambda size: random.uniform(-1, 1, (size, count)))
        along, across = self.groups[axis], self.groups[1 - axis]
        return leading_subspace(self.sides[axis], start, problem.threads, along, across, iterations)

    def _scores(self, axis: int, vectors: Floats) -> Floats:
        own = times(self.sides[axis], vectors, self.problem.threads)
        return self.groups[1 - axis].reduce_scatter(own)

    def scores(self, count: int, wanted: tuple[bool, bool] = (True, True)) -> Scores:
        """Summarise which cells each row and each column has, by leading singular vectors.

        The rows' scores span the left singular vectors, so they are the columns' vectors too.
        """
        vectors = self._leading(0, count, ITERATIONS)
        by_row, by_col = self._scores(0, vectors), None
        if wanted[1]:
            left = orthonormal(self.groups[1].concatenate(by_row), self.groups[0])
            by_col = self._scores(1, left)
        return Scores(by_row, by_col, vectors) if wanted[0] else Scores(cols=by_col)

    @property
    def density(self) -> float:
        """The share of the places that have a cell, in the rows and columns that have any."""
        n, m = self.problem.cells.occupied()
        return float(communicator.current().sum(self.sides[0].nnz) / (n * m))

    def strength(self, axis: int, count: int) -> float:
        """Return the largest eigenvalue of the rows (axis 0) or columns, over that of chance."""
        group, occupied = communicator.current(), self.problem.cells.occupied()
        lines, length = occupied[axis], occupied[1 - axis]
        scores = self._scores(
            axis, self._leading(axis, min(count, TRIAL_VECTORS), TRIAL_ITERATIONS)
        )
        centre = group.sum(scores.sum(axis=0)) / lines
        largest = principal_axes(scores, None, centre, lines, group)[0].max(initial=0)
        # The upper edge of the Marchenko-Pastur law.
        return float(largest / ((1 - self.density) * (1 + np.sqrt(lines / length)) ** 2))

"""An interval matrix as a pair of operators: the input of every decomposition."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ivmf import _core
from ivmf._inputs.frames import is_frame
from ivmf._runtime import communicator
from ivmf._runtime.communicator import SERIAL, Communicator
from ivmf._typing import Integers
from ivmf.decomposition.caching import cached
from ivmf.decomposition.checking import Matrix, as_cells, check_cells, closed, support_of_columns
from ivmf.decomposition.dense_operator import DenseOperator
from ivmf.decomposition.operators import Array, Operator, runs_in_cache
from ivmf.decomposition.sparse_operator import SparseOperator
from ivmf.interval import IntervalArray, SparseIntervalArray
from ivmf.metrics import _h_mean_of_norms


@dataclass(frozen=True, eq=False)
class IntervalOperator:
    """An interval matrix in multiples of `unit`, a power of two that keeps squares finite."""

    lo: Operator
    hi: Operator
    unit: float
    is_nonnegative: bool
    has_gaps: bool  # on any process. Such a matrix can only be scored against, or filled.
    cells: Matrix  # this process's, in their own units
    source: Any  # what they came from, for its labels
    support: Array  # (2, m): the least and the greatest possible value of each column

    @classmethod
    def of(cls, X: Any, support: Any = None) -> IntervalOperator:
        """Check any accepted input, or this process's shard of it, and prepare to read it."""
        processes = communicator.current()
        cells, source = as_cells(X)
        columns = source.columns.tolist() if is_frame(source) else range(cells.shape[1])
        possible = support_of_columns(support, columns)
        if support is not None:
            cells = closed(cells, possible)
        least, greatest, has_gaps = check_cells(cells, source, processes, gaps=True)
        exponent = math.frexp(max(-least, greatest))[1] - 1
        unit = 2.0**exponent if abs(exponent) > 100 else 1.0
        lo, hi = operators_of(cells, processes, unit)
        hi = lo if all(processes.gather(_is_point(cells))) else hi
        return cls(lo, hi, unit, least >= 0, has_gaps, cells, source, possible)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the whole matrix, over all processes."""
        return self.lo.shape

    @property
    def processes(self) -> Communicator:
        """The group that shares the rows."""
        return self.lo.processes

    @property
    def is_point(self) -> bool:
        """Whether every cell, on every process, has zero width."""
        return self.lo is self.hi

    @cached
    def mid(self) -> Operator:
        """The midpoints."""
        return self.lo if self.is_point else self.lo.half_sum(self.hi)

    def standardized(self, mean: Array, scale: Array) -> IntervalOperator:
        """Return ``(X - mean) / scale``, for a `mean` and a `scale` in multiples of `unit`."""
        lo = self.lo.centred(mean, scale)
        hi = lo if self.is_point else self.hi.centred(mean, scale)
        return replace(self, lo=lo, hi=hi, unit=1.0, is_nonnegative=False)

    def gather(self, rows: Integers) -> Matrix:
        """Return these rows of the whole matrix, which must be in order, on every process."""
        local = self.lo.local
        own = self.cells[rows[(local.start <= rows) & (rows < local.stop)] - local.start]
        if isinstance(own, IntervalArray):
            return IntervalArray(*(self.processes.concatenate(end) for end in (own.lo, own.hi)))
        from scipy.sparse import vstack  # slow to import

        return SparseIntervalArray(
            *(vstack(self.processes.gather(end)) for end in (own.lo, own.hi))
        )

    def h_mean(self, approximate: Callable[[slice, slice], tuple[Array, Array]]) -> float:
        """Score the known cells' approximation, given by blocks. Crossed ends are repaired."""
        squares = np.zeros((2, 2))
        for tile in self.lo.tiles():
            ends = self.lo.block(*tile), self.hi.block(*tile), *approximate(*tile)
            known = np.isfinite(ends[0]) if self.has_gaps else ...
            squares += _core.squared_norms(*(np.ravel(end[known]) for end in ends))
        return _h_mean_of_norms(*np.sqrt(self.processes.sum(squares)))


def operators_of(
    cells: Matrix, processes: Communicator = SERIAL, unit: float = 1.0
) -> tuple[Operator, Operator]:
    """Return the two ends of ``cells / unit``, where `cells` is this process's shard."""
    if isinstance(cells, SparseIntervalArray):
        return SparseOperator.of_ends(cells, processes, unit)
    return DenseOperator.of(cells.lo, processes, unit), DenseOperator.of(cells.hi, processes, unit)


def _is_point(cells: Matrix) -> bool:
    """Stop at the first range, which for a memory map is after reading very little."""
    if isinstance(cells, SparseIntervalArray) or cells.lo is cells.hi:
        return cells.is_point
    return all(cells[run].is_point for run in runs_in_cache(*cells.shape))

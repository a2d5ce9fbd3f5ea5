"""The known cells of a matrix, by position, and their statistics."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from ivmf import _core
from ivmf._runtime import communicator
from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.data.evidence import Evidence
from ivmf.observations import Observations

# Long passes work on this many cells at a time, so that their temporaries stay in cache.
CHUNK = 1 << 16
# Positions select faster than a mask does, but take eight times its memory.
_LONGEST_LISTED = 1 << 22


class _Tally(NamedTuple):
    """The number of cells, and their Tally as in cpp/kernels/table.h."""

    size: float
    two_sided: float
    stand_ins: float
    midpoints: float
    offsets: float
    squares: float
    farthest: float


@dataclass(frozen=True)
class Cells(Evidence):
    """The evidence at some places of a matrix. A place may be listed more than once.

    Under MPI each process holds a part of the cells. Every count and statistic here is of all the
    parts, so code that learns about the data through these methods is right on any number.
    """

    rows: Integers
    cols: Integers
    shape: tuple[int, int]

    @classmethod
    def of(cls, given: Observations) -> Self:
        """Return observations without their labels."""
        rows, cols = map(np.ascontiguousarray, (given.row_positions, given.col_positions))
        return cls(rows, cols, given.matrix_shape, lo=given.lo, hi=given.hi)

    @classmethod
    def missing(cls, rows: Integers, cols: Integers, shape: tuple[int, int]) -> Self:
        """Return cells at these places that could hold anything."""
        return cls(rows, cols, shape, lo=np.full(len(rows), -np.inf), hi=np.full(len(rows), np.inf))

    def __getitem__(self, chosen: Any) -> Self:
        is_mask = isinstance(chosen, np.ndarray) and chosen.dtype == bool
        if is_mask and chosen.shape == self.rows.shape and len(self) <= _LONGEST_LISTED:
            chosen = np.flatnonzero(chosen)
        return replace(super().__getitem__(chosen), rows=self.rows[chosen], cols=self.cols[chosen])

    def along(self, axis: int) -> Integers:
        """Return the rows (axis 0) or the columns."""
        return self.cols if axis else self.rows

    def places(self) -> Integers:
        """Return where each cell is in the flattened matrix."""
        return self.rows.astype(np.intp) * self.shape[1] + self.cols

    def renumbered(self, rows: Mask, cols: Mask) -> Self:
        """Return the cells as a matrix of only these rows and columns, in which they must lie."""
        i, j = (
            at if kept.all() else (np.cumsum(kept, dtype=np.int32) - 1)[at]
            for at, kept in ((self.rows, rows), (self.cols, cols))
        )
        return replace(self, rows=i, cols=j, shape=(int(rows.sum()), int(cols.sum())))

    def informative(self, log: Mask | bool) -> Self:
        """Leave out the missing cells. In a column with a `log`, ``[0, inf]`` is one."""
        if self.hi is self.lo:
            return self
        logged = np.broadcast_to(log, self.shape[1])[self.cols] if np.any(log) else False
        known = (self.lo > np.where(logged, 0, -np.inf)) | (self.hi < np.inf)
        return self if known.all() else self[known]

    def merged(self, lowest: Floats, highest: Floats) -> Self:
        """Return one cell for each place, in a matrix whose columns have these supports.

        Repeats stand for their mean, which lies between the means of their ends.
        """
        # On one thread, since after a product BLAS's idle threads would spin against more.
        if not _core.count_repeats(self.rows, self.cols, 1):
            return self
        cut = self.within(lowest[self.cols], highest[self.cols])
        means = Observations.from_positions(
            cut.rows, cut.cols, cut.lo, cut.hi, shape=cut.shape, duplicates="mean"
        )
        return self.of(means)

    def row_blocks(self, height: int) -> Iterator[tuple[int, Self]]:
        """Yield each block of `height` rows: its first row, and its cells as a matrix."""
        n, m = self.shape
        order = np.argsort(self.rows, kind="stable")
        tops = range(0, n + height, height)
        cuts = np.searchsorted(self.rows, np.minimum(tops, n).astype(np.int32), sorter=order)
        for top, start, stop in zip(tops, cuts, cuts[1:], strict=False):
            block = self[order[start:stop]]
            yield top, replace(block, rows=block.rows - top, shape=(min(height, n - top), m))

    def lines(self, axis: int, threads: int, keep: Mask | None = None) -> _core.Lines:
        """Group the cells, or those to `keep`, by their row (axis 0) or column, for the core."""
        along = self.along(axis), self.along(1 - axis)
        sizes = self.shape[axis], self.shape[1 - axis]
        return _core.Lines(*along, self.lo, self.hi, keep, *sizes, threads)

    def pattern(self, axis: int = 0) -> sparse.csr_array:
        """Return a matrix with a 1 at each place, and a row for each row (axis 0) or column."""
        places = self.along(axis), self.along(1 - axis)
        shape = self.shape[axis], self.shape[1 - axis]
        listed = sparse.coo_array((np.ones(len(self), bool), places), shape)
        # Grouping by column and then by row orders the cells several times faster than a sort.
        listed.has_canonical_format = True  # or SciPy would sort
        pattern: sparse.csr_array = listed.tocsc().tocsr()
        pattern.sum_duplicates()
        pattern.data = np.ones(pattern.nnz)  # A repeated cell counts once.
        return pattern

    @property
    def _group(self) -> communicator.Communicator:
        return communicator.current()

    def gathered(self) -> Cells:
        """Return the cells of all processes, on each."""
        fields = self.rows, self.cols, *(np.asarray(end, float) for end in (self.lo, self.hi))
        rows, cols, lo, hi = map(self._group.concatenate, fields)
        return _Gathered(rows, cols, self.shape, lo=lo, hi=hi)

    @property
    def size(self) -> int:
        """The number of cells in the matrix, where `len` gives this process's."""
        return int(self._group.sum(len(self)))

    def total(self, term: Callable[[Self], Any]) -> Any:
        """Return the sum of `term`, a number or an array, over runs of the cells."""
        step = max(CHUNK, *self.shape)  # long enough to repay a count by row or by column
        runs = (self[start : start + step] for start in range(0, len(self), step))
        return self._group.sum(sum(map(term, runs), term(self[:0])))

    def count(self, axis: int, keep: Mask | None = None) -> Integers:
        """Count the cells, or those to `keep`, of each row (axis 0) or each column."""
        known = self._counts if keep is None else {}
        if axis not in known:
            known[axis] = _core.count_cells(self.along(axis), keep, self.shape[axis])
        return self._group.sum(known[axis].copy())

    @cached_property
    def _counts(self) -> dict[int, Integers]:
        """The counts that have been needed, by axis. A fit asks a dozen times."""
        return {}

    def occupied(self) -> tuple[int, int]:
        """Return how many rows, and how many columns, have cells."""
        n, m = (int(np.count_nonzero(self.count(axis))) for axis in (0, 1))
        return n, m

    def noise_norm(self) -> float:
        """Return about the largest singular value of a matrix with unit noise in these cells."""
        size = self.size
        return sum(math.sqrt(size / lines) for lines in self.occupied())

    def extreme(self, pick: np.ufunc, values: Floats, start: float) -> Floats:
        """Pick among `start` and the `values` of each column, and of an unseen one."""
        found = np.full(self.shape[1] + 1, start)
        pick.at(found, self.cols, values)
        return self._group.reduce(found, pick)

    def extent(self) -> Floats:
        """Return, likewise, the least upper end over the greatest lower end: all that is shown."""
        least = self.extreme(np.minimum, self.hi, np.inf)
        return np.array([least, self.extreme(np.maximum, self.lo, -np.inf)])

    def least(self, values: Floats) -> float:
        """Return the least of some `values`, one for each cell."""
        return float(self._group.min(values.min(initial=np.inf)))

    def all_exact(self) -> bool:
        """Say whether every value was measured."""
        return bool(self._group.min(self.hi is self.lo or np.array_equal(self.lo, self.hi)))

    def undetermined(self, axis: int, rank: int) -> Mask:
        """Say which rows (axis 0) or columns have fewer two-sided cells than they have factors."""
        keep = None if self.hi is self.lo else self.two_sided()
        return self.count(axis, keep) < self.needed(axis, rank)

    def needed(self, axis: int, rank: int) -> int:
        """Return how many two-sided cells determine a row (axis 0) or a column."""
        return max(1, min(rank, self.shape[1 - axis] // 2))

    @cached_property
    def _tallies(self) -> dict[tuple[float, float], Floats]:
        """The tallies of this process that have been needed, by centre and unit."""
        return {}

    def _tally(self, centre: float = 0.0, unit: float = 1.0) -> _Tally:
        if (parts := self._tallies.get((centre, unit))) is None:
            parts = np.zeros((1 + len(self) // CHUNK, len(_Tally._fields)))
            for part, start in zip(parts, range(0, len(self), CHUNK), strict=False):
                run = self[start : start + CHUNK].as_doubles()
                part[:] = len(run), *_core.tally(run.lo, run.hi, centre, unit)
            self._tallies[centre, unit] = parts
        sums = self._group.sum(parts[:, :-1].sum(axis=0))
        return _Tally._make(np.append(sums, self._group.max(parts[:, -1].max())).tolist())

    def mean(self) -> float:
        """Return the mean of the values, with each censored one as near to it as its limit allows.

        A loose limit, such as ``<1000`` among values near 1, thus distorts no statistic.
        """
        sums = self._tally()
        if sums.two_sided in (0, sums.size):
            return sums.stand_ins / sums.size if sums.size else math.nan
        first = sums.midpoints / sums.two_sided
        return first + self._tally(first).offsets / sums.size

    def largest(self, centre: float = 0.0) -> float:
        """Return the largest distance of a value from `centre`."""
        return self._tally(centre).farthest

    def spread(self) -> float:
        """Return the standard deviation of the values or, if they are alike, their size."""
        mean = self.mean()
        unit = self.largest(mean)
        if unit <= 1e-13 * abs(mean):
            return abs(mean) or 1.0
        sums = self._tally(mean, unit)
        return unit * math.sqrt(sums.squares / sums.size)


class _Gathered(Cells):
    """Cells of which every process has a copy."""

    _group = communicator.SERIAL

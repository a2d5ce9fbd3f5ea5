"""The known cells of a matrix, by position."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ivmf import _core
from ivmf._runtime import communicator
from ivmf._runtime.checks import check_array, check_values, require
from ivmf._typing import Floats, Integers, Mask

# Long passes work on this many cells at a time, so that their temporaries stay in cache.
CHUNK = 1 << 16
# The kinds of cell, from the most exact to the least.
MEASURED, RANGED, BOUNDED = KINDS = range(3)


class _Tally(NamedTuple):
    """The number of cells on all ranks, and their Tally as in cpp/kernels/table.h."""

    size: float
    two_sided: float
    stand_ins: float
    midpoints: float
    offsets: float
    squares: float
    farthest: float


@dataclass(frozen=True)
class Cells:
    """Known cells by position. Across ranks, each holds a part of one matrix of this shape."""

    rows: Integers
    cols: Integers
    lo: Floats
    hi: Floats
    shape: tuple[int, int]

    @classmethod
    def missing(cls, rows: Integers, cols: Integers, shape: tuple[int, int]) -> Self:
        """Return cells at these places that could hold anything."""
        return cls(rows, cols, np.full(len(rows), -np.inf), np.full(len(rows), np.inf), shape)

    def __len__(self) -> int:
        return len(self.lo)

    def __getitem__(self, chosen: Any) -> Self:
        selected = replace(self, rows=self.rows[chosen], cols=self.cols[chosen])
        lo = self.lo[chosen]
        return replace(selected, lo=lo, hi=lo if self.hi is self.lo else self.hi[chosen])

    def map(self, convert: Callable[[Floats], Floats]) -> Self:
        """Apply a rising function to both ends."""
        lo = convert(self.lo)
        return replace(self, lo=lo, hi=lo if self.hi is self.lo else convert(self.hi))

    def as_doubles(self) -> Self:
        """Return the cells with ends as the core reads them: contiguous, and float64."""
        return self.map(lambda end: np.ascontiguousarray(end, float))

    def renumbered(self, rows: Mask, cols: Mask) -> Self:
        """Return the cells as a matrix of only these rows and columns, in which they must lie."""
        i, j = (
            at if kept.all() else (np.cumsum(kept, dtype=np.int32) - 1)[at]
            for at, kept in ((self.rows, rows), (self.cols, cols))
        )
        return replace(self, rows=i, cols=j, shape=(int(rows.sum()), int(cols.sum())))

    def chunks(self) -> Iterator[Self]:
        """Yield the cells in runs that are long enough to repay a count by row or by column."""
        size = max(CHUNK, *self.shape)
        return (self[start : start + size] for start in range(0, len(self), size))

    def row_blocks(self, height: int) -> Iterator[tuple[int, Self]]:
        """Yield each block of `height` rows: its first row, and its cells as a matrix."""
        n, m = self.shape
        order = np.argsort(self.rows, kind="stable")
        tops = range(0, n + height, height)
        cuts = np.searchsorted(self.rows, np.minimum(tops, n).astype(np.int32), sorter=order)
        for top, start, stop in zip(tops, cuts, cuts[1:], strict=False):
            block = self[order[start:stop]]
            yield top, replace(block, rows=block.rows - top, shape=(min(height, n - top), m))

    def total(self, term: Callable[[Self], Any]) -> Any:
        """Return the sum of `term`, a number or an array, over all chunks on all ranks."""
        return communicator.current().sum(sum(map(term, self.chunks()), term(self[:0])))

    def count(self, axis: int, keep: Mask | None = None) -> Integers:
        """Count the cells, or those to `keep`, of each row (axis 0) or each column."""
        known = self._counts if keep is None else {}
        if axis not in known:
            known[axis] = _core.count_cells(self.along(axis), keep, self.shape[axis])
        return communicator.current().sum(known[axis].copy())

    @cached_property
    def _counts(self) -> dict[int, Integers]:
        """The counts on this rank that have been needed, by axis. A fit asks a dozen times."""
        return {}

    def occupied(self) -> tuple[int, int]:
        """Return how many rows, and how many columns, have cells."""
        n, m = (int(np.count_nonzero(self.count(axis))) for axis in (0, 1))
        return n, m

    def noise_norm(self) -> float:
        """Return about the largest singular value of a matrix with unit noise in these cells."""
        size = self.total(len)
        return sum(math.sqrt(size / lines) for lines in self.occupied())

    def extreme(self, pick: np.ufunc, values: Floats, start: float) -> Floats:
        """Pick among `start` and the `values` of each column, on all ranks, and an unseen one."""
        found = np.full(self.shape[1] + 1, start)
        pick.at(found, self.cols, values)
        return communicator.current().reduce(found, pick)

    def undetermined(self, axis: int, rank: int) -> Mask:
        """Say which rows (axis 0) or columns have fewer two-sided cells than they have factors."""
        keep = None if self.hi is self.lo else self.two_sided()
        return self.count(axis, keep) < self.needed(axis, rank)

    def needed(self, axis: int, rank: int) -> int:
        """Return how many two-sided cells determine a row (axis 0) or a column."""
        return max(1, min(rank, self.shape[1 - axis] // 2))

    def along(self, axis: int) -> Integers:
        """Return the rows (axis 0) or the columns."""
        return self.cols if axis else self.rows

    def places(self) -> Integers:
        """Return where each cell is in the flattened matrix."""
        return self.rows.astype(np.intp) * self.shape[1] + self.cols

    def lines(self, axis: int, threads: int, keep: Mask | None = None) -> _core.Lines:
        """Group the cells, or those to `keep`, by their row (axis 0) or column."""
        along = self.along(axis), self.along(1 - axis)
        sizes = self.shape[axis], self.shape[1 - axis]
        return _core.Lines(*along, self.lo, self.hi, keep, *sizes, threads)

    def both_lines(self, threads: int, keep: Mask | None = None) -> list[_core.Lines]:
        """Group the cells, or those to `keep`, by row and then by column."""
        return [self.lines(axis, threads, keep) for axis in (0, 1)]

    def two_sided(self) -> Any:
        """Say which cells are measured or ranged, and so pull an estimate both ways."""
        return np.isfinite(self.lo) & np.isfinite(self.hi)

    def all_measured(self) -> bool:
        """Say whether every cell, on all ranks, is a point."""
        here = self.hi is self.lo or np.array_equal(self.lo, self.hi)
        return bool(communicator.current().min(here))

    def signed(self) -> Mask:
        """Say which cells show that their column can be negative."""
        return np.where(self.lo == -np.inf, self.hi <= 0, self.lo < 0)

    def kinds(self) -> Integers:
        """Say which cells are `MEASURED`, which `RANGED`, and which `BOUNDED` on one side."""
        kinds: Integers = np.add(self.lo < self.hi, ~self.two_sided(), dtype=np.int8)
        return kinds

    def stand_ins(self) -> Floats:
        """Return one number for each cell: its midpoint, or its finite end."""
        if self.hi is self.lo:
            return self.lo
        lo = np.where(np.isinf(self.lo), self.hi, self.lo)
        return lo / 2 + np.where(np.isinf(self.hi), lo, self.hi) / 2

    def as_points(self) -> Self:
        """Replace each cell with its stand-in."""
        values = self.stand_ins()
        return replace(self, lo=values, hi=values)

    def distances(self, values: Floats) -> Floats:
        """Return the signed distance from each value to its cell's interval."""
        gaps: Floats = np.clip(values, self.lo, self.hi) - values
        return gaps

    def _tally(self, centre: float = 0.0, unit: float = 1.0) -> _Tally:
        parts = np.zeros((1 + len(self) // CHUNK, len(_Tally._fields)))
        for part, start in zip(parts, range(0, len(self), CHUNK), strict=False):
            run = self[start : start + CHUNK].as_doubles()
            part[:] = len(run), *_core.tally(run.lo, run.hi, centre, unit)
        group = communicator.current()
        sums, farthest = group.sum(parts[:, :-1].sum(axis=0)), group.max(parts[:, -1].max())
        return _Tally._make(np.append(sums, farthest).tolist())

    def mean(self) -> float:
        """Return the mean of the cells' values, with each bound as near to it as it allows.

        A loose bound, such as ``<1000`` among values near 1, thus distorts no statistic.
        """
        sums = self._tally()
        if sums.two_sided in (0, sums.size):
            return sums.stand_ins / sums.size if sums.size else math.nan
        first = sums.midpoints / sums.two_sided
        return first + self._tally(first).offsets / sums.size

    def largest(self, centre: float = 0.0) -> float:
        """Return the largest distance of a cell's value from `centre`."""
        return self._tally(centre).farthest

    def spread(self) -> float:
        """Return the standard deviation of the cells' values or, if they are alike, their size."""
        mean = self.mean()
        unit = self.largest(mean)
        if unit <= 1e-13 * abs(mean):
            return abs(mean) or 1.0
        sums = self._tally(mean, unit)
        return unit * math.sqrt(sums.squares / sums.size)

    def check(self, shape: tuple[int, int], rows: range) -> None:
        """Refuse cells from a file unless they lie in these `rows` of a matrix of this shape."""
        require(self.shape == shape, "the cells are another matrix's")
        check_values("the lower ends", self.lo, None)
        check_values("the upper ends", self.hi, len(self))
        require((self.lo <= self.hi).all(), "the ends of a cell have crossed")
        for at, span in ((self.rows, rows), (self.cols, range(shape[1]))):
            check_array("the cells' positions", at, (len(self),), "i")
            require(((span.start <= at) & (at < span.stop)).all(), "a cell lies outside the matrix")

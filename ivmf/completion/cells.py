"""The cells that solvers read, and the units in which they read them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ivmf import _core
from ivmf._runtime import communicator
from ivmf._typing import Floats, Integers, Mask

# Long passes work on this many cells at a time, so that their temporaries stay in cache.
CHUNK = 1 << 16


@dataclass(frozen=True)
class Cells:
    """Known cells by position. Across ranks, each holds a part of one matrix of this shape."""

    rows: Integers
    cols: Integers
    lo: Floats
    hi: Floats
    shape: tuple[int, int]

    def __len__(self) -> int:
        return len(self.lo)

    def __getitem__(self, chosen: Any) -> Self:
        selected = replace(self, rows=self.rows[chosen], cols=self.cols[chosen])
        lo = self.lo[chosen]
        return replace(selected, lo=lo, hi=lo if self.hi is self.lo else self.hi[chosen])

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

    def count(self, axis: int, which: Callable[[Self], Any] = lambda _: slice(None)) -> Integers:
        """Count, for each row (axis 0) or each column, the cells that `which` selects."""
        counts: Integers = self.total(
            lambda part: np.bincount(part.along(axis)[which(part)], minlength=self.shape[axis])
        )
        return counts

    def along(self, axis: int) -> Integers:
        """Return the rows (axis 0) or the columns."""
        return self.cols if axis else self.rows

    def lines(self, axis: int, span: slice, threads: int, keep: Mask | None = None) -> _core.Lines:
        """Group the cells, or those to `keep`, by their row (axis 0) or column in `span`."""
        along = self.along(axis), self.along(1 - axis)
        sizes = span.start, span.stop - span.start, self.shape[1 - axis]
        return _core.Lines(*along, self.lo, self.hi, keep, *sizes, threads)

    def two_sided(self) -> Any:
        """Say which cells are measured or ranged, and so pull an estimate both ways."""
        return np.isfinite(self.lo) & np.isfinite(self.hi)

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

    def _average(self, values: Callable[[Self], Floats]) -> float:
        def sums(part: Self) -> Floats:
            terms = values(part)
            return np.array([len(terms), terms.sum(dtype=float)])

        size, total = self.total(sums)
        return float(total / size) if size else np.nan

    def _near(self, centre: float) -> Floats:
        """Return the stand-ins, with each bound as near to `centre` as it allows.

        A loose bound, such as ``<1000`` among values near 1, then distorts no statistic.
        """
        if self.hi is self.lo:
            return self.lo
        nearest = np.clip(np.float64(centre), self.lo, self.hi)
        return np.where(self.two_sided(), self.stand_ins(), nearest)

    def mean(self) -> float:
        """Return the mean of the cells' values."""
        first = self._average(lambda c: c.lo if c.hi is c.lo else c.stand_ins()[c.two_sided()])
        if np.isnan(first):
            return self._average(Cells.stand_ins)
        return self._average(lambda part: part._near(first))

    def largest(self, centre: float = 0.0) -> float:
        """Return the largest distance of a cell's value from `centre`."""
        local = max(
            (float(np.abs(c._near(centre) - centre).max()) for c in self.chunks()), default=0
        )
        return float(communicator.current().max(local))

    def spread(self) -> float:
        """Return the standard deviation of the cells' values or, if they are alike, their size."""
        mean = np.float64(self.mean())
        unit = self.largest(mean)
        if unit <= 1e-13 * abs(mean):
            return float(abs(mean)) or 1.0
        return unit * math.sqrt(self._average(lambda c: np.square((c._near(mean) - mean) / unit)))


def logarithms(cells: Cells) -> Cells:
    """Take logs. Upper ends must be positive; a lower end that is not becomes ``-inf``."""
    with np.errstate(divide="ignore"):
        lo = np.log(np.maximum(cells.lo, 0), dtype=float)
    return replace(cells, lo=lo, hi=lo if cells.hi is cells.lo else np.log(cells.hi, dtype=float))


@dataclass(frozen=True)
class Units:
    """Solvers see ``(x - centre) / scale``, where ``x`` is a value or its logarithm.

    `centre` and `scale` have an entry for each column, and a last one for a column never seen.
    """

    centre: Floats
    scale: Floats
    log: bool

    @classmethod
    def shared(cls, n_cols: int, centre: float, scale: float, log: bool) -> Units:
        """Return the same units for all columns."""
        return cls(np.full(n_cols + 1, centre), np.full(n_cols + 1, scale), log)

    def standardize(self, cells: Cells) -> Cells:
        """Convert cells from the data's units, into float64."""
        lo = np.empty(len(cells))
        hi = lo if cells.hi is cells.lo else np.empty(len(cells))
        for start in range(0, len(cells), CHUNK):
            run = slice(start, start + CHUNK)
            part = logarithms(cells[run]) if self.log else cells[run]
            centre, scale = self.centre.take(part.cols), self.scale.take(part.cols)
            np.divide(part.lo - centre, scale, out=lo[run])
            if hi is not lo:
                np.divide(part.hi - centre, scale, out=hi[run])
        return replace(cells, lo=lo, hi=hi)

    def restore(self, values: Floats, cols: Integers) -> Floats:
        """Convert values in the columns `cols` back to the data's units."""
        restored: Floats = values * self.scale[cols] + self.centre[cols]
        return np.exp(restored) if self.log else restored

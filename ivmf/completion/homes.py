"""Which rank keeps each row. On a single process, every step here is trivial.

The lines of the longer side, which are nearly always the rows, stay at home: one rank has all of a
line's cells, and its factors. Every rank has the factors of the shorter side.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ivmf import _core
from ivmf._runtime import communicator
from ivmf._runtime.communicator import Communicator
from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.values.cells import CHUNK, Cells

# Solving for a line costs about as much as this many of its cells.
CELLS_PER_LINE = 8


@dataclass(frozen=True)
class Homes:
    """Rank ``r`` keeps the rows (axis 0) or the columns from ``cuts[r]`` to ``cuts[r + 1]``."""

    shape: tuple[int, int]
    axis: int
    cuts: Integers

    @classmethod
    def of(cls, cells: Cells, axis: int | None = None) -> Self:
        """Give each rank a run of this axis, or of the longer, with an equal share of the work."""
        if communicator.current().size == 1:
            return cls.alone(cells.shape)
        axis = int(np.argmax(cells.shape)) if axis is None else axis
        return cls.balanced(cells.shape, axis, cells.count(axis) + CELLS_PER_LINE)

    @classmethod
    def alone(cls, shape: tuple[int, int]) -> Self:
        """Give one process all lines."""
        return cls(shape, 0, np.array([0, shape[0]]))

    @classmethod
    def balanced(cls, shape: tuple[int, int], axis: int, work: Integers) -> Self:
        """Give the ranks runs of lines with equal sums of `work`, which is positive."""
        size, sums = communicator.current().size, np.cumsum(work)
        return cls(shape, axis, sums.searchsorted(sums[-1] * np.arange(size + 1) // size, "right"))

    @property
    def transposed(self) -> Self:
        """The same homes, in the transpose of the matrix."""
        return replace(self, shape=self.shape[::-1], axis=1 - self.axis)

    def is_cut(self, axis: int) -> bool:
        """Say whether a rank has only some of the rows (axis 0) or the columns."""
        return axis == self.axis and len(self.cuts) > 2

    def span(self, axis: int) -> slice:
        """Return the rows (axis 0) or the columns whose factors this rank has."""
        if not self.is_cut(axis):
            return slice(0, self.shape[axis])
        return slice(*self.cuts[communicator.current().rank :][:2].tolist())

    def over_lines(self, axis: int) -> Communicator:
        """Return the ranks whose lines of this axis, one after another, are all of them."""
        return communicator.current() if self.is_cut(axis) else communicator.SERIAL

    def sharing(self, axis: int) -> Communicator | None:
        """Return the ranks that each have some cells of every line of this axis, if several do."""
        return communicator.current() if self.is_cut(1 - axis) else None

    def bring(self, cells: Cells, keep: Mask | None = None) -> tuple[Cells, Mask | None]:
        """Send the cells, or those to `keep`, home. Return this rank's, and which of them to keep.

        They come in the order of the ranks that had them, and then in their own.
        """
        if not self.is_cut(self.axis):
            return cells, keep
        group, axis = communicator.current(), self.axis
        span, lines = self.span(axis), cells.along(axis)
        if group.min(not len(lines) or span.start <= lines.min() <= lines.max() < span.stop):
            return cells, keep
        owners = np.repeat(np.arange(group.size, dtype=np.int32), np.diff(self.cuts))
        lo = np.ascontiguousarray(cells.lo, float)
        hi = None if group.min(cells.hi is cells.lo) else np.ascontiguousarray(cells.hi, float)
        along = lines, cells.along(1 - axis)
        starts, *fields = _core.route(*along, lo, hi, keep, owners, group.size)
        fields = [group.exchange(fields.pop(0), np.diff(starts)) for _ in range(len(fields))]
        return Cells(fields[axis], fields[1 - axis], fields[2], fields[-1], cells.shape), None

    def local(self, cells: Cells) -> Cells:
        """Number cells that are at home as this rank's factors are numbered."""
        rows, cols = self.span(0), self.span(1)
        return replace(
            cells,
            rows=cells.rows - np.int32(rows.start) if rows.start else cells.rows,
            cols=cells.cols - np.int32(cols.start) if cols.start else cells.cols,
            shape=(rows.stop - rows.start, cols.stop - cols.start),
        )

    def take(self, axis: int, lines: Floats, positions: Integers) -> Floats:
        """Return the lines at these positions in the whole matrix, given this rank's `lines`."""
        span, found = self.span(axis), np.zeros((len(positions), *lines.shape[1:]), lines.dtype)
        here = (span.start <= positions) & (positions < span.stop)
        found[here] = lines[positions[here] - span.start]
        return self.over_lines(axis).sum(found)

    def settle(self, axis: int, lines: Floats, parts: "Homes | None") -> Floats:
        """Return the lines that a fitted model keeps: all of them, or this rank's `parts`.

        The last rank's `lines` end with one for an unseen id, and so does the result.
        """
        group = self.over_lines(axis)
        if parts is None or axis:
            return group.concatenate(lines)
        _core.release_freed_memory()  # The solver's, which makes room for a copy of the lines.
        unseen = group.broadcast(lines[-1:], group.size - 1)
        if group.size == 1:
            return np.concatenate([lines[parts.span(0)], unseen])
        lines = parts.adopt(lines[:-1] if group.rank == group.size - 1 else lines)
        return np.concatenate([lines, unseen])

    def adopt(self, part: NDArray[Any]) -> NDArray[Any]:
        """Return this rank's lines of an array of which each rank has some run, in rank order."""
        group = self.over_lines(self.axis)
        held = np.cumsum([0, *group.gather(len(part))])
        if np.array_equal(held, self.cuts):
            return part
        return group.exchange(part, np.diff(self.cuts.clip(*held[group.rank :][:2])))

    def draw(self, axis: int, draw: Callable[[int], Floats]) -> Floats:
        """Return this rank's lines of ``draw(all lines)``, and use as many random numbers."""
        span, size = self.span(axis), self.shape[axis]

        def skip(count: int) -> None:
            for start in range(0, count, CHUNK):
                draw(min(CHUNK, count - start))

        skip(span.start)
        lines = draw(span.stop - span.start)
        skip(size - span.stop)
        return lines

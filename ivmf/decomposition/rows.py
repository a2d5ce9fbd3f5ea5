"""Matrices that are read a block of rows at a time.

Every sum over rows in this package goes through here. Blocks are converted to float64 as they are
read and partial sums are added across processes, so one piece of code serves an array in memory, a
memory map and the row shards of a cluster job. Every process must make the same calls.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ivmf._ends import survey
from ivmf._runtime import communicator
from ivmf._runtime.communicator import SERIAL, Communicator
from ivmf._typing import Floats
from ivmf.interval import IntervalArray, as_matrix
from ivmf.metrics import _h_mean_of_norms

Array = NDArray[np.float64]

_EVERY = slice(None)
_CELLS_IN_CACHE = 2**17
_CELLS_PER_GRAM_BLOCK = 2**21


@dataclass(frozen=True)
class Rows:
    """A real matrix, of which this process holds `n_local` of the `shape[0]` rows."""

    read: Callable[[slice, slice], Array]
    n_local: int
    shape: tuple[int, int]
    processes: Communicator

    @classmethod
    def of(cls, array: Floats, processes: Communicator = SERIAL, unit: float = 1.0) -> Rows:
        """Read ``array / unit``, where `array` is this process's shard."""

        def read(rows: slice, cols: slice) -> Array:
            block = np.asarray(array[rows, cols], dtype=np.float64)
            if unit != 1:
                return block / unit
            return block if block.itemsize in block.strides else block.copy()  # as BLAS needs

        return cls(read, len(array), (processes.sum(len(array)), array.shape[1]), processes)

    def spans(self, cells: int = _CELLS_IN_CACHE) -> Iterator[slice]:
        """Cut the local rows into blocks. An empty shard has one, so that its sums have a shape."""
        step = max(cells // self.shape[1], 8)
        return (slice(start, start + step) for start in range(0, max(self.n_local, 1), step))

    def __getitem__(self, span: slice) -> Array:
        return self.read(span, _EVERY)

    def sum(self, term: Callable[[slice], Array], cells: int = _CELLS_IN_CACHE) -> Array:
        """Add up the new array `term(span)` over every block of every process."""
        spans = self.spans(cells)
        total = term(next(spans))
        for span in spans:
            total += term(span)
        return self.processes.sum(total)

    def stack(self, block: Callable[[slice], Array], width: int) -> Array:
        """Collect `block(span)` for the local rows."""
        result = np.empty((self.n_local, width))
        for span in self.spans():
            result[span] = block(span)
        return result

    def __matmul__(self, W: Array) -> Array:
        return self.stack(lambda span: self[span] @ W, W.shape[1])

    def transpose_times(self, U: Array) -> Array:
        """Return ``X.T @ U``, where `U` is sharded like the rows."""
        return self.sum(lambda span: U[span].T @ self[span]).T

    def gram(self, other: Rows | None = None) -> Array:
        """Return ``X.T @ X``, or ``X.T @ other``."""

        def term(span: slice) -> Array:
            block = self[span]
            return block.T @ (block if other is None else other[span])

        return self.sum(term, _CELLS_PER_GRAM_BLOCK)

    def triangle(self, block: Callable[[slice], Array]) -> Array:
        """Return the R of the QR factorization of every process's `block(span)`, stacked."""
        parts: list[Array] = []
        for span in self.spans():
            parts.append(block(span))
            if sum(map(len, parts)) > 8 * parts[0].shape[1]:
                parts = [np.linalg.qr(np.vstack(parts), mode="r")]
        return np.linalg.qr(np.vstack(self.processes.gather(np.vstack(parts))), mode="r")

    def mean_with(self, other: Rows) -> Rows:
        """Return the matrix halfway between this one and `other`."""

        def read(rows: slice, cols: slice) -> Array:
            block = self.read(rows, cols) + other.read(rows, cols)
            block *= 0.5
            return block

        return self if other is self else replace(self, read=read)

    def without(self, V: Array) -> Rows:
        """Return the matrix with the orthonormal directions `V` projected out of its rows."""

        def read(rows: slice, cols: slice) -> Array:
            block = self[rows]
            projection = (block @ V) @ V[cols].T
            return np.subtract(block[:, cols], projection, out=projection)

        return replace(self, read=read)

    @property
    def T(self) -> Rows:
        """The transpose, whole on every process, which exchange it a strip at a time."""

        def read(rows: slice, cols: slice) -> Array:
            strip = self.read(_EVERY, rows)
            if self.processes.size > 1:
                strip = np.concatenate(self.processes.gather(strip))
            return strip.T[:, cols]

        n_rows, n_cols = self.shape
        return Rows(read, n_cols, (n_cols, n_rows), SERIAL)


@dataclass(frozen=True)
class IntervalRows:
    """A finite interval matrix in multiples of `unit`, a power of two that keeps squares finite."""

    lo: Rows
    hi: Rows
    unit: float
    is_nonnegative: bool

    @classmethod
    def of(cls, X: Any) -> IntervalRows:
        """Check any accepted input, or this process's shard of it, and prepare to read it."""
        processes = communicator.current()
        cells = finite_matrix(as_matrix(X), X, processes)
        least = processes.min(float(cells.lo.min(initial=0)))
        greatest = processes.max(float(cells.hi.max(initial=0)))
        exponent = math.frexp(max(-least, greatest))[1] - 1
        unit = 2.0**exponent if abs(exponent) > 100 else 1.0
        lo, hi = Rows.of(cells.lo, processes, unit), Rows.of(cells.hi, processes, unit)
        is_point = all(processes.gather(survey(cells.lo, cells.hi).point))
        return cls(lo, lo if is_point else hi, unit, least >= 0)

    @property
    def shape(self) -> tuple[int, int]:
        return self.lo.shape

    @property
    def processes(self) -> Communicator:
        return self.lo.processes

    @property
    def is_point(self) -> bool:
        return self.lo is self.hi

    @property
    def mid(self) -> Rows:
        return self.lo.mean_with(self.hi)

    def h_mean(self, approximate: Callable[[slice], tuple[Array, Array]]) -> float:
        """Score an approximation, given as two new arrays for each block of rows."""

        def squared_errors(span: slice) -> Array:
            lo, hi = approximate(span)
            lo -= self.lo[span]
            hi -= self.hi[span]
            return _sums_of_squares(lo, hi)

        return _h_mean_of_norms(np.sqrt(self.lo.sum(squared_errors)), self._norms)

    @cached_property
    def _norms(self) -> Array:
        return np.sqrt(self.lo.sum(lambda span: _sums_of_squares(self.lo[span], self.hi[span])))


def _sums_of_squares(*blocks: Array) -> Array:
    return np.array([np.vdot(block, block) for block in blocks])


def finite_matrix(cells: IntervalArray, source: Any, processes: Communicator) -> IntervalArray:
    """Return `cells`, or refuse them on every process. Labels come from `source`, if it has any."""
    counts, widths = zip(*processes.gather(cells.shape), strict=True)
    if len(set(widths)) > 1:
        raise ValueError(f"every shard needs the same columns, but they have {list(widths)}")
    if widths[0] == 0 or (sum(counts) == 0):
        shape = (sum(counts), widths[0])
        raise ValueError(
            f"found {shape[0]} sample(s) and {shape[1]} feature(s) (shape={shape}) "
            "while a minimum of 1 is required."
        )
    fault = None
    if not survey(cells.lo, cells.hi).finite:
        i = next(i for i in range(len(cells)) if not survey(cells.lo[i], cells.hi[i]).finite)
        j = int(np.argmax(np.isinf(cells.lo[i]) | np.isinf(cells.hi[i])))
        row, column = sum(counts[: processes.rank]) + i, j
        if hasattr(source, "iloc"):
            row, column = source.index.tolist()[i], source.columns.tolist()[j]
        fault = f"row {row!r}, column {column!r}: [{cells.lo[i, j]:g}, {cells.hi[i, j]:g}]"
    for first in filter(None, processes.gather(fault)):
        raise ValueError(
            f"{first} is missing (NaN) or open-ended, and a decomposition needs finite cells: "
            "estimate such cells first with a completion model such as ivmf.CMC, or drop them"
        )
    return cells

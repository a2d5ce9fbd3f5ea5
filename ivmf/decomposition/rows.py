"""Matrices that are read a block of rows at a time.

Every sum over rows in this package goes through here. Blocks are converted to float64 as they are
read and partial sums are added across processes, so one piece of code serves an array in memory, a
memory map and the row shards of a cluster job. Every process must make the same calls.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ivmf import _core
from ivmf._runtime import communicator
from ivmf._runtime.communicator import SERIAL, Communicator
from ivmf._typing import Floats
from ivmf.interval import IntervalArray, as_matrix
from ivmf.metrics import _h_mean_of_norms

Array = NDArray[np.float64]

_EVERY = slice(None)
_CELLS_IN_CACHE = 2**17
_CELLS_IN_VIEW = 2**22
_LEAST_ROWS_PER_GRAM = 1024  # or adding up the blocks' results costs as much as computing them


@dataclass(frozen=True)
class Rows:
    """A real matrix of some `shape`, of which this process holds the rows `local`."""

    read: Callable[[slice, slice], Array]
    local: range
    shape: tuple[int, int]
    processes: Communicator
    is_view: bool = False  # reading copies nothing, so a product may take far larger blocks

    @classmethod
    def of(cls, array: Floats, processes: Communicator = SERIAL, unit: float = 1.0) -> Rows:
        """Read ``array / unit``, where `array` is this process's shard."""

        def read(rows: slice, cols: slice) -> Array:
            block = np.asarray(array[rows, cols], dtype=np.float64)
            if unit != 1:
                return block / unit
            return block if block.itemsize in block.strides else block.copy()  # as BLAS needs

        counts = processes.gather(len(array))
        first = sum(counts[: processes.rank])
        is_view = array.dtype == np.float64 and array.flags.forc and unit == 1
        local, shape = range(first, first + len(array)), (sum(counts), array.shape[1])
        return cls(read, local, shape, processes, is_view)

    def derived(self, read: Callable[[slice, slice], Array]) -> Rows:
        """Return a matrix of the same shape and shards, whose cells `read` computes."""
        return replace(self, read=read, is_view=False)

    def spans(self, cells: int = _CELLS_IN_CACHE) -> Iterator[slice]:
        """Cut the local rows into blocks. An empty shard has one, so that its sums have a shape."""
        step = max(cells // self.shape[1], 8)
        return (slice(start, start + step) for start in range(0, len(self.local) or 1, step))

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
        result = np.empty((len(self.local), width))
        for span in self.spans(self._cells_per_projection):
            result[span] = block(span)
        return result

    def times(self, span: slice, W: Array) -> Array:
        """Return ``X[span] @ W``. For a thin `W`, BLAS is faster at the transposed product."""
        return (W.T @ self[span].T).T

    def __matmul__(self, W: Array) -> Array:
        return self.stack(lambda span: self.times(span, W), W.shape[1])

    @property
    def _cells_per_product(self) -> int:
        return _CELLS_IN_VIEW if self.is_view else _CELLS_IN_CACHE

    @property
    def _cells_per_projection(self) -> int:
        # BLAS repacks the other operand for every block, which a few hundred rows repay.
        return min(max(_CELLS_IN_CACHE, 256 * self.shape[1]), self._cells_per_product)

    def transpose_times(self, U: Array) -> Array:
        """Return ``X.T @ U``, where `U` is sharded like the rows."""
        return self.sum(lambda span: U[span].T @ self[span], self._cells_per_product).T

    def gram(self, other: Rows | None = None) -> Array:
        """Return ``X.T @ X``, or ``X.T @ other``."""

        def term(span: slice) -> Array:
            block = self[span]
            return block.T @ (block if other is None else other[span])

        return self.sum(term, max(self._cells_per_product, _LEAST_ROWS_PER_GRAM * self.shape[1]))

    def triangle(self, block: Callable[[slice], Array]) -> Array:
        """Return the R of the QR factorization of every process's `block(span)`, stacked."""
        parts: list[Array] = []
        for span in self.spans(self._cells_per_projection):
            parts.append(block(span))
            if sum(map(len, parts)) > 8 * parts[0].shape[1]:
                parts = [_qr_triangle(parts)]
        return _qr_triangle(self.processes.gather(np.vstack(parts)))

    def mean_with(self, other: Rows) -> Rows:
        """Return the matrix halfway between this one and `other`."""

        def read(rows: slice, cols: slice) -> Array:
            block = self.read(rows, cols) + other.read(rows, cols)
            block *= 0.5
            return block

        return self if other is self else self.derived(read)

    def without(self, V: Array) -> Rows:
        """Return the matrix with the orthonormal directions `V` projected out of its rows."""

        def read(rows: slice, cols: slice) -> Array:
            block = self[rows]
            projection = (block @ V) @ V[cols].T
            return np.subtract(block[:, cols], projection, out=projection)

        return self.derived(read)

    @property
    def T(self) -> Rows:
        """The transpose, whole on every process, which exchange it a strip at a time."""

        def read(rows: slice, cols: slice) -> Array:
            return self.processes.concatenate(self.read(_EVERY, rows)).T[:, cols]

        n_rows, n_cols = self.shape
        is_view = self.is_view and self.processes.size == 1
        return Rows(read, range(n_cols), (n_cols, n_rows), SERIAL, is_view)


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
        cells = as_matrix(X)
        least, greatest = check_cells(cells, X, processes)
        exponent = math.frexp(max(-least, greatest))[1] - 1
        unit = 2.0**exponent if abs(exponent) > 100 else 1.0
        lo, hi = Rows.of(cells.lo, processes, unit), Rows.of(cells.hi, processes, unit)
        is_point = cells.lo is cells.hi or all(np.array_equal(lo[s], hi[s]) for s in lo.spans())
        return cls(lo, lo if all(processes.gather(is_point)) else hi, unit, least >= 0)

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

    @property
    def mid(self) -> Rows:
        """The midpoints, computed as they are read."""
        return self.lo.mean_with(self.hi)

    def h_mean(self, approximate: Callable[[slice], tuple[Array, Array]]) -> float:
        """Score an approximation, given for each block of rows. Crossed ends are repaired."""

        def squares(span: slice) -> Array:
            ends = self.lo[span], self.hi[span], *approximate(span)
            return _core.squared_norms(*map(np.ravel, ends))

        return _h_mean_of_norms(*np.sqrt(self.lo.sum(squares)))


def _qr_triangle(blocks: list[Array]) -> Array:
    return np.asarray(np.linalg.qr(np.vstack(blocks), mode="r"))


def check_cells(cells: IntervalArray, source: Any, processes: Communicator) -> tuple[float, float]:
    """Return the range that holds all cells and 0, or refuse the matrix on every process.

    A faulty cell is named by the labels of `source`, if it has any.
    """
    least, greatest = float(cells.lo.min(initial=0)), float(cells.hi.max(initial=0))
    columns = tuple(map(str, getattr(source, "columns", ())))
    counts, widths, names, leasts, greatests = zip(
        *processes.gather((*cells.shape, columns, least, greatest)), strict=True
    )
    if len(set(widths)) > 1 or len(set(names) - {()}) > 1:
        raise ValueError(
            f"every shard needs the same columns, in the same order (they have {list(widths)})"
        )
    if 0 in (shape := (sum(counts), widths[0])):
        raise ValueError(
            f"found {shape[0]} sample(s) and {shape[1]} feature(s) (shape={shape}) "
            "while a minimum of 1 is required."
        )
    if math.isinf(min(leasts)) or math.isinf(max(greatests)):
        fault = _first_open_cell(cells, source, first_row=sum(counts[: processes.rank]))
        raise ValueError(
            f"{next(filter(None, processes.gather(fault)))} is missing (NaN) or open-ended, and a "
            "decomposition needs finite cells: estimate such cells first with a completion model "
            "such as ivmf.CMC, or drop them"
        )
    return min(leasts), max(greatests)


def _first_open_cell(cells: IntervalArray, source: Any, first_row: int) -> str | None:
    is_open = np.isinf(cells.lo.min(axis=1)) | np.isinf(cells.hi.max(axis=1))
    if not is_open.any():
        return None
    i = int(is_open.argmax())
    j = int(np.argmax(np.isinf(cells.lo[i]) | np.isinf(cells.hi[i])))
    row, column = first_row + i, j
    if hasattr(source, "iloc"):
        row, column = source.index.tolist()[i], source.columns.tolist()[j]
    return f"row {row!r}, column {column!r}: [{cells.lo[i, j]:g}, {cells.hi[i, j]:g}]"

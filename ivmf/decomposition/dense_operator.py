"""An array or a memory map as an operator. It is read in blocks, each converted to float64."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ivmf._runtime.communicator import SERIAL, Communicator
from ivmf._runtime.memory import memory_limit
from ivmf._typing import Floats
from ivmf.decomposition.eigen import is_worth_forming
from ivmf.decomposition.operators import (
    CELLS_IN_CACHE,
    EVERY,
    Array,
    Operator,
    Selection,
    Symmetric,
    layout,
    runs_in_cache,
)

_CELLS_IN_VIEW = 2**24
_LEAST_ROWS_PER_GRAM = 1024  # or adding up the blocks' results costs as much as computing them
# A large matrix multiplies this many vectors while it waits for memory. A small one does not wait.
_WIDE_BLOCK, _NARROW_BLOCK = 16, 4
_GRAM_SPEEDUP = 12  # A Gram matrix takes this share of the time of multiplying the identity.


@dataclass(frozen=True, eq=False)
class DenseOperator(Operator):
    """The matrix whose cells `read` gives."""

    read: Callable[[Selection, slice], Array]
    is_view: bool  # Reading copies nothing, so a product may take far larger blocks.

    @classmethod
    def of(cls, array: Floats, processes: Communicator = SERIAL, unit: float = 1.0) -> Self:
        """Read ``array / unit``, where `array` is this process's shard."""

        def read(rows: Selection, cols: slice) -> Array:
            block = np.asarray(array[rows, cols], dtype=np.float64)
            if unit != 1:
                return block / unit
            return block if block.itemsize in block.strides else block.copy()  # as BLAS needs

        is_view = array.dtype == np.float64 and array.flags.forc and unit == 1
        return cls(*layout(array.shape, processes), processes, read, is_view)

    def times(self, W: Array, span: slice = EVERY) -> Array:  # noqa: D102
        if span != EVERY:
            return (W.T @ self.block(span).T).T  # For a thin W, BLAS is faster at the transpose.
        product = np.empty((len(self.local), W.shape[1]))
        for span in self.spans():
            product[span] = self.times(W, span)
        return product

    def transpose_times(self, U: Array) -> Array:  # noqa: D102
        return self._sum(lambda span: U[span].T @ self.block(span), self._cells_per_product).T

    def block(self, rows: Selection, cols: Selection = EVERY) -> Array:  # noqa: D102
        return self.read(rows, cols) if isinstance(cols, slice) else self.read(rows, EVERY)[:, cols]

    def spans(self) -> Iterator[slice]:  # noqa: D102
        return self._runs(self._cells_per_product)

    def tiles(self) -> Iterator[tuple[slice, slice]]:  # noqa: D102
        return ((span, EVERY) for span in self._runs(CELLS_IN_CACHE))

    def _column_moments(self) -> Array:
        def moments(span: slice) -> Array:
            block = self.block(span)
            return np.stack([block.sum(axis=0), np.einsum("ij,ij->j", block, block)])

        return self._sum(moments, CELLS_IN_CACHE)

    def centred(self, mean: Array, scale: Array | None = None) -> Self:  # noqa: D102
        def read(rows: Selection, cols: slice) -> Array:
            block = self.read(rows, cols) - mean[cols]
            return block if scale is None else np.divide(block, scale[cols], out=block)

        return replace(self, read=read, is_view=False)

    def half_sum(self, other: Self, sign: int = 1) -> Self:  # noqa: D102
        def read(rows: Selection, cols: slice) -> Array:
            combine = np.add if sign > 0 else np.subtract
            block: Array = combine(self.read(rows, cols), other.read(rows, cols))
            block *= 0.5
            return block

        return replace(self, read=read, is_view=False)

    @property
    def is_costly(self) -> bool:  # noqa: D102
        side = min(self.shape)
        return not is_worth_forming(side, self._cost_of_gram(side), rank=1)

    def gram(self) -> Symmetric:  # noqa: D102
        return self._symmetric(self.shape[1], Operator.gram, lambda: self.cross_product(self))

    def row_gram(self) -> Symmetric:  # noqa: D102
        def read_transpose(rows: Selection, cols: slice) -> Array:
            """Give every process whole columns, which they exchange a strip at a time."""
            return self.processes.concatenate(self.block(EVERY, rows)).T[:, cols]

        (n, m), is_view = self.shape, self.is_view and self.processes.size == 1
        transpose = DenseOperator((m, n), range(m), SERIAL, read_transpose, is_view)
        return self._symmetric(n, Operator.row_gram, lambda: transpose.cross_product(transpose))

    def cross_product(self, other: Self) -> Array:  # noqa: D102
        def term(span: slice) -> Array:
            block = self.block(span)
            return block.T @ (block if other is self else other.block(span))

        return self._sum(term, max(self._cells_per_product, _LEAST_ROWS_PER_GRAM * self.shape[1]))

    def _symmetric(
        self, size: int, of: Callable[[Operator], Symmetric], form: Callable[[], Array]
    ) -> Symmetric:
        """Return the Gram matrix that is `of` this one, with the shortcut to it."""
        repeated = functools.cache(lambda: of(self._for_many_passes()))
        return Symmetric(
            size,
            lambda W: repeated().times(W),
            self.processes,
            _WIDE_BLOCK if self.is_costly else _NARROW_BLOCK,
            form,
            self._cost_of_gram(size),
        )

    def _cost_of_gram(self, size: int) -> float:
        """Count, in products with a vector, the Gram matrix and then the work on it."""
        if (
            self._share_of_memory(self.shape[0] * self.shape[1])
            > 1
            > self._share_of_memory(6 * size**2)
        ):
            return 0  # The matrix is on disk, and is best read once.
        return size * (1 + size**2 / (self.shape[0] * self.shape[1])) / _GRAM_SPEEDUP

    def _for_many_passes(self) -> DenseOperator:
        """Compute the cells once, if they take no more room than a Gram matrix would have."""
        n, m = self.shape
        if self.is_view or max(n, m) > 4 * min(n, m) or self._share_of_memory(n * m) > 0.25:
            return self
        cells = np.empty((len(self.local), m))
        for span in self._runs(CELLS_IN_CACHE):
            cells[span] = self.block(span)
        return replace(self, read=lambda rows, cols: cells[rows, cols], is_view=True)

    def _share_of_memory(self, numbers: int) -> float:
        return 8 * numbers / self.processes.min(memory_limit())

    @property
    def _cells_per_product(self) -> int:
        return _CELLS_IN_VIEW if self.is_view else CELLS_IN_CACHE

    def _runs(self, cells: int) -> Iterator[slice]:
        return runs_in_cache(len(self.local), self.shape[1], cells)

    def _sum(self, term: Callable[[slice], Array], cells: int) -> Array:
        """Add up the new array `term(span)` over every block of every process."""
        spans = self._runs(cells)
        total = term(next(spans))
        for span in spans:
            total += term(span)
        return self.processes.sum(total)

"""A real matrix as the decompositions see it: products with thin matrices, and blocks of cells.

An operator hides whether its matrix is an array, a memory map or sparse, and whether its rows are
shared among the processes of a cluster job. Every process must make the same calls.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ivmf._runtime.communicator import Communicator
from ivmf._typing import Integers
from ivmf.decomposition.caching import cached

Array = NDArray[np.float64]
Selection = slice | Integers

EVERY = slice(None)
CELLS_IN_CACHE = 2**17


@dataclass(frozen=True)
class Symmetric:
    """A symmetric matrix, the same on every process, which need never be formed."""

    size: int
    times: Callable[[Array], Array]
    processes: Communicator
    width: int = 8  # Multiplying this many vectors costs little more than multiplying one.
    # A quicker way to the matrix than multiplying the identity, and how many vectors could be
    # multiplied in the time that it takes.
    shortcut: Callable[[], Array] | None = None
    shortcut_cost: float = np.inf

    @classmethod
    def of(cls, matrix: Array, processes: Communicator) -> Symmetric:
        """Wrap a matrix that has been formed already."""
        return cls(len(matrix), matrix.__matmul__, processes, 1, lambda: matrix, 0)

    @property
    def cost_of_forming(self) -> float:
        """How many vectors could be multiplied in the time that `form` takes."""
        return self.size if self.shortcut is None else self.shortcut_cost

    def form(self) -> Array:
        """Return the matrix."""
        return matrix_of(self.times, self.size) if self.shortcut is None else self.shortcut()

    def plus_diagonal(self, diagonal: Array) -> Symmetric:
        """Return the sum with a diagonal matrix."""
        return replace(
            self,
            times=lambda W: self.times(W) + diagonal[:, None] * W,
            shortcut=lambda: self.form() + np.diag(diagonal),
            shortcut_cost=self.cost_of_forming,
        )

    def without(self, V: Array) -> Symmetric:
        """Project out the orthonormal columns `V`, before each product and after it.

        Unlike the formed matrix, such products resolve eigenvalues far under those of `V`.
        """

        def project(W: Array) -> Array:
            return W - V @ (V.T @ W)

        return replace(self, times=lambda W: project(self.times(project(W))), shortcut=None)


@dataclass(frozen=True, eq=False)
class Operator(ABC):
    """A matrix X of some `shape`, of which this process holds the rows `local`."""

    shape: tuple[int, int]
    local: range
    processes: Communicator

    is_sparse: ClassVar[bool] = False

    @abstractmethod
    def times(self, W: Array, span: slice = EVERY) -> Array:
        """Return ``X[span] @ W``, where `span` counts from this process's first row."""

    @abstractmethod
    def transpose_times(self, U: Array) -> Array:
        """Return ``X.T @ U``, where `U` is shared among the processes like the rows."""

    @abstractmethod
    def block(self, rows: Selection, cols: Selection = EVERY) -> Array:
        """Return the cells in some of this process's rows and some columns, to read only."""

    @abstractmethod
    def spans(self) -> Iterator[slice]:
        """Cut the local rows into runs that suit `times`."""

    @abstractmethod
    def tiles(self) -> Iterator[tuple[slice, slice]]:
        """Cut the local cells into blocks that stay in the cache."""

    @abstractmethod
    def _column_moments(self) -> Array:
        """Compute `column_moments`."""

    @abstractmethod
    def centred(self, mean: Array, scale: Array | None = None) -> Self:
        """Return ``(X - mean) / scale``."""

    @abstractmethod
    def half_sum(self, other: Self, sign: int = 1) -> Self:
        """Return ``(X + sign * other) / 2``, where `other` is the other end of one matrix."""

    @cached
    def column_moments(self) -> Array:
        """Two rows: each column's sum, and its sum of squares."""
        return self._column_moments()

    @property
    def is_costly(self) -> bool:
        """Whether the matrix is so large that it pays to stop a search for vectors early."""
        return False

    def limit_threads(self) -> AbstractContextManager[Any]:
        """Keep BLAS out of the way of this matrix's products, in a ``with`` block."""
        return nullcontext()

    def __matmul__(self, W: Array) -> Array:
        return self.times(W)

    def own_rows(self, whole: Array) -> Array:
        """Return this process's part of an array with a row for each row of the matrix."""
        return whole[self.local.start : self.local.stop]

    def squared_norm(self) -> float:
        """Return the sum of the squares of all cells."""
        return float(self.column_moments[1].sum())

    def gram(self) -> Symmetric:
        """Return ``X.T @ X``."""
        return Symmetric(self.shape[1], lambda W: self.transpose_times(self @ W), self.processes)

    def row_gram(self) -> Symmetric:
        """Return ``X @ X.T``."""

        def times(W: Array) -> Array:
            return self.processes.concatenate(self @ self.transpose_times(self.own_rows(W)))

        return Symmetric(self.shape[0], times, self.processes)

    def cross_product(self, other: Self) -> Array:
        """Return ``X.T @ other``."""
        return matrix_of(lambda W: self.transpose_times(other @ W), self.shape[1])

    def triangle(self, block: Callable[[slice], Array]) -> Array:
        """Return the R of the QR factorization of every process's `block(span)`, stacked."""
        parts: list[Array] = []
        for span in self.spans():
            parts.append(block(span))
            if sum(map(len, parts)) > 8 * parts[0].shape[1]:
                parts = [qr_triangle(np.vstack(parts))]
        return qr_triangle(np.vstack(self.processes.gather(np.vstack(parts))))


def layout(local_shape: tuple[int, ...], processes: Communicator) -> tuple[tuple[int, int], range]:
    """Return the shape of a matrix whose rows the processes share, and this process's rows."""
    counts = processes.gather(local_shape[0])
    first = sum(counts[: processes.rank])
    return (sum(counts), local_shape[1]), range(first, first + local_shape[0])


def runs(length: int, step: int) -> Iterator[slice]:
    """Cut `length` rows into runs. Without rows there is one, so that its sums have a shape."""
    return (slice(start, start + step) for start in range(0, length or 1, step))


def runs_in_cache(length: int, width: int, cells: int = CELLS_IN_CACHE) -> Iterator[slice]:
    """Cut `length` rows of some `width` into runs of about so many `cells`."""
    return runs(length, max(cells // max(width, 1), 8))


def evenly_spread(positions: Integers) -> Array:
    """Map whole numbers into [0, 1), by steps of the golden ratio, which fall into no rhythm."""
    return np.asarray(positions * (5**0.5 - 1) / 2 % 1, np.float64)


def evenly_spaced(length: int, count: int) -> Integers:
    """Return about `count` of the positions under `length`, rising, or all if there are no more."""
    if count >= length:
        return np.arange(length)
    return np.unique((evenly_spread(np.arange(count)) * length).astype(np.int64))


def matrix_of(times: Callable[[Array], Array], size: int) -> Array:
    """Return the square matrix whose products are `times`."""
    starts = range(0, size, 32)
    return np.hstack([times(np.eye(size, min(32, size - start), -start)) for start in starts])


def qr_triangle(tall: Array) -> Array:
    """Return the R of a QR factorization, from runs of rows that stay in the cache."""
    step = max(CELLS_IN_CACHE // max(tall.shape[1], 1), 8 * tall.shape[1])
    if len(tall) > step:
        return qr_triangle(np.vstack([qr_triangle(tall[run]) for run in runs(len(tall), step)]))
    return np.asarray(np.linalg.qr(tall, mode="r"))

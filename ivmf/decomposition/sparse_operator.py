"""A sparse matrix as an operator. Centring it stores no further cell."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ivmf import _core
from ivmf._runtime.communicator import SERIAL, Communicator
from ivmf._runtime.threads import blas_threads, thread_count
from ivmf.decomposition.caching import cached
from ivmf.decomposition.operators import (
    EVERY,
    Array,
    Operator,
    Selection,
    Symmetric,
    layout,
    runs,
    runs_in_cache,
)
from ivmf.interval import SparseIntervalArray
from ivmf.interval.sparse import with_entries

_LEAST_ROWS_PER_SPAN = 2**15
_CELLS_IN_TILE = 2**19  # SciPy is slow to select fewer.


@dataclass(frozen=True, eq=False)
class SparseOperator(Operator):
    """A sparse matrix, less any `mean` in each row.

    A wide matrix is stored as its transpose. The products then run through the long side in order,
    and only the short side, which stays in the cache, is reached at random.
    """

    stored: Any  # in CSR form
    is_transposed: bool
    mean: Array | None = None

    is_sparse = True

    @classmethod
    def of_ends(
        cls, cells: SparseIntervalArray, processes: Communicator = SERIAL, unit: float = 1.0
    ) -> tuple[Self, Self]:
        """Read both ends of ``cells / unit``, where `cells` is this process's shard."""
        is_wide = cells.shape[0] < cells.shape[1]
        shape, local = layout(cells.shape, processes)
        stored = cells.T if is_wide else cells

        def read(end: Any) -> Any:
            values = np.ascontiguousarray(end.data, np.float64)
            matrix = with_entries(end, values if unit == 1 else values / unit)
            return cls(shape, local, processes, matrix, is_wide)

        return read(stored.lo), read(stored.hi)

    def times(self, W: Array, span: slice = EVERY) -> Array:  # noqa: D102
        if self.is_transposed:
            product = self._stored_times(W, transposed=True)[span]
        else:
            product = self._stored_times(W, span)
        if self.mean is not None:
            product -= self.mean @ W
        return product

    def transpose_times(self, U: Array) -> Array:  # noqa: D102
        product = self._stored_times(U, transposed=not self.is_transposed)
        if self.mean is not None:
            product -= np.outer(self.mean, U.sum(axis=0))
        return self.processes.sum(product)

    def block(self, rows: Selection, cols: Selection = EVERY) -> Array:  # noqa: D102
        part = self.stored[cols][:, rows].T if self.is_transposed else self.stored[rows][:, cols]
        return np.asarray(part.toarray("C") - (0 if self.mean is None else self.mean[cols]))

    def spans(self) -> Iterator[slice]:  # noqa: D102
        return runs(len(self.local), max(self.shape[1], _LEAST_ROWS_PER_SPAN))

    def tiles(self) -> Iterator[tuple[slice, slice]]:  # noqa: D102
        for run in runs_in_cache(self.stored.shape[0], self.stored.shape[1], _CELLS_IN_TILE):
            yield (EVERY, run) if self.is_transposed else (run, EVERY)

    def _column_moments(self) -> Array:
        values, cols, m = self.stored.data, self._column_of_entries(), self.shape[1]
        moments = np.zeros((2, m))
        if self.mean is not None:
            absent = len(self.local) - np.bincount(cols, minlength=m)
            moments += -absent * self.mean, absent * self.mean**2
            values = values - self.mean[cols]
        moments += np.bincount(cols, values, m), np.bincount(cols, values**2, m)
        return self.processes.sum(moments)

    def squared_norm(self) -> float:  # noqa: D102
        if self.mean is not None:
            return super().squared_norm()
        return float(self.processes.sum(self.stored.data @ self.stored.data))

    def centred(self, mean: Array, scale: Array | None = None) -> Self:  # noqa: D102
        stored, mean = self.stored, mean if self.mean is None else self.mean + mean
        if scale is not None:
            stored = with_entries(stored, stored.data / scale[self._column_of_entries()])
            mean = mean / scale
        return replace(self, stored=stored, mean=mean if mean.any() else None)

    def half_sum(self, other: Self, sign: int = 1) -> Self:  # noqa: D102
        values = (self.stored.data + sign * other.stored.data) / 2
        mean = self.mean if sign > 0 else None  # The two ends of a matrix have one mean.
        return replace(self, stored=with_entries(self.stored, values), mean=mean)

    def limit_threads(self) -> AbstractContextManager[Any]:  # noqa: D102
        return blas_threads(1)

    def gram(self) -> Symmetric:  # noqa: D102
        if self.is_transposed or self.mean is not None:
            return super().gram()
        return replace(super().gram(), times=lambda W: self.processes.sum(self._gram_times(W)))

    def row_gram(self) -> Symmetric:  # noqa: D102
        if not self.is_transposed or self.mean is not None or self.processes.size > 1:
            return super().row_gram()
        return replace(super().row_gram(), times=self._gram_times)

    @cached
    def _entries(self) -> tuple[Any, Any, Array]:
        """The stored matrix in the core's types."""
        starts, places = self.stored.indptr, self.stored.indices
        return (
            np.asarray(starts, np.int64),
            np.ascontiguousarray(places, np.int32),
            self.stored.data,
        )

    def _column_of_entries(self) -> Any:
        if self.is_transposed:
            return np.repeat(np.arange(self.shape[1]), np.diff(self.stored.indptr))
        return self.stored.indices

    def _stored_times(self, dense: Array, span: slice = EVERY, transposed: bool = False) -> Array:
        """Return ``stored[span] @ dense``, or ``stored.T @ dense``."""
        starts, places, values = self._entries
        if span != EVERY:
            starts = starts[span.start : span.stop + 1]
            own = slice(starts[0], starts[-1])
            starts, places, values = starts - starts[0], places[own], values[own]
        rows = self.stored.shape[1] if transposed else len(starts) - 1
        product = _core.times_dense(starts, places, values, transposed, rows, dense, thread_count())
        return np.asarray(product, np.float64)

    def _gram_times(self, dense: Array) -> Array:
        """Return ``stored.T @ stored @ dense``, in one pass that stores nothing for a long row."""
        return np.asarray(_core.gram_times_dense(*self._entries, dense, thread_count()), np.float64)

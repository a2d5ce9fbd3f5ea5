"""The known cells of a sparse interval matrix."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ivmf import _core
from ivmf._inputs.ends import censored_ends, check_limit, checked_ends
from ivmf._inputs.frames import as_pandas
from ivmf._inputs.labels import MAX_SIDE, as_labels, as_positions, factorize_ids
from ivmf._runtime.advice import Advice
from ivmf._runtime.threads import thread_count
from ivmf._typing import Floats, Integers, Labels
from ivmf.interval import IntervalArray, SparseIntervalArray

DUPLICATE_RULES = ("keep", "mean", "first", "last", "hull", "error")


class Observations:
    """Cells of a matrix, each with a row, a column and an interval. All others are missing.

    ``len`` and indexing go by cell, so scikit-learn's splitters split cells. A selection keeps the
    whole matrix's rows and columns. There can be 2**31 - 1 of each, and any number of cells.

    Parameters
    ----------
    rows, cols : array_like of shape (n_cells,)
        Labels: all integers or all strings.
    lo, hi : array_like of shape (n_cells,)
        The ends, as for `IntervalArray`.
    duplicates : {"keep", "mean", "first", "last", "hull", "error"}, optional
        What a cell that is given several times becomes: separate observations (the default), the
        interval mean of its values, the first, the last, or the range that covers them. A missing
        value never replaces another.

    Attributes
    ----------
    lo, hi : ndarray of shape (n_cells,)
    row_positions, col_positions : ndarray of shape (n_cells,)
    row_labels, col_labels : ndarray or None
        The label at each position: sorted, unless given to `from_positions`.
    matrix_shape : tuple of int
    n_duplicates : int
        How many of the given cells repeated an earlier one.

    Examples
    --------
    >>> from ivmf import Observations
    >>> Observations(["ann", "ann", "bo"], [10, 20, 10], [5, 3, 4]).censor(ceiling=5)
    <Observations: 3 cells of a 2 x 2 matrix; 2 measured, 1 censored, 0 ranged>
    """

    lo: Floats
    hi: Floats
    row_positions: Integers
    col_positions: Integers
    row_labels: Labels | None
    col_labels: Labels | None
    matrix_shape: tuple[int, int]
    n_duplicates: int

    def __init__(
        self,
        rows: ArrayLike,
        cols: ArrayLike,
        lo: ArrayLike,
        hi: ArrayLike | None = None,
        *,
        duplicates: str | None = None,
    ) -> None:
        _check_lengths(rows=rows, cols=cols, lo=lo)
        self.row_labels, self.row_positions = factorize_ids(rows, "rows")
        self.col_labels, self.col_positions = factorize_ids(cols, "cols")
        self.matrix_shape = len(self.row_labels), len(self.col_labels)
        self._set_cells(lo, hi, duplicates)

    @classmethod
    def from_positions(
        cls,
        rows: ArrayLike,
        cols: ArrayLike,
        lo: ArrayLike,
        hi: ArrayLike | None = None,
        *,
        shape: tuple[int, int] | None = None,
        row_labels: ArrayLike | None = None,
        col_labels: ArrayLike | None = None,
        duplicates: str | None = None,
    ) -> Observations:
        """Build from positions that count from 0.

        Parameters
        ----------
        rows, cols, lo, hi, duplicates
            As for the class.
        shape : tuple of int, optional
            By default the number of labels, or else just enough for the positions.
        row_labels, col_labels : array_like, optional
            A distinct label for each position.

        Examples
        --------
        >>> Observations.from_positions([0, 2], [1, 1], [4, 5], shape=(3, 4)).matrix_shape
        (3, 4)
        """
        _check_lengths(rows=rows, cols=cols, lo=lo)
        self = cls.__new__(cls)
        n, m = shape or (None, None)
        n, self.row_positions, self.row_labels = _axis(rows, n, row_labels, "row")
        m, self.col_positions, self.col_labels = _axis(cols, m, col_labels, "column")
        self.matrix_shape = n, m
        self._set_cells(lo, hi, duplicates)
        return self

    @classmethod
    def from_sparse(cls, matrix: Any, *, duplicates: str | None = None) -> Observations:
        """Build from a SciPy sparse matrix: an absent entry is missing, a stored zero is a zero.

        Examples
        --------
        >>> from scipy.sparse import coo_array
        >>> Observations.from_sparse(coo_array(([0, 7], ([0, 1], [1, 0])))).lo
        array([0., 7.])
        """
        if matrix.ndim != 2:
            raise ValueError(f"expected a matrix, not shape {matrix.shape}. Reshape your data")
        entries = matrix.tocoo()
        return cls.from_positions(
            entries.row, entries.col, entries.data, shape=entries.shape, duplicates=duplicates
        )

    def to_sparse(self) -> SparseIntervalArray:
        """Return the matrix to decompose, in which every missing cell is ``[0, 0]``.

        Its rows and columns are in the order of `row_labels` and `col_labels`. A cell that was
        kept several times gets the range that covers its values.

        Examples
        --------
        >>> Observations(["ann", "ann", "bo"], [10, 10, 20], [5, 3, 4]).to_sparse().toarray()
        IntervalArray([[[3, 5], [0, 0]],
                       [[0, 0], [4, 4]]], shape=(2, 2))
        """
        from scipy.sparse import coo_array  # slow to import

        cells = self[np.isfinite(self.lo) | np.isfinite(self.hi)]
        if cells.n_duplicates:
            cells._merge_repeats("hull")
        places = cells.row_positions, cells.col_positions
        pattern = coo_array((np.arange(len(cells)), places), self.matrix_shape).tocsr()
        stored = IntervalArray._of((cells.lo, cells.hi))[pattern.data]
        return SparseIntervalArray._of(pattern, pattern)._with_stored(stored)

    @classmethod
    def _from_dense(cls, matrix: IntervalArray, frame: Any = None) -> Observations:
        """Take the cells that are not missing, and the labels of `frame`, whatever their type."""
        self = cls.__new__(cls)
        known = np.isfinite(matrix.lo) | np.isfinite(matrix.hi)
        n, m = self.matrix_shape = known.shape
        self.row_positions = np.repeat(np.arange(n, dtype=np.int32), known.sum(axis=1))
        self.col_positions = np.broadcast_to(np.arange(m, dtype=np.int32), (n, m))[known]
        self.row_labels = None if frame is None else frame.index.to_numpy()
        self.col_labels = None if frame is None else frame.columns.to_numpy()
        self.lo, self.hi = checked_ends(matrix.lo[known], matrix.hi[known])
        self.n_duplicates = 0
        return self

    def _name(self, cell: int) -> str:
        one = self[cell]
        return f"row {one.rows.tolist()[0]!r}, column {one.cols.tolist()[0]!r}"

    def _set_cells(self, lo: ArrayLike, hi: ArrayLike | None, rule: str | None) -> None:
        if rule is not None and rule not in DUPLICATE_RULES:
            raise ValueError(f"duplicates must be one of {DUPLICATE_RULES}, not {rule!r}")
        self.lo = self.hi = np.broadcast_to(0.0, len(self.row_positions))  # So that _name works.
        self.lo, self.hi = checked_ends(lo, hi, place=lambda index: self._name(index[0]))
        rows, cols = map(np.ascontiguousarray, (self.row_positions, self.col_positions))
        self.n_duplicates = _core.count_repeats(rows, cols, thread_count())
        if self.n_duplicates and rule not in (None, "keep"):
            self._merge_repeats(rule)

    def _keys(self) -> Integers:
        keys = self.row_positions.astype(np.int64)
        keys *= self.matrix_shape[1]
        keys += self.col_positions
        return keys

    def _merge_repeats(self, rule: str | None) -> None:
        """Leave one cell where each run of repeats began."""
        _, first, group, counts = np.unique(self._keys(), True, True, True)
        if rule == "error":
            raise ValueError(
                Advice(
                    f"{self.n_duplicates:,} of the cells repeat an earlier one, such as "
                    f"{self._name(first[counts > 1].min())}",
                    "remove them, or pass {}, 'mean', 'first', 'last' or 'hull'",
                    {"duplicates": "keep"},
                )
            )
        known = np.flatnonzero(np.isfinite(self.lo) | np.isfinite(self.hi))
        known = known[np.argsort(group[known], kind="stable")]
        filled, starts, sizes = np.unique(group[known], return_index=True, return_counts=True)
        ends = []
        for end, extreme in ((self.lo, np.minimum), (self.hi, np.maximum)):
            values, merged = end[known], end[first]
            if rule in ("first", "last"):
                merged[filled] = values[starts + (sizes - 1) * (rule == "last")]
            elif rule == "hull":
                merged[filled] = extreme.reduceat(values, starts)
            else:  # Clipping keeps the mean of equal values exact, so that it still meets a limit.
                mean = np.add.reduceat(values, starts, dtype=np.float64) / sizes
                extremes = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
                merged[filled] = np.clip(mean, *extremes)
            ends.append(merged)
        order = np.argsort(first)
        vars(self).update(vars(self[first[order]]))
        self.lo, self.hi = checked_ends(ends[0][order], ends[1][order])

    @property
    def rows(self) -> Labels:
        """Each cell's row: its label, or its position if there are no labels."""
        return (
            self.row_positions if self.row_labels is None else self.row_labels[self.row_positions]
        )

    @property
    def cols(self) -> Labels:
        """Each cell's column: its label, or its position if there are no labels."""
        return (
            self.col_positions if self.col_labels is None else self.col_labels[self.col_positions]
        )

    def __len__(self) -> int:
        return len(self.lo)

    def __getitem__(self, cells: Any) -> Observations:
        if isinstance(cells, Integral):
            cells = [cells]
        chosen = copy.copy(self)
        chosen.row_positions = self.row_positions[cells]
        chosen.col_positions = self.col_positions[cells]
        chosen.lo = self.lo[cells]
        chosen.hi = chosen.lo if self.hi is self.lo else self.hi[cells]
        return chosen

    # scikit-learn selects through these two, and without them makes a list of single cells.
    @property
    def iloc(self) -> Observations:
        """The cells themselves, which are indexed by position already."""
        return self

    def take(self, indices: ArrayLike, axis: int = 0) -> Observations:
        """Return ``self[indices]``.

        Examples
        --------
        >>> Observations([1, 2], [1, 1], [4, 5]).take([1]).lo
        array([5.])
        """
        return self[np.take(np.arange(len(self)), np.asarray(indices), axis)]

    def __repr__(self) -> str:
        measured = np.count_nonzero(self.lo == self.hi)
        bounded = np.count_nonzero(np.isinf(self.lo) != np.isinf(self.hi))
        ranged = np.count_nonzero(np.isfinite(self.lo) & np.isfinite(self.hi)) - measured
        repeats = f"; {self.n_duplicates:,} repeated" if self.n_duplicates else ""
        return (
            f"<Observations: {len(self):,} cells of a {self.matrix_shape[0]:,} x "
            f"{self.matrix_shape[1]:,} matrix; {measured:,} measured, {bounded:,} censored, "
            f"{ranged:,} ranged{repeats}>"
        )

    def _limit_of_cells(self, name: str, limit: Any) -> Floats | None:
        (n, m), limit = self.matrix_shape, as_pandas(limit)
        if isinstance(limit, Mapping) or (hasattr(limit, "iloc") and limit.ndim == 1):
            limit = self._limit_of_columns(name, dict(limit))
        elif hasattr(limit, "iloc"):
            limit = self._limit_of_frame(name, limit)
        shapes = {"column": (m,), "observation": (len(self),), "cell of the matrix": (n, m)}
        values = check_limit(name, limit, shapes)
        if values is None or values.shape not in ((m,), (n, m)):
            return values
        if len(self) == m == values.size and not np.array_equal(self.col_positions, np.arange(m)):
            raise ValueError(
                f"{name} has {m} values, which could be one per column or one per observation: "
                "give a mapping from column to limit, or a matrix"
            )
        return np.broadcast_to(values, (n, m))[self.row_positions, self.col_positions]

    def _limit_of_frame(self, name: str, frame: Any) -> Any:
        """Put a table of limits in the order of the labels, on each axis that has labels."""
        for axis, labels in enumerate((self.row_labels, self.col_labels)):
            given = frame.axes[axis]
            if labels is None or given.tolist() == labels.tolist():
                continue
            if not given.is_unique or (given.get_indexer(labels) < 0).any():
                raise ValueError(
                    f"{name} must have each of the data's {('row', 'column')[axis]} labels once; "
                    f"pass {name}.to_numpy() to match its cells by position"
                )
            frame = frame.reindex(labels, axis=axis)
        return frame

    def _limit_of_columns(self, name: str, limits: dict[Any, float]) -> Floats:
        known = np.arange(self.matrix_shape[1]) if self.col_labels is None else self.col_labels
        columns = known.tolist()
        if strays := limits.keys() - set(columns):
            raise ValueError(
                f"{name} names {min(strays, key=str)!r}, which is not a column: they are labelled "
                f"like {columns[0]!r}"
            )
        values = np.array([limits.get(column, np.nan) for column in columns], dtype=float)
        return np.broadcast_to(values, self.matrix_shape)

    def censor(self, floor: Any = None, ceiling: Any = None) -> Observations:
        """Read the cells that reach a limit as lying beyond it, like `IntervalArray.censor`.

        Parameters
        ----------
        floor, ceiling : float, array_like or mapping, optional
            One limit; one per column, in the order of `col_labels` or as a mapping or Series by
            label; one per observation; or one per cell of the matrix, by label if it is a
            DataFrame. NaN means none.

        Examples
        --------
        >>> Observations([1, 1], ["Cu", "Ni"], [0, 0]).censor(floor={"Cu": 2}).hi
        array([2., 0.])
        """
        censored = copy.copy(self)
        if floor is not None or ceiling is not None:
            limits = self._limit_of_cells("floor", floor), self._limit_of_cells("ceiling", ceiling)
            censored.lo, censored.hi = checked_ends(*censored_ends(self.lo, self.hi, *limits))
        return censored

    def split(
        self, test_size: float = 0.2, *, random_state: Any = None
    ) -> tuple[Observations, Observations]:
        """Deal the cells at random into a training and a test set.

        Parameters
        ----------
        test_size : float or int, default=0.2
            The share of cells to test on, or their number.
        random_state : int or Generator, optional

        Examples
        --------
        >>> train, test = Observations(range(10), range(10), range(10)).split(0.3, random_state=0)
        >>> len(train), len(test)
        (7, 3)
        """
        whole = isinstance(test_size, Integral)
        count = int(test_size) if whole else math.ceil(round(test_size * len(self), 6))
        if not 0 < count < len(self):
            raise ValueError(f"test_size={test_size} leaves one side of {len(self)} cells empty")
        tested = np.random.default_rng(random_state).permutation(np.arange(len(self)) < count)
        return self[~tested], self[tested]


def _check_lengths(**arrays: ArrayLike) -> None:
    shapes = {name: np.shape(array) for name, array in arrays.items()}
    if len(set(shapes.values())) > 1 or len(shapes["rows"]) != 1:
        raise ValueError(f"rows, cols and lo must be flat and of one length, but have {shapes}")


def _axis(
    values: ArrayLike, size: int | None, labels: ArrayLike | None, what: str
) -> tuple[int, Integers, Labels | None]:
    """Return the checked size, positions and labels of the rows or of the columns."""
    names = None if labels is None else as_labels(labels, f"the {what} labels")
    if names is not None:
        size = len(names) if size is None else size
        if not len(set(names.tolist())) == len(names) == size:
            raise ValueError(f"the {what} labels must be {size} distinct values")
    if size is not None and size > MAX_SIDE:
        raise ValueError(
            f"{size:,} {what}s are more than the limit of {MAX_SIDE:,}: if most are empty, pass "
            "the ids to Observations() as labels"
        )
    positions = as_positions(values, MAX_SIDE if size is None else size, what)
    return int(positions.max(initial=-1)) + 1 if size is None else int(size), positions, names

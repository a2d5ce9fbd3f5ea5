"""What a fitted completion model can be asked."""

from __future__ import annotations

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from ivmf import _core
from ivmf._estimator import Estimator
from ivmf._runtime.memory import require_memory
from ivmf._runtime.threads import blas_threads, thread_count
from ivmf._typing import Floats, Integers, Labels
from ivmf.completion.cells import CHUNK, Cells, Units
from ivmf.completion.inputs import as_observations, known_cells, locate, require_cells
from ivmf.observations import Observations

SCORED_ONE_IN = 5
FOLD_IN_ROWS = 8192
_NOT_HELD = (
    "this model was fitted across ranks, and does not hold those cells: use predict(), or pass "
    "the rows to transform()"
)

# Given row factors and cells in the solvers' units, returns a value inside each cell.
Answer = Callable[[Floats, Cells], Floats]


def _allocate(n: int, m: int) -> Floats:
    require_memory(
        8 * n * m, f"a dense {n:,} x {m:,} matrix", "ask predict() for the cells that you need"
    )
    return np.empty((n, m))


class FittedFactors(OneToOneFeatureMixin, Estimator, ABC):  # type: ignore[misc]
    """The half of a completion model that answers questions.

    A fitted model is a pair of factors of shape (lines + 1, draws, rank + 1). Column `rank` holds
    the biases, and the last line is the prior's, for an id never seen. A cell's value is the mean
    over the draws of ``p·q`` plus both biases; a model without a posterior has one draw.
    """

    n_jobs: int | None
    log: bool

    row_labels_: Labels | None
    col_labels_: Labels | None
    _cells: Cells
    _whole_rows: tuple[int, int] | None  # The run of rows of which `_cells` has every cell.
    _units: Units
    _row_factors: Floats
    _col_factors: Floats

    @abstractmethod
    def _fold_in(self, cells: Cells) -> Floats:
        """Return the factors of new rows, with the fitted columns held fixed."""

    def _interpret(self, observations: Observations) -> Observations:
        """Return the cells as this model reads them, for instance past its limits."""
        return observations

    def _evidence(self, cells: Cells) -> Cells:
        """Return what the solvers learn from, given the cells as they were read."""
        return cells

    def _estimate(self, row_factors: Floats, cells: Cells) -> Floats:
        """Return the best guess inside each cell."""
        return np.clip(self._values(row_factors, cells.rows, cells.cols), cells.lo, cells.hi)

    def _values(self, row_factors: Floats, rows: Integers, cols: Integers) -> Floats:
        return _core.predict(row_factors, self._col_factors, rows, cols, thread_count(self.n_jobs))

    def _factors_of(self, new_rows: Cells) -> Floats:
        with blas_threads(1):
            return self._fold_in(self._units.standardize(self._evidence(new_rows)))

    def _read(self, observations: Observations) -> Cells:
        return known_cells(self._interpret(observations), log=self.log)

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self._row_factors) - 1, len(self._col_factors) - 1

    def _pairs(self, rows: ArrayLike, cols: ArrayLike) -> tuple[Cells, tuple[int, ...]]:
        """Return the cells that were asked about, as missing ones, and the shape of the answer."""
        check_is_fitted(self)
        n, m = self._shape
        i, j = locate(rows, self.row_labels_, n, "row"), locate(cols, self.col_labels_, m, "column")
        if hasattr(self, "feature_names_in_") and (j == m).any():  # A table's columns are known.
            stray = np.asarray(cols, dtype=object)[j == m][0]
            warnings.warn(
                f"the fitted table has no column {stray!r}, so this is the answer for a typical "
                "column: check its spelling, and that rows come before cols",
                stacklevel=3,
            )
        try:
            i, j = np.broadcast_arrays(i, j)
        except ValueError:
            raise ValueError(f"rows has shape {i.shape} and cols {j.shape}: give pairs") from None
        everything = np.broadcast_to(-np.inf, i.size), np.broadcast_to(np.inf, i.size)
        return Cells(i.flatten(), j.flatten(), *everything, (n, m)), i.shape

    def predict(self, rows: ArrayLike, cols: ArrayLike) -> Floats:
        """Return the model's value, on the unclipped scale, for each (row, column) pair.

        Parameters
        ----------
        rows, cols : array_like
            Labels if the model was fitted on labelled data, and otherwise positions. They
            broadcast against each other. A label never seen gets the prior's prediction.

        Examples
        --------
        >>> import ivmf
        >>> model = ivmf.CMC(1).fit([[1, 2], [2, 4], [3, float("nan")]])
        >>> model.predict([2], [1]).round(1)
        array([6.])
        """
        pairs, shape = self._pairs(rows, cols)
        values = self._values(self._row_factors, pairs.rows, pairs.cols)
        return self._units.restore(values, pairs.cols).reshape(shape)

    def _fill(self, row_factors: Floats, cells: Cells, answer: Answer) -> Floats:
        """Return the dense matrix of `cells`: measured ones as they are, and others answered."""
        matrix = _allocate(*cells.shape)
        for top, known in cells.row_blocks(1 + 4 * CHUNK // cells.shape[1]):
            lo, hi = np.full(known.shape, -np.inf), np.full(known.shape, np.inf)
            lo[known.rows, known.cols], hi[known.rows, known.cols] = known.lo, known.hi
            rows, cols = (index.astype(np.int32) for index in np.nonzero(lo < hi))
            asked = Cells(rows + top, cols, lo[rows, cols], hi[rows, cols], cells.shape)
            values = self._units.restore(answer(row_factors, self._units.standardize(asked)), cols)
            lo[rows, cols] = np.clip(values, asked.lo, asked.hi)
            matrix[top : top + len(lo)] = lo
        return matrix

    def _labelled(self, matrix: Floats, rows: Labels | None) -> Floats | pd.DataFrame:
        if rows is None and self.col_labels_ is None:
            return matrix
        return pd.DataFrame(matrix, index=rows, columns=self.col_labels_, copy=False)

    def _fill_fitted(self, answer: Answer) -> Floats | pd.DataFrame:
        """Answer for the fitted matrix or, across ranks, for this rank's block of its rows."""
        check_is_fitted(self)
        if self._whole_rows is None:
            raise ValueError(_NOT_HELD)
        first, last = self._whole_rows
        shape = last - first, self._shape[1]
        cells = replace(self._cells, rows=self._cells.rows - np.int32(first), shape=shape)
        matrix = self._fill(self._row_factors[first:last], cells, answer)
        labels = self.row_labels_
        return self._labelled(matrix, None if labels is None else labels[first:last])

    def complete(self) -> Floats | pd.DataFrame:
        """Return the fitted matrix, filled in.

        Measured cells are as they were, and bounded cells lie inside their bounds.

        Returns
        -------
        ndarray of shape (n, m), or a DataFrame if the input had labels

        Examples
        --------
        >>> import ivmf
        >>> ivmf.CMC(1, ceiling=5).fit([[1, 2], [2, 4], [3, 5]]).complete().round(1)
        array([[1., 2.],
               [2., 4.],
               [3., 6.]])
        """
        return self._fill_fitted(self._estimate)

    def _new_rows(self, X: Any) -> tuple[Cells, Labels | None]:
        """Return the cells of `X` in the fitted columns, and its row labels."""
        check_is_fitted(self)
        observations = as_observations(X)
        require_cells(observations)
        n, m = observations.matrix_shape[0], self._shape[1]
        if isinstance(X, Observations):
            names = np.arange(X.matrix_shape[1]) if X.col_labels is None else X.col_labels
            columns = locate(names, self.col_labels_, m, "column")
            if (unseen := columns[X.col_positions] == m).any():
                raise ValueError(
                    f"{X._name(int(unseen.argmax()))}: the model was not fitted on that column; "
                    "drop its cells, or fit again"
                )
            observations = copy(X)
            observations.col_positions, observations.matrix_shape = columns[X.col_positions], (n, m)
            observations.col_labels = self.col_labels_
        else:
            labelled = observations.col_labels is not None and self.col_labels_ is not None
            if not labelled or hasattr(self, "feature_names_in_"):
                self._check_features(X, observations.matrix_shape, reset=False)
            elif not X.columns.equals(pd.Index(np.asarray(self.col_labels_))):
                raise ValueError(
                    "the columns differ from the fitted ones: use "
                    "X.reindex(columns=model.col_labels_)"
                )
            observations.col_labels = self.col_labels_
        return self._read(observations), observations.row_labels

    def transform(self, X: Any) -> Floats | pd.DataFrame:
        """Fill in new rows, as `complete` does, without refitting.

        Parameters
        ----------
        X : Observations, IntervalArray, array_like, DataFrame or sparse matrix
            Rows over the fitted columns. Each is filled from its own cells alone.

        Examples
        --------
        >>> import ivmf
        >>> model = ivmf.CMC(1).fit([[1, 2], [2, 4], [3, float("nan")]])
        >>> model.transform([[4, float("nan")]]).round(1)
        array([[4., 8.]])
        """
        cells, labels = self._new_rows(X)
        matrix = _allocate(*cells.shape)
        for top, block in cells.row_blocks(FOLD_IN_ROWS):
            filled = self._fill(self._factors_of(block), block, self._estimate)
            matrix[top : top + len(filled)] = filled
        return matrix if labels is None else self._labelled(matrix, labels)

    def recommend(self, row: Any, n: int = 10) -> Labels:
        """Return the `n` columns with the highest predictions among those that `row` lacks.

        Parameters
        ----------
        row : label or position
        n : int, default=10

        Returns
        -------
        ndarray
            Labels or positions, best first; fewer than `n` if fewer are left.

        Examples
        --------
        >>> import ivmf
        >>> nan = float("nan")
        >>> ivmf.CMC(1).fit([[1, 2, 3], [2, 4, 6], [3, nan, nan]]).recommend(2)
        array([2, 1])
        """
        check_is_fitted(self)
        if n < 0:
            raise ValueError(f"n must not be negative, but is {n}")
        rows, m = self._shape
        position = locate([row], self.row_labels_, rows, "row").item()
        first, last = self._whole_rows or (0, 0)
        if position < rows and not first <= position < last:
            raise ValueError(_NOT_HELD)
        seen = self._cells.cols[self._cells.rows == position]
        cols = np.setdiff1d(np.arange(m, dtype=np.int32), seen)
        values = self._values(self._row_factors, np.full_like(cols, position), cols)
        best = cols[np.argsort(-self._units.restore(values, cols), kind="stable")[:n]]
        return best.astype(np.intp) if self.col_labels_ is None else self.col_labels_[best]

    def score(self, X: Any, y: None = None) -> float:
        """Return minus the RMS distance from the predictions to the cells' intervals.

        `Observations` are scored directly. Any other input is taken as new rows: a fixed fifth of
        their cells is hidden, the rest are folded in, and the hidden ones are scored. With
        ``log=True`` the distance is between natural logarithms.

        Examples
        --------
        >>> import ivmf
        >>> model = ivmf.CMC(1).fit([[1, 2], [2, 4], [3, float("nan")]])
        >>> round(model.score(ivmf.Observations([2], [1], [7])), 1)
        -1.0
        """
        check_is_fitted(self)
        if isinstance(X, Observations):
            cells = self._read(X)
            pairs, _ = self._pairs(
                cells.rows if X.row_labels is None else X.row_labels[cells.rows],
                cells.cols if X.col_labels is None else X.col_labels[cells.cols],
            )
            errors = self._errors(self._row_factors, replace(pairs, lo=cells.lo, hi=cells.hi))
        else:
            errors = np.empty(0)
            for _, block in self._new_rows(X)[0].row_blocks(FOLD_IN_ROWS):
                hidden = np.random.default_rng(0).permutation(len(block)) % SCORED_ONE_IN == 0
                row_factors = self._factors_of(block[~hidden])
                errors = np.append(errors, self._errors(row_factors, block[hidden]))
        if not len(errors):
            raise ValueError("every cell is missing, so there is nothing to score")
        return -float(np.hypot.reduce(errors, initial=0) / np.sqrt(len(errors)))

    def _errors(self, row_factors: Floats, cells: Cells) -> Floats:
        values = self._values(row_factors, cells.rows, cells.cols)
        return self._units.standardize(cells).distances(values) * self._units.scale[cells.cols]

    def save(self, path: str | os.PathLike[str]) -> None:  # noqa: D102
        check_is_fitted(self)
        whole = copy(self)
        if self._whole_rows != (0, self._shape[0]):  # A part of the cells would pass for all.
            whole._cells, whole._whole_rows = self._cells[:0], None
        Estimator.save(whole, path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

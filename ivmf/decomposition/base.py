"""What the three decomposition estimators share."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ivmf._inputs.ends import check_labels
from ivmf._inputs.frames import as_pandas, is_frame, paired
from ivmf._runtime import communicator
from ivmf._runtime.estimator import EstimatorMixin
from ivmf.decomposition.gaps import GapFiller, without_gaps
from ivmf.decomposition.rows import Array, IntervalRows, check_cells
from ivmf.interval import IntervalArray, as_matrix, as_table
from ivmf.interval.labelled import LabelledIntervals


class Decomposer(EstimatorMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Base class of the models that factor an interval matrix.

    A subclass has `components_`, `fit`, `transform` and `inverse_transform`.
    """

    components_: Array
    _columns: pd.Index[Any] | None  # of a fitted DataFrame, once its ends are paired
    _filler: GapFiller | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _read_to_fit(self, X: Any) -> IntervalRows:
        """Convert and check this process's shard of the data, and record its columns."""
        rows = IntervalRows.of(X, gaps=True)
        self._check_features(rows.source, rows.shape, reset=True)
        if not rows.is_nonnegative:
            self._check_signs(rows.cells, rows.source)
        self._columns = rows.source.columns if is_frame(rows.source) else None
        return rows

    def _learn_gaps(self, rows: IntervalRows, rank: int) -> IntervalRows:
        """Learn to fill gaps, and return the data without theirs."""
        self._filler = GapFiller.of(rows, rank)
        return without_gaps(rows, rank, self._filler)

    def _read_given(self, X: Any) -> tuple[IntervalArray, bool]:
        """Convert and check new rows, as one process may alone. Say whether they have gaps."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if is_frame(X) and self._columns is not None and X.columns.equals(self._columns):
            cells, source = as_matrix(X), X
            self._check_units(X)
        else:
            cells, source = as_table(X)
            self._check_features(source, cells.shape, reset=False)
            if is_frame(source) and self._columns is not None:  # scikit-learn only compares text.
                fitted = pd.DataFrame(columns=self._columns)
                check_labels(fitted, source, "the fitted columns and these", rows=False)
        if not len(cells):
            return cells, False
        least, _, has_gaps = check_cells(cells, source, communicator.SERIAL, gaps=True)
        if least < 0:
            self._check_signs(cells, source)
        return cells, has_gaps

    def _check_signs(self, cells: IntervalArray, source: Any) -> None:
        """Refuse negative cells, if the model cannot take them."""

    def _read(self, X: Any) -> IntervalArray:
        """Return new rows, checked and with their gaps filled."""
        return self._filled(*self._read_given(X))

    def _filled(self, cells: IntervalArray, has_gaps: bool) -> IntervalArray:
        if not has_gaps:
            return cells
        if self._filler is None:
            raise ValueError("this model was saved by ivmf 0.1: fit it again to take missing cells")
        return self._filler.fill(cells)

    def _labelled(self, scores: IntervalArray, X: Any) -> Any:
        """Give score intervals the rows' labels, in the container that `set_output` asks for."""
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        as_frame = (output or get_config()["transform_output"]) == "pandas"
        if not (is_frame(X := as_pandas(X)) or as_frame):
            return scores
        names = pd.Index([f"{type(self).__name__.lower()}{k}" for k in range(scores.shape[1])])
        index = X.index if is_frame(X) else pd.RangeIndex(len(scores))
        labelled = LabelledIntervals(scores, index, names)
        return labelled.to_frame() if as_frame else labelled

    def fill_gaps(self, X: Any) -> Any:
        """Return `X` with, in each missing cell, the range that the rest of its row predicts.

        Parameters
        ----------
        X : IntervalArray, array or DataFrame of shape (n_rows, n_features)

        Returns
        -------
        IntervalArray, or a DataFrame of intervals for a DataFrame

        Examples
        --------
        >>> from ivmf import ISVD, IntervalArray
        >>> X = IntervalArray(*[np.outer([1, 2, 3, 4, 5], end) for end in ([1, 2], [2, 3])])
        >>> ISVD(1).fit(X).fill_gaps(IntervalArray([[6, None]], [[12, None]])).to_numpy().round(3)
        array([[[ 6., 12.],
                [12., 18.]]])
        """
        cells = self._read(X := as_pandas(X))
        return cells.to_frame(index=X.index, columns=self._columns) if is_frame(X) else cells

    def _read_scores(self, scores: Any) -> Array:
        """Check the argument of `inverse_transform`."""
        check_is_fitted(self)
        cells = as_matrix(scores)
        if len(cells):
            check_cells(cells, scores, communicator.SERIAL)
        if cells.shape[1] != self._n_features_out or not cells.is_point:
            raise ValueError(
                f"expected {self._n_features_out} columns of numbers, as transform returns them, "
                f"not {cells.shape[1]} of {'numbers' if cells.is_point else 'intervals'}"
            )
        return np.asarray(cells.lo, dtype=np.float64)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Name the columns of `transform`. `input_features` may name both ends of a range."""
        if input_features is not None and len(input_features) > getattr(self, "n_features_in_", 0):
            input_features = paired(pd.DataFrame(columns=input_features, dtype=float)).columns
        return super().get_feature_names_out(input_features)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _transform(self, cells: IntervalArray) -> Array:
        """Transform rows that have been checked."""
        raise NotImplementedError

    def score(self, X: Any, y: Any = None) -> float:
        """Return the H-mean between the known cells of `X` and ``inverse_transform(transform(X))``.

        Parameters
        ----------
        X : IntervalArray, array or DataFrame of shape (n_rows, n_features)
        y : ignored

        Returns
        -------
        float
            From 0 to 1; see :func:`ivmf.metrics.h_mean`.

        Examples
        --------
        >>> from ivmf import ISVD
        >>> round(ISVD(1).fit([[1, 0], [2, 0]]).score([[4, 3]]), 6)
        0.4
        """
        given, has_gaps = self._read_given(X)
        rows, cells = IntervalRows.of(given, gaps=True), self._filled(given, has_gaps)

        def approximate(span: slice) -> tuple[Array, Array]:
            block = IntervalArray(self.inverse_transform(self._transform(cells[span])))
            return np.divide(block.lo, rows.unit), np.divide(block.hi, rows.unit)

        return rows.h_mean(approximate)

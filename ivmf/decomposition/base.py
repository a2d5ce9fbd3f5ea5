"""What the three decomposition estimators share."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import orth
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ivmf._inputs.ends import check_labels
from ivmf._inputs.frames import as_pandas, is_frame, paired
from ivmf._runtime import communicator
from ivmf._runtime.estimator import EstimatorMixin
from ivmf.decomposition.checking import Matrix, as_cells, check_cells, closed, support_of_columns
from ivmf.decomposition.gaps import GapFiller
from ivmf.decomposition.held_out import explained_share
from ivmf.decomposition.interval_operator import IntervalOperator
from ivmf.decomposition.operators import Array, Operator
from ivmf.decomposition.preparation import prepare
from ivmf.interval import IntervalArray, SparseIntervalArray, as_matrix
from ivmf.interval.labelled import LabelledIntervals


class Decomposer(EstimatorMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Base class of the models that factor an interval matrix.

    A subclass has `components_`, `fit`, `transform` and `inverse_transform`.
    """

    support: Any
    components_: Array
    mean_: Array  # These two are only of the models with `transform_interval`.
    scale_: Array
    _columns: pd.Index[Any] | None  # of a fitted DataFrame, once its ends are paired
    _filler: GapFiller | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def n_components_(self) -> int:
        """The rank that was fitted."""
        return len(self.components_)

    def _read_to_fit(self, X: Any) -> IntervalOperator:
        """Convert and check this process's shard of the data, and record its columns."""
        matrix = IntervalOperator.of(X, self.support)
        self._check_features(matrix.source, matrix.shape, reset=True)
        if not matrix.is_nonnegative:
            self._check_signs(matrix.cells, matrix.source)
        self._columns = matrix.source.columns if is_frame(matrix.source) else None
        return matrix

    def _prepare(self, X: IntervalOperator, n_components: Any) -> tuple[IntervalOperator, int]:
        """Return `X` without gaps, and its rank. Learn to fill the gaps of later rows too."""
        matrix, rank, self._filler = prepare(X, n_components, "n_components")
        if not (X.has_gaps or X.lo.is_sparse):
            self._filler = GapFiller.of(X, rank)
        return matrix, rank

    def _read(self, X: Any) -> Matrix:
        """Return new rows, checked and with their gaps filled."""
        return self._filled(*self._read_given(X))

    def _read_given(self, X: Any) -> tuple[Matrix, bool]:
        """Convert, close and check new rows, as one process may alone. Say if they have gaps."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        cells: Matrix
        if is_frame(X) and self._columns is not None and X.columns.equals(self._columns):
            cells, source = as_matrix(X), X
            self._check_units(X)
        else:
            cells, source = as_cells(X)
            self._check_features(source, cells.shape, reset=False)
            if is_frame(source) and self._columns is not None:  # scikit-learn only compares text.
                fitted = pd.DataFrame(columns=self._columns)
                check_labels(fitted, source, "the fitted columns and these", rows=False)
        if not len(cells):
            return cells, False
        if self.support is not None:
            columns = range(cells.shape[1]) if self._columns is None else self._columns.tolist()
            cells = closed(cells, support_of_columns(self.support, columns))
        least, _, has_gaps = check_cells(cells, source, communicator.SERIAL, gaps=True)
        if least < 0:
            self._check_signs(cells, source)
        return cells, has_gaps

    def _filled(self, cells: Matrix, has_gaps: bool) -> Matrix:
        if not (has_gaps and isinstance(cells, IntervalArray)):
            return cells
        if self._filler is None:
            raise ValueError(
                "this model cannot fill missing cells, as it was fitted on a sparse matrix or "
                "saved by ivmf 0.1: fit it again, on a dense table"
            )
        return self._filler.fill(cells)

    def _check_signs(self, cells: Matrix, source: Any) -> None:
        """Refuse negative cells, if the model cannot take them."""

    def _as_fitted(self, X: Operator, unit: float = 1.0) -> Operator:
        """Centre and scale a matrix, which is in multiples of `unit`, as the fitted one was."""
        return X

    def _enclose_scores(self, X: Any) -> Any:
        """Enclose the scores of every point of each row's box."""
        cells, mean, axes = self._read(X), self.mean_, (self.components_ / self.scale_).T
        if isinstance(cells, SparseIntervalArray):
            return self._labelled(cells @ axes - IntervalArray(mean) @ axes, X)
        return self._labelled((cells - mean if mean.any() else cells) @ axes, X)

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

        Open ends are closed by `support`.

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
        >>> row = IntervalArray([[6, None]], [[12, None]])
        >>> ISVD(1).fit(X).fill_gaps(row).to_numpy().round(3)
        array([[[ 6., 12.],
                [12., 18.]]])
        """
        cells = self._read(X := as_pandas(X))
        if is_frame(X) and isinstance(cells, IntervalArray):
            return cells.to_frame(index=X.index, columns=self._columns)
        return cells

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

    def score(self, X: Any, y: Any = None) -> float:
        """Return the share of the midpoints' variance that is explained in held-out cells.

        Each known cell is predicted from the other cells of its row, through the components. On new
        rows a needless component thus lowers the score, which lets ``GridSearchCV`` find the rank.

        Parameters
        ----------
        X : IntervalArray, SparseIntervalArray, array or DataFrame
            Of shape (n_rows, n_features).
        y : ignored

        Returns
        -------
        float
            1 is exact, and under 0 is worse than the column means of `X`.

        Examples
        --------
        >>> from ivmf import ISVD
        >>> round(ISVD(1).fit([[1, 1], [2, 2]]).score([[0, 1], [4, 3]]), 6)
        0.6
        """
        given, has_gaps = self._read_given(X)
        matrix = IntervalOperator.of(self._filled(given, has_gaps))
        known = np.isfinite(given.lo) if has_gaps else None
        cells = self._as_fitted(matrix.mid, matrix.unit)
        return explained_share(cells, orth(self.components_.T), known)

"""The interface that all completion models share."""

from __future__ import annotations

import os
import warnings
from abc import ABC, abstractmethod
from copy import copy
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ivmf._inputs.roles import Role, roles_of
from ivmf._runtime.checks import check_array, require
from ivmf._runtime.estimator import EstimatorMixin
from ivmf._runtime.threads import thread_count
from ivmf._typing import Floats, Labels, Mask
from ivmf.completion.answers import Answers, Table
from ivmf.completion.estimators.fitting import DEFAULT_RANK, fit
from ivmf.completion.estimators.parts import save_parts
from ivmf.completion.estimators.recommending import recommend
from ivmf.completion.estimators.scoring import score
from ivmf.completion.homes import Homes
from ivmf.completion.preparing.inputs import (
    as_observations,
    in_columns,
    known_cells,
    require_cells,
    set_aside,
)
from ivmf.completion.preparing.long_form import refuse_long_form
from ivmf.completion.preparing.prepare import given_logs
from ivmf.completion.preparing.survey import Survey, tame
from ivmf.completion.preparing.units import own_units, shared_units
from ivmf.completion.values.axes import Axis, Part
from ivmf.completion.values.cells import Cells
from ivmf.completion.values.columns import Columns
from ivmf.completion.values.problem import Fitted, Problem, Solution
from ivmf.completion.values.sheet import Sheet
from ivmf.completion.values.transform import Transform
from ivmf.observations import Observations

_NOT_HELD = (
    "this model does not hold those training cells: pass the rows to transform(), or use "
    "predict(). A saved model keeps them with save(path, data=True) or --keep-data. Across "
    "ranks, that takes world(parts=True)"
)


class CompletionModel(EstimatorMixin, OneToOneFeatureMixin, TransformerMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """Base class of the completion models. A subclass has the settings, and calls a solver."""

    log: Any
    support: Any
    n_jobs: int | None
    verbose: bool

    n_components_: int
    n_iter_: int
    converged_: bool
    loss_history_: Floats
    _fitted: Fitted
    _transform: Transform
    _rows: Axis
    _cols: Axis
    _columns: Columns
    _data: Sheet | None

    _can_be_in_parts: ClassVar[bool] = True
    _stored: ClassVar[tuple[str, ...]] = (
        *("undetermined_rows_", "undetermined_cols_", "n_components_", "n_iter_", "converged_"),
        *("loss_history_", "_fitted", "_transform", "_rows", "_cols", "_columns", "_data"),
    )

    @abstractmethod
    def _check_settings(self) -> None:
        """Raise for a setting that is out of range."""

    def _interpret(self, observations: Observations) -> Observations:
        """Return the cells as this model reads them, for instance past its limits."""
        return observations

    def _evidence(self, cells: Cells) -> Cells:
        """Return what the solver learns from, given the cells as they were read."""
        return cells

    def _homes(self, cells: Cells) -> Homes | None:
        """Return the ranks' rows, if the cells as they were read should go there before the fit."""
        return None

    def _roles(self, frame: pd.DataFrame) -> list[Role]:
        return roles_of(frame, by_name=False)

    def _chooses_logs(self, cells: Cells) -> bool:
        """Whether ``log="auto"`` may take any logs of these cells."""
        return True

    def _units(self, cells: Cells, log: Mask, survey: Survey) -> Transform:
        """Return the solver's units, given cells that are logs in the columns `log`."""
        cells = cells[tame(cells)] if survey.is_table else cells
        return own_units(cells, log) if survey.is_narrow else shared_units(cells, log)

    @abstractmethod
    def _solve(self, problem: Problem) -> Solution:
        """Run the solver."""

    def _rank(self, shape: tuple[int, int]) -> int:
        return min(self.n_components or DEFAULT_RANK, *shape)

    def _read(self, observations: Observations, cols: Axis) -> Cells:
        return known_cells(self._interpret(observations), given_logs(self.log, cols))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : Observations, IntervalArray, array_like, DataFrame or sparse matrix
            In a dense matrix NaN is missing; in a sparse one, an absent entry is.
        y : None
            Ignored.

        Examples
        --------
        >>> import ivmf
        >>> ivmf.CMC(1).fit([[1, 2], [2, 4], [3, float("nan")]])
        CMC(n_components=1)
        """
        self._check_settings()
        refuse_long_form(X, y)
        fit(self, X)
        return self

    @property
    def columns_(self) -> pd.DataFrame:
        """By column: its `role`, `scale` and `support`, and how many cells of each kind it has."""
        check_is_fitted(self)
        return self._columns.describe(self._cols, self._transform)

    @property
    def row_labels_(self) -> Labels | None:
        """The rows' labels, if they have any."""
        return self._rows.labels

    @property
    def own_rows_(self) -> Labels:
        """The labels or positions of the rows whose cells it holds: across ranks, this rank's."""
        check_is_fitted(self)
        return self._rows.names[
            slice(self._data.first, self._data.last) if self._data else slice(0)
        ]

    @property
    def col_labels_(self) -> Labels | None:
        """The labels of the columns of measurements, if they have any."""
        return self._cols.labels

    def _answers(self) -> Answers:
        if not hasattr(self, "_data"):  # That is set last, and the full check takes 20 µs.
            check_is_fitted(self)
        fit = self._fitted, self._transform, self._rows, self._cols, self._columns
        return Answers(*fit, thread_count(self.n_jobs), self._evidence)

    def _training_rows(self) -> Sheet:
        if self._data is None:
            raise ValueError(_NOT_HELD)
        return self._data

    def _new_rows(self, X: Any) -> tuple[Sheet, Labels | None]:
        """Return the cells of `X` in the fitted columns, and its row labels."""
        if is_named := isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_"):
            self._check_features(X, X.shape, reset=False)
        elif self._columns.others and not isinstance(X, Observations):
            self._check_features(X, np.shape(X), reset=False)
            is_named = True
        measurements, aside = set_aside(X, self._columns.others)
        observations = as_observations(measurements)
        require_cells(observations)
        if isinstance(X, Observations):
            observations = in_columns(X, self._cols)
        elif not is_named and (observations.col_labels is None or self.col_labels_ is None):
            self._check_features(X, observations.matrix_shape, reset=False)
        elif not is_named and not X.columns.equals(self._cols.index):
            raise ValueError(
                "the columns differ from the fitted ones: use X.reindex(columns=model.col_labels_)"
            )
        observations.col_labels = self.col_labels_
        cells = self._read(observations, self._cols)
        return Sheet(cells, 0, cells.shape[0], aside), observations.row_labels

    def _pairs(self, rows: ArrayLike, cols: ArrayLike) -> tuple[Cells, tuple[int, ...]]:
        """Return the cells at these labels, as missing ones, and the shape of the answer."""
        i, j = self._rows.locate(rows, "row"), self._cols.locate(cols, "column")
        try:
            i, j = (i, j) if i.shape == j.shape else np.broadcast_arrays(i, j)
        except ValueError:
            raise ValueError(f"rows has shape {i.shape} and cols {j.shape}: give pairs") from None
        pairs = Cells.missing(i.flatten(), j.flatten(), (self._rows.size, self._cols.size))
        is_table = hasattr(self, "feature_names_in_")  # whose columns are all known
        if is_table and (unseen := pairs.cols == self._cols.size).any():
            stray = np.broadcast_to(np.asarray(cols, dtype=object), i.shape).flat[unseen.argmax()]
            warnings.warn(
                f"the fitted table has no column {stray!r}, so this is the answer for a typical "
                "column: check its spelling, and that rows come before cols",
                stacklevel=3,
            )
        return pairs, i.shape

    def predict(self, rows: Any, cols: ArrayLike | None = None) -> Floats:
        """Return the model's value, on the unclipped scale, for each (row, column) pair.

        Parameters
        ----------
        rows, cols : array_like
            Labels if the model was fitted on labelled data, and otherwise positions. They
            broadcast against each other. A label never seen gets the prior's prediction.
            Without `cols`, `rows` is what scikit-learn passes: `Observations`, whose cells are the
            pairs, or a matrix of new rows, each of whose measurements gets a value.

        Examples
        --------
        >>> import ivmf
        >>> model = ivmf.CMC(1).fit([[1, 2], [2, 4], [3, float("nan")]])
        >>> model.predict([2], [1]).round(1)
        array([6.])
        """
        answers = self._answers()
        if cols is None and not isinstance(rows, Observations):
            return answers.predict_new(Answers.predict, self._new_rows(rows)[0])
        pairs, shape = self._pairs(*((rows.rows, rows.cols) if cols is None else (rows, cols)))
        return answers.predict(pairs).reshape(shape)

    def complete(self) -> Table:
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
        answers = self._answers()
        return answers.fill(answers.estimate, self._training_rows())[0]

    def transform(self, X: Any) -> Table:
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
        answers = self._answers()
        return answers.fill_new(answers.estimate, *self._new_rows(X))[0]

    def recommend(
        self,
        rows: Any = None,
        n: int = 10,
        *,
        by: Literal["value", "choice"] = "value",
        ascending: bool = False,
        among: Any = None,
        seen: Any = None,
    ) -> Any:
        """Return the `n` best columns for each row, among those that the row has no cell in.

        Parameters
        ----------
        rows : label, list of labels, mapping or matrix, optional
            Fitted rows, by default all. A mapping from column to value is one new row, and anything
            that `transform` takes is many.
        n : int, default=10
        by : {"value", "choice"}, default="value"
            Rank by the predicted value, or by the chance that the row takes up the column and its
            value is above the mean. Data that are all ones need "choice".
        ascending : bool, default=False
            Low values are the good ones.
        among : list of labels, optional
            The columns to choose from.
        seen : Observations or matrix, optional
            The cells that rows have had, in place of the training cells. A model that does not hold
            those needs it.

        Returns
        -------
        ndarray or DataFrame
            For one row the columns, best first. Otherwise a line for each recommendation, with its
            `row`, `rank` from 1, `col` and `score`. A row gets fewer than `n` if fewer are left.

        Examples
        --------
        >>> import ivmf
        >>> nan = float("nan")
        >>> model = ivmf.CMC(1).fit([[1, 2, 3], [2, 4, 6], [3, nan, nan]])
        >>> model.recommend(2)
        array([2, 1])
        >>> model.recommend([[4, nan, nan]]).round(1)
           row  rank  col  score
        0    0     1    2   12.0
        1    0     2    1    8.0
        """
        return recommend(self, rows, n, by, ascending, among, seen)

    def score(self, X: Any, y: Any = None) -> float:
        """Return minus the RMS distance from the predictions to the cells' intervals.

        `Observations` are scored directly. Any other input is taken as new rows: a fixed fifth of
        their cells is hidden, the rest are folded in, and the hidden ones are scored. So are
        `Observations` of rows that a splitter kept wholly out of the fit. The distance is in the
        data's units or, in the columns that `log` asks for, between natural logarithms.

        Examples
        --------
        >>> import ivmf
        >>> model = ivmf.CMC(1).fit([[1, 2], [2, 4], [3, float("nan")]])
        >>> round(model.score(ivmf.Observations([2], [1], [7])), 1)
        -1.0
        """
        return score(self, X)

    def save(self, path: str | os.PathLike[str], *, data: bool = False) -> None:
        """Write the fitted model, atomically, to a ``.npz`` file that `ivmf.load` opens.

        Parameters
        ----------
        path : path
            The file's whole name.
        data : bool, default=False
            Also keep the training cells, which `complete`, `sample` and `recommend` need. Without
            them the file still has the labels, and factors that approximate every row.

        Examples
        --------
        >>> import tempfile, ivmf
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     ivmf.CMC(1).fit([[1, 2], [2, 4]]).save(f"{folder}/model.npz", data=True)
        ...     ivmf.load(f"{folder}/model.npz").complete()
        array([[1., 2.],
               [2., 4.]])
        """
        check_is_fitted(self)
        if isinstance(self._rows, Part):
            save_parts(self, self._rows, path, data)
            return
        saved = copy(self)
        if not data:
            saved._data = None
        elif self._training_rows().n_rows < self._rows.size:
            raise ValueError(_NOT_HELD)
        EstimatorMixin.save(saved, path)

    def _check_loaded(self) -> None:
        shape = self._rows.size, self._cols.size
        self._rows.check()
        self._cols.check()
        self._fitted.check(shape)
        self._columns.check(shape[1], self.n_features_in_)
        self._transform.check(shape[1])
        if self._data is not None:
            self._data.check(shape)
            require(self._data.others.keys() == self._columns.others.keys(), "a column is absent")
        for name in ("undetermined_rows_", "undetermined_cols_"):
            check_array(name, getattr(self, name), (None,))
        for limit in (getattr(self, name, None) for name in ("floor", "ceiling")):
            values = list(limit.values()) if isinstance(limit, dict) else limit
            np.asarray(values, float)  # or raises

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

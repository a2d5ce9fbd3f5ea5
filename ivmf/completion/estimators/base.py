"""The interface that all completion models share."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from ivmf._inputs.labels import first_few
from ivmf._runtime.advice import Advice, worded
from ivmf._runtime.estimator import EstimatorMixin
from ivmf._runtime.iteration import tell
from ivmf._runtime.threads import blas_threads, thread_count
from ivmf._runtime.warn import warn
from ivmf._typing import Floats, Labels
from ivmf.completion.choices import Choices, Settings
from ivmf.completion.data import Reading, read_new
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.covariates import warn_of_gaps
from ivmf.completion.data.dataset import Axis, DataRows, Dataset, Problem
from ivmf.completion.estimators.saving import save
from ivmf.completion.factor_model.calibration import Calibration
from ivmf.completion.predictions import Fit, Model, Predictor, Table
from ivmf.completion.probabilities import Window
from ivmf.completion.recommending import recommend
from ivmf.observations import Observations


class Solution(NamedTuple):
    """What every solver gives. `advice` is None if it converged."""

    model: Model
    losses: Floats
    advice: Advice | None
    calibration: Calibration | None = None
    needed: int | None = None  # How many cells determine a line, if not as many as the rank.


class CompletionModel(EstimatorMixin, OneToOneFeatureMixin, TransformerMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """Base class of the completion models. A subclass is a dataclass of settings, with a `fit`."""

    support: Any
    n_jobs: int | None
    verbose: bool
    _fit: Fit

    _stored: ClassVar[tuple[str, ...]] = (
        *("undetermined_rows_", "undetermined_cols_", "n_components_", "n_iter_", "converged_"),
        *("loss_history_", "_fit"),
    )

    @property
    @abstractmethod
    def _reading(self) -> Reading:
        """How this model's settings say to read its input."""

    @contextmanager
    def _fitting(self, data: Dataset) -> Iterator[Settings]:
        """Begin a fit, which leaves the model unfitted if it fails, and yield its settings."""
        if hasattr(self, "_fit"):
            del self._fit
        self._check_features(data.source, data.cells.shape, reset=True)
        seed, threads = self._begin_fit(*data.arrays()), thread_count(self.n_jobs)
        with blas_threads(1):
            log = self._reading.logs(data.cols)
            yield Settings(log, self.support, seed=seed, threads=threads, verbose=self.verbose)

    def _keep(self, data: Dataset, problem: Problem, choices: Choices, solution: Solution) -> None:
        """End a fit."""
        rank, (model, losses, advice, calibration, needed) = choices.rank, solution
        self.n_components_, self.converged_ = rank, advice is None
        self.n_iter_, self.loss_history_ = len(losses), losses
        self.undetermined_rows_ = data.rows.names[problem.cells.undetermined(0, needed or rank)]
        self.undetermined_cols_ = data.cols.names[problem.cells.undetermined(1, needed or rank)]
        rows, training = data.kept_rows()
        self._fit = Fit(
            model=model,
            interpretation=choices.interpretation,
            transform=choices.transform,
            rows=rows,
            cols=data.cols,
            columns=data.columns,
            training=training,
            reasons=choices.reasons,
            sums=choices.sums,
            calibration=calibration,
        )
        for topic, reason in choices.reasons.items() if self.verbose else ():
            tell(f"{topic}: {reason}")
        if len(empty := data.cols.names[np.isnan(choices.transform.lowest[:-1])]):
            warn(f"nothing shows the units of the empty columns ({first_few(empty)}): they stay so")
        if (covariates := data.covariates) is not None and not self._reading.takes_covariates:
            what = f"this model ignores the covariates ({first_few(covariates.columns.tolist())})"
            warn(Advice(what, "to let them inform the fit, use {}", {"model": "BayesianImputer"}))
        elif covariates is not None:
            warn_of_gaps(covariates)
        if advice:
            warn(worded(f"{type(self).__name__} did not converge: ", advice), ConvergenceWarning)

    def _predictor(self) -> Predictor:
        if not hasattr(self, "_fit"):  # The full check takes 20 µs.
            check_is_fitted(self)
        return Predictor(self._fit, thread_count(self.n_jobs))

    def _read_new(self, X: Any) -> tuple[DataRows, Labels | None]:
        check = partial(self._check_features, reset=False)
        rows, labels = read_new(X, self._reading, self._fit.cols, self._fit.columns, check)
        if self._reading.takes_covariates:
            warn_of_gaps(rows.covariates(self._fit.columns))
        return rows, labels

    def _pairs(self, rows: ArrayLike, cols: ArrayLike) -> tuple[Cells, tuple[int, ...]]:
        return self._fit.pairs(rows, cols, is_table=hasattr(self, "feature_names_in_"))

    @property
    def columns_(self) -> pd.DataFrame:
        """By column: its `role`, `scale` and `support`, any `unit`, and its cells of each kind."""
        check_is_fitted(self)
        transform = self._fit.transform
        support = zip(transform.lowest[:-1].tolist(), transform.highest[:-1].tolist(), strict=True)
        chosen = {"scale": transform.scales, "support": list(support)}
        if units := self.units_:
            chosen["unit"] = [units.get(name, "") for name in self._fit.cols.names.tolist()]
        return self._fit.columns.describe(self._fit.cols, chosen)

    @property
    def reasons_(self) -> dict[str, str]:
        """Each automatic choice and why it was made, by topic."""
        check_is_fitted(self)
        return dict(self._fit.reasons)

    @property
    def row_labels_(self) -> Labels | None:
        """The rows' labels, if they have any."""
        return self._fit.rows.labels

    @property
    def col_labels_(self) -> Labels | None:
        """The labels of the columns of measurements, if they have any."""
        return self._fit.cols.labels

    @property
    def own_rows_(self) -> Labels:
        """The labels or positions of the rows whose cells it holds: under MPI, this process's."""
        check_is_fitted(self)
        training = self._fit.training
        return self._fit.rows.names[slice(training.first, training.last) if training else slice(0)]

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
        predictor = self._predictor()
        if cols is None and not isinstance(rows, Observations):
            return predictor.predict_new(Predictor.predict, self._read_new(rows)[0])
        pairs, shape = self._pairs(*((rows.rows, rows.cols) if cols is None else (rows, cols)))
        return predictor.predict(pairs).reshape(shape)

    def complete(self) -> Table:
        """Return the fitted matrix, filled in.

        Measured cells are as they were, and censored or ranged ones lie inside their intervals.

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
        return self._predictor().complete()[0]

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
        return self._predictor().complete_new(*self._read_new(X))[0]

    def recommend(
        self,
        rows: Any = None,
        n: int = 10,
        *,
        by: Literal["auto", "value", "choice", "probability"] = "auto",
        above: float | None = None,
        below: float | None = None,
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
        by : {"auto", "value", "choice", "probability"}, default="auto"
            Rank by the predicted value; by the chance that the row takes up the column and its
            value is above the mean; or, with a Bayesian model, by the chance of passing a
            threshold. "auto" is "probability" if one is given, "choice" for sparse ratings, clicks
            or counts, and otherwise "value".
        above, below : float, optional
            The thresholds, as for `predict_proba`.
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
        model = self._predictor(), self._reading, self._read_new
        how: Any = {"by": by, "window": Window.of(above, below), "ascending": ascending}
        return recommend(*model, rows, n, **how, among=among, seen=seen)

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
        predictor, log, errors = self._predictor(), self._reading.logs(self._fit.cols), None
        if isinstance(X, Observations):
            given, (n, m) = self._reading.cells(X), X.matrix_shape
            labels = (
                Axis(n, X.row_labels).names[given.rows],
                Axis(m, X.col_labels).names[given.cols],
            )
            cells = replace(self._pairs(*labels)[0], lo=given.lo, hi=given.hi)
            errors = None if predictor.were_left_out(cells) else predictor.errors(cells, log)
        if errors is None:
            errors = predictor.held_out_errors(self._read_new(X)[0], log)
        if not len(errors):
            raise ValueError("every cell is missing, so there is nothing to score")
        return -float(np.hypot.reduce(errors, initial=0) / np.sqrt(len(errors)))

    def save(self, path: str | os.PathLike[str], *, data: bool = False) -> None:
        """Write the fitted model, atomically, to a ``.npz`` file that `ivmf.load` opens.

        Parameters
        ----------
        path : path
            The file's whole name.
        data : bool, default=False
            Also keep the training cells, which `complete`, `sample` and `recommend` need. Without
            them the file still has the labels, and factors that approximate every row. A
            `BayesianImputer` has no such factors, and then predicts only for new rows.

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
        save(path, self._fit, data, lambda fit: self._write(path, _fit=fit))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

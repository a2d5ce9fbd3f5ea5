"""What the models with factors share, and what those that minimise a penalised loss do."""

import math
from abc import abstractmethod
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ivmf._inputs.frames import as_pandas
from ivmf._runtime import communicator
from ivmf._runtime.advice import still_improving
from ivmf._runtime.threads import within_quota
from ivmf._runtime.units import units_of
from ivmf._typing import Floats
from ivmf.completion.choices.candidates import PenalisedChoices
from ivmf.completion.choices.warm_start import MOST_GROWTH, with_reasons_of
from ivmf.completion.data.batch import is_array, read_batch
from ivmf.completion.data.dataset import AxisPart, DataRows, Dataset, Problem
from ivmf.completion.estimators.base import CompletionModel, Solution
from ivmf.completion.factor_model.draws import FactorDraws
from ivmf.completion.penalised import Earlier, Method, Minimum, minimise, minimise_further
from ivmf.completion.penalised.factors import Factors
from ivmf.completion.predictions import Fit

if TYPE_CHECKING:  # At run time, a mixin adds no level to an estimator's classes.
    _Host = CompletionModel
else:
    _Host = object


class FactorsMixin(_Host):
    """For a `CompletionModel` that is one pair of factors, or many draws of them."""

    _settled_cells: int  # How many there were when held-out cells last settled the choices.

    @abstractmethod
    def _check_settings(self) -> None: ...

    @abstractmethod
    def _fit_to(self, data: Dataset, last: Fit | None) -> None:
        """Go on from the `last` fit, which had some of these cells, or else fit afresh."""

    @within_quota()
    def _fit_more(self, X: Any, features: tuple[Any, Any], *, in_bands: bool = False) -> Self:
        """Do `partial_fit` for a fitted model, which stays as it was if this fails."""
        self._check_settings()
        fit, X = self._fit, as_pandas(X)
        training = self._whole_training()
        self._check_units(X)
        if is_array(X) and (shape := np.shape(X))[1:2] < (self.n_features_in_,) and len(shape) > 1:
            self._check_features(X, shape, reset=False)
        fitted = fit.rows, fit.cols, fit.columns, training
        data = read_batch(X, self._reading, fitted, features, in_bands=in_bands)
        if hasattr(self, "feature_names_in_"):
            new = data.cols.names[fit.cols.size :]
            data = replace(data, source=pd.DataFrame(columns=[*self.feature_names_in_, *new]))
        else:
            data = replace(data, source=np.empty((0, data.cols.size + len(fit.columns.others))))
        goes_on = data.cells.size <= MOST_GROWTH * self._settled_cells
        updated, units = copy(self), units_of(X) | self.units_
        updated._fit_to(replace(data, units=units), fit if goes_on else None)
        self.__dict__ = vars(updated) | ({"_units": units} if units else {})
        return self

    def _whole_training(self) -> DataRows:
        fit = self._fit
        if communicator.current().size > 1:
            raise ValueError("partial_fit runs in one process: across ranks, call fit")
        if (training := fit.training) is None or training.n_rows < fit.rows.whole.size:
            raise ValueError(
                "partial_fit needs all the training cells, and this model lacks them: save it with "
                "save(path, data=True) or --keep-data, or fit on all cells"
            )
        for axis, features in zip((fit.rows, fit.cols), training.features, strict=True):
            if axis.has_features is not None and features is None:
                raise ValueError("this model was saved without its features: fit it on all cells")
        return training

    def _factors(self) -> tuple[Floats, Floats]:
        """Return the rows' and the columns' factors, standardised, with a last column of biases."""
        check_is_fitted(self)
        if isinstance(model := self._fit.model, Factors):
            return model.rows[:-1], model.cols[:-1]
        if isinstance(self._fit.rows, AxisPart):
            raise ValueError("the mean factors need all ranks' draws: save the model, and load it")
        assert isinstance(model, FactorDraws)
        return model.mean_factors

    @property
    def row_factors_(self) -> Floats:
        """``P``, of shape (n, rank). The model is ``P @ components_`` plus the two biases."""
        return self._factors()[0][:, :-1] * math.sqrt(self._fit.transform.typical_spread)

    @property
    def col_factors_(self) -> Floats:
        """``Q``, of shape (m, rank)."""
        return self.components_.T

    @property
    def components_(self) -> Floats:
        """``Qᵀ``, of shape (rank, m)."""
        components = self._factors()[1][:, :-1].T
        return self._fit.transform.restore_components(components)

    @property
    def col_scales_(self) -> Floats:
        """Each column's unit, as a multiple of the typical one."""
        check_is_fitted(self)
        return self._fit.transform.spread[:-1] / self._fit.transform.typical_spread

    @property
    def row_biases_(self) -> Floats:
        """The rows' biases, of shape (n,). In each column they are multiplied by `col_scales_`."""
        return self._factors()[0][:, -1] * self._fit.transform.typical_spread

    @property
    def col_biases_(self) -> Floats:
        """The columns' biases, of shape (m,). They include the overall mean."""
        biases, transform = self._factors()[1][:, -1], self._fit.transform
        return biases * transform.spread[:-1] + transform.centre[:-1]


class PenalisedMixin(FactorsMixin):
    """For a `CompletionModel` that minimises a loss plus `alpha` times a penalty."""

    alpha: float | Literal["auto"]
    alpha_: float
    biases_: bool
    biases: bool | Literal["auto"]
    learning_rate: float | Literal["auto"]
    adaptive: bool
    early_stopping: bool
    max_iter: int
    tol: float

    _stored: ClassVar[tuple[str, ...]] = (
        *CompletionModel._stored,
        "alpha_",
        "biases_",
        "_settled_cells",
    )

    def _check_settings(self) -> None:
        if self.n_components is not None:
            self._check_number("n_components", 1, integer=True)
        if self.alpha != "auto":
            self._check_number("alpha", 0)
        self._check_choice("biases", (True, False, "auto"))
        self._check_number("max_iter", 1, integer=True)
        self._check_number("tol", 0)
        if self.learning_rate != "auto":
            self._check_number("learning_rate", 1e-12)

    @property
    def _usual_steps(self) -> bool:
        """Whether the settings leave the weight and the steps to the solver."""
        steps = self.alpha, self.learning_rate, self.adaptive, self.early_stopping
        return steps == ("auto", "auto", True, True)

    def _method(self, options: dict[str, Any], *, early_stopping: bool) -> Method:
        alpha = None if self.alpha == "auto" else self.alpha
        return Method(options, alpha, early_stopping, self.max_iter, self.tol)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add cells, rows and columns to the training data, and go on from the fitted factors.

        The rank, the biases and `alpha_` stay, until the cells have grown by half: then the model
        is fitted afresh. So is one with a trace penalty, or with a factor for each end of a range.

        Parameters
        ----------
        X : Observations, IntervalArray, array_like, DataFrame or sparse matrix
            Cells that meet the fitted ones by label, or by position. All `Observations` are added.
            A matrix may repeat the training cells, but not contradict them: a plain array that
            does, or that has fewer rows, is taken as new rows.
        y : None
            Ignored.

        Examples
        --------
        >>> import ivmf
        >>> model = ivmf.CMC(1).fit([[1, 2], [2, 4], [3, 6]])
        >>> model.partial_fit([[4, float("nan")]]).predict(3, 1).round(1)
        np.float64(8.0)
        """
        if not hasattr(self, "_fit"):
            self.fit(X)
            return self
        return self._fit_more(X, (None, None), in_bands=self._in_bands)

    @property
    @abstractmethod
    def _in_bands(self) -> bool:
        """Whether the solver is SGD, which needs the cells in its grid."""

    def _minimise(
        self, problem: Problem, choices: PenalisedChoices, method: Method, last: Fit | None
    ) -> Minimum:
        if last:
            earlier = Earlier(
                cast("Factors", last.model), last.transform, self.alpha_, self.biases_
            )
            if found := minimise_further(problem, choices, method, earlier):
                return found._replace(choices=with_reasons_of(found.choices, last.reasons))
        self._settled_cells = problem.cells.size
        return minimise(problem, choices, method)

    def _keep_minimum(self, data: Dataset, problem: Problem, found: Minimum) -> None:
        self.alpha_, self.biases_ = found.alpha, found.biases
        slow = still_improving("it", self.max_iter)
        solution = Solution(found.factors, found.losses, None if found.converged else slow)
        self._keep(data, problem, found.choices, solution)

"""What the models with factors share, and what those that minimise a penalised loss do."""

import math
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from sklearn.utils.validation import check_is_fitted

from ivmf._runtime.advice import still_improving
from ivmf._typing import Floats
from ivmf.completion.data.dataset import AxisPart, Dataset, Problem
from ivmf.completion.estimators.base import CompletionModel, Solution
from ivmf.completion.factor_model.draws import FactorDraws
from ivmf.completion.penalised import Method, Minimum
from ivmf.completion.penalised.factors import Factors

if TYPE_CHECKING:  # At run time, a mixin adds no level to an estimator's classes.
    _Host = CompletionModel
else:
    _Host = object


class FactorsMixin(_Host):
    """For a `CompletionModel` that is one pair of factors, or many draws of them."""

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
    biases: bool | Literal["auto"]
    learning_rate: float | Literal["auto"]
    adaptive: bool
    early_stopping: bool
    max_iter: int
    tol: float

    _stored: ClassVar[tuple[str, ...]] = (*CompletionModel._stored, "alpha_", "biases_")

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

    def _keep_minimum(self, data: Dataset, problem: Problem, found: Minimum) -> None:
        self.alpha_, self.biases_ = found.alpha, found.biases
        slow = still_improving("it", self.max_iter)
        solution = Solution(found.factors, found.losses, None if found.converged else slow)
        self._keep(data, problem, found.choices, solution)

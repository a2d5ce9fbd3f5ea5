"""The settings and the attributes that `CMC` and `PMF` share."""

from functools import partial
from typing import Any, Literal

import numpy as np

from ivmf._typing import Mask
from ivmf.completion.estimators.factors import FactorsMixin
from ivmf.completion.estimators.fitting import DEFAULT_RANK
from ivmf.completion.homes import Homes
from ivmf.completion.preparing.survey import Survey
from ivmf.completion.preparing.units import own_units, plain_units, weighed_units
from ivmf.completion.solvers.glide import GlidingSGD, can_glide
from ivmf.completion.solvers.path import Form, Solver
from ivmf.completion.solvers.penalised import Candidate, MakeFor, Penalised
from ivmf.completion.solvers.sgd import SGD
from ivmf.completion.solvers.sgd_grid import lay_out
from ivmf.completion.values.cells import Cells
from ivmf.completion.values.factors import Factors
from ivmf.completion.values.problem import Problem, Solution
from ivmf.completion.values.transform import Transform

# A table's columns share their units only if that divides the held-out loss by this.
HANDICAP = 2.0


class PenalisedMixin(FactorsMixin):
    """For a `CompletionModel` that minimises a loss plus `alpha` times a penalty."""

    alpha: float | Literal["auto"]
    biases: bool | Literal["auto"]
    learning_rate: float | Literal["auto"]
    adaptive: bool
    early_stopping: bool
    max_iter: int
    tol: float
    _fitted: Factors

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
    def _method(self) -> type[Solver]:
        return SGD

    @property
    def _plain(self) -> bool:
        """Whether the objective is given, and so rules out any choice of scales."""
        return self.alpha != "auto"

    @property
    def _usual_steps(self) -> bool:
        """Whether the settings leave the weight and the steps to the solver."""
        steps = self.alpha, self.learning_rate, self.adaptive, self.early_stopping
        return steps == ("auto", "auto", True, True)

    def _sgd(self, problem: Problem, **options: Any) -> MakeFor:
        kind = GlidingSGD if self._usual_steps and can_glide(problem) else SGD
        return partial(kind, learning_rate=self.learning_rate, adaptive=self.adaptive, **options)

    def _homes(self, cells: Cells) -> Homes | None:
        if self._method is SGD:
            return lay_out(cells.count(0), cells.count(1))[1]
        homes = Homes.of(cells)
        return None if homes.axis else homes

    def _chooses_logs(self, cells: Cells) -> bool:
        return not self._plain

    def _units(self, cells: Cells, log: Mask, survey: Survey) -> Transform:
        if self._plain:
            return plain_units(cells, log)
        if survey.is_narrow and self.biases and self._method.factored:
            return own_units(cells, log)
        return weighed_units(cells, log, centred=bool(self.biases))

    def _candidates(self, problem: Problem) -> tuple[list[Candidate], list[Candidate]]:
        """Return the forms to choose among, and those that might fit every cell exactly."""
        rank, transform = self._rank(problem.cells.shape), problem.transform
        own = problem.narrow and not self._plain
        if not self._method.factored or not self.biases:
            only = [Candidate(problem, Form(rank))]
            return only, only
        # Few columns leave the penalty too little to tell the signal's rank by.
        few = own and self.n_components is None and rank < DEFAULT_RANK
        ranks = [r for r in (1, 2, 3) if few and r < rank] + [rank]
        bare = []
        if self.biases == "auto":
            centred = np.ptp(transform.centre) > 0
            units = problem.in_units(partial(weighed_units, centred=False)) if centred else problem
            bare = [Candidate(units, Form(ranks[0]))]
        biased = Candidate(problem, Form(rank, True, True))
        if not own:
            return [*bare, biased], [*bare, biased][:1]
        # A row's bias adds one amount to each column, which takes logs or a shared unit.
        if not transform.log[-1]:
            shared = problem.in_units(partial(weighed_units, centred=True))
            biased = Candidate(shared, biased.form, HANDICAP)
        found = [Candidate(problem, Form(r, col_biases=True)) for r in ranks]
        return [*found, biased], [*bare, found[0]]

    def _minimise(self, problem: Problem, make: MakeFor, *, early_stopping: bool) -> Solution:
        alpha = None if self.alpha == "auto" else self.alpha
        alpha = alpha if self._method.weighted else np.inf  # which is reached at once
        fit = Penalised(make, alpha, early_stopping, self.max_iter, self.tol)
        return fit.solve(*self._candidates(problem))

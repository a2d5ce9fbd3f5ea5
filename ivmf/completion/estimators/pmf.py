"""Probabilistic matrix factorization, of points and of ranges."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ivmf._runtime.checks import check_values
from ivmf.completion.estimators.base import CompletionModel
from ivmf.completion.estimators.penalised import PenalisedMixin
from ivmf.completion.preparing.prepare import given_logs
from ivmf.completion.solvers.als import ALS
from ivmf.completion.values.axes import Axis
from ivmf.completion.values.cells import Cells
from ivmf.completion.values.factors import Factors
from ivmf.completion.values.problem import Problem, Solution
from ivmf.observations import Observations


class PMF(PenalisedMixin, CompletionModel):
    """Probabilistic matrix factorization by stochastic gradient descent.

    On points this is PMF. On ranges both ends are data: each has its own column factor, the row
    factor is shared, and the prediction is the midpoint. That is I-PMF or, with `align`, the AI-PMF
    of Li et al. (IEEE TKDE, doi:10.1109/TKDE.2019.2942310). For bounds use `CMC` or `BayesianMF`.

    With the default steps, a table of points with up to 64 columns is solved by alternating least
    squares, which reaches the same objective's minimum more exactly.

    Parameters
    ----------
    n_components : int, optional
        The rank, as for `CMC`.
    align : bool, default=True
        Align the lower column factor to the upper one between epochs.
    biases : bool or "auto", default=True
        Add a bias for each row and column. "auto" does so if held-out cells favour it.
    alpha : float or "auto", default="auto"
        The weight, in the data's units, in ``½ Σ error² + ½ alpha (‖P‖² + ‖Q‖²)``. "auto" chooses
        it on held-out cells.
    learning_rate : float or "auto", default="auto"
        The first step, for data scaled to unit variance.
    adaptive : bool, default=True
        Shrink each row's and each column's step as its errors add up.
    early_stopping : bool, default=True
        Stop when held-out cells no longer gain, then finish on all cells. The papers' plain form
        has a fixed `alpha`, and `biases`, `adaptive` and `early_stopping` off.
    log, support : default="auto"
        As for `CMC`. Ranges get logs only on request.
    max_iter : int, default=1000
        The most epochs in the search for `alpha`, and in the final fit.
    tol : float, default=1e-4
        Stop when an epoch lowers the objective by less than this share. Without `early_stopping`,
        0 runs `max_iter` epochs.
    random_state : int or RandomState, optional
        One seed gives one result, at any number of threads.
    n_jobs : int, optional
        Threads; by default all that are available.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    component_ends_ : ndarray of shape (2, rank, m)
        The column factors of the lower and of the upper ends. `components_` is their mean.
    row_factors_, components_, row_biases_, col_biases_, col_scales_, alpha_, biases_
    n_components_, n_iter_, converged_, loss_history_
    columns_, row_labels_, col_labels_, undetermined_rows_, undetermined_cols_
        As for `CMC`.

    Examples
    --------
    >>> import numpy as np, ivmf
    >>> truth = np.outer(np.arange(1.0, 21), np.arange(1.0, 11))
    >>> X = truth.copy()
    >>> X[4, 4] = np.nan
    >>> model = ivmf.PMF(1, biases=False, random_state=0).fit(X)
    >>> model.predict(4, 4).round()
    np.float64(25.0)
    """

    _stored = (*CompletionModel._stored, "alpha_", "biases_", "component_ends_")

    def __init__(
        self,
        n_components: int | None = None,
        *,
        align: bool = True,
        biases: bool | Literal["auto"] = True,
        alpha: float | Literal["auto"] = "auto",
        learning_rate: float | Literal["auto"] = "auto",
        adaptive: bool = True,
        early_stopping: bool = True,
        log: Any = "auto",
        support: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.align = align
        self.biases = biases
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.adaptive = adaptive
        self.early_stopping = early_stopping
        self.log = log
        self.support = support
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _interpret(self, observations: Observations) -> Observations:
        lo, hi = observations.lo, observations.hi
        log = given_logs(self.log, Axis(observations.matrix_shape[1], observations.col_labels))
        if hi is lo:
            return observations
        least = -np.inf if log is None else np.where(log, 0, -np.inf)[observations.col_positions]
        if (half_open := (lo <= least) != (hi == np.inf)).any():
            first = int(half_open.argmax())
            raise ValueError(
                f"{observations._name(first)}: [{lo[first]}, {hi[first]}] is a bound, and PMF "
                "reads both ends of a cell as data: use CMC or BayesianMF"
            )
        return observations

    def _chooses_logs(self, cells: Cells) -> bool:
        return super()._chooses_logs(cells) and cells.all_measured()  # A midpoint stays one.

    def _solve(self, problem: Problem) -> Solution:
        if not problem.cells.all_measured():  # A blank, or a range as good as open, has no ends.
            problem = replace(problem, cells=problem.cells[problem.cells.two_sided()])
        # SGD's noise does not average out over a row's few cells.
        if problem.narrow and self._usual_steps and problem.cells.all_measured():
            solution = self._minimise(problem, ALS, early_stopping=False)
            assert isinstance(solution.fitted, Factors)
            ends = np.stack([solution.fitted.components(solution.transform)] * 2)
            solution.details["component_ends_"] = ends
            return solution._replace(fitted=replace(solution.fitted, midpoints=True))
        make = self._sgd(problem, spreads=True, aligned=self.align)
        return self._minimise(problem, make, early_stopping=self.early_stopping)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        check_values(
            "component_ends_", self.component_ends_, 2, self.n_components_, self._cols.size
        )

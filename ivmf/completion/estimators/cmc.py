"""Clipped matrix completion."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from ivmf._inputs.labels import first_few
from ivmf._runtime import communicator
from ivmf._runtime.warn import warn
from ivmf.completion.estimators.base import CompletionModel
from ivmf.completion.estimators.penalised import PenalisedMixin
from ivmf.completion.preparing.inputs import censor, limit_grid
from ivmf.completion.solvers.als import ALS
from ivmf.completion.solvers.dense import DoubleTrace, Exact
from ivmf.completion.solvers.path import Solver
from ivmf.completion.solvers.penalised import MakeFor
from ivmf.completion.solvers.sgd import SGD
from ivmf.completion.solvers.trace import Trace
from ivmf.completion.values.cells import Cells
from ivmf.completion.values.problem import Problem, Solution
from ivmf.observations import Observations

_PENALTIES: dict[str, type[Solver]] = {
    "frobenius": ALS,
    "trace": Trace,
    "double_trace": DoubleTrace,
    "exact": Exact,
}


class CMC(PenalisedMixin, CompletionModel):
    """Clipped matrix completion: the low-rank matrix that lies closest to the cells' intervals.

    The loss is half the squared distance from each estimate to its cell's interval, so measured,
    clipped and ranged cells mix freely (Teshima, Xu, Sato and Sugiyama, AAAI 2019). For error bars,
    use `BayesianMF`.

    Parameters
    ----------
    n_components : int, optional
        The rank, which is at most the matrix's smaller side. By default 10; under ten columns,
        held-out cells choose it. The other penalties find their own rank, and this caps it.
    penalty : {"frobenius", "trace", "double_trace", "exact"}, default="frobenius"
        "frobenius" is ``½ (‖P‖² + ‖Q‖²)`` for ``X = P Qᵀ`` (Fro-CMC), and "trace" is the sum of
        the singular values of ``X`` (Tr-CMC). "double_trace" adds that of ``X`` clipped to `floor`
        and `ceiling` (DTr-CMC); it is not convex, and the best iterate is kept. "exact" is the
        least trace norm inside all the intervals, and ignores `alpha`. The last two decompose the
        dense matrix at every step, and refuse more than 4 million rows x columns.
    solver : {"als", "sgd"}, default="als"
        For the Frobenius penalty. No step of ALS raises the objective.
    alpha : float or "auto", default="auto"
        The penalty's weight, in the data's units. "auto" chooses it on held-out cells. A number
        means the plain objective, with no choice of logs or of the columns' units.
    alpha_clip : float or "auto", default="auto"
        For "double_trace", the weight of the clipped matrix's norm. "auto" is equal to `alpha`.
    biases : bool or "auto", default="auto"
        Add a bias for each row and column. "auto" does so if held-out cells favour it. In a table
        of up to 64 columns, they decide on the rows' alone. Only the Frobenius penalty has biases.
    clipped : {"hinge", "as_exact", "ignore"}, default="hinge"
        What a one-sided cell means: a bound; or, as baselines, a measurement (MC) or nothing (MCi).
    floor, ceiling : float, array_like or mapping, optional
        Cells that reach a limit lie anywhere beyond it. As for `Observations.censor`.
    log : "auto", bool or list of column labels, default="auto"
        The columns to model by their logarithms: by default those that logs explain better. Limits
        and answers stay in the original units, and estimates in those columns are medians.
    support : "auto", (lo, hi), mapping by column or None, default="auto"
        The values that are possible at all, inside which every answer lies. By default that is
        ``(0, inf)`` for a table's columns with nothing negative. Measured cells are never altered.
    learning_rate, adaptive, early_stopping
        For ``solver="sgd"``, as in `PMF`.
    max_iter : int, default=1000
        The most steps in each search for `alpha`, and in the final fit.
    tol : float, default=1e-4
        Stop when a step lowers the objective by less than this share; 0 runs `max_iter` steps. On
        noiseless data it is also about the relative error to which "auto" lowers `alpha`. The
        other penalties stop when the objective is within about this share of its least value.
    random_state : int or RandomState, optional
        One seed gives one result, at any number of threads.
    n_jobs : int, optional
        Threads; by default all that are available.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    row_factors_ : ndarray of shape (n, rank)
    components_ : ndarray of shape (rank, m)
    row_biases_, col_biases_ : ndarray of shape (n,) and (m,)
        The model, or its logarithm in a column with logs, is ``row_factors_ @ components_``
        plus both biases.
    col_scales_ : ndarray of shape (m,)
        Each column's unit, as a multiple of the typical one. It multiplies the row biases.
    alpha_, alpha_clip_ : float
    biases_ : bool
    n_components_ : int
        The settings that were used.
    n_iter_ : int
    converged_ : bool
    loss_history_ : ndarray of shape (n_steps,)
        The objective after each step of the final fit; for "exact", the trace norm.
    columns_ : DataFrame
        By column: its role, scale and support, and how many cells of each kind it has.
    row_labels_, col_labels_ : ndarray or None
    undetermined_rows_, undetermined_cols_ : ndarray
        Those with fewer measured or ranged cells than the rank, whose estimates rest on the
        penalty. A warning names any that are here because their cells are clipped.

    Examples
    --------
    >>> import ivmf
    >>> X = [[4, 7, 4, 7, 4], [0, 3, 6, 10, 10], [4, 6, 2, 2, 0],
    ...      [2, 6, 7, 10, 10], [8, 10, 6, 9, 4]]
    >>> ivmf.CMC(2, ceiling=10, random_state=0).fit(X).complete()[1].round()
    array([ 0.,  3.,  6., 15., 12.])
    >>> ivmf.CMC(penalty="exact").fit([[1, 2], [2, 4], [3, float("nan")]]).predict(2, 1).round(2)
    np.float64(2.24)
    """

    _stored = (*CompletionModel._stored, "alpha_", "alpha_clip_", "biases_")

    def __init__(
        self,
        n_components: int | None = None,
        *,
        penalty: str = "frobenius",
        solver: str = "als",
        alpha: float | Literal["auto"] = "auto",
        alpha_clip: float | Literal["auto"] = "auto",
        biases: bool | Literal["auto"] = "auto",
        clipped: str = "hinge",
        floor: Any = None,
        ceiling: Any = None,
        log: Any = "auto",
        support: Any = "auto",
        learning_rate: float | Literal["auto"] = "auto",
        adaptive: bool = True,
        early_stopping: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.penalty = penalty
        self.solver = solver
        self.alpha = alpha
        self.alpha_clip = alpha_clip
        self.biases = biases
        self.clipped = clipped
        self.floor = floor
        self.ceiling = ceiling
        self.log = log
        self.support = support
        self.learning_rate = learning_rate
        self.adaptive = adaptive
        self.early_stopping = early_stopping
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_settings(self) -> None:
        super()._check_settings()
        self._check_choice("penalty", _PENALTIES)
        self._check_choice("solver", ("als", "sgd"))
        self._check_choice("clipped", ("hinge", "as_exact", "ignore"))
        if self.alpha_clip != "auto":
            self._check_number("alpha_clip", 0)
        penalty, name = _PENALTIES[self.penalty], f"penalty={self.penalty!r}"
        if penalty.factored:
            return
        if communicator.current().size > 1:
            raise ValueError(f"{name} runs in one process: across ranks use penalty='frobenius'")
        if self.biases != "auto" and self.biases:
            raise ValueError(f"{name} has no biases: drop biases=True, or use penalty='frobenius'")
        if self.solver == "sgd":
            raise ValueError(f"{name} has its own solver: solver='sgd' needs penalty='frobenius'")
        if self.alpha == 0 and penalty is not Exact:
            raise ValueError(f"{name} needs alpha above 0: its limit there is penalty='exact'")
        if penalty is DoubleTrace and self.floor is None and self.ceiling is None:
            raise ValueError(f"{name} clips the estimate at the limits: pass floor or ceiling")

    @property
    def _method(self) -> type[Solver]:
        return SGD if self.solver == "sgd" else _PENALTIES[self.penalty]

    @property
    def _plain(self) -> bool:
        return self.alpha != "auto" or self.alpha_clip != "auto" or self._method is Exact

    def _rank(self, shape: tuple[int, int]) -> int:
        return super()._rank(shape) if self.n_components or self._method.factored else min(shape)

    def _interpret(self, observations: Observations) -> Observations:
        return censor(observations, self.floor, self.ceiling)

    def _evidence(self, cells: Cells) -> Cells:
        if self.clipped == "hinge":
            return cells
        two_sided = cells.two_sided()
        if self.clipped == "ignore":
            return cells[two_sided]
        bounds = cells.stand_ins()
        return replace(
            cells,
            lo=np.where(two_sided, cells.lo, bounds),
            hi=np.where(two_sided, cells.hi, bounds),
        )

    def _solve(self, problem: Problem) -> Solution:
        make: MakeFor = self._sgd(problem) if self._method is SGD else self._method
        if self._method is DoubleTrace:
            limits = partial(limit_grid, self._rows, self._cols, self.floor, self.ceiling)
            make = partial(DoubleTrace, limits=limits, weight=self.alpha_clip)
        stops_early = self._method is SGD and self.early_stopping
        solution = self._minimise(problem, make, early_stopping=stops_early)
        self._report_clipped(problem.cells, solution.details["n_components_"])
        return solution

    def _report_clipped(self, cells: Cells, rank: int) -> None:
        """Warn of the rows and columns that have enough cells, but too many of them bounds."""
        for axis, what, line in ((0, "rows", self._rows), (1, "columns", self._cols)):
            enough = cells.count(axis) >= 2 * cells.needed(axis, rank)
            if len(clipped := line.names[enough & cells.undetermined(axis, rank)]):
                warn(
                    f"{len(clipped):,} of the {what} ({first_few(clipped)}) are nearly all "
                    "bounds, so the data cannot determine their estimates. BayesianMF says how "
                    "uncertain they are"
                )

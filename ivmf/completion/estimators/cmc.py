"""Clipped matrix completion."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Literal, NoReturn, Self

from ivmf._inputs.labels import first_few
from ivmf._runtime import communicator
from ivmf._runtime.advice import Advice, Choice
from ivmf._runtime.warn import warn
from ivmf.completion.choices.candidates import decide_penalised
from ivmf.completion.data import Reading, read
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Dataset
from ivmf.completion.data.evidence import Interpretation
from ivmf.completion.estimators.base import CompletionModel
from ivmf.completion.estimators.factorization import PenalisedMixin
from ivmf.completion.predictions import Fit


@dataclass(eq=False, repr=False)
class CMC(PenalisedMixin, CompletionModel):
    """Clipped matrix completion: the low-rank matrix that lies closest to the cells' intervals.

    The loss is half the squared distance from each estimate to its cell's interval, so measured,
    clipped and ranged cells mix freely (Teshima, Xu, Sato and Sugiyama, AAAI 2019). For credible
    intervals, use `BayesianMF`.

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
        What a censored cell means: a bound; or, as baselines, a measurement (MC) or nothing (MCi).
    floor, ceiling : float, array_like or mapping, optional
        A cell that reaches a limit is censored there. Give one limit, one for each column (in
        order, or by label) or one for each cell, with NaN for none.
    log : "auto", bool or list of column labels, default="auto"
        The columns to model by their logarithms: by default those that logs explain better. Limits
        and results stay in the original units.
    support : "auto", (lo, hi), mapping by column or None, default="auto"
        The values that are possible at all, inside which every prediction lies. By default that is
        ``(0, inf)`` for a table's columns with nothing negative, and the ends of a rating scale.
        Measured cells are never altered.
    learning_rate : float or "auto", default="auto"
        For SGD, the first step, for data scaled to unit variance. "auto" is 0.1, and is shortened
        at cells whose large values would make it unstable.
    adaptive : bool, default=True
        For SGD, shrink each row's and each column's step as its errors add up.
    early_stopping : bool, default=True
        For SGD, stop when held-out cells no longer gain, then finish on all cells.
    max_iter : int, default=1000
        The most steps in each search for `alpha`, and in the final fit. With a given `alpha`,
        "double_trace" starts beyond the limit with up to 200 of its authors' subgradient steps, so
        this is also where to stop on their path.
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

    n_components: int | None = None
    _: KW_ONLY
    penalty: str = "frobenius"
    solver: str = "als"
    alpha: float | Literal["auto"] = "auto"
    alpha_clip: float | Literal["auto"] = "auto"
    biases: bool | Literal["auto"] = "auto"
    clipped: Literal["hinge", "as_exact", "ignore"] = "hinge"
    floor: Any = None
    ceiling: Any = None
    log: Any = "auto"
    support: Any = "auto"
    learning_rate: float | Literal["auto"] = "auto"
    adaptive: bool = True
    early_stopping: bool = True
    max_iter: int = 1000
    tol: float = 1e-4
    random_state: Any = None
    n_jobs: int | None = None
    verbose: bool = False

    _stored = (*PenalisedMixin._stored, "alpha_clip_")

    @property
    def _reading(self) -> Reading:
        return Reading(self.log, self.floor, self.ceiling)

    def _check_settings(self) -> None:
        super()._check_settings()
        self._check_choice("penalty", ("frobenius", "trace", "double_trace", "exact"))
        self._check_choice("solver", ("als", "sgd"))
        self._check_choice("clipped", ("hinge", "as_exact", "ignore"))
        if self.alpha_clip != "auto":
            self._check_number("alpha_clip", 0)
        if self.penalty == "frobenius":
            return
        frobenius = {"penalty": "frobenius"}

        def refuse(what: str, remedy: str, *choices: Choice) -> NoReturn:
            raise ValueError(Advice(f"the {self.penalty} penalty {what}", remedy, *choices))

        if communicator.current().size > 1:
            refuse("runs in one process", "across ranks use {}", frobenius)
        if self.biases != "auto" and self.biases:
            refuse("has no biases", "drop {}, or use {}", {"biases": True}, frobenius)
        if self.solver == "sgd":
            refuse("has its own solver", "{} needs {}", {"solver": "sgd"}, frobenius)
        if self.alpha == 0 and self.penalty != "exact":
            refuse("needs alpha above 0", "its limit there is {}", {"penalty": "exact"})
        if self.penalty == "double_trace" and self.floor is None and self.ceiling is None:
            limits = {"floor": None}, {"ceiling": None}
            refuse("clips the estimate at the limits", "pass {} or {}", *limits)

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
        self._fit_to(read(X, y, self._reading, in_bands=self._in_bands), None)
        return self

    @property
    def _in_bands(self) -> bool:
        return self.solver == "sgd"

    def _fit_to(self, data: Dataset, last: Fit | None) -> None:
        solver = self.solver if self.penalty == "frobenius" else self.penalty
        if solver == "double_trace" and self.alpha != "auto":
            solver = "subgradient"
        with self._fitting(data) as settings:
            problem, choices = decide_penalised(
                data,
                replace(settings, interpretation=Interpretation(censored=self.clipped)),
                n_components=self.n_components,
                solver=solver,
                biases=self.biases,
                is_plain=self.alpha != "auto" or self.alpha_clip != "auto" or solver == "exact",
                usual_steps=self._usual_steps,
            )
            options: dict[str, Any] = {}
            if solver == "sgd":
                options = {"learning_rate": self.learning_rate, "adaptive": self.adaptive}
            elif self.penalty == "double_trace":
                limits = partial(self._reading.limits, data.cells.shape, data.cols.labels)
                options = {
                    "limits": limits,
                    "transform": choices.transform,
                    "weight": self.alpha_clip,
                }
            method = self._method(options, early_stopping=solver == "sgd" and self.early_stopping)
            found = self._minimise(problem, choices, method, last)
        self.alpha_clip_ = found.alpha_clip
        _warn_of_censored_lines(data, problem.cells, found.choices.rank)
        self._keep_minimum(data, problem, found)


def _warn_of_censored_lines(data: Dataset, cells: Cells, rank: int) -> None:
    """Name the rows and columns that have enough cells, but too many of them censored."""
    for axis, what, lines in ((0, "rows", data.rows), (1, "columns", data.cols)):
        enough = cells.count(axis) >= 2 * cells.needed(axis, rank)
        if len(names := lines.names[enough & cells.undetermined(axis, rank)]):
            warn(
                Advice(
                    f"{len(names):,} of the {what} ({first_few(names)}) are nearly all censored, "
                    "so the data cannot determine their estimates",
                    "{} says how uncertain they are",
                    {"model": "BayesianMF"},
                )
            )

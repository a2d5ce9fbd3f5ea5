"""Clipped matrix completion."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ivmf._typing import Labels, Mask
from ivmf.completion.als import ALS
from ivmf.completion.cells import Cells
from ivmf.completion.path import Path, Solver
from ivmf.completion.penalised import PenalisedModel
from ivmf.observations import Observations


class CMC(PenalisedModel):
    """Clipped matrix completion: the low-rank matrix that lies closest to the cells' intervals.

    The loss is half the squared distance from each estimate to its cell's interval, so measured,
    clipped and ranged cells mix freely (Teshima, Xu, Sato and Sugiyama, AAAI 2019). For error bars,
    or for columns in different units, use `BayesianMF`.

    Parameters
    ----------
    n_components : int, optional
        The rank: by default 10, or fewer if the matrix is smaller.
    penalty : {"frobenius"}, default="frobenius"
        "frobenius" is ``½ (‖P‖² + ‖Q‖²)`` for ``X = P Qᵀ``.
    solver : {"als", "sgd"}, default="als"
        For the Frobenius penalty. No step of ALS raises the objective.
    alpha : float or "auto", default="auto"
        The penalty's weight, in the data's units. "auto" chooses it on held-out cells.
    biases : bool or "auto", default="auto"
        Add a bias for each row and column. "auto" does so if held-out cells favour it.
    clipped : {"hinge", "as_exact", "ignore"}, default="hinge"
        What a one-sided cell means: a bound; or, as baselines, a measurement (MC) or nothing (MCi).
    floor, ceiling : float, array_like or mapping, optional
        Cells that reach a limit lie anywhere beyond it. As for `Observations.censor`.
    log : bool, default=False
        Model the logarithms. Limits and answers are in the original units.
    learning_rate, adaptive, early_stopping
        For ``solver="sgd"``, as in `PMF`.
    max_iter : int, default=1000
        The most steps in each search for `alpha`, and in the final fit.
    tol : float, default=1e-4
        Stop when a step lowers the objective by less than this share; 0 runs `max_iter` steps. On
        noiseless data it is also about the relative error to which "auto" lowers `alpha`.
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
        The model, or its logarithm, is ``row_factors_ @ components_`` plus both biases.
    alpha_ : float
    biases_ : bool
    n_components_ : int
        The settings that were used.
    n_iter_ : int
    converged_ : bool
    loss_history_ : ndarray of shape (n_iter_,)
        The objective after each step of the final fit.
    row_labels_, col_labels_ : ndarray or None
    undetermined_rows_, undetermined_cols_ : ndarray
        Those with fewer measured or ranged cells than the rank, whose estimates rest on the
        penalty. A warning names any that are here because their cells are clipped.

    Examples
    --------
    >>> import ivmf
    >>> X = [[4, 7, 4, 7, 4], [0, 3, 6, 10, 10], [4, 6, 2, 2, 0], [2, 6, 7, 10, 10], [8, 10, 6, 9, 4]]
    >>> ivmf.CMC(2, ceiling=10, random_state=0).fit(X).complete()[1].round()
    array([ 0.,  3.,  6., 15., 12.])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        penalty: str = "frobenius",
        solver: str = "als",
        alpha: float | Literal["auto"] = "auto",
        biases: bool | Literal["auto"] = "auto",
        clipped: str = "hinge",
        floor: Any = None,
        ceiling: Any = None,
        log: bool = False,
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
        self.biases = biases
        self.clipped = clipped
        self.floor = floor
        self.ceiling = ceiling
        self.log = log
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
        self._check_choice("penalty", ("frobenius",))
        self._check_choice("solver", ("als", "sgd"))
        self._check_choice("clipped", ("hinge", "as_exact", "ignore"))

    def _interpret(self, observations: Observations) -> Observations:
        return observations.censor(self.floor, self.ceiling)

    def _stops_early(self) -> bool:
        return self.solver == "sgd" and self.early_stopping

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

    def _solver(self, path: Path, biases: bool, keep: Mask | None) -> Solver:
        if self.solver == "sgd":
            return self._sgd(path, biases, keep)
        rank = self._rank(path.cells.shape)
        return ALS(path.cells, keep, rank=rank, biases=biases, seed=path.seed, threads=path.threads)

    def _report_undetermined(self, what: str, clipped: Labels) -> None:
        examples = ", ".join(map(repr, clipped[:3].tolist())) + ", ..." * (len(clipped) > 3)
        self._warn(
            f"{len(clipped):,} of the {what} ({examples}) are nearly all bounds, so the data cannot "
            "determine their estimates. BayesianMF says how uncertain they are"
        )

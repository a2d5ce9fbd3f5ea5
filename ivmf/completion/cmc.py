"""Clipped matrix completion."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ivmf._runtime import communicator
from ivmf._typing import Floats, Labels, Mask
from ivmf.completion.als import ALS
from ivmf.completion.cells import Cells
from ivmf.completion.dense import DoubleTrace, Exact, require_small
from ivmf.completion.inputs import censor
from ivmf.completion.path import Descent, Path, Solver
from ivmf.completion.penalised import PenalisedModel
from ivmf.completion.trace import Trace
from ivmf.interval import IntervalArray
from ivmf.observations import Observations

# An exact model folds in a new row under this ridge, in standard deviations: it only breaks ties.
VANISHING_WEIGHT = 1e-8


class CMC(PenalisedModel):
    """Clipped matrix completion: the low-rank matrix that lies closest to the cells' intervals.

    The loss is half the squared distance from each estimate to its cell's interval, so measured,
    clipped and ranged cells mix freely (Teshima, Xu, Sato and Sugiyama, AAAI 2019). For error bars,
    use `BayesianMF`.

    Parameters
    ----------
    n_components : int, optional
        The rank: by default 10, or fewer if the matrix is smaller. The other penalties find their
        own rank, and this caps it; by default there is no cap.
    penalty : {"frobenius", "trace", "double_trace", "exact"}, default="frobenius"
        "frobenius" is ``½ (‖P‖² + ‖Q‖²)`` for ``X = P Qᵀ`` (Fro-CMC), and "trace" is the sum of
        the singular values of ``X`` (Tr-CMC). "double_trace" adds that of ``X`` clipped to `floor`
        and `ceiling` (DTr-CMC); it is not convex, and the best iterate is kept. "exact" is the
        least trace norm inside all the intervals, and ignores `alpha`. The last two decompose the
        dense matrix at every step, and refuse more than 4 million rows x columns.
    solver : {"als", "sgd"}, default="als"
        For the Frobenius penalty. No step of ALS raises the objective.
    alpha : float or "auto", default="auto"
        The penalty's weight, in the data's units. "auto" chooses it on held-out cells.
    alpha_clip : float or "auto", default="auto"
        For "double_trace", the weight of the clipped matrix's norm. "auto" is equal to `alpha`.
    biases : bool or "auto", default="auto"
        Add a bias for each row and column. "auto" does so if held-out cells favour it. Only the
        Frobenius penalty has biases.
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
        The model, or its logarithm, is ``row_factors_ @ components_`` plus both biases.
    col_scales_ : ndarray of shape (m,)
        Ones, except for columns in clearly different units, which the Frobenius penalty with
        ``alpha="auto"`` rescales. It multiplies the row biases.
    alpha_, alpha_clip_ : float
    biases_ : bool
    n_components_ : int
        The settings that were used.
    n_iter_ : int
    converged_ : bool
    loss_history_ : ndarray of shape (n_iter_,)
        The objective after each step of the final fit; for "exact", the trace norm.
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

    _stored = (*PenalisedModel._stored, "alpha_clip_")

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
        self.alpha_clip = alpha_clip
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
        self._check_choice("penalty", ("frobenius", "trace", "double_trace", "exact"))
        self._check_choice("solver", ("als", "sgd"))
        self._check_choice("clipped", ("hinge", "as_exact", "ignore"))
        if self.alpha_clip != "auto":
            self._check_number("alpha_clip", 0)
        if self.penalty == "frobenius":
            return
        name = f"penalty={self.penalty!r}"
        if communicator.current().size > 1:
            raise ValueError(f"{name} runs in one process: across ranks use penalty='frobenius'")
        if self.biases != "auto" and self.biases:
            raise ValueError(f"{name} has no biases: drop biases=True, or use penalty='frobenius'")
        if self.solver == "sgd":
            raise ValueError(f"{name} has its own solver: solver='sgd' needs penalty='frobenius'")
        if self.alpha == 0 and self.penalty != "exact":
            raise ValueError(f"{name} needs alpha above 0: its limit there is penalty='exact'")
        if self.penalty == "double_trace" and self.floor is None and self.ceiling is None:
            raise ValueError(f"{name} clips the estimate at the limits: pass floor or ceiling")

    def _rank(self, shape: tuple[int, int]) -> int:
        if self.penalty == "frobenius":
            return super()._rank(shape)
        return self.n_components or min(shape)

    def _bias_options(self) -> list[bool]:
        return super()._bias_options() if self.penalty == "frobenius" else [False]

    def _weight(self) -> float | None:
        # A weight that is above the top of the path is fitted at once, and Exact reads none.
        return np.inf if self.penalty == "exact" else super()._weight()

    def _row_weight(self) -> float:
        if self.penalty == "exact":
            return VANISHING_WEIGHT * self._scale
        return self.alpha_ + self.alpha_clip_  # Between the limits, the two norms are one.

    def _interpret(self, observations: Observations) -> Observations:
        return censor(observations, self.floor, self.ceiling)

    def _weighs_columns(self) -> bool:
        return self.penalty == "frobenius" and super()._weighs_columns()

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
        cells, rank, threads = path.cells, self._rank(path.cells.shape), path.threads
        if self.penalty == "frobenius":
            return ALS(cells, keep, rank=rank, biases=biases, seed=path.seed, threads=threads)
        if self.penalty == "trace":
            return Trace(cells, keep, rank=rank, seed=path.seed, threads=threads)
        require_small(cells, self.penalty)
        if self.penalty == "exact":
            return Exact(cells, keep, rank=rank, threads=threads)
        weight = None if self.alpha_clip == "auto" else self.alpha_clip / self._scale
        limits = self._limits(cells.shape)
        return DoubleTrace(cells, keep, rank=rank, threads=threads, limits=limits, weight=weight)

    def _limits(self, shape: tuple[int, int]) -> Cells:
        """Return every cell, row by row, as the range from its floor to its ceiling."""
        grid = Observations._from_dense(IntervalArray(np.zeros(shape)))
        grid.col_labels = self.col_labels_

        def end(name: str, none: float) -> Floats:
            limit = getattr(self, name)
            if np.ndim(limit) == 1 and not hasattr(limit, "iloc") and len(limit) != shape[1]:
                raise ValueError(
                    f"penalty='double_trace' also clips the missing cells, so {name} cannot go by "
                    "observation: give one number, one per column, or a matrix"
                )
            values = np.asarray(grid._limit_of_cells(name, limit), dtype=float)  # None becomes NaN.
            return np.broadcast_to(np.where(np.isnan(values), none, values), len(grid))

        ends = end("floor", -np.inf), end("ceiling", np.inf)
        return self._units.standardize(Cells(grid.row_positions, grid.col_positions, *ends, shape))

    def _keep(self, solver: Solver, walk: Descent, cells: Cells) -> None:
        super()._keep(solver, walk, cells)
        self.alpha_clip_ = 0.0
        if self.penalty == "double_trace":
            self.alpha_clip_ = self.alpha_ if self.alpha_clip == "auto" else float(self.alpha_clip)
        elif self.penalty == "exact":
            self.alpha_, self.loss_history_ = 0.0, np.array(walk.losses) * self._scale

    def _report_undetermined(self, what: str, clipped: Labels) -> None:
        examples = ", ".join(map(repr, clipped[:3].tolist())) + ", ..." * (len(clipped) > 3)
        self._warn(
            f"{len(clipped):,} of the {what} ({examples}) are nearly all bounds, so the data "
            "cannot determine their estimates. BayesianMF says how uncertain they are"
        )

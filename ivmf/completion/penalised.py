"""Models that minimise a loss plus a weighted penalty, and how they choose the weight."""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ivmf import _core
from ivmf._runtime import communicator
from ivmf._runtime.threads import thread_count
from ivmf._typing import Floats, Mask
from ivmf.completion.als import ridge
from ivmf.completion.base import CompletionModel
from ivmf.completion.cells import Cells, Units
from ivmf.completion.column_units import column_units
from ivmf.completion.path import Descent, Path, Search, Solver
from ivmf.completion.sgd import SGD

FOLD_IN_STEPS = 100
# Columns whose spreads are within this ratio of the typical one share its units.
ALIKE = 4.0
# An RMS residual under this, in standard deviations, means that the data have no noise.
NOISELESS = 1e-3
# After early stopping, all cells are trained on until an epoch gains less than this.
FINISHING_TOL = 5e-3


class PenalisedModel(CompletionModel):
    """Base class of `PMF` and `CMC`."""

    alpha: float | Literal["auto"]
    biases: bool | Literal["auto"]
    learning_rate: float | Literal["auto"]
    adaptive: bool
    early_stopping: bool
    max_iter: int
    tol: float

    _stored = (*CompletionModel._stored, "alpha_", "biases_")

    @abstractmethod
    def _solver(self, path: Path, biases: bool, keep: Mask | None) -> Solver:
        """Return a solver for the cells where `keep` is true, or for all."""

    def _check_settings(self) -> None:
        if self.alpha != "auto":
            self._check_number("alpha", 0)
        self._check_choice("biases", (True, False, "auto"))
        self._check_number("max_iter", 1, integer=True)
        self._check_number("tol", 0)
        if self.learning_rate != "auto":
            self._check_number("learning_rate", 1e-12)

    def _sgd(self, path: Path, biases: bool, keep: Mask | None, **loss: bool) -> SGD:
        if communicator.current().size > 1:
            raise ValueError("SGD runs in one process: across ranks use BayesianMF, or CMC by ALS")
        return SGD(
            path.cells,
            keep,
            rank=self._rank(path.cells.shape),
            biases=biases,
            seed=path.seed,
            threads=path.threads,
            learning_rate=None if self.learning_rate == "auto" else self.learning_rate,
            adaptive=self.adaptive,
            **loss,
        )

    def _choose_units(self, cells: Cells) -> Units:
        # Centring would add to the rank. Logarithms have no natural zero, though: a change of
        # units shifts them, and must not change the fit.
        centre = cells.mean() if self.log else 0.0
        if self._weighs_columns():
            # A change of unit moves a column's spread and its size alike, so both must agree.
            own = column_units(cells, self.log, ratio=ALIKE)
            sizes = own.scale if self.log else np.hypot(own.centre, own.scale)
            ratios = [np.ones_like(sizes), own.scale / own.scale[-1], sizes / sizes[-1]]
            scales = np.median(ratios, axis=0)
            if (np.abs(np.log(scales)) > np.log(2)).any():
                centres = own.centre if self.biases is True else np.full_like(scales, centre)
                return Units(centres, scales * own.scale[-1], self.log)
        return Units.shared(cells.shape[1], centre, cells.spread(), self.log)

    def _weighs_columns(self) -> bool:
        """Whether columns may have their own units. A given `alpha` means the plain objective."""
        return self.alpha == "auto"

    @property
    def _scale(self) -> float:
        return float(self._units.scale[-1])

    def _bias_options(self) -> list[bool]:
        return [False, True] if self.biases == "auto" else [bool(self.biases)]

    def _stops_early(self) -> bool:
        return self.early_stopping

    def _free_parameters(self, shape: tuple[int, int], biases: bool) -> float:
        rank = min(self._rank(shape), *shape)
        return (rank + biases) * (sum(shape) - rank - biases) + biases

    def _exact_fit(self, path: Path, biases: bool) -> tuple[Solver, Descent] | None:
        """Return a fit through every cell, if there is one despite more cells than parameters.

        In a small matrix that is better evidence of no noise than any held-out cell can give.
        """
        cells = path.cells
        if cells.total(lambda c: c.two_sided().sum()) <= self._free_parameters(cells.shape, biases):
            return None
        solver = self._solver(path, biases, None)
        walk = path.descend(
            "trying an exact fit", solver, solver.start(), path.top, path.bottom / 100
        )
        squares = path.squared_distance(solver, walk.points[0], cells)
        return (solver, walk) if squares < NOISELESS**2 * cells.total(len) else None

    def _search(self, path: Path, alpha: float | None) -> tuple[bool, Search]:
        """Return the choice of biases, and the walk, that held-out cells favour."""
        top = path.top if alpha is None else alpha if self._stops_early() else max(alpha, path.top)
        searches = {}
        for biases in self._bias_options():
            name = f"searching {'with' if biases else 'without'} biases"
            make = partial(self._solver, path, biases)
            searches[biases] = path.search(name, make, top, path.bottom if alpha is None else alpha)
            if searches[biases].best_score < NOISELESS**2:
                break
        return min(searches.items(), key=lambda item: item[1].best_score)

    def _weight(self) -> float | None:
        """Return `alpha` in the solvers' units, or None if it is to be chosen."""
        return None if self.alpha == "auto" else self.alpha / self._scale

    def _row_weight(self) -> float:
        """Return the weight, in the data's units, of the ridge on a new row's factors."""
        return self.alpha_

    def _fit(self, cells: Cells, seed: int) -> str | None:
        path = Path(cells, seed, self.max_iter, self.tol, thread_count(self.n_jobs), self.verbose)
        alpha = self._weight()
        options = self._bias_options()
        self.biases_, searched = options[0], True
        if alpha is None and path.folds > 1 and (exact := self._exact_fit(path, self.biases_)):
            solver, walk = exact
        elif alpha is None or len(options) > 1 or self._stops_early():
            self.biases_, search = self._search(path, alpha)
            solver, searched = self._solver(path, self.biases_, None), search.converged
            if self._stops_early():
                path = replace(path, tol=max(self.tol, FINISHING_TOL))
            target = search.best_alpha if alpha is None else alpha
            walk = path.descend("fitting", solver, search.best_point, search.best_alpha, target)
        else:
            solver = self._solver(path, self.biases_, None)
            top = alpha if isinstance(solver, SGD) else path.top
            walk = path.descend("fitting", solver, solver.start(), top, alpha)
        self._keep(solver, walk, cells)
        if (searched and walk.converged) or self.tol == 0:
            return None
        return f"it was still improving after max_iter={self.max_iter} steps; raise max_iter or tol"

    def _keep(self, solver: Solver, walk: Descent, cells: Cells) -> None:
        """Set the fitted attributes from the end of a walk."""
        factors = []
        for axis, factor in enumerate(solver.factors(walk.points[0])):
            # A line with no cells is taken to be typical of those that have some.
            seen = np.append(cells.count(axis) > 0, False)
            factors.append(np.pad(factor, ((0, 1), (0, 0)))[:, None].copy())
            factors[-1][~seen] = factor[seen[:-1]].mean(axis=0)
        self._row_factors, self._col_factors = factors
        self.n_components_ = self._row_factors.shape[-1] - 1
        self.alpha_, self.n_iter_ = walk.alpha * self._scale, walk.iteration
        with np.errstate(over="ignore"):
            self.loss_history_ = np.array(walk.losses) * self._scale * self._scale

    def _fold_in(self, cells: Cells) -> Floats:
        n, threads = cells.shape[0], thread_count(self.n_jobs)
        weights = ridge(self._row_weight() / self._scale, self.n_components_)
        rows, cols = np.zeros((n, len(weights))), self._col_factors[:-1, 0]
        lines, zeros = [cells.lines(0, slice(0, n), threads)], np.zeros(len(weights))
        _core.solve_lines(
            lines, rows, cols, self.biases_, weights, zeros, 1.0, FOLD_IN_STEPS, threads
        )
        rows[np.bincount(cells.rows, minlength=n) == 0] = self._row_factors[-1, 0]
        return rows[:, None]

    @property
    def row_factors_(self) -> Floats:
        """``P``, of shape (n, rank). The model is ``P @ components_`` plus the two biases."""
        check_is_fitted(self)
        return self._row_factors[:-1, 0, :-1] * math.sqrt(self._scale)

    @property
    def components_(self) -> Floats:
        """``Qᵀ``, of shape (rank, m)."""
        check_is_fitted(self)
        return self._col_factors[:-1, 0, :-1].T * self.col_scales_ * math.sqrt(self._scale)

    @property
    def col_scales_(self) -> Floats:
        """Each column's unit, as a multiple of the typical one: 1 unless it is clearly unlike."""
        check_is_fitted(self)
        return self._units.scale[:-1] / self._scale

    @property
    def row_biases_(self) -> Floats:
        """The rows' biases, of shape (n,). In each column they are multiplied by `col_scales_`."""
        check_is_fitted(self)
        return self._row_factors[:-1, 0, -1] * self._scale

    @property
    def col_biases_(self) -> Floats:
        """The columns' biases, of shape (m,). They include the overall mean."""
        check_is_fitted(self)
        return self._col_factors[:-1, 0, -1] * self._units.scale[:-1] + self._units.centre[:-1]

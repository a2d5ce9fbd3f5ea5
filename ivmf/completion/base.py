"""The steps of a fit that all completion models share."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ivmf._runtime import communicator
from ivmf._runtime.memory import require_memory
from ivmf._runtime.threads import blas_threads
from ivmf._typing import Floats, Labels
from ivmf.completion import shards
from ivmf.completion.answers import FittedFactors
from ivmf.completion.cells import Cells, Units, logarithms
from ivmf.completion.inputs import as_observations, require_cells
from ivmf.observations import Observations

DEFAULT_RANK = 10
BYTES_PER_CELL = 48


class CompletionModel(FittedFactors):
    """Base class of `PMF`, `CMC` and `BayesianMF`."""

    n_components: int | None
    max_iter: int | None
    verbose: bool

    n_components_: int
    n_iter_: int
    converged_: bool
    loss_history_: Floats

    _stored: ClassVar[tuple[str, ...]] = (
        *("row_labels_", "col_labels_", "undetermined_rows_", "undetermined_cols_"),
        *("n_components_", "n_iter_", "converged_", "loss_history_"),
        *("_cells", "_whole_rows", "_units", "_row_factors", "_col_factors"),
    )

    @abstractmethod
    def _check_settings(self) -> None:
        """Raise for a setting that is out of range."""

    @abstractmethod
    def _choose_units(self, cells: Cells) -> Units:
        """Return the solvers' units, given cells that are already logs if `log` is set."""

    @abstractmethod
    def _fit(self, cells: Cells, seed: int) -> str | None:
        """Set the factors, the rank, `n_iter_` and the losses. Return advice if not converged."""

    def _report_undetermined(self, what: str, clipped: Labels) -> None:
        """Hear of the rows or columns that have enough cells, but too many of them bounds."""

    def _rank(self, shape: tuple[int, int]) -> int:
        return self.n_components or min(DEFAULT_RANK, *shape)

    def _factor_bytes(self, shape: tuple[int, int]) -> float:
        """Estimate the memory of the factors, with the copies that a fit holds."""
        return 6 * 8 * sum(shape) * (self._rank(shape) + 8)

    def fit(self, X: Any, y: None = None) -> Self:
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
        if self.n_components is not None:
            self._check_number("n_components", 1, integer=True)
        self._check_settings()
        observations = as_observations(X)
        require_cells(observations)
        stacked = not isinstance(X, Observations)
        observations, placement = shards.place(observations, stacked=stacked)
        cells = self._evidence(placement.place(self._read(observations)))
        if not cells.total(len):
            raise ValueError("every cell is missing or ignored, so there is nothing to fit")
        require_memory(
            BYTES_PER_CELL * len(cells) + self._factor_bytes(cells.shape),
            f"fitting {len(cells):,} cells of a {cells.shape[0]:,} x {cells.shape[1]:,} matrix",
            "lower the rank, or spread the cells over more nodes with MPI",
        )
        if hasattr(self, "_cells"):
            del self._cells  # A refit that fails leaves the model unfitted, not mixed.
        self._check_features(X, placement.shape, reset=True)
        self.row_labels_, self.col_labels_ = placement.row_labels, placement.col_labels
        seed = self._begin_fit(cells.rows, cells.cols, cells.lo, cells.hi, np.array(cells.shape))

        self._units = self._choose_units(logarithms(cells) if self.log else cells)
        cells = self._units.standardize(cells)  # This frees any censored copy during the fit.
        with blas_threads(1):
            advice = self._fit(cells, seed)
        self.converged_ = advice is None
        self.undetermined_rows_ = self._undetermined(cells, 0, self.row_labels_)
        self.undetermined_cols_ = self._undetermined(cells, 1, self.col_labels_)
        del cells  # before they are read again, in the data's units
        self._whole_rows = placement.whole_rows
        self._cells = placement.place(self._read(observations))
        self._check_signs()
        if advice:
            self._warn(f"{type(self).__name__} did not converge: {advice}", ConvergenceWarning)
        return self

    def _check_signs(self) -> None:
        """Point to the log scale if positive amounts under a limit come out negative."""
        cells = self._cells
        if self.log or cells.hi is cells.lo or cells.hi.min(initial=np.inf) <= 0:
            return
        below = cells[np.flatnonzero(cells.lo == -np.inf)[:1000]]
        values = self._estimate(self._row_factors, self._units.standardize(below))
        if np.count_nonzero(self._units.restore(values, below.cols) < 0) > len(below) / 10:
            self._warn(
                "all the data are positive, but estimates under a limit are negative: if these are "
                "amounts, such as concentrations, pass log=True"
            )

    @staticmethod
    def _warn(message: str, category: type[Warning] = UserWarning) -> None:
        if communicator.current().rank == 0:
            warnings.warn(message, category, stacklevel=4)

    def _undetermined(self, cells: Cells, axis: int, labels: Labels | None) -> Labels:
        """Return the lines with fewer two-sided cells than they have factors."""
        needed = max(1, min(self.n_components_, cells.shape[1 - axis] // 2))
        names = np.arange(cells.shape[axis]) if labels is None else labels
        short = cells.count(axis, two_sided=True) < needed
        if short.any() and (clipped := short & (cells.count(axis) >= 2 * needed)).any():
            self._report_undetermined("columns" if axis else "rows", names[clipped])
        return names[short]

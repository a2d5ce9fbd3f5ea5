"""Choosing a rank by cross-validation.

Axes are fitted to most of the rows, and judged by how well they predict held-out cells in the rest.
As in factor analysis, each column is centred and divided by its noise, so origins and units have no
effect. The noise depends on the rank, so the two are estimated in turns.

A matrix that is nearly all zeros has too few numbers in a column to estimate its noise, and those
zeros fix its origin. Its columns are only divided by their spread.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ivmf._runtime import communicator
from ivmf._typing import Mask
from ivmf.decomposition.checking import stored_cells
from ivmf.decomposition.factors import reciprocal
from ivmf.decomposition.held_out import prediction_errors
from ivmf.decomposition.interval_operator import IntervalOperator
from ivmf.decomposition.operators import Array, Operator, evenly_spaced, evenly_spread
from ivmf.decomposition.spectra import truncated_svd
from ivmf.decomposition.standardize import Moments

_MOST_COMPONENTS, _FIRST_COMPONENTS = 50, 12
_SAMPLE, _LEAST_ROWS = 2**22, 1000  # stored cells and rows to choose from
# Further folds are skipped once so many numbers have been held out.
_FOLDS, _ENOUGH_NUMBERS = 10, 2**15
_ROUNDS, _ROUNDS_WITH_GAPS = 4, 10
_LEAST_DENSITY = 0.1  # Under this share of cells that are not zero, a matrix is nearly all zeros.
_LEAST_ERROR = 1e-10  # as a share of a column's variance
# The log-likelihood that a component must gain, over the root of the number of columns. What a
# component of noise gains by chance grows like that root.
_PRICE = 2.0


def choose_rank(X: IntervalOperator) -> int:
    """Return the number of components that best predicts the midpoints of `X`."""
    n, stored = X.shape[0], X.processes.sum(stored_cells(X.cells).size)
    sample = X.gather(evenly_spaced(n, max(_LEAST_ROWS, _SAMPLE * n // max(stored, 1))))
    with communicator.using(communicator.SERIAL), X.lo.limit_threads():
        rank = _search(_CrossValidation(sample.mid / X.unit))
    return X.processes.broadcast(rank)


def _search(validation: _CrossValidation) -> int:
    """Take the best rank and estimate its noise, in turns. Then see whether fewer would do."""
    most = min(_MOST_COMPONENTS, validation.highest_rank)
    if most <= 1:
        return 1
    count, rounds = min(most, _FIRST_COMPONENTS), 0
    while True:
        losses = validation.losses(count)
        rank, rounds = int(losses.argmin()), rounds + 1
        if rank == count < most:
            count = min(most, 2 * count)
        elif rank == _MOST_COMPONENTS or validation.is_sparse:
            return max(rank, 1)
        elif rounds >= validation.rounds:
            break
        validation.adopt(rank)

    # A component may only have made up for a column whose noise was put too low.
    least = losses[rank]
    while rank > 1:
        for _ in range(validation.rounds):
            validation.adopt(rank - 1)
            losses = validation.losses(rank - 1)
        if losses[-1] > least:
            break
        rank, least = rank - 1, losses[-1]
    return max(rank, 1)


class _CrossValidation:
    """The folds of an array with NaN in its gaps, or of a sparse matrix, and its columns' noise."""

    def __init__(self, cells: Any) -> None:
        n, gaps = cells.shape[0], None
        if isinstance(cells, np.ndarray) and (is_nan := np.isnan(cells)).any():
            means = np.nansum(cells, axis=0) / np.maximum(n - is_nan.sum(axis=0), 1)
            cells, gaps = np.where(is_nan, means, cells), is_nan
        deviation = Moments.of(IntervalOperator.of(cells)).deviation
        varying = np.flatnonzero(deviation)
        cells, gaps = cells[:, varying], None if gaps is None else gaps[:, varying]

        n_folds = min(n, _FOLDS)
        fold_of = np.argsort(np.argsort(evenly_spread(np.arange(n)))) * n_folds // n
        self.highest_rank = min(len(varying), int(np.count_nonzero(fold_of))) - 1
        numbers = int((cells != 0).sum())
        self.is_sparse = numbers < _LEAST_DENSITY * n * len(varying)
        used = min(n_folds, 1 + _ENOUGH_NUMBERS * n_folds // max(numbers, 1))
        self.folds = [_Fold(cells, gaps, fold_of == k, not self.is_sparse) for k in range(used)]
        self.n_tested = np.count_nonzero(fold_of < used)
        self.rounds = _ROUNDS if gaps is None else _ROUNDS_WITH_GAPS
        self.deviation = deviation[varying]
        self.noise: Array | None = None  # as a share of each column's variance

    def losses(self, count: int) -> Array:
        """Return, for the ranks 0 to `count`, the price less the held-out log-likelihood."""
        noise = np.ones_like(self.deviation) if self.noise is None else self.noise
        scale, shrinks = self.deviation * np.sqrt(noise), self.noise is not None
        errors, leverage = np.sum(
            [fold.judge(scale, count, shrinks) for fold in self.folds], axis=0
        )
        if self.is_sparse:
            errors[:] = errors.mean(axis=0)
        errors = np.maximum(errors * noise[:, None] / self.n_tested, _LEAST_ERROR)
        # The error of a prediction is the noise over one minus the leverage.
        self._noise_by_rank = errors * (1 - leverage / len(self.folds))
        price = _PRICE * np.sqrt(len(noise)) * np.arange(count + 1)
        return np.asarray(price + self.n_tested / 2 * np.log(errors).sum(axis=0))

    def adopt(self, rank: int) -> None:
        """Estimate the noise and the gaps anew, from one of the ranks that `losses` last tried."""
        self.noise = None if self.is_sparse else self._noise_by_rank[:, rank]
        for fold in self.folds:
            fold.fill_gaps(rank)


class _Fold:
    """One split of the rows. It fills gaps by its own axes, so that no tested row shapes those."""

    def __init__(self, cells: Any, gaps: Mask | None, is_tested: Mask, centres: bool) -> None:
        self.cells, self.gaps, self.is_tested, self.centres = cells, gaps, is_tested, centres
        self.parts: list[Operator] = []

    def judge(self, scale: Array, count: int, shrinks: bool) -> tuple[Array, Array]:
        """Fit `count` axes to the columns over `scale`, and return their `prediction_errors`."""
        train, test = self.parts = self.parts or [
            IntervalOperator.of(self.cells[rows]).lo for rows in (~self.is_tested, self.is_tested)
        ]
        n = train.shape[0]
        self.mean, self.scale = self.centres * train.column_moments[0] / n, scale
        s, self.V = truncated_svd(train.centred(self.mean, scale), count, approximate=True)
        # Probabilistic PCA shrinks a score by the share of its variance that is noise.
        self.weights = np.sign(s) * np.maximum(1 - shrinks * n * reciprocal(s) ** 2, 0)
        return prediction_errors(test.centred(self.mean, scale), self.V, self.weights)

    def fill_gaps(self, rank: int) -> None:
        """Move the gaps to the projection of their rows on the first `rank` axes."""
        if self.gaps is not None:
            V, standard = self.V[:, :rank], (self.cells - self.mean) / self.scale
            fitted = standard @ V * self.weights[:rank] @ V.T * self.scale + self.mean
            self.cells, self.parts = np.where(self.gaps, fitted, self.cells), []

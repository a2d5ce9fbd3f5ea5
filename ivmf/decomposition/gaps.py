"""Ranges for missing cells, so that a table with gaps can be decomposed like any other.

A gap gets the midpoint and radius that the rest of its row predicts. The predictor learns from
evenly spaced rows, which every process gathers, so its cost is bounded and shards change nothing.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ivmf._runtime.memory import require_memory
from ivmf._runtime.threads import blas_threads
from ivmf._typing import Integers, Mask
from ivmf.decomposition.analysers import Analyser, Gappy, fit_mixture, predict, principal_analyser
from ivmf.decomposition.checking import name_column
from ivmf.decomposition.interval_operator import IntervalOperator
from ivmf.decomposition.operators import Array, evenly_spaced
from ivmf.interval import IntervalArray

_LEAST_FACTORS = 20
# Cells and rows to learn from. A table without gaps only prepares for those of later rows, which
# must not slow its fit.
_SAMPLE, _LEAST_ROWS, _MOST_ROWS = 2**20, 1000, 5000
_SMALL_SAMPLE, _LEAST_SMALL_ROWS = 2**15, 48
_CELLS_AT_A_TIME = 2**18
# An extreme that so many cells share, and such a share of them, is the end of a scale.
_LEAST_PILE, _LEAST_PILE_SHARE = 5, 0.01


@dataclass(frozen=True, eq=False)
class GapFiller:
    """Predicts missing cells. Each column has a midpoint and a radius, in units of their spread."""

    centre: Array  # (m, 2)
    scale: Array  # (m, 2): zero for what is constant
    bounds: Array  # (2, m): the least and the greatest value that a gap may get
    mixture: list[Analyser]

    @classmethod
    def of(cls, X: IntervalOperator, rank: int) -> GapFiller:
        """Learn from `X`, well enough for a decomposition of this rank."""
        lo, hi = _sample(X)
        known, values = np.isfinite(lo), _midpoints_and_radii(lo, hi)
        centre, scale = _moments(values, known)
        standard, factors = _standardize(values, centre, scale), max(_LEAST_FACTORS, rank)
        if not X.has_gaps:
            mixture = [principal_analyser(standard, factors)]
        else:
            needed = 8 * (factors + 1) ** 2 * (4 * len(lo) + 10 * X.shape[1])
            require_memory(needed, "estimating the missing cells", "use a lower rank")
            with blas_threads(1):  # Threads would change sums, and with them when EM stops.
                mixture = fit_mixture(standard, known, factors)
        return X.processes.broadcast(cls(centre, scale, _bounds(lo, hi, X.support), mixture))

    def fill(self, cells: IntervalArray) -> IntervalArray:
        """Return `cells`, which are finite or missing, with a range in each gap."""
        gappy = np.flatnonzero(cells.lo.min(axis=1) == -np.inf)
        if not len(gappy):
            return cells
        require_memory(
            16 * cells.size, "a copy of the table with its gaps filled", "use fewer rows"
        )
        lo, hi = np.array(cells.lo, np.float64), np.array(cells.hi, np.float64)
        step = max(_CELLS_AT_A_TIME // max(cells.shape[1], _LEAST_FACTORS**2), 64)
        for rows in np.split(gappy, range(step, len(gappy), step)):
            lo[rows], hi[rows] = self._fill_rows(lo[rows], hi[rows])
        return IntervalArray(lo, hi)

    def _fill_rows(self, lo: Array, hi: Array) -> tuple[Array, Array]:
        known = np.isfinite(lo)
        standard = _standardize(_midpoints_and_radii(lo, hi), self.centre, self.scale)
        guess = predict(self.mixture, Gappy.of(standard, known)) * self.scale + self.centre
        mid, radius = guess[..., 0], np.maximum(guess[..., 1], 0)
        ends = (np.clip(end, *self.bounds) for end in (mid - radius, mid + radius))
        return np.where(known, lo, next(ends)), np.where(known, hi, next(ends))


def _sample(X: IntervalOperator) -> tuple[Array, Array]:
    """Return the ends of the rows to learn from, among which every column has a known cell."""
    n, m = X.shape
    if X.has_gaps:
        count = min(n, _MOST_ROWS, max(_LEAST_ROWS, _SAMPLE // m))
    else:
        count = min(n, _LEAST_ROWS, max(_LEAST_SMALL_ROWS, _SMALL_SAMPLE // m))
    rows = evenly_spaced(n, count)
    lo, hi = _gather(X, rows)
    if X.has_gaps and len(rare := np.flatnonzero(np.isfinite(lo).sum(axis=0) < min(n, 10))):
        lo, hi = _gather(X, np.union1d(rows, _rows_that_know(X, rare)))
    return lo, hi


def _gather(X: IntervalOperator, rows: Integers) -> tuple[Array, Array]:
    cells = X.gather(rows)
    return np.asarray(cells.lo, np.float64), np.asarray(cells.hi, np.float64)


def _rows_that_know(X: IntervalOperator, columns: Integers) -> Integers:
    """Return the first few rows in which each of `columns` is known."""
    most = max(1, _MOST_ROWS // len(columns))
    own = [X.lo.local.start + np.flatnonzero(np.isfinite(X.cells.lo[:, j]))[:most] for j in columns]
    found = [np.concatenate(parts)[:most] for parts in zip(*X.processes.gather(own), strict=True)]
    for j, rows in zip(columns.tolist(), found, strict=True):
        if not len(rows):
            raise ValueError(
                f"{name_column(X.source, j)} has no value in any row, so nothing can estimate "
                "its cells: drop it"
            )
    return np.concatenate(found)


def _bounds(lo: Array, hi: Array, support: Array) -> Array:
    """Return each column's `support` or, where that is not given, what its known cells suggest."""
    suggested = np.array([_floors(lo), -_floors(-hi)])
    return np.where(np.isfinite(support), support, np.clip(suggested, *support))


def _floors(lo: Array) -> Array:
    """Return the value at which each column's lower ends pile up, or else 0 if none is under it."""

    def pile(axis: int | None) -> Array:
        least = lo.min(axis, initial=np.inf, where=known)
        needed = np.maximum(_LEAST_PILE, _LEAST_PILE_SHARE * known.sum(axis))
        return np.where((lo == least).sum(axis) >= needed, least, -np.inf)

    known = np.isfinite(lo)
    by_sign = np.where(np.all(lo >= 0, axis=0, where=known), 0, -np.inf)
    # A column with few cells may not show the scale that the whole table is on.
    shared = np.where(known.sum(axis=0) * _LEAST_PILE_SHARE < _LEAST_PILE, pile(None), -np.inf)
    return np.asarray(np.max([pile(0), shared, by_sign], axis=0))


def _midpoints_and_radii(lo: Array, hi: Array) -> Array:
    """Return an array of shape (n, m, 2), with zeros for missing cells."""
    known = np.isfinite(lo)
    lower, upper = np.where(known, lo, 0) / 2, np.where(known, hi, 0) / 2
    return np.stack([upper + lower, upper - lower], axis=-1)


def _moments(values: Array, known: Mask) -> tuple[Array, Array]:
    """Return means and standard deviations, at any scale. What varies only by rounding has none."""
    size = np.abs(values).max(axis=0).max(axis=1, keepdims=True)
    scaled, count = values / np.where(size > 0, size, 1), known.sum(axis=0)[:, None]
    mean = scaled.sum(axis=0) / count
    scaled -= mean
    scaled[~known] = 0
    deviation = np.sqrt(np.einsum("ijk,ijk->jk", scaled, scaled) / count)
    return mean * size, np.where(deviation > 1e-13, deviation * size, 0)


def _standardize(values: Array, centre: Array, scale: Array) -> Array:
    return (values - centre) / np.where(scale > 0, scale, np.inf)

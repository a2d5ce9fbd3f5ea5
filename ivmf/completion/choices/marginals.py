"""Each column on its own, as a normal distribution that is fitted by its censored likelihood."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, log_ndtr

from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.choices.standardisation import by_column
from ivmf.completion.choices.transform import logarithms, logits
from ivmf.completion.data.cells import Cells


class Normals(NamedTuple):
    """By column: the fit, and how many cells it is to."""

    mean: Floats
    deviation: Floats
    log_likelihood: Floats
    n_measured: Integers
    n_censored: Integers


def fit_normals(some: Cells) -> Normals:
    """Fit a sample from `sample_columns`, in which a range counts as its midpoint.

    The likelihood is concave in ``1 / deviation`` and ``mean / deviation`` (Olsen, Econometrica 46,
    1978), so Newton's method finds them. A prior worth one cell keeps both finite.
    """
    m = some.shape[1]
    units = by_column(some, np.zeros(m, bool))
    some, unit = units.standardize_scaled(some), units.spread[:-1]
    measured, values = some.two_sided(), some.stand_ins()
    n, total, squares = (
        np.bincount(some.cols[measured], values[measured] ** k, m) for k in range(3)
    )
    # Censored cells mostly share a few limits, which stand in runs.
    signs = np.where(np.isinf(some.lo), 1, -1)
    censored = np.array([some.cols, signs, values])[:, ~measured]
    starts = np.flatnonzero(np.diff(censored, prepend=np.nan).any(axis=0))
    counts, (cols, signs, limits) = np.diff(starts, append=censored.shape[1]), censored[:, starts]

    def add_up(terms: Floats) -> Floats:
        return np.bincount(cols.astype(int), counts * terms, m).astype(float)

    def deviates() -> Floats:
        found: Floats = signs * (rate[cols.astype(int)] * limits - shift[cols.astype(int)])
        return found

    rate, shift = np.ones(m), np.zeros(m)
    for _ in range(30):
        z = deviates()
        hazard = np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))
        slope, curve = signs * hazard, np.clip(hazard * (z + hazard), 0, 1)
        by_rate = (n + 1) / rate - rate * (squares + 1) + shift * total + add_up(slope * limits)
        by_shift = rate * total - shift * (n + 0.01) - add_up(slope)
        a = (n + 1) / rate**2 + squares + 1 + add_up(curve * limits**2)
        b, c = total + add_up(curve * limits), n + 0.01 + add_up(curve)
        # The determinant is at least c, but cancels where a limit lies far from the values.
        determinant = np.maximum(a * c - b * b, c)
        steps = np.array([c * by_rate + b * by_shift, b * by_rate + a * by_shift]) / determinant
        rate, shift = np.maximum(rate + steps[0], rate / 4), shift + steps[1]
        if np.abs(steps).max() < 1e-3:
            break
    misfit = rate**2 * squares - 2 * rate * shift * total + n * shift**2
    likelihood = n * np.log(rate / unit) - misfit / 2 + add_up(log_ndtr(deviates()))
    mean, n_censored = units.centre[:-1] + unit * shift / rate, add_up(np.ones(len(cols)))
    return Normals(mean, unit / rate, likelihood, n.astype(int), n_censored.astype(int))


class Curves(NamedTuple):
    """For each column, the scale that is not linear: logits between two ends, or else logs."""

    bottom: Floats
    top: Floats

    @classmethod
    def logs(cls, n_cols: int) -> "Curves":
        """Return logs for all columns."""
        return cls(np.zeros(n_cols), np.full(n_cols, np.inf))

    def apply(self, cells: Cells, columns: Mask) -> Cells:
        """Put the cells of these columns on their curves."""
        two_ends = np.isfinite(self.top)
        return logits(logarithms(cells, columns & ~two_ends), columns & two_ends, *self)

    def log_slopes(self, cells: Cells) -> Floats:
        """Return the log of the curve's slope at each value: the Jacobian of a density."""
        bottom, top = self.bottom[cells.cols], self.top[cells.cols]
        heights = cells.stand_ins() - bottom
        slopes: Floats = -np.log(heights) - np.log1p(-heights / (top - bottom))
        return slopes

    def inside(self, cells: Cells) -> Cells:
        """Return the cells as points or limits between the ends. Those on an end are left out."""
        bottom, top = self.bottom[cells.cols], self.top[cells.cols]
        lo = np.where(cells.lo > bottom, cells.lo, -np.inf)
        cells = replace(cells, lo=lo, hi=np.where(cells.hi < top, cells.hi, np.inf))
        cells = cells[cells.known() & (cells.hi > bottom) & (cells.lo < top)]
        two_sided, midpoints = cells.two_sided(), cells.stand_ins()
        return cells.map(lambda end: np.where(two_sided, midpoints, end))

    def fit(self, some: Cells) -> Normals:
        """Fit cells from `inside` on the curves. The likelihood is that of the plain values."""
        m, measured = some.shape[1], some[some.exact()]
        fitted = fit_normals(self.apply(some, np.ones(m, bool)))
        jacobians = np.bincount(measured.cols, self.log_slopes(measured), m)
        return fitted._replace(log_likelihood=fitted.log_likelihood + jacobians)

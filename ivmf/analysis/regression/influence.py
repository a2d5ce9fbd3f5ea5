"""How much the units that an estimate rests on scatter, beside what the model expects of them.

A unit is a row, a subject or a period of time. The sum of the units' squared contributions to an
estimate is its cluster-robust, or sandwich, variance. It is corrected for their leverage, and has
the degrees of freedom of Bell and McCaffrey (2002). For two groups of rows that is Welch's test.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import betainc

from ivmf._typing import Floats, Mask
from ivmf.analysis.regression.likelihood import Regression
from ivmf.analysis.regression.subjects import Subjects

# Under this, an eigenvalue of a design, a unit's weight or its residual's variance is rounding.
_NOTHING = 1e-9
# If the residuals show a smaller share of an estimate's variance, the model is believed in part.
_LEAST_SHOWN = 0.25
# Units with under this share of the mean weight are left out of a small, costly part of the degrees
# of freedom. In a contrast of two among many classes, that is nearly all of them.
_FAINT = 0.01


class Scatter(NamedTuple):
    """The sandwich variance of one hypothesis, in each column."""

    ratio: Floats  # to the variance that the model gives
    df: Floats
    outlier_p: Floats  # of the farthest unit, with Bonferroni's correction by the units' weights


@dataclass(frozen=True)
class Whitened:
    """A regression whose rows, if the model holds, are independent and have a variance of 1.

    The first axis of each array is the columns. Where all have one design, its length is 1.
    """

    basis: Floats  # orthonormal, and 0 in the rows that a column lacks
    leverages: Floats
    rotation: Floats  # It takes the design's contrasts to that basis.
    residuals: Floats
    hidden: Floats  # the variance of each error, given its cell
    df: Floats

    @classmethod
    def of(cls, fit: Regression, errors: tuple[Floats, Floats], columns: slice) -> Self:
        """Return these columns of a fit, given the moments of its errors."""
        known: Mask = ~fit.outcomes.missing[columns]
        if known.all():
            known = known[:1]
        design = known[..., None] * fit.basis
        residuals, hidden = (np.nan_to_num(each[columns]) for each in errors)
        if subjects := fit.subjects:
            # Taking a share of each subject's mean from its rows makes them independent.
            ratio = np.nan_to_num((fit.total / fit.sigma)[columns, None] ** 2 - 1)
            visits = np.maximum(subjects.totals(1.0 * known, 1), 1)
            shares = known * ((1 - (1 + visits * ratio) ** -0.5) / visits)[:, subjects.codes]
            design = design - shares[..., None] * subjects.totals(design, 1)[:, subjects.codes]
            residuals = residuals - shares * subjects.totals(residuals, 1)[:, subjects.codes]
            residuals *= np.sqrt(1 + ratio)

        squares, axes = np.linalg.eigh(design.mT @ design)
        is_spanned = squares > _NOTHING
        rotation = axes / np.sqrt(np.where(is_spanned, squares, np.inf))[:, None]
        basis = design @ rotation
        residuals = residuals - (basis @ (basis.mT @ residuals[..., None]))[..., 0]
        df = known.sum(axis=1) - is_spanned.sum(axis=1)
        leverages = np.einsum("cnk,cnk->cn", basis, basis)
        variance = np.sum(residuals**2 + hidden * (1 - leverages), axis=1) / df
        scale = variance[:, None]
        return cls(basis, leverages, rotation, residuals / np.sqrt(scale), hidden / scale, df)

    def scatter(self, contrasts: Floats, units: Subjects | None) -> Scatter:
        """Return the sandwich variance of some contrasts, on average. No `units` means the rows."""

        def by_unit(values: Floats) -> Floats:
            return units.totals(values, 1) if units else values

        # Each row's part in the estimates, which are made independent and of total variance 1.
        parts = self.basis @ np.linalg.qr((contrasts @ self.rotation).mT).Q / len(contrasts) ** 0.5
        row_weights = np.sum(parts**2, axis=2)
        directions = np.moveaxis(parts, 2, 0) if units else np.sqrt(row_weights)[None]
        weights = by_unit(row_weights)

        # The fit absorbs some of a unit's error, so its squared contribution is scaled up.
        scale: Floats | float = 1.0
        if units:
            absorbed = np.stack([by_unit(self.basis * each[..., None]) for each in directions], 2)
            left = weights - np.einsum("cudk,cudk->cu", absorbed, absorbed)
        else:
            absorbed, scale, left = self.basis[:, :, None], weights, weights * (1 - self.leverages)
        is_shown = left > _NOTHING * np.maximum(weights, _NOTHING)
        correction = np.where(is_shown, weights / left, 0)
        squares = correction * sum(by_unit(each * self.residuals) ** 2 for each in directions)

        # Residuals show less than all of the variance where cells are censored.
        shown = np.sum(is_shown * by_unit(row_weights * (1 - self.hidden)), axis=1)
        ratio = 1 + (squares.sum(axis=1) - shown) / np.maximum(shown, _LEAST_SHOWN)

        # The degrees of freedom are 2 / the variance that this sum would have under the model.
        counted = np.flatnonzero((weights > _FAINT / weights.shape[1]).any(axis=0))
        absorbed = absorbed.take(counted, 1)
        absorbed *= np.sqrt(correction * scale)[:, counted, None, None]
        stacked = absorbed.reshape(len(absorbed), -1, absorbed.shape[-1])
        within = np.sum(correction**2 * weights * (2 * left - weights), axis=1)
        is_tall = stacked.shape[1] > stacked.shape[2]
        products = stacked.mT @ stacked if is_tall else stacked @ stacked.mT
        df = 1 / (within + np.einsum("ckl,ckl->c", products, products))

        outlier_p = self._outlier_p(np.where(is_shown, squares / weights, 0), weights)
        return Scatter(*np.broadcast_arrays(ratio, df, outlier_p))

    def _outlier_p(self, squares: Floats, weights: Floats) -> Floats:
        """Test the unit whose squared residual is the least likely, for a unit of its weight."""
        farthest = np.argmax(squares / 2 + np.log(weights), axis=1, keepdims=True)
        square, weight = (np.take_along_axis(x, farthest, 1)[:, 0] for x in (squares, weights))
        # Its share of the residual sum of squares has a beta distribution.
        p_value: Floats = betainc((self.df - 1) / 2, 0.5, np.maximum(1 - square / self.df, 0))
        return p_value / weight

"""Each column's censored likelihood, maximised and profiled by the core.

A test compares the greatest likelihood with and without a term. If no cell is censored, twice the
log of that ratio, the *deviance*, is ``df log(1 + t² / df)`` for Student's t. That map is used for
every column, so the results are those of least squares where it applies, and near them elsewhere.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import fdtrc, log_ndtr, stdtrit

from ivmf import _core
from ivmf._runtime.threads import thread_count
from ivmf._typing import Floats, Mask
from ivmf.analysis.regression.design import Hypothesis
from ivmf.analysis.regression.subjects import Subjects

# In standard deviations of a column: a narrower range is a point, and a farther end is no farther.
_NARROWEST, _FARTHEST = 1e-4, 1e6
# Likewise the least σ. With subjects, the quadrature takes longer as σ shrinks beside τ.
_LEAST_SIGMA, _LEAST_SIGMA_WITHIN = 1e-7, 1e-3
# With fewer degrees of freedom than this, a variance is unknown.
_LEAST_DF = 0.5
_STRAIGHTENING = 2 / 3
OUTLIERS = 0.01  # The share of values, or of columns, that are unlike the rest.


@dataclass(frozen=True)
class Outcomes:
    """The columns to explain, each on its scale, as arrays of shape (columns, rows) or (columns,).

    A `blank` lies under a limit that is normal about its `hi`, with the standard deviation `blur`.
    The prior on σ² is a scaled inverse chi-squared, which is flat at 0 degrees of freedom.
    """

    lo: Floats
    hi: Floats
    blank: Mask
    blur: Floats
    prior_df: Floats
    prior_sigma: Floats

    @classmethod
    def of(cls, lo: Floats, hi: Floats) -> Self:
        """Return cells with stated limits, and no prior."""
        none = np.zeros(len(lo))
        return cls(lo, hi, np.zeros(lo.shape, bool), none, none, none)

    def __getitem__(self, columns: Any) -> Self:
        return replace(self, **{f.name: getattr(self, f.name)[columns] for f in fields(self)})

    def without(self, cells: Mask) -> Self:
        """Return these outcomes with some cells missing. A mask of rows serves every column."""
        lo, hi = np.where(cells, -np.inf, self.lo), np.where(cells, np.inf, self.hi)
        return replace(self, lo=lo, hi=hi, blank=self.blank & ~cells)

    @cached_property
    def two_sided(self) -> Mask:
        """The cells that are exact or ranged."""
        return np.isfinite(self.lo) & np.isfinite(self.hi)

    @cached_property
    def missing(self) -> Mask:
        """The cells that say nothing."""
        return np.isinf(self.lo) & np.isinf(self.hi)

    @cached_property
    def midpoints(self) -> Floats:
        """Of the two-sided cells, with 0 for the others."""
        return np.where(self.two_sided, self.lo, 0) / 2 + np.where(self.two_sided, self.hi, 0) / 2

    @cached_property
    def means(self) -> Floats:
        """Of each column's two-sided cells, or 0 if it has none."""
        means: Floats = self.midpoints.sum(axis=1) / np.maximum(self.two_sided.sum(axis=1), 1)
        return means

    @cached_property
    def spreads(self) -> Floats:
        """The cells' mean distance from those. A censored cell's is the least that it can be."""
        means = self.means[:, None]
        nearest = np.where(self.two_sided, self.midpoints, np.clip(means, self.lo, self.hi))
        spreads = np.abs(nearest - means).sum(axis=1) / np.maximum((~self.missing).sum(axis=1), 1)
        spreads = np.maximum(spreads, self.prior_sigma)
        return np.where(spreads > 1e-14 * np.abs(self.means), spreads, np.nan)


@dataclass
class Effects:
    """What is known of each hypothesis in each column, as arrays of shape (columns, hypotheses)."""

    estimate: Floats
    std_error: Floats
    lower: Floats
    upper: Floats
    p_value: Floats
    df: Floats

    @classmethod
    def unknown(cls, *shape: int) -> Self:
        """Return NaN throughout."""
        return cls(*np.full((len(fields(cls)), *shape), np.nan))

    def __getitem__(self, at: Any) -> Self:
        return replace(self, **{f.name: getattr(self, f.name)[at] for f in fields(self)})

    def __setitem__(self, at: Any, other: Self) -> None:
        for field in fields(self):
            getattr(self, field.name)[at] = getattr(other, field.name)


class Regression:
    """The fit of every column to one design. Where a column has too little to go on, all is NaN.

    `covariate` is one more regressor for each column: of unit length, and orthogonal to `basis`.
    It comes last in the contrasts.
    """

    def __init__(
        self,
        outcomes: Outcomes,
        basis: Floats,
        subjects: Subjects | None,
        hypotheses: Sequence[Hypothesis] = (),
        covariate: Floats | None = None,
    ) -> None:
        self.outcomes, self.basis = outcomes, basis
        self.subjects, self.hypotheses = subjects, hypotheses
        self._least_sigma = _LEAST_SIGMA_WITHIN if subjects else _LEAST_SIGMA
        self._table = self._standardised(covariate)
        width = basis.shape[1] + (covariate is not None)
        contrasts = np.vstack([np.empty((0, width)), *(each.contrasts for each in hypotheses)])
        starts = np.cumsum([0, *(len(each.contrasts) for each in hypotheses)])
        self._contrasts = contrasts[starts[1:] - 1]
        self._parameters, variances, tests = self._table.fit(contrasts, starts, thread_count())
        rank, _, df, _, variance, _ = tests.transpose(2, 0, 1)
        tests[~((rank > 0) & (df > _LEAST_DF) & self._shows_spread(np.sqrt(variance)))] = np.nan
        self._rank, self._deviance, self._df, self._estimate, variance, covariance = (
            tests.transpose(2, 0, 1)
        )
        self._error = np.sqrt(variance)
        sigma, self.sigma_df, total, self.total_df = variances.T
        # Of the errors, and of the errors and the random intercepts together.
        self.sigma: Floats = np.where(self._shows_spread(sigma), sigma, np.nan) * outcomes.spreads
        self.total: Floats = np.where(self._shows_spread(total), total, np.nan) * outcomes.spreads
        # Of each estimate with the logarithm of `total`.
        self.covariance: Floats = covariance * self._units

    def of(self, outcomes: Outcomes) -> "Regression":
        """Fit other cells to the same design."""
        return Regression(outcomes, self.basis, self.subjects, self.hypotheses)

    def _standardised(self, covariate: Floats | None) -> _core.Regressions:
        """Return the core's table: of standardised columns, with each subject's rows together."""
        outcomes, subjects = self.outcomes, self.subjects
        order = np.argsort(subjects.codes, kind="stable") if subjects else slice(None)
        means, spreads = outcomes.means[:, None], outcomes.spreads[:, None]

        def standardise(end: Floats) -> Floats:
            scores = np.clip((end - means) / spreads, -_FARTHEST, _FARTHEST)
            return np.where(np.isinf(end), end, scores)[:, order]

        lo, hi = standardise(outcomes.lo), standardise(outcomes.hi)
        np.copyto(hi, lo, where=hi - lo < _NARROWEST)
        return _core.Regressions(
            lo=np.ascontiguousarray(lo),
            hi=np.ascontiguousarray(hi),
            basis=np.ascontiguousarray(self.basis[order]),
            covariate=None if covariate is None else np.ascontiguousarray(covariate[:, order]),
            blank=np.ascontiguousarray(outcomes.blank[:, order]),
            blur=outcomes.blur / outcomes.spreads,
            starts=np.append(0, np.cumsum(np.bincount(subjects.codes))) if subjects else None,
            prior_df=np.ascontiguousarray(outcomes.prior_df),
            prior_variance=(outcomes.prior_sigma / outcomes.spreads) ** 2,
            least_sigma=self._least_sigma,
        )

    def _shows_spread(self, deviation: Floats) -> Mask:
        """A perfect fit, as of tied values, leaves nothing by which to judge chance."""
        return deviation > 2 * self._least_sigma

    @property
    def _units(self) -> Floats:
        return np.outer(self.outcomes.spreads, [each.unit for each in self.hypotheses])

    @property
    def fitted(self) -> Floats:
        """Each cell's mean, by the design alone."""
        gamma, h = self._parameters[:, : self.basis.shape[1]], self._parameters[:, -2:-1]
        outcomes = self.outcomes
        return outcomes.means[:, None] + (gamma / h * outcomes.spreads[:, None]) @ self.basis.T

    def errors(self) -> tuple[Floats, Floats]:
        """Return the mean and the variance of each error given its cell, in units of `total`.

        A missing cell has neither, and a blank is taken to say nothing of its error.
        """
        outcomes, fitted, total = self.outcomes, self.fitted, self.total[:, None]
        means = np.where(outcomes.two_sided, (outcomes.midpoints - fitted) / total, 0)
        variances = 1.0 * outcomes.blank
        for side, end in (-1, outcomes.hi), (1, outcomes.lo):
            censored = np.isfinite(end) & ~outcomes.two_sided & ~outcomes.blank
            z = np.clip((side * (end - fitted) / total)[censored], -30, 30)
            mills = np.exp(-(z**2) / 2 - log_ndtr(-z)) / np.sqrt(2 * np.pi)
            means[censored], variances[censored] = side * mills, 1 - mills * (mills - z)
        return means, variances

    def estimates(self) -> Effects:
        """Return the estimates and the tests, without the intervals, which take the longest."""
        estimate, error, units = self._estimate, self._error, self._units
        lower, upper = np.full((2, *units.shape), np.nan)
        return Effects(estimate * units, error * units, lower, upper, self._p_values(), self._df)

    def effects(self, level: float) -> Effects:
        """Return the tests, and the estimates with their profile-likelihood intervals."""
        df, tail = self._df, (1 - level) / 2
        is_joint = np.array([each.is_joint for each in self.hypotheses])
        ends = self._profile(df, np.where(is_joint, np.nan, stdtrit(df, 1 - tail)))
        p_value = self._p_values()
        estimate, error = self._estimate, self._error

        # Where a whole group is censored the likelihood has no maximum, and no outcome could be
        # more extreme. The likelihood ratio is then the chance of that outcome, and so itself the
        # two-sided mid-p value. The estimate is the effect at which the chance is a half, as in
        # exact logistic regression.
        is_open = np.isinf(ends)
        if (one_sided := is_open.sum(axis=2) == 1).any():

            def at_chance(chance: float) -> Floats:
                t = np.sqrt(df * np.expm1(-2 * np.log(chance) / df))
                return self._profile(df, np.where(one_sided, t, np.nan))

            p_value = np.where(one_sided, np.exp(-self._deviance / 2), p_value)
            ends = np.where(one_sided[..., None], at_chance(2 * tail), ends)
            median = np.where(is_open, 0, at_chance(0.5)).sum(axis=2)
            estimate = np.where(one_sided, np.where(p_value < 0.5, median, np.nan), estimate)
            error = np.where(one_sided, np.inf, error)

        units = self._units
        lower, upper = ends.transpose(2, 0, 1) * units
        found = Effects(estimate * units, error * units, lower, upper, p_value, df)
        found[is_open.all(axis=2)] = Effects.unknown()
        return found

    def confirmed(self, found: Effects, level: float) -> Effects:
        """Return what stands of effects that more cells gave, if this fit must show them too.

        One side is enough for that, as a finding names its direction.
        """
        check = self.effects(max(2 * level - 1, 0.01))
        is_joint = np.array([each.is_joint for each in self.hypotheses])
        rises = (found.estimate > 0) | (found.upper == np.inf)
        agrees = rises == ((check.estimate > 0) | (check.upper == np.inf))
        one_sided = np.where(is_joint, check.p_value, np.where(agrees, check.p_value / 2, 0.5))
        stands = replace(
            deepcopy(found),
            p_value=np.maximum(found.p_value, one_sided),
            lower=np.where(rises, np.minimum(found.lower, check.lower), found.lower),
            upper=np.where(rises, found.upper, np.maximum(found.upper, check.upper)),
        )
        stands[np.isnan(check.p_value)] = Effects.unknown()
        return stands

    def _profile(self, df: Floats, t: Floats) -> Floats:
        """Return the two values of each contrast at which the deviance is that of this `t`."""
        limits = np.stack([np.stack([df, side * t], axis=-1) for side in (-1, 1)], axis=2)
        limits = np.ascontiguousarray(limits)
        return self._table.profile(self._contrasts, limits, thread_count())

    def _p_values(self) -> Floats:
        """Refer each deviance to the F distribution, as that of least squares would be.

        The part of a deviance that comes from counts of censored cells is already a chi-squared,
        and the map would inflate it, the more so the more coefficients are tested. So the map is
        straightened as censoring grows, by a power that was found in benchmarks/calibration.py.
        """
        outcomes, rank, df = self.outcomes, self._rank, self._df
        counts = (
            np.sum(cells, axis=1, keepdims=True)
            for cells in (~outcomes.missing, outcomes.two_sided)
        )
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            bend = df * np.divide(*counts) ** (_STRAIGHTENING * np.log(rank))
            return np.asarray(fdtrc(rank, df, bend * np.expm1(self._deviance / bend) / rank))

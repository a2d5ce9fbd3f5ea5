"""Robust tests, for tables whose errors are less even or less independent than the model's.

A small group may vary more than a large one. One sample may carry a slope. Wells may have trends of
their own, or share the weather of a season. Each makes the model's standard error too small, and
each shows in the sandwich variance of influence.py. That has few degrees of freedom, so it is used
only where the table contradicts the model, and is then moderated among the columns.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, chdtrc, fdtrc, stdtrit

from ivmf._typing import Floats, Mask
from ivmf.analysis.regression.design import Design
from ivmf.analysis.regression.influence import Scatter, Whitened
from ivmf.analysis.regression.likelihood import OUTLIERS, Effects, Regression
from ivmf.analysis.regression.subjects import Subjects, has_replicates
from ivmf.analysis.regression.variables import periods
from ivmf.analysis.samples import Samples

# The chance that a term gets robust tests in a table for which the model is right.
_FALSE_ALARM = 0.01
# Where the sandwich variance has this share of the model's degrees of freedom, as for two groups
# of one size, the two are nearly the same.
_BALANCED = 0.9
_NUMBERS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class _Ratios:
    """Some columns' sandwich variances of one hypothesis, as multiples of the model's."""

    values: Floats
    df: Floats  # Each is distributed about as a chi-squared with this many degrees of freedom.
    weights: Floats
    independent: float  # The number of independent columns that would say as much.

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.weights))

    @property
    def mean_df(self) -> float:
        if_independent = self.weights.sum() ** 2 / np.sum(self.weights**2 / self.df)
        return float(if_independent * self.independent / len(self.values))

    def moderated(self) -> tuple[Floats, Floats]:
        """Return each ratio and its degrees of freedom, with what the other columns lend.

        The prior's variance is that of the true ratios, and that of the other columns' mean.
        """
        squares = (self.values / self.mean - 1) ** 2 - 2 / self.df
        spread = max(np.average(squares, weights=self.weights), 0)
        prior_df = (1 - 1 / self.independent) / (spread / 2 + 1 / self.mean_df)
        df = prior_df + self.df
        return (prior_df * self.mean + self.df * self.values) / df, df


def make_robust(
    samples: Samples, design: Design, fit: Regression, effects: Effects, level: float
) -> Mask:
    """Widen, in place, the `effects` whose errors contradict the model. Return those hypotheses."""
    checks, errors, by_model = list(_checks(samples, design, fit)), fit.errors(), deepcopy(effects)
    terms, is_robust = [each.term for each in fit.hypotheses], np.zeros(len(fit.hypotheses), bool)
    residual_df = np.sum(~fit.outcomes.missing, axis=1) - fit.basis.shape[1]
    # One random intercept cannot serve subjects and the specimens within them.
    is_nested = fit.subjects and has_replicates(fit.subjects, samples, design)
    for (k, units), scatter in zip(checks, _scatters(fit, errors, checks), strict=True):
        # Between subjects, the model's variance has fewer degrees of freedom than the residuals.
        own_df = by_model.df[:, k] - fit.outcomes.prior_df if fit.subjects else residual_df
        is_known = np.isfinite(scatter.ratio + by_model.p_value[:, k])
        is_known &= ~np.isinf(by_model.std_error[:, k])
        columns = np.flatnonzero(is_known & (scatter.df < _BALANCED * own_df))
        if not len(columns):
            continue
        ratio, df, outlier_p = (each[columns] for each in scatter)
        independent = _independent_columns(errors[0][columns], fit.basis.shape[1])
        ratios = _Ratios(ratio, 1 / (1 / df - 1 / own_df[columns]), df, independent)

        # The columns may scatter too much on average, or one unit may in one of them.
        on_average = chdtrc(ratios.mean_df, ratios.mean * ratios.mean_df)
        p_value = 2 * min(on_average, len(columns) * outlier_p.min(where=ratio > 1, initial=1))
        if p_value < _FALSE_ALARM / terms.count(terms[k]) or (is_nested and units is fit.subjects):
            narrow, rank = by_model[columns, k], len(fit.hypotheses[k].contrasts)
            found = _inflated(narrow, *ratios.moderated(), rank, level)
            # A column may be an outlier among the columns, of which the others say nothing.
            alone = _inflated(narrow, ratios.values, ratios.df, rank, level)
            found.p_value = np.maximum(found.p_value, OUTLIERS * alone.p_value)
            is_weaker = found.p_value >= effects.p_value[columns, k]
            effects[columns[is_weaker], k], is_robust[k] = found[is_weaker], True
    return is_robust


def _checks(
    samples: Samples, design: Design, fit: Regression
) -> Iterator[tuple[int, Subjects | None]]:
    """Yield each hypothesis with its subjects or rows, and one about time also with its periods."""
    numbers = design.variables.select_dtypes(float)
    times = {name: periods(samples.column(name)[design.rows]) for name in numbers}
    variables = {term.name: term.variables for term in design.terms}
    for k, hypothesis in enumerate(fit.hypotheses):
        yield k, fit.subjects
        for name in variables[hypothesis.term]:
            if times.get(name) is not None:
                yield k, Subjects.of(name, times[name])


def _scatters(
    fit: Regression, errors: tuple[Floats, Floats], checks: list[tuple[int, Subjects | None]]
) -> list[Scatter]:
    """Return the scatter of each check, working through a few columns at a time."""
    count, step = len(fit.sigma), max(_NUMBERS_AT_ONCE // fit.basis.size, 1)
    found = np.empty((len(checks), len(Scatter._fields), count))
    with np.errstate(divide="ignore", invalid="ignore"):  # A column may have no fit.
        for columns in (slice(first, first + step) for first in range(0, count, step)):
            rows = Whitened.of(fit, errors, columns)
            for scatter, (k, units) in zip(found, checks, strict=True):
                scatter[:, columns] = rows.scatter(fit.hypotheses[k].contrasts, units)
    return [Scatter(*each) for each in found]


def _independent_columns(residuals: Floats, coefficients: int) -> float:
    """Return how many independent columns say as much about a variance as these correlated ones."""
    count, rows = residuals.shape
    df = rows - coefficients
    scaled = residuals / np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-300)
    products = scaled @ scaled.T if count < rows else scaled.T @ scaled
    # Two squares correlate as the square of the values' correlation, which chance raises by 1 / df.
    shared = np.sum(products**2) / count**2 - (1 - 1 / count) / df
    return float(1 / np.clip(shared, 1 / count, 1))


def _inflated(
    effects: Effects, factor: Floats, factor_df: Floats, rank: int, level: float
) -> Effects:
    """Multiply the variance of effects that each test `rank` coefficients, by an estimate."""
    factor, df = np.maximum(factor, 1), 1 / (1 / effects.df + 1 / factor_df)
    share, estimate = (1 + level) / 2, effects.estimate
    # The F statistic that has this p-value, by a route that keeps its digits far out in the tail.
    unexplained = np.maximum(betaincinv(effects.df / 2, rank / 2, effects.p_value), 1e-100)
    f = effects.df / rank * (1 / unexplained - 1)
    stretch = np.sqrt(factor) * stdtrit(df, share) / stdtrit(effects.df, share)
    lower, upper = (estimate + stretch * (end - estimate) for end in (effects.lower, effects.upper))
    error = effects.std_error * np.sqrt(factor)
    return Effects(estimate, error, lower, upper, fdtrc(rank, df, f / factor), df)

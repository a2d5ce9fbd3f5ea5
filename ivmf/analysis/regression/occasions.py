"""Rows of one date, which share its weather and its laboratory batch.

Twelve wells on eight dates show a trend in eight steps, and not in 96. So where the residuals of a
table cluster by date, the variance of a term in the date is multiplied by Kish's design effect,
``1 + ρ (k - 1)``, and its degrees of freedom count dates. ρ is the column's correlation within a
date, and k is the number of rows in a date, weighted as the estimate weighs them.
"""

from typing import Any

import numpy as np
from scipy.special import betaincinv, fdtrc, stdtrit

from ivmf._typing import Floats
from ivmf.analysis.regression.design import Design
from ivmf.analysis.regression.likelihood import Effects, Regression
from ivmf.analysis.regression.subjects import Subjects
from ivmf.analysis.regression.variables import read_dates
from ivmf.analysis.samples import Samples

# With fewer degrees of freedom than this between them, dates are the stages of an experiment.
_FEWEST_SPARE = 4
# The chance that independent rows are taken as clustered.
_FALSE_ALARM = 0.01


def allow_for_dates(
    samples: Samples, design: Design, fit: Regression, effects: Effects, level: float
) -> Any:
    """Widen the `effects` of a date, in place, if its rows are alike. Then return its label."""
    for name, variable in design.variables.items():
        if variable.dtype.kind != "f" or (dates := read_dates(samples.column(name))) is None:
            continue
        days = Subjects.of(name, dates[design.rows].dt.floor("D"))
        terms = [term for term in design.terms if name in term.variables]
        used = 1 + sum(len(term.coefficients) for term in terms if term.variables == [name])
        correlation, df, p_value = _within_days(fit, days, used)
        if not (p_value * np.sum(~np.isnan(p_value)) < _FALSE_ALARM).any():
            continue
        known = ~fit.outcomes.missing
        for k, hypothesis in enumerate(fit.hypotheses):
            if hypothesis.term in [term.name for term in terms]:
                weights = hypothesis.contrasts @ fit.basis.T
                clustered = sum(np.sum(days.totals(known * w, 1) ** 2, axis=1) for w in weights)
                rows = clustered / np.maximum(known @ np.sum(weights**2, axis=0), 1e-300)
                inflation = 1 + correlation * np.maximum(rows - 1, 0)
                wider = np.flatnonzero(inflation > 1)
                effects[wider, k] = _inflated(
                    effects[wider, k], inflation[wider], df[wider], len(weights), level
                )
        return name
    return None


def _within_days(fit: Regression, days: Subjects, used: int) -> tuple[Floats, Floats, Floats]:
    """Return each column's ρ by analysis of variance, the df between days, and the p-value."""
    known, residuals = 1.0 * ~fit.outcomes.missing, fit.residuals()
    with np.errstate(divide="ignore", invalid="ignore"):
        if fit.subjects:  # Taking this share of each subject's mean makes its rows independent.
            codes, ratio = fit.subjects.codes, (fit.total / fit.sigma)[:, None] ** 2 - 1
            visits = np.maximum(fit.subjects.totals(known, 1), 1)
            shares = (1 - (1 + visits * ratio) ** -0.5) / visits
            residuals = residuals - known * (shares * fit.subjects.totals(residuals, 1))[:, codes]
        sizes = days.totals(known, 1)
        n, count = sizes.sum(axis=1), np.count_nonzero(sizes, axis=1)
        df, df_within = count - used, n - count - (fit.basis.shape[1] - used)
        between = np.sum(days.totals(residuals, 1) ** 2 / np.maximum(sizes, 1), axis=1)
        f = between / df / ((np.sum(residuals**2, axis=1) - between) / df_within)
        f[(df < _FEWEST_SPARE) | (df_within < _FEWEST_SPARE)] = np.nan
        size = (n - np.sum(sizes**2, axis=1) / n) / (count - 1)
        return np.maximum(f - 1, 0) / (f - 1 + size), df, fdtrc(df, df_within, f)


def _inflated(
    effects: Effects, factor: Floats, most_df: Floats, rank: int, level: float
) -> Effects:
    """Multiply the variance of some effects, each of which tests `rank` coefficients."""
    df, share, estimate = np.minimum(effects.df, most_df), (1 + level) / 2, effects.estimate
    # The F statistic that has this p-value, by a route that keeps its digits far out in the tail.
    unexplained = np.maximum(betaincinv(effects.df / 2, rank / 2, effects.p_value), 1e-100)
    f = effects.df / rank * (1 / unexplained - 1)
    stretch = np.sqrt(factor) * stdtrit(df, share) / stdtrit(effects.df, share)
    lower, upper = (estimate + stretch * (end - estimate) for end in (effects.lower, effects.upper))
    error = effects.std_error * np.sqrt(factor)
    return Effects(estimate, error, lower, upper, fdtrc(rank, df, f / factor), df)

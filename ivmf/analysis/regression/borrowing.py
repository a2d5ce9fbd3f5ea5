"""What strongly correlated, well-measured columns say about a column's hidden cells.

The helpers' residuals, given the design, join the column's regression as one more covariate. That
sharpens the fit, but makes it conditional on the helpers' chance differences between the groups, so
the variance of those is added back. With no hidden cell the two cancel, and nothing is gained. The
helpers' own effects are no part of their residuals, and so cannot leak into the column's.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import stdtr, stdtrit

from ivmf._typing import Floats, Integers, Mask
from ivmf.analysis.regression.design import Hypothesis
from ivmf.analysis.regression.likelihood import Effects, Regression

# The shares of hidden cells in a column that borrows, at least, and in one that lends, at most.
LEAST_HIDDEN, MOST_HIDDEN = 0.15, 0.15
LEAST_CORRELATION, MOST_HELPERS = 0.7, 8
# The chance that a column finds a helper among those that have nothing to do with it.
_FALSE_HELP = 0.01
# With fewer measured cells than this beyond the coefficients, a helper's slope is mostly chance.
_FEWEST_SPARE = 5
_PAIRS_AT_ONCE = 1 << 22


def borrow(fit: Regression, effects: Effects, level: float) -> Mask:
    """Improve the `effects` of columns that have helpers, in place, and return which they are."""
    outcomes, basis = fit.outcomes, fit.basis
    borrowed = np.zeros(len(outcomes.lo), bool)
    hidden, is_fitted = 1 - outcomes.two_sided.mean(axis=1), np.isfinite(fit.sigma)
    spare = outcomes.two_sided.sum(axis=1) - basis.shape[1]
    # Faint blanks borrow nothing: on real tables that finds no more, and errs twice as often.
    is_wanting = (hidden > LEAST_HIDDEN) & (spare >= _FEWEST_SPARE) & ~outcomes.blank.any(axis=1)
    wanting = np.flatnonzero(is_fitted & is_wanting)
    able = np.flatnonzero(is_fitted & (hidden <= MOST_HIDDEN))
    df = len(basis) - basis.shape[1]
    # With subjects, a helper may have one slope within them and another between them.
    if fit.subjects or not len(wanting) or not len(able):
        return borrowed

    hypotheses = [
        replace(each, contrasts=np.pad(each.contrasts, [(0, 0), (0, 1)])) for each in fit.hypotheses
    ]
    hypotheses.append(Hypothesis("slope", "slope", np.eye(basis.shape[1] + 1)[-1:], 1))
    residuals, units = fit.errors()[0], np.array([each.unit for each in fit.hypotheses])
    residuals -= residuals @ basis @ basis.T
    for columns, covariate, seen in _helpers(residuals, wanting, able, df):
        # The prior was about all of σ, and not about the part that the helpers leave.
        own = replace(outcomes[columns], prior_df=np.zeros(len(columns)))
        given = Regression(own, basis, None, hypotheses, covariate).effects(level)
        slope = given[:, -1:]
        added = np.hypot(slope.estimate, slope.std_error) / seen[:, None] * units / np.sqrt(df)
        # Both the helpers' variance and their slope are estimates.
        added_df = 1 / (1 / df + 2 * (slope.std_error / slope.estimate) ** 2)
        found, kept = _with_added_error(given[:, :-1], added, added_df, level), effects[columns]
        usable = np.isfinite(
            found.std_error + found.p_value + found.lower + found.upper + kept.std_error
        )
        kept[usable] = found[usable]
        effects[columns], borrowed[columns] = kept, usable.any(axis=1)
    return borrowed


def _helpers(
    residuals: Floats, wanting: Integers, able: Integers, df: int
) -> Iterator[tuple[Integers, Floats, Floats]]:
    """Yield columns that have helpers, their covariates, and how much of those was seen."""
    squares = np.maximum(np.sum(residuals**2, axis=1), 1e-300)
    directions = residuals / np.sqrt(squares)[:, None]
    # Hidden cells leave this share of a column's variance, and weaken its correlations by the root.
    seen = np.minimum(squares / df, 1)
    t = stdtrit(df - 1, _FALSE_HELP / 2 / len(able))
    least = np.maximum(LEAST_CORRELATION * np.sqrt(seen), -t / np.sqrt(df - 1 + t**2))
    lenders, count = directions[able], min(MOST_HELPERS, len(able))
    for columns in np.array_split(
        wanting, min(1 + len(wanting) * len(able) // _PAIRS_AT_ONCE, len(wanting))
    ):
        r = directions[columns] @ lenders.T
        helped = np.maximum(r.max(axis=1), -r.min(axis=1)) > least[columns]
        if not helped.any():
            continue
        columns, r = columns[helped], r[helped]
        best = np.argpartition(-np.abs(r), count - 1, axis=1)[:, :count]
        r = np.take_along_axis(r, best, axis=1)
        # Weights that suit helpers which measure one thing, each with an error of its own.
        weights = np.where(np.abs(r) > least[columns, None], r / (1.01 - r**2), 0)
        covariate = np.einsum("ck,ckn->cn", weights, lenders[best])
        covariate /= np.linalg.norm(covariate, axis=1, keepdims=True)
        yield columns, covariate, np.average(seen[able][best], axis=1, weights=np.abs(weights))


def _with_added_error(given: Effects, added: Floats, added_df: Floats, level: float) -> Effects:
    """Add an independent error to estimates whose likelihood need not be symmetric.

    The test and each end of the interval imply a standard error of their own, and `added` joins
    each of those, as in Zou and Donner's (2008) recovery of variance estimates.
    """
    estimate, share = given.estimate, (1 + level) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        error = np.hypot(given.std_error, added)
        parts = (given.std_error / error) ** 4 / given.df + (added / error) ** 4 / added_df
        joint_df = 1 / parts  # Satterthwaite's
        t = -stdtrit(given.df, np.maximum(given.p_value, 1e-100) / 2)
        at_zero = np.hypot(np.where(t > 0.1, estimate / t, given.std_error), added)
        lower, upper = (
            estimate
            + side
            * stdtrit(joint_df, share)
            * np.hypot((end - estimate) / stdtrit(given.df, share), added)
            for side, end in ((-1, given.lower), (1, given.upper))
        )
        p_value = 2 * stdtr(joint_df, -np.abs(estimate) / at_zero)
    return Effects(estimate, error, lower, upper, p_value, joint_df)

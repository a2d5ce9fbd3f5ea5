"""Variances shared among many columns, by the empirical Bayes method of Smyth (2004)."""

from dataclasses import replace

import numpy as np
from scipy.special import digamma, polygamma

from ivmf._typing import Floats, Mask
from ivmf.analysis.regression.likelihood import Outcomes, Regression
from ivmf.analysis.regression.subjects import Subjects

# Fewer columns than this are taken to be different quantities, with nothing in common.
MANY_COLUMNS = 65
_KNOTS = 4


def with_shared_variance(
    outcomes: Outcomes, alike: Mask, basis: Floats, subjects: Subjects | None
) -> Outcomes:
    """Give the columns that are `alike` a prior on σ², whose scale follows the column's level.

    The prior matches the mean and the variance of the logarithms of their own estimates.
    """
    if alike.sum() < MANY_COLUMNS:
        return outcomes
    own = Regression(outcomes[alike], basis, subjects)
    shown = np.isfinite(own.sigma) & (own.sigma_df > 0.99)
    if shown.sum() < MANY_COLUMNS / 2:
        return outcomes
    half_df = own.sigma_df[shown] / 2
    logs = 2 * np.log(own.sigma[shown]) - digamma(half_df) + np.log(half_df)
    curves = _natural_splines(outcomes.means[alike], shown)
    weights, _, rank, _ = np.linalg.lstsq(curves[shown], logs)
    scatter = np.sum((logs - curves[shown] @ weights) ** 2) / (len(logs) - rank)
    half_prior = _inverse_trigamma(scatter - polygamma(1, half_df).mean(), half_df.sum())
    if half_prior < 0.5:  # The variances are of unlike sizes, and a prior would only blur them.
        return outcomes
    prior_df, prior_sigma = np.zeros((2, len(alike)))
    prior_df[alike] = 2 * half_prior
    prior_sigma[alike] = np.exp((curves @ weights + digamma(half_prior) - np.log(half_prior)) / 2)
    return replace(outcomes, prior_df=prior_df, prior_sigma=prior_sigma)


def _natural_splines(levels: Floats, shown: Mask) -> Floats:
    """Return a basis of cubic splines with knots at quantiles, which are constant beyond those."""
    from scipy.interpolate import CubicSpline  # slow to import

    knots = np.unique(np.quantile(levels[shown], np.linspace(0, 1, _KNOTS)))
    width = knots[-1] - knots[0]
    if width < 1e-9 * max(abs(knots[0]), 1):  # The columns were centred.
        return np.ones((len(levels), 1))
    splines = CubicSpline((knots - knots[0]) / width, np.eye(len(knots)), bc_type="natural")
    return np.asarray(splines(np.clip((levels - knots[0]) / width, 0, 1)))


def _inverse_trigamma(value: float, most: float) -> float:
    """Return the x, up to `most`, at which the trigamma function has this value."""
    from scipy.optimize import brentq

    if value <= polygamma(1, most):
        return most
    return float(brentq(lambda x: polygamma(1, x) - value, 1e-6, most))

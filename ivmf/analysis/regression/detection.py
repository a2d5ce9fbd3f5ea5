"""Blanks that mean "too faint": the detection curve, as a regression needs it.

A value y in sample i is blank with the chance ``Φ((threshold[i] - y) / blur)``. So a blank is a
cell censored at a limit that is itself normal.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from ivmf._typing import Floats, Mask
from ivmf.analysis.regression.likelihood import Outcomes, Regression
from ivmf.analysis.regression.moderation import MANY_COLUMNS
from ivmf.completion.choices.blanks import Profile, judge_blanks

# This quantile of the columns' shifts is taken as one that any column may have by chance.
_USUAL = 0.8
_MOST_RISE, _HALVINGS = 16.0, 8  # in widths of the curve
_BINS, _ROUNDS, _NEWTON_STEPS = 40, 3, 12


def with_faint_blanks(
    outcomes: Outcomes, alike: Mask, basis: Floats, units: Iterable[str]
) -> Outcomes:
    """Censor the missing cells of the columns that are `alike`, if they mean "too faint"."""
    used = alike & outcomes.two_sided.any(axis=1)
    if used.sum() < MANY_COLUMNS:
        return outcomes
    blank, measured = outcomes.missing[used], outcomes.two_sided[used]
    means, shares = outcomes.means[used], blank.mean(axis=1)
    deviations = np.where(measured, outcomes.midpoints[used] - means[:, None], 0)
    spreads = np.abs(deviations).sum(axis=1) / measured.sum(axis=1)
    profile = Profile(means + deviations.min(axis=1), means, spreads, shares)
    if not judge_blanks(profile, np.sum(~blank & ~measured) / np.sum(~blank), units)[0]:
        return outcomes

    # The mean of what was detected is too high, by an amount that depends on the curve.
    variance = np.sum(deviations**2) / max(measured.sum() - len(means), 1)
    mills = np.exp(-(ndtri(shares) ** 2) / 2) / np.sqrt(2 * np.pi) / (1 - shares)
    levels = means
    for _ in range(_ROUNDS):
        thresholds, width = _probit(blank, levels)
        levels = means - min(variance / width, np.sqrt(variance)) * mills
    # The fitted width is that of the curve and of the values about their column's level together.
    blur = np.sqrt(max(width**2 - variance, width**2 / 4))
    faint = outcomes.missing & used[:, None]

    def shifted(shifts: Floats) -> Outcomes:
        hi = np.where(faint, thresholds + shifts[:, None], outcomes.hi)
        return replace(outcomes, hi=hi, blank=faint, blur=blur * used)

    # Some features go undetected whatever their intensity, so each column's thresholds rise until
    # they account for its blanks. A first fit has them too high to be at odds with any value.
    shifts, some = np.maximum(outcomes.means - np.median(thresholds), 0), faint.any(axis=1)
    first = Regression(shifted(shifts)[some], basis, None)
    needed = _shifts(first, first.fitted, thresholds)
    # A feature that is absent from one group needs none, but a usual shift may explain it as well.
    without_effects = _shifts(first, first.outcomes.means[:, None], thresholds)
    shifts[some] = np.maximum(needed, np.minimum(without_effects, np.quantile(needed, _USUAL)))
    return shifted(shifts)


def _shifts(fit: Regression, means: Floats, thresholds: Floats) -> Floats:
    """Return how far each column's thresholds must rise to account for as many blanks as it has."""
    widths = np.hypot(fit.sigma, fit.outcomes.blur)
    z = np.nan_to_num((thresholds - means) / widths[:, None])
    blanks, rise, step = fit.outcomes.blank.sum(axis=1), np.zeros(len(z)), _MOST_RISE
    for _ in range(_HALVINGS):
        step /= 2
        rise += step * (ndtr(z + (rise + step)[:, None]).sum(axis=1) < blanks)
    return np.nan_to_num(rise * widths)


def _probit(blank: Mask, levels: Floats) -> tuple[Floats, float]:
    """Fit ``Φ((threshold[i] - level[j]) / width)`` to the blanks, with the columns in bins."""
    centre, spread = levels.mean(), levels.std()
    bins = np.array_split(np.argsort(levels), _BINS)
    x = (np.array([levels[each].mean() for each in bins])[:, None] - centre) / spread
    sizes = np.array([len(each) for each in bins])[:, None]
    # A trace of each outcome keeps the threshold of a sample with no blanks finite.
    blanks = np.array([blank[each].sum(axis=0) for each in bins]) + 0.5 / _BINS
    found = sizes + 1 / _BINS - blanks

    offsets, slope = ndtri(blanks.sum(axis=0) / (len(levels) + 1)), 0.0
    for _ in range(_NEWTON_STEPS):
        z = offsets + slope * x
        up, down = (np.exp(-(z**2) / 2 - log_ndtr(s * z)) / np.sqrt(2 * np.pi) for s in (1, -1))
        scores = blanks * up - found * down
        weights = blanks * up * (up + z) + found * down * (down - z)
        # About each sample's weighted mean of x, the slope is independent of the offsets.
        middles = (weights * x).sum(axis=0) / weights.sum(axis=0)
        step = np.sum(scores * (x - middles)) / np.sum(weights * (x - middles) ** 2)
        offsets, slope = (
            offsets + scores.sum(axis=0) / weights.sum(axis=0) - step * middles,
            slope + step,
        )
    return centre - spread * offsets / slope, float(-spread / slope)

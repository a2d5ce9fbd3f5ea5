"""Blanks that mean "too faint": the detection curve, as a regression needs it.

A value y in sample i is blank with the chance ``Φ((threshold[i] - y) / blur)``. So a blank is a
cell censored at a limit that is itself normal.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtr, ndtri

from ivmf._typing import Floats, Mask
from ivmf.analysis.regression.likelihood import OUTLIERS, Effects, Outcomes, Regression
from ivmf.analysis.regression.moderation import MANY_COLUMNS
from ivmf.completion.choices.blanks import Profile, judge_blanks

# This quantile of the columns' shifts is taken as one that any column may have by chance.
_USUAL = 0.8
_MOST_RISE, _HALVINGS = 16.0, 8  # in widths of the curve
_BINS, _ROUNDS, _NEWTON_STEPS = 40, 3, 12


@dataclass(frozen=True)
class Detection:
    """Each sample's threshold and, by column, the curve's blur and how far the thresholds shift.

    Some features go undetected whatever their intensity, so a column's thresholds rise until they
    account for its blanks. That takes a shift of `needed`, or of `without_effects` if no term has
    any. A feature that is absent from one group needs none, and a large one without effects.
    """

    thresholds: Floats
    blur: Floats  # 0 in a column whose missing values are not faint
    needed: Floats
    without_effects: Floats

    @classmethod
    def of(
        cls, outcomes: Outcomes, alike: Mask, basis: Floats, units: Iterable[str]
    ) -> Self | None:
        """Return the curve of the columns that are `alike`, if their blanks mean "too faint"."""
        used = alike & outcomes.two_sided.any(axis=1)
        if used.sum() < MANY_COLUMNS or not _are_faint(own := outcomes[used], units):
            return None
        thresholds, blur = _curve(own)
        some = used & outcomes.missing.any(axis=1)
        # A first fit has the thresholds too high to be at odds with any value.
        needed = np.maximum(outcomes.means - np.median(thresholds), 0) * some
        found = cls(thresholds, blur * some, needed, needed.copy())
        first = Regression(found.censor(outcomes, needed)[some], basis, None)
        found.needed[some] = _shifts(first, first.fitted, thresholds)
        found.without_effects[some] = _shifts(first, first.outcomes.means[:, None], thresholds)
        return found

    @property
    def shifts(self) -> Floats:
        """What each column needs or, where that leaves less to explain, a usual shift."""
        usual = np.quantile(self.needed[self.blur > 0], _USUAL)
        return np.maximum(self.needed, np.minimum(self.without_effects, usual))

    def censor(self, outcomes: Outcomes, shifts: Floats) -> Outcomes:
        """Turn the missing cells into blanks under the shifted thresholds."""
        faint = (outcomes.missing | outcomes.blank) & (self.blur > 0)[:, None]
        hi = np.where(faint, self.thresholds + shifts[:, None], outcomes.hi)
        return replace(outcomes, hi=hi, blank=faint, blur=self.blur)

    def confirm(self, fit: Regression, variables: pd.DataFrame, effects: Effects) -> None:
        """Raise, in place, the p-values that two habits of real tables could give by chance.

        Each becomes at least the chance of the habit, times the p-value given the habit.
        """

        def allow_for(columns: Mask, chance: Floats | float, given: Outcomes) -> None:
            p_value = np.nan_to_num(fit.of(given).effects(0.5).p_value, nan=1)
            effects.p_value[columns] = np.maximum(effects.p_value[columns], chance * p_value)

        # A column may be one of the few that need an unusual shift.
        unusual = self.without_effects > self.shifts
        others = np.sort(self.needed[self.blur > 0])
        larger = len(others) - np.searchsorted(others, self.without_effects[unusual, None])
        shifted = self.censor(fit.outcomes, self.without_effects)
        allow_for(unusual, (larger + 1) / (len(others) + 1), shifted[unusual])

        # The only value of a group may be an outlier, and blanks cannot contradict a low one.
        lone = _lone_cells(fit.outcomes, variables)
        columns = lone.sum(axis=1) > 0
        allow_for(columns, OUTLIERS, fit.outcomes[columns].without(lone[columns]))


def _deviations(outcomes: Outcomes) -> Floats:
    return np.where(outcomes.two_sided, outcomes.midpoints - outcomes.means[:, None], 0)


def _are_faint(outcomes: Outcomes, units: Iterable[str]) -> bool:
    """Judge the blanks as the samplers do."""
    blank, measured, means = outcomes.missing, outcomes.two_sided, outcomes.means
    deviations = _deviations(outcomes)
    spreads = np.abs(deviations).sum(axis=1) / measured.sum(axis=1)
    profile = Profile(means + deviations.min(axis=1), means, spreads, blank.mean(axis=1))
    return judge_blanks(profile, np.sum(~blank & ~measured) / np.sum(~blank), units)[0]


def _curve(outcomes: Outcomes) -> tuple[Floats, float]:
    """Return each sample's threshold, and the blur."""
    blank, measured, means = outcomes.missing, outcomes.two_sided, outcomes.means
    # The mean of what was detected is too high, by an amount that depends on the curve.
    variance = np.sum(_deviations(outcomes) ** 2) / max(measured.sum() - len(means), 1)
    shares, levels = blank.mean(axis=1), means
    mills = np.exp(-(ndtri(shares) ** 2) / 2) / np.sqrt(2 * np.pi) / (1 - shares)
    for _ in range(_ROUNDS):
        thresholds, width = _probit(blank, levels)
        levels = means - min(variance / width, np.sqrt(variance)) * mills
    # The fitted width is that of the curve and of the values about their column's level together.
    return thresholds, float(np.sqrt(max(width**2 - variance, width**2 / 4)))


def _lone_cells(outcomes: Outcomes, variables: pd.DataFrame) -> Mask:
    """Return the cells that are the only ones of their class, in their column, not to be blank."""
    shown, lone = ~outcomes.blank & ~outcomes.missing, np.zeros_like(outcomes.blank)
    for _, variable in variables.items():
        codes, classes = pd.factorize(variable)
        if isinstance(variable.dtype, pd.CategoricalDtype) or len(classes) == 2:
            members = np.eye(len(classes))[codes]
            lone |= ((shown @ members == 1) & (outcomes.blank @ members > 0))[:, codes]
    return lone & shown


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

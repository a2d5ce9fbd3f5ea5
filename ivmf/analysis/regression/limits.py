"""Limits that change with what is tested, such as a detection limit that falls over the years.

The likelihood allows for any limits, but then compares rows by the shape that it assumes under the
higher limit. Real columns are not quite lognormal, and with enough rows that alone makes a finding.
So such a finding must be confirmed with every cell censored at the highest limit, where the rows
are comparable whatever the shape. A limit beyond every measured value would leave nothing, so its
cells are left out instead.
"""

from dataclasses import replace

import numpy as np

from ivmf._typing import Floats, Mask
from ivmf.analysis.regression.likelihood import Effects, Outcomes, Regression

# Limits count as changing with a term if their own regression on it has a p-value under this.
_CHANGING = 0.01
# Limits often follow the design exactly. A prior on their scatter rules out a perfect fit.
_SCATTER = 0.1


def confirm(fit: Regression, effects: Effects, level: float) -> Mask:
    """Weaken the `effects` that depend on changing limits, in place.

    Returns where limits change with a term. If that leaves nothing to test, the effect is NaN.
    """
    outcomes = fit.outcomes
    lo, hi, blank = outcomes.lo, outcomes.hi, outcomes.blank
    below, floors = _changing_floors(fit, lo, hi)
    above, ceilings = _changing_floors(fit, -hi, -lo)
    changing = (below | above) & ~np.isnan(effects.p_value)
    if not (columns := changing.any(axis=1)).any():
        return changing

    if (is_far := _beyond_all_values(outcomes) & changing.any(axis=1, keepdims=True)).any():
        outcomes = outcomes.without(is_far)
        lo, hi = outcomes.lo, outcomes.hi
        floors, ceilings = _changing_floors(fit, lo, hi)[1], _changing_floors(fit, -hi, -lo)[1]
    lo, hi, stated = lo[columns], hi[columns], ~blank[columns]
    floor, ceiling = floors[columns, None], -ceilings[columns, None]
    under, over = stated & (hi <= floor) & (lo < floor), stated & (lo >= ceiling) & (hi > ceiling)
    lo = np.where(under, -np.inf, np.where(over, ceiling, lo))
    hi = np.where(under, floor, np.where(over, np.inf, hi))
    common = fit.of(replace(outcomes[columns], lo=lo, hi=hi))
    effects[changing] = common.confirmed(effects[columns], level)[changing[columns]]
    return changing


def _beyond_all_values(outcomes: Outcomes) -> Mask:
    """Return the censored cells whose interval holds all their column's measured values."""
    lo, hi, measured = outcomes.lo, outcomes.hi, outcomes.two_sided
    least = np.min(lo, axis=1, where=measured, initial=np.inf, keepdims=True)
    greatest = np.max(hi, axis=1, where=measured, initial=-np.inf, keepdims=True)
    holds_all: Mask = (lo < least) & (hi > greatest) & (least <= greatest)
    return holds_all & ~measured & ~outcomes.blank


def _changing_floors(fit: Regression, lo: Floats, hi: Floats) -> tuple[Mask, Floats]:
    """Return the hypotheses with which each column's lower limit changes, and its highest level.

    That is the highest that the design predicts, which one diluted sample does not raise. A limit
    is itself censored: a measured value shows only that its limit was no higher.
    """
    outcomes = fit.outcomes
    changing = np.zeros((len(lo), len(fit.hypotheses)), bool)
    levels = np.full(len(lo), -np.inf)
    censored = np.isinf(lo) & np.isfinite(hi) & ~outcomes.blank
    shown = np.where(censored | outcomes.two_sided, hi, np.inf)
    highest = np.max(hi, axis=1, where=censored, initial=-np.inf)
    if not (varied := shown.min(axis=1) < highest).any():
        return changing, levels
    censored, highest = censored[varied], highest[varied]
    limits = Outcomes.of(np.where(censored, shown[varied], -np.inf), shown[varied])
    limits = replace(limits, prior_df=np.ones(len(highest)), prior_sigma=_SCATTER * limits.spreads)
    trend = Regression(limits, fit.basis, None, fit.hypotheses)
    changing[varied] = trend.estimates().p_value < _CHANGING
    predicted = np.max(
        trend.fitted + trend.sigma[:, None] / 2, axis=1, where=censored, initial=-np.inf
    )
    levels[varied] = np.fmin(predicted, highest)
    return changing, np.where(changing.any(axis=1), levels, -np.inf)

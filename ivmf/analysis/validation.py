"""The model, checked on the user's own table: hide what was measured, refit, and compare."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import bdtr

from ivmf._typing import Floats, Mask
from ivmf.analysis.imputations import Imputations
from ivmf.analysis.pooling import check_interval
from ivmf.completion.estimators.detection_curve import DetectionCurve

REFITS = 3
# The share of a column's measured cells that its moved limit hides, and that each refit leaves out.
LIMIT_SHARE, GAP_SHARE = 1 / 3, 0.1
FEWEST_CELLS = 5
# Of a long table, the refits take enough rows to hold this many known cells of each column.
ENOUGH_CELLS, CELLS_PER_COLUMN = 3000, 100
# A faint blank's substitute is this quantile of its row's values.
LOW_QUANTILE = 0.01
# Under this share of substitution's error, the model counts as better.
BETTER = 0.95
# Coverage is too low if it is this far under the level, and chance seldom makes it so.
SHORTFALL, SELDOM = 0.1, 0.01
# A tail is unlike the model's if its mean depth is outside these quantiles of the draws'. The draws
# allow for more doubt about a tail than real columns usually need, so few sound ones are outside.
USUAL_DEPTHS = 0.1, 0.9

GOOD, NO_BETTER, UNCHECKED = (
    "better than substitution",
    "no better than substitution",
    "too few cells",
)
NARROW, UNLIKE = "intervals too narrow", "tail unlike the model's"


@dataclass(frozen=True)
class _Trial:
    """Cells of one column that one refit is not shown. Values are on its scale, times `sign`.

    With a `limit`, the refit knows only that they are under it. Those that were bounded already are
    hidden with them, or the rest would be a shallow sample, but only the measured ones are scored.
    Every value, true or estimated, counts as at least the `floor`, which is the old limit.
    Cells that are hidden `along_curve` are blanks to the refit, and each has its own substitute.
    """

    col: int
    refit: int
    rows: Mask
    substitute: float | Floats
    sign: float = 1.0
    limit: float = np.inf
    floor: float = -np.inf
    along_curve: bool = False

    @property
    def check(self) -> str:
        return "curve" if self.along_curve else "limit" if np.isfinite(self.limit) else "gaps"


def _moved_limit(table: Imputations, col: int, refit: int) -> _Trial | None:
    """Move the limit of the column's commoner side into its measured values."""
    below, above, measured = table.below[:, col], table.above[:, col], table.measured[:, col]
    sign, bounded, ends = (
        (-1, above, table.lo) if above.sum() > below.sum() else (1, below, table.hi)
    )
    values = sign * table.to_scale(ends[:, col], col)
    floor = np.quantile(values[bounded], 0.95, method="lower") if bounded.any() else -np.inf
    steps, counts = np.unique(values[measured & (values >= floor)], return_counts=True)
    under = np.cumsum(counts)[:-1]
    allowed = (
        (under >= FEWEST_CELLS) & (counts.sum() - under >= FEWEST_CELLS) & (steps[:-1] > floor)
    )
    if not allowed.any():
        return None
    at = np.argmin(np.where(allowed, np.abs(under - LIMIT_SHARE * counts.sum()), np.inf))
    limit = steps[at : at + 2].mean()
    rows = (measured & (values < limit)) | (bounded & (values <= floor))
    substitute = limit
    if sign > 0 and table.lowest[col] >= 0:
        substitute = float(table.to_scale(table.from_scale(limit, col) / 2, col))
    return _Trial(col, refit, rows, substitute, sign, limit, float(floor))


def _gaps(table: Imputations, col: int, random: np.random.Generator) -> list[_Trial]:
    """Leave out other cells in each refit, chosen without regard to their values."""
    known, measured = ~table.missing[:, col], table.measured[:, col]
    values, trials = table.to_scale(table.lo[:, col], col), []
    order = random.permutation(np.flatnonzero(known))
    size = max(round(GAP_SHARE * len(order)), 2)
    for refit in range(REFITS if measured.sum() >= 2 * FEWEST_CELLS else 0):
        rows = np.isin(np.arange(len(known)), order[refit * size : (refit + 1) * size]) & measured
        trials.append(_Trial(col, refit, rows, values[measured & ~rows].mean()))
    return trials


def _curve_on_scale(table: Imputations) -> DetectionCurve:
    """Return the faint part of the model's curve, for values on their columns' scale."""
    curve = table.model.detection_curve_
    assert curve
    thresholds = pd.Series(table.to_scale(curve.thresholds, table.under_curve.argmax()))
    return replace(curve, thresholds=thresholds, random_share=0.0, log=False)


def _along_curve(table: Imputations, random: np.random.Generator) -> dict[int, list[_Trial]]:
    """Hide cells as the detection curve would, with all thresholds raised until it hides enough."""
    from scipy.optimize import brentq  # slow to import

    curve, shown = _curve_on_scale(table), table.measured & table.under_curve
    values = np.where(shown, table.to_scale(table.lo), np.nan)
    margins = (values - curve.thresholds.to_numpy()[:, None])[shown]
    reach = np.abs(margins).max() + 10 / curve.slope
    rise = brentq(lambda by: curve.chance(margins, by).mean() - GAP_SHARE, -reach, reach)
    chances, places = curve.chance(margins, rise), random.random(len(margins))

    plan: dict[int, list[_Trial]] = {col: [] for col in np.flatnonzero(table.under_curve).tolist()}
    for refit in range(REFITS):
        hidden = np.zeros_like(shown)
        hidden[shown] = (places + refit / REFITS) % 1 < chances  # Refits hide different cells.
        lows = pd.DataFrame(values).mask(hidden).quantile(LOW_QUANTILE, axis=1).to_numpy()
        hidden[np.isnan(lows)] = False
        for col in np.flatnonzero(hidden.any(axis=0)).tolist():
            rows = hidden[:, col]
            plan[col].append(_Trial(col, refit, rows, lows[rows], along_curve=True))
    return plan


def _plan(table: Imputations, check: str) -> list[list[_Trial]]:
    """Return the trials of each column. A refit moves only every third limit."""
    random, moved = np.random.default_rng(table.seed), 0
    plan: list[list[_Trial]] = []
    bounded, missing = table.bounded.sum(axis=0), table.missing.sum(axis=0)
    has_curve = check in ("auto", "curve") and table.under_curve.any()
    faint = _along_curve(table, random) if has_curve else {}
    for col in range(len(table.columns)):
        by_limit = check == "limit" or (check == "auto" and bounded[col] > missing[col])
        if not table.varying[col]:
            plan.append([])
        elif col in faint:
            plan.append(faint[col])
        elif by_limit:
            trial = _moved_limit(table, col, moved % REFITS)
            plan.append([trial] if trial else [])
            moved += trial is not None
        else:
            plan.append(_gaps(table, col, random))
    return plan


def _enough_rows(table: Imputations) -> Mask:
    """Choose rows at random, without regard to their values. A curve's thresholds need all."""
    order = np.random.default_rng([table.seed, REFITS]).permutation(len(table.rows))
    known, enough = ~table.missing[order], max(ENOUGH_CELLS, CELLS_PER_COLUMN * len(table.columns))
    chosen = np.full(len(order), len(order) <= enough or table.under_curve.any())
    chosen[order] |= np.any(known & (np.cumsum(known, axis=0) <= enough), axis=1)
    return chosen


def _run(table: Imputations, trials: list[_Trial], rows: Mask) -> tuple[list[Floats], Floats]:
    """Refit these rows. Return the draws of each trial's cells, and the columns' deviations."""
    lo, hi = table.lo.copy(), table.hi.copy()
    for trial in trials:
        at = trial.rows, trial.col
        lo[at], hi[at] = -np.inf, np.inf
        if np.isfinite(trial.limit):
            (hi if trial.sign > 0 else lo)[at] = table.from_scale(
                trial.sign * trial.limit, trial.col
            )
    draws = table.to_scale(table.refit(lo, hi, rows).draws)
    deviations = draws.std(axis=1).mean(axis=0)
    if any(trial.along_curve for trial in trials):
        draws = _if_detected(table, draws, trials[0].refit)
    hidden = [np.maximum(t.sign * draws[:, t.rows[rows], t.col], t.floor) for t in trials]
    return hidden, deviations


def _if_detected(table: Imputations, draws: Floats, refit: int) -> Floats:
    """Keep a draw with its chance of being detected, as all the hidden cells were."""
    curve, random = _curve_on_scale(table), np.random.default_rng([table.seed, refit])
    chances = curve.chance(draws, curve.thresholds.to_frame()) * table.under_curve
    return np.where(random.random(draws.shape) < chances, np.nan, draws)


def _coverage(truth: Floats, draws: Floats, floor: float, level: float) -> Floats:
    """Return the chance that each value lies in its interval, from its rank among the draws.

    A measured value is known to be above the `floor`, so only the draws that are too count.
    """
    counted = draws > floor
    ranks = (
        np.sum(counted & (draws < truth), axis=0),
        1 + np.sum(counted & (draws <= truth), axis=0),
    )
    first, last = np.divide(ranks, counted.sum(axis=0) + 1)
    inside: Floats = np.ptp(np.clip([first, last], (1 - level) / 2, (1 + level) / 2), axis=0)
    inside /= last - first
    return inside


def _judge(
    table: Imputations, trials: list[_Trial], drawn: list[Floats], unit: float, level: float
) -> dict[str, Any]:
    """Score one column, whose standard deviation is the `unit`."""
    col, sign, floor = trials[0].col, trials[0].sign, trials[0].floor
    values = np.maximum(
        sign * table.to_scale((table.hi if sign > 0 else table.lo)[:, col], col), floor
    )
    truth = np.concatenate([values[trial.rows] for trial in trials])
    substitutes = np.concatenate([np.full(t.rows.sum(), t.substitute) for t in trials]).clip(floor)
    scored = np.concatenate([table.measured[trial.rows, col] for trial in trials])
    draws = np.hstack(drawn)
    scored &= (truth > floor) & ~np.isnan(draws).all(axis=0)
    if scored.sum() < FEWEST_CELLS:
        return {"verdict": UNCHECKED}
    deepest, shallowest = np.quantile(draws.mean(axis=1), USUAL_DEPTHS)
    is_usual = deepest <= truth.mean() <= shallowest
    truth, substitutes, draws = truth[scored], substitutes[scored], draws[:, scored]
    inside = _coverage(truth, draws, floor, level)
    errors = (np.nanmean(draws, axis=0) - truth) / unit
    rmse, other = (np.sqrt(np.mean(x**2)) for x in (errors, (substitutes - truth) / unit))

    unlikely = bdtr(round(inside.sum()), len(inside), level) < SELDOM
    faults = {
        UNLIKE: trials[0].check == "limit" and not is_usual,
        NARROW: unlikely and inside.mean() < level - SHORTFALL,
        NO_BETTER: rmse >= BETTER * other,
    }
    return {
        "check": trials[0].check,
        "cells": len(truth),
        "rmse": rmse,
        "substitution_rmse": other,
        "bias": sign * errors.mean(),
        "coverage": inside.mean(),
        "flagged": any(faults.values()),
        "verdict": "; ".join(fault for fault, found in faults.items() if found) or GOOD,
    }


def validate(
    model: Any, *, check: Literal["auto", "limit", "gaps", "curve"] = "auto", level: float = 0.9
) -> pd.DataFrame:
    """Hide measured cells, refit three times, and compare each column's estimates with the truth.

    The *limit* check moves a column's limit until it hides a third of the measured cells, and
    substitutes half of that limit, or a ceiling itself. Only cells that were measured are
    scored. The *gaps* check leaves out a tenth of the cells at a time, and substitutes their mean.
    The *curve* check hides a tenth of the cells along the model's detection curve, so mostly faint
    ones, and substitutes their row's 1% quantile. It allows for their having been detected.
    The refits are shorter than the fit and, of a long table, take a few thousand of its rows.

    Parameters
    ----------
    model : fitted BayesianImputer or BayesianMF
    check : {"auto", "limit", "gaps", "curve"}, default="auto"
        By default a column gets the curve check if it is under a detection curve, and otherwise the
        limit check if it has more bounded cells than missing ones.
    level : float, default=0.9
        Of the intervals whose coverage is found.

    Returns
    -------
    DataFrame
        By column: the `check`; the `cells` scored; `rmse`, `substitution_rmse` and `bias`, in
        standard deviations of the column on its scale; `coverage`; whether it is `flagged`; and
        a `verdict` in words.

    Examples
    --------
    >>> import ivmf
    >>> table, _ = ivmf.datasets.make_laboratory(random_state=0)
    >>> model = ivmf.BayesianImputer(random_state=0).fit(table)
    >>> validate(model).loc["Cd", ["check", "verdict"]].tolist()
    ['limit', 'better than substitution']
    """
    check_interval(level)
    if check not in ("auto", "limit", "gaps", "curve"):
        raise ValueError(f"check must be 'auto', 'limit', 'gaps' or 'curve', not {check!r}")
    table = Imputations.of(model)
    if check == "curve" and not table.under_curve.any():
        raise ValueError("this model has no detection curve: use check='auto'")
    rows = _enough_rows(table)
    plan = [[replace(t, rows=t.rows & rows) for t in column] for column in _plan(table, check)]
    drawn: list[list[Floats]] = [[] for _ in plan]
    deviations = []
    for refit in range(REFITS):
        if trials := [trial for column in plan for trial in column if trial.refit == refit]:
            hidden, own = _run(table, trials, rows)
            deviations.append(own)
            for trial, draws in zip(trials, hidden, strict=True):
                drawn[trial.col].append(draws)
    units = pd.DataFrame(deviations, columns=range(len(plan)), dtype=float).median()
    blank = dict.fromkeys(("rmse", "substitution_rmse", "bias", "coverage"), np.nan)
    unchecked = {"check": "none", "cells": 0} | blank | {"flagged": False, "verdict": UNCHECKED}
    lines = [
        unchecked | (_judge(table, trials, draws, unit, level) if trials else {})
        for trials, draws, unit in zip(plan, drawn, units, strict=True)
    ]
    return pd.DataFrame(lines, table.columns)

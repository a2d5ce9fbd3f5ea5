"""The model, checked on the user's own table: hide what was measured, refit, and compare."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import bdtr

from ivmf._typing import Floats, Mask
from ivmf.analysis.imputations import Imputations
from ivmf.analysis.pooling import check_interval

REFITS = 3
# The share of a column's measured cells that its moved limit hides, and that each refit leaves out.
LIMIT_SHARE, GAP_SHARE = 1 / 3, 0.1
FEWEST_CELLS = 5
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
    """

    col: int
    refit: int
    rows: Mask
    substitute: float
    sign: float = 1.0
    limit: float = np.inf
    floor: float = -np.inf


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


def _plan(table: Imputations, check: str) -> list[list[_Trial]]:
    """Return the trials of each column. A refit moves only every third limit."""
    random, moved = np.random.default_rng(table.seed), 0
    plan: list[list[_Trial]] = []
    bounded, missing = table.bounded.sum(axis=0), table.missing.sum(axis=0)
    for col in range(len(table.columns)):
        by_limit = check == "limit" or (check == "auto" and bounded[col] > missing[col])
        if not table.varying[col]:
            plan.append([])
        elif by_limit:
            trial = _moved_limit(table, col, moved % REFITS)
            plan.append([trial] if trial else [])
            moved += trial is not None
        else:
            plan.append(_gaps(table, col, random))
    return plan


def _run(table: Imputations, trials: list[_Trial]) -> list[Floats]:
    """Refit, and return the draws of each trial's cells."""
    lo, hi = table.lo.copy(), table.hi.copy()
    for trial in trials:
        at = trial.rows, trial.col
        lo[at], hi[at] = -np.inf, np.inf
        if np.isfinite(trial.limit):
            (hi if trial.sign > 0 else lo)[at] = table.from_scale(
                trial.sign * trial.limit, trial.col
            )
    draws = table.to_scale(table.refit(lo, hi).draws)
    return [np.maximum(each.sign * draws[:, each.rows, each.col], each.floor) for each in trials]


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
    table: Imputations, trials: list[_Trial], drawn: list[Floats], level: float
) -> dict[str, Any]:
    """Score one column."""
    col, sign, floor = trials[0].col, trials[0].sign, trials[0].floor
    values = np.maximum(
        sign * table.to_scale((table.hi if sign > 0 else table.lo)[:, col], col), floor
    )
    truth = np.concatenate([values[trial.rows] for trial in trials])
    substitutes = np.concatenate([np.full(t.rows.sum(), max(t.substitute, floor)) for t in trials])
    scored = np.concatenate([table.measured[trial.rows, col] for trial in trials])
    scored &= truth > floor
    if scored.sum() < FEWEST_CELLS:
        return {"verdict": UNCHECKED}
    draws = np.hstack(drawn)
    deepest, shallowest = np.quantile(draws.mean(axis=1), USUAL_DEPTHS)
    is_usual = deepest <= truth.mean() <= shallowest
    truth, substitutes, draws = truth[scored], substitutes[scored], draws[:, scored]
    inside = _coverage(truth, draws, floor, level)
    unit = np.nanmean(table.scaled[:, :, col].std(axis=1))
    errors = (draws.mean(axis=0) - truth) / unit
    rmse, other = (np.sqrt(np.mean(x**2)) for x in (errors, (substitutes - truth) / unit))

    is_limit = np.isfinite(trials[0].limit)
    unlikely = bdtr(round(inside.sum()), len(inside), level) < SELDOM
    faults = {
        UNLIKE: is_limit and not is_usual,
        NARROW: unlikely and inside.mean() < level - SHORTFALL,
        NO_BETTER: rmse >= BETTER * other,
    }
    return {
        "check": "limit" if is_limit else "gaps",
        "cells": len(truth),
        "rmse": rmse,
        "substitution_rmse": other,
        "bias": sign * errors.mean(),
        "coverage": inside.mean(),
        "flagged": any(faults.values()),
        "verdict": "; ".join(fault for fault, found in faults.items() if found) or GOOD,
    }


def validate(
    model: Any, *, check: Literal["auto", "limit", "gaps"] = "auto", level: float = 0.9
) -> pd.DataFrame:
    """Hide measured cells, refit three times, and compare each column's estimates with the truth.

    The *limit* check moves a column's limit until it hides a third of the measured cells, and
    substitutes half of that limit, or a ceiling itself. Only cells that were measured are
    scored. The *gaps* check leaves out a tenth of the cells at a time, and substitutes their mean.

    Parameters
    ----------
    model : fitted BayesianImputer or BayesianMF
    check : {"auto", "limit", "gaps"}, default="auto"
        By default a column gets the limit check if it has more bounded cells than missing ones.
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
    if check not in ("auto", "limit", "gaps"):
        raise ValueError(f"check must be 'auto', 'limit' or 'gaps', not {check!r}")
    table = Imputations.of(model)
    plan = _plan(table, check)
    drawn: list[list[Floats]] = [[] for _ in plan]
    for refit in range(REFITS):
        if trials := [trial for column in plan for trial in column if trial.refit == refit]:
            for trial, draws in zip(trials, _run(table, trials), strict=True):
                drawn[trial.col].append(draws)
    blank = dict.fromkeys(("rmse", "substitution_rmse", "bias", "coverage"), np.nan)
    unchecked = {"check": "none", "cells": 0} | blank | {"flagged": False, "verdict": UNCHECKED}
    lines = [
        unchecked | (_judge(table, trials, draws, level) if trials else {})
        for trials, draws in zip(plan, drawn, strict=True)
    ]
    return pd.DataFrame(lines, table.columns)

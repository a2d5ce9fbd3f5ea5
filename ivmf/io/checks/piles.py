"""No unexplained pile: many values at their limit are non-detects, and other piles are named."""

from collections.abc import Sequence

import numpy as np

from ivmf._inputs.labels import first_few
from ivmf._runtime.advice import Advice
from ivmf._typing import Floats, Mask

UNDER_LIMIT = "under-limit"  # as a stand-in: any number at or under the limit that the file states
_LEAST_PILE = 3  # cells
_LARGE_SHARE = 0.1
_FILLERS = (1, 1 / 2, 0.5**0.5, 1 / 10, 0)  # what laboratories write, as shares of the limit
_MOST_ROWS = 2000  # that are looked at for a pile at the minimum


def at_their_limit(values: Floats, limits: Floats) -> Mask:
    """Which values are their own limit, or a usual share of it, if many are."""
    with np.errstate(all="ignore"):
        shares = values / limits
    n_under = np.count_nonzero(shares <= 1)
    for filler in _FILLERS if n_under >= _LEAST_PILE else ():
        pile = np.abs(shares - filler) <= (0.01 * filler if 0.7 < filler < 1 else 1e-9)
        if pile.sum() >= max(_LEAST_PILE, n_under / 2):
            return np.asarray(pile)
    return np.zeros(values.shape, bool)


def under_their_limit(count: int, place: str) -> list[Advice]:
    """Point out values under their limit. Many instruments print them, and they are readings."""
    what = f"{place}: the value is under the limit that the file states"
    what += f" (and {count - 1:,} more)" * (count > 1)
    remedy = "such values are read as measured, and {} reads them as non-detects"
    return [Advice(what, remedy, {"stand_in": [UNDER_LIMIT]})]


def unexplained(names: Sequence[object], lo: Floats, hi: Floats) -> list[Advice]:
    """Point out many zeros, and piles at an analyte's least value. Arrays are by analyte."""
    points = np.where(lo[:, :_MOST_ROWS] == hi[:, :_MOST_ROWS], lo[:, :_MOST_ROWS], np.nan)
    counts, least = np.isfinite(points).sum(1), np.fmin.reduce(points, 1)
    piled = (points == least[:, None]).sum(1)
    remarks, n_zeros = [], piled[least == 0].sum()
    beside_zeros = points[least == 0][points[least == 0] > 0]
    is_count = not (beside_zeros % 1).any() and not np.median([0, *beside_zeros[:1000]]) > 100
    if (zeros := n_zeros / max(counts.sum(), 1)) >= _LARGE_SHARE and n_zeros >= 5 and not is_count:
        remarks.append(
            Advice(
                f"{zeros:.0%} of the values are 0, and are read as measured, which on a log scale "
                "means under the least positive value",
                "pass {} if they are non-detects, or {} if they are blanks",
                {"stand_in": [0], "below": "min"},
                {"missing": [0]},
            )
        )
    # In a column of steps, such as grades or doubling dilutions, every value is a pile.
    is_large = (least > 0) & (piled >= np.maximum(5, 2 * _LARGE_SHARE * counts))
    large = np.flatnonzero(is_large).tolist()
    times = {k: np.unique(points[k, points[k] > least[k]], return_counts=True)[1] for k in large}
    if found := [names[k] for k in large if len(times[k]) > 4 and piled[k] > 3 * times[k].max()]:
        what = f"many values of {first_few(found)} are the least one, and are read as measured"
        remarks.append(Advice(what, "if that is a limit, pass it as {}", {"floor": ...}))
    if found := [names[k] for k in np.flatnonzero(least < 0).tolist() if _are_negated(points[k])]:
        what = f"the negative values of {first_few(found)} are read as measured"
        remarks.append(Advice(what, "if they are limits, pass {}", {"stand_in": ["negative"]}))
    return remarks


def _are_negated(values: Floats) -> bool:
    """Signed values crowd round 0. Negated limits are alike, and mirror the least measured ones."""
    limits, measured = -values[values < 0], values[values > 0]
    if min(len(limits), len(measured)) < _LEAST_PILE or not (measured % 1).any():
        return False
    return bool(limits.max() <= min(measured.min(), 2 * limits.min()))

"""Samples that differ in overall intensity, as by loading or dilution."""

from dataclasses import replace
from typing import Any

import numpy as np

from ivmf._runtime.advice import Advice
from ivmf._typing import Floats, Mask
from ivmf.analysis.regression.likelihood import Outcomes

FEWEST_COLUMNS = 10
_ROUNDS = 8


def normalised(outcomes: Outcomes, alike: Mask, basis: Floats) -> Outcomes:
    """Shift each sample, limits and all, by its median distance from the columns' means.

    Only the best-measured columns count, as a faint sample shows just the high values of the rest.
    Of those, only the half that the design explains least count, or real effects that mostly go one
    way would be taken for differences in intensity.
    """
    counts = np.where(alike, outcomes.two_sided.sum(axis=1), 0)
    if np.count_nonzero(counts) < FEWEST_COLUMNS:
        raise ValueError(
            Advice(
                f"samples can be normalised only by {FEWEST_COLUMNS} or more measured columns on "
                f"one scale, and the table has {np.count_nonzero(counts)}",
                "leave out {}",
                {"normalize": True},
            )
        )
    best = np.sort(counts[counts > 0])[::-1]
    used = counts >= best[max(FEWEST_COLUMNS, len(best) // 4) - 1]
    values = np.ma.array(outcomes.midpoints[used], mask=~outcomes.two_sided[used])
    offsets, steady = np.zeros(len(basis)), np.ones(len(values), bool)
    median: Any = np.ma.median
    for _ in range(_ROUNDS):
        shifted = values - offsets
        deviations = shifted - shifted.mean(axis=1, keepdims=True)
        offsets = offsets + median(deviations[steady], axis=0).filled(0)
        shifted = values - offsets
        effects = (shifted - shifted.mean(axis=1, keepdims=True)).filled(0) @ basis
        explained = np.sum(effects**2, axis=1)
        steady = explained <= np.median(explained)
    shift = np.outer(alike, offsets - offsets.mean())
    return replace(outcomes, lo=outcomes.lo - shift, hi=outcomes.hi - shift)

"""Whether `partial_fit` can go on from a fitted model, and that model in the new fit's terms."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from ivmf._typing import Floats
from ivmf.completion.choices import Choices
from ivmf.completion.choices.transform import Transform

# Held-out cells settle the rank, the penalty and the rest again once the cells are so many times
# as many. The time of all fits thus stays in proportion to that of the last.
MOST_GROWTH = 1.5


_Choices = TypeVar("_Choices", bound=Choices)


def with_reasons_of(choices: _Choices, earlier: dict[str, str]) -> _Choices:
    """Keep the reasons for what held-out cells settled in an earlier fit."""
    settled = earlier.keys() & {"rank", "noise", "calibration", "penalty"}
    return replace(
        choices, reasons=choices.reasons | {topic: earlier[topic] for topic in sorted(settled)}
    )


def have_like_scales(before: Transform, after: Transform) -> bool:
    """Say whether the earlier columns differ only in their centres and spreads."""
    earlier = slice(len(before.scales))
    is_alike = np.array_equal(before.scales, after.scales[earlier])
    return is_alike and np.array_equal(before.stepped[earlier], after.stepped[earlier])


def carry_over(
    p: Floats, q: Floats, shape: tuple[int, int], before: Transform, after: Transform
) -> tuple[Floats, Floats]:
    """Return factors for a matrix with more lines, whose columns have other centres and spreads.

    The factors end with an unseen line, which each further one starts as.
    """
    rows, cols = (np.minimum(np.arange(n), len(x) - 1) for n, x in zip(shape, (p, q), strict=True))
    centres, spreads = after.centre[: len(cols)], after.spread[: len(cols)]
    q = q[cols] * (before.spread[cols] / spreads)[:, None]
    q[:, -1] += (before.centre[cols] - centres) / spreads
    return p[rows], q

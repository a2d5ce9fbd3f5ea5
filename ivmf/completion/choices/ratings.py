"""A rating scale: the few even steps that all columns of a matrix share."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ivmf._runtime import communicator
from ivmf._typing import Floats
from ivmf.completion.choices.layout import are_even_steps
from ivmf.completion.data.cells import Cells


class RatingScale(NamedTuple):
    """The rising `steps`. An end is open if cells are censored there, as by a ceiling."""

    steps: Floats
    is_open: tuple[bool, bool]


def scale_ends(cells: Cells) -> tuple[float, float]:
    """Return the least and the greatest value that the cells allow."""
    top = communicator.current().max(cells.hi.max(initial=-np.inf))
    return cells.least(cells.lo), float(top)


def find_scale(cells: Cells) -> RatingScale | None:
    """Return the scale of cells whose layout is ratings, unless a rare value lies off it."""
    ends = [cells.lo] if cells.hi is cells.lo else [cells.lo, cells.hi]
    own = np.concatenate([pd.unique(end) for end in ends], dtype=float)
    values = np.unique(communicator.current().concatenate(own))
    used = values[np.isfinite(values)]
    if not are_even_steps(used):
        return None
    places = ((used - used[0]) / np.diff(used).min()).round().astype(int)
    steps = np.interp(np.arange(places[-1] + 1), places, used)  # with any that nobody used
    return RatingScale(steps, (bool(values[0] == -np.inf), bool(values[-1] == np.inf)))

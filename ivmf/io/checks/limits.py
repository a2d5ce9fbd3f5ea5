"""Limits fit the values: a limit lies at their edge, on the side that we chose."""

import numpy as np
import pandas as pd

from ivmf._typing import Floats, Integers, Mask

_FAR = 30  # times. Values may be somewhat under a limit, but a wrong unit puts them far under.


def _of_analyte(statistic: str, values: Floats, analyte: Integers, cells: Mask) -> Floats:
    """A statistic of the measured `values` of each of these `cells`' analytes."""
    known = np.isfinite(values) & np.isin(analyte, np.unique(analyte[cells]))
    found = pd.Series(values[known]).groupby(analyte[known]).agg(statistic)
    return np.asarray(found.reindex(analyte[cells]), float)


def are_ceilings(limits: Floats, values: Floats, analyte: Integers, cells: Mask) -> Mask:
    """Which of the `limits` of some `cells` are above every measured value of their analyte."""
    return np.asarray(limits >= _of_analyte("max", values, analyte, cells))


def all_at_the_top(numbers: Floats, values: Floats, analyte: Integers, cells: Mask) -> Mask:
    """Which flagged `numbers` are in an analyte where all are above its several measured values."""
    above = pd.Series(numbers > _of_analyte("max", values, analyte, cells))
    several = _of_analyte("nunique", values, analyte, cells) > 2
    return np.asarray(above.groupby(analyte[cells]).transform("all") & several)


def far_above_the_values(limits: Floats, values: Floats, analyte: Integers, cells: Mask) -> Mask:
    """Which lower `limits` are so high that nothing of their analyte could have been measured."""
    greatest = _of_analyte("max", np.where(values > 0, values, np.nan), analyte, cells)
    lowest = pd.Series(limits).groupby(analyte[cells]).transform("min").to_numpy()
    return np.asarray(lowest > _FAR * greatest)

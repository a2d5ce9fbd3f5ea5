"""Interval tables made by summarising long data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from ivmf.interval import IntervalArray

if TYPE_CHECKING:
    import pandas as pd


def ranges_by_group(
    rows: ArrayLike,
    groups: ArrayLike,
    values: ArrayLike,
    *,
    empty: Literal["missing", "zero"] = "missing",
) -> pd.DataFrame:
    """Tabulate the lowest and highest value of each row in each group, such as user by genre.

    Parameters
    ----------
    rows, groups : array-like of shape (n_values,)
        The labels of each value.
    values : array-like of shape (n_values,)
        NaNs are skipped.
    empty : {"missing", "zero"}, default "missing"
        What a row has in a group where it has no value. Li et al. use ``[0, 0]``.

    Returns
    -------
    DataFrame of intervals
        One row for each label in `rows` and one column for each group, both sorted.

    Examples
    --------
    >>> table = ranges_by_group(["ann", "ann", "bo"], ["drama"] * 3, [5, 2, 4])
    >>> table.loc["ann", "drama"]
    Interval(2.0, 5.0, closed='both')
    """
    import pandas as pd

    if empty not in ("missing", "zero"):
        raise ValueError(f"empty must be 'missing' or 'zero', got {empty!r}")
    # As arrays, the three are matched by position even if they are Series with other indexes.
    long = pd.DataFrame(
        {"row": np.asarray(rows), "group": np.asarray(groups), "value": np.asarray(values, float)}
    )
    for position in np.flatnonzero(long[["row", "group"]].isna().any(axis=1))[:1]:
        raise ValueError(f"value {position} has no row or no group label; label it or drop it")
    ends = long.groupby(["row", "group"])["value"].agg(["min", "max"]).unstack()
    if empty == "zero":
        ends = ends.fillna(0.0)
    lo, hi = ends["min"], ends["max"]
    return IntervalArray(lo.to_numpy(), hi.to_numpy()).to_frame(
        index=lo.index.rename(None), columns=lo.columns.rename(None)
    )

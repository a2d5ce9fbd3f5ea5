"""A table's column as a variable of a formula: numbers, or classes."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

_YEAR = pd.Timedelta(days=365.25)
_YEAR_FIRST = r"\d{4}[-/.]\d{1,2}(?:[-/.]\d{1,2}(?:[ T].*)?)?"
_YEAR_LAST = r"\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d{2})(?: .*)?"
_MONTH_NAMED = r"\d{1,2}[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4}"


def as_variable(column: "pd.Series[Any]", as_classes: bool = False) -> "pd.Series[Any]":
    """Return numbers or categories. Unless they are wanted `as_classes`, times become numbers.

    A date counts in years from the mean date, a duration in days, and a range as its midpoint.
    """
    if isinstance(column.dtype, pd.IntervalDtype):
        column = _midpoints(column)
    if not as_classes and (dates := read_dates(column)) is not None:
        return pd.Series((dates - dates.mean()) / _YEAR, dtype=float)
    if not as_classes and column.dtype.kind == "m":
        return pd.Series(column / pd.Timedelta(days=1), dtype=float)
    if column.dtype == object:
        column = column.infer_objects()
    if column.dtype.kind in "biuf":
        # Whole numbers stay so, for the sake of names such as C(year)[T.2021].
        numbers = pd.Series(column.to_numpy(float, na_value=np.nan))
        is_whole = ((numbers % 1 == 0) & (numbers.abs() < 2**53) | numbers.isna()).all()
        return numbers.astype("Int64").astype("category") if as_classes and is_whole else numbers
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    return column.astype(str).where(column.notna() & (column != "")).astype("category")


def _midpoints(column: "pd.Series[Any]") -> "pd.Series[Any]":
    cells = pd.arrays.IntervalArray(column)
    middles = pd.Series(cells.mid, dtype=float, name=column.name)
    if censored := int(np.isinf(middles).sum()):
        raise ValueError(
            f"{column.name!r} has {censored:,} censored cells, so it can be an outcome but cannot "
            "explain one: use analysis.correlation for that"
        )
    return middles


def is_dates(column: "pd.Series[Any]") -> bool:
    """Say whether a column holds dates, as such or as text."""
    return column.dtype.kind == "M" or _date_pattern(column) is not None


def _date_pattern(column: "pd.Series[Any]") -> str | None:
    if column.dtype.kind in "biufm" or not len(texts := _texts(column)):
        return None
    patterns = _YEAR_FIRST, _YEAR_LAST, _MONTH_NAMED
    return next((each for each in patterns if texts.str.fullmatch(each).mean() > 0.5), None)


def _texts(column: "pd.Series[Any]") -> "pd.Series[str]":
    """Return the distinct values as text, by value."""
    distinct = pd.Index(column.dropna().unique().tolist(), dtype=object)
    texts = pd.Series([str(each).strip() for each in distinct], distinct, dtype=object)
    return texts[texts != ""]


def read_dates(column: "pd.Series[Any]") -> "pd.Series[pd.Timestamp] | None":
    """Return a column of dates as such, or None if it holds something else."""
    if column.dtype.kind == "M":
        return pd.to_datetime(column, utc=True)
    if (pattern := _date_pattern(column)) is None:
        return None
    texts = _texts(column)

    def read(day_first: bool) -> "pd.Series[pd.Timestamp]":
        with warnings.catch_warnings(action="ignore"):
            return pd.to_datetime(
                texts, format="mixed", errors="coerce", utc=True, dayfirst=day_first
            )

    dates = read(day_first=False)
    if pattern == _YEAR_LAST:
        # pandas swaps the day and the month wherever it must, so each order is checked here.
        first = pd.to_numeric(texts.str.extract(r"^(\d+)")[0])
        others = read(day_first=True)
        fits = (
            (dates.dt.month == first)[dates.notna()].all(),
            (others.dt.day == first)[others.notna()].all(),
        )
        if (fits[0] == fits[1] and not dates.equals(others)) or not any(fits):
            raise ValueError(
                f"the dates in {column.name!r}, such as {texts.iloc[0]!r}, do not show whether the "
                "day or the month comes first: write them as 2021-03-01"
            )
        dates = dates if fits[0] else others
    if dates.isna().any():
        raise ValueError(
            f"{column.name!r} holds dates, but {texts[dates.isna()].iloc[0]!r} is none: correct it, "
            f"or write C({column.name}) in the formula to make each value a class"
        )
    return pd.Series(dates.reindex(column.astype(object)).array)

"""A table's column as a variable of a formula: numbers, or classes."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ivmf._inputs.roles import words_of
from ivmf._typing import Integers

_YEAR = pd.Timedelta(days=365.25)
_YEAR_FIRST = re.compile(r"\d{4}(?:-\d\d|[-/.]\d\d?[-/.]\d\d?(?:[ ,T].*)?)")
_YEAR_LAST = re.compile(r"\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)(?:[ ,].*)?")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d\d?:\d\d.*"
_MONTH_NAMED = re.compile(
    rf"(?:\d\d?[-/ ]?{_MONTH}[-/ ]?\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[ ,]+{_TIME})?", re.I
)
_DAY_AND_TIME = re.compile(rf"(?P<day>.*?)(?:[ ,]+(?P<time>{_TIME}))?$", re.DOTALL)
_YEARS = 1678, 2261  # that pandas holds at any resolution
_SPREADSHEET_DAYS = 10_000, 80_000  # from 1927 to 2119
_INSPECTED = 100
# Fewer times than this are the stages of an experiment, and no sample of occasions.
_FEWEST_TIMES, _MOST_PERIODS = 6, 12


def as_variable(column: "pd.Series[Any]", as_classes: bool = False) -> "pd.Series[Any]":
    """Return numbers or categories. Unless they are wanted `as_classes`, times become numbers.

    A date counts in years from the mean date, a duration in days, and a range as its midpoint.
    """
    column = _midpoints(column)
    if not as_classes and (dates := read_dates(column)) is not None:
        return pd.Series((dates - dates.mean()) / _YEAR, dtype=float)
    if not as_classes and column.dtype.kind == "m":
        return pd.Series(column.to_numpy("m8[us]") / np.timedelta64(1, "D"))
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
    """Replace any intervals, which pandas tells apart in quadratic time if they are points."""
    if not isinstance(column.dtype, pd.IntervalDtype):
        return column
    middles = pd.Series(pd.arrays.IntervalArray(column).mid, dtype=float, name=column.name)
    if censored := int(np.isinf(middles).sum()):
        raise ValueError(
            f"{column.name!r} has {censored:,} censored cells, so it can be an outcome but cannot "
            "explain one: use analysis.correlation for that"
        )
    return middles


def periods(column: "pd.Series[Any]") -> Integers | None:
    """Split dates or years into periods that each have as many of them, and return the rows'."""
    if (dates := read_dates(column := _midpoints(column))) is not None:
        column = dates.dt.floor("D")
    elif words_of(column.name)[-1:] not in (["year"], ["yr"]):
        return None
    ranks, times = pd.factorize(column, sort=True)
    return ranks * _MOST_PERIODS // len(times) if len(times) >= _FEWEST_TIMES else None


def is_dates(column: "pd.Series[Any]") -> bool:
    """Say whether a column is meant as dates, even if some of them cannot be read."""
    if column.dtype.kind in "biufmM":
        return read_dates(column) is not None
    return _notation(_texts(column)) is not None


def read_dates(column: "pd.Series[Any]") -> "pd.Series[pd.Timestamp] | None":
    """Return a column of dates as such, or None if it holds something else."""
    if isinstance(column.dtype, pd.IntervalDtype):
        return None
    if column.dtype.kind == "M":
        return pd.to_datetime(column, utc=True)
    if column.dtype.kind in "biufm":
        return _numbered_dates(column)
    texts = _texts(column)
    if len(texts) and all(map(str.isdecimal, texts)):
        return _numbered_dates(column.astype(object).map(texts.astype(float)))
    if (notation := _notation(texts)) is None:
        return None
    if notation == _YEAR_FIRST:
        dates: pd.Series[pd.Timestamp] | None = _parsed(texts)
    else:
        dates = _days_and_times(texts, _in_either_order if notation == _YEAR_LAST else _parsed)
    if dates is None:
        raise ValueError(
            f"the dates in {column.name!r}, such as {texts.iloc[0]!r}, do not show whether the day "
            "or the month comes first: write them as 2021-03-01"
        )
    if dates.isna().any():
        raise ValueError(
            f"{column.name!r} holds dates, but {texts[dates.isna()].iloc[0]!r} is none, or is "
            f"written unlike the rest: correct it, or write C({column.name}) in the formula to "
            "make each value a class"
        )
    return pd.Series(dates.reindex(column.astype(object)).array)


def _numbered_dates(column: "pd.Series[Any]") -> "pd.Series[pd.Timestamp] | None":
    """Read numbers that are named as dates: a spreadsheet's count of days, or as in 20210301."""
    if column.dtype.kind in "bm" or words_of(column.name)[-1:] != ["date"] or not column.count():
        return None
    numbers = pd.Series(column.to_numpy(float, na_value=np.nan))
    if numbers.dropna().between(*_SPREADSHEET_DAYS).all():
        return pd.to_datetime(numbers, unit="D", origin="1899-12-30", utc=True)
    dates = pd.to_datetime(numbers.map("{:.0f}".format), format="%Y%m%d", errors="coerce", utc=True)
    return dates if dates.count() == numbers.count() and numbers.min() > 1e7 else None


def _texts(column: "pd.Series[Any]") -> "pd.Series[str]":
    """Return the distinct values as text, by value."""
    distinct = pd.Index(column.dropna().unique().tolist(), dtype=object, tupleize_cols=False)
    texts = pd.Series([str(each).strip() for each in distinct], distinct, dtype=object)
    return texts[texts != ""]


def _notation(texts: "pd.Series[str]") -> re.Pattern[str] | None:
    """Return the way of writing dates that most of these texts have."""
    some = texts.iloc[:_INSPECTED].tolist()
    for notation in _YEAR_FIRST, _YEAR_LAST, _MONTH_NAMED:
        if 2 * sum(bool(notation.fullmatch(text)) for text in some) > len(some):
            return notation
    return None


def _parsed(texts: "pd.Series[str]", *, day_first: bool = False) -> "pd.Series[pd.Timestamp]":
    dates = pd.to_datetime(texts, format="mixed", errors="coerce", utc=True, dayfirst=day_first)
    return dates.where(dates.dt.year.between(*_YEARS))


def _days_and_times(
    texts: "pd.Series[str]", read_days: "Callable[[pd.Series[str]], pd.Series[Any] | None]"
) -> "pd.Series[pd.Timestamp] | None":
    """Read each day and each time once, since pandas is slow unless the year comes first."""
    parts = texts.str.extract(_DAY_AND_TIME)
    by_day, days = pd.factorize(parts["day"])
    by_time, times = pd.factorize(parts["time"].fillna("00:00"))
    if (dates := read_days(pd.Series(days, dtype=object))) is None:
        return None
    clocks = _parsed("1970-01-01 " + pd.Series(times, dtype=object)) - pd.Timestamp(0, tz="UTC")
    moments: pd.Series[pd.Timestamp] = dates.take(by_day) + clocks.array[by_time]
    return moments.set_axis(texts.index)


def _in_either_order(texts: "pd.Series[str]") -> "pd.Series[pd.Timestamp] | None":
    """Read dates such as 25/03/2021 in the order that more of them fit. The others are NaT."""
    first = pd.to_numeric(texts.str.extract(r"^(\d+)")[0])
    by_day, by_month = _parsed(texts, day_first=True), _parsed(texts)
    # pandas swaps the two wherever it must, so each order is checked.
    by_day = by_day.where(by_day.dt.day == first)
    by_month = by_month.where(by_month.dt.month == first)
    if by_day.count() == by_month.count() and not by_day.equals(by_month):
        return None
    return by_day if by_day.count() > by_month.count() else by_month

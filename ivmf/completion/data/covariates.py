"""Covariates as the terms of a regression."""

from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from ivmf._inputs.labels import first_few
from ivmf._inputs.roles import as_dates, role_of_labels
from ivmf._runtime.advice import Advice
from ivmf._runtime.warn import warn
from ivmf._typing import Floats, Integers

MOST_TERMS = 300
# A number counts as at most this many deviations from its centre, so no outlier tilts an effect.
FARTHEST = 4.0


def _numbers(column: "pd.Series[Any]") -> Floats | None:
    """Return a column of numbers, dates or ranges as floats with NaN if missing, or else None."""
    if isinstance(column.dtype, pd.IntervalDtype):
        column = pd.Series(cast("pd.arrays.IntervalArray", column.array).mid)
    if (dates := as_dates(column)) is not None:
        column = dates
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz)
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind not in "iuf":
        return None
    values: Floats = column.to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def _names(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Return classes as text, empty if missing. A code stays the same when a NaN makes it 1.0."""
    return column.astype(str).str.removesuffix(".0").where(column.notna().to_numpy(), "")


def warn_of_gaps(covariates: pd.DataFrame | None) -> None:
    """Say which covariates have missing values, since a completed table then still has those."""
    if covariates is None or not (counts := covariates.isna().sum()).any():
        return
    gappy = [f"{count:,} in {label!r}" for label, count in counts.items() if count]
    what = (
        f"covariates are not filled in, so their missing values stay ({first_few(gappy, show=str)})"
    )
    if any(column.hasnans and column.dtype.kind in "iuf" for _, column in covariates.items()):
        remedy = "to fill one that holds numbers, name it with the others to fill in {}"
        what = Advice(what, remedy, {"measurements": ...})
    warn(what)


def _folded(name: str) -> str:
    return "".join(name.casefold().split())


@dataclass(frozen=True)
class Covariate:
    """A number, which has a slope, or a class, in which each of the `levels` has an effect.

    A missing number is at the centre. The level "" gives any missing value an effect as well.
    """

    label: Any
    levels: list[str]
    centre: float | None = None
    spread: float = 1.0

    @classmethod
    def of(cls, column: "pd.Series[Any]") -> Self:
        """Learn a column's levels, or its centre and spread."""
        # Dates in text are classes if they are few, as the rounds of a survey are.
        is_few = role_of_labels(column.nunique(), column.count()) == "covariate"
        values = None if is_few and as_dates(column) is not None else _numbers(column)
        if values is None:
            levels = sorted(set(_names(column)))
            return cls(column.name, levels if len(levels) > 1 else [])
        known = values[~np.isnan(values)]
        if not len(known) or not np.ptp(known):
            return cls(column.name, [])
        inner = np.clip(known, *np.quantile(known, [0.05, 0.95]))
        levels = [""] if len(known) < len(values) else []
        return cls(column.name, levels, float(inner.mean()), float(inner.std() or known.std()))

    @property
    def size(self) -> int:
        """The number of terms."""
        return len(self.levels) + (self.centre is not None)

    def _codes(self, column: "pd.Series[Any]") -> Integers:
        """Return each row's level, or -1. A class may differ from its level in case and spaces."""
        levels, (codes, names) = pd.Index(self.levels, dtype=object), pd.factorize(_names(column))
        found = levels.get_indexer(names)
        for at in np.flatnonzero(found < 0).tolist():
            alike = [k for k, level in enumerate(levels) if _folded(level) == _folded(names[at])]
            found[at] = alike[0] if len(alike) == 1 else -1
        if len(new := names[(found < 0) & (names != "")]):
            warn(
                f"the covariate {self.label!r} has classes that the fit had not "
                f"({first_few(new.tolist())}), so they get no effect: check their spelling"
            )
        return np.asarray(found[codes])

    def terms(self, column: "pd.Series[Any]") -> Floats:
        """Return the terms for each row. A level that was never seen has no effect."""
        if self.centre is None:
            codes = self._codes(column)
            indicators: Floats = np.equal.outer(codes, np.arange(self.size)).astype(float)
            return indicators
        values = _numbers(column) if column.notna().any() else np.full(len(column), np.nan)
        if values is None:
            raise ValueError(f"the covariate {self.label!r} held numbers in the fit: give numbers")
        slope = np.clip(np.nan_to_num((values - self.centre) / self.spread), -FARTHEST, FARTHEST)
        return np.column_stack([slope, *[np.isnan(values)] * len(self.levels)])


@dataclass(frozen=True)
class Design:
    """The covariates that vary."""

    covariates: list[Covariate]

    @classmethod
    def of(cls, frame: pd.DataFrame | None) -> Self:
        """Learn the covariates of the fitted rows."""
        found = [] if frame is None else [Covariate.of(column) for _, column in frame.items()]
        design = cls([covariate for covariate in found if covariate.size])
        if design.size > MOST_TERMS:
            largest = max(found, key=lambda covariate: covariate.size)
            raise ValueError(
                f"the covariates have {design.size:,} classes and slopes, and the limit is "
                f"{MOST_TERMS}: leave out {largest.label!r}, which has {largest.size:,}"
            )
        return design

    @property
    def size(self) -> int:
        """The number of terms."""
        return sum(covariate.size for covariate in self.covariates)

    @property
    def groups(self) -> Integers:
        """The covariate that each term comes from."""
        sizes = np.array([covariate.size for covariate in self.covariates], int)
        return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)

    def terms(self, frame: pd.DataFrame | None, n_rows: int) -> Floats:
        """Return the terms of some rows. A covariate that `frame` lacks is all missing."""
        missing = pd.Series(np.full(n_rows, np.nan))
        parts = [
            each.terms(missing if frame is None or each.label not in frame else frame[each.label])
            for each in self.covariates
        ]
        return np.ascontiguousarray(np.column_stack([np.empty((n_rows, 0)), *parts]))

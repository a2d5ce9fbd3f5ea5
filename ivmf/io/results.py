"""A table of samples by analytes as it was read, whatever the file's layout."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd

from ivmf._inputs.roles import Role, named_for
from ivmf._typing import Floats
from ivmf.interval import as_matrix
from ivmf.io.labels import positions
from ivmf.io.options import listed
from ivmf.io.report import Report
from ivmf.io.rewriting import Original
from ivmf.io.writing import Fields, fields_of

ROLE_OPTIONS = dict(zip(("measurements", "covariates", "ignore"), get_args(Role), strict=True))


class Column(NamedTuple):
    """A column of the table."""

    name: Any
    role: Role
    cells: Any


def interval_columns(lo: Floats, hi: Floats) -> list[Any]:
    """Return pandas' intervals for each row of the ends, in which NaN is missing."""
    # One array is checked and then cut, since pandas takes far longer to check many short ones.
    whole, n = pd.arrays.IntervalArray.from_arrays(lo.ravel(), hi.ravel(), "both"), lo.shape[1]
    return [whole[start : start + n] for start in range(0, lo.size, n)]


def with_nans(lo: Floats, hi: Floats) -> None:
    """Give missing cells NaN for both ends, in place."""
    for k in np.flatnonzero(hi.max(1) == np.inf):
        absent = (lo[k] == -np.inf) & (hi[k] == np.inf)
        lo[k, absent] = hi[k, absent] = np.nan


def analyte_columns(names: Sequence[Any], lo: Floats, hi: Floats) -> list[Column]:
    """Return a column for each analyte. One with no value at all is only carried along."""
    with_nans(lo, hi)
    roles: list[Any] = np.where(np.isnan(lo).all(1), "ignored", "measurement").tolist()
    return list(map(Column, names, roles, interval_columns(lo, hi)))


def declared(columns: list[Column], keys: Mapping[str, Any]) -> list[Column]:
    """Give columns the roles that options name. With `measurements`, no other column is one."""
    names, roles = [each.name for each in columns], dict[int, Role]()
    if keys.get("measurements"):
        roles = {at: "ignored" for at, each in enumerate(columns) if each.role == "measurement"}
    for option, role in ROLE_OPTIONS.items():
        roles |= dict.fromkeys(positions(listed(keys.get(option)), names, option), role)
    return [each._replace(role=roles.get(at, each.role)) for at, each in enumerate(columns)]


def frame_of(columns: Iterable[Column], index: Any, units: Mapping[Any, str]) -> pd.DataFrame:
    """Make the DataFrame, with what the models have to know in its ``attrs``."""
    columns = list(columns)
    frame = pd.DataFrame({name: cells for name, _, cells in columns}, index=index, copy=False)
    # A model that goes by names has to be told that a column named depth was measured after all.
    roles = {
        name: role for name, role, _ in columns if role != "measurement" or named_for(str(name))
    }
    frame.attrs["roles"] = roles
    if units := {
        name: units[name] for name, role, _ in columns if name in units and role == "measurement"
    }:
        frame.attrs["units"] = units
    return frame


@dataclass(frozen=True)
class Table:
    """The whole `frame`, what was understood, and the means to write results as its author would.

    Results take the layout of the `original` file, if there is one such.
    """

    frame: pd.DataFrame
    report: Report
    decimal: str
    sep: str
    original: Original | None = None

    @property
    def measurements(self) -> list[Any]:
        """The names of the analytes."""
        roles = self.frame.attrs["roles"]
        return [
            name
            for name in self.frame.columns.tolist()
            if roles.get(name, "measurement") == "measurement"
        ]

    @property
    def empty_columns(self) -> list[Any]:
        """The names of the columns of numbers that have none."""
        others = self.frame[[name for name in self.report.set_aside if name in self.frame]]
        return [
            name
            for name, cells in others.items()
            if isinstance(cells.dtype, pd.IntervalDtype) and cells.isna().all()
        ]

    def _values(self, values: Any) -> Floats:
        if isinstance(values, pd.DataFrame) and values.shape[1] > len(self.measurements):
            values = values[self.measurements]
        return np.asarray(values, np.float64)

    def _with(self, values: Floats) -> Fields:
        numbers = pd.DataFrame(values, self.frame.index, self.measurements)
        others = self.frame.drop(columns=self.measurements)
        return fields_of(
            pd.concat([others, numbers], axis=1)[self.frame.columns], self.sep, self.decimal
        )

    def _is_estimate(self, values: Floats) -> Any:
        cells = as_matrix(self.frame[self.measurements])
        return ~np.isnan(values) & ((values != cells.lo) | (values != cells.hi))

    def filled(self, values: Any) -> Fields:
        """The table with `values` for its measurements. Measured cells keep their digits."""
        values = self._values(values)
        if self.original is None:
            return self._with(values)
        return self.original.filled(values, self._is_estimate(values))

    def estimated(self, values: Any) -> Fields:
        """The table with 1 where `values` holds an estimate, and 0 in the other measurements."""
        is_estimate = self._is_estimate(self._values(values))
        if self.original is None:
            return self._with(is_estimate.astype(float))
        return self.original.marked(is_estimate)

    def beside(self, results: pd.DataFrame) -> Fields:
        """Results for each sample, between its label and its other columns."""
        others = self.frame.drop(columns=self.measurements)
        whole = pd.concat([results.set_axis(self.frame.index), others], axis=1)
        return fields_of(whole, self.sep, self.decimal)

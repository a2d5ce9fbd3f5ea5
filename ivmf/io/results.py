"""A table of samples by analytes as it was read, whatever the file's layout."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, starmap
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ivmf._inputs.roles import Role, named_for
from ivmf._typing import Floats, Integers
from ivmf.interval import as_matrix
from ivmf.io.checks import piles
from ivmf.io.errors import refusal
from ivmf.io.fields.grid import in_threads
from ivmf.io.labels import positions
from ivmf.io.options import ROLE_OPTIONS, Options, listed
from ivmf.io.report import Report
from ivmf.io.rewriting import Original
from ivmf.io.writing import Fields, Style, fields_of

_CELLS_AT_A_TIME = 1 << 16


class Column(NamedTuple):
    """A column of the table."""

    name: Any
    role: Role
    cells: Any


def interval_columns(lo: Floats, hi: Floats) -> list[Any]:
    """Return pandas' intervals for each row of the ends, in which NaN is missing."""
    n, step = lo.shape[1], max(1, _CELLS_AT_A_TIME // lo.shape[1])

    def columns(rows: slice) -> list[Any]:
        # One array is checked and then cut, since pandas takes far longer to check many.
        whole = pd.arrays.IntervalArray.from_arrays(lo[rows].ravel(), hi[rows].ravel(), "both")
        return [whole[start : start + n] for start in range(0, len(whole), n)]

    jobs = [(slice(start, start + step),) for start in range(0, len(lo), step)]
    return list(chain(*(in_threads(columns, jobs) if step < 10 else starmap(columns, jobs))))


def with_nans(lo: Floats, hi: Floats) -> None:
    """Give missing cells NaN for both ends, in place."""
    if hi.max() == np.inf:
        absent = (lo == -np.inf) & (hi == np.inf)
        np.copyto(lo, np.nan, where=absent)
        np.copyto(hi, np.nan, where=absent)


def analyte_columns(names: Sequence[Any], lo: Floats, hi: Floats) -> list[Column]:
    """Return a column for each analyte. One with no value at all is only carried along."""
    with_nans(lo, hi)
    roles: list[Any] = np.where(np.isnan(lo).all(1), "ignored", "measurement").tolist()
    return list(map(Column, names, roles, interval_columns(lo, hi)))


def declared(columns: list[Column], options: Options) -> list[Column]:
    """Give columns the roles that options name. With `measurements`, no other column is one."""
    names, roles = [each.name for each in columns], dict[int, Role]()
    if options.measurements:
        roles = {at: "ignored" for at, each in enumerate(columns) if each.role == "measurement"}
    for option, role in ROLE_OPTIONS.items():
        roles |= dict.fromkeys(positions(listed(getattr(options, option)), names, option), role)
    for at, role in roles.items():
        if role == "measurement" and not isinstance(columns[at].cells, pd.arrays.IntervalArray):
            roles[at] = columns[at].role  # A run or a pattern may take in text.
    return [each._replace(role=roles.get(at, each.role)) for at, each in enumerate(columns)]


def measured_rows(columns: Sequence[Column], n_analytes: int) -> Integers:
    """Which of the analytes, which are the last of the `columns`, are measurements."""
    fitted = np.flatnonzero([each.role == "measurement" for each in columns[-n_analytes:]])
    if not len(fitted):
        raise refusal(
            "no analyte has a value",
            "name the columns that hold them with {} or {}",
            {"measurements": ...},
            {"value": ...},
        )
    return fitted


def table_of(
    columns: Sequence[Column], index: Any, lo: Floats, hi: Floats, notes: Report, style: Style
) -> Table:
    """Make the table, and complete the `notes` on it. `lo` and `hi` are its measurements'."""
    roles = {name: role for name, role, _ in columns}
    analytes = [name for name in roles if roles[name] == "measurement"]
    units = {name: notes.units[name] for name in analytes if name in notes.units}

    frame = pd.DataFrame({name: cells for name, _, cells in columns}, index=index, copy=False)
    # A model that goes by names has to be told that a column named depth was measured after all.
    told = (name for name in roles if roles[name] != "measurement" or named_for(str(name)))
    frame.attrs = {"roles": {name: roles[name] for name in told}} | (
        {"units": units} if units else {}
    )
    others = [name for name in roles if roles[name] != "measurement"]
    report = Report.of(
        lo.shape[::-1],
        lo,
        hi,
        roles=notes.roles,
        set_aside=list(dict.fromkeys([*others, *notes.set_aside])),
        skipped=notes.skipped,
        repeats=notes.repeats,
        columns={**notes.columns, **roles},
        layout=notes.layout,
        units=units,
        remarks=[*notes.remarks, *piles.unexplained(analytes, lo, hi)],
    )
    return Table(frame, report, style)


@dataclass(frozen=True)
class Table:
    """The whole `frame`, what was understood, and the means to write results as its author would.

    Results take the layout of the `original` file, if there is one such.
    """

    frame: pd.DataFrame
    report: Report
    style: Style
    original: Original | None = None

    @cached_property
    def measurements(self) -> list[Any]:
        """The names of the analytes."""
        return [name for name, role in self.report.columns.items() if role == "measurement"]

    @property
    def empty_columns(self) -> list[Any]:
        """The names of the columns of numbers that have none."""
        numbers = self.frame.drop(columns=self.measurements).select_dtypes(
            pd.IntervalDtype(float, "both")
        )
        return [name for name, cells in numbers.items() if cells.isna().all()]

    def _values(self, values: Any) -> Floats:
        if isinstance(values, pd.DataFrame) and values.shape[1] > len(self.measurements):
            values = values[self.measurements]
        return np.asarray(values, np.float64)

    def _with(self, values: Floats) -> Fields:
        numbers = pd.DataFrame(values, self.frame.index, self.measurements)
        others = self.frame.drop(columns=self.measurements)
        return fields_of(pd.concat([others, numbers], axis=1)[self.frame.columns], self.style)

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
        return fields_of(whole, self.style)

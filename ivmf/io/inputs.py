"""From a file of any kind to a matrix: a table, a long file or an array."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ivmf._runtime import communicator
from ivmf.interval import IntervalArray
from ivmf.io.arrays import is_array_file, read_array
from ivmf.io.fields.grid import Grid
from ivmf.io.files import expand
from ivmf.io.long import Lines
from ivmf.io.options import Options, listed
from ivmf.io.pivot import tabulate
from ivmf.io.reading import read_file
from ivmf.io.remedies import settling
from ivmf.io.report import Report
from ivmf.io.results import Table
from ivmf.io.roles.fields import ROLES
from ivmf.io.roles.looks_long import refuse_if_long
from ivmf.io.source import Source
from ivmf.io.writing import Fields, Style, fields_of
from ivmf.observations import Observations

_OF_ARRAYS = ("variable", *ROLES, "duplicates")
_OF_SAMPLES = ("measurements", "covariates", "text", "samples")


@dataclass(frozen=True)
class Input:
    """The `cells` of the measurements, what was understood, and any `table` that they are in.

    Under MPI the `cells` are this rank's. If they were read in `parts`, each has its digest there.
    """

    cells: pd.DataFrame | IntervalArray | Observations
    report: Report
    table: Table | None = None
    parts: dict[str, str | None] | None = None
    row_name: str | None = None  # of a long file's row ids
    style: Style = field(default_factory=Style)  # likewise of its text

    @property
    def whole(self) -> pd.DataFrame | IntervalArray | Observations:
        """The cells with the table's other columns, and the roles of all."""
        return self.cells if self.table is None else self.table.frame

    @property
    def columns(self) -> pd.Index:
        """The measurements' labels, or their positions."""
        if isinstance(self.cells, pd.DataFrame):
            return self.cells.columns
        labels = getattr(self.cells, "col_labels", None)
        return pd.RangeIndex(self.report.shape[1]) if labels is None else pd.Index(labels)

    def filled(self, values: Any) -> pd.DataFrame | Fields:
        """A value for every cell, laid out as the input was or, for a long file, as a table."""
        if self.table is not None:
            return self.table.filled(values)
        labels = getattr(self.cells, "row_labels", None)
        index = None if labels is None else pd.Index(labels, name=self.row_name)
        frame = pd.DataFrame(np.asarray(values), index, self.columns, copy=False)
        return frame if self.style == Style() else fields_of(frame, self.style)

    def estimated(self, values: Any) -> pd.DataFrame | Fields:
        """Likewise, which of those values are estimates."""
        if self.table is not None:
            return self.table.estimated(values)
        values, cells = np.asarray(values), self.cells
        marks = ~np.isnan(values)
        if isinstance(cells, Observations):
            at = cells.row_positions, cells.col_positions
            same = (cells.lo == values[at]) & (cells.hi == values[at])
            marks[at[0][same], at[1][same]] = False
        elif isinstance(cells, IntervalArray):
            marks &= (cells.lo != values) | (cells.hi != values)
        return self.filled(marks.astype(np.float32))

    def beside(self, results: pd.DataFrame) -> pd.DataFrame | Fields:
        """Results for each row, with the table's labels and other columns."""
        return results if self.table is None else self.table.beside(results)


def read_to_decompose(options: Options) -> Input:
    """Read a matrix in which a long file is a table. Only a sparse file gives `Observations`."""
    return read_any(options, "table")


def read_any(options: Options, form: str = "suited") -> Input:
    """Read a matrix. A long file is never taken for a table of ids and values.

    It becomes a table if the `form` is "table", or "suited" and it is a laboratory's.
    """
    return settling(partial(_read, form=form), options)


def _read(options: Options, form: str) -> Input:
    if is_array_file(expand(options.path)[0]):
        return _read_array(options, ask_if_long=form != "table")
    found = read_file(options, ask_if_long=form != "table")
    if isinstance(found, Lines):
        is_wanted = options.given(_OF_SAMPLES) or (form == "suited" and found.is_laboratory)
        if form != "table" and not is_wanted:
            return Input(found.cells, found.report, row_name=found.row_name, style=found.style)
        found = tabulate(found)
    return Input(found.frame[found.measurements], found.report, found)


def _read_array(options: Options, *, ask_if_long: bool) -> Input:
    options.refuse(
        vars(options).keys() - {"path", "layout", "expected", "proposed", *_OF_ARRAYS},
        "an array file",
    )
    settings = {name: listed(getattr(options, name))[-1] for name in options.given(_OF_ARRAYS)}
    if options.layout == "transposed":
        options.refuse(["layout"], "an array file")
    settings["long"] = options.layout == "long" or bool(options.given(ROLES))
    (path,), shard, reports = expand(options.path), communicator.current().size > 1, list[Report]()
    cells = read_array(path, **settings, shard=shard, report=reports.append)
    if isinstance(cells, Observations):
        roles = reports[0].roles or ["absent entries as missing"]
        return Input(cells, replace(reports[0], roles=roles))
    if ask_if_long and not options.layout and cells.shape[1] <= 6 and len(top := cells[: 10**5].lo):
        grid = Grid([pa.array(column) for column in top.T], np.arange(len(top)))
        refuse_if_long(Source(None, grid, options))
    return Input(cells, reports[0])

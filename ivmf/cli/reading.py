"""The first step of a fitting command: from a file of any kind to a matrix."""

import inspect
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ivmf._runtime.memory import require_memory
from ivmf.cli.options import given
from ivmf.interval import IntervalArray, as_matrix
from ivmf.io.arrays import is_array_file, read_array
from ivmf.io.labels import is_id_name
from ivmf.io.long import _has_role, read_observations
from ivmf.io.report import Report
from ivmf.io.source import open_source
from ivmf.io.tables import read_table
from ivmf.observations import Observations

_ROLES = ("row", "col", "value")
_LAYOUT = ("header", "sep", "encoding", "sheet")
_READER_OPTIONS = (
    *("index_col", "text", "missing", "stand_in", "below", "above", "decimal", "thousands"),
    *("variable", "duplicates", *_LAYOUT, *_ROLES),
)
# Beside its ids and values, a long file without a header may have this many columns of numbers.
_MOST_EXTRA_COLUMNS = 3


@dataclass(frozen=True)
class Input:
    """The `cells` to fit, what was understood of them, and any `table` that they are a part of.

    Under MPI the `cells` are this rank's. If they were read in `parts`, each has its digest there.
    """

    cells: pd.DataFrame | IntervalArray | Observations
    report: Report
    table: pd.DataFrame | None = None
    parts: dict[str, str | None] | None = None

    @property
    def columns(self) -> pd.Index:
        """The columns' labels, or their positions."""
        if isinstance(self.cells, pd.DataFrame):
            return self.cells.columns
        labels = getattr(self.cells, "col_labels", None)
        return pd.RangeIndex(self.report.shape[1]) if labels is None else pd.Index(labels)

    @property
    def text(self) -> pd.DataFrame:
        """The table's other columns."""
        return pd.DataFrame() if self.table is None else self.table[list(self.report.set_aside)]

    def by_row(self, frame: pd.DataFrame, *, text_in_place: bool = False) -> pd.DataFrame:
        """Give a result the row labels, and the text columns: last, or where the table had them."""
        if self.table is None:
            return frame
        frame = frame.set_axis(self.table.index)
        names: list[Any] = self.table.columns.tolist()
        for name, column in self.text.items():
            at = names.index(name) if text_in_place else frame.shape[1]
            frame.insert(at, name, column.to_numpy(), allow_duplicates=True)
        return frame


def call_reader(reader: Callable[..., Any], what: str, options: Namespace, **more: Any) -> Any:
    """Call `reader` on the input with the options that were given, all of which it must take."""
    settings = given(options, _READER_OPTIONS, inspect.signature(reader).parameters, what)
    return reader(options.input, **settings, **more)


def _read(options: Namespace, *, long: bool) -> Input:
    reports: list[Report] = []
    if is_array_file(options.input):
        how = {"long": long, "shard": options.mpi, "report": reports.append}
        cells = call_reader(read_array, "an array file", options, **how)
    elif long:
        cells = call_reader(read_observations, "a long file", options, report=reports.append)
    else:
        table = call_reader(read_table, "a table", options, report=reports.append)
        return Input(table.drop(columns=reports[0].set_aside), reports[0], table)
    return Input(cells, reports[0])


def read_dense(options: Namespace) -> Input:
    """Read a matrix to decompose. That needs every cell, so a sparse one's gaps are its zeros."""
    data = _read(options, long=False)
    if not isinstance(sparse := data.cells, Observations):
        return data
    n, m = sparse.matrix_shape
    what = f"making the sparse {n:,} x {m:,} matrix dense"
    require_memory(8 * n * m, what, "if its absent entries are missing, use `ivmf complete`")
    values = np.zeros((n, m))
    values[sparse.row_positions, sparse.col_positions] = np.where(
        sparse.lo == sparse.hi, sparse.lo, np.nan
    )
    cells, roles = IntervalArray(values), ["absent entries as zeros"]
    return Input(
        cells, Report.of((n, m), cells.lo, cells.hi, roles=roles, repeats=data.report.repeats)
    )


def read_incomplete(options: Namespace) -> Input:
    """Read a matrix to complete. A long file is never taken for a table of ids and values."""
    if options.long is not None:
        return _read(options, long=options.long)
    if any(getattr(options, role) is not None for role in _ROLES):
        return _read(options, long=True)
    if not is_array_file(options.input) and (options.duplicates or _header_names_roles(options)):
        return _read(options, long=True)
    data = _read(options, long=False)
    if _starts_with_pairs(data):
        raise ValueError(
            f"{options.input}: the first two columns look like row and column ids; pass --long if "
            "each line is one cell, or --table if each line is one row of the matrix"
        )
    if isinstance(data.cells, Observations):
        return replace(data, report=replace(data.report, roles=["absent entries as missing"]))
    return data


def _header_names_roles(options: Namespace) -> bool:
    """Whether the file has columns named like user, item and rating."""
    if not Path(options.input).is_file():  # A pipe can be read only once.
        return False
    layout = {name: value for name in _LAYOUT if (value := getattr(options, name)) is not None}
    try:
        names = open_source(options.input, long=True, **layout).names or ()
    except ValueError:  # The table reader will say what is wrong.
        return False
    return all(any(_has_role(name, role) for name in names) for role in _ROLES)


def _starts_with_pairs(data: Input) -> bool:
    """Whether two columns of ids come first, each with repeats but nearly no pair repeated."""
    if isinstance(data.cells, Observations) or data.report.shape[1] > 3 + _MOST_EXTRA_COLUMNS:
        return False
    table = as_matrix(data.cells)[: 10**5].to_frame() if data.table is None else data.table
    headed = data.table is not None and "no header" not in data.report.roles
    if any(role.startswith("row labels") for role in data.report.roles):
        table = table.reset_index(allow_duplicates=True)
    is_number = [isinstance(dtype, pd.IntervalDtype) for dtype in table.dtypes]
    if not 1 <= sum(is_number[2:]) <= (1 if headed else 1 + _MOST_EXTRA_COLUMNS):
        return False
    ids = {}
    for at, (name, column) in enumerate(table.iloc[:, :2].items()):
        ids[at] = column.to_numpy() if not is_number[at] else as_matrix(column.to_frame()).mid[:, 0]
        if is_number[at] and (
            (headed and not is_id_name(name)) or (ids[at] != ids[at].round()).any()
        ):
            return False
    pairs = pd.DataFrame(ids)
    return bool(pairs.nunique().max() <= 2 / 3 * len(pairs) and pairs.duplicated().mean() < 0.02)

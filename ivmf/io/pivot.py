"""From the lines of a long file to a table of samples by analytes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ivmf._inputs.roles import as_dates
from ivmf._runtime.memory import require_memory
from ivmf._typing import Floats, Integers
from ivmf.io.cells.block import as_slice
from ivmf.io.errors import refusal
from ivmf.io.labels import distinct_names, is_known
from ivmf.io.long import Lines
from ivmf.io.names import OF_THE_LABORATORY
from ivmf.io.options import listed
from ivmf.io.results import Column, Table, analyte_columns, declared, measured_rows, table_of
from ivmf.io.samples import covariate
from ivmf.observations import Observations


def tabulate(lines: Lines) -> Table:
    """Make the table, in the file's order. Each replicate gets a row, under its sample's label."""
    cells, source = lines.cells, lines.file.source
    samples, analytes, lo, hi = _spread(cells)
    labels, about = np.asarray(cells.col_labels)[analytes].tolist(), _covariates(lines, samples)
    names = distinct_names([*map(str, labels), *(str(each.name) for each in about)])[len(labels) :]
    about = [each._replace(name=name) for each, name in zip(about, names, strict=True)]
    _require_of_samples(lines, [*names, *labels])
    options = source.options
    ignored = [key for key in listed(options.ignore) if not is_known(key, source.names)]
    columns = declared(about + analyte_columns(labels, lo, hi), replace(options, ignore=ignored))
    index = pd.Index(np.asarray(cells.row_labels)[samples].tolist(), name=lines.row_name)
    fitted = measured_rows(columns, len(labels))
    table = table_of(
        columns, index, lo[as_slice(fitted)], hi[as_slice(fitted)], lines.report, lines.style
    )
    n_samples, n_analytes = cells.matrix_shape[0], table.report.shape[1]
    return replace(table, report=replace(table.report, shape=(n_samples, n_analytes)))


def _in_order(positions: Integers, size: int) -> tuple[Integers, Integers]:
    """Number the positions as they first occur, and return those."""
    first = np.empty(size, np.int32)
    first[positions[::-1]] = np.arange(len(positions), dtype=np.int32)[::-1]
    order = np.argsort(first)
    return np.argsort(order).astype(np.int32)[positions], order


def _spread(cells: Observations) -> tuple[Integers, Integers, Floats, Floats]:
    """Return each row's sample, each column's analyte, and the ends by analyte."""
    rows, samples = _in_order(cells.row_positions, cells.matrix_shape[0])
    cols, analytes = _in_order(cells.col_positions, cells.matrix_shape[1])
    lower, upper, m = cells.lo, cells.hi, len(analytes)
    if cells.n_duplicates:
        known = np.isfinite(lower) | np.isfinite(upper)
        rows, cols, lower, upper = rows[known], cols[known], lower[known], upper[known]
        replicate = pd.Series(rows).groupby(rows * np.int64(m) + cols).cumcount().to_numpy()
        sizes = np.ones(len(samples), np.int64)
        np.maximum.at(sizes, rows, replicate + 1)
        samples, rows = np.repeat(samples, sizes), (np.cumsum(sizes) - sizes)[rows] + replicate
    what = f"a table of {len(samples):,} rows and {m:,} columns"
    require_memory(
        40 * len(samples) * m,
        what,
        "read sparse data with read_observations, or give `ivmf decompose` --sparse",
    )
    lo, hi = np.full((m, len(samples)), -np.inf), np.full((m, len(samples)), np.inf)
    places = cols * np.int64(len(samples)) + rows
    lo.ravel()[places], hi.ravel()[places] = lower, upper
    return samples, analytes, lo, hi


def _covariates(lines: Lines, samples: Integers) -> list[Column]:
    """The columns that are the same on all lines of a sample, for the rows of these `samples`."""
    file, source, (row, col, _) = lines.file, lines.file.source, lines.plan
    asked = listed(source.options.covariates)
    ids = [f for f in row if row[1:] or any(is_known(key, [f.name]) for key in asked)]
    others = [f for f in lines.unread if f.name != "" and file.follows(f, row)]
    others = [f for f in others if file.count(f) == 1 or not file.follows(f, col)]
    if not ids + others:
        return []
    line_of = np.empty(lines.cells.matrix_shape[0], np.int64)
    line_of[lines.samples] = np.arange(len(lines.samples))
    about = replace(source, grid=source.grid.take(line_of[samples]))

    columns, groupings = [], set()
    for field in ids + others:
        is_wanted = field in ids or field.lo in source.added
        role, values = covariate(about, field.lo, "covariate" if is_wanted else "ignored")
        if field in ids and (dates := as_dates(pd.Series(values))) is not None:
            role = "covariate" if dates.nunique() > 1 else role
        grouping = pd.Series(values).factorize()[0].tobytes()
        if not is_wanted and (grouping in groupings or field.says(OF_THE_LABORATORY)):
            role = "ignored"
        if role == "covariate":
            groupings.add(grouping)
        if not pd.isna(values).all():
            columns.append(Column(field.name, role, values))
    return columns


def _require_of_samples(lines: Lines, names: Sequence[object]) -> None:
    """Refuse a covariate that the user names, if it is the file's column but not the table's."""
    for key in listed(lines.file.source.options.covariates):
        if not is_known(key, names) and is_known(key, lines.file.source.names):
            what = f"column {key!r} differs between the lines of one sample"
            raise refusal(what, "add it to {} if it tells samples apart", {"row": ...})

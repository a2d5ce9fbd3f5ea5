"""Read a transposed file, which has a row for each analyte and a column for each sample."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ivmf._inputs.frames import frame_ends
from ivmf._inputs.roles import Role
from ivmf.io.cells.block import Block, as_slice
from ivmf.io.cells.limits import Given
from ivmf.io.cells.measure import measure
from ivmf.io.checks import blocks, orientation
from ivmf.io.labels import as_ids, distinct_names, is_known
from ivmf.io.options import Options, listed
from ivmf.io.report import Report
from ivmf.io.results import Column, Table, analyte_columns, declared, measured_rows, table_of
from ivmf.io.rewriting import Original
from ivmf.io.roles.transposed import Plan, own_columns, plan
from ivmf.io.samples import annotated, covariate, require_met, without_dropped
from ivmf.io.source import STACK, Source
from ivmf.io.writing import style_for


def read_transposed(source: Source, given: Given) -> Table:
    """Read the cells where they are, and turn the result."""
    source, conditions = without_dropped(source, listed(source.options.drop))
    everything = plan(source)
    about, conditions = annotated(everything.about, conditions)
    require_met(conditions, given.dropped, [*about.names, *source.names])
    found = everything.of_samples(about)

    rows, names = found.analytes, _analytes(found)
    block = Block(rows, found.samples, found.labels, analytes=names, of_lines=np.arange(len(names)))
    cells = rows.cells.take(as_slice(block.used))
    if not own_columns(source, "measurements"):
        orientation.require_samples([str(source.names[at]) for at in block.used], cells)
    lo, hi, units, decimal, remarks = measure(block, cells, found.companions, given)
    lo, hi = np.ascontiguousarray(lo.T), np.ascontiguousarray(hi.T)

    described = [
        Column(name, *covariate(about, at, "covariate"))
        for at, name in enumerate(about.names)
        if at
    ]
    columns = declared(described + analyte_columns(names, lo, hi), _of_rows(source))
    fitted = measured_rows(columns, len(names))
    index = pd.Index(as_ids(about.grid.texts(0)).to_pandas(), name=about.names[0])
    notes = replace(_notes(source, everything, found), units=units, remarks=remarks)
    style = style_for(source.sep, decimal)
    table = table_of(columns, index, lo[as_slice(fitted)], hi[as_slice(fitted)], notes, style)
    lines, dropped = (
        np.flatnonzero(found.is_analyte)[fitted],
        everything.columns() - found.columns(),
    )
    return replace(
        table, original=Original(source, found.samples, found.companions, style, lines, dropped)
    )


def _analytes(found: Plan) -> list[str]:
    grid, taken = found.analytes.grid, list(map(str, found.about.names))
    texts = zip(grid.texts(found.labels).to_pylist(), grid.lines, strict=True)
    return distinct_names([*taken, *(text or f"line {line}" for text, line in texts)])[len(taken) :]


def _of_rows(source: Source) -> Options:
    """The options for roles, without the keys that have chosen among the file's columns."""
    others: dict[str, Any] = {
        option: [
            key
            for key in listed(getattr(source.options, option))
            if not is_known(key, source.names)
        ]
        for option in ("measurements", "ignore")
    }
    return replace(source.options, **others)


def _notes(source: Source, everything: Plan, found: Plan) -> Report:
    names = [name or at for at, name in enumerate(source.names)]
    notes = [*found.about.notes, *source.notes, f"analytes from column {names[found.labels]!r}"]
    for what in ("qualifier", "limit", "unit"):
        used = [f"column {names[each.at]!r}" for each in found.companions if each.what == what]
        notes += [
            f"{what}s from {each}" for each in ([f"{len(used)} columns"] if used[2:] else used)
        ]
    heading = {record.line for record in source.heading}
    skipped = {line: why for line, why in source.skipped.items() if line not in heading}
    unread = sorted(set(range(len(names))) - everything.columns())
    omissions = [
        *replace(source, skipped=skipped).omissions(),
        *found.about.left_out,
        *(f"column {names[at]!r}" for at in unread if not found.analytes.grid.is_empty(at).all()),
    ]
    return Report(roles=notes, skipped=omissions, layout="transposed")


def concatenated(names: Sequence[str], tables: Sequence[Table]) -> Table:
    """Put the samples of several transposed files together, behind a column of the files' names."""
    reports = dict(zip(names, (table.report for table in tables), strict=True))
    roles: dict[Any, Role] = {}
    for label, role in (item for report in reports.values() for item in report.columns.items()):
        roles[label] = role if roles.get(label, "ignored") == "ignored" else roles[label]
    whole = pd.concat([table.frame for table in tables])
    files = pd.array(np.repeat(names, [len(table.frame) for table in tables]), "str")
    columns = [Column(STACK, "covariate", files)]
    columns += [Column(label, role, whole[label].array) for label, role in roles.items()]
    lo, hi = frame_ends(whole[[label for label in roles if roles[label] == "measurement"]])
    notes = Report(
        roles=[f"{len(names)} files or sheets stacked", *tables[0].report.roles],
        skipped=[f"{name}, {line}" for name in names for line in reports[name].skipped],
        layout="transposed",
        units=blocks.shared_units({name: reports[name].units for name in names}),
        remarks=[remark for report in reports.values() for remark in report.remarks],
    )
    return table_of(columns, whole.index, lo.T, hi.T, notes, tables[0].style)

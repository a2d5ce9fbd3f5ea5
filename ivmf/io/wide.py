"""Read a wide file, which has a row for each sample and a column for each analyte."""

from dataclasses import replace
from typing import Any

import pandas as pd

from ivmf._inputs.roles import Role, named_for
from ivmf._typing import Floats
from ivmf.io.cells.block import Block, as_slice
from ivmf.io.cells.limits import Given
from ivmf.io.cells.measure import measure
from ivmf.io.checks import blocks, marks, orientation
from ivmf.io.errors import refusal
from ivmf.io.labels import as_ids
from ivmf.io.report import Report
from ivmf.io.results import Column, Table, interval_columns, table_of, with_nans
from ivmf.io.rewriting import Original
from ivmf.io.roles.pairs import refuse_unpaired
from ivmf.io.roles.wide import Plan, plan, roles_of_numbers, spared
from ivmf.io.samples import as_text, covariate, role_of_text
from ivmf.io.source import Source
from ivmf.io.writing import style_for


def read_wide(source: Source, given: Given) -> Table:
    """Give the columns their roles, and read the cells."""
    options, is_ours = source.options, "role" in source.stated
    if options.gap_at is None and not (is_ours or source.added):
        blocks.require_aligned(source)
    found = plan(source)
    has_limits = options.stand_in or source.limits or found.companions
    block = Block(source, found.numbers, found.labels, spared=spared(found) if has_limits else ())
    cells = source.cells.take(as_slice(block.used))
    lo, hi, units, decimal, remarks = measure(block, cells, found.companions, given)
    with_nans(lo, hi)
    roles = roles_of_numbers(source, found, lo, hi)
    if not (fitted := [k for k, role in enumerate(roles) if role == "measurement"]):
        raise refusal("no column holds measurements", "name them with {}", {"measurements": ...})
    columns, variables = _columns(source, found, roles, lo, hi), [found.numbers[k] for k in fitted]
    lo, hi = lo[as_slice(fitted)], hi[as_slice(fitted)]
    if options.pairs is None and source.distinct_header and not is_ours:
        refuse_unpaired(source.distinct_header, variables, lo, hi)
    if not (options.measurements or is_ours):
        orientation.require_distinct([str(each.name) for each in variables], lo)
        marks.require_flags_read(source, variables, lo)

    index: pd.Index[Any] = pd.RangeIndex(len(source.grid))
    of_labels: dict[Any, Role] = {}
    if found.labels is not None:
        title = source.names[found.labels]
        index = pd.Index(as_ids(source.grid.texts(found.labels)).to_pandas(), name=title or None)
        of_labels[title] = "ignored"
    notes = Report(
        roles=_notes(source, found),
        skipped=source.omissions(),
        columns=of_labels,
        layout="wide",
        units=units,
        remarks=remarks,
    )
    table = table_of(columns, index, lo, hi, notes, style := style_for(source.sep, decimal))
    return replace(table, original=Original(source, variables, found.companions, style))


def _notes(source: Source, found: Plan) -> list[str]:
    notes = list(source.notes)
    if found.labels is not None:
        notes.append(f"row labels from column {source.names[found.labels] or 0!r}")
    if not source.header:
        notes.append("no header")
    for what, at, owner, _ in found.companions:
        if what in ("qualifier", "limit", "unit"):
            whose = f" of {owner.name!r}" if owner else ""
            notes.append(f"{what}s{whose} from column {source.names[at]!r}")
    return notes


def _columns(
    source: Source, found: Plan, roles: list[Role], lo: Floats, hi: Floats
) -> list[Column]:
    """Numbers that are no measurements become floats, or text if they are only codes."""
    columns: dict[int, Column] = {}
    for k, cells in enumerate(interval_columns(lo, hi)):
        (name, at, upper), role = found.numbers[k], roles[k]
        if role != "measurement" and named_for(str(name)) == "code" and at == upper:
            cells = as_text(source, at).to_pandas().array
        elif role != "measurement" and (lo[k] == hi[k]).any() and not (lo[k] < hi[k]).any():
            cells = lo[k]
        columns[at] = Column(name, role, cells)
    for name, at, _ in found.texts:
        texts = as_text(source, at)
        role, cells = role_of_text(texts), texts.to_pandas().array
        if at in source.added:
            role, cells = covariate(source, at, "covariate")
        columns[at] = Column(name, found.roles.get(at, role), cells)
    return [columns[at] for at in sorted(columns)]

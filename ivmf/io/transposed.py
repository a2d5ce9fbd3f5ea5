"""Read a transposed file, which has a row for each analyte and a column for each sample."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ivmf._inputs.roles import Role
from ivmf._inputs.units import power_between
from ivmf.io.cells.block import Block, as_slice
from ivmf.io.cells.limits import Given
from ivmf.io.cells.measure import measure
from ivmf.io.checks import orientation, piles
from ivmf.io.errors import refusal
from ivmf.io.labels import as_ids, distinct_names, is_known
from ivmf.io.options import listed
from ivmf.io.report import Report
from ivmf.io.results import ROLE_OPTIONS, Column, Table, analyte_columns, declared, frame_of
from ivmf.io.rewriting import Original
from ivmf.io.roles.transposed import own_columns, plan
from ivmf.io.samples import annotated, covariate, require_met, without_dropped
from ivmf.io.source import STACK, Source
from ivmf.io.writing import separator_for


def read_transposed(source: Source, given: Given) -> Table:
    """Read the cells where they are, and turn the result."""
    options = source.options
    source, conditions = without_dropped(source, listed(options.drop))
    found = plan(source)
    about, conditions = annotated(found.about, conditions)
    require_met(conditions, given.dropped, [*source.names[:8], *about.names])
    samples = [found.samples[line - 1] for line in about.grid.lines]
    companions = [each for each in found.companions if each.owner is None or each.owner in samples]

    rows, labels = found.analytes, found.labels
    texts = rows.grid.texts(labels).to_pylist()
    texts = [text or f"line {line}" for text, line in zip(texts, rows.grid.lines, strict=True)]
    names = distinct_names([*map(str, about.names), *texts])[len(about.names) :]
    block = Block(rows, samples, labels, analytes=names, of_lines=np.arange(len(names)))
    cells = rows.cells.take(as_slice(block.used))
    if not own_columns(source, "measurements"):
        orientation.require_samples(
            [str(source.names[at]) for at in block.used], cells.lo, cells.hi
        )
    lo, hi, units, decimal, remarks = measure(block, cells, companions, given)

    lo, hi = np.ascontiguousarray(lo.T), np.ascontiguousarray(hi.T)
    columns = [
        Column(about.names[at], *covariate(about, at, "covariate"))
        for at in range(1, len(about.names))
    ]
    keys = {
        o: [
            key
            for key in listed(getattr(options, o))
            if o == "covariates" or not is_known(key, source.names)
        ]
        for o in ROLE_OPTIONS
    }
    columns = declared(columns + analyte_columns(names, lo, hi), keys)
    fitted = np.flatnonzero([each.role == "measurement" for each in columns[-len(names) :]])
    if not len(fitted):
        raise refusal(
            "no row holds measurements", "name the samples' columns with {}", {"measurements": ...}
        )
    index = pd.Index(as_ids(about.grid.texts(0)).to_pandas(), name=about.names[0])
    frame, lo, hi = frame_of(columns, index, units), lo[as_slice(fitted)], hi[as_slice(fitted)]

    unwanted = {each.lo for each in found.samples} - {each.lo for each in samples}
    unwanted |= {each.at for each in found.companions if each not in companions}
    read = {
        labels,
        *block.used,
        *unwanted,
        *(each.at for each in companions if each.what != "error"),
    }
    unread = [
        at for at in range(len(source.names)) if at not in read and not rows.grid.is_empty(at).all()
    ]
    notes = [
        *about.notes,
        *source.notes,
        f"analytes from column {source.names[labels] or labels!r}",
    ]
    for what in ("qualifier", "limit", "unit"):
        if used := [source.names[each.at] or each.at for each in companions if each.what == what]:
            notes.append(
                f"{what}s from "
                + (
                    f"{len(used)} columns"
                    if used[2:]
                    else f"column {' and '.join(map(repr, used))}"
                )
            )
    described = {record.line for record in source.heading}
    source = replace(
        source, skipped={line: why for line, why in source.skipped.items() if line not in described}
    )
    report = Report.of(
        lo.shape[::-1],
        lo,
        hi,
        roles=notes,
        columns={name: role for name, role, _ in columns},
        set_aside=[name for name, role, _ in columns if role != "measurement"],
        skipped=[
            *source.omissions(),
            *about.left_out,
            *(f"column {source.names[at] or at!r}" for at in unread),
        ],
        layout="transposed",
        units=frame.attrs.get("units", {}),
        remarks=remarks + piles.unexplained([names[k] for k in fitted], lo, hi),
    )
    sep, lines = separator_for(source.sep, decimal), np.flatnonzero(found.is_analyte)[fitted]
    original = Original(source, samples, companions, decimal, sep, lines, sorted(unwanted))
    return Table(frame, report, decimal, sep, original)


def concatenated(names: Sequence[str], tables: Sequence[Table]) -> Table:
    """Put the samples of several transposed files together, behind a column of the files' names."""
    first, units = tables[0], dict[Any, str]()
    roles: dict[Any, Role] = {STACK: "covariate"}
    for name, table in zip(names, tables, strict=True):
        for analyte, unit in table.report.units.items():
            if power_between(unit, units.setdefault(analyte, unit)) != 0:
                what = f"{analyte!r} is in {unit!r} in {name}, and in {units[analyte]!r} elsewhere"
                raise refusal(what, "convert one of them, or read each file by itself")
        roles |= {
            label: role
            for label, role in table.report.columns.items()
            if roles.get(label, "ignored") == "ignored"
        }
    whole = pd.concat([table.frame for table in tables])
    whole[STACK] = np.repeat(names, [len(table.frame) for table in tables])
    frame = frame_of(
        (Column(label, role, whole[label].array) for label, role in roles.items()),
        whole.index,
        units,
    )
    shape = len(frame), sum(role == "measurement" for role in roles.values())
    counts: dict[str, Any] = {
        kind: sum(getattr(t.report, kind) for t in tables)
        for kind in ("measured", "bounded", "ranged")
    }
    report = replace(
        first.report,
        shape=shape,
        **counts,
        missing=shape[0] * shape[1] - sum(counts.values()),
        roles=[f"{len(names)} files or sheets stacked", *first.report.roles],
        columns=roles,
        set_aside=[label for label in roles if roles[label] != "measurement"],
        skipped=[
            f"{n}, {line}" for n, t in zip(names, tables, strict=True) for line in t.report.skipped
        ],
        units=units,
        remarks=[remark for table in tables for remark in table.report.remarks],
    )
    return Table(frame, report, first.decimal, first.sep)

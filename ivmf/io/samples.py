"""What is known about the samples beside their results, and which of them to drop."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ivmf._inputs.grammar import COMMA, POINT, TEXT, Kind
from ivmf._inputs.labels import first_few
from ivmf._inputs.roles import Role, named_for, role_of_labels
from ivmf.io.errors import refusal
from ivmf.io.fields.grid import Grid
from ivmf.io.fields.sheets import open_sheets
from ivmf.io.files import naming
from ivmf.io.labels import is_known, like, position
from ivmf.io.layout.sheet import lay_out
from ivmf.io.options import Options, listed
from ivmf.io.source import Source

SECTION = "section"  # the column that holds the titles above groups of rows
_MOST_TRIED = 12  # columns, from the left, that could hold the ids


def _with_columns(source: Source, names: Sequence[str], columns: Sequence[pa.Array]) -> Source:
    """Add columns that describe the rows."""
    grid = Grid([*source.grid.columns, *columns], source.grid.lines)
    header = [*(source.header or map(str, source.names)), *names]
    stated = {
        kind: [*row[: len(source.names)], *[""] * len(names)] for kind, row in source.stated.items()
    }
    added = {*source.added, *range(len(source.names), len(header))}
    return replace(source, header=header, grid=grid, stated=stated, added=added)


def with_sections(source: Source) -> Source:
    """Keep the titles that sort all rows into groups."""
    lines, titles = list(source.sections), pa.array(source.sections.values(), TEXT)
    if len(lines) < 2 or lines[0] > source.grid.lines[0] or not source.header:
        return source
    return _with_columns(
        source, [SECTION], [titles.take(np.searchsorted(lines, source.grid.lines) - 1)]
    )


def with_sheet(source: Source) -> Source:
    """Join the sample sheet, by whichever of its columns holds the most of the samples' ids."""
    if (path := source.options.samples) is None:
        return source
    how = Options(path, header=True, encoding=source.options.encoding)
    with naming(path):
        sheet = lay_out(open_sheets(how), how)
    if source.options.samples_in_order:
        key, rows = -1, np.arange(len(source.grid))
        if len(sheet.grid) != len(source.grid):
            what = f"the sample sheet has {len(sheet.grid):,} rows for {len(source.grid):,} samples"
            raise refusal(
                what, "give it one row for each, or leave out {}", {"samples_in_order": True}
            )
    else:
        key, rows = _match(source, sheet)
    others = [at for at in range(len(sheet.names)) if at != key]
    names = [str(sheet.names[at]) for at in others]
    joined = _with_columns(source, names, [sheet.grid.written(at).take(rows) for at in others])
    return replace(joined, notes=[*source.notes, f"covariates from {path}"])


def _stems(texts: Sequence[str]) -> list[str]:
    """Instruments name a run by the path of its file."""
    return [
        re.sub(r"\.[a-z]\w{0,4}$", "", PureWindowsPath(text).name, flags=re.I) for text in texts
    ]


def _match(source: Source, sheet: Source) -> tuple[int, Any]:
    """The sheet's column of ids, and each row's place in it."""
    best: tuple[Any, ...] = (-1,)
    for key in range(min(len(sheet.names), _MOST_TRIED)):
        known = sheet.grid.texts(key).to_pylist()
        for at in range(min(len(source.names), _MOST_TRIED)):
            codes, ids = source.grid.distinct(at)
            for spell in (list, _stems) if len(ids) <= 10 * len(known) else ():
                if (index := pd.Index(spell(known))).is_unique:
                    rows = index.get_indexer(pd.Index(spell(ids.to_pylist())))
                    is_named = str(source.names[at]).casefold() == str(sheet.names[key]).casefold()
                    merit = (rows >= 0).sum() * (1 + is_named)
                    best = (merit, key, at, rows[codes]) if merit > best[0] else best
    if best[0] <= 0:
        choice = ", or pass {} if its rows are in the samples' order" * (
            len(sheet.grid) == len(source.grid)
        )
        remedy = "give it a column with each sample's id once" + choice
        raise refusal(
            "the sample sheet has none of the samples' ids",
            remedy,
            {"samples_in_order": True},
            ask=True,
        )
    _, key, at, rows = best
    if lacking := source.grid.texts(at).filter(rows < 0).unique().to_pylist():
        what = f"the sample sheet has no row for {first_few(lacking)}"
        drop = {"drop": [f"{source.names[at]}={lacking[0]}"]}
        raise refusal(
            what, "add them, or leave them out as with {}", drop, count=len(lacking), ask=True
        )
    return key, rows


def without_dropped(source: Source, conditions: Sequence[str]) -> tuple[Source, list[str]]:
    """Leave out the rows that meet a `COL=VALUE`. Also return the conditions for other columns."""
    rows, said, others = np.zeros(len(source.grid), bool), [], []
    for condition in conditions:
        name, is_given, value = str(condition).partition("=")
        if not is_given:
            what = f"{condition!r} is not of the form COL=VALUE"
            raise refusal(what, "correct {}", {"drop": ...})
        if not is_known(name, source.names):
            others.append(condition)
            continue
        codes, texts = source.grid.distinct(position(name, source.names, "drop"))
        if not (met := like(texts, value)[codes]).any():
            cells = first_few(texts[:9].to_pylist(), 8)
            what = f"no cell of {name!r} is {value!r}; they are {cells}"
            raise refusal(what, "correct {}", {"drop": ...})
        rows |= met
        said.append(f"{met.sum():,} with {condition} (as asked)")
    if rows.all():
        raise refusal("every row is dropped", "correct {}", {"drop": ...})
    if said:
        source = replace(source, grid=source.grid.take(~rows), left_out=[*source.left_out, *said])
    return source, others


def annotated(source: Source, conditions: Sequence[str]) -> tuple[Source, list[str]]:
    """Add the sections and the sample sheet, and drop rows, which need not be in the sheet."""
    source, conditions = without_dropped(with_sections(source), conditions)
    return without_dropped(with_sheet(source), conditions)


def require_met(conditions: Sequence[str], elsewhere: Sequence[str], names: Sequence[Any]) -> None:
    """Refuse the conditions that name no column, here or in a file of limits."""
    for condition in conditions:
        if condition not in elsewhere:
            position(condition.partition("=")[0], names, "drop")


def covariate(source: Source, at: int, numbers: Role) -> tuple[Role, Any]:
    """A column about the samples, as floats or text, and its role. Most `numbers` get that one."""
    purpose, texts = named_for(str(source.names[at])), as_text(source, at)
    is_text = any(is_known(key, [source.names[at]]) for key in listed(source.options.text))
    if purpose != "code" and texts.null_count < len(texts) and not is_text:
        for notation in (POINT, COMMA)[:: -1 if source.sep == ";" else 1]:
            lo, hi, kind, _ = source.parse([at], notation).take(0)
            if ((kind == Kind.MISSING) | (lo == hi)).all():
                values = np.where(lo == hi, lo, np.nan)
                varies = len(np.unique(lo[lo == hi])) > 1
                return ("covariate" if purpose else numbers) if varies else "ignored", values
    return role_of_text(texts), texts.to_pandas().array


def role_of_text(texts: pa.Array) -> Role:
    """Text is a covariate if it sorts the samples into a few classes."""
    return role_of_labels(pc.count_distinct(texts).as_py(), len(texts) - texts.null_count)


def as_text(source: Source, at: int) -> pa.Array:
    """A column's labels, with nulls for the empty ones."""
    texts = source.grid.texts(at)
    return pc.if_else(pc.equal(texts, ""), None, texts)

"""From a sheet to a `Source`, and from several to one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from ivmf.io.checks import blocks, marks
from ivmf.io.errors import refusal
from ivmf.io.fields.delimited import refuse_ragged
from ivmf.io.fields.grid import Record, Sheet, stacked
from ivmf.io.files import naming
from ivmf.io.labels import position
from ivmf.io.layout.header import Header, find_header
from ivmf.io.layout.heading import Heading
from ivmf.io.layout.rows import count_filled, other_rows, with_gap
from ivmf.io.options import Options, listed
from ivmf.io.source import NO_ROWS, STACK, Source


def header_of(sheet: Sheet, options: Options, *, long: bool) -> Header:
    """Find the header of a sheet, without loading its rows."""
    if sheet.names is not None:
        return Header(Heading(sheet.names, [], {}, {}, sheet.indexed), len(sheet.names), 0)
    if not sheet.head:
        raise ValueError(NO_ROWS)
    keys = (key for role in (options.row, options.col, options.value) for key in listed(role))
    if options.header is None and any(not str(key).isdecimal() for key in keys):
        options = replace(options, header=True)  # A column has been asked for by name.
    header = find_header(sheet.head, options, long=long)
    is_split = (sheet.sep, header.width, len(sheet.head[0].fields)) == (",", 2, 1)
    if is_split and header.heading and not header.heading.names[0]:
        raise refusal(
            f"one name stands above rows such as {','.join(sheet.head[-1].fields)!r}",
            "add a name for the first column, or pass {} if that is one cell",
            {"sep": ";"},
        )
    return header


def source_of(sheet: Sheet, options: Options, form: str) -> Source:
    """Load a "table", a "long" file or a "list", and set aside the rows that are no results."""
    heading, width, above, titles = header_of(sheet, options, long=form != "table")
    grid = sheet.load(above, width)
    names, rows, unused, stated, indexed = heading or Heading([], [], {}, {})
    # Trailing separators leave columns with no name and no cells. Without a header, one at most.
    for at in range(width - 1, 0 if names else max(0, width - 2), -1):
        if (names and names[at]) or not grid.is_empty(at).all():
            break
        width = at
    grid, asked = grid.select(range(width)), options.skips(grid.lines)
    skipped = sheet.skipped | {record.line: "title" for record in titles} | unused
    skipped |= dict.fromkeys(
        np.flatnonzero(options.skips(np.arange(above + 1))).tolist(), "as asked"
    )
    skipped |= dict.fromkeys(grid.lines[asked].tolist(), "as asked")
    marks.keep_those_of_lines(grid, asked, options)
    if (unwanted := asked | (count_filled(grid) == 0)).all():
        raise ValueError(NO_ROWS)
    grid = grid.take(~unwanted) if unwanted.any() else grid
    rows = [Record(line, cells[:width]) for line, cells in rows]
    others = other_rows(grid, rows, form)
    limits = [row for row in others if others[row] == "limits"]
    titled = {
        int(grid.lines[row]): next(filter(None, grid.row(row)))
        for row in others
        if others[row] == "title"
    }
    source = Source(
        names[:width] or None,
        grid,
        options,
        sheet.sep,
        heading=rows,
        stated=stated,
        limits=grid.take(np.array(limits)) if limits else None,
        sections=dict(sorted(titled.items())),
        skipped=skipped,
        left_out=[*sheet.left_out, *["all lines outside the block"] * bool(options.lines)],
        notes=sheet.notes,
        indexed=indexed or any(grid.cell(row, 0) for row in limits),
    ).without(others)
    if options.gap_at is None:
        return source
    at = position(options.gap_at, source.names, "gap_at")
    return replace(source, grid=with_gap(source.grid, at))


def require_even_rows(source: Source) -> None:
    """Refuse the ragged rows that are still taken for data."""
    grid = source.grid
    is_data = np.isin([record.line for record in grid.ragged], grid.lines if grid.ragged else [])
    refuse_ragged(list(compress(grid.ragged, is_data)), len(grid.columns))


def lay_out(sheets: Sequence[Sheet], options: Options) -> Source:
    """Return the lines of a list, such as one of ids, from one sheet or several."""
    sources = []
    for sheet in sheets:
        with naming(sheet.name):
            sources.append(source_of(sheet, options, "list"))
            require_even_rows(sources[-1])
    return stack([sheet.name for sheet in sheets], sources)


def stack(names: Sequence[str], sources: Sequence[Source]) -> Source:
    """Join tables by their column names, behind a first column that names each row's table."""
    if not (sources[1:] and (first := sources[0])):
        return sources[0]
    if len({source.header is None for source in sources}) > 1:
        raise ValueError("some files have a header and others none; give all the same header")
    headers = [source.names for source in sources]
    grid, header = stacked(names, [source.grid for source in sources], headers)
    limits = [source.limits or source.grid.take(np.s_[:0]) for source in sources]
    stated = (zip(each.names, each.stated.get("unit", ()), strict=False) for each in sources)
    units = blocks.shared_units(dict(zip(names, map(dict, stated), strict=True)))
    return Source(
        first.header and [STACK, *header],
        grid,
        first.options,
        first.sep,
        stated={"unit": ["", *(units.get(name, "") for name in header)]},
        limits=stacked(names, limits, headers)[0],
        left_out=[
            f"{n}, {line}" for n, s in zip(names, sources, strict=True) for line in s.omissions()
        ],
        notes=[f"{len(names)} files or sheets stacked", *first.notes],
        indexed=True,
        stacked=True,
    )

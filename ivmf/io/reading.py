"""Read a file of text in whichever layout it has: the stages in their order."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ivmf.io.checks import blocks, orientation, summaries
from ivmf.io.errors import InputError
from ivmf.io.fields.grid import Sheet
from ivmf.io.fields.sheets import open_sheets
from ivmf.io.files import naming
from ivmf.io.layout.sheet import header_of, require_even_rows, source_of, stack
from ivmf.io.limit_files import given_limits
from ivmf.io.long import Lines, read_lines
from ivmf.io.options import Options, listed
from ivmf.io.results import Table
from ivmf.io.roles.fields import ROLES, LongFile
from ivmf.io.roles.looks_long import is_long, may_be_long, refuse_if_long
from ivmf.io.samples import annotated, require_met
from ivmf.io.source import Source
from ivmf.io.transposed import concatenated, read_transposed
from ivmf.io.wide import read_wide

_OF_TABLES = ("index_col", "pairs")
_OF_LONG = (*ROLES, "duplicates")


def read_file(options: Options, *, ask_if_long: bool = False) -> Table | Lines:
    """Read a table or a long file.

    With `ask_if_long`, refuse a table of one measurement that may be a long file's values.
    """
    options.refuse(["variable"], "a table")
    layout = options.layout or ("long" if options.given(_OF_LONG) else None)
    if layout:
        options.refuse(_OF_TABLES if layout == "long" else _OF_LONG, f"a {layout} file")
    sheets, given = open_sheets(options), given_limits(options)
    names = [sheet.name for sheet in sheets]
    if layout == "long" or (layout is None and _proposes_long(sheets[0], options)):
        sources = _sources(sheets, options, "long")
        file = LongFile(stack(names, sources))
        if layout or is_long(file):
            source = _whole(names, sources, "long", given.dropped)
            return read_lines(file if source is file.source else LongFile(source), given)

    sources = _sources(sheets, options, "table")
    if options.expected and not set(options.expected).isdisjoint(sources[0].names):
        layout, chosen = layout or "wide", options.measurements or options.expected
        sources = [replace(each, options=replace(options, measurements=chosen)) for each in sources]
    if layout is None and ask_if_long and not options.given([*_OF_TABLES, "measurements"]):
        refuse_if_long(sources[0])
    if layout == "transposed" or (layout is None and orientation.is_transposed(sources[0])):
        tables = []
        for name, source in zip(names, sources, strict=True):
            with naming(name):
                tables.append(read_transposed(_checked(source, "transposed"), given))
        return concatenated(names, tables) if tables[1:] else tables[0]
    return read_wide(_whole(names, sources, "wide", given.dropped), given)


def _proposes_long(sheet: Sheet, options: Options) -> bool:
    with suppress(InputError):  # Reading it as a table will say what is wrong.
        if heading := header_of(sheet, options, long=True).heading:
            is_table = options.given(_OF_TABLES) or "role" in heading.stated
            return not is_table and may_be_long(heading.names)
    return False


def _sources(sheets: Sequence[Sheet], options: Options, form: str) -> list[Source]:
    sources = []
    for sheet in sheets:
        with naming(sheet.name):
            sources.append(source_of(sheet, options, form))
    return sources


def _checked(source: Source, layout: str) -> Source:
    """Return a sheet's one table, without its summaries."""
    blocks.require_one(source, layout)
    source = summaries.without_summaries(source, layout)
    require_even_rows(source)
    return source


def _whole(
    names: Sequence[str], sources: Sequence[Source], layout: str, met: Sequence[str]
) -> Source:
    """Return the rows of all sheets that are wanted, with all that is known about them."""
    checked = []
    for name, source in zip(names, sources, strict=True):
        with naming(name):
            checked.append(_checked(source, layout))
    source, conditions = annotated(stack(names, checked), listed(sources[0].options.drop))
    require_met(conditions, met, source.names)
    return source

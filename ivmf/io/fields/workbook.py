"""A workbook's sheets, as a person sees them."""

import re
import zipfile
from collections.abc import Callable, Iterator
from datetime import datetime, time
from decimal import Decimal
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from ivmf._inputs.grammar import STORED_POINT, Kind, is_measurement, parse
from ivmf.io.errors import InputError, Problem, refusal
from ivmf.io.fields.grid import HEAD, Record, Sheet, grid_of, padded
from ivmf.io.files import FilePath, decoding, require_size
from ivmf.io.options import Options

EVERY_SHEET = "*"  # No sheet can have this name.
_NOT_COMPUTED = "holds a formula that was never computed", "recalculate the workbook and save it"
_CONDITIONAL = (
    "has a format that shows a mark in a way that is not read",
    "type the bounds as text, such as <0.5",
)
# The parts of a number format: text in quotes or after a backslash, a part that shows nothing
# (colour, condition, padding), the digits, and any other character.
_FORMAT_PART = re.compile(r'"([^"]*)"|\\(.)|\[.*?\]|[_*].|(General|[0#?][0#?.,E+-]*)|(.)', re.I)
_UNREAD_FORMAT = re.compile(r'\[[<>=]|^[^"[]*0\.?[1-9]')  # a condition, or <0.1 without quotes
_DIGITS = "\0"


def open_sheets(path: FilePath, options: Options) -> list[Sheet]:
    """Read by openpyxl itself, since pandas would turn `#DIV/0!` into a missing cell."""
    with decoding(path, "a workbook"), Path(path).open("rb") as file:
        import openpyxl

        with zipfile.ZipFile(file) as archive:
            require_size(path, sum(member.file_size for member in archive.infolist()), "bytes", 12)
            # Programs that compute nothing set this, and may store 0 for every formula.
            stale = re.search(rb'fullCalcOnLoad="(?:1|true)"', archive.read("xl/workbook.xml"))
        # Only the whole workbook has merged and hidden cells, and only a stream of it passes
        # over the empty ones.
        book, stream = openpyxl.load_workbook(file), openpyxl.load_workbook(file, read_only=True)
        computed = cache(lambda: openpyxl.load_workbook(file, data_only=True))
        key, by_position = options.sheet, {str(at): n for at, n in enumerate(book.sheetnames)}
        wanted = key if key in book.sheetnames else by_position.get(str(key))
        pages = [
            _Page(path, page, _stored(page, stream[page.title]), computed, bool(stale))
            for page in book.worksheets
            if page.title == wanted
            or (key in (None, EVERY_SHEET) and page.sheet_state == "visible")
        ]
    sheets = {page: page.sheet(options) for page in pages}
    pages = [page for page in pages if _has_numbers(sheets[page]) or page.problems[2:]] or pages
    if not pages or (len(pages) > 1 and key != EVERY_SHEET):
        raise _which_sheet([sheets[page] for page in pages], book.sheetnames)
    for first, *others in (page.problems for page in pages if page.problems):
        first.count += len(others)
        raise InputError(first)
    return [sheets[page] for page in pages]


def _which_sheet(sheets: list[Sheet], all_names: list[str]) -> InputError:
    """Sheets with one header are proposed together. Which of unlike ones is meant, we ask."""
    names = [sheet.name for sheet in sheets] or all_names
    choices = {"pass {} or another": {"sheet": names[0]}}
    stack = {"pass {} to stack them": {"sheet": EVERY_SHEET}}
    alike = len({tuple(field for r in s.head[:1] for field in r.fields) for s in sheets}) == 1
    choices = stack | choices if alike else choices | stack
    what = f"the table could be on any of the sheets {', '.join(map(repr, names))}"
    return refusal(what, ", or ".join(choices), *choices.values(), ask=not alike)


def _stored(page: Any, streamed: Any) -> Iterator[Any]:
    """Yield the cells of `page` that hold something."""
    streamed.reset_dimensions()
    for row in streamed.iter_rows():
        yield from (page.cell(cell.row, cell.column) for cell in row if cell.value is not None)


class _Page:
    """The text of a sheet's visible cells by row and column, and what could not be read."""

    def __init__(
        self, path: FilePath, page: Any, cells: Any, computed: Callable[[], Any], stale: bool
    ) -> None:
        self.path, self.title, self.problems = path, page.title, list[Problem]()
        texts, comments = {}, []
        for cell in cells:
            value = cell.value
            if cell.data_type == "f":
                saved = computed()[page.title].cell(cell.row, cell.column)
                value = saved.value  # A formula that gave empty text has the type of text.
                if saved.data_type == "n" and (value is None or (stale and not value)):
                    self._refuse(cell, *_NOT_COMPUTED)
            if type(value) in (int, float) and not (value := _shown(value, cell.number_format)):
                self._refuse(cell, *_CONDITIONAL)
            elif isinstance(value, datetime) and value.time() == time():
                value = value.date()
            if value is not None and str(value).strip():
                text = str(value).upper() if isinstance(value, bool) else str(value)
                texts[cell.row, cell.column] = text
            if cell.comment:
                comments.append(cell)
        for merged in page.merged_cells.ranges:
            if text := texts.get((merged.min_row, merged.min_col), ""):
                require_size(path, merged.size["rows"] * merged.size["columns"], "cells")
                across = is_measurement(parse([text]))[
                    0
                ]  # A title spans columns, but is said once.
                texts |= {(r, c): text for r, c in merged.cells if across or c == merged.min_col}

        rows = {row for row, size in page.row_dimensions.items() if size.hidden}
        spans = (size for size in page.column_dimensions.values() if size.hidden)
        columns = {column for size in spans for column in range(size.min, size.max + 1)}
        self.texts = {at: texts[at] for at in texts if at[0] not in rows and at[1] not in columns}
        self.skipped = dict.fromkeys(rows & {row for row, _ in texts}, "hidden")
        self.left_out = [f"column {at} (hidden)" for at in sorted(columns & {c for _, c in texts})]
        for cell in comments[:1]:
            text = " ".join(cell.comment.text.split())[:40]
            self.left_out.append(f"{len(comments):,} cell comments ({cell.coordinate}: {text!r})")

    def _refuse(self, cell: Any, what: str, remedy: str) -> None:
        self.problems.append(
            Problem(f"sheet {self.title!r}, cell {cell.coordinate} {what}", remedy)
        )

    def sheet(self, options: Options) -> Sheet:
        """Leave out the rows and columns that are empty."""
        places = [place for place in self.texts if place[0] in options.block]
        lines, columns = (sorted({place[axis] for place in places}) for axis in (0, 1))
        require_size(self.path, len(lines) * len(columns), "cells", 40)
        rows = [Record(line, [self.texts.get((line, at), "") for at in columns]) for line in lines]
        first = options.header_row or 0
        return Sheet(
            [row for row in rows if row.line >= first and not options.skips(row.line)][:HEAD],
            lambda skip, width: grid_of([row for row in rows if row.line > skip], width),
            self.title,
            skipped=self.skipped | {line: "title" for line in lines if line < first},
            left_out=self.left_out,
        )


def _shown(value: float, number_format: str) -> str:
    """Return a number with all its digits, and any mark that its format shows. Empty if unknown."""
    sections = _sections(number_format)
    if any(map(_is_marked, sections)) and _UNREAD_FORMAT.search(number_format):
        return ""
    at = 1 if value < 0 and sections[1:] else 2 if value == 0 and sections[2:] else 0
    if "%" in sections[at] and "%" in re.sub(r'".*?"|\\.', "", number_format):
        value = float(100 * Decimal(repr(value)))
    digits = repr(value).removesuffix(".0").replace(".", STORED_POINT)
    if not _is_marked(sections[at]):
        return digits
    return sections[at].replace(_DIGITS, digits.lstrip("-") if at else digits).replace("%", "")


@lru_cache(maxsize=1024)
def _sections(number_format: str) -> list[str]:
    """Return what a format shows for positive numbers, negative ones and zero."""
    sections = [""]
    for quoted, escaped, digits, other in _FORMAT_PART.findall(number_format):
        if other == ";":
            sections.append("")
        else:
            sections[-1] += _DIGITS if digits else quoted + escaped + other
    return sections


@lru_cache(maxsize=1024)
def _is_marked(section: str) -> bool:
    """Whether a section shows a number as a bound, as `"<"0.0`, `0.0" U"` and `"ND"` do."""
    lo, hi, kind, _ = parse([section.replace(_DIGITS, "1")])
    is_bound = (kind[0] == Kind.VALUE and lo[0] < hi[0]) or Kind.BELOW <= kind[0] <= Kind.BEYOND
    return bool(is_bound or re.search("[<>≤≥]", section))


def _has_numbers(sheet: Sheet) -> bool:
    """Whether a sheet holds more numbers than a page of notes does."""
    width = len(sheet.head[0].fields) if sheet.head else 0
    return bool(is_measurement(parse(padded(sheet.head, width))).sum() > 1)

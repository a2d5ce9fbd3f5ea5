"""Find the heading among a file's first rows: the rows above the data that describe its columns."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ivmf._inputs.grammar import NOTATIONS, Kind, is_measurement, parse
from ivmf._typing import Floats, Mask
from ivmf.io.errors import refusal
from ivmf.io.fields.grid import Record, padded, usual_width
from ivmf.io.labels import tidy
from ivmf.io.layout.heading import Heading, is_part, join_heading
from ivmf.io.names import ANALYTE, is_id_name, says_only
from ivmf.io.options import Options

_TALLEST = 40  # rows of a heading that has numbers in it


class Header(NamedTuple):
    """Where the table lies among the records."""

    heading: Heading | None
    width: int
    above: int  # the last line before the data
    titles: Sequence[Record] = ()


class _Top:
    """A file's first records, as a grid, and the columns that hold numbers further down."""

    def __init__(self, head: Sequence[Record], words: Mapping[str, Kind]) -> None:
        self.head, self.width = list(head), usual_width(head)
        if 2 * sum(field.startswith("Unnamed: ") for field in head[0].fields) > self.width:
            # pandas has saved a table whose first line was a title.
            fields = [re.sub(r"Unnamed: \d+", "", field) for field in head[0].fields]
            self.head[0] = Record(head[0].line, fields)
        self.grid = padded(self.head, self.width)
        self.cells = cells = parse(self.grid, words=words)
        measured, text = is_measurement(cells), cells.kind >= Kind.QUALIFIER
        self.is_value = (cells.kind == Kind.VALUE) | (measured & (cells.marks > NOTATIONS))
        later = np.arange(len(head)) >= len(head) // 2
        later = later & self.is_value.any(1) if self.is_value[later].any() else later
        self.numeric = (measured[later].sum(0) >= text[later].sum(0)) & (self.grid != "").any(0)


def find_header(head: Sequence[Record], options: Options, *, long: bool) -> Header:
    """Tell titles, heading and data apart: a heading has words above columns of numbers."""
    top = _Top(head, options.words)
    titles, wordy = _above_data(top, long)
    if options.header_row:
        return _with_heading(top, [0, *wordy], long, names=0)
    if wordy and options.header is not False:
        return _with_heading(top, wordy, long)
    at, header = min(titles, len(head) - 1), options.header
    if header is None:
        header = len(head[at].fields) == top.width - 1 or _names_columns(top, at, long)
        if at and not header:
            _refuse_misfit(top.head[at - 1], top.width)
    if header:
        return _with_heading(top, [at], long, names=at)
    return Header(None, top.width, head[at - 1].line if at else head[0].line - 1, head[:at])


def _above_data(top: _Top, long: bool) -> tuple[int, list[int]]:
    """How many rows are surely titles, and which rows have words where the data have numbers."""
    kind, numeric, width, element = top.cells.kind, top.numeric, top.width, is_element(top.grid)
    n_values = top.is_value[:, numeric].sum(1)
    n_words = ((kind == Kind.TEXT) | element)[:, numeric].sum(1)
    n_texts = ((kind >= Kind.COMBINED) & ~top.is_value)[:, numeric].sum(1)
    has_words = np.where(n_values, (n_words > n_values) & (not long), (n_words > 0) | (n_texts > 1))
    has_text = (kind >= Kind.QUALIFIER) | element
    titles, wordy, of_data = 0, list[int](), list[int]()
    for at, (_, fields) in enumerate(top.head):
        filled = list(filter(str.strip, fields))
        fits = len(fields) >= width - 1 and not any(map(tidy, fields[width:]))
        is_full = fits and len(filled) >= min(3, width)
        is_wide = 2 * len(filled) > numeric[1:].sum() and len(filled) > (width > 2)
        is_words = has_words[at] or not n_values[at]
        if of_data and fits and is_words and filled[1:] and _ends_heading(top, at, wordy):
            wordy, of_data = [*wordy, at], []
        elif has_words[at] and fits and is_wide:
            wordy += [] if of_data else [at]
        elif (filled and not has_text[at].any()) or (is_full and not has_words[at]):
            if long or at > _TALLEST or len(of_data) > 2:
                break
            of_data.append(at)
        if titles == at and not of_data and (not fits or len(filled) <= 1 < width):
            titles += 1
    return titles, wordy


def _ends_heading(top: _Top, at: int, wordy: Sequence[int]) -> bool:
    """Whether a row of words is plainly a header, so that the numbers above it describe samples.

    A laboratory's report gives each sample's number, date and depth above `Analyte, Result`.
    """
    row = [tidy(cell) for cell in top.grid[at, :200]]
    if row[0] and row[0] in (tidy(top.grid[above, 0]) for above in wordy):
        return False  # It heads another table.
    return sum(map(is_part, row)) > 1 or any(says_only(cell, ANALYTE[0]) for cell in row[:10])


def _with_heading(top: _Top, wordy: Sequence[int], long: bool, names: int | None = None) -> Header:
    """The heading starts at the first row above `wordy` that has a cell above the numbers."""
    first, last = wordy[0], wordy[-1]
    body = np.arange(top.width) >= top.numeric[1:].argmax() + 1 if top.width > 1 else top.numeric
    while names is None and first and any(map(tidy, top.grid[first - 1, body])):
        first -= 1
    stop = min(last + 2, max(last + 1, len(top.head) - 1))  # The next row may hold units, as % is.
    is_result = is_measurement(top.cells) & (top.cells.kind <= Kind.BEYOND) & ~is_element(top.grid)
    has_results = (is_result | top.is_value)[:, top.numeric].max(1, initial=False)
    while stop > max(wordy[0], names or 0) + 1 and has_results[stop - 1]:
        stop -= 1
    records = [_aligned(top, at) for at in range(first, stop)]
    rows = [at - first for at in wordy if at < stop]
    heading = join_heading(
        records, top.numeric, rows, None if names is None else names - first, long=long
    )
    return Header(heading, top.width, heading.rows[-1].line, top.head[:first])


def _aligned(top: _Top, at: int) -> Record:
    """A header that is one name short lacks that of the row labels, as R writes it."""
    line, fields = top.head[at]
    if all(re.fullmatch("'.+'", name) for name in fields):
        fields = [name[1:-1] for name in fields]
    names = [name if name.startswith("'") else tidy(name) for name in fields[: top.width]]
    blanks = [""] * (top.width - len(names))
    lacks_first = len(blanks) == 1 and any(map(tidy, top.grid[at + 1 :, -1]))
    return Record(line, blanks + names if lacks_first else names + blanks)


def _refuse_misfit(record: Record, width: int) -> None:
    """A header that does not fit the rows must not pass for a title."""
    if sum(map(bool, record.fields)) > 1 and not tidy(record.fields[0]).startswith(("#", "%")):
        raise refusal(
            f"line {record.line} has {len(record.fields)} fields, but the rows below have {width}",
            "correct it, or pass {} if it holds the names, {} if it is a title, or {}",
            {"header_row": record.line if len(record.fields) > width / 2 + 1 else ...},
            {"header": False}, {"sep": ...},
        )  # fmt: skip


def is_element(names: NDArray[np.object_]) -> Mask:
    """Which are sodium and neodymium, and not NA and ND."""
    return np.asarray((names == "Na") | (names == "Nd"))


def _names_columns(top: _Top, at: int, long: bool) -> bool:
    """Whether a first row with numbers above the numbers is a header: years, say, or item ids."""
    grid, cells, numeric = top.grid[at:], top.cells.take(np.s_[at:]), top.numeric
    corner, kind = tidy(grid[0, 0]), cells.kind[0]
    if kind[0] == Kind.TEXT and is_id_name(corner):
        return True
    if long or len(grid) == 1:
        return not corner and bool(kind.any())
    if not numeric.any():
        return True
    is_point = cells.lo == cells.hi
    numbers = cells.lo[0, 1:][is_point[0, 1:]]
    names = [tidy(cell) for cell in grid[0, 1:][numeric[1:]]]
    rising = len(numbers) > 0 and bool((numbers[1:] > numbers[:-1]).all())
    if len(set(names)) < len(names) or (kind[1:][numeric[1:]] == Kind.MISSING).any():
        return False
    if not corner:
        labels = [tidy(cell) for cell in grid[1:, 0]]
        whole = not any("." in label for label in labels) and all(labels)
        return not numeric[0] or (rising and whole and len(set(labels)) == len(labels))
    if kind[0] == Kind.TEXT and (numeric[0] or (rising and _are_years(numbers))):
        return True
    if not numeric[0]:
        doubtful = re.sub(r"\d", "", corner) != re.sub(r"\d", "", tidy(grid[1, 0]))
    else:
        steps = _is_scale(cells.lo[0], is_point[0]) and not _is_scale(cells.lo[1], is_point[1])
        doubtful = steps or bool((kind[numeric] == Kind.TEXT).any())
    if doubtful:
        what = f"line {top.head[at].line} could be column names or data"
        raise refusal(what, "pass {} or {}", {"header": True}, {"header": False})
    return False


def _are_years(numbers: Floats) -> bool:
    return len(numbers) > 1 and bool(np.isin(numbers, np.arange(1800, 2101)).all())


def _is_scale(row: Floats, is_point: Mask) -> bool:
    """Whether a row rises in equal steps, like wavelengths or pandas' `0, 1, 2`."""
    if len(row) < 2 or not is_point.all() or np.abs(row).max() > 1e15:
        return False
    steps = np.diff(row)
    enough = len(row) > 3 or (row[0], row[1]) == (0, 1) or _are_years(row)
    return bool(enough and steps[0] > 0 and np.allclose(steps, steps[0], atol=0))

"""The rows of the sheet that holds a workbook's table."""

from __future__ import annotations

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ivmf.io.cells import is_measurement, parse
from ivmf.io.files import FilePath, decoding, require_size
from ivmf.io.header import HEAD, Record, padded, usual_width
from ivmf.io.labels import tidy


def sheet_records(path: FilePath, sheet: str | int | None) -> list[Record]:
    """Read by openpyxl itself, since pandas would turn `#DIV/0!` into a missing cell."""
    with decoding(path, "a workbook"), Path(path).open("rb") as file:
        import openpyxl

        with zipfile.ZipFile(file) as archive:
            require_size(path, sum(member.file_size for member in archive.infolist()), "bytes")
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        written = openpyxl.load_workbook(file, read_only=True)
        sheets, uncomputed = {}, {}
        for at, page in enumerate(book.worksheets):
            name = page.title
            if sheet in (None, name) or (str(at) == str(sheet) and sheet not in book.sheetnames):
                sheets[name], valueless = _page_records(path, page)
                uncomputed[name] = _formulas(written[name], valueless) if valueless else []
    if len(sheets) > 1:
        sheets = {
            name: rows
            for name, rows in sheets.items()
            if _has_numbers(rows) or len(uncomputed[name]) > 2
        } or sheets
    if len(sheets) != 1:
        choices = ", ".join(map(repr, sheets or book.sheetnames))
        raise ValueError(f"say which sheet holds the table: pass sheet= with one of {choices}")
    name, records = sheets.popitem()
    if uncomputed[name]:
        raise ValueError(
            f"sheet {name!r}, cell {uncomputed[name][0]} holds a formula that was never computed; "
            "open the workbook in a spreadsheet and save it, or write the value instead"
        )
    return records


def _formulas(page: Any, among: set[str]) -> list[str]:
    page.reset_dimensions()
    cells = (cell for row in page.iter_rows() for cell in row if cell.data_type == "f")
    return [cell.coordinate for cell in cells if cell.coordinate in among]


def _page_records(path: FilePath, page: Any) -> tuple[list[Record], set[str]]:
    """The rows that are not empty, and the cells that the file lists without a value."""
    page.reset_dimensions()  # some programs declare them wrongly
    records, width, checked = [], 0, 0
    valueless: set[str] = set()
    for line, row in enumerate(page.iter_rows(), 1):
        if line * max(width, len(row), 20) > checked:
            checked = 2 * line * max(width, len(row), 20)
            require_size(path, checked // 2, "cells")
        # A formula that gave empty text has the type of text. Gaps in a row have no coordinate.
        blanks = (cell for cell in row if cell.value is None and cell.data_type == "n")
        valueless.update(cell.coordinate for cell in blanks if hasattr(cell, "coordinate"))
        values = (cell.value for cell in row)
        fields = [value if type(value) in (str, float) else tidy(value) for value in values]
        while fields and not tidy(fields[-1]):
            fields.pop()
        if fields:
            records.append(Record(line, fields))
            width = max(width, len(fields))
    margin = min((_leading_blanks(record.fields) for record in records), default=0)
    return [
        Record(line, [*fields[margin:], *[""] * (width - len(fields))]) for line, fields in records
    ], valueless


def _leading_blanks(fields: Sequence[Any]) -> int:
    return next(at for at, cell in enumerate(fields) if tidy(cell))


def _has_numbers(records: Sequence[Record]) -> bool:
    """Whether a sheet holds more numbers than a page of notes does."""
    head = records[:HEAD]
    return bool(head) and is_measurement(parse(padded(head, usual_width(head)))).sum() > 2

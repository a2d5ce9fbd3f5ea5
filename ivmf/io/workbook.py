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
        sheets = {
            page.title: _page_records(path, page)
            for at, page in enumerate(book.worksheets)
            if sheet is None
            or page.title == sheet
            or (str(at) == str(sheet) and sheet not in book.sheetnames)
        }
    if len(sheets) > 1:
        sheets = {name: rows for name, rows in sheets.items() if _has_numbers(rows)} or sheets
    if len(sheets) != 1:
        choices = ", ".join(map(repr, sheets or book.sheetnames))
        raise ValueError(f"say which sheet holds the table: pass sheet= with one of {choices}")
    return sheets.popitem()[1]


def _page_records(path: FilePath, page: Any) -> list[Record]:
    page.reset_dimensions()  # some programs declare them wrongly
    records, width, checked = [], 0, 0
    for line, row in enumerate(page.iter_rows(values_only=True), 1):
        if line * max(width, len(row), 20) > checked:
            checked = 2 * line * max(width, len(row), 20)
            require_size(path, checked // 2, "cells")
        fields = [cell if type(cell) in (str, float) else tidy(cell) for cell in row]
        while fields and not tidy(fields[-1]):
            fields.pop()
        if fields:
            records.append(Record(line, fields))
            width = max(width, len(fields))
    margin = min((_leading_blanks(record.fields) for record in records), default=0)
    return [
        Record(line, [*fields[margin:], *[""] * (width - len(fields))]) for line, fields in records
    ]


def _leading_blanks(fields: Sequence[Any]) -> int:
    return next(at for at, cell in enumerate(fields) if tidy(cell))


def _has_numbers(records: Sequence[Record]) -> bool:
    """Whether a sheet holds more numbers than a page of notes does."""
    head = records[:HEAD]
    return bool(head) and is_measurement(parse(padded(head, usual_width(head)))).sum() > 2

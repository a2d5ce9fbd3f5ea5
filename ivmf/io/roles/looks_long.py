"""Whether a file is long: names propose it, and the way that its lines group decides."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

from ivmf.io.checks import repeats
from ivmf.io.errors import refusal
from ivmf.io.fields.grid import HEAD
from ivmf.io.names import (
    ANALYTE,
    ANY_ANALYTE,
    ITEM,
    SAMPLE,
    USER,
    VALUE,
    WHEN,
    are_analytes,
    companion_role,
    says,
)
from ivmf.io.roles.fields import LongFile
from ivmf.io.roles.long import analytes, samples, values
from ivmf.io.source import Source

_MOST_NUMBERS = 4, 8  # columns of them in a long file, without a header and with one


def may_be_long(names: Sequence[str]) -> bool:
    """Whether a header has a column named like that of a long file's analytes."""
    return len(names) <= HEAD and any(says(name, ANY_ANALYTE) for name in names)


def is_long(file: LongFile) -> bool:
    """Whether the analytes that a name proposes repeat, and a sample has several."""
    if not (col := analytes(file)) or not (row := samples(file, col)):
        return False
    found = values(file, row, col)
    has_own_rows = file.source.stacked or row[0].says_only(f"{USER}|{SAMPLE}")
    if has_own_rows and col[0].says_only(ANY_ANALYTE):
        is_pairs = not found and col[0].says(ITEM)
        if is_pairs or any(field.says_only(VALUE[0]) for field in found):
            return True
    repeats_enough = file.count(*col) <= file.n_lines / 2 or (
        has_own_rows and not file.source.stacked
    )
    if not (found and repeats_enough and file.count(*col) > 1):
        return False
    has_several, is_sure = file.count(*row, *col) > 1.2 * file.count(*row), col[0].says(ANALYTE[0])
    if found[0].says("|".join(VALUE)):
        return has_several or (is_sure and any(map(companion_role, file.source.names)))
    # Stacked files of analytes by samples also repeat their analytes.
    return has_several and len(found) <= (
        _MOST_NUMBERS[1] if is_sure and not file.source.stacked else 1
    )


def refuse_if_long(source: Source) -> None:
    """Refuse a table that has the looks of a long file, although no name shows its analytes."""
    if not 3 <= len(source.names) <= HEAD or "role" in source.stated:
        return
    file, remedy = LongFile(source), "pass {} if so, or {} if each line is one sample"
    if roles := _by_looks(file):
        what = "each line looks like one cell: two ids and a value"
        is_series = says(roles["col"][0], WHEN)
        is_guess = source.header and file.numbers[1:] and not says(roles["value"], "|".join(VALUE))
        choices = {"layout": "long"} | roles, {"layout": "wide"}
        raise refusal(what, remedy, *choices, ask=bool(is_series or is_guess))
    if not file.units:
        return
    named = [field.name for field in file.numbers if field.says_only("value|result")]
    recurring = (f.lo for f in file.varying(file.labels) if 2 * file.count(f) <= file.n_lines)
    has_analytes = any(
        are_analytes(source.top.grid.distinct(at)[1].to_pylist()) for at in recurring
    )
    if (has_analytes and len(file.numbers) <= _MOST_NUMBERS[1]) or (
        len(named) == 1 and len(file.labels) > 2
    ):
        what = "each line looks like one result, but no column is named like its analyte"
        remedy = "name its columns with {}, {} and {}, or pass {} if each line is one sample"
        value = named[0] if named else ...
        raise refusal(
            what, remedy, {"row": ...}, {"col": ...}, {"value": value}, {"layout": "wide"}
        )


def _by_looks(file: LongFile) -> dict[str, Any] | None:
    """If two columns of labels tell the lines apart, the options that read each as one cell."""
    has_header, n = file.source.header is not None, file.n_lines
    most = 1 if has_header and not file.units else _MOST_NUMBERS[has_header]
    if not 1 <= len(file.numbers) <= most or len(file.labels) < 2:
        return None
    ids = [field for field in file.labels[:30] if not companion_role(field.name)]
    labels = file.repeating(file.varying(ids))
    # Where units differ from line to line, they follow the analyte.
    cols = [
        field
        for field in labels
        for unit in file.varying(file.units)
        if file.follows(unit, [field]) and 2 * file.count(field) <= n
    ]
    if len(labels) < 2 or (has_header and file.numbers[1:] and not cols):
        return None
    pairs = [(row, col) for col in cols for row in labels if row not in cols]
    first, second = max(pairs or combinations(labels, 2), key=lambda pair: file.count(*pair))
    row, col, value = [first], [second], file.numbers[0]
    if has_header:
        row = samples(file, col) or row if cols else row
        value = values(file, row, col)[0]
        row, col = repeats.completed(file, row, col, value)
    elif max(map(file.count, row + col)) > 2 / 3 * n or file.count(*row, *col) < 0.98 * n:
        return None
    if file.count(*row, *col) < n / (20 if cols else 4):
        return None
    return {"row": [f.name for f in row], "col": [f.name for f in col], "value": value.name}

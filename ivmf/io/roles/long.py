"""Which columns of a long file hold the sample, the analyte and the value."""

from typing import NamedTuple

from ivmf._inputs.grammar import Kind
from ivmf._inputs.roles import words_of
from ivmf.io.checks import repeats
from ivmf.io.errors import InputError, refusal
from ivmf.io.fields.grid import HEAD
from ivmf.io.names import (
    ANALYTE,
    ANY_ANALYTE,
    ITEM,
    OF_IDS,
    OF_THE_LABORATORY,
    RUN,
    SAMPLE,
    SOURCE,
    USER,
    VALUE,
    WHEN,
    is_id_name,
)
from ivmf.io.roles.fields import ROLES, Field, LongFile, not_saying, saying

_FOUND = (
    "calc|calculated|obs|observed|final"  # Beside such a concentration, a plain one is nominal.
)
_MOST_NUMBERS = 8  # columns of them on a line that is one cell


class Plan(NamedTuple):
    """The columns that make each line's ids, and the one of values."""

    row: list[Field]
    col: list[Field]
    value: Field


def plan(file: LongFile) -> Plan:
    """Give the roles, with as many columns of ids as it takes to keep distinct lines apart."""
    _refuse_if_grid(file)
    row, col = ids(file)
    value = file.asked["value"][0] if file.asked["value"] else _value(file, row, col)
    if file.source.header:
        row, col = repeats.told_apart(file, row, col, value)
    return Plan(row, col, value)


def _refuse_if_grid(file: LongFile) -> None:
    """Without names, only their order says which columns to read, and a grid has no such order."""
    if not file.source.header and not file.asked["value"] and len(file.numbers) > _MOST_NUMBERS:
        what = (
            f"each line has {len(file.source.names):,} fields, so this looks like a grid of values"
        )
        remedy = "read it as a table or, if each line is one cell, name its value with {}"
        raise refusal(what, remedy, {"value": ...})


def ids(file: LongFile) -> tuple[list[Field], list[Field]]:
    """The columns of ids: as the user says, as the names say, or the next in line."""
    seen: set[Field] = set()
    for role in ROLES:
        for field in seen.intersection(file.asked[role]):
            raise refusal(
                f"column {field.name!r} already has another role", "correct {}", {role: ...}
            )
        seen.update(file.asked[role])
    col = file.asked["col"] or analytes(file)
    row = file.asked["row"] or samples(file, col)
    rest = [field for field in file.free if field not in row + col]
    free = [field for field in rest if not field.says_only(VALUE[0])]
    n_ids, needs_value = (not row) + (not col), free == rest and not file.asked["value"]
    if len(free) < n_ids:
        raise _nothing_left(file, "row" if col else "col")
    # A time stamp or a line's own id is a row or a column only if there is nothing else.
    likely = [f for f in not_saying(free, WHEN) if words_of(f.name) not in (["id"], ["index"])]
    next_in_line = iter(likely if len(likely) >= n_ids + needs_value else free)
    return row or [next(next_in_line)], col or [next(next_in_line)]


def analytes(file: LongFile) -> list[Field]:
    """The column whose name most surely says that it holds the analytes, if there is one."""

    def merit(field: Field) -> tuple[bool, int]:
        """Of two that agree, prefer names to codes, and short names to long ones."""
        texts = file.source.grid.distinct(field.lo)[1][:HEAD].to_pylist()
        return not field.says("id|code|no|number"), -sum(map(len, texts))

    labels = not_saying(file.labels, f"{WHEN}|group|class|type")
    for among in (file.varying(labels), labels):
        for pattern in (ITEM, *ANALYTE):
            if named := saying(among, pattern):
                best = max([f for f in named if f.says_only(pattern)] or named, key=file.count)
                agreeing = (f for f in saying(named, OF_IDS) if file.count(f) == file.count(best))
                return [max([best, *agreeing], key=merit)]
    return []


def samples(file: LongFile, col: list[Field]) -> list[Field]:
    """The sample's own id or, if there is none, its source and its date."""
    if not file.source.header:
        return []
    others = [field for field in file.labels if field not in col]
    labels = [field for field in file.varying(others) if not (col and file.follows(field, col))]
    ours = not_saying(labels, OF_THE_LABORATORY)
    named = [field for field in others if field.says_only(f"{USER}|{SAMPLE}")]
    if own := file.varying(named) or saying(saying(ours, SAMPLE), OF_IDS) or named * (not ours):
        return [max(own, key=file.count)]
    if file.source.stacked:
        return [file.field(0)]

    places = not_saying(saying(ours, f"{SOURCE}|{ANALYTE[-1]}"), "type")
    subjects = [field for field in not_saying(ours, ANY_ANALYTE) if is_id_name(field.name)]
    runs = [field for field in ours if field.says_only(RUN)]
    sources = file.repeating(places) or file.repeating(subjects) or runs or places
    found = [max(sources, key=file.count)] if sources else []
    if col:
        found += [date for date in saying(ours, WHEN)[:1] if not file.follows(date, found)]
    if col and labels and not found:
        return [max(file.repeating(labels) or labels, key=lambda field: file.count(field, *col))]
    return found


def values(file: LongFile, row: list[Field], col: list[Field]) -> list[Field]:
    """The columns that may hold the values, the likeliest first."""
    numbers = [field for field in file.numbers if field not in row + col]
    like_values = saying(numbers, VALUE[0])
    exact = [field for field in like_values if field.says_only(VALUE[0])]
    named = [*saying(like_values, _FOUND), *(exact or like_values)] or saying(numbers, VALUE[1])
    found = list(dict.fromkeys(named or numbers))
    if not found[1:]:
        return found
    # A sample's own numbers, or an analyte's, repeat on each of its lines.
    return [f for f in found if not (file.follows(f, row) or file.follows(f, col))] or found


def _value(file: LongFile, row: list[Field], col: list[Field]) -> Field:
    found = values(file, row, col) or [f for f in file.free if f not in row + col][:1]
    if not found:
        raise _nothing_left(file, "value")
    if not (found[1:] and file.source.header):
        return found[0]
    # A result is often given twice: as text with its marks, and as a number.
    lo, hi, kind, _ = file.source.top.cells.take([field.lo for field in found])
    both = (lo == hi).all(0)
    if both.any() and (lo[:, both] == lo[0, both]).all():
        return found[int(((lo < hi) & (kind > Kind.MISSING)).sum(1).argmax())]
    raise refusal(
        f"the values could be in column {found[0].name!r} or {found[1].name!r}",
        "pass {} or another or, if every column holds values, read the file as a table with {}",
        {"value": found[0].name},
        {"layout": "wide"},
        ask=not found[0].says(_FOUND),
    )


def _nothing_left(file: LongFile, role: str) -> InputError:
    ones = "add a column of ones to a list of pairs, or " * (role == "value")
    what = f"no column is left for the {role}s among {file.source.names[:8]}"
    return refusal(what, ones + "if the separator is unusual, pass {}", {"sep": ...})

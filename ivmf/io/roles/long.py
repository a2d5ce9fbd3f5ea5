"""Which columns of a long file hold the sample, the analyte and the value, if it is one."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

from ivmf._inputs.roles import named_for, words_of
from ivmf.io.checks.repeats import Keys
from ivmf.io.errors import refusal
from ivmf.io.fields.grid import HEAD
from ivmf.io.grammar import Kind, is_measurement
from ivmf.io.labels import is_known, position, positions
from ivmf.io.names import (
    ANALYTE,
    FRACTION,
    ITEM,
    OF_IDS,
    OF_THE_LABORATORY,
    REPLICATE,
    SAMPLE,
    SOURCE,
    USER,
    VALUE,
    WHEN,
    companion_role,
    is_id_name,
    says,
    says_only,
)
from ivmf.io.options import listed
from ivmf.io.roles.companions import holds_units
from ivmf.io.roles.flags import asked_flags, read_flags
from ivmf.io.roles.pairs import Variable, pair_up
from ivmf.io.source import Source

ROLES = ("row", "col", "value")
_ANY_ANALYTE = "|".join([ITEM, *ANALYTE])
_FOUND = "calc|calculated|obs|observed|final"  # beside which a plain concentration is the nominal
_MOST_NUMBERS = 4, 8  # columns of them in a long file, without a header and with one


class Plan(NamedTuple):
    """The columns that make each line's ids, and the one of values."""

    row: list[int]
    col: list[int]
    value: Variable


def may_be_long(names: Sequence[str] | None) -> bool:
    """Whether a header has a column named like that of a long file's analytes."""
    return len(names or ()) <= HEAD and any(says(name, _ANY_ANALYTE) for name in names or ())


def refuse_if_long(source: Source) -> None:
    """Refuse a table that has the looks of a long file, although no name shows its analytes."""
    if not 3 <= len(source.names) <= HEAD or "role" in source.stated:
        return
    columns, remedy = Columns(source), "pass {} if so, or {} if each line is one sample"
    if roles := columns.guess():
        what, choice = "each line looks like one cell: two ids and a value", {"layout": "long"}
        raise refusal(
            what, remedy, choice | roles, {"layout": "wide"}, ask=says(roles["col"][0], WHEN)
        )
    values = [name for name in source.names if says_only(name, "value|result")]
    has_units = any(holds_units(source.top, at) for at in columns.free)
    if len(values) == 1 and has_units and len(source.names) > 4:
        what = "each line looks like one result, but no column is named like its analyte"
        raise refusal(
            what, remedy, {"row": ..., "col": ..., "value": values[0]}, {"layout": "wide"}
        )


class Columns:
    """The columns of a file that may be long, and the search for their roles."""

    def __init__(self, source: Source) -> None:
        self.source, self.names, self.keys = source, source.names, Keys(source.grid)
        self.variables = {each.lo: each for each in _variables(source)}
        self.asked = {role: self._as_asked(role) for role in ROLES}
        given = [at for role in ROLES for at in self.asked[role]]
        for at in (at for at in given if given.count(at) > 1):
            role = next(role for role in reversed(ROLES) if at in self.asked[role])
            raise refusal(
                f"column {self.names[at]!r} already has another role", "correct {}", {role: ...}
            )
        ignored = [key for key in listed(source.options.ignore) if is_known(key, self.names)]
        self.ignored = set(positions(ignored, self.names, "ignore"))
        taken = {
            *given,
            *self.ignored,
            *source.named("limit"),
            *source.named("unit"),
            *asked_flags(source),
        }
        self.free = [
            at for at in self.variables if at not in taken and not read_flags(source.top, at)
        ]
        if source.header and not source.header[0] and len(self.free) + len(given) > len(ROLES):
            self.free = [at for at in self.free if at]  # the line numbers that pandas and R write

    def _as_asked(self, role: str) -> list[int]:
        pairs = {each.name: at for at, each in self.variables.items() if not each.is_single}
        keys = listed(getattr(self.source.options, role))
        return list(
            dict.fromkeys(pairs.get(key) or position(key, self.names, role) for key in keys)
        )

    def _name(self, at: int) -> object:
        return self.variables[at].name if at in self.variables else self.names[at]

    @cached_property
    def _kinds(self) -> tuple[list[int], list[int]]:
        """The free columns that could hold ids, and those that could hold values."""
        lo, hi, kind, _ = top = self.source.top.cells
        measured = is_measurement(top) & (kind != Kind.COMBINED)
        is_numeric, is_whole = (
            measured.sum(1) > (kind > Kind.GARBLED).sum(1),
            (lo == hi.round()).all(1),
        )
        labels, numbers = [], []
        for at in self.free:
            name = self._name(at)
            if companion_role(name) not in (None, "qualifier") or holds_units(self.source.top, at):
                continue
            is_label = is_id_name(name) or named_for(str(name)) if self.source.header else at < 2
            is_label = is_label or says(name, "id|identifier|number|code|method|batch")
            is_label = is_label or says_only(name, f"{_ANY_ANALYTE}|{SAMPLE}|{USER}|{SOURCE}")
            if not is_label and (is_numeric[at] or says_only(name, VALUE[0])):
                numbers.append(at)
            elif self.source.header or (at < 2 and (is_whole[at] or not is_numeric[at])):
                labels.append(at)
        return labels, numbers

    def _varying(self, among: Sequence[int]) -> list[int]:
        return [at for at in among if self.keys.count(at) > 1]

    def _analytes(self) -> list[int]:
        """The column with the surest name. Of two that agree, that with shorter names, not codes."""
        labels = [
            at for at in self._kinds[0] if not says(self.names[at], f"{WHEN}|group|class|type")
        ]
        for among in (self._varying(labels), labels):
            for pattern in (ITEM, *ANALYTE):
                for test in (says_only, says):
                    if named := [at for at in among if test(self.names[at], pattern)]:
                        return [max(named, key=self._merit_of_analytes)]
        return []

    def _merit_of_analytes(self, at: int) -> tuple[int, bool, int]:
        texts = self.source.grid.distinct(at)[1][:HEAD].to_pylist()
        return (
            len(self.source.grid.distinct(at)[1]),
            not says(self.names[at], "id|code|no|number"),
            -sum(map(len, texts)),
        )

    def _samples(self, col: Sequence[int]) -> list[int]:
        """The sample's own id or, if there is none, its source and its date."""
        names, keys = self.names, self.keys
        labels = [at for at in self._kinds[0] if at not in col]
        own = [at for at in labels if says_only(names[at], f"{USER}|{SAMPLE}")]
        labels = [at for at in self._varying(labels) if not (col and keys.follows(at, col))]
        ours = [at for at in labels if not says(names[at], OF_THE_LABORATORY)]
        own = (
            self._varying(own)
            or [at for at in ours if says(names[at], SAMPLE) and says(names[at], OF_IDS)]
            or own * (not ours)
        )
        if own or self.source.stacked:
            return [max(own, key=keys.count, default=0)]
        repeating = [at for at in ours if keys.count(at) < keys.n_lines]
        sources = [
            at
            for at in ours
            if says(names[at], f"{SOURCE}|{ANALYTE[-1]}") and not says(names[at], "type")
        ]
        sources = (
            [at for at in sources if at in repeating]
            or [at for at in repeating if is_id_name(names[at])]
            or sources
        )
        dates = [at for at in ours if says(names[at], WHEN)]
        found = [max(sources, key=keys.count)] if sources else []
        if col and not (found or dates):
            return [max(repeating or labels, key=lambda at: keys.count(at, *col))] if labels else []
        return found + [at for at in dates[:1] if col and not keys.follows(at, found)]

    def _values(self, ids: Sequence[int]) -> list[int]:
        """The columns that may hold the values: those with the surest name, or else all."""
        numbers = [at for at in self._kinds[1] if at not in ids]
        for test, pattern in ((says_only, VALUE[0]), (says, VALUE[0]), (says, VALUE[1])):
            if named := [at for at in numbers if test(self._name(at), pattern)]:
                loosely = [at for at in numbers if says(self._name(at), VALUE[0])]
                return [
                    at for at in loosely if says(self._name(at), _FOUND) and at not in named
                ] + named
        return numbers

    def is_long(self) -> bool:
        """Whether the analytes that a name proposes repeat, and each sample has several."""
        if not (col := self._analytes()) or not (row := self._samples(col)):
            return False
        keys, names, values = self.keys, self.names, self._values([*row, *col])
        is_named = bool(values) and says(self._name(values[0]), "|".join(VALUE))
        is_exact = says_only(names[col[0]], _ANY_ANALYTE) and (
            self.source.stacked or says_only(names[row[0]], f"{USER}|{SAMPLE}")
        )
        if is_exact and (
            says_only(self._name(values[0]), VALUE[0]) if values else says(names[col[0]], ITEM)
        ):
            return True
        if not values or not 1 < keys.count(*col) <= keys.n_lines / 2:
            return False
        has_several = keys.count(*row, *col) > 1.2 * keys.count(*row)
        is_sure = says(names[col[0]], ANALYTE[0])
        if is_named:
            return has_several or (is_sure and any(map(companion_role, names)))
        values = self._of_lines(values, row, col)
        return has_several and len(values) <= (_MOST_NUMBERS[1] if is_sure else 1)

    def _of_lines(self, values: list[int], row: Sequence[int], col: Sequence[int]) -> list[int]:
        """A sample's own numbers, or an analyte's, repeat on each of its lines."""
        if not values[1:]:
            return values
        return [
            at for at in values if not any(self.keys.follows(at, ids) for ids in (row, col))
        ] or values

    def ids(self) -> tuple[list[int], list[int]]:
        """The columns of ids: as the user says, as the names say, or the next in line."""
        row, col = self.asked["row"], self.asked["col"]
        if self.source.header:
            col = col or self._analytes()
            row = row or self._samples(col)
        free = [
            at
            for at in self.free
            if at not in row + col and not says_only(self._name(at), VALUE[0])
        ]
        # A time stamp or a line id is a row or a column only if there is nothing else.
        unlikely = [
            at
            for at in free
            if says(self.names[at], WHEN) or words_of(self.names[at]) in (["id"], ["index"])
        ]
        needed = (
            (not row)
            + (not col)
            + (not self.asked["value"] and len(free) == len(self.free) - len(row + col))
        )
        free = (
            [at for at in free if at not in unlikely]
            if len(free) - len(unlikely) >= needed
            else free
        )
        if len(free) < (not row) + (not col):
            raise self._nothing_left("row" if col else "col")
        return row or [free.pop(0)], col or [free.pop(0)]

    def _nothing_left(self, role: str) -> ValueError:
        ones = "add a column of ones to a list of pairs, or " * (role == "value")
        what = f"no column is left for the {role}s among {self.names[:8]}"
        return refusal(what, ones + "if the separator is unusual, pass {}", {"sep": ...})

    def plan(self) -> Plan:
        """Give the roles, with as many columns of ids as it takes to keep distinct lines apart."""
        row, col = self.ids()
        at = (self.asked["value"] or [self._value(row, col)])[0]
        value = self.variables.get(at, Variable(self.names[at], at, at))
        if not self.source.header or self.source.options.duplicates:
            return Plan(row, col, value)
        more_rows, more_cols = self.told_apart(row, col, at)
        if (more_rows != row and self.asked["row"]) or (more_cols != col and self.asked["col"]):
            named = {"row": more_rows, "col": more_cols}
            added = [self.names[at] for at in more_rows + more_cols if at not in row + col]
            raise refusal(
                f"lines with the same ids differ in column {added[0]!r}",
                "pass {} if that tells them apart, or {} if they are replicates",
                {
                    role: [self.names[at] for at in named[role] if at not in self.asked[role]]
                    for role in named
                },
                {"duplicates": "keep"},
            )
        return Plan(more_rows, more_cols, value)

    def _value(self, row: Sequence[int], col: Sequence[int]) -> int:
        values = self._of_lines(self._values([*row, *col]), row, col)
        others = [at for at in self.free if at not in (*row, *col)]
        if not (values or others):
            raise self._nothing_left("value")
        if not self.source.header or not values[1:]:
            return (values or others)[0]
        # A result is often given twice, as text with its marks and as a number.
        lo, hi, kind, _ = self.source.top.cells.take(values)
        both = (lo == hi).all(0) & (kind == Kind.VALUE).all(0)
        if both.any() and (lo[:, both] == lo[0, both]).all():
            return values[int(((lo < hi) & (kind > Kind.MISSING)).sum(1).argmax())]
        raise refusal(
            f"the values could be in column {self._name(values[0])!r} or {self._name(values[1])!r}",
            "pass {} or another, or {} if every column holds values",
            *({"value": self._name(values[0])}, {"layout": "wide"}),
            ask=not says(self._name(values[0]), _FOUND),
        )

    def told_apart(self, row: list[int], col: list[int], value: int) -> tuple[list[int], list[int]]:
        """Add to the ids the columns that tell their repeats apart, and an analyte's fractions."""
        keys, names = self.keys, self.names
        labels, numbers = (
            [at for at in kind if at not in (*row, *col, value)] for kind in self._kinds
        )
        if not self.asked["col"]:
            col = (
                col
                + [
                    at for at in labels if says(names[at], "fraction") and not keys.follows(at, col)
                ][:1]
            )
        if not (labels or numbers) or keys.count(*row, *col) == keys.n_lines:
            return row, col
        top = self.source.top.cells
        whole = [
            at
            for at in numbers
            if (top.lo[at] == top.hi[at].round()).all() and not says(names[at], "|".join(VALUE))
        ]
        has_own_id = says(names[row[0]], SAMPLE)
        others = [
            at
            for at in labels + whole
            if not says(names[at], REPLICATE + "|well" * has_own_id)
            and (keys.count(at) < keys.n_lines or says(names[at], f"{SAMPLE}|date"))
        ]
        while keys.count(*row, *col) < keys.n_lines:
            of_col = [
                at
                for at in others
                if says(names[at], f"{FRACTION}|method|type") and not says(names[at], SAMPLE)
            ]
            gains = [(keys.splits(at, col, row), True, -at) for at in of_col]
            gains += [(keys.splits(at, row, col), False, -at) for at in others]
            gain, is_col, at = max(gains, default=(0, False, 0))
            if not gain:
                break
            row, col = (row, [*col, -at]) if is_col else ([*row, -at], col)
        return row, col

    def guess(self) -> dict[str, Any] | None:
        """If each line is one cell by its looks alone: the options that read it so."""
        (labels, values), keys, n = self._kinds, self.keys, self.keys.n_lines
        has_header = self.source.header is not None
        if not 1 <= len(values) <= _MOST_NUMBERS[has_header] or len(labels) < 2:
            return None
        units = [at for at in self.free if holds_units(self.source.top, at) and keys.count(at) > 1]
        labels = [at for at in labels[:30] if 1 < keys.count(at) < n]
        # Where units differ from line to line, they follow the analyte.
        cols = [
            at
            for at in labels
            for unit in units
            if keys.follows(unit, [at]) and 2 * keys.count(at) <= n
        ]
        if len(labels) < 2 or (has_header and values[1:] and not cols):
            return None
        pairs = [(at, col) for col in cols for at in labels if at not in cols]
        row, col = max(pairs or combinations(labels, 2), key=lambda pair: keys.count(*pair))
        cells = keys.count(row, col)
        if not has_header and (max(map(keys.count, (row, col))) > 2 / 3 * n or cells < 0.98 * n):
            return None
        value = (
            self._of_lines(self._values([row, col]), [row], [col])[0] if has_header else values[0]
        )
        rows, cols = self.told_apart([row], [col], value) if has_header else ([row], [col])
        if keys.count(*rows, *cols) < n / 20:
            return None
        ids = {"row": [self.names[at] for at in rows], "col": [self.names[at] for at in cols]}
        return ids | {"value": self.names[value]}


def _variables(source: Source) -> Iterator[Variable]:
    """Here from and to are usually the two ids of a link, and not the ends of a range."""
    names = source.names
    for each in pair_up(source.distinct_header, range(len(names))):
        is_value = each.name == source.options.value or says(names[each.lo], VALUE[0])
        if each.is_single or is_value or "from" not in words_of(names[each.lo]):
            yield each
        else:
            yield from (Variable(names[at], at, at) for at in sorted(each[1:]))

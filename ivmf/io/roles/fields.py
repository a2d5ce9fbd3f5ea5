"""The columns of a file that may be long, and how they group its lines."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ivmf._inputs.grammar import Kind, is_measurement
from ivmf._inputs.roles import named_for, words_of
from ivmf._typing import Integers
from ivmf.io import names
from ivmf.io.fields.grid import HEAD, in_threads
from ivmf.io.labels import is_known, position, positions
from ivmf.io.options import listed
from ivmf.io.roles.companions import holds_units
from ivmf.io.roles.flags import asked_flags, read_flags
from ivmf.io.roles.pairs import pair_up
from ivmf.io.source import Source

ROLES = ("row", "col", "value")
_MANY_LINES = 100_000


class Field(NamedTuple):
    """A column, or the pair that holds the ends of a range."""

    name: str | int
    lo: int
    hi: int

    def says(self, pattern: str) -> bool:
        """Whether a word of the name is one of `pattern`'s."""
        return names.says(self.name, pattern)

    def says_only(self, pattern: str) -> bool:
        """Whether the name has no other words, but those like `id`."""
        return names.says_only(self.name, pattern)


def saying(fields: Iterable[Field], pattern: str) -> list[Field]:
    """The fields that have such a word in their names."""
    return [field for field in fields if field.says(pattern)]


def not_saying(fields: Iterable[Field], pattern: str) -> list[Field]:
    """The fields that have none."""
    return [field for field in fields if not field.says(pattern)]


class LongFile:
    """A file's fields: those that the user has `asked` for in a role, and those that are `free`."""

    def __init__(self, source: Source) -> None:
        self.source, self.n_lines = source, len(source.grid)
        self._groups: dict[tuple[Field, ...], tuple[Integers, int]] = {}
        fields = list(self._all())
        self.asked = {role: self._named_by(role, fields) for role in ROLES}
        ignored = [key for key in listed(source.options.ignore) if is_known(key, source.names)]
        self.ignored = set(positions(ignored, source.names, "ignore"))
        given = [field.lo for role in ROLES for field in self.asked[role]]
        about_values = {*source.named("limit"), *source.named("unit"), *asked_flags(source)}
        self.free = [
            field
            for field in fields
            if field.lo not in {*given, *self.ignored, *about_values}
            and not read_flags(source.top, field.lo)
        ]
        if source.header and not source.header[0] and len(self.free) + len(given) > len(ROLES):
            self.free = [field for field in self.free if field.lo]  # as pandas and R number lines

    def _all(self) -> Iterator[Field]:
        """Here from and to are usually the two ids of a link, and not the ends of a range."""
        source = self.source
        for each in pair_up(source.distinct_header, range(len(source.names))):
            lower = source.names[each.lo]
            is_value = each.name == source.options.value or names.says(lower, names.VALUE[0])
            if not each.is_single and (is_value or "from" not in words_of(lower)):
                yield Field(*each)
            else:
                yield from map(self.field, sorted({each.lo, each.hi}))

    def field(self, at: int) -> Field:
        """The field of one column."""
        return Field(self.source.names[at], at, at)

    def _named_by(self, role: str, fields: Sequence[Field]) -> list[Field]:
        pairs = {field.name: field for field in fields if field.lo != field.hi}
        keys, known = listed(getattr(self.source.options, role)), self.source.names
        found = (pairs.get(key) or self.field(position(key, known, role)) for key in keys)
        return list(dict.fromkeys(found))

    @cached_property
    def labels(self) -> list[Field]:
        """The free fields that could hold ids. Without a header, those are the first two."""
        if self.source.header:
            labels = [field for field in self._data if field not in self.numbers]
            if self.n_lines > _MANY_LINES:  # Each will be looked at, so let the threads share that.
                in_threads(self.source.grid.distinct, [(field.lo,) for field in labels])
            return labels
        return [f for f in self._data if f.lo < 2 and (self.is_whole(f) or not self._is_numeric(f))]

    @cached_property
    def numbers(self) -> list[Field]:
        """The free fields that could hold values."""
        if not self.source.header:
            return [field for field in self._data if field.lo >= 2 and self._is_numeric(field)]
        return [
            field
            for field in self._data
            if not _is_named_as_label(field)
            and (self._is_numeric(field) or field.says_only(names.VALUE[0]))
        ]

    @cached_property
    def units(self) -> list[Field]:
        """The free fields that hold units."""
        return [field for field in self.free if holds_units(self.source.top, field.lo)]

    @cached_property
    def _data(self) -> list[Field]:
        others = (field for field in self.free if field not in self.units)
        return [f for f in others if names.companion_role(f.name) in (None, "qualifier")]

    def _is_numeric(self, field: Field) -> bool:
        cells = self.source.top.cells.take(field.lo)
        n_numbers = np.count_nonzero(is_measurement(cells) & (cells.kind != Kind.COMBINED))
        return bool(n_numbers > np.count_nonzero(cells.kind > Kind.GARBLED))

    def is_whole(self, field: Field) -> bool:
        """Whether a field holds whole numbers."""
        lo, hi, *_ = self.source.top.cells.take(field.lo)
        return bool((lo == hi.round()).all())

    def count(self, *fields: Field) -> int:
        """How many different combinations these fields hold."""
        return self._grouped(fields)[1]

    def follows(self, field: Field, key: Sequence[Field]) -> bool:
        """Whether lines that agree in the `key` agree in this field too."""
        return _follows(*self._grouped(tuple(key)), self._grouped((field,))[0])

    def varying(self, fields: Iterable[Field]) -> list[Field]:
        """Those that are not the same on all lines."""
        return [field for field in fields if self.count(field) > 1]

    def repeating(self, fields: Iterable[Field]) -> list[Field]:
        """Those that are not different on every line."""
        return [field for field in fields if self.count(field) < self.n_lines]

    def _grouped(self, fields: tuple[Field, ...]) -> tuple[Integers, int]:
        if not fields:
            return np.zeros(self.n_lines, np.int32), 1
        if fields not in self._groups:
            codes, distinct = self.source.grid.distinct(fields[-1].lo)
            own = codes, len(distinct)
            self._groups[fields] = (
                _crossed(*self._grouped(fields[:-1]), *own) if fields[1:] else own
            )
        return self._groups[fields]


def _is_named_as_label(field: Field) -> bool:
    return bool(
        names.is_id_name(field.name)
        or named_for(str(field.name))
        or field.says("id|identifier|number|code|method|batch")
        or field.says_only(f"{names.ANY_ANALYTE}|{names.SAMPLE}|{names.USER}|{names.SOURCE}")
    )


def _follows(first: Integers, n: int, second: Integers) -> bool:
    """Whether codes below `n` determine the `second` ones. The top lines mostly show if not."""
    last = np.zeros(n, second.dtype)
    for lines in (slice(HEAD), slice(None)):
        last[first[lines]] = second[lines]
        if not np.array_equal(last[first[lines]], second[lines]):
            return False
    return True


def _crossed(first: Integers, n: int, second: Integers, m: int) -> tuple[Integers, int]:
    """Number the combinations of two codes, which are below `n` and `m`."""
    if _follows(first, n, second):
        return first, n
    key = first * np.int64(m) + second
    if n * m > 8 * len(key):
        codes, combinations = pd.factorize(key)
        return codes, len(combinations)
    occurs = np.zeros(n * m, bool)
    occurs[key] = True
    return (np.cumsum(occurs, dtype=np.int32) - 1)[key], int(occurs.sum())

"""Group a file's columns into variables: lower and upper ends, and values with their qualifier."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from ivmf.io.cells import Cells, Kind
from ivmf.io.labels import words_of

_ENDS = [
    ("l", "u"), ("lo", "hi"), ("lo", "up"), ("low", "high"), ("lower", "upper"), ("lb", "ub"),
    ("min", "max"), ("minimum", "maximum"), ("from", "to"),
]  # fmt: skip
_QUALIFIER_WORDS = {"qualifier", "qual", "relation", "operator", "modifier", "sign", "flag"}


class Variable(NamedTuple):
    """One column of the result, and the positions of the file's columns that make it."""

    name: str | int
    lo: int
    hi: int
    qualifier: int | None = None


def titles(names: Sequence[str] | None, width: int) -> list[str | int]:
    """Column names without the apostrophe that protects them; positions if there are none."""
    return list(range(width)) if names is None else [name.removeprefix("'") for name in names]


def _word_spans(name: str) -> list[tuple[int, int]]:
    return [word.span() for word in re.finditer(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _partners(name: str) -> Iterator[tuple[str, str]]:
    """If `name` could be a lower end: the name of its upper end, and the name they share."""
    spans = _word_spans(name)
    spans += [glued.span() for glued in re.finditer(r"(?i)^min|min$", name)]  # tmin, mintemp
    for start, end in spans:
        before, after = name[:start], name[end:]
        for lower, upper in _ENDS:
            if name[start:end].lower() == lower:
                left, right = before, after
                if before[-1:] + after[:1] in ("()", "[]"):
                    left, right = before[:-1], after[1:]
                stem = (left.rstrip(" _.-") + right if left else right).strip(" _.-")
                yield (before + upper + after).casefold(), stem or "value"


def pair_up(names: Sequence[str] | None, positions: Iterable[int]) -> list[Variable]:
    """The variables that these columns make, in the file's order."""
    if names is None:
        return [Variable(at, at, at) for at in positions]
    free = dict.fromkeys(positions)
    by_name = {names[at].casefold(): at for at in free}
    taken = set(names)
    variables = []
    for at in list(free):
        name = names[at]
        if at not in free or name.startswith("'"):
            continue
        if name == "$I" and at + 1 in free and at + 2 in free:  # RSDA's marker of a range
            variables.append(Variable(names[at + 1], at + 1, at + 2))
            del free[at], free[at + 1], free[at + 2]
        elif name == "$C":  # and of a number
            del free[at]
        else:
            for partner, stem in _partners(name):
                if (upper := by_name.get(partner, -1)) in free:
                    variables.append(Variable(stem + " range" * (stem in taken), at, upper))
                    del free[at], free[upper]
                    break
    for at in free:
        variables.append(Variable(names[at].removeprefix("'") or f"column {at + 1}", at, at))
    return sorted(variables, key=lambda variable: min(variable.lo, variable.hi))


def stray_ends(names: Sequence[str], variables: Sequence[Variable]) -> dict[int, str]:
    """The columns that look like half a pair, and the name that each one's partner would have.

    `max_speed` may well stand alone: it is suspect only if the table has pairs of `min` and `max`,
    or a name that is nearly `min_speed`.
    """
    if not names:
        return {}
    in_use: dict[str, str] = {}
    for pair in (variable for variable in variables if not is_single(variable)):
        lower, upper = (set(words_of(names[at])) for at in (pair.lo, pair.hi))
        for a, b in _ENDS:
            if a in lower - upper and b in upper - lower:
                in_use |= {a: b, b: a}
    # A lone l or u is more often a unit.
    opposite = {a: b for ends in _ENDS[:0:-1] for a, b in (ends, ends[::-1])} | in_use
    alone = {v.lo: names[v.lo] for v in variables if is_single(v) and names[v.lo][:1] != "'"}
    strays = {}
    for at, name in alone.items():
        for start, end in _word_spans(name):
            if (word := name[start:end].lower()) in opposite:
                partner = name[:start] + opposite[word] + name[end:]
                beside = (alone.get(at + step, "").lower() for step in (-1, 1))
                others = [other for other in beside if word not in words_of(other)]
                if word in in_use or get_close_matches(partner.lower(), others, cutoff=0.85):
                    strays[at] = partner
    return strays


def is_single(variable: Variable) -> bool:
    """Whether a variable has one column of values, and not one for each end."""
    return variable.lo == variable.hi


def is_qualifier(variable: Variable, cells: Cells) -> bool:
    """Whether a column holds `<`, `>` and `=`, or is named so and happens to be empty."""
    kind = cells.kind[variable.lo]
    if not is_single(variable) or (kind == Kind.VALUE).any():
        return False
    signs, others = (kind == Kind.QUALIFIER).sum(), (kind > Kind.QUALIFIER).sum()
    if others:
        return bool(signs >= others)
    return bool(signs or (not kind.any() and _QUALIFIER_WORDS & set(words_of(variable.name))))


def attach(qualifiers: Sequence[Variable], values: Sequence[Variable]) -> list[Variable]:
    """Give each qualifier to the value that it is named after, or else to its neighbour."""
    singles = {value.lo: value for value in values if is_single(value)}
    by_words = {frozenset(words_of(value.name)) - {"value"}: at for at, value in singles.items()}
    owners, unnamed = {}, []
    for qualifier in qualifiers:
        stem = frozenset(words_of(qualifier.name)) - _QUALIFIER_WORDS
        if stem in by_words or len(singles) == 1:
            owners[by_words.get(stem, next(iter(singles)))] = qualifier.lo
        else:
            unnamed.append(qualifier)
    sides = [step for step in (1, -1) if all(each.lo + step in singles for each in unnamed)]
    if unnamed and len(sides) == 1:
        owners |= {qualifier.lo + sides[0]: qualifier.lo for qualifier in unnamed}
    if strays := [each for each in qualifiers if each.lo not in owners.values()]:
        raise ValueError(
            f"column {strays[0].name!r} holds qualifiers, but of which column is unclear; name it "
            "after that column, as in 'lead' and 'lead qualifier'"
        )
    return [value._replace(qualifier=owners.get(value.lo)) for value in values]

"""Columns that are about another: its flags, its detection limit, its error or its unit."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from ivmf._inputs.grammar import Kind, is_measurement
from ivmf._runtime.units import is_unit
from ivmf.io.errors import refusal
from ivmf.io.names import COMPANIONS, companion_role, says, spaced
from ivmf.io.roles.flags import Flags, asked_flags, read_flags
from ivmf.io.roles.pairs import Variable
from ivmf.io.source import Source

_OF_VALUES = re.compile(r"\b(?:value|va|conc|result)\b")
_OF_COMPANIONS = re.compile(r"\b(?:code|cd|text|is|left|right)\b")


class Companion(NamedTuple):
    """A column that is `what` to the variable `owner`, or to all if it has none.

    `what` is a key of `COMPANIONS`, or "code" for flags that belong to no variable.
    """

    what: str
    at: int
    owner: Variable | None
    flags: Flags | None = None


def _stem(name: object, what: str = "") -> str:
    """The name without what marks it as a companion, in a form that can be compared."""
    words = spaced(name)
    if what:
        words = _OF_COMPANIONS.sub("", re.sub(rf"\b(?:{COMPANIONS[what]})\b", "", words))
    return re.sub(r"[\W_]", "", _OF_VALUES.sub("", words))


def holds_units(source: Source, at: int) -> bool:
    """Whether a column holds units, going by its cells and its name."""
    named = companion_role(source.names[at]) == "unit"
    # Under another name, a lone m or g is more often a sex or a group.
    first = source.grid.cell(0, at)
    if not named and (not is_unit(first) or first.lower() in ("m", "g")):
        return False
    units = [is_unit(text) for text in source.grid.distinct(at)[1][:200].to_pylist() if text]
    return any(units) if named else 3 * sum(units) > 2 * len(units)


def _proposed(source: Source, at: int, *, is_text: bool) -> Companion | None:
    what = companion_role(source.names[at])
    if is_text and holds_units(source, at):
        return Companion("unit", at, None)
    if (what or is_text) and (flags := read_flags(source, at)):
        return Companion("qualifier", at, None, flags)
    if what not in ("limit", "error") or not is_measurement(cells := source.parse([at])).any():
        return None
    # No error is under a detection limit, but selenium often is.
    is_censored = (cells.lo < cells.hi) & (cells.kind > Kind.MISSING) & (cells.kind <= Kind.BEYOND)
    return None if what == "error" and is_censored.any() else Companion(what, at, None)


def find_companions(
    source: Source, numbers: Sequence[Variable], others: Iterable[int], layout: str
) -> list[Companion]:
    """Find them among `numbers` and `others`. In a long file, all are about its one value."""
    names, others, flagged = source.names, set(others), asked_flags(source)
    asked = {
        at: Companion(what, at, None) for what in ("limit", "unit") for at in source.named(what)
    }
    asked |= {
        at: Companion("qualifier", at, None, read_flags(source, at, flagged[at])) for at in flagged
    }
    singles = {each.lo for each in numbers if each.is_single and layout != "long"}
    maybe = (at for at in others | singles if at in others or companion_role(names[at]))
    proposed = (_proposed(source, at, is_text=at in others) for at in maybe if at not in asked)
    replaced = {each.what for each in asked.values()} - {"qualifier"} if layout == "long" else ()
    found = [*asked.values(), *(each for each in proposed if each and each.what not in replaced)]
    found.sort(key=lambda each: each.at)
    if layout == "long":
        # If one column marks the non-detects, another with no known flag is about something else.
        if any(flags and any(flags.sides) for *_, flags in found):
            found = [c for c in found if not c.flags or any(c.flags.sides) or c.at in asked]
        # Of several columns of units, the others are those of a depth, a weight or the like.
        units = [
            at
            for what, at, *_ in found
            if what == "unit" and not says(names[at], COMPANIONS["limit"])
        ]
        farther = sorted(units, key=lambda at: abs(at - numbers[0].lo - 0.5))[1:]
        return [each._replace(owner=numbers[0]) for each in found if each.at not in farther]

    owners, kept = _owners(source, numbers, found, flagged) if found else {}, []
    for what, at, _, flags in found:
        if flags and (any(flags.sides) or at in asked) and at not in owners:
            raise refusal(
                f"column {names[at]!r} holds qualifiers, but of which column is unclear",
                "name it as in 'lead' and 'lead qualifier', pass {} if it follows its values, or "
                "{} if it qualifies nothing",
                *({"flag": [names[at] or at]}, {"ignore": [names[at] or at]}),
                ask=True,
            )
        is_general = at in asked or what == "unit" or not _stem(names[at], what)
        if owners.get(at) or (
            not flags and (layout == "transposed" or (is_general and what != "error"))
        ):
            kept.append(Companion(what, at, owners.get(at), flags))
        elif flags and (at not in others or companion_role(names[at])):
            kept.append(Companion("code", at, None))
    return kept


def _owners(
    source: Source, numbers: Sequence[Variable], found: list[Companion], asked: Iterable[int]
) -> dict[int, Variable | None]:
    """The column that each is named after, or else its neighbour. None is one that is not read."""
    taken = {each.at for each in found}
    values = {each.lo: each for each in numbers if each.lo not in taken}
    owners = _by_name(source.names, values.values(), taken)

    # Columns that are all called Unit or LOD each follow their own values.
    for what in ("unit", "limit"):
        alike = [each.at for each in found if each.what == what and each.at not in owners]
        before = np.searchsorted(list(values), alike) - 1
        if len(set(before.tolist()) - {-1}) == len(values) > 1:
            owners |= {at: list(values.values())[k] for at, k in zip(alike, before, strict=True)}

    unnamed = {at: flags for _, at, _, flags in found if flags and at not in owners}
    bounding = [at for at, flags in unnamed.items() if any(flags.sides)]
    if len(values) == 1:
        return owners | dict.fromkeys(bounding, *values.values())
    if not unnamed:
        return owners
    # Between a value and its flags may stand its limits, or columns for them that are empty.
    named = {at: role for at, name in enumerate(source.names) if (role := companion_role(name))}
    empty = {at for at in named.keys() - taken if source.grid.is_empty(at).all()}
    between = empty | (taken - unnamed.keys())

    def neighbour(at: int, step: int) -> Variable | None:
        return values.get(next(k for k in count(at + step, step) if k not in between))

    unused = [at for at in empty if named[at] == "qualifier"]
    for among in (bounding, list(unnamed), [*unnamed, *unused]):
        steps = [step for step in (1, -1) if all(neighbour(at, step) for at in among)]
        if len(steps) == 1:  # But TRUE and FALSE could be about the whole row.
            beside = (at for at in bounding if not unnamed[at].is_truth)
            owners |= {at: neighbour(at, steps[0]) for at in beside}
            break
    return {at: owner for at in asked if (owner := neighbour(at, -1))} | owners


def _by_name(
    names: Sequence[object], values: Collection[Variable], companions: set[int]
) -> dict[int, Variable | None]:
    """The columns that these `companions` are named after."""
    # Pb_flag is that of Pb_ppm, unless there is also a Pb_ppb.
    firsts = [spaced(each.name).partition(" ")[0] for each in values]
    counts, by_first = Counter(firsts), zip(firsts, values, strict=True)
    by_stem: dict[str, Variable | None] = {w: each for w, each in by_first if counts[w] == 1}
    by_stem |= {_stem(name): None for at, name in enumerate(names) if at not in companions}
    by_stem |= {_stem(each.name): each for each in values}
    owners: dict[int, Variable | None] = {}
    for at in companions:
        name, words = names[at], spaced(names[at]).split()
        if (stem := _stem(name, companion_role(name) or "")) and stem in by_stem:
            owners[at] = by_stem[stem]
        elif words[1:] and not words[-1].isdecimal():  # One word may be unknown, as in Signe COLI.
            shorter = (by_stem.get(_stem(" ".join(rest))) for rest in (words[1:], words[:-1]))
            if owner := next(filter(None, shorter), None):
                owners[at] = owner
    return owners

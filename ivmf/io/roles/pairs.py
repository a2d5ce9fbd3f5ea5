"""Group a file's columns into variables: a column of values, or the two ends of a range."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from difflib import get_close_matches
from itertools import pairwise
from typing import NamedTuple

from ivmf._inputs.pairs import ENDS, find_pairs, word_spans
from ivmf._inputs.roles import named_for, words_of
from ivmf._typing import Floats
from ivmf.io.errors import refusal

_NUMBERED = re.compile(r"(?s)(.*?[^\W\d].*?|)(?:([._ ]?)(\d+|(?<=[._ ])[ab]))?")
_SUFFIXES = {("1", "2"), ("0", "1"), ("", "1"), ("", "2"), ("a", "b")}


class Variable(NamedTuple):
    """One column of the result, and the positions of the file's columns that hold its ends."""

    name: str | int
    lo: int
    hi: int

    @property
    def is_single(self) -> bool:
        """Whether it has one column of values, and not one for each end."""
        return self.lo == self.hi


def pair_up(
    names: Sequence[str] | None, positions: Iterable[int], *, by_name: bool = True
) -> list[Variable]:
    """The variables that these columns make, in the file's order."""
    if names is None:
        return [Variable(at, at, at) for at in positions]
    free, variables = dict.fromkeys(positions), []
    for at in [at for at in free if names[at] in ("$I", "$C")]:  # RSDA's range and number
        del free[at]
        if names[at] == "$I" and at + 1 in free and at + 2 in free:
            variables.append(Variable(names[at + 1], at + 1, at + 2))
            del free[at + 1], free[at + 2]
    for pair in find_pairs(names, free) if by_name else ():
        variables.append(Variable(*pair))
        del free[pair.lo], free[pair.hi]
    variables += [
        Variable(names[at].removeprefix("'") or f"column {at + 1}", at, at) for at in free
    ]
    return sorted(variables, key=lambda variable: min(variable.lo, variable.hi))


def named_alike(names: Sequence[str] | None, variables: Sequence[Variable]) -> list[Variable]:
    """The ranges of neighbours such as `JAN.1` and `JAN.2`, `X` and `X.1`, or `X` and a blank."""
    if names is None:
        return []
    singles = (each.lo for each in variables if each.is_single)
    parts = {at: match.groups("") for at in singles if (match := _NUMBERED.fullmatch(names[at]))}
    stems, found = Counter(stem for stem, _, _ in parts.values()), []
    for (lo, (stem, _, first)), (hi, (other, mark, second)) in pairwise(parts.items()):
        if hi == lo + 1 and not names[hi] and stem:
            found.append(Variable(names[lo], lo, hi))
        # Without a mark before its number, Sr2 is no twin of Sr.
        elif hi == lo + 1 and stem == other and (first, second) in _SUFFIXES and (first or mark):
            is_pair = stems[stem] == 2 and stem[:1] not in "'" and stem != "component"
            found += [Variable(stem, lo, hi)] * is_pair
    return found


def pair_neighbours(
    names: Sequence[str] | None, variables: Sequence[Variable], among: Container[int]
) -> list[Variable]:
    """Pair the neighbours that are named alike or, if none are, all measurements in turn."""
    free = [each for each in variables if each.lo in among and each.is_single]
    if not (pairs := named_alike(names, free)):
        ends = [each for each in free if named_for(str(each.name)) in (None, "axis")]
        pairs = [a._replace(hi=b.lo) for a, b in zip(ends[::2], ends[1::2], strict=False)]
    used = {at for pair in pairs for at in pair[1:]}
    return sorted([each for each in variables if each.lo not in used] + pairs, key=lambda v: v.lo)


def refuse_unpaired(
    names: Sequence[str], variables: Sequence[Variable], lo: Floats, hi: Floats
) -> None:
    """Refuse neighbours that are named alike and ordered in every row, as a range's ends are."""
    k, ordered = {each.lo: k for k, each in enumerate(variables)}, []
    for pair in named_alike(names, variables):
        ends = [k[pair.lo], k[pair.hi]]
        if not (lo[ends] < hi[ends]).any():  # The end of a range is no bound itself.
            gaps = lo[ends[1]] - lo[ends[0]]
            ordered += [pair] * bool((gaps > 0).any() and not (gaps < 0).any())
    if ordered:
        what = "columns {!r} and {!r} are named alike and ordered in every row"
        remedy = "pass {} if such neighbours are the ends of a range, or {}"
        found = what.format(*(names[at] for at in ordered[0][1:]))
        is_lone = 2 * len(ordered) < len(variables) and len(ordered) == 1  # as two samples may be
        choices = {"pairs": True}, {"pairs": False}
        raise refusal(found, remedy, *choices, count=len(ordered), ask=is_lone)


def refuse_strays(names: Sequence[str], variables: Sequence[Variable]) -> None:
    """Refuse a column that looks like half a pair."""
    for at, partner in stray_ends(names, variables).items():
        alone = all(each.is_single for each in variables)
        raise refusal(
            f"column {names[at]!r} is named like one end of a range, but there is no {partner!r}",
            "correct the names, put an apostrophe before one that stands alone, or pass {}",
            {"pairs": False} if alone else {"ignore": [names[at]]},
        )


def stray_ends(names: Sequence[str], variables: Sequence[Variable]) -> dict[int, str]:
    """The columns that look like half a pair, and the name that each one's partner would have.

    `max_speed` may well stand alone: it is suspect only if the table has pairs of `min` and `max`,
    or a name that is nearly `min_speed`.
    """
    in_use: dict[str, str] = {}
    for pair in (variable for variable in variables if not variable.is_single):
        lower, upper = (set(words_of(names[at])) for at in (pair.lo, pair.hi))
        for a, b in ENDS:
            if a in lower - upper and b in upper - lower:
                in_use |= {a: b, b: a}
    # A lone l or u is more often a unit.
    opposite = {a: b for ends in ENDS[:0:-1] for a, b in (ends, ends[::-1])} | in_use
    alone = {v.lo: names[v.lo] for v in variables if v.is_single and names[v.lo][:1] != "'"}
    strays = {}
    may_be_end = re.compile("|".join(opposite), re.IGNORECASE).search
    for at, name in alone.items():
        for start, end in word_spans(name) if may_be_end(name) else ():
            if (word := name[start:end].lower()) in opposite:
                partner = name[:start] + opposite[word] + name[end:]
                beside = (alone.get(at + step, "").lower() for step in (-1, 1))
                others = [other for other in beside if word not in words_of(other)]
                if word in in_use or get_close_matches(partner.lower(), others, cutoff=0.85):
                    strays[at] = partner
    return strays

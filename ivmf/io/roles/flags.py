"""Columns of flags, which say of the number beside them that it is a limit."""

import re
from collections.abc import Container, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ivmf._inputs.grammar import Kind, parse
from ivmf._typing import Integers, Mask
from ivmf.io.fields.grid import HEAD
from ivmf.io.labels import is_known, positions
from ivmf.io.names import CENSORED, DETECTED, FLAG, SURELY_FLAG, companion_role, says
from ivmf.io.options import listed
from ivmf.io.roles.pairs import Variable
from ivmf.io.source import Source

_SIDES = {
    -1: r"(?:.*\W)?(?:u[jb]?|[jb]u|nd|lt|less ?than|below|left|not detected|non-?detect)(?:\W.*)?",
    1: r"(?:.*\W)?(?:gt|greater ?than|above|right)(?:\W.*)?",
    0: r"[jebdh,; ]{1,5}[-+]?|~|nc|ok|valid|pass(?:ed)?|detect(?:ed)?|estimated|uncensored"
    r"|(?:with)?in .*range",
}
TRUE, FALSE = {"true", "t", "yes", "y", "1"}, {"false", "f", "no", "n", "0"}
_MOST_FLAGS = 50


class Flags(NamedTuple):
    """A column of flags. Each distinct flag's side is -1, 0, 1, or None if that is unknown."""

    codes: Integers
    texts: list[str]
    sides: list[int | None]
    is_truth: bool = False  # yes and no, which are given even where there is no result
    sideless: bool = False  # They say censored, which is taken to mean below.
    marks_fill: bool = False  # The flagged numbers are not the limit, but made up from it.

    def on(self, side: int | None) -> Mask:
        """Which lines have a flag of this side."""
        is_so = np.array([each == side for each in self.sides])
        return is_so[self.codes] if is_so.any() else np.zeros(len(self.codes), bool)


def asked_flags(source: Source) -> dict[int, set[str]]:
    """The columns that `flag` names, each with the flags that `COL=FLAG` says mean censored."""
    asked: dict[int, set[str]] = {}
    for key in listed(source.options.flag):
        name, is_given, flag = (key, "", "") if is_known(key, source.names) else key.partition("=")
        for at in positions([name], source.names, "flag"):
            asked.setdefault(at, set()).update([flag.strip().lower()] if is_given else [])
    return asked


def _side(text: str, lo: float, hi: float, kind: int) -> int | None:
    if kind in (Kind.MISSING, Kind.QUALIFIER):
        return int(hi > 0) - int(lo < 0)
    if Kind.BELOW <= kind <= Kind.BEYOND:
        return 1 if kind == Kind.ABOVE else -1
    return next((side for side, flag in _SIDES.items() if re.fullmatch(flag, text.lower())), None)


def read_flags(source: Source, at: int, asked: Container[str] | None = None) -> Flags | None:
    """Read a column as flags if its cells and its name say so, or the user has `asked` for it."""
    name, (codes, distinct) = source.names[at], source.grid.distinct(at)
    if len(distinct) > _MOST_FLAGS and asked is None:
        return None
    texts, named = distinct.to_pylist(), companion_role(name) == "qualifier"
    plain = dict.fromkeys(
        (str(flag).lower() for flag in listed(source.options.measured)), Kind.MISSING
    )
    lo, hi, kind, _ = parse(texts, words=source.options.words | plain)
    sides = list(map(_side, texts, lo, hi, kind))
    if asked:
        sides = [
            -1 if text.lower() in asked else side or 0
            for text, side in zip(texts, sides, strict=True)
        ]
        return Flags(codes, texts, sides, sideless=True)
    given = {text.lower() for text, each in zip(texts, kind, strict=True) if each != Kind.MISSING}
    censored = says(name, CENSORED) or (companion_role(name) == "limit" and given & FALSE)
    if given and given <= TRUE | FALSE and (censored or (named and says(name, DETECTED))):
        side, bounded = 1 if says(name, "right|above") else -1, TRUE if censored else FALSE
        sideless = says(name, r"cen\w*") and not says(name, "left|right|above|below")
        sides = [side * (text.lower() in bounded) for text in texts]
        return Flags(codes, texts, sides, True, sideless)

    if (kind == Kind.VALUE).any():  # codes of quality
        found = says(name, f"{FLAG}|status|rmk") and len(texts) <= 10
    elif named:
        found = (
            any(sides)
            or (given and None not in sides)
            or (says(name, SURELY_FLAG) and max(map(len, texts)) <= 5)
        )
    else:
        signs, others = (kind == Kind.QUALIFIER)[codes].sum(), (kind > Kind.QUALIFIER)[codes].sum()
        # Nothing but BDL is an analyte that was never found, and left and right may be hands.
        is_short = all(len(text) < 4 or " " in text for text in given)
        found = signs >= max(1, others) or (
            others and any(sides) and None not in sides and is_short
        )
    if len(texts) == 1 and sides == [None] and len(codes) > 2:  # It tells no line from another.
        found = False
    return Flags(codes, texts, sides) if found or asked is not None else None


def flags_of_fills(
    source: Source, numbers: Sequence[Variable]
) -> Iterator[tuple[int, Variable, Flags]]:
    """Columns of 0 and 1 with a 1 wherever the column before has its least value, a fraction.

    Surveys put half the detection limit, or the like, in place of what they did not detect.
    """
    lo = source.cells.lo
    greatest = lo[:, :HEAD].max(1).tolist()
    for owner, (_, at, _) in pairwise(numbers):
        if greatest[at] <= 1 and owner.lo == at - 1 and not companion_role(source.names[at]):
            values, known = lo[owner.lo], np.isfinite(lo[owner.lo])
            least = values.min(where=known, initial=np.inf)
            is_fill = values == least
            if (
                0 < least != round(least, 0)
                and is_fill.sum() > 1
                and (lo[at] == is_fill)[known].all()
            ):
                yield (
                    at,
                    owner,
                    Flags(is_fill.astype(np.int32), ["0", "1"], [0, -1], True, marks_fill=True),
                )

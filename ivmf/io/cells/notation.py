"""Settle what a comma means in a file: a decimal mark, thousands, or the middle of a range."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ivmf._inputs.grammar import COMMA, HAS_COMMA, HAS_POINT, NOTATIONS, PAIR, POINT, Cells, Kind
from ivmf._runtime.advice import Advice
from ivmf._typing import Mask
from ivmf.io.errors import refusal

_DECIMAL = {None: NOTATIONS, ".": POINT | PAIR, ",": COMMA}
_THOUSANDS = {None: NOTATIONS, ",": POINT, ".": COMMA, "": PAIR | COMMA}


def allowed_notations(decimal: str | None, thousands: str | None) -> int:
    """The notations that the options leave open."""
    allowed = _DECIMAL.get(decimal, 0) & _THOUSANDS.get(thousands, 0)
    if not allowed:
        raise ValueError(
            Advice(
                f"{decimal!r} and {thousands!r} are no decimal and thousands marks",
                "{} must be '.' or ',', and {} the other one or ''",
                {"decimal": ...},
                {"thousands": ...},
            )
        )
    return allowed


def _typed_points(marks: NDArray[np.uint8]) -> Mask:
    """Cells such as `<0.1`, typed among decimal commas, unless a point may mark thousands."""
    return np.asarray((marks == POINT | PAIR | HAS_POINT) & (marks != NOTATIONS | HAS_POINT).all())


def reread(cells: Cells, notation: int, reparse: Callable[[int], Cells]) -> Cells:
    """Return the cells in their notation, given as `POINT` reads them."""
    if notation == POINT:
        return cells
    again, typed = reparse(notation), _typed_points(cells.marks)
    for new, old in zip(again, cells, strict=True):
        new[typed] = old[typed]
    return again


def settle(
    cells: Cells,
    allowed: int,
    *,
    semicolons: bool,
    reparse: Callable[[int], Cells],
    quote: Callable[[Mask], str],
) -> int:
    """Find the one notation that fits all cells, which are given as `POINT` reads them.

    Fields are separated by `semicolons` in the countries that write 1.234,5. `quote` gives the
    place and text of the first cell in a mask.
    """
    marks = cells.marks
    if allowed in (POINT, COMMA, PAIR):
        return allowed
    seen = int(np.bitwise_or.reduce(marks, axis=None))
    fitting = allowed & int(np.bitwise_and.reduce(marks, axis=None))
    either = {"decimal": ","}, {"decimal": "."}
    if not seen & HAS_COMMA:
        if semicolons and seen & HAS_POINT and fitting & COMMA and fitting & POINT:
            what = "could have a decimal point or a thousands point"
            raise refusal(
                f"{quote(marks & HAS_POINT > 0)} {what}", "pass {} or {}", *either[::-1], ask=True
            )
        return POINT if allowed & POINT else PAIR

    commas = marks & HAS_COMMA > 0
    # A stray point is no objection in a limit, or if only a decimal comma explains the commas.
    is_sure = np.bitwise_and.reduce(marks[commas]) & NOTATIONS == COMMA
    stray = _typed_points(marks) & (is_sure | np.isinf(cells.lo) | np.isinf(cells.hi))
    fitting = allowed & int(np.bitwise_and.reduce(marks[~stray]))
    only_ranges = bool((marks[commas] & allowed == PAIR).any())
    if not fitting or (fitting == PAIR and allowed & COMMA and not only_ranges):
        usual = np.count_nonzero(marks & COMMA) > np.count_nonzero(marks & POINT)
        odd = marks & (COMMA if usual else POINT) == 0
        raise refusal(
            f"{quote(odd if odd.any() else commas)} does not fit the way the other numbers are "
            "written",
            "correct it, or pass {} or {}",
            *(either if usual else ({"decimal": ".", "thousands": ","}, either[0])),
            ask=True,
        )
    if fitting == PAIR:
        return PAIR
    if semicolons and fitting & COMMA:
        fitting &= ~PAIR
    if fitting & PAIR:
        # Nobody means [1, 234.5] by 1,234.5. A few reversed ranges may be typing errors.
        pairs = reparse(PAIR).take(commas)
        backward = (pairs.lo > pairs.hi) | (pairs.kind != Kind.VALUE)
        if (marks[commas] & HAS_POINT).any() or backward.mean() > 0.1:
            fitting &= ~PAIR
    if fitting in (POINT, COMMA):
        return fitting
    choices = {
        POINT: ("{} for thousands", {"thousands": ","}),
        COMMA: ("{} for a decimal comma", {"decimal": ","}),
        PAIR: ("{} for a range", {"decimal": "."} | ({"thousands": ""} if fitting & POINT else {})),
    }
    remedies, options = zip(*(each for key, each in choices.items() if fitting & key), strict=True)
    what, remedy = f"{quote(commas)} is ambiguous", "pass " + ", or ".join(remedies)
    raise refusal(what, remedy, *options, ask=bool(fitting & POINT))

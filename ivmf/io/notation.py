"""Settle what a comma means in a file: a decimal mark, thousands, or the middle of a range."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ivmf.io.cells import COMMA, HAS_COMMA, HAS_POINT, NOTATIONS, PAIR, POINT, Cells, Kind

_DECIMAL = {None: NOTATIONS, ".": POINT | PAIR, ",": COMMA}
_THOUSANDS = {None: NOTATIONS, ",": POINT, ".": COMMA, "": PAIR | COMMA}


def allowed_notations(decimal: str | None, thousands: str | None) -> int:
    """The notations that the options leave open."""
    allowed = _DECIMAL.get(decimal, 0) & _THOUSANDS.get(thousands, 0)
    if not allowed:
        raise ValueError(
            "decimal= must be '.' or ',', and thousands= the other one or ''; "
            f"got {decimal!r} and {thousands!r}"
        )
    return allowed


def settle(
    cells: Cells,
    allowed: int,
    *,
    semicolons: bool,
    reparse: Callable[[int], Cells],
    quote: Callable[[NDArray[np.bool_]], str],
) -> Cells:
    """Read cells, given as `POINT` reads them, in the one notation that fits them all.

    Fields are separated by `semicolons` in the countries that write 1.234,5. `quote` gives the
    place and text of the first cell in a mask.
    """
    marks = cells.marks
    if allowed in (POINT, COMMA, PAIR):
        return cells if allowed == POINT else reparse(allowed)
    seen = int(np.bitwise_or.reduce(marks, axis=None))
    fitting = allowed & int(np.bitwise_and.reduce(marks, axis=None))
    if not seen & HAS_COMMA:
        if semicolons and seen & HAS_POINT and fitting & COMMA and fitting & POINT:
            raise ValueError(
                f"{quote(marks & HAS_POINT > 0)} could have a decimal point or a thousands "
                "point; pass decimal='.' or decimal=','"
            )
        return cells if allowed & POINT else reparse(PAIR)

    commas = marks & HAS_COMMA > 0
    only_ranges = bool((marks[commas] & allowed == PAIR).any())
    if not fitting or (fitting == PAIR and allowed & COMMA and not only_ranges):
        raise ValueError(
            f"{quote(commas)} does not fit the way the other numbers are written; correct it, or "
            "pass decimal='.' or decimal=','"
        )
    if fitting == PAIR:
        return reparse(PAIR)
    if semicolons and fitting & COMMA:
        fitting &= ~PAIR
    if fitting & PAIR:
        # Nobody means [1, 234.5] by 1,234.5. A few reversed ranges may be typing errors.
        pairs = reparse(PAIR).take(commas)
        backward = (pairs.lo > pairs.hi) | (pairs.kind != Kind.VALUE)
        if (marks[commas] & HAS_POINT).any() or backward.mean() > 0.1:
            fitting &= ~PAIR
    if fitting in (POINT, COMMA):
        return cells if fitting == POINT else reparse(COMMA)
    remedies = {
        COMMA: "decimal=',' for a decimal comma",
        POINT: "thousands=',' for thousands",
        PAIR: "decimal='.'" + " and thousands=''" * (fitting & POINT) + " for a range",
    }
    choices = ", or ".join(remedy for notation, remedy in remedies.items() if fitting & notation)
    raise ValueError(f"{quote(commas)} is ambiguous; pass {choices}")

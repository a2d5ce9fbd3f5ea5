"""Find the separator of a text file, by trying each on its first rows."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ivmf._inputs.grammar import HAS_COMMA, NOTATIONS, Kind, parse
from ivmf.io.fields.delimited import records, with_delimiter
from ivmf.io.fields.grid import Record, padded, usual_width

_SEPARATORS = ("\t", ";", "|", ",", "::", " ")  # a tie goes to the earlier
_COMMON_IN_CELLS = (",", " ")  # so these yield to any other that fits as well
_COMMA_AT_FIELD_EDGE = re.compile(rb',["\t]|["\t],')
_LONE_COMMA = re.compile(rb"(?<!\d),|,(?!\d)")  # one that is not within a number


class _Trial(NamedTuple):
    """How well one separator splits the first rows."""

    score: float = 0.0
    splits: bool = False
    fitting_rows: int = 0
    has_numbers: bool = False


def _try_separator(start: bytes, sep: str) -> _Trial:
    if sep != "," and sep.encode() not in start:
        return _Trial()
    head: list[Record] = []
    with suppress(ValueError):  # a fault is reported later, if this separator wins
        head.extend(records(*with_delimiter(start, sep)))
    if not head:
        return _Trial()
    width, later = usual_width(head), head[len(head) // 2 :]
    regular = sum(len(record.fields) == width for record in later) / len(later)
    cells = parse(padded(later, min(width, 50)))
    plain = cells.kind < Kind.GARBLED
    with_comma = (cells.marks & HAS_COMMA > 0) & (cells.marks & NOTATIONS > 0)
    # A decimal comma is readable too, but less sure than a comma between fields.
    readable = min(float(np.mean(plain) + np.mean(with_comma) / 4), 1)
    return _Trial(
        (2 * regular + readable) * (width > 1 or (readable > 0 and sep == ",")),
        splits=width > 1,
        fitting_rows=sum(len(record.fields) == width for record in head),
        has_numbers=bool(((cells.kind == Kind.VALUE) | with_comma).any()),
    )


def find_separator(start: bytes) -> str:
    """The separator that gives rows of one length, with the most cells that read as numbers."""
    trials = {sep: _try_separator(start, sep) for sep in _SEPARATORS}
    best = max(trials, key=lambda sep: (trials[sep].score, trials[sep].splits))

    def rivals(sep: str, lead: int = 0) -> bool:
        trial, needed = trials[sep], trials[best].fitting_rows + lead
        return trial.splits and trial.has_numbers and trial.fitting_rows >= needed

    if _COMMA_AT_FIELD_EDGE.search(start) and rivals(","):
        return ","
    if rivals("\t", lead=1):  # Lists within cells can split into more numbers, but not evenly.
        return "\t"
    rarer = [sep for sep in _SEPARATORS if sep not in _COMMON_IN_CELLS and rivals(sep)]
    if best in _COMMON_IN_CELLS and rarer:
        return rarer[0]
    # Spaces between decimal commas show only by fitting a row more, such as a header.
    if best == "," and rivals(" ", lead=1) and not _LONE_COMMA.search(start):
        return " "
    return best

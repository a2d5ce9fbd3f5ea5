"""The cell grammar: what `<10`, `30-39`, `4±0.5` or `BDL` means.

The core reads plain numbers and bounds. For the rest, the grammar looks only at a cell's *shape*,
its text with the digits blanked out. A million different cells have a handful of shapes, so the
regular expressions run once a shape, and NumPy cuts the numbers out of all its cells at once.
"""

from __future__ import annotations

import re
import string
from collections.abc import Mapping
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ivmf import _core
from ivmf._typing import Floats, Integers, Mask

TEXT = pa.large_string()


class Kind(IntEnum):
    """What a cell holds. The order matters: code compares kinds."""

    MISSING = 0
    VALUE = 1  # a number, a bound or a range
    INFINITE = 2  # only valid as one end of a pair of columns
    BELOW = 3  # words for "beyond a limit", which the user has to supply
    ABOVE = 4
    UNDETECTED = 5  # below, unless there is only an upper limit, as for cycle counts in qPCR
    BEYOND = 6  # on whichever side has a limit
    COMBINED = 7  # `8/2`, with the ends of its first number: two drugs, or else a date or a ratio
    GARBLED = 8  # meant as a number, but not one: `12 mg`, `#DIV/0!`, another notation
    QUALIFIER = 9  # a lone `<`, `>` or `=`
    CODE = 10  # text that is mostly digits: a serial number, `1O.5`
    DATE = 11
    TEXT = 12


# Notations, as bits of `Cells.marks`, which say what the cell could be written in ...
POINT = 1  # 1,234.5 is a number
COMMA = 2  # 1.234,5 is a number
PAIR = 4  # 1.5,2.5 is a range
NOTATIONS = POINT | COMMA | PAIR
# ... and the characters on which the notations disagree.
HAS_POINT = 8
HAS_COMMA = 16
# Spellings that have a second meaning, which only the other cells can rule out.
IS_DASH = 32  # a missing cell, or a non-detect
HAS_PLUS = 64  # 2+ is two or more, or a grade


class Cells(NamedTuple):
    """Parsed cells. Those that are not values have the ends `[-inf, inf]`.

    A qualifier has the ends that it would give to a value of 0.
    """

    lo: Floats
    hi: Floats
    kind: NDArray[np.uint8]
    marks: NDArray[np.uint8]

    def take(self, index: Any) -> Cells:
        """Index all four arrays alike."""
        return Cells(self.lo[index], self.hi[index], self.kind[index], self.marks[index])

    def reshape(self, shape: Any) -> Cells:
        """Reshape all four, without a copy."""
        return Cells._make(array.reshape(shape) for array in self)

    @classmethod
    def empty(cls, size: int) -> Cells:
        """Allocate all four."""
        return cls._make([*np.empty((2, size)), *np.empty((2, size), np.uint8)])


_LONGEST = 120  # longer cells are text, which bounds the cost of backtracking

# Numbers that a workbook stores as numbers get this decimal mark, which every notation accepts.
STORED_POINT = "\x01"
_TO_ASCII = str.maketrans(
    {chr(0xFEE0 + code): chr(code) for code in range(33, 127)}  # full-width forms
    | dict.fromkeys("\u00a0\u2009\u202f\u3000", " ")
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
    | dict.fromkeys("≤≦⩽", "<")
    | dict.fromkeys("≥≧⩾", ">")
    | dict.fromkeys("€£¥", "$")
    | dict.fromkeys("µμ°℃", "m")  # to the grammar, any letter of a unit
    | dict.fromkeys("\u301c\u223c≈", "~")
    | {"±": "+/-", "∞": "inf", "…": "..", "\u2019": "'"}
)
_TO_SHAPE = bytes.maketrans(
    f"23456789{string.ascii_uppercase}\t\r\n".encode(),
    f"11111111{string.ascii_lowercase}   ".encode(),
)
_TO_FLOAT = bytes.maketrans(f",{STORED_POINT}".encode(), b"..")

_LIMIT = (
    r"(?:[lu]?lo[dqr]|[mr]?dl|[mp]?[qr]l|(?:detection |reporting )?limit|detection|range|curve)"
)
# Measurements that we do not read. Only a known unit may touch its number: 12-3b is a code.
_UNIT = (
    r"(?: ?[%$]| [a-z][a-z/]{0,7}\d?"
    r"|(?:[kcmnud]?[gml]|[mu]?s|h|k|m[cf]?|pp[mb]|lbs?|ft|min|yrs?|k?hz|[kh]pa)(?:/[a-z]{1,3}\d?)?)"
)
_AMOUNT = rf"[-+]?(?:\$ ?)?\.?\d[\d.,]*(?:e[-+]?\d+)?{_UNIT}?"
_SPAN = rf"{_AMOUNT} *(?:--?|~|to|and|\.\.\.?|\+/?-) *{_AMOUNT}"
_UNREAD = (
    rf"(?:between |from )?(?=.*[^-\d]){_SPAN}"
    rf"|[\[\]({{] *{_AMOUNT}(?: *(?:[-:;,~]|to|\.\.) *| +){_AMOUNT} *[\[\])}}]{_UNIT}?"
    rf"|{_AMOUNT} *[\[(] *(?:{_SPAN}|{_AMOUNT}[,;] *{_AMOUNT}) *[\])]"
    rf"|(?:[<>~]=?|ca\.|approx\.?|about|under|over|up to|(?:less|more) than) *{_AMOUNT}"
    rf"|{_AMOUNT} (?:or|and) (?:more|less|over|under)|-?\d[\d.,]*[a-z]{{2}}(?<=[kcmu][gml])"
)
_TIME = r"\d\d?:[-+:.\d]+z?(?: ?[ap]m)?"
_NOT_FOUND = r"(?:n\.?d\.?|bdl|<(?:lo[dq]|m?dl|rl))"
_WORDS = [
    (re.compile(pattern), kind)
    for pattern, kind in [
        (r"|na|n/a|#n/a|n\.a\.|<na>|-?nan|null|none|missing|[*?.]|-{1,3}", Kind.MISSING),
        (r"[+-]?inf(?:inity)?", Kind.INFINITE),
        (rf"<=? *[a-z][a-z. ]{{1,20}}|below {_LIMIT}|oor ?<", Kind.BELOW),
        (r"b\.?d\.?l\.?|b\.d\.|b[mr]dl|brl|blq|bql|bl?lo[dq]?", Kind.BELOW),
        (rf"(?:>=?|above) *{_LIMIT}|> ?max|alq|aql|tntc|oor ?>", Kind.ABOVE),
        (r"n[./]?d\.?|n\.n\.|n/f|not (?:detected|found)|non-?detect|undetected", Kind.UNDETECTED),
        (r"undetermined|undet\.?|no c[tq]", Kind.BEYOND),
        (r"'?(?:[<>]=?|==?)'?", Kind.QUALIFIER),
        (r"#(?:div/0|value|ref|num|null)!|#name\?", Kind.GARBLED),
        (r"[-<>= ]*(?:\$ ?[\d.,]+|\d[\d.,]*(?: ?[%$]| [a-z/]{1,6}))", Kind.GARBLED),
        (r"\(\d[\d.,]*\)|\d[\d.,]*-", Kind.GARBLED),  # an accountant's negatives, or not
        (r"\[[-\d.]+|[-\d.]+\]", Kind.GARBLED),  # [1, 2] without quotes, split at its comma
        (_UNREAD, Kind.GARBLED),
        (rf"\d+([-/.])\d\d?\1\d+(?:[ t,]+{_TIME})?|\d\d?:\d\d:[\d.]+|\d\d:\d\d", Kind.DATE),
        (r"[-+<>=(.]*\d[\d\W]*(?:[a-z][\d\W]*)?", Kind.CODE),
        (rf"(?:[<>]=?|{_NOT_FOUND}) *\(?\.?\d.*", Kind.GARBLED),
        (r"-?\d*\.\d+\D{1,12}", Kind.CODE),
    ]
]


def _number(notation: int, *, grouped: bool) -> str:
    decimal, thousands = (",", "[.' ]") if notation == COMMA else (r"\.", "[,' ]")
    whole = rf"(?:1\d{{0,2}}(?:{thousands}\d{{3}})+|\d+)" if grouped else r"\d+"
    mark = f"[{decimal}{STORED_POINT}]"
    return rf"[+-]?(?:{whole}(?:{mark}\d+|{mark}(?!\.))?|{mark}\d+)(?:e[+-]?\d+)?"


@cache
def _forms(notation: int) -> list[re.Pattern[str]]:
    """The ways to write a value. The group names say what each number in it is."""
    number, bare = _number(notation, grouped=notation != PAIR), _number(notation, grouped=False)
    lo, hi = f"(?P<lo>{number})", f"(?P<hi>{number})"
    between = " *(?:;|, ) *" if notation == COMMA else " *[;,] *"
    forms = [
        f"=? *(?P<point>{number})",
        f"(?:<=?|=<) *{hi}",
        f"(?:>=?|=>) *{lo}",
        rf"{lo} *\+",
        # A laboratory's flags: not detected, undetected, and those that leave a number measured
        # (estimated, found in the blank too, held too long).
        rf"{_NOT_FOUND} *(?:<=?|\(<?) *{hi}\)?",
        rf"<? *{hi} *uj?",
        rf"{hi} +(?:u[bdhj]{{1,2}}|[bdhj]u|nd)",
        f"(?P<point>{number})(?: *j| +(?:[bejh]|[bdejh]{{2,3}})|j[-+]| j[-+])",
        rf"(?:<=? *{hi}|>=? *{lo}|(?P<point>{number}))/(?P<second>{bare})",
        rf"{lo} *(?:-|to|\.\.\.?) *{hi}",
        rf"(?P<mid>{number}) *\+/?- *(?P<rad>(?![+-]){number})",
        rf"[\[(] *(?:-inf|(?P<lo>{bare})){between}(?:\+?inf|(?P<hi>{bare})) *[\])]",
    ]
    if notation == PAIR:
        forms.append(rf"{lo} *, *(?!0\d){hi}")
    return [re.compile(f" *{form} *") for form in forms]


# Most text fails here, so a file of names and plain numbers never has the forms compiled.
_START_OF_A_FORM = re.compile(rf" *(?:[^a-z ]|{_NOT_FOUND})")


class _Meaning(NamedTuple):
    """What all cells of one shape have in common."""

    kind: Kind
    marks: int = NOTATIONS
    lo: float = -np.inf
    hi: float = np.inf
    numbers: tuple[tuple[str, list[int]], ...] = ()  # each number's role and character positions
    decimals: int | None = None  # of `mid ± rad`, where a float can hold them all


@lru_cache(maxsize=1 << 14)
def _meaning(shape: str, notation: int) -> _Meaning:
    if len(shape) > _LONGEST:
        return _Meaning(Kind.TEXT if shape.strip() else Kind.MISSING)
    matches = {
        key: match
        for key in (POINT, COMMA, PAIR)
        if _START_OF_A_FORM.match(shape)
        and (match := next(filter(None, (form.fullmatch(shape) for form in _forms(key))), None))
    }
    if not matches:
        word = shape.strip()
        kind = next((kind for pattern, kind in _WORDS if pattern.fullmatch(word)), Kind.TEXT)
        if kind == Kind.QUALIFIER:
            return _Meaning(kind, lo=-np.inf if "<" in word else 0, hi=np.inf if ">" in word else 0)
        if kind == Kind.INFINITE:
            end = -np.inf if "-" in word else np.inf
            return _Meaning(kind, lo=end, hi=end)
        return _Meaning(kind, NOTATIONS | IS_DASH * (set(word) == {"-"}))

    separates = POINT in matches and shape.strip()[0] in "[("
    marks = sum(matches) | HAS_POINT * ("." in shape.replace("..", ""))
    marks |= HAS_COMMA * ("," in shape and not separates)
    marks |= HAS_PLUS * bool(re.search(r"\d *\+ *$", shape))
    if notation not in matches:
        return _Meaning(Kind.GARBLED, marks)
    match, thousands = matches[notation], ".' " if notation == COMMA else ",' "
    written = {role: text for role, text in match.groupdict().items() if text}
    kind = Kind.COMBINED if written.pop("second", None) else Kind.VALUE
    numbers = tuple(
        (role, [at for at in range(*match.span(role)) if shape[at] not in thousands])
        for role in written
    )
    decimals = None
    if "mid" in written and "e" not in shape and sum(len(at) for _, at in numbers) <= 15:
        mark = "," if notation == COMMA else "."
        decimals = max(len(text.partition(mark)[2]) for text in written.values())
    return _Meaning(kind, marks, numbers=numbers, decimals=decimals)


def buffers_of(texts: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The bytes of all cells, and where each one starts."""
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    return np.frombuffer(data or b"", np.uint8), starts


def _parse_distinct(texts: pa.Array, notation: int) -> Cells:
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        plain = (text.translate(_TO_ASCII) for text in texts.to_pylist())
        texts = pa.array([text.encode("ascii", "backslashreplace") for text in plain], TEXT)
    data, starts = buffers_of(texts)
    encoded = data.tobytes() + b" "

    # Every digit becomes 1, except a leading zero: 0,125 has no thousands and 1,05 is no range.
    blanked = np.frombuffer(encoded.translate(_TO_SHAPE), np.uint8).copy()
    is_digit = blanked | 1 == ord("1")
    follows_digit = is_digit & np.roll(is_digit, 1)
    follows_digit[starts] = False
    buffers = [None, pa.py_buffer(starts), pa.py_buffer(blanked | follows_digit)]
    shapes = pa.Array.from_buffers(TEXT, len(texts), buffers).dictionary_encode()
    codes = shapes.indices.to_numpy()
    meanings = [_meaning(shape, notation) for shape in shapes.dictionary.to_pylist()]
    kind, marks, lo, hi, *_ = zip(*meanings, strict=True)
    cells = Cells._make([*np.array([lo, hi], float), *np.array([kind, marks], np.uint8)]).take(
        codes
    )

    characters = np.frombuffer(encoded.translate(_TO_FLOAT), np.uint8)
    by_shape = np.argsort(codes, kind="stable")
    groups = np.split(by_shape, np.cumsum(np.bincount(codes))[:-1])
    for meaning, members in zip(meanings, groups, strict=True):
        if meaning.numbers:
            _fill(cells, members, meaning, characters, starts[members])
    return cells


def _fill(cells: Cells, members: Integers, meaning: _Meaning, characters: Any, starts: Any) -> None:
    """Set the ends of all cells of one shape. NumPy's conversion is correctly rounded."""
    with np.errstate(all="ignore"):
        ends = {
            role: characters[starts[:, None] + at].view(f"S{len(at)}")[:, 0].astype(np.float64)
            for role, at in meaning.numbers
        }
        if "mid" in ends:
            ends = {"lo": ends["mid"] - ends["rad"], "hi": ends["mid"] + ends["rad"]}
            if meaning.decimals is not None:  # 0.3±0.1 starts at 0.2, not at 0.19999999999999998
                ends = {role: end.round(meaning.decimals) for role, end in ends.items()}
    for role, end in ends.items():
        if role != "hi":
            cells.lo[members] = end
        if role != "lo":
            cells.hi[members] = end
        cells.kind[members[~np.isfinite(end)]] = Kind.GARBLED


# The kind and marks of the core's spellings: other, empty, whole, decimal, decimal or thousands.
_SPELLINGS = np.array(
    [(Kind.TEXT, 0), (Kind.MISSING, NOTATIONS), (Kind.VALUE, NOTATIONS),
     (Kind.VALUE, POINT | PAIR | HAS_POINT), (Kind.VALUE, NOTATIONS | HAS_POINT)], np.uint8,
)  # fmt: skip


def parse_into(cells: Cells, texts: pa.Array, notation: int, words: Mapping[str, Kind]) -> None:
    """Parse Arrow's text or numbers into flat `cells`."""
    if texts.type != TEXT:
        values = texts.to_numpy(zero_copy_only=False).astype(np.float64)
        missing = np.isnan(values)
        cells.lo[:], cells.hi[:] = np.where(missing, [[-np.inf], [np.inf]], values)
        cells.kind[:] = np.where(missing, Kind.MISSING, Kind.VALUE + np.isinf(values))
        cells.marks[:] = NOTATIONS
        return
    _core.read_plain(*buffers_of(texts), _SPELLINGS, cells.lo, cells.hi, cells.kind, cells.marks)
    unread = cells.marks == 0
    if notation == COMMA:
        unread |= cells.marks & HAS_POINT > 0
    if len(rest := np.flatnonzero(unread)):
        others = texts.take(rest).dictionary_encode()
        parsed = _parse_distinct(others.dictionary, notation).take(others.indices.to_numpy())
        cells.lo[rest], cells.hi[rest], cells.kind[rest], cells.marks[rest] = parsed
    if words:
        found = pc.index_in(pc.utf8_lower(pc.utf8_trim_whitespace(texts)), pa.array([*words], TEXT))
        at = np.flatnonzero(found.is_valid())
        cells.kind[at] = np.array(list(words.values()))[found.drop_null().to_numpy()]
        cells.lo[at], cells.hi[at], cells.marks[at] = -np.inf, np.inf, NOTATIONS


def parse(texts: Any, notation: int = POINT, words: Mapping[str, Kind] = {}) -> Cells:
    """Parse Arrow's text, or strings of any shape. `words` are further ones, in lower case.

    Nothing is refused here, not even a reversed range: the caller knows the place.
    """
    if not isinstance(texts, pa.Array):
        array = np.asarray(texts, dtype=object)
        return parse(pa.array(array.ravel(), TEXT), notation, words).reshape(array.shape)
    parse_into(cells := Cells.empty(len(texts)), texts, notation, words)
    return cells


def is_measurement(cells: Cells) -> Mask:
    """Which cells were meant as a measurement, readable or not."""
    return (cells.kind >= Kind.VALUE) & (cells.kind <= Kind.GARBLED)

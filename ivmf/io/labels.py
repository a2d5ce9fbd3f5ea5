"""Text in a file: ids, column names, and the apostrophe that keeps text text in a spreadsheet."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ivmf.io.cells import Kind, parse

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_ID_WORDS = {"id", "ids", "index", "idx", "key", "code", "label", "name", "row", "rowname"}
_ID_NAMES = re.compile(
    r"(?:sample|subject|patient|specimen|station|user|item|movie|row|col|column)(?:id|no|number)?"
    r"|unnamed0"
)
TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?", re.IGNORECASE)
NOTE = re.compile(
    r"(?:(?:data )?sources?|(?:foot)?notes?|n\.?b\.?|data|units?|key|legend) ?:.*"
    r"|(?:data|adapted|taken) from .*|[*†‡©].* .*|# .*",
    re.IGNORECASE,
)
# What a spreadsheet would run as a formula or turn into a date, or a reader would trim.
_FRAGILE = re.compile(
    r"(?!-[0-9.]+\Z)[-=+@\s].*|.*\s|(?:[1-9]|1[0-2])[-/](?:[1-9]|[12][0-9]|3[01])", re.DOTALL
)


def words_of(name: object) -> list[str]:
    """Split `userID`, `user_id` or `User Id` into `["user", "id"]`."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold())


def is_id_name(name: object) -> bool:
    """Whether a column of this name holds labels, whatever they look like."""
    words = words_of(name)
    return bool(words and (words[-1] in _ID_WORDS or _ID_NAMES.fullmatch("".join(words))))


def position(key: object, names: Sequence[object], option: str) -> int:
    """Find the column that an option names, by name in any case or else by position from 0."""
    if isinstance(key, str):
        wanted = tidy(key)
        if wanted in names:
            return names.index(wanted)
        found = [at for at, name in enumerate(names) if str(name).casefold() == wanted.casefold()]
        if len(found) == 1:
            return found[0]
    if re.fullmatch("[0-9]{1,9}", str(key)) and int(str(key)) < len(names):
        return int(str(key))
    listed = ", ".join(map(repr, names[:8])) + (", ..." if len(names) > 8 else "")
    raise ValueError(f"{option}={key!r} names no column; the columns are {listed}")


def tidy(cell: Any) -> str:
    """A cell as text: trimmed, and with accents in one form so that equal labels are equal."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip())
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return "" if pd.isna(cell) is True else str(cell)


def _is_guarded(text: str) -> bool:
    """Whether a leading apostrophe is one that `guard` adds, unlike that of `'t Hart`."""
    if not text.startswith("'"):
        return False
    core = text.lstrip("'")
    fragile = _FRAGILE.fullmatch(core) or TOTAL.fullmatch(core) or NOTE.fullmatch(core)
    return bool(fragile or (core and parse([core]).kind[0] != Kind.TEXT))


def guard(text: str, *, always: bool = False) -> str:
    """Put an apostrophe before text that would not otherwise stay as it is."""
    if always or _FRAGILE.fullmatch(text) or _is_guarded(text):
        return "'" + text
    return text


def read_texts(cells: Iterable[object]) -> list[str]:
    """The texts that cells stand for: the inverse of `guard`."""
    return [
        cell[1:] if isinstance(cell, str) and cell[:1] == "'" and _is_guarded(cell) else tidy(cell)
        for cell in cells
    ]


def as_ids(texts: Sequence[str]) -> NDArray[Any]:
    """Integers if every id is written as a plain integer (`7`, not `007`), otherwise strings."""
    if all(map(_PLAIN_INTEGER.fullmatch, texts)):
        integers = [int(text) for text in texts]
        if max(map(abs, integers), default=0) < 2**63:
            return np.array(integers, np.int64)
    return np.array(texts, dtype=object)

"""Text in a file: ids, column names, and the apostrophe that keeps text text in a spreadsheet."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivmf._inputs.grammar import STORED_POINT, TEXT, Kind, parse
from ivmf._inputs.labels import first_few
from ivmf._typing import Mask
from ivmf.io.errors import InputError, refusal
from ivmf.io.names import NO_SAMPLE

# What a spreadsheet would run as a formula or turn into a date, or a reader would trim.
FRAGILE = r"(?:[=+@\s]|-.*[^0-9.]).*|-|.*\s|(?:[1-9]|1[0-2])[-/](?:[1-9]|[12][0-9]|3[01])"


def matches(texts: Any, pattern: str) -> Mask:
    """Which of Arrow's `texts` match as a whole, in any letter case."""
    return np.asarray(pc.match_substring_regex(texts, f"(?is)^(?:{pattern})$"))


def like(texts: Any, pattern: object) -> Mask:
    """Which of them fit a user's `pattern`, in which only `*` is special."""
    return matches(texts, ".*".join(rf"\Q{part}\E" for part in tidy(pattern).split("*")))


def shapes_of(labels: pa.Array) -> list[str]:
    """What the labels of a series have in common: `MW-12` and `PZ-3` are both `a-0`."""
    letters = pc.replace_substring_regex(pc.ascii_trim_whitespace(labels), r"[\pL_]+", "a")
    return list(pc.replace_substring_regex(letters, r"\d+", "0").to_pylist())


def changed(texts: pa.Array, where: Mask, change: Callable[[str], str]) -> pa.Array:
    """Apply a Python function to the few `texts` that need it."""
    if not where.any():
        return texts
    new = pa.array(list(map(change, texts.filter(where).to_pylist())), TEXT)
    return pc.replace_with_mask(texts, where, new)


def _find(key: object, names: Sequence[object]) -> int | None:
    if isinstance(key, str):
        if (wanted := tidy(key)) in names:
            return names.index(wanted)
        found = [at for at, name in enumerate(names) if str(name).casefold() == wanted.casefold()]
        if len(found) == 1:
            return found[0]
    is_position = re.fullmatch("[0-9]{1,9}", str(key)) and int(str(key)) < len(names)
    return int(str(key)) if is_position else None


def is_known(key: object, names: Sequence[object]) -> bool:
    """Whether a key names any of these columns."""
    try:
        return bool(positions([key], names, ""))
    except InputError:
        return False


def position(key: object, names: Sequence[object], option: str) -> int:
    """Find the column that an option names, by name in any case or else by position from 0."""
    if (at := _find(key, names)) is None:
        known = first_few(names, 8)
        raise refusal(f"{key!r} names no column of {known}", "correct {}", {option: ...})
    return at


def positions(keys: Sequence[object], names: Sequence[object], option: str) -> list[int]:
    """Find several columns. A key can also be a list, `Au,Ag`, a run, `Au:Zr`, or a pattern."""
    found: list[int] = []
    for key in keys:
        if (at := _find(key, names)) is not None:
            found.append(at)
        elif "*" in str(key) and (alike := like(pa.array(map(str, names), TEXT), key)).any():
            found += np.flatnonzero(alike).tolist()
        elif "," in str(key):
            found += positions(str(key).split(","), names, option)
        elif str(key).count(":") == 1:
            first, last = sorted(position(end, names, option) for end in str(key).split(":"))
            found += range(first, last + 1)
        else:
            found.append(position(key, names, option))
    return found


def distinct_names(names: Sequence[str]) -> list[str]:
    """Return the names, with a second `Au` as `Au.1`."""
    seen, taken, distinct = Counter[str](), set(names), []
    for name in names:
        while seen[name] and f"{name}.{seen[name]}" in taken:
            seen[name] += 1
        repeated = seen[name] and name[:1] not in ("", "$")
        distinct.append(f"{name}.{seen[name]}" if repeated else name)
        seen[name] += 1
    return distinct


def tidy(cell: object) -> str:
    """A cell as text: trimmed, with spaces and accents in one form so that equal ids are equal."""
    if (text := str(cell).strip().replace(STORED_POINT, ".")).isascii():
        return text
    return unicodedata.normalize("NFC", re.sub("[\u00a0\u2007\u202f]", " ", text))


def _is_guarded(text: str) -> bool:
    """Whether a leading apostrophe is one that `guard` adds, unlike that of `'t Hart`."""
    core = text.lstrip("'")
    if core == text or not core:
        return False
    fragile = re.fullmatch(f"(?is){FRAGILE}|{NO_SAMPLE}", core)
    return bool(fragile or parse([core]).kind[0] != Kind.TEXT)


def guard(text: str, *, always: bool = False) -> str:
    """Put an apostrophe before text that would not otherwise stay as it is."""
    needed = always or re.fullmatch(f"(?s){FRAGILE}", text) or _is_guarded(text)
    return "'" + text if needed else text


def read_texts(cells: pa.Array) -> pa.Array:
    """The texts that cells stand for: the inverse of `guard`."""
    plain = np.asarray(pc.ascii_is_printable(cells)) & ~np.asarray(pc.starts_with(cells, "'"))
    trimmed = pc.if_else(plain, pc.ascii_trim_whitespace(cells), cells)
    return changed(trimmed, ~plain, lambda cell: cell[1:] if _is_guarded(cell) else tidy(cell))


def texts_of(items: Any) -> pa.Array:
    """A pandas index or column as Arrow's text, empty where it is missing."""
    return pa.table({"": items.astype("string").fillna("")})[0].combine_chunks().cast(TEXT)


def as_ids(texts: pa.Array) -> pa.Array:
    """Integers if every id is written as a plain integer (`7`, not `007`), otherwise strings."""
    try:
        texts[:1].cast(pa.int64())  # A cast goes on to the end after a failure.
        integers = texts.cast(pa.int64())
    except pa.ArrowInvalid:
        return texts
    return integers if integers.cast(TEXT).equals(texts) else texts

"""Every mark is accounted for: each `<`, `ND` or flag ends as a bound, or the user dropped it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ivmf._inputs.grammar import TEXT, Kind, parse
from ivmf._typing import Floats, Integers, Mask
from ivmf.io.errors import refusal
from ivmf.io.fields.grid import HEAD, Grid
from ivmf.io.labels import matches, positions
from ivmf.io.options import Options
from ivmf.io.source import Source

# What a cell can say in place of a result that was never obtained. Any other word might be a
# non-detect in a language that we do not read.
_NO_RESULT = (
    r"n[./]?[smrt]\.?|(?:not?|un)[ -]?(?:sampled?|analy[sz]ed|tested|measured|reported|data|result"
    r"|value|available|applicable|recorded|required|done)|lost|dry|broken|pending|unknown|ins\.?"
    r"|i\.s\.|insufficient.*|#.*[!?]|[-*_/x]+"
)


class Erased(Exception):
    """The remedy on trial would turn a censored cell into a missing or a measured one."""


def is_mark(texts: pa.Array) -> Mask:
    """Which cells say that a value is beyond a limit, in any notation."""
    kind = parse(texts).kind
    is_word = (kind >= Kind.BELOW) & (kind <= Kind.BEYOND)
    return np.asarray(is_word | matches(texts, r"\s*'?(?:[<>≤≥].*|nd\W+\d.*|(?:[\d.,]+ *)?uj?)"))


def means_no_result(words: Sequence[str]) -> bool:
    """Whether it is safe to propose all these words as missing cells."""
    return bool(matches(pa.array(words, TEXT), _NO_RESULT).all())


def _marked(grid: Grid, at: int) -> Mask:
    codes, distinct = grid.distinct(at)
    return np.asarray(is_mark(distinct)[codes])


def keep_those_of_lines(grid: Grid, skipped: Mask, options: Options) -> None:
    """Withdraw a remedy that skips lines with marks."""
    if "skip" in (options.proposed or {}):
        lines = grid.take(skipped)
        if any(_marked(lines, at).any() for at in range(len(grid.columns))):
            raise Erased


def keep_those_of_columns(source: Source) -> None:
    """Withdraw a remedy that ignores columns with marks, or reads marks as missing."""
    proposed: Any = source.options.proposed or {}
    ignored = positions(proposed.get("ignore", []), source.names, "ignore")
    missing = is_mark(pa.array(proposed.get("missing", []), TEXT))
    if missing.any() or any(_marked(source.grid, at).any() for at in ignored):
        raise Erased


def require_read(source: Source, unread: Iterable[int], is_censored: Mask) -> None:
    """Refuse a long file if a column that was not read marks lines that are taken as measured."""
    for at in unread:
        if (lost := _marked(source.grid, at) & ~is_censored).any():
            row, name = int(lost.argmax()), source.names[at]
            raise refusal(
                f"{source.grid.cell(row, at)[:40]!r} marks a limit, but the line's value is not "
                "read as one",
                "pass {} or {} if this column is about the value, or else {}",
                *({"flag": [name]}, {"value": name}, {"ignore": [name]}),
                place=source.place(row, at),
                count=int(lost.sum()),
                ask=True,
            )


def require_flags_read(names: Sequence[object], lo: Floats, hi: Floats) -> None:
    """Refuse analytes that alternate with columns of 0 and 1, if the 1s mark their low values."""
    is_binary = ((lo[:, :HEAD] == 0) | (lo[:, :HEAD] == 1) | np.isnan(lo[:, :HEAD])).all(1)
    flags = (np.flatnonzero(is_binary[1:] & ~is_binary[:-1]) + 1).tolist()
    if len(flags) < 3 or 4 * len(flags) < len(names):
        return
    groups = ([hi[k - 1, lo[k] == flag] for flag in (1, 0)] for k in flags)
    lower = [np.mean(ones) < np.mean(zeros) for ones, zeros in groups if len(ones) and len(zeros)]
    if lower and np.mean(lower) > 0.75:
        first = names[flags[0]]
        raise refusal(
            f"columns of 0 and 1, such as {first!r}, mark the low values of the column before",
            "pass {} for each if 1 means censored, or {} if they are measurements",
            {"flag": [f"{first}=1"]},
            {"measurements": ["*"]},
            ask=True,
        )


def are_measured(values: Floats, analyte: Integers, flagged: Mask) -> bool:
    """Whether the numbers beside an unknown flag behave as measurements, and not as limits.

    Limits repeat, or lie under all the other numbers of their analyte.
    """
    least, others = np.full(analyte.max() + 1, np.nan), ~flagged & np.isfinite(values)
    np.fmin.at(least, analyte[others], values[others])
    numbers, of = values[flagged], analyte[flagged]
    inside = numbers > least[of]
    distinct = set(zip(of[inside].tolist(), numbers[inside].tolist(), strict=True))
    return len(distinct) >= max(3, 0.7 * len(numbers))

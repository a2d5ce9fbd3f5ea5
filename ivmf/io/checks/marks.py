"""Every mark is accounted for: each `<`, `ND` or flag ends as a bound, or the user dropped it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ivmf._inputs.grammar import TEXT, Kind, parse
from ivmf._typing import Floats, Integers, Mask
from ivmf.io.errors import refusal
from ivmf.io.fields.grid import HEAD, Grid
from ivmf.io.labels import matches, positions
from ivmf.io.options import Options
from ivmf.io.roles.pairs import Variable
from ivmf.io.source import Source

# What a cell can say in place of a result that was never obtained. Any other word might be a
# non-detect in a language that we do not read.
_NO_RESULT = (
    r"n[./]?[smrt]\.?|(?:not?|un)[ -]?(?:sampled?|analy[sz]ed|tested|measured|reported|data|result"
    r"|value|available|applicable|recorded|required|done)|lost|dry|broken|pending|unknown|ins\.?"
    r"|i\.s\.|insufficient.*|#.*[!?]|[-*_/x]+"
)
_MOST_CODES = 10  # in a column of flags
_MOST_LINES, _MOST_ANALYTES = 20_000, 40  # that are looked at for such a column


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


def require_read(
    source: Source, unread: Iterable[int], lo: Floats, hi: Floats, analyte: Integers
) -> None:
    """Refuse a long file if a column that was not read marks lines that are taken as measured.

    A mark is known by its spelling, or by standing beside numbers that are low and recur.
    """
    values, top = np.where(lo == hi, lo, np.nan), np.s_[:_MOST_LINES]
    for at in unread:
        name = source.names[at]
        if (lost := _marked(source.grid, at) & (np.isinf(lo) == np.isinf(hi))).any():
            row = int(lost.argmax())
            raise refusal(
                f"{source.grid.cell(row, at)[:40]!r} marks a limit, but the line's value is not "
                "read as one",
                "pass {} or {} if this column is about the value, or else {}",
                *({"flag": [name]}, {"value": name}, {"ignore": [name]}),
                place=source.place(row, at),
                count=int(lost.sum()),
                ask=True,
            )
        codes, texts = source.grid.distinct(at)
        for code, text in enumerate(texts.to_pylist() if len(texts) <= _MOST_CODES else ()):
            lines = values[top], analyte[top], codes[top] == code
            if text and _are_low(*lines) and _recur(*lines):
                raise refusal(
                    f"{text!r} in column {name!r} marks low values that recur, as limits do",
                    "pass {} if it marks non-detects, or else {}",
                    *({"flag": [f"{name}={text}"]}, {"ignore": [name]}),
                    ask=True,
                )


def require_flags_read(source: Source, analytes: Sequence[Variable], lo: Floats) -> None:
    """Refuse analytes that alternate with columns in which one code marks their low values."""
    marking, grid = defaultdict[str, list[object]](list), source.top.grid
    for (_, _, last), values in zip(analytes[:_MOST_ANALYTES], lo[:, :HEAD], strict=False):
        if (at := last + 1) < len(source.names):
            codes, texts = grid.distinct(at)
            for code, text in enumerate(texts.to_pylist() if len(texts) == 2 else ()):
                alone = np.zeros(len(values), int)
                if text and len(np.unique(values)) > 2 and _are_low(values, alone, codes == code):
                    marking[text].append(source.names[at])
    for text, names in marking.items():
        if len(names) >= max(3, min(len(analytes), _MOST_ANALYTES) / 5):
            raise refusal(
                f"{text!r} in columns such as {names[0]!r} marks the low values of the one before",
                "pass {} for each if that means censored, or {} if not",
                *({"flag": [f"{names[0]}={text}"]}, {"measurements": ["*"]}),
                ask=True,
            )


def _are_low(values: Floats, analyte: Integers, marked: Mask) -> bool:
    """Whether nearly all `marked` values are under the median of their analyte's others."""
    others = pd.Series(np.where(marked, np.nan, values)).groupby(analyte).transform("median")
    known = marked & np.isfinite(values) & np.isfinite(others.to_numpy())
    return bool(known.any() and np.mean(values[known] < others[known]) >= 0.9)


def _recur(values: Floats, analyte: Integers, marked: Mask) -> bool:
    """Whether the `marked` values repeat within their analytes far more than the others do."""
    lines = pd.DataFrame({"marked": marked, "analyte": analyte, "value": values}).dropna()
    share_new = (~lines.duplicated()).groupby(lines["marked"]).mean()
    return bool(2 * share_new[True] < share_new[False])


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

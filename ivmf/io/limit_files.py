"""Load the limits that `below` and `above` name."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ivmf._inputs.frames import frame_ends
from ivmf._inputs.grammar import parse
from ivmf.io.cells.limits import Given, Loaded
from ivmf.io.fields.sheets import open_sheets
from ivmf.io.files import FilePath, naming
from ivmf.io.labels import tidy
from ivmf.io.layout.sheet import require_even_rows, source_of
from ivmf.io.options import Limit, Options, listed
from ivmf.io.samples import without_dropped
from ivmf.io.wide import read_wide


def given_limits(options: Options) -> Given:
    """Load both. Conditions of `drop` apply to their files too, to choose among kinds of limit."""
    conditions, met, limits = listed(options.drop), list[str](), list[Loaded]()
    for limit, word in ((options.below, "min"), (options.above, "max")):
        is_word = isinstance(limit, str) and limit == word
        limits.append(word if is_word else _load(limit, options.encoding, conditions, met))
    return Given(limits[0], limits[1], met)


def load_limit(limit: Limit, encoding: str | None) -> float | dict[str, float]:
    """One limit, or limits by analyte. NaN is none, and so is 0 in a list of limits."""
    if isinstance(loaded := _load(limit, encoding, (), []), pd.DataFrame):
        raise ValueError(f"{limit} must give each analyte one limit")
    return loaded


def _load(
    limit: Any, encoding: str | None, conditions: Sequence[str], met: list[str]
) -> float | dict[str, float] | pd.DataFrame:
    if isinstance(limit, str) and (cell := parse([limit])).lo[0] == cell.hi[0]:
        limit = float(cell.lo[0])
    if isinstance(limit, (str, os.PathLike)):
        limit = _read(limit, encoding, conditions, met)
    if isinstance(limit, (Mapping, pd.Series)):
        return {tidy(name): _finite(value) or np.nan for name, value in limit.items()}
    return limit if isinstance(limit, pd.DataFrame) else _finite(limit)


def _read(path: FilePath, encoding: str | None, conditions: Sequence[str], met: list[str]) -> Any:
    """Return limits by analyte or, for several rows, a table of them with its text as the index."""
    how = Options(path, index_col=False, encoding=encoding, pairs=False)
    with naming(path):
        require_even_rows(source := source_of(open_sheets(how)[0], how, "table"))
        source, others = without_dropped(source, conditions)
        met += [each for each in conditions if each not in others]
        table = read_wide(source, Given()).frame
    numbers = table.select_dtypes(pd.IntervalDtype(float, "both"))
    texts = table.drop(columns=numbers.columns)
    lo, hi = frame_ends(numbers)
    ends = np.where(np.isfinite(hi), hi, lo)
    limits = pd.DataFrame(
        np.where(np.isfinite(ends) & (ends != 0), ends, np.nan), columns=numbers.columns
    )
    if (table.shape[1], list(numbers)) == (2, [table.columns[-1]]):
        return limits.iloc[:, 0].set_axis(table.iloc[:, 0])
    if len(table) == 1:
        return limits.iloc[0]
    if texts.empty:
        raise ValueError(
            f"{os.fspath(path)} must hold a row of limits under the analytes' names, a column of "
            "names and one of limits, or a row for each kind of sample with a column that names it"
        )
    return limits.set_axis(pd.MultiIndex.from_frame(texts.astype(str)))


def _finite(limit: Any) -> float:
    if limit is not None and not isinstance(limit, (int, float, np.number)):
        raise ValueError(f"a limit is a number, a mapping from columns or a file, not {limit!r}")
    return float(limit) if limit is not None and np.isfinite(limit) else np.nan

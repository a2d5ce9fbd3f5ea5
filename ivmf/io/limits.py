"""Cells that mean "beyond a limit" without saying which: words such as `BDL`, and stand-ins."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ivmf.io.cells import Cells, Kind, parse
from ivmf.io.files import FilePath
from ivmf.io.labels import tidy

Limit: TypeAlias = float | Mapping[Any, float] | FilePath | None
Tokens: TypeAlias = float | str | Iterable[float | str] | None


def listed(tokens: Any) -> list[Any]:
    """An option that takes one item or several, as a list."""
    if tokens is None:
        return []
    return [tokens] if isinstance(tokens, str) or not np.iterable(tokens) else list(tokens)


def _split(tokens: Tokens) -> tuple[list[float], list[str]]:
    """Numbers, which match by value, and words, which match in any letter case."""
    items = listed(tokens)
    cells = parse(items)
    is_number = (cells.kind == Kind.VALUE) & (cells.lo == cells.hi)
    words = [tidy(item).casefold() for item, flag in zip(items, is_number, strict=True) if not flag]
    return cells.lo[is_number].tolist(), words


class Limits:
    """The options `below`, `above`, `stand_in` and `missing`, and their effect on cells."""

    def __init__(
        self,
        below: Limit = None,
        above: Limit = None,
        stand_in: Tokens = None,
        missing: Tokens = None,
        encoding: str = "utf-8-sig",
    ) -> None:
        self._sides = {"below": load_limit(below, encoding), "above": load_limit(above, encoding)}
        self._stand_ins, beyond = _split(stand_in)
        self._missing, absent = _split(missing)
        self.words = dict.fromkeys(beyond, Kind.BEYOND) | dict.fromkeys(absent, Kind.MISSING)
        if listed(stand_in) and below is None and above is None:
            raise ValueError("stand_in= needs the limit that it stands for; pass below= or above=")

    def apply(
        self,
        cells: Cells,
        columns: Sequence[object],
        column_of: NDArray[np.integer],
        quote: Callable[[NDArray[np.bool_]], str],
    ) -> None:
        """Turn words and stand-ins into bounds, in place.

        `column_of` broadcasts to the cells and gives positions in `columns`.
        """
        lo, hi, kind, _ = cells
        if self._missing:
            absent = (lo == hi) & np.isin(lo, self._missing) & (kind == Kind.VALUE)
            lo[absent], hi[absent], kind[absent] = -np.inf, np.inf, Kind.MISSING
        chosen = (kind >= Kind.BELOW) & (kind <= Kind.BEYOND)
        if self._stand_ins:
            chosen |= (lo == hi) & np.isin(lo, self._stand_ins) & (kind == Kind.VALUE)
        if not chosen.any():
            return

        column = np.broadcast_to(column_of, kind.shape)[chosen]
        below, above = (per_column(*side, columns)[column] for side in self._sides.items())
        has_below, has_above = ~np.isnan(below), ~np.isnan(above)
        word, value = kind[chosen], lo[chosen]
        is_number = word == Kind.VALUE
        down = has_below & np.select(
            [is_number, word == Kind.BEYOND],
            [~has_above | (value <= below), ~has_above],
            word != Kind.ABOVE,
        )
        up = has_above & ~down & (word != Kind.BELOW)
        up &= ~has_below | (word == Kind.ABOVE) | (is_number & (value >= above))

        exempt = is_number & ~has_below & ~has_above  # with no limit, a 0 is just a 0
        if (unsettled := ~(down | up | exempt)).any():
            first = np.zeros_like(chosen)
            first[chosen] = unsettled
            at = unsettled.argmax()
            if has_below[at] and has_above[at]:
                raise ValueError(
                    f"{quote(first)} could be beyond either limit; pass only one of below= and "
                    "above= for this column"
                )
            option = {Kind.BELOW: "below=", Kind.ABOVE: "above="}.get(word[at], "below= or above=")
            raise ValueError(
                f"{quote(first)} means beyond a limit; pass this column's limit as {option}"
            )
        lo[chosen] = np.select([down, up], [-np.inf, above], value)
        hi[chosen] = np.select([down, up], [below, np.inf], value)
        kind[chosen] = Kind.VALUE


def per_column(
    option: str, limit: float | dict[str, float], columns: Sequence[object]
) -> NDArray[np.float64]:
    """Each column's limit, or NaN."""
    if isinstance(limit, float):
        return np.full(len(columns), limit)
    names = [tidy(column) for column in columns]
    known = {name.casefold() for name in names}
    folded = {name.casefold(): value for name, value in limit.items()}
    limits = np.array([limit.get(name, folded.get(name.casefold(), np.nan)) for name in names])
    # A list of limits may cover more columns than the file has. But if it also leaves some
    # out, a name is probably misspelt, and that column's stand-ins would pass as values.
    strays = [name for name in limit if name.casefold() not in known]
    if strays and (lacking := [name for name in names if name.casefold() not in folded]):
        raise ValueError(
            f"{option}= has a limit for {strays[0]!r}, which is no column, and none for "
            f"{lacking[0]!r}; correct the name, or give that column a limit of 0 for none"
        )
    return limits


def load_limit(limit: Limit, encoding: str) -> float | dict[str, float]:
    """One limit, or limits by column name. NaN is none, and so is 0 in a list of limits."""
    if isinstance(limit, str) and (cell := parse([limit])).lo[0] == cell.hi[0]:
        limit = float(cell.lo[0])
    if isinstance(limit, (str, os.PathLike)):
        limit = _read_limits(limit, encoding)
    if isinstance(limit, (Mapping, pd.Series)):
        return {tidy(name): _finite(value) or np.nan for name, value in limit.items()}
    return _finite(limit)


def _finite(limit: Any) -> float:
    if limit is not None and not isinstance(limit, (int, float, np.number)):
        raise ValueError(
            f"below= and above= take a number, a mapping of columns to numbers or a file: {limit!r}"
        )
    return float(limit) if limit is not None and np.isfinite(limit) else np.nan


def _read_limits(path: FilePath, encoding: str) -> dict[str, float]:
    from ivmf.io.tables import read_table  # which needs this module in its turn

    table = read_table(path, index_col=False, encoding=encoding)
    is_text = [not isinstance(dtype, pd.IntervalDtype) for dtype in table.dtypes]
    if is_text == [True, False]:
        limits = dict(zip(table.iloc[:, 0], table.iloc[:, 1], strict=True))
    elif len(table) == 1:
        limits = dict(table.loc[:, np.logical_not(is_text)].iloc[0].items())
    else:
        raise ValueError(
            f"{os.fspath(path)} must hold one row of limits under the column names, or one "
            "column of names and one of limits"
        )
    return {
        name: cell.right if np.isfinite(cell.right) else cell.left
        for name, cell in limits.items()
        if isinstance(cell, pd.Interval)
    }

"""From a grid of unparsed cells to intervals, or to an error that names the cell."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ivmf.io.cells import Cells, Kind, parse
from ivmf.io.columns import Variable, is_single
from ivmf.io.limits import Limits
from ivmf.io.notation import settle

# What a spreadsheet makes of 1-2, in a workbook and in the text that it exports.
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = re.compile(rf"\d{{4}}-\d\d-\d\d 00:00:00|\d\d?-{_MONTH}|{_MONTH}-\d\d?", re.IGNORECASE)


def parse_columns(grid: pd.DataFrame, notation: int, words: Mapping[str, Kind]) -> Cells:
    """Parse a grid into arrays of shape (columns, rows)."""
    if not any(isinstance(dtype, pd.CategoricalDtype) for dtype in grid.dtypes):
        floats = all(dtype.kind in "iuf" for dtype in grid.dtypes)
        texts = grid.to_numpy(np.float64, na_value=np.nan) if floats else grid.to_numpy(object)
        return parse(texts.T, notation, words)
    parts = []
    for _, column in grid.items():
        codes, distinct = factorize(column)
        parts.append(parse(distinct, notation, words).take(codes[None, :]))
    if len(parts) == 1:
        return parts[0]
    return Cells(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def factorize(column: pd.Series[Any]) -> tuple[NDArray[np.integer], NDArray[np.object_]]:
    """The distinct cells of a column, and each row's position among them."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.codes.to_numpy(), column.cat.categories.to_numpy(object)
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return codes, distinct.to_numpy(object)


def measure(
    grid: pd.DataFrame,
    cells: Cells,
    variables: Sequence[Variable],
    *,
    notations: int,
    semicolons: bool,
    limits: Limits,
    place: Callable[[int, int], str],
    remedy: Callable[[Variable], str] = lambda _: "",
    ids: tuple[Sequence[object], NDArray[np.integer]] | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The ends of each variable's cells, of shape (variables, rows). `cells` is used up.

    `cells` is the grid as `parse_columns` reads it in the notation `POINT`. Limits go by
    variable or, in a long file, by `ids`: the column labels and each row's position among them.
    """
    owners = {at: variable for variable in variables for at in (variable.lo, variable.hi)}
    used = sorted(owners)

    def locate(mask: NDArray[np.bool_]) -> tuple[int, int]:
        row = int(mask.any(0).argmax())
        return row, used[mask[:, row].argmax()]

    def quote(mask: NDArray[np.bool_]) -> str:
        row, column = locate(mask)
        return f"{place(row, column)}: {str(grid.iat[row, column])[:40]!r}"

    values = settle(
        cells.take(_as_slice(used)),
        notations,
        semicolons=semicolons,
        reparse=lambda notation: parse_columns(grid.iloc[:, used], notation, limits.words),
        quote=quote,
    )
    single = np.array([is_single(owners[at]) for at in used])[:, None]
    if (bad := (values.kind >= Kind.GARBLED) | ((values.kind == Kind.INFINITE) & single)).any():
        if _DATE.fullmatch(str(grid.iat[locate(bad)])):
            raise ValueError(
                f"{quote(bad)} is a date, which is what a spreadsheet makes of a range such as "
                f"1-2; type it again as [1, 2]{remedy(owners[locate(bad)[1]])}"
            )
        raise ValueError(
            f"{quote(bad)} is not a number, a bound or a range; correct it, or say what it means "
            f"with missing= or stand_in={remedy(owners[locate(bad)[1]])}"
        )
    columns, column_of = ids or ([owners[at].name for at in used], np.arange(len(used))[:, None])
    limits.apply(values, columns, column_of, quote)

    lo = values.lo[_as_slice(np.searchsorted(used, [variable.lo for variable in variables]))]
    hi = values.hi[_as_slice(np.searchsorted(used, [variable.hi for variable in variables]))]
    for at, variable in enumerate(variables):
        if variable.qualifier is not None:
            signs = cells.take(variable.qualifier)
            if (unknown := (signs.kind != Kind.QUALIFIER) & (signs.kind != Kind.MISSING)).any():
                row = int(unknown.argmax())
                raise ValueError(
                    f"{place(row, variable.qualifier)}: {grid.iat[row, variable.qualifier]!r} is "
                    "not a qualifier; write <, > or =, or leave it empty"
                )
            is_sign = signs.kind == Kind.QUALIFIER
            lo[at, is_sign & (signs.lo < 0)] = -np.inf
            hi[at, is_sign & (signs.hi > 0)] = np.inf

    if (backward := (lo > hi) | (lo == np.inf) | (hi == -np.inf)).any():
        row, at = (int(index) for index in np.argwhere(backward.T)[0])
        other = remedy(variables[at]) if is_single(variables[at]) else ", or swap the two ends"
        raise ValueError(
            f"{place(row, variables[at].lo)}: no number lies between the lower bound "
            f"{lo[at, row]:.15g} and the upper bound {hi[at, row]:.15g}; correct it{other}"
        )
    return lo, hi


def _as_slice(positions: Any) -> Any:
    """A slice where the positions allow it, which spares a copy."""
    run = np.array_equal(positions, np.arange(positions[0], positions[0] + len(positions)))
    return slice(positions[0], positions[-1] + 1) if run else positions

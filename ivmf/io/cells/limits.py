"""The limits behind words and flags: those that the user gives, and those that the file states."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from ivmf._inputs.grammar import Cells, Kind
from ivmf._runtime.units import split_unit
from ivmf._typing import Floats, Mask
from ivmf.io.cells.block import Block
from ivmf.io.cells.units import Units
from ivmf.io.errors import refusal
from ivmf.io.labels import tidy
from ivmf.io.layout.rows import row_labels
from ivmf.io.names import DETECTION_LIMIT, OTHER_LIMIT, UPPER_LIMIT, says
from ivmf.io.roles.companions import Companion

# One limit, limits by analyte, "min" or "max", or limits by analyte for each kind of sample.
Loaded: TypeAlias = float | dict[str, float] | str | pd.DataFrame


class Given(NamedTuple):
    """The options `below` and `above`, and the conditions of `drop` that their files met."""

    below: Loaded = np.nan
    above: Loaded = np.nan
    dropped: Sequence[str] = ()


class Stated(NamedTuple):
    """Each cell's limits as the file states them, or NaN. Of several of one kind, the highest."""

    detection: Floats
    reporting: Floats
    upper: Floats


def kind_of_limit(text: object) -> str:
    """Which of `Stated`'s limits a name or a mark speaks of. Empty if it does not say."""
    if says(text, UPPER_LIMIT):
        return "upper"
    if says(text, OTHER_LIMIT):
        return "reporting"
    return "detection" if says(text, f"{DETECTION_LIMIT}|bdl|blod") else ""


def stated_limits(
    block: Block, companions: Sequence[Companion], units: Units, notation: int, cells: Cells
) -> Stated | None:
    """Read the columns and rows of limits. 0 is none, unless the analyte has negative `cells`."""
    source, columns = block.source, [each for each in companions if each.what == "limit"]
    if not columns and not source.limits:
        return None
    stated, needed = Stated(*np.full((3, *block.shape), np.nan)), cells.kind > Kind.VALUE.value
    signed = np.zeros(len(block.analytes), bool)
    signed[np.broadcast_to(block.analyte, block.shape)[cells.hi < 0]] = True

    def state(name: object, where: Any, limits: Floats) -> None:
        limits = np.broadcast_to(
            np.where(np.isfinite(limits) & ((limits > 0) | signed[block.analyte]), limits, np.nan),
            block.shape,
        )
        known = getattr(stated, kind_of_limit(name) or "reporting")
        known[where] = np.fmax(known[where], limits[where])

    def numbers(grid: Any, use: Sequence[int]) -> Floats:
        lo, hi, *_ = grid.parse(use, notation=notation)
        return np.asarray(np.where(hi < np.inf, hi, lo))

    for _, at, owner, _ in columns:
        limits = np.full(block.shape, np.nan)
        limits[block.rows_of(owner)] = numbers(source.grid, [at])
        state(
            source.names[at],
            block.rows_of(owner),
            units.of_limits(limits, needed, source.unit(at), at),
        )
    if rows := source.limits:
        labels = row_labels(rows.select(range(source.stacked, len(rows.columns)))).to_pylist()
        for row, (label, limits) in enumerate(
            zip(labels, numbers(rows, block.used).T, strict=True)
        ):
            lines = (
                np.asarray(source.grid.texts(0), object) == rows.cell(row, 0)
                if source.stacked
                else slice(None)
            )
            state(
                label,
                (slice(None), lines),
                units.of_limits(limits[:, None], needed, split_unit(label)[1]),
            )
    return stated


def of_cells(option: str, limit: Loaded, block: Block, measured: Floats, cells: Mask) -> Floats:
    """The limit that an option gives each of some `cells`, or NaN."""
    analyte = np.broadcast_to(block.analyte, block.shape)
    if isinstance(limit, pd.DataFrame):
        names = dict(zip(limit.columns, range(limit.shape[1]), strict=True))
        at = per_column(option, names, block.analytes)[analyte[cells]]
        padded = np.column_stack([limit.to_numpy(), np.full(len(limit), np.nan)])
        kinds = np.broadcast_to(_kinds_of_lines(option, limit, block), block.shape)[cells]
        return np.asarray(padded[kinds, np.nan_to_num(at, nan=-1).astype(int)])
    if not isinstance(limit, str):
        return per_column(option, limit, block.analytes)[analyte[cells]]
    extremes = np.full(len(block.analytes), np.nan)
    usable = measured > (0 if limit == "min" else -np.inf)
    (np.fmin if limit == "min" else np.fmax).at(extremes, analyte[usable], measured[usable])
    return extremes[analyte[cells]]


def _kinds_of_lines(option: str, limits: pd.DataFrame, block: Block) -> Any:
    """Each line's row among `limits`, by the columns that their file and this one both have."""
    source, levels = block.source, limits.index.to_frame(index=False)
    shared = [name for name in levels if name in source.names]
    if not shared or levels[shared].duplicated().any():
        others = [name for name in levels if name not in shared]
        raise refusal(
            "the file of limits has several rows for one kind of sample",
            "tell them apart by a column that both files have, or leave some out, as with {}",
            {"drop": [f"{others[0]}={levels[others[0]].iloc[-1]}"] if others else ...},
            ask=True,
        )
    texts = [source.grid.texts(source.names.index(name)).to_pylist() for name in shared]
    kinds = pd.MultiIndex.from_frame(levels[shared]).get_indexer(pd.MultiIndex.from_arrays(texts))
    if (kinds < 0).any():
        row = int(kinds.argmin())
        what = f"the file of limits has no row for {texts[0][row]!r}"
        raise refusal(what, "add one to {}", {option: ...}, place=f"line {source.grid.lines[row]}")
    return kinds


def per_column(
    option: str, limit: float | Mapping[str, float], columns: Sequence[object]
) -> Floats:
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
        raise refusal(
            f"there is a limit for {strays[0]!r}, which is no column, and none for {lacking[0]!r}",
            "correct the name in {}, or give that column a limit of 0 for none",
            {option: ...},
        )
    return limits

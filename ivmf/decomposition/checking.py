"""From what users pass to checked cells, dense or sparse, with their open ends closed."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ivmf._inputs.ends import check_support
from ivmf._inputs.frames import is_frame
from ivmf._runtime.advice import worded
from ivmf._runtime.communicator import Communicator
from ivmf.decomposition.operators import Array
from ivmf.interval import IntervalArray, SparseIntervalArray, as_table
from ivmf.interval.array import is_sparse

Matrix = IntervalArray | SparseIntervalArray

_OPEN_ENDED = worded(
    "open-ended, and a decomposition needs both ends or neither. Close it with ",
    {"support": ...},
    ", the lowest and the highest possible value, which the cell must not lie outside. For values "
    "beyond limits, use a completion model: ivmf.CMC, or `ivmf complete`",
)
_MISSING = (
    "missing (NaN), and finite cells are needed here: drop its row, or estimate it with "
    "ISVD().fit(X).fill_gaps(X)"
)
_MISSING_FROM_SPARSE = (
    "missing (NaN), which no cell of a sparse matrix can be: remove its entry to make it zero, or "
    "use a completion model such as ivmf.PMF"
)


def as_cells(X: Any) -> tuple[Matrix, Any]:
    """Convert any accepted input. Also return it in a form that has the cells' labels."""
    return (SparseIntervalArray(X), X) if is_sparse(X) else as_table(X)


def support_of_columns(support: Any, columns: Any) -> Array:
    """Return the least and the greatest possible value of each of the `columns`, as two rows."""
    if not isinstance(support, Mapping):
        pair = check_support(support, "support, unless it is None or a mapping by column,")
        return np.broadcast_to(pair, (len(columns), 2)).T
    ends = np.tile([[-np.inf], [np.inf]], len(columns))
    positions = {label: j for j, label in enumerate(columns)}
    for label, pair in support.items():
        if label not in positions:
            raise ValueError(
                f"support names {label!r}, which is not a column: they are labelled like "
                f"{next(iter(positions))!r}"
            )
        ends[:, positions[label]] = check_support(pair, f"the support of {label!r}")
    return ends


def closed(cells: Matrix, support: Array) -> Matrix:
    """Close each half-open cell at its column's `support`, unless it lies outside that."""
    if isinstance(cells, SparseIntervalArray):
        return cells._with_stored(_closed(cells._stored, *support[:, cells.lo.indices]))
    return _closed(cells, *support)


def _closed(cells: IntervalArray, least: Array, greatest: Array) -> IntervalArray:
    if np.isfinite([cells.lo.min(initial=0), cells.hi.max(initial=0)]).all():
        return cells
    has_lo, has_hi = np.isfinite(cells.lo), np.isfinite(cells.hi)
    return IntervalArray(
        np.where(has_hi & ~has_lo & (least <= cells.hi), least, cells.lo),
        np.where(has_lo & ~has_hi & (cells.lo <= greatest), greatest, cells.hi),
    )


def check_cells(
    cells: Matrix, source: Any, processes: Communicator, *, gaps: bool = False
) -> tuple[float, float, bool]:
    """Return the range that holds 0 and all known cells, and whether any cell is missing.

    Every process refuses a matrix with an open end, unless that is a gap and `gaps` allows it.
    """
    values, is_dense = stored_cells(cells), isinstance(cells, IntervalArray)
    least, greatest = float(values.lo.min(initial=0)), float(values.hi.max(initial=0))
    columns = tuple(map(str, getattr(source, "columns", ()))) if processes.size > 1 else ()
    counts, widths, names, forms, leasts, greatests = zip(
        *processes.gather((*cells.shape, columns, is_dense, least, greatest)), strict=True
    )
    if len(set(widths)) > 1 or len(set(names) - {()}) > 1:
        raise ValueError(
            f"every shard needs the same columns, in the same order (they have {list(widths)})"
        )
    if len(set(forms)) > 1:
        raise ValueError("some shards are sparse and others dense: give them all one form")
    if 0 in (shape := (sum(counts), widths[0])):
        raise ValueError(
            f"found {shape[0]} sample(s) and {shape[1]} feature(s) (shape={shape}) "
            "while a minimum of 1 is required."
        )
    if math.isfinite(min(leasts)) and math.isfinite(max(greatests)):
        return min(leasts), max(greatests), False

    has_lo, has_hi = np.isfinite(values.lo), np.isfinite(values.hi)
    faulty, fault = has_lo != has_hi if gaps and is_dense else ~(has_lo & has_hi), None
    if faulty.any():
        place, cell = first_cell(cells, faulty, source, first_row=sum(counts[: processes.rank]))
        missing = _MISSING if is_dense else _MISSING_FROM_SPARSE
        cause = missing if np.isinf(cell.lo) and np.isinf(cell.hi) else _OPEN_ENDED
        fault = worded(f"{place}: [{cell.lo:g}, {cell.hi:g}] is ", cause)
    least, greatest = values.lo.min(initial=0, where=has_lo), values.hi.max(initial=0, where=has_hi)
    faults, leasts, greatests = zip(*processes.gather((fault, least, greatest)), strict=True)
    for fault in filter(None, faults):
        raise ValueError(fault)
    return float(min(leasts)), float(max(greatests)), True


def stored_cells(cells: Matrix) -> IntervalArray:
    """Return all cells of a dense matrix, or the vector of those that a sparse one stores."""
    return cells._stored if isinstance(cells, SparseIntervalArray) else cells


def defining_arrays(cells: Matrix) -> list[Any]:
    """Return arrays that tell `cells` from any other matrix, for a checkpoint to recognise."""
    if isinstance(cells, SparseIntervalArray):
        return [cells.lo.data, cells.hi.data, cells.lo.indices, cells.lo.indptr]
    return [cells.lo, cells.hi]


def first_cell(
    cells: Matrix, chosen: Any, source: Any, first_row: int = 0
) -> tuple[str, IntervalArray]:
    """Name and return the first of the `stored_cells` that is `chosen`."""
    at = tuple(map(int, np.unravel_index(chosen.argmax(), chosen.shape)))
    i, j = cells._locate(*at) if isinstance(cells, SparseIntervalArray) else at
    row = source.index.tolist()[i] if is_frame(source) else first_row + i
    return f"row {row!r}, {name_column(source, j)}", stored_cells(cells)[at]


def name_column(source: Any, j: int) -> str:
    """Name a column by its label in `source`, or else by its position."""
    return f"column {source.columns.tolist()[j] if is_frame(source) else j!r}"

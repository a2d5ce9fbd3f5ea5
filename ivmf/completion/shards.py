"""One matrix whose cells are spread over ranks. On a single process, every step here is trivial."""

from dataclasses import dataclass, replace

import numpy as np

from ivmf import _core
from ivmf._labels import as_labels, factorize
from ivmf._runtime import communicator
from ivmf._typing import Floats, Integers, Labels, Mask
from ivmf.completion.cells import Cells
from ivmf.observations import Observations


@dataclass(frozen=True)
class Placement:
    """Where a rank's input lies in the whole matrix."""

    shape: tuple[int, int]
    row_labels: Labels | None
    col_labels: Labels | None
    whole_rows: tuple[int, int] | None  # The run of rows of which this rank has every cell.
    row_map: Integers | None = None
    col_map: Integers | None = None

    def place(self, cells: Cells) -> Cells:
        """Renumber this rank's cells."""
        rows = cells.rows if self.row_map is None else self.row_map[cells.rows]
        cols = cells.cols if self.col_map is None else self.col_map[cells.cols]
        return replace(cells, rows=rows, cols=cols, shape=self.shape)


def _unite(labels: Labels | None, size: int) -> tuple[int, Labels | None, Integers | None]:
    """Return the size and labels of an axis over all ranks, and where this rank's labels fall."""
    group = communicator.current()
    if labels is None:
        return int(group.max(size)), None, None
    parts = group.gather(labels)
    everyone = np.concatenate([part for part in parts if len(part)] or parts)
    united, positions = factorize(as_labels(everyone, "the labels of all ranks"))
    start = sum(map(len, parts[: group.rank]))
    return len(united), united, positions[start : start + size]


def place(observations: Observations, *, stacked: bool) -> Placement:
    """Join the ranks' inputs: blocks of rows are `stacked`, and other cells meet by label."""
    group = communicator.current()
    n, m = observations.matrix_shape
    rows, cols = observations.row_labels, observations.col_labels
    if group.size == 1:
        return Placement((n, m), rows, cols, (0, n))
    if not stacked:
        (n, rows, row_map), (m, cols, col_map) = _unite(rows, n), _unite(cols, m)
        return Placement((n, m), rows, cols, None, row_map, col_map)
    heights, widths = zip(*group.gather((n, m)), strict=True)
    if len(set(widths)) > 1:
        raise ValueError(f"the ranks' blocks of rows must have the same columns, but have {widths}")
    start = sum(heights[: group.rank])
    rows = None if rows is None else np.concatenate(group.gather(rows))
    row_map = np.arange(start, start + n, dtype=np.int32)
    return Placement((sum(heights), m), rows, cols, (start, start + n), row_map)


class Side:
    """The rows (axis 0) or the columns that this rank solves for, with all their cells.

    Each rank takes a run of lines with an equal share of the cells, and holds both whole factors.
    """

    def __init__(self, cells: Cells, axis: int, keep: Mask | None = None) -> None:
        group = communicator.current()
        lines, others, lo, hi = cells.along(axis), cells.along(1 - axis), cells.lo, cells.hi
        first, last = 0, cells.shape[axis]
        if group.size > 1:
            work = np.cumsum(cells.count(axis) + 1)
            cuts = np.searchsorted(
                work, work[-1] * np.arange(group.size + 1) // group.size, "right"
            )
            first, last = int(cuts[group.rank]), int(cuts[group.rank + 1])
            owner = np.repeat(np.arange(group.size, dtype=np.int16), np.diff(cuts))[lines]
            if keep is not None:
                owner[~keep], keep = -1, None

            def send(values: Floats | Integers) -> Floats | Integers:
                parcels = [values[owner == rank] for rank in range(group.size)]
                return np.concatenate(group.exchange(parcels))

            points = group.min(hi is lo)
            lines, others, lo = send(lines), send(others), send(lo)
            hi = lo if points else send(hi)
        self.own = slice(first, last)
        length = cells.shape[1 - axis]
        self.lines = _core.Lines(lines, others, lo, hi, keep, first, last - first, length)

    def share(self, part: Floats) -> Floats:
        """Return the whole array, given the entries for this rank's lines."""
        parts = communicator.current().gather(part)
        return np.concatenate(parts) if len(parts) > 1 else part

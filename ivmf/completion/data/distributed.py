"""One matrix on several processes. On a single process, every step here is trivial.

Each process is given a *shard* of the input. `join_shards` numbers the shards' rows and columns as
one matrix, and `split` sends each cell to the process that will solve for its line. That is the
only time that a fit's cells travel.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ivmf import _core
from ivmf._inputs.labels import as_labels, factorize
from ivmf._inputs.roles import Role
from ivmf._runtime import communicator
from ivmf._runtime.checkpoint import digest
from ivmf._runtime.communicator import Communicator
from ivmf._typing import Floats, Integers, Labels
from ivmf.completion.data.cells import CHUNK, Cells
from ivmf.observations import Observations

# Solving for a line costs about as much as this many of its cells.
CELLS_PER_LINE = 8
# A column's role can depend on this many columns at the start of its table.
ROLE_CONTEXT = 20


@dataclass(frozen=True)
class Partition:
    """Process ``p`` owns the rows (axis 0) or the columns from ``cuts[p]`` to ``cuts[p + 1]``.

    It has all the cells of those lines, and their factors. All have the other side's factors.
    """

    shape: tuple[int, int]
    axis: int
    cuts: Integers
    bands: _core.SgdLayout | None = None  # SGD's grid, if the cuts follow its bands of rows.
    kept: Partition | None = None  # The rows that each fitted model keeps, if not all.

    @classmethod
    def by_work(cls, cells: Cells, axis: int | None = None) -> Self:
        """Give each process a run of this axis, or of the longer, with an equal share of work."""
        if communicator.current().size == 1:
            return cls(cells.shape, 0, np.array([0, cells.shape[0]]))
        axis = int(np.argmax(cells.shape)) if axis is None else axis
        return cls(cells.shape, axis, _even_cuts(cells.count(axis) + CELLS_PER_LINE))

    @classmethod
    def by_bands(cls, cells: Cells) -> Self:
        """Give each process a run of the bands of SGD's grid, which depends on the data alone."""
        bands = _core.SgdLayout(cells.count(0), cells.count(1), cells.size)
        size = communicator.current().size
        cuts = [bands.row_start(bands.side * process // size) for process in range(size + 1)]
        return cls(cells.shape, 0, np.array(cuts), bands)

    def with_unseen(self) -> Self:
        """Add an unseen row and column. The last process owns the one on the axis that is cut."""
        n, m = self.shape
        return replace(
            self, shape=(n + 1, m + 1), cuts=np.append(self.cuts[:-1], self.cuts[-1] + 1)
        )

    def is_cut(self, axis: int) -> bool:
        """Say whether a process has only some of the rows (axis 0) or the columns."""
        return axis == self.axis and len(self.cuts) > 2

    def span(self, axis: int) -> slice:
        """Return the rows (axis 0) or the columns whose factors this process has."""
        if not self.is_cut(axis):
            return slice(0, self.shape[axis])
        return slice(*self.cuts[communicator.current().rank :][:2].tolist())

    def over_lines(self, axis: int) -> Communicator:
        """Return the processes whose lines of this axis, one after another, are all of them."""
        return communicator.current() if self.is_cut(axis) else communicator.SERIAL

    def sharing(self, axis: int) -> Communicator | None:
        """Return the processes that each have cells of every line of this axis, if several do."""
        return communicator.current() if self.is_cut(1 - axis) else None

    def send(self, cells: Cells) -> Cells:
        """Send cells to their owners. Return this one's, in the order of the senders."""
        if not self.is_cut(self.axis):
            return cells
        group, axis = communicator.current(), self.axis
        span, lines = self.span(axis), cells.along(axis)
        if group.min(not len(lines) or span.start <= lines.min() <= lines.max() < span.stop):
            return cells
        owners = np.repeat(np.arange(group.size, dtype=np.int32), np.diff(self.cuts))
        ends = cells.as_doubles()
        hi = None if group.min(ends.hi is ends.lo) else ends.hi
        starts, *fields = _core.route(lines, cells.along(1 - axis), ends.lo, hi, owners, group.size)
        fields = [group.exchange(fields.pop(0), np.diff(starts)) for _ in range(len(fields))]
        return Cells(fields[axis], fields[1 - axis], cells.shape, lo=fields[2], hi=fields[-1])

    def local(self, cells: Cells) -> Cells:
        """Number this process's cells as its factors are numbered."""
        rows, cols = self.span(0), self.span(1)
        return replace(
            cells,
            rows=cells.rows - np.int32(rows.start) if rows.start else cells.rows,
            cols=cells.cols - np.int32(cols.start) if cols.start else cells.cols,
            shape=(rows.stop - rows.start, cols.stop - cols.start),
        )

    def take(self, axis: int, lines: Floats, positions: Integers) -> Floats:
        """Return the lines at these positions in the whole matrix, given this process's."""
        span, found = self.span(axis), np.zeros((len(positions), *lines.shape[1:]), lines.dtype)
        here = (span.start <= positions) & (positions < span.stop)
        found[here] = lines[positions[here] - span.start]
        return self.over_lines(axis).sum(found)

    def draw(self, axis: int, draw: Callable[[int], Floats]) -> Floats:
        """Return this process's lines of ``draw(all lines)``, and use as many random numbers."""
        span, size = self.span(axis), self.shape[axis]

        def skip(count: int) -> None:
            for start in range(0, count, CHUNK):
                draw(min(CHUNK, count - start))

        skip(span.start)
        lines = draw(span.stop - span.start)
        skip(size - span.stop)
        return lines

    def assemble(self, axis: int, lines: Floats) -> Floats:
        """Return the lines of a factor that the fitted model keeps: all, or the `kept` rows.

        The last process's `lines` end with an unseen one, and so does the result.
        """
        group = self.over_lines(axis)
        if self.kept is None or axis:
            return group.concatenate(lines)
        _core.release_freed_memory()  # The solver's, which makes room for a copy of the lines.
        unseen = group.broadcast(lines[-1:], group.size - 1)
        if group.size == 1:
            return np.concatenate([lines[self.kept.span(0)], unseen])
        lines = self.kept._adopt(lines[:-1] if group.rank == group.size - 1 else lines)
        return np.concatenate([lines, unseen])

    def _adopt(self, part: NDArray[Any]) -> NDArray[Any]:
        """Return this process's lines of an array of which each has some run, in order."""
        group = self.over_lines(self.axis)
        held = np.cumsum([0, *group.gather(len(part))])
        if np.array_equal(held, self.cuts):
            return part
        return group.exchange(part, np.diff(self.cuts.clip(*held[group.rank :][:2])))


def _even_cuts(work: Integers) -> Integers:
    """Cut lines into a run for each process, with equal sums of `work`, which is positive."""
    size, sums = communicator.current().size, np.cumsum(work)
    return np.asarray(sums.searchsorted(sums[-1] * np.arange(size + 1) // size, "right"))


def split(
    cells: Cells, block: slice | None, *, in_bands: bool
) -> tuple[tuple[Cells, Partition], tuple[Cells, Partition]]:
    """Return this process's cells and their partition: for the solver, and by row to predict from.

    Those are usually the same. But a `block` of rows is completed where it was given, and a wide
    matrix is solved by column.
    """
    group = communicator.current()
    partition = Partition.by_bands(cells) if in_bands else Partition.by_work(cells)
    solving = partition.send(cells), partition
    if block is not None:
        cuts = np.array([0, *group.gather(block.stop)])
        return solving, (cells, Partition(cells.shape, 0, cuts))
    if partition.axis == 0:
        return solving, solving
    by_row = Partition.by_work(cells, 0)
    return solving, (by_row.send(cells), by_row)


def whole_frame(frame: pd.DataFrame | None) -> pd.DataFrame | None:
    """Stack the processes' rows of a frame. One with an empty shard may have no frame."""
    frames = [each for each in communicator.current().gather(frame) if each is not None]
    return pd.concat(frames) if frames else None


def agreed_roles(X: Any, decide: Callable[[pd.DataFrame], list[Role]]) -> list[Role]:
    """Return the roles that the columns have in the whole table, of which `X` is a block of rows.

    A block alone can mislead: it may have one site of many, or no rows.
    """
    group, is_frame = communicator.current(), isinstance(X, pd.DataFrame)
    mine = decide(X) if is_frame else []
    names, found = zip(*group.gather((X.columns if is_frame else None, mine)), strict=True)
    if group.size == 1 or not all(n is not None and n.equals(names[0]) for n in names):
        return mine
    in_doubt = (np.array(found, object) != "measurement").any(axis=0)
    if group.min(X.columns[in_doubt].isin(list(X.attrs.get("roles", ()))).all()):
        return mine
    shown = np.flatnonzero(in_doubt | (np.arange(len(mine)) < ROLE_CONTEXT))
    blocks = group.gather(X.iloc[:, shown])
    whole = pd.concat([block for block in blocks if len(block)] or blocks, ignore_index=True)
    decided = dict(zip(shown.tolist(), decide(whole), strict=True))
    return [decided.get(at, role) for at, role in enumerate(mine)]


def _unite_axis(
    positions: Integers, labels: Labels | None, size: int, what: str
) -> tuple[Integers, Labels | None, int]:
    """Return the positions, the labels and the size of one axis, over all processes."""
    group = communicator.current()
    sizes, labelled = np.array(group.gather((size, labels is not None))).T
    if not labelled[sizes > 0].any():
        return positions, None, int(sizes.max())
    if not labelled[sizes > 0].all():
        raise ValueError(f"some shards have {what} labels and others have none: label them all")
    mine = unsent = pd.Index(np.empty(0, int) if labels is None else labels)
    parts = []
    for source in np.flatnonzero(sizes):  # In turn, so that a label is sent once, not by each.
        part = group.broadcast(unsent.to_numpy(), int(source))
        if len(part):
            parts.append(part)
            unsent = unsent[~unsent.isin(part)]
    united = parts[0]
    if len(parts) > 1:
        united, _ = factorize(as_labels(np.concatenate(parts), f"the {what} labels of the shards"))
    places = pd.Index(united).get_indexer(mine).astype(np.int32)
    unmoved = np.array_equal(places, np.arange(size))
    return positions if unmoved else places[positions], united, len(united)


def unite(part: Observations) -> Observations:
    """Give a shard the rows and columns of all shards, which meet by label."""
    whole, (n, m) = copy(part), part.matrix_shape
    rows = _unite_axis(part.row_positions, part.row_labels, n, "row")
    cols = _unite_axis(part.col_positions, part.col_labels, m, "column")
    whole.row_positions, whole.row_labels, n = rows
    whole.col_positions, whole.col_labels, m = cols
    whole.matrix_shape = n, m
    return whole


def shared_cell(part: Observations) -> str | None:
    """Name a cell that several shards hold, if there is one. They have been united."""
    group, (n, m) = communicator.current(), part.matrix_shape
    held = np.zeros(n, np.int32)
    held[part.row_positions] = 1
    holders = group.sum(held)
    if holders.max(initial=0) < 2:
        return None
    keys = part._keys().astype(np.min_scalar_type(n * m))  # Short keys sort faster.
    keys.sort()
    if part.n_duplicates:
        keys = np.delete(keys, np.flatnonzero(keys[1:] == keys[:-1]))
    bounds = (m * _even_cuts(holders + 1)).astype(keys.dtype)
    keys = group.exchange(keys, np.diff(keys.searchsorted(bounds)))
    keys.sort(kind="stable")  # which only has to merge the senders' runs
    repeated = group.concatenate(keys[1:][keys[1:] == keys[:-1]][:1])
    if not len(repeated):
        return None
    cell = part[:0]
    cell.row_positions, cell.col_positions = np.divmod(repeated, m)
    return f"row {cell.rows.tolist()[0]!r}, column {cell.cols.tolist()[0]!r}"


def _fingerprint(part: Observations) -> str | None:
    """Return a text that copies of these cells share, if there are any cells."""
    some = part[:: 1 + len(part) // 1000]
    return f"{len(part)} {digest([some._keys(), some.lo])}" if len(part) else None


class Joined(NamedTuple):
    """A `shard` and the whole matrix's rows. A `block` of those counts its rows from 0."""

    shard: Observations
    n_rows: int
    row_labels: Labels | None
    block: slice | None

    def place(self, cells: Cells) -> Cells:
        """Number the shard's cells as the whole matrix does."""
        first = self.block.start if self.block else 0
        rows = cells.rows + np.int32(first) if first else cells.rows
        return replace(cells, rows=rows, shape=(self.n_rows, cells.shape[1]))


def join_shards(observations: Observations, *, stacked: bool) -> Joined:
    """Join the shards: blocks of rows are `stacked`, and other cells meet by label."""
    group = communicator.current()
    if len(set(group.gather(stacked))) > 1:
        raise ValueError("give every rank Observations, or give every rank a block of rows")
    if group.size > 1 and not stacked:
        whole = unite(observations)
        marks = [mark for mark in group.gather(_fingerprint(whole)) if mark]
        if len(set(marks)) < len(marks):
            raise ValueError(
                "two ranks were given the same cells, which would count twice: give each its own, "
                "as ivmf.mpi.shard does"
            )
        return Joined(whole, whole.matrix_shape[0], whole.row_labels, None)
    (n, m), rows, cols = observations.matrix_shape, observations.row_labels, observations.col_labels
    heights, widths, names = zip(*group.gather((n, m, cols)), strict=True)
    if len(set(widths)) > 1 or not all(np.array_equal(names[0], other) for other in names[1:]):
        raise ValueError(
            f"every shard needs the same columns, in the same order (they have {list(widths)})"
        )
    first = sum(heights[: group.rank])
    if rows is not None and group.size > 1:
        rows = np.concatenate([part for part in group.gather(rows) if len(part)] or [rows])
    return Joined(observations, sum(heights), rows, slice(first, first + n))

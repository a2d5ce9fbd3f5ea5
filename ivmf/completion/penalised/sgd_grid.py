"""The grid of blocks that SGD runs on, in one process or round a ring of them.

The grid depends on the data alone. Each process keeps a run of its bands of rows. A round of an
epoch pairs the row band ``b`` with the column band ``b + diagonal``, so between rounds the bands
of columns turn round the ring. The steps are those of one process.
"""

import numpy as np

from ivmf import _core
from ivmf._runtime import communicator
from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.data.dataset import Problem


class Grid:
    """The cells, or those to `keep`, less `centre`. A column has a line for each of its `ends`."""

    def __init__(self, problem: Problem, keep: Mask | None, centre: float, ends: int) -> None:
        cells, partition, layout = problem.cells, problem.partition, problem.partition.bands
        assert layout is not None, "the cells were not split in bands"
        group, self._threads, self._ends = communicator.current(), problem.threads, ends
        shares = np.diff(layout.side * np.arange(group.size + 1) // group.size)
        self._owners = np.repeat(np.arange(group.size), shares)
        self._starts = [ends * layout.col_start(band) for band in range(layout.side + 1)]
        self._bands = bands = group.share_of(layout.side)
        rows, cols = cells.count(0, keep), cells.count(1, keep)
        self.counts = rows[partition.span(0)].copy(), np.repeat(cols, ends)
        cells = partition.local(cells)
        self._blocks = _core.SgdGrid(
            *(cells.rows, cells.cols, cells.lo, cells.hi, keep, centre),
            *(layout, bands.start, bands.stop, problem.seed, problem.threads),
        )

    def _lines(self, bands: Integers) -> list[slice]:
        return [slice(*self._starts[band : band + 2]) for band in bands.tolist()]

    def _turn(self, arrays: tuple[Floats, ...], before: int, after: int) -> None:
        """Send each band of columns from the process that last used it to the next that will."""
        group = communicator.current()
        sources, targets = np.roll(self._owners, before), np.roll(self._owners, after)
        leaving = np.flatnonzero((sources == group.rank) & (targets != group.rank))
        coming = np.flatnonzero((targets == group.rank) & (sources != group.rank))
        leaving = leaving[targets[leaving].argsort(kind="stable")]
        coming = coming[sources[coming].argsort(kind="stable")]
        width = sum(array.shape[1] for array in arrays)
        counts = width * np.bincount(targets[leaving], np.diff(self._starts)[leaving], group.size)
        pieces = [array[lines].ravel() for lines in self._lines(leaving) for array in arrays]
        rest = group.exchange(np.concatenate([arrays[0][:0, 0], *pieces]), counts.astype(int))
        for place in (array[lines].ravel() for lines in self._lines(coming) for array in arrays):
            place[:], rest = rest[: len(place)], rest[len(place) :]

    def run_epoch(
        self, rows: tuple[Floats, Floats], cols: tuple[Floats, Floats], seed: int, *, capped: bool
    ) -> None:
        """Visit every cell once. Each side is a factor and its table of lines, updated in place.

        If `capped`, a step is shortened where it would carry a cell's estimate past its value.
        """
        group, last = communicator.current(), None

        def prepare(diagonal: int) -> None:
            nonlocal last
            if last is not None:
                self._turn(cols, last, diagonal)
            last = diagonal

        self._blocks.run_epoch(
            *(self._ends == 2, *rows, *cols, capped),
            *(seed, self._threads, prepare if group.size > 1 else None),
        )
        if group.size > 1:
            prepare(0)  # which leaves the processes their bands in order
            own = slice(self._starts[self._bands.start], self._starts[self._bands.stop])
            for array in cols:
                array[:] = group.concatenate(array[own])

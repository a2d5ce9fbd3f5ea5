"""The grid of blocks that SGD runs on, in one process or round a ring of ranks.

The grid depends on the data alone. Each rank keeps a run of its bands of rows. A round of an epoch
pairs the row band ``b`` with the column band ``b + diagonal``, so between rounds the bands of
columns turn round the ring. The steps are those of one process.
"""

import numpy as np

from ivmf import _core
from ivmf._runtime import communicator
from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.homes import Homes
from ivmf.completion.values.cells import Cells


def _shares(side: int) -> Integers:
    size = communicator.current().size
    return side * np.arange(size + 1) // size


def lay_out(rows: Integers, cols: Integers) -> tuple[_core.SgdLayout, Homes]:
    """Return the bands, and each rank's rows, for lines that have these numbers of cells."""
    layout = _core.SgdLayout(rows, cols, int(rows.sum()))
    cuts = np.array([*map(layout.row_start, _shares(layout.side).tolist())])
    return layout, Homes((len(rows), len(cols)), 0, cuts)


class Grid:
    """The cells, or those to `keep`, less `centre`. A column has a line for each of its `ends`.

    The bands follow all the cells, or the `counts` of the lines before some were left out. So all
    grids of a fit give a rank the same rows.
    """

    def __init__(
        self,
        cells: Cells,
        keep: Mask | None,
        centre: float,
        ends: int,
        seed: int,
        threads: int,
        counts: tuple[Integers, Integers] | None = None,
    ) -> None:
        group, self._threads, self._ends = communicator.current(), threads, ends
        rows, cols = cells.count(0, keep), cells.count(1, keep)
        if counts is None:
            counts = (rows, cols) if keep is None else (cells.count(0), cells.count(1))
        layout, self.homes = lay_out(*counts)
        self._owners = np.repeat(np.arange(group.size), np.diff(_shares(layout.side)))
        self._starts = [ends * layout.col_start(band) for band in range(layout.side + 1)]
        self._bands = bands = group.share_of(layout.side)
        self.counts = rows[self.homes.span(0)].copy(), np.repeat(cols, ends)

        cells, keep = self.homes.bring(cells, keep)
        cells = self.homes.local(cells)
        self._blocks = _core.SgdGrid(
            *(cells.rows, cells.cols, cells.lo, cells.hi, keep, centre),
            *(layout, bands.start, bands.stop, seed, threads),
        )

    def _lines(self, bands: Integers) -> list[slice]:
        return [slice(*self._starts[band : band + 2]) for band in bands.tolist()]

    def _turn(self, arrays: tuple[Floats, ...], before: int, after: int) -> None:
        """Send each band of columns from the rank that has just used it to the next that will."""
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
        self, rows: tuple[Floats, Floats], cols: tuple[Floats, Floats], seed: int
    ) -> None:
        """Visit every cell once. Each side is a factor and its table of lines, updated in place."""
        group, last = communicator.current(), None

        def prepare(diagonal: int) -> None:
            nonlocal last
            if last is not None:
                self._turn(cols, last, diagonal)
            last = diagonal

        self._blocks.run_epoch(
            *(self._ends == 2, *rows, *cols),
            *(seed, self._threads, prepare if group.size > 1 else None),
        )
        if group.size > 1:
            prepare(0)  # which leaves the ranks their bands in order
            own = slice(self._starts[self._bands.start], self._starts[self._bands.stop])
            for array in cols:
                array[:] = group.concatenate(array[own])

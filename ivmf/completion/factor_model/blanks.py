"""A table's blanks under a detection curve, as the sampler of the factor model meets them.

Before each sweep every blank gets a value, drawn given the factors and given that it is blank. The
sweep then takes those as measured. A chain keeps only the last values, and its curve.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ivmf import _core
from ivmf._typing import Floats, Integers
from ivmf.completion.choices.blanks import column_means
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Problem
from ivmf.completion.detection import Curve

# A column that was never detected starts this far under the thresholds, in standardised units.
UNDETECTED = 1.0


class Expected(NamedTuple):
    """One state of the factors. A cell's noise is its row's share times its column's."""

    rows: Floats
    cols: Floats
    row_noise: Floats
    col_noise: Floats


def _starts(rows: Integers, count: int) -> NDArray[np.int64]:
    return np.append(0, np.bincount(rows, minlength=count).cumsum())


class Blanks:
    """The places that one process's `cells` leave blank, and the values that were detected.

    The cells are numbered as the factors are, and start at the row and column `first` of the table.
    """

    def __init__(self, cells: Cells, curve: Curve, first: tuple[int, int], threads: int) -> None:
        n, m = cells.shape
        columns, self.first, self.threads = curve.columns[first[1] :][:m], first, threads
        blank = np.outer(~np.isnan(curve.thresholds), columns)
        blank[cells.rows, cells.cols] = False
        self.rows, self.cols = (each.astype(np.int32) for each in np.nonzero(blank))
        self.starts = _starts(self.rows, n)
        detected = cells[columns[cells.cols] & cells.two_sided()]
        self.detected_starts = _starts(detected.rows, n)
        self.detected = detected.stand_ins()[np.argsort(detected.rows, kind="stable")].astype(float)

    def after(self, cells: Cells) -> Cells:
        """Return these cells and then the blanks, as measured cells whose values are to come."""
        lo = np.append(cells.lo, zeros := np.zeros(len(self.rows)))
        hi = lo if cells.hi is cells.lo else np.append(cells.hi, zeros)
        rows, cols = np.append(cells.rows, self.rows), np.append(cells.cols, self.cols)
        return replace(cells, rows=rows, cols=cols, lo=lo, hi=hi)

    def full_lines(self, cells: Cells) -> list[int]:
        """Return `draw_lines`'s `full` for the rows and the columns of the cells from `after`."""
        if _core.count_repeats(cells.rows, cells.cols, self.threads):
            return [0, 0]
        return [int(np.count_nonzero(np.bincount(each))) for each in (cells.cols, cells.rows)]

    def scores(self, curve: Curve, expected: Expected) -> Floats:
        """Return each row's scores for the curve, with the blanks' values integrated out."""
        return _core.score_curve(
            *(self.starts, self.cols, expected, curve.thresholds, curve.slope, curve.share),
            *(self.detected_starts, self.detected, self.threads),
        )

    def draw(
        self,
        curve: Curve,
        expected: Expected,
        seed: int,
        *,
        last: Floats | None = None,
        one_row: bool = False,
    ) -> Floats:
        """Draw the blanks' values. With `one_row`, all rows use the same random numbers."""
        return _core.draw_blanks(
            *(self.starts, self.cols, expected, curve.thresholds, curve.slope, curve.share),
            *(seed, self.first, one_row, self.threads, last),
        )


class TrainingBlanks(Blanks):
    """The blanks of a `problem`, with the `first_curve` and the columns' `levels` to start from."""

    def __init__(self, problem: Problem, curve: Curve) -> None:
        cells, (rows, cols) = problem.cells, map(problem.partition.span, (0, 1))
        self.first_curve = replace(curve, thresholds=curve.thresholds[rows])
        self.levels = np.nan_to_num(column_means(cells), nan=curve.centre - UNDETECTED)
        self.levels = np.where(curve.columns, self.levels, 0)[cols]
        local = problem.partition.local(cells)
        super().__init__(local, self.first_curve, (rows.start, cols.start), problem.threads)


class NewRows:
    """The `lines` of rows that are drawn given the columns, with their blanks under any `curve`."""

    def __init__(self, cells: Cells, curve: Curve | None, threads: int) -> None:
        self.curve, self.full = curve, 0
        if curve:
            self._blanks = Blanks(cells, curve, (0, 0), threads)
            cells = self._blanks.after(cells)
            self.full = self._blanks.full_lines(cells)[0]
        self.lines = cells.lines(0, threads)

    def draw_blanks(self, expected: Expected, seed: int, one_row: bool) -> None:
        """Move each row's threshold toward what its cells show, and draw."""
        assert self.curve
        self.curve = self.curve.with_better_thresholds(self._blanks.scores(self.curve, expected))
        values = self._blanks.draw(self.curve, expected, seed, one_row=one_row)
        self.lines.overwrite_last(self._blanks.rows, values)

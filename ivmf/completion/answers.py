"""What a fitted model of any kind can be asked, in the data's units and by the data's labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ivmf import _core
from ivmf._runtime.memory import require_memory
from ivmf._runtime.threads import blas_threads
from ivmf._typing import Floats, Labels, Mask
from ivmf.completion.values.axes import Axis
from ivmf.completion.values.cells import CHUNK, Cells
from ivmf.completion.values.columns import Columns
from ivmf.completion.values.draws import Draws
from ivmf.completion.values.factors import Factors
from ivmf.completion.values.problem import Fitted
from ivmf.completion.values.sheet import Sheet
from ivmf.completion.values.transform import Transform, logarithms

FOLD_IN_ROWS, PRODUCT_ROWS = 8192, 256
SCORED_ONE_IN = 5

# Given a model and cells, both in the solvers' units, returns a value inside each cell, or a row
# of such values for each of several answers.
Question: TypeAlias = Callable[[Any, Cells], Floats]
Table: TypeAlias = Floats | pd.DataFrame


def _allocate(count: int, n: int, m: int) -> Floats:
    what = f"a dense {n:,} x {m:,} matrix" + f", {count} times," * (count > 1)
    require_memory(8 * count * n * m, what, "ask predict() for the cells that you need")
    return np.empty((count, n, m))


@dataclass(frozen=True)
class Answers:
    """A fitted model with its units and labels. `evidence` gives what it learns from cells."""

    fitted: Fitted
    transform: Transform
    rows: Axis
    cols: Axis
    columns: Columns
    threads: int
    evidence: Callable[[Cells], Cells]

    def estimate(self, fitted: Fitted, cells: Cells) -> Floats:
        """The usual `Question`. On a log scale the answer is a median."""
        return fitted.estimate(cells, self.transform.log, self.threads)

    def ask(self, question: Question, cells: Cells) -> Floats:
        """Return the answer inside each cell and, where that leaves room, inside the support."""
        asked = self.transform.standardize(self.transform.restrict(cells))
        values = self.transform.restore(question(self.fitted, asked), cells.cols)
        return np.clip(values, cells.lo, cells.hi, out=values)

    def _merged(self, cells: Cells) -> Cells:
        """Return one cell for each place.

        Repeated measurements give their mean, on the column's scale, and other repeats their hull.
        """
        # On one thread, since after a product BLAS's idle threads would spin against more.
        if not _core.count_repeats(cells.rows, cells.cols, 1):
            return cells
        keys = cells.places()
        order = np.argsort(keys, kind="stable")
        cells, starts = cells[order], np.flatnonzero(np.diff(keys[order], prepend=-1))
        lo, hi = np.minimum.reduceat(cells.lo, starts), np.maximum.reduceat(cells.hi, starts)
        values = np.where(cells.lo == cells.hi, logarithms(cells, self.transform.log).lo, np.nan)
        means = np.add.reduceat(values, starts, dtype=float) / np.diff(starts, append=len(cells))
        np.exp(means, out=means, where=self.transform.log[cells.cols[starts]])
        means, bounded = np.clip(means, lo, hi), np.isnan(means)
        return replace(
            cells[starts], lo=np.where(bounded, lo, means), hi=np.where(bounded, hi, means)
        )

    def every_place(self, cells: Cells) -> Cells:
        """Return a cell for every place in a matrix, row by row."""
        rows, cols = np.indices(cells.shape, np.int32).reshape(2, -1)
        every, known = Cells.missing(rows, cols, cells.shape), self._merged(cells)
        at = known.places()
        every.lo[at], every.hi[at] = known.lo, known.hi
        return every

    def _write(self, question: Question, cells: Cells, out: Floats, first: int) -> None:
        """Write cells of the rows from `first` on: measured ones as they are, others answered."""
        out[:, cells.rows, cells.cols] = cells.lo
        if cells.hi is not cells.lo:
            asked = cells[np.flatnonzero(cells.lo < cells.hi)]
            lo, hi = asked.lo.astype(float), asked.hi.astype(float)
            fitted = replace(asked, rows=asked.rows + np.int32(first), lo=lo, hi=hi)
            out[:, asked.rows, asked.cols] = self.ask(question, fitted)

    def _fill(self, question: Question, cells: Cells, out: Floats, first: int = 0) -> None:
        """Answer for every place in the rows from `first` on, with a matrix for each answer."""
        n, m = cells.shape
        estimates = getattr(question, "__func__", None) is Answers.estimate
        mostly_uncut_gaps = not self.transform.cuts and 2 * len(cells) < n * m
        if estimates and isinstance(self.fitted, Factors):
            self.fitted.write(first, self.transform, out[0], self.threads)
            known = self._merged(cells).as_doubles()
            _core.clamp(out[0], known.rows, known.cols, known.lo, known.hi)
        # A gap's estimate is the model's value, unless a support cuts its distribution short.
        elif estimates and isinstance(self.fitted, Draws) and mostly_uncut_gaps:
            for top in range(0, n, height := max(PRODUCT_ROWS, 4 * CHUNK // m)):
                rows = np.arange(first + top, first + min(top + height, n), dtype=np.int32)
                values = self.fitted.block(rows, slice(None), self.threads)
                self.transform.restore(values, slice(-1), out=out[0, top : top + height])
            self._write(question, self._merged(cells), out, first)
        else:
            for top, known in cells.row_blocks(1 + 4 * CHUNK // m):
                self._write(question, self.every_place(known), out[:, top:], first + top)

    def _table(self, matrix: Floats, rows: Labels | None, sheet: Sheet) -> Table:
        if rows is None and self.cols.labels is None:
            return matrix
        frame = pd.DataFrame(matrix, index=rows, columns=self.cols.labels, copy=False)
        for at, other in sheet.others.items():
            frame.insert(at, other.name, other.array, allow_duplicates=True)
        return frame

    def fill(self, question: Question, sheet: Sheet, count: int = 1) -> list[Table]:
        """Return fitted rows with all but measured cells answered: a table for each answer."""
        matrices = _allocate(count, sheet.n_rows, self.cols.size)
        rows = sheet.cells.rows - np.int32(sheet.first)
        cells = replace(sheet.cells, rows=rows, shape=(sheet.n_rows, self.cols.size))
        self._fill(question, cells, matrices, sheet.first)
        labels = None if self.rows.labels is None else self.rows.labels[sheet.first : sheet.last]
        return [self._table(each, labels, sheet) for each in matrices]

    def _fold_in(self, cells: Cells, covariates: pd.DataFrame | None) -> "Answers":
        evidence = self.transform.standardize_new(self.evidence(cells))
        with blas_threads(1):
            return replace(self, fitted=self.fitted.fold_in(evidence, covariates, self.threads))

    def _blocks(self, sheet: Sheet) -> Iterator[tuple[slice, Cells, pd.DataFrame | None]]:
        """Yield new rows in runs that are small enough to fold in, with cells and covariates."""
        covariates = sheet.covariates(self.columns)
        for top, block in sheet.cells.row_blocks(FOLD_IN_ROWS):
            span = slice(top, top + block.shape[0])
            yield span, block, None if covariates is None else covariates.iloc[span]

    def folded(self, sheet: Sheet) -> Iterator[tuple[slice, Cells, "Answers"]]:
        """Yield runs of new rows, with their cells and the answers about them."""
        for span, block, covariates in self._blocks(sheet):
            yield span, block, self._fold_in(block, covariates)

    def fill_new(
        self, question: Question, sheet: Sheet, rows: Labels | None, count: int = 1
    ) -> list[Table]:
        """As `fill`, for new rows. Each is filled from its own cells alone."""
        matrices = _allocate(count, *sheet.cells.shape)
        for span, block, folded in self.folded(sheet):
            folded._fill(question, block, matrices[:, span])
        return [each if rows is None else self._table(each, rows, sheet) for each in matrices]

    def predict_new(self, ask: Callable[["Answers", Cells], Floats], sheet: Sheet) -> Floats:
        """Return ``ask(answers, cells)`` for every place in new rows, whatever it holds."""
        matrix: Floats = _allocate(1, *sheet.cells.shape)[0]
        for span, block, folded in self.folded(sheet):
            matrix[span] = ask(folded, self.every_place(block)).reshape(block.shape)
        return matrix

    def predict(self, cells: Cells) -> Floats:
        """Return the estimate for a new measurement at the place of each cell."""
        if self.transform.cuts:
            return self.ask(self.estimate, Cells.missing(cells.rows, cells.cols, cells.shape))
        return self._values(cells)

    def _values(self, cells: Cells) -> Floats:
        values = self.fitted.values(cells.rows, cells.cols, self.threads)
        return self.transform.restore(values, cells.cols)

    def errors(self, cells: Cells, log: Mask | None) -> Floats:
        """Return the distance from the model to each cell: between logs, in the columns `log`."""
        values = self._values(cells)
        model = replace(cells, lo=values, hi=values)
        if log is not None:
            cells, model = (logarithms(each, np.append(log, log.all())) for each in (cells, model))
        return cells.distances(model.lo)[~np.isnan(values)]

    def held_out_errors(self, sheet: Sheet, log: Mask | None) -> Floats:
        """Hide a fixed share of the cells of new rows, fold in the rest, and return the errors."""
        errors: list[Floats] = [np.empty(0)]
        for _, block, covariates in self._blocks(sheet):
            hidden = np.random.default_rng(0).permutation(len(block)) % SCORED_ONE_IN == 0
            errors.append(self._fold_in(block[~hidden], covariates).errors(block[hidden], log))
        return np.concatenate(errors)

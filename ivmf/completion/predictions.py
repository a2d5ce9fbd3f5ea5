"""Stage 4: what a fitted model of any kind predicts, in the data's units and by its labels."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, Protocol, Self, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ivmf import _core
from ivmf._runtime.memory import require_memory
from ivmf._runtime.threads import blas_threads
from ivmf._typing import Floats, Integers, Labels, Mask
from ivmf.completion.choices.steps import Levels
from ivmf.completion.choices.sums import Sum
from ivmf.completion.choices.transform import Transform, logarithms
from ivmf.completion.data.cells import CHUNK, Cells
from ivmf.completion.data.dataset import Axis, Columns, DataRows
from ivmf.completion.data.evidence import Interpretation
from ivmf.completion.detection import Curve, Unmeasured
from ivmf.completion.factor_model.calibration import Calibrated, Calibration
from ivmf.completion.factor_model.draws import FactorDraws
from ivmf.completion.penalised.factors import Factors
from ivmf.completion.posterior import Posterior

FOLD_IN_ROWS, PRODUCT_ROWS = 8192, 256
SCORED_ONE_IN = 5

NOT_HELD = (
    "this model does not hold those training cells: pass the rows to transform(), or use "
    "predict(). A saved model keeps them with save(path, data=True) or --keep-data. Across "
    "ranks, that takes world(parts=True)"
)

# Given a model and cells, both in standardised units, returns a value inside each cell, or a row
# of such values for each of several results.
Statistic: TypeAlias = Callable[[Any, Cells], Floats]
Table: TypeAlias = Floats | pd.DataFrame


class Model(Protocol):
    """What a solver returns, in standardised units. A sampler's is also a `Posterior`."""

    def values(self, rows: Integers, cols: Integers, threads: int) -> Floats:
        """Return the model's value at each place."""

    def block(self, rows: Integers, cols: Integers | slice, threads: int) -> Floats:
        """Return a new matrix, perhaps float32, of these rows' values in these fitted columns."""

    def estimate(self, cells: Cells, medians: Mask, threads: int) -> Floats:
        """Return the estimate inside each cell: a median in those columns, and else a mean."""

    def fold_in(self, cells: Cells, covariates: pd.DataFrame | None, threads: int) -> Self:
        """Return the model of new rows that have these cells, with the columns held fixed."""


@dataclass(frozen=True)
class Fit:
    """All that a fit leaves, and that a saved model holds, beside the estimator's attributes."""

    model: Model
    interpretation: Interpretation
    transform: Transform
    rows: Axis
    cols: Axis
    columns: Columns
    training: DataRows | None
    reasons: dict[str, str]
    sums: list[Sum]
    calibration: Calibration | None = None

    @property
    def curve(self) -> Curve | None:
        """The detection curve, if blanks mean "too faint"."""
        return self.model.curve if isinstance(self.model, Posterior) else None

    @cached_property
    def estimates_are_values(self) -> bool:
        """Whether a missing cell's estimate is just the model's value, in the data's units."""
        is_pulled = isinstance(self.model, Posterior) and self.model.tails.moves_estimates
        return not (is_pulled or self.transform.cuts)

    def training_rows(self) -> DataRows:
        """Return the training data, which a saved model may lack."""
        if self.training is None:
            raise ValueError(NOT_HELD)
        return self.training

    def pairs(
        self, rows: ArrayLike, cols: ArrayLike, is_table: bool
    ) -> tuple[Cells, tuple[int, ...]]:
        """Return missing cells at these labels, and the shape that they broadcast to."""
        i, j = self.rows.locate(rows, "row"), self.cols.locate(cols, "column")
        try:
            i, j = (i, j) if i.shape == j.shape else np.broadcast_arrays(i, j)
        except ValueError:
            raise ValueError(f"rows has shape {i.shape} and cols {j.shape}: give pairs") from None
        pairs = Cells.missing(i.flatten(), j.flatten(), (self.rows.size, self.cols.size))
        if is_table and (unseen := pairs.cols == self.cols.size).any():  # It has no new columns.
            stray = np.broadcast_to(np.asarray(cols, dtype=object), i.shape).flat[unseen.argmax()]
            warnings.warn(
                f"the fitted table has no column {stray!r}, so this is the answer for a typical "
                "column: check its spelling, and that rows come before cols",
                stacklevel=4,
            )
        return pairs, i.shape


def _allocate(count: int, n: int, m: int) -> Floats:
    what = f"a dense {n:,} x {m:,} matrix" + f", {count} times," * (count > 1)
    require_memory(8 * count * n * m, what, "ask predict() for the cells that you need")
    return np.empty((count, n, m))


def _over_levels(posterior: Posterior, levels: Levels, cells: Cells, threads: int) -> Floats:
    """Return the mean of each cell of a discrete column, which for 0 and 1 is the chance of a 1."""
    chances = posterior.exceeds(cells, levels.cuts[:, cells.cols], threads)
    values = levels.values[:, cells.cols]
    means: Floats = values[0] + (chances * np.diff(values, axis=0)).sum(axis=0)
    return means


def _over_piles(posterior: Posterior, transform: Transform, cells: Cells, threads: int) -> Floats:
    """Weigh each pile's value, and the median between the piles, by the chance that it applies."""
    assert transform.piles
    above = posterior.exceeds(cells, transform.piles.cuts[:, cells.cols], threads)
    level = (1 - above.mean(axis=0, keepdims=True)).clip(1e-9, 1 - 1e-9)
    median = transform.restore(posterior.quantiles(cells, level, threads)[0], cells.cols)
    ends = np.where(transform.piles.shares > 0, [transform.bottom, transform.highest], 0)
    low, high = ends[:, cells.cols]
    weighed: Floats = (1 - above[0]) * low + (above[0] - above[1]) * median + above[1] * high
    return weighed


@dataclass(frozen=True)
class Predictor:
    """Predicts from a `fit`. Where no `Statistic` is given, it is the estimate."""

    fit: Fit
    threads: int

    @property
    def calibrated(self) -> Calibrated | None:
        """What answers about new measurements in place of the model, if anything does."""
        if (fit := self.fit).calibration is None:
            return None
        return Calibrated(cast("FactorDraws", fit.model), fit.calibration, fit.transform)

    def _inside(self, cells: Cells, statistic: Statistic | None) -> Floats:
        if not statistic or not self.calibrated or (known := cells.known()).all():
            return self._by_model(cells, statistic)
        new = statistic(self.calibrated, cells[~known])
        values = np.empty((*new.shape[:-1], len(cells)))
        values[..., ~known] = new
        if known.any():
            values[..., known] = self._by_model(cells[known], statistic)
        return values

    def _by_model(self, cells: Cells, statistic: Statistic | None) -> Floats:
        model, transform = self.fit.model, self.fit.transform
        asked = transform.standardize(transform.restrict(cells))
        if statistic:
            values = transform.restore(statistic(model, asked), cells.cols)
        else:
            values = self._estimates(asked)
        return np.clip(values, cells.lo, cells.hi, out=values)

    def _estimates(self, asked: Cells) -> Floats:
        """Return the estimates of standardised cells, in the data's units."""
        model, transform, threads = self.fit.model, self.fit.transform, self.threads
        found = model.estimate(asked, transform.log | transform.logit, threads)
        values, posterior = transform.restore(found, asked.cols), cast("Posterior", model)
        if transform.levels:
            chosen = transform.levels.columns[asked.cols]
            values[chosen] = _over_levels(posterior, transform.levels, asked[chosen], threads)
        if transform.piles:
            chosen = transform.piles.columns[asked.cols]
            values[chosen] = _over_piles(posterior, transform, asked[chosen], threads)
        return values

    def predict(self, cells: Cells, statistic: Statistic | None = None) -> Floats:
        """Return the statistic of a new measurement at the place of each cell."""
        if statistic or not self.fit.estimates_are_values:
            return self._inside(Cells.missing(cells.rows, cells.cols, cells.shape), statistic)
        values = self.fit.model.values(cells.rows, cells.cols, self.threads)
        return self.fit.transform.restore(values, cells.cols)

    def _merged(self, cells: Cells) -> Cells:
        return cells.merged(self.fit.transform.lowest, self.fit.transform.highest)

    def every_place(self, cells: Cells) -> Cells:
        """Return a cell for every place in a matrix, row by row."""
        rows, cols = np.indices(cells.shape, np.int32).reshape(2, -1)
        every, known = Cells.missing(rows, cols, cells.shape), self._merged(cells)
        at = known.places()
        every.lo[at], every.hi[at] = known.lo, known.hi
        return every

    def _write(self, cells: Cells, statistic: Statistic | None, out: Floats, first: int) -> None:
        """Write the cells that are not exact, of the rows from `first` on."""
        if cells.hi is not cells.lo:
            asked = cells[np.flatnonzero(cells.lo < cells.hi)].as_doubles()
            in_model = replace(asked, rows=asked.rows + np.int32(first))
            in_model = Unmeasured.among(in_model) if self.fit.curve else in_model
            out[:, asked.rows, asked.cols] = self._inside(in_model, statistic)

    def _fill(
        self, cells: Cells, statistic: Statistic | None, out: Floats, first: int, *, are_ends: bool
    ) -> None:
        """Fill a matrix for each result, at every place in the rows from `first` on.

        Unless the results `are_ends` of intervals, each keeps the constant sums.
        """
        (n, m), model, transform = cells.shape, self.fit.model, self.fit.transform
        is_plain = self.fit.estimates_are_values and not (self.fit.sums or self.fit.curve)
        is_one_product = is_plain and statistic is None and 2 * len(cells) < n * m
        if statistic is None and isinstance(model, Factors):
            model.write(first, transform, out[0], self.threads)
            known = self._merged(cells).as_doubles()
            _core.clamp(out[0], known.rows, known.cols, known.lo, known.hi)
        elif is_one_product and isinstance(model, FactorDraws):
            for top in range(0, n, height := max(PRODUCT_ROWS, 4 * CHUNK // m)):
                rows = np.arange(first + top, first + min(top + height, n), dtype=np.int32)
                values = model.block(rows, slice(None), self.threads)
                transform.restore(values, slice(-1), out=out[0, top : top + height])
            known = self._merged(cells)
            out[:, known.rows, known.cols] = known.lo
            self._write(known, None, out, first)
        else:
            for top, known in cells.row_blocks(1 + 32 * CHUNK // (m * (7 + len(out)))):
                table = self.every_place(known)
                for parts in self.fit.sums:
                    table = parts.narrow(table)
                out[:, top : top + table.shape[0]] = table.lo.reshape(table.shape)
                self._write(table, statistic, out[:, top:], first + top)
                for parts, matrix in product(self.fit.sums, () if are_ends else out):
                    parts.close(matrix[top : top + table.shape[0]], table, transform.discrete)

    def _frames(
        self, matrices: Floats, labels: Labels | None, rows: DataRows
    ) -> list[pd.DataFrame]:
        frames = list[pd.DataFrame]()
        index: Any = labels
        columns: Any = self.fit.cols.labels
        for matrix in matrices:
            frames.append(frame := pd.DataFrame(matrix, index=index, columns=columns, copy=False))
            index, columns = frame.index.copy(), frame.columns.copy()  # Labels are slow to convert.
            for at, other in rows.others.items():
                frame.insert(at, other.name, other.array, allow_duplicates=True)
        return frames

    def matrices(
        self, statistic: Statistic | None = None, count: int = 1, *, are_ends: bool = False
    ) -> Floats:
        """Return the training rows, filled in: a matrix for each of the statistic's results."""
        rows, n_cols = self.fit.training_rows(), self.fit.cols.size
        matrices = _allocate(count, rows.n_rows, n_cols)
        positions = rows.cells.rows - np.int32(rows.first)
        cells = replace(rows.cells, rows=positions, shape=(rows.n_rows, n_cols))
        self._fill(cells, statistic, matrices, rows.first, are_ends=are_ends)
        return matrices

    def labelled(self, matrices: Floats) -> Floats | list[pd.DataFrame]:
        """Give `matrices` the training rows' labels and other columns, if they had any."""
        rows, labels = self.fit.training_rows(), self.fit.rows.labels
        if labels is None and self.fit.cols.labels is None:
            return matrices
        labels = None if labels is None else labels[rows.first : rows.last]
        return self._frames(matrices, labels, rows)

    def complete(self, ends: Statistic | None = None) -> list[Table]:
        """Return the table of estimates, or those of an interval's two `ends`."""
        return list(self.labelled(self.matrices(ends, 2 if ends else 1, are_ends=bool(ends))))

    def _fold_in(self, cells: Cells, covariates: pd.DataFrame | None) -> Self:
        fit = self.fit
        cells = self._merged(cells) if fit.interpretation.merges_repeats else cells
        evidence = fit.transform.standardize_new(fit.interpretation.apply(cells))
        with blas_threads(1):
            model = fit.model.fold_in(evidence, covariates, self.threads)
        return replace(self, fit=replace(fit, model=model))

    def _blocks(self, rows: DataRows) -> Iterator[tuple[slice, Cells, pd.DataFrame | None]]:
        """Yield new rows in runs that are small enough to fold in, with cells and covariates."""
        covariates = rows.covariates(self.fit.columns)
        for top, block in rows.cells.row_blocks(FOLD_IN_ROWS):
            span = slice(top, top + block.shape[0])
            yield span, block, None if covariates is None else covariates.iloc[span]

    def folded(self, rows: DataRows) -> Iterator[tuple[slice, Cells, Self]]:
        """Yield runs of new rows, each with its cells and a predictor whose rows they are."""
        for span, block, covariates in self._blocks(rows):
            yield span, block, self._fold_in(block, covariates)

    def complete_new(
        self, rows: DataRows, labels: Labels | None, ends: Statistic | None = None
    ) -> list[Table]:
        """As `complete`, for new rows. Each is filled from its own cells alone."""
        matrices = _allocate(2 if ends else 1, *rows.cells.shape)
        for span, block, folded in self.folded(rows):
            folded._fill(block, ends, matrices[:, span], 0, are_ends=bool(ends))
        return list(matrices if labels is None else self._frames(matrices, labels, rows))

    def predict_new(
        self, predict: Callable[["Predictor", Cells], Floats], rows: DataRows
    ) -> Floats:
        """Return ``predict(predictor, cells)`` for every place in new rows, whatever it holds."""
        matrix: Floats = _allocate(1, *rows.cells.shape)[0]
        for span, block, folded in self.folded(rows):
            matrix[span] = predict(folded, self.every_place(block)).reshape(block.shape)
        return matrix

    def errors(self, cells: Cells, log: Mask | None) -> Floats:
        """Return the distance from the model to each cell: between logs, in the columns `log`."""
        values = self.predict(cells)
        model = replace(cells, lo=values, hi=values)
        if log is not None:
            cells, model = (logarithms(each, np.append(log, log.all())) for each in (cells, model))
        return cells.distances(model.lo)[~np.isnan(values)]

    def held_out_errors(self, rows: DataRows, log: Mask | None) -> Floats:
        """Hide a fixed share of the cells of new rows, fold in the rest, and return the errors."""
        if self.fit.curve:  # The hidden cells would pass for faint ones.
            model: Any = cast("Posterior", self.fit.model).without_curve()
            return replace(self, fit=replace(self.fit, model=model)).held_out_errors(rows, log)
        errors: list[Floats] = [np.empty(0)]
        for _, block, covariates in self._blocks(rows):
            hidden = np.random.default_rng(0).permutation(len(block)) % SCORED_ONE_IN == 0
            errors.append(self._fold_in(block[~hidden], covariates).errors(block[hidden], log))
        return np.concatenate(errors)

    def were_left_out(self, cells: Cells) -> bool:
        """Say whether most cells are in rows of the fitted matrix that had none to learn from."""
        fit, unknown = self.fit, []
        if fit.training is None or fit.training.n_rows < fit.rows.whole.size:
            return False
        for at, axis in enumerate((fit.rows, fit.cols)):
            empty = np.bincount(fit.training.cells.along(at), minlength=axis.size) == 0
            empty = empty if axis.has_features is None else empty & ~axis.has_features
            unknown.append(np.append(empty, False)[cells.along(at)].sum())
        if 2 * unknown[1] > len(cells):
            raise ValueError(
                "most of these cells are in columns that the fit had no cell of, so any setting "
                "would score alike: shuffle the cells, as with cv=KFold(shuffle=True)"
            )
        return bool(2 * unknown[0] > len(cells))

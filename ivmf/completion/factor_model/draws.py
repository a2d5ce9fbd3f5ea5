"""The posterior of the factor model: many draws of a pair of factors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ivmf import _core
from ivmf._runtime.threads import blas_threads
from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.choices.tails import MOST_SPREAD, Tails
from ivmf.completion.data.cells import CHUNK, Cells
from ivmf.completion.detection import Curve
from ivmf.completion.factor_model.blanks import Expected, NewRows
from ivmf.completion.posterior import Posterior
from ivmf.completion.subspace import unit_rows

# A new row takes so many Gibbs steps under the first draw, and so many under each later one.
ROW_BURN_IN, ROW_STEPS = 30, 4
# Under a detection curve, so many steps share one draw of a row's blanks.
STEPS_PER_BLANK = 2
# New rows start with this much noise, so only a gross outlier stands out before they have formed.
FIRST_NOISE = 2.0
# Real noise has heavier tails than the normal, so a cell within this many deviations is sound.
SUSPECT = 8.0
RELAXATION, POWER_STEPS = 1.5, 6


class _Given(NamedTuple):
    """What new rows are drawn given, in one kept draw."""

    cols: Floats
    noise: Floats  # The columns' precisions.
    priors: Floats
    own_priors: Floats | None


def _carry_overs(cols: Floats, precisions: Floats) -> tuple[Floats, Floats]:
    """Return, for each draw, the map ``rows @ turn + shift`` from the draw before it.

    Under it rows keep their values while the column factors turn.
    """
    count, width = precisions.shape
    # Sums over columns of products of (factors, bias, 1): within a draw, and with the one before.
    (own, mixed), noise = np.zeros((2, count, width + 1, width + 1)), np.zeros(count)
    for start in range(0, len(cols), step := 1 + 4 * CHUNK // cols[0].size):
        drawn = cols[start : start + step].astype(float).swapaxes(0, 1)
        noise += (1 / drawn[:, :, -1] ** 2).sum(axis=1)
        drawn[:, :, -1] = 1
        own += drawn.mT @ drawn
        mixed[1:] += drawn[1:].mT @ drawn[:-1]
    mixed[0], design = own[0], np.r_[: width - 1, width]
    ridges = np.eye(width) * precisions[:, None] * len(cols) / noise[:, None, None]
    mixed[:, :, -2] -= own[:, :, -2]
    solved = np.linalg.solve(own[:, design][:, :, design] + ridges, mixed[:, design])
    return solved[:, :, design].mT, solved[:, :, -2]


@dataclass(frozen=True)
class PatternPrior:
    """The prior of a new row's factors, in each kept draw, given which cells the row has."""

    vectors: Floats  # (columns, vectors). A row's scores are its unit pattern times these.
    effects: Floats  # (draws, vectors, width): of each score on each factor's mean.
    priors: Floats  # (draws, 2, width): the means at scores of 0, over the precisions.

    def scores(self, cells: Cells) -> Floats:
        """Return each row's scores."""
        scores: Floats = unit_rows(cells.pattern()) @ self.vectors
        return scores

    def given(self, scores: Floats, plain: Floats) -> Floats:
        """Return, by draw, each row's means over its precisions. An empty row's are `plain`."""
        priors = self.priors[:, None].repeat(len(scores), axis=1)
        priors[:, :, 0] += scores @ self.effects
        priors[:, ~scores.any(axis=1)] = plain[:, None]
        return priors

    def pick(self, slots: Any) -> Self:
        """Return only these draws."""
        return replace(self, effects=self.effects[slots], priors=self.priors[slots])


@dataclass(frozen=True)
class FactorDraws(Posterior):
    """Draws of the factors, as float32, of shape (lines + 1, draws, rank + 2).

    A line has its factors, its bias, and its share of the noise, whose standard deviation is the
    row's share times the column's. The unseen line is drawn from the prior.
    """

    rows: Floats
    cols: Floats
    row_priors: Floats  # For each draw: the means, the precisions, and the weights' shape.
    seed: int
    tails: Tails
    outliers: bool  # Whether a measured cell may be one.
    pattern: PatternPrior | None = None  # Without it, every new row has the `row_priors`.
    plausible: float = 0.0  # No standardised value of a lesser size is an outlier.
    curve: Curve | None = None  # Without it, blanks fall at random.

    @property
    def n_draws(self) -> int:  # noqa: D102
        return len(self.row_priors)

    def without_curve(self) -> Self:  # noqa: D102
        return replace(self, curve=None)

    def values(self, rows: Integers, cols: Integers, threads: int) -> Floats:  # noqa: D102
        return _core.cell_means(self.rows, self.cols, rows, cols, threads)

    def block(self, rows: Integers, cols: Integers | slice, threads: int) -> Floats:
        """Return the means, as one single-precision product over the stacked draws."""
        left, right = self.rows[rows], self.cols[:-1][cols]
        biases = left[:, :, -2].mean(axis=1, keepdims=True)
        left[:, :, -2], left[:, :, -1] = 1, 0  # to take the columns' biases, and not their noise
        left /= self.n_draws
        with blas_threads(threads):
            values: Floats = left.reshape(len(left), -1) @ right.reshape(len(right), -1).T
        values += biases
        return values

    def estimate(self, cells: Cells, medians: Mask, threads: int) -> Floats:  # noqa: D102
        values, faint = np.empty(len(cells)), self.curve.applies(cells) if self.curve else False
        known = cells.known() | faint
        values[~known] = self.values(cells.rows[~known], cells.cols[~known], threads)
        by_median = medians[cells.cols] | faint
        for chosen, find in ((known & by_median, self.median), (known & ~by_median, self.mean)):
            if chosen.any():
                values[chosen] = find(cells[chosen], threads)
        return self.pulled_estimates(values, cells, threads)

    def normals(self, cells: Cells, threads: int) -> tuple[Floats, Floats]:  # noqa: D102
        normals = _core.cell_normals(self.rows, self.cols, cells.rows, cells.cols, threads)
        if self.curve:
            self.curve.condition(cells, *normals, threads)
        return normals

    def draw_jointly(  # noqa: D102
        self, cells: Cells, slots: Integers, random: np.random.Generator, threads: int
    ) -> Floats:
        centres, spreads = (
            each.T for each in self.without_curve().pick(slots).normals(cells, threads)
        )
        if self.curve:
            for normals in zip(centres, spreads, strict=True):
                self.curve.condition_at_random(cells, *normals, random)
        return cells.draw(centres, spreads, random)

    def with_bounded_noise(self) -> Self:
        """Bound each row's share of the noise, in place."""
        if self.outliers:
            np.minimum(self.rows[..., -1], MOST_SPREAD, out=self.rows[..., -1])
        return self

    def pick(self, slots: Any) -> Self:
        """Return only these draws."""
        rows, cols = (factor.take(slots, axis=1) for factor in (self.rows, self.cols))
        priors, pattern = self.row_priors[slots], self.pattern and self.pattern.pick(slots)
        return replace(self, rows=rows, cols=cols, row_priors=priors, pattern=pattern)

    def fold_in(self, cells: Cells, covariates: pd.DataFrame | None, threads: int) -> Self:
        """Draw new rows given each kept draw of the columns.

        All rows use the same random numbers, so no row's prediction depends on its neighbours.
        """
        return self.draw_rows(self.tails.evidence(cells), np.empty((cells.shape[0], 0)), threads)

    def draw_rows(
        self,
        cells: Cells,
        pinned: Floats,
        threads: int,
        steps: int = ROW_STEPS,
        independent: np.random.Generator | None = None,
    ) -> Self:
        """As `fold_in`, with `steps` for each draw, for rows whose first factors are `pinned`.

        Given an `independent` generator, each row has random numbers of its own.
        """
        n, n_pinned, width = len(pinned), pinned.shape[1], self.cols.shape[2] - 1
        scores = None if self.pattern is None else self.pattern.scores(cells)
        if n_pinned not in self._carried:
            self._carried[n_pinned] = _carry_overs(
                self.cols[:-1, :, n_pinned:], self.row_priors[:, 1, n_pinned:]
            )
        used: Integers | slice = slice(-1)
        if self.curve:
            cells, steps = replace(cells, shape=(n, cells.shape[1])), STEPS_PER_BLANK
        else:  # A step costs a pass over its columns, so it gets only those that have cells.
            used, cols = np.unique(cells.cols, return_inverse=True)
            cells = replace(cells, cols=cols.astype(np.int32), shape=(n, len(used)))
        new = NewRows(cells, self.curve and self.curve.of_new_rows(cells), threads)
        random = independent or np.random.default_rng(self.seed)
        seeds = iter(random.integers(2**63, size=ROW_BURN_IN + steps * self.n_draws).tolist())
        precisions = np.ones(ROW_BURN_IN)
        if self.outliers:
            first = min(FIRST_NOISE**-2 / np.mean(self.cols[:-1, 0, -1].astype(float) ** -2), 1)
            precisions[:-ROW_STEPS] = np.geomspace(first, 1, len(precisions) - ROW_STEPS)
        draws = np.empty((n, self.n_draws, width + 1), np.float32)
        own, weights = np.zeros((n, width)), np.ones(n)
        own[:, :n_pinned] = pinned
        (turns, shifts), free = self._carried[n_pinned], own[:, n_pinned:]
        for slot, given in enumerate(self._givens(used, scores)):
            np.add(free @ turns[slot], shifts[slot], out=free)
            plan = list(zip([1.0] * steps if slot else precisions, seeds, strict=False))
            self._step(new, own, weights, given, n_pinned, plan, not independent, threads)
            draws[:, slot, :-1], draws[:, slot, -1] = own, weights**-0.5
        return replace(self, rows=draws, curve=new.curve).with_bounded_noise()

    @cached_property
    def _carried(self) -> dict[int, tuple[Floats, Floats]]:
        """The `_carry_overs` that have been needed, by the number of pinned factors."""
        return {}

    def _givens(self, used: Integers | slice, scores: Floats | None) -> Iterator[_Given]:
        """Yield each draw, for these columns and rows' scores. Small ones are prepared together."""
        lines = len(self.cols[used, 0, 0]) + (0 if scores is None else len(scores))
        for start in range(0, self.n_draws, size := 1 + CHUNK // self.cols.shape[2] // (1 + lines)):
            slots = slice(start, start + size)
            drawn, priors = self.cols[used, slots].swapaxes(0, 1), self.row_priors[slots]
            cols, noise = (part.astype(float, "C") for part in (drawn[..., :-1], drawn[..., -1]))
            own_priors: Any = [None] * size
            if self.pattern and scores is not None:
                own_priors = self.pattern.pick(slots).given(scores, priors[:, :2])
            yield from map(_Given, cols, noise**-2, priors, own_priors)

    def _step(
        self,
        new: NewRows,
        own: Floats,
        weights: Floats,
        given: _Given,
        n_pinned: int,
        plan: list[tuple[float, int]],
        one_stream: bool,
        threads: int,
    ) -> None:
        """Take a Gibbs step of the rows, in place, for each precision and seed in `plan`."""
        mean, precision, shape = given.priors[0], given.priors[1], given.priors[2, 0]
        suspect, relaxation = (SUSPECT, RELAXATION) if self.outliers else (np.inf, 1.0)
        size = STEPS_PER_BLANK if new.curve else len(plan)
        for steps in (plan[start : start + size] for start in range(0, len(plan), size)):
            if new.curve:
                level, seed = steps[0]
                noise = weights**-0.5, (level * given.noise) ** -0.5
                new.draw_blanks(Expected(own, given.cols, *noise), seed + 1, one_stream)
            _core.draw_lines(
                *(new.lines, own, given.cols, precision, mean, relaxation, shape, weights),
                *(given.noise, steps, one_stream, threads, suspect, n_pinned, given.own_priors),
                plausible=self.plausible,
                full=new.full,
            )

    @cached_property
    def mean_factors(self) -> tuple[Floats, Floats]:
        """Orthogonal factors of the posterior mean, largest first, with a last column of biases.

        Draws differ by a change of basis that leaves every value alone, so their plain mean would
        blur. These are the leading singular vectors of the mean matrix, which is never formed.
        """
        rows, cols = self.rows[:-1], self.cols[:-1]
        basis = cols[:, -1, :-2].astype(float)
        for _ in range(POWER_STEPS):
            basis = np.linalg.qr(_times(cols, rows, np.linalg.qr(_times(rows, cols, basis))[0]))[0]
        left, values, turn = np.linalg.svd(_times(rows, cols, basis), full_matrices=False)
        right = basis @ turn.T
        sizes = np.sqrt(values) * np.sign(
            right[np.abs(right).argmax(axis=0), np.arange(len(values))]
        )
        by_row = _line_means(rows, cols)
        pairs = (left, by_row - by_row.mean()), (right, _line_means(cols, rows))
        p, q = (np.column_stack([factor * sizes, biases]) for factor, biases in pairs)
        return p, q


def _times(left: Floats, right: Floats, basis: Floats) -> Floats:
    """Return the mean of the draws' ``left @ right.T``, centred both ways, times `basis`."""
    (n, draws, width), m = left.shape, len(right)
    inner = right.reshape(m, -1).T @ (basis - basis.mean(axis=0)).astype(np.float32)
    inner.reshape(draws, width, -1)[:, -2:] = 0  # the bias and the noise
    product = (left.reshape(n, -1) @ inner).astype(float) / draws
    centred: Floats = product - product.mean(axis=0)
    return centred


def _line_means(own: Floats, other: Floats) -> Floats:
    """Return the mean value in each line of `own`."""
    usual = other.mean(axis=0, dtype=float)
    offset, usual[:, -2:] = usual[:, -2].mean(), (1, 0)
    sums = own.reshape(len(own), -1) @ usual.ravel().astype(np.float32)
    means: Floats = sums / len(usual) + offset
    return means

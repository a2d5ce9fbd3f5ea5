"""A model that is many posterior draws of a pair of factors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ivmf import _core
from ivmf._runtime.checks import check_values, require
from ivmf._runtime.communicator import SERIAL, Communicator
from ivmf._runtime.threads import blas_threads
from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.values.alignment import mean_factors
from ivmf.completion.values.cells import CHUNK, Cells
from ivmf.completion.values.factors import Factors
from ivmf.completion.values.normals import Normals, truncated_draws
from ivmf.completion.values.pattern import PatternPrior
from ivmf.completion.values.tails import Tails

FOLD_IN_BURN_IN, FOLD_IN_STEPS = 30, 4
# New rows start with this much noise, so that only a gross cell looks wild before they have formed.
FIRST_NOISE = 2.0
# Real noise has heavier tails than the normal, so a cell within this many deviations is sound.
SUSPECT = 8.0
RELAXATION, MOST_ROW_NOISE = 1.5, 5.0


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


def column_noise(rows: Floats, cols: Floats, group: Communicator) -> Floats:
    """Return each column's noise for a typical row, given each rank's draws of the `rows`."""
    typical_row = [np.median(group.concatenate(shares)) for shares in rows[:, :, -1].T]
    noise: Floats = (cols[:, :, -1] * np.array(typical_row)).mean(axis=1)
    return noise


@dataclass(frozen=True)
class Draws(Normals):
    """A `Posterior` whose factors are float32, of shape (lines + 1, draws, rank + 2).

    A line has its factors, its bias, and its share of the noise, whose standard deviation is the
    row's share times the column's. The last line is drawn from the prior.
    """

    rows: Floats
    cols: Floats
    row_priors: Floats  # For each draw: the means, the precisions, and the tie throughout.
    seed: int
    tails: Tails
    robust: bool  # Whether a measured cell may be wild.
    pattern: PatternPrior | None = None  # Without it, every new row has the `row_priors`.
    whole_noise: Floats | None = None  # The `noise`, where `rows` are only one rank's.

    @property
    def n_draws(self) -> int:  # noqa: D102
        return len(self.row_priors)

    @property
    def noise(self) -> Floats:
        """Each column's noise, for a typical row."""
        return (
            column_noise(self.rows, self.cols, SERIAL)
            if self.whole_noise is None
            else self.whole_noise
        )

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

    @cached_property
    def mean_factors(self) -> Factors:
        """The one pair of factors that is nearest to the posterior mean."""
        return mean_factors(self.rows, self.cols)

    def estimate(self, cells: Cells, medians: Mask, threads: int) -> Floats:  # noqa: D102
        values, bounded = np.empty(len(cells)), np.isfinite(cells.lo) | np.isfinite(cells.hi)
        values[~bounded] = self.values(cells.rows[~bounded], cells.cols[~bounded], threads)
        by_median = medians[cells.cols]
        for chosen, find in ((bounded & by_median, self.median), (bounded & ~by_median, self.mean)):
            if chosen.any():
                values[chosen] = find(cells[chosen], threads)
        return values

    def normals(self, cells: Cells, threads: int) -> tuple[Floats, Floats]:  # noqa: D102
        return _core.cell_normals(self.rows, self.cols, cells.rows, cells.cols, threads)

    def draw_jointly(  # noqa: D102
        self, cells: Cells, slot: int, random: np.random.Generator, threads: int
    ) -> Floats:
        centres, spreads = self.pick([slot]).normals(cells, threads)
        return truncated_draws(centres[:, 0], spreads[:, 0], cells, random)

    def tamed(self) -> Self:
        """Bound each row's noise, in place: a row of nonsense does not make its gaps nonsense."""
        if self.robust:
            np.minimum(self.rows[..., -1], MOST_ROW_NOISE, out=self.rows[..., -1])
        return self

    def pick(self, slots: Any) -> Self:
        """Return only these draws."""
        rows, cols = (factor.take(slots, axis=1) for factor in (self.rows, self.cols))
        priors, pattern = self.row_priors[slots], self.pattern and self.pattern.pick(slots)
        return replace(self, rows=rows, cols=cols, row_priors=priors, pattern=pattern)

    def fold_in(self, cells: Cells, covariates: pd.DataFrame | None, threads: int) -> Self:
        """Draw new rows given each kept draw of the columns.

        All rows use the same random numbers, so a row's answer does not depend on its neighbours.
        """
        return self.draw_rows(self.tails.evidence(cells), np.empty((cells.shape[0], 0)), threads)

    def draw_rows(
        self, cells: Cells, pinned: Floats, threads: int, steps: int = FOLD_IN_STEPS
    ) -> Self:
        """As `fold_in`, with `steps` for each draw, for rows whose first factors are `pinned`."""
        n, held, width = len(pinned), pinned.shape[1], self.cols.shape[2] - 1
        scores = None if self.pattern is None else self.pattern.scores(cells)
        if held not in self._carried:
            self._carried[held] = _carry_overs(
                self.cols[:-1, :, held:], self.row_priors[:, 1, held:]
            )
        # A step costs a pass over its columns, so it gets only those that have cells.
        used, cols = np.unique(cells.cols, return_inverse=True)
        cells = replace(cells, cols=cols.astype(np.int32), shape=(n, len(used)))
        lines, random = cells.lines(0, threads), np.random.default_rng(self.seed)
        seeds = iter(random.integers(2**63, size=FOLD_IN_BURN_IN + steps * self.n_draws).tolist())
        levels = np.ones(FOLD_IN_BURN_IN)
        if self.robust:
            first = min(FIRST_NOISE**-2 / np.mean(self.cols[:-1, 0, -1].astype(float) ** -2), 1)
            levels[:-FOLD_IN_STEPS] = np.geomspace(first, 1, len(levels) - FOLD_IN_STEPS)
        draws = np.empty((n, self.n_draws, width + 1), np.float32)
        own, weights = np.zeros((n, width)), np.ones(n)
        own[:, :held] = pinned
        (turns, shifts), free = self._carried[held], own[:, held:]
        for slot, given in enumerate(self._givens(used, scores)):
            np.add(free @ turns[slot], shifts[slot], out=free)
            plan = list(zip([1.0] * steps if slot else levels, seeds, strict=False))
            self._step(lines, own, weights, given, held, plan, True, threads)
            draws[:, slot, :-1], draws[:, slot, -1] = own, weights**-0.5
        return replace(self, rows=draws).tamed()

    @cached_property
    def _carried(self) -> dict[int, tuple[Floats, Floats]]:
        """The `_carry_overs` that have been needed, by the number of pinned factors."""
        return {}

    def redraw(
        self, rows: Integers, cells: Cells, held: int, random: np.random.Generator, threads: int
    ) -> Self:
        """Draw some rows of a single draw again, each with random numbers of its own."""
        own, weights = (
            self.rows[rows, 0, :-1].astype(float),
            self.rows[rows, 0, -1].astype(float) ** -2,
        )
        lines = cells.lines(0, threads)
        plan = [(1.0, seed) for seed in random.integers(2**63, size=2 * FOLD_IN_STEPS).tolist()]
        given = next(self._givens(slice(-1), None))
        self._step(lines, own, weights, given, held, plan, False, threads)
        return replace(
            self, rows=np.column_stack([own, weights**-0.5]).astype(np.float32)[:, None]
        ).tamed()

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
        lines: _core.Lines,
        own: Floats,
        weights: Floats,
        given: _Given,
        held: int,
        plan: list[tuple[float, int]],
        one_stream: bool,
        threads: int,
    ) -> None:
        """Take a Gibbs step of the rows, in place, for each noise level and seed of the `plan`."""
        mean, precision, tie = given.priors[0], given.priors[1], given.priors[2, 0]
        suspect, relaxation = (SUSPECT, RELAXATION) if self.robust else (np.inf, 1.0)
        _core.draw_lines(
            *(lines, own, given.cols, precision, mean, relaxation, tie, weights, given.noise),
            *(plan, one_stream, threads, suspect, held, given.own_priors),
        )

    def check(self, shape: tuple[int, int]) -> None:  # noqa: D102
        check_values("the priors", self.row_priors, None, 3, None)
        count, _, width = self.row_priors.shape
        require(count > 0 and width > 0, "the draws are empty")
        for factor, size in zip((self.rows, self.cols), shape, strict=True):
            check_values("the draws", factor, size + 1, count, width + 1, dtype=np.float32)
        require(isinstance(self.seed, Integral) and self.seed >= 0, "the seed is not a count")
        require(isinstance(self.robust, bool), "robust is not true or false")
        require(self.whole_noise is None, "the draws are of some rows only")
        self.tails.check(shape[1])
        if self.pattern is not None:
            self.pattern.check(shape[1], count, width)

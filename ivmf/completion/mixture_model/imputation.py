"""The imputer's posterior, which holds parameters and predicts for a row from that row's cells."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ivmf import _core
from ivmf._runtime.threads import blas_threads
from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.choices.tails import MOST_SPREAD, Tails
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.covariates import Design
from ivmf.completion.data.evidence import Evidence
from ivmf.completion.detection import Curve
from ivmf.completion.factor_model.draws import FactorDraws
from ivmf.completion.posterior import Posterior

COMPONENTS: int = _core.mixture_components
# The cells that may show another to be an outlier: `Witnesses` in cpp/algorithms/t_mixture.h.
NO_CELLS, MEASURED_CELLS, ALL_CELLS = WITNESSES = range(3)
# Standardised values are held within this, so that their squares keep some digits for the rest.
LARGEST = 1e6
# To ask about a known cell, a copy of its row is made without it. In a wider table than this,
# every so many cells are left out at once, which bounds the number of copies.
MOST_SINGLY, LEFT_OUT_ONE_IN = 64, 10
# A row with intervals takes so many Gibbs steps to forget its start.
SETTLING_STEPS = 16


def _numbered(marks: Mask) -> Integers:
    """Number the marked places of a table in row order. The others get -1."""
    return np.where(marks, np.cumsum(marks).reshape(marks.shape) - 1, -1)


@dataclass(frozen=True)
class DenseRows(Evidence):
    """The evidence at every place of a table, and the terms of each row's covariates."""

    terms: Floats

    @classmethod
    def of(cls, cells: Cells, terms: Floats) -> Self:
        """Spread out cells, of which no two have the same place."""
        places, size = cells.places(), np.prod(cells.shape)
        lo, hi = np.full(size, -np.inf), np.full(size, np.inf)
        lo[places], hi[places] = cells.lo, cells.hi
        for end in (lo, hi):
            np.clip(end, -LARGEST, LARGEST, out=end, where=np.isfinite(end))
        return cls(terms, lo=lo.reshape(cells.shape), hi=hi.reshape(cells.shape))

    def __getitem__(self, rows: Any) -> Self:
        return replace(super().__getitem__(rows), terms=self.terms[rows])

    @property
    def arrays(self) -> tuple[Floats, Floats, Floats]:
        """The arguments that the core takes for a table."""
        return self.lo, self.hi, self.terms

    def hidden_numbers(self) -> Integers:
        """Return, at the place of each cell that is not measured, its number among those."""
        return _numbered(self.lo < self.hi)

    def intervals(self) -> Mask:
        """Say which cells are censored or ranged."""
        return self.known() & (self.lo < self.hi)

    def select(self, marks: Mask) -> Cells:
        """Return the marked cells, in row order."""
        rows, cols = (index.astype(np.int32) for index in np.nonzero(marks))
        return Cells(
            rows, cols, (len(self), self.lo.shape[1]), lo=self.lo[marks], hi=self.hi[marks]
        )


def shapes(n_cols: int, n_terms: int) -> dict[str, tuple[int, ...]]:
    """Return the shape of each parameter in one draw."""
    return {
        "means": (n_cols, COMPONENTS),
        "precisions": (n_cols * (n_cols + 1) // 2, COMPONENTS),
        "log_weights": (1, COMPONENTS),
        "freedom": (1,),
        "effects": (n_terms, n_cols),
    }


@cache
def diagonal(n_cols: int) -> Any:
    """Return where the diagonal lies in a precision matrix, whose lower triangle is packed."""
    return np.cumsum(np.arange(1, n_cols + 1)) - 1


@dataclass(frozen=True)
class Mixtures:
    """Draws of a mixture of multivariate t: each parameter by name, with a first axis for those."""

    parameters: dict[str, Floats]
    witnesses: int

    def __len__(self) -> int:
        return len(self.parameters["means"])

    def __getitem__(self, slots: Any) -> Self:
        return replace(
            self, parameters={name: each[slots] for name, each in self.parameters.items()}
        )

    def _draw(self, slot: int) -> dict[str, Floats]:
        return {name: draws[slot] for name, draws in self.parameters.items()}

    def normals(
        self, rows: DenseRows, seed: int, threads: int, slots: list[int] | None = None
    ) -> tuple[Floats, Floats]:
        """Return centres and spreads, as (cells, draws), for the cells that are not measured."""
        draws = [self._draw(slot) for slot in slots or range(len(self))]
        return _core.condition_rows(*rows.arrays, self.witnesses, draws, seed, threads)

    def draw(
        self,
        rows: DenseRows,
        seed: int,
        threads: int,
        steps: int = SETTLING_STEPS,
        restarts: Floats | None = None,
    ) -> tuple[Floats, Floats, Floats]:
        """Return a joint draw of those cells under each draw, and then their `normals`."""
        draws = list(map(self._draw, range(len(self))))
        return _core.draw_rows(*rows.arrays, self.witnesses, draws, restarts, steps, seed, threads)


@dataclass(frozen=True)
class Imputation(Posterior):
    """Draws of a mixture, then draws of a factor model. Either may be absent.

    The factors' first coordinates are the terms of the `design`, and they keep no fitted row.
    Predictions are worked out from the cells of the `rows`, which end with the unseen one.
    """

    mixtures: Mixtures | None
    factors: FactorDraws | None
    design: Design
    tails: Tails
    pulls: Floats  # By column, from 0 to 1. They apply beyond a limit, and to dilutions.
    row_steps: int  # that a row takes to follow the factors from one draw to the next
    seed: int
    rows: DenseRows | None = None
    # The chains' values in the fitted rows' intervals, as float32: (mixtures, those cells). A draw
    # that starts from them takes one step, and does not lag behind the parameters.
    restarts: Floats | None = None

    normals_at_once = 1 << 19

    @property
    def _n_mixtures(self) -> int:
        return len(self.mixtures or ())

    @property
    def n_draws(self) -> int:  # noqa: D102
        return self._n_mixtures + (self.factors.n_draws if self.factors else 0)

    @property
    def curve(self) -> Curve | None:
        """The curve of the fitted rows. Each row that is folded in finds its threshold afresh."""
        return self.factors.curve if self.factors else None

    def without_curve(self) -> Self:  # noqa: D102
        return replace(self, factors=self.factors and self.factors.without_curve())

    def fold_in(self, cells: Cells, covariates: pd.DataFrame | None, threads: int) -> Self:  # noqa: D102
        n, m = cells.shape
        terms = np.vstack([self.design.terms(covariates, n), self.design.terms(None, 1)])
        evidence = replace(self.tails.evidence(cells), shape=(n + 1, m))
        return self.with_rows(DenseRows.of(evidence, terms))

    def with_rows(self, rows: DenseRows | None) -> Self:
        """Return the model of other rows, or of none. It keeps nothing of the present ones."""
        return replace(self, rows=rows, restarts=None)

    def known_rows(self) -> DenseRows:
        """Return the rows that this predicts for."""
        if self.rows is None:
            raise ValueError(
                "this model was saved without its rows, so it has no answer about them: pass the "
                "rows to transform(), or save it with data=True (--keep-data)"
            )
        return self.rows

    @cached_property
    def _cache(self) -> dict[str, Any]:
        """What follows from the `rows`, each found when it is first needed."""
        return {}

    def _hidden_normals(self, threads: int) -> tuple[Integers, Floats, Floats]:
        """Return each cell's number among those not measured, and the mixtures' normals."""
        if "normals" not in self._cache and self.mixtures:
            rows = self.known_rows()
            normals = self.mixtures.normals(rows, self.seed, threads)
            self._cache["normals"] = rows.hidden_numbers(), *normals
        found: tuple[Integers, Floats, Floats] = self._cache["normals"]
        return found

    def _row_factors(self, threads: int) -> FactorDraws:
        if "factors" not in self._cache and self.factors:
            rows = self.known_rows()
            with blas_threads(1):
                self._cache["factors"] = self.factors.draw_rows(
                    rows.select(rows.known()), rows.terms, threads, self.row_steps
                )
        found: FactorDraws = self._cache["factors"]
        return found

    def _as_they_stand(self, cells: Cells, threads: int) -> tuple[Floats, Floats]:
        """Return the normals of cells that are not measured."""
        parts = []
        if self.mixtures:
            numbers, centres, spreads = self._hidden_normals(threads)
            at = numbers[cells.rows, cells.cols]
            parts.append((centres.take(at, 0), np.minimum(spreads.take(at, 0), MOST_SPREAD)))
        if self.factors:
            parts.append(self._row_factors(threads).normals(cells, threads))
        centres, spreads = (np.hstack(each, dtype=float) for each in zip(*parts, strict=True))
        return centres, spreads

    def _left_out(self, cells: Cells, threads: int) -> tuple[Floats, Floats]:
        """Return the normals of known cells, given the rest of their rows."""
        m = cells.shape[1]
        folds = m if m <= MOST_SINGLY else LEFT_OUT_ONE_IN
        keys = cells.rows.astype(np.intp) * folds + cells.cols % folds
        keys, numbers = np.unique(keys, return_inverse=True)
        copies = self.known_rows()[keys // folds]
        hidden = np.arange(m) % folds == (keys % folds)[:, None]
        copies.lo[hidden], copies.hi[hidden] = -np.inf, np.inf
        asked = replace(cells, rows=numbers.astype(np.int32))
        # A cell that was left out is no faint one.
        return self.without_curve().with_rows(copies)._as_they_stand(asked, threads)

    def normals(self, cells: Cells, threads: int) -> tuple[Floats, Floats]:
        """Return each cell's normals given its own interval and its row's other cells."""
        rows, m = self.known_rows(), cells.shape[1]
        seen = cells.cols < m
        lo, hi = (end[cells.rows, np.minimum(cells.cols, m - 1)] for end in (rows.lo, rows.hi))
        missing = np.isinf(lo) & np.isinf(hi)
        own = self.tails.cut(replace(cells, lo=lo, hi=hi))
        standing = seen & (missing | ((lo < hi) & (own.lo == cells.lo) & (own.hi == cells.hi)))
        if standing.all():
            return self._as_they_stand(cells, threads)
        # An unseen column is a typical one, of which the row says nothing.
        centres, spreads = np.zeros((len(cells), self.n_draws)), np.ones((len(cells), self.n_draws))
        for chosen, find in ((standing, self._as_they_stand), (seen & ~standing, self._left_out)):
            if chosen.any():
                centres[chosen], spreads[chosen] = find(cells[chosen], threads)
        return centres, spreads

    def values(self, rows: Integers, cols: Integers, threads: int) -> Floats:  # noqa: D102
        places = Cells.missing(rows, cols, (len(self.known_rows()), len(self.tails.width) - 1))
        return self.estimate(places, self.tails.dilution_series, threads)

    def block(self, rows: Integers, cols: Integers | slice, threads: int) -> Floats:  # noqa: D102
        chosen = np.arange(len(self.tails.width) - 1, dtype=np.int32)[cols]
        places = np.repeat(rows, len(chosen)), np.tile(chosen, len(rows))
        return self.values(*places, threads).reshape(len(rows), len(chosen))

    def estimate(self, cells: Cells, medians: Mask, threads: int) -> Floats:
        """Return each cell's mean, pulled toward its median as far as its column's `pulls` say."""
        beyond, values = self.tails.are_censored(cells), self.mean(cells, threads)
        pulls = self.pulls[cells.cols] * (beyond | self.tails.dilution_series[cells.cols])
        if self.curve:
            pulls[self.curve.applies(cells)] = 1
        pulled = pulls > 0
        values[pulled] += pulls[pulled] * (self.median(cells[pulled], threads) - values[pulled])
        return self.pulled_estimates(values, cells, threads)

    def _of_rows(self, cells: Cells) -> tuple[Self, Cells]:
        """Return the posterior of only these cells' rows, and the cells as its own."""
        needed, numbers = np.unique(cells.rows, return_inverse=True)
        own = replace(cells, rows=numbers.astype(np.int32))
        return self.with_rows(self.known_rows()[needed]), own

    @cached_property
    def _interval_numbers(self) -> Integers:
        """At the place of each interval, its number among the `restarts`."""
        return _numbered(self.known_rows().intervals())

    def _restarts_of(self, slots: Integers, cells: Cells) -> Floats | None:
        """Return the `restarts` of these draws, for only the cells' rows."""
        if self.restarts is None:
            return None
        numbers = self._interval_numbers[np.unique(cells.rows)]
        own: Floats = self.restarts[np.ix_(slots, numbers[numbers >= 0])]
        return own

    def about(self, cells: Cells) -> tuple[Self, Cells]:  # noqa: D102
        return (self, cells) if self._cache else self._of_rows(cells)

    def draw_jointly(  # noqa: D102
        self, cells: Cells, slots: Integers, random: np.random.Generator, threads: int
    ) -> Floats:
        posterior, own = self._of_rows(cells)
        rows, values = posterior.known_rows(), np.empty((len(slots), len(cells)))
        order = np.argsort(slots, kind="stable")  # Rows then follow one chain after another.
        first, second = np.split(order, [np.count_nonzero(slots < self._n_mixtures)])
        if self.mixtures and len(first):
            mixtures, restarts = self.mixtures[slots[first]], self._restarts_of(slots[first], cells)
            values[first] = _draw_mixtures(mixtures, restarts, rows, own, random, threads)
        if self.factors and len(second):
            factors, known = self.factors.pick(slots[second] - self._n_mixtures), rows.known()
            with blas_threads(1):
                factors = factors.draw_rows(
                    rows.select(known), rows.terms, threads, self.row_steps, random
                )
            values[second] = factors.draw_jointly(own, np.arange(len(second)), random, threads)
        return values


def _draw_mixtures(
    mixtures: Mixtures,
    restarts: Floats | None,
    rows: DenseRows,
    cells: Cells,
    random: np.random.Generator,
    threads: int,
) -> Floats:
    """Draw some hidden cells of the `rows` under each of the `mixtures`, as (draws, cells)."""
    at = rows.hidden_numbers()[cells.rows, cells.cols]
    seed = int(random.integers(2**63))
    drawn, centres, spreads = mixtures.draw(rows, seed, threads, restarts=restarts)
    values: Floats = drawn.take(at, 0).T
    # The model draws with no regard to the support, or to what a row's sum leaves.
    slot, cell = np.nonzero((values < cells.lo) | (values > cells.hi))
    centres, spreads = centres[at[cell], slot], np.minimum(spreads[at[cell], slot], MOST_SPREAD)
    values[slot, cell] = cells[cell].draw(centres, spreads, random)
    return values

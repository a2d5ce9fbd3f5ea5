"""The answers of a posterior in which each kept draw gives each cell a normal distribution."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtr, ndtri

from ivmf import _core
from ivmf._runtime import communicator
from ivmf._typing import Floats, Integers
from ivmf.completion.values.cells import Cells
from ivmf.completion.values.tails import Tails

# A cell that was set aside is reported if it is this many deviations from its expected value.
REPORTED_DEVIATIONS = 7


def truncated_draws(
    centres: Floats, spreads: Floats, cells: Cells, random: np.random.Generator
) -> Floats:
    """Draw each cell from its normal distribution, inside its interval."""
    ends = (cells.lo - centres) / spreads, (cells.hi - centres) / spreads
    values: Floats = centres + spreads * _core.truncated_normals(*ends, int(random.integers(2**63)))
    return values


class Normals(ABC):
    """A `Posterior` whose cells are even mixtures of normals, truncated to the cells' intervals.

    The prior on the tails widens intervals and draws. It leaves estimates as they are.
    """

    seed: int
    tails: Tails
    # Cells are answered in runs with this many normals.
    run_length = 1 << 16

    @property
    @abstractmethod
    def n_draws(self) -> int:
        """How many draws were kept."""

    @abstractmethod
    def normals(self, cells: Cells, threads: int) -> tuple[Floats, Floats]:
        """Return new arrays of centres and standard deviations, both of shape (cells, draws)."""

    @abstractmethod
    def draw_jointly(
        self, cells: Cells, slot: int, random: np.random.Generator, threads: int
    ) -> Floats:
        """Draw the cells from the model as it is, given the kept draw number `slot`."""

    @cached_property
    def _stretches(self) -> Floats:
        return self.tails.stretches(self.n_draws, self.seed)

    def summarise(
        self, statistic: Callable[[Floats, Floats, Cells], Floats], cells: Cells, threads: int
    ) -> Floats:
        """Return ``statistic(centres, spreads, cells)``, whose last axis is the cells, in runs."""
        size = 1 + self.run_length // self.n_draws
        parts = (cells[start : start + size] for start in range(0, len(cells), size))
        found = [statistic(*self.normals(part, threads), part) for part in parts]
        return np.concatenate(found, axis=-1) if found else np.empty(0)

    def mean(self, cells: Cells, threads: int) -> Floats:
        """Return each cell's mean."""

        def statistic(centres: Floats, spreads: Floats, part: Cells) -> Floats:
            return _core.posterior_mean(centres, spreads, *_ends(part), threads)

        return self.summarise(statistic, self.tails.cut(cells), threads)

    def median(self, cells: Cells, threads: int) -> Floats:
        """Return each cell's median."""
        statistic = partial(_quantiles, levels=np.array([0.5]), threads=threads)
        return self.summarise(statistic, self.tails.cut(cells), threads).ravel()

    def quantiles(self, cells: Cells, levels: Floats, threads: int) -> Floats:
        """Return, as (levels, cells), the value under which a cell lies with each probability.

        Nothing shows how deep a blind column's values are, so its intervals span its cells.
        """

        def statistic(centres: Floats, spreads: Floats, part: Cells) -> Floats:
            if (beyond := ~np.isnan(limits := self.tails.limits(part))).any():
                anchors, factors = np.where(beyond, limits, 0)[:, None], self._stretches[part.cols]
                factors[~beyond] = 1
                centres -= anchors
                centres *= factors
                centres += anchors
                spreads *= factors
            return _quantiles(centres, spreads, part, levels, threads)

        values, column = self.summarise(statistic, self.tails.cut(cells), threads), levels[:, None]
        spanned = self.tails.blind[cells.cols] & ~np.isnan(self.tails.limits(cells))
        return np.where(
            spanned & (column != 0.5), np.where(column < 0.5, cells.lo, cells.hi), values
        )

    def exceeds(self, thresholds: Cells, threads: int) -> Floats:
        """Return the probability that a new measurement at each place is above its `lo`."""

        def statistic(centres: Floats, spreads: Floats, part: Cells) -> Floats:
            ends = self.tails.lowest[part.cols], self.tails.highest[part.cols]
            above, possible, beyond = (
                ndtr((centres - x[:, None]) / spreads) for x in (part.lo.clip(*ends), *ends)
            )
            # A normal that lies wholly off the support is all at the nearer end.
            chances = (centres > part.lo[:, None]).astype(float)
            np.divide(above - beyond, possible - beyond, out=chances, where=possible > beyond)
            means: Floats = chances.mean(axis=1)
            return means

        return self.summarise(statistic, thresholds, threads)

    def draw(self, cells: Cells, slot: int, random: np.random.Generator, threads: int) -> Floats:
        """Draw each cell, given the kept draw number `slot`."""
        cells = self.tails.cut(cells)
        values = self.draw_jointly(cells, slot, random, threads)
        return self.tails.stretch(cells, values, self._stretches[cells.cols, slot])

    def wildest(self, suspects: Cells, cells: Cells, threads: int, first: int = 0) -> Integers:
        """Return the (row, column) of each suspect, on any rank, that is far out of line.

        In a column whose `cells` mostly share one value, any other is far, and none is listed.
        This rank's row 0 is the matrix's row `first`.
        """

        def deviations(centres: Floats, spreads: Floats, part: Cells) -> Floats:
            scale = np.sqrt(np.median(spreads, axis=1) ** 2 + centres.var(axis=1))
            distances: Floats = np.abs(part.lo - np.median(centres, axis=1)) / scale
            return distances

        wild = suspects[self.summarise(deviations, suspects, threads) > REPORTED_DEVIATIONS]
        join = communicator.current().concatenate
        places = join(np.column_stack([wild.rows + np.int32(first), wild.cols]))
        peers = cells[np.isin(cells.cols, places[:, 1]) & (cells.lo == cells.hi)]
        cols, values = join(peers.cols), join(peers.lo)
        for col in np.unique(places[:, 1]):
            if 2 * np.sum((own := values[cols == col]) == np.median(own)) > len(own):
                places = places[places[:, 1] != col]
        return np.unique(places, axis=0)


def _quantiles(
    centres: Floats, spreads: Floats, cells: Cells, levels: Floats, threads: int
) -> Floats:
    return _core.posterior_quantiles(
        centres, spreads, *_ends(cells), threads, levels, ndtri(levels)
    )


def _ends(cells: Cells) -> tuple[Floats, Floats]:
    return np.ascontiguousarray(cells.lo), np.ascontiguousarray(cells.hi)

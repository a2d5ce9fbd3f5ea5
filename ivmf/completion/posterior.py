"""What the samplers return: each cell's posterior, and whether the chains have mixed."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from ivmf import _core
from ivmf._typing import Floats, Integers
from ivmf.completion.choices.tails import Tails
from ivmf.completion.data.cells import Cells

# A cell that was set aside is reported if it is this many deviations from its expected value.
REPORTED_DEVIATIONS = 7
# Mixing is judged on this many predictions (Vehtari et al., Bayesian Analysis 16, 2021).
MONITORED, MOST_R_HAT, LEAST_EFFECTIVE_SIZE = 200, 1.1, 20.0


class Posterior(ABC):
    """Kept draws of a model, each of which gives each cell a normal distribution.

    A cell's posterior is the even mixture of those, truncated to its interval, in standardised
    units. The `tails` widen intervals and draws, and leave estimates as they are.
    """

    seed: int
    tails: Tails
    # Cells are summarised in runs with this many normals.
    normals_at_once = 1 << 16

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
        size = 1 + self.normals_at_once // self.n_draws
        parts = (cells[start : start + size] for start in range(0, len(cells), size))
        found = [statistic(*self.normals(part, threads), part) for part in parts]
        return np.concatenate(found, axis=-1) if found else np.empty(0)

    def mean(self, cells: Cells, threads: int) -> Floats:
        """Return each cell's mean."""

        def statistic(centres: Floats, spreads: Floats, part: Cells) -> Floats:
            ends = part.as_doubles()
            return _core.posterior_mean(centres, spreads, ends.lo, ends.hi, threads)

        return self.summarise(statistic, self.tails.cut(cells), threads)

    def median(self, cells: Cells, threads: int) -> Floats:
        """Return each cell's median."""
        statistic = partial(_quantiles, levels=np.array([0.5]), threads=threads)
        return self.summarise(statistic, self.tails.cut(cells), threads).ravel()

    def quantiles(self, cells: Cells, levels: Floats, threads: int) -> Floats:
        """Return, as (levels, cells), the value under which a cell lies with each probability.

        For a fully censored column, the interval is the censoring interval.
        """

        def statistic(centres: Floats, spreads: Floats, part: Cells) -> Floats:
            if not np.isnan(self.tails.limits(part)).all():
                self.tails.widen(part, centres, spreads, self._stretches)
            return _quantiles(centres, spreads, part, levels, threads)

        values, column = self.summarise(statistic, self.tails.cut(cells), threads), levels[:, None]
        spanned = self.tails.fully_censored[cells.cols] & ~np.isnan(self.tails.limits(cells))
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

    def deviations(self, measured: Cells, threads: int) -> Floats:
        """Return how many standard deviations each value lies from its prediction."""

        def statistic(centres: Floats, spreads: Floats, part: Cells) -> Floats:
            spread = np.sqrt(np.median(spreads, axis=1) ** 2 + centres.var(axis=1))
            distances: Floats = np.abs(part.lo - np.median(centres, axis=1)) / spread
            return distances

        return self.summarise(statistic, measured, threads)


def _quantiles(
    centres: Floats, spreads: Floats, cells: Cells, levels: Floats, threads: int
) -> Floats:
    ends = cells.as_doubles()
    return _core.posterior_quantiles(
        centres, spreads, ends.lo, ends.hi, threads, levels, ndtri(levels)
    )


def reported_outliers(suspects: Cells, deviations: Floats, cells: Cells) -> Integers:
    """Return the (row, column) of each of the `suspects` that is far from its prediction.

    In a column whose `cells` mostly share one value, any other is far, and none is listed.
    """
    far = suspects[deviations > REPORTED_DEVIATIONS].gathered()
    peers = cells[np.isin(cells.cols, far.cols) & cells.exact()].gathered()
    for col in np.unique(far.cols):
        if 2 * np.sum((values := peers.lo[peers.cols == col]) == np.median(values)) > len(values):
            far = far[far.cols != col]
    return np.unique(np.column_stack([far.rows, far.cols]), axis=0)


class Convergence(NamedTuple):
    """How well chains have mixed."""

    r_hat: float
    effective_size: float  # The lesser of those for the bulk and for the tails.

    @property
    def ok(self) -> bool:
        """Whether both figures pass."""
        return self.r_hat <= MOST_R_HAT and self.effective_size >= LEAST_EFFECTIVE_SIZE

    def __str__(self) -> str:
        return (
            f"R-hat is {self.r_hat:.2f} (at most {MOST_R_HAT} is wanted) and the effective sample "
            f"size is {self.effective_size:.0f} (at least {LEAST_EFFECTIVE_SIZE:.0f})"
        )


class Sampled(NamedTuple):
    """What a run showed, beside its draws."""

    losses: Floats  # One for each sweep.
    mixing: Convergence
    outliers: Integers  # The row and column of each.
    noise: Floats  # What the other columns leave of each, as a standard deviation.


def _normal_scores(halves: Floats) -> Floats:
    """Replace each draw with the normal quantile of its rank among all of its quantity's."""
    pooled = halves.reshape(-1, halves.shape[2])
    quantiles = ndtri((np.arange(len(pooled)) + 5 / 8) / (len(pooled) + 1 / 4))
    scores = np.empty_like(pooled)
    np.put_along_axis(scores, pooled.argsort(axis=0), quantiles[:, None], axis=0)
    scores[:, np.ptp(pooled, axis=0) == 0] = 0
    return scores.reshape(halves.shape)


def _variances(halves: Floats) -> tuple[Floats, Floats]:
    """Return the variance within the halves, and the estimate that counts that between them."""
    within = np.maximum(halves.var(axis=1, ddof=1).mean(axis=0), np.finfo(float).eps)
    return within, within * (1 - 1 / halves.shape[1]) + halves.mean(axis=1).var(axis=0, ddof=1)


def _r_hat(halves: Floats) -> Floats:
    within, pooled = _variances(halves)
    ratios: Floats = np.sqrt(pooled / within)
    return ratios


def _effective_size(halves: Floats) -> Floats:
    count, length, _ = halves.shape
    centred = halves - halves.mean(axis=1, keepdims=True)
    power = (np.abs(np.fft.rfft(centred, 2 * length, axis=1)) ** 2).mean(axis=0)
    within, pooled = _variances(halves)
    correlations = 1 - (within - np.fft.irfft(power, axis=0)[:length] / length) / pooled
    correlations[0] = 1
    # Geyer's rule: sums of adjacent lags are positive and falling, until noise takes over.
    pairs = correlations[: length - 1 : 2] + correlations[1::2]
    time = 2 * np.maximum(np.minimum.accumulate(pairs), 0).sum(axis=0) - 1
    sizes: Floats = count * length / np.maximum(time, 1)
    return sizes


def diagnose(traces: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each quantity's rank-normalised R-hat, and its bulk and tail effective sizes.

    `traces` are (chains, draws, quantities). Each chain is split in two, so one is enough.
    """
    length = traces.shape[1] // 2
    halves = np.concatenate([traces[:, :length], traces[:, -length:]]).astype(float)
    low, median, high = np.quantile(halves, [0.05, 0.5, 0.95], axis=(0, 1))
    bulk, folded = _normal_scores(halves), _normal_scores(np.abs(halves - median))
    tails = [_effective_size((halves <= end).astype(float)) for end in (low, high)]
    return np.maximum(_r_hat(bulk), _r_hat(folded)), _effective_size(bulk), np.minimum(*tails)


def check_mixing(traces: Floats, share: float = 0.9) -> Convergence:
    """Return the figures that this share of the quantities meet or beat."""
    if traces.shape[1] < 4:
        return Convergence(np.inf, float(traces.shape[1]))
    r_hat, bulk, tail = diagnose(traces)
    size = min(np.quantile(bulk, 1 - share), np.quantile(tail, 1 - share))
    return Convergence(float(np.quantile(r_hat, share)), float(size))

"""What the samplers return: each cell's posterior, and whether the chains have mixed."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from ivmf import _core
from ivmf._typing import Floats, Integers
from ivmf.completion.choices.tails import OUTWARD, Tails
from ivmf.completion.data.cells import Cells
from ivmf.completion.detection import Curve

# A cell that was set aside is reported if it is this many deviations from its expected value.
REPORTED_DEVIATIONS = 7
# So many draws of a cell show its variance to within about a factor of 2.
TELLING_DRAWS = 16
# Mixing is judged on this many predictions (Vehtari et al., Bayesian Analysis 16, 2021).
MONITORED, MOST_R_HAT, LEAST_EFFECTIVE_SIZE = 200, 1.1, 20.0


class Posterior(ABC):
    """Kept draws of a model, each of which gives each cell a normal distribution.

    A cell's posterior is the even mixture of those, truncated to its interval, in standardised
    units. Its quantiles, probabilities and draws then pass through the map of the `tails`.
    """

    seed: int
    tails: Tails
    # Cells are summarised in runs with this many normals.
    normals_at_once = 1 << 16

    @property
    @abstractmethod
    def n_draws(self) -> int:
        """How many draws were kept."""

    @property
    def curve(self) -> Curve | None:
        """The detection curve of its rows' blanks, unless those fall at random."""
        return None

    def without_curve(self) -> Self:
        """Return the posterior that takes the blanks of new rows as missing at random."""
        return self

    @abstractmethod
    def normals(self, cells: Cells, threads: int) -> tuple[Floats, Floats]:
        """Return new arrays of centres and standard deviations, both of shape (cells, draws)."""

    @abstractmethod
    def draw_jointly(
        self, cells: Cells, slots: Integers, random: np.random.Generator, threads: int
    ) -> Floats:
        """Draw as `draw` does, but from the model as it is, without the map of the tails."""

    def about(self, cells: Cells) -> tuple["Posterior", Cells]:
        """Return a posterior that answers about a few cells most cheaply, and those as its own."""
        return self, cells

    @cached_property
    def _stretches(self) -> Floats:
        return self.tails.stretches(self.n_draws, self.seed)

    def summarise(
        self, statistic: Callable[..., Floats], cells: Cells, threads: int, *by_cell: Floats
    ) -> Floats:
        """Return ``statistic(centres, spreads, cells, *by_cell)`` with cells as a last axis."""
        size = 1 + self.normals_at_once // self.n_draws
        found = []
        for start in range(0, len(cells), size):
            part = cells[run := slice(start, start + size)].as_doubles()
            own = (np.ascontiguousarray(each[..., run], float) for each in by_cell)
            found.append(statistic(*self.normals(part, threads), part, *own))
        return (
            np.concatenate(found, axis=-1)
            if found
            else np.empty(by_cell[0].shape if by_cell else 0)
        )

    def mean(self, cells: Cells, threads: int) -> Floats:
        """Return each cell's mean."""
        return self.summarise(partial(_means, threads=threads), self.tails.cut(cells), threads)

    def median(self, cells: Cells, threads: int) -> Floats:
        """Return each cell's median, which is an estimate, and so takes no stretch."""

        def statistic(centres: Floats, spreads: Floats, part: Cells) -> Floats:
            nowhere = np.repeat(np.inf * OUTWARD, len(part), axis=1)
            halves, stretches = np.full((1, len(part)), 0.5), (nowhere, part.cols, self._stretches)
            return _core.posterior_quantiles(
                centres, spreads, part.lo, part.hi, stretches, halves, 0 * halves, threads
            )

        return self.summarise(statistic, self.tails.cut(cells), threads).ravel()

    def _stretches_of(self, cells: Cells) -> tuple[Floats, Integers, Floats]:
        """Return these cells' stretches, as the core takes them."""
        return np.ascontiguousarray(self.tails.edges_of(cells)), cells.cols, self._stretches

    def _assured(self, centres: Floats, spreads: Floats, cells: Cells, threads: int) -> Floats:
        """Return how low, and how high, each cell surely is: its mean, less the `caution`."""
        margins = self.tails.caution * _deviations(centres, spreads)
        assured: Floats = _means(centres, spreads, cells, threads) - OUTWARD * margins
        if self.tails.caution:
            assured = self.tails.discount(cells, assured, self.tails.credence(cells, centres))
        return assured.clip(cells.lo, cells.hi)

    def _discount(
        self, values: Floats, cells: Cells, threads: int, power: int, are_draws: bool = False
    ) -> None:
        """Discount the values in place, or with a `power` of -1 undo that."""
        if not self.tails.caution or np.isinf(self.tails.edges).all():
            return
        doubted = np.atleast_2d(values != self.tails.trusted(cells, values)).any(axis=0)
        if are_draws and len(values) >= TELLING_DRAWS:  # They vary at least as their centres do.
            doubted &= 2 * values.var(axis=0) > self.tails.tolerated(cells)
        if len(far := np.flatnonzero(doubted)):
            posterior, own = self.about(cells[far])
            credence = posterior.summarise(
                lambda centres, _, part: self.tails.credence(part, centres), own, threads
            )
            values[..., far] = self.tails.discount(cells[far], values[..., far], credence**power)

    def pulled(
        self,
        values: Floats,
        cells: Cells,
        threads: int,
        *,
        undo: bool = False,
        are_draws: bool = False,
    ) -> Floats:
        """Discount and pull in the values of cut cells, in place. Cells are their last axis.

        Values that `are_draws` show which cells need a look at the whole posterior, which is dear.
        """
        if not undo:
            self._discount(values, cells, threads, 1, are_draws)
        shares = self.tails.are_extreme(cells, values).mean(axis=0)
        if len(far := np.flatnonzero(shares)):
            assured = np.array([cells.hi[far], cells.lo[far]])
            # A cell whose mean is extreme has about half its draws there, or more.
            if (often := shares[far] > (0.2 if are_draws else 0)).any():
                posterior, own = self.about(cells[far[often]])
                find = partial(self._assured, threads=threads)
                assured[:, often] = posterior.summarise(find, own, threads)
            values[..., far] = self.tails.pull(cells[far], values[..., far], assured, undo=undo)
        if undo:
            self._discount(values, cells, threads, -1)
        return values

    def pulled_estimates(self, values: Floats, cells: Cells, threads: int) -> Floats:
        """Return estimates as the map of the tails leaves them."""
        if not self.tails.moves_estimates:
            return values
        return self.pulled(values, self.tails.cut(cells), threads)

    def quantiles(self, cells: Cells, levels: Floats, threads: int) -> Floats:
        """Return, as (levels, cells), the value under which a cell lies with each probability.

        `levels` broadcast to that shape. For a fully censored column, the interval is the censoring
        interval.
        """

        def statistic(centres: Floats, spreads: Floats, part: Cells, own: Floats) -> Floats:
            normals, stretches = (centres, spreads, part.lo, part.hi), self._stretches_of(part)
            return _core.posterior_quantiles(*normals, stretches, own, ndtri(own), threads)

        levels, cut = np.broadcast_to(levels, (len(levels), len(cells))), self.tails.cut(cells)
        values = self.pulled(self.summarise(statistic, cut, threads, levels), cut, threads)
        spanned = self.tails.fully_censored[cells.cols] & self.tails.are_censored(cells)
        return np.where(
            spanned & (levels != 0.5), np.where(levels < 0.5, cells.lo, cells.hi), values
        )

    def exceeds(self, cells: Cells, thresholds: Floats, threads: int) -> Floats:
        """Return the chance that each cell is above its `thresholds`, of shape (some, cells)."""

        def statistic(centres: Floats, spreads: Floats, part: Cells, own: Floats) -> Floats:
            normals = centres, spreads, part.lo, part.hi
            return _core.posterior_above(*normals, self._stretches_of(part), own, threads)

        cut = self.tails.cut(cells)
        unpulled = self.pulled(thresholds.astype(float), cut, threads, undo=True)
        return self.summarise(statistic, cut, threads, unpulled)

    def draw(
        self, cells: Cells, slots: Integers, random: np.random.Generator, threads: int
    ) -> Floats:
        """Draw each cell given each of the kept draws with these numbers, as (slots, cells)."""
        cells = self.tails.cut(cells)
        values = self.draw_jointly(cells, slots, random, threads)
        if np.isfinite(self.tails.edges).any():
            values = self.tails.stretch(cells, values, self._stretches.T[slots][:, cells.cols])
        return self.pulled(values, cells, threads, are_draws=True)

    def deviations(self, measured: Cells, threads: int) -> Floats:
        """Return how many standard deviations each value lies from its prediction."""

        def statistic(centres: Floats, spreads: Floats, part: Cells) -> Floats:
            distances: Floats = np.abs(part.lo - np.median(centres, axis=1))
            return distances / _deviations(centres, spreads)

        return self.summarise(statistic, measured, threads)


def _means(centres: Floats, spreads: Floats, cells: Cells, threads: int) -> Floats:
    return _core.posterior_mean(centres, spreads, cells.lo, cells.hi, threads)


def _deviations(centres: Floats, spreads: Floats) -> Floats:
    """Return each cell's standard deviation, which a few draws with heavy tails do not inflate."""
    deviations: Floats = np.sqrt(np.median(spreads, axis=1) ** 2 + centres.var(axis=1))
    return deviations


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
    """How well chains have mixed: the figures that a `percentile` of the predictions beat."""

    r_hat: float
    effective_size: float  # The lesser of those for the bulk and for the tails.
    percentile: int
    largest_r_hat: float

    @property
    def ok(self) -> bool:
        """Whether both figures pass."""
        return self.r_hat <= MOST_R_HAT and self.effective_size >= LEAST_EFFECTIVE_SIZE

    def __str__(self) -> str:
        return (
            f"R-hat is {self.r_hat:.2f} at the {self.percentile}th percentile of the predictions "
            f"(at most {MOST_R_HAT} is wanted) and {self.largest_r_hat:.2f} at the largest, and "
            f"the effective sample size is {self.effective_size:.0f} (at least "
            f"{LEAST_EFFECTIVE_SIZE:.0f})"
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
        return Convergence(np.inf, float(traces.shape[1]), round(100 * share), np.inf)
    r_hat, bulk, tail = diagnose(traces)
    size = min(np.quantile(bulk, 1 - share), np.quantile(tail, 1 - share))
    return Convergence(
        float(np.quantile(r_hat, share)), float(size), round(100 * share), float(r_hat.max())
    )

"""The Gibbs sampler behind `BayesianMF`. The line draws are in cpp/algorithms/gibbs.cpp.

In the solvers' units, each cell is known to lie in its interval, and the model is::

    value[i, j] ~ N(p[i]·q[j] + b[i] + c[j], 1 / (level * weight[i] * weight[j]))
    (p[i], b[i]), (q[j], c[j]) ~ N(mean, 1 / precision), coordinate by coordinate
    weight ~ Gamma(tie, rate=tie)

The rows and the columns each have their own means, precisions and tie, which are drawn too. A
component that is not needed gets large precisions, and a large tie means one shared noise level.

With side information, each line has means of its own: see side_information.py.

A row's first factors can be pinned to its covariates, which makes those of `q` their effects.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from ivmf import _core
from ivmf._runtime.communicator import Communicator
from ivmf._typing import Floats
from ivmf.completion.homes import Homes
from ivmf.completion.solvers.regression import Parameters, draw_normal
from ivmf.completion.solvers.side_information import SideInformation, UsePattern, find_pattern
from ivmf.completion.values.cells import Cells
from ivmf.completion.values.draws import RELAXATION, SUSPECT
from ivmf.completion.values.features import Features

LEVEL_SHAPE, LEVEL_RATE = 0.5, 0.01
# The values that a tie can take, equally likely.
TIES = np.geomspace(1.5, 1000, 30)
_TIE_CONSTANTS = TIES * np.log(TIES) - gammaln(TIES)
# For this many sweeps the priors stay broad, so that no component is dropped before it has formed.
WARM_UP = 20
# Priors with side information cost more, and are drawn in one of this many sweeps.
REGRESS_EVERY = 2
PINNING_PRECISION, EFFECT_SCALE, WIDEST_EFFECT = 1e14, 0.1, 2.0


@dataclass(kw_only=True)
class Chain:
    """The sampler's variables. Each list holds the rows' part and then the columns'."""

    factors: list[Floats]
    weights: list[Floats]
    priors: list[Floats]  # The means, over the precisions.
    ties: list[float]
    regressions: list[list[Parameters]]  # Of a side's `SideInformation`.
    level: float
    seed: int


def draw_prior(
    lines: Floats, firmness: Floats, random: np.random.Generator, group: Communicator
) -> Floats:
    """Draw each coordinate's mean and precision, given each rank's lines of a factor."""
    sums = firmness @ lines, firmness @ lines**2
    count, weight, *both = group.sum(np.concatenate([[len(lines), firmness.sum()], *sums]))
    total, squares = np.reshape(both, (2, -1))
    return draw_normal(count, weight, total, squares, random)


def draw_tie(weights: Floats, random: np.random.Generator, group: Communicator) -> float:
    """Draw a side's tie, given each rank's weights of its lines."""
    log_odds = group.sum(len(weights) * _TIE_CONSTANTS + TIES * (np.log(weights) - weights).sum())
    return float(TIES[np.argmax(log_odds + random.gumbel(size=len(TIES)))])


class Sampler:
    """Sweeps over one matrix. Random streams are keyed by the seed, the sweep and the line.

    The matrix gains a last row and column with no cells, whose draws are the priors'. If `robust`,
    a measured cell may be wild. A chain has only the lines that `homes` gives this rank.
    """

    def __init__(
        self,
        cells: Cells,
        rank: int,
        threads: int,
        pinned: Floats,
        robust: bool,
        features: tuple[Features | None, ...] = (None, None),
        pattern: UsePattern = False,
    ) -> None:
        cells = replace(cells, shape=(cells.shape[0] + 1, cells.shape[1] + 1))
        self.pinned, self.held = pinned, pinned.shape[1]
        self.rank, self.threads, self.robust = rank + self.held, threads, robust
        self.homes = homes = Homes.of(cells)
        cells, _ = homes.bring(cells)
        counts = [cells.count(axis) for axis in (0, 1)]
        self.size = int(counts[0].sum())
        self.seen = [np.flatnonzero(counts[axis][homes.span(axis)]) for axis in (0, 1)]
        self.has_few_columns = np.count_nonzero(counts[1]) <= 4 * self.rank
        # Nothing pins down a column that has only bounds, so its draws say nothing of mixing.
        shown = np.flatnonzero(~cells.undetermined(1, 1))
        self.judged = np.flatnonzero(counts[0]), shown if len(shown) else np.flatnonzero(counts[1])
        self.information: list[SideInformation | None] = []
        self.vectors: Floats | None = None  # Of the rows' pattern.
        self.has_pattern = False
        self._latest: list[tuple[object, Floats | None]] = [(None, None)] * 2
        for axis, given in enumerate(features):
            found = find_pattern(cells, homes, axis, counts, pattern, threads)
            vectors, scores = found or (None, None)
            lines = homes, axis, counts[axis], given, scores
            informed = given is not None or scores is not None
            self.information.append(SideInformation(*lines) if informed else None)
            self.vectors = self.vectors if axis else vectors
            self.has_pattern |= scores is not None
            del found, vectors  # which for the columns are as many as the rows
        self.lines = homes.local(cells).both_lines(threads)

    def start(self, seed: int) -> Chain:
        """Return a chain at small random factors."""
        random = np.random.default_rng(seed)
        broad = np.array([np.zeros(self.rank + 1), np.full(self.rank + 1, self.rank**0.5)])
        factors = [
            self.homes.draw(axis, lambda size: random.normal(0, 0.1, (size, self.rank + 1)))
            for axis in (0, 1)
        ]
        factors[0][:, : self.held] = np.pad(self.pinned, [(0, 1), (0, 0)])[self.homes.span(0)]
        return Chain(
            factors=factors,
            weights=[np.ones(len(factor)) for factor in factors],
            priors=[broad, broad.copy()],
            ties=[TIES[-1]] * 2,
            regressions=[each.start(broad) if each else [] for each in self.information],
            level=2.0,
            seed=seed,
        )

    def _draw_priors(self, chain: Chain, axis: int, random: np.random.Generator) -> None:
        """Lines with no cells are left out here, and drawn afresh right after."""
        seen, held, prior = self.seen[axis], self.held, chain.priors[axis]
        lines, group = chain.factors[axis].take(seen, 0), self.homes.over_lines(axis)
        firmness: Floats = np.ones(len(seen))
        if information := self.information[axis]:
            firmness = information.shares[self.homes.span(axis)][seen]
        prior[:, held:] = draw_prior(lines[:, held:], firmness, random, group)
        chain.ties[axis] = draw_tie(chain.weights[axis][seen], random, group)
        if information:
            factor, last = chain.factors[axis], chain.regressions[axis]
            chain.regressions[axis] = information.draw(factor, last, random)

    def _own_priors(
        self, chain: Chain, axis: int, number: int, random: np.random.Generator
    ) -> Floats | None:
        """Return each line's means over its precisions, if those differ between lines."""
        prior, drawn = chain.priors[axis], chain.regressions[axis]
        if information := self.information[axis]:
            if self._latest[axis][0] is not drawn:
                self._latest[axis] = drawn, information.priors(drawn, prior)
            return self._latest[axis][1]
        if axis and (held := self.held) and number >= WARM_UP:
            # Each effect has a Cauchy prior, so that one large one is not shrunk with the rest.
            # Its scale is bounded, or an effect that no cell shows could take any size.
            own_priors = np.tile(prior, (len(chain.factors[1]), 1, 1))
            rates = (EFFECT_SCALE**2 + chain.factors[1][:, :held] ** 2) / 2
            draws = self.homes.draw(1, lambda size: random.standard_exponential((size, held)))
            own_priors[:, 1, :held] = WIDEST_EFFECT**-2 + draws * (1 / rates)
            return own_priors
        return None

    def sweep(self, chain: Chain, number: int) -> float:
        """Draw every variable, and return the mean squared residual."""
        random = np.random.default_rng([chain.seed, number])
        # Among few columns a spare component would soon fit a wild cell, so it is caught early.
        suspect = SUSPECT / 2 if number < WARM_UP and self.has_few_columns else SUSPECT
        for axis, lines in enumerate(self.lines):
            if number >= WARM_UP and not (self.information[axis] and number % REGRESS_EVERY):
                self._draw_priors(chain, axis, random)
            own_priors = self._own_priors(chain, axis, number, random)
            own, weights = chain.factors[axis], chain.weights[axis]
            mean, precision = chain.priors[axis]
            held = 0 if axis else self.held
            precision[:held] = PINNING_PRECISION
            squares = _core.draw_lines(
                *(lines, own, chain.factors[1 - axis], precision, mean, RELAXATION),
                *(chain.ties[axis], weights, chain.weights[1 - axis]),
                steps=[(chain.level, int(random.integers(2**63)))],
                one_stream=False,
                threads=self.threads,
                suspect=suspect if self.robust else np.inf,
                pinned=held,
                own_priors=own_priors,
                first=self.homes.span(axis).start,
                group=self.homes.sharing(axis),
            )
            weighted, plain = self.homes.over_lines(axis).sum(
                np.array([squares @ weights, squares.sum()])
            )
            rate = LEVEL_RATE + float(weighted) / 2
            chain.level = random.gamma(LEVEL_SHAPE + self.size / 2) / rate
        return float(plain / self.size)

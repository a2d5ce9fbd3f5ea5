"""The Gibbs sampler of the factor model. The draws of lines are in cpp/algorithms/gibbs.cpp.

In standardised units, each value is known to lie in its cell's interval, and the model is::

    value[i, j] ~ N(p[i]·q[j] + b[i] + c[j], 1 / (noise precision * weight[i] * weight[j]))
    (p[i], b[i]), (q[j], c[j]) ~ N(mean, 1 / precision), coordinate by coordinate
    weight ~ Gamma(shape, rate=shape)

The rows and the columns each have their own means, precisions and shape, which are drawn too. A
component that is not needed gets large precisions, and a large shape means one level of noise.

A row's first factors can be pinned to its covariates, which makes those of `q` their effects.
Under a detection curve the blanks inform the fit too, as blanks.py describes, and the
log of the prior mean of a column's weight is linear in the column's level.
"""

from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from scipy.special import gammaln

from ivmf import _core
from ivmf._typing import Floats
from ivmf.completion.choices.sampling import FactorChoices
from ivmf.completion.data.dataset import Problem
from ivmf.completion.data.distributed import Partition
from ivmf.completion.detection import Curve
from ivmf.completion.factor_model.blanks import Expected, TrainingBlanks
from ivmf.completion.factor_model.draws import RELAXATION, SUSPECT

# A prior's own variables, which a checkpoint keeps: arrays by name.
Parameters: TypeAlias = dict[str, Any]

# The Gamma priors of the noise's precision, and of each coordinate's.
NOISE_SHAPE, NOISE_RATE = 0.5, 0.01
SHAPE, RATE = 0.25, 0.25
# The values that the weights' shape can take, equally likely.
WEIGHT_SHAPES = np.geomspace(1.5, 1000, 30)
_LOG_NORMALISERS = WEIGHT_SHAPES * np.log(WEIGHT_SHAPES) - gammaln(WEIGHT_SHAPES)
# For this many sweeps the priors stay broad, so that no component is dropped before it has formed.
WARM_UP = 20
# Among few columns a spare component would soon fit an outlier, so those sweeps are stricter.
EARLY_SUSPECT = SUSPECT / 2
# A detection curve takes a step in every other sweep until it has settled, and then more seldom.
CURVE_SETTLED, SWEEPS_PER_CURVE_STEP = 2 * WARM_UP, 8
LONGEST_TREND_STEP = 0.1
# Drawn blanks shorten the moves of a column that has many, so those are stretched further.
RELAXATION_WITH_BLANKS = 1.75
PINNING_PRECISION, EFFECT_SCALE, WIDEST_EFFECT = 1e14, 0.1, 2.0


@dataclass(kw_only=True)
class Chain:
    """The sampler's variables. Each list holds the rows' part and then the columns'."""

    factors: list[Floats]
    weights: list[Floats]
    weight_shapes: list[float]
    shared_priors: list[Floats]  # The means, over the precisions.
    prior_parameters: list[list[Parameters]]
    noise_precision: float
    seed: int
    curve: Parameters = field(default_factory=dict)  # The fields of any `Curve`.
    blank_values: Floats | None = None
    noise_trend: float = 0.0  # Under a curve, the slope of a column's log weight on its level.


class Prior:
    """The prior of the rows' or the columns' factors. In this one, all lines share theirs."""

    sweeps_per_draw = 1
    line_weights: Floats | None = None  # How much each line says about the shared prior.

    def start(self, shared: Floats) -> list[Parameters]:
        """Return the prior's own variables, before the first draw."""
        return []

    def draw(
        self, factor: Floats, last: list[Parameters], random: np.random.Generator
    ) -> list[Parameters]:
        """Draw those variables, given this process's lines."""
        return last

    def by_line(
        self, chain: Chain, axis: int, sweep: int, random: np.random.Generator
    ) -> Floats | None:
        """Return each line's means over its precisions, if those differ between lines."""
        return None


@dataclass
class EffectsPrior(Prior):
    """A Cauchy prior on the columns' first `count` factors, which are effects of covariates.

    One large effect is then not shrunk with the rest. Its scale is bounded, or an effect that no
    cell shows could take any size.
    """

    partition: Partition
    count: int

    def by_line(  # noqa: D102
        self, chain: Chain, axis: int, sweep: int, random: np.random.Generator
    ) -> Floats | None:
        if sweep < WARM_UP:
            return None
        effects = chain.factors[axis][:, : self.count]
        priors = np.tile(chain.shared_priors[axis], (len(effects), 1, 1))
        rates = (EFFECT_SCALE**2 + effects**2) / 2
        draws = self.partition.draw(
            axis, lambda size: random.standard_exponential((size, self.count))
        )
        priors[:, 1, : self.count] = WIDEST_EFFECT**-2 + draws * (1 / rates)
        return priors


def draw_normal(
    count: float, weight: float, total: Floats, squares: Floats, random: np.random.Generator
) -> Floats:
    """Draw each coordinate's mean and precision, from the weighted sums of `count` lines."""
    weight += 1
    scatter = squares - total**2 / weight
    precision = random.gamma(SHAPE + count / 2, size=len(total)) / (RATE + scatter / 2)
    mean = total / weight + random.standard_normal(len(total)) / np.sqrt(weight * precision)
    return np.array([mean, precision])


class Sampler:
    """Sweeps over one matrix. Random streams are keyed by the seed, the sweep and the line.

    The problem's last row and column are unseen: with no cells, their draws are the priors'.
    """

    def __init__(
        self,
        problem: Problem,
        choices: FactorChoices,
        priors: list[Prior],
        blanks: TrainingBlanks | None,
        pinned: Floats | None = None,
    ) -> None:
        cells, self.partition, self.threads = problem.cells, problem.partition, problem.threads
        self.pinned = np.empty((cells.shape[0] - 1, 0)) if pinned is None else pinned
        self.choices, self.priors, self.n_pinned = choices, priors, self.pinned.shape[1]
        self.rank = choices.rank + self.n_pinned
        self.n_cells, self.has_few_columns = cells.size, cells.occupied()[1] <= 4 * self.rank
        self.seen = [
            np.flatnonzero(cells.count(axis)[self.partition.span(axis)]) for axis in (0, 1)
        ]
        self.row_shares = cells.count(0)[self.partition.span(0)] / cells.size
        local, self.blanks, self.full = self.partition.local(cells), blanks, [0, 0]
        if blanks:
            local = blanks.after(local)
            self.n_cells, self.full = local.size, blanks.full_lines(local)
            counts = np.bincount(local.cols, minlength=local.shape[1])
            self.column_sizes = self.partition.over_lines(0).sum(counts)
            self.seen[1] = np.flatnonzero(self.column_sizes)
        self.lines = [local.lines(axis, self.threads) for axis in (0, 1)]

    def start(self, seed: int) -> Chain:
        """Return a chain at small random factors."""
        random = np.random.default_rng(seed)
        broad = np.array([np.zeros(self.rank + 1), np.full(self.rank + 1, self.rank**0.5)])
        factors = [
            self.partition.draw(axis, lambda size: random.normal(0, 0.1, (size, self.rank + 1)))
            for axis in (0, 1)
        ]
        factors[0][:, : self.n_pinned] = np.pad(self.pinned, [(0, 1), (0, 0)])[
            self.partition.span(0)
        ]
        if self.blanks:  # On one scale the columns lie far apart, which no component is to explain.
            factors[1][:, -1] = self.blanks.levels
        return Chain(
            factors=factors,
            weights=[np.ones(len(factor)) for factor in factors],
            weight_shapes=[WEIGHT_SHAPES[-1]] * 2,
            shared_priors=[broad, broad.copy()],
            prior_parameters=[prior.start(broad) for prior in self.priors],
            noise_precision=2.0,
            seed=seed,
            curve=vars(self.blanks.first_curve) if self.blanks else {},
        )

    def start_from(self, last: Chain, seed: int) -> Chain:
        """Return a chain that goes on from the `last`, with any further components small."""
        if (rank := last.factors[0].shape[1] - 1) == self.rank:
            return replace(last, seed=seed)
        chain = self.start(seed)
        for factor, old in zip(chain.factors, last.factors, strict=True):
            factor[:, :rank], factor[:, -1] = old[:, :-1], old[:, -1]
        kept = "weights", "weight_shapes", "noise_precision", "curve", "noise_trend"
        return replace(chain, **{name: vars(last)[name] for name in kept})

    def _draw_priors(self, chain: Chain, axis: int, random: np.random.Generator) -> None:
        """Lines with no cells are left out here, and drawn afresh right after."""
        prior, seen, over_lines = (
            self.priors[axis],
            self.seen[axis],
            self.partition.over_lines(axis),
        )
        lines = chain.factors[axis].take(seen, 0)[:, self.n_pinned :]
        shares = np.ones(len(seen)) if prior.line_weights is None else prior.line_weights[seen]
        own = np.concatenate([[len(lines), shares.sum()], shares @ lines, shares @ lines**2])
        count, weight, *sums = over_lines.sum(own)
        total, squares = np.reshape(sums, (2, -1))
        chain.shared_priors[axis][:, self.n_pinned :] = draw_normal(
            count, weight, total, squares, random
        )

        weights = chain.weights[axis][seen]
        if axis and self.blanks:
            weights = weights / np.exp(chain.noise_trend * self.blanks.levels[seen])
        log_odds = over_lines.sum(
            len(weights) * _LOG_NORMALISERS + WEIGHT_SHAPES * (np.log(weights) - weights).sum()
        )
        drawn = np.argmax(log_odds + random.gumbel(size=len(log_odds)))
        chain.weight_shapes[axis] = float(
            WEIGHT_SHAPES[drawn if self.choices.noise_levels[axis] else -1]
        )
        last = chain.prior_parameters[axis]
        chain.prior_parameters[axis] = prior.draw(chain.factors[axis], last, random)

    def _draw_blanks(self, blanks: TrainingBlanks, chain: Chain, number: int, seed: int) -> None:
        """Move the curve toward its most probable form, and draw the blanks' values under it."""
        curve, (by_row, by_col) = Curve(**chain.curve), chain.weights
        noise = by_row**-0.5, (chain.noise_precision * by_col) ** -0.5
        expected = Expected(chain.factors[0], chain.factors[1], *noise)
        if number % (2 if number < CURVE_SETTLED else SWEEPS_PER_CURVE_STEP) == 1:
            scores = self.partition.over_lines(1).sum(blanks.scores(curve, expected))
            curve = curve.improved(scores, self.partition.over_lines(0))
            chain.curve = vars(curve)
        chain.blank_values = blanks.draw(curve, expected, seed, last=chain.blank_values)
        for lines, along in zip(self.lines, (blanks.rows, blanks.cols), strict=True):
            lines.overwrite_last(along, chain.blank_values)

    def _follow_trend(self, levels: Floats, chain: Chain, squares: Floats) -> None:
        """Let the prior mean of a column's weight follow its level, since faint values are noisier.

        The trend takes a step of Fisher scoring, with the weights integrated out. Those were just
        drawn under the plain prior, and another rate only rescales a gamma variable.
        """
        shape, sizes = chain.weight_shapes[1], self.column_sizes / 2
        halves = chain.noise_precision * squares / 2
        scaled = halves * np.exp(chain.noise_trend * levels)
        scores = sizes - (shape + sizes) * scaled / (shape + scaled)
        sums = np.array([levels @ scores, levels**2 @ (shape * sizes / (shape + sizes))])
        score, information = self.partition.over_lines(1).sum(sums)
        step = float(score / (information + 1))
        chain.noise_trend += min(max(step, -LONGEST_TREND_STEP), LONGEST_TREND_STEP)
        chain.weights[1] *= (shape + halves) / (shape / np.exp(chain.noise_trend * levels) + halves)

    def sweep(self, chain: Chain, number: int) -> float:
        """Draw every variable, and return the mean squared residual."""
        random = np.random.default_rng([chain.seed, number])
        suspect = EARLY_SUSPECT if number < WARM_UP and self.has_few_columns else SUSPECT
        if self.blanks:
            self._draw_blanks(self.blanks, chain, number, int(random.integers(2**63)))
        for axis, prior in enumerate(self.priors):
            if number >= WARM_UP and number % prior.sweeps_per_draw == 0:
                self._draw_priors(chain, axis, random)
            own_priors = prior.by_line(chain, axis, number, random)
            mean, precision = chain.shared_priors[axis]
            pinned = 0 if axis else self.n_pinned
            precision[:pinned] = PINNING_PRECISION
            squares = _core.draw_lines(
                *(self.lines[axis], chain.factors[axis], chain.factors[1 - axis], precision, mean),
                *(
                    RELAXATION_WITH_BLANKS if self.blanks else RELAXATION,
                    chain.weight_shapes[axis],
                    chain.weights[axis],
                    chain.weights[1 - axis],
                ),
                steps=[(chain.noise_precision, int(random.integers(2**63)))],
                one_stream=False,
                threads=self.threads,
                suspect=suspect if self.choices.outliers else np.inf,
                plausible=self.choices.plausible,
                pinned=pinned,
                full=self.full[axis],
                own_priors=own_priors,
                first=self.partition.span(axis).start,
                group=self.partition.sharing(axis),
            )
            if axis and self.blanks:
                self._follow_trend(self.blanks.levels, chain, squares)
            sums = np.array([squares @ chain.weights[axis], squares.sum()])
            weighted, plain = self.partition.over_lines(axis).sum(sums)
            rate = NOISE_RATE + float(weighted) / 2
            chain.noise_precision = random.gamma(NOISE_SHAPE + self.n_cells / 2) / rate
        # Those squares are weighted by row, and only the prior holds the rows' weights near 1.
        mean_weight = self.partition.over_lines(0).sum(self.row_shares @ chain.weights[0])
        return float(plain / self.n_cells / mean_weight)

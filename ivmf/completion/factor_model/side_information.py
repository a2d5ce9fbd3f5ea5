"""Each line's own prior: a regression on its features, and on the pattern of its cells.

For each coordinate, with a learned `precision`, and a learned `gain` for each block of covariates::

    line[i] ~ N(mean + Σ covariates[i]·effects, 1 / precision)
    effects ~ N(0, gain / precision),   mean ~ N(0, 1 / precision)

A line's prior is the regression on just what is known about it. Leaving a covariate out, where
setting it to its mean would not, hands its effect to those that it goes with and widens the prior
by the rest. So an unrated film gets the whole effect of its genre, though rated films show theirs
through who rated them.

Each process learns from a run of the lines, and every statistic is added across processes.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ivmf._runtime import communicator
from ivmf._typing import Floats
from ivmf.completion.data.dataset import Problem
from ivmf.completion.factor_model.gibbs import RATE, SHAPE, Chain, Parameters, Prior, draw_normal
from ivmf.completion.subspace import principal_axes

# The variance that a block explains, over what it leaves: one of these, all equally likely.
GAINS = np.geomspace(1e-5, 1e3, 60)
# Where the pattern matters, a line that is asked about is likelier a full one than one picked at
# random. So a line informs the shared prior by this power of its count of cells, which serves both
# an error by cell and an error by line.
COUNT_POWER = 0.5


class Block:
    """Covariates that share a gain. Along their principal `axes`, the effects are independent."""

    def __init__(self, covariates: Any, weights: Floats, count: float) -> None:
        self.covariates, group = covariates, communicator.current()
        self.centre = group.sum(covariates.T @ weights) / count
        self.squares, self.axes = principal_axes(covariates, weights, self.centre, count, group)
        self.gains = GAINS * count / (self.squares.sum() or 1)
        # For each gain and axis: an effect's posterior variance, times the precision.
        self.variances = 1 / (1 / self.gains[:, None] + self.squares)
        self.log_volumes = np.log1p(self.gains[:, None] * self.squares).sum(axis=1) / 2

    def explained(self, effects: Floats) -> Floats:
        """Return the block's part of each line's mean."""
        # BLAS is quickest with the thin side first.
        part: Floats = (effects.T @ self.covariates.T).T
        part -= self.centre @ effects
        return part


class Regression:
    """Learns from the lines with a weight above 0, and gives a mean to all.

    Its `Parameters` are the `prior`, which is the means at average covariates over the precisions,
    and for each block the `effects` and their `penalties`: their sums of squares over the gain.
    """

    def __init__(self, covariates: list[Any], weights: Floats) -> None:
        self.weights, self.count = weights, communicator.current().sum(weights.sum())
        self.blocks = [Block(each, weights, self.count) for each in covariates]

    def start(self, prior: Floats) -> Parameters:
        """Return parameters in which the covariates have no effect."""
        effects = [np.zeros((len(block.centre), prior.shape[1])) for block in self.blocks]
        return {
            "prior": prior.copy(),
            "effects": effects,
            "penalties": [0 * prior[0]] * len(effects),
        }

    def means(self, parameters: Parameters) -> Floats:
        """Return the mean of each line."""
        parts = map(Block.explained, self.blocks, parameters["effects"])
        means: Floats = sum(parts, parameters["prior"][0])
        return means

    def draw(self, lines: Floats, last: Parameters, random: np.random.Generator) -> Parameters:
        """Draw each block's gain and effects, with the mean and the precision, given the others."""
        effects, penalties = list(last["effects"]), list(last["penalties"])
        for at, block in enumerate(self.blocks):
            left, count, penalty = lines, self.count, 0.0
            for other in (k for k in range(len(effects)) if k != at):
                left = left - self.blocks[other].explained(effects[other])
                count, penalty = count + len(self.blocks[other].squares), penalty + penalties[other]
            prior, effects[at], penalties[at] = self._draw_block(
                block, left, count, penalty, random
            )
        return {"prior": prior, "effects": effects, "penalties": penalties}

    def _draw_block(
        self, block: Block, lines: Floats, count: float, penalty: Any, random: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        weighted = lines * self.weights[:, None]
        own = self.weights @ lines, np.einsum("ij,ij->j", weighted, lines)
        sums = communicator.current().sum(np.vstack([*own, (weighted.T @ block.covariates).T]))
        total, squares = sums[0], sums[1] + penalty
        # Shocks are turned onto the axes, so a draw does not depend on the axes' arbitrary signs.
        crossed = sums[2:] - np.outer(block.centre, total)
        normals = random.standard_normal(crossed.shape)
        turned = block.axes.T @ np.hstack([crossed, normals])
        crossed, shocks = turned[:, : len(total)], turned[:, len(total) :]

        left = squares - block.variances @ crossed**2  # for each gain
        scatter = np.maximum(left - total**2 / (self.count + 1), 0)
        log_odds = -(SHAPE + count / 2) * np.log(RATE + scatter / 2) - block.log_volumes[:, None]
        chosen = np.argmax(log_odds + random.gumbel(size=log_odds.shape), axis=0)
        prior = draw_normal(count, self.count, total, left[chosen, np.arange(len(total))], random)
        variances = block.variances[chosen].T
        effects = variances * crossed + np.sqrt(variances / prior[1]) * shocks
        # Off the axes the lines say nothing, so there the effects are the prior's. Only a line that
        # is not learned from, such as a new compound with a wide fingerprint, can feel those.
        spread = np.sqrt(block.gains[chosen] / prior[1])
        whole = block.axes @ (effects - spread * shocks) + spread * normals
        return prior, whole, (effects**2).sum(axis=0) / block.gains[chosen]


def _rows_of(terms: Any, span: slice) -> Any:
    """Return the terms of a run of lines, with zeros for the unseen one if it is among them."""
    part = terms[span]
    extra = span.stop - span.start - part.shape[0], part.shape[1]
    if not isinstance(part, np.ndarray):
        return sparse.vstack([part, sparse.csr_array(extra)], "csr")
    return np.vstack([part, np.zeros(extra)]) if extra[0] else part


class SideInformation(Prior):
    """The prior of the rows (axis 0) or columns, given their features or pattern `scores`."""

    sweeps_per_draw = 2  # It costs more than the shared prior.

    def __init__(self, problem: Problem, axis: int, scores: Floats | None) -> None:
        counts, features = problem.cells.count(axis), problem.features[axis]
        span, seen = problem.partition.span(axis), counts > 0
        self.across = problem.partition.over_lines(1 - axis)
        self.run = self.across.share_of(span.stop - span.start)
        own = slice(span.start + self.run.start, span.start + self.run.stop)
        known, terms = np.zeros(len(counts), bool), []
        if features is not None:
            known[:-1], terms = features.known, [_rows_of(features.terms, own)]
        pattern: list[Any] = [] if scores is None else [scores]
        shares = seen * counts ** (COUNT_POWER if pattern else 0.0)
        shares /= shares[seen].mean()
        self.line_weights = shares[span]

        # Each is the covariates, the weights to learn with, and the lines that it is the prior of.
        plans: dict[str, tuple[list[Any], Any, Any]] = {}
        if pattern:
            plans["pattern"] = pattern, seen, seen & ~known
        if terms and pattern:
            plans["both"] = terms + pattern, seen & known, seen & known
        if terms:
            shares = shares * known
            weights = shares * shares.sum() / (shares**2).sum()
            plans["features"] = terms, weights, known & ~seen if pattern else known
        self.kinds = list(plans)
        self.regressions = [Regression(blocks, by[own] * 1.0) for blocks, by, _ in plans.values()]
        # For each line, which of those is its prior. The one after the last is the shared prior.
        served = [lines[own] for *_, lines in plans.values()]
        self.which = np.argmax([*served, np.ones_like(seen[own])], axis=0)
        self._latest: tuple[object, Floats | None] = None, None

    def start(self, shared: Floats) -> list[Parameters]:  # noqa: D102
        return [regression.start(shared) for regression in self.regressions]

    def draw(  # noqa: D102
        self, factor: Floats, last: list[Parameters], random: np.random.Generator
    ) -> list[Parameters]:
        pairs = zip(self.regressions, last, strict=True)
        return [regression.draw(factor[self.run], each, random) for regression, each in pairs]

    def by_line(  # noqa: D102
        self, chain: Chain, axis: int, sweep: int, random: np.random.Generator
    ) -> Floats | None:
        if self._latest[0] is not (drawn := chain.prior_parameters[axis]):
            table = np.array([*(each["prior"] for each in drawn), chain.shared_priors[axis]])
            priors: Floats = table.take(self.which, 0)
            for at, (regression, each) in enumerate(zip(self.regressions, drawn, strict=True)):
                if (chosen := self.which[:, None] == at).any():
                    np.copyto(priors[:, 0], regression.means(each), where=chosen)
            self._latest = drawn, self.across.concatenate(priors)
        return self._latest[1]

    def of_new_line(self, drawn: list[Parameters], kind: str) -> Floats:
        """Return the regression on just the "pattern" or the "features".

        Its rows are the means at covariates of 0, the precisions, and the covariates' effects.
        """
        at = self.kinds.index(kind)
        (mean, precision), (effects,) = drawn[at]["prior"], drawn[at]["effects"]
        at_zero = mean - self.regressions[at].blocks[0].centre @ effects
        return np.vstack([at_zero, precision, effects])

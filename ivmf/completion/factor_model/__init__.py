"""The factor model's stage 3: running the Gibbs sampler until it has mixed, and keeping its draws.

matrix.py adds what `BayesianMF` does before and after that.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from ivmf import _core
from ivmf._runtime.iteration import State, iterate
from ivmf._runtime.memory import require_memory
from ivmf._typing import Floats, Integers
from ivmf.completion.choices.sampling import FactorChoices
from ivmf.completion.data.dataset import Problem
from ivmf.completion.detection import Curve
from ivmf.completion.factor_model.blanks import TrainingBlanks
from ivmf.completion.factor_model.draws import FactorDraws, PatternPrior
from ivmf.completion.factor_model.feature_prior import FeaturePrior
from ivmf.completion.factor_model.gibbs import WARM_UP, Chain, EffectsPrior, Prior, Sampler
from ivmf.completion.factor_model.side_information import SideInformation
from ivmf.completion.posterior import (
    MONITORED,
    REPORTED_DEVIATIONS,
    Convergence,
    Sampled,
    check_mixing,
    reported_outliers,
)


@dataclass(kw_only=True)
class FactorRun(State):
    """Chains, and the draws from `burn_in` to the end of their `length`, chain after chain."""

    start: int  # The seed of the chain that they go on from, or 0.
    chains: list[dict[str, Any]]
    burn_in: int
    length: int
    draws: list[Floats]
    row_priors: Floats
    new_lines: list[Floats]  # As `SideInformation.of_new_line` gives them, with draws on axis 1.

    def extend(self, saved: dict[str, Any]) -> None:
        """Go on with the chains, if all that they have done fits in the longer run's burn-in."""
        if saved.get("start") == self.start and saved["iteration"] <= self.burn_in:
            vars(self).update({name: saved[name] for name in ("iteration", "losses", "chains")})


def sample_factors(
    problem: Problem, choices: FactorChoices, seeds: list[int], pinned: Floats
) -> tuple[FactorDraws, Sampled]:
    """Run a chain for each of the `seeds`, with the rows' first factors `pinned`."""
    return FactorModel(problem, choices, pinned).sample(choices, seeds)[:2]


class FactorModel:
    """The `problem`, with an unseen row and column, and its `priors`, which suit any rank."""

    def __init__(
        self, problem: Problem, choices: FactorChoices, pinned: Floats | None = None
    ) -> None:
        problem = replace(problem, cells=choices.tails.evidence(problem.cells)).with_unseen()
        self.problem, self.pinned = problem, pinned
        *scores, self.vectors = choices.pattern
        self.priors = [
            Prior() if own is None and features is None else SideInformation(problem, axis, own)
            for axis, (own, features) in enumerate(zip(scores, problem.features, strict=True))
        ]
        if pinned is not None and pinned.size:
            self.priors[1] = EffectsPrior(problem.partition, pinned.shape[1])
        self.blanks = TrainingBlanks(problem, choices.curve) if choices.curve else None
        # The regressions that serve lines after the fit, by axis and kind, and their sizes.
        self.regressions = {
            (axis, "features"): each.terms.shape[1]
            for axis, each in enumerate(problem.features)
            if each
        }
        if self.vectors is not None:
            self.regressions[0, "pattern"] = self.vectors.shape[1]

    def sample(
        self, choices: FactorChoices, seeds: list[int], starts: Sequence[Chain] = ()
    ) -> tuple[FactorDraws, Sampled, list[FeaturePrior | None]]:
        """Run a chain for each of the `seeds`, each from one of the `starts` if there are any."""
        problem, partition = self.problem, self.problem.partition
        run = self._run(choices, seeds, starts)
        mixing, losses = _mixing(run, problem, choices.mixed_share), np.array(run.losses)
        rows, cols = run.draws
        regressions = dict(zip(self.regressions, run.new_lines, strict=True))
        draws = FactorDraws(
            rows, cols, run.row_priors, problem.seed, choices.tails, choices.outliers
        )
        curve = self.blanks and Curve.mean([Curve(**chain["curve"]) for chain in run.chains])
        del run, self.priors, self.blanks  # which leaves room to assemble the rows' draws

        cols = partition.assemble(1, cols)
        typical_row = [
            np.median(partition.over_lines(0).concatenate(each)) for each in rows[..., -1].T
        ]
        noise = (cols[..., -1] * np.array(typical_row)).mean(axis=1)
        draws = replace(draws.with_bounded_noise(), plausible=choices.plausible)
        outliers = _outliers(draws, noise, problem)
        tails = choices.tails.given_noise(noise)
        draws = replace(draws, rows=partition.assemble(0, rows), cols=cols, tails=tails)
        if curve:
            curve = replace(curve, thresholds=partition.assemble(0, curve.thresholds))
            draws = replace(draws, curve=curve)
        if self.vectors is not None:
            by_draw = regressions[0, "pattern"].swapaxes(0, 1).astype(float, "C")
            vectors = partition.assemble(1, self.vectors)[:-1]
            draws = replace(
                draws, pattern=PatternPrior(vectors, by_draw[:, 2:], by_draw[:, :2].copy())
            )
        feature_priors = [
            FeaturePrior.of(each, regressions[axis, "features"], problem.cells.count(axis)[:-1])
            if each
            else None
            for axis, each in enumerate(problem.features)
        ]
        return draws, Sampled(losses, mixing, outliers, noise), feature_priors

    def _run(self, choices: FactorChoices, seeds: list[int], starts: Sequence[Chain]) -> FactorRun:
        """Run the chains, and keep evenly spaced draws."""
        problem, lengths = self.problem, choices.run_lengths
        sampler = Sampler(problem, choices, self.priors, self.blanks, self.pinned)
        partition = problem.partition
        burn_in = _burn_in(lengths[0]) if choices.burn_in is None else choices.burn_in
        count = min(choices.draws_per_chain, lengths[0] - burn_in)
        total, width = count * len(seeds), sampler.rank + 2
        sizes = [span.stop - span.start for span in map(partition.span, (0, 1))]
        held, remedy = sum(sizes) + sum(self.regressions.values()), "lower the rank, or {}"
        if partition.is_cut(partition.axis) and partition.kept is None:
            held, remedy = held + max(partition.shape), f"pass parts=True to world(), or {remedy}"
        require_memory(
            4 * total * held * width, f"keeping {total} draws", remedy, {"draw_memory": None}
        )
        chains = list(
            map(sampler.start_from, starts, seeds) if starts else map(sampler.start, seeds)
        )
        run = FactorRun(
            start=starts[0].seed if starts else 0,
            chains=list(map(vars, chains)),
            burn_in=burn_in,
            length=lengths[0],
            draws=[np.zeros((size, total, width), np.float32) for size in sizes],
            row_priors=np.zeros((total, 3, width - 1)),
            new_lines=[
                np.zeros((2 + size, total, width - 1), np.float32)
                for size in self.regressions.values()
            ],
        )
        first = WARM_UP if starts else 0
        for step in iterate("sampling", run, lengths[-1], verbose=problem.verbose):
            chains = [Chain(**variables) for variables in run.chains]
            run.losses.append(
                sum(sampler.sweep(each, first + step) for each in chains) / len(chains)
            )
            run.chains = [vars(chain) for chain in chains]
            kept = run.length - run.burn_in
            slot, next_slot = ((step + i - run.burn_in) * count // kept for i in (0, 1))
            if 0 <= slot < next_slot:
                for at, chain in zip(range(slot, total, count), chains, strict=True):
                    self._keep(chain, run, at)
            if step + 1 == run.length < lengths[-1]:
                run.converged = _mixing(run, problem, choices.mixed_share).ok
                # All that has run becomes the burn-in of the next length.
                run.burn_in, run.length = run.length, 3 * run.length
        return run

    def _keep(self, chain: Chain, run: FactorRun, at: int) -> None:
        precisions = chain.weights[0], chain.noise_precision * chain.weights[1]
        for axis, precision in enumerate(precisions):
            run.draws[axis][:, at, :-1] = chain.factors[axis]
            run.draws[axis][:, at, -1] = precision**-0.5
        run.row_priors[at, :2] = chain.shared_priors[0]
        run.row_priors[at, 2] = chain.weight_shapes[0]
        for (axis, kind), kept in zip(self.regressions, run.new_lines, strict=True):
            prior = cast("SideInformation", self.priors[axis])
            kept[:, at] = prior.of_new_line(chain.prior_parameters[axis], kind)


def _burn_in(length: int) -> int:
    """Return a third of a run or, if half of it allows, enough to get past the broad priors."""
    settled = WARM_UP + WARM_UP // 4
    return max(length // 3, settled if length >= 2 * settled else 0)


def _mixing(run: FactorRun, problem: Problem, share: float) -> Convergence:
    """Judge the kept draws by their predictions for some random cells."""
    cells, random = problem.cells, np.random.default_rng(run.chains[0]["seed"])
    # Nothing pins down a fully censored column, so its draws say nothing of mixing.
    shown = ~cells.undetermined(1, 1)
    judged = map(np.flatnonzero, (cells.count(0), shown if shown.any() else cells.count(1)))
    rows, cols = (
        problem.partition.take(axis, run.draws[axis], random.choice(lines, MONITORED))
        for axis, lines in enumerate(judged)
    )
    pairs = np.arange(MONITORED, dtype=np.int32)
    values, _ = _core.cell_normals(rows, cols, pairs, pairs, 1)
    return check_mixing(values.T.reshape(len(run.chains), -1, len(rows)), share)


def _outliers(draws: FactorDraws, noise: Floats, problem: Problem) -> Integers:
    """Return the (row, column) of each outlier, given the draws of this process's lines."""
    if not draws.outliers:
        return np.empty((0, 2), np.int32)
    measured = problem.cells[problem.cells.exact()]
    local = problem.partition.local(measured)
    errors = local.lo - draws.pick([-1]).values(local.rows, local.cols, problem.threads)
    suspect = np.abs(errors) > REPORTED_DEVIATIONS / 2 * noise[measured.cols]
    suspect &= np.abs(local.lo) >= draws.plausible
    deviations = draws.deviations(local[suspect], problem.threads)
    return reported_outliers(measured[suspect], deviations, problem.cells)

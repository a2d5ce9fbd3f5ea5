"""Stage 3 of `BayesianMF`: running the Gibbs sampler until it has mixed, and keeping its draws."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ivmf import _core
from ivmf._runtime.iteration import State, iterate
from ivmf._runtime.memory import require_memory
from ivmf._typing import Floats, Integers
from ivmf.completion.choices.sampling import FactorChoices
from ivmf.completion.data.dataset import Problem
from ivmf.completion.data.features import pattern_scores
from ivmf.completion.factor_model.draws import FactorDraws, PatternPrior
from ivmf.completion.factor_model.gibbs import Chain, EffectsPrior, Prior, Sampler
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
    """Chains, and the draws from the last two thirds of their `length`, one chain after another."""

    chains: list[dict[str, Any]]
    length: int
    draws: list[Floats]
    row_priors: Floats
    new_rows: Floats  # As `SideInformation.of_new_line` gives them.

    def extend(self, saved: dict[str, Any]) -> None:
        """Go on with the chains, if all that they have done fits in the longer run's burn-in."""
        if saved["iteration"] <= self.length // 3:
            vars(self).update({name: saved[name] for name in ("iteration", "losses", "chains")})


def sample_factors(
    problem: Problem,
    choices: FactorChoices,
    seeds: list[int] | None = None,
    pinned: Floats | None = None,
) -> tuple[FactorDraws, Sampled]:
    """Run one chain, or one for each of the `seeds`. The rows' first factors may be `pinned`."""
    partition, cells = problem.partition.with_unseen(), choices.tails.evidence(problem.cells)
    pinned = np.empty((cells.shape[0], 0)) if pinned is None else pinned
    problem = replace(problem, cells=replace(cells, shape=partition.shape), partition=partition)
    by_row, vectors = _prior(problem, choices, 0)
    by_col = _prior(problem, choices, 1)[0]
    if pinned.size:
        by_col = EffectsPrior(partition, pinned.shape[1])
    sampler = Sampler(problem, choices, [by_row, by_col], pinned)
    run = _run(sampler, problem, choices, seeds or [problem.seed], vectors)
    mixing, losses, new_rows = _mixing(run, problem), np.array(run.losses), run.new_rows
    rows, cols = run.draws
    draws = FactorDraws(rows, cols, run.row_priors, problem.seed, choices.tails, choices.outliers)
    del sampler, by_row, by_col, run  # which leaves room to assemble the rows' draws

    cols = partition.assemble(1, cols)
    typical_row = [np.median(partition.over_lines(0).concatenate(each)) for each in rows[..., -1].T]
    noise = (cols[..., -1] * np.array(typical_row)).mean(axis=1)
    outliers = _outliers(draws.with_bounded_noise(), noise, problem)
    tails = choices.tails.given_noise(noise)
    draws = replace(draws, rows=partition.assemble(0, rows), cols=cols, tails=tails)
    if vectors is not None:
        vectors = partition.assemble(1, vectors)[:-1]
        pattern = PatternPrior(vectors, new_rows[:, 2:], new_rows[:, :2].copy())
        draws = replace(draws, pattern=pattern)
    return draws, Sampled(losses, mixing, outliers, noise)


def _prior(problem: Problem, choices: FactorChoices, axis: int) -> tuple[Prior, Floats | None]:
    """Return the prior of the rows (axis 0) or columns, and the vectors of their pattern."""
    count = choices.pattern_vectors[axis]
    if not count and problem.features[axis] is None:
        return Prior(), None
    vectors, scores = pattern_scores(problem, axis, count) if count else (None, None)
    return SideInformation(problem, axis, scores), vectors


def _run(
    sampler: Sampler,
    problem: Problem,
    choices: FactorChoices,
    seeds: list[int],
    vectors: Floats | None,
) -> FactorRun:
    """Run the chains, and keep evenly spaced draws."""
    lengths, partition, by_row = choices.run_lengths, problem.partition, sampler.priors[0]
    count = min(choices.draws_per_chain, lengths[0] - lengths[0] // 3)
    total, width = count * len(seeds), sampler.rank + 2
    sizes = [span.stop - span.start for span in map(partition.span, (0, 1))]
    held, remedy = sum(sizes), "lower the rank, or {}"
    if partition.is_cut(partition.axis) and partition.kept is None:
        held, remedy = held + max(partition.shape), f"pass parts=True to world(), or {remedy}"
    require_memory(
        4 * total * held * width, f"keeping {total} draws", remedy, {"draw_memory": None}
    )
    run = FactorRun(
        chains=[vars(sampler.start(seed)) for seed in seeds],
        length=lengths[0],
        draws=[np.zeros((size, total, width), np.float32) for size in sizes],
        row_priors=np.zeros((total, 3, width - 1)),
        new_rows=np.zeros((total, 0 if vectors is None else 2 + vectors.shape[1], width - 1)),
    )
    for step in iterate("sampling", run, lengths[-1], verbose=problem.verbose):
        chains = [Chain(**variables) for variables in run.chains]
        run.losses.append(sum(sampler.sweep(chain, step) for chain in chains) / len(chains))
        run.chains = [vars(chain) for chain in chains]
        burn_in = run.length // 3
        slot, next_slot = ((step + i - burn_in) * count // (run.length - burn_in) for i in (0, 1))
        if 0 <= slot < next_slot:
            for at, chain in zip(range(slot, total, count), chains, strict=True):
                precisions = chain.weights[0], chain.noise_precision * chain.weights[1]
                for axis, precision in enumerate(precisions):
                    run.draws[axis][:, at, :-1] = chain.factors[axis]
                    run.draws[axis][:, at, -1] = precision**-0.5
                run.row_priors[at, :2] = chain.shared_priors[0]
                run.row_priors[at, 2] = chain.weight_shapes[0]
                if isinstance(by_row, SideInformation) and vectors is not None:
                    run.new_rows[at] = by_row.of_new_line(chain.prior_parameters[0])
        if step + 1 == run.length:
            run.converged = _mixing(run, problem).ok
            run.length *= 3  # All that has run becomes the burn-in of the next length.
    return run


def _mixing(run: FactorRun, problem: Problem) -> Convergence:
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
    return check_mixing(values.T.reshape(len(run.chains), -1, len(rows)))


def _outliers(draws: FactorDraws, noise: Floats, problem: Problem) -> Integers:
    """Return the (row, column) of each outlier, given the draws of this process's lines."""
    if not draws.outliers:
        return np.empty((0, 2), np.int32)
    measured = problem.cells[problem.cells.exact()]
    local = problem.partition.local(measured)
    errors = local.lo - draws.pick([-1]).values(local.rows, local.cols, problem.threads)
    suspect = np.abs(errors) > REPORTED_DEVIATIONS / 2 * noise[measured.cols]
    deviations = draws.deviations(local[suspect], problem.threads)
    return reported_outliers(measured[suspect], deviations, problem.cells)

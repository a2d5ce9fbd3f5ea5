"""Running chains of the mixture of multivariate t, which cpp/algorithms/t_mixture.h defines.

A chain starts as one normal distribution, which is then split into components. In a long table
that and most of the burn-in use a sample of the rows. Chains share nothing but the data.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ivmf import _core
from ivmf._runtime import communicator
from ivmf._runtime.iteration import State, iterate
from ivmf._typing import Floats, Integers
from ivmf.completion.choices.sampling import FEWEST_KEPT, ImputerChoices
from ivmf.completion.data.covariates import Design
from ivmf.completion.data.dataset import Problem
from ivmf.completion.mixture_model.imputation import (
    COMPONENTS,
    MEASURED_CELLS,
    NO_CELLS,
    DenseRows,
    Mixtures,
    diagonal,
    shapes,
)
from ivmf.completion.posterior import MONITORED, Convergence, Sampled, check_mixing

MixtureChain: TypeAlias = dict[str, NDArray[Any]]
_BY_ROW = ("values", "outlier", "component")

# The rows that a growing chain takes in settle for this many steps before one is kept.
JOINING_STEPS = 2
MONITORED_ROWS, JUDGED_DRAWS = 50, 32
# The values in the intervals are kept with the draws if they take up to 64 MB.
MOST_RESTARTS = 1 << 24
# With fewer rows than this, a chain is never split.
FEWEST_TO_SPLIT = 3 * COMPONENTS
NORMAL_FREEDOM, FIRST_FREEDOM = 100.0, 8.0
LEAST_VARIANCE, FULLY_CENSORED_VARIANCE, WIDEST_STEP = 1e-8, 0.25, 3.0


@dataclass(kw_only=True)
class MixtureRun(State):
    """The chains, and the draws of their parameters, as (chains, draws, ...)."""

    chains: list[MixtureChain]
    draws: dict[str, Floats]
    restarts: Floats  # Likewise, the values in the rows' intervals.
    keep: int
    end: int


def _rounding(rows: DenseRows) -> Floats:
    """Return the variance that ties hide in each column. Without it a component could collapse."""
    variances = np.full(rows.lo.shape[1], LEAST_VARIANCE)
    for j, (lo, hi) in enumerate(zip(rows.lo.T, rows.hi.T, strict=True)):
        distinct, counts = np.unique(lo[lo == hi], return_counts=True)
        if len(distinct) > 1:
            steps = np.minimum(np.diff(distinct, prepend=-np.inf), np.diff(distinct, append=np.inf))
            variances[j] += (counts - 1) @ np.minimum(steps, WIDEST_STEP) ** 2 / counts.sum() / 12
    return variances


def _start(rows: DenseRows, design: Design) -> MixtureChain:
    """Return a chain whose only open component is the standard normal."""
    n, m = rows.lo.shape
    chain: MixtureChain = {name: np.zeros(shape) for name, shape in shapes(m, design.size).items()}
    chain["precisions"][diagonal(m)], chain["freedom"][:] = 1, NORMAL_FREEDOM
    chain["log_weights"][0, 1:] = -1e12
    return chain | {
        "values": np.clip(0, rows.lo, rows.hi),
        "outlier": np.zeros((n, m), bool),
        "component": np.zeros(n, np.uint8),
        "shrinkage": np.array([m + 10.0 if n >= FEWEST_TO_SPLIT else 2.0, 2, 1]),
        "centre": np.zeros(m),
        "diagonal": np.ones(m),
        "effect_precisions": np.ones((len(design.covariates), m)),
    }


def _split(chain: MixtureChain, terms: Floats, random: np.random.Generator) -> None:
    """Give each component the rows in use that are nearest to a random one."""
    points = chain["values"][: len(terms)] - terms @ chain["effects"]
    centres = random.choice(points, COMPONENTS)
    nearest = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
    chain["component"][: len(terms)], chain["freedom"][:] = nearest, FIRST_FREEDOM
    for name in ("means", "precisions"):
        chain[name][:] = chain[name][:, :1]


def _restart_places(rows: DenseRows, order: Integers, n_draws: int) -> Integers:
    """Return where the intervals are in a chain whose rows have this order, if they are few."""
    i, j = np.nonzero(rows.intervals())
    if n_draws * len(i) > MOST_RESTARTS:
        return np.empty(0, np.intp)
    places: Integers = np.argsort(order)[i] * rows.lo.shape[1] + j
    return places


def _keep(run: MixtureRun, step: int, places: Integers) -> None:
    """Keep a draw of each chain, if this is one of the evenly spaced sweeps up to the end."""
    count = run.draws["means"].shape[1]
    slot, next_slot = ((step + i - run.keep) * count // (run.end - run.keep) for i in (0, 1))
    if 0 <= slot < next_slot <= count:
        for name, draws in run.draws.items():
            draws[:, slot] = [chain[name] for chain in run.chains]
        run.restarts[:, slot] = [chain["values"].take(places) for chain in run.chains]


def _witnesses(choices: ImputerChoices) -> int:
    return MEASURED_CELLS if choices.mixture_outliers else NO_CELLS


def _pooled(kept: dict[str, Floats], choices: ImputerChoices) -> Mixtures:
    parameters = {name: np.concatenate(draws) for name, draws in kept.items()}
    return Mixtures(parameters, _witnesses(choices))


def _residual_variances(chain: MixtureChain, n_rows: int) -> Floats:
    shares = np.bincount(chain["component"][:n_rows], minlength=COMPONENTS) / n_rows
    variances: Floats = 1 / chain["precisions"][diagonal(len(chain["means"]))] @ shares
    return variances


def _mixing(
    kept: dict[str, Floats], rows: DenseRows, choices: ImputerChoices, seed: int, threads: int
) -> Convergence:
    """Judge the kept draws by the values that they impute, which no order of components affects.

    Those are the values of the first rows' hidden cells or, where these are few, of some more. A
    column that nothing pins down is left out: its draws are those of the prior. A discrete
    value is judged by its level, since little pins down the latent value behind that.
    """
    shown = np.count_nonzero(rows.two_sided(), axis=0) > 0
    shown |= not shown.any()
    random, rows = np.random.default_rng(seed), rows[np.arange(min(len(rows), MONITORED_ROWS))]
    transform = choices.transform
    is_judged = (rows.lo < rows.hi) & shown & ~(rows.known() & transform.discrete[:-1])
    if is_judged.sum() < len(rows):
        more = np.arange(len(rows)), random.choice(np.flatnonzero(shown), len(rows))
        rows.lo[more], rows.hi[more], is_judged[more] = -np.inf, np.inf, True
    hidden = rows.select(rows.lo < rows.hi)
    chosen = random.permutation(np.flatnonzero(is_judged[hidden.rows, hidden.cols]))[:MONITORED]
    # R-hat is noisy on short traces, so there each draw imputes more than once.
    chains, count = kept["means"].shape[:2]
    repeats = -(-JUDGED_DRAWS // count) if count >= FEWEST_KEPT else 1
    slots = np.arange(chains * count).repeat(repeats)
    tails = choices.tails
    normals = _pooled(kept, choices).normals(rows, seed, threads, slots.tolist())
    cells = hidden[chosen.repeat(len(slots))]
    centres, spreads = (each[chosen].ravel() for each in normals)
    values = cells.draw(centres, spreads, random)
    stretches = tails.stretches(len(slots), seed)[hidden.cols[chosen]].ravel()
    values = tails.stretch(cells, values, stretches)
    if transform.levels:  # Ties are broken at random.
        numbers = (values > transform.levels.cuts[:, cells.cols]).sum(axis=0)
        values = np.where(
            transform.discrete[cells.cols], numbers + random.random(len(cells)), values
        )
    traces = values.reshape(len(chosen), chains, -1)
    return check_mixing(traces.transpose(1, 2, 0), choices.mixed_share)


def sample_mixtures(
    rows: DenseRows, problem: Problem, choices: ImputerChoices, seeds: list[int]
) -> tuple[Mixtures, Floats, Sampled]:
    """Run a chain for each seed, and return the draws, their restarts and what the run showed.

    The outliers are all the cells that most chains set aside. Every process has all the rows, and
    runs some of the chains.
    """
    (n, m), group, threads = rows.lo.shape, communicator.current(), problem.threads
    design, tails, plan = choices.design, choices.tails, choices.schedule
    per_process = -(-len(seeds) // group.size)
    own = seeds[group.rank * per_process :][:per_process]
    order = np.random.default_rng(seeds[0]).permutation(n)
    count = min(max(-(-choices.mixture_draws // len(seeds)), JUDGED_DRAWS), plan.end - plan.keep)
    places = _restart_places(rows, order, len(seeds) * count)
    rows, groups = rows[order], design.groups
    rounding = np.where(tails.fully_censored[:-1], FULLY_CENSORED_VARIANCE, _rounding(rows))
    chains, parameters = [_start(rows, design) for _ in own], shapes(m, design.size).items()
    room: dict[str, Floats] = {
        name: np.zeros((len(own), count, *size)) for name, size in parameters
    }
    restarts = np.zeros((len(own), count, len(places)), np.float32)
    run = MixtureRun(chains=chains, draws=room, restarts=restarts, keep=plan.keep, end=plan.end)

    def kept() -> dict[str, Floats]:
        return {name: group.concatenate(draws) for name, draws in run.draws.items()}

    mixing, single, witnesses = None, n < FEWEST_TO_SPLIT, _witnesses(choices)
    sample = rows[: plan.sampled]
    for step in iterate("sampling", run, plan.longest, verbose=problem.verbose):
        size = len(used := sample if step < plan.grow else rows)
        for chain, seed in zip(run.chains, own, strict=True):
            if step == plan.split and not single:
                _split(chain, used.terms, np.random.default_rng(seed))
            elif step == plan.grow > 0:
                draw = Mixtures({name: chain[name][None] for name in run.draws}, witnesses)
                new = rows[plan.sampled :]
                drawn = draw.draw(new, seed, threads, JOINING_STEPS)[0]
                chain["values"][plan.sampled :][new.lo < new.hi] = drawn[:, 0]
        views = [chain | {name: chain[name][:size] for name in _BY_ROW} for chain in run.chains]
        warming = single or step <= plan.split
        if own:
            _core.sweep_mixture(
                *used.arrays, witnesses, groups, rounding, views, own, step, warming, threads
            )
            run.losses.append(float(_residual_variances(run.chains[0], size).mean()))
            _keep(run, step, places)
        if step + 1 == run.end:
            mixing = _mixing(kept(), rows, choices, seeds[0], threads)
            run.converged = mixing.ok
            run.keep, run.end = run.end, 2 * run.end - plan.grow

    suspects = np.empty((n, m), bool)
    votes = sum((chain["outlier"] for chain in run.chains), np.zeros((n, m), np.int16))
    suspects[order] = 2 * group.sum(votes) > len(seeds)
    variances = np.reshape([_residual_variances(chain, n) for chain in run.chains], (-1, m))
    noise = np.append(np.sqrt(group.concatenate(variances).mean(axis=0)), 1)
    mixing = mixing or _mixing(kept(), rows, choices, seeds[0], threads)
    shown = Sampled(np.array(group.broadcast(run.losses)), mixing, np.argwhere(suspects), noise)
    return _pooled(kept(), choices), np.concatenate(group.concatenate(run.restarts)), shown

"""Stage 3 of `BayesianMF`: a pilot run or an earlier fit, then the run whose draws are kept."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ivmf._typing import Floats
from ivmf.completion.choices.pilot_plan import MatrixChoices, at_rank
from ivmf.completion.choices.transform import Transform
from ivmf.completion.choices.warm_start import carry_over, have_like_scales
from ivmf.completion.data.dataset import Problem
from ivmf.completion.factor_model import FactorModel
from ivmf.completion.factor_model.calibration import (
    Calibration,
    HeldOut,
    calibrate,
    calibrate_steps,
)
from ivmf.completion.factor_model.draws import FactorDraws
from ivmf.completion.factor_model.feature_prior import FeaturePrior
from ivmf.completion.factor_model.gibbs import Chain, Sampler
from ivmf.completion.factor_model.pilot import run_pilot
from ivmf.completion.posterior import Sampled

# A fit that goes on from another takes this share of its sweeps. One chain so short would stay near
# its start, so they are shared among chains that start from draws far apart.
CONTINUED_SHARE, FEWEST_CHAINS, MOST_CHAINS = 1 / 7, 2, 16
# Each has at least so many sweeps, of which the first few absorb the new cells.
CONTINUED_SWEEPS, ABSORBING = 10, 2


@dataclass(frozen=True)
class Settled:
    """What the last whole fit found, beside its rank, and how many sweeps that took."""

    noise_levels: tuple[bool, bool]
    sweeps: int


class Earlier(NamedTuple):
    """A fit to some of the cells."""

    draws: FactorDraws
    transform: Transform
    calibration: Calibration | None
    settled: Settled


class SampledMatrix(NamedTuple):
    """The draws and all else that a fit found, with the `choices` as they were settled."""

    draws: FactorDraws
    run: Sampled
    choices: MatrixChoices
    feature_priors: list[FeaturePrior | None]
    calibration: Calibration | None
    settled: Settled
    is_capped: bool  # Whether the rank might have grown further, but for its budget.


def sample_matrix(problem: Problem, choices: MatrixChoices) -> SampledMatrix:
    """Settle the choices that are left, and sample."""
    model, starts, held_out = FactorModel(problem, choices), [], None
    sweeps, is_capped = 0, False
    if choices.pilot:
        choices, chain, held_out, sweeps, is_capped = run_pilot(model, choices, choices.pilot)
        starts = [chain]
    calibration, choices.reasons["calibration"] = _calibration(held_out, choices)
    draws, run, feature_priors = model.sample(choices, [problem.seed], starts)
    settled = Settled(choices.noise_levels, sweeps + len(run.losses))
    return SampledMatrix(draws, run, choices, feature_priors, calibration, settled, is_capped)


def _calibration(held: HeldOut | None, choices: MatrixChoices) -> tuple[Calibration | None, str]:
    if choices.scale:
        return calibrate_steps(held, choices.scale)
    if held:
        return calibrate(held, bool(choices.transform.log.all()))
    return None, "none, as the columns are unlike quantities, or the cells or sweeps are few"


def continue_matrix(
    problem: Problem, choices: MatrixChoices, earlier: Earlier
) -> SampledMatrix | None:
    """Go on from the draws of an earlier fit, or return None if its choices no longer suit."""
    rank, calibration = earlier.draws.cols.shape[2] - 2, earlier.calibration
    ladder = choices.pilot and choices.pilot.ladder
    counts = ladder.draws if ladder else {choices.rank: choices.draws_per_chain}
    steps = calibration.steps if calibration and calibration.is_discrete else np.empty(0)
    is_alike = np.array_equal(steps, choices.scale.steps if choices.scale else [])
    if (
        rank not in counts
        or not is_alike
        or choices.curve  # New cells fill blanks, or add a great many.
        or not have_like_scales(earlier.transform, choices.transform)
    ):
        return None
    n_chains = int(
        np.clip(
            CONTINUED_SHARE * earlier.settled.sweeps // CONTINUED_SWEEPS, FEWEST_CHAINS, MOST_CHAINS
        )
    )
    length = max(int(CONTINUED_SHARE * earlier.settled.sweeps / n_chains), CONTINUED_SWEEPS)
    choices = replace(
        at_rank(choices, problem.cells, rank, max(counts[rank] // n_chains, 1)),
        noise_levels=earlier.settled.noise_levels,
        run_lengths=[length],
        burn_in=ABSORBING,
    )
    choices.reasons["sweeps"] = f"{length} in each of {n_chains} chains, from earlier draws"
    model = FactorModel(problem, choices)
    random = np.random.default_rng([problem.seed, problem.cells.size])
    seeds = random.integers(2**63, size=n_chains).tolist()
    sampler = Sampler(model.problem, choices, model.priors, None)
    slots = (np.arange(1, n_chains + 1) * earlier.draws.n_draws - 1) // n_chains
    starts = [
        _chain_at(slot, earlier, sampler.start(seed), choices)
        for slot, seed in zip(slots.tolist(), seeds, strict=True)
    ]
    draws, run, feature_priors = model.sample(choices, seeds, starts)
    return SampledMatrix(draws, run, choices, feature_priors, calibration, earlier.settled, False)


def _chain_at(slot: int, earlier: Earlier, fresh: Chain, choices: MatrixChoices) -> Chain:
    """Give a chain the lines of an earlier draw. Its first sweep draws the priors from those."""
    last = [each[:, slot].astype(float) for each in (earlier.draws.rows, earlier.draws.cols)]
    n, m = map(len, fresh.factors)
    factors = carry_over(
        last[0][:, :-1], last[1][:, :-1], (n, m), earlier.transform, choices.transform
    )
    rows, cols = (_padded(each[:, -1] ** -2, size) for each, size in zip(last, (n, m), strict=True))
    level = float(cols.mean())
    return replace(
        fresh, factors=list(factors), weights=[rows, cols / level], noise_precision=level
    )


def _padded(weights: Floats, size: int) -> Floats:
    return np.pad(weights[:-1], (0, size + 1 - len(weights)), "median")

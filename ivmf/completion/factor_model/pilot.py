"""The pilot run of `BayesianMF`: a chain that leaves cells out, and is judged by them.

It settles the rank and the levels of noise, and then predicts held-out cells for the calibration.
The run whose draws are kept goes on from where it ends, so it also serves as the burn-in.
"""

import math
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ivmf import _core
from ivmf._runtime import communicator
from ivmf._runtime.iteration import State, iterate, tell
from ivmf._typing import Floats
from ivmf.completion.choices.pilot_plan import MatrixChoices, PilotPlan, at_rank
from ivmf.completion.choices.rank import Ladder
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Problem
from ivmf.completion.factor_model import FactorModel
from ivmf.completion.factor_model.calibration import HeldOut
from ivmf.completion.factor_model.gibbs import WARM_UP, Chain, Sampler
from ivmf.completion.least_squares import product

# A chain forgets other cells or settings in so many sweeps, and is then watched for so many.
FORGETTING, WATCHED = 10, 20
# A change is kept if it lowers the squared error by this share, and by its standard error.
LEAST_GAIN = 0.01
# `_weakest_component` is about 1 if it is idle. Over the first figure the rank may grow. Over the
# second it does, as a few held-out cells with heavy tails can miss a real gain.
IN_USE, CLEARLY_IN_USE = 1.25, 3.0
# An error counts as at most this many standard deviations of the data, so no outlier decides.
LARGEST_ERROR = 5.0
# The levels of noise start this uneven. From even ones, their shape can take 100 sweeps to move.
FIRST_SHAPE = 10.0


class Piloted(NamedTuple):
    """The `choices` as held-out cells settled them, and a chain that has converged under them."""

    choices: MatrixChoices
    chain: Chain
    held_out: HeldOut | None
    sweeps: int
    is_capped: bool  # Whether the rank might have grown further, but for its budget.


@dataclass(kw_only=True)
class Trial(State):
    """A chain, and its sums over the watched sweeps for each held-out cell."""

    chain: dict[str, Any]
    halves: Floats  # The mean value in each half of those sweeps.
    squares: Floats  # The mean square of a new measurement.
    seed: int

    def extend(self, saved: dict[str, Any]) -> None:
        """A trial does not depend on `max_iter`, although a shorter fit may not have made it."""
        if saved.get("seed") == self.seed:
            vars(self).update(saved)

    def moments(self) -> tuple[Floats, Floats]:
        """Return each cell's mean, and the variance of a new measurement about that.

        So few sweeps miss the mean's sampling variance, and their mean adds it once more.
        """
        means, sampling = self.halves.mean(axis=0), self.halves.var(axis=0)
        return means, self.squares - means**2 + 2 * sampling

    def errors(self, held: Cells) -> Floats:
        """Return each cell's squared error. The halves' product leaves out the sampling error."""
        first, second = held.distances(self.halves).clip(-LARGEST_ERROR, LARGEST_ERROR)
        errors: Floats = first * second
        return errors


class _Pilot:
    """Runs trials one after another."""

    def __init__(self, model: FactorModel, n_folds: int) -> None:
        self.problem, self.priors, self.n_folds = model.problem, model.priors, n_folds
        self.seeds, self.sweeps = np.random.default_rng([self.problem.seed, n_folds]), 0
        self.folds, self.blanks = self.folds_of(self.problem.cells), model.blanks
        self.stage = ""

    def folds_of(self, cells: Cells) -> Any:
        return _core.assign_folds(cells.rows, cells.cols, self.n_folds, self.problem.seed)

    def run(
        self, name: str, choices: MatrixChoices, last: Trial | None, fold: int, held: Cells
    ) -> Trial:
        """Go on from the `last` trial without the cells of a fold, and predict those `held`."""
        problem, seed = self.problem, int(self.seeds.integers(2**63))
        rest = replace(problem, cells=problem.cells[np.flatnonzero(self.folds != fold)])
        sampler = Sampler(rest, choices, self.priors, self.blanks)
        if last is None:
            chain = replace(sampler.start(seed), weight_shapes=[FIRST_SHAPE] * 2)
        else:
            chain = sampler.start_from(Chain(**deepcopy(last.chain)), seed)
        is_formed = last is not None and last.chain["factors"][0].shape == chain.factors[0].shape
        # New components need broad priors, and the priors then need as long to settle.
        first, unwatched = (WARM_UP, FORGETTING) if is_formed else (0, 2 * WARM_UP)
        sums = np.zeros((3, len(held)))
        trial = Trial(chain=vars(chain), halves=sums[:2], squares=sums[2], seed=seed)
        held = problem.partition.local(held)
        if problem.verbose and name != self.stage:
            tell(name)
        self.stage = name
        for step in iterate(name, trial, unwatched + WATCHED):
            chain = Chain(**trial.chain)
            trial.losses.append(sampler.sweep(chain, first + step))
            trial.chain = vars(chain)
            if step >= unwatched:
                p, q = chain.factors
                values = product(p, q, held.rows, held.cols, problem.threads)
                weights = chain.weights[0][held.rows] * chain.weights[1][held.cols]
                trial.halves[2 * (step - unwatched) // WATCHED] += values * (2 / WATCHED)
                trial.squares += (values**2 + 1 / (chain.noise_precision * weights)) / WATCHED
        self.sweeps += trial.iteration
        return trial


def _gain(before: Trial, after: Trial, held: Cells) -> float:
    """Return the share by which the squared error fell, or 0 if it did not clearly fall."""
    errors = before.errors(held)
    falls = errors - after.errors(held)
    sums = np.array([np.abs(errors).sum(), falls.sum(), falls @ falls])
    total, fall, squares = communicator.current().sum(sums)
    return float(fall / total) if fall > max(LEAST_GAIN * total, np.sqrt(squares)) else 0.0


def _weakest_component(trial: Trial, problem: Problem) -> float:
    """Return its variance, times the cells of a line, over the variance of the noise."""
    chain, covariances = Chain(**trial.chain), []
    for axis, factor in enumerate(chain.factors):
        counts, lines = problem.cells.count(axis)[problem.partition.span(axis)], factor[:, :-1]
        squares = problem.partition.over_lines(axis).sum((lines.T * counts) @ lines)
        covariances.append(squares / problem.cells.size)
    weakest = np.linalg.eigvals(covariances[0] @ covariances[1]).real.min()
    in_a_line = problem.cells.size / math.sqrt(math.prod(problem.cells.occupied()))
    return float(weakest * in_a_line / max(trial.losses[-1], np.finfo(float).eps))


def _grow(
    pilot: _Pilot, best: Trial, choices: MatrixChoices, ladder: Ladder, held: Cells
) -> tuple[Trial, MatrixChoices, str, bool]:
    """Climb the ladder. Return the best trial, its choices, why, and whether the budget binds."""
    higher, budget = iter(list(ladder.draws.items())[1:]), f"the budget is {ladder.budget}"
    while (weakest := _weakest_component(best, pilot.problem)) > IN_USE:
        if (rung := next(higher, None)) is None:
            within = f"the budget of {ladder.budget}" if ladder.binds else "the number of cells"
            return best, choices, f"{choices.rank}, the most that {within} allows", ladder.binds
        larger = at_rank(choices, pilot.problem.cells, *rung)
        trial = pilot.run(f"trying rank {larger.rank}", larger, best, 0, held)
        if weakest < CLEARLY_IN_USE and not _gain(best, trial, held):
            why = f"{choices.rank}, as {larger.rank} did no better on held-out cells; {budget}"
            return best, choices, why, False
        best, choices = trial, larger
    return best, choices, f"{choices.rank}, as some components are idle; {budget}", False


def run_pilot(model: FactorModel, choices: MatrixChoices, plan: PilotPlan) -> Piloted:
    """Follow the plan."""
    pilot, why = _Pilot(model, plan.n_folds), dict(choices.reasons)
    held = model.problem.cells[pilot.folds == 0]
    best = pilot.run(f"trying rank {choices.rank}", choices, None, 0, held)

    if plan.doubted_noise is not None:
        side = ("row", "column")[plan.doubted_noise]
        even = replace(choices, noise_levels=(side != "row", side != "column"))
        trial = pilot.run(f"trying one level of noise for all {side}s", even, best, 0, held)
        if gain := _gain(best, trial, held):
            best, choices = trial, even
            why["noise"] = f"one level for all {side}s, which cuts the held-out error by {gain:.0%}"

    is_capped = False
    if plan.ladder:
        best, choices, why["rank"], is_capped = _grow(pilot, best, choices, plan.ladder, held)

    folds, parts, last = pilot.folds_of(plan.recorded), [], best
    for fold in range(1, plan.calibrating_folds + 1):
        cells = plan.recorded[folds == fold % plan.n_folds]
        last = pilot.run("calibrating", choices, last, fold % plan.n_folds, cells)
        parts.append(HeldOut.of(cells, *last.moments(), choices.transform))
    held_out = HeldOut(*map(np.concatenate, zip(*parts, strict=True))) if parts else None
    choices = replace(choices, reasons=why)
    return Piloted(choices, Chain(**last.chain), held_out, pilot.sweeps, is_capped)

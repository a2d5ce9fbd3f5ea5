"""The decisions of `BayesianMF`, and those that it leaves to held-out cells.

factor_model/pilot.py settles the latter, as penalised/ does for the other factor models.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ivmf.completion.choices import Choices, Settings
from ivmf.completion.choices.layout import SAMPLE, are_of_one_size, sample_columns
from ivmf.completion.choices.rank import Ladder, choose_ladder, sweeps_within_budget
from ivmf.completion.choices.ratings import RatingScale, find_scale
from ivmf.completion.choices.sampling import (
    RUN_LENGTHS,
    FactorChoices,
    choose_outliers,
    choose_pattern,
    choose_run_lengths,
    decide_for_sampler,
)
from ivmf.completion.choices.tails import choose_tails
from ivmf.completion.choices.transform import logarithms
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Dataset, Problem

# There is no pilot for fewer cells than this, or before a run that is to have fewer sweeps. With
# no rank to choose, it must not double the run.
FEWEST_CELLS, FEWEST_SWEEPS, FEWEST_SWEEPS_TO_CALIBRATE = 2000, 100, 300
# A table with no more rows than this holds a few samples, and is no screen.
FEW_SAMPLES = 20
# A fold is a tenth of the cells, or less if that is more than the calibration needs in all.
FOLDS, MOST_FOLDS, CALIBRATING_CELLS = 10, 250, 50_000
# A chain that has converged takes this many sweeps to absorb some more cells.
SETTLING = 10
# In a matrix of one quantity, an outlier is this many times as far out as all but 1% of the values.
IMPLAUSIBLE = 4.0


@dataclass(frozen=True, kw_only=True)
class PilotPlan:
    """What a pilot run is to find out."""

    n_folds: int
    ladder: Ladder | None  # None if the rank is given.
    doubted_noise: int | None  # The axis whose lines may be better off with one level of noise.
    calibrating_folds: int
    recorded: Cells  # This process's cells, in the data's units.


@dataclass(frozen=True, kw_only=True)
class MatrixChoices(FactorChoices):
    """How `BayesianMF` samples."""

    pilot: PilotPlan | None
    scale: RatingScale | None


def decide_factor_model(
    data: Dataset,
    settings: Settings,
    *,
    n_components: int | None,
    pattern: bool | Literal["auto"],
    max_iter: int | None,
    megabytes: float | None,
) -> tuple[Problem, MatrixChoices]:
    """Make the decisions of `BayesianMF`."""
    problem, common = decide_for_sampler(data, settings, n_components)
    cells, layout, why = problem.cells, common.layout, common.reasons
    # Under a curve, held-out cells are no fair sample, and it accounts for the pattern itself.
    is_one_quantity = not common.curve and _is_one_quantity(data.cells, common)
    pattern = False if common.curve and pattern == "auto" else pattern
    tails, why["tails"] = choose_tails(cells, common.transform, layout, common.curve)
    outliers, why["outliers"] = choose_outliers(cells, settings.outliers)
    plausible = 0.0
    if outliers and is_one_quantity and not layout.is_narrow:
        plausible, why["outliers"] = choose_plausible(data.cells, common)
    scores, why["pattern"] = choose_pattern(problem, pattern, layout.is_narrow)
    lengths, why["sweeps"] = choose_run_lengths(max_iter, RUN_LENGTHS, cells.size)
    terms = sum(each.terms.shape[1] for each in data.features if each)
    ladder = choose_ladder(
        cells, common.rank, lengths[0], terms=terms, megabytes=megabytes, is_narrow=layout.is_narrow
    )
    grows = n_components is None and common.rank < min(cells.occupied())

    pilot, burn_in = None, None
    fewest = FEWEST_SWEEPS if grows else FEWEST_SWEEPS_TO_CALIBRATE
    if cells.size >= FEWEST_CELLS and lengths[0] >= fewest and (grows or is_one_quantity):
        n_folds = int(np.clip(cells.size // CALIBRATING_CELLS, FOLDS, MOST_FOLDS))
        needed = int(np.clip(round(CALIBRATING_CELLS * n_folds / cells.size), 1, n_folds))
        # An active compound looks noisy, and a level of its own would discount its hits.
        shorter_lines = int(np.argmax(cells.occupied()))
        pilot = PilotPlan(
            n_folds=n_folds,
            ladder=ladder if grows else None,
            doubted_noise=shorter_lines if is_one_quantity and not layout.is_ratings else None,
            calibrating_folds=needed * is_one_quantity,
            recorded=data.cells,
        )
        if max_iter is None:  # The pilot is the burn-in.
            burn_in, first = SETTLING, lengths[0] * 2 // 3 + SETTLING
            lengths = [first * each // lengths[0] for each in lengths]
            why["sweeps"] = (
                f"{first} after the pilot, and up to {lengths[-1]} until they have mixed"
            )
    return problem, MatrixChoices(
        **vars(common),
        tails=tails,
        outliers=outliers,
        plausible=plausible,
        pattern=scores,
        run_lengths=lengths,
        mixed_share=0.9,
        burn_in=burn_in,
        draws_per_chain=ladder.draws[common.rank],
        pilot=pilot,
        scale=find_scale(data.cells) if layout.is_ratings and is_one_quantity else None,
    )


def at_rank(choices: MatrixChoices, cells: Cells, rank: int, draws: int) -> MatrixChoices:
    """Return the choices at a higher rank, where a longer run may be past the budget."""
    first, *longer = choices.run_lengths
    lengths = [first, *(each for each in longer if each <= sweeps_within_budget(cells, rank))]
    return replace(choices, rank=rank, draws_per_chain=draws, run_lengths=lengths)


def _is_one_quantity(recorded: Cells, choices: Choices) -> bool:
    """Say whether one threshold means the same in every column, as in ratings or an assay."""
    transform, log = choices.transform, choices.transform.log
    if (transform.logit | transform.stepped).any():
        return False
    if choices.layout.is_table and recorded.occupied()[0] <= FEW_SAMPLES:
        return False
    return log.all() == log.any() and (not choices.layout.is_table or are_of_one_size(recorded))


def choose_plausible(recorded: Cells, choices: Choices) -> tuple[float, str]:
    """Return the size under which no standardised value is an outlier, and the reason.

    A potent hit is as far from its prediction as a mistake is, but it lies on the assay's scale.
    """
    transform = choices.transform
    scaled = logarithms(recorded[recorded.exact()], transform.log)
    values = sample_columns(scaled, 20 * SAMPLE, of=np.full(scaled.shape[1], scaled.size)).lo
    if not len(values := values[np.isfinite(values)]):
        return 0.0, "not sought, as no cell is measured"
    centre = np.median(values)
    reach = IMPLAUSIBLE * np.quantile(np.abs(values - centre), 0.99)
    size = transform.standardize_scaled(scaled[np.abs(scaled.lo - centre) <= reach]).largest()
    return 1.001 * size, "sought only among values far off the scale of the rest"

"""The decisions of the Bayesian models: what to sample, for how long, and which draws to keep."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from ivmf import _core
from ivmf._runtime.memory import require_memory
from ivmf._typing import Floats, Mask
from ivmf.completion.choices import DEFAULT_RANK, Choices, Settings, decide
from ivmf.completion.choices.blanks import choose_faint_columns, decide_with_curve
from ivmf.completion.choices.layout import Layout, inliers
from ivmf.completion.choices.rank import ENOUGH_DRAWS, MEGABYTES, TABLE_MEGABYTES, draws_within
from ivmf.completion.choices.standardisation import by_column, pooled
from ivmf.completion.choices.sums import choose_sums
from ivmf.completion.choices.tails import Tails, choose_pulls, choose_tails
from ivmf.completion.choices.transform import Transform
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.covariates import Design
from ivmf.completion.data.dataset import Dataset, Problem
from ivmf.completion.data.distributed import whole_frame
from ivmf.completion.data.evidence import Interpretation
from ivmf.completion.data.pattern import Pattern, Scores

# A matrix with fewer known cells than this share holds ratings or the like, and no outlier.
LEAST_DENSITY_FOR_OUTLIERS = 0.1

# With this many vectors of the pattern for each cell of a mean line, they cost a fixed share of a
# sweep. They are far fewer than the lines, so that they summarise the pattern and do not copy it.
BASE_VECTORS, VECTORS_PER_CELL, MOST_VECTORS, LINES_PER_VECTOR = 16, 1.2, 128, 4
# "auto" leaves out the pattern of a fuller matrix than this, and one whose largest eigenvalue is
# not this many times what cells missing at random would give.
MOST_PATTERN_DENSITY, LEAST_STRUCTURE = 0.5, 1.3

# Without `max_iter`, a run grows through these lengths until it has mixed. It does not start one
# that would visit more than MOST_VISITS cells.
RUN_LENGTHS, MOST_VISITS = (600, 1800, 5400, 16200), 5e8
# The imputer's chains are pooled. Only a table of over LARGE cells, or a small share of the draws,
# may stop at the first of these.
POOLED_RUN_LENGTHS, LARGE = (100, 300, 900, 2700), 200_000

# With this many rows for each column, the mixture and the factor model have equal weights.
# The first few columns do not count: factors could not describe so few more simply.
EVEN_ROWS, FREE_COLUMNS = 1.5, 3
MOST_MIXTURE_COLUMNS = 150
# The imputer has a factor for this many cells of a row, up to a limit.
CELLS_PER_FACTOR, MOST_IMPUTER_RANK = 13, 16
BYTES_PER_DENSE_CELL = 200
# The imputer's draws times its cells, with a mixture and without, and the draws' range.
DRAWN_CELLS, FACTOR_DRAWN_CELLS, POOLED_DRAWS = 1.2e6, 5e7, (32, 160)
# A mixture chain's sweeps cost about this many cell visits, where a row counts as ROW_COST cells.
VISITS, ROW_COST, FEWEST_SWEEPS, MOST_SWEEPS, FEWEST_KEPT = 6e5, 3, 64, 160, 16
# A long table is burnt in on a sample of its rows.
SAMPLED_ROWS, ROWS_PER_COLUMN = 1000, 30


class Schedule(NamedTuple):
    """The sweeps at which a mixture chain is split, takes all rows, keeps draws, and may end."""

    split: int
    grow: int
    keep: int
    end: int
    longest: int  # A run that has not mixed at its end is doubled, up to this.
    sampled: int  # How many rows it uses until it grows.


@dataclass(frozen=True, kw_only=True)
class FactorChoices(Choices):
    """How to sample the factor model."""

    tails: Tails
    outliers: bool  # Whether a measured cell may be one.
    pattern: Scores  # They inform the priors of the rows, or the columns.
    run_lengths: list[int]
    mixed_share: float  # Of the predictions, which must have mixed for a run to end.
    draws_per_chain: int
    burn_in: int | None = None  # Of the first length, if the chain starts converged. Else a third.
    noise_levels: tuple[bool, bool] = (True, True)  # Whether rows, and columns, differ in noise.
    plausible: float = 0.0  # No standardised value of a lesser size is an outlier.


@dataclass(frozen=True, kw_only=True)
class ImputerChoices(FactorChoices):
    """How to sample the imputer's models, whose weights are their shares of the kept draws."""

    design: Design
    mixture_outliers: bool
    mixture_weight: float
    mixture_draws: int
    factor_chains: int
    factor_draws: int
    schedule: Schedule
    pulls: Floats


def decide_imputer(
    data: Dataset, settings: Settings, *, n_chains: int, max_iter: int | None
) -> tuple[Problem, ImputerChoices]:
    """Make the decisions of `BayesianImputer`."""
    n, m = data.cells.shape
    require_memory(
        BYTES_PER_DENSE_CELL * n * m,
        f"imputing a dense {n:,} x {m:,} table",
        "use {}, which needs memory for the known cells only",
        {"model": "BayesianMF"},
    )
    settings = replace(settings, grades=True, interpretation=Interpretation(merges_repeats=True))
    problem, common = decide_for_sampler(data, settings, None)
    problem = replace(problem, covariates=whole_frame(data.covariates))
    cells, why, design = problem.cells, common.reasons, Design.of(problem.covariates)
    tails, why["tails"] = choose_tails(cells, common.transform, common.layout, common.curve)
    censored = tails.are_censored(cells)
    weight, why["models"] = choose_mixture_weight(cells, censored)
    if common.curve:
        weight, why["models"] = 0.0, "the factor model alone, which has the detection curve"
    total, why["draws"] = choose_pooled_draws(cells.shape, weight)
    schedule, why["the mixture's sweeps"] = choose_schedule(cells, censored, max_iter, weight)
    pulls, why["estimates beyond a limit"] = choose_pulls(cells, tails, weight > 0)

    rank, why["rank"] = choose_imputer_rank(cells)
    outliers, why["outliers"] = choose_outliers(cells, settings.outliers)
    factor_chains = math.ceil(n_chains * (1 - weight))
    # Pooled chains gain less than one does from a longer run, so their visits count threefold.
    lengths, why["the factors' sweeps"] = choose_run_lengths(
        max_iter,
        POOLED_RUN_LENGTHS[cells.size <= LARGE and weight < 0.75 :],
        3 * n_chains * cells.size,
    )
    room = draws_within(MEGABYTES / n_chains, sum(cells.shape), rank + design.size)
    return problem, ImputerChoices(
        **vars(replace(common, rank=rank)),
        tails=tails,
        outliers=outliers,
        pattern=Scores(),
        run_lengths=lengths,
        # Chains always disagree on the components of some rows, and pooling them is the remedy.
        mixed_share=2 / 3 if weight else 0.9,
        draws_per_chain=min(ENOUGH_DRAWS, room),
        design=design,
        mixture_outliers=settings.outliers,
        mixture_weight=weight,
        mixture_draws=round(total * weight),
        factor_chains=factor_chains,
        factor_draws=round(total * (1 - weight)),
        schedule=schedule,
        pulls=pulls,
    )


def decide_for_sampler(
    data: Dataset, settings: Settings, rank: int | None
) -> tuple[Problem, Choices]:
    """Make the shared decisions, with those about columns that only a sampler can act on."""
    settings = replace(settings, latent=True)
    problem, common = decide(data, settings, rank, _standardise)
    if not common.layout.is_table:
        return problem, common
    faint, log, common.reasons["blanks"] = choose_faint_columns(data, settings, common.transform)
    if faint.any():
        del problem  # to make room for the next
        return decide_with_curve(data, settings, common, faint, log, _standardise)
    sums, common.reasons["constant sums"] = choose_sums(data.cells, common.transform)
    return problem, replace(common, sums=sums)


def _standardise(cells: Cells, log: Mask, layout: Layout) -> tuple[Transform, str]:
    cells = cells[inliers(cells)] if layout.is_table else cells
    if layout.is_narrow:
        return by_column(cells, log), "by column, as the columns are few"
    return pooled(cells, log), "pooled, except for columns that clearly differ"


def choose_outliers(cells: Cells, allowed: bool) -> tuple[bool, str]:
    """Say whether the factor model may set measured cells aside, and why."""
    if not allowed:
        return False, "not sought, as outliers=False"
    if cells.size >= LEAST_DENSITY_FOR_OUTLIERS * math.prod(cells.shape):
        return True, "sought, as enough cells are known to show them"
    return False, "not sought in so sparse a matrix"


def choose_pattern(
    problem: Problem, use: bool | Literal["auto"], is_narrow: bool
) -> tuple[Scores, str]:
    """Return the scores of the pattern that inform the rows' and the columns' priors, and why."""
    occupied = problem.cells.occupied()
    wanted = BASE_VECTORS + VECTORS_PER_CELL * problem.cells.size / sum(occupied)
    count = int(min(wanted, MOST_VECTORS, min(occupied) // LINES_PER_VECTOR))
    if use != "auto":
        scores = Pattern(problem).scores(count) if count * use else Scores()
        return scores, f"{count * use} vectors, as pattern={use}"
    if is_narrow or not count:
        return Scores(), "not used in a narrow table or a tiny matrix"
    if (pattern := Pattern(problem)).density > MOST_PATTERN_DENSITY:
        return Scores(), "not used, as most cells are known"
    strengths = [pattern.strength(axis, count) for axis in (0, 1)]
    by_row, by_col = (count * (each >= LEAST_STRUCTURE) for each in strengths)
    if not (by_row or by_col):
        return Scores(), "not used, as the cells look missing at random"
    why = "as it is {:.1f} and {:.1f} times as strong as chance would make it".format(*strengths)
    scores = pattern.scores(count, (by_row > 0, by_col > 0))
    return scores, f"{by_row} vectors for the rows and {by_col} for the columns, {why}"


def choose_run_lengths(
    max_iter: int | None, lengths: tuple[int, ...], visits: int
) -> tuple[list[int], str]:
    """Return the lengths that a run may grow through, if a sweep visits this many cells."""
    if max_iter:
        return [max_iter], f"{max_iter}, as given"
    affordable = [lengths[0], *(each for each in lengths[1:] if each * visits <= MOST_VISITS)]
    return affordable, f"{lengths[0]}, and up to {affordable[-1]} until the chains have mixed"


def choose_mixture_weight(cells: Cells, censored: Mask) -> tuple[float, str]:
    """Return the mixture's weight, in quarters, from the rows that two columns typically share.

    Beyond a limit the two models err in different ways, so there the weight is nearly rounded down.
    That keeps some factor draws in all but a long table.
    """
    m = cells.shape[1]
    shared = float(((cells.count(0, ~censored) / m) ** 2).sum())
    weight = 0.0
    if m <= MOST_MIXTURE_COLUMNS and shared >= m + 2:  # Fewer rows show no covariance.
        has_limits = 20 * cells.count(1, censored).sum() > cells.size
        share = shared / (shared + EVEN_ROWS * max(m - FREE_COLUMNS, 0))
        weight = math.floor(4 * share + (0.1 if has_limits else 0.5)) / 4
    models = {0.0: "a factor model", 1.0: "a mixture of multivariate t distributions"}
    both = f"{weight:.0%} of the draws from {models[1]} and the rest from {models[0]}"
    why = f"as about {shared:.0f} rows have any two of the {m} columns measured"
    return weight, f"{models.get(weight, both)}, {why}"


def choose_pooled_draws(shape: tuple[int, int], weight: float) -> tuple[int, str]:
    """Return how many draws the imputer keeps. Predictions take every row through each."""
    n, m = shape
    most = FACTOR_DRAWN_CELLS / (n * m)
    if weight:
        bytes_each = 4 * _core.mixture_components * m * m * weight
        most = min(DRAWN_CELLS / (n * m), 1e6 * TABLE_MEGABYTES / bytes_each)
    count = int(np.clip(most, *POOLED_DRAWS))
    return count, f"up to {count}, by the table's size"


def choose_schedule(
    cells: Cells, censored: Mask, max_iter: int | None, weight: float
) -> tuple[Schedule, str]:
    """Return the schedule of the mixture's chains, and the reason."""
    n, m = cells.shape
    sampled = max(SAMPLED_ROWS, ROWS_PER_COLUMN * m)
    if max_iter is None and n > 2 * sampled:
        split, grow = FEWEST_SWEEPS // 4, FEWEST_SWEEPS * 3 // 4
        keep = grow + FEWEST_KEPT // 4
        end = keep + FEWEST_KEPT
        reason = f"{end}, the first {grow} on {sampled:,} rows of this long table"
    else:
        # The time that a smaller weight saves is the factor model's. Censored cells mix slowly.
        usual = min(VISITS / (n * (m + ROW_COST)), MOST_SWEEPS)
        affordable = (
            usual * weight**2 * min(1 + 5 * cells.count(1, censored).sum() / cells.size, 2.5)
        )
        end = max_iter or max(int(affordable), FEWEST_SWEEPS)
        split, grow, keep, sampled = max(end // 4, 1), 0, end // 2, n
        reason = f"{end}, as given" if max_iter else f"{end}, by the table's size"
    return Schedule(split, grow, keep, end, max_iter or grow + 8 * (end - grow), sampled), reason


def choose_imputer_rank(cells: Cells) -> tuple[int, str]:
    """Return the rank of the imputer's factor model, and the reason."""
    in_a_row = int(cells.count(0, cells.two_sided()).mean())
    rank = min(max(in_a_row // CELLS_PER_FACTOR, DEFAULT_RANK), MOST_IMPUTER_RANK, *cells.shape)
    return rank, f"up to {rank}, for rows with about {in_a_row} measured cells"

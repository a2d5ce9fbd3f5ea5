"""The decisions of the penalised models: the solver, and the forms that held-out cells judge.

Those cells then settle the form and the penalty's weight, as penalised/ fits each in turn.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from ivmf._typing import Mask
from ivmf.completion.choices import DEFAULT_RANK, Choices, Settings, decide
from ivmf.completion.choices.layout import Layout
from ivmf.completion.choices.standardisation import by_column, uniform, uniform_if_alike
from ivmf.completion.choices.transform import Transform
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Dataset, Problem
from ivmf.completion.data.evidence import Interpretation
from ivmf.completion.least_squares import Form

# A tenth of the cells is held out. Small problems repeat that with up to five different tenths.
FOLDS, MOST_HELD_FOLDS, ENOUGH_HELD_OUT = 10, 5, 1500
# A narrow table's columns share one spread only if that divides the held-out loss by this.
HANDICAP = 2.0
# With fewer cells than this for each row and column, SGD stalls before the factors have formed.
# It takes about so many cells for each parameter to determine them.
SHORT_LINE, DETERMINING_CELLS = 25, 1.5


class Candidate(NamedTuple):
    """A form of model, in some standardisation. Its held-out loss counts `handicap` times."""

    form: Form
    transform: Transform
    handicap: float = 1.0


@dataclass(frozen=True, kw_only=True)
class PenalisedChoices(Choices):
    """What to minimise, and by which solver."""

    solver: str
    candidates: list[Candidate]
    noiseless: list[Candidate]  # Those to try first for a fit through every cell.
    held_folds: int


def decide_penalised(
    data: Dataset,
    settings: Settings,
    *,
    n_components: int | None,
    solver: str,
    biases: bool | Literal["auto"],
    is_plain: bool,
    usual_steps: bool,
    both_ends: bool = False,
) -> tuple[Problem, PenalisedChoices]:
    """Make the decisions of `CMC` or, if `both_ends` of a range are data, of `PMF`.

    A plain objective is given whole, which rules out any choice of scale or of standardisation.
    """
    is_factored = solver in ("als", "sgd")
    # Logs would move the midpoints of ranges.
    if settings.log is None and (is_plain or (both_ends and not data.cells.all_exact())):
        settings = replace(settings, log=np.zeros(data.cols.size, bool))
    if not is_factored:  # The penalty finds the rank.
        n_components = n_components or min(data.cells.shape)
    rule = partial(_standardise, is_plain=is_plain, biases=bool(biases), is_factored=is_factored)
    problem, common = decide(data, settings, n_components, rule)
    if both_ends and not (ends := problem.cells).all_exact():
        # A zero among logs stands at its limit, and a loose range has no ends.
        at_limits = Interpretation(censored="as_exact" if data.cells.all_exact() else "ignore")
        problem = replace(problem, cells=at_limits.apply(ends))

    cells, is_narrow, why = problem.cells, common.layout.is_narrow, common.reasons
    folds = held_folds(cells)
    if solver == "sgd" and usual_steps:
        solver, why["solver"] = choose_solver(cells, common, folds, both_ends)
    candidates = noiseless = [Candidate(Form(common.rank), common.transform)]
    if is_factored and biases:
        is_table = is_narrow and not is_plain
        # Few columns leave the penalty too little to tell the signal's rank by.
        tries_ranks = is_table and n_components is None and common.rank < DEFAULT_RANK
        ranks = [rank for rank in (1, 2, 3) if tries_ranks and rank < common.rank] + [common.rank]
        candidates, noiseless = _with_biases(cells, common.transform, ranks, biases, is_table)
    # In a small matrix, an exact fit is better evidence of no noise than held-out cells can give.
    return problem, PenalisedChoices(
        **vars(common),
        solver=solver,
        candidates=candidates,
        noiseless=noiseless if folds > 1 else [],
        held_folds=folds,
    )


def held_folds(cells: Cells) -> int:
    """Return how many of the folds of these cells are held out in turn."""
    return min(MOST_HELD_FOLDS, 1 + ENOUGH_HELD_OUT * FOLDS // cells.size)


def _standardise(
    cells: Cells, log: Mask, layout: Layout, *, is_plain: bool, biases: bool, is_factored: bool
) -> tuple[Transform, str]:
    if is_plain:
        return uniform(cells, log), "uniform, which leaves the given objective as it is"
    if layout.is_ratings and not log.any():
        return uniform(cells, log), "uniform, as the columns share a rating scale"
    if layout.is_narrow and biases and is_factored:
        return by_column(cells, log), "by column, as the columns are few"
    return uniform_if_alike(cells, log, centred=biases), "uniform, unless columns clearly differ"


def choose_solver(cells: Cells, common: Choices, folds: int, both_ends: bool) -> tuple[str, str]:
    """Return the solver where SGD was asked for and its steps were left open, and the reason."""
    is_narrow, in_a_line = common.layout.is_narrow, cells.size / sum(cells.occupied())
    # Ratings too few to determine the factors gain more from SGD's early stop than from a minimum.
    is_scant = common.layout.is_ratings and in_a_line < DETERMINING_CELLS * common.rank
    if both_ends and cells.all_exact():
        if is_narrow:
            return "als", "ALS, as SGD's noise would not average out over a row's few cells"
        if in_a_line < SHORT_LINE and not is_scant:
            return "als", "ALS, as an epoch of SGD takes too few steps in rows and columns so short"
    if not is_narrow and folds == 1:
        return "annealed_sgd", "annealed SGD, as the noise of long steps averages out in many cells"
    return "sgd", "SGD with shrinking steps, as the cells or columns are too few to anneal"


def _with_biases(
    cells: Cells,
    transform: Transform,
    ranks: list[int],
    biases: bool | Literal["auto"],
    is_table: bool,
) -> tuple[list[Candidate], list[Candidate]]:
    """Return the forms to choose among, and those that might fit every cell exactly."""

    def shared(*, centred: bool) -> Transform:
        new = uniform_if_alike(transform.unstandardize(cells), transform.log[:-1], centred=centred)
        return replace(transform, centre=new.centre, spread=new.spread)

    bare = []
    if biases == "auto":
        uncentred = shared(centred=False) if np.ptp(transform.centre) > 0 else transform
        bare = [Candidate(Form(ranks[0]), uncentred)]
    biased = Candidate(Form(ranks[-1], row_biases=True, col_biases=True), transform)
    if not is_table:
        return [*bare, biased], [*bare, biased][:1]
    # A row's bias adds one amount to each column, which takes logs or a shared spread.
    if not transform.log[-1]:
        biased = Candidate(biased.form, shared(centred=True), HANDICAP)
    by_rank = [Candidate(Form(rank, col_biases=True), transform) for rank in ranks]
    return [*by_rank, biased], [*bare, by_rank[0]]

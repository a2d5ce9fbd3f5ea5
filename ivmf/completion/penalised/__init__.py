"""Stage 3 of `CMC` and `PMF`: minimising a loss plus a weighted penalty.

Held-out cells choose the weight, and choose among the candidates of choices/candidates.py.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ivmf._typing import Floats, Mask
from ivmf.completion.choices.candidates import Candidate, PenalisedChoices
from ivmf.completion.choices.transform import Transform
from ivmf.completion.choices.warm_start import carry_over, have_like_scales
from ivmf.completion.data.dataset import Problem
from ivmf.completion.least_squares import ALS, Form, Solver
from ivmf.completion.penalised.annealed_sgd import AnnealedSGD
from ivmf.completion.penalised.dense import Exact
from ivmf.completion.penalised.double_trace import DoubleTrace, SubgradientDoubleTrace
from ivmf.completion.penalised.factors import Factors
from ivmf.completion.penalised.path import NOISELESS, Descent, Path, Search
from ivmf.completion.penalised.sgd import SGD
from ivmf.completion.penalised.trace import Trace

# After early stopping, all cells are trained on until an epoch gains less than this. A narrow
# table, whose epochs are short and whose rows have few cells, goes on to `tol`.
FINISHING_TOL = 5e-3
# Factors that were converged on most of the cells stop at a gain this many times as large.
FURTHER_SLACK = 10
# A model with no weight folds in a new row under this ridge, which only breaks ties.
VANISHING_WEIGHT = 1e-8

SOLVERS: dict[str, type[Solver]] = {
    "als": ALS,
    "sgd": SGD,
    "annealed_sgd": AnnealedSGD,
    "trace": Trace,
    "double_trace": DoubleTrace,
    "subgradient": SubgradientDoubleTrace,
    "exact": Exact,
}


@dataclass(frozen=True)
class Method:
    """How to minimise. `alpha` is in the data's units, and is chosen if it is None."""

    options: dict[str, Any]  # The solver's own.
    alpha: float | None
    early_stopping: bool
    max_iter: int
    tol: float


class Minimum(NamedTuple):
    """Factors, the `choices` as held-out cells settled them, and figures in the data's units."""

    factors: Factors
    choices: PenalisedChoices
    alpha: float
    alpha_clip: float
    biases: bool
    column_radii: Floats  # Half the upper end's column factor less the lower end's, like `cols`.
    losses: Floats
    converged: bool


class _Outcome(NamedTuple):
    candidate: Candidate
    solver: Solver
    walk: Descent
    converged: bool
    reason: str


class Earlier(NamedTuple):
    """A fit to some of the cells. Its `alpha` is in the data's units."""

    factors: Factors
    transform: Transform
    alpha: float
    col_biases: bool


def minimise(problem: Problem, choices: PenalisedChoices, method: Method) -> Minimum:
    """Fit the best candidate to all cells."""
    return _minimum(problem, choices, method, _fit_best(problem, choices, method))


def minimise_further(
    problem: Problem, choices: PenalisedChoices, method: Method, earlier: Earlier
) -> Minimum | None:
    """Go on from an earlier fit's factors, or return None if its form no longer suits."""
    old = earlier.factors
    form = Form(old.rows.shape[1] - 1, old.row_biases, earlier.col_biases)
    candidate = next((c for c in choices.candidates + choices.noiseless if c.form == form), None)
    if candidate is None or not have_like_scales(earlier.transform, candidate.transform):
        return None
    p, q = carry_over(
        old.rows, old.cols, problem.cells.shape, earlier.transform, candidate.transform
    )
    q[:, -1] *= form.col_biases
    path = _path_of(candidate, problem, choices, method)
    solver = SOLVERS[choices.solver](path.problem, form, None, **method.options)
    if (point := solver.start_at(p, q, path.cells)) is None:
        return None
    alpha = earlier.alpha if method.alpha is None else method.alpha
    alpha /= candidate.transform.typical_spread
    walk = replace(path, tol=FURTHER_SLACK * path.tol).descend(
        "fitting", solver, point, alpha, alpha
    )
    outcome = _Outcome(candidate, solver, walk, walk.converged, "as before")
    return _minimum(problem, choices, method, outcome)


def _minimum(
    problem: Problem, choices: PenalisedChoices, method: Method, outcome: _Outcome
) -> Minimum:
    candidate, solver, walk, converged, reason = outcome
    point = walk.points[0]
    rows, cols = (_whole_factor(problem, *each) for each in enumerate(solver.factors(point)))
    radii = _whole_factor(problem, 1, solver.column_radii(point))
    unit, form = candidate.transform.typical_spread, candidate.form
    alpha = walk.alpha if solver.weighted else 0.0
    alpha_clip = solver.clip_weight(alpha)
    ridge = alpha + alpha_clip if solver.weighted else VANISHING_WEIGHT
    with np.errstate(over="ignore"):  # Without a weight, the objective is a norm and not a square.
        losses = np.array(walk.losses) * unit * (unit if solver.weighted else 1)
    reasons = choices.reasons | {"penalty": f"{alpha * unit:.3g} at {form}, {reason}"}
    return Minimum(
        Factors(rows, cols, ridge, form.row_biases),
        replace(choices, transform=candidate.transform, rank=rows.shape[1] - 1, reasons=reasons),
        *(alpha * unit, alpha_clip * unit, form.col_biases, radii),
        losses,
        converged or not method.tol,
    )


def _whole_factor(problem: Problem, axis: int, factor: Floats) -> Floats:
    """Add the unseen line. It, and any other with no cells, is the mean of those that have some."""
    partition, seen = problem.partition, np.append(problem.cells.count(axis) > 0, False)
    own = seen[partition.with_unseen().span(axis)]
    lines = np.ascontiguousarray(np.pad(factor, ((0, len(own) - len(factor)), (0, 0))))
    total = partition.over_lines(axis).sum(factor[own[: len(factor)]].sum(axis=0))
    lines[~own] = total / seen.sum()
    return partition.assemble(axis, lines)


def _path_of(
    candidate: Candidate, problem: Problem, choices: PenalisedChoices, method: Method
) -> Path:
    """All candidates are scored in the units of the first."""
    cells, own, first = problem.cells, candidate.transform, choices.candidates[0].transform
    if own is not choices.transform:
        cells = own.standardize_scaled(choices.transform.unstandardize(cells))
    yardstick = None if own is first else own.spread / first.spread
    settings = method.max_iter, method.tol, choices.held_folds
    return Path(replace(problem, cells=cells), *settings, yardstick)


def _fit_best(problem: Problem, choices: PenalisedChoices, method: Method) -> _Outcome:
    first = choices.candidates[0]
    alpha = None if method.alpha is None else method.alpha / first.transform.typical_spread
    alpha = alpha if SOLVERS[choices.solver].weighted else np.inf  # which is reached at once

    def make(path: Path, form: Form, keep: Mask | None = None) -> Solver:
        return SOLVERS[choices.solver](path.problem, form, keep, **method.options)

    path_of = partial(_path_of, problem=problem, choices=choices, method=method)
    if alpha is not None and len(choices.candidates) == 1 and not method.early_stopping:
        path = path_of(first)
        solver = make(path, first.form)
        top = path.top if solver.warm_starts else alpha
        walk = path.descend("fitting", solver, solver.start(), top, alpha)
        return _Outcome(first, solver, walk, walk.converged, "as given")
    for candidate in choices.noiseless if alpha is None else ():
        path, cells = path_of(candidate), problem.cells
        if cells.count(1, cells.two_sided()).sum() > candidate.form.parameters(cells.occupied()):
            solver = make(path, candidate.form)
            if exact := path.fit_exactly(solver):
                return _Outcome(candidate, solver, exact, exact.converged, "as it fits every cell")

    searches: list[tuple[float, Candidate, Path, Search]] = []
    for candidate in choices.candidates:
        form, path = candidate.form, path_of(candidate)
        top, bottom = path.top, path.bottom
        if alpha is not None:  # The search is then for the form, or for when to stop.
            top, bottom = alpha if method.early_stopping else max(alpha, top), alpha
        search = path.search(f"searching at {form}", partial(make, path, form), top, bottom)
        searches.append((candidate.handicap * search.best_score, candidate, path, search))
        if search.best_score < NOISELESS**2:
            break
    _, candidate, path, search = min(searches, key=lambda found: found[0])
    solver = make(path, candidate.form)
    if method.early_stopping and not choices.layout.is_narrow:
        path = replace(path, tol=max(path.tol, FINISHING_TOL))
    target = search.best_alpha if alpha is None else alpha
    walk = path.descend("fitting", solver, search.best_point, search.best_alpha, target)
    reason = f"the best of {len(searches)} on held-out cells"
    return _Outcome(candidate, solver, walk, search.converged and walk.converged, reason)

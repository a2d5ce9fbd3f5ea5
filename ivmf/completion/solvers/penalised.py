"""Minimising a loss plus a weighted penalty, and choosing the weight and the model's form."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from ivmf._typing import Mask
from ivmf.completion.solvers.path import Descent, Form, Path, Search, Solver, folds
from ivmf.completion.values.factors import Factors
from ivmf.completion.values.problem import Problem, Solution

# An RMS residual under this, in standard deviations, means that the data have no noise.
NOISELESS = 1e-3
# Once one more component has raised the held-out loss this many times, no more are tried.
OVERFIT = 1.2
# After early stopping, all cells are trained on until an epoch gains less than this. A narrow
# table, whose epochs are short and whose rows have few cells, goes on to `tol`.
FINISHING_TOL = 5e-3

MakeFor: TypeAlias = Callable[[Problem, Form, Mask | None], Solver]


class Candidate(NamedTuple):
    """A form of model, in some units. Its held-out error counts `handicap` times."""

    problem: Problem
    form: Form
    handicap: float = 1.0


@dataclass(frozen=True)
class Penalised:
    """How to fit. `alpha` is in the data's units, and is chosen if it is None."""

    make: MakeFor
    alpha: float | None
    early_stopping: bool
    max_iter: int
    tol: float

    def _path(self, problem: Problem, judge: Problem) -> Path:
        yardstick = None if problem is judge else problem.transform.scale / judge.transform.scale
        return Path(problem, self.max_iter, self.tol, yardstick)

    def _exact_fit(self, path: Path, form: Form) -> Solution | None:
        """Return a fit through every cell, if there is one despite more cells than parameters.

        In a small matrix that is better evidence of no noise than any held-out cell can give.
        """
        cells = path.cells
        if cells.total(lambda c: c.two_sided().sum()) <= form.parameters(cells.occupied()):
            return None
        solver = self.make(path.problem, form, None)
        walk = path.descend(
            "trying an exact fit", solver, solver.start(), path.top, path.bottom / 100
        )
        squares = path.squared_distance(solver, walk.points[0], solver.homes.bring(cells)[0])
        exact = squares < NOISELESS**2 * cells.total(len)
        return _solution(path, solver, walk, walk.converged) if exact else None

    def _search(self, path: Path, form: Form, alpha: float | None) -> Search:
        top = path.top if alpha is None else alpha if self.early_stopping else max(alpha, path.top)
        name = f"searching at rank {form.rank} {'with' if form.row_biases else 'without'} biases"
        make = partial(self.make, path.problem, form)
        return path.search(name, make, top, path.bottom if alpha is None else alpha)

    def solve(self, candidates: list[Candidate], exact: list[Candidate]) -> Solution:
        """Fit the candidate that held-out cells favour, unless one of `exact` fits every cell."""
        judge, form, _ = candidates[0]
        path = self._path(judge, judge)
        alpha = None if self.alpha is None else self.alpha / judge.transform.unit
        if alpha is not None and len(candidates) == 1 and not self.early_stopping:
            solver = self.make(judge, form, None)
            top = path.top if solver.anneals else alpha
            walk = path.descend("fitting", solver, solver.start(), top, alpha)
            return _solution(path, solver, walk, walk.converged)
        for problem, form, _ in exact if alpha is None and folds(path.cells) > 1 else ():
            if solution := self._exact_fit(self._path(problem, judge), form):
                return solution
        searches: list[tuple[float, Path, Form, Search]] = []
        for problem, form, handicap in candidates:
            lower = [score for score, _, f, _ in searches if f._replace(rank=form.rank) == form]
            if len(lower) > 1 and lower[-1] > lower[-2] * OVERFIT:
                continue
            search = self._search(path := self._path(problem, judge), form, alpha)
            searches.append((handicap * search.best_score, path, form, search))
            if search.best_score < NOISELESS**2:
                break
        _, path, form, search = min(searches, key=lambda found: found[0])
        solver = self.make(path.problem, form, None)
        hasty = self.early_stopping and not judge.narrow
        finish = replace(path, tol=max(path.tol, FINISHING_TOL * hasty))
        target = search.best_alpha if alpha is None else alpha
        walk = finish.descend("fitting", solver, search.best_point, search.best_alpha, target)
        return _solution(path, solver, walk, search.converged and walk.converged)


def _solution(path: Path, solver: Solver, walk: Descent, converged: bool) -> Solution:
    problem, factors = path.problem, []
    for axis, factor in enumerate(solver.factors(walk.points[0])):
        # A line with no cells is taken to be typical of those that have some.
        seen, group = problem.cells.count(axis) > 0, solver.homes.over_lines(axis)
        own, spare = seen[solver.homes.span(axis)], int(group.rank == group.size - 1)
        lines = np.ascontiguousarray(np.pad(factor, ((0, spare), (0, 0))))
        typical = group.sum(factor[own].sum(axis=0)) / seen.sum()
        lines[~np.pad(own, (0, spare))] = typical
        factors.append(solver.homes.settle(axis, lines, problem.parts))
    rows, cols = factors
    fitted = Factors(rows, cols, solver.ridge(walk.alpha), solver.form.row_biases, solver.spreads)
    details = solver.details(walk, problem.transform) | {"biases_": solver.form.col_biases}
    details |= {"n_components_": rows.shape[1] - 1, "n_iter_": walk.iteration}
    advice = f"it was still improving after max_iter={path.max_iter} steps; raise max_iter or tol"
    return Solution(
        fitted, problem.transform, details, None if converged or not path.tol else advice
    )

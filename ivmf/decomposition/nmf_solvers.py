"""The iteration behind `IntervalNMF`: non-negative U and V with ``[L H] ≈ U' V``.

Both factors hold one component a row, so one update serves both. For the factor F, with the other
factor W fixed, it lowers ``|X - W'F|²`` given only ``gram = W W'`` and ``cross = W X``.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ivmf._runtime.iteration import Improving, State, iterate
from ivmf.decomposition.factors import Ends, reciprocal
from ivmf.decomposition.interval_operator import IntervalOperator
from ivmf.decomposition.operators import Array

Update = Callable[[Array, Array, Array], Array]

# Entries stay above zero, from where neither update could bring a component back.
_FLOOR = 1e-16
# The loss is a difference of terms near 1, so a smaller gain is rounding.
_NOISE = 1e-14


def _multiplicative(F: Array, gram: Array, cross: Array) -> Array:
    """Take Lee and Seung's step."""
    return np.maximum(F * cross / (gram @ F), _FLOOR)


def _hals(F: Array, gram: Array, cross: Array) -> Array:
    """Set each row in turn to its exact minimiser, given the others."""
    diagonal = np.diag(gram)[:, None]
    F, coupling, targets = F.copy(), gram / diagonal, cross / diagonal
    np.fill_diagonal(coupling, 0)
    for row, weights, target in zip(F, coupling, targets, strict=True):
        np.maximum(target - weights @ F, _FLOOR, out=row)
    return F


SOLVERS: dict[str, Update] = {"hals": _hals, "mu": _multiplicative}


@dataclass(kw_only=True)
class Factors(Improving):
    """The factors, their last move, and the share of it to repeat before the next step."""

    U: Array
    V: Array
    U_move: Array
    V_move: Array
    momentum: float


class _Problem:
    """``[L H]``, or `L` alone for points, in units of its root mean square."""

    def __init__(self, X: IntervalOperator) -> None:
        self.ends = [X.lo] if X.is_point else [X.lo, X.hi]
        self.shape = X.shape[0], len(self.ends) * X.shape[1]
        self.size = self.shape[0] * self.shape[1]
        squares = sum(end.squared_norm() for end in self.ends)
        self.unit = float(np.sqrt(squares / self.size))

    def step(self, U: Array, V: Array, update: Update) -> tuple[Array, Array, float]:
        """Update V and then U, and return them with the mean squared error."""
        weights = U.T / self.unit
        V = update(V, U @ U.T, np.hstack([end.transpose_times(weights).T for end in self.ends]))
        halves = np.hsplit(V / self.unit, len(self.ends))
        products = [end @ half.T for end, half in zip(self.ends, halves, strict=True)]
        gram, cross = V @ V.T, np.ascontiguousarray(np.add.reduce(products).T)
        U = update(U, gram, cross)
        # |X - U'V|² = |X|² - 2 <U, V X'> + <U U', V V'>
        return U, V, max(0.0, 1 + float(np.vdot(U @ U.T, gram) - 2 * np.vdot(U, cross)) / self.size)


def factorize(
    X: IntervalOperator,
    rank: int,
    solver: str,
    max_iter: int,
    tol: float,
    random: np.random.Generator,
    verbose: bool,
) -> tuple[Ends, State]:
    """Return the parts of both ends, of shape (rank, n_columns), and the record of the steps."""
    problem, update = _Problem(X), SOLVERS[solver]
    if not problem.unit:
        zeros = np.zeros((rank, X.shape[1]))
        return Ends(zeros, zeros), State(iteration=1, converged=True, losses=[0.0])
    U, V = (random.uniform(_FLOOR, 2 / np.sqrt(rank), (rank, side)) for side in problem.shape)
    state = Factors(U=U, V=V, U_move=0 * U, V_move=0 * V, momentum=0.5 if solver == "hals" else 0)

    for _ in iterate("IntervalNMF", state, max_iter, verbose=verbose):
        goal = (1 - tol) * state.losses[-1] - _NOISE if state.losses else np.inf
        loss = np.inf
        if state.momentum:
            # Ang and Gillis (2019): grow the momentum while it pays, and cut it when it does not.
            U = np.maximum(state.U + state.momentum * state.U_move, _FLOOR)
            V = np.maximum(state.V + state.momentum * state.V_move, _FLOOR)
            U, V, loss = problem.step(U, V, update)
            state.momentum = min(1, 1.05 * state.momentum) if loss < goal else state.momentum / 1.2
        if loss >= goal:
            # A plain step never raises the loss, and it alone may declare convergence.
            U, V, loss = problem.step(state.U, state.V, update)
            state.converged = loss >= goal
        state.U_move, state.V_move, state.U, state.V = U - state.U, V - state.V, U, V
        state.losses.append(loss)
    return _parts(state.U, state.V, len(problem.ends)), state


def _parts(U: Array, V: Array, n_ends: int) -> Ends:
    """Clear the floor, sort by contribution, and give the mean of the two ends unit rows."""
    order = np.argsort(-np.linalg.norm(U, axis=1) * np.linalg.norm(V, axis=1), kind="stable")
    halves = np.hsplit(np.where(V > _FLOOR, V, 0)[order], n_ends)
    parts = Ends(halves[0], halves[-1])
    scale = reciprocal(np.linalg.norm(parts.mid, axis=1, keepdims=True))
    return parts.map(lambda end: end * scale)

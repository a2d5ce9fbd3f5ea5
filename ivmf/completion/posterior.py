"""Running the sampler, keeping its draws, and extending them to new rows.

Kept factors are float32, of shape (lines, draws, rank + 2): the factors, the bias, and the line's
share of the noise, whose standard deviation is the row's share times the column's.
"""

from dataclasses import dataclass

import numpy as np

from ivmf import _core
from ivmf._runtime.iteration import iterate
from ivmf._typing import Floats, Integers
from ivmf.completion import convergence
from ivmf.completion.cells import Cells
from ivmf.completion.gibbs import Chain, Sampler

FEWEST_DRAWS, MOST_DRAWS = 20, 250
# Without `max_iter`, a run grows through these lengths until it has mixed. It does not start one
# that would visit more than MOST_VISITS cells.
RUN_LENGTHS, MOST_VISITS = (600, 1800, 5400, 16200), 5e8
MONITORED = 200
FOLD_IN_BURN_IN, FOLD_IN_STEPS = 30, 4


@dataclass(kw_only=True)
class Run(Chain):
    """A chain with the draws kept from the last two thirds of its `length`."""

    length: int
    draws: list[Floats]
    row_priors: Floats  # For each draw: the means, the precisions, and the tie throughout.


def draw_count(shape: tuple[int, int], rank: int, megabytes: float) -> int:
    """Return how many draws fit the budget."""
    fitting = megabytes * 1e6 // (4 * (sum(shape) + 2) * (rank + 2))
    return int(np.clip(fitting, FEWEST_DRAWS, MOST_DRAWS))


def moments(p: Floats, q: Floats, rows: Integers, cols: Integers) -> tuple[Floats, Floats]:
    """Return the mean and the noise of the cells, both of shape (cells, draws)."""
    left, right = p[rows].astype(float), q[cols].astype(float)
    means = (
        np.einsum("cdk,cdk->cd", left[..., :-2], right[..., :-2]) + left[..., -2] + right[..., -2]
    )
    return means, left[..., -1] * right[..., -1]


def check_mixing(sampler: Sampler, run: Run) -> convergence.Convergence:
    """Judge the kept draws by their predictions for some random cells."""
    random = np.random.default_rng(sampler.seed)
    rows, cols = (random.choice(seen, MONITORED) for seen in sampler.seen)
    return convergence.check(moments(run.draws[0], run.draws[1], rows, cols)[0].T)


def sample_posterior(sampler: Sampler, max_iter: int | None, count: int, verbose: bool) -> Run:
    """Run the chain, and keep up to `count` evenly spaced draws."""
    lengths = [max_iter or RUN_LENGTHS[0]]
    if max_iter is None:
        lengths += [n for n in RUN_LENGTHS[1:] if n * sampler.size <= MOST_VISITS]
    count = min(count, lengths[0] - lengths[0] // 3)
    run = Run(
        **vars(sampler.start()),
        length=lengths[0],
        draws=[np.zeros((len(c), count, sampler.rank + 2), np.float32) for c in sampler.counts],
        row_priors=np.zeros((count, 3, sampler.rank + 1)),
    )
    for step in iterate("sampling", run, lengths[-1], verbose=verbose):
        sampler.sweep(run)
        burn_in = run.length // 3
        slot, next_slot = ((step + i - burn_in) * count // (run.length - burn_in) for i in (0, 1))
        if 0 <= slot < next_slot:
            for axis, precision in enumerate((run.weights[0], run.level * run.weights[1])):
                run.draws[axis][:, slot, :-1] = run.factors[axis]
                run.draws[axis][:, slot, -1] = precision**-0.5
            run.row_priors[slot, :2], run.row_priors[slot, 2] = run.priors[0], run.ties[0]
        if step + 1 == run.length:
            run.converged = check_mixing(sampler, run).ok
            run.length *= 3  # All that has run becomes the burn-in of the next length.
    return run


def fold_in(cells: Cells, q: Floats, row_priors: Floats, seed: int, threads: int) -> Floats:
    """Draw new rows given each kept draw of the columns.

    All rows use the same random numbers, so a row's answer does not depend on its neighbours.
    """
    (n, m), count, width = cells.shape, q.shape[1], q.shape[2] - 1
    lines = [cells.lines(0, slice(0, n), threads)]
    random = np.random.default_rng(seed)
    draws = np.empty((n, count, width + 1), np.float32)
    own, weights, before = np.zeros((n, width)), np.ones(n), q[:m, 0, :-1].astype(float)
    for slot, (mean, precision, (tie, *_)) in enumerate(row_priors):
        cols, noise = q[:m, slot, :-1].astype(float), q[:m, slot, -1].astype(float) ** -2
        own, before = _carry_over(own, before, cols, precision / noise.mean()), cols
        for _ in range(FOLD_IN_STEPS if slot else FOLD_IN_BURN_IN):
            key = int(random.integers(2**63))
            _core.draw_lines(
                lines, own, cols, precision, mean, 1.0, 1.0, tie, weights, noise, key, True, threads
            )
        draws[:, slot, :-1], draws[:, slot, -1] = own, weights**-0.5
    return draws


def _carry_over(rows: Floats, before: Floats, after: Floats, ridge: Floats) -> Floats:
    """Return rows that keep their values as the column factors turn from `before` to `after`."""
    old, new = (np.column_stack([cols[:, :-1], np.ones(len(cols))]) for cols in (before, after))
    inverse = np.linalg.solve(new.T @ new + np.diag(ridge), new.T)
    carried: Floats = rows @ (inverse @ old).T + inverse @ (before[:, -1] - after[:, -1])
    return carried

"""Choosing the rank of a completion model."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ivmf._runtime import communicator
from ivmf._runtime.threads import blas_threads, thread_count
from ivmf.completion.choices import Settings, decide
from ivmf.completion.choices.candidates import held_folds
from ivmf.completion.choices.standardisation import uniform_if_alike
from ivmf.completion.data import Reading, read
from ivmf.completion.least_squares import ALS, Form
from ivmf.completion.penalised.path import Path


def loss_by_rank(
    X: Any,
    ranks: Iterable[int],
    *,
    biases: bool = True,
    log: Any = "auto",
    random_state: Any = None,
    n_jobs: int | None = None,
) -> "pd.Series[float]":
    """Return the held-out loss of Fro-CMC at each rank, with the penalty chosen for each.

    All ranks are scored on the same cells, a tenth of them (in a small matrix, up to five tenths in
    turn).

    Parameters
    ----------
    X : Observations, IntervalArray, array_like, DataFrame or sparse matrix
        Apply any limits first, with ``censor``.
    ranks : iterable of int
    biases : bool, default=True
        Add a bias for each row and column.
    log : "auto", bool or list of column labels, default="auto"
        The columns to model by their logarithms: by default those that logs explain better.
    random_state : int or Generator, optional
    n_jobs : int, optional
        Threads; by default all that are available.

    Returns
    -------
    Series
        The RMS distance from the estimates to the held-out intervals, by rank, on the scale of a
        typical column. Choose the rank at which it stops falling.

    Examples
    --------
    >>> import numpy as np, ivmf
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(60, 3)) @ random.normal(size=(3, 40))
    >>> X += random.normal(0, 0.3, X.shape)
    >>> int(ivmf.loss_by_rank(X, range(1, 7), random_state=0).idxmin())
    3
    """
    wanted = sorted(set(ranks))
    if not wanted or not all(isinstance(rank, int | np.integer) and rank > 0 for rank in wanted):
        raise ValueError(f"ranks must be positive integers, such as range(1, 11), not {wanted}")
    data = read(X, None, reading := Reading(log))
    if data.cells.size < 2:
        raise ValueError("too few cells are known to hold any out")
    seed = communicator.current().broadcast(
        int(np.random.default_rng(random_state).integers(2**63))
    )
    settings = Settings(reading.logs(data.cols), None, seed=seed, threads=thread_count(n_jobs))
    problem, choices = decide(
        data,
        settings,
        min(wanted[-1], *data.cells.shape),
        lambda cells, logs, _: (uniform_if_alike(cells, logs, centred=biases), "as for CMC"),
    )
    path = Path(problem, 1000, 1e-4, held_folds(problem.cells))
    with blas_threads(1):
        makers = {rank: partial(ALS, problem, Form(rank, biases, biases)) for rank in wanted}
        walks = (
            path.search(f"rank {r}", make, path.top, path.bottom) for r, make in makers.items()
        )
        losses = np.sqrt([walk.best_score for walk in walks]) * choices.transform.typical_spread
    return pd.Series(losses, pd.Index(wanted, name="rank"), name="held-out loss")

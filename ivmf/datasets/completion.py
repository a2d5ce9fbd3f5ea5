"""The sparse matrices of the two papers' completion experiments."""

from __future__ import annotations

import copy

import numpy as np

from ivmf._inputs.ends import checked_ends
from ivmf._typing import Floats
from ivmf.observations import Observations

_HIGHEST_INTEGER = 15
_NMF_STEPS = 200


def make_clipped(
    n_rows: int = 500,
    n_cols: int = 800,
    *,
    rank: int = 30,
    clipped_share: float = 0.5,
    observed_share: float = 0.8,
    random_state: int | np.random.Generator | None = None,
) -> tuple[Observations, Floats, float]:
    """Draw a low-rank matrix, hide some cells and clip the others, after Teshima et al.

    The matrix is a non-negative factorization of uniform integers from 1 to 15. One seed gives the
    same matrix and the same hidden cells at any `clipped_share`.

    Parameters
    ----------
    n_rows, n_cols : int, default 500 and 800
    rank : int, default 30
    clipped_share : float, default 0.5
        The share of the matrix that lies above the ceiling.
    observed_share : float, default 0.8
        The chance that a cell is observed.
    random_state : int or Generator, optional

    Returns
    -------
    observed : Observations
        What an instrument would report: a clipped cell holds the ceiling, as if it were measured.
    truth : ndarray of shape (n_rows, n_cols)
    ceiling : float
        To pass to the model. It is infinite if `clipped_share` is 0.

    Examples
    --------
    >>> observed, truth, ceiling = make_clipped(20, 30, rank=2, observed_share=1, random_state=0)
    >>> observed.censor(ceiling=ceiling)
    <Observations: 600 cells of a 20 x 30 matrix; 300 measured, 300 censored, 0 ranged>
    """
    for name, share in {"clipped_share": clipped_share, "observed_share": observed_share}.items():
        if not 0 <= share <= 1:
            raise ValueError(f"{name} must lie between 0 and 1, got {share}")
    if not 1 <= rank <= min(n_rows, n_cols):
        raise ValueError(f"rank must lie between 1 and {min(n_rows, n_cols)}, got {rank}")
    rng, shape = np.random.default_rng(random_state), (n_rows, n_cols)
    integers = rng.integers(1, _HIGHEST_INTEGER, shape, endpoint=True).astype(float)
    p, q = rng.random((n_rows, rank)), rng.random((n_cols, rank))
    for _ in range(_NMF_STEPS):  # Lee and Seung's updates keep entries positive, and so the rank.
        p *= integers @ q / (p @ (q.T @ q))
        q *= integers.T @ p / (q @ (p.T @ p))
    truth = p @ q.T
    ceiling = float(np.quantile(truth, 1 - clipped_share)) if clipped_share else np.inf
    rows, cols = np.nonzero(rng.random(shape) < observed_share)
    values = np.minimum(truth[rows, cols], ceiling)
    return Observations.from_positions(rows, cols, values, shape=shape), truth, ceiling


def ranges_from_ratings(ratings: Observations, *, alpha: float = 1.0) -> Observations:
    """Widen each rating by the spread of all ratings in its row or its column, as Li et al. do.

    Split first, and widen only the training part: a range reveals the ratings around it.

    Parameters
    ----------
    ratings : Observations
        Measured cells. Missing ones stay missing.
    alpha : float, default 1
        A range is the rating plus or minus this many standard deviations.

    Examples
    --------
    >>> from ivmf import Observations
    >>> ranges = ranges_from_ratings(Observations(["ann", "ann", "bo"], [1, 2, 3], [2, 4, 5]))
    >>> ranges.lo, ranges.hi
    (array([1., 3., 5.]), array([3., 5., 5.]))
    """
    if not isinstance(ratings, Observations):
        raise TypeError(f"ratings must be Observations, not {type(ratings).__name__}")
    if not 0 <= alpha < np.inf:
        raise ValueError(f"alpha must be finite and at least 0, got {alpha}")
    known = np.isfinite(ratings.lo) | np.isfinite(ratings.hi)
    for cell in np.flatnonzero(known & (ratings.lo != ratings.hi))[:1]:
        raise ValueError(
            f"{ratings._name(cell)}: [{ratings.lo[cell]}, {ratings.hi[cell]}] is already a range "
            "or a bound; pass the ratings as they were given"
        )
    rated, radii = ratings[known], np.zeros(len(ratings))
    if len(rated):
        # Moments about one of the ratings do not cancel, however large the ratings are.
        deviations = rated.lo.astype(float) - rated.lo[0]
        _, cells = np.unique(rated._keys(), return_inverse=True)
        count, total, squares = (
            # A cell is in both its row and its column, and counts once.
            sum(
                sign * np.bincount(group, deviations**power)[group]
                for sign, group in ((1, rated.row_positions), (1, rated.col_positions), (-1, cells))
            )
            for power in range(3)
        )
        radii[known] = alpha * np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
    ranges = copy.copy(ratings)
    ranges.lo, ranges.hi = checked_ends(ratings.lo - radii, ratings.hi + radii)
    return ranges

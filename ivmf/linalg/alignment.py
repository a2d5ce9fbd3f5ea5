"""Interval latent semantic alignment: matching the factors of a matrix's two ends."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ivmf._typing import Floats, Integers
from ivmf.linalg.assignment import linear_assignment

# Each pairing takes similarity[upper, lower] and returns the lower column for each upper one.


def _optimal(similarity: Floats) -> Integers:
    return linear_assignment(similarity, maximize=True)[1]


def _stable(similarity: Floats) -> Integers:
    # Both sides rank by the same numbers, so the best remaining pair can never be blocked.
    size = len(similarity)
    order, taken = np.full(size, -1), np.zeros(size, dtype=bool)
    for flat in np.argsort(-similarity, axis=None, kind="stable").tolist():
        upper, lower = divmod(flat, size)
        if order[upper] < 0 and not taken[lower]:
            order[upper], taken[lower] = lower, True
    return order


def _greedy(similarity: Floats) -> Integers:
    order: Integers = similarity.argmax(axis=1)
    spare = np.setdiff1d(np.arange(len(order)), order).tolist()
    for lower in np.unique(order):
        rivals = np.flatnonzero(order == lower)
        for loser in rivals[np.argsort(-similarity[rivals, lower], kind="stable")][1:]:
            order[loser] = spare.pop(int(similarity[loser, spare].argmax()))
    return order


PAIRINGS: dict[str, Callable[[Floats], Integers]] = {
    "optimal": _optimal,
    "stable": _stable,
    "greedy": _greedy,
}


def _directions(V: Floats) -> Floats:
    """Scale the columns to unit length without overflow, and leave zero columns zero."""
    peak = np.abs(V).max(axis=0, initial=0)
    scaled = V / np.where(peak > 0, peak, 1)
    directions: Floats = scaled / np.maximum(np.linalg.norm(scaled, axis=0), 1)
    return directions


def align(V_lo: ArrayLike, V_hi: ArrayLike, method: str = "optimal") -> tuple[Integers, Integers]:
    """Pair the columns of two factors by absolute cosine.

    Parameters
    ----------
    V_lo, V_hi : array_like of shape (m, r)
    method : {"optimal", "stable", "greedy"}, default="optimal"
        The greatest total (Li et al.'s Problem 2); no two columns that prefer each other to their
        partners (Problem 1); or each column's favourite, with conflicts resolved (Algorithm 6).

    Returns
    -------
    order, signs : ndarray of shape (r,)
        ``V_lo[:, order] * signs`` matches `V_hi`.

    Examples
    --------
    >>> align([[0, -1], [1, 0]], [[1, 0], [0, 1]])
    (array([1, 0]), array([-1,  1], dtype=int8))
    """
    if method not in PAIRINGS:
        raise ValueError(f"method must be one of {', '.join(map(repr, PAIRINGS))}, not {method!r}")
    lower, upper = np.asarray(V_lo, dtype=np.float64), np.asarray(V_hi, dtype=np.float64)
    if lower.ndim != 2 or lower.shape != upper.shape or not lower.shape[1]:
        raise ValueError(
            f"V_lo and V_hi must be matrices of one shape, not {lower.shape} and {upper.shape}"
        )
    if not (np.isfinite(lower).all() and np.isfinite(upper).all()):
        raise ValueError("V_lo and V_hi must be finite")
    cosines = _directions(upper).T @ _directions(lower)
    order = PAIRINGS[method](np.abs(cosines))
    return order, np.where(cosines[np.arange(len(order)), order] < 0, -1, 1).astype(np.int8)

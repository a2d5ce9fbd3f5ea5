"""The random interval matrices of Li et al.'s experiments."""

from __future__ import annotations

from typing import Literal

import numpy as np

from ivmf.interval import IntervalArray

_BINS = (100, 50, 20, 5)
_BIN_SHARES = {
    "high": (0.1, 0.2, 0.3, 0.4),
    "medium": (0.25, 0.25, 0.25, 0.25),
    "low": (0.4, 0.3, 0.2, 0.1),
}


def make_uniform(
    n_rows: int = 40,
    n_cols: int = 250,
    *,
    zero_share: float = 0.0,
    interval_density: float = 1.0,
    intensity: float = 1.0,
    random_state: int | np.random.Generator | None = None,
) -> IntervalArray:
    """Draw a matrix with no structure, whose lower ends are uniform between 0 and 1.

    Parameters
    ----------
    n_rows, n_cols : int, default 40 and 250
    zero_share : float, default 0
        The chance that a cell is zero.
    interval_density : float, default 1
        The chance that any other cell is a range and not a point.
    intensity : float, default 1
        The width of a range is uniform between 0 and this multiple of its lower end.
    random_state : int or Generator, optional

    Returns
    -------
    IntervalArray of shape (n_rows, n_cols)

    Examples
    --------
    >>> X = make_uniform(4, 3, intensity=0.5, random_state=0)
    >>> bool((X.hi <= 1.5 * X.lo).all())
    True
    """
    for name, share in {"zero_share": zero_share, "interval_density": interval_density}.items():
        if not 0 <= share <= 1:
            raise ValueError(f"{name} must lie between 0 and 1, got {share}")
    if not 0 <= intensity < np.inf:
        raise ValueError(f"intensity must be finite and at least 0, got {intensity}")
    rng, shape = np.random.default_rng(random_state), (n_rows, n_cols)
    lo = rng.random(shape) * (rng.random(shape) >= zero_share)
    growth = intensity * rng.random(shape) * (rng.random(shape) < interval_density)
    return IntervalArray(lo, lo * (1 + growth))


def make_anonymized(
    n_rows: int = 40,
    n_cols: int = 250,
    *,
    privacy: Literal["high", "medium", "low"] = "medium",
    random_state: int | np.random.Generator | None = None,
) -> IntervalArray:
    """Draw uniform values between 0 and 1, and replace each by the bin that holds it.

    Parameters
    ----------
    n_rows, n_cols : int, default 40 and 250
    privacy : {"high", "medium", "low"}, default "medium"
        Each cell is one of 100, 50, 20 or 5 equal bins, with chances 0.1, 0.2, 0.3 and 0.4 for
        high privacy, equal chances for medium, and 0.4, 0.3, 0.2 and 0.1 for low.
    random_state : int or Generator, optional

    Returns
    -------
    IntervalArray of shape (n_rows, n_cols)

    Examples
    --------
    >>> np.unique(make_anonymized(random_state=0).width.round(6))
    array([0.01, 0.02, 0.05, 0.2 ])
    """
    if privacy not in _BIN_SHARES:
        raise ValueError(f"privacy must be one of {list(_BIN_SHARES)}, got {privacy!r}")
    rng, shape = np.random.default_rng(random_state), (n_rows, n_cols)
    bins = rng.choice(_BINS, size=shape, p=_BIN_SHARES[privacy])
    position = np.floor(rng.random(shape) * bins)
    return IntervalArray(position / bins, (position + 1) / bins)

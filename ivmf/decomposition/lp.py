"""Bounds on the eigenpairs of a symmetric interval matrix C ± Δ, by linear programming.

This is the competitor in Li et al., who credit it to Deif (1991) and to Seif, Hashem and Deif
(1992). If the i-th eigenvector keeps its signs D throughout the matrix, its eigenvalue lies between
those of C ∓ DΔD, and the condition |(C - λ_mid I) x| <= (Δ + λ_rad I) |x| is linear in x, so two
programs bound each entry. Signs are not assumed here. They are read from a box that is known to
hold the eigenvector, and where the box leaves one open, |x| gives way to its chord.

The box comes from the Davis-Kahan theorem, and SciPy's HiGHS solves the programs. An eigenvalue
within 2‖Δ‖ of its neighbour may meet it, so no program is run for its vector. Its entries are then
[-1, 1], or [0, 1] for the first vector of a non-negative matrix, and under targets b and c such a
component is zero.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import linprog

from ivmf._runtime.advice import Advice
from ivmf.decomposition.factors import Ends, column_signs
from ivmf.decomposition.operators import Array
from ivmf.interval import IntervalArray

MAX_COLUMNS = 250
MAX_ENTRIES = 5000


def check_size(m: int, rank: int) -> None:
    """Refuse more than `MAX_COLUMNS` columns, or eigenvectors of over `MAX_ENTRIES` entries."""
    if m > MAX_COLUMNS or m * rank > MAX_ENTRIES:
        raise ValueError(
            Advice(
                f"method 'lp' solves two linear programs for each entry of V, and is limited to "
                f"{MAX_COLUMNS} columns and {MAX_ENTRIES:,} entries, not {m:,} columns at rank "
                f"{rank}",
                "use {} or {}",
                {"method": "joint"},
                {"method": "isvd4"},
            )
        )


def eigenpair_bounds(gram: IntervalArray, rank: int) -> tuple[IntervalArray, IntervalArray]:
    """Bound the leading eigenpairs of every symmetric matrix inside `gram`.

    Rounding is allowed for by a margin, and not verified as in ``singular_value_bounds``.

    Parameters
    ----------
    gram : IntervalArray of shape (m, m)
        Symmetric and finite.
    rank : int

    Returns
    -------
    values : IntervalArray of shape (rank,)
        Descending.
    vectors : IntervalArray of shape (m, rank)
        Each column holds the unit eigenvector or its negative. If the ranges are so wide that an
        eigenvalue may meet its neighbour, the vector is undetermined and its entries are [-1, 1].

    Examples
    --------
    >>> values, vectors = eigenpair_bounds(IntervalArray.from_midrad([[2, 1], [1, 2]], 0.01), 1)
    >>> values
    IntervalArray([[2.9799999, 3.0200001]], shape=(1,))
    >>> vectors.lo.round(2).ravel(), vectors.hi.round(2).ravel()
    (array([0.7, 0.7]), array([0.72, 0.72]))
    """
    m = len(gram)
    check_size(m, rank)
    gram = gram.astype(np.float64)
    unit = float(max(-gram.lo.min(), gram.hi.max())) or 1.0
    C = np.asarray(gram.mid / unit, np.float64)
    radius = np.asarray(gram.rad / unit + 16 * m * np.finfo(float).eps, np.float64)
    spectrum, basis = np.linalg.eigh(C)
    spectrum, basis = spectrum[::-1], (basis * column_signs(basis))[:, ::-1]
    reach = _eigenvalue(radius, 0)

    values, vectors = np.empty((2, rank)), np.empty((2, m, rank))
    for i, v in enumerate(basis.T[:rank]):
        gap = np.abs(np.delete(spectrum, i) - spectrum[i]).min(initial=np.inf)
        is_simple = gap > 2 * reach
        # Davis and Kahan: the eigenvector turns by an angle whose sine is reach / (gap - reach).
        distance = 2 * np.sin(np.arcsin(reach / (gap - reach)) / 2) if is_simple else 2.0
        least = 0 if i == 0 and gram.lo.min() >= 0 else -1  # Perron and Frobenius
        box = Ends(np.maximum(v - distance, least), np.minimum(v + distance, 1))
        signs = (box.lo >= 0) - (box.hi <= 0).astype(float)
        lo, hi = _value_bounds(C, radius, i, signs)
        values[:, i] = lo, hi = max(lo, spectrum[i] - reach), min(hi, spectrum[i] + reach)
        if is_simple and m > 1:
            shifted = C - (lo + hi) / 2 * np.eye(m)
            box = _vector_bounds(shifted, radius + (hi - lo) / 2 * np.eye(m), v, distance, box)
        vectors[:, :, i] = box
    # An eigenvalue is at least any later one, and at most any earlier one.
    lower, upper = np.maximum.accumulate(values[0, ::-1])[::-1], np.minimum.accumulate(values[1])
    return IntervalArray(lower, upper) * unit, IntervalArray(*vectors)


def _eigenvalue(A: Array, i: int) -> float:
    return float(np.linalg.eigvalsh(A)[-1 - i])


def _value_bounds(C: Array, radius: Array, i: int, signs: Array) -> tuple[float, float]:
    """Apply Deif's bound to the cells whose two signs are known (not 0), and Weyl's to the rest."""
    signed = radius * np.outer(signs, signs)
    rest = _eigenvalue(radius - np.abs(signed), 0)
    return _eigenvalue(C - signed, i) - rest, _eigenvalue(C + signed, i) + rest


def _vector_bounds(A: Array, radius: Array, v: Array, distance: float, box: Ends) -> Ends:
    """Narrow `box` to the unit x within `distance` of `v` that satisfy |A x| <= radius |x|."""
    # On the box, |x| <= slope * x + offset, with equality if the sign is known.
    slope = (np.abs(box.hi) - np.abs(box.lo)) / (box.hi - box.lo)
    offset = np.abs(box.hi) - slope * box.hi
    # The unknown is y = (x - v) / distance, which keeps narrow bounds above the solver's tolerance.
    rows = np.vstack([A - radius * slope, -A - radius * slope])
    limits = (np.tile(radius @ offset, 2) - rows @ v) / distance
    # Unit length means v'y = -distance |y|² / 2, and |y| <= 1.
    rows, limits = np.vstack([rows, v, -v]), np.append(limits, [0, distance / 2])
    y = _extent(rows, limits, box.map(lambda end: (end - v) / distance))
    return y.map(lambda end: v + distance * end)


def _extent(rows: Array, limits: Array, box: Ends) -> Ends:
    """Return the least and greatest of each coordinate in `box`, given ``rows @ y <= limits``."""
    ends = np.array(box)
    is_reached = np.zeros(ends.shape, dtype=bool)
    for side, j in np.ndindex(ends.shape):
        if is_reached[side, j]:
            continue
        cost = np.zeros(len(box.lo))
        cost[j] = direction = -1 if side else 1
        result = linprog(
            cost,
            rows,
            limits,
            bounds=ends.T.tolist(),
            method="highs-ds",
            options={"presolve": False},
        )
        if result.status != 0 or result.x is None:
            continue  # The box itself is a valid answer.
        # Weak duality turns any multipliers into a bound, so the solver's tolerance cannot cut in.
        weights = np.maximum(-result.ineqlin.marginals, 0)
        least = (ends * (cost + weights @ rows)).min(axis=0).sum() - weights @ limits
        ends[side, j] = np.clip(direction * least, *ends[:, j])
        # No program can move a face of the box that a feasible point touches.
        is_reached |= np.abs(ends - result.x) <= 1e-9
    return Ends(*ends)

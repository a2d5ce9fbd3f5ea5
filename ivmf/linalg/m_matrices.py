"""Enclosures that rest on M-matrices.

An M-matrix has no positive entry off its diagonal, and its inverse has no negative entry.
If M is one, then ``M y >= b`` proves that ``y >= inverse(M) b``. So any approximate solution, once
it is raised until that holds, is a bound. Neumaier, "Interval methods for systems of equations"
(1990), has the theory.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ivmf._typing import Floats
from ivmf.interval import IntervalArray

# The hull's iteration ends at a step that moves the bounds by less than this share of their size.
_TOLERANCE, _MOST_STEPS = 1e-12, 1000


@dataclass(frozen=True)
class MMatrix:
    """An interval matrix that has been proved to hold only M-matrices."""

    cells: IntervalArray
    inverse: Floats  # of the lower end, approximately
    # The proof (Fan's criterion): a positive column, and a positive lower bound on its image.
    witness: Floats
    image: Floats

    @classmethod
    def verify(cls, A: IntervalArray) -> MMatrix | None:
        """Return `A` with its proof, or None if none was found."""
        if np.count_nonzero(A.hi > 0) > np.count_nonzero(np.diag(A.hi) > 0):
            return None
        try:
            inverse = np.linalg.inv(A.lo)
        except np.linalg.LinAlgError:
            return None
        witness = inverse.sum(axis=1, keepdims=True)
        if not np.all((witness > 0) & (witness < np.inf)):
            return None
        image = (A @ witness).lo
        return cls(A, inverse, witness, image) if np.all(image > 0) else None

    def upper_bound(self, b: Floats, proposal: Floats) -> Floats:
        """Raise `proposal` until it lies above the solution for `b` of every matrix inside."""
        shortfall = (IntervalArray(b) - self.cells @ proposal) / self.image
        steps = IntervalArray(shortfall.hi.max(axis=0, initial=0))
        return (steps * self.witness + proposal).hi

    def hull(self, B: IntervalArray) -> IntervalArray:
        """Return the narrowest box around the solutions, apart from rounding (Beeck, 1974).

        Its upper end is the x with ``A.lo max(x, 0) + A.hi min(x, 0) = B.hi``. Its lower end is
        minus the upper end for ``-B``.
        """
        A, b = self.cells, np.hstack([-B.lo, B.hi])
        least_inverse = np.linalg.inv(A.hi)
        # This start is the answer for a column of one sign. Otherwise it is above the answer, and
        # the steps descend to it.
        x = self.inverse @ np.maximum(b, 0) + least_inverse @ np.minimum(b, 0)
        for _ in range(_MOST_STEPS):
            step = least_inverse @ (A.lo @ np.maximum(x, 0) + A.hi @ np.minimum(x, 0) - b)
            x -= step
            if np.all(step <= _TOLERANCE * np.abs(x).max(axis=0)):
                break
        minus_lo, hi = np.hsplit(self.upper_bound(b, x), 2)
        return IntervalArray(-minus_lo, hi)


def hansen_bliek_rohn(radius: IntervalArray, B: IntervalArray) -> IntervalArray | None:
    """Return the hull of the solutions of ``(I ± radius) X = B``, or None if it is not proved.

    This is Ning and Kearfott's form (1997). It stays an enclosure with any upper bound on `largest`
    and any lower bound on `diagonal`.
    """
    identity, sizes = np.eye(len(radius)), abs(B).hi
    comparison = MMatrix.verify(IntervalArray((-radius + identity).lo))
    if comparison is None:
        return None
    largest = comparison.upper_bound(sizes, comparison.inverse @ sizes)
    diagonal = -np.diag(comparison.upper_bound(-identity, -comparison.inverse))[:, None]
    # The diagonal of the inverse is at least 1, and row i reduces to
    # (1 ± spread[i]) x[i] = b[i] ± others[i].
    reciprocal = 1 / IntervalArray(np.maximum(diagonal, 1))
    others, spread = (reciprocal * largest - sizes).hi, (1 - reciprocal).hi
    return (B + IntervalArray(-others, others)) / (1 + IntervalArray(-spread, spread))

"""The means and spreads by which columns are standardized."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ivmf.decomposition.interval_operator import IntervalOperator
from ivmf.decomposition.operators import Array


class Moments(NamedTuple):
    """For each column, in the matrix's `unit`."""

    mean: Array
    deviation: Array  # zero for a constant column
    within: Array  # the part of the sum of squares that lies inside the cells

    @classmethod
    def of(cls, X: IntervalOperator, inner_variance: float = 0.0) -> Moments:
        """Measure `X`, where a cell's own variance is this share of its squared radius."""
        n_rows = X.shape[0]
        rough = (X.lo.column_moments[0] + X.hi.column_moments[0]) / (2 * n_rows)
        # The offsets' own mean corrects the rounding of the first pass.
        drift, between = X.mid.centred(rough).column_moments
        radii = 0 * rough if X.is_point else X.hi.half_sum(X.lo, -1).column_moments[1]
        mean, within = rough + drift / n_rows, inner_variance * radii
        deviation = np.sqrt((np.maximum(between - drift**2 / n_rows, 0) + within) / n_rows)
        # What is left of a constant column is rounding, which standardizing would blow up.
        # The midpoint of a range also carries the rounding of its ends, however near 0 it is.
        ends = np.where(radii > 0, np.abs(mean) + np.sqrt(radii / n_rows), 0)
        rounding = 4 * np.finfo(float).eps * np.abs(mean) + np.finfo(X.cells.dtype).eps * ends
        return cls(mean, np.where(deviation > rounding, deviation, 0), within)

    def scale(self, unit: float) -> Array:
        """Return what standardizing divides by. A constant column keeps its own units."""
        return np.where(self.deviation > 0, self.deviation, 1 / unit)

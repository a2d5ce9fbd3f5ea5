"""A column's histogram as numbers, which a plot and the report's thumbnails both draw."""

from typing import NamedTuple, Self

import numpy as np

from ivmf._typing import Floats
from ivmf.analysis.imputations import Imputations

_MOST_LIMITS = 4


class Histogram(NamedTuple):
    """On the column's scale. The `total` counts add the mean over draws of the estimated cells."""

    edges: Floats
    measured: Floats
    total: Floats
    limits: Floats  # the commonest few

    @classmethod
    def of(cls, table: Imputations, col: int) -> Self:
        """Return the histogram of a column that is `seen`."""
        values, measured = table.scaled[:, :, col], table.measured[:, col]
        below, above = table.below[:, col], table.above[:, col]
        ends = np.append(table.hi[below, col], table.lo[above, col])
        limits, uses = np.unique(table.to_scale(ends, col), return_counts=True)
        limits = limits[np.argsort(-uses, kind="stable")[:_MOST_LIMITS]]

        span = np.concatenate([values[0, measured], limits, np.quantile(values, [0.005, 0.995])])
        step = np.ptp(span) / np.clip(2 * len(measured) ** 0.5, 8, 28) or abs(span[0]) / 10 or 1
        # The commonest limit is the edge of a bar. A value on it counts on the measured side.
        nudge = 1e-6 * step * (1 if above.sum() > below.sum() else -1)
        origin = limits[0] + nudge if len(limits) else span.min() - step / 2
        first, last = np.floor((np.array([span.min(), span.max()]) - origin) / step)
        edges = origin + step * np.arange(first, last + 2)
        known = np.histogram(values[0, measured], edges)[0].astype(float)
        total = known + np.histogram(values[:, ~measured], edges)[0] / len(values)
        return cls(edges, known, total, limits)

    @property
    def span(self) -> tuple[float, float]:
        """The ends of its axis."""
        margin = (self.edges[1] - self.edges[0]) / 2
        return self.edges[0] - margin, self.edges[-1] + margin

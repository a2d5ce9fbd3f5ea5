"""Units for each column, so that one in kilograms does not swamp one in micrograms.

Columns share the typical centre and scale unless their own cells clearly disagree. Ratings, whose
columns differ a little and by chance, thus keep one scale, while a laboratory table gets many.
"""

import numpy as np

from ivmf._typing import Floats
from ivmf.completion.cells import Cells, Units

# A column this many deviations from the typical centre is left to its bias.
CENTRE_TOLERANCE = 4.0


def _beyond(deviation: Floats, tolerance: Floats | float) -> Floats:
    """Return 0 within the tolerance and, without a jump, nearly all of a deviation far past it."""
    share = tolerance / np.maximum(np.abs(deviation), tolerance)
    excess: Floats = deviation * (1 - share**2)
    return excess


def column_units(cells: Cells, log: bool) -> Units:
    """Choose a centre and a scale for each column."""
    m, unit = cells.shape[1], cells.largest() or 1.0

    def sums(part: Cells, centres: Floats) -> Floats:
        offsets, two_sided = (
            part.stand_ins() / np.float64(unit) - centres[part.cols],
            part.two_sided(),
        )
        terms = np.ones(len(part)), offsets, two_sided, two_sided * offsets, two_sided * offsets**2
        return np.array([np.bincount(part.cols, term, m) for term in terms], dtype=float)

    counts, totals, *_ = cells.total(lambda part: sums(part, np.zeros(m)))
    means = totals / np.maximum(counts, 1)
    # A bound says little about spread, so that comes from the two-sided cells.
    *_, sizes, firsts, seconds = cells.total(lambda part: sums(part, means))
    scatter = seconds - firsts**2 / np.maximum(sizes, 1)
    varied = scatter > 1e-12 * seconds + 1e-24 * sizes * means**2
    spreads = np.sqrt(scatter[varied] / (sizes[varied] - 1))

    centre = np.median(means[counts > 0])
    scale = np.median(spreads) if varied.any() else cells.spread() / unit
    scales = np.full(m, scale)
    chance = 2 / np.sqrt(sizes[varied] - 1)  # About three standard errors of a log spread.
    scales[varied] *= np.exp(_beyond(np.log(spreads / scale), np.log(2) + chance))
    shifts = (counts > 0) * _beyond(means - centre, CENTRE_TOLERANCE * scales)
    if not log:  # A distant column with no spread to go by may vary as much as it is distant.
        scales[~varied] = np.maximum(scale, np.abs(shifts[~varied]))
    return Units(unit * np.append(centre + shifts, centre), unit * np.append(scales, scale), log)

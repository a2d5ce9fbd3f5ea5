"""A centre and a scale for each column, so that one in kilograms does not swamp one in micrograms.

The columns of a narrow table each have their own. Those of a wide or sparse matrix share the
typical ones unless their cells clearly disagree, so that a film with three ratings is not scaled by
chance. Cells arrive as logarithms in the columns where `log` is true.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ivmf import _core
from ivmf._runtime import communicator
from ivmf._typing import Floats, Mask
from ivmf.completion.values.cells import Cells
from ivmf.completion.values.transform import Transform

# A column this many deviations from the typical centre is left to its bias.
CENTRE_TOLERANCE = 4.0
# For a penalised model, columns whose spreads are within this ratio of the typical one are alike.
ALIKE = 4.0
# The scale of a constant column, as a share of its value.
CONSTANT = 1e-9


def _beyond(deviation: Floats, tolerance: Floats | float) -> Floats:
    """Return 0 within the tolerance and, without a jump, nearly all of a deviation far past it."""
    share = tolerance / np.maximum(np.abs(deviation), tolerance)
    excess: Floats = deviation * (1 - share**2)
    return excess


def _describe(cells: Cells, unit: float) -> tuple[Floats, Floats, Floats]:
    """Return each column's centre (NaN if empty), its spread, and how many cells show that spread.

    The centre comes from the most exact kind of cell that the column has. A less exact cell adds
    to the spread only if it excludes the centre: ``<1000`` says nothing of a column near 1.
    """
    m = cells.shape[1]

    def by_column(sums: Callable[..., Floats], *arguments: Any) -> Floats:
        def add(part: Cells) -> Floats:
            ends = part.as_doubles()
            return sums(np.ascontiguousarray(part.cols), ends.lo, ends.hi, unit, *arguments)

        found: Floats = cells.total(add).reshape(m, -1, 2).T
        return found

    counts, totals = by_column(_core.kind_sums, m)
    best = (counts > 0).argmax(axis=0)
    with np.errstate(invalid="ignore"):
        centres = (totals / counts)[best, np.arange(m)]
    (sizes,), (squares,) = by_column(_core.scatter_sums, centres, best)
    return centres, np.sqrt(squares / np.maximum(sizes - 1, 1)), sizes


def _shrunk(spreads: Floats, varied: Mask, sizes: Floats, typical: Any, ratio: float) -> Floats:
    """Return the `typical` scale, except for spreads that are clearly not within `ratio` of it."""
    scales = np.full(len(spreads), typical)
    chance = 2 / np.sqrt(np.maximum(sizes[varied] - 1, 1))  # about 3 standard errors of a log
    scales[varied] *= np.exp(_beyond(np.log(spreads[varied] / typical), np.log(ratio) + chance))
    return scales


def own_units(cells: Cells, log: Mask) -> Transform:
    """Give each column its own centre and scale, which follow any shift or change of unit."""
    sizes = cells.extreme(np.maximum, np.abs(cells.stand_ins()), 0.0)[:-1]
    sizes = np.where(sizes > 0, sizes, 1)  # so that no square overflows
    cells = cells.map(lambda end: end / sizes[cells.cols])
    centres, spreads, counts = _describe(cells, 1.0)
    seen, varied = ~np.isnan(centres), spreads > 1e-12 * np.abs(centres)
    # A column with one value, or only bounds, has no spread to go by, but its size is a guide.
    # Several equal values show that it is constant, unless most of its cells are bounds.
    shown = np.where(2 * counts > cells.count(1), counts, 0)
    guesses = np.where(log, 1 / sizes, np.abs(centres) / (shown + 2))
    guesses = np.maximum(guesses * (shown <= 2), CONSTANT)
    centres, scales = sizes * centres, sizes * np.where(varied, spreads, guesses)
    if (pooled := log & varied).any():
        # Logarithms have no units, and a sample's dilution shifts them all alike.
        shrunk = _shrunk(scales, pooled, counts, np.median(scales[pooled]), 2.0)
        scales = np.where(log & (varied | (shown <= 2)), shrunk, scales)
    like = seen & (log == (np.mean(log) > 0.5))
    typical = like & varied if (like & varied).any() else like if like.any() else seen
    seen = np.append(seen, False)
    centres, scales = (
        np.where(seen, np.append(each, 0), np.median(each[typical])) for each in (centres, scales)
    )
    return Transform.of(centres, scales, log)


def shared_units(cells: Cells, log: Mask, ratio: float = 2.0) -> Transform:
    """Give columns the typical centre and scale. Spreads within `ratio` count as alike."""
    unit = np.float64(cells.largest() or cells.spread())
    centres, spreads, sizes = _describe(cells, unit)
    seen = ~np.isnan(centres)
    varied = spreads > 1e-12 * np.abs(centres)
    centre = np.median(centres[varied if varied.any() else seen])
    scale = np.median(spreads[varied]) if varied.any() else cells.spread() / unit

    scales = _shrunk(spreads, varied, sizes, scale, ratio)
    shifts = _beyond(np.where(seen, centres - centre, 0), CENTRE_TOLERANCE * scales)
    moved = centre + shifts

    if not log.all():
        # A column with one value, or only bounds, has no spread to go by. It borrows the typical
        # one only if the other columns share that, and its value would be at home among them.
        at_home = (shifts == 0) & (scales == scale)
        at_home &= 2 * at_home[varied].sum() > varied.sum()
        least = communicator.current().min(cells.hi.min(initial=np.inf))
        if least >= 0:  # Amounts, for which a value far below the spread means a smaller unit.
            at_home &= centres > scale / 10
        alone = seen & ~log & ~varied & ~at_home & (centres != 0)
        scales[alone] = np.abs(centres[alone]) / (sizes[alone] + 2)
        moved[alone] = centres[alone]
    return Transform.of(unit * np.append(moved, centre), unit * np.append(scales, scale), log)


def in_like_units(cells: Cells) -> bool:
    """Say whether the columns, in the data's units, are mostly of one size."""
    sums = cells.total(
        lambda c: np.bincount(c.cols, np.abs(c.stand_ins()), cells.shape[1]).astype(float)
    )
    counts = cells.count(1)
    sizes = np.sort(sums[counts > 0] / counts[counts > 0])
    return bool(sizes[-1 - len(sizes) // 10] <= 2 * ALIKE * sizes[len(sizes) // 10])


def plain_units(cells: Cells, log: Mask) -> Transform:
    """Return one scale for all columns, which leaves a penalised objective as it is."""
    # Centring would add to the rank. Logarithms have no natural zero, though: a change of units
    # shifts them, and must not change the fit.
    size, level = cells.shape[1] + 1, cells.mean() if log.all() else 0.0
    return Transform.of(np.full(size, level), np.full(size, cells.spread()), log)


def weighed_units(cells: Cells, log: Mask, *, centred: bool) -> Transform:
    """Return `plain_units`, unless some columns are clearly in other units than the rest."""
    # A change of unit moves a column's spread and its size alike, so both must agree.
    own = shared_units(cells, log, ratio=ALIKE)
    sizes = np.where(own.log, own.scale, np.hypot(own.centre, own.scale))
    ratios = [np.ones_like(sizes), own.scale / own.scale[-1], sizes / sizes[-1]]
    scales = np.median(ratios, axis=0)
    if centred and np.ptp(own.centre) > 0:
        return own
    if (np.abs(np.log(scales)) <= np.log(2)).all():
        return plain_units(cells, log)
    centres = own.centre if centred else np.full_like(scales, cells.mean() if log.all() else 0.0)
    return Transform.of(centres, scales * own.scale[-1], log)

"""Each column's centre and spread, so that none swamps another.

The columns of a narrow table each have their own centre and spread. Those of a wide or sparse
matrix share the typical ones unless their cells clearly disagree, so that a film with three ratings
is not scaled by chance. Cells arrive as logarithms in the columns where `log` is true.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ivmf import _core
from ivmf._typing import Floats, Mask
from ivmf.completion.choices.layout import ALIKE, SAMPLE, inliers, sample_columns
from ivmf.completion.choices.transform import Transform
from ivmf.completion.data.cells import Cells

# A column this many deviations from the typical centre is left to its bias.
CENTRE_TOLERANCE = 4.0
# The spread of a constant column, as a share of its value.
CONSTANT = 1e-9
# Subtracting a blank can leave an amount under 0, by up to this share of the column's greatest.
BARELY_NEGATIVE = 0.02


def _beyond(deviation: Floats, tolerance: Floats | float) -> Floats:
    """Return 0 within the tolerance and, without a jump, nearly all of a deviation far past it."""
    share = tolerance / np.maximum(np.abs(deviation), tolerance)
    excess: Floats = deviation * (1 - share**2)
    return excess


def _describe(cells: Cells, unit: float) -> tuple[Floats, Floats, Floats]:
    """Return each column's centre (NaN if empty), its spread, and how many cells show that spread.

    The centre comes from the most precise kind of cell that the column has. A less precise cell
    adds to the spread only if it excludes the centre: ``<1000`` says nothing of a column near 1.
    """
    m = cells.shape[1]

    def add_up(sums: Callable[..., Floats], *arguments: Any) -> Floats:
        def add(part: Cells) -> Floats:
            ends = part.as_doubles()
            return sums(np.ascontiguousarray(part.cols), ends.lo, ends.hi, unit, *arguments)

        found: Floats = cells.total(add).reshape(m, -1, 2).T
        return found

    counts, totals = add_up(_core.kind_sums, m)
    best = (counts > 0).argmax(axis=0)
    with np.errstate(invalid="ignore"):
        centres = (totals / counts)[best, np.arange(m)]
    (sizes,), (squares,) = add_up(_core.scatter_sums, centres, best)
    return centres, np.sqrt(squares / np.maximum(sizes - 1, 1)), sizes


def _shrunk(found: Floats, varied: Mask, sizes: Floats, typical: Any, ratio: float) -> Floats:
    """Return the `typical` spread, unless the one `found` is clearly not within `ratio` of it."""
    spreads = np.full(len(found), typical)
    chance = 2 / np.sqrt(np.maximum(sizes[varied] - 1, 1))  # about 3 standard errors of a log
    spreads[varied] *= np.exp(_beyond(np.log(found[varied] / typical), np.log(ratio) + chance))
    return spreads


def by_column(cells: Cells, log: Mask) -> Transform:
    """Give each column its own centre and spread, which follow any shift or change of unit."""
    sizes = cells.extreme(np.maximum, np.abs(cells.stand_ins()), 0.0)[:-1]
    sizes = np.where(sizes > 0, sizes, 1)  # so that no square overflows
    cells = cells.map(lambda end: end / sizes[cells.cols])
    centres, found, counts = _describe(cells, 1.0)
    seen, varied = ~np.isnan(centres), found > 1e-12 * np.abs(centres)
    # A column with one value, or only limits, has no spread to go by, but its size is a guide.
    # Several equal values show that it is constant, unless most of its cells are censored.
    shown = np.where(2 * counts > cells.count(1), counts, 0)
    guesses = np.where(log, 1 / sizes, np.abs(centres) / (shown + 2))
    guesses = np.maximum(guesses * (shown <= 2), CONSTANT)
    centres, spreads = sizes * centres, sizes * np.where(varied, found, guesses)
    if (logged := log & varied).any():
        # Logarithms have no units, and a sample's dilution shifts them all alike.
        shrunk = _shrunk(spreads, logged, counts, np.median(spreads[logged]), 2.0)
        spreads = np.where(log & (varied | (shown <= 2)), shrunk, spreads)
    like = seen & (log == (np.mean(log) > 0.5))
    typical = like & varied if (like & varied).any() else like if like.any() else seen
    seen = np.append(seen, False)
    centres, spreads = (
        np.where(seen, np.append(each, 0), np.median(each[typical])) for each in (centres, spreads)
    )
    return Transform.of(centres, spreads, log)


def pooled(cells: Cells, log: Mask, ratio: float = 2.0) -> Transform:
    """Give columns the typical centre and spread. Spreads within `ratio` count as alike."""
    unit = np.float64(cells.largest() or cells.spread())
    centres, found, sizes = _describe(cells, unit)
    seen = ~np.isnan(centres)
    varied = found > 1e-12 * np.abs(centres)
    centre = np.median(centres[varied if varied.any() else seen])
    spread = np.median(found[varied]) if varied.any() else cells.spread() / unit

    spreads = _shrunk(found, varied, sizes, spread, ratio)
    shifts = _beyond(np.where(seen, centres - centre, 0), CENTRE_TOLERANCE * spreads)
    moved = centre + shifts

    if not log.all():
        # A column with one value, or only limits, has no spread to go by. It borrows the typical
        # one only if the other columns share that, and its value would fit in among theirs.
        fits_in = (shifts == 0) & (spreads == spread)
        fits_in &= 2 * fits_in[varied].sum() > varied.sum()
        if cells.least(cells.hi) >= 0:  # Amounts: a value far below the spread is a smaller unit.
            fits_in &= centres > spread / 10
        alone = seen & ~log & ~varied & ~fits_in & (centres != 0)
        spreads[alone] = np.abs(centres[alone]) / (sizes[alone] + 2)
        moved[alone] = centres[alone]
    return Transform.of(unit * np.append(moved, centre), unit * np.append(spreads, spread), log)


def uniform(cells: Cells, log: Mask) -> Transform:
    """Return one spread for all columns, which leaves a penalised objective as it is."""
    # Centring would add to the rank. Logarithms have no natural zero, though: a change of units
    # shifts them, and must not change the fit.
    size, level = cells.shape[1] + 1, cells.mean() if log.all() else 0.0
    return Transform.of(np.full(size, level), np.full(size, cells.spread()), log)


def uniform_if_alike(cells: Cells, log: Mask, *, centred: bool) -> Transform:
    """Return `uniform`, unless some columns are clearly in other units than the rest."""
    # A change of unit moves a column's spread and its size alike, so both must agree.
    own = pooled(cells, log, ratio=ALIKE)
    sizes = np.where(own.log, own.spread, np.hypot(own.centre, own.spread))
    ratios = [np.ones_like(sizes), own.spread / own.spread[-1], sizes / sizes[-1]]
    spreads = np.median(ratios, axis=0)
    if centred and np.ptp(own.centre) > 0:
        return own
    if (np.abs(np.log(spreads)) <= np.log(2)).all():
        return uniform(cells, log)
    centres = own.centre if centred else np.full_like(spreads, cells.mean() if log.all() else 0.0)
    return Transform.of(centres, spreads * own.spread[-1], log)


def depth_below_zero(cells: Cells) -> Floats:
    """Return how far each column goes under 0 if it barely does, and otherwise infinity."""
    some = sample_columns(cells, SAMPLE)
    some = some[inliers(some) & some.two_sided()]
    signed = cells[cells.signed()]
    depths = -signed.extreme(np.minimum, signed.lo, 0.0)
    return np.where(
        depths < BARELY_NEGATIVE * some.extreme(np.maximum, some.hi, 0.0), depths, np.inf
    )

"""What kind of matrix the cells make, and the robust statistics that other decisions share."""

from dataclasses import dataclass, replace

import numpy as np

from ivmf import _core
from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.evidence import RANGED

# Up to this many columns are taken to be different quantities.
FEW_COLUMNS = 64
# A table has this share of its cells or, if its columns are few, this many in each. A quarter of
# those will do if they are of unlike sizes, as in a laboratory's long file.
TABLE_DENSITY, FULL_COLUMN = 0.3, 20
# Columns whose sizes or spreads are within this ratio of the typical one are alike.
ALIKE = 4.0
# A rating scale has at most this many levels, and uses each many times.
MOST_LEVELS, USES_OF_LEVEL = 20, 5
# Shapes are judged on about this many cells of a column.
SAMPLE = 500
# An outlier lies this many times the width of its column's middle 80% outside that middle.
OUTLYING, FEWEST_FOR_OUTLIERS = 10.0, 10
# More than this share of a column are no outliers, but a group of their own.
MOST_OUTLIERS = 0.02
# The end of a range is as good as open this many times that width outside.
LOOSE = 25.0


@dataclass(frozen=True)
class Layout:
    """Whether a matrix is a table of measurements, ratings, or another sparse matrix."""

    is_ratings: bool  # The values take a few even steps, which all columns share.
    is_full: bool  # Most rows have most columns.
    is_narrow: bool  # It is a table of few columns, each of which is its own quantity.

    @property
    def is_table(self) -> bool:
        """Whether the columns are measurements."""
        return self.is_full and not self.is_ratings


def choose_layout(cells: Cells) -> tuple[Layout, str]:
    """Return the layout of the recorded cells, and the reason."""
    size, (n, m), is_ratings = cells.size, cells.occupied(), _is_rating_scale(cells)
    is_full = size >= TABLE_DENSITY * n * m
    if not is_full and m <= FEW_COLUMNS and 4 * size >= FULL_COLUMN * m:
        is_full = size >= FULL_COLUMN * m or not are_of_one_size(cells)
    layout = Layout(is_ratings, is_full, is_full and not is_ratings and m <= FEW_COLUMNS)
    if is_ratings:
        return layout, "ratings, as the values take a few even steps"
    kind = "narrow table" if layout.is_narrow else "wide table" if is_full else "sparse matrix"
    return layout, f"a {kind}, with {size / (n * m):.0%} of the cells of {m:,} columns"


def are_of_one_size(cells: Cells) -> bool:
    """Say whether the columns, in the data's units, are mostly of one size."""
    sums = cells.total(
        lambda c: np.bincount(c.cols, np.abs(c.stand_ins()), cells.shape[1]).astype(float)
    )
    counts = cells.count(1)
    sizes = np.sort(sums[counts > 0] / counts[counts > 0])
    return bool(sizes[-1 - len(sizes) // 10] <= 2 * ALIKE * sizes[len(sizes) // 10])


def _is_rating_scale(cells: Cells) -> bool:
    some = _sample(cells, np.full(cells.shape[1], 4 * SAMPLE / cells.size))
    values = np.append(some.lo, some.hi)
    levels = np.unique(values[np.isfinite(values)])
    return len(levels) - 1 <= len(some) / USES_OF_LEVEL and are_even_steps(levels)


def are_even_steps(levels: Floats) -> bool:
    """Say whether some distinct, rising values could be those of a rating scale."""
    if not 0 < len(steps := np.diff(levels)) <= MOST_LEVELS:
        return False
    # A long scale may have an unused level. Doublings, such as 2, 4 and 8, are no scale.
    multiples, most = steps / steps.min(), min(MOST_LEVELS, len(steps) + len(steps) // 5)
    return bool(np.allclose(multiples, multiples.round()) and multiples.sum() < most + 0.5)


def _sample(cells: Cells, shares: Floats) -> Cells:
    """Cells are picked by a hash of their place, so all splits among processes give the same."""
    if (shares < 1).any():
        n_folds = np.iinfo(np.uint8).max
        folds = _core.assign_folds(cells.rows, cells.cols, n_folds, 0)
        cuts = np.minimum(np.ceil(n_folds * shares), n_folds).astype(np.uint8)
        cells = cells[folds < (cuts[cells.cols] if np.ptp(cuts) else cuts[0])]
    whole = cells.gathered()
    # Two sorts of one key each are several times as quick as a lexsort.
    ranks = np.unique(whole.stand_ins(), return_inverse=True)[1]
    sides = np.isfinite(whole.lo) + 2 * np.isinf(whole.hi)  # under a limit, two-sided, or over one
    return whole[np.argsort((whole.cols * np.int64(len(whole)) + ranks) * 4 + sides)]


def sample_columns(cells: Cells, size: Integers | int, of: Integers | None = None) -> Cells:
    """Return about `size` cells `of` each column's count, in order of column and then of value."""
    return _sample(cells, size / np.maximum(cells.count(1) if of is None else of, 1))


def coarsened(values: Floats, direction: Floats | int) -> Floats:
    """Round standardised values to quarters: down (-1), up (1) or to the nearest (0).

    A saved model must not give away a column's least or greatest value.
    """
    rounded: Floats = np.round(4 * values + 0.51 * direction) / 4
    return rounded


def _middles(cells: Cells) -> tuple[Floats, Floats, Integers]:
    """Return the ends of the middle 80% of each column's two-sided cells, and how many show it."""
    some = sample_columns(cells, SAMPLE)
    some = some[some.two_sided()]
    sizes, values = np.bincount(some.cols, minlength=cells.shape[1]), np.append(some.stand_ins(), 0)
    starts, tenth = np.cumsum(sizes) - sizes, np.maximum(sizes // 10, 1)
    low, high = values.take([starts + tenth, starts + sizes - 1 - tenth], mode="clip")
    return low, high, sizes


def inliers(cells: Cells) -> Mask:
    """Say which cells are not so far from the rest of their column as to distort its statistics."""
    low, high, sizes = _middles(cells)
    margin = np.where(
        (sizes >= FEWEST_FOR_OUTLIERS) & (low < high), OUTLYING * (high - low), np.inf
    )
    outlying = (cells.hi < (low - margin)[cells.cols]) | (cells.lo > (high + margin)[cells.cols])
    few = cells.count(1, outlying) <= np.maximum(1, MOST_OUTLIERS * cells.count(1))
    keep: Mask = ~(outlying & few[cells.cols])
    return keep


def open_loose_ends(cells: Cells, *, by_column: bool) -> Cells:
    """Open the far ends of ranges that reach from the middle of the data to far beyond it.

    Such a range says no more than a limit does, and its midpoint would distort every statistic.
    """
    if cells.all_exact() or not cells.count(1, ranged := cells.kinds() == RANGED).any():
        return cells
    groups = cells if by_column else replace(cells, cols=np.zeros_like(cells.cols))
    low, high, sizes = _middles(groups)
    widths = np.where(cells.two_sided(), cells.hi - cells.lo, np.inf)
    usual_width = _middles(replace(groups, lo=np.minimum(widths, 0), hi=widths))[0] * 2
    margin = np.where(sizes > 3, LOOSE * np.maximum(high - low, usual_width), 0)
    low, high, margin = (each[groups.cols] for each in (low, high, margin))
    ranged &= (cells.lo <= high) & (cells.hi >= low) & (margin > 0)
    lo = np.where(ranged & (cells.lo < low - margin), -np.inf, cells.lo)
    hi = np.where(ranged & (cells.hi > high + margin), np.inf, cells.hi)
    return replace(cells, lo=lo, hi=hi).informative(False)

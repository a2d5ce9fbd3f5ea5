"""Cells and rows that the rest of the table makes unlikely.

A robust normal fit screens every cell and row at once. The model, which knows of
groups and heavy tails, then judges the cells that stood out.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ivmf._runtime.threads import blas_threads
from ivmf._typing import Floats, Mask
from ivmf.analysis.imputations import Imputations
from ivmf.analysis.precision import Precision

# In deviations: a cell is judged past the first, and counts as no farther out than the second.
SCREENED, FAR = 3.0, 4.0
# A row is odd this many deviations out, on the cube root of its mean squared residual.
ODD_ROW = 6.0
# It looks shifted if a move from one of so many columns divides its squared distance by this.
MOST_STARTS, MENDED = 100, 5
ROUNDS, MOST_IN_A_ROW, FEWEST_ROWS, ENOUGH_ROWS = 3, 3, 10, 600
# A value looks mistyped if it is this many times its expected value, or that fraction of it.
MISTYPED = 5.0


def _median(values: Floats) -> Floats:
    """Return each column's median, leaving out NaN. One sort is much quicker than NumPy's own."""
    ordered, count = np.sort(values, axis=0), np.sum(~np.isnan(values), axis=0, keepdims=True)
    low, high = (np.take_along_axis(ordered, k // 2, axis=0)[0] for k in (count - 1, count))
    return np.asarray(low / 2 + high / 2)


def _spread(values: Floats) -> Floats:
    """Return each column's standard deviation, as its bulk shows it. That of ties is inf."""
    bulk = _median(np.abs(values - _median(values))) / ndtri(0.75)
    return np.where(bulk > 0, bulk, np.inf)


def _peel(
    centred: Floats, precision: Precision, known: Mask, exact: Mask
) -> tuple[Floats, Mask, Floats]:
    """Take each row's worst cell out in turn, since one outlier makes its neighbours look wrong.

    Returns the rows with those cells at their expected values; which they were; and each row's
    squared distance from the centre without its very worst cell.
    """
    clean, taken, each = centred.copy(), np.zeros_like(known), np.arange(len(known))
    weights, pulls = precision.diagonal, precision.pulls(centred)
    # An estimate lies nearer to its expected value than a measurement would.
    estimated = ~exact & (exact.sum(axis=0) >= FEWEST_ROWS)
    spreads, distances = _spread(np.where(estimated, np.nan, pulls)), []
    for _ in range(MOST_IN_A_ROW):
        deviations = np.where(known & ~taken, np.abs(pulls) / spreads, 0)
        worst = deviations.argmax(axis=1)
        moves = pulls[each, worst] / weights[worst]
        distances.append((pulls * clean).sum(axis=1) - moves**2 * weights[worst])
        rows = each[deviations[each, worst] > SCREENED]
        taken[rows, worst[rows]] = True
        clean[rows, worst[rows]] -= moves[rows]
        pulls[rows] = precision.pulls(clean[rows])
    return clean, taken, distances[0]


def _screen(z: Floats, known: Mask, exact: Mask) -> tuple[Mask, Mask, Precision]:
    """Return the cells that stand out, the rows that are odd as a whole, and the precision."""
    # Where rows are few, the fit would bend to suit any that it saw: the farthest start outside.
    lengths = (z**2).sum(axis=1)
    usual = np.clip(z, -FAR, FAR)[lengths <= np.quantile(lengths, 0.9)]
    for _ in range(ROUNDS):
        centre = usual.mean(axis=0)
        precision = Precision(usual - centre)
        clean, taken, distances = _peel(z - centre, precision, known, exact)
        sizes = np.cbrt(distances / np.maximum(known.sum(axis=1) - 1, 1))
        odd = sizes - np.median(sizes) > ODD_ROW * _spread(sizes)
        usual = clean[~odd] + centre
    return taken, odd, precision


def _shift(values: Floats, scores: Callable[[Floats], Floats], precision: Precision) -> str | None:
    """Say whether a row would be ordinary if its cells from some column on moved back by one."""

    def distances(rows: Floats) -> Floats:
        z = np.nan_to_num(scores(rows).clip(-10 * FAR, 10 * FAR))
        pulls = precision.pulls(z)  # The place that a move leaves empty may fit badly.
        squares: Floats = (pulls * z).sum(axis=1) - (pulls**2 / precision.diagonal).max(axis=1)
        return squares

    starts = np.unique(np.linspace(0, len(values) - 1, MOST_STARTS).astype(int))
    moving = np.arange(len(values)) >= starts[:, None]
    for side, moved in (("right", [*values[1:], np.nan]), ("left", [np.nan, *values[:-1]])):
        if MENDED * distances(np.where(moving, moved, values)).min() < distances(values[None])[0]:
            return f"row may be shifted one column to the {side}"
    return None


def _judge(table: Imputations, suspects: Mask, left_out: Mask) -> tuple[Floats, Floats]:
    """Return the log of each suspect's two-sided tail probability, and its expected value.

    The model is fitted again without them, or it would have bent to suit them. Of a long table's
    other rows, a sample is enough for that.
    """
    (rows, cols), gone = np.nonzero(suspects), suspects | left_out[:, None]
    if not len(rows):
        return np.empty(0), np.empty(0)
    used = suspects.sum(axis=1) > 0
    wanted = max(ENOUGH_ROWS, 10 * len(table.columns), 3 * int(used.sum()))
    used[np.random.default_rng(table.seed).permutation(len(used))[:wanted]] = True
    lo, hi = np.where(gone, -np.inf, table.lo), np.where(gone, np.inf, table.hi)
    refit, places = table.refit(lo, hi, used), np.cumsum(used) - 1
    chances, expected = refit.surprise(places[rows], cols, table.lo[suspects], table.hi[suspects])
    return chances, expected


def _note(value: float, expected: float) -> str:
    side, (small, large) = "high" if value > expected else "low", sorted((value, expected))
    if large > MISTYPED * small > 0:
        return f"about {float(f'{large / small:.2g}'):,.0f} times too {side}"
    return f"too {side}"


def outliers(model: Any, *, threshold: float = 0.001) -> pd.DataFrame:
    """Return the cells that the rest of their row makes least likely, and the rows that are odd.

    They may be mistakes, such as a misplaced decimal point, or the table's most interesting values.
    The other analyses take them as they stand.

    Parameters
    ----------
    model : fitted BayesianImputer or BayesianMF
    threshold : float, default=0.001
        List the cells whose two-sided tail probability is under this. Only cells that are three
        deviations out are judged, by one more fit that leaves them out.

    Returns
    -------
    DataFrame
        The `row` and `col`; the row's `position`, from 0; the `value`, or a bounded cell's limit;
        the `expected` value; the `probability`; and a `note`. The least likely cell is first. Rows
        that are odd in many cells come last, with no `col`.

    Examples
    --------
    >>> import ivmf
    >>> _, table = ivmf.datasets.make_laboratory(random_state=0)
    >>> table.loc["S007", "Zn"] *= 10
    >>> model = ivmf.BayesianImputer(outliers=False, random_state=0).fit(table)
    >>> outliers(model).loc[0, ["row", "col"]].tolist()
    ['S007', 'Zn']
    """
    if not 0 < threshold < 1:
        raise ValueError(f"threshold must be a probability, such as 0.001, not {threshold!r}")
    table = Imputations.of(model)
    completed = table.scaled.mean(axis=0)
    centres, spreads = _median(completed), _spread(completed)
    # Where most of a column shares one value, any other value is far from it.
    used = table.varying & np.isfinite(spreads)
    suspects, odd = np.zeros(completed.shape, bool), np.zeros(len(completed), bool)
    shifts: dict[int, str] = {}

    def scores(rows: Floats) -> Floats:
        z: Floats = (table.to_scale(rows) - centres)[:, used] / spreads[used]
        return z

    if used.any() and len(completed) >= FEWEST_ROWS:
        values, kinds = (
            table.from_scale(completed),
            (~table.missing[:, used], table.measured[:, used]),
        )
        with blas_threads(1):
            suspects[:, used], odd, precision = _screen(scores(values), *kinds)
            tried = np.flatnonzero(odd | (suspects.sum(axis=1) == MOST_IN_A_ROW)).tolist()
            shifts = {k: note for k in tried if (note := _shift(values[k], scores, precision))}
    shifted = np.isin(np.arange(len(odd)), list(shifts))
    suspects[shifted] = False
    notes = shifts | {
        int(row): "row is unlike the others" for row in np.flatnonzero(odd & ~shifted)
    }

    (rows, cols), (chances, expected) = np.nonzero(suspects), _judge(table, suspects, shifted)
    values = np.clip(expected, table.lo[suspects], table.hi[suspects])
    lines: list[tuple[Any, ...]] = []
    for k in np.argsort(chances, kind="stable")[: np.sum(chances < np.log(threshold))]:
        found = values[k], expected[k]
        lines.append((table.columns[cols[k]], rows[k], *found, np.exp(chances[k]), _note(*found)))
    lines += [(None, row, np.nan, np.nan, np.nan, note) for row, note in notes.items()]
    types = {"col": object, "position": int, "value": float, "expected": float}
    types |= {"probability": float, "note": str}
    frame = pd.DataFrame(lines, columns=list(types), dtype=object).astype(types)
    frame.insert(0, "row", table.rows[frame["position"].to_numpy()].to_flat_index())
    return frame

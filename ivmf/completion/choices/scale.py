"""Each column's scale: its values, or their logarithms.

A column gets logs if its values look more lognormal than normal. Sums of skewed factors look so
too, so a quick low-rank fit on each scale then has the last word. Dilution series always get logs.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from ivmf import _core
from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.choices.layout import FEW_COLUMNS, SAMPLE, Layout, inliers, sample_columns
from ivmf.completion.choices.standardisation import by_column, depth_below_zero, uniform
from ivmf.completion.choices.transform import logarithms
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Problem
from ivmf.completion.data.distributed import Partition
from ivmf.completion.least_squares import ALS, Form

# Over a smaller ratio of values, a logarithm is nearly a straight line.
LEAST_SPAN = 3.0
# Among lognormal columns, one with this ratio, or with a detection limit, is an amount too.
AMOUNT_SPAN = 8.0
# Fewer measured cells than this show no shape, and only so wide a span speaks for logs.
FEWEST, DECISIVE_SPAN = 8, 30.0
# A column goes against the others where one scale's misfit is this many times the other's.
CLEARLY = 2.0
# For each factor, the trial keeps about this many cells in a row and in a column.
TRIAL_ROW, TRIAL_COLUMN = 3, 15
TRIAL_RANKS, TRIAL_STEPS, HIDDEN_ONE_IN = (10, 40), 24, 6
# A smaller difference in the log density of a cell is within the trial's own error.
MARGIN = 0.2
# A column with more than this share of zeros has real ones, as counts have.
MOST_ZEROS = 0.1
# Dilutions show in this many of a column's cells, of which some must be off its lowest step.
DILUTION_SAMPLE, FEWEST_DILUTED = 100, 3
DILUTION_TOLERANCE = 0.15  # of a doubling: 0.06 and 0.12 stand for 1/16 and 1/8


def choose_scale(
    cells: Cells, recorded: Cells, layout: Layout, rank: int, threads: int
) -> tuple[Cells, Mask, str]:
    """Return the cells to model, the columns that get logs, and the reason.

    A few zeros do not rule out logs: in a column that gets them, they become non-detects.
    """
    none = np.zeros(cells.shape[1], bool)
    if layout.is_ratings:
        return cells, none, "linear, as for any rating scale"
    zeros = _with_few_zeros(cells) if layout.is_table else none
    log, reason = _choose_logs(zeros_as_non_detects(cells, zeros), recorded, layout, rank, threads)
    return zeros_as_non_detects(cells, zeros & log), log, reason


def _choose_logs(
    cells: Cells, recorded: Cells, layout: Layout, rank: int, threads: int
) -> tuple[Mask, str]:
    positive = cells.count(1, cells.signed() | (cells.hi == 0)) == 0
    if not positive.any() or not (layout.is_table or positive.all()):
        return np.zeros_like(positive), "linear, as values reach 0 or less"
    cells, counts = cells.informative(positive), (recorded.count(0), recorded.count(1))
    log = _look_lognormal(cells, counts[1], layout.is_narrow, positive)
    dilutions = _dilution_series(recorded) & positive
    outcome = f"logs for {dilutions.sum()} dilution series" if dilutions.any() else "linear"
    if not (log & ~dilutions).any():
        return dilutions, f"{outcome}, as no other positive column looks lognormal"
    rank = int(np.clip(rank, *TRIAL_RANKS))
    trial, kept = _trial_cells(cells, counts, rank, log)
    trial = trial[inliers(logarithms(trial, log[kept]))]
    with_logs, without = (
        _trial_loss(trial, each[kept], log[kept], layout.is_narrow, rank, threads)
        for each in (log, log & False)
    )
    if with_logs < without + MARGIN:
        return dilutions | log, f"logs for {(dilutions | log).sum()} columns that look lognormal"
    return dilutions, f"{outcome}, as a trial fit predicts held-out cells better without logs"


def _with_few_zeros(cells: Cells) -> Mask:
    """Say which columns are positive but for a few readings of 0, or a little less."""
    zeros = cells.count(1, cells.hi <= 0)
    few: Mask = (zeros > 0) & (zeros <= MOST_ZEROS * cells.count(1))
    return few & np.isfinite(depth_below_zero(cells)[:-1]) if few.any() else few


def zeros_as_non_detects(cells: Cells, columns: Mask) -> Cells:
    """Censor readings of 0 or less, in these columns, at the column's least positive value."""
    if not columns.any():
        return cells
    least = cells.extreme(np.minimum, np.where(cells.hi > 0, cells.hi, np.inf), np.inf)[cells.cols]
    zero = columns[cells.cols] & (cells.hi <= 0)
    return replace(cells, lo=np.where(zero, -np.inf, cells.lo), hi=np.where(zero, least, cells.hi))


def _dilution_series(cells: Cells) -> Mask:
    """Say which columns have values and limits at two-fold steps, and run off that scale."""
    m = cells.shape[1]
    if cells.all_exact():
        return np.zeros(m, bool)
    some = sample_columns(cells, DILUTION_SAMPLE)
    ends = np.where(some.lo > 0, some.lo, some.hi)
    steps = np.log2(np.where((ends > 0) & (ends < np.inf), ends, np.nan))
    steps -= steps[np.searchsorted(some.cols, some.cols)]
    off_step = ~(np.abs(steps - steps.round()) < DILUTION_TOLERANCE)
    marks = off_step, np.abs(steps) > 0.5, (some.lo <= 0) | np.isinf(some.hi)
    n_off_step, n_diluted, n_censored = (some.count(1, each) for each in marks)
    found: Mask = (n_off_step == 0) & (n_diluted >= FEWEST_DILUTED) & (n_censored > 0)
    return found


def _fullest(counts: Integers, size: int) -> Mask:
    """Choose the lines with the most cells, spread evenly among those that tie."""
    scatter = np.arange(len(counts)) * 0.6180339887 % 1
    chosen = np.zeros(len(counts), bool)
    chosen[np.argsort(scatter - counts)[:size]] = True
    return chosen & (counts > 0)


def _shapes(some: Cells) -> tuple[Floats, Floats, Integers]:
    """Return each column's case for logs, its span, and how many cells it has measured.

    The first compares how far the measured values, and their logs, lie from a straight line on a
    normal probability plot. Censored cells only take up their ranks, as do the extremes, at which
    values may have piled up. `some` is sorted.
    """
    m, values = some.shape[1], some.stand_ins()
    sizes = np.bincount(some.cols, minlength=m)
    starts = np.cumsum(sizes) - sizes
    scores = ndtri((np.arange(len(some)) - starts[some.cols] + 0.5) / sizes[some.cols])
    values = np.where(some.lo > 0, values, some.hi)
    ends = np.append(values, 1).take([starts, starts + sizes - 1], mode="clip")
    inner = (ends[0][some.cols] < values) & (values < ends[1][some.cols])
    exact = inner & (some.lo > 0) & (some.hi < 2 * some.lo)
    cols, values = some.cols[exact], (values / ends[1][some.cols])[exact]
    counts = np.bincount(cols, minlength=m)

    def centred(x: Floats) -> Floats:
        offsets: Floats = x - (np.bincount(cols, x, m) / np.maximum(counts, 1))[cols]
        return offsets

    def misfit(x: Floats, z: Floats) -> Floats:
        xz, xx, zz = (np.bincount(cols, a * b, m) for a, b in ((x, z), (x, x), (z, z)))
        unexplained: Floats = 1 + 1e-9 - xz**2 / np.maximum(xx * zz, 1e-300)
        return unexplained

    z = centred(scores[exact])
    log_odds = np.log(misfit(centred(values), z) / misfit(centred(np.log(values)), z))
    return log_odds, ends[1] / ends[0], counts


def _look_lognormal(cells: Cells, counts: Integers, is_narrow: bool, positive: Mask) -> Mask:
    """Return the `positive` columns that look lognormal: all or none, unless they are few."""
    judged = _fullest(counts * positive, FEW_COLUMNS)
    some = sample_columns(cells, judged * SAMPLE, counts)
    log_odds, spans, sizes = _shapes(some[inliers(logarithms(some, np.array([True])))])
    shown, wide = judged & (sizes >= FEWEST), spans >= LEAST_SPAN
    votes = np.where(shown, log_odds > 0, spans >= DECISIVE_SPAN)
    voters = (shown & wide if is_narrow else shown) if shown.any() else judged
    share = votes[voters].sum() / max(voters.sum(), 1)
    if not is_narrow:
        return positive & bool(share > 1 / 3 and wide[judged].mean() > 1 / 5)
    most = share > 1 / 2
    clear = np.abs(log_odds) > np.log(CLEARLY) + 4 / np.sqrt(np.maximum(sizes, 1))
    own = np.where(shown, wide & np.where(clear, log_odds > 0, most), (most & (spans > 1)) | votes)
    own &= most | (spans >= AMOUNT_SPAN)
    # What dilutes or enriches some amounts acts on all, whatever the shape of each on its own.
    amounts = (np.bincount(some.cols, some.lo <= 0, len(counts)) > 0) | (spans >= AMOUNT_SPAN)
    chosen: Mask = judged & (own | (amounts & most))
    return chosen


def _trial_cells(
    cells: Cells, counts: tuple[Integers, Integers], rank: int, log: Mask
) -> tuple[Cells, Mask]:
    """Return a small matrix of the fullest rows and columns, and which columns those are."""
    size = counts[0].sum()
    n, m = map(np.count_nonzero, counts)
    rows = _fullest(counts[0], int(TRIAL_COLUMN * rank * n * m / size))
    cols = _fullest(counts[1] * (1 + log), int(TRIAL_ROW * rank * n * m / size))
    return cells[rows[cells.rows] & cols[cells.cols]].renumbered(rows, cols), cols


def _trial_loss(
    cells: Cells, log: Mask, judged: Mask, is_narrow: bool, rank: int, threads: int
) -> float:
    """Return minus the log density of a held-out cell of the `judged` columns, plus a constant."""
    partition, (n, m) = Partition.by_work(cells), cells.shape
    cells = partition.send(cells)
    logs, values = logarithms(cells, log), cells.stand_ins()
    transform = by_column(logs, log) if is_narrow else uniform(logs, log)
    problem = Problem(transform.standardize_scaled(logs), partition, 0, threads)
    hidden = _core.assign_folds(cells.rows, cells.cols, HIDDEN_ONE_IN, 0) == 0
    inside = (cells.least(values) < values) & (values < -cells.least(-values))  # Ties tell nothing.
    scored = hidden & judged[cells.cols] & cells.two_sided() & inside
    test, sizes = problem.cells[scored], cells.count(1, scored)
    rank = min(rank, (m + 1) // 2, 1 + cells.size // (5 * (n + m) // 2))
    solver = ALS(problem, Form(rank, not is_narrow, True), ~hidden)
    point, best, alpha = solver.start(), np.inf, problem.cells.noise_norm()

    def roots(part: Cells) -> Floats:
        """The density falls with the root of an error, so that a few large ones decide nothing."""
        errors = solver.predict(solver.factors(point), part) - part.stand_ins()
        return np.bincount(part.cols, np.abs(errors) ** 0.5, m).astype(float)

    for step in range(TRIAL_STEPS):
        solver.step(point, alpha := alpha * 0.7)
        if step % 2:
            score = float(sizes @ np.log((test.total(roots) / np.maximum(sizes, 1)) ** 2 + 1e-12))
            if score > (best := min(best, score)) + MARGIN * sizes.sum():
                break
    jacobian = logs[scored].total(lambda part: part.hi[log[part.cols]].sum())
    return float(best + sizes @ np.log(transform.spread[:-1]) + jacobian) / max(int(sizes.sum()), 1)

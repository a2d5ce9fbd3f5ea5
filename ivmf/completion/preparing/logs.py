"""Which columns to model by their logarithms.

A column gets logs if its values look more lognormal than normal. Sums of skewed factors look so
too, so a quick low-rank fit on each scale then has the last word.
"""

import numpy as np
from scipy.special import ndtri

from ivmf import _core
from ivmf._runtime import communicator
from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.preparing.survey import FEW_COLUMNS, SAMPLE, Survey, sample, tame
from ivmf.completion.preparing.units import own_units, plain_units
from ivmf.completion.solvers.als import ALS
from ivmf.completion.solvers.path import Form, Path
from ivmf.completion.values.cells import Cells
from ivmf.completion.values.factors import product
from ivmf.completion.values.problem import Problem
from ivmf.completion.values.transform import logarithms, telling

# Over a smaller ratio of values, a logarithm is nearly a straight line.
LEAST_SPAN = 3.0
# Among lognormal columns, one with this ratio, or with a detection limit, is an amount too.
AMOUNT_SPAN = 8.0
# Fewer measured cells than this show no shape, and only so wide a span speaks for logs.
FEWEST, TELLING_SPAN = 8, 30.0
# A column goes against the others where one scale's misfit is this many times the other's.
CLEARLY = 2.0
# For each factor, the trial keeps about this many cells in a row and in a column.
TRIAL_ROW, TRIAL_COLUMN = 3, 15
TRIAL_RANKS, TRIAL_STEPS, HIDDEN_ONE_IN = (10, 40), 24, 6
# A smaller difference in the log density of a cell is within the trial's own error.
MARGIN = 0.2


def _fullest(counts: Integers, size: int) -> Mask:
    """Choose the lines with the most cells, spread evenly among those that tie."""
    scatter = np.arange(len(counts)) * 0.6180339887 % 1
    chosen = np.zeros(len(counts), bool)
    chosen[np.argsort(scatter - counts)[:size]] = True
    return chosen & (counts > 0)


def _shapes(some: Cells) -> tuple[Floats, Floats, Integers]:
    """Return each column's evidence for logs, its span, and how many cells it has measured.

    The evidence compares how far the measured values, and their logs, lie from a straight line on a
    normal probability plot. Bounded cells only take up their ranks, as do the extremes, at which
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
    evidence = np.log(misfit(centred(values), z) / misfit(centred(np.log(values)), z))
    return evidence, ends[1] / ends[0], counts


def _skewed(cells: Cells, survey: Survey, positive: Mask) -> Mask:
    """Return the `positive` columns that look lognormal: all or none, unless they are few."""
    counts = survey.counts[1]
    judged = _fullest(counts * positive, FEW_COLUMNS)
    some = sample(cells, judged * SAMPLE / np.maximum(counts, 1))
    with communicator.using(communicator.SERIAL):
        evidence, spans, sizes = _shapes(some[tame(logarithms(some, np.array([True])))])
    shown, wide = judged & (sizes >= FEWEST), spans >= LEAST_SPAN
    votes = np.where(shown, evidence > 0, spans >= TELLING_SPAN)
    voters = (shown & wide if survey.is_narrow else shown) if shown.any() else judged
    share = votes[voters].sum() / max(voters.sum(), 1)
    if not survey.is_narrow:
        return positive & bool(share > 1 / 3 and wide[judged].mean() > 1 / 5)
    most = share > 1 / 2
    clear = np.abs(evidence) > np.log(CLEARLY) + 4 / np.sqrt(np.maximum(sizes, 1))
    own = np.where(shown, wide & np.where(clear, evidence > 0, most), (most & (spans > 1)) | votes)
    own &= most | (spans >= AMOUNT_SPAN)
    # What dilutes or enriches some amounts acts on all, whatever the shape of each on its own.
    amounts = (np.bincount(some.cols, some.lo <= 0, len(counts)) > 0) | (spans >= AMOUNT_SPAN)
    chosen: Mask = judged & (own | (amounts & most))
    return chosen


def _trial_cells(cells: Cells, survey: Survey, rank: int, log: Mask) -> tuple[Cells, Mask]:
    """Return a small matrix of the fullest rows and columns, and which columns those are."""
    size = survey.counts[0].sum()
    n, m = map(np.count_nonzero, survey.counts)
    rows = _fullest(survey.counts[0], int(TRIAL_COLUMN * rank * n * m / size))
    cols = _fullest(survey.counts[1] * (1 + log), int(TRIAL_ROW * rank * n * m / size))
    return cells[rows[cells.rows] & cols[cells.cols]].renumbered(rows, cols), cols


def _surprise(cells: Cells, log: Mask, asked: Mask, narrow: bool, rank: int, threads: int) -> float:
    """Return minus the log density of a hidden cell of the `asked` columns, up to a constant."""
    logs, (n, m) = logarithms(cells, log), cells.shape
    transform = own_units(logs, log) if narrow else plain_units(logs, log)
    path = Path(Problem(transform.standardize(cells), transform, 0, threads), TRIAL_STEPS, 0)
    hidden = _core.deal(cells.rows, cells.cols, HIDDEN_ONE_IN, 0) == 0
    group, values = communicator.current(), cells.stand_ins()
    least, most = group.min(values.min(initial=np.inf)), group.max(values.max(initial=0))
    scored = (
        hidden & asked[cells.cols] & cells.two_sided() & (least < values) & (values < most)
    )  # Ties tell nothing.
    sizes = cells.count(1, scored)
    rank = min(rank, (m + 1) // 2, 1 + cells.total(len) // (5 * (n + m) // 2))
    solver = ALS(path.problem, Form(rank, not narrow, True), ~hidden)
    test, _ = solver.homes.bring(path.cells[scored])
    local = solver.homes.local(test)
    point, best, alpha = solver.start(), np.inf, path.top
    for step in range(TRIAL_STEPS):
        solver.step(point, alpha := alpha * 0.7)
        if step % 2:
            errors = (
                product(*solver.factors(point), local.rows, local.cols, threads) - test.stand_ins()
            )
            # The density falls with the root of an error, so that a few large ones decide nothing.
            roots = group.sum(np.bincount(test.cols, np.abs(errors) ** 0.5, m))
            score = float(sizes @ np.log((roots / np.maximum(sizes, 1)) ** 2 + 1e-12))
            if score > (best := min(best, score)) + MARGIN * sizes.sum():
                break
    stretch = logs[scored].total(lambda part: part.hi[log[part.cols]].sum())
    return float(best + sizes @ np.log(transform.scale[:-1]) + stretch) / max(int(sizes.sum()), 1)


def choose_logs(cells: Cells, survey: Survey, rank: int, threads: int) -> Mask:
    """Return the columns that logarithms explain better, in a model of up to this rank."""
    m = cells.shape[1]
    if survey.is_ratings:
        return np.zeros(m, bool)
    positive = cells.count(1, cells.signed() | (cells.hi == 0)) == 0
    cells = telling(cells, positive)
    if not positive.any() or not (survey.is_table or positive.all()):
        return np.zeros(m, bool)
    log = _skewed(cells, survey, positive)
    dilutions: Mask = survey.dilutions & positive
    if not (log & ~dilutions).any():
        return dilutions
    rank = int(np.clip(rank, *TRIAL_RANKS))
    trial, kept = _trial_cells(cells, survey, rank, log)
    trial = trial[tame(logarithms(trial, log[kept]))]
    with_logs, without = (
        _surprise(trial, each[kept], log[kept], survey.is_narrow, rank, threads)
        for each in (log, log & False)
    )
    return dilutions | log if with_logs < without + MARGIN else dilutions

"""Each column's scale: its values, or a curve of them, which is their logs or their logits.

The censored likelihoods of the two are compared. The few values above a high limit look normal on
any scale, and a linear model would then misplace the hidden ones, so the curve has the benefit of
the doubt. Sums of skewed factors look lognormal too, and amounts from several sources look like
neither, so a low-rank fit on each scale has the last word.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ivmf import _core
from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.choices.layout import FEW_COLUMNS, SAMPLE, Layout, inliers, sample_columns
from ivmf.completion.choices.marginals import Curves, Normals, fit_normals
from ivmf.completion.choices.standardisation import by_column, depth_below_zero, uniform_if_alike
from ivmf.completion.choices.steps import look_discrete
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Problem
from ivmf.completion.data.distributed import Partition
from ivmf.completion.least_squares import ALS, Form

# The prior log odds for a curve. They are reversed in a matrix under FEWEST by FEWEST, where a
# trial could not tell if the curve is wrong.
DOUBT, FEWEST = 3.0, 8
# Over values whose logs have a smaller standard deviation, the curve is nearly a straight line.
NARROW = 0.3
# For each factor, the trial keeps about this many cells in a row and in a column.
TRIAL_CELLS, TRIAL_RANKS, TRIAL_FOLDS = (3, 15), (10, 40), 6
# It rules out curves if a cell's log density then gains this share of that standard deviation.
MARGIN = 0.2


def choose_scale(
    cells: Cells,
    recorded: Cells,
    layout: Layout,
    rank: int,
    threads: int,
    *,
    discrete: Mask | None = None,
    curves: Curves | None = None,
) -> tuple[Cells, Mask, str]:
    """Return the cells to model, the columns that take their curves, and the reason.

    By default the curves are logs. A `discrete` column has none. Zeros do not rule out logs in a
    table: in a column that gets them, they become non-detects.
    """
    m = cells.shape[1]
    none, curves = np.zeros(m, bool), curves or Curves.logs(m)
    if layout.is_ratings:
        return cells, none, "linear, as for any rating scale"
    allowed = cells.count(1, cells.signed() | (cells.hi == 0)) == 0
    if layout.is_table:
        discrete = look_discrete(cells) if discrete is None else discrete
        allowed |= np.isfinite(depth_below_zero(cells)[:-1]) | np.isfinite(curves.top)
        allowed &= ~discrete
    if not allowed.any() or not (layout.is_table or allowed.all()):
        return cells, none, "linear, as values are negative, on steps, or zeros in a sparse matrix"

    counts = recorded.count(0), recorded.count(1)
    judged = allowed if layout.is_table else _fullest(counts[1], FEW_COLUMNS)
    some = curves.inside(sample_columns(cells, judged * SAMPLE, counts[1]))
    if not len(some):
        return cells, none, "linear, as no value is positive"
    some = _with_one_low_limit(some[inliers(curves.apply(some, judged))])
    bent = curves.fit(some)
    evidence = bent.log_likelihood - (straight := fit_normals(some)).log_likelihood
    curved, amounts = _favoured(evidence, straight, bent, _varying(some))
    if not layout.is_table:  # Its columns are one quantity.
        curved = amounts = np.full(m, 2 * (curved & (evidence > 0)).sum() > judged.sum())
    if amounts.any():
        margin = MARGIN * min(float(np.median(bent.deviation[amounts & judged])), 1)
        modelled = zeros_as_non_detects(cells, amounts & np.isinf(curves.top))
        gain, error = 0.0, np.inf
        for gain, error in _trials(modelled, counts, curves, amounts, layout, rank, threads):
            if abs(gain - margin) > 3 * error:
                break
        if gain - error > margin:
            return cells, none, "linear, as a trial fit predicts held-out cells better without logs"
        curved = amounts if gain + error < 0 else curved
    reason = f"logs or logits for {curved.sum()} columns, by their censored likelihoods"
    return zeros_as_non_detects(cells, curved & np.isinf(curves.top)), curved, reason


def zeros_as_non_detects(cells: Cells, columns: Mask) -> Cells:
    """Censor readings of 0 or less, in these columns, at the column's least positive value."""
    if not columns.any() or cells.least(cells.hi) > 0:
        return cells
    least = cells.extreme(np.minimum, np.where(cells.hi > 0, cells.hi, np.inf), np.inf)[cells.cols]
    zero = columns[cells.cols] & (cells.hi <= 0)
    return replace(cells, lo=np.where(zero, -np.inf, cells.lo), hi=np.where(zero, least, cells.hi))


def _with_one_low_limit(some: Cells) -> Cells:
    """Raise the limits that lie under all of a column's measured values to the highest of them.

    They may have been set with the values in view, and would then misstate the column's shape.
    """
    least = some.extreme(np.minimum, np.where(some.exact(), some.hi, np.inf), np.inf)
    is_low = np.isinf(some.lo) & (some.hi <= least[some.cols])
    highest = some.extreme(np.maximum, np.where(is_low, some.hi, -np.inf), -np.inf)
    return replace(some, hi=np.where(is_low, highest[some.cols], some.hi))


def _varying(cells: Cells) -> Mask:
    """Say which columns no single value could explain."""
    least, greatest = cells.extent()
    varying: Mask = (least < greatest)[:-1]
    return varying


def _speak_against(votes: Floats) -> bool:
    """Say whether columns together favour the linear scale. In few cells, each leans a little."""
    return bool(votes.sum() < -DOUBT * (1 + len(votes) / 10))


def _favoured(
    evidence: Floats, straight: Normals, bent: Normals, varying: Mask
) -> tuple[Mask, Mask]:
    """Return the columns that the `evidence` puts on their curves, and all that look like amounts.

    What dilutes or enriches some amounts acts on all, whatever the shape of each on its own. So
    they all take their curves, unless the columns together speak against that.
    """
    known = bent.n_measured + bent.n_censored
    limited = 10 * bent.n_censored > known
    if not varying.any():
        return limited, limited
    # A column may be wider than its few measured values suggest.
    chance = np.exp(2 / np.sqrt(np.maximum(bent.n_measured, 1)))
    widths = np.where(varying, bent.deviation * chance, np.where(limited, np.inf, 0))
    odds = DOUBT if known.max() >= FEWEST or known.sum() >= FEWEST**2 else -DOUBT
    amounts = (widths >= 1.5 * NARROW) & (odds > 0)
    votes = np.clip(evidence, -DOUBT, DOUBT)  # No one column can carry the others.
    if votes[varying].mean() < -DOUBT / 3 or _speak_against(votes[varying]):
        # Censored columns keep the benefit of the doubt, unless they are narrow and agree.
        own = varying & limited
        if _speak_against(votes[own]) and np.median(widths[own]) < 3 * NARROW:
            limited = np.zeros_like(limited)
        curved = (widths >= NARROW) & (evidence + np.where(limited, odds, -DOUBT) > 0)
        return curved, curved | amounts

    convincing = evidence + np.where(widths >= NARROW, odds, -DOUBT) > 0
    curved = amounts | (convincing & (1.5 * widths >= NARROW))
    # Many columns may show together what none shows alone. Narrow ones need logs only if their
    # spreads follow their sizes, as those of proteins do.
    typical, wider = np.quantile(bent.deviation[varying], [0.5, 0.75])
    on_curve, on_line = (
        np.ptp(np.quantile(np.log(each.deviation[varying]), [0.25, 0.75]))
        for each in (bent, straight)
    )
    follow_sizes = on_line > on_curve * (2 + 10 / np.sqrt(varying.sum()))
    if votes[varying].sum() > DOUBT and (max(1.5 * typical, wider) >= NARROW or follow_sizes):
        curved |= 2 * widths * chance > typical
    return curved, curved


def _fullest(counts: Integers, size: int) -> Mask:
    """Choose the lines with the most cells, spread evenly among those that tie."""
    scatter = np.arange(len(counts)) * 0.6180339887 % 1
    chosen = np.zeros(len(counts), bool)
    chosen[np.argsort(scatter - counts)[:size]] = True
    return chosen & (counts > 0)


def _trials(
    cells: Cells,
    counts: tuple[Integers, Integers],
    curves: Curves,
    curved: Mask,
    layout: Layout,
    rank: int,
    threads: int,
) -> Iterator[tuple[float, float]]:
    """Yield the log density that a held-out cell gains without curves, and its standard error.

    Each figure is from one more fold of a small matrix, of the fullest rows and columns.
    """
    (n, m), rank = map(np.count_nonzero, counts), int(np.clip(rank, *TRIAL_RANKS))
    n_cols, n_rows = (int(each * rank * n * m / counts[0].sum()) for each in TRIAL_CELLS)
    rows, cols = _fullest(counts[0], n_rows), _fullest(counts[1] * (1 + curved), n_cols)
    cells = cells[rows[cells.rows] & cols[cells.cols]]
    on_curves = curves.apply(cells, curved)
    usable = on_curves.known() & _varying(cells)[cells.cols]
    cells = cells[usable]
    cells = cells[inliers(on_curves[usable])]
    cols &= cells.count(1) > 0
    if not (cols & curved).any() or cols.sum() < 2:
        return
    cells, curved = cells.renumbered(rows, cols), curved[cols]
    curves, partition = Curves(curves.bottom[cols], curves.top[cols]), Partition.by_work(cells)
    cells = partition.send(cells)
    on_curves = curves.apply(cells, curved)
    folds, values = _core.assign_folds(cells.rows, cells.cols, TRIAL_FOLDS, 0), cells.stand_ins()
    inner = (cells.least(values) < values) & (values < -cells.least(-values))  # Ties tell nothing.
    measured = curved[cells.cols] & on_curves.two_sided() & inner
    # A censored cell gains nothing: where those are many, the few others say little of the scale.
    share = cells.count(1, measured).sum() / cells.count(1)[curved].sum()
    gains = np.zeros(len(cells))
    for fold in range(TRIAL_FOLDS):
        if not cells.count(1, scored := measured & (folds == fold)).any():
            continue
        with_curves, without = (
            _losses(Problem(each, partition, 0, threads), log, folds == fold, scored, layout, rank)
            for each, log in ((on_curves, curved), (cells, curved & False))
        )
        gains[scored] = with_curves - curves.log_slopes(cells[scored]) - without
        so_far = replace(cells, lo=gains, hi=gains)[measured & (folds <= fold)]
        if so_far.size >= FEWEST:
            yield share * so_far.mean(), share * so_far.spread() / np.sqrt(so_far.size)


def _losses(
    problem: Problem, curved: Mask, hidden: Mask, scored: Mask, layout: Layout, rank: int
) -> Floats:
    """Fit the cells that are not hidden, and return minus the log density of each scored one.

    The density falls with the root of an error, so that a few large ones decide nothing.
    """
    cells, (n, m), is_narrow = problem.cells, problem.cells.shape, layout.is_narrow
    transform = (
        by_column(cells, curved) if is_narrow else uniform_if_alike(cells, curved, centred=False)
    )
    problem = replace(problem, cells=transform.standardize_scaled(cells))
    test, sizes = problem.cells[scored], cells.count(1, scored)
    rank = min(rank, (m + 1) // 2, 1 + cells.size // (5 * (n + m) // 2))
    solver = ALS(problem, Form(rank, not is_narrow, True), ~hidden)
    point, alpha = solver.start(), problem.cells.noise_norm()
    best, losses = np.inf, np.empty(0)
    for _ in range(12):
        for _ in range(2):
            solver.step(point, alpha := alpha * 0.7)
        roots = np.abs(solver.predict(solver.factors(point), test) - test.stand_ins()) ** 0.5
        sums = replace(test, lo=roots, hi=roots).total(lambda c: np.bincount(c.cols, c.lo, m) * 1.0)
        usual = sums / np.maximum(sizes, 1) + 1e-6
        if (score := 2 * sizes @ np.log(usual) / sizes.sum()) < best:
            best, losses = score, 2 * (np.log(usual[test.cols]) + roots / usual[test.cols])
        elif score > best + 0.2:
            break
    return losses + np.log(transform.spread[test.cols])

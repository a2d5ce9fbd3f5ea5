"""What each heuristic of completion earns on real data, found by switching off one at a time.

python -m benchmarks.ablation [--seeds 2] [heuristics]

A heuristic is tried on the suites of tasks that it can affect. Each line gives figures without it,
as ratios to those with it: the error's geometric mean and its worst task, the interval score of the
90% intervals, for which lower is better, and the CPU time. The intervals' coverage is given with
and without. "another seed" shows how far chance moves these.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from benchmarks.blanks import hide_along_curve, read_cohort
from benchmarks.ratings import filmtrust, genres, movielens_u1
from benchmarks.realdata import data_folder
from benchmarks.tables import TABLES, Task, known_covariates
from ivmf import CMC, PMF, BayesianImputer, BayesianMF, IntervalArray, Observations, read_table
from ivmf.completion.choices.standardisation import pooled
from ivmf.completion.factor_model.draws import SUSPECT


class Score(NamedTuple):
    """How near a model came to hidden values."""

    error: float
    interval_score: float = np.nan
    coverage: float = np.nan


# Each trial takes a seed.
Trials = Iterator[tuple[str, Callable[[int], Score]]]


def score(truth: np.ndarray, estimates: np.ndarray, *ends: np.ndarray) -> Score:
    """Score estimates, and any 90% intervals. An interval without a lower end counts as long."""
    error = float(np.sqrt(np.mean((estimates - truth) ** 2)))
    if not ends:
        return Score(error)
    lo, hi = np.clip(ends, estimates - 20, estimates + 20)
    misses = np.maximum(lo - truth, 0) + np.maximum(truth - hi, 0)
    return Score(error, float(np.mean(hi - lo + 20 * misses)), float(np.mean(misses == 0)))


def _on_table(kind: type, task: Task, seen: Any, settings: dict, is_new: bool, seed: int) -> Score:
    """Score logs, in deviations of each column: of all rows, or of a third that are new."""
    new = np.arange(len(seen)) % 3 == 0 if is_new else slice(None)
    limits = {"floor": task.floor} if task.floor else {}
    model = kind(random_state=seed, **limits, **settings).fit(seen[~new] if is_new else seen)
    tables = [model.transform(seen[new]) if is_new else model.complete()]
    if hasattr(model, "sample"):
        tables += model.transform_interval(seen[new]) if is_new else model.complete_interval()
    values = [task.truth[new], *(table[task.seen.columns].to_numpy() for table in tables)]
    logs = np.log(np.maximum(values, task.truth.min(axis=0) / 100)) / np.log(task.truth).std(axis=0)
    return score(*logs[:, task.hidden[new]])


def _with_faults(task: Task, fault: str) -> pd.DataFrame:
    """Spoil a few measured cells, as a laboratory's file might."""
    lo = task.seen.to_numpy(copy=True)
    hi, random = lo.copy(), np.random.default_rng(1)
    chosen = np.zeros(lo.shape, bool)
    chosen.flat[random.choice(np.flatnonzero(~task.hidden), 3, replace=False)] = True
    if fault == "mistyped":
        lo[chosen] = hi[chosen] = 1000 * lo[chosen]
    elif fault == "zeros":  # Each column's least value is written as 0.
        least = lo == np.nanmin(lo, axis=0)
        lo[least] = hi[least] = 0
    else:
        lo[chosen], hi[chosen] = lo[chosen] / 2, 1e4 * hi[chosen]
    return IntervalArray(lo, hi).to_frame(columns=task.seen.columns)


def tables(
    data: Path, kind: type, names: tuple[str, ...], *, change: str = "", rows: int | None = None
) -> Trials:
    """Hide cells of the first `rows` of the eight tables.

    A `change` adds "covariates" or a fault, or makes some rows "new".
    """
    for name in names:
        for table in TABLES:
            task, settings = Task(pd.read_csv(data / f"tables/{table}.csv")[:rows], name), {}
            seen = task.seen
            if change == "covariates":
                known = known_covariates(data, table)[:rows]
                seen, settings = pd.concat([seen, known], axis=1), {"covariates": list(known)}
            elif change in ("mistyped", "zeros", "loose"):
                seen = _with_faults(task, change)
            yield f"{table} {name}", partial(_on_table, kind, task, seen, settings, change == "new")


def rare_class(data: Path) -> Trials:
    """Raise one column by five deviations in a class of six rows, and hide it in three of them."""
    for table in ("cachexia", "kola_moss", "mcad"):
        truth, rare = pd.read_csv(data / f"tables/{table}.csv")[:40], np.arange(40) < 6
        first = truth.columns[0]
        truth[first] *= np.exp(5 * np.log(truth[first]).std() * rare)
        task = Task(truth, "mcar20")
        task.hidden = np.outer(np.arange(40) < 3, truth.columns == first)
        seen = truth.mask(task.hidden).assign(site=np.where(rare, "polluted", "clean"))
        yield table, partial(_on_table, BayesianImputer, task, seen, {}, False)


def _on_assay(kind: type, cells: IntervalArray, hidden: np.ndarray, truth: Any, seed: int) -> Score:
    model = kind(random_state=seed, max_iter=600).fit(cells)
    ends = model.complete_interval() if hasattr(model, "sample") else ()
    return score(*np.log2(np.maximum([truth, model.complete(), *ends], 1e-3))[:, hidden])


def assays(data: Path, kind: type) -> Trials:
    """Hide titres at random, and beyond a short series of dilutions; and strong affinities."""
    titres = IntervalArray.from_frame(read_table(data / "h3n2-hi/h3map2004_hitable.csv"))
    measured = titres.lo == titres.hi
    hidden = measured & (np.random.default_rng(0).random(measured.shape) < 0.1)
    seen = IntervalArray(*(np.where(hidden, np.nan, end) for end in (titres.lo, titres.hi)))
    yield "H3N2", partial(_on_assay, kind, seen, hidden, titres.hi)
    kd = np.loadtxt(next((data / "davis").glob("drug-target*")))
    seen = IntervalArray(kd).censor(floor=100, ceiling=1e4)
    yield "Davis", partial(_on_assay, kind, seen, kd < 100, kd)
    for table in ("llobregat", "kola_moss"):
        values = pd.read_csv(data / f"tables/{table}.csv").to_numpy()[:200]
        values = values / np.median(values, axis=0)
        steps = IntervalArray(2 ** np.log2(values).round()).censor(floor=1, ceiling=4)
        yield f"{table} in dilutions", partial(_on_assay, kind, steps, steps.lo < steps.hi, values)


def _on_cohort(truth: np.ndarray, seen: np.ndarray, hidden: np.ndarray, seed: int) -> Score:
    model = BayesianImputer(random_state=seed, max_iter=300).fit(seen)
    return score(*np.array([truth, model.complete(), *model.complete_interval()])[:, hidden])


def cohorts(data: Path) -> Trials:
    """Hide the faint values of intensity tables."""
    for name in ("plasma", "plaque", "degraaf", "gianetto"):
        yield name, partial(_on_cohort, *hide_along_curve(read_cohort(data, name), 0))


def _on_ratings(
    make: Callable, train: Observations, test: Observations, seed: int, **features: Any
) -> Score:
    model = make(random_state=seed).fit(train, **features)
    ends = model.predict_interval(test.rows, test.cols) if hasattr(model, "sample") else ()
    return score(test.lo, model.predict(test.rows, test.cols), *ends)


def _rating_splits(data: Path) -> dict[str, tuple[Observations, Observations]]:
    rows, cols, values = pd.read_csv(data / "kiba/scores.csv.gz").to_numpy()[:, :3].T
    kiba = Observations(rows.tolist(), cols.tolist(), values.astype(float))
    others = {"FilmTrust": filmtrust(data), "KIBA": kiba}
    splits = {name: cells.split(random_state=0) for name, cells in others.items()}
    return {"MovieLens": movielens_u1(data)} | splits


def ratings(data: Path, make: Callable) -> Trials:
    """Predict held-out cells of sparse matrices."""
    for name, split in _rating_splits(data).items():
        yield name, partial(_on_ratings, make, *split)


def unrated(data: Path) -> Trials:
    """Predict the ratings of a tenth of the films, without their genres and with them."""
    ratings, _ = movielens_u1(data)
    cold = ratings.cols % 10 == 0
    split = [
        Observations(part.rows, part.cols, part.lo) for part in (ratings[~cold], ratings[cold])
    ]
    make = partial(BayesianMF, max_iter=150)
    yield "no features", partial(_on_ratings, make, *split)
    yield "genres", partial(_on_ratings, make, *split, col_features=genres(data))


def _misses(train: Observations, test: Observations, seed: int) -> Score:
    liked = test[test.lo > train.lo.mean()]
    lists = PMF(random_state=seed).fit(train).recommend(np.unique(liked.rows), by="choice")
    hits = lists.merge(pd.DataFrame({"row": liked.rows, "col": liked.cols}))
    return Score(len(lists) / len(hits))


def top_ten(data: Path) -> Trials:
    """Recommend by choice. The error is the inverse of the precision."""
    for name, split in _rating_splits(data).items():
        yield name, partial(_misses, *split)


CENSORED, MISSING = ("cens30", "cens60"), ("mcar20",)
SUITES: dict[str, Callable[[Path], Trials]] = {
    "censored": partial(tables, kind=BayesianImputer, names=CENSORED),
    "mostly censored": partial(tables, kind=BayesianImputer, names=("cens85",)),
    "missing": partial(tables, kind=BayesianImputer, names=MISSING),
    "40 rows": partial(tables, kind=BayesianImputer, names=("cens60", "mcar20"), rows=40),
    "covariates": partial(
        tables, kind=BayesianImputer, names=("cens30",), change="covariates", rows=60
    ),
    **{
        fault: partial(tables, kind=BayesianImputer, names=MISSING, change=fault, rows=200)
        for fault in ("mistyped", "zeros", "loose")
    },
    "rare class": rare_class,
    "faint": cohorts,
    "assays": partial(assays, kind=BayesianImputer),
    "MF, mistyped": partial(tables, kind=BayesianMF, names=MISSING, change="mistyped", rows=200),
    "MF, new rows": partial(
        tables, kind=BayesianMF, names=("cens30", "mcar20"), change="new", rows=200
    ),
    "MF, ratings": partial(ratings, make=partial(BayesianMF, max_iter=150)),
    "MF, unrated": unrated,
    "CMC, tables": partial(tables, kind=CMC, names=("cens30", "mcar20")),
    "CMC, ratings": partial(ratings, make=CMC),
    "PMF, tables": partial(tables, kind=PMF, names=MISSING),
    "PMF, ratings": partial(ratings, make=PMF),
    "PMF, own steps": partial(ratings, make=partial(PMF, learning_rate=0.05)),
    "top ten": top_ten,
}


USUAL = ["censored", "missing"]
TAILS = ["censored", "mostly censored", "40 rows", "assays"]
SMALL, LARGE = ["CMC, tables", "PMF, tables"], ["CMC, ratings", "PMF, ratings"]


def _not_carried(_: np.ndarray, precisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, width = precisions.shape
    return np.tile(np.eye(width), (count, 1, 1)), np.zeros((count, width))


def _no_piles(cells: Any, *_: Any) -> np.ndarray:
    return np.zeros((2, cells.shape[1] + 1), int)


def _no_curves(evidence: np.ndarray, *_: Any) -> np.ndarray:
    return np.zeros((2, len(evidence)), bool)


# By name: the suites, and the names in ivmf.completion to replace.
HEURISTICS: dict[str, tuple[list[str], dict[str, Any]]] = {
    "logs": (USUAL, {"choices.scale._favoured": _no_curves}),
    "trial of logs": ([*USUAL, "assays"], {"choices.scale._trials": lambda *_: ()}),
    "benefit of the doubt": (["mostly censored", "40 rows"], {"choices.scale.DOUBT": 0}),
    "piles of zeros": (["zeros"], {"choices.columns._count_piles": _no_piles}),
    "open loose ends": (["loose"], {"choices.layout.LOOSE": 0}),
    "robust spreads": (["MF, mistyped"], {"choices.layout.FEWEST_FOR_OUTLIERS": np.inf}),
    "own spreads": (USUAL, {"choices.sampling.by_column": pooled}),
    "shrunk spreads": (USUAL, {"choices.standardisation._shrunk": lambda found, *_: found + 1e-9}),
    "factor model": ([*USUAL, "40 rows"], {"choices.sampling.EVEN_ROWS": 0}),
    "mixture": ([*USUAL, "40 rows"], {"choices.sampling.MOST_MIXTURE_COLUMNS": 0}),
    "rank by row length": (USUAL, {"choices.sampling.MOST_IMPUTER_RANK": 10}),
    "outliers": (["MF, mistyped"], {"choices.sampling.LEAST_DENSITY_FOR_OUTLIERS": 2}),
    "growing rank": (["MF, ratings"], {"factor_model.pilot.IN_USE": np.inf}),
    "plausible hits": (["MF, ratings"], {"choices.pilot_plan.IMPLAUSIBLE": 0}),
    "pattern": (["MF, ratings"], {"choices.sampling.LEAST_STRUCTURE": np.inf}),
    "pull to the median": (
        TAILS,
        {"choices.sampling.choose_pulls": lambda _, tails, __: (0 * tails.width, "")},
    ),
    "stretched tails": (TAILS, {"choices.tails.WIDEST": 0}),
    "pulled tails": (
        [*USUAL, "40 rows"],
        {"choices.tails._with_extremes": lambda tails, *_: tails},
    ),
    "wider tails if scarce": (TAILS, {"choices.tails.SCARCITY": 0}),
    "narrower tails if determined": (["censored"], {"choices.tails.LOW_NOISE": 1e-20}),
    "reach of dilutions": (["assays"], {"choices.tails.LEAST_DOUBLINGS": np.inf}),
    "bounded spread": (["mistyped"], {"mixture_model.imputation.MOST_SPREAD": np.inf}),
    "variance of rounding": (USUAL, {"mixture_model.t_mixture.WIDEST_STEP": 0}),
    "bounded row noise": (["MF, mistyped"], {"factor_model.draws.MOST_SPREAD": np.inf}),
    "noisy start of new rows": (["MF, new rows"], {"factor_model.draws.FIRST_NOISE": 1e-9}),
    "rows carried over": (["MF, new rows"], {"factor_model.draws._carry_overs": _not_carried}),
    "broad priors at first": (["MF, ratings"], {"factor_model.gibbs.WARM_UP": 0}),
    "early outliers": (["MF, mistyped"], {"factor_model.gibbs.EARLY_SUSPECT": SUSPECT}),
    "detection curve": (["faint"], {"choices.blanks.EVIDENCE": np.inf}),
    "trend of the noise": (["faint"], {"factor_model.gibbs.LONGEST_TREND_STEP": 0}),
    "least noise of blanks": (["faint"], {"detection.LEAST_NOISE": 0}),
    "Cauchy effects": (
        ["covariates", "rare class"],
        {"factor_model.gibbs.EffectsPrior.by_line": lambda *_: None},
    ),
    "full lines count more": (["MF, unrated"], {"factor_model.side_information.COUNT_POWER": 0.0}),
    "several folds": (SMALL, {"choices.candidates.ENOUGH_HELD_OUT": 0}),
    "low ranks": (SMALL, {"choices.candidates.DEFAULT_RANK": 0}),
    "handicap": (SMALL, {"choices.candidates.HANDICAP": 1}),
    "solver": (
        ["PMF, tables", "PMF, ratings"],
        {"choices.candidates.choose_solver": lambda *_: ("sgd", "")},
    ),
    "exact fit first": (SMALL, {"penalised.path.Path.fit_exactly": lambda *_: None}),
    "waiting for components": (
        LARGE,
        {"penalised.path._suppresses": lambda *_: False, "penalised.annealed_sgd.STUCK": np.inf},
    ),
    "revival": (SMALL + LARGE, {"least_squares.REVIVAL": 0, "penalised.sgd.REVIVAL": 0}),
    "early finish": (["PMF, own steps"], {"penalised.FINISHING_TOL": 0}),
    "ending at a turn": (["PMF, ratings"], {"penalised.sgd.SGD.turning": np.inf}),
    "damped popularity": (["top ten"], {"recommending.implicit_feedback.DAMPING": 0}),
    "tuned feedback": (
        ["top ten"],
        {
            "recommending.implicit_feedback.COUNTS": (64,),
            "recommending.implicit_feedback.SHRINKAGES": (0.1,),
        },
    ),
}


@contextmanager
def replacing(names: dict[str, Any]) -> Iterator[None]:
    """Switch a heuristic off in a ``with`` block."""
    with ExitStack() as stack:
        for name, value in names.items():
            stack.enter_context(patch(f"ivmf.completion.{name}", value))
        yield


def run(data: Path, suite: str, seeds: range) -> pd.DataFrame:
    """Return each trial's figures, averaged over the seeds."""
    figures = {}
    for name, trial in SUITES[suite](data):
        start = time.process_time()
        scores = pd.DataFrame(map(trial, seeds)).mean()
        figures[name] = scores.to_dict() | {"seconds": time.process_time() - start}
    return pd.DataFrame(figures).T


def line(heuristic: str, suite: str, usual: pd.DataFrame, without: pd.DataFrame) -> str:
    """Return a row of the table."""
    ratios = without / usual
    errors, seconds = ratios["error"], without["seconds"].sum() / usual["seconds"].sum()
    intervals = "|"
    if usual["coverage"].notna().all():
        coverages = f"{usual['coverage'].mean():.3f}, {without['coverage'].mean():.3f}"
        intervals = f"{gmean(ratios['interval_score']):.3f} | {coverages}"
    worst = f"{errors.max():.2f} ({errors.idxmax()})"
    return (
        f"| {heuristic} | {suite} | {gmean(errors):.3f} | {worst} | {intervals} | {seconds:.2f} |"
    )


def main() -> None:
    """Print a line for each heuristic and suite."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("heuristics", nargs="*", default=["another seed", *HEURISTICS])
    parser.add_argument("--seeds", type=int, default=2)
    options, data = parser.parse_args(), data_folder()
    if data is None:
        parser.error("set IVMF_DATA to the folder of real data sets")
    if unknown := set(options.heuristics) - {"another seed", *HEURISTICS}:
        parser.error(f"there is no heuristic {unknown.pop()!r}: choose from {list(HEURISTICS)}")
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    usual = cache(partial(run, data, seeds=range(options.seeds)))
    print(
        "| Without | Suite | Error | Worst | Interval score | Coverage | Time |\n"
        + "|---" * 7
        + "|"
    )
    for heuristic in options.heuristics:
        suites, names = HEURISTICS.get(heuristic, (list(SUITES), {}))
        first = 0 if names else options.seeds
        for suite in suites:
            with replacing(names):
                without = run(data, suite, range(first, first + options.seeds))
            print(line(heuristic, suite, usual(suite), without), flush=True)


if __name__ == "__main__":
    main()

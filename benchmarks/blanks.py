"""Hide faint values of real intensity tables, and estimate them: python -m benchmarks.blanks.

In log2, with samples in rows, a table keeps its columns that are at least half known and then its
rows that are a quarter known. Each known cell is hidden with the chance Φ((q - y) / (s / 4)), where
q is the table's 10% quantile and s its standard deviation. Columns left with under three cells are
dropped. Only the hidden cells are scored. `--cost` times the curve instead, on simulated tables.
"""

import argparse
import resource
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr
from sklearn.impute import KNNImputer

from benchmarks.realdata import data_folder
from ivmf import BayesianImputer, BayesianMF, IntervalArray, read_table
from ivmf.datasets import make_intensities

EXPORTS = {
    "plaque": ("diann-plaque.tsv", {}),
    "blood": ("metaboanalyst-blood.csv", {"missing": [0]}),
}
SPIKE_INS = {
    "cptac": "cptac_9x",
    "degraaf": "degraaf_null",
    "shen": "shen_3x",
    "gianetto": "gianetto_2.5x",
}
COHORTS = ["plasma", *EXPORTS, *SPIKE_INS]
# The truth, what a method is shown, and the cells to score.
Task = tuple[np.ndarray, np.ndarray, np.ndarray]


def read_cohort(data: Path, name: str) -> np.ndarray:
    """Return a table's log2 intensities, samples by features."""
    if name in SPIKE_INS:
        table = pd.read_csv(data / f"spike-ins/{SPIKE_INS[name]}.csv.gz", index_col=0)
        return table.drop(columns="truth").T.to_numpy()
    if name in EXPORTS:
        file, options = EXPORTS[name]
        table = read_table(data / "exports" / file, layout="transposed", **options)
        cells = IntervalArray.from_frame(table.select_dtypes("interval"))
        return np.log2(np.where(cells.lo == cells.hi, cells.lo, np.nan))
    return np.log2(pd.read_csv(data / f"cohorts/{name}.csv.gz", index_col=0).T.to_numpy())


def _hide(logs: np.ndarray, chance: Callable[[np.ndarray], np.ndarray], seed: int) -> Task:
    logs = logs[:, np.isfinite(logs).mean(axis=0) >= 1 / 2]
    logs = logs[np.isfinite(logs).mean(axis=1) >= 1 / 4]
    hidden = (np.random.default_rng(seed).random(logs.shape) < chance(logs)) & np.isfinite(logs)
    seen = np.where(hidden, np.nan, logs)
    kept = np.isfinite(seen).sum(axis=0) >= 3
    return logs[:, kept], seen[:, kept], hidden[:, kept]


def hide_along_curve(logs: np.ndarray, seed: int) -> Task:
    """Hide mostly faint cells."""
    return _hide(logs, lambda y: ndtr((np.nanquantile(y, 0.1) - y) / (np.nanstd(y) / 4)), seed)


def hide_at_random(logs: np.ndarray, seed: int) -> Task:
    """Hide 15% of the cells, whatever their values."""
    return _hide(logs, lambda y: np.full(y.shape, 0.15), seed)


def only_random_blanks(logs: np.ndarray, seed: int) -> Task:
    """Hide 15% of the cells of the features that nearly every sample has."""
    logs = logs[np.isfinite(logs).mean(axis=1) >= 1 / 4]
    logs = logs[:, np.isfinite(logs).mean(axis=0) >= 0.98]
    return hide_at_random(logs[np.isfinite(logs).all(axis=1)], seed)


def ours(kind: type, seen: np.ndarray, **settings: str) -> list[np.ndarray]:
    """Return the estimates, and the ends of their 90% intervals."""
    model = kind(random_state=0, **settings).fit(seen)
    return [model.complete(), *model.complete_interval()]


def low_quantile(seen: np.ndarray) -> list[np.ndarray]:
    """Give each blank its sample's 1% quantile."""
    return [np.broadcast_to(np.nanquantile(seen, 0.01, axis=1, keepdims=True), seen.shape)]


def down_shifted(seen: np.ndarray) -> list[np.ndarray]:
    """Draw from a normal 1.8 deviations under the sample's mean and 0.3 as wide, like Perseus."""
    mean, deviation = (each(seen, axis=1, keepdims=True) for each in (np.nanmean, np.nanstd))
    centre, spread = np.broadcast_to(mean - 1.8 * deviation, seen.shape), 0.3 * deviation
    draws = np.random.default_rng(0).normal(centre, spread)
    return [draws, centre - 1.645 * spread, centre + 1.645 * spread]


def nearest_neighbours(seen: np.ndarray) -> list[np.ndarray]:
    """Average the ten nearest features, as Troyanskaya et al. do (Bioinformatics 17, 2001)."""
    return [KNNImputer(n_neighbors=10).fit_transform(seen.T).T]


METHODS = {
    "`BayesianImputer`": partial(ours, BayesianImputer),
    "`BayesianMF`": partial(ours, BayesianMF),
    '`blanks="random"`': partial(ours, BayesianImputer, blanks="random"),
    "1% quantile": low_quantile,
    "Down-shifted normal": down_shifted,
    "k nearest neighbours": nearest_neighbours,
}
HIDINGS = {"faint": hide_along_curve, "random": only_random_blanks, "mixed": hide_at_random}


def score(method: Callable[[np.ndarray], list[np.ndarray]], tasks: list[Task]) -> str:
    """Return the mean absolute error, the bias and any coverage, averaged over the tasks."""
    figures = []
    for truth, seen, hidden in tasks:
        errors, *ends = ((each - truth)[hidden] for each in method(seen))
        held = np.mean((ends[0] <= 0) & (ends[1] >= 0)) if ends else np.nan
        figures.append([np.abs(errors).mean(), errors.mean(), held])
    error, bias, held = np.mean(figures, axis=0)
    return f"{error:.3f}, {bias:+.2f}" + (f", {held:.0%}" if np.isfinite(held) else "")


def _timed_fit(kind: type, blanks: str, n_features: int) -> tuple[float, float]:
    table = make_intensities(200, n_features, random_state=0)[0].drop(columns="group")
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        kind(blanks=blanks, n_jobs=1, random_state=0).fit(table)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def cost() -> None:
    """Print the time and the peak memory of fits on one thread, each in a process of its own."""
    print(
        '| 200 samples | Features | Seconds | Over `blanks="random"` | MB |\n|---|---|---|---|---|'
    )
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for kind in (BayesianImputer, BayesianMF):
            for size in (500, 5000):
                (seconds, memory), (plain, _) = (
                    pool.submit(_timed_fit, kind, blanks, size).result()
                    for blanks in ("auto", "random")
                )
                figures = f"{size:,} | {seconds:.1f} | {seconds / plain:.2f} | {memory:.0f}"
                print(f"| `{kind.__name__}` | {figures} |", flush=True)


def main() -> None:
    """Print a table of the methods' errors on each cohort."""
    parser = argparse.ArgumentParser("python -m benchmarks.blanks", description=__doc__)
    parser.add_argument("cohorts", nargs="*", help=f"any of {', '.join(COHORTS)} (default: all)")
    parser.add_argument("--hide", choices=HIDINGS, default="faint")
    parser.add_argument("--seeds", type=int, default=3, help="draws of the hidden cells")
    parser.add_argument("--cost", action="store_true")
    options = parser.parse_args()
    if options.cost:
        return cost()
    if (data := data_folder()) is None:
        raise SystemExit("set IVMF_DATA to the folder of data sets")
    print(f"| Error, bias, coverage | {' | '.join(METHODS)} |\n|{'---|' * (len(METHODS) + 1)}")
    for name in options.cohorts or COHORTS:
        with warnings.catch_warnings(action="ignore"):
            logs = read_cohort(data, name)
            tasks = [HIDINGS[options.hide](logs, seed) for seed in range(options.seeds)]
            figures = [score(method, tasks) for method in METHODS.values()]
        n, m = tasks[0][0].shape
        print(f"| {name}, {n} x {m:,} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()

"""BayesianImputer on complete laboratory tables with some cells hidden, beside the alternatives.

python -m benchmarks.tables [accuracy covariates] [--tables jura olive] [--no-forest]

In cens30 and cens60, half the columns get a limit at their 30% or 60% quantile. In mcar20, a fifth
of all cells are missing. The error is the RMSE of the logs, in standard deviations of each column.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from benchmarks.realdata import data_folder
from ivmf import BayesianImputer, BayesianMF

TABLES = ("air", "cachexia", "hcv", "jura", "kola_moss", "llobregat", "mcad", "olive")
TASKS = ("cens30", "cens60", "mcar20")


class Task:
    """A table with some of its cells under `limits` or missing."""

    def __init__(self, truth: pd.DataFrame, name: str) -> None:
        (n, p), random = truth.shape, np.random.default_rng(0)
        self.truth, self.limits = truth.to_numpy(), np.full(p, np.nan)
        if name == "mcar20":
            self.hidden = random.random((n, p)) < 0.2
        else:
            chosen = random.permutation(p)[: p // 2]
            self.limits[chosen] = np.quantile(self.truth[:, chosen], int(name[4:]) / 100, axis=0)
            self.hidden = self.truth < self.limits
        self.seen = truth.mask(self.hidden, np.broadcast_to(0 * self.limits, (n, p)))
        # A floor includes its limit, and a value that equals the limit was measured.
        floors = zip(truth, self.limits * (1 - 1e-12), strict=True)
        self.floor = {label: limit for label, limit in floors if not np.isnan(limit)} or None

    def error(self, estimates: np.ndarray) -> float:
        """Return the error over the hidden cells."""
        logs = np.log(self.truth)
        return float(np.sqrt(np.mean(((np.log(estimates) - logs) / logs.std(0))[self.hidden] ** 2)))

    def judge(self, model: type, beside: pd.DataFrame | None = None, **settings: Any) -> tuple:
        """Return a model's error, and the share of the hidden values inside its 90% intervals."""
        frame = pd.concat([self.seen, beside], axis=1)
        fitted = model(floor=self.floor, **{"random_state": 0} | settings).fit(frame)
        tables = fitted.complete(), *fitted.complete_interval()
        estimates, lo, hi = (table[self.seen.columns].to_numpy() for table in tables)
        return self.error(estimates), ((lo <= self.truth) & (self.truth <= hi))[self.hidden].mean()

    def chained(self, **settings: Any) -> np.ndarray:
        """Impute the logs by chained regressions, which are held under the limits."""
        most = np.nan_to_num(np.log(self.limits), nan=np.inf)
        imputer = IterativeImputer(max_value=most, skip_complete=True, random_state=0, **settings)
        return np.exp(imputer.fit_transform(np.where(self.hidden, np.nan, np.log(self.truth))))

    def substituted(self) -> np.ndarray:
        """Return limit / √2 under a limit, and the column's geometric mean for a gap."""
        means = np.exp(np.log(self.seen.mask(self.hidden)).mean().to_numpy())
        return np.where(np.isnan(self.limits), means, self.limits / np.sqrt(2))


def _show(rows: dict[tuple[str, str], dict[str, float]]) -> None:
    """Print the figures, and for each task the geometric mean of errors and the mean coverage."""
    frame = pd.DataFrame(rows).T.rename_axis(["task", "table"])
    means = {name: "mean" if "cover" in name else gmean for name in frame}
    print(
        frame.round(3).to_string(),
        frame.groupby("task").agg(means).round(3).to_string(),
        sep="\n\n",
    )


def accuracy(data: Path, options: argparse.Namespace) -> None:
    """Compare the errors with default settings."""
    rows = {}
    for name in TASKS:
        for table in options.tables:
            task = Task(pd.read_csv(data / f"tables/{table}.csv"), name)
            row = rows[name, table] = {}
            row["BayesianImputer"], row["its coverage"] = task.judge(BayesianImputer)
            row["BayesianMF"], row["MF's coverage"] = task.judge(BayesianMF)
            row["IterativeImputer"] = task.error(task.chained())
            if not options.no_forest:
                forest = RandomForestRegressor(30, max_features="sqrt", random_state=0)
                row["missForest's method"] = task.error(task.chained(estimator=forest, max_iter=3))
            row["limit / √2, or the mean"] = task.error(task.substituted())
    _show(rows)


def known_covariates(data: Path, table: str) -> pd.DataFrame:
    """Load a table's covariates, with classes and dates as such."""
    known = pd.read_csv(data / f"tables/{table}.covariates.csv")
    for label in known.columns.intersection(["Site", "Region", "Area"]):
        known[label] = known[label].astype("category")
    for label in known.columns.intersection(["date", "Date"]):
        known[label] = pd.to_datetime(known[label], dayfirst=label == "Date")
    return known


def covariates(data: Path, options: argparse.Namespace) -> None:
    """Show the error with each table's covariates, as a share of that without."""
    rows = {}
    for name in TASKS:
        for table in options.tables:
            task = Task(pd.read_csv(data / f"tables/{table}.csv"), name)
            known = known_covariates(data, table)
            error, coverage = task.judge(BayesianImputer, known, covariates=list(known))
            ratio = error / task.judge(BayesianImputer)[0]
            rows[name, table] = {"with / without": ratio, "coverage": coverage}
    _show(rows)


def main() -> None:
    """Run the parts that are named."""
    parts = {part.__name__: part for part in (accuracy, covariates)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--no-forest", action="store_true", help="skip the slowest alternative")
    options, data = parser.parse_args(), data_folder()
    if data is None:
        parser.error("set IVMF_DATA to the folder of real data sets")
    warnings.simplefilter("ignore")  # The alternatives warn as well.
    for part in options.parts:
        parts[part](data, options)


if __name__ == "__main__":
    main()

"""How right the conclusions of ivmf.analysis are, beside substitution and the usual estimators.

python -m benchmarks.conclusions [pca coverage means slips tails] [--repeats N]

All models are BayesianImputer with default settings. benchmarks/tables.py defines the tasks.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import ivmf
from benchmarks.realdata import data_folder
from benchmarks.tables import TABLES, TASKS, Task
from ivmf import analysis
from ivmf.analysis.imputations import Imputations

WEIGHTS, NOISE, SHIFT = np.array([0.8, 0.7, 0.6, 0.8, 0.5, 0.7]), 0.5, 1.0


def fit(table: pd.DataFrame, floor: dict | None = None) -> Imputations:
    """Fit the default model, and keep one set of draws for all the analyses."""
    return Imputations(ivmf.BayesianImputer(floor=floor, random_state=0).fit(table))


def real_tables() -> dict[str, pd.DataFrame]:
    """Return the complete tables."""
    if (data := data_folder()) is None:
        raise SystemExit("set IVMF_DATA to the folder of real data sets")
    return {name: pd.read_csv(data / f"tables/{name}.csv") for name in TABLES}


def two_sites(random: np.random.Generator, n: int = 100) -> tuple[pd.DataFrame, dict]:
    """Simulate six lognormal analytes. `a` is higher at site B, and `a` to `c` are 60% censored."""
    site = np.arange(n) % 2
    logs = random.normal(np.outer(random.normal(size=n), WEIGHTS), NOISE)
    logs[:, 0] += SHIFT * site
    table = pd.DataFrame(np.exp(logs), columns=list("abcdef"))
    return table.assign(site=np.array(["A", "B"])[site]), table[list("abc")].quantile(0.6).to_dict()


def odd_tail(random: np.random.Generator, stretch: float) -> tuple[pd.DataFrame, dict]:
    """Simulate 300 rows in which `b` lies `stretch` times as deep under its median as it should."""
    table = two_sites(random, 300)[0]
    table["b"] **= np.where(table["b"] < 1, stretch, 1)
    return table, table[list("abc")].quantile(0.2).to_dict()


def with_slips(table: pd.DataFrame, random: np.random.Generator, count: int) -> tuple:
    """Move the decimal point of one cell in each of `count` rows, and return their places."""
    names = table.select_dtypes(float).columns
    places = set(zip(random.permutation(len(table)), random.choice(names, count), strict=False))
    table = table.copy()
    for place in sorted(places):
        table.loc[place] *= random.choice([0.1, 10])
    return table, places


def _leading_part(values: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(np.corrcoef(np.log(values).T))
    return axes[:, -3:] * variances[-3:] @ axes[:, -3:].T


def pca(_: int) -> None:
    """Show the relative error of the best rank-3 part of the logs' correlation matrix."""
    rows = {}
    for name in TASKS:
        for label, table in real_tables().items():
            task = Task(table, name)
            model, true = fit(task.seen, task.floor), _leading_part(task.truth)
            half = task.substituted() / np.where(np.isnan(task.limits), 1, np.sqrt(2))
            loadings = analysis.pca(model, 3, about="samples").loadings.to_numpy()
            parts = {
                "limit / 2, or the mean": _leading_part(np.where(task.hidden, half, task.truth)),
                "completed": _leading_part(model.model.complete().to_numpy()),
                "pooled": loadings @ loadings.T,
            }
            size = np.linalg.norm(true)
            rows[name, label] = {k: np.linalg.norm(x - true) / size for k, x in parts.items()}
    frame = pd.DataFrame(rows).T
    frame["ratio"] = frame["pooled"] / frame.iloc[:, 0]
    print(frame.round(3), frame.groupby(level=0).agg(stats.gmean).round(3), sep="\n\n")


def coverage(repeats: int) -> None:
    """Show the bias of each statistic, and how often its 95% interval holds the true value."""
    variances = WEIGHTS**2 + NOISE**2
    covariance = np.outer(WEIGHTS, WEIGHTS) + np.diag([NOISE**2 + SHIFT**2 / 4] + [NOISE**2] * 5)
    spreads = np.sqrt(np.diag(covariance))
    r = covariance / np.outer(spreads, spreads)
    values, axes = np.linalg.eigh(r)
    truths = {
        "difference": SHIFT,
        "mean": np.exp(variances[1] / 2),
        "geometric_mean": 1,
        "median": 1,
        "correlation, both censored": r[1, 2],
        "correlation, one censored": r[1, 3],
        "loading": abs(axes[1, -1]) * values[-1] ** 0.5,
    }
    found = []
    for seed in range(repeats):
        model = fit(*two_sites(np.random.default_rng(seed)))
        lines = [(analysis.compare(model, "site", groups="BA", level=0.95).loc["a"], "difference")]
        line = analysis.summary(model, level=0.95).loc["b"]
        lines += [(line, name) for name in ("mean", "geometric_mean", "median")]
        ends = [[line[name + end] for end in ("", "_lower", "_upper")] for line, name in lines]
        pairs, one = analysis.correlation(model, level=0.95), analysis.pca(model, 1, level=0.95)
        ends += [[each.loc["b", other] for each in pairs] for other in "cd"]
        ends += [[x.iloc[1, 0] for x in (one.loadings, one.loadings_lower, one.loadings_upper)]]
        found.append(ends)
    (estimate, lower, upper), true = np.transpose(found, (2, 0, 1)), np.array([*truths.values()])
    inside = (lower <= true) & (true <= upper)
    figures = {"bias": estimate.mean(axis=0) / true - 1, "coverage": inside.mean(axis=0)}
    print(pd.DataFrame(figures, list(truths)).round(3))


def kaplan_meier(values: np.ndarray, limit: float) -> float:
    """Return the Kaplan-Meier mean of values that are known only down to a limit."""
    flipped = stats.CensoredData.right_censored(-np.maximum(values, limit), values < limit)
    curve = stats.ecdf(flipped).cdf
    return -np.diff([0, *curve.probabilities[:-1], 1]) @ curve.quantiles


def ros(values: np.ndarray, limit: float) -> np.ndarray:
    """Fill the values under one limit by regression on order statistics, of the logs."""
    measured, hidden = np.sort(values[values >= limit]), np.sum(values < limit)
    share = hidden / len(values)
    above = share + (1 - share) * np.arange(1, len(measured) + 1) / (len(measured) + 1)
    line = np.polyfit(stats.norm.ppf(above), np.log(measured), 1)
    below = stats.norm.ppf(share * np.arange(1, hidden + 1) / (hidden + 1))
    return np.append(np.exp(np.polyval(line, below)), measured)


def means(_: int) -> None:
    """Show the median relative error of the censored columns' means, at cens60."""
    errors = []
    for table in real_tables().values():
        task = Task(table, "cens60")
        found = analysis.summary(fit(task.seen, task.floor))
        for col in np.flatnonzero(task.hidden.any(axis=0)):
            values, limit = task.truth[:, col], task.limits[col]
            filled = {"ROS": ros(values, limit)}
            filled["limit / 2"] = np.where(values < limit, limit / 2, values)
            line = {("mean", "Kaplan-Meier"): kaplan_meier(values, limit) / values.mean()}
            for name, statistic in (("mean", np.mean), ("geometric_mean", stats.gmean)):
                own = {"summary": found[name].iloc[col]}
                own |= {method: statistic(x) for method, x in filled.items()}
                line |= {(name, method): x / statistic(values) for method, x in own.items()}
            errors.append(line)
    print(f"{len(errors)} columns", (pd.DataFrame(errors) - 1).abs().median().round(3), sep="\n")


def slips(repeats: int) -> None:
    """Show the share of planted slips that is found, and of the other cells that is listed."""
    random, rows = np.random.default_rng(0), {}
    cases = {name: [(table.astype(float), None)] for name, table in real_tables().items()}
    cases["simulated"] = [
        (ivmf.datasets.make_laboratory(random_state=seed)[1].reset_index(drop=True), None)
        for seed in range(max(repeats // 10, 1))
    ]
    for name, tables in cases.items():
        counts = np.zeros(4)
        for table, floor in tables:
            slipped, places = with_slips(table, random, max(len(table) // 20, 10))
            found = analysis.outliers(fit(slipped, floor)).dropna(subset="col")
            hits = len(places & set(zip(found["row"], found["col"], strict=True)))
            counts += hits, len(places), len(found) - hits, table.size
        rows[name] = {"planted": counts[1], "found": counts[0] / counts[1]}
        rows[name]["others listed"] = counts[2] / counts[3]
    print(pd.DataFrame(rows).T.round(3))


def tails(repeats: int) -> None:
    """Show how often the self-check flags the column whose tail is odd, and the sound ones."""
    for stretch in (1, 3, 1 / 3):
        cases = (odd_tail(np.random.default_rng(k), stretch) for k in range(max(repeats // 10, 1)))
        flags = pd.DataFrame([analysis.validate(fit(*case))["flagged"] for case in cases]).mean()
        print(f"depth times {stretch:.2f}: b {flags['b']:.0%}, others {flags.drop('b').mean():.0%}")


def main() -> None:
    """Run the parts that are named."""
    parts = {part.__name__: part for part in (pca, coverage, means, slips, tails)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--repeats", type=int, default=200, help="of the simulations")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # The planted slips are noticed by the fit too.
    for part in options.parts:
        parts[part](options.repeats)


if __name__ == "__main__":
    main()

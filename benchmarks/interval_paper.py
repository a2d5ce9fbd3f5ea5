"""Print our H-means beside those that Li et al. published, and the default method's.

    python -m benchmarks.interval_paper [--repeats 100]

Figure 9 and the real tables need IVMF_DATA.
"""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.realdata import INTERVAL_TABLES, data_folder, interval_table, rating_ranges
from ivmf import IntervalArray, h_mean_by_rank, isvd
from ivmf.datasets import make_anonymized, make_uniform

PUBLISHED = Path(__file__).parent / "published"


def mean_score(matrices: Sequence[IntervalArray], rank: int, method: str, target: str) -> float:
    """Average one method's H-mean over some matrices."""
    return float(np.mean([isvd(X, rank, method=method, target=target).h_mean(X) for X in matrices]))


def table_2(repeats: int, parts: str = "abcde") -> pd.DataFrame:
    """Score uniform matrices: one row for each setting and method."""
    results = []
    for row in pd.read_csv(PUBLISHED / "li-table2-uniform.csv").to_dict("records"):
        if row["part"] not in parts:
            continue
        setting = {name: value for name, value in row.items() if not name.startswith("isvd")}
        options = {name: row[name] for name in ("zero_share", "interval_density", "intensity")}
        matrices = [
            make_uniform(row["rows"], row["cols"], **options, random_state=seed)
            for seed in range(repeats)
        ]
        for column in sorted(row.keys() - setting.keys()):
            method, target = column.split("_")
            ours = mean_score(matrices, row["rank"], method, target)
            results.append(
                setting | {"method": method, "target": target, "ours": ours, "paper": row[column]}
            )
    return pd.DataFrame(results)


def figure_7(repeats: int) -> pd.DataFrame:
    """Score anonymized 40 x 250 matrices."""
    table = pd.read_csv(PUBLISHED / "li-fig7-anonymized.csv").rename(columns={"h_mean": "paper"})
    matrices = {
        privacy: [make_anonymized(privacy=privacy, random_state=seed) for seed in range(repeats)]
        for privacy in table["privacy"].unique()
    }
    table["ours"] = [
        mean_score(matrices[row.privacy], math.ceil(40 * row.rank_share), row.method, row.target)
        for row in table.itertuples()
    ]
    return table


def figure_9(data: Path, datasets: Sequence[str] = ()) -> pd.DataFrame:
    """Score users' ranges of ratings, on the given data sets or on all three."""
    table = pd.read_csv(PUBLISHED / "li-fig9-ratings.csv").rename(columns={"h_mean": "paper"})
    matrices = {name: [rating_ranges(data, name)] for name in datasets or set(table["dataset"])}
    table = table[table["dataset"].isin(matrices)]
    ours = [
        mean_score(matrices[row.dataset], row.rank, row.method, row.target)
        for row in table.itertuples()
    ]
    return table.assign(ours=ours)


def default_method(data: Path) -> pd.DataFrame:
    """Score the default and ISVD4-b on the real tables, and on their negatives."""
    tables = {name: interval_table(data, name) for name in INTERVAL_TABLES}
    tables |= {name: rating_ranges(data, name) for name in ("movielens-100k", "ciao", "epinions")}
    results = {}
    for name, X in tables.items():
        width = X.shape[1]
        ranks = range(1, width + 1) if width < 10 else (1, math.ceil(width / 2), width)
        results[name] = pd.DataFrame(
            {
                method + suffix: h_mean_by_rank(matrix, ranks, method=method)
                for suffix, matrix in (("", X), (", negated", -X))
                for method in ("joint", "isvd4")
            }
        )
    return pd.concat(results, names=["table", "rank"])


def show(title: str, table: pd.DataFrame) -> None:
    """Print each cell as "ours (paper's)", then the largest difference for each target."""
    settings = list(table.columns.drop(["method", "target", "ours", "paper"]))
    cells = table["ours"].map("{:.3f}".format) + table["paper"].map(" ({:.3f})".format)
    grid = table.assign(cell=cells).pivot(
        index=[*settings, "target"], columns="method", values="cell"
    )
    print(f"\n{title}: ours (published)\n{grid.fillna('').to_string()}")
    gaps = (table["ours"] - table["paper"]).abs().groupby(table["target"]).max()
    print("Largest difference:", ", ".join(f"target {t} {gap:.4f}" for t, gap in gaps.items()))


def main() -> None:
    """Print every comparison."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100, help="random matrices per setting")
    repeats = parser.parse_args().repeats
    show("Table 2, uniform matrices", table_2(repeats))
    show("Figure 7, anonymized matrices", figure_7(repeats))
    if data := data_folder():
        show("Figure 9, ranges of ratings", figure_9(data))
        print(f"\nThe default method and ISVD4-b\n{default_method(data).round(3).to_string()}")
    else:
        print("\nFigure 9 and the real tables are left out: IVMF_DATA is not set.")


if __name__ == "__main__":
    main()

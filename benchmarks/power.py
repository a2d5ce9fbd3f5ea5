"""What ivmf.analysis.regress finds in real tables with known effects, beside the usual tests.

python -m benchmarks.power [planted spike_ins cohort falling shuffled lopsided] [--repeats N]

Settings are the defaults, so the scales are chosen too, and tests are at the 5% level.
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import ivmf
from benchmarks.calibration import gehan, names, table_of
from benchmarks.realdata import data_folder
from ivmf import analysis

TABLES = "kola_moss", "llobregat", "cachexia", "hcv"
# The rows, the share that is censored, and the shift in standard deviations.
DESIGNS = (24, 0.6, 1.2), (60, 0.7, 0.8)
SPIKE_INS = "gianetto_2.5x", "shen_1.5x", "shen_3x", "cptac_9x", "degraaf_shuffled", "degraaf_null"
# How to read each file, a formula, and its variable to shuffle: a date, or a new 0/1 column.
EXPORTS = {
    "groundwater-wells-long.csv": ({}, "WellName + SampleDate", "SampleDate"),
    "limed-rivers-norway.xlsx": ({}, "Fylke + Prøvedato", "Prøvedato"),
    "soil-elements.csv": ({}, "landcover1 + colldate", "colldate"),
    "monkey-cytokines-long.csv": ({}, "half", "half"),
    "pfas-river-long.csv": ({}, "half", "half"),
    "olink-npx.xlsx": ({"stand_in": "under-limit"}, "half", "half"),
}


def _logs(data: Path, name: str) -> np.ndarray:
    return np.log(pd.read_csv(data / f"tables/{name}.csv").to_numpy(float))


def planted(data: Path, repeats: int, log: bool | str = "auto") -> Iterator[dict]:
    """Ten censored columns of a real table, four of which are shifted in every second row."""
    for name, (n, share, shift) in product(TABLES, DESIGNS):
        random, whole = np.random.default_rng(0), _logs(data, name)
        second, shifted, found = np.arange(n) % 2, np.arange(10) < 4, []
        for _ in range(repeats):
            columns = whole[:, random.permutation(whole.shape[1])[:10]]
            logs = columns[random.permutation(len(whole))[:n]]
            logs += np.outer(second, shift * shifted * columns.std(axis=0))
            floor = np.quantile(logs, share, axis=0)
            effects = analysis.regress(table_of(logs, floor, group=names(second)), "group", log=log)
            found.append([effects["p_value"], gehan(logs, floor, second)])
        ours, peer = np.mean(np.array(found) < 0.05, axis=0)
        yield {
            "table": f"{name}, {n} rows",
            "power": ours[shifted].mean(),
            "Gehan's power": peer[shifted].mean(),
            "false positives": ours[~shifted].mean(),
            "Gehan's false positives": peer[~shifted].mean(),
        }


def ranking(effects: pd.DataFrame, changed: np.ndarray) -> dict[str, float]:
    """Score the order of the p-values, and the discoveries at a q-value of 0.05.

    `ranked` is the true positives at a true false discovery proportion of 5%, and `area` that under
    the ROC curve up to a false positive rate of 5%, scaled to 1.
    """
    order = np.argsort(effects["p_value"].fillna(1).to_numpy(), kind="stable")
    true, false = np.cumsum(changed[order]), np.cumsum(~changed[order])
    curve = np.interp(np.linspace(0, 0.05, 2001), false / false[-1], true / max(true[-1], 1))
    called = effects["q_value"].to_numpy() < 0.05
    return {
        "ranked": true[false <= 0.05 * (true + false)].max(initial=0),
        "area": curve.mean() if changed.any() else np.nan,
        "true discoveries": np.sum(called & changed),
        "false discoveries": np.sum(called & ~changed),
    }


def spike_ins(data: Path, _: int = 0) -> Iterator[dict]:
    """Proteins that were added in known amounts. The share is of the best peer's true positives."""
    peers = pd.read_csv(data / "spike-ins/reference.csv").query("~method.str.startswith('ivmf')")
    best = peers.groupby("dataset")["tp_at_true_fdp5"].max()
    for name in SPIKE_INS:
        proteins = pd.read_csv(data / f"spike-ins/{name}.csv.gz", index_col=0)
        samples = pd.read_csv(data / f"spike-ins/{name}.samples.csv", index_col=0)
        changed = proteins.pop("truth").to_numpy() != 0
        effects = analysis.regress(samples.join(proteins.T), " + ".join(samples))
        found = ranking(effects.loc["group[T.second]"], changed)
        yield {"table": name, "share": found["ranked"] / (best[name] or np.nan)} | found


def cohort(data: Path, repeats: int) -> Iterator[dict]:
    """Random groups of plasma samples. In one, a tenth of the proteins are a quarter as abundant.

    Half of the values that this takes under the table's 5% quantile become blanks.
    """
    whole = pd.read_csv(data / "cohorts/plasma.csv.gz", index_col=0).T
    whole = whole[whole.notna().mean(axis=1) > 0.25]
    faint = np.nanquantile(whole, 0.05)
    for n, blanks in product((8, 20, 60), ("auto", "random")):
        random, lines = np.random.default_rng(0), []
        for _ in range(max(repeats // 5, 1)):
            table = whole.iloc[random.permutation(len(whole))[:n]].dropna(axis=1, how="all")
            second, changed = np.arange(n) % 2, random.random(table.shape[1]) < 0.1
            lowered = np.outer(second, changed) > 0
            table = table / np.where(lowered, 4, 1)
            table = table.mask(lowered & (table < faint) & (random.random(table.shape) < 0.5))
            table = table.add_prefix("protein ").reset_index(drop=True).assign(group=names(second))
            effects = analysis.regress(table, "group", blanks=blanks, normalize=True)
            wrong = np.mean(effects["p_value"].to_numpy()[~changed] < 0.05)
            lines.append({"false positives": wrong} | ranking(effects, changed))
        yield {"table": f"{n} rows, blanks={blanks}"} | pd.DataFrame(lines).mean().to_dict()


def falling(data: Path, repeats: int) -> Iterator[dict]:
    """Real rows in a random order, with limits that fall from 80% censored to 10%."""
    for name, n in product(TABLES, (40, 120, 400)):
        random, whole, found = np.random.default_rng(0), _logs(data, name)[:, :30], []
        year = np.arange(n) * 10 // n
        floor = np.quantile(whole, np.linspace(0.8, 0.1, 10), axis=0)[year]
        for _ in range(repeats):
            table = table_of(random.choice(whole, n), floor, year=2010 + year)
            found.append(analysis.regress(table, "year")["p_value"] < 0.05)
        yield {"table": f"{name}, {n} rows", "false positives": np.mean(found)}


def false_findings(found: list[pd.DataFrame]) -> dict[str, float]:
    """Score tables of effects of which none is real."""
    return {
        "false positives": np.mean(pd.concat(found)["p_value"] < 0.05),
        "any discovery": np.mean([(each["q_value"] < 0.05).any() for each in found]),
    }


def shuffled(data: Path, repeats: int) -> Iterator[dict]:
    """Real files with their groups or dates shuffled, so that any discovery is false."""
    for name, (options, formula, label) in EXPORTS.items():
        table = ivmf.read_table(data / "exports" / name, **options).reset_index(drop=True)
        random, found = np.random.default_rng(0), []
        for _ in range(repeats):
            if label in table:  # The rows of a date move together.
                codes, dates = pd.factorize(table[label])
                shuffle = table.assign(**{label: random.permutation(dates.to_numpy())[codes]})
            else:
                shuffle = table.assign(**{label: random.permutation(len(table)) % 2})
            found.append(analysis.regress(shuffle, formula).loc[label].dropna(subset="p_value"))
        yield {"table": f"{name}, {label}"} | false_findings(found)


def lopsided(data: Path, repeats: int) -> Iterator[dict]:
    """Real rows, and an unrelated variable that gives a few of them most of the weight."""
    tables = {name: pd.read_csv(data / f"tables/{name}.csv") for name in TABLES}
    tables["plasma"] = pd.read_csv(data / "cohorts/plasma.csv.gz", index_col=0).T
    blood = pd.read_csv(data / "exports/metaboanalyst-blood.csv", index_col=0, skiprows=[1]).T
    tables["blood"] = blood.where(blood > 0)
    for (name, whole), design in product(tables.items(), ("3 against 15", "a skewed dose")):
        random, found = np.random.default_rng(0), []
        whole = whole.loc[:, whole.notna().mean() > 0.3].add_prefix("y").reset_index(drop=True)
        for _ in range(repeats):
            dose = np.repeat([1, 0], [3, 15]) if design[0] == "3" else random.lognormal(size=24)
            table = whole.iloc[random.permutation(len(whole))[: len(dose)]].assign(dose=dose)
            found.append(analysis.regress(table, "dose").dropna(subset="p_value"))
        yield {"table": f"{name}, {design}"} | false_findings(found)


def main() -> None:
    """Run the parts that are named."""
    parts = {
        part.__name__: part for part in (planted, spike_ins, cohort, falling, shuffled, lopsided)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--repeats", type=int, default=200, help="tables of each design")
    options = parser.parse_args()
    if (data := data_folder()) is None:
        raise SystemExit("set IVMF_DATA to the folder of real data sets")
    warnings.simplefilter("ignore", UserWarning)
    for part in options.parts:
        lines = pd.DataFrame(parts[part](data, options.repeats)).set_index("table").astype(float)
        lines.loc["mean"] = lines.mean()
        print(parts[part].__doc__, lines.round(3).to_string(), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()

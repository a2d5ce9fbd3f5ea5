"""Whether the tests and intervals of ivmf.analysis hold their levels, on simulated tables.

python -m benchmarks.calibration [PART ...] [--repeats N]

Each part gives a line for each design. A test is at the 5% level and an interval at 95%. A table
has too few columns to share variances unless the part is about that. Results that are NaN count as
no finding, and are left out of the coverage.
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

import ivmf
from ivmf import analysis

COLUMNS = 60


def table_of(logs: np.ndarray, floor=-np.inf, ceiling=np.inf, **others) -> pd.DataFrame:  # noqa: ANN001, ANN003
    """Return a table as `read_table` would, of the values with these logs, censored at these."""
    lo = np.where(logs < floor, -np.inf, np.exp(np.minimum(logs, ceiling)))
    hi = np.where(logs > ceiling, np.inf, np.exp(np.maximum(logs, floor)))
    return with_others(lo, hi, others)


def with_others(lo: np.ndarray, hi: np.ndarray, others: dict) -> pd.DataFrame:
    """Return a table of the columns that describe the rows, and then of these cells."""
    cells = {
        f"y{k}": pd.arrays.IntervalArray.from_arrays(*ends, "both")
        for k, ends in enumerate(zip(lo.T, hi.T, strict=True))
    }
    table = pd.DataFrame(others | cells)
    table.attrs["roles"] = dict.fromkeys(others, "covariate")
    return table


def names(codes: np.ndarray) -> list[str]:
    """Return classes as text."""
    return [f"c{code:02}" for code in codes]


def gehan(logs: np.ndarray, floor: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each column's p-value by Gehan's test, with its permutation variance."""
    lo, hi = np.where(logs < floor, -np.inf, logs), np.maximum(logs, floor)
    surely_above = lo[:, None] >= hi[None]
    scores, x = surely_above.sum(axis=1) - surely_above.sum(axis=0), second - second.mean()
    variance = (x @ x) * np.sum(scores**2, axis=0) / (len(x) - 1)
    return 2 * stats.norm.sf(np.abs(x @ scores) / np.sqrt(np.maximum(variance, 1e-300)))


def scores(effects: list[pd.DataFrame], truth: np.ndarray) -> dict[str, float]:
    """Score tables' effects of one term, in whose columns the true effects are `truth`."""
    found, truth = pd.concat(effects), np.tile(truth, len(effects))
    p, inside = found["p_value"], (found["lower"] <= truth) & (truth <= found["upper"])
    return {
        "false positives": np.mean(p[truth == 0] < 0.05),
        "at 0.5%": np.mean(p[truth == 0] < 0.005),
        "power": np.mean(p[truth != 0] < 0.05) if truth.any() else np.nan,
        "coverage": inside[found["lower"].notna()].mean(),
        "NaN": p.isna().mean(),
    }


def regress(table: pd.DataFrame, formula: str, term: str, **options) -> pd.DataFrame:  # noqa: ANN003
    """Return one term's effects, on the scale on which the tables are made."""
    return analysis.regress(table, formula, level=0.95, log=True, **options).loc[term]


def half_shifted(shift: float) -> np.ndarray:
    """Return the true effects of a table in which every second column has one."""
    return shift * (np.arange(COLUMNS) % 2)


def two_groups(sizes: tuple[int, int], kind: str, share: float, repeats: int) -> dict[str, float]:
    """Compare two groups, adjusted for a number that some rows lack. A `share` is censored."""
    random, second = np.random.default_rng(0), np.repeat([0, 1], sizes)
    truth, found = half_shifted(3 * np.sqrt(1 / sizes[0] + 1 / sizes[1])), []
    for _ in range(repeats):
        age = random.normal(size=len(second))
        logs = random.normal(np.outer(second, truth) + age[:, None] / 2)
        age[random.random(len(age)) < 0.05] = np.nan
        others, limit = {"group": names(second), "age": age}, 1.1 * stats.norm.ppf(share)
        if kind == "ranged":  # two-fold dilutions, as of an MIC
            steps = np.floor(logs / np.log(2))
            lo, hi = 2**steps, 2 ** np.maximum(steps + 1, round(limit / np.log(2)))
            table = with_others(np.where(hi > 2 * lo, -np.inf, lo), hi, others)
        elif kind == "above":
            table = table_of(logs, ceiling=truth / 2 - limit, **others)
        else:
            diluted = random.choice([0, 0.7, 2.3], (len(age), 1), p=[0.7, 0.2, 0.1])
            table = table_of(logs, truth / 2 + limit + diluted * (kind == "diluted"), **others)
        found.append(regress(table, "group + age", "group[T.c01]"))
    return scores(found, truth)


def groups(repeats: int) -> Iterator[dict]:
    """Two groups of equal and unequal sizes, with each kind of censoring."""
    cases = [
        ("below", 0.3),
        ("below", 0.6),
        ("below", 0.8),
        ("above", 0.5),
        ("diluted", 0.4),
        ("ranged", 0.3),
    ]
    for sizes, (kind, share) in product([(6, 6), (12, 12), (5, 40), (60, 60)], cases):
        yield {"rows": sizes, "censored": f"{share:.0%} {kind}"} | two_groups(
            sizes, kind, share, repeats
        )


def many_groups(count: int, size: int, share: float, repeats: int) -> dict[str, float]:
    """Test that `count` groups of this size are alike, as they are."""
    random, group = np.random.default_rng(0), names(np.arange(count * size) % count)
    logs = random.normal(size=(repeats, len(group), COLUMNS))
    found = [
        regress(table_of(x, stats.norm.ppf(share), group=group), "group", "group") for x in logs
    ]
    return scores(found, np.zeros(COLUMNS))


def factors(repeats: int) -> Iterator[dict]:
    """The joint test of a factor with several levels."""
    for (count, size), share in product(
        [(3, 4), (3, 10), (6, 6), (12, 5), (20, 8)], (0.2, 0.5, 0.8)
    ):
        yield {"groups": f"{count} of {size}", "censored": share} | many_groups(
            count, size, share, repeats
        )


def repeated(visits: list[int], paired: bool, icc: float, share: float, repeats: int) -> dict:
    """Compare groups of subjects, or two times, beside a t test with half of the limit."""
    random, subject = np.random.default_rng(0), np.repeat(np.arange(len(visits)), visits)
    second = np.arange(len(subject)) % 2 if paired else subject % 2
    variance = 2 * (1 - icc) if paired else 4 * (icc + (1 - icc) * np.mean(np.divide(1, visits)))
    truth, found, peer = half_shifted(3 * np.sqrt(variance / len(visits))), [], []
    floor = truth / 2 + stats.norm.ppf(share)
    for _ in range(repeats):
        own = random.normal(0, np.sqrt(icc), (len(visits), COLUMNS))[subject]
        logs = random.normal(np.outer(second, truth) + own, np.sqrt(1 - icc))
        table = table_of(logs, floor, well=names(subject), group=names(second))
        found.append(regress(table, "group", "group[T.c01]", subject="well"))
        halved = pd.DataFrame(np.where(logs < floor, floor - np.log(2), logs))
        values, test = (
            (halved, stats.ttest_rel)
            if paired
            else (halved.groupby(subject).mean(), stats.ttest_ind)
        )
        with warnings.catch_warnings(action="ignore"):  # Some columns are constant.
            peer.append(test(values[1::2], values[::2]).pvalue[truth != 0] < 0.05)
    return scores(found, truth) | {"t test's power": np.mean(peer)}


def subjects(repeats: int) -> Iterator[dict]:
    """Repeated visits and pairs, at several intraclass correlations."""
    designs = {
        "12 of 8 visits": ([8] * 12, False),
        "20 pairs": ([2] * 20, True),
        "6 pairs": ([2] * 6, True),
        "4 of 8 visits": ([8] * 4, False),
        "10 of 1 to 20": ([2, 20, 3, 15, 1, 2, 9, 1, 6, 4], False),
    }
    for (name, design), icc, share in product(designs.items(), (0.1, 0.5, 0.9), (0, 0.4, 0.7)):
        yield {"subjects": name, "ICC": icc, "censored": share} | repeated(
            *design, icc, share, repeats
        )


def unequal_spreads(
    sizes: tuple[int, int], spread: float, share: float, columns: int, repeats: int
) -> dict[str, float]:
    """Compare two groups, of which the second has `spread` times the standard deviation."""
    random, second = np.random.default_rng(0), np.repeat([0, 1], sizes)
    shift, found = 3 * np.sqrt(1 / sizes[0] + spread**2 / sizes[1]), []
    for truth in half_shifted(shift).reshape(-1, columns).tolist() * repeats:
        logs = random.normal(np.outer(second, truth), np.where(second, spread, 1)[:, None])
        table = table_of(logs, stats.norm.ppf(share), group=names(second))
        found.append(regress(table, "group", "group[T.c01]"))
    return scores([pd.concat(found)], np.tile(half_shifted(shift), repeats))


def uneven(repeats: int) -> Iterator[dict]:
    """A small group that varies more than a large one, in tables of so many columns."""
    for sizes, spread, share, columns in product([(40, 5), (40, 10)], (1, 2), (0, 0.4), (1, 10)):
        design = {"rows": sizes, "spread": spread, "censored": share, "columns": columns}
        yield design | unequal_spreads(sizes, spread, share, columns, repeats)


def far_dose(top: float, spread: float, repeats: int) -> dict[str, float]:
    """Test a slope in 20 rows at doses of 0 to 4, and one at `top` with `spread` times their SD."""
    random, dose = np.random.default_rng(0), np.append(np.arange(20) % 5, float(top))
    truth, found = half_shifted(3 / np.sqrt(20) / dose[:-1].std()), []
    for _ in range(repeats):
        logs = random.normal(np.outer(dose, truth), np.where(dose == top, spread, 1)[:, None])
        found.append(regress(table_of(logs, dose=dose), "dose", "dose"))
    return scores(found, truth)


def doses(repeats: int) -> Iterator[dict]:
    """One sample at a far higher dose than the others, which may vary more."""
    for top, spread in product((10, 20, 100), (1, 5)):
        yield {"top dose": top, "spread": spread} | far_dose(top, spread, repeats)


SHAPES = {
    "lognormal": stats.norm(),
    "gamma": stats.loggamma(1),
    "heavy-tailed": stats.t(4),
    "with a background": stats.skewnorm(5),
}


def falling_limits(n: int, shape: str, repeats: int) -> dict[str, float]:
    """Test a trend over 12 years, in which the limit falls from the 70% quantile to the 10%."""
    random, logs = np.random.default_rng(0), SHAPES[shape]
    year = np.arange(n) * 12 // n
    floor = logs.ppf([0.7, 0.4, 0.1])[year // 4, None]
    truth, found = half_shifted(logs.std() / np.sqrt(n)), []
    for _ in range(repeats):
        values = logs.rvs((n, COLUMNS), random) + np.outer(year - 5.5, truth)
        found.append(regress(table_of(values, floor, year=2010 + year), "year", "year"))
    return scores(found, truth)


def limits(repeats: int) -> Iterator[dict]:
    """Limits that fall over the years, in columns that are lognormal or are not."""
    for n, shape in product((36, 120, 480), SHAPES):
        yield {"rows": n, "columns": shape} | falling_limits(n, shape, repeats)


def campaigns(
    days: int, share: float, repeats: int, shared: float = 0, serial: float = 0, slopes: float = 0
) -> dict[str, float]:
    """Test a trend in 12 wells that are sampled on the same days.

    The day has a `shared` part of the variance within a well. The rest has a `serial` correlation
    from visit to visit. The wells' own trends add a variance of `slopes`.
    """
    random, (day, well) = np.random.default_rng(0), np.divmod(np.arange(12 * days), 12)
    dates = pd.Timestamp("2015-01-01") + pd.to_timedelta(182.625 * day, "D")
    years, found = (day - day.mean()) / 2, []
    within = (1 - shared) * serial ** np.abs(np.subtract.outer(range(days), range(days)))
    times = years[::12] / years.std()
    variance = shared / days + (times @ within @ times / days**2 + slopes) / 12
    truth = half_shifted(3 * np.sqrt(variance) / years.std())
    for _ in range(repeats):
        trends = truth + random.normal(0, slopes**0.5 / years.std(), (12, COLUMNS))[well]
        logs = years[:, None] * trends + random.normal(0, 0.7, (12, COLUMNS))[well]
        logs += random.normal(0, shared**0.5, (days, COLUMNS))[day]
        errors = np.linalg.cholesky(within) @ random.normal(size=(days, 12 * COLUMNS))
        logs, floor = logs + errors.reshape(logs.shape), 1.2 * stats.norm.ppf(share)
        found.append(regress(table_of(logs, floor, well=names(well), date=dates), "date", "date"))
    return scores(found, truth)


def dates(repeats: int) -> Iterator[dict]:
    """Wells that share their days, follow their last visit, or have trends of their own."""
    habits = {}, {"shared": 0.1}, {"shared": 0.4}, {"serial": 0.6}, {"slopes": 0.2}
    for days, habit, share in product((8, 24), habits, (0, 0.5)):
        design = {"days": days, "errors": str(habit), "censored": share}
        yield design | campaigns(days, share, repeats, **habit)


def correlated(n: int, r: float, censored: int, repeats: int) -> dict[str, float]:
    """Compare two groups in ten columns, of which 4 differ and the first few are `censored`.

    The shift and the censoring are those of the protocol for power. Only those columns are scored.
    """
    random, second = np.random.default_rng(0), np.arange(n) % 2
    share, shift = (0.6, 1.2) if n <= 24 else (0.7, 0.8)
    truth, found, peer = shift * np.isin(np.arange(10), [0, 2, 5, 7]), [], []
    for _ in range(repeats):
        logs = random.normal(
            np.outer(second, truth) + random.normal(0, r**0.5, (n, 1)), (1 - r) ** 0.5
        )
        floor = np.where(np.arange(10) < censored, np.quantile(logs, share, axis=0), -np.inf)
        table = table_of(logs, floor, group=names(second))
        found.append(regress(table, "group", "group[T.c01]")[:censored])
        p_values = gehan(logs, floor, second), stats.ttest_ind(logs[::2], logs[1::2]).pvalue
        peer.append([p[:censored][truth[:censored] != 0] < 0.05 for p in p_values])
    powers = zip(("Gehan's power", "uncensored"), np.mean(peer, axis=(0, 2)), strict=True)
    return scores(found, truth[:censored]) | dict(powers)


def borrowing(repeats: int) -> Iterator[dict]:
    """Censored columns beside correlated ones."""
    for n, r, censored in product((24, 60), (0.3, 0.7, 0.9), (2, 5, 10)):
        yield {"rows": n, "r": r, "censored of 10": censored} | correlated(
            n, r, censored, 10 * repeats
        )


def intensities(n: int, faint: bool, random: np.random.Generator, m: int = 1000) -> tuple:
    """Return log intensities with blanks, in two groups, and the columns' true effects."""
    second, truth = np.arange(n) % 2, np.where(np.arange(m) % 10, 0, random.choice([-1.5, 1.5], m))
    sigmas = 0.4 * np.sqrt(6 / random.chisquare(6, m))
    logs = random.normal(random.normal(22, 2, m) + np.outer(second, truth), sigmas)
    seen = logs if faint else random.normal(22, 2, logs.shape)
    blank = random.normal(seen, 0.7) < random.normal(20, 0.3, (n, 1))
    return pd.DataFrame(np.where(blank, np.nan, logs)).assign(group=names(second)), truth


def blanks(repeats: int) -> Iterator[dict]:
    """Wide tables, whose variances are shared, and whose blanks are faint or fall at random."""
    for n, faint, option in product((6, 12, 40), (True, False), ("auto", "random")):
        random, lines = np.random.default_rng(0), []
        for _ in range(max(repeats // 5, 1)):
            table, truth = intensities(n, faint, random)
            found = analysis.regress(table, "group", level=0.95, log=False, blanks=option)
            called = found["q_value"].to_numpy() < 0.05
            wrong = np.sum(called & (truth == 0)) / max(called.sum(), 1)
            lines.append(scores([found], truth) | {"false discoveries": wrong})
        yield {"rows": n, "faint": faint, "blanks": option} | pd.DataFrame(lines).mean().to_dict()


def upper_limits(
    n: int, sigma: float, share: float, repeats: int, visits: int = 1, log: bool | str = "auto"
) -> dict:
    """Score the mean's 90% interval, whose ends are 95% limits, in tables of five columns."""
    random, found = np.random.default_rng(0), []
    subject = np.arange(n) // visits
    for _ in range(repeats):
        own = random.normal(size=(n, 5))[subject]
        logs = sigma * random.normal(own * 0.5**0.5, 0.5**0.5)
        table = table_of(logs, sigma * stats.norm.ppf(share), well=names(subject))
        with warnings.catch_warnings(action="ignore"):
            model = ivmf.BayesianImputer(log=log, random_state=0).fit(table)
            found.append(analysis.summary(model))
    lines, mean = pd.concat(found), np.exp(sigma**2 / 2)
    return {
        "upper limit holds": np.mean(lines["mean_upper"] >= mean),
        "lower limit holds": np.mean(lines["mean_lower"] <= mean),
        "median's holds": np.mean((lines["median_lower"] <= 1) & (lines["median_upper"] >= 1)),
        "upper / mean": lines["mean_upper"].median() / mean,
    }


def means(repeats: int) -> Iterator[dict]:
    """The limits of a lognormal mean."""
    for (n, visits), sigma, share in product([(20, 1), (60, 1), (96, 8)], (1, 2), (0, 0.5)):
        design = {"rows": n, "visits": visits, "log-SD": sigma, "censored": share}
        yield design | upper_limits(n, sigma, share, 2 * repeats, visits, log=True)


def main() -> None:
    """Run the parts that are named."""
    designs = groups, factors, subjects, uneven, doses, dates, limits, borrowing, blanks, means
    parts = {part.__name__: part for part in designs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--repeats", type=int, default=50, help="tables of each design")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "the limits of")  # The NaN are counted.
    warnings.filterwarnings("ignore", "the effect of dose rests on")
    for part in options.parts:
        lines = pd.DataFrame(parts[part](options.repeats)).dropna(axis=1, how="all")
        print(parts[part].__doc__, lines.round(3).to_string(index=False), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()

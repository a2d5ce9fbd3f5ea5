"""Censored regression of every column, against fitting the columns one by one."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.calibration import names, table_of
from benchmarks.speed.harness import Contest
from ivmf import BayesianImputer, analysis

TERM = "site[T.c01]"


def _logs(n: int, m: int, visits: int = 1) -> tuple[np.ndarray, dict]:
    """Three factors, an effect of the site, a trend, and an intercept for each well."""
    random, well = np.random.default_rng(0), np.arange(n) // visits
    year = random.integers(2010, 2022, n)
    logs = random.normal(size=(n, 3)) @ random.normal(0, 0.4, (3, m)) + random.normal(
        0, 0.6, (n, m)
    )
    logs += np.outer(well % 2, random.normal(0, 0.3, m)) + np.outer(
        year - 2015, random.normal(0, 0.03, m)
    )
    logs += random.normal(0, 0.6, (n, m))[well]
    return logs, {"site": names(well % 2), "year": year, "well": names(well)}


def _near(ours: pd.DataFrame, peer: list[float], tolerance: float) -> tuple[bool, str]:
    gap = np.median(np.abs(ours.loc[TERM, "estimate"] - peer) / ours.loc[TERM, "std_error"])
    return bool(gap < tolerance), f"estimates differ by a median of {gap:.3f} standard errors"


def _censored(n: int, m: int) -> Contest:
    logs, others = _logs(n, m)
    floor = np.quantile(logs, 0.4, axis=0)
    table = table_of(logs, floor, **others)

    def by_lifelines(_: int) -> list[float]:
        from lifelines import LogNormalAFTFitter

        design, found = pd.DataFrame({"site": np.arange(n) % 2, "year": others["year"] - 2015}), []
        for y, limit in zip(logs.T, floor, strict=True):
            cells = design.assign(value=np.exp(np.maximum(y, limit)), measured=y >= limit)
            fit = LogNormalAFTFitter().fit_left_censoring(cells, "value", "measured")
            found.append(fit.params_["mu_", "site"])
        return found

    return Contest(
        f"Regression of {n:,} x {m:,} cells, 40% censored",
        lambda _: analysis.regress(table, "site + year"),
        {"lifelines": by_lifelines},
        lambda ours, peer: _near(ours, peer, 0.1),
        needs={"lifelines": "lifelines"},
    )


def _with_subjects(wells: int, visits: int, m: int, share: float) -> Contest:
    logs, others = _logs(wells * visits, m, visits)
    floor = np.quantile(logs, share, axis=0)
    table = table_of(logs, floor, **others)

    def by_statsmodels(_: int) -> list[float]:
        from statsmodels.regression.mixed_linear_model import MixedLM

        site = np.arange(len(logs)) // visits % 2
        design = np.column_stack([np.ones(len(logs)), site, others["year"] - 2015])
        halved = np.where(logs < floor, floor - np.log(2), logs)
        with warnings.catch_warnings(action="ignore"):
            return [MixedLM(y, design, others["well"]).fit().params[1] for y in halved.T]

    return Contest(
        f"Regression of {m:,} columns in {wells} wells of {visits} visits, {share:.0%} censored",
        lambda _: analysis.regress(table, "site + year", subject="well"),
        {"MixedLM, of half the limit": by_statsmodels},
        lambda ours, peer: _near(ours, peer, 0.3),
        needs={"MixedLM, of half the limit": "statsmodels"},
    )


def _wide(n: int, m: int) -> Contest:
    logs, others = _logs(n, m)
    table = table_of(logs, np.quantile(logs, 0.3, axis=0), site=others["site"], year=others["year"])

    def by_imputer(_: int) -> BayesianImputer:
        with warnings.catch_warnings(action="ignore"):
            return BayesianImputer(random_state=0).fit(table)

    def same_scales(ours: pd.DataFrame, model: BayesianImputer) -> tuple[bool, str]:
        return ours.loc[TERM, "scale"].equals(model.columns_["scale"][2:]), "the same scales"

    return Contest(
        f"Regression of {n:,} x {m:,} cells, 30% censored",
        lambda _: analysis.regress(table, "site + year"),
        {"the imputer's fit": by_imputer},
        same_scales,
    )


def _forms(n: int) -> Iterator[Contest]:
    """A variable as users have it, against the same in the form that is quickest to read."""
    logs, others = _logs(n, 8)
    table = table_of(logs, np.quantile(logs, 0.3, axis=0), site=others["site"])
    table.attrs.clear()
    shares = np.random.default_rng(1).random(n)
    times = pd.Timestamp("2001-01-01") + pd.to_timedelta((1e7 * shares).round(), "min")
    forms = {
        "a measurement": ({"dose": shares}, "a covariate", {"depth": shares}),
        "times as text": ({"date": times.strftime("%d/%m/%Y %H:%M")}, "datetimes", {"date": times}),
    }

    def on(variable: dict, _: int) -> np.ndarray:
        return analysis.regress(table.assign(**variable), *variable)["estimate"].to_numpy()

    for name, (usual, other, quickest) in forms.items():
        yield Contest(
            f"Regression of {n:,} x 8 cells on {name}",
            partial(on, usual),
            {f"on {other}": partial(on, quickest)},
            lambda ours, peer: (np.allclose(ours, peer), "the same estimates"),
        )


def _many_classes(classes: int) -> Contest:
    logs, _ = _logs(n := 15 * classes, 20)
    table = table_of(logs, np.quantile(logs, 0.3, axis=0), batch=names(np.arange(n) % classes))

    def same_tests(ours: pd.DataFrame, peer: pd.DataFrame) -> tuple[bool, str]:
        return np.allclose(ours.loc["batch", "p_value"], peer["p_value"]), "the same joint tests"

    return Contest(
        f"Regression of {n:,} x 20 cells on {classes} classes, with an interval for each",
        lambda _: analysis.regress(table, "batch", subject=None),
        {"compare, without those": lambda _: analysis.compare(table, "batch", subject=None)},
        same_tests,
    )


def regressions(quick: bool) -> Iterator[Contest]:
    """Without and with a subject, on narrow and wide tables, and on awkward variables."""
    for m in (10,) if quick else (10, 100):
        yield _censored(100, m)
    for m, share in [(10, 0.4)] if quick else [(10, 0.4), (200, 0), (200, 0.4)]:
        yield _with_subjects(12, 8, m, share)
    yield _wide(100, 500 if quick else 20_000)
    for n, classes in [(500, 10)] + [(50_000, 100)] * (not quick):
        yield from _forms(n)
        yield _many_classes(classes)

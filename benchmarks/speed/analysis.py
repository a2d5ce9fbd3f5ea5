"""Draws and analyses of a fitted table, against NumPy and scikit-learn on completed tables."""

import warnings
from collections.abc import Iterator
from copy import copy
from functools import cache

import numpy as np
import pandas as pd
from sklearn.covariance import LedoitWolf
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from benchmarks.calibration import names, table_of
from benchmarks.speed.harness import Contest
from ivmf import BayesianImputer, analysis
from ivmf.analysis.imputations import Imputations

FLOOR, DRAWS, SLIPPED_ROW = -1.0, 5, 7


def _values(n: int, m: int) -> np.ndarray:
    """Three factors and noise. About a fifth of the values are under `FLOOR`."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 3)) @ rng.normal(0, 0.7, (3, m)) + rng.normal(0, 0.4, (n, m))


def _fit(values: np.ndarray, **settings: int) -> BayesianImputer:
    with warnings.catch_warnings(action="ignore"):
        return BayesianImputer(floor=FLOOR, random_state=0, **settings).fit(values.clip(FLOOR))


def _draws(n: int, m: int) -> Contest:
    values = _values(n, m)
    hidden = values < FLOOR
    holes, model = np.where(hidden, np.nan, values), cache(lambda: _fit(values))

    @cache
    def chained() -> IterativeImputer:
        return IterativeImputer(sample_posterior=True, max_value=FLOOR, random_state=0).fit(holes)

    def crps(draws: np.ndarray) -> float:
        """The continuous ranked probability score, which too narrow a spread cannot improve."""
        errors = (draws - values)[:, hidden]
        return float(np.abs(errors).mean() - np.abs(np.diff(errors, axis=0)).mean() / 2)

    def as_near(ours: np.ndarray, peer: np.ndarray) -> tuple[bool, str]:
        return crps(ours) < 1.1 * crps(peer), f"CRPS {crps(ours):.3f} against {crps(peer):.3f}"

    return Contest(
        f"{DRAWS} draws of {n:,} x {m:,} cells, apart from the fit",
        lambda _: model().sample(DRAWS),
        {
            "IterativeImputer": lambda _: np.array(
                [chained().transform(holes) for _ in range(DRAWS)]
            )
        },
        as_near,
    )


def _correlations(n: int, m: int) -> Contest:
    table = cache(lambda: Imputations(_fit(_values(n, m), max_iter=20)))

    def pooled(_: int) -> np.ndarray:
        draws = table().scaled
        return np.tanh(sum(np.arctanh(np.corrcoef(x.T) * (1 - 1e-15)) for x in draws) / len(draws))

    return Contest(
        f"Correlations of {n:,} x {m:,} cells, with intervals, apart from the draws",
        lambda _: analysis.correlation(table()).estimate,
        {"corrcoef of each draw, without them": pooled},
        lambda ours, peer: (np.allclose(ours, peer, atol=1e-9), "the same estimates"),
    )


def _outliers(n: int, m: int) -> Contest:
    values = _values(n, m)
    values[SLIPPED_ROW, 0] += 15
    table = cache(lambda: Imputations(_fit(values, max_iter=20)))

    def most_strained(_: int) -> tuple[int, int]:
        _fit(values, max_iter=20)
        completed = table().scaled.mean(axis=0)
        fitted = LedoitWolf().fit(np.delete(completed, SLIPPED_ROW, axis=0))
        strains = ((completed - fitted.location_) @ fitted.precision_) ** 2
        return divmod(int(np.argmax(strains / np.diag(fitted.precision_))), m)

    def same_slip(ours: pd.DataFrame, peer: tuple[int, int]) -> tuple[bool, str]:
        return peer in zip(ours["row"], ours["col"], strict=True), "both find the slip"

    return Contest(
        f"Outliers of {n:,} x {m:,} cells, with a refit of 20 sweeps",
        lambda _: analysis.outliers(table()),
        {"a fit, and one LedoitWolf": most_strained},
        same_slip,
    )


def laboratory(n: int, m: int) -> pd.DataFrame:
    """Two sites and four factors. Half of the columns are 30% censored, and 3% of cells missing."""
    rng, site = np.random.default_rng(1), np.arange(n) % 2
    logs = rng.normal(size=(n, 4)) @ rng.normal(0, 0.4, (4, m)) + rng.normal(0, 0.45, (n, m))
    logs += np.outer(site, rng.normal(0, 0.2, m))
    floor = np.where(np.arange(m) % 2, np.quantile(logs, 0.3, axis=0), -np.inf)
    return table_of(np.where(rng.random((n, m)) < 0.03, np.nan, logs), floor, site=names(site))


def _after_the_fit(n: int, m: int) -> Iterator[Contest]:
    table = laboratory(n, m)

    def fit(_: int = 0) -> BayesianImputer:
        with warnings.catch_warnings(action="ignore"):
            return BayesianImputer(random_state=0).fit(table)

    fitted = cache(fit)

    def together(_: int) -> pd.DataFrame:
        model = copy(fitted())  # It has no draws from an earlier turn.
        model.sample(20), analysis.correlation(model), analysis.pca(model), analysis.outliers(model)
        return analysis.summary(model)

    def same_medians(ours: pd.DataFrame, model: BayesianImputer) -> tuple[bool, str]:
        gap = np.abs(ours["median"] / model.complete()[ours.index].median() - 1).max()
        return gap < 0.1, f"medians within {gap:.1%} of the completed table's"

    def covers(ours: pd.DataFrame, _: BayesianImputer) -> tuple[bool, str]:
        share = ours["coverage"].mean()
        return abs(share - 0.9) < 0.06, f"90% intervals hold {share:.0%}"

    name = f"20 draws, summary, correlation, pca and outliers of {n:,} x {m:,} cells"
    yield Contest(name, together, {"the fit": fit}, same_medians)
    name = f"validate, {n:,} x {m:,} cells"
    yield Contest(name, lambda _: analysis.validate(copy(fitted())), {"the fit": fit}, covers)


def after_the_fit(quick: bool) -> Iterator[Contest]:
    """Default calls, against the fit that they follow."""
    for shape in [(120, 10)] if quick else [(120, 10), (2000, 20), (1000, 100), (20_000, 10)]:
        yield from _after_the_fit(*shape)


def analyses(quick: bool) -> Iterator[Contest]:
    """A small and a large table for each. A contest's first, untimed turn fits its model."""
    tall, wide = ((300, 20), (60, 200)) if quick else ((2000, 50), (60, 2000))
    for contest, large in ((_draws, tall), (_correlations, wide), (_outliers, wide)):
        yield contest(120, 10)
        yield contest(*large)

"""The imputer's fit against scikit-learn's `IterativeImputer`, and its draws against that fit."""

import time
import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from benchmarks.speed.harness import Contest
from benchmarks.tables import Task
from ivmf import BayesianImputer

DRAWS = 20
KINDS = {"mcar20": "20% missing", "cens30": "half the columns 30% censored"}


@cache
def _task(n: int, m: int, kind: str) -> Task:
    """Concentrations whose logs are four factors and noise."""
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(n, 4)) @ rng.normal(0, 0.45, (4, m)) + rng.normal(0, 0.5, (n, m))
    return Task(pd.DataFrame(np.exp(logs)).add_prefix("analyte "), kind)


def _fit(task: Task, threads: int) -> BayesianImputer:
    with warnings.catch_warnings(action="ignore"):
        return BayesianImputer(floor=task.floor, random_state=0, n_jobs=threads).fit(task.seen)


def _against_chained(n: int, m: int, kind: str) -> Contest:
    task = _task(n, m, kind)

    def chained(_: int) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):
            logs = np.where(task.hidden, np.nan, np.log(task.truth))
            return np.fmin(np.exp(IterativeImputer().fit_transform(logs)), task.limits)

    def as_near(ours: BayesianImputer, peer: np.ndarray) -> tuple[bool, str]:
        errors = task.error(ours.complete().to_numpy()), task.error(peer)
        return errors[0] < 1.03 * errors[1], "error {:.3f} against {:.3f}".format(*errors)

    return Contest(
        f"BayesianImputer's fit, {n:,} x {m}, {KINDS[kind]}",
        lambda threads: _fit(task, threads),
        {"IterativeImputer on logs": chained},
        as_near,
    )


def _against_its_fit(n: int, m: int, kind: str) -> Contest:
    task, fitting = _task(n, m, kind), [0.0]

    def draws(threads: int) -> Any:
        """Draw from a fresh model, which has kept nothing from an earlier answer."""
        start = time.perf_counter()
        model = _fit(task, threads)
        fitting[0] = time.perf_counter() - start
        return model.sample(DRAWS)

    def agree(ours: Any, model: BayesianImputer) -> tuple[bool, str]:
        (lo, hi), tables = np.array(model.complete_interval(0.8)), np.array(ours)
        share = ((lo <= tables) & (tables <= hi))[:, task.hidden].mean()
        return abs(share - 0.8) < 0.02, f"the 80% intervals hold {share:.1%} of the draws"

    return Contest(
        f"BayesianImputer's sample({DRAWS}), {n:,} x {m}, {KINDS[kind]}",
        draws,
        {"its fit": lambda threads: _fit(task, threads)},
        agree,
        untimed=lambda: fitting[0],
    )


def fits(quick: bool) -> Iterator[Contest]:
    """Small and large tables of 10 to 30 columns."""
    shapes = [(200, 10), (600, 30)] + [(2000, 10), (2000, 20), (10_000, 30)] * (not quick)
    return (_against_chained(*shape, kind) for shape in shapes for kind in KINDS)


def samples(quick: bool) -> Iterator[Contest]:
    """A small table, a long one and a wide one."""
    shapes = [(200, 10)] + ([(600, 20)] if quick else [(2000, 20), (1000, 100)])
    return (_against_its_fit(*shape, kind) for shape in shapes for kind in KINDS)

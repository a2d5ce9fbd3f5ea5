"""Ratings with default settings: what the pattern and features add, and how good the lists are.

python -m benchmarks.recommending [u1 levels 1m filmtrust davis h3n2 f1 cold peers lists more speed]

Times are CPU seconds on one thread. `pip install ".[bench]"` installs the peers.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from benchmarks.clipped_paper import TopRatings
from benchmarks.ratings import filmtrust, genres, movielens_1m_split, movielens_100k, movielens_u1
from benchmarks.realdata import data_folder
from benchmarks.speed import peers
from benchmarks.speed.completion import make_ratings
from ivmf import CMC, PMF, BayesianMF, IntervalArray, Observations, read_table

Lines = Iterator[tuple[str, dict[str, float]]]
PATTERNS = {"without the pattern": False, "by default": "auto"}
bayes = partial(BayesianMF, random_state=0, n_jobs=1)


def timed(job: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    """Return a job's answer and its CPU seconds."""
    start = time.process_time()
    return job(*arguments, **options), time.process_time() - start


def judge(
    model: BayesianMF, train: Observations, test: Observations, **features: Any
) -> dict[str, float]:
    """Fit, and score held-out measurements and their 90% intervals."""
    _, seconds = timed(model.fit, train, **features)
    lo, hi = model.predict_interval(test.rows, test.cols)
    return {
        "RMSE": -model.score(test),
        "coverage": np.mean((lo <= test.lo) & (test.lo <= hi)),
        "seconds": seconds,
        "rank": model.n_components_,
        "sweeps": model.n_iter_,
        "pattern used": model.pattern_,
    }


def both_ways(splits: list[tuple[Observations, Observations]], **settings: Any) -> Lines:
    """Judge with and without the pattern, on average over the splits."""
    for name, pattern in PATTERNS.items():
        figures = [judge(bayes(pattern=pattern, **settings), *split) for split in splits]
        yield name, pd.DataFrame(figures).mean().to_dict()


def levels(data: Path) -> Lines:
    """Score the probabilities of u1's five levels."""
    train, test = movielens_u1(data)
    chances = bayes().fit(train).predict_levels(test)
    yield "BayesianMF", {"log loss": log_loss(test.lo, chances, labels=chances.columns)}


def hiding_measurements(
    table: IntervalArray, count: int
) -> list[tuple[Observations, Observations]]:
    """Hold out a tenth of the measured cells, `count` times."""
    known = np.isfinite(table.lo) | np.isfinite(table.hi)
    cells = Observations.from_positions(*np.nonzero(known), table.lo[known], table.hi[known])
    draws = (np.random.default_rng(seed).random(len(cells)) for seed in range(count))
    masks = [(cells.lo == cells.hi) & (draw < 0.1) for draw in draws]
    return [(cells[~hidden], cells[hidden]) for hidden in masks]


def davis(data: Path) -> Lines:
    """Score the pKd of measured cells, above the floor of 5."""
    pkd = 9 - np.log10(np.loadtxt(next((data / "davis").glob("drug-target*"))))
    return both_ways(hiding_measurements(IntervalArray(np.where(pkd > 5, pkd, -np.inf), pkd), 1))


def h3n2(data: Path) -> Lines:
    """Score the log2 of measured titres."""
    titres = IntervalArray.from_frame(read_table(data / "h3n2-hi/h3map2004_hitable.csv"))
    logs = IntervalArray(np.log2(np.maximum(titres.lo, 0)), np.log2(titres.hi))
    return both_ways(hiding_measurements(logs, 5), log=False)


def top_rating(data: Path) -> Lines:
    """Find the top ratings, with the threshold chosen on validation cells."""
    for dataset in ("movielens-100k", "filmtrust"):
        for experiment in ("clipped one step lower", "as rated"):
            task, figures = TopRatings.load(data, dataset, experiment), {}
            for name, pattern in PATTERNS.items():
                model = bayes(ceiling=task.ceiling, pattern=pattern).fit(task.train)
                figures[name] = task.f1(model, task.test, task.best_threshold(model))
            yield f"{dataset}, {experiment}", figures


def _unrated_films(data: Path) -> tuple[Observations, Observations]:
    ratings = movielens_100k(data)
    unrated = (np.random.default_rng(0).random(1683) < 0.1)[ratings.cols]
    return tuple(Observations(c.rows, c.cols, c.lo) for c in (ratings[~unrated], ratings[unrated]))


def cold(data: Path) -> Lines:
    """Leave out every rating of a tenth of the films, and predict those."""
    for name, pattern in PATTERNS.items():
        for what, features in {"no features": None, "genres": genres(data)}.items():
            model = bayes(pattern=pattern)
            yield f"{name}, {what}", judge(model, *_unrated_films(data), col_features=features)


def _by_position(cells: Observations) -> Observations:
    return Observations.from_positions(cells.rows - 1, cells.cols - 1, cells.lo, shape=(943, 1682))


def with_peers(data: Path) -> Lines:
    """All get the genres, rank 10 and 200 sweeps. myfm can also take the pattern, as SVD++ does."""
    films = genres(data).to_numpy(float)
    for name, split in {"u1": movielens_u1(data), "unrated films": _unrated_films(data)}.items():
        train, test = map(_by_position, split)

        def ours(train: Observations = train, test: Observations = test) -> np.ndarray:
            model = bayes(10, max_iter=200).fit(train, col_features=films)
            return model.predict(test.rows, test.cols)

        for entrant, job in {
            "ivmf": ours,
            "smurff": partial(peers.smurff, train, test, 10, 200, 1, films),
            "myfm": partial(peers.myfm, train, test, 10, 200, films, pattern=False),
            "myfm with the pattern": partial(peers.myfm, train, test, 10, 200, films, pattern=True),
        }.items():
            values, seconds = timed(job)
            error = np.sqrt(np.mean((values - test.lo) ** 2))
            yield f"{name}, {entrant}", {"RMSE": error, "seconds": seconds}


def _matrix(cells: Observations, values: Any) -> sparse.csr_matrix:
    return sparse.csr_matrix((values * 1.0, (cells.rows, cells.cols)), cells.matrix_shape)


def precision(lists: np.ndarray, test: Observations) -> float:
    """Return the share of films rated 4 or more, over the users who have such a test rating."""
    liked = _matrix(test, test.lo >= 4).toarray() > 0
    return float(np.take_along_axis(liked, lists, 1)[liked.any(axis=1)].mean())


def lists(data: Path) -> Lines:
    """Precision at 10 on u1. ALS has its settings chosen on a fifth of the training ratings."""
    train, test = map(_by_position, movielens_u1(data))
    known = _matrix(train, np.ones(len(train))).toarray()
    popular = np.argsort(np.where(known, 1, -known.sum(axis=0)), kind="stable")[:, :10]
    yield "popularity", {"precision": precision(popular, test)}

    def als(cells: Observations, setting: tuple[int, float, int]) -> np.ndarray:
        *model, least = setting
        seen = _matrix(cells, np.ones(len(cells)))
        return peers.implicit_als(_matrix(cells, cells.lo >= least), seen, *model)

    most, validation = train.split(0.2, random_state=0)
    grid = [
        (rank, weight, least) for rank in (16, 32) for weight in (1, 10, 30) for least in (1, 4)
    ]
    found, seconds = timed(als, train, max(grid, key=lambda s: precision(als(most, s), validation)))
    yield "implicit's ALS", {"precision": precision(found, test), "seconds": seconds}
    for kind in (BayesianMF, CMC, PMF):
        model, fitting = timed(kind(random_state=0, n_jobs=1).fit, train)
        for by in ("value", "auto"):
            table, seconds = timed(model.recommend, by=by)
            found = table["col"].to_numpy().reshape(-1, 10)
            figures = {"precision": precision(found, test), "seconds": fitting + seconds}
            yield f"{kind.__name__} by {by}", figures


def more_cells(data: Path) -> Lines:
    """Add 5% more cells by `partial_fit`, beside a fit to them all, at the best of three turns."""
    for name, (train, test) in {"u1": movielens_u1(data), "1m": movielens_1m_split(data)}.items():
        first, batch = train.split(1 / 21, random_state=0)
        first, batch = (Observations(each.rows, each.cols, each.lo) for each in (first, batch))
        for kind in (BayesianMF, CMC, PMF):
            make = partial(kind, random_state=0, n_jobs=1)
            earlier, turns = make().fit(first), range(1 if kind is BayesianMF else 3)
            updates = [timed(copy(earlier).partial_fit, batch) for _ in turns]
            refits = [timed(make().fit, train) for _ in turns]
            (updated, seconds), (refitted, whole) = (
                min(each, key=lambda found: found[1]) for each in (updates, refits)
            )
            figures = {"seconds": seconds, "share of a refit's": seconds / whole}
            errors = {"RMSE over a refit's": updated.score(test) / refitted.score(test)}
            yield f"{name}, {kind.__name__}", figures | errors


def speed(_: Path) -> Lines:
    """The top 10 of all users, over one product and `argpartition`, at the best of three turns."""

    def plain(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.argpartition(left @ right.T, -10)[:, -10:]

    for size in (100_000, 600_000):
        ratings = make_ratings(size)
        pmf = PMF(32, alpha=17, max_iter=5, random_state=0, n_jobs=1).fit(ratings)
        sampler = bayes(10, max_iter=375).fit(ratings)
        draws = [
            each[:-1].reshape(len(each) - 1, -1)
            for each in (sampler._fit.model.rows, sampler._fit.model.cols)
        ]
        for model, factors in ((pmf, (pmf.row_factors_, pmf.col_factors_)), (sampler, draws)):
            turns = [
                (timed(model.recommend, by="value")[1], timed(plain, *factors)[1]) for _ in range(3)
            ]
            ours, theirs = np.min(turns, axis=0)
            name = f"{type(model).__name__}, {' x '.join(map(str, ratings.matrix_shape))}"
            yield (
                name,
                {"seconds": ours, "ratio": ours / theirs, "first call": turns[0][0] / theirs},
            )


TASKS: dict[str, Callable[[Path], Lines]] = {
    "u1": lambda data: both_ways([movielens_u1(data)]),
    "levels": levels,
    "1m": lambda data: both_ways([movielens_1m_split(data)]),
    "filmtrust": lambda data: both_ways([filmtrust(data).split(0.1, random_state=0)]),
    "davis": davis,
    "h3n2": h3n2,
    "f1": top_rating,
    "cold": cold,
    "peers": with_peers,
    "lists": lists,
    "more": more_cells,
    "speed": speed,
}


def run_tasks(known: dict[str, Callable[[Path], Lines]], about: str | None) -> None:
    """Print a line for each entrant of each task that the command line names."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("tasks", nargs="*", default=list(known))
    tasks, data = parser.parse_args().tasks, data_folder()
    if data is None:
        parser.error("set IVMF_DATA to the folder of real data sets")
    warnings.simplefilter("ignore")  # Runs of a fixed length may be too short to converge.
    with threadpool_limits(1):
        for task in tasks:
            for name, figures in known[task](data):
                shown = (f"{what} {value:.4g}" for what, value in figures.items())
                print(f"{task:<10}{name:<38}", *shown, sep="   ", flush=True)


if __name__ == "__main__":
    run_tasks(TASKS, __doc__)

"""The completion models against their peers, against one thread, and against less data."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.ratings import movielens_1m_split
from benchmarks.realdata import data_folder
from benchmarks.speed import peers
from benchmarks.speed.harness import Contest, Entrant
from benchmarks.speed.linalg import product_contest
from ivmf import CMC, PMF, BayesianMF, Observations
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Problem
from ivmf.completion.data.distributed import Partition
from ivmf.completion.least_squares import ALS, Form
from ivmf.datasets import make_clipped

# Runs of a fixed length. For SGD that is the job of libmf, which is given its settings too.
FIXED = {"alpha": 17.0, "tol": 0, "random_state": 0}
MODELS: dict[str, Callable[..., Any]] = {
    "SGD": partial(PMF, 32, early_stopping=False, max_iter=20, **FIXED),
    "ALS": partial(CMC, 32, biases=True, max_iter=10, **FIXED),
    "Gibbs": partial(BayesianMF, 10, max_iter=30, random_state=0),
}


def make_ratings(size: int) -> Observations:
    """Draw ratings from 1 to 5 at rank 8, with counts as skewed as MovieLens's, in random order."""
    random, n, m = np.random.default_rng(0), size // 150, int(4 * size**0.5)
    rows, cols = ((k * random.random(int(1.2 * size)) ** 2).astype(int) for k in (n, m))
    rows, cols = np.divmod(random.permutation(np.unique(rows * m + cols))[:size], m)
    values = random.normal(3.5, 0.8, len(rows))
    for _ in range(8):
        values += 0.25 * random.normal(size=n)[rows] * random.normal(size=m)[cols]
    return Observations.from_positions(rows, cols, values.round().clip(1, 5), shape=(n, m))


def _splits(quick: bool) -> Iterator[tuple[str, Observations, Observations]]:
    """Yield a small set of ratings and then a large one, each with its training and test cells."""
    data = data_folder()
    for size in (100_000,) if quick else (100_000, 1_000_000):
        if data and size == 1_000_000:
            yield "MovieLens-1M", *movielens_1m_split(data)
        else:
            yield f"{size:,} made-up ratings", *make_ratings(size).split(0.1, random_state=0)


def fit(make: Callable[..., Any], cells: Observations, threads: int) -> Any:
    """Fit the model that `make` returns."""
    with warnings.catch_warnings(action="ignore"):  # A fixed length may be too short to converge.
        return make(n_jobs=threads).fit(cells)


def _as_accurate(test: Observations, ours: np.ndarray, peer: np.ndarray) -> tuple[bool, str]:
    errors = [np.sqrt(np.mean((values - test.lo) ** 2)) for values in (ours, peer)]
    # A threaded peer's own RMSE moves by a thousandth from run to run.
    return bool(errors[0] < 1.002 * errors[1]), "RMSE {:.4f} / {:.4f}".format(*errors)


def _against_libmf(name: str, model: Callable, train: Observations, test: Observations) -> Contest:
    """Both sides start from one array of (user, item, rating)."""
    triples, pairs = np.column_stack([train.rows, train.cols, train.lo]), (test.rows, test.cols)
    return Contest(
        name,
        lambda threads: fit(model, Observations(*triples.T), threads).predict,
        {"libmf": partial(peers.libmf, triples, 32, 20)},
        lambda ours, peer: _as_accurate(test, ours(*pairs), peer(*pairs)),
        needs={"libmf": "libmf"},
    )


def pmf(quick: bool) -> Iterator[Contest]:
    """Default settings, so our time includes the search for the penalty. The peer is given its."""
    for name, *cells in _splits(quick):
        yield _against_libmf(f"PMF, {name}, rank 32", partial(PMF, 32, random_state=0), *cells)


def sgd(quick: bool) -> Iterator[Contest]:
    """Equal updates, so the ratio of times is that of updates a second."""
    train, test = make_ratings(100_000 if quick else 10_100_000).split(0.01, random_state=0)
    # Our step and penalty are chosen beforehand, on a twentieth of the training ratings.
    most, validation = train.split(0.05, random_state=0)
    candidates = [
        partial(MODELS["SGD"], alpha=alpha, learning_rate=rate)
        for alpha in (5, 10, 17)
        for rate in (0.04, 0.1)
    ]
    model = max(candidates, key=lambda make: make().fit(most).score(validation))
    name = f"PMF, {len(train):,} made-up ratings, rank 32, 20 epochs"
    yield _against_libmf(name, model, train, test)


def bayes(quick: bool) -> Iterator[Contest]:
    """Both sides fit, and predict the test cells. Ours also learns from the pattern, by default."""

    def ours(sweeps: int, train: Observations, test: Observations, threads: int) -> np.ndarray:
        model = fit(partial(MODELS["Gibbs"], max_iter=sweeps), train, threads)
        return model.predict(test.rows, test.cols)

    for (name, train, test), sweeps in product(_splits(quick), (50,) if quick else (50, 200)):
        yield Contest(
            f"BayesianMF, {name}, rank 10, {sweeps} sweeps",
            partial(ours, sweeps, train, test),
            {"smurff": partial(peers.smurff, train, test, 10, sweeps)},
            partial(_as_accurate, test),
            needs={"smurff": "smurff"},
        )


def _recovery(n: int, m: int, rank: int) -> Contest:
    cells, truth, ceiling = make_clipped(n, m, rank=rank, clipped_share=0.7, random_state=0)
    X = np.full(truth.shape, np.nan)
    X[cells.rows, cells.cols] = cells.lo
    model = partial(CMC, rank, ceiling=ceiling, biases=False, alpha=2e-6, random_state=0)

    def check(ours: CMC, peer: np.ndarray) -> tuple[bool, str]:
        estimates = ours.row_factors_ @ ours.components_, peer
        errors = [np.linalg.norm(each - truth) / np.linalg.norm(truth) for each in estimates]
        return bool(max(errors) <= 1e-6), "relative error {:.1e} / {:.1e}".format(*errors)

    return Contest(
        f"Fro-CMC {n} x {m}, rank {rank}, 70% clipped",
        partial(fit, model, X),
        {"NumPy ALS": lambda _: peers.numpy_als(X, ceiling, rank, truth)},
        check,
    )


def als(quick: bool) -> Iterator[Contest]:
    """The slides' recovery problem. Both sides lower the weight on a fixed schedule."""
    yield _recovery(250, 400, 15)
    if not quick:
        yield _recovery(500, 800, 30)


def empty_lines(_quick: bool) -> Iterator[Contest]:
    """Three cells of a vast matrix, whose fit is known: each is shrunk by the penalty's weight."""
    values = np.array([2.0, 3, 5])
    model = partial(CMC, 1, alpha=0.5, biases=False, tol=1e-8, random_state=0)
    for side in (3000, 100_000):
        at, factors = np.arange(3) * (side // 3), np.ones((2 * side, 2))
        cells = Cells(*[at.astype(np.int32)] * 2, (side, side), lo=values, hi=values)
        solver = ALS(Problem(cells, Partition.by_work(cells), 0, 1), Form(1), None)
        point = solver.start()
        yield Contest(
            f"A sweep of CMC(1), 3 cells of {side:,} x {side:,}",
            lambda _, solver=solver, point=point: solver.step(point, 0.5),
            {"a pass over the factors": lambda _, x=factors: np.negative(x, out=x)},
            lambda loss, _: (loss < values @ values / 2, "it lowers the objective"),
            threads=(1,),
        )
        whole = Observations.from_positions(at, at, values, shape=(side, side))
        yield Contest(
            f"CMC(1), 3 cells of {side:,} x {side:,}",
            partial(fit, model, whole),
            {"3 x 3": partial(fit, model, Observations(range(3), range(3), values))},
            lambda ours, _, at=at: (
                np.allclose(ours.predict(at, at), values - 0.5, rtol=1e-3),
                f"the closed form, in {ours.n_iter_} sweeps",
            ),
            threads=(1,),
        )


def _on_one_thread(entrant: Entrant, _: int) -> Any:
    with threadpool_limits(1):
        return entrant(1)


def two_threads(quick: bool) -> Iterator[Contest]:
    """Whole calls, with their serial parts. The answers must be the same to the last bit."""
    *_, (name, train, test) = _splits(quick)
    contest = product_contest((500 if quick else 1500,) * 3, "mixed signs", "float64")
    jobs = {contest.name: (contest.ours, lambda product: product.to_numpy())}
    for solver, model in MODELS.items():
        jobs[f"{solver}, {name}"] = (
            partial(fit, model, train),
            lambda fitted: fitted.predict(test.rows, test.cols),
        )
    for job, (entrant, answer) in jobs.items():
        yield replace(
            contest,
            name=job,
            ours=entrant,
            peers={"one thread": partial(_on_one_thread, entrant)},
            check=lambda a, b, answer=answer: (np.array_equal(answer(a), answer(b)), "identical"),
            threads=(2,),
        )


def growth(quick: bool) -> Iterator[Contest]:
    """Ten times the ratings, with ten times the rows. The peak memory may grow 11 times."""
    small, large = (make_ratings(size // (20 if quick else 1)) for size in (10**6, 10**7))

    def both_fit(ours: Any, peer: Any) -> tuple[bool, str]:
        errors = -ours.score(large[::100]), -peer.score(small[::10])
        return bool(max(errors) < large.lo.std()), "training RMSE {:.2f} / {:.2f}".format(*errors)

    for solver, model in MODELS.items():
        yield Contest(
            f"{solver}, {len(large):,} made-up ratings",
            partial(fit, model, large),
            {"a tenth of them": partial(fit, model, small)},
            both_fit,
        )

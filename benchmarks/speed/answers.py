"""Questions to a fitted model, against the arithmetic that they need."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from benchmarks.speed.completion import MODELS, fit, make_ratings
from benchmarks.speed.harness import Contest, Entrant
from ivmf import BayesianImputer, BayesianMF, Observations

TOP, LEVEL, PAIRS = 10, 0.9, 5000
# How long a fit runs changes the time of no answer, unless more draws are kept.
RECOMMENDERS = {
    "CMC": partial(MODELS["ALS"], max_iter=2),
    "PMF": partial(MODELS["SGD"], max_iter=3),
    "BayesianMF": partial(MODELS["Gibbs"], max_iter=150),
}


@cache
def _recommender(name: str, size: int, **settings: Any) -> Any:
    return fit(partial(RECOMMENDERS[name], **settings), make_ratings(size), 1)


def _sizes(quick: bool) -> tuple[int, ...]:
    return (20_000,) if quick else (100_000, 1_000_000)


def _first_call(method: str, model: Any, threads: int, *arguments: Any, **options: Any) -> Any:
    """Call a method of a model that has kept nothing from earlier calls."""
    fresh = copy(model)
    fresh.n_jobs = threads
    parts = "model", "transform", "rows", "cols", "training"
    fresh._fit = replace(model._fit, **{name: replace(getattr(model._fit, name)) for name in parts})
    return getattr(fresh, method)(*arguments, **options)


def _close(ours: np.ndarray, peer: np.ndarray) -> tuple[bool, str]:
    gap = float(np.median(np.abs(ours - peer)))
    return gap < 1e-5, f"a typical cell differs by {gap:.0e}"


def _stacked(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return two matrices whose product is the model's value in every cell."""
    unit, centre = model._fit.transform.spread[:-1, None], model._fit.transform.centre[:-1]
    rank = model.n_components_
    p, q = (
        f[:-1].reshape(len(f) - 1, -1, f.shape[-1])
        for f in (model._fit.model.rows, model._fit.model.cols)
    )
    left, right = (f[:, :, :rank].reshape(len(f), -1) for f in (p, q / q.shape[1]))
    row_biases, col_biases = p[:, :, rank].mean(axis=1), q[:, :, rank].mean(axis=1)
    left = np.column_stack([left, row_biases, np.ones(len(p))])
    right = np.column_stack([right, np.ones(len(q)), col_biases + centre / unit[:, 0]]) * unit
    return left.astype(p.dtype), right.T.astype(p.dtype)


def complete(quick: bool) -> Iterator[Contest]:
    """The whole matrix, against one product of the factors or of the stacked draws."""
    variants = [("CMC", {"ceiling": 5}), ("CMC", {"log": True}), ("BayesianMF", {"ceiling": 5})]
    for size in _sizes(quick):
        for name, settings in [(name, {}) for name in RECOMMENDERS] + variants:
            model = _recommender(name, size, **settings)
            restore = np.exp if "log" in settings else np.asarray
            yield Contest(
                f"complete(), {' with '.join([name, *settings])}, {size:,} ratings",
                partial(_first_call, "complete", model),
                {"one product": partial(lambda p, q, _: p @ q, *_stacked(model))},
                lambda ours, peer, restore=restore: _close(ours, restore(peer)),
            )


def _partitioned(p: np.ndarray, q: np.ndarray, _: int) -> np.ndarray:
    return np.argpartition(p @ q, -TOP, axis=1)[:, -TOP:]


def _has_the_unseen(model: Any, ours: pd.DataFrame, peer: np.ndarray) -> tuple[bool, str]:
    cells, m = model._fit.training.cells, model.n_features_in_
    unseen = np.setdiff1d(peer + m * np.arange(len(peer))[:, None], cells.places())
    share = np.isin(unseen, ours["row"] * m + ours["col"]).mean()
    return bool(share > 0.999), f"{share:.1%} of the peer's unseen columns"


def recommend(quick: bool) -> Iterator[Contest]:
    """The best ten for every row. The peer neither sorts them nor leaves out what a row has had."""
    for size in _sizes(quick):
        for name in RECOMMENDERS:
            model = _recommender(name, size)
            yield Contest(
                f"first recommend() by value, {name}, {size:,} ratings",
                partial(_first_call, "recommend", model, by="value"),
                {"product and argpartition": partial(_partitioned, *_stacked(model))},
                partial(_has_the_unseen, model),
            )


def _quantile(centres: Any, spreads: Any, hi: Any, level: float) -> np.ndarray:
    """Solve for the quantile of each row's mixture of normals, cut off at `hi`, by Newton."""
    mass = ndtr((hi - centres) / spreads)
    own = centres + spreads * ndtri(level * mass)
    low, x, high, unit = own.min(axis=1), own.mean(axis=1), own.max(axis=1), spreads.mean(axis=1)
    going = np.arange(len(x))
    while len(going):
        at, z = x[going], (x[going, None] - centres[going]) / spreads[going]
        excess = (ndtr(z) / mass[going]).mean(axis=1) - level
        density = (np.exp(-z * z / 2) / (spreads[going] * mass[going])).mean(axis=1)
        low[going[excess < 0]], high[going[excess >= 0]] = at[excess < 0], at[excess >= 0]
        new = at - np.sqrt(2 * np.pi) * excess / density
        inside = (low[going] <= new) & (new <= high[going])
        x[going] = np.where(inside, new, (low[going] + high[going]) / 2)
        going = going[np.abs(x[going] - at) > np.where(inside, 3e-3, 1e-6) * unit[going]]
    return x


def _by_scipy(model: Any, cells: Any) -> Entrant:
    """Return a peer for cells with no lower limit. It is given their normals, at no cost.

    An end under its column's edge takes the stretched normals. The model's own code then pulls in
    the far ends, as it does ours.
    """
    fitted, transform = model._fit.model, model._fit.transform
    cells = transform.standardize(cells)
    centres, spreads = fitted.normals(cells, 1)
    hi, edges = cells.hi[:, None], fitted.tails.edges_of(cells)[0][:, None]
    under_edge = np.mean(ndtr((edges - centres) / spreads) / ndtr((hi - centres) / spreads), axis=1)
    pivots, normals = np.where(np.isfinite(edges), edges, 0), {}
    for level in ((1 - LEVEL) / 2, (1 + LEVEL) / 2):
        factors = np.where((under_edge > level)[:, None], fitted._stretches[cells.cols], 1)
        own_centres, own_hi = (pivots + (each - pivots) * factors for each in (centres, hi))
        normals[level] = own_centres, spreads * factors, own_hi

    def ends(_: int) -> list[np.ndarray]:
        found = np.array([_quantile(*each, level) for level, each in normals.items()])
        return [transform.restore(end, cells.cols) for end in fitted.pulled(found, cells, 1)]

    return ends


def _same_ends(ours: Any, peer: Any) -> tuple[bool, str]:
    gap = np.quantile(np.abs(np.subtract(ours, peer)) / (peer[1] - peer[0]), 0.99)
    return bool(gap < 1e-3), f"{len(peer[0]):,} intervals, 99% within {gap:.0e} of their width"


def _censored_table(n: int, m: int) -> tuple[np.ndarray, np.ndarray]:
    """Return amounts of rank 4 with a tenth missing, and floors that hide a fifth of the rest."""
    random = np.random.default_rng(0)
    logs = random.normal(size=(n, 4)) @ random.normal(size=(4, m)) + random.normal(size=(n, m))
    amounts = np.exp(0.4 * logs + random.normal(size=m))
    gaps = random.random((n, m)) < 0.1
    return np.where(gaps, np.nan, amounts), np.quantile(amounts, 0.2, axis=0)


def intervals(quick: bool) -> Iterator[Contest]:
    """Central intervals, against Newton's method in SciPy, stopped at the same accuracy.

    The imputer has conditioned on its rows beforehand, which it does once for all its answers.
    The ratings' model loses its calibration, under which an interval is no quantile of normals.
    """
    for size in _sizes(quick):
        model, random = copy(_recommender("BayesianMF", size)), np.random.default_rng(0)
        model._fit = replace(model._fit, calibration=None)
        pairs = [random.integers(length, size=PAIRS) for length in model._fit.training.cells.shape]
        yield Contest(
            f"predict_interval(), BayesianMF, {size:,} ratings, uncalibrated",
            lambda threads, model=model, pairs=pairs: _first_call(
                "predict_interval", model, threads, *pairs
            ),
            {"SciPy's quantiles": _by_scipy(model, model._pairs(*pairs)[0])},
            _same_ends,
        )
    for n, m in [(200, 12)] if quick else [(200, 12), (3000, 30)]:
        table, floor = _censored_table(n, m)
        for kind in (BayesianMF, BayesianImputer):
            model = fit(partial(kind, floor=floor, log=True, random_state=0), table, 1)
            cells = model._predictor().every_place(model._fit.training.cells)
            cells = cells[cells.lo < cells.hi]
            yield Contest(
                f"complete_interval(), {kind.__name__}, {n:,} x {m}, censored",
                lambda threads, model=model: model.set_params(n_jobs=threads).complete_interval(),
                {"SciPy's quantiles": _by_scipy(model, cells)},
                lambda ours, peer, at=cells: _same_ends(np.array(ours)[:, at.rows, at.cols], peer),
            )


def _ridge_in_each_draw(draws: Any, cells: Any, _: int) -> np.ndarray:
    """Return a row's mean values, with its noise and its prior taken to be the usual ones."""
    cols = draws.cols[cells.cols].swapaxes(0, 1).astype(float)
    targets, noise = (cells.lo - cols[..., -2])[..., None], cols[..., -1:]
    design = np.dstack([cols[..., :-2], np.ones_like(noise)]) / noise
    means, precisions = draws.row_priors[:, 0, :, None], draws.row_priors[:, 1, :, None]
    grams = design.mT @ design + precisions * np.eye(design.shape[2])
    own = np.linalg.solve(grams, design.mT @ (targets / noise) + precisions * means)[..., 0]
    weights = np.column_stack([own[:, :-1], np.ones(len(own)), np.zeros(len(own))]) / len(own)
    stacked = draws.cols[:-1].reshape(len(draws.cols) - 1, -1)
    return stacked @ weights.astype(np.float32).ravel() + own[:, -1].mean()


def transform(quick: bool) -> Iterator[Contest]:
    """One new row. We take four Gibbs steps in each kept draw, and the peer one batched solve."""
    for size in _sizes(quick):
        model = _recommender("BayesianMF", size, max_iter=375, pattern=False)
        cells = model._fit.training.cells
        cells, row = cells[cells.rows == cells.shape[0] // 2], np.full((1, cells.shape[1]), np.nan)
        row[0, cells.cols] = cells.lo

        def check(ours: Any, peer: Any, units: Any = model._fit.transform) -> tuple[bool, str]:
            gap = np.median(np.abs(ours - units.restore(peer, slice(-1))))
            return bool(gap < 0.1), f"a typical rating differs by {gap:.2f}"

        standard = model._fit.transform.standardize(cells)
        yield Contest(
            f"transform() of one row, BayesianMF, {size:,} ratings",
            lambda _, model=model, row=row: model.transform(row),
            {"a ridge in each draw": partial(_ridge_in_each_draw, model._fit.model, standard)},
            check,
            threads=(1,),
        )


def predict(quick: bool) -> Iterator[Contest]:
    """A thousand calls for one pair each, by string ids, against a dot product for each."""
    random, vector = np.random.default_rng(0), np.ones(32)
    for size in (3000,) if quick else (3000, 200_000):
        users, items = np.arange(2 * size) % size, random.integers(500, size=2 * size)
        cells = Observations(users.astype(str), items.astype(str), random.integers(1, 6, 2 * size))
        for name, length in (("CMC", 1), ("BayesianMF", 150 if size < 10_000 else 10)):
            model = fit(partial(RECOMMENDERS[name], max_iter=length), cells, 1)
            p, q = _stacked(model)
            expected = p[0] @ q[:, 0]
            yield Contest(
                f"predict() of one pair, {name}, {size:,} ids",
                lambda _, model=model: [model.predict("0", "0") for _ in range(1000)],
                {"numpy.dot": lambda _: [np.dot(vector, vector) for _ in range(1000)]},
                lambda ours, _, expected=expected: _close(np.array(ours), expected),
                threads=(1,),
            )

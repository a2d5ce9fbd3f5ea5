"""Choosing the rank by held-out cells, and the score that a grid search uses."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV

from ivmf import ISVD, IntervalArray, IntervalNMF, IntervalPCA, SparseIntervalArray, isvd
from tests.decomposition.test_blocks import on_shards


def noisy_table(rank, shape=(100, 25), noise=0.3, seed=0):
    random = np.random.default_rng(seed)
    signal = random.normal(size=(shape[0], rank)) @ random.normal(size=(rank, shape[1]))
    return IntervalArray.from_midrad(
        signal + noise * random.normal(size=shape), noise * random.random(shape)
    )


def chosen(X):
    return IntervalPCA("auto").fit(X).n_components_


@pytest.mark.parametrize("shape", [(100, 25), (400, 14), (30, 150)])
def test_the_rank_is_found_in_nine_tables_of_ten_in_any_units(shape):
    random, found = np.random.default_rng(0), []
    for seed, rank in enumerate([*range(2, 9)] * 2):
        units, origins = 10 ** random.uniform(-6, 6, shape[1]), 300 * random.normal(size=shape[1])
        found.append(chosen((noisy_table(rank, shape, seed=seed) + origins) * units) == rank)
    assert np.mean(found) >= 0.9


@pytest.mark.parametrize("rank", [2, 5])
def test_filled_gaps_add_no_component(rank):
    X = noisy_table(rank)
    assert chosen(np.where(np.random.default_rng(1).random(X.shape) < 0.25, np.nan, X)) == rank


@pytest.mark.parametrize("noise", [0, 1e-4])
def test_a_rank_beyond_the_first_guess_is_found_without_noise_too(noise):
    assert chosen(noisy_table(15, (200, 40), noise) * 1e-170) == 15


def test_every_entry_point_takes_auto_and_ignores_the_origin():
    celsius = noisy_table(4)
    for X in (celsius, celsius + 273.15):
        assert len(isvd(X, "auto").S) == ISVD("auto").fit(X).n_components_ == 4
    assert IntervalNMF("auto", tol=0.1).fit(celsius + 273.15).n_components_ == 4
    assert on_shards(chosen, celsius) == [4] * 4


def test_groups_in_a_sparse_matrix_are_counted():
    random = np.random.default_rng(0)
    rows, cols = random.integers(2000, size=30_000), random.integers(600, size=30_000)
    cols = np.where(random.random(30_000) < 0.8, cols // 6 * 6 + rows % 6, cols)
    lo = sparse.csr_array((np.ones(30_000), (rows, cols)))
    assert ISVD("auto").fit(SparseIntervalArray(lo, 2 * lo)).n_components_ == 6


@pytest.mark.parametrize(
    "X",
    [
        np.random.default_rng(0).normal(size=(100, 30)),
        np.ones((9, 4)),
        np.eye(2),
        [[1, 2, 3]],
        [[1], [2], [4]],
        sparse.csr_array((20, 30)),
    ],
)
def test_a_table_without_structure_gets_one_component(X):
    assert len(isvd(X, "auto").S) == 1


@pytest.mark.parametrize("model", [ISVD(), ISVD(standardize=True), IntervalPCA()], ids=repr)
def test_a_grid_search_finds_the_rank(model):
    search = GridSearchCV(model, {"n_components": range(1, 9)}).fit(noisy_table(2, (100, 8)))
    assert search.best_params_ == {"n_components": 2}


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_the_score_is_that_of_regressing_each_known_cell_on_the_rest_of_its_row(gaps):
    X = noisy_table(2, (30, 6))
    is_gap = np.random.default_rng(0).random(X.shape) < gaps
    model, X = ISVD(2).fit(X), np.where(is_gap, np.nan, X)
    mid, V = model.fill_gaps(X).mid, model.components_.T
    predicted = [
        V[j] @ np.linalg.lstsq(np.delete(V, j, 0), np.delete(mid, j, 1).T)[0] for j in range(6)
    ]
    error = np.nansum((X.mid - np.transpose(predicted)) ** 2)
    variance = np.nansum((X.mid - np.nanmean(X.mid, axis=0)) ** 2)
    assert model.score(X) == pytest.approx(1 - error / variance)


def test_the_score_of_a_centred_model_does_not_depend_on_the_origin():
    tables = noisy_table(2), noisy_table(2) + 273.15
    celsius, kelvin = (IntervalPCA().fit(X).score(X) for X in tables)
    assert celsius == pytest.approx(kelvin)

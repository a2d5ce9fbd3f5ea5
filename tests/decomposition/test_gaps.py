"""Decomposing tables with missing cells."""

import numpy as np
import pytest

import ivmf
from benchmarks.gaps import impute_ends
from benchmarks.realdata import interval_table
from ivmf import ISVD, IntervalArray, IntervalPCA, isvd
from ivmf.decomposition import gaps
from ivmf.metrics import h_mean
from tests.ends import assert_allclose, assert_array_equal

each_model = pytest.mark.parametrize("model", [ISVD, IntervalPCA])


def low_rank(n, m, rank=2, seed=0):
    random = np.random.default_rng(seed)
    U, V = random.random((n, rank)), random.random((rank, m))
    return IntervalArray(U @ V, U * (1 + random.random(rank)) @ V)


def hide(X, share=0.1, seed=0):
    hidden = np.random.default_rng(seed).random(X.shape) < share
    return np.where(hidden, np.nan, X), hidden


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.mark.parametrize(("shape", "share"), [((60, 8), 0.1), ((25, 120), 0.3), ((6000, 12), 0.1)])
def test_a_table_of_low_rank_gets_its_own_ranges_back(shape, share):
    X = low_rank(*shape)
    gappy, _ = hide(X, share)
    assert_allclose(ISVD(2).fit(gappy).fill_gaps(gappy), X, atol=1e-4)
    assert_allclose(isvd(gappy, 2).reconstruct(), isvd(X, 2).reconstruct(), atol=1e-3)


def test_points_stay_points_and_give_the_full_tables_axes():
    X = low_rank(40, 6).lo
    gappy, _ = hide(X)
    pca = IntervalPCA(2).fit(gappy)
    assert pca.fill_gaps(gappy).is_point
    assert_allclose(pca.components_, IntervalPCA(2).fit(X).components_, atol=1e-4)


def test_gaps_in_gaussian_rows_get_the_least_squares_prediction():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 5)) @ random.normal(size=(5, 5))
    design, known = np.column_stack([X[:, 1:], np.ones(3000)]), np.arange(3000) % 4 > 0
    expected = design[~known] @ np.linalg.lstsq(design[known], X[known, 0])[0]
    X[~known, 0] = np.nan
    assert rmse(ISVD().fit(X).fill_gaps(X).mid[~known, 0] - expected) < 0.05 * expected.std()


def test_two_groups_with_opposite_slopes_are_told_apart():
    random = np.random.default_rng(0)
    x, group = random.normal(size=400), np.arange(400) % 2 * 2 - 1
    X = np.column_stack([x, x * group, 5 * group, 5 * group + x]) + 0.05 * random.normal(
        size=(400, 4)
    )
    gappy = np.where((np.arange(400) % 5 == 0)[:, None] & (np.arange(4) == 1), np.nan, X)
    assert rmse((ISVD().fit(gappy).fill_gaps(gappy).mid - X)[::5, 1]) < 0.3  # A line leaves 1.


def test_hidden_china_temperatures_come_back_with_their_width(data):
    X = interval_table(data, "china-temp")
    gappy, hidden = hide(X)
    ours, true = isvd(gappy, 3).reconstruct()[hidden], X[hidden]
    peer = impute_ends(gappy).mid[hidden]
    assert rmse(ours.mid - true.mid) < min(2.2, rmse(peer - true.mid))
    assert ours.width.mean() == pytest.approx(true.width.mean(), rel=0.05)


@each_model
def test_known_cells_are_kept_and_estimates_follow_each_columns_units(model):
    gappy, hidden = hide(ivmf.datasets.make_uniform(30, 5, random_state=0) - 50)
    filled = model().fit(gappy).fill_gaps(gappy)
    assert_array_equal(filled[~hidden], gappy[~hidden])
    units = 2.0 ** np.array([-400, 0, 10, 400, -3])
    assert_allclose(model().fit(gappy * units).fill_gaps(gappy * units) / units, filled, rtol=1e-9)


@each_model
def test_a_model_of_a_full_table_takes_new_rows_with_gaps(model):
    X = low_rank(50, 8)
    fitted, gappy = model(2).fit(X[:40]), hide(X[40:], 0.2)[0]
    assert_allclose(fitted.transform(gappy), fitted.transform(X[40:]), atol=1e-4)
    assert_allclose(fitted.transform_interval(gappy), fitted.transform_interval(X[40:]), atol=1e-4)
    assert_allclose(fitted.transform(gappy[3:4]), fitted.transform(gappy)[3:4])


@each_model
def test_a_saved_model_fills_as_it_did(model, tmp_path):
    gappy = hide(ivmf.datasets.make_uniform(30, 5, random_state=0))[0].to_frame(
        columns=[5, 4, 3, 2, 1]
    )
    fitted = model(standardize=True).fit(gappy)
    fitted.save(tmp_path / "model.npz")
    loaded = ivmf.load(tmp_path / "model.npz")
    assert_array_equal(loaded.transform(gappy), fitted.transform(gappy))
    assert loaded.fill_gaps(gappy).columns.tolist() == [5, 4, 3, 2, 1]


def test_h_means_count_only_the_known_cells():
    gappy, hidden = hide(ivmf.datasets.make_uniform(30, 5, random_state=0))
    factors = isvd(gappy, 2)
    expected = h_mean(gappy[~hidden][None], factors.reconstruct()[~hidden][None])
    scores = factors.h_mean(gappy), h_mean(gappy, factors.reconstruct())
    assert_allclose([*scores, ivmf.h_mean_by_rank(gappy, [2])[2]], expected)


def test_a_constant_column_stays_so_and_a_positive_one_stays_positive():
    X = np.column_stack([np.arange(9.0), np.arange(9.0) - 4, np.full(9, 7.0)])
    rows = [[np.nan, -30, np.nan], [np.nan] * 3]
    assert_allclose(ISVD(1).fit(X).fill_gaps(rows).lo, [[0, -30, 7], [4, 0, 7]], atol=1e-9)


@pytest.mark.parametrize("X", [[[1, np.nan], [np.nan, 2]], [[1], [np.nan]], [[0, 0], [0, np.nan]]])
def test_the_least_that_can_be_known_gives_each_columns_value(X):
    assert_allclose(isvd(X, 1).reconstruct().mid, [np.nanmax(X, axis=0)] * 2, atol=1e-9)


def test_a_column_that_few_rows_know_is_learnt_from_those(monkeypatch):
    monkeypatch.setattr(gaps, "_MOST_ROWS", 50)
    X = low_rank(2000, 5)
    gappy = np.where((np.arange(2000) % 100 != 7)[:, None] & (np.arange(5) == 4), np.nan, X)
    assert_allclose(ISVD().fit(gappy).fill_gaps(gappy), X, atol=1e-3)


def test_non_negative_parts_are_found_around_gaps():
    X = low_rank(60, 8)
    model, gappy = ivmf.IntervalNMF(2, random_state=0), hide(X)[0]
    assert h_mean(X, model.fit(gappy).inverse_transform(model.transform(gappy))) > 0.999


def test_an_empty_column_is_refused_by_name():
    frame = np.where(np.arange(3) == 1, np.nan, low_rank(5, 3)).to_frame(columns=list("abc"))
    with pytest.raises(ValueError, match="column 'b' has no value in any row"):
        isvd(frame, 1)

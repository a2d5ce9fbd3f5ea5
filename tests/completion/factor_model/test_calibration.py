"""Probabilities of new measurements, under skewed noise and on a rating scale."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ivmf
from ivmf import CMC, PMF, BayesianMF, Observations
from tests.convergence import cut_short
from tests.thread_ranks import on_ranks

pytestmark = cut_short

SHAPE = 300, 100
_random = np.random.default_rng(0)
SIGNAL = _random.normal(size=(SHAPE[0], 2)) @ _random.normal(0, 0.6, (2, SHAPE[1]))
KNOWN = _random.random(SHAPE) < 0.28
NEW = np.nonzero(~KNOWN)
ASSAY = SIGNAL + _random.exponential(1, SHAPE)
# People do not use the steps evenly: 4 is wide, and 2 is narrow.
CUTS, NOISE = np.array([-1.3, -0.9, 0, 1.4]), 0.7
STARS = 1.0 + CUTS.searchsorted(SIGNAL + _random.normal(0, NOISE, SHAPE))


def cells(values):
    return Observations.from_positions(*np.nonzero(KNOWN), values[KNOWN], shape=SHAPE)


def bayes(**settings):
    return BayesianMF(2, **{"max_iter": 300, "random_state": 0, "n_jobs": 1} | settings)


@pytest.fixture(scope="module")
def assay():
    return bayes().fit(cells(ASSAY))


@pytest.fixture(scope="module")
def ratings():
    return bayes().fit(cells(STARS))


@pytest.mark.parametrize("threshold", [-0.5, 1, 2, 4])
def test_skewed_noise_gives_the_hits_that_are_expected(assay, threshold):
    chances = assay.predict_proba(*NEW, above=threshold)
    truth = stats.expon.sf(threshold - SIGNAL[NEW])
    assert chances.sum() == pytest.approx(truth.sum(), rel=0.12 if threshold == 4 else 0.05)
    tenths = (chances * 10).astype(int)
    for tenth in np.flatnonzero(np.bincount(tenths) > 1000):
        assert abs(np.mean((chances - truth)[tenths == tenth])) < 0.04


def test_a_normal_tail_would_miss_those_hits():
    truth = stats.expon.sf(4 - SIGNAL[NEW]).sum()
    assert bayes(max_iter=99).fit(cells(ASSAY)).predict_proba(*NEW, above=4).sum() < 0.8 * truth


def test_intervals_draws_and_probabilities_agree(assay):
    lo, hi = assay.predict_interval(*NEW, level=0.8)
    assert_allclose(assay.predict_proba(*NEW, above=lo, below=hi), 0.8, atol=1e-6)
    for values in (ASSAY[NEW], assay.sample(1)[0][NEW]):
        assert [np.mean(values < lo), np.mean(values > hi)] == pytest.approx([0.1, 0.1], abs=0.02)
    assert_allclose(assay.complete_interval(0.8).hi[NEW], hi)


def test_normal_noise_is_left_as_the_sampler_has_it():
    model = bayes().fit(cells(SIGNAL + np.random.default_rng(1).normal(size=SHAPE)))
    assert model.reasons_["calibration"].startswith("none, as the sampler's probabilities suit")


def test_a_potent_hit_informs_the_fit_and_a_misplaced_point_does_not():
    values = 6 + SIGNAL + np.random.default_rng(1).normal(0, 0.1, SHAPE)
    (hit, typo), known = np.argwhere(KNOWN & (abs(SIGNAL) < 0.1))[[0, -1]], KNOWN
    values[tuple(hit)], values[tuple(typo)] = values[known].max(), 60
    with pytest.warns(UserWarning, match="makes 1 of the measured cells very unlikely"):
        model = bayes(log=False).fit(cells(values))
    assert model.wild_cells_.to_numpy().tolist() == [typo.tolist()]


def test_levels_have_nearly_the_log_loss_of_the_true_cut_points(ratings):
    levels, seen = ratings.predict_levels(*NEW), STARS[NEW].astype(int) - 1
    assert levels.columns.tolist() == [1, 2, 3, 4, 5]
    assert_allclose(levels.sum(axis=1), 1)
    assert_allclose(levels.mean(), np.bincount(seen) / len(seen), atol=0.015)

    def log_loss(under_cuts):
        chances = np.diff(under_cuts, axis=1, prepend=0, append=1)
        return -np.log(chances[np.arange(len(seen)), seen]).mean()

    found = log_loss(levels.cumsum(axis=1).to_numpy()[:, :-1])
    rounded = stats.norm.cdf(np.arange(1.5, 5), ratings.predict(*NEW)[:, None], 0.85)
    assert found < log_loss(rounded) - 0.02
    assert found < log_loss(stats.norm.cdf(CUTS, SIGNAL[NEW][:, None], NOISE)) + 0.08


def test_thresholds_add_up_whole_steps(ratings):
    levels = ratings.predict_levels(*NEW)
    for above in (3, 3.5, 3.99):
        assert_allclose(ratings.predict_proba(*NEW, above=above), levels[4] + levels[5])
    assert_allclose(ratings.predict_proba(*NEW, below=2), levels[1], atol=1e-12)
    assert_allclose(ratings.predict_proba(*NEW, above=2, below=4), levels[3], atol=1e-12)


def test_nothing_falls_off_a_rating_scale(ratings):
    assert not ratings.predict_proba(*NEW, above=5).any()
    assert not ratings.predict_proba(*NEW, below=1).any()
    lo, hi = ratings.predict_interval(*NEW)
    assert np.isin([lo, hi], range(1, 6)).all()
    assert np.isin(ratings.sample(2), range(1, 6)).all()
    assert np.mean((lo <= STARS[NEW]) & (STARS[NEW] <= hi)) > 0.9
    for model in (ratings, CMC(2).fit(cells(STARS)), PMF(2).fit(cells(STARS))):
        assert 1 <= model.predict(*NEW).min() < model.predict(*NEW).max() <= 5


def test_a_ceiling_asks_what_lies_above_the_scale():
    model = bayes(ceiling=5).fit(cells(STARS))
    assert model.predict(*NEW).max() > 6
    assert model.predict_proba(*NEW, above=6).max() > 0.5
    assert model.predict_levels(*NEW)[5].mean() == pytest.approx(np.mean(STARS == 5), abs=0.01)


def test_half_stars_keep_a_step_that_nobody_used():
    halves = np.clip(np.round(2 * ASSAY) / 2, 0.5, 5)
    model = bayes(max_iter=30).fit(cells(np.where(halves == 1, 1.5, halves)))
    assert model.predict_levels(0, 0).columns.tolist() == np.arange(0.5, 5.1, 0.5).tolist()


def test_levels_need_a_rating_scale(assay):
    with pytest.raises(ValueError, match=r"no rating scale.*predict_proba"):
        assay.predict_levels(0, 0)


@pytest.mark.parametrize("name", ["assay", "ratings"])
def test_a_saved_model_keeps_its_calibration(name, request, tmp_path):
    (model := request.getfixturevalue(name)).save(tmp_path / "model.npz")
    loaded = ivmf.load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict_proba(*NEW, above=3), model.predict_proba(*NEW, above=3))


def test_processes_calibrate_as_one_does(ratings):
    for model in on_ranks(2, lambda _: bayes().fit(ivmf.mpi.shard(cells(STARS)))):
        assert_allclose(model.predict_levels(*NEW), ratings.predict_levels(*NEW), atol=1e-3)

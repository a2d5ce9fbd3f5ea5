"""BayesianMF: calibration, real scales and the convergence check."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from ivmf import BayesianMF, IntervalArray
from tests.convergence import cut_short

NAN, INF = np.nan, np.inf


def from_the_model(n=150, m=40, rank=3, seed=0):
    """Values with biases and uneven noise, and a view of them through all four kinds of cell."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(n, rank)) @ rng.normal(size=(rank, m))
    signal += 5 + rng.normal(size=(n, 1)) + rng.normal(size=m)
    noise = 0.5 / np.sqrt(rng.gamma(3, 1 / 3, m))
    values = signal + noise * rng.normal(size=(n, m)) / np.sqrt(rng.gamma(20, 1 / 20, (n, 1)))
    kind = rng.choice(["measured", "ranged", "missing"], (n, m), p=[0.5, 0.25, 0.25])
    lo = np.select([kind == "ranged", kind == "missing"], [2 * np.floor(values / 2), NAN], values)
    cells = IntervalArray(lo, lo + 2 * (kind == "ranged"))
    clipped = (values > 7.5) & (kind == "measured")
    cells = IntervalArray(np.where(clipped, 7.5, cells.lo), np.where(clipped, INF, cells.hi))
    return values, cells, np.where(clipped, "clipped", kind), noise


@pytest.fixture(scope="module")
def fitted():
    values, cells, kind, noise = from_the_model()
    return BayesianMF(6, random_state=0).fit(cells), values, cells, kind, noise


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_are_calibrated_for_every_kind_of_cell(fitted, level):
    model, values, cells, kind, _ = fitted
    lo, hi = model.complete_interval(level)
    assert ((cells.lo <= lo) & (lo <= hi) & (hi <= cells.hi)).all()
    for name in ("ranged", "clipped", "missing"):
        inside = ((lo <= values) & (values <= hi))[kind == name]
        slack = 3 * np.sqrt(level * (1 - level) / inside.size)
        # Beyond a limit, the prior on the tail allows for more than these data hold.
        assert -slack < inside.mean() - level < slack + 0.05 * (name == "clipped")


def test_probabilities_of_new_measurements_are_uniform():
    """The cells of one matrix share their errors, so several matrices are pooled."""
    chances = []
    for seed in range(6):
        values, cells, kind, _ = from_the_model(seed=seed)
        rows, cols = np.nonzero(kind == "missing")
        model = BayesianMF(6, random_state=0).fit(cells)
        chances.extend(model.predict_proba(rows, cols, above=values[rows, cols]))
    assert stats.kstest(chances, "uniform").statistic < 0.02


def test_intervals_and_probabilities_agree(fitted):
    model, _, _, kind, _ = fitted
    rows, cols = np.nonzero(kind == "missing")
    lo, hi = model.predict_interval(rows, cols, level=0.8)
    np.testing.assert_allclose(model.predict_proba(rows, cols, above=lo), 0.9, atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(rows, cols, above=hi), 0.1, atol=1e-4)


def test_samples_honour_the_cells_and_agree_with_the_intervals(fitted):
    model, _, cells, kind, _ = fitted
    draws, (lo, hi) = model.sample(40), model.complete_interval(0.8)
    assert cells.contains(draws).all()
    np.testing.assert_array_equal(draws, model.sample(40))
    for name in ("ranged", "clipped", "missing"):
        assert ((lo < draws) & (draws < hi))[:, kind == name].mean() == pytest.approx(
            0.8, abs=0.015
        )


def test_each_columns_noise_is_learned(fitted):
    model, *_, noise = fitted
    assert np.abs(np.log(model.noise_ / noise)).mean() < 0.12


def test_unneeded_components_cost_nothing(fitted):
    _, values, cells, kind, _ = fitted
    errors = [
        np.std((BayesianMF(rank, random_state=0).fit(cells).complete() - values)[kind == "missing"])
        for rank in (3, 15)
    ]
    assert errors[1] < 1.03 * errors[0]


def test_folding_in_fitted_rows_agrees_with_the_fit(fitted):
    model, values, cells, kind, _ = fitted
    gaps = (model.transform(cells) - model.complete())[kind != "measured"]
    assert np.sqrt(np.mean(gaps**2)) < 0.1 * np.std((model.complete() - values)[kind != "measured"])


@cut_short
def test_intervals_widen_where_little_is_known():
    X = from_the_model()[0]
    X[0, 1:] = X[:, 7] = NAN
    model = BayesianMF(4, max_iter=600, random_state=0).fit(X)
    lo, hi = model.predict_interval(*np.indices(X.shape))
    width = hi - lo
    assert width[0, 1:].mean() > 2 * width[1, 1:].mean()
    assert width[:, 7].mean() > 2 * width[:, 8].mean()


@cut_short
def test_columns_in_very_different_units_do_not_swamp_each_other():
    values, _, kind, _ = from_the_model()
    X, hidden = np.where(kind == "missing", NAN, values), kind == "missing"
    scales = 10.0 ** np.random.default_rng(0).integers(-6, 7, 40)
    shifts = scales * np.tile([0, 1e4], 20)
    model = BayesianMF(4, max_iter=600, random_state=0)
    plain = model.fit(X).complete()
    mixed = (model.fit(X * scales + shifts).complete() - shifts) / scales
    assert np.std((mixed - values)[hidden]) < 1.03 * np.std((plain - values)[hidden])
    lo, hi = ((end - shifts) / scales for end in model.complete_interval())
    assert ((lo <= values) & (values <= hi))[hidden].mean() == pytest.approx(0.9, abs=0.03)


@cut_short
@pytest.mark.filterwarnings("ignore:all the data are positive")
@pytest.mark.parametrize("detections", [0, 1])
def test_a_column_of_bounds_is_estimated_at_its_own_size(detections):
    lo = 1000 * from_the_model(20, 3)[0].clip(1)
    hi = lo.copy()
    lo[:, 0], hi[:, 0] = -INF, 0.01
    lo[:detections, 0] = hi[:detections, 0] = 0.012
    filled = BayesianMF(max_iter=600, random_state=0).fit(IntervalArray(lo, hi)).complete()
    assert np.abs(filled[:, 0]).max() < 0.05


@cut_short
def test_the_log_scale_gives_medians_intervals_and_draws_in_the_original_units():
    values = np.exp(from_the_model(60, 12)[0])
    frame, below = pd.DataFrame(np.where(values < 30, 0, values)), values < 30
    model = BayesianMF(floor=30, log=True, max_iter=600, random_state=0).fit(frame)
    lo, hi = (end.to_numpy() for end in model.complete_interval())
    assert ((lo <= values) & (values <= hi))[below].mean() == pytest.approx(0.9, abs=0.06)
    draws = np.array(model.sample(100))[:, below]
    assert 0 < draws.min() < draws.max() <= 30
    # The prior on the tails moves the draws a little, and leaves the medians as they are.
    assert (draws < model.complete().to_numpy()[below]).mean() == pytest.approx(0.5, abs=0.04)


@cut_short
def test_a_resolution_removes_rounding_from_the_noise():
    rng = np.random.default_rng(0)
    values = np.outer(rng.normal(size=100), rng.normal(size=40)) + rng.normal(0, 0.2, (100, 40))
    noises = [
        np.median(BayesianMF(1, resolution=step, random_state=0).fit(values.round()).noise_)
        for step in (None, 1)
    ]
    assert noises == pytest.approx([np.hypot(0.2, 12**-0.5), 0.2], rel=0.15)


def test_a_short_run_warns_and_says_what_to_change():
    with pytest.warns(ConvergenceWarning, match="R-hat is .* raise max_iter to 600"):
        model = BayesianMF(max_iter=12, random_state=0).fit(from_the_model()[1])
    assert (model.n_iter_, model.n_draws_, model.converged_) == (12, 8, False)


@cut_short
def test_draws_are_thinned_to_the_memory_budget():
    model = BayesianMF(3, max_iter=300, draw_memory=0.2).fit(from_the_model()[1])
    assert model.n_draws_ == 200_000 // (4 * (151 + 41) * 5)


@cut_short
def test_a_long_tables_default_draws_take_about_32_megabytes(tmp_path):
    X = np.random.default_rng(0).normal(size=(10_000, 10))
    BayesianMF(max_iter=120, random_state=0).fit(X).save(tmp_path / "model.npz")
    assert (tmp_path / "model.npz").stat().st_size < 33e6

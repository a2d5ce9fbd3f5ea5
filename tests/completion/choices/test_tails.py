"""What both Bayesian models do with limits, outliers and coarse values."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from ivmf import BayesianImputer, BayesianMF, IntervalArray, analysis, read_table
from tests.completion.choices.simulated import gaps as at_random
from tests.completion.choices.simulated import latent
from tests.convergence import cut_short

NAN, INF = np.nan, np.inf
pytestmark = cut_short


@pytest.fixture(params=[BayesianImputer, BayesianMF])
def model(request):
    return request.param(random_state=0, max_iter=300 if request.param is BayesianMF else 100)


def logs(n=60, m=6, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 2)) @ rng.normal(0, 0.7, (2, m)) + rng.normal(0, noise, (n, m))


def gaps(shape, share=0.15):
    hidden = np.random.default_rng(1).random(shape) < share
    hidden[3] = np.arange(shape[1]) == 4
    return hidden


@pytest.mark.parametrize("at_the_limit", [0, 5])
def test_a_column_wholly_under_its_limit_has_intervals_down_to_zero(model, at_the_limit):
    hi = np.exp(logs())
    lo, limit, under = hi.copy(), 10 * hi[:, 0].max(), np.s_[at_the_limit:, 0]
    lo[:, 0] = hi[:, 0] = limit
    lo[under] = -INF
    ends = model.fit(IntervalArray(lo, hi)).complete_interval()
    np.testing.assert_allclose(ends.lo[under], 0)
    np.testing.assert_allclose(ends.hi[under], limit)
    assert (model.complete()[under] < limit).all()


@pytest.mark.filterwarnings("ignore:the rest of the table")
def test_a_row_of_nonsense_gets_no_absurd_spread(model):
    X = logs(14, 12)
    X[0] = [*(300 * (-1) ** np.arange(10)), NAN, NAN]
    lo, hi = model.fit(X).complete_interval()
    assert (hi - lo)[0, 10:].max() < 30 * np.ptp(X[1:, 10:])


@pytest.mark.parametrize("side", [1, -1])
def test_intervals_allow_for_a_tail_that_is_deeper_or_shallower_than_it_looks(model, side):
    """Each column's depths are multiplied by a factor that the measured cells cannot show."""
    rng = np.random.default_rng(0)
    values = 0.5 * rng.normal(size=(150, 1)) + rng.normal(size=(150, 12))
    over = values > 0.3
    values = np.where(over, 0.3 + (values - 0.3) * np.exp(np.linspace(-0.5, 0.5, 12)), values)
    model.set_params(**{"ceiling" if side > 0 else "floor": 0.3 * side})
    model.fit(side * np.minimum(values, 0.3))
    assert np.mean(
        IntervalArray(*model.complete_interval()).contains(side * values)[over]
    ) == pytest.approx(0.9, abs=0.03)
    depths = np.array([(side * draw - 0.3)[over[:, 0], 0].mean() for draw in model.sample(60)])
    assert 0.27 < np.log(depths).std() < 0.5


@pytest.mark.parametrize("n", [20, 100])
@pytest.mark.parametrize("kind", ["1e6", "times 1000"])
def test_an_outlier_is_named_and_moves_no_other_estimate(model, kind, n):
    truth = 10 + logs(n, noise=0.1) if kind == "1e6" else np.exp(logs(n))
    hidden = gaps(truth.shape)
    clean = pd.DataFrame(np.where(hidden, NAN, truth), columns=[*"abcdef"])
    slipped = clean.copy()
    slipped.loc[3, "b"] = 1e6 if kind == "1e6" else 1000 * clean.loc[3, "b"]
    before = np.log(model.fit(clean).complete().to_numpy() / truth)
    assert model.wild_cells_.empty
    with pytest.warns(UserWarning, match=r"1 of the measured cells .*\(row 3, column 'b'\)"):
        after = np.log(model.fit(slipped).complete().to_numpy() / truth)
    assert model.wild_cells_.to_numpy().tolist() == [[3, "b"]]
    assert model.complete().loc[3, "b"] == slipped.loc[3, "b"]
    error = before[hidden].std()
    assert after[hidden].std() < (1.1 + 3 / n) * error
    assert abs(after[3, 4] - before[3, 4]) < 2 * error
    assert (
        abs(np.log(model.transform(slipped[3:4]).iloc[0, 4] / truth[3, 4]) - before[3, 4])
        < 2 * error
    )


def test_a_row_that_is_far_out_as_a_whole_is_followed(model):
    X = np.outer(np.linspace(-1, 1, 80), [1, 2, 3, 4]) + logs(80, 4) / 100
    assert model.fit(X).transform([[8, 16, 24, NAN]])[0, 3] == pytest.approx(32, rel=0.1)


def test_a_component_that_drifts_under_a_limit_takes_no_answer_with_it():
    X, dim = latent(400, 6), np.arange(400) < 60
    X[dim, 0], X[:, 1] = X[dim, 0] / 10 - 1.5, dim + X[:, 1] / 100
    model = BayesianImputer(floor={0: -0.7}, max_iter=100, random_state=0).fit(X)
    # No measured cell holds the dim rows' components, so chains can end as far apart as this.
    means = model._fit.model.mixtures.parameters["means"]
    drifts = np.geomspace(10, 100, len(means))[:, None]
    means[:, 0] -= (means[:, 1] > 1) * drifts
    model._fit.model.restarts[:, : dim.sum()] -= drifts

    estimates, lo, hi = (each[dim, 0] for each in (model.complete(), *model.complete_interval()))
    assert np.median(estimates) == pytest.approx(-1.5, abs=X[:, 0].std())
    assert (lo > -5).all() and (lo < estimates).all() and (estimates < hi).all()
    assert (model.sample(400)[:, dim, 0] < lo).mean() == pytest.approx(0.05, abs=0.02)
    lo = model.predict_interval(rows := np.flatnonzero(dim), 0)[0]
    assert (lo > -5).all()
    np.testing.assert_allclose(model.predict_proba(rows, 0, below=lo), 0.05, atol=1e-3)


def dilution_series(n=200, m=5):
    """MICs of resistant and susceptible isolates, read on a dilution_series of 2, 4 and 8."""
    rng = np.random.default_rng(0)
    resistant = (rng.random((n, 1)) < 0.4) ^ (rng.random((n, m)) < 0.1)
    mics = 2.0 ** np.round(np.where(resistant, 5.5, -0.7) + rng.normal(size=(n, m)))
    lo, hi = np.where(mics <= 2, -INF, np.minimum(mics, 8)), np.where(mics > 8, INF, mics.clip(2))
    hidden = gaps(mics.shape, 0.1)
    return IntervalArray(np.where(hidden, -INF, lo), np.where(hidden, INF, hi)), mics, hidden


def test_values_off_a_short_dilution_series_are_plausible(model):
    cells, mics, hidden = dilution_series()
    filled, over = model.fit(cells).complete(), (mics > 8) & ~hidden
    assert 8 < filled[over].min() < filled[over].max() < 128
    assert model.complete_interval().hi.max() <= 256
    assert model.sample(5).max() <= 256


def test_gaps_in_a_short_dilution_series_lie_near_a_mode():
    """The share near a mode varies by 0.02 from one seed to another, so many fits are pooled."""
    cells, mics, hidden = dilution_series()
    fits = [BayesianImputer(random_state=seed).fit(cells) for seed in range(16)]
    filled = np.array([fit.complete()[hidden] for fit in fits])
    assert np.mean((filled <= 2) | (filled > 8)) > 0.9
    assert np.mean((filled > 4) == (mics[hidden] > 4)) > 0.8


@pytest.mark.parametrize("coarse", ["rounded", "two-fold", "half tied"])
def test_coarse_values_keep_their_accuracy_and_coverage(model, coarse):
    values, hidden = logs(300), gaps((300, 6))
    values = {
        "rounded": values.round(),
        "two-fold": 2 ** values.round(),
        "half tied": np.where(np.arange(6) < 3, np.maximum(values, 0), values),
    }[coarse]
    model.fit(np.where(hidden, NAN, values))
    assert IntervalArray(*model.complete_interval()).contains(values)[hidden].mean() > 0.84
    assert (model.complete() - values)[hidden].std() < 0.8 * (values - values.mean(0)).std()


def test_a_limit_far_above_the_data_is_as_a_blank(model):
    lo = np.exp(0.7 * latent(60, 4, correlation=0.77))
    hi, found = lo.copy(), []
    for limit in (500, INF):
        lo[:10, 0], hi[:10, 0] = -INF, limit
        fits = [
            clone(model).set_params(random_state=s).fit(IntervalArray(lo, hi)) for s in range(8)
        ]
        ends = np.log([fit.complete_interval() for fit in fits])[:, :, :10, 0]
        correlations = [analysis.correlation(fit).estimate.iloc[0, 1] for fit in fits]
        found.append((ends.mean(axis=0), np.mean(correlations)))
    np.testing.assert_allclose(found[0][0], found[1][0], atol=0.25)
    assert found[0][1] == pytest.approx(found[1][1], abs=0.02)


@pytest.mark.parametrize("spread", [1, 2])
def test_draws_of_a_skewed_column_are_safe_to_average(model, spread):
    ratios = []
    for seed in range(24):
        X = np.exp(spread * latent(40, 6, seed=seed))
        draws = model.fit(np.where(at_random(X.shape, 0.3, seed), NAN, X)).sample(20)
        ratios.extend(draws.mean(axis=(0, 1)) / X.mean(axis=0))
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)
    assert np.quantile(ratios, 0.99) < 2.5


def test_intervals_probabilities_and_draws_share_one_map(model):
    X = np.exp(2 * latent(25, 4))
    X[np.argsort(X[:, 0])[-3:], 0] = NAN
    hidden = np.isnan(X) | (X < 0.3)
    lo, hi = model.set_params(floor=0.3).fit(X).complete_interval(0.9)
    draws = model.sample(600)
    for beyond in (draws < lo, draws > hi):
        assert beyond[:, hidden].mean() == pytest.approx(0.05, abs=0.012)
    places = np.nonzero(np.isnan(X))
    np.testing.assert_allclose(model.predict_proba(*places, above=hi[places]), 0.05, atol=1e-3)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", [BayesianImputer, BayesianMF])
def test_no_answer_about_stream_chemistry_is_absurd(data, kind):
    table = read_table(data / "exports/stream-chemistry.csv", below="min")
    model = kind(random_state=0).fit(table)
    amounts = model.columns_.index[model.columns_["scale"] == "log"]
    ends = IntervalArray.from_frame(table[amounts]).hi
    largest = np.where(np.isfinite(ends), ends, 0).max(axis=0)
    for filled in (model.complete_interval().hi, *model.sample(20)):
        assert (filled[amounts].max() < 10 * largest).all()


def test_without_outliers_every_cell_informs_the_fit(model):
    X = np.outer(np.linspace(-1, 1, 60), [1, 2, 3, 4]) + logs(60, 4) / 50
    X[0, :2] = 30, NAN
    with pytest.warns(UserWarning, match="outliers=False"):
        usual = model.fit(X).complete_interval()
    ends = model.set_params(outliers=False).fit(X).complete_interval()
    assert model.wild_cells_.empty
    assert (ends.hi - ends.lo)[0, 1] > 2 * (usual.hi - usual.lo)[0, 1]


def test_censored_neighbours_make_no_sound_cell_an_outlier():
    """The one measured cell of a low row is all that shows how low its near copies are."""
    X = latent(200, 4, correlation=0.999)
    limits = np.append(np.quantile(X[:, :3], 0.3, axis=0), NAN)
    X = np.column_stack([X, latent(200, 3, seed=1)])
    model = BayesianImputer(floor=[*limits, NAN, NAN, NAN], random_state=0, max_iter=200).fit(X)
    assert np.abs(model.complete() - X).max() < 0.4

"""Discrete columns, piles of zeros, percentages and parts of a whole, in both Bayesian models."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import ivmf
from ivmf import BayesianImputer, BayesianMF, Observations
from tests.completion.choices.simulated import gaps, latent
from tests.convergence import cut_short

NAN = np.nan
pytestmark = cut_short


@pytest.fixture(params=[BayesianImputer, BayesianMF])
def model(request):
    return request.param(random_state=0, max_iter=300 if request.param is BayesianMF else 100)


def rare_events(seed, correlation):
    """A 0/1 column with a rate of 5%, of which one group lacks 60%."""
    values = latent(400, 5, correlation=correlation, seed=seed)
    table = pd.DataFrame(np.exp(values), columns=["event", *"bcde"])
    table["event"], table["group"] = 1.0 * (values[:, 0] > 1.645), ["x", "y"] * 200
    hidden = (table["group"] == "x").to_numpy() & gaps(400, 0.6, seed)
    return table.assign(event=table["event"].mask(hidden)), hidden


@pytest.mark.filterwarnings("ignore:this model ignores the covariates")
@pytest.mark.parametrize("correlation", [0, 0.5])
def test_a_rare_event_keeps_its_rate_in_a_group_with_many_gaps(model, correlation):
    drawn, estimated = [], []
    for seed in range(20):
        table, hidden = rare_events(seed, correlation)
        draws = np.array([each["event"][hidden] for each in model.fit(table).sample(60)])
        assert model.columns_["scale"]["event"] == "discrete"
        assert set(draws.flat) == {0, 1}
        drawn.append(draws.mean())
        estimated.append(model.complete()["event"][hidden].mean())
    assert np.mean(drawn) == pytest.approx(0.05, abs=0.015)
    assert np.mean(estimated) == pytest.approx(np.mean(drawn), abs=0.006)


def test_a_rare_event_converges_and_makes_no_difference_between_groups():
    model = BayesianImputer(random_state=0).fit(rare_events(1, 0.5)[0])
    assert model.converged_
    assert ivmf.analysis.compare(model, "group").loc["event", "p_value"] > 0.05


@pytest.mark.parametrize("kind", ["grades", "counts"])
def test_grades_and_counts_are_drawn_as_they_occur_and_as_often(model, kind):
    values = latent(1500, 5)
    counts = np.random.default_rng(0).poisson(np.exp(0.6 * values[:, 0]))
    column = np.digitize(values[:, 0], [-1.5, -1, 0, 0.7]) + 1 if kind == "grades" else counts
    X, hidden = np.column_stack([column, np.exp(values[:, 1:])]), gaps(1500, 0.4)
    X[hidden, 0] = NAN
    draws = model.fit(X).sample(40)[:, hidden, 0]
    lo, hi = (end[hidden, 0] for end in model.complete_interval())
    assert {*draws.flat, *lo, *hi} <= set(column)
    assert np.mean((lo <= column[hidden]) & (column[hidden] <= hi)) > 0.88
    for level in range(5):  # The gaps fall at random, so they are like the measured cells.
        assert np.mean(draws <= level) == pytest.approx(np.mean(column[~hidden] <= level), abs=0.07)
        chances = model.predict_proba(np.flatnonzero(hidden), 0, above=level)
        assert chances.mean() == pytest.approx(np.mean(draws > level), abs=0.02)


def test_discrete_columns_can_be_named_or_ruled_out(model):
    table = pd.DataFrame(latent(60, 3), columns=[*"abc"]).assign(a=[0.0, 1, 2] * 20)
    for setting, expected in (("auto", ["a"]), (False, []), (["b"], ["b"])):
        found = model.set_params(discrete=setting, max_iter=5).fit(table).columns_["scale"]
        assert found.index[found == "discrete"].tolist() == expected
    with pytest.raises(ValueError, match="discrete names 'z'"):
        model.set_params(discrete=["z"]).fit(table)


@pytest.mark.parametrize("kind", ["lowest values", "another cause"])
def test_a_pile_of_zeros_is_drawn_as_often_as_it_occurs(model, kind):
    values = latent(1500, 6)
    X, hidden = np.exp(values[:, :5]), gaps(1500, 0.3)
    X[:, 0] *= values[:, 0 if kind == "lowest values" else 5] > 0
    truth, X[hidden, 0] = X[:, 0].copy(), NAN
    draws = model.fit(X).sample(40)[:, hidden, 0]
    assert draws.min() == 0
    assert np.mean(draws == 0) == pytest.approx(np.mean(truth == 0), abs=0.07)
    assert draws.mean() == pytest.approx(truth.mean(), rel=0.25)


@pytest.mark.parametrize(("name", "top"), [("purity (%)", 100), ("fraction bound", 1)])
def test_a_share_over_a_limit_stays_under_its_end(model, name, top):
    values = latent(100, 4)
    table = pd.DataFrame(np.exp(values), columns=[name, *"bcd"])
    table[name] = top * expit(2.5 + values[:, 0])
    over = table[name] > 0.95 * top
    model.set_params(ceiling={name: 0.95 * top}).fit(table)
    assert model.columns_.loc[name, ["scale", "support"]].tolist() == ["logit", (0, top)]
    for filled in (model.complete(), *model.complete_interval(), *model.sample(5)):
        assert filled[name][over].between(0.95 * top, top).all()
    assert (model.complete() - table)[name][over].abs().mean() < 0.012 * top


def test_a_percentage_that_passes_100_has_no_upper_end(model):
    table = pd.DataFrame(98 + 5 * latent(50, 2), columns=["recovery (%)", "b"])
    assert model.fit(table).columns_["support"].iloc[0] == (0, np.inf)


def parts(n_others):
    X = np.exp(0.6 * latent(80, 4 + n_others, seed=1))
    X[:, :4] *= 100 * np.array([5, 3, 1, 0.5]) / (X[:, :4] @ [5, 3, 1, 0.5])[:, None]
    return X


@pytest.mark.filterwarnings("ignore:the rest of the table")
@pytest.mark.parametrize("n_others", [0, 10])
def test_parts_of_a_whole_keep_their_sum(model, n_others):
    X = parts(n_others)
    seen = np.where(hidden := gaps(X.shape, 0.2), NAN, X)
    for filled in (model.fit(seen).complete(), model.transform(seen), *model.sample(3)):
        np.testing.assert_allclose(filled[:, :4].sum(axis=1), 100)
        assert filled.min() >= 0
    alone = hidden[:, :4].sum(axis=1) == 1
    np.testing.assert_allclose(model.complete_interval().hi[alone, :4], X[alone, :4])


@pytest.mark.parametrize("digits", [0, 1])
def test_rounded_parts_keep_their_sum_to_within_the_rounding(model, digits):
    X = parts(10)
    X[:, :4] = X[:, :4].round(digits)
    filled = model.fit(np.where(gaps(X.shape, 0.2), NAN, X)).complete()
    np.testing.assert_allclose(filled[:, :4].sum(axis=1), 100, atol=3.01 * 0.1**digits)


def test_no_sum_is_found_among_unrelated_columns():
    for seed in range(10):
        X = 100 + latent(8 + 4 * seed, 12, correlation=0, seed=seed)
        assert not BayesianImputer(max_iter=1, outliers=False).fit(X)._fit.sums


def test_every_kind_of_column_is_saved(model, tmp_path):
    X = parts(3)
    X[:, 4], X[:, 5], X[:, 6] = X[:, 4] > 1, X[:, 5] * (X[:, 5] > 1), expit(np.log(X[:, 6]))
    table = pd.DataFrame(X, columns=[*"abcdef", "share"]).mask(gaps(X.shape, 0.1))
    model.fit(table).save(tmp_path / "model.npz", data=True)
    loaded = ivmf.load(tmp_path / "model.npz")
    assert loaded.columns_["scale"].tolist()[4:] == ["discrete", "log", "logit"]
    pd.testing.assert_frame_equal(loaded.transform(table), model.transform(table))
    pd.testing.assert_frame_equal(loaded.sample(1)[0], model.sample(1)[0])


def test_repeats_stand_for_their_mean_whoever_merges_them(model):
    X = np.exp(latent(30, 3))
    rows, cols = np.indices(X.shape).reshape(2, -1)
    listed = np.append(rows, 0), np.append(cols, 0), np.r_[1, X.flat[1:], 100]
    model.set_params(outliers=False)
    for cells in (Observations(*listed), Observations(*listed, duplicates="mean")):
        assert np.asarray(model.fit(cells).complete())[0, 0] == 50.5

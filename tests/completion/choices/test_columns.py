"""Each column has its own scale and support, and the defaults choose them rightly."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, clone

import ivmf
from ivmf import CMC, PMF, BayesianImputer, BayesianMF, IntervalArray, Observations
from tests.convergence import cut_short, does_not_converge

pytestmark = [
    cut_short,
    pytest.mark.filterwarnings("ignore:.*nearly all censored"),
]
NAN, INF = np.nan, np.inf
MODELS = {
    "cmc": CMC(),
    "pmf": PMF(),
    "bayes": BayesianMF(max_iter=600),
    "imputer": BayesianImputer(),
}


def fresh(name, **options):
    return clone(MODELS[name]).set_params(random_state=0, **options)


@pytest.fixture(params=MODELS)
def model(request):
    return fresh(request.param)


@pytest.fixture(params=[name for name in MODELS if name != "pmf"])
def bounds_model(request):
    return fresh(request.param)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def base(n=100, m=6):
    """A table of rank 2 near 10, and a noisy copy with gaps."""
    rng = np.random.default_rng(0)
    truth = 10 + rng.normal(size=(n, 2)) @ rng.normal(size=(2, m))
    return truth, np.where(rng.random((n, m)) < 0.15, NAN, truth + 0.1 * rng.normal(size=(n, m)))


def laboratory(n=120):
    """Concentrations in unlike units, beside a pH and an isotope ratio."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(n, 2))
    latent = factors @ rng.uniform(0.3, 0.8, (2, 6)) + 0.15 * rng.normal(size=(n, 6))
    table = pd.DataFrame(
        np.exp(latent[:, :4]) * [0.1, 30, 2000, 5], columns=["Cd", "Zn", "Fe", "Pb"]
    )
    return table.assign(pH=7 + 0.4 * latent[:, 4], d18O=-6 + latent[:, 5])


def scales(X, **options):
    return CMC(2, max_iter=1, random_state=0, **options).fit(X).columns_["scale"].tolist()


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=4)
@given(
    shifts=st.lists(st.floats(0, 1e6), min_size=6, max_size=6),
    powers=st.lists(st.floats(-8, 8), min_size=6, max_size=6),
)
def test_estimates_follow_any_shift_and_scale_of_each_column(name, shifts, powers):
    X, units = base(60)[1], 10.0 ** np.array(powers)
    model = fresh(name)
    moved = clone(model).fit((X + shifts) * units)
    model.fit(X)
    for answer in (lambda m, _: m.complete(), lambda m, rows: m.transform(rows[:5])):
        found = answer(moved, (X + shifts) * units) / units - shifts
        np.testing.assert_allclose(found, answer(model, X), atol=0.02)


@pytest.mark.parametrize("shape", [(100, 6), (60, 100)])
@pytest.mark.parametrize("change", [lambda x: x + 1000, lambda x: x * 1e4], ids=["shift", "scale"])
@pytest.mark.parametrize(
    "estimator", [CMC(2), PMF(2), CMC(penalty="trace"), BayesianMF(3, max_iter=150)], ids=repr
)
def test_one_changed_column_spoils_no_other(estimator, change, shape):
    truth, X = base(*shape)
    changed, gaps = np.column_stack([change(X[:, 0]), X[:, 1:]]), np.isnan(X[:, 1:])
    estimator = clone(estimator).set_params(random_state=0)
    before, after = (rms((estimator.fit(x).complete() - truth)[:, 1:][gaps]) for x in (X, changed))
    assert after < max(1.3 * before, 0.15)


def test_concentrations_get_logs_and_a_ph_or_an_isotope_ratio_does_not(model):
    columns = model.fit(laboratory()).columns_
    assert columns["scale"].tolist() == ["log"] * 4 + ["linear"] * 2
    assert columns["support"].tolist() == [(0, INF)] * 5 + [(-INF, INF)]


@pytest.mark.parametrize("noise", [0, 0.03])
@pytest.mark.parametrize(("shape", "rank"), [((100, 6), 2), ((60, 20), 3), ((150, 90), 5)])
@pytest.mark.parametrize("draw", ["uniform", "exponential", "lognormal"])
def test_positive_data_that_are_additively_low_rank_get_no_logs(draw, shape, rank, noise):
    rng = np.random.default_rng(0)
    p, q = (getattr(rng, draw)(size=(side, rank)) for side in shape)
    X = np.abs(p @ q.T + noise * rng.normal(size=shape))
    assert set(scales(np.where(rng.random(shape) < 0.8, X, NAN))) == {"linear"}


def test_ratings_share_one_scale_even_if_most_are_low():
    rng = np.random.default_rng(0)
    ratings = np.exp(rng.normal(size=(80, 1)) + rng.normal(size=(80, 12))).round().clip(1, 10)
    model = CMC(2, random_state=0).fit(ratings)
    assert set(model.columns_["scale"]) == {"linear"}
    assert set(model.col_scales_) == {1}


@pytest.mark.parametrize("steps", [(2, 4, 8), (4, 8)])
@does_not_converge  # Nearly every cell is censored.
def test_a_few_dilutions_under_a_limit_are_never_negative(bounds_model, steps):
    rng = np.random.default_rng(0)
    mics = 2 ** (2 + 3 * rng.normal(size=(60, 1)) + rng.normal(size=(60, 4))).round()
    filled = (
        bounds_model.set_params(floor=steps[0], ceiling=8).fit(mics.clip(steps[0], 8)).complete()
    )
    assert filled.min() >= 0


def test_a_sparse_matrix_of_titres_gets_logs_as_a_whole():
    rng = np.random.default_rng(0)
    titres = 40 * 2 ** (rng.normal(size=(300, 2)) @ rng.normal(size=(2, 100))).round()
    assert set(scales(np.where(rng.random(titres.shape) < 0.15, titres, NAN))) == {"log"}


def test_logs_can_be_named_or_ruled_out():
    table = laboratory()
    assert scales(table, log=["Zn", "pH"]) == ["linear", "log", "linear", "linear", "log", "linear"]
    assert set(scales(table, log=False)) == set(scales(table, alpha=1)) == {"linear"}
    with pytest.raises(ValueError, match="log names 'Cu', which is not a column"):
        scales(table, log=["Cu"])
    with pytest.raises(ValueError, match=r"row 0, column 'd18O'.*positive"):
        scales(table, log=True)


def test_a_new_row_with_a_zero_is_filled_though_its_column_got_logs(model):
    table = laboratory()
    filled = model.fit(table).transform(table[:2].assign(Cd=[0, -0.01], Zn=NAN))
    assert filled["Cd"].tolist() == [0, -0.01]
    assert filled["Zn"].between(0, 3 * table["Zn"].max(), inclusive="neither").all()


def test_the_score_is_in_the_datas_units_unless_logs_were_asked_for():
    table, cell = laboratory(), Observations([0], ["Fe"], [1.0])
    for log, scale in (("auto", float), (["Fe"], np.log)):
        model = CMC(2, log=log, random_state=0).fit(table)
        assert -model.score(cell) == pytest.approx(scale(model.predict(0, "Fe")) - scale(1))


@pytest.mark.parametrize("log", ["auto", False])
def test_values_under_a_limit_are_never_negative(bounds_model, log):
    lo = np.array([[-INF, 2], [2.1, 30], [0.7, 11], [9, 80], [-INF, -0.1], [4, 60]])
    filled = bounds_model.set_params(log=log).fit(IntervalArray(lo, np.where(lo == -INF, 0.1, lo)))
    cadmium = filled.complete()[[0, 4], 0]
    assert ((cadmium >= 0) & (cadmium <= 0.1)).all()
    assert filled.complete()[4, 1] == -0.1


def test_a_given_support_holds_every_answer_and_alters_no_measurement():
    _, X = base()
    model = fresh("bayes", support={0: (9.5, 10.2)}).fit(X)
    gaps = np.isnan(X[:, 0])
    for table in (model.complete(), *model.complete_interval(), *model.sample(3)):
        np.testing.assert_array_equal(table[~gaps, 0], X[~gaps, 0])
        assert 9.5 <= table[gaps, 0].min() < table[gaps, 0].max() <= 10.2
    assert model.columns_["support"].tolist()[:2] == [(9.5, 10.2), (0, INF)]


@pytest.mark.parametrize("support", [(1, 0), "positive", 3, {0: (1,)}, {"x": (0, 1)}])
def test_a_support_that_makes_no_sense_is_refused(support):
    with pytest.raises(ValueError, match="support"):
        CMC(1, support=support).fit(base(10)[1])


def test_intervals_can_hold_a_zero_where_zeros_were_measured():
    truth, X = base(200)
    truth, X = np.maximum(truth - 10, 0), np.maximum(X - 10, 0)
    lower, _ = fresh("bayes").fit(X).complete_interval()
    assert np.mean(lower[np.isnan(X) & (truth == 0)] == 0) > 0.9


def test_a_floor_of_zero_lets_values_under_it_be_recovered():
    truth = base(60, 20)[0] - 9
    model = CMC(3, floor=0, random_state=0).fit(np.maximum(truth, 0))
    assert np.median(np.abs(model.complete() - truth)[truth < 0]) < 1e-3


def test_a_limit_that_would_swallow_a_signed_column_is_refused(bounds_model):
    table = pd.DataFrame({"Fe": [0, 2.1, 0.7, 1.4], "d18O": [-6, -6.5, -5.3, -7.1]})
    pd.testing.assert_frame_equal(bounds_model.fit(table).complete(), table)
    with pytest.raises(ValueError, match=r"column 'd18O'.*floor of 0.01.*for each column"):
        bounds_model.set_params(log=True, floor=0.01).fit(table)
    with pytest.raises(ValueError, match=r"column 'd18O'.*ceiling of -0.01"):
        bounds_model.set_params(log=False, floor=None, ceiling=-0.01).fit(-table)


def test_a_column_measured_only_at_its_limit_is_not_taken_for_constant():
    table = laboratory()
    cells = IntervalArray(table.assign(Pb=10.0))
    lo = np.where((table.index >= 10).reshape(-1, 1) & (table.columns == "Pb"), -INF, cells.lo)
    lower, _ = fresh("bayes").fit(IntervalArray(lo, cells.hi)).complete_interval()
    assert np.median(lower[10:, 3]) < 9


def test_a_constant_column_stays_constant(model):
    model.fit([[1, 2, 5], [2, 4, 5], [3, 6, 5], [4, 8, 5], [9, 18, NAN]])
    assert model.complete()[4, 2] == pytest.approx(5)
    assert model.transform([[2, NAN, 7]])[0, 1] == pytest.approx(4, rel=0.25)


@pytest.mark.parametrize("estimator", [CMC(), CMC(1), CMC(1, solver="sgd"), PMF()], ids=repr)
@pytest.mark.parametrize("wide", [(0, 1e5), (-1e9, 1e9)])
def test_a_wide_range_says_little(estimator, wide):
    lo = np.outer(np.arange(1.0, 7), [1, 2, 3])
    lo[-1, -1] = NAN
    hi = lo.copy()
    lo[0, 2], hi[0, 2] = wide
    filled = clone(estimator).set_params(random_state=0).fit(IntervalArray(lo, hi)).complete()
    np.testing.assert_allclose(filled[[0, -1], -1], [3, 18], rtol=0.01)


@pytest.mark.parametrize("name", ["cmc", "pmf"])
@pytest.mark.parametrize("loadings", [[1, -2], [1, 2, 1.5], [1, -1, 2, 1.5]], ids=str)
def test_a_few_related_columns_are_filled_nearly_as_well_as_by_least_squares(name, loadings):
    rng, m = np.random.default_rng(0), len(loadings)
    truth = 10 + np.outer(rng.normal(size=400), loadings)
    gaps = (rng.integers(m, size=(400, 1)) == np.arange(m)) & (rng.random((400, 1)) < 0.4)
    X = np.where(gaps, NAN, truth + 0.05 * rng.normal(size=truth.shape))
    best = 10 + np.outer(
        np.nansum((X - 10) * loadings, 1) / (~gaps @ np.square(loadings)), loadings
    )
    model = fresh(name).fit(X[:200])
    filled = np.vstack([model.complete(), model.transform(X[200:])])
    assert rms((filled - truth)[gaps]) < 1.3 * rms((best - truth)[gaps])


def test_row_biases_in_shared_units_are_still_recovered():
    truth = base(60, 12)[0] + np.random.default_rng(1).normal(size=(60, 1))
    X = np.where(np.isnan(base(60, 12)[1]), NAN, truth)
    np.testing.assert_allclose(CMC(2, random_state=0).fit(X).complete(), truth, atol=0.01)


def test_held_out_loss_falls_until_the_rank_though_one_column_is_huge():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 3)) @ rng.normal(size=(3, 20)) + 0.05 * rng.normal(size=(120, 20))
    X[:, 0] *= 1e4
    losses = ivmf.loss_by_rank(X, range(1, 5), random_state=0)
    assert losses[1] > 1.2 * losses[2] > 4 * losses[3]


def test_an_empty_column_among_unlike_ones_stays_empty(model):
    table = laboratory().assign(Hg=NAN)
    with pytest.warns(UserWarning, match=r"empty columns \('Hg'\)"):
        filled = model.fit(table).complete()
    pd.testing.assert_frame_equal(filled, table)
    new = model.transform(table[:1].assign(Hg=1e5, Zn=NAN))
    assert new["Zn"][0] == pytest.approx(table["Zn"][0], rel=0.5)


@pytest.mark.filterwarnings("ignore:this model ignores the covariates")
def test_text_columns_pass_through_and_are_described(model):
    table = laboratory(30)
    table.insert(1, "site", pd.Categorical(list("ab") * 15))
    table = table.assign(note=[f"n{i}" for i in range(30)])
    gappy = table.assign(Zn=table["Zn"].mask(table.index < 2))
    for filled in (model.fit(gappy).complete(), model.transform(gappy)):
        pd.testing.assert_frame_equal(filled[2:], table[2:])
        assert filled["Zn"].notna().all()
    columns = model.columns_
    assert columns.index.tolist() == list(table)
    assert columns.loc[["Zn", "site", "note"], "role"].tolist() == [
        "measurement",
        "covariate",
        "ignored",
    ]
    assert columns.loc["Zn", ["measured", "bounded", "missing"]].tolist() == [28, 0, 2]


def test_repeats_are_separate_observations_and_invent_no_bound():
    cells = Observations(
        ["v1"] * 4 + ["v2"] * 2,
        ["s1", "s1", "s2", "s2", "s1", "s2"],
        [-INF, 640, 40, 640, 80, 160],
        [40, 640, 40, 640, 80, 160],
    )
    model = fresh("bayes", log=True).fit(cells)
    assert model.columns_[["measured", "bounded"]].to_numpy().tolist() == [[2, 1], [3, 0]]
    filled = model.complete()
    assert filled.loc["v1", "s2"] == pytest.approx((40 + 640) / 2)
    assert 0 < filled.loc["v1", "s1"] < 640


def test_a_huge_rank_is_capped_and_says_so():
    for estimator in (CMC(1000), PMF(1000), BayesianMF(1000, max_iter=30)):
        with pytest.warns(UserWarning, match="n_components=1000 is capped at 3"):
            assert estimator.fit(base(6, 3)[0]).n_components_ == 3


def test_no_estimator_is_more_than_two_classes_below_scikit_learns_base():
    models = [each for name in ivmf.__all__ if hasattr(each := getattr(ivmf, name), "fit")]
    depths = [sum(BaseEstimator in each.__mro__[1:] for each in model.__mro__) for model in models]
    assert max(depths) == 2


@pytest.mark.filterwarnings("ignore:the rest of the table makes")
def test_a_barely_negative_reading_does_not_open_a_column_of_amounts_to_any_value():
    random = np.random.default_rng(0)
    table = np.exp(1.5 * random.normal(size=(80, 1)) + 0.5 * random.normal(size=(80, 4)))
    table[:, 3] = random.normal(size=80)
    table[::4, [0, 3]] = np.nan
    table[np.nanargmin(table[:, 0]), 0] = -0.01
    model = ivmf.BayesianImputer(random_state=0).fit(table)
    assert model.complete_interval()[0][:, 0].min() >= -0.1
    assert model.sample(200)[..., 3].min() < np.nanmin(table[:, 3])


@pytest.mark.parametrize("reading", [0, -0.001])
def test_a_blank_reading_costs_a_column_neither_its_logs_nor_its_value(model, reading):
    table = laboratory()
    gaps, least = table.index % 4 == 1, table["Cd"].idxmin()
    seen = table.assign(Cd=table["Cd"].mask(gaps))
    errors = []
    for value in (table["Cd"][least], reading):
        seen.loc[least, "Cd"] = value
        filled = model.fit(seen).complete()["Cd"]
        assert filled[least] == value
        errors.append(rms(np.log(filled[gaps].drop(least, errors="ignore") / table["Cd"]).dropna()))
    assert model.columns_["scale"]["Cd"] == "log"
    assert max(errors) < 0.2  # The noise of the logs is 0.15.


def test_the_analyses_take_a_zero_among_logs_for_a_low_value():
    table = laboratory()
    zeroed = table.assign(Cd=table["Cd"].mask(table["Cd"] == table["Cd"].min(), 0))
    model = fresh("bayes").fit(zeroed)
    expected = np.log(table[["Cd", "Zn"]]).corr().iloc[0, 1]
    assert ivmf.analysis.correlation(model).estimate.loc["Cd", "Zn"] == pytest.approx(
        expected, 0.02
    )
    assert (ivmf.analysis.stack_draws(model, 2)["Cd"] == 0).sum() == 3

"""Standards, totals and subjects in `summary`."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import ndtr

import ivmf
from benchmarks.calibration import names, table_of
from ivmf import analysis
from ivmf.analysis.imputations import Imputations
from ivmf.analysis.pooling import mixture

LOGS = np.random.default_rng(0).normal(size=(60, 3)) * 0.6 + np.random.default_rng(1).normal(
    size=(60, 1)
)
VALUES = np.exp(LOGS)


def fit(table, **settings):
    return Imputations(ivmf.BayesianImputer(**{"log": True} | settings, random_state=0).fit(table))


@pytest.fixture(scope="module")
def measured():
    return fit(table_of(LOGS))


@pytest.fixture(scope="module")
def censored():
    return fit(table_of(LOGS, [0, 0, 9]))


def test_the_share_above_a_standard_has_clopper_and_pearsons_interval(measured):
    found = analysis.summary(measured, standards={"y0": 2, "y1": 1e6})
    for name, count in ("y0", np.sum(VALUES[:, 0] > 2)), ("y1", 0):
        expected = count / 60, *stats.binomtest(count, 60).proportion_ci(0.9)
        assert_allclose(
            found.loc[name, ["exceeding", "exceeding_lower", "exceeding_upper"]], expected
        )
    assert found.loc["y2", ["standard", "exceeding", "exceeding_upper"]].isna().all()


def test_a_standard_under_the_limit_is_judged_less_surely(measured, censored):
    exact, found = (
        analysis.summary(each, standards={"y0": 0.4}).loc["y0"] for each in (measured, censored)
    )
    assert found["exceeding_lower"] < exact["exceeding"] < found["exceeding_upper"]
    assert (
        found["exceeding_upper"] - found["exceeding_lower"]
        > exact["exceeding_upper"] - exact["exceeding_lower"]
    )


def test_a_fully_censored_column_meets_a_standard_above_its_limit_and_says_nothing_of_one_below(
    censored,
):
    above, below = (analysis.summary(censored, standards={"y2": x}).loc["y2"] for x in (1e4, 4e3))
    assert above["exceeding"] == 0 < above["exceeding_upper"] < 0.06
    assert np.isnan(below["exceeding"])
    assert below["exceeding_upper"] - below["exceeding_lower"] > 0.9


def test_a_total_of_measured_columns_is_summarised_as_a_column_of_sums(measured):
    found = analysis.summary(measured, totals={"sum": ["y0", "y1"]}, standards={"sum": 3})
    sums = fit(pd.DataFrame({"sum": VALUES[:, :2].sum(axis=1)}))
    assert found.index.tolist() == ["y0", "y1", "y2", "sum"]
    assert_allclose(found.loc["sum"], analysis.summary(sums, standards={"sum": 3}).loc["sum"], 1e-6)


def test_the_analyses_of_a_fit_share_draws_that_do_not_outlive_it():
    model = ivmf.BayesianMF(1, ceiling=5, random_state=0).fit([[1, 2], [2, 4], [3, 5]])
    first = weakref.ref(Imputations.of(model))
    assert Imputations.of(model) is first()
    model.fit([[1, 2], [2, 4], [9, 5], [4, 1]])
    assert analysis.summary(model)["n"].tolist() == [4, 4]
    second = weakref.ref(Imputations.of(model))
    del model
    gc.collect()
    assert first() is second() is None


def test_the_quantile_of_a_mixture_is_where_its_distribution_function_says():
    random = np.random.default_rng(0)
    estimates, variances = random.standard_t(2, (30, 50)), random.lognormal(-2, 3, (30, 50))
    found = mixture(estimates, variances, np.inf, 0.9, "population")
    centres = found.estimate + (estimates - found.estimate) * np.sqrt(1.1)
    for end, share in (found.lower, 0.05), (found.upper, 0.95):
        assert_allclose(ndtr((end - centres) / np.sqrt(variances)).mean(axis=0), share, atol=1e-3)


def test_a_total_allows_for_its_censored_parts(censored):
    totals = {"two": ["y0", "y1"], "all": ["y0", "y1", "y2"]}
    found = analysis.summary(censored, totals=totals, about="samples")
    assert found.loc["two", "mean"] == pytest.approx(VALUES[:, :2].sum(axis=1).mean(), 0.03)
    assert found.loc["two", "bounded"] == np.mean(LOGS[:, :2].min(axis=1) < 0)
    # The last part may be anything up to its limit.
    assert (
        found.loc["all", "mean_lower"]
        < 0.25 * np.exp(9)
        < 0.75 * np.exp(9)
        < found.loc["all", "mean_upper"]
    )


def test_with_a_subject_the_interval_is_that_of_the_subjects_means():
    well = np.arange(60) // 6
    values = np.random.default_rng(0).normal(2 * LOGS[well, :2], 0.3)
    model = fit(pd.DataFrame(values, columns=["a", "b"]).assign(well=names(well)), log=False)
    found, plain = (analysis.summary(model, subject=x, standards={"a": 0}) for x in ("auto", None))
    expected = stats.ttest_1samp(values.reshape(10, 6, 2).mean(axis=1), 0).confidence_interval(0.9)
    assert found.attrs["subject"] == "well"
    assert_allclose(found[["mean_lower", "mean_upper"]].T, expected, atol=1e-4)
    for name in ("median", "exceeding"):
        wide, narrow = (
            each.loc["a", f"{name}_upper"] - each.loc["a", f"{name}_lower"]
            for each in (found, plain)
        )
        assert wide > 1.7 * narrow
    assert analysis.summary(model, by="well").attrs["subject"] is None


def test_the_upper_limit_of_a_lognormal_mean_is_near_that_of_a_generalised_pivot(measured):
    """The pivot of Krishnamoorthy and Mathew (2003), which is all but Land's exact limit."""
    random, logs = np.random.default_rng(0), LOGS[:, 0]
    variances = logs.var(ddof=1) * 59 / random.chisquare(59, 100_000)
    pivots = random.normal(logs.mean(), np.sqrt(variances / 60)) + variances / 2
    assert analysis.summary(measured).loc["y0", "mean_upper"] == pytest.approx(
        np.exp(np.quantile(pivots, 0.95)), 0.02
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"standards": {"Pb": 10}}, "standards names 'Pb'"),
        ({"totals": {"sum": ["y0", "Pb"]}}, "totals names 'Pb'"),
        ({"totals": {"y0": ["y0", "y1"]}}, "a name of its own"),
        ({"totals": {"sum": ["y0", "y0"]}}, "each of its parts once"),
        ({"totals": {"sum": ["y1", "y2"]}}, "in mg/l and in ug/l"),
    ],
)
def test_a_wrong_standard_or_total_is_named(options, message):
    table = table_of(LOGS)
    table.attrs["units"] = {"y1": "mg/l", "y2": "ug/l"}
    with pytest.raises(ValueError, match=message):
        analysis.summary(fit(table, max_iter=200), **options)


def test_a_mean_that_the_data_cannot_bound_is_named():
    logs = np.random.default_rng(0).normal(size=(15, 2)) * [5, 0.5]
    model = ivmf.BayesianImputer(log=True, outliers=False, random_state=0).fit(table_of(logs))
    with pytest.warns(UserWarning, match="15 independent .* skewed mean of 'y0', so"):
        found = analysis.summary(model)
    assert found.loc["y0", "mean_upper"] == pytest.approx(10 * np.exp(logs[:, 0].max()))


def test_a_quartile_in_a_pile_of_zeros_has_an_interval():
    values = np.exp(np.random.default_rng(0).normal(size=(80, 1)) + LOGS[:1]) * [1, 2, 3]
    values *= np.random.default_rng(1).lognormal(0, 0.5, values.shape)
    values[:32, 0] = 0
    model = ivmf.BayesianImputer(outliers=False, random_state=0).fit(pd.DataFrame(values))
    line = analysis.summary(model).loc[0]
    assert model.columns_["scale"].iloc[0] == "log"
    assert line["q25_lower"] == line["q25"] == 0
    assert line["median_lower"] < np.median(values[:, 0]) < line["median_upper"]

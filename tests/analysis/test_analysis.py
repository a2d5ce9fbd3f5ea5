import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.covariance import ledoit_wolf
from sklearn.decomposition import PCA

import ivmf
from benchmarks.conclusions import SHIFT, fit, kaplan_meier, odd_tail, ros, two_sites, with_slips
from ivmf import analysis
from ivmf.analysis import components, correlations, validation
from ivmf.analysis.imputations import Imputations
from ivmf.analysis.precision import Precision

TABLE, TRUTH = ivmf.datasets.make_laboratory(random_state=0)
NUMBERS = TRUTH.drop(columns="site")
ON_SCALE = np.log(NUMBERS).assign(pH=NUMBERS["pH"])
QUIET = pytest.mark.filterwarnings("ignore:the rest of the table makes")


@pytest.fixture(scope="module")
def censored():
    return fit(TABLE)


@pytest.fixture(scope="module")
def measured():
    return fit(TRUTH)


@pytest.mark.parametrize(("df", "freedom"), [(18, 4.37588079063), (np.inf, 12.00593082)])
def test_pool_agrees_with_mice(df, freedom):
    # The figures are those of pool.scalar in mice 3.15.0, with n = 20 or Inf, and k = 2.
    estimates, variances = [1.31, 0.94, 1.12, 1.55, 1.02], [0.052, 0.047, 0.061, 0.055, 0.049]
    found, t = analysis.pool(estimates, variances, df=df), stats.t(freedom, 1.188, 0.124884**0.5)
    assert_allclose([found.estimate, found.standard_error**2, found.df], [1.188, 0.124884, freedom])
    assert_allclose([found.lower, found.upper, found.p_value], [*t.interval(0.95), 2 * t.cdf(0)])


@given(st.integers(0, 1000), st.floats(-1e6, 1e6))
def test_pool_treats_each_entry_alone_and_follows_a_shift(seed, shift):
    estimates, variances = np.random.default_rng(seed).random((2, 6, 2, 3))
    one = analysis.pool(estimates[:, 1, 2], variances[:, 1, 2], df=9)
    assert analysis.pool(estimates + shift, variances, df=9).upper[1, 2] - shift == pytest.approx(
        one.upper, abs=1e-6
    )


def test_pool_of_equal_draws_is_the_plain_interval():
    assert analysis.pool([3, 3], [4, 4]).upper == pytest.approx(stats.norm.ppf(0.975, 3, 2))
    assert analysis.pool([3, 3], [0, 0]).upper == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(([1], [1]), "two draws"), (([1, 2], [1]), "one variance"), (([1, 2], [1, -1]), "negative")],
)
def test_pool_refuses_what_it_cannot_combine(arguments, message):
    with pytest.raises(ValueError, match=message):
        analysis.pool(*arguments)


def test_the_summary_of_a_measured_table_is_the_usual_one(measured):
    found = analysis.summary(measured)
    assert_allclose(found["mean"], NUMBERS.mean())
    assert_allclose(found["geometric_mean"], stats.gmean(NUMBERS))
    assert_allclose(found[["q25", "median", "q75"]].T, NUMBERS.quantile([0.25, 0.5, 0.75]))
    interval = stats.ttest_1samp(NUMBERS["pH"], 0).confidence_interval(0.9)
    assert_allclose(found.loc["pH", ["mean_lower", "mean_upper"]], interval, 1e-5)
    own = analysis.summary(measured, about="samples")
    assert (own["mean_lower"] == own["mean_upper"]).all()


def test_the_summary_under_a_limit_is_near_ros_and_under_kaplan_meier():
    table, floor = two_sites(np.random.default_rng(0), 400)
    found = analysis.summary(fit(table, floor), about="samples").loc["b"]
    values, limit = table["b"].to_numpy(), floor["b"]
    assert found["bounded"] == 0.6
    assert found["mean"] == pytest.approx(ros(values, limit).mean(), rel=0.04)
    # Kaplan-Meier puts all that is under one limit on the least measured value.
    assert found["mean_lower"] < values.mean() < found["mean_upper"] < kaplan_meier(values, limit)


def test_groups_get_their_own_rows_and_a_row_with_none_is_left_out(measured):
    site = TRUTH["site"].mask(np.arange(120) < 10)
    expected = NUMBERS.groupby(site).mean().stack()
    for by in (site, site.iloc[::-1], site.tolist()):
        assert_allclose(analysis.summary(measured, by=by)["mean"], expected)


def test_the_comparison_of_a_measured_table_is_students(measured):
    found = analysis.compare(measured, "site", groups=("upstream", "downstream"))
    test = stats.ttest_ind(ON_SCALE[::2], ON_SCALE[1::2])
    ends = found[["difference_lower", "difference_upper"]].T
    assert_allclose(ends, test.confidence_interval(0.9), atol=1e-4)
    assert_allclose(found["p_value"], test.pvalue, atol=1e-4)
    assert_allclose(
        found["ratio"][1:], (stats.gmean(NUMBERS[::2]) / stats.gmean(NUMBERS[1::2]))[1:]
    )


def test_a_difference_under_heavy_censoring_is_unbiased_and_covered():
    lines, true = [], []
    for seed in range(6):
        table, floor = two_sites(np.random.default_rng(seed), 200)
        lines.append(analysis.compare(fit(table, floor), "site", groups="BA", level=0.95).loc["a"])
        true.append(np.log(table["a"][1::2]).mean() - np.log(table["a"][::2]).mean())
    found = pd.DataFrame(lines)
    assert found["difference"].mean() == pytest.approx(np.mean(true), rel=0.1)
    assert ((found["difference_lower"] < SHIFT) & (found["difference_upper"] > SHIFT)).all()


def test_a_difference_between_these_very_rows_is_in_doubt_only_for_hidden_cells(censored):
    found = analysis.compare(censored, "site", groups=("upstream", "downstream"), about="samples")
    true, widths = (
        ON_SCALE[::2].mean() - ON_SCALE[1::2].mean(),
        found["difference_upper"] - found["difference_lower"],
    )
    assert_allclose(found["difference"], true, atol=0.2)
    assert widths["pH"] < 1e-9 < widths["Ca"] < widths["Cd"]


def test_groups_that_the_model_did_not_know_are_warned_of(censored):
    with pytest.warns(UserWarning, match="ignores the covariates"):
        model = ivmf.BayesianMF(random_state=0).fit(TABLE)
    with pytest.warns(UserWarning, match="did not know these groups"):
        analysis.compare(model, "site", about="samples")
    with pytest.warns(UserWarning, match="did not know these groups"):
        analysis.summary(censored, by=np.arange(120) < 60)


def test_correlations_of_a_measured_table_are_the_usual_ones(measured):
    found = analysis.correlation(measured)
    assert_allclose(found.estimate, ON_SCALE.corr())
    ranks = analysis.correlation(measured, method="spearman")
    assert_allclose(ranks.estimate, NUMBERS.corr("spearman"))
    usual = stats.pearsonr(ON_SCALE["Ca"], ON_SCALE["As"]).confidence_interval(0.9)
    assert_allclose([found.lower.loc["Ca", "As"], found.upper.loc["Ca", "As"]], usual, atol=0.02)


@pytest.mark.parametrize(("tile", "about"), [(4, "population"), (4, "samples"), (50, "population")])
def test_each_pair_is_pooled_by_rubins_rules(censored, tile, about, monkeypatch):
    monkeypatch.setattr(correlations, "_TILE", tile)
    found = np.array(analysis.correlation(censored, level=0.999, about=about))
    scores, count = stats.zscore(censored.scaled, axis=1), len(censored.scaled)
    for i, j in [(4, 10), (8, 9), (9, 2)]:
        x, y = scores[:, :, i], scores[:, :, j]
        r = np.mean(x * y, axis=1, keepdims=True)
        influence = (x * y - r * (x**2 + y**2) / 2) / (1 - r**2)
        within = np.maximum(np.mean(influence**2, axis=1), 1).mean() / (120 - 3)
        between = (1 + 1 / count) * np.arctanh(r).var(ddof=1)
        total = between + within * (about == "population")
        t = stats.t((count - 1) * (total / between) ** 2, np.arctanh(r).mean(), total**0.5)
        assert_allclose(found[:, i, j], np.tanh(t.ppf([0.5, 0.0005, 0.9995])), atol=1e-9)
    assert (found == found.swapaxes(1, 2)).all()


def test_pooled_correlations_beat_those_of_substitution(censored):
    half = np.log(NUMBERS.mask(censored.below, censored.hi / 2)).assign(pH=NUMBERS["pH"])
    pooled, true = analysis.correlation(censored), ON_SCALE.corr()
    assert np.linalg.norm(pooled.estimate - true) < 0.65 * np.linalg.norm(half.corr() - true)
    own = analysis.correlation(censored, about="samples")
    assert ((pooled.lower <= own.lower + 0.01) & (own.lower <= own.estimate)).all(axis=None)


@pytest.mark.parametrize("standardize", [True, False])
def test_the_components_of_a_measured_table_are_scikit_learns(measured, standardize):
    found = analysis.pca(measured, 3, standardize=standardize)
    x = ON_SCALE / ON_SCALE.std() if standardize else ON_SCALE
    usual = PCA(3).fit(x)
    assert_allclose(found.loadings, usual.components_.T * usual.explained_variance_**0.5, atol=1e-9)
    assert_allclose(found.explained_variance_ratio, usual.explained_variance_ratio_)
    for scores in (found.scores, found.scores_lower, found.scores_upper):
        assert_allclose(scores, usual.transform(x), atol=1e-9)


@pytest.mark.parametrize("shape", [(40, 15), (15, 40)])
@pytest.mark.parametrize("largest", [10, 500])
def test_each_way_to_the_leading_axes_gives_the_svds(shape, largest, monkeypatch):
    monkeypatch.setattr(components, "_LARGEST_GRAM", largest)
    x = np.random.default_rng(0).normal(size=shape)
    _, roots, axes = np.linalg.svd(x)
    assert_allclose(np.abs(components._leading(x, 2)[0]), np.abs(axes[:2].T * roots[:2]), atol=1e-9)


def test_only_rows_with_hidden_cells_have_uncertain_scores(censored, measured):
    found, true = analysis.pca(censored), analysis.pca(measured)
    widths = (found.scores_upper - found.scores_lower).iloc[:, 0]
    assert ((widths > 1e-9) == ~censored.measured.all(axis=1)).all()
    inside = (found.loadings_lower < true.loadings) & (true.loadings < found.loadings_upper)
    assert inside.mean(axis=None) > 0.9


@pytest.mark.filterwarnings("ignore:nothing shows the units", "ignore:.* did not converge")
def test_columns_that_show_nothing_get_no_invented_results(measured):
    model = ivmf.BayesianImputer(floor={"blind": 0.01}, max_iter=40, random_state=0)
    model = Imputations(model.fit(TRUTH.assign(blind=0.0, flat=5.0, empty=np.nan)))
    found, odd = analysis.summary(model), ["blind", "flat", "empty"]
    assert_allclose(found.loc["blind", ["mean", "mean_lower", "mean_upper"]], [np.nan, 0, 0.01])
    assert_allclose(found["mean"][["flat", "empty"]], [5, np.nan])
    assert analysis.correlation(model).estimate[odd].isna().all(axis=None)
    loadings, plain = analysis.pca(model).loadings, analysis.pca(measured).loadings
    assert_allclose(loadings, plain.reindex(loadings.index))
    assert analysis.compare(model, "site").loc["blind"][1:].isna().all()
    assert (analysis.validate(model).loc[odd, "verdict"] == "too few cells").all()
    assert not analysis.outliers(model)["col"].isin(odd).any()


@pytest.mark.parametrize("sign", [1, -1])
def test_the_self_check_flags_a_tail_that_is_unlike_its_body(sign):
    table, floor = odd_tail(np.random.default_rng(0), 3)
    limits = {"floor" if sign > 0 else "ceiling": {k: x**sign for k, x in floor.items()}}
    table[list("abcdef")] **= sign
    found = analysis.validate(ivmf.BayesianImputer(**limits, random_state=0).fit(table))
    assert found["check"].tolist() == ["limit"] * 3 + ["gaps"] * 3
    assert found.index[found["flagged"]].tolist() == ["b"]
    assert "tail unlike" in found.loc["b", "verdict"]
    assert sign * found.loc["b", "bias"] > 0


def test_the_self_check_says_where_the_model_is_no_better():
    """Chance favours the model in about one column of noise in forty."""
    noise = {f"noise{seed}": np.random.default_rng([seed, 1]).normal(size=120) for seed in range(5)}
    found = analysis.validate(fit(TABLE.assign(**noise)), check="gaps")
    assert found.loc[list(noise), "verdict"].str.contains("no better than substitution").sum() >= 4
    assert found.loc["Zn", "rmse"] < 0.5 < found.loc["Zn", "substitution_rmse"]
    assert 0.8 < found["coverage"].mean() < 0.97


@QUIET
@pytest.mark.parametrize("model", [ivmf.BayesianImputer, ivmf.BayesianMF])
@pytest.mark.filterwarnings("ignore:this model ignores the covariates")
def test_slips_of_a_decimal_point_are_found(model):
    table, places = with_slips(TRUTH.reset_index(drop=True), np.random.default_rng(0), 20)
    found = analysis.outliers(model(random_state=0).fit(table))
    assert len(places & set(zip(found["row"], found["col"], strict=True))) >= 18
    assert len(found) <= 25


@pytest.mark.parametrize("shape", [(200, 6), (12, 12), (9, 60), (2, 5), (30, 1), (1, 3)])
def test_the_screens_precision_is_the_inverse_of_ledoit_and_wolfs_covariance(shape):
    random = np.random.default_rng(0)
    x = random.normal(size=shape) + 3 * random.normal(size=(shape[0], 1))
    with warnings.catch_warnings(action="ignore"):
        expected = np.linalg.pinv(ledoit_wolf(x)[0], 1e-12, hermitian=True)
    found = Precision(x - x.mean(axis=0))
    assert_allclose(found.pulls(np.eye(shape[1])), expected, atol=1e-9)
    assert_allclose(found.diagonal, np.diag(expected), atol=1e-9)


@QUIET
def test_a_shifted_row_and_a_wrong_bound_are_found():
    values = NUMBERS.to_numpy(copy=True)
    values[30, 3:], values[50, 1] = values[30, 2:-1].copy(), 0
    table = pd.DataFrame(values, NUMBERS.index, NUMBERS.columns)
    found = analysis.outliers(fit(table, {"Ca": 1})).set_index("row")
    assert found.loc["S031", "note"] == "row may be shifted one column to the right"
    assert found.loc["S051", ["col", "position", "value"]].tolist() == ["Ca", 50, 1]


def test_stacked_draws_start_with_the_table_and_its_holes(censored):
    stacked = analysis.stack_draws(censored.model, 3)
    assert stacked.columns.tolist() == [".imp", ".id", ".label", *TABLE]
    first, *draws = (part[NUMBERS.columns].to_numpy() for _, part in stacked.groupby(".imp"))
    assert_allclose(first, NUMBERS.where(censored.measured))
    assert np.shape(draws) == (3, 120, 11)
    assert stacked["site"].tolist() == 4 * TABLE["site"].tolist()
    assert ((censored.lo <= draws) & (draws <= censored.hi)).all()


def test_an_array_and_a_saved_model_give_the_same_results(tmp_path):
    model = ivmf.BayesianImputer(floor=1, random_state=0).fit(NUMBERS.to_numpy()[:, 5:8])
    model.save(tmp_path / "whole.npz", data=True)
    for analyse in (analysis.summary, analysis.validate, analysis.outliers):
        pd.testing.assert_frame_equal(analyse(ivmf.load(tmp_path / "whole.npz")), analyse(model))
    model.save(tmp_path / "bare.npz")
    with pytest.raises(ValueError, match="data=True"):
        analysis.summary(ivmf.load(tmp_path / "bare.npz"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: analysis.summary(m, level=95), "between 0 and 1"),
        (lambda m: analysis.summary(m, about="sample"), "'population' or 'samples'"),
        (lambda m: analysis.summary(m, by="Site"), "its rows are 'site'"),
        (lambda m: analysis.summary(m, by=[1, 2]), "2 entries"),
        (lambda m: analysis.compare(m, "site", groups=["up", "down"]), "two of .*upstream"),
        (lambda m: analysis.correlation(m, method="kendall"), "'pearson' or 'spearman'"),
        (lambda m: analysis.pca(m, 12), "11 components"),
        (lambda m: analysis.validate(m, check="all"), "'gaps' or 'curve'"),
        (lambda m: analysis.outliers(m, threshold=3), "a probability"),
    ],
)
def test_a_wrong_option_is_named(call, message, censored):
    with pytest.raises(ValueError, match=message):
        call(censored)


def test_a_model_without_error_bars_is_refused():
    with pytest.raises(TypeError, match="BayesianImputer"):
        analysis.pca(ivmf.CMC(1).fit([[1, 2], [2, 4]]))


def test_a_column_measured_only_at_its_limit_gets_bounds_and_no_estimate():
    lo, hi = NUMBERS.to_numpy()[:, :3].copy(), NUMBERS.to_numpy()[:, :3].copy()
    lo[:, 0], hi[:, 0] = np.where(np.arange(120) < 12, 10, -np.inf), 10
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model = ivmf.BayesianMF(max_iter=20, random_state=0).fit(ivmf.IntervalArray(lo, hi))
    found = analysis.summary(model).loc[0, ["mean", "mean_lower", "mean_upper"]]
    assert_allclose(found, [np.nan, 1, 10])


def with_upstream(column, lo, hi):
    cells, upstream = TABLE[column].array, TABLE["site"] == "upstream"
    ends = np.where(upstream, lo, cells.left), np.where(upstream, hi, cells.right)
    return fit(TABLE.assign(**{column: pd.arrays.IntervalArray.from_arrays(*ends, closed="both")}))


@pytest.mark.filterwarnings("ignore:.*did not converge")
def test_a_group_wholly_under_a_limit_stays_under_it_and_differs_from_one_that_is_not():
    model = with_upstream("Cd", -np.inf, 0.1)
    line = analysis.summary(model, by="site").loc[("upstream", "Cd")]
    assert (line[["mean_upper", "geometric_mean_upper", "median_upper"]] < 0.1).all()
    found = analysis.compare(model, "site").loc["Cd"]
    assert found["ratio_lower"] > 1.5
    assert found["p_value"] < 0.001


@pytest.mark.filterwarnings("ignore:.*did not converge")
def test_a_group_in_which_a_column_was_never_measured_gets_no_figures():
    model = with_upstream("Pb", np.nan, np.nan)
    lines, found = analysis.summary(model, by="site"), analysis.compare(model, "site")
    assert lines.index[lines["mean"].isna()].tolist() == [("upstream", "Pb")]
    assert found.index[found["p_value"].isna()].tolist() == ["Pb"]


def test_a_long_table_is_checked_on_some_rows_but_on_all_of_a_rare_column(monkeypatch):
    monkeypatch.setattr(validation, "ENOUGH_CELLS", 300)
    random = np.random.default_rng(0)
    values = random.normal(random.normal(size=(2000, 1)), 0.3, (2000, 3))
    values[100:, 2] = values[::7, 1] = np.nan
    found = analysis.validate(ivmf.BayesianImputer(random_state=0).fit(values))
    assert 80 < found.loc[0, "cells"] < 170
    assert found.loc[2, "cells"] == 30
    assert (found["rmse"] < 0.7 * found["substitution_rmse"]).all()

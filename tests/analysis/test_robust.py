"""Where the errors contradict the model, the results are those of the textbook's remedy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import ivmf
from benchmarks.calibration import names, table_of
from ivmf.analysis import regress
from tests.analysis.test_references import RECON


def effect(logs, formula, **others):
    found = regress(table_of(logs[:, None], **others), formula, log=True)
    return found.iloc[0], found.attrs["robust"]


def bell_mccaffrey(x, y):
    """Return a slope's standard error and degrees of freedom, by their definitions."""
    design = np.column_stack([np.ones(len(x)), x])
    residual_maker = np.eye(len(x)) - design @ np.linalg.pinv(design)
    weights = np.linalg.pinv(design)[1] ** 2 / np.diag(residual_maker)
    eigenvalues = np.linalg.eigvalsh(residual_maker * weights @ residual_maker)
    df = eigenvalues.sum() ** 2 / np.sum(eigenvalues**2)
    return np.sqrt(weights @ (residual_maker @ y) ** 2), df


@pytest.mark.parametrize("missing", [0, 7])
def test_a_small_group_that_varies_more_gets_welchs_standard_error(missing):
    random, small = np.random.default_rng(0), np.arange(50) < 6
    logs = random.normal(small, np.where(small, 5, 1))
    logs[50 - missing :] = np.nan
    found, robust = effect(logs, "group", group=names(1 * small))
    welch = stats.ttest_ind(logs[small], logs[~small], equal_var=False, nan_policy="omit")
    assert robust == ["group"]
    assert found["estimate"] / found["std_error"] == pytest.approx(welch.statistic, 1e-5)
    assert found["p_value"] == pytest.approx(welch.pvalue, 0.1)


def test_a_slope_gets_the_variance_and_degrees_of_freedom_of_bell_and_mccaffrey():
    random = np.random.default_rng(0)
    dose = random.lognormal(size=60)
    logs = random.normal(dose / 4, dose)
    found, robust = effect(logs, "dose", dose=dose)

    error, df = bell_mccaffrey(dose, logs)
    assert robust == ["dose"]
    assert found["std_error"] == pytest.approx(error, 1e-5)
    assert found["upper"] - found["estimate"] == pytest.approx(stats.t.ppf(0.95, df) * error, 1e-4)


def test_groups_of_unlike_spreads_are_tested_jointly_as_by_brown_and_forsythe():
    random, sizes = np.random.default_rng(1), np.array([6, 8, 60])
    group = np.repeat(range(3), sizes)
    logs = random.normal(0, np.array([4, 4, 1])[group])
    found, robust = effect(logs, "group", group=names(group))
    means, variances = pd.Series(logs).groupby(group).agg(["mean", "var"]).to_numpy().T
    parts = (1 - sizes / sizes.sum()) * variances
    f = sizes @ (means - logs.mean()) ** 2 / parts.sum()
    df = parts.sum() ** 2 / np.sum(parts**2 / (sizes - 1))
    assert robust == ["group"]
    assert found["p_value"] == pytest.approx(stats.f.sf(f, 2, df), 0.1)


def test_wells_with_trends_of_their_own_get_the_t_test_of_their_slopes():
    random, (visit, well) = np.random.default_rng(0), np.divmod(np.arange(50), 10)
    logs = random.normal(random.normal(0, 3, 10)[well] + visit * random.normal(1, 1, 10)[well], 0.3)
    found, robust = effect(logs, "year", well=names(well), year=2020 + visit)
    slopes = np.polyfit(range(5), logs.reshape(5, 10), 1)[0]
    assert robust == ["year"]
    assert found["std_error"] == pytest.approx(stats.sem(slopes), 1e-3)
    assert found["p_value"] == pytest.approx(stats.ttest_1samp(slopes, 0).pvalue, 0.01)


def test_replicate_runs_of_each_donors_specimens_get_the_paired_t_test_of_their_means():
    random, specimen = np.random.default_rng(0), np.arange(32) // 2
    logs = random.normal(random.normal(random.normal(0, 3, 8).repeat(2), 1)[specimen], 0.7)
    ids = {"donor": names(specimen // 2), "specimen": names(specimen), "group": names(specimen % 2)}
    found = regress(table_of(logs[:, None], **ids), "group", subject="donor", log=True)
    paired = stats.ttest_rel(*logs.reshape(8, 2, 2).mean(axis=2).T)
    assert found["p_value"].item() == pytest.approx(paired.pvalue, 1e-3)


@pytest.mark.parametrize("time", ["date", "year"])
def test_a_trend_in_rows_that_share_their_days_is_that_of_the_days_means(time):
    random, day = np.random.default_rng(0), np.arange(72) // 6
    logs = random.normal(random.normal(0.1 * np.arange(12), 1)[day], 0.4)
    times = {"date": pd.Timestamp("2020") + pd.to_timedelta(day, "D"), "year": 2000 + day}
    found, robust = effect(logs, time, **{time: times[time]})
    error, df = bell_mccaffrey(np.arange(12), logs.reshape(12, 6).mean(axis=1))
    t = np.polyfit(day, logs, 1)[0] / error
    assert robust == [time]
    assert found["p_value"] == pytest.approx(2 * stats.t.sf(abs(t), df), 1e-4)


def tobit_sandwich(variables, logs, censored):
    """Return the robust standard errors of a censored regression, by numerical derivatives."""
    spreads = variables.std(axis=0)
    design = np.column_stack([np.ones(len(logs)), (variables - variables.mean(axis=0)) / spreads])

    def terms(parameters):
        row = stats.norm(design @ parameters[:-1], np.exp(parameters[-1]))
        return np.where(censored, row.logcdf(logs), row.logpdf(logs))

    def scores(parameters):
        return optimize.approx_fprime(parameters, terms, 1e-6)

    best = optimize.minimize(lambda each: -terms(each).mean(), np.zeros(len(spreads) + 2)).x
    bread = np.linalg.inv(optimize.approx_fprime(best, lambda each: scores(each).sum(axis=0), 1e-4))
    return np.linalg.norm(scores(best) @ bread, axis=0)[1:-1] / spreads


def test_a_censored_column_gets_about_the_sandwich_of_its_likelihood():
    random = np.random.default_rng(0)
    dose = random.uniform(-1, 1, 2000)
    logs = random.normal(dose / 4, 0.5 + dose**2)
    found, robust = effect(logs, "dose", floor=0, dose=dose)
    assert robust == ["dose"]
    assert_allclose(found["std_error"], tobit_sandwich(dose[:, None], logs.clip(0), logs < 0), 0.05)


def test_so_does_atrazine_in_streams(data):
    table, terms = ivmf.read_table(data / "nada/Recon.csv"), RECON.split(" + ")
    found = regress(table[["AtraConc", *terms]], RECON)
    cells, variables = table["AtraConc"].array, pd.read_csv(data / "nada/Recon.csv")[terms]
    expected = tobit_sandwich(variables.to_numpy(), np.log(cells.right), cells.length > 0)
    assert "Area" in found.attrs["robust"]
    assert_allclose(found["std_error"], expected, 0.1)


@pytest.mark.filterwarnings("ignore:the effect of dose rests on")
@pytest.mark.parametrize(("top", "odd"), [(5.8, 40), (9, 15)], ids=["sandwich", "leverage"])
def test_one_odd_sample_at_the_highest_dose_makes_no_discovery(top, odd):
    random = np.random.default_rng(0)
    dose, logs = np.append(random.uniform(0, 2, 23), top), random.normal(size=(24, 300))
    logs[-1, 0] = odd
    assert stats.linregress(dose, logs[:, 0]).pvalue < 1e-5
    found = regress(table_of(logs, dose=dose), "dose", log=True)
    assert found["q_value"].min() > 0.05


def test_tables_that_follow_the_model_keep_least_squares():
    random, changed = np.random.default_rng(0), 0
    for _ in range(60):
        dose, logs = random.exponential(size=30), random.normal(size=(30, 8))
        found = regress(table_of(logs, dose=dose), "dose", log=True)
        if found.attrs["robust"]:
            changed += 1
        else:
            expected = [stats.linregress(dose, column).pvalue for column in logs.T]
            assert_allclose(found["p_value"], expected, 1e-4)
    assert changed <= 2


@pytest.mark.parametrize("slope", [0, 0.3])
def test_a_slope_that_one_far_sample_carries_must_hold_without_it(slope):
    random = np.random.default_rng(2)
    dose = np.append(np.arange(20) % 5, 100.0)
    logs = random.normal(slope * dose)
    logs[-1] = 30
    assert stats.linregress(dose, logs).pvalue < 1e-10
    with pytest.warns(UserWarning, match="dose rests on row 20"):
        found, _ = effect(logs, "dose", dose=dose)
    others = stats.linregress(dose[:-1], logs[:-1], alternative="greater")
    assert found["estimate"] == pytest.approx(stats.linregress(dose, logs).slope)
    assert found["p_value"] == pytest.approx(min(others.pvalue, 0.5), 1e-4)
    assert found["lower"] == pytest.approx(
        others.slope - stats.t.ppf(0.9, 18) * others.stderr, 1e-4
    )


def test_so_must_one_that_one_subject_carries():
    random, well = np.random.default_rng(0), np.arange(48) // 4
    depth = np.append(np.arange(11), 500.0)[well]
    logs = random.normal(random.normal(size=12)[well] + 12 * (well == 11))
    with pytest.warns(UserWarning, match="depth rests on the subject of row 44"):
        found, _ = effect(logs, "depth", well=names(well), depth=depth)
    others = stats.linregress(range(11), logs.reshape(12, 4).mean(1)[:-1], alternative="greater")
    assert found["p_value"] == pytest.approx(min(others.pvalue, 0.5), 1e-3)

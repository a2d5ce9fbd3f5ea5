import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.stats import linregress
from threadpoolctl import threadpool_limits

import ivmf
from benchmarks.calibration import intensities, names, table_of, with_others
from ivmf import analysis
from ivmf.analysis import regress

ROWS = np.arange(48)
LOGS = np.random.default_rng(0).normal(size=(48, 3)) + np.outer(ROWS % 2, [0, 1, 2])
TABLE = table_of(LOGS, 0.0, site=names(ROWS % 2), year=2010 + ROWS // 4, soil=names(ROWS // 2 % 3))
NUMBERS = ["estimate", "std_error", "lower", "upper", "p_value"]


def numbers(table, formula, **options):
    return regress(table, formula, **{"log": True, "subject": None} | options)[NUMBERS].to_numpy()


def test_the_result_has_a_row_for_each_term_and_column():
    before = TABLE.copy()
    found = regress(TABLE, "site * year + soil", log=["y0", "y1"])
    assert found.index.names == ["term", "column"]
    terms = ["site[T.c01]", "year", "soil", "soil[T.c01]", "soil[T.c02]", "site[T.c01]:year"]
    assert found.index.tolist() == [(term, f"y{k}") for term in terms for k in range(3)]
    assert found.columns.tolist() == [
        *(
            "scale",
            "estimate",
            "std_error",
            "lower",
            "upper",
            "ratio",
            "ratio_lower",
            "ratio_upper",
        ),
        *("p_value", "q_value", "n", "bounded"),
    ]
    line = found.loc[("year", "y1")]
    assert line[["scale", "n", "bounded"]].tolist() == ["log", 48, np.mean(LOGS[:, 1] < 0)]
    assert line["ratio_upper"] == pytest.approx(np.exp(line["upper"]))
    assert np.isnan(found.loc[("year", "y2"), "ratio"])
    assert_frame_equal(TABLE, before)


@pytest.mark.filterwarnings("ignore:this model ignores the covariates")
def test_a_fitted_model_gives_its_cells_limits_and_scales():
    plain = pd.DataFrame(np.exp(LOGS), columns=["y0", "y1", "y2"]).assign(site=TABLE["site"])
    model = ivmf.BayesianMF(1, floor=1, log=True).fit(plain)
    assert_frame_equal(regress(model, "site"), regress(TABLE, "site", log=True, subject=None))


@given(st.integers(0, 10**6), st.sampled_from([1e-150, 1e-3, 1e160]), st.booleans())
def test_units_and_the_order_of_rows_change_no_test(seed, unit, with_subject):
    random = np.random.default_rng(seed)
    values = random.normal(random.normal(size=(12, 2))[ROWS // 4])
    lo, hi = np.where(values < -0.3, -np.inf, values), values.clip(-0.3)
    others = {"site": ROWS // 4 % 2, "dose": random.random(48), "well": ROWS // 4}
    options = {"log": False, "subject": "well" if with_subject else None}
    usual = numbers(with_others(lo, hi, others), "site + dose", **options)
    other = with_others((lo + 7) * unit, (hi + 7) * unit, others).iloc[random.permutation(48)]
    assert_allclose(numbers(other, "site + dose", **options) / [*[unit] * 4, 1], usual, 1e-2, 1e-3)


@given(st.integers(0, 10**6), st.integers(4, 14), st.sampled_from([0.05, 0.3, 1]), st.booleans())
def test_an_interval_leaves_out_0_just_where_the_test_rejects(seed, n, grain, paired):
    random, rows = np.random.default_rng(seed), np.arange(n)
    logs = np.round(random.normal(np.outer(rows % 2, random.normal(0, 2, 20))) / grain) * grain
    table = table_of(
        logs,
        random.normal(size=20),
        random.normal(4, 1, 20).clip(3),
        who=rows // 2,
        site=names(rows % 2),
    )
    found = regress(table, "site", log=True, subject="who" if paired else None).dropna(
        subset="p_value"
    )
    clear = found[np.abs(found["p_value"] - 0.1) > 0.003]
    assert (((clear["lower"] > 0) | (clear["upper"] < 0)) == (clear["p_value"] < 0.1)).all()
    assert not ((found["estimate"] < found["lower"]) | (found["estimate"] > found["upper"])).any()


def test_threads_change_nothing():
    table = intensities(12, True, np.random.default_rng(0), 300)[0]
    with threadpool_limits(1):
        alone = regress(table.set_axis(np.arange(12) // 2), "group")
    assert_frame_equal(
        regress(table.set_axis(np.arange(12) // 2), "group"), alone, check_exact=True
    )


DAYS = pd.Timestamp("2019-01-13") + pd.to_timedelta(ROWS * 29, "D")


@pytest.mark.parametrize(
    "dates",
    [
        DAYS,
        DAYS.tz_localize("Asia/Tokyo"),
        DAYS.strftime("%Y-%m-%d"),
        pd.Categorical(DAYS.strftime("%Y-%m-%d")),
        DAYS.strftime("%Y-%m-%dT%H:%M"),
        DAYS.strftime("%d/%m/%Y"),
        DAYS.strftime("%m/%d/%y"),
        DAYS.strftime("%d-%b-%Y"),
        DAYS.strftime("%d%b%Y"),
        DAYS.strftime("%Y%m%d"),
        DAYS.strftime("%Y%m%d").astype(int),
        [datetime.date(day.year, day.month, day.day) for day in DAYS],
        (DAYS - pd.Timestamp("1899-12-30")).days,
    ],
    ids=lambda dates: str(dates[0]),
)
def test_a_date_in_any_notation_counts_in_years(dates):
    years = numbers(TABLE.assign(t=ROWS * 29 / 365.25), "t")
    assert_allclose(numbers(TABLE.assign(date=dates), "date"), years, 1e-5)


@pytest.mark.parametrize(
    "notation",
    [
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y  %H:%M +02:00",
        "%d.%m.%Y, %H:%M",
        "%d-%b-%y %H:%M",
        "%b %d, %Y %I:%M %p",
    ],
)
def test_the_time_of_day_counts(notation):
    times = pd.Timestamp("2021-03-11") + pd.to_timedelta(ROWS * 7, "h")
    expected = numbers(TABLE.assign(t=ROWS * 7 / 24 / 365.25), "t")
    assert_allclose(numbers(TABLE.assign(date=times.strftime(notation)), "date"), expected, 1e-5)


@pytest.mark.parametrize("slip", ["03/25/2020", "2020-03-04", "25/03/202", "25/03/2020 25:61"])
def test_a_date_that_is_unlike_the_rest_is_named(slip):
    with pytest.raises(ValueError, match=f"{slip!r} is none, or is written unlike the rest"):
        regress(TABLE.assign(date=[*DAYS.strftime("%d/%m/%Y")[1:], slip]), "date")


def test_dates_and_numbers_can_be_classes():
    table = TABLE.assign(date=np.where(ROWS < 24, "2021-03-01", "2021-09-01"))
    assert regress(table, "C(date)").index[0] == ("C(date)[T.2021-09-01]", "y0")
    assert "C(year)[T.2011]" in regress(table, "C(year)").index


@pytest.mark.parametrize(
    "name", ["Depth (m)", "class", "Conc.1", "a-b", "C", "log", "µg/l", "np", "2nd dose", 7]
)
def test_a_column_of_any_name_can_be_in_a_formula(name):
    table, expected = TABLE.rename(columns={"year": name}), numbers(TABLE, "site + year")
    for written in [f"`{name}`", *[name] * isinstance(name, str)]:
        assert_allclose(numbers(table, f"site + {written}"), expected)


def test_a_spline_has_a_joint_test_and_the_index_can_be_a_variable():
    curved = table_of(LOGS + 3 * np.sin(ROWS / 8)[:, None], depth=ROWS).set_index("depth")
    for term in ("bs(depth, df=4)", "cr(depth, df=4)"):
        assert (regress(curved, term, log=True).loc[term, "p_value"] < 1e-6).all()


def test_a_measurement_in_the_formula_is_no_outcome():
    table = table_of(LOGS, [-9, 0, 0])
    found = regress(table, "log(y0)", log=True)
    assert found.index.tolist() == [("log(y0)", "y1"), ("log(y0)", "y2")]


def test_a_formula_sees_none_of_the_callers_names():
    with pytest.raises(ValueError, match="names 'ROWS', which the table lacks"):
        regress(TABLE, "site + I(ROWS)")
    with pytest.raises(ValueError, match="names 'names'"):
        regress(TABLE, "names(year)")


def test_rows_that_lack_a_variable_are_left_out():
    holes = TABLE.assign(
        year=TABLE["year"].mask(ROWS < 3), soil=TABLE["soil"].mask(ROWS % 6 < 2, "")
    )
    kept = (ROWS >= 3) & (ROWS % 6 >= 2)
    assert_allclose(numbers(holes, "soil + year"), numbers(TABLE[kept], "soil + year"))
    assert (regress(holes, "soil + year")["n"] == kept.sum()).all()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Site", "did you mean 'site'"),
        ("y0 ~ site", "right-hand side alone"),
        ("site + (1 | soil)", "the subject gets a random intercept"),
        ("site +", "cannot use the formula"),
        ("log(year", "cannot use the formula"),
        ("0 + site", "removes the intercept"),
        ("1", "no term to test"),
        ("", "no term to test"),
        ("y0", "censored cells"),
        ("same", "'x' in every row"),
        ("site + copy", "collinear"),
        ("C(serial)", "as many coefficients as there are rows"),
        ("log(serial)", r"row 0: log\(serial\) is -inf"),
        ("unclear", "whether the day or the month"),
        ("slip", "'2021-13-45' is none"),
    ],
)
def test_a_design_that_cannot_be_used_is_refused_with_its_cause(formula, message):
    table = TABLE.assign(same="x", copy=TABLE["site"], serial=ROWS)
    table["unclear"] = [f"0{1 + k % 5}/0{1 + k % 3}/2021" for k in ROWS]
    table["slip"] = [*DAYS.strftime("%Y-%m-%d")[1:], "2021-13-45"]
    with pytest.raises(ValueError, match=message):
        regress(table, formula)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subject": "Well"}, "subject='Well' names none of the columns"),
        ({"subject": "site"}, "tell all 2 subjects of 'site' apart"),
        ({"blanks": "faint"}, "'auto' or 'random'"),
        ({"level": 95}, "between 0 and 1"),
        ({"log": ["Pb"]}, "log names 'Pb'"),
        ({"normalize": True}, "10 or more measured columns"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        regress(TABLE, "site", **options)


def test_collinear_terms_get_nan_and_leave_the_others_alone():
    with pytest.warns(UserWarning, match="collinear: the effect of 'year', 'age'"):
        found = numbers(TABLE.assign(age=3 * TABLE["year"] - 1), "site + year + age")
    assert np.isnan(found[3:]).all()
    assert_allclose(found[:3], numbers(TABLE, "site + year")[:3], 1e-5)


def test_a_group_that_was_never_measured_is_compared_with_none():
    logs = np.where((TABLE["soil"] == "c02").to_numpy()[:, None], np.nan, LOGS)
    found = regress(pd.DataFrame(logs).assign(soil=TABLE["soil"]), "soil", log=False)["p_value"]
    assert found["soil[T.c02]"].isna().all()
    assert_allclose(found["soil"], found["soil[T.c01]"], 1e-3)


@pytest.mark.parametrize(
    "values",
    [
        np.full(48, np.nan),
        np.full(48, 0.5),  # all censored
        np.full(48, 3.0),
        np.where(ROWS == 1, 9, 0.5),
        np.where(ROWS % 2, 3.0, 2.0),  # no scatter within the groups
        np.where(ROWS % 2, 1.0, 0.5),  # measured only at the limit
    ],
)
@pytest.mark.parametrize("subject", [None, "year"])
def test_a_column_with_too_little_to_go_on_gets_nan(values, subject):
    lo, hi = np.where(values < 1, -np.inf, values), np.maximum(values, 1)
    table = TABLE.assign(y0=pd.arrays.IntervalArray.from_arrays(lo, hi, "both"))
    found = numbers(table, "site", subject=subject)
    assert np.isnan(found[0]).all()
    assert np.isfinite(found[1:]).all()


def test_a_fully_censored_group_gets_an_open_interval_and_about_fishers_mid_p():
    logs = np.where(ROWS[:24] % 2, np.linspace(-2, 1, 24), -3)[:, None]  # 4 of 12 against 0 of 12
    line = regress(table_of(logs, 0, site=names(ROWS[:24] % 2)), "site", log=True).iloc[0]
    assert line["p_value"] == pytest.approx(0.047, abs=0.02)
    assert 0 < line["lower"] < line["estimate"] < line["upper"] == np.inf


def test_a_limit_that_coincides_with_the_groups_gives_no_small_p_value():
    # Under the higher limit, these columns are far from lognormal.
    logs = np.log(np.random.default_rng(0).gamma(0.3, size=(400, 20)))
    site = np.arange(400) % 2
    found = regress(table_of(logs, np.where(site, 0.0, -12)[:, None], site=site), "site", log=True)
    assert found["q_value"].min() > 0.05
    with pytest.warns(UserWarning, match="limits of 'y0', .* change with site"):
        found = regress(
            table_of(logs, np.where(site, 3.0, -12)[:, None], site=site), "site", log=True
        )
    assert found["p_value"].isna().all()


def test_early_limits_above_every_value_leave_the_trend_of_the_rest():
    logs = np.random.default_rng(0).normal(0.03 * ROWS, 0.3)[:, None]
    table = table_of(logs, np.where(ROWS < 6, 4.0, -9)[:, None], year=ROWS)
    line = regress(table, "year", log=True).iloc[0]
    rest = linregress(ROWS[6:], logs[6:, 0])
    assert_allclose(line[["estimate", "p_value"]].tolist(), [rest.slope, rest.pvalue], 0.05)


def test_specimens_are_the_subject_where_their_donors_are_in_the_formula():
    ids = {"donor": names(ROWS // 4), "specimen": names(ROWS // 2), "group": names(ROWS // 2 % 2)}
    assert regress(table_of(LOGS, **ids), "group + donor").attrs["subject"] == "specimen"


def test_a_steady_feature_that_one_group_lacks_is_found_among_raw_intensities():
    table, _ = intensities(12, True, np.random.default_rng(0), 300)
    raw = (2 ** (1.5 * table.drop(columns="group"))).assign(group=table["group"])
    raw[0] = np.where(ROWS[:12] % 2, np.nan, 2.0**36 * (1 + ROWS[:12] / 1000))
    line = regress(raw, "group").iloc[0]
    assert line["scale"] == "log"
    assert line["p_value"] < 0.01


def test_one_diluted_sample_costs_no_power():
    floor = np.where(ROWS == 5, 8.0, 0.0)[:, None]
    diluted = numbers(table_of(LOGS, floor, site=TABLE["site"]), "site")
    assert_allclose(diluted, numbers(TABLE.drop(index=5), "site"), 0.02)


@pytest.mark.parametrize(
    ("others", "formula", "expected"),
    [
        ({"box": names(ROWS % 8)}, "site", "box"),  # nested in the sites
        ({"well_id": ROWS % 8}, "site", "well_id"),
        ({"Well Name": names(ROWS % 8)}, "year", "Well Name"),  # crossed, but named as ids
        ({"box": names(ROWS // 2)}, "site", "box"),  # pairs
        ({"vial": names(ROWS % 24), "box": names(ROWS % 8)}, "site", "box"),
        (
            {"patient": names(ROWS // 8), "biopsy": names(ROWS // 8 * 2 + ROWS % 2)},
            "site",
            "biopsy",
        ),
        ({"season": names(ROWS // 12)}, "site", None),
        ({"alias": names(ROWS % 2)}, "site", None),
        ({"well": names(ROWS % 8)}, "well + year", None),
        ({"date": DAYS.strftime("%Y-%m-%d")[ROWS // 2]}, "year", None),
        ({"remark": ["cloudy", "", "cloudy", *[""] * 45]}, "site", None),
    ],
)
def test_a_subject_is_found_where_ids_repeat(others, formula, expected):
    table = TABLE[["site", "year", "y0"]].assign(**others)
    found = regress(table, formula, log=True)
    assert found.attrs["subject"] == expected
    assert_frame_equal(found, regress(table, formula, log=True, subject=expected))


def test_row_labels_that_repeat_are_the_subject_by_their_name():
    table = TABLE[["site", "y0"]].set_axis(pd.Index(ROWS % 12, name="sample"))
    assert regress(table, "site").attrs["subject"] == "sample"
    levels = table.set_index(pd.Index(ROWS // 12, name="visit"), append=True)
    assert_frame_equal(regress(levels, "site"), regress(table, "site"))


@pytest.mark.parametrize("faint", [True, False])
def test_blanks_count_as_faint_only_where_faint_columns_have_more(faint):
    table = intensities(12, faint, np.random.default_rng(0), 400)[0]
    table["absent"] = np.where(ROWS[:12] % 2, 24 + np.linspace(0, 0.5, 12), np.nan)
    table["sporadic"] = np.where(np.isin(ROWS[:12], [1, 3]), 28 + ROWS[:12] / 10, np.nan)
    found = regress(table, "group", log=False)
    assert found.attrs["blanks"] == ("faint" if faint else "random")
    p_value = found.loc["group[T.c01]", "p_value"]
    assert (p_value["absent"] < 1e-3) == faint
    assert not found.loc[("group[T.c01]", "sporadic"), "q_value"] < 0.05
    assert regress(table, "group", blanks="random").attrs["blanks"] == "random"


def test_a_groups_only_value_makes_no_discovery_among_blanks():
    table = intensities(12, True, np.random.default_rng(0), 400)[0]
    table["outlier"] = np.where(ROWS[:12] % 4 == 1, 19 + ROWS[:12] / 30, [14, *[np.nan] * 11])
    assert regress(table, "group", log=False).loc[("group[T.c01]", "outlier"), "p_value"] > 1e-4


def test_normalising_removes_the_loading_but_not_effects_that_all_go_one_way():
    random, second = np.random.default_rng(0), ROWS[:12] % 2
    truth = np.where(np.arange(500) < 125, 1.0, 0)
    logs = random.normal(random.normal(5, 1, 500) + np.outer(second, truth), 0.3)
    loading = random.normal(0.7 * second, 0.5)[:, None]
    found = regress(table_of(logs + loading, 3.5, group=second), "group", log=True, normalize=True)
    errors = found["estimate"] - truth
    assert abs(errors.median()) < 0.04
    assert np.mean(found["p_value"][truth == 0] < 0.05) < 0.08


def test_variances_of_unlike_sizes_are_not_shared():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(10, 100)) * 10 ** random.uniform(-4, 4, 100))
    assert regress(table.assign(site=ROWS[:10] % 2), "site").attrs["prior_df"] == 0


@pytest.mark.filterwarnings("ignore:this model ignores the covariates")
def test_compare_is_the_regression_on_one_factor():
    model = ivmf.BayesianMF(1, log=True).fit(TABLE.drop(columns="year"))
    found, pair = (
        analysis.compare(model, "soil"),
        analysis.compare(model, "site", groups=["c01", "c00"]),
    )
    assert found.attrs == {"groups": ("c00", "c01", "c02"), "subject": None, "robust": []}
    assert_allclose(
        found[["p_value", "q_value"]], regress(model, "soil").loc["soil", ["p_value", "q_value"]]
    )
    assert_allclose(
        pair[["ratio", "ratio_lower"]], regress(model, "site")[["ratio", "ratio_lower"]]
    )

"""Small inputs from which a wrong conclusion is easily drawn."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import ivmf
from benchmarks.calibration import gehan, names, table_of, upper_limits
from ivmf import analysis
from ivmf.cli import main


def wells(random, columns):
    """12 wells in two zones, 8 visits each, and no effect."""
    well = np.arange(96) // 8
    logs = random.normal(random.normal(0, 0.7, (12, columns))[well], 0.7)
    return table_of(logs, -0.2, well_id=names(well), zone=names(well % 2))


def report_on(table, folder):
    ivmf.write_table(table, folder / "in.csv", index=False)
    assert (
        main(["complete", str(folder / "in.csv"), "--report", "-q", "-o", str(folder / "out")]) == 0
    )
    return " ".join(Path(folder, "out/report.html").read_text("utf-8").split())


def test_repeated_visits_to_wells_make_no_finding(tmp_path):
    random = np.random.default_rng(0)
    studies = [analysis.compare(wells(random, 10), "zone") for _ in range(80)]
    assert np.mean([(each["q_value"] < 0.05).any() for each in studies]) < 0.11
    assert 0.025 < np.mean([each["p_value"] < 0.05 for each in studies]) < 0.07
    page = report_on(wells(random, 4), tmp_path)
    assert "No column differs clearly" in page
    assert "repeated samples of 12 subjects, by <i>well_id</i>" in page


def test_equal_groups_with_unequal_limits_make_no_finding(tmp_path):
    random, site = np.random.default_rng(0), np.arange(200) % 2
    floors = np.log([6.8, 1.8])[site, None]
    same_values = random.normal(0, 1.5, (100, 3)).repeat(2, axis=0)
    page = report_on(table_of(same_values, floors, site=names(site)), tmp_path)
    assert "No column differs clearly" in page
    tables = [table_of(x, floors, site=names(site)) for x in random.normal(0, 1.5, (8, 200, 50))]
    for log in True, False:
        p_values = [analysis.regress(table, "site", log=log)["p_value"] for table in tables]
        assert np.mean(np.array(p_values) < 0.05) < 0.075


def test_weakly_correlated_censored_columns_have_the_power_of_gehans_test():
    random, second, found = np.random.default_rng(0), np.arange(30) % 2, []
    for _ in range(25):
        logs = random.normal(
            1.25 * second[:, None] + random.normal(0, 0.3, (30, 1)), 0.95, (30, 40)
        )
        floor = np.quantile(logs, 0.6, axis=0)
        ours = analysis.regress(table_of(logs, floor, group=second), "group", log=True)["p_value"]
        found.append([ours, gehan(logs, floor, second)])
    ours, peer = np.mean(np.array(found) < 0.05, axis=(0, 2))
    assert ours >= peer > 0.7


def test_an_interval_does_not_depend_on_the_seed(data):
    table = ivmf.read_table(data / "nada/TCE.csv")
    first, second = (
        analysis.compare(
            ivmf.BayesianImputer(random_state=seed).fit(table),
            "Density",
            groups=("High", "Low"),
            level=0.95,
        )
        for seed in (0, 1)
    )
    assert_frame_equal(first, second, check_exact=True)
    # survreg's ratio is 14.7, and its symmetric interval 2.2 to 97. With two detects in one group
    # the likelihood is skewed, and its own interval lies higher.
    assert_allclose(first[["ratio", "ratio_lower", "ratio_upper"]].iloc[0], [14.7, 2.6, 145], 0.05)


def test_the_upper_limit_of_a_very_skewed_mean_holds():
    assert upper_limits(20, 2, 0.5, 20, log=True)["upper limit holds"] >= 0.9


def test_a_column_of_zeros_and_ones_makes_groups():
    logs, outcome = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 2
    table = table_of(logs + outcome[:, None], 0).assign(outcome=outcome * 1.0)
    model = ivmf.BayesianImputer(random_state=0).fit(table)
    found = analysis.compare(model, "outcome")
    assert (found.index.tolist(), found.attrs["groups"]) == (["y0", "y1"], (0, 1))
    assert (found["difference_upper"] < 0).all()
    assert analysis.summary(model, by="outcome").loc[(1, "y0"), "n"] == 20
    with pytest.raises(ValueError, match="makes no groups"):
        analysis.compare(model, "y0")


def test_the_self_check_scores_only_measured_cells(data):
    model = ivmf.BayesianImputer(random_state=0).fit(ivmf.read_table(data / "nada/Recon.csv"))
    measured = model.columns_.loc["AtraConc", "measured"]
    assert measured / 5 < analysis.validate(model).loc["AtraConc", "cells"] < 0.4 * measured


@pytest.mark.parametrize("log", [True, False])
def test_huge_values_keep_their_correlation(log):
    random = np.random.default_rng(0)
    values = 10 + random.normal(random.normal(size=(50, 1)), 0.3, (50, 2))
    model = ivmf.BayesianImputer(log=log, random_state=0).fit(pd.DataFrame(values * [1e160, 1]))
    assert analysis.correlation(model).estimate.iloc[0, 1] == pytest.approx(
        np.corrcoef(values.T)[0, 1], 0.01
    )
    line = analysis.summary(model).loc[0]
    assert 9e160 < line["mean_lower"] < line["mean_upper"] < 11e160
    assert 9e160 < line["median_lower"] < line["median_upper"] < 11e160

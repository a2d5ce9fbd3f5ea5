"""Quick, seeded runs of the simulations in benchmarks/calibration.py and benchmarks/power.py.

Each bound leaves room for about three standard errors of its simulation.
"""

import numpy as np
import pandas as pd
import pytest

from benchmarks import calibration, power

pytestmark = pytest.mark.filterwarnings("ignore:the limits of")


@pytest.mark.parametrize(
    ("sizes", "kind", "share"),
    [
        ((6, 6), "below", 0.3),
        ((5, 40), "above", 0.5),
        ((12, 12), "diluted", 0.4),
        ((12, 12), "ranged", 0.3),
    ],
)
def test_two_groups_are_tested_at_the_stated_level(sizes, kind, share):
    found = calibration.two_groups(sizes, kind, share, 20)
    assert 0.025 < found["false positives"] < 0.075
    assert 0.93 < found["coverage"] < 0.975
    assert found["power"] > 0.55


@pytest.mark.parametrize(("count", "size"), [(3, 10), (20, 4)])
def test_many_small_censored_groups_do_not_inflate_the_joint_test(count, size):
    assert 0.02 < calibration.many_groups(count, size, 0.5, 12)["false positives"] < 0.07


@pytest.mark.parametrize(("visits", "paired"), [([8] * 12, False), ([2] * 20, True)])
def test_repeated_samples_keep_the_level_and_the_t_tests_power(visits, paired):
    found = calibration.repeated(visits, paired, 0.5, 0.4, 30)
    assert found["false positives"] < 0.07
    assert found["power"] > 0.95 * found["t test's power"]


def test_few_subjects_of_unequal_sizes_make_no_false_discoveries():
    found = calibration.repeated([1, 2, 12, 3, 1, 8], False, 0.3, 0, 30)
    assert found["false positives"] < 0.06
    assert found["at 0.5%"] < 0.01


@pytest.mark.parametrize("habit", [{"shared": 0.4}, {"serial": 0.6}, {"slopes": 0.2}], ids=str)
def test_correlated_visits_make_no_trend(habit):
    found = calibration.campaigns(8, 0.3, 12, **habit)
    assert found["false positives"] < 0.09
    assert found["power"] > 0.6


def test_a_small_group_that_varies_more_is_not_found_to_differ():
    # The t test errs a quarter of the time.
    found = calibration.unequal_spreads((40, 5), 2, 0, 10, 15)
    assert found["false positives"] < 0.09
    assert found["power"] > 0.6


@pytest.mark.parametrize("shape", calibration.SHAPES)
def test_falling_limits_make_no_trend_whatever_the_shape_of_the_column(shape):
    found = calibration.falling_limits(480, shape, 12)
    assert found["false positives"] < 0.085
    assert found["power"] > 0.6


def test_measured_columns_lend_power_to_censored_ones_that_follow_them():
    found = calibration.correlated(60, 0.9, 5, 120)
    assert found["power"] > 1.1 * found["Gehan's power"]
    assert found["false positives"] < 0.1


@pytest.mark.parametrize(("n", "sigma", "visits"), [(20, 2, 1), (48, 1, 8)])
def test_the_upper_limit_of_a_skewed_mean_holds(n, sigma, visits):
    found = calibration.upper_limits(n, sigma, 0.5, 12, visits, log=True)
    assert min(found["upper limit holds"], found["lower limit holds"]) > 0.88
    assert found["median's holds"] > 0.8


def test_planted_differences_are_found_as_often_as_by_gehans_test(data):
    found = pd.DataFrame(power.planted(data, 15, log=True)).mean(numeric_only=True)
    assert found["power"] > 0.95 * found["Gehan's power"]
    assert found["false positives"] < 0.075


def test_spike_ins_are_found_as_well_as_by_the_best_peer(data):
    found = pd.DataFrame(power.spike_ins(data)).set_index("table")
    assert found["share"].mean() > 0.96
    assert found["area"].mean() > 0.79
    assert found.loc["degraaf_null", "false discoveries"] == 0


def test_gehans_test_without_censoring_is_wilcoxons():
    from scipy.stats import mannwhitneyu

    logs, second = np.random.default_rng(0).normal(size=(20, 3)), np.arange(20) % 2
    expected = mannwhitneyu(logs[::2], logs[1::2], method="asymptotic", use_continuity=False).pvalue
    np.testing.assert_allclose(calibration.gehan(logs, -np.inf, second), expected)

"""Agreement with other programs. references.R prints the figures of survreg, lmerTest and limma."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import ivmf
from benchmarks.calibration import names, table_of, with_others
from ivmf import analysis
from ivmf.analysis.regression.design import Design
from ivmf.analysis.regression.likelihood import Outcomes, Regression
from ivmf.analysis.regression.subjects import Subjects

RECON = "Area + Applic + PctCorn + SoilGp + Temp + Precip + Dyplant + Pctl"
SURVREG = {
    ("TCE", "TCEConc", "Density"): [(-3.059673, 1.1378165), (-1.656277, 0.5532989)],
    ("TCEReg", "TCEConc", "PopDensity + PctIndLU + Depth"): [
        (0.250903587, 0.074520357),
        (0.040645541, 0.052639039),
        (-0.004372612, 0.002332904),
    ],
    ("CuZn", "Cu", "Zone"): [(0.1162004, 0.176521)],
    ("CuZn", "Zn", "Zone"): [(0.2574646, 0.1612864)],
    ("Recon", "AtraConc", RECON): [
        (2.194192e-05, 1.983001e-05),
        (-2.751139e-02, 1.734222e-02),
        (5.905612e-02, 1.881162e-02),
        (2.354732e-01, 3.657988e-01),
        (6.254072e-01, 1.149613e-01),
        (-5.175729e-03, 1.385310e-02),
        (-1.862844e-02, 1.507216e-03),
        (4.166548e-02, 4.449920e-03),
    ],
}


def uniforms(count, state):
    """Park and Miller's generator, as in references.R."""
    return np.array([state := 16807 * state % 2147483647 for _ in range(count)]) / 2147483647


def test_without_censoring_it_is_least_squares():
    random, n = np.random.default_rng(0), 23
    group, x = np.arange(n) % 3, random.normal(2000, 5, n)
    y = random.normal(size=(n, 3)) + np.outer(group, [0, 1, 300])
    table = pd.DataFrame(y).assign(group=names(group), x=x)
    found = analysis.regress(table, "group + x", log=False, level=0.8)

    design = np.column_stack([np.ones(n), group == 1, group == 2, x])
    slopes, squares = np.linalg.lstsq(design, y)[:2]
    errors = np.sqrt(np.outer(np.sum(np.linalg.pinv(design) ** 2, axis=1), squares / (n - 4)))
    for k, term in enumerate(["group[T.c01]", "group[T.c02]", "x"], 1):
        t = stats.t(n - 4, slopes[k], errors[k])
        expected = [slopes[k], errors[k], *t.interval(0.8), 2 * np.minimum(t.cdf(0), t.sf(0))]
        assert_allclose(
            found.loc[term, ["estimate", "std_error", "lower", "upper", "p_value"]].T,
            expected,
            1e-3,
        )
    f = (np.linalg.lstsq(design[:, [0, 3]], y)[1] / squares - 1) * (n - 4) / 2
    assert_allclose(found.loc["group", "p_value"], stats.f.sf(f, 2, n - 4), 1e-3)
    assert found.loc["group", ["estimate", "lower", "ratio"]].isna().all(axis=None)
    assert_allclose(
        found.loc["x", "q_value"], stats.false_discovery_control(found.loc["x", "p_value"])
    )


def test_pairs_get_the_paired_t_test(kernel):
    random, patient, after = np.random.default_rng(0), np.arange(24) % 12, np.arange(24) // 12
    y = random.normal(np.outer(after, [0, 1, 40]) + random.normal(0, 3, (12, 3))[patient])
    found = analysis.regress(
        pd.DataFrame(y).assign(who=names(patient), after=after), "after", log=False
    )
    test = stats.ttest_rel(y[12:], y[:12])
    assert found.attrs["subject"] == "who"
    assert_allclose(found["p_value"], test.pvalue, 1e-2)
    assert_allclose(found[["lower", "upper"]].T, test.confidence_interval(0.9), atol=1e-3)


def test_technical_replicates_get_the_t_test_of_their_means():
    random, sample = np.random.default_rng(0), np.arange(24) // 3
    y = random.normal(random.normal(size=(8, 3))[sample], [0.3, 0.02, 0])  # The last are copies.
    table = pd.DataFrame(y, names(sample)).assign(treated=names(sample % 2))
    found, means = analysis.regress(table, "treated", log=False), y.reshape(8, 3, 3).mean(axis=1)
    assert found.attrs["subject"] == "row labels"
    assert_allclose(found["p_value"], stats.ttest_ind(means[::2], means[1::2]).pvalue, 1e-2)


def test_unequal_visits_agree_with_lmertest():
    well, z = (
        np.repeat(np.arange(1, 10), [2, 7, 3, 1, 9, 4, 6, 2, 5]),
        stats.norm.ppf(uniforms(87, 12345)),
    )
    y = z[39:78] + 1.2 * z[78:][well - 1] + well % 2 + 0.4 * z[:39]
    table = pd.DataFrame({"well": well, "site": well % 2, "dose": z[:39], "value": y})
    found = analysis.regress(table, "site + dose", subject="well", log=False)
    assert_allclose(found["estimate"], [0.8771928, 0.5125832], 1e-4)
    assert_allclose(found["std_error"], [0.7514238, 0.1284540], 0.02)
    assert_allclose(np.log(found["p_value"]), np.log([0.2768020975, 0.0003569995]), 0.03)


def test_many_columns_get_limmas_moderated_t():
    u, group = uniforms(3000, 54321).reshape(300, 10), np.arange(8) % 2
    level = 20 + 2 * stats.norm.ppf(u[:, :1])
    sigma = np.exp((20 - level) / 6) * np.sqrt(5 / stats.chi2.ppf(u[:, 1:2], 5))
    y = level + sigma * stats.norm.ppf(u[:, 2:]) + np.outer(np.arange(300) < 30, group)
    y[6::7, 0] = np.nan
    found = analysis.regress(pd.DataFrame(y.T).assign(group=group), "group", log=False)
    some = found.iloc[[0, 1, 6, 13, 29, 99, 202, 299]]
    t = [
        1.71790702,
        2.20736588,
        1.23788993,
        0.27166615,
        -0.39973326,
        1.1365941,
        -1.27260002,
        0.08571807,
    ]
    p = [0.1165764, 0.0518013, 0.2470889, 0.7920102, 0.6977609, 0.2822213, 0.235065, 0.9333831]
    assert found.attrs["prior_df"] == pytest.approx(3.996099, 1e-4)
    assert_allclose([some["estimate"] / some["std_error"], some["p_value"]], [t, p], 1e-4)


@pytest.mark.parametrize(("name", "column", "formula"), SURVREG)
def test_real_censored_data_agree_with_survreg(data, name, column, formula):
    table = ivmf.read_table(data / f"nada/{name}.csv")[[column, *formula.split(" + ")]]
    found = analysis.regress(table, formula).dropna(subset="estimate")
    estimates, errors = np.transpose(SURVREG[name, column, formula])
    assert_allclose(found["estimate"] / errors, estimates / errors, atol=1e-3)
    if name != "Recon":  # Its errors are uneven: see test_robust.py.
        assert_allclose(found["std_error"], errors, 0.03)


@pytest.mark.parametrize(("tau", "blur"), [(0, 0), (0, 0.7), (1, 0), (1, 0.7), (12, 0)])
def test_the_estimate_maximises_the_likelihood_as_scipy_integrates_it(tau, blur, kernel):
    """With cells of every kind. A strong prior fixes σ, and at the fitted τ only β is left."""
    random, subject, sigma = np.random.default_rng(1), np.arange(30) // 3, 0.5
    codes = np.arange(30) % 2
    y = random.normal(codes + tau * random.normal(size=10)[subject], sigma)
    floor, ceiling = np.quantile(y, [0.35, 0.9])
    lo, hi = (
        np.where(y < floor, -np.inf, y.clip(None, ceiling)),
        np.where(y > ceiling, np.inf, y.clip(floor)),
    )
    lo[::7], hi[::7] = lo[::7] - 0.4, hi[::7] + 0.3
    blank, design = np.isinf(lo) & (blur > 0), Design.of_groups("g", codes)
    outcomes = Outcomes(lo[None], hi[None], blank[None], *np.array([[blur], [1e8], [sigma]]))
    fit = Regression(
        outcomes, design.basis, Subjects.of("s", subject) if tau else None, design.hypotheses
    )
    fitted_tau = np.sqrt(max(fit.total[0] ** 2 - fit.sigma[0] ** 2, 0))
    u, spread = np.linspace(-7, 7, 4001)[:, None], np.hypot(sigma, blur * blank)

    def loss(means):
        cells = stats.norm(means[codes] + fitted_tau * u, spread)
        each = np.where(lo == hi, cells.pdf(hi), cells.cdf(hi) - cells.cdf(lo)).reshape(-1, 10, 3)
        return -np.log(integrate.simpson(stats.norm.pdf(u) * each.prod(axis=2), axis=0)).sum()

    found = fit.fitted[0, :2]
    assert_allclose(found, optimize.minimize(loss, found + 0.05).x, atol=2e-3)
    # Without τ, at each end of the interval the likelihood has fallen as far as a normal's does.
    effects = fit.effects(0.9)
    for end in (effects.lower[0, 0], effects.upper[0, 0]) if not tau else ():
        held = optimize.minimize(lambda x, end=end: loss(x + np.array([end, 0])), found[1:])
        assert 2 * (held.fun - loss(found)) == pytest.approx(stats.chi2.ppf(0.9, 1), 0.02)


def test_a_ceiling_mirrors_a_floor_and_a_narrow_range_is_its_midpoint():
    logs, others = (
        np.random.default_rng(0).normal(size=(30, 3)),
        {"group": names(np.arange(30) % 2)},
    )

    def effects(table):
        return analysis.regress(table, "group", log=True)[["estimate", "lower", "upper", "p_value"]]

    below, above = (
        effects(table_of(logs, 0.2, **others)),
        effects(table_of(-logs, ceiling=-0.2, **others)),
    )
    assert_allclose(below, above.iloc[:, [0, 2, 1, 3]] * [-1, -1, -1, 1], 1e-4)
    ranges = with_others(np.exp(logs - 0.002), np.exp(logs + 0.002), others)
    assert_allclose(effects(ranges), effects(table_of(logs, **others)), atol=1e-3)

"""Blanks that mean "too faint", in simulations whose curve is known, and in a real cohort."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import ivmf
from benchmarks.blanks import hide_along_curve, read_cohort
from ivmf import BayesianImputer, BayesianMF, analysis
from ivmf.cli import main
from ivmf.datasets import make_intensities
from tests.thread_ranks import on_ranks

short_run = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
both = pytest.mark.parametrize("kind", [BayesianImputer, BayesianMF])


def intensities(*shape, **settings):
    """Return the table, the true logs, and the rows' thresholds, of the detected features."""
    table, truth = make_intensities(*shape, random_state=0, **settings)
    table = table.drop(columns="group").dropna(axis=1, thresh=1)
    return table, np.log(truth[table.columns]).to_numpy(), np.array(truth.attrs["thresholds"])


def errors(completed, table, logs):
    return (np.log(np.asarray(completed, float)) - logs)[table.isna().to_numpy()]


def coverage(ends, table, logs):
    return np.mean((errors(ends[0], table, logs) <= 0) & (errors(ends[1], table, logs) >= 0))


@pytest.fixture(scope="module", params=[BayesianImputer, BayesianMF])
def fitted(request):
    table, logs, thresholds = intensities(60, 300)
    return request.param(random_state=0).fit(table[:40]), table, logs, thresholds


def test_the_curve_is_the_one_that_made_the_blanks(fitted):
    model, table, _, thresholds = fitted
    curve = model.detection_curve_
    assert curve.log and curve.thresholds.index.equals(table.index[:40])
    assert curve.slope == pytest.approx(2, rel=0.08) and curve.random_share < 0.005
    assert np.abs(np.log(curve.thresholds / thresholds[:40])).mean() < 0.1
    assert model.reasons_["blanks"].startswith("too faint")


def test_blanks_are_nearly_unbiased_and_their_intervals_hold(fitted):
    model, table, logs = fitted[0], fitted[1][:40], fitted[2][:40]
    found = errors(model.complete(), table, logs)
    at_random = errors(clone(model).set_params(blanks="random").fit(table).complete(), table, logs)
    # The least noise of a blank is more than these data have, so estimates are a little too low.
    assert -0.15 < found.mean() < 0.05 and at_random.mean() > 0.4
    assert np.abs(found).mean() < 0.7 * np.abs(at_random).mean()
    assert 0.89 < coverage(model.complete_interval(), table, logs) < 0.96
    assert_array_equal(model.complete().where(table.notna()), table)


def test_draws_agree_with_the_intervals(fitted):
    model, table = fitted[0], fitted[1][:40]
    lo, hi = model.complete_interval(0.5)
    draws, blank = np.array(model.sample(30)), table.isna().to_numpy()
    assert (draws < lo.to_numpy())[:, blank].mean() == pytest.approx(0.25, abs=0.04)
    assert (draws > hi.to_numpy())[:, blank].mean() == pytest.approx(0.25, abs=0.04)


def test_new_samples_get_their_own_thresholds(fitted):
    model, table, logs = fitted[0], fitted[1][40:], fitted[2][40:]
    assert abs(errors(model.transform(table), table, logs).mean()) < 0.1
    assert 0.88 < coverage(model.transform_interval(table), table, logs) < 0.96
    assert_allclose(model.transform(table[3:4]), model.transform(table)[3:4], rtol=1e-6)
    # A poor run misses brighter values, so its blanks are less faint than the usual ones.
    poor = table.mask(np.random.default_rng(0).normal(logs, 0.5) < 14.5)
    lost = poor.isna() & table.notna()
    assert (
        abs(errors(model.transform(poor), table.mask(lost).fillna(1).mask(lost), logs).mean())
        < 0.15
    )


def test_a_new_measurement_is_not_known_to_be_faint(fitted):
    model, table = fitted[0], fitted[1][:40]
    rows, cols = np.nonzero(table.isna().to_numpy())
    anew = model.predict(table.index[rows], table.columns[cols])
    assert np.mean(anew > model.complete().to_numpy()[rows, cols]) > 0.9


def test_a_saved_model_keeps_its_curve(fitted, tmp_path):
    model, table = fitted[:2]
    model.save(tmp_path / "whole.npz", data=True)
    model.save(tmp_path / "bare.npz")
    assert_array_equal(ivmf.load(tmp_path / "whole.npz").complete(), model.complete())
    bare = ivmf.load(tmp_path / "bare.npz")
    assert_array_equal(bare.transform(table[40:]), model.transform(table[40:]))
    assert bare.detection_curve_.thresholds.equals(model.detection_curve_.thresholds)


def test_validation_hides_faint_cells_and_finds_a_sound_model_sound():
    found = analysis.validate(BayesianImputer(random_state=0).fit(intensities(40, 150)[0]))
    checked = found[found["cells"] > 0]
    assert set(checked["check"]) == {"curve"} and len(checked) > 40
    pooled = checked[["bias", "coverage", "rmse", "substitution_rmse"]].mul(
        checked["cells"], axis=0
    )
    bias, held, error, substituted = pooled.sum() / checked["cells"].sum()
    assert abs(bias) < 0.1 and 0.85 < held < 0.96 and error < 0.85 * substituted


def test_blanks_of_both_kinds_are_told_apart():
    table, logs, _ = intensities(40, 300, random_share=0.1)
    model = BayesianImputer(random_state=0).fit(table)
    assert model.detection_curve_.random_share == pytest.approx(0.1, abs=0.015)
    assert model.detection_curve_.slope == pytest.approx(2, rel=0.12)
    assert abs(errors(model.complete(), table, logs).mean()) < 0.08


def test_a_hard_threshold_is_a_steep_curve():
    table, logs, thresholds = intensities(30, 200, slope=1e6)
    model = BayesianImputer(random_state=0).fit(table)
    assert model.detection_curve_.slope > 10
    assert abs(errors(model.complete(), table, logs).mean()) < 0.1
    assert np.mean(errors(model.complete(), table, np.log(thresholds)[:, None]) < 0) > 0.98


@short_run
def test_logs_that_the_user_took_give_the_same_answer():
    table, model = intensities()[0], BayesianImputer(max_iter=60, support=None, random_state=0)
    of_logs = clone(model).fit(np.log2(table) - 20)
    assert_allclose(2 ** (of_logs.complete() + 20), model.fit(table).complete(), rtol=1e-3)
    assert of_logs.detection_curve_.slope == pytest.approx(model.detection_curve_.slope * np.log(2))


def test_an_empty_row_and_another_quantity_stay_out_of_the_curve():
    table = np.log2(intensities(40, 200)[0])
    weight = np.random.default_rng(0).normal(75, 15, 40)
    table = table.assign(weight=np.where(np.arange(40) < 5, np.nan, weight))
    table.iloc[-1] = np.nan
    model = BayesianImputer(random_state=0).fit(table)
    curve, completed = model.detection_curve_, model.complete()
    assert curve.columns.equals(table.columns[:-1]) and np.isnan(curve.thresholds.iloc[-1])
    assert curve.slope == pytest.approx(2 * np.log(2), rel=0.15)
    assert completed["weight"][:5].between(50, 100).all()
    bright = table.columns[table.count() == 39]
    assert_allclose(completed.iloc[-1][bright], table[bright].mean(), atol=0.4)


@both
@pytest.mark.parametrize("scale", [np.exp, np.positive])
def test_a_feature_that_was_never_detected_is_faint(kind, scale):
    table, truth = (each.drop(columns="group") for each in make_intensities(8, 600, random_state=0))
    model, never = kind(random_state=0).fit(scale(np.log(table))), table.count() == 0
    lo, hi = (end.loc[:, never] for end in model.complete_interval())
    values = scale(np.log(truth.loc[:, never]))
    assert never.sum() > 20 and 0.85 < ((lo < values) & (values < hi)).to_numpy().mean() < 0.97
    assert (model.complete().loc[:, never] < values).to_numpy().mean() == pytest.approx(
        0.5, abs=0.15
    )


def at_random():
    truth = make_intensities(random_state=0)[1].drop(columns="group")
    return truth.mask(np.random.default_rng(0).random(truth.shape) < 0.15)


def mostly_at_random():
    return intensities(random_share=0.4)[0]


def in_unlike_units():
    table = intensities()[0]
    table.attrs["units"] = dict(zip(table.columns, ["mg/l", "µg/l"] * 100, strict=False))
    return table


def with_stated_limits():
    table = intensities()[0].to_numpy()
    limit = np.nanquantile(table, 0.1)
    return ivmf.IntervalArray(
        np.where(table > limit, table, -np.inf),
        np.where(np.isnan(table), np.inf, table.clip(limit)),
    )


def an_assay():
    """An assay, in which weak compounds were tested against somewhat fewer targets."""
    rng = np.random.default_rng(0)
    potency = rng.normal(6, 0.6, 300)
    values = rng.normal(potency, 0.7, (30, 300))
    return np.where(rng.random(values.shape) < 0.5 - 0.1 * (potency - 6), np.nan, values)


@short_run
@both
@pytest.mark.parametrize(
    "make", [at_random, mostly_at_random, in_unlike_units, with_stated_limits, an_assay]
)
def test_where_no_curve_belongs_the_default_changes_nothing(kind, make):
    model = kind(max_iter=12, random_state=0).fit(make())
    assert model.detection_curve_ is None
    assert model.reasons_["blanks"].startswith("missing at random")
    assert_array_equal(
        model.complete(), clone(model).set_params(blanks="random").fit(make()).complete()
    )


@short_run
def test_raw_intensities_that_are_denied_logs_share_no_scale():
    model = BayesianImputer(log=False, max_iter=12, outliers=False, random_state=0).fit(
        intensities()[0]
    )
    assert "share no scale" in model.reasons_["blanks"]


@short_run
@pytest.mark.parametrize("scale", [np.asarray, np.log2])
def test_zeros_that_stand_for_blanks_are_pointed_out(scale):
    table = np.nan_to_num(scale(intensities()[0].to_numpy()))
    with pytest.warns(UserWarning, match=r"are 0, mostly in faint columns.*missing=\[0\]"):
        BayesianImputer(max_iter=12, outliers=False, random_state=0).fit(table)


@short_run
def test_zeros_among_counts_are_not():
    rng = np.random.default_rng(0)
    BayesianImputer(max_iter=12, outliers=False).fit(
        rng.poisson(rng.lognormal(1, 1.5, 100), (30, 100))
    )


def test_another_word_for_blanks_is_refused():
    with pytest.raises(ValueError, match="blanks must be"):
        BayesianMF(blanks="faint").fit(np.eye(3))


@short_run
@both
def test_threads_and_checkpoints_change_no_bit(kind, tmp_path):
    table, model = intensities(30, 500)[0], kind(max_iter=24, n_jobs=1, random_state=0)
    expected = clone(model).fit(table).complete()
    model.set_params(n_jobs=2)
    for _ in range(3):
        with pytest.raises(ivmf.Interrupted), ivmf.checkpointing(tmp_path, time_limit=0):
            model.fit(table)
    with ivmf.checkpointing(tmp_path):
        assert_array_equal(model.fit(table).complete(), expected)


@short_run
@both
@pytest.mark.parametrize("shape", [(20, 150), (150, 40)])
def test_ranks_make_the_draws_of_one_process(kind, shape):
    table, model = np.log(intensities(*shape)[0].to_numpy()), kind(max_iter=24, random_state=0)
    models = on_ranks(3, lambda _: clone(model).fit(ivmf.mpi.shard(table)))
    model.fit(table)
    assert_allclose(np.vstack([each.complete() for each in models]), model.complete(), atol=1e-3)
    curves = models[1].detection_curve_, model.detection_curve_
    assert_allclose(curves[0].thresholds, curves[1].thresholds, atol=1e-5)


@short_run
def test_a_model_in_parts_is_saved_with_every_threshold(tmp_path):
    table, model = (
        np.log(intensities(90, 40)[0].to_numpy()),
        BayesianMF(max_iter=24, random_state=0),
    )

    def fit_and_save(group):
        group.parts = True
        clone(model).fit(ivmf.mpi.shard(table)).save(tmp_path / "model.npz", data=True)

    on_ranks(2, fit_and_save)
    assert_allclose(
        ivmf.load(tmp_path / "model.npz").complete(), model.fit(table).complete(), atol=1e-3
    )


def test_the_command_and_its_report_say_what_they_found(tmp_path, capsys):
    make_intensities(16, 40, random_state=1)[0].fillna(0).to_csv(tmp_path / "in.csv")
    command = ["complete", str(tmp_path / "in.csv"), "--missing", "0", "--seed", "0", "-o"]
    assert main([*command, str(tmp_path / "faint"), "--report"]) == 0
    assert "blanks: too faint to detect" in capsys.readouterr().out
    summary = json.loads((tmp_path / "faint/summary.json").read_text())
    assert summary["blanks"] == "faint"
    assert summary["detection_curve"]["slope"] == pytest.approx(2, rel=0.4)
    page = (tmp_path / "faint/report.html").read_text("utf-8")
    assert 'alt="The chance of a blank by value"' in page and "gaps as too faint" in page

    assert main([*command, str(tmp_path / "random"), "--blanks", "random"]) == 0
    assert "blanks: missing at random, as asked" in capsys.readouterr().out
    faint, plain = (
        pd.read_csv(tmp_path / each / "completed.csv").iloc[:, 2:] for each in ("faint", "random")
    )
    assert np.nanmean(np.log(faint / plain)) < -0.05


@both
@pytest.mark.filterwarnings("ignore:the rest of the table")
def test_a_plasma_cohort(kind, data):
    truth, seen, hidden = hide_along_curve(read_cohort(data, "plasma"), 0)
    model = kind(random_state=0).fit(seen)
    lo, hi = model.complete_interval()
    found = (model.complete() - truth)[hidden]
    assert np.abs(found).mean() < 1 and abs(found.mean()) < 0.4
    assert ((lo <= truth) & (truth <= hi))[hidden].mean() > 0.85


def test_intervals_reach_metabolites_that_a_whole_group_lacks(data):
    """Replicates agree closely there, and a lost value lies far under the threshold."""
    truth, seen, hidden = hide_along_curve(read_cohort(data, "blood"), 1)
    with pytest.warns(UserWarning, match="the rest of the table"):
        lo, hi = BayesianMF(random_state=0).fit(seen).complete_interval()
    assert ((lo <= truth) & (truth <= hi))[hidden].mean() > 0.77

"""BayesianImputer: calibration, covariates, new rows, and what it saves."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

import ivmf
from ivmf import BayesianImputer, BayesianMF, IntervalArray
from tests.convergence import cut_short, does_not_converge

NAN, INF = np.nan, np.inf
pytestmark = cut_short


def imputer(**settings):
    return BayesianImputer(**{"random_state": 0} | settings)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def from_the_model(n=400, m=6, seed=0):
    """Rows from three t distributions with related covariances."""
    rng = np.random.default_rng(seed)
    shared = stats.wishart(m + 4, np.eye(m) / (m + 4)).rvs(random_state=rng)
    parts = []
    for size in rng.multinomial(n, [0.5, 0.3, 0.2]):
        shape = stats.invwishart(3 * m, 3 * m * shared).rvs(random_state=rng)
        parts.append(stats.multivariate_t(rng.normal(0, 1.5, m), shape, 8, seed=rng).rvs(size))
    return rng.permutation(np.vstack(parts))


def hide(values, seed=0):
    """A view of the values through all four kinds of cell."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(["measured", "ranged", "missing"], values.shape, p=[0.7, 0.1, 0.2])
    limits = np.quantile(values, 0.2, axis=0)
    kind = np.where((values < limits) & (kind == "measured"), "bounded", kind)
    cases = [kind == name for name in ("ranged", "missing", "bounded")]
    lo = np.select(cases, [np.floor(values), -INF, -INF], values)
    hi = np.select(cases, [np.floor(values) + 1, INF, limits + 0 * values], values)
    return IntervalArray(lo, hi), kind


def with_gaps(values, share=0.2, seed=0):
    return np.where(np.random.default_rng(seed).random(values.shape) < share, NAN, values)


@pytest.fixture(scope="module")
def fitted():
    values = from_the_model()
    cells, kind = hide(values)
    return imputer().fit(cells), values, cells, kind


def test_data_from_the_model_are_calibrated():
    """The cells of one table share their errors, so several tables are pooled."""
    chances, inside, kinds = [], {0.5: [], 0.9: []}, []
    for seed in range(4):
        values = from_the_model(seed=seed)
        cells, kind = hide(values, seed)
        model, gaps = imputer(max_iter=100).fit(cells), np.nonzero(kind == "missing")
        chances.extend(model.predict_proba(*gaps, above=values[gaps]))
        kinds.append(kind)
        for level, found in inside.items():
            lo, hi = model.complete_interval(level)
            found.append((lo <= values) & (values <= hi))
    assert stats.kstest(chances, "uniform").statistic < 0.03
    for level, found in inside.items():
        for name in ("ranged", "missing", "bounded"):
            share = np.array(found)[np.array(kinds) == name].mean()
            # Beyond a limit, the prior on the tail allows for more than these data hold.
            assert -0.04 < share - level < (0.07 if name == "bounded" else 0.04), (level, name)


def test_gaps_of_normal_rows_have_the_closed_form_distribution(kernel):
    covariance = 0.7 ** np.abs(np.subtract.outer(range(5), range(5)))
    X = np.random.default_rng(0).multivariate_normal(np.zeros(5), covariance, 2500)
    row, known, gaps = np.array([1, NAN, NAN, -1, 0.5]), [0, 3, 4], [1, 2]
    slopes = np.linalg.solve(covariance[np.ix_(known, known)], covariance[np.ix_(known, gaps)]).T
    left = covariance[np.ix_(gaps, gaps)] - slopes @ covariance[np.ix_(known, gaps)]
    model = imputer().fit(np.vstack([X, np.tile(row, (100, 1))[:1]]))
    np.testing.assert_allclose(model.complete()[-1, gaps], slopes @ row[known], atol=0.12)
    lo, hi = model.transform_interval([row], 0.6827)
    np.testing.assert_allclose((hi - lo)[0, gaps] / 2, np.sqrt(np.diag(left)), rtol=0.12)


@pytest.mark.parametrize(("n", "m"), [(300, 4), (24, 20)])
def test_draws_are_joint_in_a_row_and_independent_between_rows(n, m):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 1)) + 0.1 * rng.normal(size=(n, m))
    X[:2] = NAN
    draws = imputer(max_iter=100).fit(X).sample(150)
    correlations = np.corrcoef([draws[:, 0, 0], draws[:, 0, 1], draws[:, 1, 0]])
    assert correlations[0, 1] > 0.9
    assert abs(correlations[0, 2]) < 0.25


def test_samples_honour_the_cells_and_agree_with_the_intervals(fitted):
    model, _, cells, kind = fitted
    draws, (lo, hi) = model.sample(40), model.complete_interval(0.8)
    assert cells.contains(draws).all()
    np.testing.assert_array_equal(draws, model.sample(40))
    for name in ("ranged", "bounded", "missing"):
        share = ((lo < draws) & (draws < hi))[:, kind == name].mean()
        assert share == pytest.approx(0.8, abs=0.025)


def test_groups_of_rows_beat_the_factor_model(fitted):
    model, values, cells, kind = fitted
    rival = BayesianMF(max_iter=600, random_state=0).fit(cells)
    errors = [rms((each.complete() - values)[kind == "missing"]) for each in (model, rival)]
    assert errors[0] < 0.95 * errors[1]


def test_a_prediction_leaves_out_the_cell_itself(fitted):
    model, values, cells, kind = fitted
    rows = np.flatnonzero(kind[:, 2] == "measured")
    lo, hi = cells.lo[rows], cells.hi[rows]
    lo[:, 2], hi[:, 2] = -INF, INF
    np.testing.assert_allclose(model.predict(rows, 2), model.transform(IntervalArray(lo, hi))[:, 2])
    ends = model.predict_interval(rows, 2)
    inside = (ends.lo <= values[rows, 2]) & (values[rows, 2] <= ends.hi)
    assert inside.mean() == pytest.approx(0.9, abs=0.07)


def test_a_row_has_one_answer_wherever_it_stands(fitted):
    model, _, cells, _ = fitted
    np.testing.assert_array_equal(model.transform(cells[::-7]), model.complete()[::-7])
    np.testing.assert_array_equal(model.transform_interval(cells), model.complete_interval())


@pytest.mark.parametrize(("n", "m", "weight"), [(300, 8, 1), (40, 10, 0.75), (20, 30, 0)])
def test_the_mixture_gives_way_where_rows_are_few_and_threads_change_nothing(n, m, weight):
    X = with_gaps(from_the_model(n, m), 0.03)
    models = [imputer(max_iter=40, n_jobs=jobs).fit(X) for jobs in (1, 2)]
    assert models[0].mixture_weight_ == weight
    np.testing.assert_array_equal(*(model.complete() for model in models))
    np.testing.assert_array_equal(*(model.sample(2) for model in models))


def test_a_wide_table_never_takes_columns_times_columns():
    rng = np.random.default_rng(0)
    X = with_gaps(rng.normal(size=(12, 2)) @ rng.normal(size=(2, 4000)), 0.05)
    tracemalloc.start()
    imputer(max_iter=6).fit(X).complete()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2 * 8 / 4


@pytest.mark.parametrize("n", [30, 300])
def test_a_noiseless_table_is_recovered_with_narrow_intervals(n):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n, 2)) @ rng.normal(size=(2, 10))
    ceiling = np.quantile(values, 0.85)
    clipped, over = np.minimum(values, ceiling), values > ceiling
    fits = [imputer(ceiling=ceiling, random_state=seed).fit(clipped) for seed in range(8)]
    assert np.median([np.abs(fit.complete() - values)[over] for fit in fits]) < 0.02
    assert np.median([np.ptp(fit.complete_interval(), axis=0)[over] for fit in fits]) < 0.2


def test_a_few_exact_rows_beside_a_range_that_says_little_give_the_exact_answer():
    lo, hi = np.outer(range(1, 7), [1.0, 2, 3]), np.outer(range(1, 7), [1.0, 2, 3])
    lo[0, 2], hi[0, 2], lo[5, 2], hi[5, 2] = 0, 1e5, -INF, INF
    assert imputer().fit(IntervalArray(lo, hi)).complete()[5, 2] == pytest.approx(18, rel=0.01)


def test_a_long_table_that_starts_on_a_sample_is_calibrated_and_resumes_exactly(tmp_path):
    values = from_the_model(2500, 3)
    cells, kind = hide(values)
    model = imputer(n_chains=2).fit(cells)
    inside = IntervalArray(*model.complete_interval()).contains(values)
    assert inside[kind == "missing"].mean() == pytest.approx(0.9, abs=0.025)
    with pytest.raises(ivmf.Interrupted), ivmf.checkpointing(tmp_path, time_limit=0):
        imputer(n_chains=2).fit(cells)
    with ivmf.checkpointing(tmp_path):
        resumed = imputer(n_chains=2).fit(cells)
    np.testing.assert_array_equal(resumed.complete(), model.complete())


@does_not_converge  # Such columns mix slowly.
def test_columns_that_repeat_each_other_and_share_a_limit_are_not_held_still():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, 1)) + 0.02 * rng.normal(size=(400, 2))
    lo, hi = imputer(floor=-0.5).fit(np.maximum(values, -0.5)).complete_interval()
    assert ((lo <= values) & (values <= hi))[values < -0.5].mean() > 0.82


def test_a_short_run_warns_and_says_what_to_change(fitted):
    assert fitted[0].converged_
    with pytest.warns(ConvergenceWarning, match="R-hat is .* raise max_iter to 300"):
        assert not imputer(max_iter=10).fit(fitted[2]).converged_


@pytest.mark.filterwarnings("ignore:nothing shows the units")
@pytest.mark.parametrize("n", [40, 300])
def test_columns_that_nothing_pins_down_do_not_count_against_convergence(n):
    hi = with_gaps(np.exp(from_the_model(n, 8) / 2), 0.05)
    lo = hi.copy()
    lo[:, 0], hi[:, 0], lo[:, 1], hi[:, 1] = NAN, NAN, -INF, 100
    assert imputer().fit(IntervalArray(lo, hi)).converged_


def two_groups(n, m, seed=0):
    """One column differs by 1.5 between the groups, and 60% of it is under a limit."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(0.5 * rng.normal(size=(n, 1)) + rng.normal(size=(n, m))).add_prefix("c")
    frame["group"] = np.tile(["treated", "control"], n // 2)
    frame["c0"] += 1.5 * (frame["group"] == "treated")
    return frame, frame["c0"].quantile(0.6)


def difference(frame):
    return frame["c0"][::2].mean() - frame["c0"][1::2].mean()


@pytest.mark.parametrize(("n", "m", "tolerance"), [(600, 4, 0.15), (40, 36, 0.35)])
def test_a_difference_between_groups_survives_censoring(n, m, tolerance):
    errors = {"auto": [], None: []}
    for seed in range(3):
        truth, limit = two_groups(n, m, seed)
        seen = truth.assign(c0=truth["c0"].clip(limit))
        for covariates, found in errors.items():
            model = imputer(
                floor={"c0": limit}, support=None, log=False, covariates=covariates, max_iter=100
            ).fit(seen)
            found.append(difference(model.complete()) - difference(truth))
    assert abs(np.mean(errors["auto"])) < tolerance < -np.mean(errors[None])


def test_covariates_of_each_kind_inform_and_pass_through_with_their_gaps():
    rng = np.random.default_rng(0)
    depth, day, soil = rng.uniform(0, 90, 300), rng.integers(0, 900, 300), rng.integers(0, 3, 300)
    values = np.column_stack([depth / 10, day / 100, 4.0 * soil]) + rng.normal(0, 0.3, (300, 3)) - 5
    frame = pd.DataFrame(with_gaps(values), columns=["Cu", "Zn", "Pb"])
    known = {
        "depth": depth,
        "date": pd.to_datetime(day, unit="D"),
        "soil": np.array([*"abc"])[soil],
    }
    for name, column in known.items():
        frame[name] = pd.Series(column).mask(rng.random(300) < 0.03)
    with pytest.warns(UserWarning, match=r"values stay \(12 in 'depth', 9 in 'date', 5 in 'soil'"):
        model = imputer(covariates=list(known)).fit(frame)
    filled, whole = model.complete(), frame[list(known)].notna().all(axis=1)
    pd.testing.assert_frame_equal(filled[list(known)], frame[list(known)])
    errors = (filled.iloc[:, :3] - values)[whole][frame.isna()]
    assert (np.sqrt((errors**2).mean()) < 0.45).all()
    with pytest.warns(UserWarning, match="classes that the fit had not"):
        new = model.transform(frame[whole][:3].assign(soil="never seen"))
    assert new.iloc[:, :3].notna().all(axis=None)
    with pytest.raises(ValueError, match="'depth' held numbers"):
        model.transform(frame[whole].assign(depth="deep"))


def test_a_gap_in_a_column_named_like_a_covariate_is_said_and_can_be_filled():
    frame = pd.DataFrame(with_gaps(from_the_model(60, 3)), columns=["Cu", "Zn", "Depth"])
    with pytest.warns(UserWarning, match=r"missing values stay \(\d+ in 'Depth'\).*measurements="):
        assert imputer(max_iter=20).fit(frame).complete()["Depth"].hasnans
    filled = imputer(max_iter=20, measurements=list(frame)).fit(frame).complete()
    assert filled.notna().all(axis=None)


def test_r_hat_is_a_percentile_with_the_largest_beside_it(fitted):
    model = fitted[0]
    assert model.r_hat_percentile_ == 67
    assert 1 < model.r_hat_ < model.max_r_hat_


def test_covariates_that_cannot_be_used_are_refused():
    frame = pd.DataFrame(from_the_model(), columns=[*"abcdef"])
    with pytest.raises(ValueError, match="covariates names 'site'"):
        imputer(covariates=["site"]).fit(frame)
    with pytest.raises(ValueError, match="limit is 300: leave out 'id'"):
        imputer(covariates=["id"]).fit(frame.assign(id=[f"s{i}" for i in range(400)]))


@pytest.mark.parametrize("n", [16, 200])
def test_a_saved_model_holds_nothing_of_a_row_unless_asked(n, tmp_path):
    frame = with_gaps(from_the_model(n, 5))
    frame = pd.DataFrame(frame, columns=[*"abcde"]).assign(site=["north", "south"] * (n // 2))
    model = imputer(max_iter=40).fit(frame)
    for data in (False, True):
        model.save(tmp_path / f"{data}.npz", data=data)
    bare, whole = (ivmf.load(tmp_path / f"{data}.npz") for data in (False, True))
    with np.load(tmp_path / "False.npz") as file:
        shapes = [file[name].shape for name in file if name != "header.json"]
    assert not {n, n + 1} & {shape[0] for shape in shapes if len(shape) == 2}
    pd.testing.assert_frame_equal(bare.transform(frame), model.complete())
    pd.testing.assert_frame_equal(whole.sample(1)[0], model.sample(1)[0])
    with pytest.raises(ValueError, match=r"transform.*data=True"):
        bare.predict([0], ["a"])


def test_completing_a_mostly_empty_table_leaves_out_no_measured_cell(monkeypatch):
    """That would cost a copy of its row for each."""
    rng = np.random.default_rng(0)
    X = np.where(rng.random((40, 8)) < 0.6, NAN, rng.lognormal(size=(40, 8)))
    model = imputer(log=True, max_iter=20).fit(X)
    monkeypatch.delattr(type(model._fit.model), "_left_out")
    assert np.isfinite(model.complete()).all()

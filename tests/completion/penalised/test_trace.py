"""Tr-CMC, DTr-CMC and exact trace-norm minimisation, against cvxpy and closed forms."""

import tracemalloc
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

import ivmf
from ivmf import CMC, IntervalArray, Observations
from ivmf._runtime import communicator

pytestmark = pytest.mark.filterwarnings("ignore:.*nearly all censored")

PENALTIES = ["trace", "double_trace", "exact"]
SLIDES = np.array(
    [[4, 7, 4, 7, 4], [0, 3, 6, 15, 12], [4, 6, 2, 2, 0], [2, 6, 7, 16, 12], [8, 13, 6, 9, 4.0]]
)


def problem(n=12, m=15, *, noise=0.0, observed=0.7, seed=0):
    """Return a matrix of rank 2 around 3, and its cells with gaps and a ceiling at 4."""
    rng = np.random.default_rng(seed)
    truth = 3 + np.outer(rng.normal(size=n), rng.normal(size=m))
    X = np.minimum(truth + noise * rng.normal(size=(n, m)), 4)
    return truth, np.where(rng.random((n, m)) < observed, X, np.nan)


def mixed_cells(seed, **shape):
    """Return measured, ranged, floored, clipped and missing cells."""
    _, X = problem(seed=seed, **shape)
    radii = 0.3 * (np.random.default_rng(seed).random(X.shape) < 0.2)
    return IntervalArray(X - radii, X + radii).censor(floor=2, ceiling=4)


def estimate(model):
    return model.row_factors_ @ model.components_


def objective(X, cells, alpha):
    return np.square(np.clip(X, cells.lo, cells.hi) - X).sum() / 2 + alpha * np.linalg.norm(
        X, "nuc"
    )


def convex_optimum(cells, alpha):
    """Return the least objective or, if `alpha` is None, the least trace norm inside the cells."""
    X = cp.Variable(cells.shape)
    inside = X if alpha is None else cp.Variable(cells.shape)
    lower, upper = np.isfinite(cells.lo), np.isfinite(cells.hi)
    bounds = [inside[lower] >= cells.lo[lower], inside[upper] <= cells.hi[upper]]
    goal = (
        cp.normNuc(X) if alpha is None else cp.sum_squares(X - inside) / 2 + alpha * cp.normNuc(X)
    )
    return cp.Problem(cp.Minimize(goal), bounds).solve("SCS", eps=1e-7)


CASES = [
    IntervalArray(SLIDES).censor(ceiling=10),
    mixed_cells(0),
    mixed_cells(1, n=16, m=9, noise=0.3),
    mixed_cells(2, n=20, m=24, noise=0.1, observed=0.3),
]


@pytest.mark.parametrize("cells", CASES)
@pytest.mark.parametrize("alpha", [0.02, 1.0])
def test_tr_cmc_reaches_the_convex_optimum(cells, alpha):
    model = CMC(penalty="trace", alpha=alpha, random_state=0).fit(cells)
    reached = objective(estimate(model), cells, alpha)
    assert reached == pytest.approx(convex_optimum(cells, alpha), rel=1e-4)
    assert model.loss_history_[-1] == pytest.approx(reached)


@pytest.mark.parametrize("cells", CASES)
def test_exact_reaches_the_least_trace_norm_inside_the_cells(cells):
    model = CMC(penalty="exact").fit(cells)
    least = convex_optimum(cells, None)
    assert model.loss_history_[-1] == pytest.approx(least, rel=1e-4)
    assert np.linalg.norm(model.complete(), "nuc") == pytest.approx(least, rel=1e-4)
    assert estimate(model) == pytest.approx(model.complete(), abs=1e-3)


@pytest.mark.parametrize("cells", CASES[:3])
def test_dtr_cmc_reaches_the_convex_optimum_when_nothing_meets_its_limit(cells):
    model = CMC(penalty="double_trace", alpha=0.3, alpha_clip=0.7, ceiling=1e6)
    finite = IntervalArray(
        cells.lo, np.where(np.isfinite(cells.lo), np.minimum(cells.hi, 99), np.inf)
    )
    reached = objective(estimate(model.fit(finite)), finite, 1.0)
    assert reached == pytest.approx(convex_optimum(finite, 1.0), rel=2e-4)


@pytest.mark.parametrize("limits", [{"ceiling": 4}, {"floor": 2.5, "ceiling": np.full(15, 3.5)}])
def test_dtr_cmc_keeps_its_best_iterate_which_beats_tr_cmc_on_its_objective(limits):
    _, X = problem(20, 15, noise=0.2, seed=1)
    cells = IntervalArray(X).censor(**limits)

    def double_objective(model):
        clipped = np.clip(estimate(model), limits.get("floor"), limits["ceiling"])
        return objective(estimate(model), cells, 0.1) + 0.6 * np.linalg.norm(clipped, "nuc")

    model = CMC(penalty="double_trace", alpha=0.1, alpha_clip=0.6, **limits).fit(X)
    assert model.loss_history_[-1] == pytest.approx(double_objective(model))
    assert np.all(np.diff(model.loss_history_[-20:]) <= 0)
    for alpha in (0.1, 0.4, 0.7):
        single = CMC(penalty="trace", alpha=alpha, random_state=0).fit(cells)
        assert double_objective(model) < double_objective(single)


@pytest.mark.parametrize("sign", [1, -1])
def test_dtr_cmc_takes_the_subgradient_steps_of_the_slides(sign):
    _, X = problem(noise=0.2)
    model = CMC(penalty="double_trace", alpha=0.2, alpha_clip=0.1, max_iter=5, tol=0)
    model.set_params(**{"ceiling" if sign > 0 else "floor": sign * 4}).fit(sign * X)
    Z = np.full(X.shape, 4 + model._fit.transform.typical_spread)
    for _ in range(5):
        u, s, vt = np.linalg.svd(np.minimum(Z, 4), full_matrices=False)
        subgradient = (u * (s > 1e-6)) @ vt * (Z < 4)
        gradient = np.nan_to_num(np.where(X < 4, Z - X, np.minimum(Z - X, 0)))
        u, s, vt = np.linalg.svd(Z - gradient - 0.1 * subgradient, full_matrices=False)
        Z = u * np.maximum(s - 0.2, 0) @ vt
    assert sign * estimate(model) == pytest.approx(Z, abs=1e-6)


def test_the_least_trace_norms_of_the_two_small_examples():
    gap = [[1, 2], [2, 4], [3, np.nan]]
    # So small a weight leaves the objective nearly flat: 830 to 1,410 steps, as rounding falls.
    near = CMC(penalty="trace", alpha=1e-4, tol=1e-8, max_iter=5000, random_state=0)
    for model in (CMC(penalty="exact", tol=1e-8), near):
        assert model.fit(gap).predict(2, 1) == pytest.approx(np.sqrt(5), abs=1e-3)
    slides = CMC(penalty="exact", ceiling=10).fit(SLIDES)
    assert slides.loss_history_[-1] == pytest.approx(43.48, abs=0.005)


@settings(max_examples=25)
@given(st.integers(1, 30), st.integers(1, 30), st.floats(0.1, 12), st.integers(0, 99))
def test_with_every_cell_measured_tr_cmc_soft_thresholds_the_svd(n, m, alpha, seed):
    X = np.random.default_rng(seed).normal(size=(n, m))
    u, s, vt = np.linalg.svd(X, full_matrices=False)
    model = CMC(penalty="trace", alpha=alpha, tol=1e-8, random_state=0).fit(X)
    assert estimate(model) == pytest.approx(u * np.maximum(s - alpha, 0) @ vt, abs=1e-2)


def test_a_repeated_cell_counts_each_time():
    X = np.random.default_rng(0).normal(size=(6, 5))
    rows, cols = np.tile(np.indices(X.shape).reshape(2, -1), 4)
    repeated = Observations.from_positions(rows, cols, X[rows, cols], duplicates="keep")
    four, one = (CMC(penalty="trace", alpha=a).fit(data) for a, data in ((4, repeated), (1, X)))
    assert estimate(four) == pytest.approx(estimate(one), abs=1e-2)
    with pytest.raises(ValueError, match="takes each cell once"):
        CMC(penalty="exact").fit(repeated)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_defaults_recover_a_noiseless_matrix_in_any_units(penalty):
    rng = np.random.default_rng(0)
    truth = rng.uniform(1, 2, (30, 1)) * rng.uniform(1, 2, 36)
    X = np.where(rng.random(truth.shape) < 0.7, np.minimum(truth, 3.2), np.nan)
    model = CMC(penalty=penalty, ceiling=3.2, random_state=0).fit(X)
    # The second norm favours a clipped matrix of low rank, which the true one is not.
    assert model.complete() == pytest.approx(truth, abs=0.4 if penalty == "double_trace" else 0.01)
    assert not model.biases_
    scaled = CMC(penalty=penalty, ceiling=3.2e-9, random_state=0).fit(X * 1e-9)
    assert scaled.complete() * 1e9 == pytest.approx(model.complete(), abs=1e-3)


@pytest.mark.parametrize("penalty", PENALTIES[:2])
def test_the_automatic_weight_removes_noise(penalty):
    truth, X = problem(40, 40, noise=0.5)
    auto, weak = (
        CMC(penalty=penalty, alpha=alpha, ceiling=4, random_state=0).fit(X)
        for alpha in ("auto", 0.05)
    )
    assert np.linalg.norm(estimate(auto) - truth) < 0.9 * np.linalg.norm(estimate(weak) - truth)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_the_baselines_take_bounds_as_measured_or_drop_them(penalty):
    _, X = problem()
    # Limits that no cell reaches, so that all three fits clip their estimates alike.
    options = {"penalty": penalty, "alpha": 0.5, "floor": -99, "random_state": 0}
    cells = IntervalArray(X).censor(ceiling=4)
    for clipped, same in (("as_exact", X), ("ignore", np.where(X < 4, X, np.nan))):
        baseline, plain = CMC(clipped=clipped, **options).fit(cells), CMC(**options).fit(same)
        assert estimate(baseline) == pytest.approx(estimate(plain), abs=0.02)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_fitted_row_folds_in_to_its_own_estimates(penalty):
    _, X = problem(20, 24, observed=0.8)
    X[X == 4] = np.nan
    model = CMC(penalty=penalty, alpha=0.5, ceiling=99, tol=1e-7, random_state=0).fit(X)
    assert model.transform(X) == pytest.approx(model.complete(), abs=5e-3)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_solution_of_rank_zero_predicts_and_folds_in(penalty):
    X = problem()[1] * (penalty != "exact")
    model = CMC(penalty=penalty, alpha=1e4, ceiling=9).fit(X)
    assert model.n_components_ == 0
    assert model.components_.shape == (0, 15)
    assert np.array_equal(model.complete(), np.nan_to_num(X))
    assert np.array_equal(model.transform(X), np.nan_to_num(X))


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(
    "X", [[[3]], [[1, np.nan, 2]], [[1, np.nan], [2, np.nan]], np.ones((3, 3))]
)
def test_degenerate_matrices_come_out_finite(penalty, X):
    assert np.isfinite(CMC(penalty=penalty, ceiling=9, random_state=0).fit(X).complete()).all()


@pytest.mark.parametrize(("penalty", "alpha"), [("trace", 0.1), ("double_trace", 0.05)])
def test_a_cap_on_the_rank_gives_the_optimum_of_the_factor_model(penalty, alpha):
    _, X = problem(20, 24, noise=0.5)
    capped, free = (
        CMC(k, penalty=penalty, alpha=alpha, ceiling=99, random_state=0).fit(X) for k in (2, None)
    )
    assert capped.n_components_ == 2 < free.n_components_
    factored = CMC(2, alpha=0.1, biases=False, tol=1e-9, random_state=0).fit(X)
    assert capped.loss_history_[-1] == pytest.approx(factored.loss_history_[-1], rel=1e-3)


def test_dtr_cmc_takes_limits_by_label_and_on_the_log_scale():
    X = np.exp(problem()[1])
    frame = pd.DataFrame(X).add_prefix("c")
    options = {"penalty": "double_trace", "alpha": 0.2, "log": True}
    by_label = CMC(ceiling={"c3": 20, "c5": 15}, floor=0, **options).fit(frame)
    limits = np.full(15, np.nan)
    limits[[3, 5]] = 20, 15
    by_position = CMC(ceiling=limits, **options).fit(X)
    assert by_label.complete().to_numpy() == pytest.approx(by_position.complete())


@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_fit_that_is_stopped_and_resumed_is_identical(penalty, tmp_path):
    _, X = problem(14, 30, noise=0.3)
    model = CMC(penalty=penalty, ceiling=4, max_iter=12, tol=0, random_state=0)
    expected, losses = estimate(model.fit(X)), model.loss_history_
    for stops in range(99):  # noqa: B007
        try:
            with ivmf.checkpointing(tmp_path, time_limit=0):
                model.fit(X)
            break
        except ivmf.Interrupted:
            continue
    assert 10 < stops < 98
    assert np.array_equal(estimate(model), expected)
    assert np.array_equal(model.loss_history_, losses)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_too_few_steps_are_reported(penalty):
    with pytest.warns(ConvergenceWarning, match="max_iter=4"):
        assert not CMC(penalty=penalty, alpha=0.1, ceiling=4, max_iter=4).fit(CASES[1]).converged_


def sparse_cells(side, count):
    rng = np.random.default_rng(0)
    rows, cols = rng.integers(side, size=(2, count))
    values = rng.normal(size=count)
    return Observations.from_positions(rows, cols, values, shape=(side, side), duplicates="last")


def test_tr_cmc_never_forms_the_dense_matrix():
    cells = sparse_cells(20_000, 50_000)
    tracemalloc.start()
    CMC(4, penalty="trace", alpha=2, max_iter=5, tol=0).fit(cells)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20_000**2 / 8


@pytest.mark.parametrize("penalty", PENALTIES[1:])
def test_the_dense_solvers_refuse_a_large_matrix(penalty):
    with pytest.raises(ValueError, match="2,001 x 2,001 is more than its limit of 4,000,000 cells"):
        CMC(penalty=penalty, ceiling=9).fit(sparse_cells(2001, 100))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": "trace", "biases": True}, "has no biases"),
        ({"penalty": "exact", "solver": "sgd"}, "own solver"),
        ({"penalty": "trace", "alpha": 0}, "its limit there is penalty='exact'"),
        ({"penalty": "double_trace"}, "pass floor or ceiling"),
        ({"penalty": "double_trace", "ceiling": 3, "alpha_clip": -1}, "alpha_clip must be"),
        ({"penalty": "double_trace", "ceiling": [3, 3, 3]}, "cannot go by observation"),
    ],
)
def test_settings_that_cannot_work_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        CMC(**options).fit([[1, 2], [2, np.nan]])


@pytest.mark.parametrize("penalty", PENALTIES)
def test_several_ranks_are_refused(penalty, monkeypatch):
    monkeypatch.setattr(communicator, "current", lambda: SimpleNamespace(size=2, rank=0))
    with pytest.raises(ValueError, match="runs in one process"):
        CMC(penalty=penalty, ceiling=4).fit(SLIDES)

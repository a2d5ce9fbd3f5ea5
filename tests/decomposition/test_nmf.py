import contextlib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import ivmf
from ivmf import IntervalArray, IntervalNMF
from ivmf._runtime import communicator
from ivmf.datasets import make_uniform
from ivmf.decomposition.nmf_solvers import SOLVERS

X = make_uniform(20, 12, random_state=0)
BOTH_ENDS = np.hstack([X.lo, X.hi])
each_solver = pytest.mark.parametrize("solver", ["hals", "mu"])


def fit(X, rank=3, **options):
    return IntervalNMF(rank, **({"random_state": 0} | options)).fit(X)


def parts(model):
    return np.hstack([model.components_lo_, model.components_hi_])


@parametrize_with_checks([IntervalNMF()])
def test_follows_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_recovers_planted_parts_of_both_ends():
    rng = np.random.default_rng(0)
    U, V = rng.random((40, 3)), rng.random((3, 9))
    U[:3], V[:, :3] = np.eye(3), np.eye(3)  # pure rows and columns make the answer unique
    planted = IntervalArray(U @ V, U @ (V * (1 + rng.random(V.shape))))
    model = fit(planted)
    order = model.components_lo_[:, :3].argmax(axis=0)
    found = model.components_lo_[order]
    assert_allclose(found / np.diag(found)[:, None], V, atol=1e-4)
    assert model.score(planted) > 0.9999


@pytest.mark.parametrize(("cells", "matrix"), [(X, BOTH_ENDS), (X.lo, X.lo)])
def test_reaches_the_loss_of_scikit_learns_nmf(cells, matrix):
    peer = NMF(3, tol=1e-8, max_iter=5000, random_state=0).fit(matrix)
    expected = peer.reconstruction_err_**2 / np.sum(matrix**2)
    assert fit(cells).loss_history_[-1] == pytest.approx(expected, rel=2e-3)


def test_the_default_solver_beats_the_papers_in_fewer_steps():
    default, paper = fit(X), fit(X, solver="mu")
    assert default.loss_history_[-1] <= paper.loss_history_[-1]
    assert default.n_iter_ < paper.n_iter_ / 3


def test_the_multiplicative_step_is_the_papers():
    rng = np.random.default_rng(0)
    U, Vt = rng.random((20, 3)), rng.random((3, 12))
    assert_allclose(SOLVERS["mu"](Vt, U.T @ U, U.T @ X.lo), Vt * (U.T @ X.lo) / (U.T @ U @ Vt))


@each_solver
def test_the_history_falls_to_the_loss_of_the_returned_factors(solver):
    model = fit(X, solver=solver)
    loss = np.sum((BOTH_ENDS - model.transform(X) @ parts(model)) ** 2) / np.sum(BOTH_ENDS**2)
    assert len(model.loss_history_) == model.n_iter_
    assert (np.diff(model.loss_history_) <= 0).all()
    assert model.loss_history_[-1] == pytest.approx(loss, rel=1e-3)


def test_new_rows_get_their_best_non_negative_weights():
    model, new = fit(X, 5), make_uniform(6, 12, zero_share=0.7, random_state=1)
    rows = np.hstack([new.lo, new.hi])
    expected = [lsq_linear(parts(model).T, row, (0, np.inf), method="bvls").x for row in rows]
    assert_allclose(model.transform(new), expected, atol=1e-10)


def test_fit_transform_is_fit_then_transform():
    assert_array_equal(IntervalNMF(3, random_state=0).fit_transform(X), fit(X).transform(X))


@each_solver
@pytest.mark.parametrize("unit", [1e-300, 1e-20, 1000, 1e300])
def test_units_scale_the_weights_and_leave_the_parts(solver, unit):
    model, scaled = fit(X, solver=solver), fit(X * unit, solver=solver)
    assert_allclose(parts(scaled), parts(model), atol=1e-8)
    assert_allclose(scaled.transform(X * unit) / unit, model.transform(X), atol=1e-8)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@each_solver
@given(st.integers(1, 6), st.integers(1, 6), st.sampled_from([0, 0.5, 0.9, 1]), st.integers(0, 999))
def test_rows_and_columns_of_zeros_give_finite_factors(solver, n, m, zero_share, seed):
    cells = make_uniform(n, m, zero_share=zero_share, random_state=seed)
    model = fit(cells, min(n, m), solver=solver, max_iter=100, random_state=seed)
    U = model.transform(cells)
    for factor in (U, parts(model)):
        assert np.isfinite(factor).all()
        assert (factor >= 0).all()
    assert not U[~cells.hi.any(axis=1)].any()
    assert_allclose(model.components_[:, ~cells.hi.any(axis=0)], 0, atol=1e-9)


def test_too_few_steps_warn():
    with pytest.warns(ConvergenceWarning, match="after max_iter=2 steps"):
        fit(X, max_iter=2)


def test_threads_change_nothing_but_rounding():
    assert_allclose(parts(fit(X, n_jobs=1)), parts(fit(X, n_jobs=2)), atol=1e-10)


def test_a_fit_interrupted_at_every_step_resumes_bit_for_bit(tmp_path):
    whole, resumed, runs = fit(X), None, 0
    while resumed is None:
        runs += 1
        with contextlib.suppress(ivmf.Interrupted), ivmf.checkpointing(tmp_path, time_limit=0):
            resumed = fit(X)
    assert runs == whole.n_iter_
    assert_array_equal(parts(resumed), parts(whole))
    assert_array_equal(resumed.loss_history_, whole.loss_history_)


def test_a_negative_cell_is_named():
    table = pd.DataFrame({"a": [1, 2], "b": [3, -4]}, index=["x", "y"])
    with pytest.raises(ValueError, match="row 'y', column 'b' reaches down to -4"):
        fit(table, 1)


@pytest.mark.parametrize(
    "setting", [{"solver": "cd"}, {"max_iter": 0}, {"tol": -1}, {"n_components": 13}, {"n_jobs": 0}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be"):
        IntervalNMF(**setting).fit(X)


def test_several_processes_are_refused(monkeypatch):
    monkeypatch.setattr(communicator, "current", lambda: SimpleNamespace(size=2))
    with pytest.raises(ValueError, match="one process"):
        fit(X)

"""Completion with each row's cells and factors on one rank, against one process."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import ivmf
from ivmf import _core
from ivmf._runtime import parts
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.distributed import Partition
from ivmf.completion.least_squares import balance
from tests.thread_ranks import on_ranks

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def ratings(n, m, share=0.6):
    """Cells in row order. The first row and the last column have none."""
    rng = np.random.default_rng(0)
    table = rng.normal(1, 1, (n, 2)) @ rng.normal(1, 1, (2, m)) + rng.normal(0, 0.3, (n, m))
    rows, cols = np.nonzero(np.pad(rng.random((n - 1, m - 1)) < share, [(1, 0), (0, 1)]))
    return ivmf.Observations.from_positions(rows, cols, table[rows, cols], shape=(n, m))


def everywhere(model, shape):
    return model.predict(*np.indices(shape))


def assert_agree(model, cells, size, tolerance, *names):
    def results(_=None):
        fitted = clone(model).fit(ivmf.mpi.shard(cells))
        return [everywhere(fitted, cells.matrix_shape), *(getattr(fitted, n) for n in names)]

    first, *others = on_ranks(size, results)
    for at, expected in enumerate(results()):
        assert_allclose(first[at], expected, tolerance, tolerance)
        for other in others:
            assert_array_equal(other[at], first[at])


@pytest.mark.parametrize(("size", "shape"), [(2, (500, 60)), (3, (70, 450)), (5, (400, 50))])
def test_als_takes_the_steps_of_one_process(size, shape):
    model = ivmf.CMC(3, floor=-1, ceiling=3, biases=True, max_iter=10, random_state=0, n_jobs=2)
    names = "loss_history_", "alpha_", "components_", "row_factors_"
    assert_agree(model, ratings(*shape, 0.9), size, 1e-8, *names)


def test_als_with_more_ranks_than_lines():
    assert_agree(ivmf.CMC(1, alpha=0.1, biases=False, random_state=0), ratings(4, 3, 1), 5, 1e-8)


def test_als_with_more_equations_than_are_sent_at_once():
    model = ivmf.CMC(100, alpha=1, biases=True, ceiling=3, max_iter=1, random_state=0)
    assert_agree(model, ratings(850, 830, 0.02), 2, 1e-7, "loss_history_")


@pytest.mark.parametrize("size", [2, 3, 5])
@pytest.mark.parametrize("model", [ivmf.CMC(3, solver="sgd", ceiling=3), ivmf.PMF(3)])
def test_sgd_round_a_ring_takes_the_steps_of_one_process(model, size):
    cells = ratings(1500, 150)  # Enough for four bands, of two strips each.
    if isinstance(model, ivmf.PMF):
        cells = ivmf.Observations(cells.rows, cells.cols, cells.lo, cells.lo + cells.cols % 3)
    model = clone(model).set_params(biases=True, max_iter=10, random_state=0)
    assert_agree(model, cells, size, 1e-5, "loss_history_", "alpha_", "row_factors_")


@pytest.mark.parametrize("solver", ["als", "sgd"])
def test_cells_in_any_order_agree_when_some_are_left_out(solver):
    cells = ratings(1500, 150)
    cells = cells[np.random.default_rng(0).permutation(len(cells))]
    model = ivmf.CMC(3, solver=solver, ceiling=3, clipped="ignore", biases=True, max_iter=10)
    assert_agree(model.set_params(random_state=0), cells, 3, 1e-5, "loss_history_")


@pytest.mark.parametrize("model", [ivmf.CMC(3), ivmf.CMC(3, solver="sgd"), ivmf.BayesianMF(3)])
def test_the_cells_travel_once(model, monkeypatch):
    cells, route, sent = ratings(1500, 150), _core.route, []
    cells = cells[np.random.default_rng(0).permutation(len(cells))]
    monkeypatch.setattr(_core, "route", lambda *a: (sent.append(len(a[0])), route(*a))[1])
    model = clone(model).set_params(ceiling=3, log=False, max_iter=5, random_state=0)
    on_ranks(2, lambda _: clone(model).fit(ivmf.mpi.shard(cells)))
    assert sum(sent) == len(cells)


@pytest.mark.parametrize(("size", "shape"), [(2, (900, 60)), (3, (40, 700)), (5, (50, 20))])
def test_the_sampler_makes_the_draws_of_one_process(size, shape):
    cells = ratings(*shape)
    mistyped = np.where(np.arange(len(cells)) % 400 == 7, -60, cells.lo)
    cells = ivmf.Observations.from_positions(cells.rows, cells.cols, mistyped, shape=shape)
    model = ivmf.BayesianMF(3, ceiling=2, pattern=True, max_iter=30, random_state=0, n_jobs=2)
    assert len(clone(model).fit(cells).wild_cells_)
    assert_agree(model, cells, size, 1e-5, "loss_history_", "noise_", "r_hat_", "wild_cells_")


@pytest.mark.parametrize("size", [2, 5])
def test_the_imputer_spreads_its_chains(size, monkeypatch):
    rng, sweep, chains = np.random.default_rng(0), _core.sweep_mixture, []
    table = np.where(rng.random((150, 4)) < 0.2, np.nan, rng.normal(size=(150, 4)).cumsum(axis=1))
    model = ivmf.BayesianImputer(ceiling=1, max_iter=12, random_state=0)
    expected = clone(model).fit(table)
    monkeypatch.setattr(_core, "sweep_mixture", lambda *a: (chains.append(len(a[6])), sweep(*a)))
    models = on_ranks(size, lambda _: clone(model).fit(ivmf.mpi.shard(table)))
    assert sum(chains) == 4 * 12 and max(chains) == -(-4 // size)
    assert_allclose(np.vstack([m.complete() for m in models]), expected.complete(), atol=1e-4)
    assert_allclose(models[-1].loss_history_, expected.loss_history_, 1e-4)


@pytest.mark.parametrize("cuts", [(0, 30, 60), (0, 60, 60)])
@pytest.mark.parametrize("model", [ivmf.BayesianImputer(), ivmf.CMC(2, alpha=1, biases=True)])
def test_a_column_has_its_role_in_the_whole_table(model, cuts):
    rng, site = np.random.default_rng(0), np.repeat(["up", "down"], 30)
    table = pd.DataFrame(rng.normal(size=(60, 3)) + 3 * (site == "up")[:, None], columns=[*"abc"])
    table = table.mask(rng.random(table.shape) < 0.2).assign(site=site)
    model = clone(model).set_params(max_iter=12, random_state=0)
    models = on_ranks(2, lambda group: clone(model).fit(table[slice(*cuts[group.rank :][:2])]))
    assert [each.columns_["role"]["site"] for each in models] == ["covariate"] * 2
    places = np.arange(60)[:, None], [*"abc"]
    found, expected = (each.predict(*places) for each in (models[1], model.fit(table)))
    assert_allclose(found, expected, atol=1e-4)


def test_the_trial_of_logarithms_chooses_alike():
    cells = ratings(300, 12, 0.9)
    amounts = ivmf.Observations(cells.rows, cells.cols, np.exp(cells.lo))
    model = ivmf.CMC(2, max_iter=5, random_state=0)
    scales = on_ranks(3, lambda _: clone(model).fit(ivmf.mpi.shard(amounts)).columns_["scale"])
    assert all((scale == "log").all() for scale in scales)


def test_balancing_runs_of_rows_keeps_the_signs_of_the_whole():
    rng = np.random.default_rng(0)
    p, q, cuts = rng.normal(size=(40, 4)), rng.normal(size=(9, 4)), np.array([0, 0, 2, 7, 40])

    def job(_):
        partition = Partition((40, 9), 0, cuts)
        balance(part := p[partition.span(0)].copy(), q.copy(), 0, partition)
        return part

    found = np.vstack(on_ranks(4, job))
    balance(p, q, 0, Partition((40, 9), 0, np.array([0, 40])))
    assert_allclose(found, p, atol=1e-12)


MODELS = {
    "als": ivmf.CMC(2, alpha=1, biases=True, ceiling=3, max_iter=4, random_state=0),
    "sgd": ivmf.CMC(2, alpha=1, biases=True, solver="sgd", max_iter=4, random_state=0),
    "gibbs": ivmf.BayesianMF(2, ceiling=3, max_iter=6, random_state=0),
}


def in_parts(size, job):
    def run(group):
        group.parts = True
        return job(group)

    return on_ranks(size, run)


@pytest.mark.parametrize("run", [on_ranks, in_parts])
def test_each_rank_recommends_for_its_own_rows(run):
    cells = ratings(40, 12)
    cells = ivmf.Observations([f"u{row:02}" for row in cells.rows], cells.cols, cells.lo)
    models = run(3, lambda _: clone(MODELS["als"]).fit(ivmf.mpi.shard(cells)))
    found = pd.concat([model.recommend(n=2) for model in models], ignore_index=True)
    pd.testing.assert_frame_equal(found, clone(MODELS["als"]).fit(cells).recommend(n=2))
    with pytest.raises(ValueError, match="own_rows_"):
        models[0].recommend(models[1].own_rows_[0])
    with pytest.raises(ValueError, match="all the training cells"):
        models[0].recommend(by="choice")
    assert models[0].predict("new", 3) == models[2].predict("new", 3)


@pytest.mark.parametrize(
    ("name", "shape", "blocks", "most"),
    [
        ("als", (40, 12), False, 0),
        ("als", (12, 40), True, 1 << 20),
        ("sgd", (40, 12), True, 0),
        ("gibbs", (40, 12), True, 0),
        ("gibbs", (12, 40), False, 0),
    ],
)
def test_a_model_in_parts_loads_as_one(name, shape, blocks, most, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "MOST_COLLECTED", most)
    X, path = ratings(*shape), tmp_path / "model.npz"
    if blocks:
        table = np.full(shape, np.nan)
        table[X.rows, X.cols] = X.lo
        X = table

    def job(_):
        model = clone(MODELS[name]).fit(ivmf.mpi.shard(X))
        for data in (False, True):
            model.save(path, data=data)
        return model

    models, expected = in_parts(3, job), clone(MODELS[name]).fit(X)
    assert len(list(tmp_path.iterdir())) == (1 if most else 4)  # The first save's parts are gone.
    assert_allclose(np.vstack([m.complete() for m in models]), expected.complete(), atol=1e-5)
    loaded = ivmf.load(path)
    assert_allclose(loaded.complete(), expected.complete(), atol=1e-5)
    if name == "gibbs":
        assert_allclose([loaded.noise_, models[1].noise_], [expected.noise_] * 2, 1e-5)
    with pytest.raises(ValueError, match="another rank keeps the row"):
        models[0].predict(shape[0] - 1, 0)
    with pytest.raises(ValueError, match="on all ranks"):
        models[0].save(path)
    for part in list(tmp_path.glob("part-*"))[:1]:
        part.unlink()
        with pytest.raises(ValueError, match=f"{part.name} is not beside it"):
            ivmf.load(path)


def test_ranks_that_share_no_folder_leave_rank_0_to_write_all(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "MOST_COLLECTED", 0)
    (tmp_path / "0").mkdir()

    def job(group):
        model = clone(MODELS["als"]).fit(ivmf.mpi.shard(ratings(40, 12)))
        model.save(tmp_path / str(group.rank) / "model.npz")

    in_parts(2, job)
    assert len(ivmf.load(tmp_path / "0/model.npz").row_factors_) == 40


@pytest.mark.parametrize("size", [1, 2])
def test_one_step_takes_a_line_without_cells_to_its_prior_mean(size):
    def job(group):
        at, values = np.zeros(1, np.int32), np.ones(1)
        lines = Cells(at, at, (2, 1), lo=values, hi=values).lines(0, 1)
        own, prior = np.full((2, 2), 7.0), (np.ones(2), np.array([0.0, 3.0]))
        sharing = group if size > 1 else None
        losses = _core.solve_lines(lines, own, np.ones((1, 2)), True, *prior, 1.3, 2, 1, sharing)
        return own[1].tolist(), losses[1]

    assert on_ranks(size, job) == [([0, 3], 0)] * size

"""PMF, Fro-CMC and the choice of their settings."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from ivmf import CMC, PMF, IntervalArray, Observations, loss_by_rank, read_observations
from tests.convergence import cut_short, does_not_converge

NAN = np.nan
SLIDES = np.array(
    [[4, 7, 4, 7, 4], [0, 3, 6, 15, 12], [4, 6, 2, 2, 0], [2, 6, 7, 16, 12], [8, 13, 6, 9, 4]]
)


def low_rank(n, m, rank, noise=0.0, missing=0.4):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(n, rank)) @ rng.normal(size=(rank, m))
    noisy = truth + noise * rng.normal(size=(n, m))
    return truth, np.where(rng.random((n, m)) < missing, NAN, noisy)


def relative_error(estimate, truth):
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("settings", [{}, {"alpha": 1e-6}])
@pytest.mark.parametrize("model", [CMC(), CMC(solver="sgd"), PMF()], ids=repr)
def test_a_rank_one_matrix_is_continued(model, settings):
    model.set_params(n_components=1, biases=False, random_state=0, **{"alpha": "auto"} | settings)
    assert model.fit([[1, 2], [2, 4], [3, NAN]]).predict(2, 1) == pytest.approx(6, abs=0.02)
    assert model.transform([[4, NAN]])[0, 1] == pytest.approx(8, abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_the_slides_example_is_recovered(seed):
    model = CMC(2, ceiling=10, biases=False, random_state=seed).fit(np.minimum(SLIDES, 10))
    np.testing.assert_allclose(model.complete(), SLIDES, atol=0.01)


@pytest.mark.parametrize(("tol", "error"), [(1e-4, 1e-3), (1e-9, 1e-6)])
def test_a_mostly_clipped_matrix_is_recovered_given_its_rank(tol, error):
    rng = np.random.default_rng(0)
    truth = 8 + rng.normal(size=(200, 4)) @ rng.normal(size=(4, 300))
    ceiling = np.quantile(truth, 0.4)
    X = np.where(rng.random(truth.shape) < 0.8, np.minimum(truth, ceiling), NAN)
    model = CMC(5, ceiling=ceiling, tol=tol, random_state=0).fit(X)
    assert relative_error(model.complete(), truth) < error


@pytest.mark.parametrize(("solver", "rtol"), [("als", 1e-4), ("sgd", 2e-2)])
def test_on_a_full_matrix_the_penalty_shrinks_the_singular_values(solver, rtol):
    _, X = low_rank(40, 30, 3, noise=0.3, missing=0)
    u, s, vt = np.linalg.svd(X, full_matrices=False)
    shrunk = np.maximum(s - 5, 0)
    model = CMC(5, solver=solver, alpha=5, biases=False, early_stopping=False, random_state=0)
    model.set_params(tol=0, max_iter=400).fit(X)
    assert relative_error(model.row_factors_ @ model.components_, u * shrunk @ vt) < rtol
    objective = np.sum((s - shrunk) ** 2) / 2 + 5 * shrunk.sum()
    assert model.loss_history_[-1] == pytest.approx(objective, rel=rtol)


@pytest.mark.parametrize("biases", [False, True])
def test_no_step_of_als_raises_the_objective(biases):
    _, X = low_rank(50, 40, 4, noise=0.2)
    model = CMC(6, alpha=0.01, biases=biases, floor=-2, ceiling=2, tol=0, max_iter=80)
    losses = model.set_params(random_state=0).fit(X).loss_history_
    assert (np.diff(losses) <= 1e-12 * losses[0]).all()


def test_the_public_factors_are_the_model():
    _, X = low_rank(30, 20, 2, noise=0.1)
    for log, data in ((False, X + 50), (True, np.exp(X))):
        model = CMC(2, biases=True, log=log, random_state=0).fit(data)
        values = model.row_factors_ @ model.components_
        values += model.row_biases_[:, None] * model.col_scales_ + model.col_biases_
        expected = model.predict(*np.indices(X.shape))
        np.testing.assert_allclose(np.exp(values) if log else values, expected)


def test_biases_are_used_only_where_held_out_cells_favour_them():
    truth, X = low_rank(80, 60, 2)
    assert not CMC(2, random_state=0).fit(X).biases_
    shifted = X + 3 * truth[:, :1] ** 2 + np.arange(60) / 10
    assert CMC(2, random_state=0).fit(shifted).biases_


@pytest.mark.parametrize("model", [CMC(3), CMC(3, solver="sgd"), PMF(3)], ids=repr)
@pytest.mark.parametrize(("noise", "error"), [(0, 2e-3), (0.5, 0.17)])
def test_the_default_penalty_suits_clean_and_noisy_data(model, noise, error):
    truth, X = low_rank(100, 60, 3, noise)
    fitted = model.set_params(random_state=0).fit(X).predict(*np.indices(X.shape))
    assert relative_error(fitted, truth) < error


def test_the_baselines_take_clipped_cells_as_measured_or_drop_them():
    _, X = low_rank(30, 20, 2, missing=0)
    cells, settings = np.indices(X.shape), {"alpha": 0.1, "biases": False, "random_state": 0}
    plain = {"as_exact": np.minimum(X, 1), "ignore": np.where(X < 1, X, NAN)}
    for clipped, data in plain.items():
        np.testing.assert_allclose(
            CMC(2, ceiling=1, clipped=clipped, **settings).fit(X).predict(*cells),
            CMC(2, **settings).fit(data).predict(*cells),
        )


def test_a_row_of_clipped_cells_is_reported():
    _, X = low_rank(30, 20, 2, missing=0)
    X[4] = 9
    with pytest.warns(UserWarning, match=r"1 of the rows \(4\) are nearly all censored"):
        model = CMC(2, ceiling=9, random_state=0).fit(X)
    assert model.undetermined_rows_.tolist() == [4]


@pytest.mark.parametrize("model", [CMC(), PMF()], ids=repr)
def test_a_fit_that_is_cut_short_says_so(model):
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        model.set_params(max_iter=2, random_state=0).fit(low_rank(30, 20, 2)[1])
    assert not model.converged_


def test_a_learning_rate_that_diverges_is_named():
    with pytest.raises(ValueError, match=r"diverged.*learning_rate=50"):
        PMF(learning_rate=50, random_state=0).fit(low_rank(30, 20, 2)[1])


@cut_short
@pytest.mark.parametrize("biases", [False, True])
def test_the_default_learning_rate_survives_outliers_and_offsets(biases):
    _, X = low_rank(100, 60, 2)
    for data in (np.exp(3 * X), X + 1e6, X - 50):
        model = PMF(biases=biases, max_iter=50, random_state=0).fit(data)
        assert np.isfinite(model.complete()).all()


def test_pmf_refuses_bounds_and_points_to_cmc():
    with pytest.raises(ValueError, match=r"row 0, column 1: \[2.0, inf\] is a bound.*CMC"):
        PMF().fit(IntervalArray([[1, 2]], [[1, np.inf]]))


@pytest.mark.parametrize("align", [False, True])
def test_interval_pmf_fits_both_ends_and_predicts_the_midpoint(align):
    rng = np.random.default_rng(0)
    rows, cols = rng.normal(size=(80, 2)), rng.normal(size=(2, 40))
    mid, rad = rows @ cols, 1 + 0.1 * rows[:, :1] * rng.random(40)
    gaps = np.where(rng.random(mid.shape) < 0.3, NAN, 0)
    model = PMF(2, align=align, random_state=0).fit(
        IntervalArray(mid - rad + gaps, mid + rad + gaps)
    )
    assert relative_error(model.predict(*np.indices(mid.shape)), mid) < 0.01
    lower, upper = model.row_factors_ @ model.component_ends_
    spread = (upper - lower) / 2
    assert relative_error(spread - spread.mean(axis=0), rad - rad.mean(axis=0)) < 0.1


def test_a_component_that_sets_the_width_does_not_harm_the_midpoints():
    rng = np.random.default_rng(0)
    mid = np.outer(rng.normal(size=80), rng.normal(size=40))
    rad = np.outer(rng.uniform(0, 3, 80), rng.uniform(0.5, 1, 40))
    model = PMF(3, random_state=0).fit(IntervalArray(mid - rad, mid + rad))
    assert relative_error(model.predict(*np.indices(mid.shape)), mid) < 0.02


@does_not_converge
@pytest.mark.parametrize("shape", [(80, 40), (300, 100)], ids=["a table", "a matrix"])
@pytest.mark.parametrize("width", [0.1, 3, 50])
@pytest.mark.parametrize("seed", range(3))
def test_pmf_recovers_both_ends_of_ranges_of_any_width(shape, width, seed):
    rng = np.random.default_rng(seed)
    mid = np.outer(*(rng.normal(size=side) for side in shape))
    rad = width * np.outer(rng.uniform(0, 1, shape[0]), rng.uniform(0.5, 1, shape[1]))
    noise = np.where(rng.random(shape) < 0.2, NAN, rng.normal(0, 0.1, shape))
    model = PMF(3, random_state=seed).fit(IntervalArray(mid - rad + noise, mid + rad + noise))
    lo, hi = model.predict_range(*np.indices(shape))
    assert np.sqrt(np.mean(np.square([lo - (mid - rad), hi - (mid + rad)]))) < 0.1 + width / 100


@pytest.mark.parametrize("shape", [(200, 8), (300, 120)], ids=["a table", "a matrix"])
def test_widening_a_column_by_a_constant_moves_only_its_ends(shape):
    X = low_rank(*shape, 2, noise=0.1)[1]
    places, extra = np.indices(shape), np.geomspace(1, 1000, shape[1])
    (lo, hi), wider = (
        PMF(2, random_state=0).fit(IntervalArray(X - rad, X + rad)).predict_range(*places)
        for rad in (0.5, 0.5 + extra)
    )
    np.testing.assert_allclose(wider, [lo - extra, hi + extra], atol=1e-3)


@pytest.mark.parametrize("shape", [(3000, 20), (1000, 100)], ids=["a table", "a matrix"])
def test_a_few_wide_ranges_are_fitted_too(shape):
    rng = np.random.default_rng(0)
    mid = np.outer(rng.normal(size=shape[0]), rng.uniform(0.5, 1, shape[1]))
    rad = np.full(shape, 0.1)
    rad[:10, :10] = 15
    model = PMF(3, random_state=0).fit(IntervalArray(mid - rad, mid + rad))
    lo, hi = model.predict_range(*np.indices((10, 10)))
    np.testing.assert_allclose(hi - lo, 30, rtol=0.1)


def test_a_few_huge_values_do_not_slow_the_search_to_a_halt():
    errors = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        truth = rng.lognormal(0, 1.5, (1000, 3)) @ rng.lognormal(0, 1.5, (3, 500))
        hidden = rng.random(truth.shape) < 0.8
        X = np.where(hidden, NAN, truth + rng.normal(0, 0.1, truth.shape))
        filled = PMF(3, log=False, random_state=seed).fit(X).complete()
        errors.append(relative_error(filled[hidden], truth[hidden]))
    assert np.median(errors) < 0.01


def test_held_out_loss_falls_to_the_noise_at_the_true_rank():
    losses = loss_by_rank(7 * low_rank(120, 80, 3, noise=0.2)[1], range(1, 6), random_state=0)
    assert losses.idxmin() == 3
    assert losses[3] == pytest.approx(7 * 0.2, rel=0.15)


@pytest.mark.parametrize("model", [PMF(), CMC()], ids=repr)
def test_defaults_reach_0_93_on_movielens_u1(data, model):
    train, test = (
        read_observations(data / "movielens-100k" / f) for f in ("u1.base.gz", "u1.test")
    )
    assert -model.set_params(random_state=0).fit(train).score(test) <= 0.93


def planted(shape, rank, size, noise, mean=0.0):
    """Return noisy cells of a matrix of unit variance, and further cells without their noise."""
    rng = np.random.default_rng(0)
    rows, cols = np.divmod(rng.choice(np.prod(shape), size + 2000, replace=False), shape[1])
    p, q = (rng.normal(size=(side, rank)) for side in shape)
    values = np.vecdot(p[rows], q[cols]) / np.sqrt(rank) + mean
    values[:size] += noise(rng, size)
    cells = Observations.from_positions(rows, cols, values, shape=shape)
    return cells[:size], cells[size:]


@pytest.mark.parametrize(
    ("shape", "rank", "size", "noise", "mean", "most"),
    [
        ((1000, 800), 6, 120_000, lambda rng, n: 0.5 * rng.standard_t(2.5, n), 0, 0.46),
        ((1000, 800), 6, 120_000, lambda rng, n: rng.normal(0, 0.5, n), 20, 0.25),
        ((1000, 500), 3, 90_000, lambda rng, n: rng.normal(0, 2.5, n), 0, 0.8),
        ((8000, 100), 4, 150_000, lambda rng, n: rng.normal(0, 0.5, n), 0, 0.4),
        ((300, 200), 5, 25_000, lambda rng, n: 0, 0, 1e-3),
    ],
    ids=["heavy tails", "a large mean", "a weak signal", "tall", "no noise"],
)
def test_sgds_search_waits_for_components_that_are_slow_to_form(
    shape, rank, size, noise, mean, most
):
    """Biases alone would have an error of 1."""
    train, test = planted(shape, rank, size, noise, mean)
    model = PMF(biases=not mean, random_state=0).fit(train)
    assert model.converged_
    assert -model.score(test) < most


@pytest.mark.parametrize("model", [PMF(), CMC(solver="sgd"), CMC()], ids=repr)
@pytest.mark.parametrize(("large", "size"), [(np.add, 0.1), (np.add, 0.01), (np.multiply, 0.03)])
def test_small_components_are_found_beneath_biases_or_a_large_one(model, large, size):
    truth, X = low_rank(400, 300, 5, noise=0.4, missing=0.8)
    rng = np.random.default_rng(1)
    rest, unit = large(rng.normal(size=(400, 1)), rng.normal(size=300)), size / truth.std()
    filled = model.set_params(random_state=0).fit(rest + unit * X).complete()
    assert relative_error((filled - rest)[np.isnan(X)], unit * truth[np.isnan(X)]) < 0.25


def test_empty_lines_change_neither_the_chosen_weight_nor_the_accuracy():
    train, test = planted((60, 50), 3, 900, lambda rng, n: rng.normal(0, 1, n))

    def spread(cells, by):
        shape = 60 * by, 50 * by
        return Observations.from_positions(by * cells.rows, by * cells.cols, cells.lo, shape=shape)

    full, sparse = (CMC(3, biases=False, random_state=0).fit(spread(train, by)) for by in (1, 400))
    assert sparse.alpha_ == pytest.approx(full.alpha_, rel=0.45)  # to one step of the search
    assert sparse.score(spread(test, 400)) == pytest.approx(full.score(test), rel=0.05)


@pytest.mark.parametrize("side", [3, 3000])
def test_lone_cells_among_empty_lines_are_shrunk_by_alpha(side):
    at = np.arange(3) * (side // 3)
    cells = Observations.from_positions(at, at[::-1], [2.0, 3, 5], shape=(side, side))
    model = CMC(1, alpha=0.5, biases=False, tol=1e-12, random_state=0).fit(cells)
    np.testing.assert_allclose(model.predict(at, at[::-1]), [1.5, 2.5, 4.5], rtol=1e-4)


def test_an_objective_that_falls_to_zero_takes_few_sweeps():
    model = CMC(1, random_state=0).fit(Observations([0, 1, 2], [0, 1, 2], [1.0, 2, 3]))
    assert model.converged_
    assert model.n_iter_ < 20


@pytest.mark.parametrize(("side", "stars"), [(300, False), (1000, False), (1000, True)])
def test_pmf_recovers_a_matrix_from_two_cells_for_each_parameter(side, stars):
    random = np.random.default_rng(0)
    truth = 3 + random.normal(size=(side, 3)) @ random.normal(0, 0.5, (3, side))
    known = random.random(truth.shape) < 2 * 3 * (2 * side - 3) / side**2
    values = truth.round().clip(1, 5) if stars else truth + random.normal(0, 0.1, truth.shape)
    X = np.where(known, values, np.nan)
    ours, best = (
        np.std(kind(3, random_state=0).fit(X).predict(*np.indices(X.shape)) - truth)
        for kind in (PMF, CMC)
    )
    assert ours < 1.2 * best < 0.75 * truth.std()

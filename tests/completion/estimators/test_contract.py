"""What every completion model promises."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from ivmf import CMC, PMF, BayesianImputer, BayesianMF, IntervalArray, Observations
from tests.convergence import cut_short, does_not_converge

pytestmark = [
    cut_short,
    pytest.mark.filterwarnings("ignore:.*nearly all censored"),
    pytest.mark.filterwarnings("ignore:the rest of the table makes"),
    pytest.mark.filterwarnings("ignore:all the data are positive"),
]
NAN = np.nan
MODELS = {
    "pmf": PMF(2),
    "als": CMC(2),
    "sgd": CMC(2, solver="sgd"),
    "trace": CMC(penalty="trace"),
    "double_trace": CMC(penalty="double_trace", ceiling=1e30, max_iter=60),
    "exact": CMC(penalty="exact", max_iter=200),
    "bayes": BayesianMF(3, max_iter=150),
    "imputer": BayesianImputer(n_chains=2, max_iter=80),
}


def fresh(name, **settings):
    return clone(MODELS[name]).set_params(random_state=0, **settings)


@pytest.fixture(params=MODELS)
def model(request):
    return fresh(request.param)


@pytest.fixture(params=[name for name in MODELS if name != "pmf"])
def bounds_model(request):
    return fresh(request.param)


def table(n=30, m=12, noise=0.1, seed=0):
    """A rank-2 matrix, and a noisy copy with a fifth of the cells missing."""
    rng = np.random.default_rng(seed)
    truth = rng.uniform(0.5, 2, (n, 2)) @ rng.uniform(0.2, 2.5, (2, m))
    return truth, np.where(rng.random((n, m)) < 0.2, NAN, truth + noise * rng.normal(size=(n, m)))


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def labelled(X, rows, cols):
    i, j = np.nonzero(~np.isnan(X))
    return Observations(np.asarray(rows)[i], np.asarray(cols)[j], X[i, j])


def test_complete_keeps_measurements_and_recovers_the_gaps(model):
    truth, X = table()
    before, known = X.copy(), ~np.isnan(X)
    filled = model.fit(X).complete()
    np.testing.assert_array_equal(X, before)
    np.testing.assert_array_equal(filled[known], X[known])
    np.testing.assert_allclose(filled[~known], model.predict(*np.nonzero(~known)))
    assert rms((filled - truth)[~known]) < 0.25 * truth.std()
    assert len(model.loss_history_) == model.n_iter_ > 0


def test_every_form_of_one_matrix_gives_one_fit(model):
    _, X = table()
    X[0, 0] = 0  # A stored zero is a value.
    i, j = np.nonzero(~np.isnan(X))
    forms = [
        IntervalArray(X),
        np.stack([X, X], axis=-1),
        np.asfortranarray(X),
        pd.DataFrame(X),
        IntervalArray(X).to_frame(),
        sparse.csr_array((X[i, j], (i, j))),
        Observations(i, j, X[i, j]),
    ]
    expected = clone(model).fit(X).complete()
    for form in forms:
        np.testing.assert_array_equal(clone(model).fit(form).complete(), expected)


@pytest.mark.parametrize("factor", [1000, 2.0**-400, 2.0**400])
@pytest.mark.parametrize("name", [name for name in MODELS if name != "double_trace"])
def test_the_result_follows_the_units(name, factor):
    _, X = table()
    np.testing.assert_allclose(
        fresh(name).fit(X * factor).complete() / factor, fresh(name).fit(X).complete(), rtol=1e-3
    )


@pytest.mark.parametrize("name", ["pmf", "als", "sgd", "bayes"])
def test_columns_in_different_units_are_all_estimated(name):
    truth, X = table()
    units = 10.0 ** np.tile([-3, 0, 3, 6], 3)
    errors = fresh(name).fit(X * units).complete() / units - truth
    assert rms(errors[np.isnan(X)]) < 0.3 * truth.std()


@pytest.mark.parametrize("name", ["als", "sgd", "trace", "bayes"])
def test_a_loose_bound_disturbs_nothing(name):
    truth, X = table()
    lo, hi = X.copy(), X.copy()
    lo[:3, 0], hi[:3, 0] = -np.inf, 1e6
    errors = fresh(name).fit(IntervalArray(lo, hi)).complete() - truth
    assert rms(errors[lo != hi]) < 0.25 * truth.std()


@pytest.mark.parametrize("name", ["als", "bayes"])
@pytest.mark.parametrize("value", [0.002, 7, 1e8])
def test_a_constant_column_keeps_its_own_size(name, value):
    X = 1000 * table()[1]
    X[:, 0], X[0, 0] = value, NAN
    assert fresh(name).fit(X).complete()[0, 0] == pytest.approx(value, rel=0.2)


def test_a_mistyped_column_of_a_table_is_pointed_out(model):
    model.fit(pd.DataFrame(table()[1], columns=list("abcdefghijkl")))
    with pytest.warns(UserWarning, match="no column 'A'"):
        model.predict(0, "A")


def test_a_list_of_ratings_is_not_taken_for_a_matrix(model):
    with pytest.raises(ValueError, match="look like a list of ratings"):
        model.fit(pd.DataFrame({"userId": [1, 2], "movieId": [1, 1], "rating": [5, 3]}))


def test_float32_gives_the_float64_result(model):
    X = table()[1].astype(np.float32)
    expected = clone(model).fit(X.astype(float)).complete()
    np.testing.assert_allclose(model.fit(X).complete(), expected, rtol=1e-3)


@pytest.mark.parametrize("name", ["pmf", "als", "sgd", "bayes"])
def test_one_seed_gives_identical_results_on_any_number_of_threads(name, kernel):
    _, X = table(400, 200)
    limits = {} if name == "pmf" else {"ceiling": 5}
    one, *others = (
        fresh(name, max_iter=10, n_jobs=n, **limits).fit(X).predict(range(200), range(200))
        for n in (1, 2, 3)
    )
    np.testing.assert_array_equal(others, [one, one])


def test_new_rows_are_filled_without_a_refit(model):
    truth, X = table(45)
    before = model.fit(X[:35]).complete()
    filled, known = model.transform(X[35:]), ~np.isnan(X[35:])
    np.testing.assert_array_equal(filled[known], X[35:][known])
    assert rms((filled - truth[35:])[~known]) < 0.3 * truth.std()
    np.testing.assert_allclose(model.transform(X[:34:-1]), filled[::-1], rtol=1e-5)
    np.testing.assert_array_equal(model.complete(), before)


def test_fit_transform_is_fit_then_transform(model):
    _, X = table()
    np.testing.assert_array_equal(clone(model).fit_transform(X), model.fit(X).transform(X))


def test_empty_rows_and_columns_stay_in_place_and_are_reported(model):
    truth, X = table()
    X[:, 3] = X[7] = NAN
    filled = model.fit(X).complete()
    assert filled.shape == X.shape
    assert truth.min() < filled[:, 3].min() <= filled[:, 3].max() < truth.max()
    assert 7 in model.undetermined_rows_
    assert model.undetermined_cols_.tolist() == [3]
    assert np.isfinite(model.transform(np.full((1, 12), NAN))).all()


def test_a_column_of_bounds_gets_finite_estimates_inside_them(bounds_model):
    _, X = table()
    lo, hi = X.copy(), X.copy()
    lo[:, 0], hi[:, 0] = -np.inf, 1
    for filled in (
        bounds_model.fit(IntervalArray(lo, hi)).complete(),
        bounds_model.transform(IntervalArray(lo, hi)),
    ):
        assert np.isfinite(filled).all()
        assert filled[:, 0].max() <= 1


def test_values_behind_a_ceiling_are_estimated_above_it(bounds_model):
    truth, X = table(60, 30, noise=0.02)
    ceiling = np.quantile(truth, 0.85)
    filled = bounds_model.set_params(ceiling=ceiling).fit(np.minimum(X, ceiling)).complete()
    clipped = ceiling <= X
    assert filled[clipped].min() >= ceiling
    assert rms((filled - truth)[clipped]) < 0.8 * rms(ceiling - truth[clipped])


def test_limits_by_column_apply_to_new_rows_with_as_many_cells_as_columns():
    model = CMC(1, floor=[1, 2], random_state=0).fit([[2, 4], [3, 6], [4, 8]])
    np.testing.assert_allclose(model.transform([[NAN, 3], [1.5, NAN]]), [[1.5, 3]] * 2, rtol=1e-3)


def test_a_bound_stays_a_bound_on_the_log_scale(bounds_model):
    X = np.exp(table()[1])
    lo, hi = X.copy(), X.copy()
    lo[0, :2], hi[0, :2] = [-np.inf, 0], 10
    filled = bounds_model.set_params(log=True).fit(IntervalArray(lo, hi)).complete()
    assert ((filled[0, :2] > 0) & (filled[0, :2] <= 10)).all()
    measured = lo == hi
    np.testing.assert_array_equal(filled[measured], X[measured])


def test_the_log_scale_answers_in_the_original_units(model):
    truth, X = table()
    filled = model.set_params(log=True).fit(np.exp(X)).complete()
    assert rms(np.log(filled) - truth) < 0.2 * truth.std()
    with pytest.raises(ValueError, match=r"row 1, column 0.*positive.*floor"):
        model.fit([[1, 2], [0, 3]])


def test_labels_are_kept_and_their_type_is_checked(model):
    _, X = table()
    users, items = 2**40 + np.arange(30), ["007", "7", *"abcdefghij"]
    filled = model.fit(labelled(X, users, items)).complete()
    assert (filled.index.tolist(), filled.columns.tolist()) == (users.tolist(), items)
    i, j = np.argwhere(np.isnan(X))[0]
    assert model.predict([users[i]], [items[j]]) == pytest.approx(filled.iloc[i, j])
    with pytest.raises(TypeError, match=r"row labels are numbers.*asked for strings"):
        model.predict([str(users[0])], ["a"])
    with pytest.raises(TypeError, match=r"column labels are strings.*asked for numbers"):
        model.predict([users[0]], [7])


def test_an_unseen_id_gets_the_priors_prediction(model):
    truth, X = table()
    model.fit(labelled(X, range(30), range(12)))
    new, newer, known = model.predict([[-5], [99], [0]], range(12))
    np.testing.assert_array_equal(new, newer)
    assert rms(new - truth.mean(axis=0)) < 0.25
    assert rms(known - truth[0]) < 0.25


def test_positions_must_be_in_range(model):
    model.fit(table()[1])
    for row in (-1, 30):
        with pytest.raises(IndexError, match=f"row position {row} is outside 0 to 29"):
            model.predict([row], [0])


def test_recommend_ranks_what_is_left_by_the_unclipped_score(model):
    truth, _ = table()
    X = truth.copy()
    left = np.argsort(-truth[0])[[0, 5, 11]]
    X[0, left] = NAN
    assert model.fit(X).recommend(0, 10).tolist() == left.tolist()
    assert model.recommend(0, 2).tolist() == left[:2].tolist()


def test_score_is_minus_the_rms_distance_to_the_intervals(model):
    model.fit(table()[1])
    value = model.predict([0, 1], [0, 1])
    cells = Observations([0, 1], [0, 1], value + np.array([-1, 2]), value + np.array([1, 5]))
    assert model.score(cells) == pytest.approx(-np.sqrt(2))


def test_scoring_new_rows_does_not_reward_overfitting():
    _, X = table(60, noise=0.5)
    saturated = CMC(12, alpha=1e-3, biases=False, random_state=0).fit(X)
    assert saturated.score(labelled(X, range(60), range(12))) > -0.01
    assert saturated.score(X) < -0.5


def test_nothing_works_before_fit(model, tmp_path):
    for call in (
        lambda: model.predict([0], [0]),
        model.complete,
        lambda: model.transform([[1]]),
        lambda: model.recommend(0),
        lambda: model.score([[1]]),
        lambda: model.save(tmp_path / "model.npz"),
    ):
        with pytest.raises(NotFittedError):
            call()


@pytest.mark.parametrize("X", [[[3.0]], np.zeros((3, 4)), np.full((5, 2), 7.0), [[1, NAN, 2]]])
@does_not_converge  # CMC's SGD creeps on a single cell, and on zeros.
def test_degenerate_matrices_give_finite_answers(model, X):
    model.fit(X)
    assert np.isfinite(model.predict(0, range(np.shape(X)[1]))).all()
    assert np.isfinite(model.transform(X)).all()


def test_a_matrix_with_nothing_in_it_is_refused(model):
    with pytest.raises(ValueError, match="nothing to fit"):
        model.fit(np.full((2, 2), NAN))


def test_a_huge_sparse_matrix_is_never_made_dense():
    cells = Observations.from_positions([0, 1, 2], [0, 1, 1], [1, 2, 3], shape=(200_000, 200_000))
    model = CMC(1, alpha=1, biases=False, max_iter=2).fit(cells)
    with pytest.raises(MemoryError, match=r"320\.0 GB.*predict"):
        model.complete()


def test_progress_goes_to_standard_error(model, capsys):
    model.set_params(verbose=True).fit(table()[1])
    output = capsys.readouterr()
    assert not output.out
    assert "loss" in output.err


def test_a_model_imputes_in_a_pipeline_with_named_columns(model):
    truth, X = table()
    frame = pd.DataFrame(X, columns=list("abcdefghijkl"), index=range(100, 130))
    pipeline = make_pipeline(model, Ridge(1e-3)).set_output(transform="pandas")
    assert pipeline.fit(frame, truth[:, 0]).score(frame, truth[:, 0]) > 0.8
    filled = pickle.loads(pickle.dumps(pipeline))[0].transform(frame)
    assert filled.index.equals(frame.index)
    assert filled.columns.tolist() == model.get_feature_names_out().tolist() == list(frame)
    with pytest.raises(ValueError, match="same order"):
        model.transform(frame.iloc[:, ::-1])


def test_new_observations_meet_the_fitted_columns_by_label(model):
    _, X = table()
    model.fit(labelled(X, range(30), list("abcdefghijkl")))
    filled = model.transform(Observations(["new"] * 2, ["k", "c"], [3.0, 4.0]))
    assert filled.loc["new", ["k", "c"]].tolist() == [3, 4]
    with pytest.raises(ValueError, match="column 'z': the model was not fitted"):
        model.transform(Observations(["new"], ["z"], [3.0]))


@pytest.mark.parametrize("as_cells", [False, True])
def test_a_grid_search_in_worker_processes_finds_the_rank(as_cells):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3)) @ rng.normal(size=(3, 30)) + rng.normal(0, 0.1, (60, 30))
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(fresh("als"), {"n_components": [1, 3]}, cv=folds, n_jobs=2)
    search.fit(labelled(X, range(60), range(30)) if as_cells else X)
    assert search.best_params_ == {"n_components": 3}


# These want one prediction for each row, and a completion model has one for each cell.
SPARSE_CHECKS = {"check_estimator_sparse_array", "check_estimator_sparse_matrix"}


@parametrize_with_checks([kind(max_iter=10) for kind in (PMF, CMC, BayesianMF, BayesianImputer)])
def test_scikit_learns_checks_pass(estimator, check):
    if check.func.__name__ in SPARSE_CHECKS:
        with pytest.raises(AssertionError) as failure:
            check(estimator)
        assert failure.value.__cause__.__traceback__.tb_frame.f_locals["pred"].shape == (40, 3)
    else:
        check(estimator)

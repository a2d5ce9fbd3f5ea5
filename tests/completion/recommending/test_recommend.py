"""`recommend`, against sorting what `predict` gives."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.base import clone

import ivmf
from ivmf import Observations
from ivmf.completion.recommending import implicit_feedback, ranking
from tests.convergence import cut_short

pytestmark = cut_short

# Three groups of users, each of which watches its own third of the films.
N, M = 150, 60
_random = np.random.default_rng(0)
USERS, FILMS = np.array([f"u{k:03}" for k in range(N)], object), 10 * np.arange(M) + 5
OWN = np.subtract.outer(np.arange(N), np.arange(M)) % 3 == 0
QUALITY = _random.normal(size=M)
VALUES = (3 + QUALITY + np.outer(*(_random.normal(0, 0.6, k) for k in (N, M)))).round().clip(1, 5)
KNOWN = _random.random((N, M)) < np.where(OWN, 0.5, 0.04)
TABLE = pd.DataFrame(np.where(KNOWN, VALUES, np.nan), USERS, FILMS)
_rows, _cols = np.nonzero(KNOWN)
RATINGS = Observations(USERS[_rows], FILMS[_cols], VALUES[KNOWN])
# Without a support, no predictions tie at the top of the scale.
MODELS = {
    "CMC": ivmf.CMC(3, alpha=2, biases=True, support=None, random_state=0),
    "PMF": ivmf.PMF(3, alpha=2, support=None, random_state=0),
    "BayesianMF": ivmf.BayesianMF(3, max_iter=60, support=None, random_state=0),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return clone(MODELS[request.param]).fit(RATINGS)


def by_sorting(values, n, ascending=False):
    """Return the first `n` of each row of a frame, leaving out NaN."""
    lines = [
        (row, rank, *pair)
        for row, line in values.iterrows()
        for rank, pair in enumerate(line.dropna().sort_values(ascending=ascending)[:n].items(), 1)
    ]
    return pd.DataFrame(lines, columns=["row", "rank", "col", "score"])


def unseen(model):
    return pd.DataFrame(model.predict(USERS[:, None], FILMS), USERS, FILMS).mask(KNOWN)


def in_own_group(found):
    return OWN[USERS.searchsorted(found["row"]), FILMS.searchsorted(found["col"])].mean()


@given(
    arrays(
        st.sampled_from([np.float32, np.float64]),
        array_shapes(min_dims=2, max_dims=2, max_side=80),
        elements=st.sampled_from([np.nan, -np.inf, np.inf, *range(5)]),
    ),
    st.integers(1, 90),
)
def test_the_best_of_a_row_are_those_of_a_stable_sort(scores, n):
    had = np.random.default_rng(n).random((len(scores) + 2, scores.shape[1])) < 0.2
    found = implicit_feedback.best(scores.copy(), sparse.csr_array(had), n, 2, top=1)
    for row, best in zip(np.where(had[1:-1], np.nan, scores), found, strict=True):
        order = np.argsort(-row, kind="stable")[: np.sum(~np.isnan(row))]
        assert best.tolist() == [*order, *[-1] * n][:n]


@pytest.mark.parametrize(("n", "ascending"), [(4, False), (4, True), (1000, False)])
def test_all_rows_get_their_best_predictions(model, n, ascending, monkeypatch):
    monkeypatch.setattr(ranking, "BLOCK_ROWS", N - 1)
    found = model.recommend(n=n, by="value", ascending=ascending)
    assert_frame_equal(found, by_sorting(unseen(model), n, ascending), rtol=1e-12)
    assert_array_equal(
        model.recommend("u007", n, by="value", ascending=ascending), found.col[found.row == "u007"]
    )


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series, pd.Index, iter])
def test_some_rows_come_in_the_order_asked(model, kind):
    rows = ["u009", "u002", "u009"]
    assert_frame_equal(
        model.recommend(kind(rows), 3, by="value"), by_sorting(unseen(model).loc[rows], 3)
    )


def test_candidates_limit_the_choice(model):
    with pytest.warns(UserWarning, match="such as 6: they are left out"):
        found = model.recommend(USERS, 3, by="value", among={45, 6, 15, 205, 95})
    assert_frame_equal(found, by_sorting(unseen(model)[[15, 45, 95, 205]], 3))


@pytest.mark.parametrize("nothing", [{"rows": []}, {"n": 0}, {"among": []}])
def test_asking_for_nothing_gives_an_empty_table(model, nothing):
    assert model.recommend(**nothing).shape == (0, 4)


def test_new_rows_are_ranked_as_transform_fills_them(model):
    new = TABLE[:5].rename(str.upper)
    expected = by_sorting(model.transform(new).mask(KNOWN[:5]), 3)
    cells = new.stack().dropna()
    listed = Observations(*(cells.index.get_level_values(k) for k in (0, 1)), cells)
    for rows in (new, listed):
        assert_frame_equal(model.recommend(rows, 3, by="value"), expected, atol=1e-5)
    assert_array_equal(
        model.recommend(new.iloc[0].dropna().to_dict(), 3, by="value"), expected.col[:3]
    )
    assert_array_equal(model.recommend({}, 1), model.recommend("nobody", 1))


def test_columns_in_their_own_units_and_scales_are_ranked_by_their_values():
    table = np.exp(TABLE / 4) * np.geomspace(1, 30, M)
    model = ivmf.CMC(2, log=FILMS[::2].tolist(), support=None, random_state=0).fit(table)
    assert_frame_equal(model.recommend(n=3, by="value"), by_sorting(unseen(model), 3))


def test_values_past_the_support_keep_their_order():
    free, held = (clone(MODELS["CMC"]).set_params(support=s).fit(RATINGS) for s in (None, "auto"))
    found = held.recommend(n=3, by="value")
    assert found.score.max() == 5
    assert_array_equal(found.col, free.recommend(n=3, by="value").col)


def test_choice_finds_what_a_row_would_take_up_and_like(model):
    liked, disliked = (model.recommend(n=2, by="choice", ascending=low) for low in (False, True))
    assert min(map(in_own_group, (liked, disliked))) > 0.9
    assert in_own_group(model.recommend(n=2, by="value")) < 0.4
    high, low = (QUALITY[FILMS.searchsorted(each.col)].mean() for each in (liked, disliked))
    assert high > 0.5 > -0.5 > low
    assert not KNOWN[USERS.searchsorted(liked.row), FILMS.searchsorted(liked.col)].any()
    assert (liked.groupby("row").score.diff().dropna() <= 0).all()
    assert_array_equal(model.recommend("u001", 2, by="choice"), liked.col[2:4])
    assert in_own_group(model.recommend(TABLE[:20], 2, by="choice")) > 0.9


@pytest.mark.parametrize("name", MODELS)
def test_data_that_are_all_ones_are_ranked_by_choice(name):
    model = type(MODELS[name])(random_state=0).fit(sparse.csr_array(KNOWN * 1.0))
    found = model.recommend(n=3)
    assert OWN[found.row, found.col].mean() > 0.95
    newcomer = model.recommend(sparse.csr_array((1, M)), M, by="choice")
    assert_allclose(newcomer.score, np.sort(KNOWN.mean(axis=0))[::-1], rtol=1e-6)
    with pytest.raises(ValueError, match=r"every training cell is 1.*by='choice'"):
        model.recommend(0, by="value")


def test_ratings_are_ranked_by_choice_and_assays_by_value(model):
    assert_frame_equal(model.recommend(), model.recommend(by="choice"))
    assay = clone(model).fit(TABLE + np.random.default_rng(0).normal(0, 0.3, TABLE.shape))
    assert_frame_equal(assay.recommend(), assay.recommend(by="value"))


@pytest.mark.parametrize("window", [{"above": 4}, {"below": 2}, {"above": 2, "below": 4}])
def test_a_threshold_ranks_by_the_probability_of_passing_it(model, window):
    if not isinstance(model, ivmf.BayesianMF):
        with pytest.raises(ValueError, match="no probabilities; use BayesianMF"):
            model.recommend(**window)
        return
    chances = pd.DataFrame(model.predict_proba(USERS[:, None], FILMS, **window), USERS, FILMS)
    for by in ("auto", "probability"):
        found = model.recommend(n=3, by=by, **window)
        assert_frame_equal(found, by_sorting(chances.mask(KNOWN), 3))


def test_a_new_row_is_ranked_without_the_columns_that_the_model_lacks(model):
    with pytest.warns(UserWarning, match="6"):
        found = model.recommend({5: 4, 15: 1, 6: 5})
    assert_array_equal(found, model.recommend({5: 4, 15: 1}))


@pytest.mark.parametrize("by", ["value", "choice"])
def test_a_saved_model_is_told_the_seen_cells(model, by, tmp_path):
    expected = model.recommend(n=3, by=by)
    model.save(tmp_path / "model.npz")
    loaded = ivmf.load(tmp_path / "model.npz")
    with pytest.raises(ValueError, match=r"seen=.*data=True"):
        loaded.recommend("u001", by=by)
    for seen in (RATINGS, TABLE):
        assert_frame_equal(loaded.recommend(n=3, by=by, seen=seen), expected)


def test_seen_cells_take_the_place_of_the_training_cells(model):
    everything = pd.DataFrame(model.predict(USERS[:2, None], FILMS), USERS[:2], FILMS)
    first = everything.loc["u000"].idxmax()
    everything.loc["u000", first] = np.nan
    seen = Observations(["u000", "u000", "new"], [first, 1, first], [5, 5, 5])
    with pytest.warns(UserWarning, match="ranks ratings by value; pass them as seen="):
        assert_frame_equal(model.recommend(USERS[:2], 3, seen=seen), by_sorting(everything, 3))
    assert first not in model.recommend("new", M, by="value", seen=seen)
    with pytest.raises(ValueError, match="all the training cells"):
        model.recommend(by="choice", seen=seen)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "score"}, "'auto', 'value', 'choice', 'probability'"),
        ({"by": "probability"}, "needs a threshold; pass above= or below="),
        ({"by": "value", "above": 3}, "leave out by='value'"),
        ({"above": 3, "ascending": True}, "leave out ascending=True"),
        ({"above": [3, 4]}, "one number"),
        ({"n": 2.5}, "fraction"),
        ({"rows": {7: 5}}, "not fitted on the column 7"),
        ({"rows": TABLE.iloc[0].dropna()}, r"to_dict\(\)"),
    ],
)
def test_mistakes_are_named(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.recommend(**arguments)

"""`partial_fit` of the three factor models, against a fit to all the cells."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import ivmf
from ivmf import Observations
from tests.convergence import cut_short

pytestmark = cut_short

N, M, NOISE = 200, 100, 0.5
_random = np.random.default_rng(0)
P, Q = _random.normal(size=(N, 2)), _random.normal(size=(M, 2))
TRUTH = P @ Q.T
VALUES = TRUTH + _random.normal(0, NOISE, (N, M))
ROWS, COLS = (
    np.array([f"{side}{k}" for k in range(n)], object) for side, n in (("r", N), ("c", M))
)
_draws = _random.random((N, M))
KNOWN = _draws < 0.5
# The batch has some new cells, five new rows and three new columns.
FIRST = (_draws < 0.47) & (np.arange(N) < N - 5)[:, None] & (np.arange(M) < M - 3)
MODELS = {
    "CMC": ivmf.CMC(2, random_state=0),
    "PMF": ivmf.PMF(2, random_state=0),
    "BayesianMF": ivmf.BayesianMF(2, max_iter=90, random_state=0),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def cells(known):
    rows, cols = np.nonzero(known)
    return Observations(ROWS[rows], COLS[cols], VALUES[known])


def frame(known):
    return pd.DataFrame(np.where(known, VALUES, np.nan), ROWS, COLS)


def everywhere(model):
    return model.predict(ROWS[:, None], COLS)


def error(model, part=...):
    return np.sqrt(np.mean((everywhere(model) - TRUTH)[part] ** 2))


def test_new_cells_rows_and_columns_do_as_well_as_in_a_fit(model):
    whole = clone(model).fit(cells(KNOWN))
    model.fit(cells(FIRST)).partial_fit(cells(KNOWN & ~FIRST))
    assert (len(model.row_labels_), len(model.col_labels_)) == (N, M)
    assert error(model) < 1.06 * error(whole)
    for new in (np.s_[-5:], np.s_[:, -3:]):
        assert error(model, new) < 1.3 * error(whole, new)
    assert_array_equal(model.complete().loc[ROWS, COLS].to_numpy()[KNOWN], VALUES[KNOWN])


def test_many_small_batches_do_not_drift(model):
    for batch in range(25):
        start = 0 if batch == 0 else 0.25 + 0.01 * batch
        model.partial_fit(cells((_draws >= start) & (_draws < 0.26 + 0.01 * batch)))
    assert error(model) < 1.1 * error(clone(model).fit(cells(KNOWN)))


def test_the_first_call_is_a_fit(model):
    expected = everywhere(clone(model).fit(cells(KNOWN)))
    assert_array_equal(everywhere(model.partial_fit(cells(KNOWN))), expected)


def test_a_saved_model_goes_on_if_it_has_its_cells(model, tmp_path):
    model.fit(cells(FIRST)).save(tmp_path / "whole.npz", data=True)
    model.save(tmp_path / "bare.npz")
    batch = cells(KNOWN & ~FIRST)
    loaded = ivmf.load(tmp_path / "whole.npz").partial_fit(batch)
    assert_array_equal(everywhere(loaded), everywhere(model.partial_fit(batch)))
    loaded.save(tmp_path / "more.npz", data=True)
    assert_array_equal(everywhere(ivmf.load(tmp_path / "more.npz")), everywhere(model))
    with pytest.raises(ValueError, match=r"data=True"):
        ivmf.load(tmp_path / "bare.npz").partial_fit(batch)


def test_a_frame_may_repeat_the_training_cells_but_not_contradict_them(model):
    model.fit(frame(FIRST).iloc[:-5, :-3]).partial_fit(frame(KNOWN))
    assert model.columns_["measured"].sum() == KNOWN.sum()
    assert model.transform(frame(KNOWN)[:2]).shape == (2, M)
    before = everywhere(model)
    with pytest.raises(ValueError, match=r"other values for .* such as row 'r0'"):
        model.partial_fit(frame(KNOWN) + 1)
    assert_array_equal(everywhere(model), before)


def test_batches_of_a_plain_array_are_new_rows(model):
    table = frame(KNOWN).to_numpy()
    for batch in np.split(table, [90, 180]):
        model.partial_fit(batch)
    assert_array_equal(model.complete()[KNOWN], VALUES[KNOWN])
    assert np.std(model.complete() - TRUTH, where=~KNOWN) < 0.5 * NOISE


def test_a_sparse_batch_needs_all_the_fitted_rows(model):
    table = sparse.csr_array(VALUES * KNOWN)
    model.fit(table[:190])
    with pytest.raises(ValueError, match="new rows or the first ones"):
        model.partial_fit(table[190:])
    model.partial_fit(sparse.vstack([sparse.csr_array((190, M)), table[190:]]))
    assert_array_equal(model.complete()[KNOWN], VALUES[KNOWN])


def test_a_ceiling_censors_the_batch_too():
    model = ivmf.CMC(2, ceiling=1, random_state=0).fit(frame(FIRST).clip(upper=1))
    model.partial_fit(frame(KNOWN & ~FIRST).clip(upper=1))
    assert model.columns_["bounded"].sum() == np.sum(VALUES[KNOWN] >= 1)
    assert error(model, np.s_[-5:]) < 0.6 * NOISE


def test_new_rows_bring_their_features():
    traits, model = pd.DataFrame(P, ROWS), clone(MODELS["BayesianMF"])
    model.fit(cells(FIRST), row_features=traits[:-5])
    model.partial_fit(cells(KNOWN & ~FIRST & (np.arange(N) < N - 2)[:, None]), row_features=traits)
    assert error(model, np.s_[-2:]) < 0.5 * NOISE


def test_one_unseen_column_does_not_refuse_a_batch(model):
    model.fit(cells(KNOWN & (COLS != "c7")))
    batch = KNOWN & (np.arange(N) < 9)[:, None]
    with pytest.warns(UserWarning, match="c7"):
        found = model.transform(cells(batch))
    pd.testing.assert_frame_equal(found, model.transform(cells(batch & (COLS != "c7"))))

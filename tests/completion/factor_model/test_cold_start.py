"""Rows and columns that come with their features after the fit, against listing them in it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import ivmf
from tests.completion.factor_model.test_side_information import (
    COLD,
    FORMS,
    NAMES,
    NOISE,
    TRAITS,
    VALUES,
    M,
    Q,
    at_random,
    cells,
    fit,
    rmse,
)
from tests.convergence import cut_short

pytestmark = cut_short

TRAIN, NEW = cells(at_random(0.2) & ~COLD[:, None]), (NAMES[COLD, None], np.arange(M))


@pytest.fixture(scope="module")
def model():
    return fit(TRAIN, row_features=TRAITS[~COLD])


@pytest.mark.parametrize("pattern", [False, True])
def test_a_new_id_gets_the_answers_of_one_that_was_listed(pattern):
    later = fit(TRAIN, pattern=pattern, row_features=TRAITS[~COLD])
    listed, given = fit(TRAIN, pattern=pattern, row_features=TRAITS), {"row_features": TRAITS[COLD]}
    assert rmse(later.predict(*NEW, **given), listed.predict(*NEW)) < 0.15 * NOISE
    ends = later.predict_interval(*NEW, **given), listed.predict_interval(*NEW)
    assert np.ptp(ends[0], 0).mean() == pytest.approx(np.ptp(ends[1], 0).mean(), rel=0.02)
    chances = later.predict_proba(*NEW, above=1, **given), listed.predict_proba(*NEW, above=1)
    assert rmse(*chances) < 0.03


@pytest.mark.parametrize("form", ["classes", "several in a cell", "dates", "sparse and wide"])
def test_a_saved_model_reads_new_features_as_it_read_the_first(form, tmp_path):
    table = FORMS[form]
    first = (table[0][~COLD], NAMES[~COLD]) if isinstance(table, tuple) else table[~COLD]
    (model := fit(TRAIN, row_features=first)).save(tmp_path / "model.npz")
    found = ivmf.load(tmp_path / "model.npz").predict(*NEW, row_features=table)
    assert_array_equal(found, model.predict(*NEW, row_features=table))
    assert rmse(found, VALUES[COLD]) < 0.5 * VALUES[COLD].std()


def test_no_answer_depends_on_its_batch(model, monkeypatch):
    whole = model.predict_interval(NAMES[:, None], np.arange(M), row_features=TRAITS)
    assert_array_equal(whole.lo[~COLD], model.predict_interval(NAMES[~COLD, None], np.arange(M)).lo)
    assert model.predict_interval("c9", 3, row_features=TRAITS[9:10]).hi == pytest.approx(
        whole.hi[9, 3], abs=1e-4
    )
    monkeypatch.setattr("ivmf.completion.factor_model.feature_prior.NUMBERS_AT_ONCE", 2000)
    in_runs = model.predict_interval(NAMES[:, None], np.arange(M), row_features=TRAITS[::-1])
    assert_allclose(in_runs, whole, atol=1e-4)


def test_a_new_row_meets_a_new_column():
    targets, known = pd.DataFrame(Q), at_random(0.3) & ~COLD[:, None] & (np.arange(M) < 100)
    model = fit(cells(known), row_features=TRAITS[~COLD], col_features=targets[:100])
    found = model.predict(NEW[0], np.arange(100, M), row_features=TRAITS, col_features=targets)
    assert rmse(found, VALUES[COLD, 100:]) < 1.2 * NOISE


def test_a_matrix_without_ids_goes_by_position():
    known, features = at_random(0.2)[:250], TRAITS.to_numpy()
    model = fit(sparse.coo_array(VALUES[:250] * known), row_features=features[:250])
    found = model.predict(np.arange(250, 300)[:, None], np.arange(M), row_features=features)
    assert rmse(found, VALUES[250:]) < 1.2 * NOISE
    with pytest.raises(ValueError, match=r"no ids.*\(matrix, ids\)"):
        model.predict(250, 0, row_features=features[250:])


def test_columns_of_features_meet_by_name():
    named = TRAITS.set_axis(["mass", "charge"], axis=1)
    model = fit(TRAIN, row_features=named[~COLD])
    found = model.predict(*NEW, row_features=named.assign(note="x").iloc[:, ::-1])
    assert_array_equal(found, model.predict(*NEW, row_features=named))
    with pytest.raises(ValueError, match="has no column 'charge'"):
        model.predict(*NEW, row_features=named[["mass"]])


def test_a_new_id_that_the_features_lack_is_named(model):
    with pytest.warns(UserWarning, match=r"lacks 1 of the new ids \('?stranger"):
        found = model.predict(["c4", "stranger"], 0, row_features=TRAITS)
    assert found[1] == pytest.approx(model.predict("stranger", 0), abs=1e-5)


def test_features_need_a_fit_that_had_them(model):
    with pytest.raises(ValueError, match="effects of col_features: fit it with those"):
        model.predict("c0", 0, col_features=Q)

"""The hits of two kinase assays, and MovieLens's stars, on held-out cells."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from benchmarks.assays import DAVIS_HIT, KIBA_HIT, davis_cells, kiba_split
from benchmarks.ratings import movielens_u1
from ivmf import BayesianMF
from tests.convergence import cut_short


@cut_short
def test_kibas_hits_are_expected_and_inform_the_fit(data):
    train, test = kiba_split(data)
    model = BayesianMF(max_iter=100, random_state=0, n_jobs=1).fit(train)
    assert model.n_components_ > 20
    assert np.mean((model.predict(test) - test.lo) ** 2) < 0.17
    expected = model.predict_proba(test, above=KIBA_HIT).sum()
    assert expected == pytest.approx(np.sum(test.lo > KIBA_HIT), rel=0.05)
    assert model.wild_cells_.empty


@cut_short
def test_davis_stays_one_quantity_although_most_of_it_is_at_its_limit(data):
    train, test = davis_cells(data).split(1 / 6, random_state=0)
    model = BayesianMF(max_iter=100, random_state=0, n_jobs=1).fit(train)
    assert set(model.columns_["scale"]) == {"linear"}
    assert np.mean((model.predict(test) - test.lo) ** 2) < 0.23
    expected = model.predict_proba(test, above=DAVIS_HIT).sum()
    assert expected == pytest.approx(np.sum(test.lo > DAVIS_HIT), rel=0.1)


def test_movielens_stays_on_its_scale_and_gets_lists_that_beat_popularity(data):
    train, test = movielens_u1(data)
    model = BayesianMF(random_state=0, n_jobs=1).fit(train)
    assert -model.score(test) < 0.883
    assert log_loss(test.lo, model.predict_levels(test)) < 1.192
    assert not model.predict_proba(test, above=5).any()
    assert model.predict_interval(test.rows, test.cols).hi.max() == 5

    liked = test[test.lo >= 4]
    lists = model.recommend(np.unique(liked.rows))
    hits = set(zip(liked.rows, liked.cols, strict=True))
    assert np.mean([pair in hits for pair in zip(lists.row, lists.col, strict=True)]) >= 0.4

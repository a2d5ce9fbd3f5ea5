"""The rank of BayesianMF, which grows while held-out cells gain, within a budget."""

from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ivmf
from ivmf import BayesianMF, Observations
from tests.convergence import cut_short
from tests.thread_ranks import on_ranks

pytestmark = cut_short

SHAPE = 120, 90


def matrix(rank):
    """Return the truth, and 60% of its cells with noise."""
    random = np.random.default_rng(0)
    truth = random.normal(size=(SHAPE[0], rank)) @ random.normal(size=(rank, SHAPE[1]))
    known = random.random(SHAPE) < 0.6
    values = (truth + random.normal(0, 0.5, SHAPE))[known]
    return truth, Observations.from_positions(*np.nonzero(known), values, shape=SHAPE)


def bayes(*rank, **settings):
    return BayesianMF(*rank, **{"max_iter": 100, "random_state": 0, "n_jobs": 1} | settings)


def everywhere(model):
    return model.predict(*np.indices(SHAPE))


@pytest.fixture(scope="module")
def grown():
    return bayes().fit(matrix(14)[1])


def test_the_rank_grows_past_the_true_one_and_does_as_well(grown):
    truth, cells = matrix(14)
    assert grown.n_components_ == 20
    assert "40 did no better" in grown.reasons_["rank"]
    assert "300 seconds on one core and 256 MB" in grown.reasons_["rank"]
    best, short = (np.std(everywhere(bayes(rank).fit(cells)) - truth) for rank in (14, 10))
    assert np.std(everywhere(grown) - truth) < 1.1 * best < 0.5 * short


def test_a_low_rank_matrix_stays_at_the_first_rank():
    assert bayes().fit(matrix(3)[1]).reasons_["rank"].startswith("10, as some components are idle")


def test_the_fit_says_when_its_memory_stops_the_rank():
    with pytest.warns(UserWarning, match=r"budget of 1 MB.*pass n_components=20"):
        assert bayes(draw_memory=1).fit(matrix(14)[1]).n_components_ == 10


def test_the_fit_says_when_its_time_stops_the_rank(monkeypatch):
    monkeypatch.setattr("ivmf.completion.choices.rank.SECONDS", 0.04)
    with pytest.warns(UserWarning, match=r"budget of about 0.04 seconds.*n_components=40"):
        assert bayes().fit(matrix(30)[1]).n_components_ == 20


def test_a_budget_that_only_stops_idle_components_gives_no_warning():
    assert bayes(draw_memory=1).fit(matrix(3)[1]).n_components_ == 10


def test_threads_and_checkpoints_change_no_bit(grown, tmp_path):
    resumed, runs = None, 0
    while resumed is None:
        with suppress(ivmf.Interrupted), ivmf.checkpointing(tmp_path, time_limit=0.25):
            runs += 1
            resumed = bayes(n_jobs=2).fit(matrix(14)[1])
    assert runs > 1
    assert resumed.reasons_ == grown.reasons_
    assert_array_equal(everywhere(resumed), everywhere(grown))


def test_processes_settle_the_rank_of_one(grown):
    for model in on_ranks(2, lambda _: bayes().fit(ivmf.mpi.shard(matrix(14)[1]))):
        assert model.reasons_["rank"] == grown.reasons_["rank"]
        assert_allclose(everywhere(model), everywhere(grown), atol=1e-3)


def test_columns_at_unlike_levels_leave_the_loss_and_the_rank_true():
    """The first sweeps blame the rows for those levels, and the rows' weights then stay low."""
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 2)) @ random.normal(0, 0.3, (2, 800)) + random.normal(0, 2, 800)
    X += random.normal(0, 0.4, X.shape)
    model = bayes().fit(X)
    assert model.reasons_["rank"].startswith("10, as some components are idle")
    assert model.loss_history_[-1] * model._fit.transform.typical_spread**2 == pytest.approx(
        0.4**2, rel=0.1
    )

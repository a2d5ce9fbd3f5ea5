"""The default method."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import ivmf
from benchmarks.realdata import INTERVAL_TABLES, interval_table, rating_ranges
from ivmf import ISVD, IntervalArray, h_mean_by_rank, isvd
from ivmf.datasets import make_uniform

SIGNED = make_uniform(30, 8, random_state=0) - 0.6
small_tables = st.tuples(st.integers(1, 6), st.integers(1, 6), st.just(2)).flatmap(
    lambda shape: arrays(np.int64, shape, elements=st.integers(0, 4)).map(np.sort)
)


def test_a_matrix_of_the_fitted_form_is_recovered():
    rng = np.random.default_rng(0)
    U, V = (F / np.linalg.norm(F, axis=0) for F in (rng.random((30, 3)), rng.random((8, 3))))
    S_lo, S_hi = np.array([5.0, -3, 1]), np.array([9.0, 4, 1.2])
    factors = isvd(IntervalArray(U * S_lo @ V.T, U * S_hi @ V.T), 3)
    assert_allclose([factors.S.lo, factors.S.hi], [S_lo, S_hi], rtol=1e-3)
    assert_allclose(factors.V, V, atol=1e-3)


@given(small_tables, st.data())
def test_it_is_never_worse_than_isvd4_on_non_negative_data(X, data):
    rank = data.draw(st.integers(1, min(X.shape[:2])))
    assert isvd(X, rank).h_mean(X) >= isvd(X, rank, method="isvd4").h_mean(X) - 1e-12


@given(small_tables, st.data())
def test_components_do_not_grow_and_cancel(X, data):
    X = X - 2
    S = isvd(X, data.draw(st.integers(1, min(X.shape[:2])))).S
    assert np.abs([S.lo, S.hi]).max() <= 20 * np.linalg.norm(X)


def test_narrow_ranges_around_a_large_offset_keep_their_small_components():
    mid = 1013 + np.random.default_rng(0).random((50, 4))
    X = IntervalArray(-mid - 1e-3, -mid + 1e-3)
    assert_allclose(isvd(X, 4).reconstruct().mid, -mid, atol=2e-3)


def test_it_gives_the_same_bits_every_time():
    assert_array_equal(isvd(SIGNED, 4).U, isvd(SIGNED, 4).U)


def test_too_few_steps_give_a_warning_and_progress_goes_to_standard_error(capsys):
    with pytest.warns(RuntimeWarning, match="max_iter=2"):
        assert ISVD(4, max_iter=2, verbose=True).fit(SIGNED).n_iter_ == 2
    assert "joint: step 2 of 2" in capsys.readouterr().err


def test_an_interrupted_fit_resumes_to_the_same_bits(tmp_path):
    for _ in range(5):
        with pytest.raises(ivmf.Interrupted), ivmf.checkpointing(tmp_path, time_limit=0):
            ISVD(4).fit(SIGNED)
    with ivmf.checkpointing(tmp_path):
        resumed = ISVD(4).fit(SIGNED)
    assert_array_equal(resumed.decomposition_.U, isvd(SIGNED, 4).U)


@pytest.mark.parametrize("name", INTERVAL_TABLES)
def test_real_tables_improve_with_rank_whatever_their_sign(data, name):
    X = interval_table(data, name)
    scores, negated = (list(h_mean_by_rank(table).values()) for table in (X, -X))
    assert scores == sorted(scores) and negated == sorted(negated)
    assert_allclose(scores[1:], negated[1:], atol=0.01)


@pytest.mark.parametrize(
    ("load", "name", "rank", "least"),
    [
        (interval_table, "china-temp", 2, 0.85),
        (rating_ranges, "movielens-100k", 19, 0.87),
        (rating_ranges, "epinions", 27, 0.835),
    ],
)
def test_it_reaches_its_accuracy_on_real_data(data, load, name, rank, least):
    X = load(data, name)
    assert isvd(X, rank).h_mean(X) >= least

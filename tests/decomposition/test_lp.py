import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ivmf import IntervalArray, isvd
from ivmf.decomposition.lp import check_size, eigenpair_bounds


def symmetric(A):
    return np.triu(A) + np.triu(A, 1).swapaxes(-1, -2)


def sampled_eigenpairs(gram, rng, count=300):
    """Decompose corners and interior matrices, in descending order."""
    shares = rng.random((count, *gram.shape))
    shares[::2] = shares[::2].round()
    values, vectors = np.linalg.eigh(gram.lo + symmetric(shares) * (gram.hi - gram.lo))
    return values[:, ::-1], vectors[:, :, ::-1]


def assert_contains_samples(gram, rng):
    values, vectors = eigenpair_bounds(gram, len(gram))
    sampled_values, sampled_vectors = sampled_eigenpairs(gram, rng)
    assert values.contains(sampled_values).all()
    slack = IntervalArray(-1e-15, 1e-15)
    either_sign = [(vectors + slack).contains(s * sampled_vectors).all(axis=1) for s in (1, -1)]
    assert np.logical_or(*either_sign).all()
    assert (np.diff(values.lo) <= 0).all()
    assert (np.diff(values.hi) <= 0).all()


@settings(max_examples=30)
@given(
    st.integers(1, 5),
    st.sampled_from([0, 1e-10, 1e-4, 1e-2, 0.1, 2]),
    st.sampled_from([1, 1e-200, 1e200]),
    st.booleans(),
    st.integers(0, 2**32),
)
def test_bounds_contain_the_eigenpairs_of_sampled_matrices(m, width, scale, positive, seed):
    rng = np.random.default_rng(seed)
    lo = symmetric(rng.random((m, m)) if positive else rng.normal(size=(m, m)))
    hi = lo + width * symmetric(rng.random((m, m)))
    assert_contains_samples(IntervalArray(lo * scale, hi * scale), rng)


def test_entries_that_change_sign_are_contained():
    gram = IntervalArray.from_midrad(np.diag([3.0, 2, 1]), 0.01)
    assert_contains_samples(gram, np.random.default_rng(0))


def test_narrow_ranges_give_bounds_close_to_the_sampled_spread():
    rng = np.random.default_rng(1)
    Q = np.linalg.qr(rng.normal(size=(4, 4)))[0]
    gram = IntervalArray.from_midrad(symmetric(Q * [20, 9, 8, 1] @ Q.T), 1e-4)
    values, vectors = eigenpair_bounds(gram, 4)
    sampled_values, sampled_vectors = sampled_eigenpairs(gram, rng, count=20_000)
    assert_allclose(values.width, np.ptp(sampled_values, axis=0), rtol=1e-3)
    assert (vectors.width < 4 * np.ptp(np.abs(sampled_vectors), axis=0)).all()


def test_a_vector_whose_eigenvalue_may_meet_another_is_undetermined():
    _, vectors = eigenpair_bounds(IntervalArray.from_midrad(np.diag([9, 2.1, 2]), 0.1), 3)
    assert vectors.width[:, 0].max() < 0.1
    assert (vectors.width[:, 1:] == 2).all()


def test_isvd_by_lp_approaches_the_svd_as_ranges_narrow():
    mid = np.random.default_rng(0).random((12, 4))
    X = IntervalArray.from_midrad(mid, 1e-6)
    factors = isvd(X, 4, method="lp")
    assert_allclose(factors.S.mid, np.linalg.svd(mid, compute_uv=False), rtol=1e-3)
    assert factors.h_mean(X) > 0.999


def test_the_papers_default_size_is_accepted_and_larger_ones_refused():
    check_size(250, 20)
    for m, rank in [(251, 1), (250, 21)]:
        with pytest.raises(ValueError, match="limited to 250 columns and 5,000 entries"):
            check_size(m, rank)


def test_undetermined_components_are_zero_in_every_factor_and_warned_of():
    X = IntervalArray.from_midrad(np.random.default_rng(0).random((12, 4)) + 1, 0.05)
    with pytest.warns(RuntimeWarning, match="2 of 3 components are undetermined"):
        factors = isvd(X, 3, method="lp")
    for factor in (factors.U, factors.S.hi[None], factors.V):
        assert factor.any(axis=0).tolist() == [True, False, False]

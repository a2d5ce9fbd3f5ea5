"""Row shards and streamed blocks give the answers of the plain computation."""

import tracemalloc

import numpy as np
import pytest

from ivmf import ISVD, IntervalArray, IntervalPCA, isvd
from ivmf.datasets import make_uniform
from ivmf.metrics import h_mean
from tests.ends import assert_allclose
from tests.thread_ranks import on_ranks


def on_shards(job, X):
    """Run `job` on four shards, which are empty, one row, most rows and three rows."""
    shards = [X[:0], X[:1], X[1:-3], X[-3:]]
    return on_ranks(4, lambda group: job(shards[group.rank]))


def awkward(shape, signed):
    """The first shard with rows holds only points, and only the last can be negative."""
    X = make_uniform(*shape, random_state=0)
    lo = np.vstack([X.hi[:1], X.lo[1:-1], X.lo[-1:] - signed])
    return IntervalArray(lo, X.hi)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("shape", [(17, 6), (9, 20)])
@pytest.mark.parametrize(
    ("method", "target"),
    [("joint", "b"), ("isvd0", "c"), ("isvd1", "a"), ("isvd2", "b")]
    + [(method, target) for method in ("isvd3", "isvd4") for target in "ab"],
)
def test_isvd_on_shards_equals_the_serial_result(method, target, shape, signed):
    def job(X):
        model = ISVD(3, method=method, target=target).fit(X)
        return model.decomposition_, model.decomposition_.h_mean(X), model.score(X)

    X = awkward(shape, signed)
    (serial, *scores), results = job(X), on_shards(job, X)
    assert_allclose(np.concatenate([factors.U for factors, *_ in results]), serial.U, atol=1e-8)
    for factors, *shard_scores in results:
        assert_allclose(factors.S, serial.S, atol=1e-8)
        assert_allclose(factors.V, serial.V, atol=1e-8)
        assert shard_scores == pytest.approx(scores)


@pytest.mark.parametrize("shape", [(17, 6), (9, 20), (9, 200)])
@pytest.mark.parametrize("method", ["centers", "vertices"])
def test_pca_on_shards_equals_the_serial_result(method, shape):
    def job(X):
        return IntervalPCA(3, method=method, standardize=True).fit_transform(X)

    X = awkward(shape, signed=True)
    assert_allclose(np.concatenate(on_shards(job, X)), job(X), atol=1e-10)


def test_a_bad_cell_in_one_shard_stops_every_process_with_its_place():
    def job(X):
        with pytest.raises(ValueError) as error:
            isvd(X, 2)
        return str(error.value)

    X = np.ones((9, 3))
    X[7, 2] = np.nan
    messages = on_shards(job, IntervalArray(X, 2))
    assert [message[:15] for message in messages] == ["row 7, column 2"] * 4


def test_gaps_in_one_shard_are_filled_as_in_the_serial_fit():
    def job(X):
        model = ISVD(2, standardize=True).fit(X)
        return model.transform(X), model.score(X)

    X = awkward((17, 6), signed=True)
    X = np.where(np.eye(17, 6, -14), np.nan, X)
    (scores, score), results = job(X), on_shards(job, X)
    assert_allclose(np.concatenate([part for part, _ in results]), scores, atol=1e-8)
    assert_allclose([each for _, each in results], score)


def test_a_float32_memory_map_is_streamed(tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "X.npy", rng.random((80_000, 100, 2), dtype=np.float32).cumsum(axis=2))
    pairs = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    pca, factors = IntervalPCA(2).fit(pairs), isvd(pairs, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pairs.nbytes / 3
    mid = (pairs[..., 0].astype(float) + pairs[..., 1]) / 2
    assert_allclose(pca.explained_variance_, np.linalg.eigvalsh(np.cov(mid.T))[:-3:-1])
    assert factors.h_mean(pairs) == pytest.approx(h_mean(pairs, factors.reconstruct()))

"""Fits under a real mpiexec, against the same fits in one process."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ivmf
from ivmf._runtime.threads import cores_of_rank
from tests import mpi_ranks
from tests.mpi_ranks import findings, mpiexec


@pytest.fixture(scope="module", params=[2, 3])
def ranks(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    np.save(folder / "X.npy", np.arange(14.0).reshape(7, 2))
    return findings(request.param, "agree", folder)


@pytest.fixture(scope="module")
def serial():
    return mpi_ranks.fits(lambda items: items)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", [*mpi_ranks.METHODS, "PCA", "ALS", "SGD", "sampler"])
def test_uneven_and_empty_shards_give_the_serial_result(ranks, serial, kind):
    names = [name for name in serial if kind in name]
    assert names
    for name in names:
        parts = [rank["fits"][name] for rank in ranks]
        if name.startswith("rows of"):
            parts = [np.concatenate(parts)]
        # SGD and the sampler's draws are in single precision.
        assert_allclose(
            parts[0], serial[name], 0, 1e-5 if kind in ("SGD", "sampler") else 1e-8, name
        )
        for part in parts[1:]:
            assert_array_equal(part, parts[0], name)


def test_long_sums_are_taken_in_rank_order_on_every_rank(ranks):
    expected = sum(np.random.default_rng(rank).random((401, 250)) for rank in range(len(ranks)))
    for rank in ranks:
        assert_array_equal(rank["long sum"], expected)


def test_the_traffic_of_a_sweep_does_not_grow_with_the_rows(ranks):
    for rank in ranks:
        assert all(few == many > 0 for few, many in rank["traffic"])


def test_each_rank_maps_its_own_rows(ranks):
    assert all(rank["mapped"] and len(rank["shard"]) >= 2 for rank in ranks)
    assert_array_equal(np.concatenate([rank["shard"] for rank in ranks], axis=None), range(14))


def test_ranks_share_the_cores_of_their_node(ranks):
    assert sum(rank["threads"] for rank in ranks) <= max(len(ranks), os.cpu_count())


@pytest.mark.parametrize(
    ("masks", "cores"),
    [
        ([range(12)] * 3, [4, 4, 4]),
        ([range(4), range(4, 12)], [4, 8]),
        ([range(6), range(6), range(6, 12)], [3, 3, 6]),
        ([range(2)] * 3, [1, 1, 1]),
    ],
)
def test_cores_are_shared_whether_or_not_ranks_are_pinned(masks, cores, monkeypatch):
    monkeypatch.setattr("ivmf._runtime.threads._cpu_limit", lambda: np.inf)
    assert [cores_of_rank(masks, rank) for rank in range(len(masks))] == cores


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [
        ("one rank", 1, "OSError: the last rank's disk is gone"),
        ("late", 1, "rank 1 gives up"),
        ("all ranks", 1, "rank must be an integer from 1 to 3"),
        ("out of step", 1, "ranks 0 and 1 are out of step"),
        ("mixed ids", 1, "must be all integers or all strings"),
        ("shared cell", 1, "two ranks were given the same cells"),
        ("columns of ALS", 1, "the same columns, in the same order"),
        ("columns of ISVD", 1, "the same columns, in the same order"),
        ("trace", 1, "runs in one process"),
        ("memory", 1, "ranks on this node can have"),
        ("signal", 75, "running the same fit again resumes it"),
    ],
)
def test_any_failure_ends_all_ranks_with_one_message(ranks, name, status, message):
    statuses, texts = zip(*(rank["endings"][name] for rank in ranks), strict=True)
    assert set(statuses) == {status}
    (text,) = filter(None, texts)
    assert message in text.splitlines()[-1]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def test_a_failure_leaves_no_process_even_if_the_others_never_ask(tmp_path):
    job = mpiexec(2, mpi_ranks.__file__, "stuck", tmp_path)
    assert job.returncode != 0  # After an abort the launcher chooses it: mostly 1, at times 255.
    assert job.stderr.count("OSError: the disk is gone") == 1
    pids, deadline = [path.read_text() for path in tmp_path.glob("*.pid")], time.monotonic() + 10
    assert len(pids) == 2
    while any(map(is_running, pids)):
        assert time.monotonic() < deadline


def test_a_job_killed_at_random_moments_resumes_to_the_same_bits(tmp_path):
    for seed, victim in enumerate(["als", "sgd", "gibbs"]):
        job = mpiexec(2, mpi_ranks.__file__, "resume", tmp_path, victim, seed)
        assert job.returncode and "Traceback" not in job.stderr
        assert any((tmp_path / victim).rglob("checkpoint.npz"))
    for rank in findings(2, "resume", tmp_path, "none", 0):
        for name in ("als", "sgd", "gibbs"):
            assert_array_equal(*rank[name])
    assert len(list((tmp_path / "gibbs").rglob("*.npz"))) == 2  # One for each rank.


def test_without_mpi4py_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(ImportError, match=r"pip install 'ivmf\[mpi\]'"):
        ivmf.mpi.world()

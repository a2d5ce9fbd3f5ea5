"""What a scheduler, a launcher or a shared file system does to a job."""

import fcntl
import os
import stat
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import ivmf
from ivmf._runtime import threads
from ivmf._runtime.atomic import exclusive
from ivmf._runtime.checkpoint import Checkpoint
from ivmf.cli import main
from tests.convergence import cut_short
from tests.mpi_ranks import blas_pools, mpiexec

X = np.random.default_rng(0).random((30, 8))


@pytest.fixture
def command(tmp_path):
    np.save(tmp_path / "X.npy", X)
    return ["decompose", str(tmp_path / "X.npy"), "--rank", "2", "-o", str(tmp_path / "out"), "-q"]


def test_binding_threads_leaves_a_rank_its_cores(monkeypatch):
    code = "import ivmf._runtime.threads as t, ivmf\nwith ivmf.mpi.world(): print(t.thread_count())"
    free = mpiexec(1, "-c", code).stdout
    monkeypatch.setenv("OMP_PROC_BIND", "true")
    assert int(mpiexec(1, "-c", code).stdout) == int(free)


def test_copies_that_mpi_did_not_join_are_refused(command, tmp_path):
    pytest.importorskip("mpi4py")
    variables = os.environ | {"SLURM_STEP_NUM_TASKS": "8"}
    words = [sys.executable, "-m", "ivmf", *command, "--mpi"]
    job = subprocess.run(words, env=variables, capture_output=True, text=True, timeout=60)
    assert job.returncode == 2 and "srun --mpi=pmix" in job.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_copies_without_mpi_need_a_folder_each(variable, command, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(variable, "4")
    assert main(command) == 0
    with exclusive(tmp_path / "out"):
        assert main(command) == 2
    assert "add --mpi" in capsys.readouterr().err


def test_the_lock_is_one_that_nfs_shows_to_other_nodes(tmp_path, monkeypatch):
    locked, flock = [], fcntl.flock

    def spy(file, operation):
        if not locked:  # The last holder lets go between the opening and the locking.
            next(tmp_path.iterdir()).unlink()
        locked.append(stat.S_ISREG(os.fstat(file.fileno()).st_mode) and file.writable())
        flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", spy)
    with exclusive(tmp_path), pytest.raises(ValueError, match="another running job"):
        exclusive(tmp_path).__enter__()
    assert locked == [True] * 3 and not any(tmp_path.iterdir())


@cut_short
@pytest.mark.filterwarnings("ignore:IntervalNMF was still improving")
@pytest.mark.parametrize(
    "model",
    [
        ivmf.IntervalNMF(3, tol=0, random_state=0),
        ivmf.CMC(3, alpha=1e3, biases=True, solver="sgd", tol=0, random_state=0),
    ],
)
def test_a_higher_max_iter_takes_only_the_further_steps(model, tmp_path, monkeypatch):
    expected, steps = clone(model).set_params(max_iter=9).fit(X), []
    with ivmf.checkpointing(tmp_path):
        clone(model).set_params(max_iter=5).fit(X)
    after_step = Checkpoint.after_step
    monkeypatch.setattr(Checkpoint, "after_step", lambda *a, **k: steps.append(after_step(*a, **k)))
    with ivmf.checkpointing(tmp_path):
        longer = clone(model).set_params(max_iter=9).fit(X)
    assert len(steps) == 4
    np.testing.assert_array_equal(longer.components_, expected.components_)
    with pytest.raises(ValueError, match="max_iter was 9"), ivmf.checkpointing(tmp_path):
        clone(model).set_params(max_iter=5).fit(X)


@pytest.mark.parametrize("model", [ivmf.CMC(2, random_state=0), ivmf.BayesianMF(2, random_state=0)])
def test_following_the_advice_to_raise_max_iter_converges(model, tmp_path):
    with pytest.warns(ConvergenceWarning, match="raise max_iter"), ivmf.checkpointing(tmp_path):
        clone(model).set_params(max_iter=3).fit(X)
    with ivmf.checkpointing(tmp_path):
        assert clone(model).set_params(max_iter=900).fit(X).converged_


@pytest.mark.parametrize(
    "job",
    [
        lambda: ivmf.isvd(X, 2),
        lambda: ivmf.h_mean_by_rank(X, [1, 2]),
        lambda: ivmf.ISVD(2).fit(X),
        lambda: ivmf.IntervalPCA(2).fit(X),
    ],
)
def test_a_quota_of_one_core_holds_blas_to_one_thread(job, monkeypatch):
    seen = set()

    def spy(frame, event, _):
        if event == "call" and frame.f_code.co_name == "sum":  # The communicator's.
            seen.update(pool["num_threads"] for pool in blas_pools())

    monkeypatch.setattr(threads, "_cpu_limit", lambda: 1.0)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    with threadpool_limits(2, "blas"):
        sys.setprofile(spy)
        try:
            job()
        finally:
            sys.setprofile(None)
        assert {pool["num_threads"] for pool in blas_pools()} == {2}
    assert seen == {1}


def test_the_log_says_how_the_time_limit_was_read(command, tmp_path, capsys):
    assert main([*command, "--checkpoint", str(tmp_path / "saved"), "--time-limit", "90"]) == 0
    assert "time limit: 90 seconds" in capsys.readouterr().out

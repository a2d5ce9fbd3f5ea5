"""Starting MPI jobs, and what their ranks run: mpiexec -n N python mpi_ranks.py SCENARIO FOLDER ...

Starting a job is slow, so a scenario makes many fits, and leaves its findings for the tests.
"""

import contextlib
import io
import json
import os
import pickle
import random
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
import time
import warnings
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

import ivmf
from ivmf._runtime import communicator, iteration, memory, parts, threads
from ivmf._runtime.checkpoint import Checkpoint
from ivmf.cli import main
from ivmf.datasets import make_uniform

N, M = 90, 40
METHODS = ["joint", "isvd0", "isvd1", "isvd2", "isvd3", "isvd4"]


MPIEXEC = (
    os.getenv("MPIEXEC")
    or shutil.which("mpiexec", path=sysconfig.get_path("scripts"))
    or shutil.which("mpiexec")
)
# For Open MPI 4 and 5: more ranks than cores, a quiet launcher, and a container's user.
OPEN_MPI = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_orte_execute_quiet": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def mpiexec(size, *arguments):
    if not (MPIEXEC and find_spec("mpi4py")):
        pytest.skip("needs mpi4py and mpiexec: pip install mpi4py mpich")
    unlimited = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    command = [MPIEXEC, "-n", str(size), sys.executable, *map(str, arguments)]
    limits = {"MPIEXEC_TIMEOUT": "240"} | OPEN_MPI
    return subprocess.run(
        command, capture_output=True, text=True, timeout=250, env=unlimited | limits
    )


def findings(size, scenario, folder, *arguments):
    job = mpiexec(size, __file__, scenario, folder, *arguments)
    assert job.returncode == 0, job.stderr
    return [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(size)]


def uneven(items, group):
    """A fifth and the rest; of three ranks, the first has nothing."""
    cuts = [0, 0, len(items) // 5, len(items)][-group.size - 1 :]
    return getattr(items, "iloc", items)[cuts[group.rank] : cuts[group.rank + 1]]


def ratings():
    rng = np.random.default_rng(0)
    table = rng.normal(1, 1, (N, 2)) @ rng.normal(1, 1, (2, M)) + rng.normal(0, 0.3, (N, M))
    table[rng.random((N, M)) < 0.4] = np.nan
    rows, cols = rng.permutation(np.argwhere(~np.isnan(table))).T
    return table, rows, cols


def fits(part):
    """Return the results of all fits, where `part` takes this process's shard of any input."""
    found = {}
    shapes = {
        "tall": make_uniform(60, 8, random_state=0),
        "wide": make_uniform(9, 40, random_state=1),
    }
    for shape, X in shapes.items():
        for method in METHODS:
            target = "b" if method in ("joint", "isvd0") else "a"
            model = ivmf.ISVD(3, method=method, target=target).fit(part(X))
            factors = model.decomposition_
            U, S, V = (ivmf.IntervalArray(F) for F in (factors.U, factors.S, factors.V))
            found[f"{method} {shape}"] = np.concatenate([S.lo, S.hi, V.lo, V.hi], axis=None)
            found[f"rows of {method} {shape}"] = np.hstack([U.lo, U.hi])
        for method in ("centers", "vertices"):
            model = ivmf.IntervalPCA(3, method=method, standardize=True).fit(part(X))
            found[f"PCA {method} {shape}"] = model.transform(X)

    table, rows, cols = ratings()
    values, (i, j) = table[rows, cols], np.indices((N, M))
    cells = part(ivmf.Observations.from_positions(rows, cols, values))
    model = ivmf.CMC(3, ceiling=4, max_iter=20, random_state=0).fit(cells)
    found["ALS by default"] = np.append(model.predict(i, j), [model.alpha_, model.n_iter_])
    many = np.random.default_rng(0).integers(0, (N, M), (140_000, 2)).T  # for a grid of 4 x 4
    repeats = ivmf.Observations.from_positions(*many, np.nan_to_num(table)[*many])
    found["SGD"] = ivmf.PMF(3, max_iter=5, random_state=0).fit(part(repeats)).predict(i, j)
    ranges = ivmf.Observations.from_positions(*many, repeats.lo, repeats.lo + 1 + many[1] % 3)
    model = ivmf.PMF(3, max_iter=5, random_state=0).fit(part(ranges))
    found["SGD of ranges"] = np.array(model.predict_range(i, j))
    order = part(np.lexsort((cols, rows)))
    cells = ivmf.Observations.from_positions(rows[order], cols[order], values[order])
    model = ivmf.BayesianMF(3, ceiling=4, max_iter=30, random_state=0).fit(cells)
    found["sampler"] = np.array([model.predict(i, j), *model.predict_interval(i, j)])

    # In column order, so that a shard lacks most labels, and the column that has a limit.
    names = np.array([f"u{k}" for k in range(N)])
    order = part(np.lexsort((names[rows], cols)))
    labelled = ivmf.Observations(names[rows[order]], 7 * cols[order], values[order])
    traits = pd.DataFrame({"mean": np.nanmean(table, axis=1), "kind": list("abc") * 30}, names)
    traits = traits.rename({"u0": "cold"})
    model = ivmf.BayesianMF(3, ceiling=4, pattern=True, max_iter=26, random_state=0)
    for form, X in {"labels": labelled, "blocks": part(pd.DataFrame(table, names))}.items():
        model.fit(X, row_features=traits)
        found[f"informed sampler on {form}"] = model.predict(["cold", *names], 7)
    fixed = {"max_iter": 10, "alpha": 1.0, "biases": True, "random_state": 0}
    model = ivmf.CMC(3, ceiling={0: 2.0}, **fixed).fit(labelled)
    found["ALS on labels"] = model.predict(names[i], 7 * j)

    model = ivmf.CMC(3, floor=0, **fixed).fit(part(pd.DataFrame(table, index=names)))
    found["ALS on blocks"] = model.predict(names[i], j)
    found["rows of ALS on blocks"] = model.complete().to_numpy()
    return found


def ending(block):
    """Run `block` in a job of its own, and return this rank's exit status and messages."""
    with contextlib.redirect_stderr(io.StringIO()) as messages:
        try:
            with ivmf.mpi.world() as group:
                block(group)
        except SystemExit as stop:
            return stop.code, messages.getvalue()
    return 0, messages.getvalue()


def endings(folder):
    table = ratings()[0]

    def on_the_last_rank(group):
        if group.rank == group.size - 1:
            raise OSError("the last rank's disk is gone")
        ivmf.CMC().fit(table)

    def after_the_fit(group):
        ivmf.isvd(np.eye(3), 1)
        if group.rank == 1:
            sys.exit("rank 1 gives up")

    def signalled(group):
        with ivmf.checkpointing(folder / "signalled"):
            if group.rank == 1:
                signal.raise_signal(signal.SIGUSR1)
            ivmf.CMC().fit(ivmf.mpi.shard(table))

    def ids(group):
        return ivmf.Observations(["a" if group.rank else 1], [group.rank], [1.0])

    def columns(group):
        return pd.DataFrame(np.eye(2), columns=["x", "y"] if group.rank else ["y", "x"])

    blocks = {
        "one rank": on_the_last_rank,
        "late": after_the_fit,
        "all ranks": lambda _: ivmf.isvd(np.eye(3), 9),
        "out of step": lambda group: group.rank and ivmf.isvd(np.eye(3), 1),
        "mixed ids": lambda group: ivmf.CMC().fit(ids(group)),
        "shared cell": lambda _: ivmf.CMC().fit(ivmf.Observations(["a"], ["b"], [1.0])),
        "columns of ALS": lambda group: ivmf.CMC().fit(columns(group)),
        "columns of ISVD": lambda group: ivmf.ISVD().fit(columns(group)),
        "trace": lambda _: ivmf.CMC(penalty="trace").fit(table),
        "memory": lambda _: memory.require_memory(0.6 * memory.memory_limit(), "this", "do less"),
        "signal": signalled,
    }
    return {name: ending(block) for name, block in blocks.items()}


def traffic(model, n):
    """Return the bytes that this rank receives in one more sweep over `n` rows."""
    rng, group, received = np.random.default_rng(0), communicator.current(), []
    rows, cols = np.arange(n).repeat(8), rng.integers(0, 100, 8 * n)
    cells = ivmf.Observations.from_positions(rows, cols, rng.normal(size=8 * n))
    with mock.patch.object(
        iteration,
        "_progress",
        lambda *_: contextlib.nullcontext(lambda: received.append(group.received)),
    ):
        model.fit(ivmf.mpi.shard(cells))
    return np.median(np.diff(received))


def agree(folder):
    with ivmf.mpi.world() as group:
        found = {"fits": fits(lambda items: uneven(items, group))}
        found["long sum"] = group.sum(np.random.default_rng(group.rank).random((401, 250)))
        settings = {"max_iter": 12, "log": False, "random_state": 0}
        models = (
            ivmf.CMC(3, alpha=1e3, biases=True, tol=0, **settings),
            ivmf.BayesianMF(3, **settings),
        )
        found["traffic"] = [[traffic(model, n) for n in (200, 2000)] for model in models]
        found["threads"] = max(threads.thread_count(), *(p["num_threads"] for p in blas_pools()))
        found["shard"] = ivmf.mpi.shard(np.load(folder / "X.npy", mmap_mode="r"))
        found["mapped"] = isinstance(found["shard"], np.memmap)
    found["endings"] = endings(folder)
    (folder / f"{group.rank}.pickle").write_bytes(pickle.dumps(found))


def blas_pools():
    return [pool for pool in threadpool_info() if pool["user_api"] == "blas"]


def commands(folder):
    """Run each command of commands.json with --mpi, and keep its status and what it printed."""
    from mpi4py import MPI

    os.chdir(folder)
    found = {}
    for name, words in json.loads(Path("commands.json").read_text()).items():
        parts.MOST_COLLECTED = 0 if "--keep-data" in words else 1 << 28
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                status = main([*words, "--mpi"])
            except SystemExit as stop:
                status = stop.code
        found[name] = status, out.getvalue(), err.getvalue()
    Path(f"{MPI.COMM_WORLD.rank}.pickle").write_bytes(pickle.dumps(found))


def stuck(folder):
    """Rank 1 fails while rank 0 is busy with something that never ends."""
    from ivmf._runtime import mpi_group

    mpi_group.PATIENCE = 0.2
    with ivmf.mpi.world() as group:
        (folder / f"{group.rank}.pid").write_text(str(os.getpid()))
        group.gather(None)
        if group.rank == 1:
            raise OSError("the disk is gone")
        time.sleep(600)


def kill_soon(rng):
    """Send this process SIGKILL a few saves from now: in the save, or in the step after it."""
    save, times, fatal = Checkpoint._save, [], rng.randint(3, 7)
    killer = threading.Timer(0, os.kill, (os.getpid(), signal.SIGKILL))

    def timed_save(self):
        times.append(time.monotonic())
        if len(times) == fatal:
            killer.interval = rng.uniform(0, times[-1] - times[-2])
            killer.start()
        if len(times) == fatal + 2:
            killer.join()
        save(self)

    Checkpoint._save = timed_save


def resume(folder, victim, seed):
    """Fit with checkpoints. Die in the fit named `victim`, or else compare with plain fits."""
    table, rows, cols = ratings()
    rng, found = random.Random(seed), {}
    models = {
        "als": ivmf.CMC(3, ceiling=4, biases=True, max_iter=20, tol=0, random_state=0),
        "sgd": ivmf.PMF(3, max_iter=12, tol=0, random_state=0),
        "gibbs": ivmf.BayesianMF(3, ceiling=4, max_iter=40, random_state=0),
    }
    with ivmf.mpi.world() as group:
        cells = uneven(ivmf.Observations(rows, cols, table[rows, cols]), group)
        for name, model in models.items():
            if name == victim and group.rank == int(seed) % group.size:
                kill_soon(rng)
            with ivmf.checkpointing(folder / name, every=0):
                resumed = model.fit(cells).predict(rows, cols)
            if victim == "none":
                found[name] = resumed, model.fit(cells).predict(rows, cols)
    (folder / f"{group.rank}.pickle").write_bytes(pickle.dumps(found))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])

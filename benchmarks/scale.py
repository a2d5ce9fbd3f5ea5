"""Measure how fits scale: across ranks, beyond memory, and with the number of observations.

python -m benchmarks.scale ranks         # one single-threaded rank against two; needs mpiexec
python -m benchmarks.scale memory-map    # writes 4 GB to the temporary folder
python -m benchmarks.scale size          # 10 against 100 million observations; needs 8 GB

Memory is read from Linux's /proc, except for the memory map, whose pages are not allocated.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np

import ivmf
from ivmf._runtime import communicator
from ivmf.datasets import make_uniform

RANK, CEILING, BATCHES = 10, 5.0, 200
# By millions of observations: about the shapes of MovieLens 10M and of the Netflix Prize data.
SHAPES = {10: (70_000, 10_000), 100: (480_000, 18_000)}
MODELS = {"ALS": partial(ivmf.CMC, alpha=5.0, biases=True, tol=0), "Gibbs": ivmf.BayesianMF}


def make_ratings(millions: int, batches: range) -> ivmf.Observations:
    """Draw some batches of one set of distinct cells. Each is spread over all rows and columns."""
    (n, m), per_batch = SHAPES[millions], millions * 10**6 // BATCHES
    rng = np.random.default_rng(0)
    p, q = (rng.normal(0, 0.6, (size, 5)) for size in (n, m))
    stride = n * m // (per_batch * BATCHES)
    rows, cols = (np.empty((len(batches), per_batch), np.int32) for _ in range(2))
    values = np.empty(rows.shape)
    for at, batch in enumerate(batches):
        rng = np.random.default_rng([1, batch])
        stretches = rng.permutation(per_batch) * BATCHES + batch
        rows[at], cols[at] = np.divmod(stretches * stride + rng.integers(0, stride, per_batch), m)
        values[at] = rng.normal(3.8 + np.einsum("ck,ck->c", p[rows[at]], q[cols[at]]), 0.5)
    np.minimum(values, CEILING, out=values)
    return ivmf.Observations.from_positions(
        rows.ravel(), cols.ravel(), values.ravel(), shape=(n, m)
    )


def resident(field: str) -> int:
    """Return this process's memory in bytes: VmRSS now, or VmHWM at its peak."""
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def fit(name: str, millions: int, sweeps: int, mpi: bool) -> None:
    """Fit on one thread a rank, and print the time, the fullest rank's peak and the last loss."""
    warnings.simplefilter("ignore")  # So few sweeps do not converge.
    model = MODELS[name](RANK, ceiling=CEILING, max_iter=sweeps, random_state=0, n_jobs=1)
    with ivmf.mpi.world() if mpi else nullcontext(communicator.SERIAL) as group:
        model.fit(np.arange(400.0).reshape(20, 20) % 7)  # loads the code, which is not data
        baseline = resident("VmRSS")
        cells = make_ratings(millions, ivmf.mpi.shard(range(BATCHES)))
        group.gather(None)
        start = time.perf_counter()
        model.fit(cells)
        seconds, peak = group.max(
            np.array([time.perf_counter() - start, resident("VmHWM") - baseline])
        )
        if group.rank == 0:
            print(json.dumps([seconds, peak, model.loss_history_[-1]]))


def measure(name: str, millions: int, sweeps: int, ranks: int = 1) -> list[float]:
    """Run `fit` in new processes. One rank runs without MPI."""
    code = f"from benchmarks.scale import fit; fit({name!r}, {millions}, {sweeps}, {ranks > 1})"
    launcher = ["mpiexec", "-n", str(ranks)] if ranks > 1 else []
    return json.loads(subprocess.check_output([*launcher, sys.executable, "-c", code]))


def compare_ranks(name: str, sweeps: int) -> None:
    """Print the speed and the memory of two ranks against those of one process."""
    (t1, peak1, loss1), (t2, peak2, loss2) = (measure(name, 10, sweeps, n) for n in (1, 2))
    np.testing.assert_allclose(loss2, loss1, rtol=1e-6)
    print(
        f"{name:<6} {sweeps} sweeps   one rank {t1:.1f} s, {peak1 / 1e6:.0f} MB   two {t2:.1f} s, "
        f"{peak2 / 1e6:.0f} MB each   {t1 / t2:.2f} x as fast, {peak2 / peak1:.0%} of the memory"
    )


def compare_sizes(name: str, sweeps: int) -> None:
    """Print the cost of an observation among 100 million against that among 10 million."""
    (small, *_), (large, peak, _) = (measure(name, millions, sweeps) for millions in SHAPES)
    print(
        f"{name:<6} {sweeps} sweeps   10 million {small:.1f} s   100 million {large:.1f} s, "
        f"{peak / 1e9:.1f} GB   {large / small / 10:.2f} x the cost of an observation"
    )


def stream_memory_map(n_rows: int = 1_000_000, n_cols: int = 250, rank: int = 20) -> None:
    """Write a matrix to disk, and print what decomposing it allocates."""
    with tempfile.TemporaryDirectory() as folder:
        ends = np.lib.format.open_memmap(Path(folder, "X.npy"), "w+", float, (2, n_rows, n_cols))
        for start in range(0, n_rows, 10_000):
            block = make_uniform(min(10_000, n_rows - start), n_cols, random_state=start)
            ends[:, start : start + len(block)] = block.lo, block.hi
        X = ivmf.IntervalArray(*ends)
        jobs = {m: partial(ivmf.isvd, X, rank, method=m) for m in ("isvd1", "isvd4", "joint")}
        jobs["IntervalPCA"] = partial(ivmf.IntervalPCA(rank, method="vertices").fit, X)
        for name, job in jobs.items():
            tracemalloc.start()
            job()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(f"{name:<12} {X.shape}, {ends.nbytes / 1e9:g} GB: {peak / 1e6:.0f} MB allocated")


def main() -> None:
    """Run the part that the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["ranks", "memory-map", "size"])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--sweeps", type=int, help="by default 30 for ranks and 3 for size")
    options = parser.parse_args()
    if options.part == "memory-map":
        stream_memory_map()
        return
    compare, sweeps = {"ranks": (compare_ranks, 30), "size": (compare_sizes, 3)}[options.part]
    for name in options.models:
        compare(name, options.sweeps or sweeps)


if __name__ == "__main__":
    main()

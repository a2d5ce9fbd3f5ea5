"""Measure how fits scale: across ranks, beyond memory, and with the number of observations.

python -m benchmarks.scale ranks         # one single-threaded rank against two; needs mpiexec
python -m benchmarks.scale memory-map    # writes 4 GB to the temporary folder
python -m benchmarks.scale size          # 10 against 100 million observations; needs 8 GB

Memory is read from Linux's /proc, except for the memory map, whose pages are not allocated.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import ivmf
from benchmarks.speed.harness import resident
from ivmf._runtime import communicator
from ivmf.completion.shards import Side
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


class Cost(NamedTuple):
    """What one fit took on its slowest and fullest rank, and the loss that it reached."""

    seconds: float
    fastest_sweep: float  # the one that a shared machine disturbed least
    peak: float  # bytes over those of the idle interpreter
    loss: float


def fit(name: str, millions: int, sweeps: int, mpi: bool) -> None:
    """Fit on one thread a rank, and print the `Cost`."""
    warnings.simplefilter("ignore")  # So few sweeps do not converge.
    model = MODELS[name](RANK, ceiling=CEILING, max_iter=sweeps, random_state=0, n_jobs=1)
    share, half_sweeps = Side.share, []

    def timed_share(*arguments: Any) -> None:
        share(*arguments)
        half_sweeps.append(time.perf_counter())

    with ivmf.mpi.world() if mpi else nullcontext(communicator.SERIAL) as group:
        model.fit(np.arange(400.0).reshape(20, 20) % 7)  # loads the code, which is not data
        baseline = resident("VmRSS")
        cells = make_ratings(millions, ivmf.mpi.shard(range(BATCHES)))
        group.gather(None)
        start = time.perf_counter()
        with mock.patch.object(Side, "share", timed_share):
            model.fit(cells)
        seconds, sweep = time.perf_counter() - start, np.diff(half_sweeps[::2]).min()
        cost = [seconds, sweep, resident("VmHWM") - baseline, model.loss_history_[-1]]
        worst = group.max(np.array(cost))
        if group.rank == 0:
            print(json.dumps(worst.tolist()))


def measure(name: str, millions: int, sweeps: int, ranks: int = 1) -> Cost:
    """Run `fit` in new processes. One rank runs without MPI."""
    code = f"from benchmarks.scale import fit; fit({name!r}, {millions}, {sweeps}, {ranks > 1})"
    launcher = ["mpiexec", "-n", str(ranks)] if ranks > 1 else []
    return Cost(*json.loads(subprocess.check_output([*launcher, sys.executable, "-c", code])))


def show(title: str, cost: Cost) -> None:
    """Print one line of a comparison."""
    times = f"{cost.seconds:5.1f} s in all, fastest sweep {cost.fastest_sweep:.3f} s"
    print(f"{title:<20} {times}, {cost.peak / 1e6:,.0f} MB", flush=True)


def compare_ranks(name: str, sweeps: int) -> None:
    """Print the speed and the memory of two ranks against those of one process."""
    show(f"{name}, one rank", one := measure(name, 10, sweeps))
    show(f"{name}, two ranks", two := measure(name, 10, sweeps, ranks=2))
    np.testing.assert_allclose(two.loss, one.loss, rtol=1e-6)
    print(
        f"  {one.seconds / two.seconds:.2f} x as fast in all, "
        f"{one.fastest_sweep / two.fastest_sweep:.2f} x in a sweep, "
        f"{two.peak / one.peak:.0%} of the memory each"
    )


def compare_sizes(name: str, sweeps: int) -> None:
    """Print the cost of an observation among 100 million against that among 10 million."""
    show(f"{name}, 10 million", small := measure(name, 10, sweeps))
    show(f"{name}, 100 million", large := measure(name, 100, sweeps))
    print(
        f"  an observation costs {large.seconds / small.seconds / 10:.2f} x in all, "
        f"{large.fastest_sweep / small.fastest_sweep / 10:.2f} x in a sweep"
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
    parser.add_argument("--sweeps", type=int, help="by default 40 for ranks and 3 for size")
    options = parser.parse_args()
    if options.part == "memory-map":
        stream_memory_map()
        return
    compare, sweeps = {"ranks": (compare_ranks, 40), "size": (compare_sizes, 3)}[options.part]
    for name in options.models:
        compare(name, options.sweeps or sweeps)


if __name__ == "__main__":
    main()

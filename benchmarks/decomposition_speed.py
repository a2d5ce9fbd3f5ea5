"""Time the decompositions against their scalar peers, and measure the memory they allocate.

python -m benchmarks.decomposition_speed [--threads 1 2]
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import blas, eigh
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

from ivmf import IntervalArray, IntervalPCA, isvd
from ivmf.datasets import make_uniform

RANK = 20
Job = Callable[[], object]


def gram_and_eigh(X: np.ndarray) -> np.ndarray:
    """Compute a scalar truncated SVD as fast as SciPy can, and return its singular values.

    That is one triangle of the smaller Gram matrix, only the leading eigenpairs, and one BLAS.
    """
    tall = X.shape[0] >= X.shape[1]
    gram = blas.dsyrk(1.0, X.T, trans=not tall, lower=True)
    wanted = (len(gram) - RANK, len(gram) - 1)
    values, vectors = eigh(gram, subset_by_index=wanted, check_finite=False, overwrite_a=True)
    blas.dgemm(1.0, X.T, vectors / np.sqrt(values), trans_a=tall)
    return np.sqrt(values[::-1])


def plain_gram_and_eigh(X: np.ndarray) -> np.ndarray:
    """Do the same in the usual three lines of NumPy, which finds every eigenpair."""
    tall = X if X.shape[0] >= X.shape[1] else X.T
    values, vectors = np.linalg.eigh(tall.T @ tall)
    return tall @ (vectors[:, -RANK:] / np.sqrt(values[-RANK:]))


def make_structured(n_rows: int, n_cols: int) -> IntervalArray:
    """Draw non-negative ranges whose singular values fall like 1 / k, as those of images do."""
    rng, k = np.random.default_rng(0), np.arange(1, 201)
    mid, rad = (
        (rng.standard_normal((n_rows, len(k))) / k) @ rng.standard_normal((len(k), n_cols))
        for _ in range(2)
    )
    return IntervalArray(mid - mid.min(), mid - mid.min() + np.abs(rad))


def best_times(jobs: list[Job], rounds: int = 3) -> list[float]:
    """Run the jobs in turns, and return the least time of each in milliseconds."""
    times = np.empty((rounds, len(jobs), 2))
    for turn, position, repeat in np.ndindex(times.shape):
        if repeat == 0:
            time.sleep(0.1)  # lets the BLAS threads of the previous job stop spinning
        start = time.perf_counter()
        jobs[position]()
        times[turn, position, repeat] = time.perf_counter() - start
    return list(1e3 * times.min(axis=(0, 2)))


def allocated(job: Job) -> int:
    """Return the peak of the bytes that `job` allocates for arrays, its result included."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def compare_isvd(name: str, X: IntervalArray) -> None:
    """Print the times and memory of ISVD4-b and the default on one matrix."""
    mid = X.mid
    np.testing.assert_allclose(
        isvd(X, RANK, method="isvd0", target="c").S, gram_and_eigh(mid), rtol=1e-9
    )
    jobs = [partial(isvd, X, RANK, method=method) for method in ("isvd4", "joint")]
    peers = [partial(peer, mid) for peer in (gram_and_eigh, plain_gram_and_eigh)]
    scipy, numpy, isvd4, joint = best_times(peers + jobs)
    memory = [allocated(job) / (2 * mid.nbytes) for job in jobs]
    print(
        f"{name:<10} {X.shape!s:<12} ISVD4-b {isvd4:3.0f} ms = {isvd4 / scipy:.2f} x SciPy = "
        f"{isvd4 / numpy:.2f} x NumPy   joint {joint / isvd4:.2f} x ISVD4-b   "
        f"memory {memory[0]:.2f}, {memory[1]:.2f} x input"
    )


def compare_pca() -> None:
    """Print the times of IntervalPCA against scikit-learn's PCA of the midpoints."""
    X, methods = make_uniform(10_000, 200, random_state=0), ("centers", "vertices", "complete")
    jobs = [partial(IntervalPCA(RANK, method=method).fit, X) for method in methods]
    peer, *ours = best_times([partial(PCA(RANK).fit, X.mid), *jobs])
    ratios = "   ".join(f"{m} {t / peer:.2f} x" for m, t in zip(methods, ours, strict=True))
    print(f"IntervalPCA {X.shape} scikit-learn {peer:.0f} ms   {ratios}")


def main() -> None:
    """Run the comparisons that the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    for threads in arguments.threads:
        print(f"{threads} thread(s), rank {RANK}")
        with threadpool_limits(threads):
            for shape in ((4000, 1000), (400, 4096)):
                compare_isvd("uniform", make_uniform(*shape, random_state=0))
                compare_isvd("structured", make_structured(*shape))
            compare_pca()


if __name__ == "__main__":
    main()

"""How many threads the core uses, and keeping BLAS out of their way."""

import ctypes
import functools
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from numbers import Integral
from typing import Any

from ivmf import _core
from ivmf._runtime import cgroup

_cpu_limit = functools.cache(cgroup.cpu_limit)


def thread_count(n_jobs: int | None = None) -> int:
    """Return the number of threads for scikit-learn's ``n_jobs``.

    ``None`` and -1 mean all that ``OMP_NUM_THREADS``, threadpoolctl, the affinity mask and the
    cgroup quota allow; -2 is one fewer.
    """
    available = max(1, int(min(_core.available_threads(), _cpu_limit())))
    if n_jobs is None:
        return available
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}")
    return int(n_jobs) if n_jobs > 0 else max(1, available + 1 + n_jobs)


@functools.cache
def thread_pools() -> Any:
    """Return threadpoolctl's controller, which takes milliseconds to find the libraries."""
    import scipy.linalg  # noqa: F401  (the controller only sees libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def blas_threads(count: int) -> AbstractContextManager[Any]:
    """Limit BLAS to `count` threads in a ``with`` block.

    Idle BLAS threads spin against the core's, and threaded BLAS changes the order of sums.
    """
    limit: AbstractContextManager[Any] = thread_pools().limit(limits=count, user_api="blas")
    return limit


def bound_cores() -> set[int]:
    """Return the cores that OpenMP binds threads to, which are none unless it was told to."""
    cores = set[int]()
    for pool in thread_pools().select(user_api="openmp").lib_controllers:
        for place in range(pool.dynlib.omp_get_num_places()):
            ids = (ctypes.c_int * pool.dynlib.omp_get_place_num_procs(place))()
            pool.dynlib.omp_get_place_proc_ids(place, ids)
            cores.update(ids)
    return cores


def allowed_cores() -> set[int]:
    """Return the cores of this process. Binding leaves the main thread's mask just one of them."""
    if not hasattr(os, "sched_getaffinity"):
        return set(range(os.cpu_count() or 1))
    return os.sched_getaffinity(0) | bound_cores()


def cores_of_rank(masks: Sequence[Iterable[int]], rank: int) -> int:
    """Return a rank's cores, where each core is split among the ranks whose masks hold it."""
    users = Counter(core for mask in masks for core in mask)
    share = sum(1 / users[core] for core in masks[rank])
    return max(1, int(min(share, _cpu_limit() / len(masks)) + 1e-9))


@contextmanager
def at_most_threads(count: int) -> Iterator[None]:
    """Lower the default of the core and of BLAS to `count` threads in a ``with`` block."""
    with ExitStack() as restore:
        for pool in thread_pools().lib_controllers:
            restore.callback(pool.set_num_threads, pool.num_threads)
            pool.set_num_threads(min(count, pool.num_threads))
        yield


@contextmanager
def within_quota() -> Iterator[None]:
    """Hold BLAS, which counts the machine's cores, to the cgroup's quota in a ``with`` block."""
    with ExitStack() as restore:
        if _cpu_limit() < (os.cpu_count() or 1):
            restore.enter_context(at_most_threads(max(1, int(_cpu_limit()))))
        yield

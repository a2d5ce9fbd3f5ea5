"""Refusing a job that cannot fit, before it allocates."""

import functools
import os
import resource

from ivmf._runtime import cgroup


@functools.cache
def memory_limit() -> float:
    """Return the bytes that this process may use: the machine's, or less under a limit."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    unlimited = address_space == resource.RLIM_INFINITY
    return min(physical, cgroup.memory_limit(), physical if unlimited else address_space)


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise a MemoryError that names `what` and the `remedy`, unless `n_bytes` would fit."""
    if n_bytes > memory_limit():
        raise MemoryError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, and this process can have "
            f"{memory_limit() / 1e9:,.1f} GB: {remedy}"
        )

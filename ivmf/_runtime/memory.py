"""Refusing a job that cannot fit, before it allocates."""

import functools
import os
import resource

from ivmf._runtime import cgroup, communicator
from ivmf._runtime.advice import Advice, Choice, worded


@functools.cache
def memory_limit(ranks_on_node: int = 1) -> float:
    """Return the bytes that this process may use: its share of the machine's or of a limit."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    unlimited = address_space == resource.RLIM_INFINITY
    share = min(physical, cgroup.memory_limit()) / ranks_on_node
    return share if unlimited else min(share, address_space)


def require_memory(n_bytes: float, what: str, remedy: str, *choices: Choice) -> None:
    """Raise a MemoryError that names `what` and the `remedy`, unless `n_bytes` would fit."""
    ranks = communicator.current().ranks_on_node
    if n_bytes > memory_limit(ranks):
        who = "this process" if ranks == 1 else f"each of the {ranks} ranks on this node"
        lack = (
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, and {who} can have "
            f"{memory_limit(ranks) / 1e9:,.1f} GB"
        )
        raise MemoryError(worded(f"{lack}: ", Advice("", remedy, *choices)))

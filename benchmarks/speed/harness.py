"""Timing a job and its peers in turns."""

import ctypes
import os
import platform
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import KW_ONLY, dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import ivmf
from ivmf import _core

# Given a number of threads, does the job and returns its answer.
Entrant = Callable[[int], Any]
# A turn repeats a short job until it has lasted this many seconds, and keeps its best time.
SHORTEST_TURN = 0.1


@dataclass(frozen=True)
class Contest:
    """One job. Our time is divided by that of the fastest peer."""

    name: str
    ours: Entrant
    peers: dict[str, Entrant]
    # Given our answer and a peer's, says whether they agree, and on what evidence.
    check: Callable[[Any, Any], tuple[bool, str]]
    _: KW_ONLY
    needs: dict[str, str] = field(default_factory=dict)  # The module that a peer imports.
    threads: tuple[int, ...] = ()  # For a job that only makes sense at these counts.
    # After each of our runs, gives the seconds of it that are not part of the job.
    untimed: Callable[[], float] | None = None


def machine() -> dict[str, Any]:
    """Describe what the figures were measured on."""
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    blas = {  # NumPy and SciPy may each bring their own.
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture')})"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    return {
        "processor": model[1] if model else platform.machine(),
        "cores": _core.available_threads(),
        "kernel path": _core.kernel_path(),
        "BLAS": " and ".join(sorted(blas)),
        "ivmf": ivmf.__version__,
        "NumPy": np.__version__,
    }


def resident(key: str) -> float:
    """Return the resident bytes now ("VmRSS") or at their peak ("VmHWM")."""
    return 1024 * float(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def with_peak_memory(job: Callable[[], Any]) -> tuple[Any, float | None]:
    """Return the job's answer and, on Linux, the most that it added to the resident memory."""
    if sys.platform != "linux":
        return job(), None
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    return job(), resident("VmHWM") - before


@contextmanager
def _silence() -> Iterator[None]:
    """Discard what peers print, from Python or from compiled code."""
    kept = os.dup(1)
    with Path(os.devnull).open("w") as nowhere, redirect_stderr(nowhere):
        os.dup2(nowhere.fileno(), 1)
        try:
            yield
        finally:
            sys.stdout.flush()
            os.dup2(kept, 1)
            os.close(kept)


def _turn(entrant: Entrant, threads: int, untimed: Callable[[], float] | None) -> float:
    time.sleep(0.1 * (threads > 1))  # The last entrant's idle threads stop spinning.
    times: list[float] = []
    end = time.perf_counter() + SHORTEST_TURN
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        entrant(threads)
        times.append(time.perf_counter() - start - (untimed() if untimed else 0))
    return min(times)


def hold(contest: Contest, threads: int, rounds: int) -> dict[str, Any]:
    """Run a contest. A first, untimed turn gives each entrant's answer and memory."""
    missing = [peer for peer, module in contest.needs.items() if find_spec(module) is None]
    peers = {name: peer for name, peer in contest.peers.items() if name not in missing}
    entrants = {"ivmf": contest.ours} | peers
    answers, memory, seconds = {}, {}, {name: [] for name in entrants}
    with _silence():
        for name, entrant in entrants.items():
            with threadpool_limits(threads):
                answers[name], memory[name] = with_peak_memory(lambda run=entrant: run(threads))
        checks = {name: contest.check(answers["ivmf"], answers[name]) for name in peers}
        # The turns reuse this memory. A virtual machine's untouched pages can be 40 times as slow.
        answers.clear()
        with threadpool_limits(threads):  # Anew, to reach the libraries that peers have loaded.
            for _ in range(rounds):
                for name, entrant in entrants.items():
                    untimed = contest.untimed if name == "ivmf" else None
                    seconds[name].append(_turn(entrant, threads, untimed))
    peer = min(peers, key=lambda name: min(seconds[name]), default=None)
    return {
        "job": contest.name,
        "threads": threads,
        "seconds": seconds,
        "peak_bytes": memory,
        "peer": peer,
        "missing": missing,
        "ratio": min(seconds["ivmf"]) / min(seconds[peer]) if peer else None,
        "agree": all(agrees for agrees, _ in checks.values()),
        "evidence": checks[peer][1] if peer else "",
    }

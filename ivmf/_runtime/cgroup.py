"""The limits that a container or a scheduler puts on this process (Linux control groups)."""

import math
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
HIERARCHY = Path("/sys/fs/cgroup")


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def _settings(controller: str, *names: str) -> Iterator[list[int]]:
    """Yield the numbers in the named files, for each enclosing group that sets a limit there."""
    for line in _read(MEMBERSHIP).splitlines():
        _, _, entry = line.partition(":")
        controllers, _, group = entry.partition(":")
        if not controllers or controller in controllers.split(","):
            relative = Path(group.lstrip("/"))
            for folder in (relative, *relative.parents):
                paths = (HIERARCHY / controllers / folder / name for name in names)
                words = " ".join(map(_read, paths)).split()
                if words and all(word.isdigit() for word in words):
                    yield [int(word) for word in words]


def cpu_limit() -> float:
    """Return the quota in cores, or infinity."""
    quotas = _settings("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min((quota[0] / quota[-1] for quota in quotas), default=math.inf)


def memory_limit() -> float:
    """Return the limit in bytes, or infinity."""
    limits = _settings("memory", "memory.max", "memory.limit_in_bytes")
    return min((limit[0] for limit in limits), default=math.inf)

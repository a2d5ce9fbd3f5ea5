"""What this installation is made of."""

import platform
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from ivmf import __version__

_PACKAGES = ("numpy", "scipy", "scikit-learn", "pandas")
_EXTRAS = ("matplotlib", "openpyxl", "pyarrow", "mpi4py")
_MODULES = {"scikit-learn": "sklearn"}


def _version(package: str) -> str | None:
    """Ask the package if it is loaded, because its metadata takes milliseconds to parse."""
    if module := sys.modules.get(_MODULES.get(package, package)):
        return str(module.__version__)
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def configuration() -> dict[str, Any]:
    """Return the versions, and what the core and BLAS run on, as plain data."""
    from ivmf import _core
    from ivmf._runtime.threads import thread_count, thread_pools

    versions = {"ivmf": __version__, "python": platform.python_version()}
    return {
        "versions": versions | {name: _version(name) for name in (*_PACKAGES, *_EXTRAS)},
        "platform": platform.platform(),
        "compiler": _core.compiler,
        "kernel_path": _core.kernel_path(),
        "kernel_paths": _core.kernel_paths(),
        "openmp": _core.openmp,
        "threads": thread_count(),
        "blas": sorted(
            f"{pool['internal_api']} {pool['version']} on {pool['num_threads']} thread(s)"
            for pool in thread_pools().select(user_api="blas").info()
        ),
    }


def show_config() -> None:
    """Print the versions, the kernel path, the threads and the BLAS in use, as ``ivmf info`` does.

    Examples
    --------
    >>> show_config()
    ivmf: ...
    kernel path: ... (available: ...baseline...)
    ...
    """
    found = configuration()
    lines = {name: version or "not installed" for name, version in found["versions"].items()} | {
        "platform": found["platform"],
        "compiler": found["compiler"],
        "kernel path": f"{found['kernel_path']} (available: {', '.join(found['kernel_paths'])})",
        "threading": "OpenMP" if found["openmp"] else "serial build, without OpenMP",
        "threads": found["threads"],
        "BLAS": "; ".join(found["blas"]) or "not one that threadpoolctl knows",
    }
    print("\n".join(f"{name}: {value}" for name, value in lines.items()))


def get_include() -> str:
    """Return the folder of the C header, for extensions that call the core.

    Examples
    --------
    >>> Path(get_include()).name
    'include'
    """
    return str(Path(__file__).parent / "include")

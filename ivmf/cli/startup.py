"""Importing the libraries quickly, which is most of the time of a small job."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import LazyLoader

# scikit-learn imports the first two, and SciPy the others, for functions that no fit calls.
_DEFERRED = {"scipy.stats", "asyncio", "numpy.f2py", "numpy.testing"}


class _Deferring:
    """A finder whose modules run when they are first used, and not when they are imported."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, _: object = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _DEFERRED else None
        if spec and spec.loader:
            spec.loader = LazyLoader(spec.loader)
        return spec


@contextmanager
def quick_imports() -> Iterator[None]:
    """Speed up the imports in a ``with`` block. That marks the process, so it must be our own.

    Modules live to the end, so the garbage collector need not search them: now, later or at exit.
    """
    sys.meta_path.insert(0, finder := _Deferring())
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        sys.meta_path.remove(finder)

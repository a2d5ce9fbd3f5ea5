"""What all readers owe to a file: errors that name it, and a limit on what it may expand to."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from ivmf._runtime.memory import require_memory

FilePath: TypeAlias = str | os.PathLike[str]

_ALWAYS_ALLOWED = 20_000_000
_MOST_PER_BYTE = 2_000  # deflate compresses about 1,000 to 1 at the most


@contextmanager
def naming(path: FilePath) -> Iterator[None]:
    """Begin the message of any ValueError with the file's name."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from error.__cause__


@contextmanager
def decoding(path: FilePath, what: str) -> Iterator[None]:
    """Turn whatever another library raises on a damaged file into one ValueError."""
    Path(path).open("rb").close()  # a file that is absent or forbidden stays an OSError
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except ImportError as error:
        package = error.name or "its reader"
        raise ValueError(f"reading {what} needs {package}: pip install {package}") from error
    except Exception as error:
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise ValueError(f"cannot be read as {what}: {reason}") from error


def require_size(path: FilePath, count: int, what: str, bytes_each: int = 8) -> None:
    """Refuse, before allocating, a size that the file cannot back or the machine cannot hold."""
    limit = max(_ALWAYS_ALLOWED, _MOST_PER_BYTE * Path(path).stat().st_size)
    if count > limit:
        raise ValueError(
            f"it declares {count:,} {what}, and the limit for a file of its size is {limit:,}"
        )
    require_memory(count * bytes_each, f"reading {count:,} {what}", "split the file")

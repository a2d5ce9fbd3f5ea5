"""What all readers share: a file's text, errors that name it, and a limit on its expansion."""

from __future__ import annotations

import gzip
import os
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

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


def read_bytes(path: FilePath, encoding: str) -> bytes:
    """The file's text as UTF-8 with Unix line ends, which is what pandas reads fastest."""
    opener: Any = gzip.open if Path(path).suffix.lower() == ".gz" else open
    remedy = "pass encoding= with the one it was saved in, such as 'cp1252' or 'utf-16'"
    try:
        with opener(path, "rb") as file:
            data: bytes = file.read()
        if not (encoding.startswith("utf-8") and data.isascii()):  # which spares two copies
            data = data.decode(encoding).encode()
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"it is not {encoding} text; {remedy}") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"cannot be read as gzip: {error}") from error
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if (at := data.find(b"\0")) >= 0:  # pandas would silently end the cell there
        line = data.count(b"\n", 0, at) + 1
        raise ValueError(f"line {line} holds a NUL character; remove it, or {remedy}")
    return data.removeprefix("\ufeff".encode())

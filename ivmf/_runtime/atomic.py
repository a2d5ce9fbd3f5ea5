"""Writing a file so that readers see the old content or the new, and never a part."""

import errno
import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PARTIAL = ".*.partial"


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` if the block ends without an error."""
    if Path(path).exists() and not Path(path).is_file():  # A pipe or a device must stay one.
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    partial = target.with_name(PARTIAL.replace("*", secrets.token_hex(8)))
    try:
        with partial.open("xb") as file:
            if target.exists():
                if not os.access(target, os.W_OK):  # Renaming would ignore the protection.
                    raise OSError(errno.EACCES, os.strerror(errno.EACCES))
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        with suppress(OSError):
            partial.unlink()
    sync_folder(target.parent)


@contextmanager
def _descriptor(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync_folder(folder: Path) -> None:
    """Make the renames in `folder` outlast a power cut, where the file system offers that."""
    with suppress(OSError), _descriptor(folder) as descriptor:
        os.fsync(descriptor)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keep other jobs out of `folder`. The lock ends with the process, however that ends."""
    with _descriptor(folder) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ValueError(
                f"another running job is using {folder}: wait for it, or choose another folder"
            ) from None
        except OSError:  # Some cluster file systems have no locks.
            pass
        yield

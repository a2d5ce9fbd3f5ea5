"""Saving a fit as it runs, and resuming it.

Each rank writes its state to a new file. Once all have, rank 0 replaces the manifest that names
them, and only then are the older files deleted. A kill at any moment leaves one whole generation.
"""

import hashlib
import math
import os
import signal
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ivmf import __version__
from ivmf._runtime import communicator
from ivmf._runtime.archive import read_archive, write_archive
from ivmf._runtime.atomic import PARTIAL


class Interrupted(BaseException):
    """A fit stopped at a signal or at its time limit, after saving a checkpoint.

    Like `KeyboardInterrupt`, it is not an `Exception`, so general handlers let it through.

    Examples
    --------
    >>> import tempfile, ivmf
    >>> with tempfile.TemporaryDirectory() as folder, ivmf.checkpointing(folder, time_limit=0):
    ...     try:
    ...         ivmf.CMC().fit([[1, 2], [2, 4]])
    ...     except ivmf.Interrupted:
    ...         print("run again to resume")
    run again to resume
    """


def digest(arrays: Iterable[NDArray[Any]]) -> str:
    """Return the SHA-256 of the arrays' types, shapes and cells, whatever their layout."""
    state = hashlib.sha256()
    for array in arrays:
        state.update(f"{array.dtype.str}{array.shape}".encode())
        for chunk in np.nditer(
            array, ["external_loop", "buffered", "zerosize_ok"], buffersize=1 << 16, order="C"
        ):
            state.update(np.ascontiguousarray(chunk))
    return state.hexdigest()


def _describe(setting: Any) -> str:
    values = np.asarray(setting)
    return digest([values]) if values.ndim and values.dtype != object else repr(values.tolist())


class Checkpoint:
    """The folder that holds one fit's progress."""

    def __init__(self, folder: Path, every: float, time_limit: float) -> None:
        self.folder = folder
        self.every = every
        self.saved_at = time.monotonic()
        self.deadline = self.saved_at + time_limit
        self.signalled = False
        self.manifest: dict[str, Any] = {}
        self.stages: dict[str, dict[str, Any]] = {}

    @property
    def _manifest_path(self) -> Path:
        return self.folder / "checkpoint.npz"

    def _state_path(self, generation: int | str) -> Path:
        return self.folder / f"state-{generation}-rank-{communicator.current().rank}.npz"

    def claim(self, settings: dict[str, Any], data: Iterable[NDArray[Any]], seed: int) -> int:
        """Tie the folder to one fit, load its progress if any, and return the seed to use."""
        group = communicator.current()
        identity = {name: _describe(value) for name, value in settings.items()}
        identity |= {"ivmf version": __version__, "number of ranks": str(group.size)}
        digests = group.gather(digest(data))
        if group.broadcast(self._manifest_path.exists()):
            manifest = read_archive(self._manifest_path, "checkpoint")
            saved = manifest["identity"]
            changes = [
                f"{name} was {saved.get(name)} and is now {value}"
                for name, value in identity.items()
                if saved.get(name) != value
            ]
            if changes or manifest["digests"] != digests:
                raise ValueError(
                    f"the checkpoint in {self.folder} belongs to another fit "
                    f"({changes[0] if changes else 'the data differ'}): "
                    "restore that, or choose another checkpoint folder"
                )
            self.stages = read_archive(self._state_path(manifest["generation"]), "checkpoint")
        else:
            manifest = {"identity": identity, "digests": digests, "seed": seed, "generation": 0}
            self.stages = {}
        self.manifest = manifest
        if group.rank == 0:
            for leftover in self.folder.glob(PARTIAL):
                leftover.unlink()
        return int(group.broadcast(manifest["seed"]))

    def save(self) -> None:
        """Write every stage that has started."""
        group = communicator.current()
        manifest = self.manifest | {"generation": self.manifest["generation"] + 1}
        latest = self._state_path(manifest["generation"])
        write_archive(latest, "checkpoint", self.stages)
        group.gather(None)
        if group.rank == 0:
            write_archive(self._manifest_path, "checkpoint", manifest)
        group.gather(None)
        for path in set(self.folder.glob(self._state_path("*").name)) - {latest}:
            path.unlink()
        self.manifest, self.saved_at = manifest, time.monotonic()

    def after_step(self) -> None:
        """Save if it is time to, and raise `Interrupted` if any rank was told to stop."""
        now = time.monotonic()
        flags = np.array([self.signalled, now >= self.deadline, now - self.saved_at >= self.every])
        signalled, late, due = communicator.current().max(flags)
        if signalled or late or due:
            self.save()
        if signalled or late:
            raise Interrupted(
                f"stopped {'by a signal' if signalled else 'at the time limit'}; progress is saved "
                f"in {self.folder}, and running the same fit again resumes it"
            )


_current: ContextVar[Checkpoint | None] = ContextVar("checkpoint", default=None)


def current() -> Checkpoint | None:
    """Return the checkpoint of the enclosing `checkpointing` block, if any."""
    return _current.get()


@contextmanager
def checkpointing(
    folder: str | os.PathLike[str], *, every: float = 300.0, time_limit: float | None = None
) -> Iterator[None]:
    """Save the progress of the fit inside a ``with`` block, and resume it when run again.

    A resumed fit gives the result of an uninterrupted one, bit for bit. SIGTERM, SIGUSR1 and the
    time limit let the current step finish, save, and raise `Interrupted`.

    Parameters
    ----------
    folder : path
        Created if need be. It serves one fit: other data or settings are refused.
    every : float, default=300
        Seconds between saves.
    time_limit : float, optional
        Seconds, from the start of the block, after which to stop.

    Examples
    --------
    >>> import tempfile, ivmf
    >>> with tempfile.TemporaryDirectory() as folder, ivmf.checkpointing(folder, every=60):
    ...     model = ivmf.CMC(1).fit([[1, 2], [2, 4]])
    """
    checkpoint = Checkpoint(Path(folder), every, math.inf if time_limit is None else time_limit)
    checkpoint.folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=checkpoint.folder).close()  # Fail now if it cannot be written.

    def request_stop(*_: object) -> None:
        checkpoint.signalled = True

    with ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGUSR1):
                cleanup.callback(signal.signal, number, signal.signal(number, request_stop))
        cleanup.callback(_current.reset, _current.set(checkpoint))
        yield

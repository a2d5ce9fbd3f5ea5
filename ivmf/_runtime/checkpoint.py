"""Saving a fit as it runs, and resuming it.

Rank 0's checkpoint is one file, replaced atomically. Before that, each other rank writes its own
state to a new file, which bears the number of the save. A kill thus leaves a whole save.
"""

import hashlib
import math
import os
import signal
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ivmf import __version__
from ivmf._runtime import communicator
from ivmf._runtime.advice import worded
from ivmf._runtime.archive import read_archive, write_archive
from ivmf._runtime.atomic import PARTIAL, exclusive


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
    flags: Any = ["external_loop", "buffered", "zerosize_ok", "refs_ok"]
    for array in arrays:
        state.update(f"{array.dtype.str}{array.shape}".encode())
        chunks: Any = np.nditer(array, flags, buffersize=1 << 16, order="C")
        for chunk in chunks:
            if array.dtype.hasobject:
                state.update("".join(f"{label!r}," for label in chunk).encode())
            else:
                state.update(chunk.tobytes())
    return state.hexdigest()


def _describe(setting: Any) -> str:
    """Return a short text that is the same for equal settings, and differs otherwise."""
    if isinstance(setting, Mapping):
        parts = [np.array(sorted(f"{key!r}: {value}" for key, value in setting.items()), object)]
    elif np.ndim(setting):
        parts = [np.asarray(part) for part in (setting, *getattr(setting, "axes", ()))]
    else:
        return repr(np.asarray(setting).item())
    return f"a table with the digest {digest(parts)[:12]}"


def _is_raised(before: str | None, now: str | None) -> bool:
    """Say whether `max_iter` has grown, or was left to the fit and is now given."""
    if before is None or now is None or not now.isdigit():
        return False
    return not before.isdigit() or int(before) < int(now)


def together(action: Callable[[], object], *, only_first: bool = False) -> None:
    """Run `action` on every rank, or only on rank 0. If it fails on one, it fails on all."""
    failure = None
    try:
        if not (only_first and communicator.current().rank):
            action()
    except (OSError, ValueError) as error:
        failure = error
    for reported in filter(None, communicator.current().gather(failure)):
        raise reported


@dataclass
class _Block:
    """One `checkpointing` block: when to save and when to stop."""

    folder: Path
    every: float
    deadline: float
    signalled: bool = False
    fits: int = 0


class Checkpoint:
    """One fit's progress. It holds nothing until the fit has claimed it."""

    def __init__(self, block: _Block, cleanup: ExitStack) -> None:
        self._block, self._cleanup = block, cleanup
        self._manifest: dict[str, Any] = {}
        self._saved: list[dict[str, Any]] = []
        self._loops: list[dict[str, Any]] = []
        self._saved_at, self._ahead = time.monotonic(), False
        self._extended = False

    def claim(self, settings: dict[str, Any], data: Iterable[NDArray[Any]], seed: int) -> int:
        """Tie a folder to this fit, load its progress if any, and return the seed to use."""
        group = communicator.current()
        self._block.fits += 1
        self._folder = self._block.folder / f"fit-{self._block.fits}"
        self._path = self._folder / "checkpoint.npz"
        identity = {name: _describe(value) for name, value in settings.items()}
        identity |= {"the ivmf version": __version__, "the number of ranks": str(group.size)}
        digests = group.gather(digest(data))
        self._manifest = {"identity": identity, "digests": digests, "seed": seed, "save": 0}
        together(self._lock)
        if group.broadcast(self._path.exists()):
            together(self._resume)
        return int(self._manifest["seed"])

    def _lock(self) -> None:
        self._folder.mkdir(exist_ok=True)
        if communicator.current().rank == 0:
            self._cleanup.enter_context(exclusive(self._folder))
            for leftover in self._folder.glob(PARTIAL):
                leftover.unlink()

    def _resume(self) -> None:
        try:
            found, _ = read_archive(self._path, "checkpoint", {})
            before, now = found["identity"], self._manifest["identity"]
            self._extended = _is_raised(before.get("max_iter"), now.get("max_iter"))
            changes = [
                worded(
                    {name: None} if name.isidentifier() else name,
                    f" was {before.get(name)} and is now {value}",
                )
                for name, value in now.items()
                if before.get(name) != value and not (name == "max_iter" and self._extended)
            ]
            changes += [worded("the data differ")] * (found["digests"] != self._manifest["digests"])
            if not changes and (rank := communicator.current().rank):
                found["loops"], _ = read_archive(self._part(rank, found["save"]), "checkpoint", {})
        except (ValueError, FileNotFoundError) as error:
            raise ValueError(
                f"cannot resume from {self._folder}; remove that folder to start afresh. {error}"
            ) from error
        if changes:
            raise ValueError(
                worded(
                    f"the checkpoint in {self._block.folder} belongs to another fit (",
                    changes[0],
                    "): restore that, or choose another checkpoint folder",
                )
            )
        self._saved, self._manifest = found.pop("loops"), self._manifest | found
        self._manifest["identity"] = now

    def follow(self, fields: dict[str, Any], extend: Callable[[dict[str, Any]], None]) -> None:
        """Keep the `fields` of the fit's next loop, first replacing them with any saved ones.

        Those of a run with a lower `max_iter` are passed to `extend` instead.
        """
        if len(self._loops) < len(self._saved):
            (extend if self._extended else fields.update)(self._saved[len(self._loops)])
            self._saved[len(self._loops)] = {}
        self._loops.append(fields)

    def _part(self, rank: int, save: int | str) -> Path:
        return self._folder / f"rank-{rank}.{save}.npz"

    def _save(self) -> None:
        rank, manifest = communicator.current().rank, self._manifest.copy()
        manifest["save"] += 1
        part = self._part(rank, manifest["save"])

        def write_part() -> None:
            if rank:
                write_archive(part, "checkpoint", self._loops)

        def commit() -> None:
            write_archive(self._path, "checkpoint", manifest | {"loops": self._loops})

        together(write_part)
        together(commit, only_first=True)
        self._manifest = manifest
        for earlier in set(self._folder.glob(self._part(rank, "*").name)) - {part}:
            earlier.unlink(missing_ok=True)
        self._ahead = False

    def save_if_possible(self) -> None:
        """Save any new steps. A full disk is no reason to give up a fit that can still finish."""
        try:
            if self._ahead:
                self._save()
        except OSError as error:
            warnings.warn(
                f"could not save a checkpoint in {self._block.folder} ({error.strerror}); any "
                "earlier one is kept, and the fit goes on",
                RuntimeWarning,
                stacklevel=2,
            )
        self._saved_at = time.monotonic()

    def after_step(self, *, last: bool) -> None:
        """Save if it is time to, and raise `Interrupted` if any rank was told to stop."""
        self._ahead = True
        del self._saved[len(self._loops) :]  # Later loops began where this one used to end.
        if last:  # Either the fit is done, or the first step of its next loop will stop.
            return
        block, now = self._block, time.monotonic()
        flags = [block.signalled, now >= block.deadline, now - self._saved_at >= block.every]
        signalled, late, due = communicator.current().max(np.array(flags))
        if signalled or late:
            self._save()
            raise Interrupted(
                f"stopped {'by a signal' if signalled else 'at the time limit'}; progress is saved "
                f"in {block.folder}, and running the same fit again resumes it"
            )
        if due:
            self.save_if_possible()


_block: ContextVar[_Block | None] = ContextVar("checkpointing", default=None)
_current: ContextVar[Checkpoint | None] = ContextVar("checkpoint", default=None)


def current() -> Checkpoint | None:
    """Return the checkpoint of the estimator that is being fitted, if it has one."""
    return _current.get()


@contextmanager
def fitting() -> Iterator[None]:
    """Give the fit in a ``with`` block a checkpoint of its own, if checkpoints are being kept."""
    with ExitStack() as cleanup:
        block = _block.get()
        checkpoint = Checkpoint(block, cleanup) if block else None
        cleanup.callback(_current.reset, _current.set(checkpoint))
        yield
        if checkpoint:
            checkpoint.save_if_possible()  # Then running it again takes no steps.


@contextmanager
def checkpointing(
    folder: str | os.PathLike[str], *, every: float = 300.0, time_limit: float | None = None
) -> Iterator[None]:
    """Save the progress of the estimators fitted in a ``with`` block, and resume when run again.

    A resumed fit gives the result of an uninterrupted one, bit for bit. SIGTERM, SIGUSR1 and the
    time limit let the current step finish, save, and raise `Interrupted`, unless that step was the
    last. The function `isvd` keeps no checkpoint; the estimator `ISVD` does.

    Parameters
    ----------
    folder : path
        Created if need be. It serves the same fits in the same order, such as the steps of one
        pipeline: other data or settings are refused, except for a higher `max_iter`.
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
    seconds = math.inf if time_limit is None else time_limit
    if not (every >= 0 and seconds >= 0):
        raise ValueError(f"every and time_limit must be at least 0, not {every} and {time_limit}")
    block = _Block(Path(folder), every, time.monotonic() + seconds)
    block.folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=block.folder).close()  # Fail now if it cannot be written.

    def request_stop(*_: object) -> None:
        block.signalled = True

    with ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGUSR1):
                cleanup.callback(signal.signal, number, signal.signal(number, request_stop))
        cleanup.callback(_block.reset, _block.set(block))
        yield

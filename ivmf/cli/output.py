"""The folder of results, which holds one run's files or the next one's and never a mixture.

New files are written to a hidden folder. Then the earlier results move out, summary.json first, and
the new ones move in, summary.json last. Until that last move, `_undo` can take everything back,
also after a kill. summary.json lists each result's digest, which tells them from the user's files.
The report, which takes long, joins the other results once they are in place.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ivmf._runtime.atomic import atomic_write, exclusive, sync_folder
from ivmf._runtime.parts import PARTS
from ivmf.cli.job import Writer
from ivmf.io.files import file_digest

SUMMARY = "summary.json"
_FORMAT = "ivmf summary"


def _listed(summary: Path) -> dict[str, str | None]:
    """Return the digests of a summary and of its results. Another program's file lists nothing."""
    with suppress(OSError, ValueError):
        match json.loads(summary.read_bytes()):
            case {"format": kind, "files": dict(files)} if kind == _FORMAT:
                inside = {name: files[name] for name in files if name == Path(name).name}
                return {SUMMARY: file_digest(summary)} | inside
    return {}


class Output:
    """A folder for results. `inputs` are files that must survive, even if they were results."""

    def __init__(self, folder: Path, inputs: Iterable[Path]) -> None:
        self.folder, self._inputs = folder, [path for path in inputs if path.exists()]
        self._new = folder / ".ivmf-partial"
        self._earlier = self._new / "earlier"

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Make sure that the folder can be written, and keep other runs out of it."""
        with ExitStack() as cleanup:
            try:
                if not self.folder.is_dir():
                    self.folder.mkdir(parents=True)
                    cleanup.callback(self._remove_if_empty)
                cleanup.enter_context(exclusive(self.folder))
                self._undo()
                self._new.mkdir()
                cleanup.callback(self._undo)
                with atomic_write(self._new / "probe") as file:
                    file.write(b"\0")
            except OSError as error:
                raise ValueError(
                    f"cannot write results to {self.folder} ({error.strerror}): choose another "
                    "folder with -o"
                ) from error
            yield

    def _remove_if_empty(self) -> None:
        with suppress(OSError):
            self.folder.rmdir()

    def earlier_results(self, names: Iterable[str]) -> list[str]:
        """Return what the files `names` will replace, or refuse if the user would lose by it."""
        listed = _listed(self.folder / SUMMARY)
        earlier = [
            name
            for name, digest in listed.items()
            if digest and file_digest(self.folder / name) == digest
        ]
        for name in (*names, SUMMARY):
            if name not in earlier and os.path.lexists(self.folder / name):
                why = "was changed after ivmf wrote it" if name in listed else "is not ivmf's"
                raise ValueError(
                    f"{self.folder / name} {why}, and would be overwritten: move it, or choose "
                    "another folder with -o"
                )
        for path in self._inputs:
            if any(path.samefile(self.folder / name) for name in earlier):
                raise ValueError(
                    f"the input {path} is one of the earlier results, which this run would "
                    "replace: choose another folder with -o"
                )
        return earlier

    def write_aside(self, writers: Mapping[str, Writer]) -> dict[str, str | None]:
        """Write the results where they disturb nothing, and return their digests."""
        for name, write in writers.items():
            try:
                write(self._new / name)
            except OSError as error:
                reason = f"{error.strerror or error}; any earlier results are as they were"
                raise OSError(error.errno, reason, os.fspath(self.folder / name)) from error
        parts = sorted(path.name for path in self._new.glob(PARTS))  # of a model, by other ranks
        return {name: file_digest(self._new / name) for name in (*writers, *parts)}

    def publish(self, files: Mapping[str, str | None], summary: dict[str, Any]) -> None:
        """Replace the earlier results with the `files` that were written aside, and a summary."""
        self._write_summary(files, summary)
        earlier = self.earlier_results(files)
        self._earlier.mkdir()
        for name in earlier:
            (self.folder / name).rename(self._earlier / name)
        for name in (*files, SUMMARY):
            (self._new / name).rename(self.folder / name)
        sync_folder(self.folder)

    def extend(self, name: str, files: Mapping[str, str | None], summary: dict[str, Any]) -> None:
        """Add one of the `files`, written aside, to the others, which are published already.

        The summary lists it first, so that it is never taken for one of the user's files.
        """
        self.earlier_results([name])
        shutil.rmtree(self._earlier)
        self._write_summary(files, summary)
        for each in SUMMARY, name:
            (self._new / each).replace(self.folder / each)
        sync_folder(self.folder)

    def _write_summary(self, files: Mapping[str, str | None], summary: dict[str, Any]) -> None:
        content = {"format": _FORMAT} | summary | {"files": files}

        def write(path: Path) -> None:
            with atomic_write(path) as file:
                file.write(json.dumps(content, indent=2, allow_nan=False).encode() + b"\n")

        self.write_aside({SUMMARY: write})

    def _undo(self) -> None:
        """Take back a `publish` that did not finish, and remove the hidden folder."""
        if self._earlier.exists() and (self._new / SUMMARY).exists():
            for name, digest in _listed(self._new / SUMMARY).items():
                if not (self._new / name).exists() and file_digest(self.folder / name) == digest:
                    (self.folder / name).rename(self._new / name)
            for path in sorted(self._earlier.iterdir(), key=lambda path: path.name == SUMMARY):
                if not os.path.lexists(self.folder / path.name):
                    path.rename(self.folder / path.name)
            shutil.rmtree(self._earlier)
        if self._new.exists():
            shutil.rmtree(self._new)

"""``--mpi``: all ranks read and fit, and rank 0 speaks and writes for them."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ivmf._runtime import communicator
from ivmf._runtime.atomic import atomic_write
from ivmf.cli.job import Job, Writer
from ivmf.cli.messages import tell
from ivmf.cli.output import Output
from ivmf.interval import IntervalArray
from ivmf.io.writing import write_table
from ivmf.observations import Observations

_TABLES_BY_ROW = ("U", "completed", "estimated", "lower", "upper")
_BYTES_AT_A_TIME = 1 << 24


class Helper(Output):
    """What the ranks after the first do about results: send their rows, or write them as parts."""

    @contextmanager
    def reserved(self) -> Iterator[None]:  # noqa: D102
        yield

    def earlier_results(self, names: Iterable[str]) -> list[str]:  # noqa: D102
        return []

    def write_aside(self, writers: Mapping[str, Writer]) -> dict[str, str | None]:  # noqa: D102
        for name, write in writers.items():
            write(self._new / name)
        return {}

    def publish(self, files: Mapping[str, str | None], summary: dict[str, Any]) -> None:  # noqa: D102
        pass


def writers(job: Job) -> dict[str, Writer]:
    """Return the job's writers, in the form that every rank must call."""
    group = communicator.current()
    if group.size == 1:
        return job.writers()
    # Otherwise rank 0 has every cell, and gets every row's factors.
    group.parts = bool(job.data.parts) or isinstance(job.data.cells, Observations)
    for name in ("plot", "report", "draws"):
        if group.parts and getattr(job.options, name, None):
            raise ValueError(
                f"--{name} needs the whole input in one process: leave out --{name} or --mpi"
            )
    plain = job.writers()
    chosen: dict[str, Writer] = {name: partial(_alone, write) for name, write in plain.items()}
    if job.data.parts:
        tables = {name: make for name, make in job.tables().items() if name in _TABLES_BY_ROW}
        chosen |= {f"{name}.csv": partial(_write_rows, make) for name, make in tables.items()}
        chosen["model.npz"] = partial(_save, job.model)
    has_row_factors = hasattr(type(job.model), "row_factors_")
    if group.parts and job.options.command == "complete" and has_row_factors:
        chosen["model.npz"] = plain["model.npz"]
    return chosen


def pool_warnings(shown: list[str]) -> None:
    """Show, and add to `shown`, the warnings that only other ranks had."""
    for lines in communicator.current().gather(list(shown)):
        for line in lines:
            if line not in shown:
                shown.append(line)
                tell(f"warning: {line}")


def _alone(write: Writer, path: Path) -> None:
    if communicator.current().rank == 0:
        with communicator.using(communicator.SERIAL):
            write(path)


def _write_rows(make: Callable[[], Any], path: Path) -> None:
    """All ranks turn their rows to text at once, and then send it in turn."""
    group, rows = communicator.current(), make()
    first = sum(group.gather(len(rows))[: group.rank])
    stream = io.TextIOWrapper(buffer := io.BytesIO(), "utf-8", newline="")
    write_table(rows.set_axis(range(first, first + len(rows))), stream)
    stream.detach().seek(0)
    header = buffer.readline() if group.rank else b""
    text = np.frombuffer(buffer.getbuffer(), np.uint8)[len(header) :]
    with nullcontext(io.BytesIO()) if group.rank else atomic_write(path) as file:
        for sender, length in enumerate(group.gather(len(text))):
            for start in range(0, length, _BYTES_AT_A_TIME):
                piece = text[start : start + _BYTES_AT_A_TIME * (sender == group.rank)]
                file.write(group.collect(piece).data)


def _save(model: Any, path: Path) -> None:
    """Save the model, with every rank's rows of ``U`` if it has one."""
    if factors := getattr(model, "decomposition_", None):
        group, U, model = communicator.current(), factors.U, copy(model)
        is_interval = isinstance(U, IntervalArray)
        whole = (
            IntervalArray(group.collect(U.lo), group.collect(U.hi))
            if is_interval
            else group.collect(U)
        )
        model.decomposition_ = replace(factors, U=whole)
    _alone(model.save, path)

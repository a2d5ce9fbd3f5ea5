"""Running a fitting command: check, read, fit and write, and keep a record of it all."""

import math
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ivmf._config import configuration
from ivmf._runtime import communicator
from ivmf._runtime.checkpoint import checkpointing
from ivmf._runtime.threads import thread_pools, within_quota
from ivmf.cli import ranks
from ivmf.cli.job import REPORT, Job
from ivmf.cli.messages import say
from ivmf.cli.options import PCA_METHODS, flag
from ivmf.cli.output import SUMMARY, Output
from ivmf.cli.reading import warn_of_doubts
from ivmf.io.files import file_digest

_FILE_OPTIONS = (
    "input",
    "saved",
    "samples",
    "floor",
    "ceiling",
    "below",
    "above",
    "row_features",
    "col_features",
)


def run(
    options: Namespace, kind: Callable[[Namespace], Job], started: float, warned: list[str]
) -> None:
    """Run a command that writes a folder. `warned` grows with each warning that is shown."""
    job = kind(options)
    named = {name: Path(text) for name in _FILE_OPTIONS if (text := getattr(options, name, None))}
    group, seconds = communicator.current(), dict[str, float]()
    output = (ranks.Helper if group.rank else Output)(options.output, named.values())

    if options.time_limit is not None:  # Slurm would read a bare number as minutes.
        say(f"time limit: {options.time_limit:,g} seconds")
    with output.reserved(), within_quota(), thread_pools().limit(limits=options.threads):
        group.gather(None)  # No rank starts to read until the folder is known to be good.
        with _timed(seconds, "read"):
            job.read()
            job = job.suited()
            job.warned = warned
            if job.data.parts or group.rank or options.more_files:
                del named["input"]
            digests = {name: file_digest(path) for name, path in named.items()}
        writers = ranks.writers(job)
        output.earlier_results(writers)
        write_report = writers.pop(REPORT, None)
        say(str(job.data.report))
        warn_of_doubts(job.data, options)

        # A signal that comes after the last step lets the results be written.
        with _checkpoints(options, started):
            with _timed(seconds, "fit"):
                job.fit()
                facts, lines = job.describe()
            with _timed(seconds, "write"):
                files = output.write_aside(writers)
            ranks.pool_warnings(warned)
            seconds["total"] = round(time.monotonic() - started, 3)
            record = _record(job, digests)
            for name, fitted in facts.pop("columns", {}).items():  # A model knows their scales.
                record["columns"][name] = fitted
            record |= facts | {"warnings": warned, "seconds": seconds}
            output.publish(files, _plain(record | configuration()))
        say("\n".join(lines))

        # A run that is stopped during the report keeps all the rest.
        if write_report and not group.rank:
            with _timed(seconds, "report"):
                files |= output.write_aside({REPORT: write_report})
            seconds["total"] = round(time.monotonic() - started, 3)
            output.extend(REPORT, files, _plain(record | configuration()))
    say(f"wrote to {output.folder}: {', '.join([*files, SUMMARY])}")


def kind_of_job(options: Namespace) -> Callable[[Namespace], Job]:
    """Import the job that the options ask for, and no other."""
    if options.command == "complete":
        from ivmf.cli.complete import CompletionJob

        return CompletionJob
    if options.command == "regress":
        from ivmf.cli.regress import RegressionJob

        return RegressionJob
    if options.command == "transform":
        from ivmf.cli.transform import TransformJob

        return TransformJob
    from ivmf.cli.decompose import PCAJob, SVDJob

    return PCAJob if options.method in PCA_METHODS else SVDJob


def _checkpoints(options: Namespace, started: float) -> AbstractContextManager[None]:
    if options.checkpoint is None:
        return nullcontext()
    settings = {}
    if options.checkpoint_every is not None:
        settings["every"] = options.checkpoint_every
    if options.time_limit is not None:
        settings["time_limit"] = max(0, options.time_limit - (time.monotonic() - started))
    return checkpointing(options.checkpoint, **settings)


@contextmanager
def _timed(seconds: dict[str, float], step: str) -> Iterator[None]:
    start = time.monotonic()
    yield
    seconds[step] = round(time.monotonic() - start, 3)


def _record(job: Job, digests: Mapping[str, str | None]) -> dict[str, Any]:
    """Return what it takes to run the job again."""
    chosen = {name: value for name, value in vars(job.options).items() if value is not None}
    command, path = chosen.pop("command"), chosen.pop("input")
    source = {"path": path, "sha256": digests.get("input")}
    if job.data.parts:
        source["parts"] = job.data.parts
    if more := chosen.pop("more_files"):
        source["more_paths"] = more
    report = asdict(job.data.report)
    roles = report.pop("columns")
    del report["remarks"]  # They are among the warnings.
    return {
        "command": command,
        "input": source | report,
        "columns": {
            name: {"role": role, "scale": "linear" if role == "measurement" else None}
            for name, role in roles.items()
        },
        "ranks": communicator.current().size,
        "options": {flag(name): value for name, value in chosen.items()},
        "limit_files": {
            flag(k): digest
            for k, digest in digests.items()
            if digest and k not in ("input", "saved")
        },
        "model": type(job.model).__name__,
        "settings": job.model.get_params(),
        "seed": job.options.random_state,
    }


def _plain(value: Any) -> Any:
    """Return `value` as strict JSON, which has no NaN or infinity."""
    match value:
        case np.generic():
            return _plain(value.item())
        case float() if not math.isfinite(value):
            return None
        case Mapping():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case Path():
            return str(value)
    return value

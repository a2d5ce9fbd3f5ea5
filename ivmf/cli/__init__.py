"""The ``ivmf`` command. docs/command-line.md is its manual.

This module and `options` import nothing heavy, so that help is quick and signals are caught early.
"""

import io
import os
import signal
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import (
    AbstractContextManager,
    ExitStack,
    contextmanager,
    nullcontext,
    redirect_stderr,
    redirect_stdout,
)
from functools import partial
from importlib import import_module

import ivmf
from ivmf.cli import messages
from ivmf.cli.options import parse
from ivmf.cli.startup import quick_imports

__all__ = ["main"]

MISTAKE = 2
RUN_AGAIN = 75  # EX_TEMPFAIL of sysexits.h
_SIGNALLED = 128  # plus the signal's number, as shells report it


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, by default the process's, and return its exit code.

    Examples
    --------
    >>> main(["info"])
    ivmf: ...
    0
    """
    return _main(sys.argv[1:] if arguments is None else arguments, nullcontext())


def program() -> int:
    """Do as `main` does, and start sooner, in a process that runs nothing but the command."""
    # OpenBLAS's idle threads spin for 2^28 cycles by default, which slows the imports by a tenth.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "22")
    return _main(sys.argv[1:], quick_imports())


def _main(words: Sequence[str], importing: AbstractContextManager[None]) -> int:
    started = time.monotonic()
    options, received = Namespace(), list[int]()

    def report(error: BaseException) -> int:
        return _report(error, received, options, words)

    try:
        with (
            _stopping_at_signals(received),
            _across_ranks(report) if "--mpi" in words else nullcontext(),
        ):
            options = parse(words)
            with messages.plain_warnings() as warned:
                with importing:
                    command = _import_command(options, started, warned)
                command(options)
                sys.stdout.flush()
    except BaseException as error:
        return report(error)
    return 0


def _report(
    error: BaseException, received: list[int], options: Namespace, words: Sequence[str]
) -> int:
    """Say why the command ended, and return its exit code. A fault of ours is raised again."""
    if isinstance(error, SystemExit):
        raise error
    if isinstance(error, BrokenPipeError):
        messages.discard(sys.stdout)
        return _SIGNALLED + signal.SIGPIPE
    if received:  # Whatever was running may have turned the stop into an error of its own.
        return _stopped(received[0], options)
    if isinstance(error, ivmf.Interrupted):
        messages.tell(str(error))
        return RUN_AGAIN
    if not isinstance(error, ValueError | OSError | MemoryError | FloatingPointError):
        raise error
    messages.tell(f"error: {messages.explain(error, options, words)}")
    return MISTAKE


@contextmanager
def _across_ranks(report: Callable[[BaseException], int]) -> Iterator[None]:
    """Run as one rank of a job, in which rank 0 speaks for all unless another has failed."""
    with ExitStack() as stack:
        try:
            group = stack.enter_context(ivmf.mpi._job(None, report))
        except ImportError as error:
            raise ValueError(str(error)) from error
        if group.rank > 0:
            stack.enter_context(redirect_stdout(io.StringIO()))
            stack.enter_context(redirect_stderr(io.StringIO()))
        yield


def _import_command(
    options: Namespace, started: float, warned: list[str]
) -> Callable[[Namespace], None]:
    if options.command == "info":
        return lambda _: ivmf.show_config()
    if options.command == "inspect":
        from ivmf.cli.inspect import inspect

        return inspect
    if options.command == "predict":
        from ivmf.cli.predict import predict

        return predict
    if options.command == "recommend":
        from ivmf.cli.recommend import recommend

        return recommend
    from ivmf.cli import batch

    if getattr(options, "report", False):
        import_module("ivmf.report")
    return partial(batch.run, kind=batch.kind_of_job(options), started=started, warned=warned)


@contextmanager
def _stopping_at_signals(received: list[int]) -> Iterator[None]:
    """Unwind at a signal, so that nothing half-written stays. `checkpointing` defers two."""

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    with ExitStack() as cleanup:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
            if signal.getsignal(number) != signal.SIG_IGN:
                cleanup.callback(signal.signal, number, signal.signal(number, stop))
        yield


def _stopped(number: int, options: Namespace) -> int:
    # Without a checkpoint, a script that requeues the job would never get it done.
    if number == signal.SIGINT or not getattr(options, "checkpoint", None):
        return _SIGNALLED + number
    messages.tell("stopped by a signal; run the same command again to resume")
    return RUN_AGAIN

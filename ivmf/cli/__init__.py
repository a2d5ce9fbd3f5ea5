"""The ``ivmf`` command. docs/command-line.md is its manual.

This module and `options` import nothing heavy, so that help is quick and signals are caught early.
"""

import signal
import sys
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import ivmf
from ivmf.cli import messages
from ivmf.cli.options import parse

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
    started = time.monotonic()
    options = parse(arguments)
    received: list[int] = []
    try:
        with _stopping_at_signals(received), messages.plain_warnings(options) as warned:
            return _run(options, started, warned)
    except BrokenPipeError:
        messages.discard(sys.stdout)
        return _SIGNALLED + signal.SIGPIPE
    except BaseException as error:
        if received:  # Whatever was running may have turned the stop into an error of its own.
            return _stopped(received[0], options)
        if not isinstance(error, ValueError | OSError | MemoryError):
            raise
        messages.tell(f"error: {messages.explain(error, options)}")
        return MISTAKE


def _run(options: Namespace, started: float, warned: list[str]) -> int:
    if options.command == "info":
        ivmf.show_config()
    elif options.command == "predict":
        from ivmf.cli.predict import predict

        predict(options)
    else:
        from ivmf.cli.batch import run

        try:
            run(options, started, warned)
        except ivmf.Interrupted as stop:
            messages.tell(str(stop))
            return RUN_AGAIN
    sys.stdout.flush()
    return 0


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

"""What the command says: plain lines that name its options, not the library's parameters."""

import os
import shlex
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from ivmf._runtime.advice import Advice, Choice
from ivmf.cli.options import as_flags
from ivmf.io.errors import InputError


def _text(message: object) -> object:
    return message.args[0] if isinstance(message, BaseException) and message.args else message


def _line(message: object) -> str:
    """Return an error or a warning as one line, with any options as flags."""
    text = _text(message)
    spelled = text.spelled(as_flags) if isinstance(text, Advice) else str(message)
    return " ".join(spelled.splitlines())


def explain(error: BaseException, options: Namespace, words: Sequence[str]) -> str:
    """Return the line for an error, or a file's problems and the command that settles them."""
    if isinstance(error, InputError):
        lines = [error.spelled(as_flags)]
        if error.options and options.command not in ("predict", "recommend"):
            command = f"ivmf {shlex.join(words)} {as_flags(error.options)}"
            lines += ["With the first choice of each remedy:", f"  {command}"]
        return "\n".join(lines)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror if error.filename is None else f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError) and "needs about" not in str(error):
        return f"out of memory ({error}): ask for more, or use fewer cells or a lower --rank"
    return _line(error)


def discard(stream: TextIO) -> None:
    """Send the rest of `stream` nowhere, so that Python does not complain when it flushes it."""
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, stream.fileno())
    os.close(null)


def _print(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:  # The results are still wanted when nobody reads about them.
        discard(stream)


def say(text: str) -> None:
    """Print a part of the summary on standard output."""
    _print(text, sys.stdout)


def tell(line: str) -> None:
    """Print a line on standard error."""
    _print(f"ivmf: {line}", sys.stderr)


@contextmanager
def plain_warnings() -> Iterator[list[str]]:
    """Show each warning once, as one line, and yield the list of those shown.

    The reader and the model may both advise reading some value as missing, and once is enough.
    """
    shown: list[str] = []
    offered: list[Choice] = []

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        text = _text(message)
        choices = text.choices if isinstance(text, Advice) else ()
        is_old = bool(choices) and all(choice in offered for choice in choices)
        if (line := _line(message)) not in shown and not is_old:
            shown.append(line)
            offered.extend(each for each in choices if "missing" in each)
            tell(f"warning: {line}")

    with warnings.catch_warnings():
        for category in (UserWarning, RuntimeWarning):
            warnings.simplefilter("always", category)
        warnings.showwarning = show
        yield shown

"""What the command says: plain lines that name its options, not the library's parameters."""

import os
import re
import shlex
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from ivmf._runtime.advice import Advice
from ivmf.cli.options import as_flags, flag
from ivmf.io.errors import InputError

_PHRASES = {
    "ivmf.CMC": "`ivmf complete`",
    "BayesianMF": "--model bayes",
    "CMC": "--model cmc",
    "PMF": "--model pmf",
    "IntervalPCA": "PCA",
    'method="centers"': "--method pca",
}
# A quoted text is the user's own, and a name beside a slash or a dot is part of a path.
_TERM = re.compile(
    rf"""(?<![\w/.=-])(?:
        (?P<phrase>{"|".join(map(re.escape, _PHRASES))})
        | '[^']*' | "[^"]*"
        | (?P<name>[a-z_]+)(?P<equals>=(?P<value>True|False|'[^']*'|"[^"]*"|\d[\d.e-]*\b)?)?
    )(?![\w/-]|\.\w)""",
    re.VERBOSE,
)


def in_options(message: str, options: Namespace) -> str:
    """Rewrite a message of the library as one line in the command's terms."""

    def rewrite(term: re.Match[str]) -> str:
        name, value = term["name"], term["value"]
        if term["phrase"]:
            return _PHRASES[term["phrase"]]
        if name not in vars(options) or not (term["equals"] or "_" in name or name == "tol"):
            return term[0]
        if value in (None, "True"):
            return flag(name)
        if value == "False":
            return flag(f"no_{name}")
        return f"{flag(name)} {value[1:-1] if value[1:-1].isidentifier() else value}"

    path = f"{getattr(options, 'input', '')}: "
    start = len(path) if message.startswith(path) else 0
    return " ".join((message[:start] + _TERM.sub(rewrite, message[start:])).splitlines())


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
    return in_options(str(error), options)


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
def plain_warnings(options: Namespace) -> Iterator[list[str]]:
    """Show each warning once, as one line, and yield the list of those shown."""
    shown: list[str] = []

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        text = message.args[0] if isinstance(message, Warning) and message.args else message
        line = (
            text.spelled(as_flags) if isinstance(text, Advice) else in_options(str(text), options)
        )
        if line not in shown:
            shown.append(line)
            tell(f"warning: {line}")

    with warnings.catch_warnings():
        for category in (UserWarning, RuntimeWarning):
            warnings.simplefilter("always", category)
        warnings.showwarning = show
        yield shown

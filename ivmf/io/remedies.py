"""Finding every problem of a file at once, and proving that the remedy for them is safe."""

import os
import warnings
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from ivmf.io.checks.marks import Erased
from ivmf.io.errors import InputError, Problem
from ivmf.io.files import expand, naming
from ivmf.io.options import Options, listed

_Result = TypeVar("_Result")
_MOST_ATTEMPTS = 8


def settling(read: Callable[[Options], _Result], options: Options) -> _Result:
    """Return ``read(options)``, or raise one error with every problem of the file.

    One problem can hide the next, so the file is read again with each proposal in force. They
    become the error's remedy only if that reading ends, and passes every check.
    """
    problems: dict[tuple[str, str], Problem] = {}
    files, trial = expand(options.path), options
    path, remedy = os.fspath(files[0]) if len(files) == 1 else "", None
    for _ in range(_MOST_ATTEMPTS):
        quiet = warnings.catch_warnings(action="ignore") if problems else nullcontext()
        try:
            with naming(""), quiet:
                result = read(trial)
        except Erased:
            break
        except InputError as error:
            new = {(each.place, each.what): each for each in error.problems}
            progress = any(new[key].options for key in new.keys() - problems.keys())
            problems |= new
            path, cause = error.path or path, error.__cause__
            if not progress or any(Path(file).is_fifo() for file in files):
                break
            trial = _with_proposals(options, problems.values())
        else:
            if not problems:
                return result
            remedy = trial.proposed if all(each.options for each in problems.values()) else None
            break
    raise InputError(*problems.values(), path=path, options=remedy) from cause


def _with_proposals(options: Options, problems: Iterable[Problem]) -> Options:
    """A list adds to the earlier ones, as an option that is repeated on the command line does."""
    proposed: dict[str, Any] = {}
    for name, value in (item for problem in problems for item in problem.options.items()):
        is_list = isinstance(value, list)
        proposed[name] = list(dict.fromkeys(proposed.get(name, []) + value)) if is_list else value
    together: dict[str, Any] = {
        name: listed(getattr(options, name)) + value if isinstance(value, list) else value
        for name, value in proposed.items()
    }
    return replace(options, **together, proposed=proposed)

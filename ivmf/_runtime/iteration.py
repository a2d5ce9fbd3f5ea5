"""The loop that every iterative fit runs in. It shows progress and keeps checkpoints."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ivmf._runtime import checkpoint, communicator

SECONDS_BETWEEN_LINES = 10


@dataclass(kw_only=True)
class State:
    """All that one step hands to the next.

    A subclass adds fields that are arrays, numbers, or lists and dicts of them. Anything else that
    a step reads must follow from the data, the settings and the seed, or a resumed fit will differ.
    """

    iteration: int = 0
    converged: bool = False
    losses: list[float] = field(default_factory=list)

    def extend(self, saved: dict[str, Any]) -> None:
        """Take what still holds from the `saved` fields of a run with a lower `max_iter`.

        By default that is nothing, as a loop may plan its steps by its length.
        """


@dataclass(kw_only=True)
class Improving(State):
    """The state of a loop that is the better for any further step."""

    def extend(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved)


def tell(line: str) -> None:
    """Print a line of progress. Of several processes, only the first does."""
    if communicator.current().rank == 0:
        print(line, file=sys.stderr, flush=True)


@contextmanager
def _progress(name: str, state: State, total: int, verbose: bool) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each step: it moves a bar, or without a terminal logs."""

    def loss() -> str:
        return f"loss {state.losses[-1]:.6g}" if state.losses else "running"

    if not verbose or communicator.current().rank > 0:
        yield lambda: None
    elif sys.stderr.isatty():
        from tqdm import tqdm

        with tqdm(desc=name, total=total, initial=state.iteration) as bar:

            def advance() -> None:
                bar.set_postfix_str(loss(), refresh=False)
                bar.update()

            yield advance
    else:
        next_line = 0.0

        def log() -> None:
            nonlocal next_line
            if time.monotonic() >= next_line or state.converged or state.iteration == total:
                next_line = time.monotonic() + SECONDS_BETWEEN_LINES
                tell(f"{name}: step {state.iteration} of {total}, {loss()}")

        yield log


def iterate(name: str, state: State, max_iter: int, *, verbose: bool = False) -> Iterator[int]:
    """Yield step numbers until ``state.converged`` is set or `max_iter` steps are done.

    The body of the loop updates `state` and never breaks. In the fit of an estimator that has
    claimed a checkpoint, the fields of `state` are replaced with the saved ones before the first
    step, so the body must read them from `state`. `name` is shown with the progress.
    """

    def done() -> bool:
        return state.converged or state.iteration >= max_iter

    if saver := checkpoint.current():
        saver.follow(vars(state), state.extend)
    with _progress(name, state, max_iter, verbose and not done()) as show:
        while not done():
            yield state.iteration
            state.iteration += 1
            show()
            if saver:
                saver.after_step(last=done())

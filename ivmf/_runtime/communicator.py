"""The one interface through which model code reaches other processes.

Every method is collective: all ranks call it, in the same order. Results are the same on all.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class Communicator:
    """A group of processes. This base class is the group of one, where nothing is sent.

    A subclass sets `rank` and `size` and overrides `gather`; the rest follow from it, and may be
    overridden for speed.
    """

    rank = 0
    size = 1

    def gather(self, value: T) -> list[T]:
        """Return every rank's `value`, in rank order, on every rank."""
        return [value]

    def exchange(self, parcels: list[T]) -> list[T]:
        """Send ``parcels[r]`` to rank ``r``, and return what each rank sent here."""
        return [sent[self.rank] for sent in self.gather(parcels)]

    def broadcast(self, value: T) -> T:
        """Return rank 0's `value`."""
        return self.gather(value)[0]

    def reduce(self, value: T, operation: np.ufunc) -> T:
        """Combine every rank's number or array, cell by cell."""
        return functools.reduce(operation, self.gather(value))

    def sum(self, value: T) -> T:
        """Return the sum over ranks."""
        return self.reduce(value, np.add)

    def min(self, value: T) -> T:
        """Return the minimum over ranks."""
        return self.reduce(value, np.minimum)

    def max(self, value: T) -> T:
        """Return the maximum over ranks."""
        return self.reduce(value, np.maximum)


SERIAL = Communicator()
_current = ContextVar("communicator", default=SERIAL)


def current() -> Communicator:
    """Return the group that fits in this context run across."""
    return _current.get()


@contextmanager
def using(communicator: Communicator) -> Iterator[Any]:
    """Make `communicator` the current one in a ``with`` block."""
    token = _current.set(communicator)
    try:
        yield communicator
    finally:
        _current.reset(token)

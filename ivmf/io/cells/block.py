"""The part of a file that holds values, in any layout, and how to name a fault in it."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from ivmf._typing import Integers, Mask
from ivmf.io.errors import Problem
from ivmf.io.roles.pairs import Variable
from ivmf.io.source import Source


class Block:
    """The columns of some variables. Its arrays have a row for each, and a cell for each line.

    In a wide file each variable is an analyte. Otherwise `analytes` are given, with each line's
    position among them as `of_lines`, and `col` has any columns of a long file that we chose for
    them. Columns that are `spared`, such as depths, have no limits.
    """

    def __init__(
        self,
        source: Source,
        variables: Sequence[Variable],
        labels: int | None = None,
        *,
        analytes: Sequence[Any] = (),
        of_lines: Integers | None = None,
        col: Sequence[Any] | None = None,
        spared: Container[int] = (),
    ) -> None:
        self.source, self.variables, self.labels, self.col = source, variables, labels, col
        self.owners = {at: each for each in variables for at in (each.lo, each.hi)}
        self.used = sorted(self.owners)
        self.row_of = {at: k for k, at in enumerate(self.used)}
        self.shape = len(self.used), len(source.grid)
        self.can_have_limits = np.array([at not in spared for at in self.used])[:, None]
        if of_lines is None:
            self.analytes: Sequence[Any] = [self.owners[at].name for at in self.used]
            self.analyte: Integers = np.arange(len(self.used))[:, None]
        else:
            self.analytes, self.analyte = analytes, of_lines[None, :]

    def rows_of(self, owner: Variable | None) -> slice:
        """The rows that hold a variable, or all."""
        if owner is None:
            return slice(None)
        first, last = sorted((self.row_of[owner.lo], self.row_of[owner.hi]))
        return slice(first, last + 1, max(1, last - first))

    def first(self, mask: Mask) -> tuple[int, int]:
        """The first of some cells in the file."""
        line = int(mask.any(0).argmax())
        return int(mask[:, line].argmax()), line

    def place(self, mask: Mask) -> str:
        """Name the first of some cells."""
        k, line = self.first(mask)
        return self.source.place(line, self.used[k], self.labels)

    def quote(self, mask: Mask) -> str:
        """The text of the first of some cells."""
        k, line = self.first(mask)
        return repr(self.source.grid.cell(line, self.used[k])[:40])

    def fault(self, mask: Mask, what: str, *remedy: Any, ask: bool = False) -> Problem:
        """The problem that some cells have."""
        where = {"place": self.place(mask), "count": int(mask.sum())}
        return Problem(f"{self.quote(mask)} {what}", *remedy, **where, ask=ask)  # type: ignore[arg-type]


def as_slice(positions: Any) -> Any:
    """A slice where the positions allow it, which spares a copy."""
    run = np.array_equal(positions, np.arange(positions[0], positions[0] + len(positions)))
    return slice(positions[0], positions[-1] + 1) if run else positions

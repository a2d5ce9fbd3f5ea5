"""A table of text whose header is known, and whose cells are not yet parsed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ivmf._inputs.grammar import POINT, Cells
from ivmf._runtime.units import split_unit
from ivmf.io.fields.grid import HEAD, Grid, Record
from ivmf.io.labels import distinct_names, positions
from ivmf.io.options import Options, listed

STACK = "file"  # the column of names that stacked files or sheets get
NO_ROWS = "there are no rows of data"


@dataclass(frozen=True)
class Source:
    """A header as it was written, the rows of data, and what was noticed on the way."""

    header: list[str] | None
    grid: Grid
    options: Options
    sep: str = ""
    heading: Sequence[Record] = ()  # every row above the data that describes its columns
    stated: Mapping[str, Sequence[str]] = field(default_factory=dict)  # rows of units and roles
    limits: Grid | None = None  # rows that are labelled as limits
    sections: Mapping[int, str] = field(default_factory=dict)  # titles among the data, by line
    skipped: Mapping[int, str] = field(default_factory=dict)  # why, by line
    left_out: Sequence[str] = ()  # anything else that is not read
    notes: Sequence[str] = ()
    indexed: bool = False  # the file itself says that the first column is labels
    stacked: bool = False
    added: Collection[int] = ()  # columns about the rows that come from elsewhere

    @cached_property
    def distinct_header(self) -> list[str] | None:
        """The header, with a second `Au` as `Au.1`."""
        return distinct_names(self.header or ()) or None

    @cached_property
    def names(self) -> list[str | int]:
        """Column names without the apostrophe that protects them; positions if there are none."""
        if self.distinct_header is None:
            return list(range(len(self.grid.columns)))
        return [name.removeprefix("'") for name in self.distinct_header]

    @cached_property
    def top(self) -> Source:
        """The first rows, which are enough to tell what most columns hold."""
        return replace(self, grid=self.grid.take(np.s_[:HEAD])) if len(self.grid) > HEAD else self

    @cached_property
    def cells(self) -> Cells:
        """All columns, as they read with a decimal point."""
        return self.parse(range(len(self.names)))

    def parse(self, use: Sequence[int], notation: int = POINT) -> Cells:
        """Parse some columns, with the user's words for missing cells and stand-ins."""
        return self.grid.parse(use, self.options.words, notation, listed(self.options.measured))

    def named(self, option: str) -> list[int]:
        """The columns that an option names."""
        return positions(listed(getattr(self.options, option)), self.names, option)

    def unit(self, at: int) -> str:
        """The unit that the header gives a column, in a row of units or in its name."""
        in_row = self.stated["unit"][at] if "unit" in self.stated else ""
        return in_row or split_unit(str(self.names[at]))[1]

    def place(self, row: int, at: int, labels: int | None = None) -> str:
        """Name a cell, with its row's label if there is a column of `labels`."""
        labels = 0 if self.stacked else labels
        label = "" if labels is None else f", row {self.grid.cell(row, labels)!r}"
        return f"line {self.grid.lines[row]}{label}, column {self.names[at]!r}"

    def without(self, rows: Mapping[int, str]) -> Source:
        """Leave out some rows, each for a reason."""
        if not rows:
            return self
        kept = np.ones(len(self.grid), bool)
        kept[list(rows)] = False
        if not kept.any():
            raise ValueError(NO_ROWS)
        reasons = {int(self.grid.lines[row]): why for row, why in rows.items()}
        return replace(self, grid=self.grid.take(kept), skipped={**self.skipped, **reasons})

    def omissions(self) -> list[str]:
        """Say what was not read. Many lines with one reason are said together."""
        said, by_reason = {}, defaultdict[str, list[int]](list)
        for line, why in sorted(self.skipped.items()):
            by_reason[why].append(line)
        for why, lines in by_reason.items():
            runs = np.split(lines, np.flatnonzero(np.diff(lines) > 1) + 1)
            spans = (f"{run[0]}" + f" to {run[-1]}" * (len(run) > 1) for run in runs)
            if lines[2:]:
                said[lines[0]] = f"lines {', '.join(spans)} ({why})"
            else:
                said |= {line: f"line {line} ({why})" for line in lines}
        return [*(said[line] for line in sorted(said)), *self.left_out]

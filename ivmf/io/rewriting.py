"""Results in the layout of the file that was read, with all its other cells as they were."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivmf._inputs.grammar import TEXT
from ivmf._typing import Floats, Integers, Mask
from ivmf.io.labels import matches
from ivmf.io.roles.companions import Companion
from ivmf.io.roles.pairs import Variable
from ivmf.io.source import Source
from ivmf.io.writing import NUMBER, Fields, Style, in_notation, inert, spelled


@dataclass(frozen=True)
class Original:
    """A file, and its `variables`: the analytes, or the samples if its `rows` hold the analytes."""

    source: Source
    variables: Sequence[Variable]
    companions: Sequence[Companion]
    style: Style
    rows: Integers | None = None
    dropped: Container[int] = ()  # columns

    def _as_in_file(self, table: Any, absent: Any) -> Any:
        """From samples by analytes to variables by lines."""
        if self.rows is None:
            return table.T
        cells = np.full((len(self.variables), len(self.source.grid)), absent)
        cells[:, self.rows] = table
        return cells

    @cached_property
    def _copied(self) -> dict[int, pa.Array]:
        ends = {at for variable in self.variables for at in (variable.lo, variable.hi)}
        others = (at for at in range(len(self.source.names)) if at not in ends)
        return {at: inert(self.source.grid.written(at)) for at in others if at not in self.dropped}

    @cached_property
    def _written(self) -> tuple[pa.Array, Mask]:
        """The variables' text, column after column, and which is just a number."""
        columns = [self.source.grid.written(variable.lo) for variable in self.variables]
        texts = pc.ascii_trim_whitespace(pa.concat_arrays(columns))
        return inert(texts), matches(texts, NUMBER % self.style.decimal)

    def _fields(self, cells: pa.Array, columns: dict[int, pa.Array]) -> Fields:
        n = len(self.source.grid)
        for k, variable in enumerate(self.variables):
            columns |= dict.fromkeys((variable.lo, variable.hi), cells.slice(k * n, n))
        order, heading = sorted(columns), [self.source.header] if self.source.header else []
        if self.rows is not None:  # The rows about the samples are data too.
            heading = [list(record.fields) for record in self.source.heading] or heading
        rows = [inert(pa.array([row[at] for at in order], TEXT)).to_pylist() for row in heading]
        return Fields(
            rows[0] if rows else None, [columns[at] for at in order], self.style.sep, rows[1:]
        )

    def filled(self, values: Floats, is_estimate: Mask) -> Fields:
        """The file with `values` in its measurements. Measured cells keep their digits."""
        values, is_estimate = self._as_in_file(values, np.nan), self._as_in_file(is_estimate, False)
        texts, is_number = self._written
        new = is_estimate.ravel() | (~is_number & ~np.isnan(values).ravel())
        numbers = values.ravel()[new]
        cells = pc.replace_with_mask(
            texts, new, in_notation(spelled(numbers, numbers), self.style.decimal)
        )
        columns, row_of = dict(self._copied), {v.lo: k for k, v in enumerate(self.variables)}
        for what, at, owner, _ in self.companions:
            if what == "qualifier" and owner and owner.lo in row_of:  # An estimate is no limit.
                columns[at] = pc.if_else(is_estimate[row_of[owner.lo]], "", columns[at])
        return self._fields(cells, columns)

    def marked(self, is_estimate: Mask) -> Fields:
        """The file with 1 for an estimate, and 0 for the other measurements."""
        marks = self._as_in_file(is_estimate.astype(np.int8), -1).ravel()
        cells = pc.if_else(marks < 0, self._written[0], pa.array(marks).cast(TEXT))
        return self._fields(cells, dict(self._copied))

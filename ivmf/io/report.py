"""What a reader understood of a file."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ivmf import _core
from ivmf._inputs.roles import Role
from ivmf._runtime.threads import thread_count
from ivmf._typing import Floats
from ivmf.observations import Observations

_MOST_SHOWN = 20


@dataclass(frozen=True)
class Report:
    """What a reader understood of a file. `str` gives it as a few lines of text.

    Attributes
    ----------
    shape : tuple of int
        The samples and the analytes.
    measured, bounded, ranged, missing : int
        The cells that are points, have one finite end, have two, and have none or are absent.
    roles : sequence of str
        Which columns were taken as labels, values or qualifiers, and any unusual encoding.
    set_aside : sequence
        The columns that are neither labels nor measurements.
    skipped : sequence of str
        The lines that were not data, and why.
    repeats : int
        The lines of a long file that name an earlier line's cell again.
    columns : mapping
        The role of each column of a table: ``"measurement"``, ``"covariate"`` or ``"ignored"``.
    layout : str
        ``"wide"``, ``"transposed"`` or ``"long"``. Empty for an array.
    units : mapping
        The unit of each analyte that has one.
    remarks : sequence of str
        What was read as measured, but may not be. Each is also a warning.

    Examples
    --------
    >>> import numpy as np
    >>> print(Report.of((1, 2), np.array([1.0, 5.0]), np.array([1.0, np.inf])))
    1 rows x 2 columns: 1 measured, 1 censored, 0 ranged, 0 missing
    """

    shape: tuple[int, int] = (0, 0)
    measured: int = 0
    bounded: int = 0
    ranged: int = 0
    missing: int = 0
    roles: Sequence[str] = ()
    set_aside: Sequence[str | int] = ()
    skipped: Sequence[str] = ()
    repeats: int = 0
    columns: Mapping[str | int, Role] = field(default_factory=dict)
    layout: str = ""
    units: Mapping[Any, str] = field(default_factory=dict)
    remarks: Sequence[str] = ()

    @classmethod
    def of(cls, shape: Sequence[int], lo: Floats, hi: Floats, **notes: Any) -> Report:
        """Count the cells with these ends, a block at a time since they may be a memory map."""
        measured = bounded = finite = 0
        step = max(1, 2**20 // max(1, math.prod(lo.shape[1:])))
        for start in range(0, len(lo), step):
            lower, upper = lo[start : start + step], hi[start : start + step]
            has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
            measured += int(np.count_nonzero(lower == upper))
            bounded += int(np.count_nonzero(has_lower ^ has_upper))
            finite += int(np.count_nonzero(has_lower & has_upper))
        n, m = map(int, shape)
        return cls((n, m), measured, bounded, finite - measured, n * m - finite - bounded, **notes)

    @classmethod
    def of_cells(cls, cells: Observations, **notes: Any) -> Report:
        """Count observations. A cell is missing unless one of its repeats is known."""
        report = cls.of(cells.matrix_shape, cells.lo, cells.hi, repeats=cells.n_duplicates, **notes)
        if not cells.n_duplicates:
            return report
        known = np.isfinite(cells.lo) | np.isfinite(cells.hi)
        rows, cols = cells.row_positions[known], cells.col_positions[known]
        repeats = _core.count_repeats(rows, cols, thread_count())
        return replace(report, missing=report.missing + repeats)

    def __str__(self) -> str:
        lines = [
            f"{self.shape[0]:,} rows x {self.shape[1]:,} columns: {self.measured:,} measured, "
            f"{self.bounded:,} censored, {self.ranged:,} ranged, {self.missing:,} missing"
        ]
        roles = dict.fromkeys(self.set_aside, "ignored") | dict(self.columns)
        notes = {
            "read": [*[f"{self.layout} layout"] * (self.layout not in ("", "wide")), *self.roles],
            "measurements": [repr(name) for name in roles if roles[name] == "measurement"],
            "covariates": [repr(name) for name in roles if roles[name] == "covariate"],
            "ignored": [repr(name) for name in self.set_aside if roles[name] == "ignored"],
            "skipped": self.skipped,
            "repeated cells": [f"{self.repeats:,}"] if self.repeats else [],
        }
        for title, items in notes.items():
            if items:
                # What was left out is always shown in full.
                shown = items[:_MOST_SHOWN] if title == "measurements" else items
                more = f" and {len(items) - len(shown):,} more" * (len(items) > len(shown))
                lines.append(f"{title}: {', '.join(shown)}{more}")
        return "\n".join(lines)

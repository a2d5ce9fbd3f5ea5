"""What a reader understood of a file."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Report:
    """What a reader understood of a file. `str` gives it as a few lines of text.

    Attributes
    ----------
    shape : tuple of int
        The rows and columns of measurements.
    measured, bounded, ranged, missing : int
        The cells that are points, have one finite end, have two, and have none or are absent.
    roles : sequence of str
        Which columns were taken as labels or values.
    set_aside : sequence
        The columns that were kept as text, or not used.
    skipped : sequence of str
        The lines that were not data, and why.
    repeats : int
        The lines of a long file that name an earlier line's cell again.

    Examples
    --------
    >>> import numpy as np
    >>> print(Report.of((1, 2), np.array([1.0, 5.0]), np.array([1.0, np.inf])))
    1 rows x 2 columns: 1 measured, 1 bounded, 0 ranged, 0 missing
    """

    shape: tuple[int, int]
    measured: int
    bounded: int
    ranged: int
    missing: int
    roles: Sequence[str] = ()
    set_aside: Sequence[str | int] = ()
    skipped: Sequence[str] = ()
    repeats: int = 0

    @classmethod
    def of(cls, shape: Sequence[int], lo: NDArray[Any], hi: NDArray[Any], **notes: Any) -> Report:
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

    def __str__(self) -> str:
        lines = [
            f"{self.shape[0]:,} rows x {self.shape[1]:,} columns: {self.measured:,} measured, "
            f"{self.bounded:,} bounded, {self.ranged:,} ranged, {self.missing:,} missing"
        ]
        notes = {
            "read": self.roles,
            "set aside": [f"column {name!r}" for name in self.set_aside],
            "skipped": self.skipped,
            "repeated cells": [f"{self.repeats:,}"] if self.repeats else [],
        }
        for title, items in notes.items():
            if items:
                more = f" and {len(items) - 10:,} more" if len(items) > 10 else ""
                lines.append(f"{title}: {', '.join(items[:10])}{more}")
        return "\n".join(lines)

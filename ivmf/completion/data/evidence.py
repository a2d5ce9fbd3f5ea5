"""What a cell says about its true value. cpp/base/evidence.h is the samplers' side of this."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeVar

import numpy as np

from ivmf import _core
from ivmf._typing import Floats, Integers, Mask

# The kinds of known cell, from the most precise to the least. A censored cell has one open end.
EXACT, RANGED, CENSORED = KINDS = range(3)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Each value lies between `lo` and `hi`, which are both infinite if it is missing.

    `Cells` lists these by position, and `DenseRows` holds them as a table. If all are exact, `hi`
    may be the very array `lo`, which saves memory and passes over the cells.
    """

    lo: Floats
    hi: Floats

    def __len__(self) -> int:
        return len(self.lo)

    def __getitem__(self, chosen: Any) -> Self:
        return self.map(lambda end: end[chosen])

    def map(self, convert: Callable[[Floats], Floats]) -> Self:
        """Apply a function, which must keep the order of values, to both ends."""
        lo = convert(self.lo)
        return replace(self, lo=lo, hi=lo if self.hi is self.lo else convert(self.hi))

    def as_doubles(self) -> Self:
        """Return the ends as the core reads them: contiguous, and float64."""
        return self.map(lambda end: np.ascontiguousarray(end, float))

    def exact(self) -> Mask:
        """Say which values were measured."""
        exact: Mask = self.lo == self.hi
        return exact

    def two_sided(self) -> Mask:
        """Say which cells are exact or ranged, and so pull an estimate both ways."""
        return np.isfinite(self.lo) & np.isfinite(self.hi)

    def known(self) -> Mask:
        """Say which cells are not missing."""
        return np.isfinite(self.lo) | np.isfinite(self.hi)

    def kinds(self) -> Integers:
        """Say which known cells are `EXACT`, which `RANGED`, and which `CENSORED`."""
        kinds: Integers = np.add(self.lo < self.hi, ~self.two_sided(), dtype=np.int8)
        return kinds

    def signed(self) -> Mask:
        """Say which cells show that their quantity can be negative."""
        return np.where(self.lo == -np.inf, self.hi <= 0, self.lo < 0)

    def stand_ins(self) -> Floats:
        """Return one number for each known cell: its midpoint, or its censoring limit."""
        if self.hi is self.lo:
            return self.lo
        lo = np.where(np.isinf(self.lo), self.hi, self.lo)
        return lo / 2 + np.where(np.isinf(self.hi), lo, self.hi) / 2

    def distances(self, values: Floats) -> Floats:
        """Return the signed distance from each value to its interval: the residual of a fit."""
        residuals: Floats = np.clip(values, self.lo, self.hi) - values
        return residuals

    def within(self, lowest: Floats, highest: Floats) -> Self:
        """Intersect each interval with another, unless that would leave a point or nothing."""
        lo, hi = np.maximum(self.lo, lowest), np.minimum(self.hi, highest)
        room = lo < hi
        return replace(self, lo=np.where(room, lo, self.lo), hi=np.where(room, hi, self.hi))

    def draw(self, centres: Floats, spreads: Floats, random: np.random.Generator) -> Floats:
        """Draw each value from a normal distribution, given what its cell says."""
        lo, hi = (((end - centres) / spreads).ravel() for end in (self.lo, self.hi))
        deviates = _core.truncated_normals(lo, hi, int(random.integers(2**63)))
        return centres + spreads * deviates.reshape(centres.shape)


_Evidence = TypeVar("_Evidence", bound=Evidence)


@dataclass(frozen=True)
class Interpretation:
    """How recorded cells become the evidence that a model learns from, in a fit and in new rows.

    With a `resolution`, a record stands for all that rounds to it. `censored` is `CMC`'s `clipped`.
    A model that `merges_repeats` has one cell for each place, and another takes each as it comes.
    """

    resolution: float | None = None
    censored: Literal["hinge", "as_exact", "ignore"] = "hinge"
    merges_repeats: bool = False

    def apply(self, cells: _Evidence) -> _Evidence:
        """Return the evidence in these cells. Both are in the data's units."""
        if self.resolution:
            half = np.float64(self.resolution / 2)
            cells = replace(cells, lo=cells.lo - half, hi=cells.hi + half)
        if self.censored == "hinge":
            return cells
        two_sided = cells.two_sided()
        if self.censored == "ignore":
            return cells[two_sided]
        limits = cells.stand_ins()
        return cells.map(lambda end: np.where(two_sided, end, limits))

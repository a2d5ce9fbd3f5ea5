"""What `summary` describes: a table's columns, and sums of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ivmf._inputs.labels import first_few
from ivmf._runtime.units import power_between
from ivmf._typing import Floats, Mask
from ivmf.analysis.imputations import Imputations, long_axis_first


@dataclass(frozen=True)
class Quantities:
    """Columns in the data's units. Each array's last two axes are rows and columns."""

    names: "pd.Index[Any]"
    draws: Floats  # NaN in a column that is not `seen`
    lo: Floats
    hi: Floats
    bounded: Mask
    missing: Mask
    seen: Mask  # Whether its cells show enough for an estimate.
    log: Mask
    lowest: Floats
    highest: Floats

    @classmethod
    def of(cls, table: Imputations, totals: Mapping[Any, Sequence[Any]]) -> Self:
        """Return a table's columns, and then each of the `totals`."""
        arrays = [field.name for field in fields(cls)[1:]]
        own = cls(table.columns, *(getattr(table, name) for name in arrays))
        if not totals:
            return own
        units = table.model.units_
        for name, columns in totals.items():
            first, *rest = [units[each] for each in columns if each in units] or [""]
            if others := [unit for unit in rest if power_between(unit, first) != 0]:
                raise ValueError(
                    f"the parts of {name!r} are in {first} and in {others[0]}: convert them first"
                )
        parts = [own, *(own._total(name, list(columns)) for name, columns in totals.items())]
        joined = (np.concatenate([getattr(part, name) for part in parts], -1) for name in arrays)
        return cls(pd.Index([*table.columns, *totals], tupleize_cols=False), *joined)

    def _places(self, labels: list[Any], option: str) -> list[int]:
        names = self.names.tolist()
        if unknown := [label for label in labels if label not in names]:
            raise ValueError(
                f"{option} names {first_few(unknown)}, but the measurements are {first_few(names)}"
            )
        return [names.index(label) for label in labels]

    def by_name(self, values: Mapping[Any, float], option: str) -> Floats:
        """Return a value for each column, which is NaN unless it is named."""
        found = np.full(len(self.names), np.nan)
        found[self._places(list(values), option)] = list(values.values())
        return found

    def _total(self, name: Any, labels: list[Any]) -> Self:
        """Return the sum of some columns. Where any part is censored or missing, so is the sum."""
        if name in self.names or len(set(labels)) < max(len(labels), 1):
            raise ValueError(
                f"the total {name!r} needs a name of its own, and each of its parts once"
            )
        at = self._places(labels, "totals")
        draws = self.filled()[..., at]
        if len(unknown := self.names[at][np.flatnonzero(~np.isfinite(draws).all(axis=(0, 1)))]):
            raise ValueError(
                f"nothing bounds {unknown[0]!r}, so leave it out of the total {name!r}"
            )
        lo, hi = (
            np.clip(end, self.lowest, self.highest)[:, at].sum(axis=1) for end in (self.lo, self.hi)
        )
        missing, lowest = self.missing[:, at].any(axis=1), self.lowest[at].sum()
        total = (
            draws.sum(axis=2),
            np.where(missing, -np.inf, lo),
            np.where(missing, np.inf, hi),
            self.bounded[:, at].any(axis=1) & ~missing,
            missing,
            self.seen[at].any(),
            self.log[at].any() & (draws.sum(axis=2) > 0).all(),
            lowest,
            self.highest[at].sum(),
        )
        return type(self)(pd.Index([name]), *(np.expand_dims(each, -1) for each in total))

    def filled(self) -> Floats:
        """Return the draws, in which the columns that are not `seen` sweep from limit to limit."""
        if self.seen.all():
            return self.draws
        unseen, count = ~self.seen, len(self.draws)
        lo, hi = (np.clip(end, self.lowest, self.highest)[:, unseen] for end in (self.lo, self.hi))
        known = ~self.missing[:, unseen]
        lo = np.where(known, lo, np.fmin.reduce(np.where(known, lo, np.nan)))
        hi = np.where(known, hi, np.fmax.reduce(np.where(known, hi, np.nan)))
        shares, filled = (np.arange(count)[:, None, None] + 0.5) / count, self.draws.copy()
        with np.errstate(invalid="ignore"):
            filled[..., unseen] = lo * (1 - shares) + hi * shares
        return filled

    def rows(self, chosen: Mask) -> Self:
        """Keep only some rows."""
        if chosen.all():
            return self
        by_row = "draws", "lo", "hi", "bounded", "missing"
        kept = {name: getattr(self, name)[..., chosen, :] for name in by_row}
        kept["draws"] = long_axis_first(kept["draws"])
        return replace(self, **kept)

    @cached_property
    def unit(self) -> Floats:
        """A power of two near each column's largest value, in which no square overflows."""
        largest = np.nan_to_num(np.abs(self.draws[0]).max(axis=0))
        return np.asarray(np.ldexp(1.0, np.frexp(largest)[1] - 1))

    def to_scale(self, values: Floats) -> Floats:
        """Take logarithms in the columns that have them, and count the others in their `unit`."""
        with np.errstate(divide="ignore"):
            return np.where(self.log, np.log(np.maximum(values, 0)), values / self.unit)

    def from_scale(self, values: Floats) -> Floats:
        """Undo `to_scale`, inside the support."""
        with np.errstate(over="ignore"):
            values = np.where(self.log, np.exp(values), values * self.unit)
        return np.clip(values, self.lowest, self.highest)

    def by_bounds(self, statistic: Callable[[Floats], Any]) -> Floats:
        """Return what limits alone say of a statistic that rises with every cell, if not `seen`."""
        ends = np.full((2, len(self.names)), np.nan)
        for col in np.flatnonzero(~self.seen & self.bounded.any(axis=0)):
            known = ~self.missing[:, col]
            cells = self.lo[known, col], self.hi[known, col]
            inside = np.clip(cells, self.lowest[col], self.highest[col])
            with np.errstate(divide="ignore", invalid="ignore"):
                found = np.array([statistic(end) for end in inside])
            ends[:, col] = np.where(np.isnan(found), [-np.inf, np.inf], found)
        return ends

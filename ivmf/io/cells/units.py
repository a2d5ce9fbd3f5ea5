"""Each analyte has one unit, to which its values and its limits are brought."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np

from ivmf._runtime.units import power_between, split_unit
from ivmf._typing import Floats, Integers, Mask
from ivmf.io.cells.block import Block
from ivmf.io.errors import refusal
from ivmf.io.names import COMPANIONS, says
from ivmf.io.roles.companions import Companion


def _scaled(values: Floats, powers: Any) -> Floats:
    # 0.001 has no exact float, so small numbers come by division.
    return np.asarray(values * 10.0 ** np.maximum(powers, 0) / 10.0 ** np.maximum(-powers, 0))


class Units:
    """Each analyte's commonest unit in a block. Cells in another are refused or converted."""

    def __init__(self, block: Block, companions: Sequence[Companion]) -> None:
        self._block, source = block, block.source
        self._codes: dict[str, int] = {"": 0}
        self._powers: Any = 0
        columns = [each for each in companions if each.what == "unit"]
        is_limits = [says(source.names[each.at], COMPANIONS["limit"]) for each in columns]
        self._of_limits = [each for each, is_so in zip(columns, is_limits, strict=True) if is_so]
        columns = [each for each in columns if each not in self._of_limits]

        given = np.array([self._code(source.unit(at)) for at in block.used])[:, None]
        if columns:
            given = np.repeat(given, len(source.grid), 1)
        for each in sorted(columns, key=lambda each: each.owner is None):
            cells = given[block.rows_of(each.owner)]
            np.copyto(cells, self._of_lines(each.at), where=cells == 0)
        given, analyte = np.broadcast_arrays(given, block.analyte)
        self._usual = np.zeros(len(block.analytes), np.int64)
        if given.any():
            keys = (analyte * np.int64(len(self._codes)) + given)[given > 0]
            counts = np.bincount(keys, minlength=len(block.analytes) * len(self._codes))
            self._usual = counts.reshape(len(block.analytes), -1).argmax(1)
            if (counts > 0).sum() > np.count_nonzero(self._usual):
                self._powers = self._checked(given, [each.at for each in columns])
        texts = list(self._codes)
        named = zip(block.analytes, self._usual.tolist(), strict=True)
        self.of_analytes = [texts[code] or split_unit(str(name))[1] for name, code in named]

    def _code(self, unit: str) -> int:
        return self._codes.setdefault(html.unescape(unit) if unit != "-" else "", len(self._codes))

    def _of_lines(self, at: int) -> Integers:
        codes, distinct = self._block.source.grid.distinct(at)
        return np.array([self._code(unit) for unit in distinct.to_pylist()])[codes]

    def _to_usual(self, given: Any) -> Floats:
        """The powers of ten from `given` units to their analytes', or NaN. Unknown ones give 0."""
        table = [[power_between(a, b) if a and b else 0 for b in self._codes] for a in self._codes]
        return np.asarray(np.array(table, float)[given, self._usual[self._block.analyte]])

    def _describe(self, given: Integers, faulty: Any) -> tuple[str, str, str]:
        """The analyte of the first faulty cell, the cell's unit and the analyte's."""
        texts, cell = list(self._codes), self._block.first(faulty)
        analyte = np.broadcast_to(self._block.analyte, faulty.shape)[cell]
        unit = np.broadcast_to(given, faulty.shape)[cell]
        return (
            repr(self._block.analytes[analyte]),
            repr(texts[unit]),
            repr(texts[self._usual[analyte]]),
        )

    def _checked(self, given: Integers, columns: Sequence[int]) -> Floats:
        block, powers = self._block, self._to_usual(given)
        foreign, options = np.isnan(powers), block.source.options
        if not (mixed := foreign if foreign.any() or options.convert_units else powers != 0).any():
            return powers
        remedy: tuple[Any, ...] = (
            "pass {} to bring each analyte to its commonest unit",
            {"convert_units": True},
        )
        if foreign.any() and block.col is not None:
            remedy = (
                "convert them, or pass {} to keep them apart",
                {"col": [*block.col, block.source.names[columns[0]]]},
            )
        elif foreign.any():
            remedy = "convert them, or leave out the samples in one unit with {}", {"drop": ...}
        what = "{} is in {} here, and in {} elsewhere".format(*self._describe(given, mixed))
        raise refusal(what, *remedy, place=block.place(mixed), count=int(mixed.sum()))

    def convert(self, values: Floats) -> None:
        """Bring an array of the block's shape from each cell's unit to its analyte's, in place."""
        if np.any(self._powers):
            values[...] = _scaled(values, self._powers)

    def of_limits(self, limits: Floats, needed: Mask, unit: str, at: int | None = None) -> Floats:
        """Convert limits that are in `unit` or, if they are column `at`, in a column of units.

        Those that cannot be converted are refused if they are `needed`, and NaN otherwise.
        """
        given: Any = self._code(unit)
        if at is not None and not unit and self._of_limits:
            given = self._of_lines(
                min((each.at for each in self._of_limits), key=lambda k: abs(k - at - 0.5))
            )
        if not np.any(given):
            return _scaled(limits, self._powers) if np.any(self._powers) else limits
        powers = np.where(given == 0, self._powers, self._to_usual(given))
        if (foreign := np.isnan(powers) & np.isfinite(limits) & needed).any():
            raise refusal(
                "the limit of {} is in {}, and its values are in {}".format(
                    *self._describe(given, foreign)
                ),
                "convert it, or give the limits with {}",
                {"below": ...},
                place=self._block.place(foreign),
            )
        return _scaled(limits, powers)

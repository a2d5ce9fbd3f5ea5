"""From flags, words such as `BDL` and stand-ins to bounds."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ivmf._inputs.grammar import Cells, Kind
from ivmf._inputs.labels import first_few
from ivmf._runtime.advice import Advice
from ivmf._typing import Floats, Mask
from ivmf.io.cells.block import Block
from ivmf.io.cells.limits import Given, Stated, kind_of_limit, of_cells
from ivmf.io.checks import limits, marks, piles
from ivmf.io.errors import Problem, refusal
from ivmf.io.labels import matches
from ivmf.io.options import listed, split_tokens
from ivmf.io.roles.companions import Companion
from ivmf.io.roles.flags import FALSE, TRUE, Flags

_KINDS = ("", "detection", "reporting", "upper")  # the limit that a mark names, by its code
_EXTREME = "pass {} to take each analyte's %s value as its limit, or {} with a number or a file"
_NO_LOWER = "means below a limit", _EXTREME % "least positive", {"below": "min"}, {"below": ...}
_NO_UPPER = "means beyond a limit", _EXTREME % "greatest", {"above": "max"}, {"above": ...}
_NO_SIDE = (
    "stands for a limit, on a side that is not stated",
    "pass {} if it is a non-detect, or {} if it is too high, or either with a number or a file",
    {"below": "min"},
    {"above": "max"},
)
_EITHER = "could be beyond either limit", "pass only {} or {}", {"below": ...}, {"above": ...}


class Censoring:
    """Turns a block's `cells` into bounds in place, and keeps its `problems` and `remarks`.

    Each step leaves a cell whose limit is not its own number as a word, of the kinds from BELOW to
    BEYOND. The last step looks up the limits of all words.
    """

    def __init__(self, block: Block, cells: Cells, given: Given, stated: Stated | None) -> None:
        self.block, self.cells, self.given, self.stated = block, cells, given, stated
        self.analyte = np.broadcast_to(block.analyte, block.shape)
        self.names_limit = np.zeros(block.shape, np.uint8)  # positions in _KINDS
        self.problems, self.remarks = list[Problem](), list[Advice]()

    def apply(self, companions: Sequence[Companion]) -> None:
        """Run the steps."""
        flagged = [each for each in companions if each.flags and each.owner]
        if flagged:
            self._read_flags(flagged)
        self._read_limits_of_zero()
        if self.stated:
            self._read_piles(self.stated)
        self._look_up([each for each in companions if each.what == "error" and each.owner])

    def _points(self) -> Floats:
        lo, hi, kind, _ = self.cells
        return np.where((lo == hi) & (kind == Kind.VALUE.value), lo, np.nan)

    def _make_words(self, where: Mask, kind: Kind) -> None:
        lo, hi, kinds, _ = self.cells
        lo[where], hi[where], kinds[where] = -np.inf, np.inf, kind

    def _lower_limit(self) -> Floats:
        """The stated limit that each cell's mark names, or else the highest. LOD is no LOQ."""
        if not (stated := self.stated):
            return np.broadcast_to(np.nan, self.block.shape)
        limit = np.fmax(stated.detection, stated.reporting)
        if self.names_limit.any():
            says_detection = (self.names_limit == _KINDS.index("detection")) & ~np.isnan(
                stated.detection
            )
            np.copyto(limit, stated.detection, where=says_detection)
            np.copyto(limit, stated.reporting, where=self.names_limit == _KINDS.index("reporting"))
        return np.asarray(limit)

    def _read_flags(self, companions: Sequence[Companion]) -> None:
        block, (lo, hi, kind, _), values = self.block, self.cells, self._points()
        below, above, sideless, is_fill, unknown, of_truth = np.zeros((6, *block.shape), bool)
        for _, _, owner, flags in companions:
            assert owner and flags
            lower, upper = block.row_of[owner.lo], block.row_of[owner.hi]
            below[lower] |= flags.on(-1)
            above[upper] |= flags.on(1)
            unknown[lower] |= flags.on(None)
            sideless[lower] |= flags.on(-1) & flags.sideless
            is_fill[lower] |= flags.on(-1) & flags.marks_fill
            of_truth[lower] |= flags.is_truth
            kinds = np.array([_KINDS.index(kind_of_limit(text)) for text in flags.texts], np.uint8)
            self.names_limit[lower] = np.maximum(self.names_limit[lower], kinds[flags.codes])
        plain = np.where(below | above | unknown, np.nan, values)
        if (unknown := unknown & ~below & ~above).any():
            are_measured = marks.are_measured(values, self.analyte, unknown)
            self._refuse_unknown(companions, are_measured)
        if sideless.any() and not self._is_given("below"):
            if self._is_given("above"):
                above, below = above | sideless, below & ~sideless
            elif (
                top := limits.all_at_the_top(values[sideless], plain, self.analyte, sideless)
            ).any():
                sideless[sideless] = top
                what = "is flagged as censored, but lies above every measured value"
                remedy = "pass {} if such values are upper limits, or {} if they are lower ones"
                self.problems.append(
                    block.fault(
                        sideless, what, remedy, {"above": "max"}, {"below": "min"}, ask=True
                    )
                )

        # Beside "< LOD", an instrument prints its reading. A laboratory prints the limit itself.
        named = (below | above) & (self.names_limit > 0) & np.isfinite(values)
        pairs = pd.DataFrame({"analyte": self.analyte[named], "value": values[named]})
        n_analytes = pairs["analyte"].nunique()
        if len(pairs.drop_duplicates()) - n_analytes > (len(pairs) - n_analytes) / 2:
            is_fill |= named
        limit = self._lower_limit()
        is_limit = np.any([values == each for each in self.stated or [np.nan]], 0)
        is_fill = (is_fill | (values == 0) | (below & (values < limit))) & ~is_limit
        is_fill |= (kind == Kind.MISSING) & (~of_truth | np.isfinite(limit))
        lo[below], hi[above] = -np.inf, np.inf
        self._make_words(below & is_fill, Kind.BELOW)
        self._make_words(above & is_fill, Kind.ABOVE)

    def _refuse_unknown(self, companions: Sequence[Companion], are_measured: bool) -> None:
        source = self.block.source
        found: list[tuple[int, Flags]] = [
            (at, f) for _, at, _, f in companions if f and None in f.sides
        ]
        pairs = (pair for _, flags in found for pair in zip(flags.texts, flags.sides, strict=True))
        words = list(dict.fromkeys(text for text, side in pairs if side is None))
        at, flags = found[0]
        remedy: tuple[Any, ...] = (
            "pass {} if such values are measured, or {} if they are limits",
            {"measured": words},
            {"stand_in": words},
        )
        if any(word.isdecimal() or word.lower() in TRUE | FALSE for word in words):
            name, are_measured = source.names[at], False
            remedy = (
                "name the flag that means censored, as in {}, or pass {} if none does",
                *({"flag": [f"{name}={max(words)}"]}, {"ignore": [name or at]}),
            )
        self.problems.append(
            Problem(
                f"{words[0]!r} is not a known qualifier",
                *remedy,
                place=source.place(int(flags.on(None).argmax()), at),
                count=sum(int(flags.on(None).sum()) for _, flags in found),
                ask=not are_measured or any(re.search("[<>]", word) for word in words),
            )
        )

    def _read_limits_of_zero(self) -> None:
        """`<0.000` has lost its limit by rounding, unless the analyte has negative values."""
        block, (lo, hi, _, _) = self.block, self.cells
        if "role" in block.source.stated or not (zeros := (hi == 0) & (lo == -np.inf)).any():
            return
        zeros &= ~np.isin(self.analyte, self.analyte[hi < 0])
        for k in np.flatnonzero(zeros.any(1)):
            zeros[k] &= matches(block.source.grid.texts(block.used[k]), r"<[ 0.,]+")
        self._make_words(zeros, Kind.BELOW)

    def _read_piles(self, stated: Stated) -> None:
        """In a file that marks no non-detect, a pile at the limit is how it writes them."""
        values, (lo, hi, kind, _) = self._points(), self.cells
        values[~self.block.can_have_limits[:, 0]] = np.nan
        lowest = np.fmin(stated.detection, stated.reporting)
        if piles.UNDER_LIMIT in self.block.source.options.words:
            self.names_limit[values <= lowest] = _KINDS.index("detection")
            self._make_words(values <= lowest, Kind.BELOW)
            self._make_words(values >= stated.upper, Kind.ABOVE)
            return
        if not ((kind > Kind.MISSING) & (hi == np.inf) & (lo > -np.inf)).any():
            at_the_top = piles.at_their_limit(values, stated.upper) & (values == stated.upper)
            self._make_words(at_the_top, Kind.ABOVE)
        if ((kind > Kind.MISSING) & (kind != Kind.ABOVE) & (lo == -np.inf)).any():
            return
        for name in ("reporting", "detection"):
            pile = piles.at_their_limit(values, getattr(stated, name)) & (lo == hi)
            self.names_limit[pile] = _KINDS.index(name)
            self._make_words(pile, Kind.BELOW)
        if (under := (lo == hi) & (values < lowest)).any():
            self.remarks += piles.under_their_limit(int(under.sum()), self.block.place(under))

    def _is_given(self, side: str) -> bool:
        return getattr(self.block.source.options, side) is not None

    def _stand_ins(self) -> Mask:
        block, (lo, hi, kind, _) = self.block, self.cells
        tokens = listed(block.source.options.stand_in)
        numbers, has_blank = split_tokens(tokens)[0], "" in tokens
        if not (numbers or has_blank):
            return np.zeros((1, 1), bool)
        if not (self.stated or self._is_given("below") or self._is_given("above")):
            remedy = "{} needs the limit that it stands for; pass {} or {}"
            raise refusal("", remedy, {"stand_in": ...}, {"below": ...}, {"above": ...})
        if has_blank:
            empty = np.array([block.source.grid.is_empty(at) for at in block.used])
            empty &= (kind == Kind.MISSING) & block.can_have_limits
            self._make_words(empty, Kind.UNDETECTED)
        return np.asarray((lo == hi) & np.isin(lo, numbers) & block.can_have_limits)

    def _look_up(self, errors: Sequence[Companion]) -> None:
        block, (lo, hi, kind, _), stand_ins = self.block, self.cells, self._stand_ins()
        chosen = ((kind >= Kind.BELOW.value) & (kind <= Kind.BEYOND.value)) | stand_ins
        if not chosen.any():
            return
        measured = np.where(chosen, np.nan, self._points())
        word, value = kind[chosen], lo[chosen]
        below, above = self._limits(chosen, measured)
        has_below, has_above, is_number = ~np.isnan(below), ~np.isnan(above), word == Kind.VALUE
        down = has_below & (word != Kind.ABOVE)
        down &= ~has_above | np.where(is_number, value <= below, word != Kind.BEYOND)
        up = has_above & ~down & (word != Kind.BELOW)
        up &= ~has_below | (word == Kind.ABOVE) | (is_number & (value >= above))
        # With no measured value, an analyte has no least or greatest one to serve as its limit.
        bare = _is_extreme(self.given.below) & ~has_below & ~has_above & (word != Kind.ABOVE)
        bare |= _is_extreme(self.given.above) & ~has_above & ~down & (word != Kind.BELOW)
        lo[chosen] = np.select([down | bare, up], [-np.inf, above], value)
        hi[chosen] = np.select([down, up | bare], [below, np.inf], hi[chosen])
        kind[chosen] = Kind.VALUE
        if names := [block.analytes[at] for at in np.unique(self.analyte[chosen][bare])]:
            message = "have no measured value to serve as their limit, so their cells are missing"
            warnings.warn(f"the analytes {first_few(names, 20)} {message}", stacklevel=1)

        def fault(where: Mask, *details: Any, ask: bool = False) -> None:
            if where.any():
                mask = np.zeros(block.shape, bool)
                mask[chosen] = where
                self.problems.append(block.fault(mask, *details, ask=ask))

        unsettled = ~(down | up | bare) & (
            ~is_number | has_below | has_above
        )  # with no limit, 0 is 0
        either, upward = has_below & has_above, (word == Kind.ABOVE) | (word == Kind.BEYOND)
        sideless = (word == Kind.BEYOND) & (Kind.BEYOND in block.source.options.words.values())
        no_lower = self._no_lower(errors, chosen)
        fault(unsettled & ~either & ~upward, *no_lower, ask=no_lower is not _NO_LOWER)
        fault(unsettled & ~either & upward & ~sideless, *_NO_UPPER)
        fault(unsettled & ~either & sideless, *_NO_SIDE, ask=True)
        fault(unsettled & either, *_EITHER)
        if self.stated and not self._is_given("below"):
            far = limits.far_above_the_values(below, measured, self.analyte, chosen)
            what = "has a limit far above every measured value, as if in another unit"
            fault(
                down & far, what, "correct the limit, or give the right one with {}", {"below": ...}
            )

    def _no_lower(self, errors: Sequence[Companion], words: Mask) -> tuple[Any, ...]:
        """A non-detect has no error, so a number in that column may be its limit."""
        block, grid = self.block, self.block.source.grid
        beside = (c for c in errors if (words[block.rows_of(c.owner)] & ~grid.is_empty(c.at)).any())
        if block.col is not None or not (names := [block.source.names[c.at] for c in beside]):
            return _NO_LOWER
        remedy = "pass {} if the errors beside such cells are their limits, or else {}"
        return _NO_LOWER[0], remedy, {"limit": names}, {"below": ...}

    def _limits(self, chosen: Mask, measured: Floats) -> tuple[Floats, Floats]:
        """The user's limits come first, then the file's, and then the extremes of the data."""
        block, given, word = self.block, self.given, self.cells.kind[chosen]
        below = of_cells("below", given.below, block, measured, chosen)
        above = of_cells("above", given.above, block, measured, chosen)
        if not self.stated:
            return below, above
        for k in np.flatnonzero((self.cells.kind == Kind.BELOW).any(1)):
            codes, texts = block.source.grid.distinct(block.used[k])
            said = np.unique(codes[chosen[k]])
            named = np.zeros(len(texts), np.uint8)
            named[said] = [
                _KINDS.index(kind_of_limit(text)) for text in texts.take(said).to_pylist()
            ]
            self.names_limit[k] = np.maximum(self.names_limit[k], named[codes])
        lower, upper = self._lower_limit()[chosen], self.stated.upper[chosen]
        # A count of cycles is beyond its "detection limit" when it is above it.
        is_ceiling = (word == Kind.BEYOND) & limits.are_ceilings(
            lower, measured, self.analyte, chosen
        )
        lower, upper = np.where(is_ceiling, np.nan, lower), np.where(is_ceiling, lower, upper)
        return tuple(  # type: ignore[return-value]
            np.where(np.isnan(ours) | (_is_extreme(limit) & ~np.isnan(stated)), stated, ours)
            for ours, limit, stated in ((below, given.below, lower), (above, given.above, upper))
        )


def _is_extreme(limit: object) -> bool:
    return isinstance(limit, str)

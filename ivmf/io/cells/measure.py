"""From a block of unparsed cells to intervals, or to an error that lists the cells at fault."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from ivmf._inputs.grammar import COMMA, HAS_PLUS, HAS_POINT, IS_DASH, Cells, Kind
from ivmf._runtime.advice import Advice
from ivmf._typing import Floats, Mask
from ivmf.io.cells.block import Block, as_slice
from ivmf.io.cells.censoring import Censoring
from ivmf.io.cells.codes import decode, find_codes
from ivmf.io.cells.limits import Given, stated_limits
from ivmf.io.cells.notation import allowed_notations, reread, settle
from ivmf.io.cells.units import Units
from ivmf.io.checks import marks
from ivmf.io.errors import InputError, Problem
from ivmf.io.fields.grid import HEAD
from ivmf.io.labels import tidy
from ivmf.io.names import are_analytes
from ivmf.io.roles.companions import Companion

# What a spreadsheet makes of 1-2, in a workbook and in the text that it exports.
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = re.compile(rf"\d{{4}}-\d\d-\d\d|\d\d?-{_MONTH}|{_MONTH}-\d\d?", re.IGNORECASE)
_MOST_WORDS = 20  # to propose as missing cells


class Measured(NamedTuple):
    """Ends of shape (variables, lines), and the decimal mark that suits the file's author."""

    lo: Floats
    hi: Floats
    units: dict[object, str]  # by analyte
    decimal: str
    remarks: list[Advice]


def measure(block: Block, cells: Cells, companions: Sequence[Companion], given: Given) -> Measured:
    """Finish the block's `cells`, which are as a decimal point reads them, and are used up."""
    source, options = block.source, block.source.options
    marks.keep_those_of_columns(source)
    reparse = partial(source.parse, block.used)
    notation = settle(
        cells,
        allowed_notations(options.decimal, options.thousands),
        semicolons=source.sep == ";",
        reparse=reparse,
        quote=lambda mask: f"{block.place(mask)}: {block.quote(mask)}",
    )
    comma = notation == COMMA or (source.sep == ";" and not (cells.marks & HAS_POINT).any())
    cells = reread(cells, notation, reparse)
    problems = _unreadable(block, cells)
    if not (options.missing or options.stand_in or options.measured or "role" in source.stated):
        remedy = "pass {} if so, or {} if it is measured"
        for mask, what, fix in find_codes(cells):
            keep = {"measured": [block.quote(mask)[1:-1]]}
            problems.append(block.fault(mask, f"looks like {what}", remedy, fix, keep))
    decode(cells, options)

    units = Units(block, companions)
    units.convert(cells.lo)
    units.convert(cells.hi)
    stated = stated_limits(block, companions, units, notation, cells)
    censoring = Censoring(block, cells, given, stated)
    censoring.apply(companions)
    problems += _grades(block, cells)
    if not (problems or censoring.problems):
        problems += _dashes(block, cells, any(units.of_analytes), has_limits=bool(stated))

    lower, upper = np.array([(block.row_of[v.lo], block.row_of[v.hi]) for v in block.variables]).T
    lo, hi = cells.lo[as_slice(lower)], cells.hi[as_slice(upper)]
    backward = lo > hi
    if len(lo) < len(block.used):  # Only the ends of a pair can be written as infinite.
        backward |= (lo == np.inf) | (hi == -np.inf)
    if backward.any():
        row, k = np.argwhere(backward.T)[0]
        mask = np.zeros(block.shape, bool)
        mask[lower] = backward
        what = f"has the lower bound {lo[k, row]:.15g} above the upper bound {hi[k, row]:.15g}"
        if block.variables[k].is_single:
            problems += _faults(block, mask, cells, what)
        else:
            problems.append(block.fault(mask, what, "correct it, or swap the two ends"))
    if problems or censoring.problems:
        raise InputError(*problems, *censoring.problems)
    of_analytes = zip(block.analytes, units.of_analytes, strict=True)
    named = {name: unit for name, unit in of_analytes if unit}
    return Measured(lo, hi, named, "," if comma else ".", censoring.remarks)


def _grades(block: Block, cells: Cells) -> list[Problem]:
    """`70+` is the top of its scale. Under a `3+`, `1+` is a grade, and not one or more."""
    if not (plus := cells.marks & HAS_PLUS > 0).any():
        return []
    top, analyte = np.zeros(len(block.analytes)), np.broadcast_to(block.analyte, block.shape)
    np.fmax.at(top, analyte[plus], cells.lo[plus])
    if not (grades := plus & (cells.lo < top[analyte])).any():
        return []
    remedy = "pass {} to read such cells as their numbers, or write bounds as >=1"
    return [block.fault(grades, "looks like a grade", remedy, {"measured": ["+"]})]


def _dashes(block: Block, cells: Cells, has_units: bool, *, has_limits: bool) -> list[Problem]:
    """A laboratory's dashes are missing cells only if it writes non-detects in another way."""
    dashes = (cells.marks & IS_DASH > 0) & block.can_have_limits
    if np.count_nonzero(dashes) < 3 or ((cells.lo == -np.inf) & (cells.hi < np.inf)).any():
        return []
    if not (has_units or has_limits or are_analytes(block.analytes[:HEAD])):
        return []
    what, dash = "could be a non-detect, as no other is marked", [block.quote(dashes)[1:-1]]
    remedy = "pass {} if such cells were not analysed, or {} if they are non-detects"
    as_non_detects = {"stand_in": dash} | ({} if has_limits else {"below": "min"})
    return [block.fault(dashes, what, remedy, {"missing": dash}, as_non_detects, ask=True)]


def _unreadable(block: Block, cells: Cells) -> list[Problem]:
    lo, hi, kind, _ = cells
    bad = np.zeros(kind.shape, bool)
    for k in np.flatnonzero(kind.max(1) > Kind.VALUE):
        # Of two drugs, 8/2, the first is doubled from step to step. A titre, 1/40, is not.
        combined = kind[k] == Kind.COMBINED
        first = np.where(np.isfinite(lo[k]), lo[k], hi[k])[combined]
        steps = np.log2(np.maximum(first, 1e-9))
        doubled = (np.abs(steps - steps.round()) <= 0.1 * (first < 0.25)).all()  # as 0.06 is
        if steps.any() and (doubled or (lo[k] < hi[k])[combined].any()):
            kind[k, combined] = Kind.VALUE
        bad[k] = kind[k] >= Kind.COMBINED
        bad[k] |= (kind[k] == Kind.INFINITE) & block.owners[block.used[k]].is_single
    if not bad.any():
        return []
    lo[bad], hi[bad] = -np.inf, np.inf
    what = "is not a number, a bound or a range"
    if _DATE.fullmatch(block.quote(bad)[1:-1]):
        what = "is a date, which is what a spreadsheet makes of a range such as 1-2"
    return _faults(block, bad, cells, what)


def _faults(block: Block, mask: Mask, cells: Cells, what: str) -> list[Problem]:
    """Name a few odd cells, or else their whole columns. Only the owner knows what most mean."""
    source, words, columns = block.source, dict[str, None](), np.zeros(len(mask), bool)
    for k in np.flatnonzero(mask.any(1)):
        odd = source.grid.written(block.used[k]).filter(mask[k]).unique()
        mostly = 2 * mask[k].sum() > np.count_nonzero(cells.kind[k]) and len(odd) > 1
        columns[k] = mostly or len(words) + len(odd) > _MOST_WORDS
        words |= {} if columns[k] else dict.fromkeys(map(tidy, odd.to_pylist()))
    problems = []
    if words:
        problems.append(
            block.fault(
                mask & ~columns[:, None],
                what,
                "correct them, or pass {} if they are missing, {} if they are beyond a limit, or "
                "{} with a flag that leaves its number measured",
                *({"missing": list(words)}, {"stand_in": ...}, {"measured": ...}),
                ask=not marks.means_no_result(list(words)),
            )
        )
    if columns.any():
        names = [source.names[at] or at for at in compress(block.used, columns)]
        choice = {"value": ...} if block.col is not None else {"ignore": names}
        remedy = "correct them, or pass {} if they are no measurements"
        problems.append(block.fault(mask & columns[:, None], what, remedy, choice, ask=True))
    return problems

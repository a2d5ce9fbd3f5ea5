"""Sort a wide table's columns into the row labels, the numbers and the text."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ivmf._inputs.grammar import NOTATIONS, Cells, Kind, is_measurement
from ivmf._inputs.roles import PLACE, Role, named_for, purposes, role_of_labels, words_of
from ivmf._runtime.units import is_unit
from ivmf._typing import Floats
from ivmf.io.errors import refusal
from ivmf.io.fields.grid import HEAD
from ivmf.io.labels import matches, position, positions
from ivmf.io.names import (
    ANALYTE,
    ITEM,
    SAMPLE,
    USER,
    companion_role,
    is_analyte,
    is_id_name,
    says,
    says_only,
)
from ivmf.io.options import ROLE_OPTIONS, listed
from ivmf.io.roles.companions import Companion, find_companions
from ivmf.io.roles.flags import flags_of_fills, read_flags
from ivmf.io.roles.pairs import Variable, pair_neighbours, pair_up, refuse_strays
from ivmf.io.source import Source

_RSDA_BLOCKS = ("$S", "$M", "$H")  # a set, a distribution and a histogram
_SAYS_WHEN = re.compile("date|time|day|month|year|hour|period|season", re.IGNORECASE)
_SAYS_GROUP = re.compile(
    "(?:site|well|station|location|region|plot|batch|species|group|class|type|treatment)(?:id)?"
)
_HIGHEST_CLASS = 30
_SIZES = ("m", "cm", "km", "g", "kg")  # units of a sample, and not of what is in it


class Plan(NamedTuple):
    """The columns of a table. `roles` has, by position, those that are settled already."""

    labels: int | None
    numbers: list[Variable]
    texts: list[Variable]
    companions: list[Companion]
    roles: dict[int, Role]


def plan(source: Source) -> Plan:
    """Decide what can be decided before the numbers are read."""
    header, names, options = source.distinct_header, source.names, source.options
    roles, cells = _declared(source), source.cells
    texts = {at for at, role in roles.items() if role == "ignored" and "role" not in source.stated}
    texts |= {*source.named("text"), *source.added}
    unnamed = (at for at, name in enumerate(names) if name == "")
    unused = texts | {at for at in unnamed if source.grid.is_empty(at).all()}
    free = [at for at in range(len(names)) if at not in unused]
    labels, by_name = None, options.pairs is not False
    if options.index_col is not None and options.index_col is not False:
        labels = position(options.index_col, names, "index_col")
    variables = pair_up(header, [at for at in free if at != labels], by_name=by_name)
    could = len(variables) + len(texts) > 1 and 0 in free and 0 not in roles
    if (
        options.index_col is None
        and could
        and variables[0].hi == 0
        and _holds_labels(source, cells)
    ):
        rest = [each.lo for each in variables if each.is_single and each.lo not in roles]
        is_mostly_empty = 2 * source.grid.is_empty(0).sum() > len(source.grid)
        labels = _ids_beside(source, rest) if is_mostly_empty or _holds_groups(source, cells) else 0

    wordy = ((cells.kind.max(1) > Kind.VALUE) | (cells.lo > cells.hi).any(1)).tolist()
    numbers, words = [], set[int]()
    for variable in (each for each in variables if each.lo != labels):
        name, ends = str(variable.name), variable[1:]
        may_be_text = all(wordy[at] for at in ends) or name[-2:].lower() == "id"
        if may_be_text and all(_is_text(source, cells, at, roles.get(at)) for at in ends):
            words.update(ends)
        elif options.measurements and not (
            ends[0] in roles or named_for(name) or companion_role(name)
        ):
            roles |= dict.fromkeys(ends, "ignored")
            texts.update(ends)
        else:
            numbers.append(variable)
    roles = {at: role for at, role in roles.items() if at not in words or role != "measurement"}

    measured = [each for each in numbers if roles.get(each.lo, "measurement") == "measurement"]
    companions = find_companions(source, measured, words - roles.keys(), "wide")
    companions = [each for each in companions if each.flags or each.at not in roles]
    if {each.lo for each in numbers} <= {each.at for each in companions}:  # a list of limits
        companions = [each for each in companions if each.what != "limit"]
    fills = (Companion("qualifier", *found) for found in flags_of_fills(source, measured))
    companions += [each for each in fills if each.at not in roles]
    about: dict[int, Role] = {each.at: "ignored" for each in companions}
    texts = (texts | words | set(about)) - {labels, *(each.at for each in companions if each.flags)}
    numbers = [each for each in numbers if each.lo not in about]
    if not numbers:
        what = f"no column holds measurements; line {source.grid.lines[0]} starts with"
        remedy = "if the separator is unusual, pass {}"
        raise refusal(f"{what} {source.grid.cell(0, 0)[:40]!r}", remedy, {"sep": ...})
    if options.pairs:
        numbers = pair_neighbours(header, numbers, {each.lo for each in measured})
    elif options.pairs is None and header:
        refuse_strays(header, [v for v in numbers if v.lo in roles or not options.measurements])

    copied = (at for at in texts if names[at] not in (*_RSDA_BLOCKS, "$I"))
    others = pair_up(header, copied, by_name=False)
    twice, count = Counter(each.name for each in (*numbers, *others)).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} columns are named {twice!r}; give each a name of its own")
    return Plan(labels, numbers, others, companions, roles | about)


def spared(found: Plan) -> set[int]:
    """The columns of numbers that are no measurements or may be none, so that a 0 in them is 0."""
    return {
        at
        for name, *ends in found.numbers
        for at in ends
        if found.roles.get(
            at, "measurement" if named_for(str(name)) in (None, "axis") else "ignored"
        )
        != "measurement"
    }


def _declared(source: Source) -> dict[int, Role]:
    """The roles that the file or the user gives. A later option wins, so a run can have holes."""
    roles: dict[int, Any] = {
        at: role for at, role in enumerate(source.stated.get("role", ())) if at and role
    }
    in_block = False
    for at, name in enumerate(source.header or ()):
        if in_block := name in _RSDA_BLOCKS or (in_block and name not in ("$I", "$C")):
            roles[at] = "ignored"
    for option, role in ROLE_OPTIONS.items():
        if keys := listed(getattr(source.options, option)):
            variables = pair_up(source.distinct_header, range(len(source.names)))
            pairs = {each.name: each[1:] for each in variables if not each.is_single}
            keys = [end for key in keys for end in pairs.get(key, [key])]
            roles |= dict.fromkeys(positions(keys, source.names, option), role)
    return roles


def _is_text(source: Source, cells: Cells, at: int, role: Role | None = None) -> bool:
    """Mistyped cells, or one unknown word many times over, do not make a column text.

    Nor do cells such as `1:40`, which could be anything, unless the name says what they are.
    """
    name, (lo, hi, kind, marks) = str(source.names[at]), cells.take(at)
    unreadable = (lo > hi) | ((kind >= Kind.COMBINED) & (marks == NOTATIONS))
    has_bounds = ((kind <= Kind.COMBINED) & (np.isinf(lo) ^ np.isinf(hi))).any()
    if is_code := named_for(name) == "code":  # 023-458 is no range.
        unreadable |= (kind == Kind.VALUE) & (lo < hi)
    said = named_for(name) == "setting" or (is_code and (lo == lo.round()).mean() > 0.9)
    said |= bool(_SAYS_WHEN.search(name) and 2 * unreadable.sum() > np.count_nonzero(kind))
    # Where a row gives most columns a unit, one without is no measurement unless it reads as one.
    units = source.stated.get("unit", ())
    said |= 2 * sum(map(is_unit, units[:HEAD])) > len(units[:HEAD]) and not is_unit(units[at])
    if role == "covariate" or (role is None and said and not has_bounds):
        return bool(unreadable.any())
    # Labels may well be 1, 2a and 2b. Elsewhere those are flagged or mistyped numbers.
    measured = is_measurement(cells.take(at))
    is_serial = matches(source.top.grid.texts(at), r"(?:\d+-\d+-[\d-]+)?").all()
    if at > 0 and not is_serial:
        measured |= kind == Kind.CODE
    is_word = (kind >= Kind.QUALIFIER) & ~measured
    if not measured.any() or not is_word.any():
        return bool(is_word.any())
    return role is None and len(source.grid.columns[at].filter(is_word).unique()) > measured.sum()


def _holds_labels(source: Source, cells: Cells) -> bool:
    if source.indexed or (source.header and (not source.header[0] or is_id_name(source.names[0]))):
        return True
    lo, hi, kind, _ = cells.take(0)
    if kind.max() > Kind.VALUE:
        return _is_text(source, cells, 0) and not read_flags(source, 0)
    if len(lo) < 2 or not kind.all():
        return False
    texts = source.grid.texts(0)
    if np.all(pc.ascii_is_decimal(texts)):
        return bool((np.diff(lo) == 1).all() or np.any(pc.match_like(texts, "0_%")))
    ranged = (np.isfinite(lo) & np.isfinite(hi)).any() and (lo != hi).mean() > 0.5
    if ranged and len(texts.unique()) == len(texts):
        what = f"the first column, {source.names[0]!r}, holds ranges that are all different"
        remedy = "pass {} if they label the rows, or {} if they are data"
        raise refusal(what, remedy, {"index_col": 0}, {"index_col": False})
    return False


def _holds_groups(source: Source, cells: Cells) -> bool:
    """Whether the first column sorts the rows into a few classes, and not into replicates."""
    if (source.indexed and not source.stacked) or not (source.header and source.header[0]):
        return False
    name = str(source.names[0])
    is_id = is_id_name(name) or says_only(name, "|".join([SAMPLE, USER, ITEM, *ANALYTE]))
    if is_id and not any(map(_SAYS_GROUP.fullmatch, words_of(name))):
        return False
    if named_for(name) != "code" and not _is_text(source, cells, 0):
        return False
    texts = source.grid.texts(0)
    filled = texts.filter(pc.not_equal(texts, ""))
    distinct = len(filled.unique())
    return 2 * distinct <= len(filled) and role_of_labels(distinct, len(filled)) == "covariate"


def _ids_beside(source: Source, free: list[int]) -> int | None:
    """The next column with a name, if it is named like an id and tells all rows apart."""
    at = next((at for at, name in enumerate(source.names) if at and name != ""), 1)
    named = at in free and len(free) > 2 and is_id_name(source.names[at])
    return at if named and len(source.grid.texts(at).unique()) == len(source.grid) else None


def roles_of_numbers(source: Source, found: Plan, lo: Floats, hi: Floats) -> list[Role]:
    """Tell measurements from years, coordinates and codes, by their cells. NaN is missing."""
    # A pair such as From_m and To_m, whose shared name says nothing, goes by its first column's.
    names = [
        source.names[at] if at != upper and named_for(str(source.names[at])) else name
        for name, at, upper in found.numbers
    ]
    purpose = purposes(names, lambda k: (lo[k], hi[k]))
    for k in _classes_beside_ranges(lo, hi):
        purpose.setdefault(k, "code")
    for k in (*_among_labels(source, found, lo, hi), *_beside_analytes(source, found, lo, hi)):
        purpose.setdefault(k, "setting")
    # One range all the way down, such as a depth of 0-5, says how the samples were taken.
    ranged = np.flatnonzero(np.isfinite(lo[:, 0]) & np.isfinite(hi[:, 0]) & (lo[:, 0] < hi[:, 0]))
    for k in ranged.tolist() if lo.shape[1] > 2 and 2 * len(ranged) < len(lo) else ():
        if (lo[k] == lo[k, 0]).all() and (hi[k] == hi[k, 0]).all():
            purpose[k] = "code"
    usual: Role = "ignored" if source.options.measurements else "measurement"
    roles = ["ignored" if np.isnan(ends[0]) and np.isnan(ends).all() else usual for ends in lo]
    for k, what in purpose.items():
        known = lo[k, ~np.isnan(lo[k])]
        of_codes = role_of_labels(len(np.unique(known)), len(known))
        roles[k] = "covariate" if what == "setting" and len(known) else of_codes
    return [found.roles.get(each.lo, role) for each, role in zip(found.numbers, roles, strict=True)]


def _classes_beside_ranges(lo: Floats, hi: Floats) -> list[int]:
    """The first or the last column, if it has a few small whole numbers and all others ranges."""
    if len(lo) < 3 or not np.isfinite(hi[1] - lo[1])[lo[1] < hi[1]].any():
        return []
    points = np.flatnonzero((lo == hi).all(1)).tolist()
    if points not in ([0], [len(lo) - 1]):
        return []
    codes = lo[points[0]]
    few = 3 * len(np.unique(codes)) <= 2 * len(codes)
    return points if few and np.isin(codes, range(-1, _HIGHEST_CLASS)).all() else []


def _among_labels(source: Source, found: Plan, lo: Floats, hi: Floats) -> list[int]:
    """Numbers such as a dose, among the text to the left of an unbroken run of most others.

    They are whole, or have no unit where those others have.
    """
    about = {each.at for each in found.companions if each.owner}
    texts = [at for _, at, _ in found.texts if at not in about]
    n_before = np.searchsorted([each.lo for each in found.numbers], texts)
    last = int(n_before[n_before < len(lo)].max(initial=0))
    before = range(last if 4 * last <= len(lo) else 0)
    has_units = bool(before) and all(
        source.unit(each.lo) for each in found.numbers[-len(lo) // 2 :]
    )
    points = (
        k for k in before if not (lo[k] < hi[k]).any() and not source.unit(found.numbers[k].lo)
    )
    return [
        k
        for k in points
        if not (lo[k] % 1 > 0).any() or (has_units and found.numbers[k].name != "pH")
    ]


def _beside_analytes(source: Source, found: Plan, lo: Floats, hi: Floats) -> list[int]:
    """Where most columns are plainly analytes, the complete ones that describe the sampling.

    They are a length, a weight or a place, or they rise in equal steps or change only in blocks.
    """
    numbers, described = found.numbers[:HEAD], []
    is_plain = [
        is_analyte(name) or source.unit(at) not in ("", *_SIZES) or np.isinf(ends).any()
        for (name, at, _), ends in zip(numbers, lo[:, :HEAD], strict=False)
    ]
    others = [k for k, v in enumerate(numbers) if not (is_plain[k] or named_for(str(v.name)))]
    for k in others if len(others) < sum(is_plain) else ():
        if (lo[k] == hi[k]).all() and not says(name := numbers[k].name, "secchi"):
            steps = np.diff(lo[k, :HEAD]).round(9)
            n_blocks, n_values = np.count_nonzero(steps) + 1, len(np.unique(lo[k, :HEAD]))
            in_blocks = 1 < n_values == n_blocks <= len(steps) / 4
            in_steps = len(steps) > 6 and np.mean((steps == np.median(steps)) & (steps > 0)) > 0.8
            if source.unit(numbers[k].lo) or says(name, PLACE) or in_blocks or in_steps:
                described.append(k)
    return described

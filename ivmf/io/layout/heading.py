"""Give each column one name from a heading of several rows, and find its units among them."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress, takewhile
from typing import NamedTuple, get_args

from ivmf._inputs.roles import Role
from ivmf._runtime.units import is_unit
from ivmf._typing import Mask
from ivmf.io.checks.marks import means_no_result
from ivmf.io.fields.grid import Record
from ivmf.io.names import VALUE, companion_role, is_id_name, says_only

_END = re.compile(r"min|max|lo|hi|low|high|lower|upper|lb|ub|minimum|maximum", re.IGNORECASE)
# Directly under the names, far less is needed to pass for a unit.
_MAY_BE_UNIT = re.compile(
    r"[(\[].*[)\]]|[^:]*(?:[^\W\d]\d?/\d*[^\W\d]|[%‰°µμ℃€$])[^:]*|units?|[kcmnu]?[gmls]|[nmu]mol|[kh]pa"
    r"|min|h|days?|years?|eur|usd|count|\d+[sdn]",  # the last as in RDB files
    re.IGNORECASE,
)
_LABELS = "name of the row labels"
_NEARLY_ALL = 0.8  # Analytes' names may repeat, where the codes below them do not.


class Heading(NamedTuple):
    """The names, all `rows` that describe the columns, and the use of those that gave no names."""

    names: list[str]
    rows: list[Record]
    unused: dict[int, str]
    stated: dict[str, list[str]]  # the rows of units and of roles
    indexed: bool = False  # it says that the first column is labels


def is_end_word(cell: str) -> bool:
    """Whether a header cell says only which end of a range its column holds."""
    return bool(_END.fullmatch(cell))


@lru_cache(maxsize=1024)
def _is_value(cell: str) -> bool:
    return says_only(cell, "|".join(VALUE)) and not re.search(r"\d", cell)


def is_part(cell: str) -> bool:
    """Whether a header cell needs the name that spans it: `Result`, `Qual` or `min`."""
    return is_end_word(cell) or _is_value(cell) or (" " not in cell and bool(companion_role(cell)))


def join_heading(
    records: Sequence[Record], numeric: Mask, wordy: Sequence[int], at: int | None, *, long: bool
) -> Heading:
    """Name the columns by row `at`, or else by the one of the `wordy` rows that names the most.

    The last of the `records` may prove to be data, and are not among the heading's rows then.
    """
    at = _names_row(records, numeric, wordy) if at is None else at
    names, line_of_names = list(records[at].fields), records[at].line
    uses = [_use_of(records[:k], records[k].fields, numeric) for k in range(at + 1, len(records))]
    if long:  # Its lines are mostly words, so only units are told from them.
        uses = list(takewhile(lambda use: use in ("units", "roles"), uses))
    while uses and not uses[-1]:
        uses.pop()
    rows = list(records[: at + 1 + len(uses)])
    uses = [*("units" if _are_units(r.fields, numeric) else "title" for r in rows[:at]), "", *uses]

    unused, stated = {}, {}
    for (line, cells), use in zip(reversed(rows), reversed(uses), strict=True):
        if use == "units":
            of_numbers = zip(cells, numeric, strict=True)
            stated["unit"] = [cell.strip("()[]-") * bool(is_so) for cell, is_so in of_numbers]
        elif use == "roles":
            stated["role"] = list(cells)
        elif line == line_of_names:
            continue
        elif (joined := _joined(names, cells, is_below=line > line_of_names)) != names:
            names = joined
            continue
        unused[line] = use or "description"

    # A column of labels or limits is named on the last line, if anywhere.
    above = [row.fields for row in rows[max(at - 1, 0) : at]]
    below = [row.fields for row in rows[at + 1 :] if unused.get(row.line) != "roles"]
    if above and not names[0] and is_id_name(above[0][0]):
        names[0] = above[0][0]
    for k, cells in enumerate(zip(*below, strict=True)):
        is_own = k and companion_role(cells[-1]) and below[-1].count(cells[-1]) == 1
        if not names[k] or (is_own and not names[k].endswith(cells[-1])):
            names[k] = next(filter(None, reversed(cells)), "")
    return Heading(names, rows, unused, stated, "role" in stated or _LABELS in uses)


def _names_row(records: Sequence[Record], numeric: Mask, wordy: Sequence[int]) -> int:
    """The first row that names nearly as many columns as any, in the last run of such lines."""
    if len(records) == 1:
        return 0
    counts, is_full = {}, {}
    for at in range(wordy[0] and wordy[0] - 1, wordy[-1] + 1):
        cells = list(compress(records[at].fields, numeric))
        times = Counter(cell for cell in cells if cell and not is_unit(cell))
        own = [
            cell for cell in times if not (is_part(cell) if times[cell] > 1 else is_end_word(cell))
        ]
        if at in wordy or any(map(is_part, records[wordy[0]].fields[:50])):
            counts[at], is_full[at] = len(own), all(cells)
    most = max(counts.values())
    best = [at for at in counts if counts[at] >= most * (_NEARLY_ALL if is_full[at] else 1)]

    def merit(at: int) -> tuple[bool, int, int]:
        line, fields = records[at]
        return not next(filter(None, fields)).endswith(":"), line - at, bool(fields[0] or at)

    return max(best, key=merit)


def _are_units(cells: Sequence[str], numeric: Mask) -> bool:
    filled = list(filter(None, compress(cells, numeric)))[:200]
    return 2 * sum(map(is_unit, filled)) > len(filled)


def _use_of(above: Sequence[Record], cells: Sequence[str], numeric: Mask) -> str:
    """What a row of words below the names is. Empty if it may be a sample, which is never lost."""
    label, words = cells[0].casefold(), sorted(set(compress(cells, numeric)) - {""})
    if label == "role" and set(cells[1:]) <= set(get_args(Role)):
        return "roles"
    if sum(map(is_end_word, cells)) > 1:
        return "description"
    if label and not any(cells[1:]) and above[1:] and not any(row.fields[0] for row in above):
        return _LABELS  # as pandas writes it under two rows of names
    some_units = sum(bool(is_unit(word) or _MAY_BE_UNIT.fullmatch(word)) for word in words)
    is_labelled = numeric[0] or label not in ("", "-")
    if 3 * some_units >= len(words) > 0 or label in ("unit", "units"):
        return "units"
    if not is_labelled or sum(map(is_part, cells[:200])) > 1:
        return "units" if words == ["-"] else "description"
    n_gaps = sum(
        bool(cell) and not name for name, cell in zip(above[-1].fields, cells, strict=True)
    )
    words = [word for word in words if not word[0].isdecimal()]  # Those may be mistyped numbers.
    is_telling = words[1:] or (words and (n_gaps > 1 or (n_gaps and is_id_name(label))))
    return "description" if is_telling and not means_no_result(words) else ""


def spanning(cells: Sequence[str]) -> list[str]:
    """Repeat each cell over the empty ones to its right."""
    spans = list(cells)
    for k in range(1, len(spans)):
        spans[k] = spans[k] or spans[k - 1]
    return spans


def _joined(names: Sequence[str], cells: Sequence[str], *, is_below: bool) -> list[str]:
    """Join two rows where the upper one spans several columns, and the lower tells them apart."""
    upper, lower = (names, cells) if is_below else (cells, names)
    spans, times = spanning(["", *upper[1:]]), Counter(names)
    pairs = Counter(zip(spans, lower, strict=True))
    joined = list(names)
    # The word for a value is needless if the other words are all about that value.
    is_sole = (
        sum(not companion_role(cell) for cell, n in Counter(lower).items() if cell and n > 1) <= 1
    )
    for k, (span, cell) in enumerate(zip(spans, lower, strict=True)):
        if is_below:
            is_shared = not upper[k] or times[span] > 1 or upper[k + 1 : k + 2] == [""]
        else:
            is_shared = times[cell] > 1 or is_end_word(cell)
        tells_apart = span and cell and is_shared and pairs[span, cell] == 1
        if tells_apart and (is_part(cell) or not is_below or lower.count(cell) > 1):
            joined[k] = span if is_sole and _is_value(cell) else f"{span} {cell}"
    return joined

"""Numbers that stand apart from their column, and may be codes for something else."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from ivmf._inputs.grammar import Cells, Kind
from ivmf._typing import Mask
from ivmf.io.options import Options, split_tokens

NEGATIVE = "negative"  # as a stand-in: -5 means <5
_SENTINEL = re.compile(r"-99+(?:\.9+)?|-999\.25|-888+|-32768")
_NO_ANSWER = [77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 7777, 9998, 9999, 99999]


def decode(cells: Cells, options: Options) -> None:
    """Read the numbers that mean missing, and any that are negated limits, in place."""
    lo, hi, kind, _ = cells
    if missing := split_tokens(options.missing)[0]:
        absent = (lo == hi) & np.isin(lo, missing) & (kind == Kind.VALUE)
        lo[absent], hi[absent], kind[absent] = -np.inf, np.inf, Kind.MISSING
    if NEGATIVE in options.words:
        negative = (lo == hi) & (hi < 0)
        lo[negative], hi[negative] = -np.inf, -hi[negative]


def find_codes(cells: Cells) -> Iterator[tuple[Mask, str, dict[str, list[str]]]]:
    """For each kind of code: its cells, what it seems to mean, and the option that says so."""
    absent, negated = np.zeros((2, *cells.lo.shape), bool)
    least = cells.hi.min(1)
    signed = {k: cells.hi[k] == least[k] for k in np.flatnonzero(least < 0)}
    rest = {k: cells.hi[k, ~is_least] for k, is_least in signed.items()}
    apart = {k for k in signed if least[k] <= -9 and (rest[k] > least[k] / 4).all()}
    times = Counter(least[k] for k in apart if signed[k].sum() > 1)
    for k, is_least in signed.items():
        values = rest[k][rest[k] < np.inf]
        if k in apart and (_SENTINEL.fullmatch(f"{least[k]:.15g}") or times[least[k]] > 2):
            absent[k] = is_least  # -999, or what several columns repeat
        elif is_least.sum() > 1 and len(values) and -least[k] <= values.min() < values.max() / 2:
            negated[k] = is_least  # -5 for <5
    for k in np.flatnonzero(np.isin(cells.lo.max(1), _NO_ANSWER)):  # 99 on a scale of 1 to 5
        is_code = np.isin(cells.lo[k], _NO_ANSWER) & (cells.lo[k] == cells.hi[k])
        answers = cells.lo[k, ~is_code & (cells.kind[k] == Kind.VALUE)]
        if len(set(answers)) < len(answers) and np.isin(answers, range(12)).all():
            absent[k] = is_code
    if absent.any():
        codes = [f"{code:.15g}" for code in np.unique(cells.hi[absent])]
        yield absent, "a code for a missing value", {"missing": codes}
    if np.count_nonzero(negated.any(1)) > 1:
        yield negated, "a limit, negated", {"stand_in": [NEGATIVE]}

"""Which rows are repeated samples of one subject, such as a well or a patient."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ivmf._inputs.labels import first_few
from ivmf._inputs.roles import named_for, words_of
from ivmf._runtime.advice import Advice, worded
from ivmf._typing import Floats, Integers
from ivmf.analysis.regression.design import Design
from ivmf.analysis.regression.variables import is_dates
from ivmf.analysis.samples import Samples

ROW_LABELS = "row labels"
# A column that is not nested in a factor needs this many classes to pass for ids.
FEWEST_IDS = 5
# The end of a name of ids, with its words joined by spaces.
_IDS = re.compile(
    r"\b(?:id|(?:subject|subj|patient|participant|person|individual|donor|animal|mouse|rat|fish|pair"
    r"|well|bore|borehole|piezometer|station|site|location|plot|lake|river|stream|specimen|sample)"
    r" ?(?:id|identifier|name|code|no|nr|number)?)$"
)


@dataclass(frozen=True)
class Subjects:
    """The subject of each row of a design, numbered from 0, and the column that says so."""

    name: Any
    codes: Integers

    @classmethod
    def of(cls, name: Any, ids: Any) -> Self:
        """Number the ids. A row without one is a subject of its own."""
        codes, distinct = pd.factorize(ids)
        lacking = np.append([each == "" for each in distinct], True).astype(bool)[codes]
        codes[lacking] = codes.max() + 1 + np.arange(lacking.sum())
        return cls(name, pd.factorize(codes)[0])

    @property
    def count(self) -> int:
        """The number of subjects."""
        return int(self.codes.max()) + 1

    def totals(self, values: Floats, axis: int) -> Floats:
        """Add up each subject's rows, which lie along this axis."""
        sizes, ordered = np.bincount(self.codes), values.take(np.argsort(self.codes), axis)
        return np.add.reduceat(ordered, np.cumsum(sizes) - sizes, axis)

    def spare(self, design: Design) -> int:
        """Return the degrees of freedom that the design leaves between subjects."""
        means = self.totals(design.basis, 0) / np.bincount(self.codes)[:, None]
        within = design.basis - means[self.codes]
        between = design.basis.shape[1] - np.linalg.matrix_rank(within, 1e-8)
        return self.count - int(between)

    def determine(self, variable: "pd.Series[Any]") -> bool:
        """Say whether a variable has one value in each subject."""
        return _pairs(self.codes, variable) == self.count


def _pairs(codes: Integers, variable: "pd.Series[Any]") -> int:
    """Count the distinct pairs of a subject and a value."""
    return len(np.unique(codes * len(codes) + pd.factorize(variable)[0]))


def find_subjects(samples: Samples, design: Design, subject: Any) -> Subjects | None:
    """Return the subjects that `subject` names or, for "auto", that the table shows."""
    if subject is None or subject is False:
        return None
    if isinstance(subject, str) and subject == "auto":
        return _choose(samples, design)
    if subject in samples.labels:
        found = Subjects.of(subject, samples.column(subject)[design.rows])
    elif subject == ROW_LABELS:
        found = Subjects.of(subject, samples.rows[design.rows])
    else:
        known = first_few(samples.labels, 8)
        raise ValueError(
            worded({"subject": subject}, f" names none of the columns, which are {known}")
        )
    if found.count == len(found.codes):
        return None
    if found.spare(design) < 1:
        raise ValueError(
            Advice(
                f"the terms tell all {found.count} subjects of {subject!r} apart, so their effects "
                "cannot be told from chance differences between subjects",
                "leave such a term out, or pass {} to draw conclusions about these subjects alone",
                {"subject": False},
            )
        )
    return found


def has_replicates(subjects: Subjects, samples: Samples, design: Design) -> bool:
    """Say whether a variable belongs to units within the subjects that were measured repeatedly."""
    within = [each for _, each in design.variables.items() if not subjects.determine(each)]
    return any(
        subjects.count < units.count <= len(units.codes) / 2
        and units.determine(pd.Series(subjects.codes))
        and any(map(units.determine, within))
        for units, _ in _candidates(samples, design)
    )


def _choose(samples: Samples, design: Design) -> Subjects | None:
    """Prefer ids that are nested in a variable, as to ignore those is to count samples twice.

    Next come ids by their name, and then the largest units, since those hold the smaller.
    """
    variables = [variable for _, variable in design.variables.items()]
    ranked = []
    for found, are_ids in _candidates(samples, design):
        n = len(found.codes)
        if found.count == n or found.spare(design) < 1:
            continue
        # Where few ids repeat, as in a column of remarks, they may be nested by chance.
        is_nested = 2 * found.count <= n + 1 or are_ids
        is_nested &= any(map(found.determine, variables))
        is_paired = found.count >= FEWEST_IDS and any(
            _pairs(found.codes, each) == n == found.count * each.nunique() for each in variables
        )
        if is_nested or is_paired or are_ids:
            ranked.append(((not is_nested, not are_ids, found.count), found))
    return min(ranked, key=lambda each: each[0])[1] if ranked else None


def _candidates(samples: Samples, design: Design) -> Iterator[tuple[Subjects, bool]]:
    """Yield the labels and codes outside the formula, and whether each is known to hold ids."""
    rows = samples.rows[design.rows]
    if not (rows.is_unique or is_dates(pd.Series(rows.to_flat_index()))):
        yield Subjects.of(ROW_LABELS if rows.name is None else rows.name, rows), True
    depth = rows.nlevels if rows.nlevels > 1 else 0
    levels = [(rows.names[k], pd.Series(rows.get_level_values(k))) for k in range(depth)]
    for name, column in (*samples.others[design.rows].items(), *levels):
        is_code = column.dtype.kind in "OUT" or named_for(str(name)) == "code"
        if is_code and name not in design.variables and column.count() and not is_dates(column):
            is_named = bool(_IDS.search(" ".join(words_of(name))))
            yield Subjects.of(name, column), is_named and column.nunique() >= FEWEST_IDS

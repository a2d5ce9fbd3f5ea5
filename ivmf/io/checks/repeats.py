"""Nothing distinct is merged: lines are replicates only if no column tells their samples apart."""

from collections.abc import Sequence
from typing import TypeAlias

from ivmf._runtime.advice import Advice
from ivmf.io.errors import refusal
from ivmf.io.names import FRACTION, OF_ANALYTES, REPLICATE, SAMPLE, VALUE
from ivmf.io.roles.fields import Field, LongFile, not_saying, saying

Ids: TypeAlias = list[Field]


def told_apart(file: LongFile, row: Ids, col: Ids, value: Field) -> tuple[Ids, Ids]:
    """Add to the ids the columns that tell their repeats apart. Refuse to add to the user's."""
    more_rows, more_cols = completed(file, row, col, value)
    added = {"row": more_rows[len(row) :], "col": more_cols[len(col) :]}
    if not any(added[role] and file.asked[role] for role in added):
        return more_rows, more_cols
    if file.source.options.duplicates:
        return row, col
    whole = {"row": more_rows, "col": more_cols}
    raise refusal(
        f"lines with the same ids differ in column {[*added['row'], *added['col']][0].name!r}",
        "pass {} if that tells them apart, or {} if they are replicates",
        {role: [f.name for f in whole[role] if f not in file.asked[role]] for role in whole},
        {"duplicates": "keep"},
    )


def completed(file: LongFile, row: Ids, col: Ids, value: Field) -> tuple[Ids, Ids]:
    """Add one column after another to the ids, each time the one that leaves the fewest repeats."""
    if not file.asked["col"]:  # Dissolved lead is not total lead, even in another sample.
        fractions = saying(file.labels, FRACTION)
        col = col + [field for field in fractions if not file.follows(field, col)][:1]
    while (others := _candidates(file, row, col, value)) and file.count(*row, *col) < file.n_lines:
        # A peptide is a part of its protein, which its name need not say.
        parts = [f for f in others if file.count(*col) > 1 and file.follows(col[0], [f])]
        of_analytes = parts + not_saying(saying(others, OF_ANALYTES), SAMPLE)
        steps = [(_gain(file, field, col, row), row, [*col, field]) for field in of_analytes]
        steps += [(_gain(file, field, row, col), [*row, field], col) for field in others]
        gain, *ids = max(steps, key=lambda step: step[0])
        if not gain:
            break
        row, col = ids
    return row, col


def _candidates(file: LongFile, row: Ids, col: Ids, value: Field) -> list[Field]:
    """The columns that could tell samples apart, and not just the replicates of one."""
    settings = not_saying(filter(file.is_whole, file.numbers), "|".join(VALUE))
    others = [field for field in file.labels + settings if field not in (*row, *col, value)]
    # Beside a sample's own id, a well is one of a plate.
    return not_saying(others, REPLICATE + "|well" * row[0].says(SAMPLE))


def _gain(file: LongFile, field: Field, axis: Ids, other: Ids) -> int:
    """How many repeated cells a field tells apart, if it belongs among the ids of an `axis`.

    It does if each id that it adds accounts for a repeat. A line's own id or its time stamp would
    scatter the lines of one sample over many.
    """
    if file.count(field) == file.n_lines and not field.says(f"{SAMPLE}|date"):
        return 0
    gain = file.count(*axis, *other, field) - file.count(*axis, *other)
    return gain if gain >= file.count(*axis, field) - file.count(*axis) else 0


def doubts(file: LongFile, row: Ids, col: Ids, value: Field) -> Sequence[Advice]:
    """Point out a column in which some replicates differ, although it makes no ids."""
    for field in file.repeating(f for f in _candidates(file, row, col, value) if f in file.labels):
        if not file.follows(field, [*row, *col]):
            what = f"lines that are read as replicates differ in column {field.name!r}"
            return [
                Advice(
                    what, "add it to {} or {} if they are no replicates", {"row": ...}, {"col": ...}
                )
            ]
    return []

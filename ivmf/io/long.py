"""Read a long file, which has one line for each result: its sample, its analyte and its value."""

from dataclasses import dataclass

from ivmf._inputs.grammar import Kind
from ivmf._typing import Integers
from ivmf.io.cells.block import Block
from ivmf.io.cells.limits import Given
from ivmf.io.cells.measure import measure
from ivmf.io.checks import marks, repeats
from ivmf.io.fields.grid import in_threads
from ivmf.io.ids import ids_of
from ivmf.io.names import ANALYTE, ITEM, SAMPLE, USER, companion_role
from ivmf.io.report import Report
from ivmf.io.roles.companions import Companion, find_companions
from ivmf.io.roles.fields import Field, LongFile
from ivmf.io.roles.long import Plan, plan
from ivmf.io.roles.pairs import Variable
from ivmf.io.writing import Style, style_for
from ivmf.observations import Observations

_SMALL_TABLE, _LEAST_DENSITY = 250_000, 0.2  # A larger table that is sparser is left as its cells.


@dataclass(frozen=True)
class Lines:
    """The `cells` of a long `file`, each line's sample, and the columns that gave no cells."""

    cells: Observations
    report: Report
    style: Style
    file: LongFile
    plan: Plan
    samples: Integers
    unread: list[Field]

    @property
    def row_name(self) -> str:
        """What the row ids are."""
        return " | ".join(str(field.name) for field in self.plan.row)

    @property
    def is_laboratory(self) -> bool:
        """Whether these are samples' results, and not ratings or a large, sparse screen."""
        row, col, (n, m) = self.plan.row[0], self.plan.col[0], self.cells.matrix_shape
        if row.says(f"{USER}|{ANALYTE[-1]}") or col.says(ITEM):
            return False
        is_named = row.says(SAMPLE) or col.says("|".join(ANALYTE)) or bool(self.report.units)
        return is_named and (n * m <= _SMALL_TABLE or len(self.cells) >= _LEAST_DENSITY * n * m)


def read_lines(file: LongFile, given: Given) -> Lines:
    """Give the columns their roles, and read the cells."""
    source, found = file.source, plan(file)
    row, col, value = found
    (rows, row_labels), (cols, col_labels) = in_threads(ids_of, [(source, row), (source, col)])
    companions = _companions(file, found)
    chosen = [field.name for field in col if field not in file.asked["col"]]
    block = Block(
        source, [Variable(*value)], analytes=col_labels.tolist(), of_lines=cols, col=chosen
    )
    lo, hi, units, decimal, remarks = measure(block, source.parse(block.used), companions, given)

    uses = {"row": row, "col": col, "value": [value]}
    for what, at, _, flags in companions:
        if not flags or any(flags.sides):
            uses.setdefault(what, []).append(file.field(at))
    uses.pop("error", None)
    used = {at for fields in uses.values() for field in fields for at in field[1:]}
    others = [file.field(at) for at, name in enumerate(source.names) if at not in used]
    unread = [field for field in others if field.lo not in file.ignored]
    of_lines = (f.lo for f in unread if not (file.follows(f, row) or file.follows(f, col)))
    marks.require_read(source, of_lines, lo[0], hi[0], cols)

    labels = {"row_labels": row_labels, "col_labels": col_labels}
    cells = Observations.from_positions(
        rows, cols, lo[0], hi[0], **labels, duplicates=source.options.duplicates
    )
    if (
        cells.n_duplicates
        and source.header
        and not source.options.duplicates
        and not row[0].says(USER)
    ):
        remarks += repeats.doubts(file, *found)
    notes = [f"{what}s from column {field.name!r}" for what in uses for field in uses[what]]
    report = Report.of_cells(
        cells,
        roles=[*source.notes, *notes],
        set_aside=[field.name for field in others if field.name != ""],
        skipped=source.omissions(),
        layout="long",
        units=units,
        remarks=remarks,
    )
    return Lines(cells, report, style_for(source.sep, decimal), file, found, rows, unread)


def _companions(file: LongFile, found: Plan) -> list[Companion]:
    """A column of flags may well be empty at the top, so look at all that could be one."""
    source, (row, col, value) = file.source, found
    taken = {*(field.lo for field in row + col), *value[1:], *file.ignored, *source.added}
    taken -= {field.lo for field in col if companion_role(field.name) == "unit"}
    maybe = [
        at
        for at, name in enumerate(source.names)
        if at not in taken and (companion_role(name) or Kind.VALUE not in source.top.cells.kind[at])
    ]
    return find_companions(source, [Variable(*value)], maybe, "long")

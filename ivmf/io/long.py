"""Read a long file, which has one line for each result: its sample, its analyte and its value."""

import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ivmf._runtime.memory import require_memory
from ivmf._typing import Integers, Labels
from ivmf.io.cells.block import Block
from ivmf.io.cells.limits import Given
from ivmf.io.cells.measure import Measured, measure
from ivmf.io.checks import marks, piles
from ivmf.io.errors import refusal
from ivmf.io.fields.grid import in_threads
from ivmf.io.grammar import TEXT, Kind, parse
from ivmf.io.labels import as_ids, distinct_names, is_known
from ivmf.io.names import ANALYTE, ITEM, OF_THE_LABORATORY, SAMPLE, USER, companion_role, says
from ivmf.io.options import listed
from ivmf.io.report import Report
from ivmf.io.results import Column, Table, analyte_columns, declared, frame_of
from ivmf.io.roles.companions import find_companions
from ivmf.io.roles.long import Columns, Plan
from ivmf.io.samples import covariate
from ivmf.io.source import Source
from ivmf.io.writing import separator_for
from ivmf.observations import Observations

_LOST = (Kind.MISSING, Kind.INFINITE, Kind.GARBLED)
_MOST_TYPED_IDS = 10_000  # More are a machine's, and may well differ in case alone.
_SMALL_TABLE, _LEAST_DENSITY = 250_000, 0.2  # A larger table that is sparser is left as its cells.


@dataclass(frozen=True)
class Lines:
    """The `cells` of a long file, and the `columns` that they came from."""

    cells: Observations
    report: Report
    columns: Columns
    plan: Plan
    measured: Measured
    samples: Integers  # each line's
    unread: list[int]

    @property
    def row_name(self) -> str:
        """What the row ids are."""
        return " | ".join(str(self.columns.names[at]) for at in self.plan.row)

    @property
    def is_laboratory(self) -> bool:
        """Whether these are samples' results, and not ratings or a large, sparse screen."""
        names, (n, m) = self.columns.names, self.cells.matrix_shape
        row, col = names[self.plan.row[0]], names[self.plan.col[0]]
        if says(row, f"{USER}|{ANALYTE[-1]}") or says(col, ITEM):
            return False
        is_named = says(row, SAMPLE) or says(col, "|".join(ANALYTE)) or self.measured.units
        return bool(is_named) and (
            n * m <= _SMALL_TABLE or len(self.cells) >= _LEAST_DENSITY * n * m
        )


def read_lines(columns: Columns, given: Given) -> Lines:
    """Give the columns their roles, and read the cells."""
    source, names = columns.source, columns.names
    row, col, value = found = columns.plan()
    (rows, row_labels), (cols, col_labels) = in_threads(ids_of, [(source, row), (source, col)])

    used = {
        at: f"{role}s from column {names[at]!r}"
        for role, ids in (("row", row), ("col", col))
        for at in ids
    }
    used |= dict.fromkeys(value[1:], f"values from column {value.name!r}")
    others = [at for at in range(len(names)) if at not in used and at not in columns.ignored]
    # A column of flags may well be empty at the top, so look at all that could be one.
    top = source.top.cells.kind
    maybe = [at for at in others if companion_role(names[at]) or Kind.VALUE not in top[at]]
    maybe += [at for at in col if companion_role(names[at]) == "unit"]
    companions = find_companions(
        source, [value], [at for at in maybe if at not in source.added], "long"
    )
    for what, at, *_ in companions:
        if what != "error":
            used.setdefault(at, f"{what}s from column {names[at]!r}")
    unasked = [names[at] for at in col if at not in columns.asked["col"]]
    block = Block(source, [value], analytes=col_labels.tolist(), of_lines=cols, col=unasked)
    lo, hi, *_ = measured = measure(block, source.parse(block.used), companions, given)
    unread = [at for at in others if at not in used]
    of_lines = (at for at in unread if not any(columns.keys.follows(at, ids) for ids in (row, col)))
    marks.require_read(source, of_lines, np.isinf(lo[0]) != np.isinf(hi[0]))

    cells = Observations.from_positions(
        rows,
        cols,
        lo[0],
        hi[0],
        row_labels=row_labels,
        col_labels=col_labels,
        duplicates=source.options.duplicates,
    )
    report = Report.of_cells(
        cells,
        roles=[*source.notes, *dict.fromkeys(used.values())],
        set_aside=[name for at, name in enumerate(names) if at not in used and name != ""],
        skipped=source.omissions(),
        layout="long",
        units=measured.units,
        remarks=measured.remarks,
    )
    return Lines(cells, report, columns, found, measured, rows, unread)


def tabulate(lines: Lines) -> Table:
    """Make the table, in the file's order. Each replicate gets a row, under its sample's label."""
    cells, source, (n, m) = lines.cells, lines.columns.source, lines.cells.matrix_shape
    (rows, samples), (cols, analytes) = map(
        pd.factorize, (cells.row_positions, cells.col_positions)
    )
    lower, upper = cells.lo, cells.hi
    if cells.n_duplicates:
        known = np.isfinite(lower) | np.isfinite(upper)
        rows, cols, lower, upper = rows[known], cols[known], lower[known], upper[known]
        replicate = pd.Series(rows).groupby(rows * np.int64(m) + cols).cumcount().to_numpy()
        sizes = np.ones(n, np.int64)
        np.maximum.at(sizes, rows, replicate + 1)
        samples, rows = np.repeat(samples, sizes), (np.cumsum(sizes) - sizes)[rows] + replicate
    what = f"a table of {len(samples):,} rows and {m:,} columns"
    require_memory(40 * len(samples) * m, what, "read sparse data with read_observations")
    lo, hi = np.full((m, len(samples)), -np.inf), np.full((m, len(samples)), np.inf)
    lo[cols, rows], hi[cols, rows] = lower, upper

    about, labels = _covariates(lines, samples), np.asarray(cells.col_labels)[analytes].tolist()
    taken = distinct_names([*map(str, labels), *(str(each.name) for each in about)])[m:]
    about = [each._replace(name=name) for each, name in zip(about, taken, strict=True)]
    columns, options = about + analyte_columns(labels, lo, hi), source.options
    names = [each.name for each in columns]
    for at in source_columns(lines, options.covariates, names):
        what = f"column {source.names[at]!r} differs between the lines of one sample"
        raise refusal(what, "add it to {} if it tells samples apart", {"row": ...})
    ignored = [key for key in listed(options.ignore) if not is_known(key, source.names)]
    keys = {
        "measurements": options.measurements,
        "covariates": options.covariates,
        "ignore": ignored,
    }
    columns = declared(columns, keys)
    fitted = np.flatnonzero([each.role == "measurement" for each in columns[-m:]])
    if not len(fitted):
        raise refusal("no line holds a value", "name the column of values with {}", {"value": ...})
    index = pd.Index(np.asarray(cells.row_labels)[samples].tolist(), name=lines.row_name)
    frame, lo, hi = frame_of(columns, index, lines.measured.units), lo[fitted], hi[fitted]
    roles = {name: role for name, role, _ in columns}
    counted = Report.of((len(samples), len(fitted)), lo, hi)
    report = replace(
        lines.report,
        **{kind: getattr(counted, kind) for kind in ("measured", "bounded", "ranged", "missing")},
        shape=(n, len(fitted)),
        columns=roles,
        set_aside=list(
            dict.fromkeys(
                [*(name for name in roles if roles[name] != "measurement"), *lines.report.set_aside]
            )
        ),
        units=frame.attrs.get("units", {}),
        remarks=[*lines.report.remarks, *piles.unexplained([labels[k] for k in fitted], lo, hi)],
    )
    decimal = lines.measured.decimal
    return Table(frame, report, decimal, separator_for(source.sep, decimal))


def source_columns(lines: Lines, keys: Any, names: Sequence[Any]) -> list[int]:
    """The file's columns that `keys` name, and that are not among the table's `names`."""
    lost = [key for key in listed(keys) if not is_known(key, names)]
    return [
        at for at in lines.unread if any(is_known(key, [lines.columns.names[at]]) for key in lost)
    ]


def _covariates(lines: Lines, samples: Integers) -> list[Column]:
    """The columns that are the same on all lines of a sample, for the rows of these `samples`."""
    source, keys, (row, col, _) = lines.columns.source, lines.columns.keys, lines.plan
    asked = listed(source.options.covariates)
    own = [at for at in row if row[1:] or any(is_known(key, [source.names[at]]) for key in asked)]
    kept = [at for at in lines.unread if source.names[at] != "" and keys.follows(at, row)]
    kept = [at for at in kept if keys.count(at) == 1 or not keys.follows(at, col)]
    first = np.empty(lines.cells.matrix_shape[0], np.int64)
    first[lines.samples] = np.arange(len(lines.samples))
    about = replace(source, grid=source.grid.take(first[samples]))
    columns, groupings = [], set()
    for at in own + kept:
        role, values = covariate(
            about, at, "covariate" if at in own or at in source.added else "ignored"
        )
        grouping = pd.factorize(values)[0].tobytes()
        if grouping in groupings or (at not in own and says(source.names[at], OF_THE_LABORATORY)):
            role = "ignored"
        groupings |= {grouping} if role == "covariate" else set()
        if not pd.isna(values).all():
            columns.append(Column(source.names[at], role, values))
    return columns


def ids_of(source: Source, columns: Sequence[int], text: bool = False) -> tuple[Integers, Labels]:
    """Each line's position among the sorted ids that some columns make, and those ids."""
    codes, texts = source.grid.distinct(at := columns[0])
    for other in columns[1:]:
        more, words = source.grid.distinct(other)
        codes, pairs = pd.factorize(codes * np.int64(len(words)) + more)
        parts = (
            texts.take(pairs // len(words)),
            words.take(pairs % len(words)),
            pa.scalar(" | ", TEXT),
        )
        joined = pc.ascii_trim(pc.binary_join_element_wise(*parts), " |").dictionary_encode()
        codes, texts = joined.indices.to_numpy()[codes], joined.dictionary
    ids = texts if text else as_ids(texts)
    if ids.type == TEXT:
        # NA can be a name, but not among numbers.
        is_word, lost = ~np.asarray(pc.ascii_is_decimal(texts)), np.asarray(pc.equal(texts, ""))
        if not is_word.all() and np.isin(parse(texts.filter(is_word)[:20]).kind, _LOST).all():
            lost = is_word
        if lost.any():
            rows = np.flatnonzero(lost[codes])
            id_, lines = texts[codes[rows[0]]].as_py(), source.grid.lines[rows].tolist()
            raise refusal(
                f"the id is {repr(id_) if id_ else 'empty'}",
                "correct it, or leave it out with {}",
                {"skip": lines if len(lines) <= 50 and not source.stacked else ...},
                place=source.place(rows[0], at),
                count=len(rows),
                ask=True,
            )
        _warn_of_twins(texts, source.names[at])
    order = pc.sort_indices(ids).to_numpy()
    return np.argsort(order).astype(np.int32)[codes], np.array(ids.take(order))


def _warn_of_twins(ids: pa.Array, name: object) -> None:
    """`Pb`, `PB` and `Pb.` are probably one analyte, but `Co` and `CO` are two."""
    seen: dict[str, str] = {}
    for id_ in ids.to_pylist() if len(ids) <= _MOST_TYPED_IDS else ():
        twin = seen.setdefault(unicodedata.normalize("NFKC", id_).casefold().rstrip("."), id_)
        if twin != id_:
            message = f"column {name!r} has both {twin!r} and {id_!r}, which are read as two ids"
            warnings.warn(message, stacklevel=1)
            return

"""Read a long file, which has one line for each cell: row, column, value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ivmf.io.cells import POINT, Kind, is_measurement, parse
from ivmf.io.columns import Variable, attach, is_qualifier, pair_up, titles
from ivmf.io.files import FilePath, naming
from ivmf.io.labels import TOTAL, as_ids, is_id_name, position, read_texts, tidy, words_of
from ivmf.io.limits import Limit, Limits, Tokens
from ivmf.io.measure import factorize, measure, parse_columns
from ivmf.io.notation import allowed_notations
from ivmf.io.report import Report
from ivmf.io.source import Source, open_source, without_unused
from ivmf.observations import Observations

Column = int | str | None

# The words by which a header gives a column's role away.
_ROLES = {
    "row": "row user customer reviewer sample subject patient specimen",
    "col": "col column item movie film product book song analyte parameter variable",
    "value": "value rating ratings score stars result measurement concentration",
}
_LOST = (Kind.MISSING, Kind.INFINITE, Kind.GARBLED)
_TIMES = {"time", "timestamp", "date", "datetime", "ts"}


def read_observations(
    path: FilePath,
    *,
    row: Column = None,
    col: Column = None,
    value: Column = None,
    duplicates: str | None = None,
    below: Limit = None,
    above: Limit = None,
    stand_in: Tokens = None,
    missing: Tokens = None,
    header: bool | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | int | None = None,
    report: Callable[[Report], object] | None = None,
) -> Observations:
    r"""Read a long file, such as ratings: a row id, a column id and a value on each line.

    Ids are integers if every one is written as a plain integer, and otherwise strings.

    Parameters
    ----------
    path : str or path
        A CSV file or a relative (also as `.gz`), an `.xlsx` workbook or a Parquet file.
    row, col, value : str or int, optional
        The columns to use, by name or by position from 0. By default, usual names such as
        `user`, `item` and `rating` are recognised, and the rest is taken in this order.
    duplicates : str, optional
        The rule for a cell that is given more than once, as in `Observations`.
    below, above, stand_in, missing, header, sep, decimal, thousands, encoding, sheet, report
        As in `read_table`. Limits for each column go by column id.

    Returns
    -------
    Observations

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "ratings.txt")
    ...     _ = path.write_text("ann 7 4\nann 9 >=5\nbob 9 2-3\n")
    ...     read_observations(path).matrix_shape
    (2, 2)
    """
    limits = Limits(below, above, stand_in, missing, encoding)
    notations = allowed_notations(decimal, thousands)
    if header is None and any(isinstance(k, str) and not k.isdecimal() for k in (row, col, value)):
        header = True
    with naming(path):
        source = open_source(
            path, header=header, long=True, words=limits.words, sep=sep, encoding=encoding,
            sheet=sheet,
        )  # fmt: skip
        names = titles(source.names, source.head.shape[1])
        roles = _roles(source, {"row": row, "col": col, "value": value}, limits)
        rows_at, cols_at, variable = roles["row"].lo, roles["col"].lo, roles["value"]

        # A qualifier column may well be empty at the top, so load all that could be one.
        head = parse(source.head, words=limits.words).kind
        maybe = np.isin(head, (Kind.MISSING, Kind.QUALIFIER)).mean(0) > 0.5
        ends = sorted({variable.lo, variable.hi})
        used = ends + sorted(set(np.flatnonzero(maybe).tolist()) - {rows_at, cols_at, *ends})
        grid = _without_total(source.read([rows_at, cols_at, *used]), [rows_at, cols_at], source)
        rows, row_labels = _ids(grid[rows_at], names[rows_at])
        cols, col_labels = _ids(grid[cols_at], names[cols_at])

        grid = grid[used]
        cells = parse_columns(grid, POINT, limits.words)
        others = [Variable(names[used[at]], at, at) for at in range(len(ends), len(used))]
        qualifiers = [other for other in others if is_qualifier(other, cells)]
        local = Variable(variable.name, used.index(variable.lo), used.index(variable.hi))
        lo, hi = measure(
            grid, cells, attach(qualifiers, [local]), notations=notations,
            semicolons=source.sep == ";", limits=limits, ids=(col_labels.tolist(), cols),
            place=lambda at, column: f"line {grid.index[at]}, column {names[used[column]]!r}",
            remedy=lambda _: ", or choose another column with value=",
        )  # fmt: skip
        observations = Observations.from_positions(
            rows, cols, lo[0], hi[0], shape=(len(row_labels), len(col_labels)),
            row_labels=row_labels, col_labels=col_labels,
            duplicates=duplicates,
        )  # fmt: skip

    if report:
        taken = {rows_at, cols_at, *ends, *(used[qualifier.lo] for qualifier in qualifiers)}
        notes = {
            "roles": [f"{role}s from column {chosen.name!r}" for role, chosen in roles.items()],
            "set_aside": [name for at, name in enumerate(names) if at not in taken and name != ""],
            "skipped": source.skipped,
            "repeats": observations.n_duplicates,
        }
        report(Report.of(observations.matrix_shape, observations.lo, observations.hi, **notes))
    return observations


def read_pairs(
    path: FilePath,
    row_labels: ArrayLike | None = None,
    col_labels: ArrayLike | None = None,
    *,
    row: Column = None,
    col: Column = None,
    header: bool | None = None,
    sep: str | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | int | None = None,
) -> tuple[NDArray[Any], NDArray[Any]]:
    r"""Read the (row, column) ids to predict, in the file's order. Other columns are ignored.

    Parameters
    ----------
    path : str or path
        A long file, with or without values.
    row_labels, col_labels : array, optional
        A model's labels, whose types the ids get. None stands for integer positions.
    row, col, header, sep, encoding, sheet
        As in `read_observations`.

    Returns
    -------
    rows, cols : ndarray

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "pairs.csv")
    ...     _ = path.write_text("user,item\n7,3\n")
    ...     [ids.tolist() for ids in read_pairs(path, ["7", "007"], [1, 2, 3])]
    [['7'], [3]]
    """
    known = [np.asarray([0] if labels is None else labels) for labels in (row_labels, col_labels)]
    options: dict[str, Any] = {"long": True, "sep": sep, "encoding": encoding, "sheet": sheet}
    if header is None and any(isinstance(key, str) and not key.isdecimal() for key in (row, col)):
        header = True
    with naming(path):
        source = open_source(path, header=header, **options)
        if header is None and source.names is None and _is_heading(source.head[0], known):
            source = open_source(path, header=True, **options)
        names = titles(source.names, source.head.shape[1])
        roles = _roles(source, {"row": row, "col": col}, Limits())
        grid = source.read([chosen.lo for chosen in roles.values()])
        pairs = []
        for chosen, labels in zip(roles.values(), known, strict=True):
            column, name = grid[chosen.lo], names[chosen.lo]
            codes, ids = _ids(column, name, text=labels.dtype.kind not in "iu")
            if labels.dtype.kind in "iu" and ids.dtype == object:
                at = int(np.array([as_ids([id_]).dtype == object for id_ in ids])[codes].argmax())
                raise ValueError(
                    f"line {grid.index[at]}, column {name!r}: the id {ids[codes[at]]!r} is not a "
                    "plain integer, but the model's ids are; correct it, or pass row= and col="
                )
            pairs.append(ids[codes])
    return pairs[0], pairs[1]


def _is_heading(first: Sequence[Any], known: Sequence[NDArray[Any]]) -> bool:
    """Whether a first line of text, above more text, names the columns."""
    texts = read_texts(first[:2])
    pairs = list(zip(texts, known, strict=False))
    if any(text in set(labels.astype(str)) for text, labels in pairs):
        return False
    if (parse(texts).kind != Kind.TEXT).any():
        return False
    if any(labels.dtype.kind in "iu" or is_id_name(text) for text, labels in pairs):
        return True
    raise ValueError(
        f"the first line, {texts}, could be column names or ids that the model has not seen; "
        "pass header=True or header=False"
    )


def _has_role(name: object, role: str) -> bool:
    words = [word.removesuffix("id") for word in words_of(name)]
    rest = set(words) - {"", "name", "no", "number", "code", "index", "idx", "standard"}
    return bool(rest) and rest <= set(_ROLES[role].split())


def _roles(source: Source, keys: dict[str, Column], limits: Limits) -> dict[str, Variable]:
    """The column for each role: as the user says, as its name says, or the next in line."""
    head = parse(source.head.T, words=limits.words)
    names = titles(source.names, len(head.kind))
    free = pair_up(source.names, range(len(names)))
    for pair in [each for each in free if "from" in words_of(names[each.lo])]:
        # Here from and to are usually the two ids of a link, and not the ends of a range.
        is_value = set(words_of(names[pair.lo])) & set(_ROLES["value"].split())
        if pair.lo != pair.hi and not is_value and pair.name != keys.get("value"):
            at = free.index(pair)
            free[at : at + 1] = [Variable(names[end], end, end) for end in (pair.lo, pair.hi)]
            free.sort(key=lambda each: min(each.lo, each.hi))
    chosen: dict[str, Variable] = {}

    def take(role: str, variable: Variable) -> None:
        chosen[role] = variable
        free[:] = [other for other in free if variable.lo not in (other.lo, other.hi)]

    for role, key in keys.items():
        if key is not None:
            pairs = [each for each in free if each.name == key and each.lo != each.hi]
            at = pairs[0].lo if pairs else position(key, names, role)
            if any(at == other.lo for other in chosen.values()):
                raise ValueError(f"{role}={key!r} names a column that already has another role")
            take(role, pairs[0] if pairs else Variable(names[at], at, at))
    free[:] = [each for each in free if not is_qualifier(each, head)]
    if source.names and not source.names[0] and len(free) + len(chosen) > len(keys):
        free[:] = [each for each in free if each.lo]  # the line numbers that pandas and R write
    for role in (*keys, "value"):
        named = [each for each in free if _has_role(each.name, role)]
        if role not in chosen and len(named) == 1:
            take(role, named[0])

    if source.names:
        # A time stamp or a line id is a row or a column only if there is nothing else.
        needed = len(keys.keys() - chosen.keys())
        likely = [each for each in free if not _TIMES & set(words_of(each.name))]
        free[:] = likely if len(likely) >= needed else free
        likely = [each for each in free if words_of(each.name) not in (["id"], ["index"])]
        free[:] = likely if len(likely) >= needed else free
    for role in [role for role in keys if role not in chosen]:
        if role == "value" and source.names:
            numeric = [each for each in free if is_measurement(head.take(each.lo)).any()]
            if len(numeric) > 1:
                raise ValueError(
                    f"the values could be in column {numeric[0].name!r} or {numeric[1].name!r}; "
                    "pass value=, or read it as a table if every column holds values"
                )
            free[:] = numeric or free
        if not free:
            raise ValueError(
                f"no column is left for the {role}s among {names[:8]}; a long file has "
                f"{', '.join(keys)} on each line; if the separator is unusual, pass sep="
            )
        take(role, free[0])
    return {role: chosen[role] for role in keys}


def _without_total(grid: pd.DataFrame, ids: list[int], source: Source) -> pd.DataFrame:
    """Drop a last line such as `Total,,1234`. An id that other lines share is just an id."""
    last = {at: grid[at].iloc[-1] for at in grid}
    named = [at for at in ids if TOTAL.fullmatch(tidy(last[at]))]
    if len(grid) < 2 or not any((grid[at] == last[at]).sum() == 1 for at in named):
        return grid
    if all(map(tidy, last.values())):
        raise ValueError(
            f"line {grid.index[-1]} looks like a line of totals; remove it, or move it up if it "
            "is data"
        )
    source.skipped.append(f"line {grid.index[-1]} (totals)")
    return grid.iloc[:-1].pipe(without_unused)


def _ids(
    column: pd.Series[Any], name: object, *, text: bool = False
) -> tuple[NDArray[np.integer], NDArray[Any]]:
    """Each line's position among the sorted ids of a column, and those ids."""
    codes, distinct = factorize(column)
    texts = read_texts(distinct)
    ids = np.array(texts, object) if text else as_ids(texts)
    if ids.dtype == object:
        # NA can be a name, but not among numbers.
        words = [id_ for id_ in texts if not id_.isdecimal()]
        lost = 0 < len(words) < len(texts) and np.isin(parse(words[:20]).kind, _LOST).all()
        if "" in words or lost:
            id_ = words[0] if lost else ""
            at = int(np.argmax(codes == texts.index(id_)))
            raise ValueError(
                f"line {column.index[at]}, column {name!r}: the "
                f"id is {repr(id_) if id_ else 'empty'}; correct it or remove the line"
            )
    labels, inverse = np.unique(ids, return_inverse=True)
    return inverse.astype(np.int32)[codes], labels

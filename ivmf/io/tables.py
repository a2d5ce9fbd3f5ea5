"""Read a table that has one row for each row of the matrix."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ivmf.io.cells import POINT, Cells, Kind, is_measurement
from ivmf.io.columns import Variable, attach, is_qualifier, is_single, pair_up, stray_ends, titles
from ivmf.io.files import FilePath, naming
from ivmf.io.labels import NOTE, TOTAL, as_ids, is_id_name, position, read_texts, tidy, words_of
from ivmf.io.limits import Limit, Limits, Tokens, listed
from ivmf.io.measure import measure, parse_columns
from ivmf.io.notation import allowed_notations
from ivmf.io.report import Report
from ivmf.io.source import Source, open_source

_DATE_WORDS = {"date", "datetime", "timestamp"}
_EARLIEST_SERIAL = 10_000  # 1927, in a spreadsheet's count of days


def read_table(
    path: FilePath,
    *,
    index_col: int | str | bool | None = None,
    text: int | str | Iterable[int | str] | None = None,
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
) -> pd.DataFrame:
    r"""Read a table of numbers, bounds such as `<10`, and ranges such as `30-39`.

    Parameters
    ----------
    path : str or path
        A CSV file or a relative (also as `.gz`), an `.xlsx` workbook or a Parquet file.
    index_col : int, str or False, optional
        The column of row labels, or False for none. By default it is the first if that is text,
        has a blank header, is named like an id, or counts up by one.
    text : column or list of columns, optional
        Columns to keep as text although they look like measurements.
    below, above : float, mapping or path, optional
        The limit behind words such as `BDL` and behind stand-ins: one for all columns, a mapping
        from column names, or a file of them. In a mapping or a file, 0 means no limit.
    stand_in : number, str or list of them, optional
        What the file has in place of a value beyond the limit, such as 0. No other cell changes.
    missing : number, str or list of them, optional
        Further ways to write a missing cell, such as -999.
    header : bool, optional
        Whether the file names its columns.
    sep, decimal, thousands : str, optional
        The field separator, the decimal mark and the thousands mark.
    encoding : str, default "utf-8-sig"
        The encoding of a text file.
    sheet : str or int, optional
        The sheet of a workbook.
    report : callable, optional
        Called with a `Report` of what was understood; try `print`.

    Returns
    -------
    pandas.DataFrame
        Measurements as `interval[float64, both]`, NA where missing. Text stays text.

    Raises
    ------
    ValueError
        If a cell cannot be read, or the file is ambiguous. The message names the option to pass.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "wells.csv")
    ...     _ = path.write_text("well,lead,depth\nA,BDL,30-39\nB,4,>=50\n")
    ...     table = read_table(path, below=0.5)
    >>> table["lead"].astype(str).to_dict()
    {'A': '[-inf, 0.5]', 'B': '[4.0, 4.0]'}
    """
    limits = Limits(below, above, stand_in, missing, encoding)
    notations = allowed_notations(decimal, thousands)
    with naming(path):
        source = open_source(
            path, header=header, words=limits.words, sep=sep, encoding=encoding, sheet=sheet
        )
        names = titles(source.names, source.head.shape[1])
        grid = _without_notes(source.read(), source)
        cells = parse_columns(grid, POINT, limits.words)
        forced = {position(key, names, "text") for key in listed(text)}
        labels, variables, texts = _assign(source, grid, cells, index_col, forced)
        index = pd.RangeIndex(len(grid)) if labels is None else _index(grid[labels], names[labels])

        def place(row: int, column: int) -> str:
            label = "" if labels is None else f", row {index.tolist()[row]!r}"
            return f"line {grid.index[row]}{label}, column {names[column]!r}"

        def remedy(variable: Variable) -> str:
            option = "index_col=0" if variable.lo == 0 else f"text={names[variable.lo]!r}"
            return f", or pass {option} if the column is text"

        lo, hi = measure(
            grid, cells, variables, notations=notations, semicolons=source.sep == ";",
            limits=limits, place=place, remedy=remedy,
        )  # fmt: skip
        if _ends_in_total(grid, texts, labels, lo):
            source.skipped.append(f"line {grid.index[-1]} (totals)")
            grid, lo, hi = grid.iloc[:-1], lo[:, :-1], hi[:, :-1]
            index = index[:-1] if labels is None else _index(grid[labels], names[labels])

    if report:
        roles = [] if labels is None else [f"row labels from column {names[labels] or 0!r}"]
        roles += [] if source.names else ["no header"]
        notes = {"roles": roles, "set_aside": [v.name for v in texts], "skipped": source.skipped}
        report(Report.of(lo.shape[::-1], lo, hi, **notes))

    absent = np.isinf(lo) & np.isinf(hi)
    lo[absent] = hi[absent] = np.nan
    columns: dict[Variable, Any] = {
        variable: pd.arrays.IntervalArray.from_arrays(lower, upper, closed="both")
        for variable, lower, upper in zip(variables, lo, hi, strict=True)
    }
    for variable in texts:
        columns[variable] = [cell or None for cell in read_texts(grid[variable.lo])]
    ordered = sorted(columns, key=lambda variable: variable.lo)
    return pd.DataFrame({v.name: columns[v] for v in ordered}, index=index, copy=False)


def _without_notes(grid: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Drop last lines such as `Source: WHO,,`, which would pass for rows of missing cells."""
    end = len(grid)
    while end > 1 and NOTE.fullmatch(tidy(grid.iat[end - 1, 0])):
        if any(map(tidy, grid.iloc[end - 1, 1:])):
            break
        end -= 1
    source.skipped += [f"line {line} (note)" for line in grid.index[end:]]
    return grid.iloc[:end]


def _assign(
    source: Source, grid: pd.DataFrame, cells: Cells, index_col: Any, forced: set[int]
) -> tuple[int | None, list[Variable], list[Variable]]:
    """Sort the columns into the row labels, the measurements and the text."""
    names = titles(source.names, grid.shape[1])
    labels = None
    if index_col is not None and index_col is not False:
        labels = position(index_col, names, "index_col")
    unnamed = (at for at, name in enumerate(names) if name == "" or source.names is None)
    # Without a header, only the last column can be the trace of a trailing separator.
    empty = {
        at
        for at in unnamed
        if (source.names or at == len(names) - 1) and not any(map(tidy, grid[at]))
    }
    positions = [at for at in range(len(names)) if at != labels and at not in empty | forced]
    variables = pair_up(source.names, positions)
    if index_col is None and len(variables) + len(forced) > 1:
        first = variables[0] if variables else Variable("", -1, -1)
        if first.lo == first.hi == 0 and _holds_labels(source, grid[0], first, cells):
            labels, variables = 0, variables[1:]

    qualifiers, texts, values = [], [Variable(names[at], at, at) for at in forced - {labels}], []
    for variable in variables:
        if is_qualifier(variable, cells):
            qualifiers.append(variable)
        elif all(
            _holds_dates(names[at], cells.take(at)) or _is_text(grid, cells, at)
            for at in {variable.lo, variable.hi}
        ):
            texts += [variable] if is_single(variable) else _apart(variable, names)
        else:
            values.append(variable)
    if not values:
        raise ValueError(
            f"no column holds measurements; line {grid.index[0]} starts with "
            f"{str(grid.iat[0, 0])[:40]!r}; if the separator is unusual, pass sep="
        )
    for at, partner in stray_ends(source.names or (), values).items():
        raise ValueError(
            f"column {names[at]!r} is named like one end of a range, but there is no {partner!r}; "
            "correct the names or, if it stands alone, put an apostrophe before its name"
        )
    name, count = Counter(variable.name for variable in (*values, *texts)).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} columns are named {name!r}; give each a name of its own")
    return labels, attach(qualifiers, values), sorted(texts, key=lambda variable: variable.lo)


def _apart(pair: Variable, names: Sequence[str | int]) -> list[Variable]:
    return [Variable(names[at], at, at) for at in (pair.lo, pair.hi)]


def _is_text(grid: pd.DataFrame, cells: Cells, at: int) -> bool:
    """Mistyped cells, or one unknown word many times over, do not make a column text."""
    kind = cells.kind[at]
    if kind.max() < Kind.QUALIFIER:
        return False
    measured = is_measurement(cells.take(at)).sum()
    # Labels may well be 1, 2a and 2b. Elsewhere those are flagged or mistyped numbers.
    is_text = kind >= (Kind.TEXT if at and measured else Kind.QUALIFIER)
    return bool(grid[at][is_text].nunique() > measured)


def _holds_dates(name: str | int, cells: Cells) -> bool:
    """Dates saved as numbers (45362, 20240311, Unix time) would pass for large measurements."""
    if not _DATE_WORDS & set(words_of(name)):
        return False
    lo, hi, kind, _ = cells
    is_date = (kind == Kind.VALUE) & (lo == hi) & (lo >= _EARLIEST_SERIAL)
    # "sales to date" is no date, so the name must not say more than whose date it is.
    brief = len(words_of(name)) <= 2
    return brief and bool(is_date.any() and (is_date | (kind == Kind.MISSING)).all())


def _holds_labels(source: Source, column: pd.Series[Any], first: Variable, cells: Cells) -> bool:
    if source.indexed or (source.names and (not source.names[0] or is_id_name(first.name))):
        return True
    if is_qualifier(first, cells):
        return False
    if _is_text(column.to_frame(), cells, 0):
        return True
    if TOTAL.fullmatch(tidy(column.iloc[-1])):
        column, cells = column.iloc[:-1], cells.take(np.s_[:, :-1])
    lo, hi, kind, _ = cells.take(0)
    if len(column) < 2 or (kind != Kind.VALUE).any():
        return False
    if (lo == hi).all():
        texts = [tidy(cell) for cell in column]
        if not all(text.isdecimal() for text in texts):
            return False
        return bool((np.diff(lo) == 1).all()) or any(t[0] == "0" and t != "0" for t in texts)
    if (np.isfinite(lo) & np.isfinite(hi)).any() and (lo != hi).mean() > 0.5 and column.is_unique:
        raise ValueError(
            f"the first column, {first.name!r}, holds ranges that are all different; pass "
            "index_col=0 if they label the rows, or index_col=False if they are data"
        )
    return False


def _index(column: pd.Series[Any], name: str | int) -> pd.Index[Any]:
    index: pd.Index[Any] = pd.Index(as_ids(read_texts(column)), name=name or None)
    return index


def _ends_in_total(
    grid: pd.DataFrame, texts: Sequence[Variable], labels: int | None, lo: Any
) -> bool:
    """Whether the last row is the sum of the others, which would swamp any factor."""
    positions = [variable.lo for variable in texts] + ([] if labels is None else [labels])
    if len(grid) < 2 or not any(TOTAL.fullmatch(tidy(grid.iat[-1, at])) for at in positions):
        return False
    with np.errstate(all="ignore"):
        sums = np.where(np.isfinite(lo[:, :-1]), lo[:, :-1], 0).sum(1)
        if np.isclose(sums, lo[:, -1], rtol=1e-3, atol=0).any():
            return True
    raise ValueError(
        f"line {grid.index[-1]} is labelled as a total, but is not the sum of the rows above; "
        "remove it, or give it another label if it is data"
    )

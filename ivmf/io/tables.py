"""The public readers of text, workbooks and Parquet files."""

from collections.abc import Callable

import pandas as pd

from ivmf._runtime.warn import warn
from ivmf.io.files import FilePath, Paths
from ivmf.io.long import Lines
from ivmf.io.options import Column, Columns, Conditions, Layout, Limit, Options, Runs, Tokens
from ivmf.io.pivot import tabulate
from ivmf.io.reading import read_file
from ivmf.io.remedies import settling
from ivmf.io.report import Report
from ivmf.io.results import Table
from ivmf.observations import Observations


def read_table(
    path: Paths,
    *,
    layout: Layout = "auto",
    samples: FilePath | None = None,
    samples_in_order: bool = False,
    drop: Conditions = None,
    lines: str | tuple[int, int] | range | None = None,
    index_col: int | str | bool | None = None,
    measurements: Columns = None,
    covariates: Columns = None,
    ignore: Columns = None,
    text: Columns = None,
    pairs: bool | None = None,
    row: Columns = None,
    col: Columns = None,
    value: Column = None,
    flag: Columns = None,
    limit: Columns = None,
    unit: Columns = None,
    duplicates: str | None = None,
    convert_units: bool = False,
    below: Limit = None,
    above: Limit = None,
    stand_in: Tokens = None,
    missing: Tokens = None,
    measured: Tokens = None,
    header: bool | None = None,
    header_row: int | None = None,
    skip: Runs = None,
    gap_at: Column = None,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    report: Callable[[Report], object] | None = None,
) -> pd.DataFrame:
    r"""Read a file of any layout as a table of samples by analytes.

    Cells may be numbers, censored values such as `<10`, and ranges such as `30-39`. Options name
    columns by name, by position from 0, as a run (`"Au:Zr"`) or by a pattern (`"LFQ *"`).

    Parameters
    ----------
    path : str, path or list of them
        A CSV file or a relative (also as `.gz`), an `.xlsx` workbook or Parquet. Several files, a
        folder or a pattern are stacked, behind a column `file` of their names.
    layout : {"auto", "wide", "transposed", "long"}, default "auto"
        Whether each line is a sample, an analyte or a single result.
    samples : str or path, optional
        A sample sheet. It is joined by the samples' ids, and its columns become covariates.
    samples_in_order : bool, default False
        Whether to join that sheet by the order of its rows instead.
    drop : str, list of str or mapping, optional
        Rows or samples to leave out, as `"Type=Blank"` or ``{"Type": ["Blank", "QC*"]}``.
    lines : str or pair of int, optional
        The first and the last line to read, from 1, as in `"356-452"`.
    index_col : int, str or False, optional
        The column of row labels, or False for none. By default it is the first if that is text,
        has a blank header, is named like an id, or counts up by one. A few names that repeat, such
        as sites, are a covariate instead. In a transposed file, it names the analytes.
    measurements, covariates, ignore : column or list of columns, optional
        Columns to give each role. With `measurements`, no other column is one. In a transposed
        file, `measurements` and `ignore` may also name the file's columns, to choose the samples.
    text : column or list of columns, optional
        Columns to keep as text although they look like measurements.
    pairs : bool, optional
        Whether neighbouring columns are the ends of ranges. By default their names decide.
    row, col, value : column or list of columns, optional
        A long file's samples, analytes and results. Several make ids such as `"W1 | 2024-03-01"`.
    flag, limit, unit : column or list of columns, optional
        The columns of qualifiers, detection limits and units. `flag="status=2"` also says which
        flag means censored.
    duplicates : str, optional
        How to merge a long file's repeats, as in `Observations`. By default each replicate has a
        row of its own, under its sample's label.
    convert_units : bool, default False
        Whether to bring each analyte's values to its commonest unit, as from µg/l to mg/l.
    below, above : float, mapping, path, "min" or "max", optional
        The limit behind words such as `BDL` and behind stand-ins: one for all analytes, a mapping
        from their names, or a file of them. In a mapping or a file, 0 means no limit.
        ``below="min"`` takes each analyte's least positive value, and ``above="max"`` its greatest.
    stand_in : number, str or list of them, optional
        What the file has in place of a value beyond the limit, such as 0, or `""` for an empty
        cell. With ``"negative"``, -5 means `<5`. With ``"under-limit"``, any number under the
        limit that the file states is a non-detect.
    missing : number, str or list of them, optional
        Further ways to write a missing cell, such as -999.
    measured : str or list of str, optional
        Flags that leave their number a measurement, in a column of flags or as in `4.2*`.
    header : bool, optional
        Whether the file names its columns.
    header_row : int, optional
        The line, from 1, that holds the names.
    skip : int, str or list of them, optional
        Lines to leave out, or runs of them such as `"454-1300"`.
    gap_at : column, optional
        The column that rows lack if they end early. Their later cells move one column on.
    sep, decimal, thousands : str, optional
        The field separator, the decimal mark and the thousands mark.
    encoding : str, optional
        The encoding of a text file, if not UTF-8, UTF-16 or Windows-1252.
    sheet : str or int, optional
        The sheet of a workbook, or ``"*"`` to stack them all.
    report : callable, optional
        Called with a `Report` of what was understood; try `print`.

    Returns
    -------
    pandas.DataFrame
        Measurements as `interval[float64, both]`, NA where missing. ``attrs["roles"]`` has the
        roles of the other columns, and ``attrs["units"]`` any units.

    Raises
    ------
    InputError
        If cells cannot be read, or the file is ambiguous. It names the options to pass.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "wells.csv")
    ...     _ = path.write_text("Analyte,Unit,DL,W1,W2\nPb,ug/l,0.5,BDL,4\nZn,mg/l,0.1,7,9\n")
    ...     table = read_table(path)
    >>> table["Pb"].astype(str).to_dict()
    {'W1': '[-inf, 0.5]', 'W2': '[4.0, 4.0]'}
    >>> table.attrs["units"]
    {'Pb': 'ug/l', 'Zn': 'mg/l'}
    """
    table = settling(_as_table, Options(**locals()))
    _hand_over(table.report, report)
    return table.frame


def _as_table(options: Options) -> Table:
    found = read_file(options)
    return tabulate(found) if isinstance(found, Lines) else found


def _hand_over(found: Report, report: Callable[[Report], object] | None) -> None:
    for remark in found.remarks:
        warn(remark)
    if report:
        report(found)


def read_observations(
    path: Paths,
    *,
    row: Columns = None,
    col: Columns = None,
    value: Column = None,
    flag: Columns = None,
    limit: Columns = None,
    unit: Columns = None,
    duplicates: str | None = None,
    convert_units: bool = False,
    ignore: Columns = None,
    drop: Conditions = None,
    lines: str | tuple[int, int] | range | None = None,
    below: Limit = None,
    above: Limit = None,
    stand_in: Tokens = None,
    missing: Tokens = None,
    measured: Tokens = None,
    header: bool | None = None,
    header_row: int | None = None,
    skip: Runs = None,
    gap_at: Column = None,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    report: Callable[[Report], object] | None = None,
) -> Observations:
    r"""Read a long file, such as ratings, as its cells: a row id, a column id and a value each.

    Ids are integers if every one is written as a plain integer, and otherwise strings.

    Parameters
    ----------
    path : str, path or list of them
        As in `read_table`. The names of stacked files are the row ids, unless a column has them.
    row, col, value : str or int, optional
        The columns to use, by name or by position from 0. By default, usual names such as
        `user`, `item` and `rating` are recognised, and the rest is taken in this order. A list
        of columns makes ids such as `"W1 | 2024-03-01"`.
    duplicates : str, optional
        The rule for a cell that is given more than once, as in `Observations`.
    ignore : column or list of columns, optional
        Columns not to read, although they look like qualifiers, limits or units.
    flag, limit, unit, convert_units, drop, lines, below, above, stand_in, missing, measured
        As in `read_table`. Limits for each column go by column id.
    header, header_row, skip, gap_at, sep, decimal, thousands, encoding, sheet, report
        As in `read_table`.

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
    found = settling(read_file, Options(**locals(), layout="long"))
    assert isinstance(found, Lines)
    _hand_over(found.report, report)
    return found.cells

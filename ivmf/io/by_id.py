"""Read a file whose lines start with ids: a list of them or of pairs, or their features."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from ivmf._inputs.grammar import NOTATIONS, PAIR, POINT, TEXT, Kind, parse
from ivmf._inputs.roles import LEAST_NUMBERS
from ivmf._typing import Labels
from ivmf.io.arrays import is_array_file, read_array
from ivmf.io.cells.notation import settle
from ivmf.io.errors import refusal
from ivmf.io.fields.sheets import open_sheets
from ivmf.io.files import FilePath, naming
from ivmf.io.ids import ids_of
from ivmf.io.labels import as_ids
from ivmf.io.layout.sheet import lay_out
from ivmf.io.names import is_id_name
from ivmf.io.options import Options
from ivmf.io.roles import long
from ivmf.io.roles.fields import LongFile
from ivmf.io.source import Source
from ivmf.observations import Observations

_INTEGER = r"[-+]?\d{1,18}"


def as_labels_like(texts: Any, labels: NDArray[Any]) -> NDArray[Any]:
    """Give ids that were typed the type of the `labels`."""
    ids = pd.Series(texts, dtype=object)
    if labels.dtype.kind not in "iu":
        by_text = dict(zip(map(str, labels.tolist()), labels.tolist(), strict=True))
        return np.array([by_text.get(str(each), str(each)) for each in ids], object)
    for odd in ids[~ids.astype(str).str.fullmatch(_INTEGER)]:
        raise ValueError(f"the id {odd!r} is not a plain integer, but the data's ids are")
    return ids.to_numpy().astype(np.int64)


def _open(options: Options, labels: NDArray[Any]) -> tuple[Source, int]:
    """Return the table and its column of ids. The known `labels` show if there is a header."""
    sheets = open_sheets(options)
    for line, (corner, *names) in sheets[0].head[:1]:
        if not corner and names and all(names):  # With one name, that could pass for a title.
            options = replace(options, header_row=line)
    source = lay_out(sheets, options)
    known = set(map(str, labels.tolist()))
    first = source.header[0] if source.header else source.grid.cell(0, 0)
    if labels.dtype.kind in "iu":
        header = not first.lstrip("-").isdecimal()
    elif first in known:
        header = False
    else:
        header = is_id_name(first) or len(source.names) > 1
    if header != (source.header is not None):
        source = lay_out(sheets, replace(options, header=header))
    if source.names[0] != "" or len(source.names) == 1:
        return source, 0
    # A first column with no name may be the line numbers that pandas and R write.
    met = [len(known.intersection(source.grid.distinct(at)[1].to_pylist())) for at in (0, 1)]
    return source, int(met[1] >= max(met[0], 1))


def read_ids(path: FilePath, labels: NDArray[Any]) -> NDArray[Any]:
    """Read a list of ids, one on each line, with the type of the `labels`."""
    with naming(path):
        source, at = _open(Options(path), labels)
        if len(source.names) > at + 1:
            raise ValueError(f"there are {len(source.names)} columns: give one id on each line")
        return as_labels_like(source.grid.texts(at).to_pylist(), labels)


def read_pairs(
    path: FilePath,
    row_labels: ArrayLike | None = None,
    col_labels: ArrayLike | None = None,
    **how: Any,
) -> tuple[Labels, Labels]:
    r"""Read the (row, column) ids to predict, in the file's order. Other columns are ignored.

    Parameters
    ----------
    path : str or path
        A long file, with or without values.
    row_labels, col_labels : array, optional
        A model's labels, whose types the ids get. None stands for integer positions.
    **how
        `row`, `col`, `header`, `sep`, `encoding` and `sheet`, as in `read_observations`.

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
    options = Options(path, **how)
    with naming(path):
        source = lay_out(sheets := open_sheets(options), options)
        first = [source.grid.cell(0, at) for at in range(min(2, len(source.names)))]
        if options.header is None and source.header is None and _is_heading(first, known):
            source = lay_out(sheets, replace(options, header=True))
        pairs = []
        for chosen, labels in zip(long.ids(LongFile(source)), known, strict=True):
            codes, ids = ids_of(source, chosen, text=labels.dtype.kind not in "iu")
            if labels.dtype.kind in "iu" and ids.dtype == object:
                odd = np.array([as_ids(pa.array([id_], TEXT)).type == TEXT for id_ in ids])
                at = int(odd[codes].argmax())
                what = f"the id {ids[codes[at]]!r} is not a plain integer, but the model's ids are"
                place = source.place(at, chosen[0].lo)
                raise refusal(what, "correct it, or pass {}", {"row": ..., "col": ...}, place=place)
            pairs.append(ids[codes])
    return pairs[0], pairs[1]


def _is_heading(texts: Sequence[str], known: Sequence[Labels]) -> bool:
    """Whether a first line of text, above more text, names the columns."""
    pairs = list(zip(texts, known, strict=False))
    if any(text in set(labels.astype(str)) for text, labels in pairs):
        return False
    if (parse(texts).kind != Kind.TEXT).any():
        return False
    if any(labels.dtype.kind in "iu" or is_id_name(text) for text, labels in pairs):
        return True
    what = f"the first line, {texts}, could be column names or ids that the model has not seen"
    raise refusal(what, "pass {} or {}", {"header": True}, {"header": False})


def _column(source: Source, at: int) -> NDArray[Any]:
    """Return numbers, dates or classes."""
    reparse = partial(source.parse, [at])
    cells = reparse(POINT)
    given, numeric = cells.kind[0] != Kind.MISSING, np.isin(cells.kind, (Kind.VALUE, Kind.GARBLED))

    def quote(mask: NDArray[np.bool_]) -> str:
        row = int(mask.argmax())
        return f"{source.place(row, at)}: {source.grid.cell(row, at)!r}"

    if numeric.sum() < LEAST_NUMBERS * given.sum():
        texts = np.array(source.grid.texts(at), object)
        texts[~given] = None
        if (cells.kind[0][given] == Kind.DATE).all():
            dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
            if np.array_equal(dates.notna(), given):
                return np.asarray(dates.tz_localize(None))
        return texts
    how = {"semicolons": source.sep == ";", "reparse": reparse, "quote": quote}
    notation = settle(cells, NOTATIONS & ~PAIR, **how)  # type: ignore[arg-type]
    lo, hi, kind, _ = (cells if notation == POINT else reparse(notation)).take(0)
    if (odd := given & (kind != Kind.VALUE)).any():
        warnings.warn(
            f"{source.options.path}: {quote(odd)} is not a number, as most in its column are; "
            f"{odd.sum():,} such features are taken as missing",
            stacklevel=1,
        )
    lo, hi = (np.where(kind == Kind.VALUE, end, np.nan) for end in (lo, hi))
    return np.asarray(np.where(np.isinf(lo), hi, lo) / 2 + np.where(np.isinf(hi), lo, hi) / 2)


def read_features(path: FilePath, labels: NDArray[Any], encoding: str | None = None) -> Any:
    """Read features as `BayesianMF.fit` takes them, for data whose ids are `labels`.

    A table has a line for each id or, with just one other column, for each class of an id.
    An array file has a row for each position.
    """
    if is_array_file(path):
        cells = read_array(path)
        if not isinstance(cells, Observations):
            return np.asarray(cells.lo)
        places = cells.row_positions, cells.col_positions
        return sparse.csr_array((cells.lo, places), cells.matrix_shape)
    with naming(path):
        source, at = _open(Options(path, encoding=encoding), labels)
        try:
            ids = pd.Index(as_labels_like(source.grid.texts(at).to_pylist(), labels))
        except ValueError as error:
            raise refusal(str(error), "put the ids in the first column") from None
        ids.name = source.names[at]
        others = range(at + 1, len(source.names))
        if not others:
            raise refusal("there is nothing but ids", "add a column for each feature")
        if len(others) == 1 and ids.duplicated().mean() > 0.1:
            return pd.Series(source.grid.texts(at + 1).to_pylist(), ids).groupby(level=0).agg(list)
        return pd.DataFrame({source.names[k]: _column(source, k) for k in others}, ids)

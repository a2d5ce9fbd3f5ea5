"""The cells of a DataFrame as the ends of intervals."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ivmf._inputs.ends import as_numbers, checked_ends, keeps_subnormals, round_toward
from ivmf._inputs.pairs import find_pairs
from ivmf._inputs.roles import named_for
from ivmf._typing import Floats


def is_frame(X: Any) -> bool:
    """Say whether `X` is a DataFrame, without importing pandas."""
    return hasattr(X, "columns") and hasattr(X, "iloc")


def as_pandas(X: Any) -> Any:
    """Convert a frame or a column of polars or Arrow. Anything else stays as it is."""
    if not hasattr(X, "__arrow_c_stream__") or hasattr(X, "iloc"):
        return X
    import narwhals.stable.v1 as nw

    wrapped = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    return X if wrapped is X else wrapped.to_pandas()


def _with_nans(column: Any) -> NDArray[Any]:
    """Return a column of numbers as they are or, if some are missing, as floats."""
    if not column.hasnans:
        return np.asarray(column.to_numpy())
    if column.dtype.kind in "iu":
        return as_numbers(np.ma.array(column.fillna(0).to_numpy(), mask=column.isna()))
    return np.asarray(column.to_numpy(float, na_value=np.nan))


def _text_ends(column: Any, cells: list[Any]) -> tuple[Floats, Floats]:
    """Read a column such as ``read_csv`` makes of `<2.5` and `4`, if no cell leaves a doubt."""
    from ivmf._inputs import grammar

    lo, hi, kind, marks = grammar.parse(texts := list(map(str, cells)))
    doubtful = marks & (grammar.HAS_COMMA | grammar.IS_DASH | grammar.HAS_PLUS) > 0
    doubtful |= [text.isdecimal() and text != "0" and text[0] == "0" for text in texts]  # an id
    if (unread := doubtful | (kind > grammar.Kind.VALUE)).any():
        at, name = int(unread.argmax()), column.name
        raise ValueError(
            f"row {column.index.tolist()[at]!r}, column {name!r} holds {cells[at]!r}, which is not "
            "plainly a number, a bound such as '<2.5' or a range: replace it, or read the file "
            "with read_table, which has options for limits and notations. If the column is no "
            f"measurement, drop it, as in frame.drop(columns={name!r}), or make it the index"
        )
    return lo, hi


@keeps_subnormals
def frame_ends(frame: Any) -> tuple[Floats, Floats]:
    """Return the ends of a DataFrame whose columns hold numbers, intervals or text such as `<5`."""
    import pandas as pd

    def column_ends(name: Any, column: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        if isinstance(ranges := column.array, pd.arrays.IntervalArray):
            return ranges.left.values, ranges.right.values
        if pd.api.types.is_string_dtype(column.dtype):  # That includes any objects.
            cells = np.where(column.isna(), np.nan, column.to_numpy(object)).tolist()
            if any(isinstance(cell, str) for cell in cells) and named_for(str(name)) != "code":
                return _text_ends(column, cells)
            if any(isinstance(cell, pd.Interval) for cell in cells):
                left, right = (
                    pd.Series([getattr(cell, end, cell) for cell in cells])
                    for end in ("left", "right")
                )
                return column_ends(name, left)[0], column_ends(name, right)[1]
            column = pd.Series(cells)
            if column.dtype.kind == "f":
                return (as_numbers(cells),) * 2
        if isinstance(bins := getattr(column.dtype, "categories", None), pd.IntervalIndex):
            # As pd.cut makes them. Only float ends leave room for a missing value.
            return column_ends(name, column.astype(pd.IntervalDtype(float, bins.closed)))
        if column.isna().all():
            return (np.full(len(column), np.nan),) * 2
        if pd.api.types.is_numeric_dtype(column):
            return (_with_nans(column),) * 2
        raise ValueError(
            f"column {name!r} holds {column.dtype}, not numbers or intervals: drop it, as in "
            f"frame.drop(columns={name!r}), or make it the index"
        )

    def place(index: tuple[int, ...]) -> str:
        return (
            f"row {frame.index.tolist()[index[0]]!r}, column {frame.columns.tolist()[index[1]]!r}"
        )

    dtypes = frame.dtypes.tolist()
    is_plain = dtypes and isinstance(dtypes[0], np.dtype) and dtypes[0].kind in "biuf"
    if is_plain and dtypes.count(dtypes[0]) == len(dtypes):
        return checked_ends(frame.to_numpy(), None, place=place)
    lo, hi = np.empty(frame.shape, order="F"), np.empty(frame.shape, order="F")
    doubles = np.array([dtype is np.dtype(float) for dtype in dtypes], bool)
    if doubles.any():  # They come at once, as a column at a time takes 20 µs each.
        lo[:, doubles] = hi[:, doubles] = frame.iloc[:, doubles].to_numpy()
    others = frame.iloc[:, ~doubles] if doubles.any() else frame
    if others.attrs:  # pandas would give each column a deep copy, of every column's unit.
        others = others.copy(deep=False)
        others.attrs = {}
    for j, (name, column) in zip(np.flatnonzero(~doubles).tolist(), others.items(), strict=True):
        left, right = column_ends(name, column)
        lo[:, j] = round_toward(left, np.float64, -np.inf)
        hi[:, j] = round_toward(right, np.float64, np.inf)
    return checked_ends(lo, hi, place=place)


def interval_column(lo: Floats, hi: Floats) -> Any:
    """Return pandas' array of closed intervals, with missing cells as NA."""
    import pandas as pd

    missing = np.isinf(lo) & np.isinf(hi)
    left, right = (np.where(missing, np.nan, end).astype(float) for end in (lo, hi))
    return pd.arrays.IntervalArray.from_arrays(left, right, "both")


def _numbers(frame: Any, at: int) -> NDArray[Any] | None:
    """Return a column of numbers, also if they are kept as objects or as intervals of no width."""
    column = frame.iloc[:, at]
    if column.dtype.kind in "iuf":
        return _with_nans(column)
    try:
        lo, hi = (end[:, 0] for end in frame_ends(column.to_frame()))
    except ValueError:  # It holds text, which the reader of the whole frame reports.
        return None
    missing = np.isinf(lo) & np.isinf(hi)
    return np.where(missing, np.nan, lo) if np.all(missing | (lo == hi)) else None


@keeps_subnormals
def paired(frame: Any) -> Any:
    """Join columns of numbers such as `a_min` and `a_max` into one of ranges, as `read_table` does.

    The levels of a label count as its words.
    """
    import pandas as pd

    labels = frame.columns.tolist()
    names = [" ".join(map(str, x)).strip() if isinstance(x, tuple) else str(x) for x in labels]
    candidates = [at for at, dtype in enumerate(frame.dtypes) if dtype.kind in "iufO"]
    ranges = {}
    for pair in find_pairs(names, candidates):
        lower, upper = _numbers(frame, pair.lo), _numbers(frame, pair.hi)

        def place(index: tuple[int, ...], lo: int = pair.lo, hi: int = pair.hi) -> str:
            return (
                f"row {frame.index.tolist()[index[0]]!r}, columns {labels[lo]!r} and "
                f"{labels[hi]!r} (rename them if they are not the ends of a range)"
            )

        if lower is not None and upper is not None:
            ranges[pair] = interval_column(*checked_ends(lower, upper, place=place))
    if not ranges:
        return frame
    columns = {at: (name, frame.iloc[:, at].array) for at, name in enumerate(names)}
    for pair, cells in ranges.items():
        del columns[max(pair.lo, pair.hi)]
        columns[min(pair.lo, pair.hi)] = pair.name, cells
    table = pd.DataFrame({at: cells for at, (_, cells) in columns.items()}, frame.index)
    return table.set_axis([name for name, _ in columns.values()], axis="columns")


def measurements(frame: Any) -> Any:
    """Return the frame `paired`, without the columns that ``attrs["roles"]`` gives another role.

    What `read_table` returned is paired already. A pivot of it, which inherits its roles, is not.
    """
    roles, levels = frame.attrs.get("roles"), frame.columns.nlevels
    if others := [label for label, role in (roles or {}).items() if role != "measurement"]:
        for level in range(levels):
            frame = frame.loc[:, ~frame.columns.get_level_values(level).isin(others)]
    return paired(frame) if roles is None or levels > 1 else frame

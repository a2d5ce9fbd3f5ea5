"""Stage 1: from what users pass to cells by position.

User input enters completion here and nowhere else: through `read` for a fit, through `read_new`
for the rows that a fitted model is asked about, and through more.py for `partial_fit`.
"""

import re
from collections.abc import Callable, Collection
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse

from ivmf._inputs.frames import as_pandas
from ivmf._inputs.labels import first_few
from ivmf._inputs.roles import Role, roles_of
from ivmf._runtime import communicator
from ivmf._runtime.advice import Advice
from ivmf._runtime.units import units_of
from ivmf._runtime.warn import warn
from ivmf._typing import Floats, Labels, Mask
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Axis, Columns, DataRows, Dataset
from ivmf.completion.data.distributed import agreed_roles, join_shards, split
from ivmf.completion.data.features import FeatureTable, with_empty_columns, with_feature_ids
from ivmf.interval import IntervalArray, as_matrix
from ivmf.observations import Observations

_RATINGS_HEADER = re.compile(r"user[_ ]?(id)?,(item|movie|product)[_ ]?(id)?,", re.IGNORECASE)
# A list of cells is told from a matrix by this many lines.
_INSPECTED_LINES = 100_000


@dataclass(frozen=True)
class Reading:
    """The settings of an estimator that say how to read its input."""

    log: Any
    floor: Any = None
    ceiling: Any = None
    takes_censored: bool = True
    takes_covariates: bool = False
    covariates: list[Any] | None = None  # Their labels, or None to find them.
    measurements: list[Any] | None = None  # Likewise.

    def roles(self, frame: pd.DataFrame) -> list[Role]:
        """Return what each column is for."""
        roles = roles_of(frame, by_name=self.takes_covariates, refuse=self.measurements is None)
        for kind, named in (("measurement", self.measurements), ("covariate", self.covariates)):
            if named is not None:
                roles = [
                    cast("Role", kind) if label in named else "ignored" if role == kind else role
                    for label, role in zip(frame.columns, roles, strict=True)
                ]
        return roles

    def logs(self, cols: Axis) -> Mask | None:
        """Return the columns that `log` asks logs of, or None if it leaves the choice."""
        log = self.log
        if isinstance(log, str):
            return None if log == "auto" else cols.named([log], "log")[:-1]
        if log is None or np.isscalar(log):
            return np.full(cols.size, bool(log))
        return cols.named(log, "log")[:-1]

    def cells(self, given: Observations) -> Cells:
        """Return the cells that say something, censored at the limits."""

        def by_column(limit: Any) -> Any:
            """One limit for each column is just that, however many cells there are."""
            plain = isinstance(limit, list | tuple | np.ndarray)
            if plain and np.shape(limit) == given.matrix_shape[1:]:
                return np.broadcast_to(np.asarray(limit, dtype=float), given.matrix_shape)
            return limit

        censored = given.censor(by_column(self.floor), by_column(self.ceiling))
        log = self.logs(Axis(given.matrix_shape[1], given.col_labels))
        logged = log is not None and log.any() and log[given.col_positions]
        if not self.takes_censored:
            _refuse_censored(censored, logged)
        if np.any(logged) and (wrong := logged & (censored.hi <= 0)).any():
            first = int(wrong.argmax())
            raise ValueError(
                Advice(
                    f"{given._name(first)}: logarithms need positive values, not "
                    f"{censored.hi[first]}",
                    "leave out {}, or name the columns to take logs of. If that stands for a "
                    "value below a detection limit, pass the limit as {}",
                    {"log": True},
                    {"floor": ...},
                )
            )
        return Cells.of(censored).informative(False if log is None else log)

    def limits(self, shape: tuple[int, int], col_labels: Labels | None) -> Cells:
        """Return every cell of a matrix, row by row, as the range from its floor to its ceiling."""
        grid = Observations._from_dense(IntervalArray(np.zeros(shape)))
        grid.col_labels = col_labels

        def end(name: str, limit: Any, none: float) -> Floats:
            if np.ndim(limit) == 1 and not hasattr(limit, "iloc") and len(limit) != shape[1]:
                raise ValueError(
                    f"penalty='double_trace' also clips the missing cells, so {name} cannot go by "
                    "observation: give one number, one per column, or a matrix"
                )
            values = np.asarray(grid._limit_of_cells(name, limit), dtype=float)  # None is NaN.
            return np.broadcast_to(np.where(np.isnan(values), none, values), len(grid))

        lo, hi = end("floor", self.floor, -np.inf), end("ceiling", self.ceiling, np.inf)
        return replace(Cells.of(grid), lo=lo, hi=hi)


def read(
    X: Any,
    y: Any,
    reading: Reading,
    *,
    row_features: Any = None,
    col_features: Any = None,
    in_bands: bool = False,
    has_row_factors: bool = True,
) -> Dataset:
    """Read the input of a fit. Under MPI, `X` is this process's shard.

    Cells are split among processes `in_bands` for SGD. If the model `has_row_factors`, the job may
    ask each process to keep only those of its own rows.
    """
    X = as_pandas(X)
    refuse_long_form(X, y)
    row_ids, col_ids = (X.row_labels, X.col_labels) if isinstance(X, Observations) else (None, None)
    tables = [
        None if row_features is None else FeatureTable.of(row_features, "row_features", row_ids),
        None if col_features is None else FeatureTable.of(col_features, "col_features", col_ids),
    ]
    X = with_feature_ids(X, *tables) if any(tables) else X
    roles = enumerate(agreed_roles(X, reading.roles))
    others: dict[int, tuple[Any, Role]] = {
        at: (X.columns[at], role) for at, role in roles if role != "measurement"
    }
    for label in reading.covariates or ():
        if (label, "covariate") not in others.values():
            raise ValueError(f"covariates names {label!r}: pass a DataFrame with that column")
    for label in set(reading.measurements or ()).difference(getattr(X, "columns", ())):
        raise ValueError(f"measurements names {label!r}: pass a DataFrame with that column")
    measurements, aside = _set_aside(X, others)
    joined = join_shards(as_observations(measurements), stacked=not isinstance(X, Observations))
    cells = joined.place(reading.cells(joined.shard))
    has_limits = reading.floor is not None or reading.ceiling is not None
    swallowed = _swallowed(joined.shard, cells) if has_limits else None

    (cells, partition), (own_cells, by_row) = split(cells, joined.block, in_bands=in_bands)
    if has_row_factors and by_row.is_cut(0) and communicator.current().parts:
        partition = replace(partition, kept=by_row)

    axes = [Axis(joined.n_rows, joined.row_labels), Axis(cells.shape[1], joined.shard.col_labels)]
    features = tuple(
        table.at(axes[at], cells.count(at)) if table else None for at, table in enumerate(tables)
    )
    rows, cols = (
        replace(axis, has_features=each.known) if each else axis
        for axis, each in zip(axes, features, strict=True)
    )
    columns = Columns.of(cells, others)
    training = DataRows(own_cells, by_row.span(0).start, by_row.span(0).stop, aside, features)
    return Dataset(
        X, cells, partition, rows, cols, columns, training, features, swallowed, units_of(X)
    )


def read_new(
    X: Any, reading: Reading, cols: Axis, columns: Columns, check: Callable[[Any, Any], None]
) -> tuple[DataRows, Labels | None]:
    """Return new rows over the fitted columns, and their labels.

    ``check(X, shape)`` is scikit-learn's check of the number and names of the columns.
    """
    aside: dict[int, pd.Series[Any]] = {}
    if isinstance(X, Observations):
        given = _in_columns(as_observations(X), cols)
    elif isinstance(X := as_pandas(X), pd.DataFrame):
        if X.shape[1] > cols.size + len(columns.others) and not reading.takes_covariates:
            X = _without_new_columns(X, cols, columns)
        X = _with_feature_columns(X, cols, columns)
        check(X, X.shape)
        measurements, aside = _set_aside(X, columns.others)
        given = as_observations(measurements)
        # scikit-learn compares only labels that are text.
        unchecked = cols.labels is not None and cols.index.inferred_type != "string"
        if unchecked and not columns.others and not X.columns.equals(cols.index):
            raise ValueError(
                "the columns differ from the fitted ones: use X.reindex(columns=model.col_labels_)"
            )
    else:
        if columns.others:
            check(X, np.shape(X))
        measurements, aside = _set_aside(X, columns.others)
        given = as_observations(measurements)
        if not columns.others:  # Converting comes first, as it explains a wrong shape better.
            check(X, given.matrix_shape)
    given.col_labels = cols.labels
    return DataRows(reading.cells(given), 0, given.matrix_shape[0], aside), given.row_labels


def as_observations(X: Any) -> Observations:
    """Convert any matrix of measurements. Only a shard may be empty."""
    if sparse.issparse(X):
        X = Observations.from_sparse(X)
    elif not isinstance(X, Observations):
        X = Observations._from_dense(as_matrix(X), X if isinstance(X, pd.DataFrame) else None)
    given: Observations = X
    if not all(shape := given.matrix_shape) and communicator.current().size == 1:
        raise ValueError(
            f"found 0 {'feature' if shape[0] else 'sample'}(s) (shape={shape}) while a minimum "
            "of 1 is required."
        )
    return given


def _set_aside(X: Any, positions: Collection[int]) -> tuple[Any, "dict[int, pd.Series[Any]]"]:
    """Return a table without the columns at these positions, and a copy of those."""
    if not positions:
        return X, {}
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
    others = {at: frame.iloc[:, at].reset_index(drop=True) for at in positions}
    return frame.iloc[:, np.delete(np.arange(frame.shape[1]), list(positions))], others


def _in_columns(observations: Observations, cols: Axis) -> Observations:
    """Move new cells to the fitted columns, which they meet by label."""
    given = Axis(observations.matrix_shape[1], observations.col_labels)
    positions = cols.locate(given.names, "column")[observations.col_positions]
    if (unseen := positions == cols.size).any():
        if unseen.all():
            raise ValueError(
                f"{observations._name(0)}: the model was not fitted on that column, or on any "
                "other of these; check the labels, or fit again"
            )
        warn_of_new_columns(pd.unique(observations[unseen].cols))
        observations, positions = observations[~unseen], positions[~unseen]
    moved = copy(observations)
    moved.col_positions, moved.col_labels = positions, cols.labels
    moved.matrix_shape = observations.matrix_shape[0], cols.size
    return moved


def warn_of_new_columns(labels: Labels) -> None:
    """Say that the cells of new rows in these columns are not used."""
    warn(
        f"the model was not fitted on {len(labels):,} of the columns ({first_few(labels)}), so "
        "their cells are left out"
    )


def _without_new_columns(frame: pd.DataFrame, cols: Axis, columns: Columns) -> pd.DataFrame:
    """Leave out further columns. If a fitted one is absent, they may be misspelt, and stay."""
    fitted = cols.index.append(pd.Index([label for label, _ in columns.others.values()]))
    if cols.labels is None or not fitted.isin(frame.columns).all():
        return frame
    warn_of_new_columns(frame.columns[is_new := ~frame.columns.isin(fitted)].to_numpy())
    return frame.loc[:, ~is_new]


def _with_feature_columns(frame: pd.DataFrame, cols: Axis, columns: Columns) -> pd.DataFrame:
    """Let new rows leave out the last columns, if the fit had only features of those."""
    first = max(frame.shape[1] - len(columns.others), 0)
    if cols.has_features is None or columns.counts[first:, :-1].any():
        return frame
    return (
        with_empty_columns(frame, cols.index[first:]) if cols.has_features[first:].all() else frame
    )


def _refuse_censored(given: Observations, logged: Any) -> None:
    lo, hi = given.lo, given.hi
    if hi is not lo and (censored := (lo <= np.where(logged, 0, -np.inf)) != (hi == np.inf)).any():
        first = int(censored.argmax())
        raise ValueError(
            Advice(
                f"{given._name(first)}: [{lo[first]}, {hi[first]}] is a bound, and PMF reads "
                "both ends of a cell as data",
                "use {} or {}",
                {"model": "CMC"},
                {"model": "BayesianMF"},
            )
        )


def _swallowed(given: Observations, cells: Cells) -> str | None:
    """Describe a limit meant for amounts that has censored the whole of a signed column."""
    values, cols = Cells.of(given), given.col_positions
    lost = (cells.count(1, cells.two_sided()) == 0) & (values.count(1, values.two_sided()) > 1)
    sides = ("floor", 1, cells.hi), ("ceiling", -1, cells.lo)
    for name, sign, end in sides if lost.any() else ():
        limits = np.full(cells.shape[1], -np.inf)
        np.maximum.at(limits, cells.cols, np.where(lost[cells.cols], sign * end, -np.inf))
        beyond = sign * np.where(values.two_sided(), values.stand_ins(), np.nan) < -limits[cols]
        if (wrong := beyond & (limits[cols] >= 0)).any():
            first = int(wrong.argmax())
            return (
                f"{given._name(first)}: {given.lo[first]} and every other value in this column are "
                f"past the {name} of {sign * limits[cols[first]]:g}, and would be lost"
            )
    return None


def _lists_cells(first: "pd.Series[Any]", second: "pd.Series[Any]", least: float) -> bool:
    """Whether two columns of ids repeat, and yet their pairs repeat far less than chance has it.

    For numbers, which could be measurements, chance must predict at `least` so many repeats.
    """
    expected = len(first) * (len(first) - 1) / 2
    for ids in (first, second):
        if is_number := ids.dtype.kind in "iuf":
            if (ids.to_numpy(float, na_value=np.nan) % 1 != 0).any():
                return False
        elif not isinstance(ids.iloc[0], str):
            return False
        if not 1 < len(shares := ids.value_counts(normalize=True)) <= 2 / 3 * len(ids):
            return False
        expected *= float((shares**2).sum())
        least *= is_number
    repeats = pd.DataFrame({0: first.to_numpy(), 1: second.to_numpy()}).duplicated().sum()
    return not least or bool(expected >= least and repeats <= expected / 8)


def refuse_long_form(X: Any, y: Any) -> None:
    """Raise if `X` holds the row and column ids of cells, whose values are in it or in `y`."""
    is_frame = isinstance(X, pd.DataFrame)
    if not is_frame and not (isinstance(X, np.ndarray | list) and len(X) and np.ndim(X[0]) == 1):
        return
    width = X.shape[1] if is_frame else len(X[0])
    found = is_frame and bool(_RATINGS_HEADER.match(",".join(map(str, X.columns[:3]))))
    if not found and len(X) > 3 and (width == 3 or (width == 2 and y is not None)):
        lines = (
            X.iloc[:_INSPECTED_LINES]
            if is_frame
            else pd.DataFrame(X[:_INSPECTED_LINES]).infer_objects()
        )
        named = width == 2 or isinstance(lines.columns[0], str)
        found = "roles" not in lines.attrs and _lists_cells(
            lines.iloc[:, 0], lines.iloc[:, 1], least=1.5 if named else 8
        )
    if found:
        what = f"columns {list(X.columns[:3])}" if is_frame else "the columns of X"
        raise ValueError(
            f"{what} look like a list of ratings or other cells, not a matrix: pass "
            "ivmf.Observations(rows, cols, values), or ivmf.IntervalArray(X) if it is a matrix"
        )

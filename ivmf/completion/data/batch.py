"""Stage 1 of `partial_fit`: a batch of cells, joined to a model's training data."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ivmf._inputs.frames import as_pandas
from ivmf._inputs.labels import MAX_SIDE, as_positions
from ivmf._typing import Integers, Labels, Mask
from ivmf.completion.data import Reading, as_observations, refuse_long_form
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Axis, Columns, DataRows, Dataset, Features
from ivmf.completion.data.distributed import split
from ivmf.completion.data.features import FeatureTable, with_feature_ids
from ivmf.observations import Observations


def is_array(X: Any) -> bool:
    """Say whether some input is a dense matrix without labels."""
    return not isinstance(X, pd.DataFrame | Observations) and not sparse.issparse(X)


def read_batch(
    X: Any,
    reading: Reading,
    fitted: tuple[Axis, Axis, Columns, DataRows],
    features: tuple[Any, Any],
    *,
    in_bands: bool,
) -> Dataset:
    """Return the training data and `X` as one matrix, in which new lines follow the fitted ones."""
    (*axes, columns, training), X = fitted, as_pandas(X)
    refuse_long_form(X, None)
    ids = (X.row_labels, X.col_labels) if isinstance(X, Observations) else (None, None)
    tables = list(map(_table, ("row_features", "col_features"), features, ids, training.features))
    X = with_feature_ids(X, *tables) if any(tables) else X
    others = [label for label, _ in columns.others.values()]
    frame = X if isinstance(X, pd.DataFrame) else None
    batch = as_observations(X if frame is None else frame.drop(columns=others, errors="ignore"))
    if is_array(X) and (axes[0].labels is not None or axes[1].labels is not None):
        raise ValueError("the model was fitted on labels: give a DataFrame or Observations")
    if sparse.issparse(X) and (height := batch.matrix_shape[0]) < axes[0].size:
        raise ValueError(
            f"this sparse matrix has {height:,} rows and the model {axes[0].size:,}, so they "
            "could be new rows or the first ones: stack new rows under that many empty ones, or "
            "give Observations"
        )

    rows, cols, new, places = _united(batch, reading, *axes)
    if not isinstance(X, Observations):  # A matrix has one value at each place.
        is_held, is_clash = _compared(new, training.cells)
        if is_array(X) and (is_clash.any() or batch.matrix_shape[0] < axes[0].size):
            rows, cols, new, places = _united(_below(batch, axes[0].size), reading, *axes)
        elif is_clash.any():
            _refuse_clash(new[is_clash], rows, cols)
        else:
            new = new[~is_held]

    cells = _joined(training.cells, new)
    (cells, partition), _ = split(cells, None, in_bands=in_bands)
    sides = zip(training.features, tables, (rows, cols), strict=True)
    terms = tuple(_features(*side, cells.count(at)) for at, side in enumerate(sides))
    rows, cols = (
        replace(axis, has_features=each.known) if each else axis
        for axis, each in zip((rows, cols), terms, strict=True)
    )
    aside = {at: _extended(each, frame, places, rows.size) for at, each in training.others.items()}
    training = DataRows(cells, 0, rows.size, aside, terms)
    described = Columns.of(cells, columns.others)
    return Dataset(None, cells, partition, rows, cols, described, training, terms, None, units={})


def _table(name: str, given: Any, ids: Labels | None, had: Features | None) -> FeatureTable | None:
    """Read features by the rule that the model has for them, if it has one."""
    if given is None:
        return None
    return FeatureTable.of(given, name, ids, had.encoder if had else None)


def _extend(axis: Axis, given: Axis, what: str) -> tuple[Axis, Integers]:
    """Return an axis with the lines that it lacks, and the position of each that is `given`."""
    if axis.labels is None:
        positions = as_positions(given.names, MAX_SIDE, what)
        return Axis(max(axis.size, int(positions.max()) + 1), None), positions
    if not given.index.is_unique:
        repeated = given.index[given.index.duplicated()].tolist()[0]
        raise ValueError(f"the {what} label {repeated!r} is not unique: give each {what} its own")
    positions = axis.locate(given.names, what)
    is_new = positions == axis.size
    positions[is_new] += np.arange(is_new.sum(), dtype=np.int32)
    labels = axis.index.append(given.index[is_new]).to_numpy() if is_new.any() else axis.labels
    return Axis(len(labels), labels), positions


def _united(
    batch: Observations, reading: Reading, rows: Axis, cols: Axis
) -> tuple[Axis, Axis, Cells, Integers]:
    """Return the axes of the whole, the batch's cells in it, and the positions of its rows."""
    (n, m), moved = batch.matrix_shape, copy(batch)
    rows, at_rows = _extend(rows, Axis(n, batch.row_labels), "row")
    cols, at_cols = _extend(cols, Axis(m, batch.col_labels), "column")
    moved.row_positions, moved.row_labels = at_rows[batch.row_positions], rows.labels
    moved.col_positions, moved.col_labels = at_cols[batch.col_positions], cols.labels
    moved.matrix_shape = rows.size, cols.size
    return rows, cols, reading.cells(moved), at_rows


def _below(batch: Observations, top: int) -> Observations:
    moved, (n, m) = copy(batch), batch.matrix_shape
    moved.row_positions, moved.matrix_shape = batch.row_positions + np.int32(top), (top + n, m)
    return moved


def _compared(new: Cells, old: Cells) -> tuple[Mask, Mask]:
    """Say which new cells are at a place that has one, and which of those differ from it."""
    places = pd.Index(replace(old, shape=new.shape).places())
    first = np.flatnonzero(~places.duplicated())
    found = places[first].get_indexer(pd.Index(new.places()))
    held = old[first[found]]
    return found >= 0, (found >= 0) & ((held.lo != new.lo) | (held.hi != new.hi))


def _refuse_clash(cells: Cells, rows: Axis, cols: Axis) -> None:
    row, col = rows.names[cells.rows[:1]].tolist()[0], cols.names[cells.cols[:1]].tolist()[0]
    raise ValueError(
        f"the model has other values for {len(cells):,} of these cells, such as row {row!r}, "
        f"column {col!r}: give new rows labels of their own, pass repeated measurements as "
        "Observations, or fit again to replace values"
    )


def _joined(old: Cells, new: Cells) -> Cells:
    rows, cols, lo = (np.append(vars(old)[k], vars(new)[k]) for k in ("rows", "cols", "lo"))
    hi = lo if old.hi is old.lo and new.hi is new.lo else np.append(old.hi, new.hi)
    return Cells(rows, cols, new.shape, lo=lo, hi=hi)


def _features(
    had: Features | None, table: FeatureTable | None, axis: Axis, counts: Integers
) -> Features | None:
    """Return each line's features. Those that the model had stay as they were."""
    if had is None:
        return table.at(axis, counts) if table else None
    terms = sparse.eye_array(axis.size, len(had.known), format="csr") @ had.terms
    known = np.pad(had.known, (0, axis.size - len(had.known)))
    if table is None:
        return replace(had, terms=terms, known=known)
    places = np.where(known, -1, table.places(axis.index))
    return replace(had, terms=terms + table.terms_at(places), known=known | (places >= 0))


def _extended(
    column: "pd.Series[Any]", frame: pd.DataFrame | None, places: Integers, n_rows: int
) -> "pd.Series[Any]":
    """Return a column that is no measurement, with the entries of the new rows."""
    if frame is not None and column.name in frame:
        given = frame[column.name].set_axis(places)
        column = pd.concat([column, given[places >= len(column)]])
    return column.reindex(range(n_rows))

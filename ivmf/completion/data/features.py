"""Users' features of rows and columns, matched to the data's ids."""

import warnings
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ivmf._inputs.frames import as_pandas
from ivmf._inputs.labels import as_labels, factorize
from ivmf._inputs.roles import words_of
from ivmf._runtime import communicator
from ivmf._runtime.advice import worded
from ivmf._runtime.checkpoint import digest
from ivmf._runtime.threads import blas_threads
from ivmf._typing import Integers, Labels
from ivmf.completion.data.dataset import Axis, Features
from ivmf.completion.data.encoding import Encoder
from ivmf.observations import Observations


@dataclass(frozen=True)
class FeatureTable:
    """The argument `name`: `terms`, before any projection, for these `ids` or for each position.

    The `keys` are the columns that could be the real ids of a frame whose index has no name.
    """

    name: str
    encoder: Encoder
    terms: sparse.csr_array
    ids: "pd.Index[Any] | None"
    keys: list["pd.Series[Any]"]

    @classmethod
    def of(
        cls, given: Any, name: str, labels: Labels | None, encoder: Encoder | None = None
    ) -> Self:
        """Read features of any form, by a fitted `encoder` or else by one that is learned.

        `labels` are the ids of a list of cells, in no set order.
        """
        table, ids = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
        table, keys = as_pandas(table), []
        if isinstance(table, pd.DataFrame) and ids is None and table.index.names == [None]:
            keys = [each for _, each in table.select_dtypes("integer").items() if each.is_unique]
        if isinstance(table, pd.Series | pd.DataFrame):
            table, ids = pd.DataFrame(table), table.index if ids is None else ids
        elif not sparse.issparse(table) and np.ndim(table) in (1, 2):
            table = pd.DataFrame(table)
        if np.ndim(table) != 2 or not all(table.shape):
            raise ValueError(
                f"{name} must be a DataFrame indexed by id, a matrix, or a pair (matrix, ids), "
                "and not empty"
            )
        if ids is None and labels is not None:
            ids = _positions_as_ids(labels, table.shape[0], name)
        if ids is not None:
            ids = pd.Index(ids)
            if len(ids) != table.shape[0]:
                raise ValueError(f"{name} has {table.shape[0]:,} rows and {len(ids):,} ids")
            if (wrong := ids.duplicated() | pd.isna(ids.to_numpy())).any():
                raise ValueError(
                    worded(
                        {name: None},
                        f" has the id {ids[wrong].tolist()[0]!r} more than once, or a "
                        "missing id: give one row for each id",
                    )
                )
        if encoder is not None:
            return cls(name, encoder, encoder.terms(table, name), ids, keys)
        with blas_threads(1):
            return cls(name, *Encoder.learn(table, name), ids, keys)

    def places(self, names: "pd.Index[Any]") -> Integers:
        """Return the row of the table that each of these ids has, or -1."""
        ids = pd.RangeIndex(self.terms.shape[0]) if self.ids is None else self.ids
        return np.asarray(ids.get_indexer(names))

    def terms_at(self, places: Integers) -> Any:
        """Return the regression's terms for these rows of the table, and zeros for -1."""
        picked = sparse.diags_array((places >= 0) * 1.0) @ self.terms[places]
        return self.encoder.project(picked)

    def at(self, axis: Axis, counts: Integers) -> Features:
        """Return the features of each line of an axis, whose lines have these counts of cells."""
        size = self.terms.shape[0]
        if self.ids is None and size != axis.size:
            raise ValueError(
                f"{self.name} has {size:,} rows for {axis.size:,} ids: give a row for each, in "
                "order, or a DataFrame indexed by id"
            )
        places = np.arange(size) if self.ids is None else self.places(axis.index)
        known = places >= 0
        if len(set(communicator.current().gather(digest([known, np.array([size])])))) > 1:
            raise ValueError(f"the ranks were given different {self.name}: give each all of them")
        if not counts[known].any() or (axis.labels is None and known.sum() < size):
            raise self.mismatch(axis.names[counts > 0])
        names, met = axis.index[counts > 0], int(np.count_nonzero(counts[known]))
        self.check_keys(names, met)
        self._check_overlap(names, met)
        return Features(self.terms_at(places), known, self.encoder)

    def check_keys(self, names: "pd.Index[Any]", met: int) -> None:
        """Wrong ids can meet some of the data's `names` by chance, and line numbers nearly all."""
        for key in self.keys:
            wins_a_tie = "id" in words_of(key.name) or 0 not in names
            if names.isin(key).sum() + wins_a_tie > met and (key != key.index).any():
                raise ValueError(
                    f"the column {key.name!r} of {self.name} seems to hold the ids: pass "
                    f".set_index({key.name!r}) or, if the index holds them, give the index a name"
                )

    def _check_overlap(self, names: "pd.Index[Any]", met: int) -> None:
        if 2 * met < min(len(names), size := self.terms.shape[0]):
            warnings.warn(
                worded(
                    f"only {met:,} of the {size:,} ids of ",
                    {self.name: None},
                    f" are among the data's {len(names):,}: check that both write their ids in "
                    "the same way",
                ),
                stacklevel=1,
            )

    def mismatch(self, names: Any) -> ValueError:
        """Return the error for ids that are not of the kind of these."""
        assert self.ids is not None
        return ValueError(
            worded(
                "the ids of ",
                {self.name: None},
                f", such as {self.ids[-1:].tolist()[0]!r}, do not match the "
                f"data's, such as {names[-1:].tolist()[0]!r}: index the features by those ids",
            )
        )


def _positions_as_ids(labels: Labels, size: int, name: str) -> "pd.Index[Any]":
    group, whole = communicator.current(), labels.dtype.kind in "iu"
    low, high = (labels.min(initial=size), labels.max(initial=0)) if whole else (-1, size)
    if group.min(int(low)) != 0 or group.max(int(high)) >= size:
        raise ValueError(
            f"{name} has no ids, and the data's do not count its rows from 0: pass a DataFrame "
            "indexed by id, or the pair (matrix, ids)"
        )
    return pd.RangeIndex(size)


def _with_labels(
    labels: Labels, positions: Integers, more: FeatureTable
) -> tuple[Labels, Integers]:
    assert more.ids is not None
    try:
        both = np.concatenate([labels.astype(object), more.ids.to_numpy(object)])
        united, places = factorize(as_labels(both, more.name))
    except ValueError:
        raise more.mismatch(labels) from None
    return united, places[positions]


def with_feature_ids(X: Any, rows: FeatureTable | None, cols: FeatureTable | None) -> Any:
    """Return labelled data with an empty row, or column, for each id that has only features."""
    if isinstance(X, Observations):
        X = copy(X)
        n, m = X.matrix_shape
        if rows and X.row_labels is not None:
            X.row_labels, X.row_positions = _with_labels(X.row_labels, X.row_positions, rows)
            n = len(X.row_labels)
        if cols and X.col_labels is not None:
            X.col_labels, X.col_positions = _with_labels(X.col_labels, X.col_positions, cols)
            m = len(X.col_labels)
        X.matrix_shape = n, m
    elif isinstance(X, pd.DataFrame):
        group = communicator.current()
        if cols and cols.ids is not None:
            if not cols.ids.isin(X.columns).any():
                raise cols.mismatch(X.columns)
            X = with_empty_columns(X, cols.ids.difference(X.columns, sort=False))
        if rows and rows.ids is not None:
            new = rows.ids[~group.max(rows.ids.isin(X.index))]
            if len(new) and group.rank == group.size - 1:
                index = X.index.append(new.set_names(X.index.names))
                X = X.reset_index(drop=True).reindex(range(len(index))).set_axis(index)
    return X


def with_empty_columns(frame: pd.DataFrame, labels: Any) -> pd.DataFrame:
    """Return a frame with these columns after its own."""
    empty = pd.DataFrame(np.nan, frame.index, labels)
    return pd.concat([frame, empty], axis=1) if len(labels) else frame

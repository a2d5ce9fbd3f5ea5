"""What lies behind `recommend`: its arguments as positions, and its answer by label."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from ivmf._runtime import communicator
from ivmf._typing import Integers, Labels
from ivmf.completion.answers import Answers
from ivmf.completion.ranking import Lists, Ranking
from ivmf.completion.values.axes import Axis
from ivmf.completion.values.history import History
from ivmf.completion.values.pattern import pattern_of
from ivmf.observations import Observations

if TYPE_CHECKING:
    from ivmf.completion.estimators.base import CompletionModel

_NO_HISTORY = (
    "this model does not hold those training cells, which recommend needs: pass them as seen=. "
    "A saved model keeps them with save(path, data=True) or --keep-data. Across ranks, each "
    "holds those of its own_rows_"
)


class _Past:
    """The cells that rows have had: those `seen`, or else the model's training cells."""

    def __init__(self, model: "CompletionModel", seen: Any) -> None:
        self.rows, self.history, self.span = model._rows, None, (0, 0)
        if seen is not None:
            if not isinstance(seen, Observations):
                sheet, labels = model._new_rows(seen)
                self.rows, cells = Axis(sheet.last, labels), sheet.cells
            else:
                self.rows, cols = (
                    Axis(size, labels)
                    for size, labels in zip(
                        seen.matrix_shape, (seen.row_labels, seen.col_labels), strict=True
                    )
                )
                cells = model._read(seen, cols)
                moved = model._cols.locate(cols.names, "column")[cells.cols]
                cells = replace(cells, cols=moved, shape=(self.rows.size, model._cols.size))
                cells = cells[moved < model._cols.size]
            self.rows = Axis(self.rows.size, self.rows.names)  # so that it may lack a row
            self.history, self.span = History(cells), (0, self.rows.size)
        elif model._data is not None:
            self.history, self.span = model._data.history, (model._data.first, model._data.last)
        trained = model._columns.counts[:, :-1].sum()
        self.is_whole = (
            self.history is not None
            and self.span == (0, self.rows.whole.size)
            and 2 * len(self.history.cells) >= trained
        )

    def ranked_by(self, by: str) -> History | None:
        """Return the history to judge choices by, or None to rank by value alone."""
        history = self.history if self.is_whole else None
        if by == "choice" and history is None:
            raise ValueError(
                'by="choice" learns from all the training cells, and this model does not hold '
                "them: pass them all as seen=, or save the model with data=True"
            )
        if by == "value" and history is not None and history.only_value is not None:
            raise ValueError(
                f"every training cell is {history.only_value:g}, so values cannot rank anything: "
                'pass by="choice", which ranks by the chance that a row takes up a column'
            )
        return history if by == "choice" else None

    def had(self, names: Labels, n_cols: int) -> Any:
        """Return the pattern of the rows with these labels."""
        rows, (first, last) = self.rows.locate(names, "row"), self.span
        if (((rows < first) | (rows >= last)) & (rows < self.rows.size)).any():
            raise ValueError(_NO_HISTORY)
        return self.history.of_rows(rows) if self.history else sparse.csr_array((len(rows), n_cols))


def _candidates(answers: Answers, among: Any) -> Integers:
    """Return the positions of the columns to choose among, of those that have units."""
    cols, allowed = answers.cols, ~np.isnan(answers.transform.lowest[:-1])
    if among is not None:
        labels = _listed(among)
        positions = cols.locate(labels, "column")
        if len(new := labels[positions == cols.size]):
            warnings.warn(
                f"among= has {len(new):,} labels that the model has not seen, such as "
                f"{new[:1].tolist()[0]!r}: they are left out",
                stacklevel=4,
            )
        allowed &= np.bincount(positions, minlength=cols.size + 1)[:-1] > 0
    return np.flatnonzero(allowed).astype(np.int32)


def _listed(labels: Any) -> Labels:
    if hasattr(labels, "dtype") and np.ndim(labels) == 1:
        return np.asarray(labels)
    items = labels if pd.api.types.is_list_like(labels) else [labels]
    return np.asarray(pd.Index(list(items), tupleize_cols=False))


def _as_new_row(values: Mapping[Any, Any], cols: Axis) -> Observations:
    positions, zeros = cols.locate(_listed(values), "column"), np.zeros(len(values), int)
    for label in _listed(values)[positions == cols.size].tolist():
        raise ValueError(f"the model was not fitted on the column {label!r}: drop it, or fit again")
    row = Observations.from_positions(zeros, positions, list(values.values()), shape=(1, cols.size))
    row.col_labels = cols.labels
    return row


def _is_matrix(rows: Any) -> bool:
    if isinstance(rows, list):  # in which a tuple is a label
        return bool(rows) and isinstance(rows[0], list | np.ndarray)
    return isinstance(rows, Observations) or getattr(rows, "ndim", 0) == 2


def _refuse_if_values(rows: "pd.Series[Any]", cols: Axis) -> None:
    """A column of a frame has a name and a plain index. A row of one is indexed by the columns."""
    is_column = rows.name is not None and rows.index.name is None and rows.dtype.kind != "f"
    is_column = isinstance(rows.index, pd.RangeIndex) or (
        is_column and rows.index.dtype.kind == "i"
    )
    if len(rows) and not is_column and rows.index.isin(cols.index).all():
        raise ValueError(
            "this Series could be one row's values by column, or the labels of many rows: pass "
            "its .dropna().to_dict() for the first, or its .tolist() for the second"
        )


def _table(lists: Lists, rows: Labels, cols: Axis) -> pd.DataFrame:
    at, places = np.nonzero(found := lists.cols >= 0)
    named = {
        "row": pd.Series(rows).array.take(at),
        "rank": places + 1,
        "col": cols.names[lists.cols[found]],
    }
    return pd.DataFrame(named | {"score": lists.scores[found]}, copy=False)


@communicator.using(communicator.SERIAL)
def recommend(
    model: "CompletionModel", rows: Any, n: int, by: str, ascending: bool, among: Any, seen: Any
) -> Labels | pd.DataFrame:
    """Do what `CompletionModel.recommend` describes."""
    answers = model._answers()
    if not isinstance(n, Integral) or n < 0:
        raise ValueError(f"n must not be negative or a fraction, but is {n!r}")
    if by not in ("value", "choice"):
        raise ValueError(f"by must be 'value' or 'choice', not {by!r}")
    past, cols = _Past(model, seen), answers.cols
    ranking = Ranking(int(n), _candidates(answers, among), ascending, past.ranked_by(by))
    is_one = isinstance(rows, Mapping)
    rows = _as_new_row(rows, cols) if is_one else rows
    if _is_matrix(rows):
        sheet, labels = model._new_rows(rows)
        parts = [
            ranking.lists(folded, np.arange(block.shape[0], dtype=np.int32), pattern_of(block))
            for _, block, folded in answers.folded(sheet)
        ]
        names, lists = (
            Axis(sheet.last, labels).names,
            Lists(*map(np.vstack, zip(*parts, strict=True))),
        )
    else:
        if isinstance(rows, pd.Series):
            _refuse_if_values(rows, cols)
        is_one = not (rows is None or pd.api.types.is_list_like(rows))
        if rows is None:  # All of them or, across ranks, this rank's.
            rows = model.own_rows_ if model._data else answers.rows.names
        names = _listed([rows] if is_one else rows)
        lists = ranking.lists(
            answers, answers.rows.locate(names, "row"), past.had(names, cols.size)
        )
    return cols.names[lists.cols[lists.cols >= 0]] if is_one else _table(lists, names, cols)

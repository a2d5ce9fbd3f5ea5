"""Stage 4 for `recommend`: its arguments as positions, and its lists by label."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import sparse

from ivmf._runtime import communicator
from ivmf._runtime.advice import Advice
from ivmf._runtime.warn import warn
from ivmf._typing import Integers, Labels
from ivmf.completion.data import Reading, warn_of_new_columns
from ivmf.completion.data.dataset import Axis, DataRows
from ivmf.completion.posterior import Posterior
from ivmf.completion.predictions import Fit, Predictor
from ivmf.completion.probabilities import Window
from ivmf.completion.recommending.implicit_feedback import History
from ivmf.completion.recommending.ranking import Lists, Ranking
from ivmf.observations import Observations

# Returns new rows over the fitted columns, and their labels.
ReadNew: TypeAlias = Callable[[Any], tuple[DataRows, Labels | None]]

ORDERS = "auto", "value", "choice", "probability"
# A history takes long to learn from, so it is kept for as long as its training data.
_histories: WeakKeyDictionary[DataRows, History] = WeakKeyDictionary()

_NO_HISTORY = Advice(
    "this model does not hold those training cells, which recommend needs",
    "pass them as {}. A saved model keeps them with save(path, data=True) or --keep-data. Across "
    "ranks, each holds those of its own_rows_",
    {"seen": ...},
)


@communicator.using(communicator.SERIAL)
def recommend(
    predictor: Predictor,
    reading: Reading,
    read_new: ReadNew,
    rows: Any,
    n: int,
    *,
    by: str,
    window: Window | None,
    ascending: bool,
    among: Any,
    seen: Any,
) -> Labels | pd.DataFrame:
    """Do what the estimators' `recommend` describes. Under MPI, each process does so alone."""
    if not isinstance(n, Integral) or n < 0:
        raise ValueError(f"n must not be negative or a fraction, but is {n!r}")
    fit, cols = predictor.fit, predictor.fit.cols
    _check_order(by, window, ascending, fit)
    past = _Seen.in_training(fit) if seen is None else _Seen.given(seen, cols, reading, read_new)
    ranking = Ranking(int(n), _candidates(fit, among), ascending, window or past.ranked_by(by, fit))
    is_one = isinstance(rows, Mapping)
    rows = _as_new_row(rows, cols) if is_one else rows
    if _is_matrix(rows):
        new, labels = read_new(rows)
        parts = [
            ranking.lists(folded, np.arange(block.shape[0], dtype=np.int32), block.pattern())
            for _, block, folded in predictor.folded(new)
        ]
        names = Axis(new.n_rows, labels).names
        lists = Lists(*map(np.vstack, zip(*parts, strict=True)))
    else:
        if isinstance(rows, pd.Series):
            _refuse_if_values(rows, cols)
        is_one = not (rows is None or pd.api.types.is_list_like(rows))
        if rows is None:  # All of them or, under MPI, this process's.
            rows = fit.rows.names[
                slice(fit.training.first, fit.training.last) if fit.training else ...
            ]
        names = _listed([rows] if is_one else rows)
        lists = ranking.lists(predictor, fit.rows.locate(names, "row"), past.had(names, cols.size))
    return cols.names[lists.cols[lists.cols >= 0]] if is_one else _table(lists, names, cols)


def _check_order(by: str, window: Window | None, ascending: bool, fit: Fit) -> None:
    if by not in ORDERS:
        raise ValueError(f"by must be one of {', '.join(map(repr, ORDERS))}, not {by!r}")
    thresholds = {"above": ...}, {"below": ...}
    if window is None:
        if by == "probability":
            raise ValueError(
                Advice("a probability needs a threshold", "pass {} or {}", *thresholds)
            )
    elif by not in ("auto", "probability") or ascending:
        option = {"ascending": True} if ascending else {"by": by}
        raise ValueError(Advice("a threshold ranks by probability", "leave out {}", option))
    elif not window.is_one:
        raise ValueError("a threshold must be one number")
    elif not isinstance(fit.model, Posterior):
        what = "this model gives no probabilities"
        raise ValueError(Advice(what, "use {}", {"model": "BayesianMF"}))


@dataclass(frozen=True)
class _Seen:
    """The cells that some `rows` have had, of which the `history` holds those in its `span`."""

    rows: Axis
    history: History | None
    span: tuple[int, int]

    @classmethod
    def in_training(cls, fit: Fit) -> Self:
        if (training := fit.training) is None:
            return cls(fit.rows, None, (0, 0))
        history = _histories.setdefault(training, History(training.cells))
        return cls(fit.rows, history, (training.first, training.last))

    @classmethod
    def given(cls, seen: Any, cols: Axis, reading: Reading, read_new: ReadNew) -> Self:
        if isinstance(seen, Observations):  # whose columns the model need not know
            (n, m), labels, cells = seen.matrix_shape, seen.row_labels, reading.cells(seen)
            moved = cols.locate(Axis(m, seen.col_labels).names, "column")[cells.cols]
            cells = replace(cells, cols=moved, shape=(n, cols.size))[moved < cols.size]
        else:
            new, labels = read_new(seen)
            n, cells = new.n_rows, new.cells
        # With labels, even if they are positions, the axis may lack a row that is asked for.
        return cls(Axis(n, Axis(n, labels).names), History(cells), (0, n))

    def ranked_by(self, by: str, fit: Fit) -> History | None:
        """Return the history to judge choices by, or None to rank by value alone."""
        history, trained = self.history, fit.columns.counts[:, :-1].sum()
        if history and (self.span != (0, self.rows.whole.size) or 2 * len(history.cells) < trained):
            history = None  # It is only a part.
        if by == "auto":
            if history is None and fit.reasons.get("layout", "").startswith("ratings"):
                what = "without all its training cells, this model ranks ratings by value"
                remedy = "pass them as {} for lists that people are likelier to take up, or {}"
                warn(Advice(what, remedy, {"seen": ...}, {"by": "value"}))
            by = "choice" if history and history.shows_choices else "value"
        if by == "choice" and history is None:
            what = "ranking by choice needs all the training cells, and this model lacks them"
            remedy = "pass them all as {}, or save the model with data=True"
            raise ValueError(Advice(what, remedy, {"seen": ...}))
        if by == "value" and history is not None and history.only_value is not None:
            what = f"every training cell is {history.only_value:g}, so values cannot rank anything"
            remedy = "pass {}, which ranks by the chance that a row takes up a column"
            raise ValueError(Advice(what, remedy, {"by": "choice"}))
        return history if by == "choice" else None

    def had(self, names: Labels, n_cols: int) -> Any:
        """Return the pattern of the rows with these labels."""
        rows, (first, last) = self.rows.locate(names, "row"), self.span
        if (((rows < first) | (rows >= last)) & (rows < self.rows.size)).any():
            raise ValueError(_NO_HISTORY)
        return self.history.of_rows(rows) if self.history else sparse.csr_array((len(rows), n_cols))


def _candidates(fit: Fit, among: Any) -> Integers:
    """Return the positions of the columns to choose among, of those that have units."""
    cols, allowed = fit.cols, ~np.isnan(fit.transform.lowest[:-1])
    if among is not None:
        labels = _listed(among)
        positions = cols.locate(labels, "column")
        if len(new := labels[positions == cols.size]):
            warnings.warn(
                f"the model has not seen {len(new):,} of the columns to choose among, such as "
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
    if len(new := _listed(values)[~(known := positions < cols.size)]):
        if not known.any():
            raise ValueError(
                f"the model was not fitted on the column {new.tolist()[0]!r}, or on any other of "
                "these: check the labels, or fit again"
            )
        warn_of_new_columns(new)
    given = np.asarray(list(values.values()))[known]
    row = Observations.from_positions(zeros[known], positions[known], given, shape=(1, cols.size))
    row.col_labels = cols.labels
    return row


def _is_matrix(rows: Any) -> bool:
    if isinstance(rows, list):  # in which a tuple is a label
        return bool(rows) and isinstance(rows[0], list | np.ndarray)
    return isinstance(rows, Observations) or len(getattr(rows, "shape", ())) == 2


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

"""``ivmf predict``: a saved model's values for some cells, as CSV."""

import sys
import warnings
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ivmf._inputs.grammar import TEXT
from ivmf.cli.options import DEFAULT_LEVEL, FEATURES, given, thresholds
from ivmf.cli.saved import open_model, restore_rows
from ivmf.completion.estimators.bayesian import BayesianMixin
from ivmf.completion.estimators.bayesian_mf import BayesianMF
from ivmf.io.by_id import read_features, read_pairs
from ivmf.io.labels import guard
from ivmf.io.writing import Fields, write_table


def predict(options: Namespace) -> None:
    """Print one line for each pair, in the file's order."""
    model = open_model(options.model, options.level)
    restore_rows(model, options.model)
    how = {
        name: vars(options)[name] for name in ("row", "col", "header", "sep", "encoding", "sheet")
    }
    labels = dict(zip(FEATURES, (model.row_labels_, model.col_labels_), strict=True))
    rows, cols = read_pairs(options.input, *labels.values(), **how)
    window = thresholds(options)
    if window and not isinstance(model, BayesianMixin):
        raise ValueError(f"{options.model} gives no probabilities: fit with --model bayes")
    accepted = FEATURES if isinstance(model, BayesianMF) else ()
    ids = dict(zip(FEATURES, (rows, cols), strict=True))
    features = {
        name: read_features(path, _with_fitted(ids[name], labels[name]), options.encoding)
        for name, path in given(options, FEATURES, accepted, type(model).__name__).items()
    }
    try:
        answers = {"prediction": model.predict(rows, cols, **features)}
    except (IndexError, TypeError) as error:  # positions out of range, or ids of another type
        raise ValueError(f"{options.input}: {error}") from error
    if isinstance(model, BayesianMixin):
        ends = model.predict_interval(rows, cols, options.level or DEFAULT_LEVEL, **features)
        answers |= {"lower": ends.lo, "upper": ends.hi}
        if window:
            answers["probability"] = model.predict_proba(rows, cols, **window, **features)
    for what, name in zip(("row", "column"), FEATURES, strict=True):
        if name not in features:  # Otherwise the model names the ids that they lack.
            _warn_of_unseen(what, ids[name], labels[name])

    print_columns({"row": rows, "col": cols} | answers)


def print_columns(table: dict[str, Any]) -> None:
    """Print arrays as CSV, under their names."""
    write_table(Fields(list(table), [_field(column) for column in table.values()]), sys.stdout)


def _with_fitted(ids: Any, labels: Any) -> Any:
    """Return every id that a file of features could start with."""
    return ids if labels is None else np.concatenate([labels, pd.unique(ids)])


def _warn_of_unseen(what: str, ids: Any, labels: Any) -> None:
    if labels is not None and len(unseen := ids[~pd.Index(ids).isin(labels)]):
        warnings.warn(
            f"{len(unseen):,} of {len(ids):,} pairs have a {what} id that the model has not seen, "
            f"such as {unseen[:1].tolist()[0]!r}; they get the prediction for a typical {what}",
            stacklevel=1,
        )


def _field(column: Any) -> Any:
    """Return numbers as their two ends, and ids as text that a spreadsheet leaves as it is."""
    if column.dtype.kind == "f":
        return (np.asarray(column, float),) * 2
    if column.dtype.kind in "iu":
        return pa.array(column).cast(TEXT)
    codes, distinct = pd.factorize(column)
    return pa.array([guard(str(label)) for label in distinct.tolist()], TEXT).take(codes)

"""``ivmf predict``: a saved model's values for some cells, as CSV."""

import sys
import warnings
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ivmf.cli.options import DEFAULT_LEVEL
from ivmf.cli.saved import open_model, restore_rows
from ivmf.completion.estimators.bayesian import BayesianMixin
from ivmf.io.by_id import read_pairs
from ivmf.io.grammar import TEXT
from ivmf.io.labels import guard
from ivmf.io.writing import Fields, write_table


def predict(options: Namespace) -> None:
    """Print one line for each pair, in the file's order."""
    model = open_model(options.model, options.level)
    restore_rows(model, options.model)
    how = {
        name: vars(options)[name] for name in ("row", "col", "header", "sep", "encoding", "sheet")
    }
    rows, cols = read_pairs(options.input, model.row_labels_, model.col_labels_, **how)
    try:
        answers = {"prediction": model.predict(rows, cols)}
    except (IndexError, TypeError) as error:  # positions out of range, or ids of another type
        raise ValueError(f"{options.input}: {error}") from error
    if isinstance(model, BayesianMixin):
        ends = model.predict_interval(rows, cols, options.level or DEFAULT_LEVEL)
        answers |= {"lower": ends.lo, "upper": ends.hi}
    _warn_of_unseen("row", rows, model.row_labels_)
    _warn_of_unseen("column", cols, model.col_labels_)

    print_columns({"row": rows, "col": cols} | answers)


def print_columns(table: dict[str, Any]) -> None:
    """Print arrays as CSV, under their names."""
    write_table(Fields(list(table), [_field(column) for column in table.values()]), sys.stdout)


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

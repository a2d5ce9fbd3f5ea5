"""``ivmf recommend``: a saved model's best columns for each row, as CSV."""

import json
import warnings
from argparse import Namespace
from copy import copy
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import ivmf
from ivmf.cli.messages import tell
from ivmf.cli.options import flag, thresholds
from ivmf.cli.output import SUMMARY
from ivmf.cli.predict import print_columns
from ivmf.cli.reading import reader_options
from ivmf.cli.saved import open_model, restore_rows
from ivmf.completion.data.dataset import Axis
from ivmf.completion.estimators.base import CompletionModel
from ivmf.io import parts
from ivmf.io.by_id import as_labels_like, read_ids
from ivmf.io.files import file_digest
from ivmf.io.inputs import read_any
from ivmf.io.options import Options
from ivmf.observations import Observations


def recommend(options: Namespace) -> None:
    """Print one line for each recommendation."""
    model = open_model(options.model, None)
    if options.new and options.rows:
        raise ValueError("give either ids of fitted rows or --new, which names its own")
    if options.new:
        rows = _cells(model, reader_options(options, options.new))
    else:
        restore_rows(model, options.model)
        rows = _ids(options.rows, model._fit.rows) if options.rows else None
        _warn_of_unseen(rows, model._fit.rows)
    seen = _cells(model, reader_options(options, options.seen)) if options.seen else None
    if seen is None and model._fit.training is None:
        seen = _training_cells(model, options)
    among = _ids(options.among, model._fit.cols) if options.among else None
    order: Any = {"by": options.by, "ascending": options.ascending} | thresholds(options)
    try:
        found = model.recommend(rows, options.n, **order, among=among, seen=seen)
    except (IndexError, TypeError) as error:  # positions out of range, or ids of another type
        raise ValueError(str(error)) from error
    print_columns({name: column.to_numpy() for name, column in found.items()})


def _ids(words: list[str], axis: Axis) -> list[Any]:
    """Return the ids that are given, or listed in the files that are."""
    known, ids = set(map(str, axis.names.tolist())), []
    for word in words:
        is_file = word not in known and (Path(word).exists() or Path(word).suffix[1:].isalpha())
        ids += (
            read_ids(word, axis.names) if is_file else as_labels_like([word], axis.names)
        ).tolist()
    return ids


def _warn_of_unseen(ids: list[Any] | None, axis: Axis) -> None:
    if axis.labels is not None and (
        unseen := [each for each in ids or () if each not in axis.index]
    ):
        warnings.warn(
            f"the model has not seen {len(unseen):,} of the row ids, such as {unseen[0]!r}; they "
            "get the list for a typical row",
            stacklevel=1,
        )


def _training_cells(model: CompletionModel, options: Namespace) -> Any:
    """Read the model's input. New rows need it only to be ranked by choice."""
    is_needed = options.by == "choice" or not options.new
    is_wanted = is_needed or (options.by == "auto" and not thresholds(options))
    if is_wanted and (source := _training_input(Path(options.model))):
        return _cells(model, source)
    if is_needed:
        raise ValueError(
            f"{options.model} does not hold the cells that each row has had, and the input of its "
            "fit is not where it was, or has changed: pass that file as --seen FILE, or fit with "
            "--keep-data"
        )
    return None


def _training_input(model: Path) -> Options | None:
    """Find the model's input files by the summary beside it, if none of them has changed."""
    try:
        summary = json.loads(model.with_name(SUMMARY).read_text(encoding="utf-8"))
        source, chosen = summary["input"], summary["options"]
        digests = source.get("parts") or {source["path"]: source["sha256"]}
        # A relative path starts where the fit ran: here, or as far above the model as -o says.
        above = model.resolve().parent.joinpath(*[".."] * len(Path(chosen["--output"]).parts))
        for start in (Path(), above.resolve()) if model.name == "model.npz" else ():
            files = {start / name: digest for name, digest in digests.items()}
            if all(path.is_file() and file_digest(path) == sha for path, sha in files.items()):
                tell(f"reading the seen cells from {start / source['path']}, the model's input")
                settings: Any = {each.name: chosen.get(flag(each.name)) for each in fields(Options)}
                if "--long" in chosen:  # as version 0.2.0 recorded the layout
                    settings["layout"] = "long" if chosen["--long"] else "wide"
                return Options(**settings | {"path": list(files), "report": None})
    except (OSError, ValueError, LookupError, TypeError):
        pass
    return None


def _cells(model: CompletionModel, how: Options) -> Any:
    """Read cells. Ids that are all digits in this file are still text if the model's are."""
    form = "suited" if isinstance(model, ivmf.BayesianImputer) else "cells"
    data = parts.read(how, partial(read_any, form=form)).whole
    if isinstance(data, Observations) and data.row_labels is not None:
        data = copy(data)
        if model._fit.rows.names.dtype == object:
            data.row_labels = as_labels_like(data.row_labels, model._fit.rows.names)
        data.col_labels = as_labels_like(data.col_labels, model._fit.cols.names)
    elif isinstance(data, pd.DataFrame) and model._fit.rows.names.dtype == object:
        data = data.set_axis(as_labels_like(data.index, model._fit.rows.names))
    return data

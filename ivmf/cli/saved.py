"""The model in a folder of results.

A `BayesianImputer` answers about a row from that row's cells, which its file does not hold. So the
folder keeps them beside it, as it does the completed table.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

import ivmf
from ivmf._runtime.archive import read_archive, write_archive
from ivmf._runtime.checks import require
from ivmf.completion.estimators.base import CompletionModel
from ivmf.completion.estimators.bayesian import BayesianMixin
from ivmf.completion.mixture_model.imputation import Imputation

ROWS = "rows.npz"


def open_model(path: str, level: float | None) -> CompletionModel:
    """Return a completion model, which must have intervals if a `level` was asked for."""
    model = ivmf.load(path)
    if not isinstance(model, CompletionModel):
        raise ValueError(
            f"{path} holds a decomposition, which predicts no cells: pass a model that "
            "`ivmf complete` wrote"
        )
    if level is not None and not isinstance(model, BayesianMixin):
        raise ValueError(f"--level needs a model with intervals, which {path} is not")
    model.n_jobs = None  # The machine that fitted it may have had more cores.
    return model


def write_rows(model: CompletionModel, path: Path) -> None:
    """Write an imputer's fitted rows, with the centres that tell which model they are for."""
    assert isinstance(model._fit.model, Imputation)
    write_archive(path, "rows", [model._fit.model.rows, model._fit.transform.centre])


def restore_rows(model: object, model_path: str) -> None:
    """Give a model the rows from its folder, if it needs them."""
    if not isinstance(model, CompletionModel):
        return
    fit = model._fit
    if not isinstance(fit.model, Imputation) or fit.model.rows is not None:
        return
    path = Path(model_path).with_name(ROWS)
    if not path.exists():
        raise ValueError(
            f"{model_path} holds no row's cells, and there is no {ROWS} beside it: use the model "
            "in its folder, fit with --keep-data, or give the rows to `ivmf transform`"
        )
    from ivmf.io.schema import DENSE_ROWS  # which a fit has no need to import

    content, _ = read_archive(path, "rows", {})
    try:
        rows, centre = content
        require(np.array_equal(centre, fit.transform.centre), "it is from another fit")
        sizes = {"n": fit.rows.size, "m": fit.cols.size, "terms": fit.model.design.size}
        model._fit = replace(fit, model=replace(fit.model, rows=DENSE_ROWS(rows, "rows", sizes)))
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"{path} does not suit {model_path} ({error}): fit again") from error

"""Open a saved model. docs/files.md has the format."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

import ivmf
from ivmf._runtime.archive import read_archive
from ivmf._runtime.checks import check_array, check_values, require
from ivmf._runtime.estimator import FEATURES, EstimatorMixin
from ivmf._runtime.parts import PartReader
from ivmf.completion.estimators.base import CompletionModel
from ivmf.completion.values.axes import Axis
from ivmf.completion.values.cells import Cells
from ivmf.completion.values.columns import Columns
from ivmf.completion.values.design import Covariate, Design
from ivmf.completion.values.draws import Draws
from ivmf.completion.values.factors import Factors
from ivmf.completion.values.imputation import Imputation
from ivmf.completion.values.mixtures import Mixtures
from ivmf.completion.values.pattern import PatternPrior
from ivmf.completion.values.rows import DenseRows
from ivmf.completion.values.sheet import Sheet
from ivmf.completion.values.tails import Tails
from ivmf.completion.values.transform import Transform
from ivmf.decomposition.analysers import Analyser
from ivmf.decomposition.factors import Decomposition
from ivmf.decomposition.gaps import GapFiller
from ivmf.interval import IntervalArray
from ivmf.io.files import FilePath
from ivmf.io.migrations import RETIRED_RECORDS, migrate

# All that a file can make `load` construct. A model is imported when a file names it.
_MODELS = {"ISVD", "IntervalPCA", "IntervalNMF", "PMF", "CMC", "BayesianMF", "BayesianImputer"}
_VALUES = (
    Analyser, Axis, Cells, Columns, Covariate, Decomposition, DenseRows, Design, Draws, Factors,
    GapFiller, Imputation, IntervalArray, Mixtures, PatternPrior, Sheet, Tails, Transform,
)  # fmt: skip
_RECORDS = {cls.__name__: cls for cls in _VALUES} | RETIRED_RECORDS

_COUNTS = {"n_features_in_", "n_components_", "n_iter_"}
_NUMBERS = {"alpha_", "alpha_clip_", "r_hat_", "effective_size_", "mixture_weight_"}
_FLAGS = {"converged_", "biases_", "pattern_"}


def load(path: FilePath) -> Any:
    """Open a model that its `save` method wrote. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        Fitted, with its settings and labels.

    Raises
    ------
    ValueError
        If the file is truncated, inconsistent, not a model, or from a newer format.

    Examples
    --------
    >>> import tempfile, ivmf
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ivmf.CMC(1).fit([[1, 2], [2, 4], [3, float("nan")]]).save(f"{folder}/model.npz")
    ...     ivmf.load(f"{folder}/model.npz").predict([2], [1]).round(1)
    array([6.])
    """
    content, version = read_archive(path, "model", _RECORDS | {"Stacked": PartReader(path)})
    try:
        model = _build(**migrate(content, version))
        _check_scalars(model)
        if isinstance(model, CompletionModel):
            model._check_loaded()
        else:
            _check_decomposition(model)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is not a model that this ivmf can open ({str(error)[:200]}): save it again "
            "or, if a newer ivmf wrote it, upgrade"
        ) from error
    return model


def _build(model: str, settings: dict[str, Any], fitted: dict[str, Any]) -> EstimatorMixin:
    require(model in _MODELS, f"there is no model {model!r}")
    estimator: EstimatorMixin = getattr(ivmf, model)(**settings)
    for name in sorted(fitted.keys() - {*estimator._stored, *FEATURES}):
        raise ValueError(f"a {model} has no {name!r}")
    for name in sorted({*estimator._stored, "n_features_in_"} - fitted.keys()):
        raise ValueError(f"{name} is absent")
    for name, value in fitted.items():
        setattr(estimator, name, value)
    return estimator


def _check_scalars(model: Any) -> None:
    for name, value in vars(model).items():
        if name in _COUNTS:
            require(isinstance(value, Integral) and int(value) >= 0, f"{name} is not a count")
        elif name in _NUMBERS:
            require(isinstance(value, Real), f"{name} is not a number")
        elif name in _FLAGS:
            require(isinstance(value, bool | np.bool_), f"{name} is not true or false")
        elif name == "feature_names_in_":
            check_array(name, value, (model.n_features_in_,), "O")
            require(all(isinstance(each, str) for each in value), f"{name} is not all text")
        elif name == "loss_history_":
            check_array(name, value, (None,), "f")


def _check_decomposition(model: Any) -> None:
    m = model.n_features_in_
    check_values("components_", model.components_, None, m)
    rank = len(model.components_)
    if model._columns is not None:
        hash(tuple(model._columns))  # A label that cannot be looked up raises.
    shapes = {
        "components_lo_": (rank, m),
        "components_hi_": (rank, m),
        "explained_variance_": (rank,),
        "explained_variance_ratio_": (rank,),
        "loadings_": (m, rank),
        "mean_": (m,),
        "scale_": (m,),
    }
    for name in shapes.keys() & set(model._stored):
        check_values(name, getattr(model, name), *shapes[name])
    if model._columns is not None:
        require(isinstance(model._columns, pd.Index), "_columns is not an index")
        check_array("_columns", model._columns.to_numpy(), (m,))
    if model._filler is not None:
        model._filler.check(m)
    if isinstance(model, ivmf.ISVD):
        for name, shape in {"U": (None, rank), "S": (rank,), "V": (m, rank)}.items():
            factor = getattr(model.decomposition_, name)
            check_values(name, factor.lo if isinstance(factor, IntervalArray) else factor, *shape)

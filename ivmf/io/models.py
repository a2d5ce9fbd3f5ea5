"""Open a saved model. docs/saved-models.md has the format."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any

import numpy as np

from ivmf._estimator import FEATURES, Estimator
from ivmf._runtime.archive import read_archive
from ivmf.completion.base import CompletionModel
from ivmf.completion.bayes import BayesianMF
from ivmf.completion.cells import Cells, Units
from ivmf.completion.cmc import CMC
from ivmf.completion.pmf import PMF
from ivmf.decomposition.factors import Decomposition
from ivmf.decomposition.nmf import IntervalNMF
from ivmf.decomposition.pca import IntervalPCA
from ivmf.decomposition.svd_estimator import ISVD
from ivmf.interval import IntervalArray
from ivmf.io.files import FilePath

# All that a file can make `load` construct.
_MODELS = {cls.__name__: cls for cls in (ISVD, IntervalPCA, IntervalNMF, PMF, CMC, BayesianMF)}
_RECORDS = (Cells, Decomposition, IntervalArray, Units)

_COUNTS = {"n_features_in_", "n_components_", "n_iter_", "_seed"}
_NUMBERS = {"alpha_", "alpha_clip_", "r_hat_", "effective_size_"}
_FLAGS = {"converged_", "biases_"}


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
    content = read_archive(path, "model", _RECORDS)
    try:
        model = _build(**content)
        _check_scalars(model)
        if isinstance(model, CompletionModel):
            _check_completion(model)
        else:
            _check_decomposition(model)
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is not a model that this ivmf can open ({str(error)[:200]}): save it again "
            "or, if a newer ivmf wrote it, upgrade"
        ) from error
    return model


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _build(model: str, settings: dict[str, Any], fitted: dict[str, Any]) -> Estimator:
    _require(model in _MODELS, f"there is no model {model!r}")
    estimator: Estimator = _MODELS[model](**settings)
    for name in sorted(fitted.keys() - {*estimator._stored, *FEATURES}):
        raise ValueError(f"a {model} has no {name!r}")
    for name in sorted({*estimator._stored, "n_features_in_"} - fitted.keys()):
        raise ValueError(f"{name} is absent")
    for name, value in fitted.items():
        setattr(estimator, name, value)
    return estimator


def _check_array(name: str, array: Any, shape: tuple[int | None, ...], kinds: str = "") -> None:
    """Require this shape, in which None is any size, and one of these kinds of dtype."""
    _require(isinstance(array, np.ndarray), f"{name} is not an array")
    _require(not kinds or array.dtype.kind in kinds, f"{name} has the type {array.dtype}")
    sizes = zip(shape, array.shape, strict=False)
    fits = array.ndim == len(shape) and all(wanted in (None, size) for wanted, size in sizes)
    _require(fits, f"{name} has the shape {array.shape}, where the rest implies {shape}")


def _check_values(name: str, array: Any, *shape: int | None) -> None:
    _check_array(name, array, shape, "f")
    _require(array.dtype in (np.float32, np.float64), f"{name} has the type {array.dtype}")
    _require(not np.isnan(array).any(), f"{name} holds NaN")


def _check_scalars(model: Estimator) -> None:
    for name, value in vars(model).items():
        if name in _COUNTS:
            _require(isinstance(value, Integral) and int(value) >= 0, f"{name} is not a count")
        elif name in _NUMBERS:
            _require(isinstance(value, Real), f"{name} is not a number")
        elif name in _FLAGS:
            _require(isinstance(value, bool | np.bool_), f"{name} is not true or false")
        elif name == "feature_names_in_":
            _check_array(name, value, (model.n_features_in_,), "O")
            _require(all(isinstance(each, str) for each in value), f"{name} is not all text")
        elif name == "loss_history_":
            _check_array(name, value, (None,), "f")


def _check_decomposition(model: Any) -> None:
    m = model.n_features_in_
    _check_values("components_", model.components_, None, m)
    rank = len(model.components_)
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
        _check_values(name, getattr(model, name), *shapes[name])
    if isinstance(model, ISVD):
        for name, shape in {"U": (None, rank), "S": (rank,), "V": (m, rank)}.items():
            factor = getattr(model.decomposition_, name)
            _check_values(name, factor.lo if isinstance(factor, IntervalArray) else factor, *shape)


def _check_completion(model: Any) -> None:
    m, rank, draws = model.n_features_in_, model.n_components_, 1
    width = rank + 1
    if isinstance(model, BayesianMF):
        _check_values("_row_priors", model._row_priors, None, 3, rank + 1)
        draws, width = len(model._row_priors), rank + 2
    _check_values("_row_factors", model._row_factors, None, draws, width)
    _check_values("_col_factors", model._col_factors, m + 1, draws, width)
    n = len(model._row_factors) - 1
    _require(min(n, m, draws) > 0, "the factors are empty")
    precision = np.float32 if isinstance(model, BayesianMF) else np.float64
    for factors in (model._row_factors, model._col_factors):
        _require(factors.dtype == precision, f"the factors have the type {factors.dtype}")
        _require(factors.flags.c_contiguous, "the factors are not in row-major order")
    if isinstance(model, PMF):
        _check_values("component_ends_", model.component_ends_, 2, rank, m)

    for limit in (getattr(model, name, None) for name in ("floor", "ceiling")):
        np.asarray(list(limit.values()) if isinstance(limit, dict) else limit, float)  # or raises

    units, cells = model._units, model._cells
    _require(isinstance(units, Units) and units.log == model.log, "_units does not match log")
    _check_values("the centres", units.centre, m + 1)
    _check_values("the scales", units.scale, m + 1)
    _require((units.scale > 0).all(), "a scale is not positive")

    _require(isinstance(cells, Cells) and cells.shape == (n, m), "the cells are another matrix's")
    _check_values("the lower ends", cells.lo, None)
    _check_values("the upper ends", cells.hi, len(cells))
    _require((cells.lo <= cells.hi).all(), "the ends of a cell have crossed")
    first, last = (0, 0) if model._whole_rows is None else model._whole_rows
    _require(first in range(n + 1) and last in range(first, n + 1), "_whole_rows is no run of rows")
    for axis, at, start, stop in (("row", cells.rows, first, last), ("col", cells.cols, 0, m)):
        _check_array(f"the cells' {axis}s", at, (len(cells),), "i")
        _require(((start <= at) & (at < stop)).all(), "a cell lies outside the matrix")
    for axis, size in {"row": n, "col": m}.items():
        if (labels := getattr(model, f"{axis}_labels_")) is not None:
            _check_array(f"{axis}_labels_", labels, (size,))
            hash(tuple(labels.tolist()))  # A label that cannot be looked up raises.
        name = f"undetermined_{axis}s_"
        _check_array(name, getattr(model, name), (None,))

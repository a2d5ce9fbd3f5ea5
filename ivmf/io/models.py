"""Open a saved model. docs/files.md has the format."""

from typing import Any

import numpy as np

import ivmf
from ivmf._inputs.ends import check_support
from ivmf._runtime.archive import read_archive
from ivmf._runtime.parts import PartReader
from ivmf.io import schema
from ivmf.io.files import FilePath
from ivmf.io.migrations import migrate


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
    content, version = read_archive(path, "model", {"Stacked": PartReader(path)})
    try:
        return _build(**migrate(content, version))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is not a model that this ivmf can open ({str(error)[:200]}): save it again "
            "or, if a newer ivmf wrote it, upgrade"
        ) from error


def _build(model: str, settings: dict[str, Any], fitted: dict[str, Any]) -> Any:
    attributes = schema.check(model, fitted)
    for limit in map(settings.get, ("floor", "ceiling")):  # which new rows are read with
        np.asarray(list(limit.values()) if isinstance(limit, dict) else limit, float)  # or raises
    if "_filler" in attributes:  # A decomposition closes new rows by its support.
        support = settings.get("support")
        for pair in support.values() if isinstance(support, dict) else [support]:
            check_support(pair, "a support")
    estimator = getattr(ivmf, model)(**settings)
    for name, value in attributes.items():
        setattr(estimator, name, value)
    return estimator

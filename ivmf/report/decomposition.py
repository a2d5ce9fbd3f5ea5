"""What the page says about a decomposition of a table of ranges."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ivmf import plot
from ivmf._inputs.frames import as_pandas, measurements
from ivmf.interval import IntervalArray, as_matrix
from ivmf.io.report import Report
from ivmf.plot.canvas import default_classes
from ivmf.report.figures import picture


def _columns(cells: IntervalArray, names: "pd.Index[Any]") -> list[dict[Any, Any]]:
    lo, hi = (pd.DataFrame(np.where(np.isinf(end), np.nan, end)) for end in (cells.lo, cells.hi))
    table = pd.DataFrame({"lowest": lo.min(), "highest": hi.max(), "missing": lo.isna().sum()})
    table = table.assign(centre=(lo / 2 + hi / 2).mean(), width=(hi - lo).mean(), name=names)
    return table.to_dict("records")


def describe(model: Any, X: Any, by: Any) -> dict[str, Any]:
    """Return what the template needs."""
    others = pd.DataFrame()
    if isinstance(X := as_pandas(X), pd.DataFrame):
        others = X.loc[:, X.columns.isin(X.attrs.get("roles", {}))]
        X = measurements(X)
        others = others.loc[:, ~others.columns.isin(X.columns)]
    if by is not None and by not in others:
        raise ValueError(f"by={by!r} is none of the other columns: {others.columns.tolist()}")
    groups = default_classes(others) if by is None else others[by]
    cells = as_matrix(X)
    names = X.columns if isinstance(X, pd.DataFrame) else pd.RangeIndex(cells.shape[1])
    weights = getattr(model, "loadings_", model.components_.T)
    planar = weights.shape[1] > 1
    found = Report.of(cells.shape, cells.lo, cells.hi)
    return {
        "shape": cells.shape,
        "counts": {k: getattr(found, k) for k in ("measured", "ranged", "bounded", "missing")},
        "columns": _columns(cells, names),
        "others": others.columns.tolist(),
        "weights": weights,
        "shares": getattr(model, "explained_variance_ratio_", None),
        "h_mean": model.score(X) if hasattr(model, "decomposition_") else None,
        "colour": None if groups is None else groups.name,
        "scores": planar and picture(partial(plot.scores, model, X, classes=groups), 9, 6),
        "loadings": planar and picture(partial(plot.loadings, model, labels=names), 6, 5.4),
    }

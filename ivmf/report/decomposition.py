"""What the page says about a decomposition of a table of ranges."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ivmf import plot
from ivmf._inputs.frames import as_pandas, measurements
from ivmf.decomposition.checking import Matrix, stored_cells
from ivmf.interval import SparseIntervalArray
from ivmf.io.report import Report
from ivmf.metrics import h_mean
from ivmf.plot.canvas import default_classes
from ivmf.report.figures import picture

_MOST_COLUMNS = 1000  # that the page lists


def _columns(cells: Matrix, names: "pd.Index[Any]") -> list[dict[Any, Any]]:
    cells, names = cells[:, :_MOST_COLUMNS], names[:_MOST_COLUMNS]
    if isinstance(cells, SparseIntervalArray):
        lo, hi = cells.lo, cells.hi
        extremes = {"lowest": lo.min(axis=0).toarray(), "highest": hi.max(axis=0).toarray()}
        table = pd.DataFrame({k: each.ravel() for k, each in extremes.items()}).assign(missing=0)
    else:
        lo, hi = (
            pd.DataFrame(np.where(np.isinf(end), np.nan, end)) for end in (cells.lo, cells.hi)
        )
        table = pd.DataFrame({"lowest": lo.min(), "highest": hi.max(), "missing": lo.isna().sum()})
    centre, width = (lo / 2 + hi / 2).mean(axis=0), (hi - lo).mean(axis=0)
    return table.assign(centre=centre, width=width, name=names).to_dict("records")


def _counts(cells: Matrix) -> dict[str, int]:
    """Count the cells of each kind. Those that a sparse matrix leaves out are measured zeros."""
    stored = stored_cells(cells)
    found = Report.of((1, stored.size), stored.lo, stored.hi)
    counts = {kind: getattr(found, kind) for kind in ("measured", "ranged", "bounded", "missing")}
    counts["measured"] += cells.shape[0] * cells.shape[1] - stored.size
    return counts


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
    cells, is_svd = model._read_given(X)[0], hasattr(model, "decomposition_")
    names = X.columns if isinstance(X, pd.DataFrame) else pd.RangeIndex(cells.shape[1])
    weights = getattr(model, "loadings_", model.components_.T)
    planar = weights.shape[1] > 1
    score = None
    if is_svd and not isinstance(cells, SparseIntervalArray):
        score = h_mean(cells, model.inverse_transform(model.transform(X)))
    return {
        "shape": cells.shape,
        "counts": _counts(cells),
        "columns": _columns(cells, names),
        "others": others.columns.tolist(),
        "weights": weights,
        "shares": getattr(model, "explained_variance_ratio_", None),
        "is_svd": is_svd,
        "h_mean": score,
        "colour": None if groups is None else groups.name,
        "scores": planar and picture(partial(plot.scores, model, X, classes=groups), 9, 6),
        "loadings": planar and picture(partial(plot.loadings, model, labels=names), 6, 5.4),
    }

"""What the page says about a completion model."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ivmf import analysis, plot
from ivmf._typing import Floats
from ivmf.analysis.imputations import Imputations
from ivmf.analysis.samples import Samples
from ivmf.analysis.validation import NO_BETTER
from ivmf.completion.estimators.base import CompletionModel
from ivmf.completion.estimators.bayesian import BayesianMixin
from ivmf.plot.canvas import default_classes
from ivmf.plot.findings import MOST_RAYS
from ivmf.report.figures import picture, thumbnail

# A matrix is analysed as a table if it has at most this many columns, and is small or well filled.
MOST_COLUMNS, MOST_SPARSE_CELLS, LEAST_KNOWN = 1000, 250_000, 0.25
MOST_PICTURED, MOST_PAIRS, MOST_GROUPS, FEWEST_IN_GROUP = 120, 8, 6, 3
FALSE_DISCOVERIES = 0.05
_KINDS = ["measured", "ranged", "bounded", "missing"]


def _limits(ends: Floats) -> list[float]:
    """Return no limit, the one, or the lowest and the highest."""
    return np.unique([ends.min(), ends.max()]).tolist() if len(ends) else []


def _analytes(table: Imputations, level: float) -> list[dict[Any, Any]]:
    lines = analysis.summary(table, level=level).reset_index(names="name").to_dict("records")
    pictured = np.argsort(table.measured.sum(axis=0), kind="stable")[:MOST_PICTURED]
    for col, line in enumerate(lines):
        draw = partial(plot.distribution, table, line["name"])
        line |= {
            "log": table.log[col],
            "hidden": line["bounded"] + line["missing"],
            "seen": table.seen[col],
            "floors": _limits(table.hi[table.below[:, col], col]),
            "ceilings": _limits(table.lo[table.above[:, col], col]),
            "picture": thumbnail(draw) if table.seen[col] and col in pictured else None,
        }
    return lines


def _groups(table: Imputations, groups: "pd.Series[Any]", level: float) -> dict[str, Any] | None:
    """Describe the largest groups, and compare them if they are two."""
    sizes = groups.value_counts()
    kept = sizes[sizes >= FEWEST_IN_GROUP].iloc[:MOST_GROUPS].index
    if len(kept) < 2 or not (table.informed_by(groups) or table.measured.all()):
        return None
    chosen = groups.where(groups.isin(kept)).set_axis(table.rows)
    found = analysis.summary(table, by=chosen, level=level)
    parts = {name: part.to_dict("records") for name, part in found.groupby(level=0)}
    facts = {"name": groups.name, "parts": parts, "left_out": chosen.isna().sum()}
    if len(kept) > 2:
        return facts | {"comparison": None, "picture": None}
    from scipy.stats import false_discovery_control  # slow to import

    result = analysis.compare(table, chosen, level=level)
    ratios, tested = result["ratio"].count(), result.dropna(subset="p_value").sort_values("p_value")
    clear = tested["difference"][false_discovery_control(tested["p_value"]) < FALSE_DISCOVERIES]
    return facts | {
        "comparison": result.reset_index(names="name").to_dict("records"),
        "higher": [clear.index[clear > 0].tolist(), clear.index[clear < 0].tolist()],
        "picture": _listing(partial(plot.comparison, result), ratios),
    }


def _listing(draw: Any, count: int) -> str | None:
    """Return a plot that has a line for each column, if they are not too many."""
    height = 0.8 + count * (0.2 if count <= 25 else 0.135)
    return picture(draw, 6.4, height) if 0 < count <= MOST_PICTURED // 2 else None


def _self_check(table: Imputations, level: float) -> dict[str, Any]:
    result = analysis.validate(table, level=level)
    # A column with nothing to estimate has nothing to be trusted about.
    needed = ~table.measured.all(axis=0) & table.seen
    result = result[needed] if needed.any() else result
    checked = result[result["cells"] > 0]
    no_better = checked["verdict"].str.contains(NO_BETTER)
    return {
        "lines": checked.reset_index(names="name").to_dict("records"),
        "no_better": checked.index[no_better].tolist(),
        "doubtful": checked.index[checked["flagged"] & (checked["verdict"] != NO_BETTER)].tolist(),
        "unchecked": result.index[result["cells"] == 0].tolist(),
        "picture": _listing(partial(plot.self_check, checked), len(checked)),
    }


def _structure(
    table: Imputations, groups: "pd.Series[Any] | None", level: float, standardize: bool
) -> dict[str, Any] | None:
    """Return the correlations and the principal components."""
    count = int(table.varying.sum())
    if count < 2 or len(table.rows) < 4:
        return None
    result = analysis.correlation(table, level=level)
    first, second = np.triu_indices(len(table.columns), 1)
    r, lower, upper = (each.to_numpy()[first, second] for each in result)
    strongest = np.argsort(-np.abs(r), kind="stable")[: min(MOST_PAIRS, np.isfinite(r).sum())]
    names, side = table.columns, float(np.clip(2.4 + 0.26 * count, 3.6, 9.6))
    components = analysis.pca(table, standardize=standardize, level=level)
    return {
        "pairs": [(names[first[k]], names[second[k]], r[k], lower[k], upper[k]) for k in strongest],
        "map": picture(partial(plot.correlations, result), side + 0.9, side),
        "components": components,
        "biplot": picture(partial(plot.biplot, components, classes=groups), 9, 6),
        "colour": None if groups is None else groups.name,
        "left_out": names[~table.varying].tolist(),
        "standardize": standardize,
        "rays": MOST_RAYS if count > MOST_RAYS else None,
    }


def describe(
    model: CompletionModel, by: Any, level: float, standardize: bool, self_check: bool
) -> tuple[str, dict[str, Any]]:
    """Return the name of a template, and what it needs."""
    columns = model.columns_
    counts = columns[_KINDS].sum()
    shape = n, m = model._fit.rows.size, model._fit.cols.size
    facts: dict[str, Any] = {
        "shape": shape,
        "counts": counts.to_dict(),
        "columns": columns.reset_index(names="name").to_dict("records"),
    }
    filled = n * m <= MOST_SPARSE_CELLS or counts["missing"] <= (1 - LEAST_KNOWN) * n * m
    if not (isinstance(model, BayesianMixin) and m <= MOST_COLUMNS and filled):
        return "fit.html", facts | {
            "cells": picture(partial(plot.cells, model), 8, 4.5),
            "losses": picture(partial(plot.convergence, model), 6, 2.8),
        }
    table = Imputations(model)
    known = table.others if table.covariates is None else table.covariates
    groups = default_classes(known) if by is None else Samples.of(table).groups(by)
    threshold = 10.0 ** -max(3, len(str(n * m)))  # so that chance alone lists under one cell
    return "table.html", facts | {
        "analytes": _analytes(table, level),
        "groups": None if groups is None else _groups(table, groups, level),
        "check": _self_check(table, level) if self_check else None,
        "structure": _structure(table, groups, level, standardize),
        "suspects": analysis.outliers(table, threshold=threshold).to_dict("records"),
        "threshold": threshold,
        "covariates": [] if table.covariates is None else table.covariates.columns.tolist(),
        "draws": len(table.draws),
    }

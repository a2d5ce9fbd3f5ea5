"""What the page says about a completion model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ivmf import analysis, plot
from ivmf._typing import Floats
from ivmf.analysis.imputations import Imputations
from ivmf.analysis.regression.subjects import ROW_LABELS
from ivmf.analysis.samples import Samples
from ivmf.analysis.validation import NO_BETTER
from ivmf.completion.estimators.base import CompletionModel
from ivmf.completion.estimators.bayesian import BayesianMixin
from ivmf.plot.canvas import default_classes
from ivmf.plot.findings import MOST_RAYS
from ivmf.plot.histogram import Histogram
from ivmf.report import findings
from ivmf.report.figures import listing, picture, thumbnail

# A matrix is analysed as a table if it has at most this many columns, and is small or well filled.
MOST_COLUMNS, MOST_SPARSE_CELLS, LEAST_KNOWN = 1000, 250_000, 0.25
MOST_PICTURED, MOST_PAIRS = 120, 8
KINDS = ["measured", "ranged", "bounded", "missing"]


def _limits(ends: Floats) -> list[float]:
    """Return no limit, the one, or the lowest and the highest."""
    return np.unique([ends.min(), ends.max()]).tolist() if len(ends) else []


def _analytes(table: Imputations, summary: pd.DataFrame) -> list[dict[Any, Any]]:
    lines = summary.reset_index(names="name").to_dict("records")
    pictured = np.argsort(table.measured.sum(axis=0), kind="stable")[:MOST_PICTURED]
    for col, line in enumerate(lines):
        is_pictured = table.seen[col] and col in pictured
        line |= {
            "log": table.log[col],
            "hidden": line["bounded"] + line["missing"],
            "seen": table.seen[col],
            "floors": _limits(table.hi[table.below[:, col], col]),
            "ceilings": _limits(table.lo[table.above[:, col], col]),
            "picture": thumbnail(Histogram.of(table, col), table.log[col]) if is_pictured else None,
        }
    return lines


def _groups(
    table: Imputations, groups: "pd.Series[Any]", subject: Any, level: float
) -> dict[Any, list[dict[Any, Any]]] | None:
    """Return each group's statistics, unless the draws would pull the groups together."""
    if not (table.informed_by(groups) or table.measured.all()):
        return None
    found = analysis.summary(table, groups.set_axis(table.rows), subject=subject, level=level)
    return {name: part.to_dict("records") for name, part in found.groupby(level=0, observed=True)}


def _findings(
    model: CompletionModel, X: Any, by: Any, subject: Any, level: float
) -> "tuple[pd.Series[Any] | None, Any, dict[str, Any]]":
    """Return the groups, the subject as `summary` takes it, and the facts of the regression."""
    samples = Samples.of(model)
    if isinstance(X, pd.DataFrame) and len(X) == len(samples.rows):
        samples = replace(samples, rows=X.index)  # A model does not keep the labels' name.
    roles = model.columns_["role"]
    others = samples.others.drop(columns=[subject], errors="ignore")
    others = others.mask(others.isin([""]))
    time = findings.default_time(
        others.drop(columns=[by] if np.isscalar(by) else [], errors="ignore")
    )
    known = others.loc[
        :, others.columns.isin(roles.index[roles == "covariate"]) & (others.columns != time)
    ]
    groups = default_classes(known) if by is None else samples.groups(by)
    facts: dict[str, Any] = {"found": None, "untestable": None}
    if groups is not None or time is not None:
        try:
            found = findings.of_groups_and_time(samples, groups, time, subject, level)
        except ValueError as error:  # The rest of the page stands without the tests.
            if subject not in ("auto", None):
                raise
            facts["untestable"] = str(error)
        else:
            facts["found"] = findings.describe(found)
            subject = subject if found.subject is None else found.subject
    is_of_rows = subject is not None and subject == samples.rows.name
    return groups, ROW_LABELS if is_of_rows else subject, facts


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
        "picture": listing(partial(plot.self_check, checked), len(checked)),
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


def _blanks(model: CompletionModel) -> dict[str, Any] | None:
    """Return what missing cells were taken to mean, and any detection curve with its picture."""
    if not isinstance(model, BayesianMixin) or not model.columns_["missing"].any():
        return None
    curve, is_held = model.detection_curve_, model._fit.training is not None
    return {
        "reason": model.reasons_.get("blanks", "missing at random"),
        "curve": curve,
        "picture": picture(partial(plot.detection, model), 8, 4) if curve and is_held else None,
    }


def describe(
    model: CompletionModel,
    X: Any,
    by: Any,
    subject: Any,
    level: float,
    standardize: bool,
    self_check: bool,
    stage: Callable[[str], None],
) -> tuple[str, dict[str, Any]]:
    """Return the name of a template, and what it needs. `stage` is told of the progress."""
    columns = model.columns_
    counts = columns[KINDS].sum()
    shape = n, m = model._fit.rows.size, model._fit.cols.size
    facts: dict[str, Any] = {
        "shape": shape,
        "blanks": _blanks(model),
        "counts": counts.to_dict(),
        "columns": columns.reset_index(names="name").to_dict("records"),
    }
    filled = n * m <= MOST_SPARSE_CELLS or counts["missing"] <= (1 - LEAST_KNOWN) * n * m
    is_analysed = isinstance(model, BayesianMixin) and m <= MOST_COLUMNS and filled
    groups, facts["found"], facts["untestable"] = None, None, None
    if is_analysed or (model._fit.training and (len(columns) > m or by is not None)):
        stage("tests of groups and trends")
        groups, subject, tests = _findings(model, X, by, subject, level)
        facts |= tests
    if not is_analysed:
        return "fit.html", facts | {
            "cells": picture(partial(plot.cells, model), 8, 4.5),
            "losses": picture(partial(plot.convergence, model), 6, 2.8),
        }
    stage("each column's statistics")
    table = Imputations.of(model)
    summary = analysis.summary(table, subject=subject, level=level)
    facts |= {"analytes": _analytes(table, summary), "groups": None, "check": None}
    if groups is not None and facts["found"]:
        facts["groups"] = _groups(table, groups, subject, level)
    if self_check:
        stage("the self-check, which fits the model three more times")
        facts["check"] = _self_check(table, level)
    stage("correlations and principal components")
    facts["structure"] = _structure(table, groups, level, standardize)
    stage("suspect values")
    threshold = 10.0 ** -max(3, len(str(n * m)))  # so that chance alone lists under one cell
    return "table.html", facts | {
        "subject": summary.attrs["subject"],
        "suspects": analysis.outliers(table, threshold=threshold).to_dict("records"),
        "threshold": threshold,
        "covariates": [] if table.covariates is None else table.covariates.columns.tolist(),
        "draws": len(table.draws),
    }

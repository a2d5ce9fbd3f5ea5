"""What the page says about a regression: each term's discoveries, its table and its pictures."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ivmf import plot
from ivmf._inputs.roles import MOST_CLASSES, named_for, words_of
from ivmf._typing import Floats
from ivmf.analysis.regression import FALSE_DISCOVERIES, Analysis, analyse
from ivmf.analysis.regression.design import Design, Term
from ivmf.analysis.regression.variables import read_dates
from ivmf.analysis.samples import Samples
from ivmf.report.figures import listing, picture
from ivmf.report.panels import panel

# A table of more columns gets a volcano plot, and lists only so many of them, the clearest first.
MOST_LISTED = 60
# Pictures are most of the page's time, so there are at most this many panels and volcano plots.
MOST_PANELS, MOST_VOLCANOES = 8, 3
MOST_COEFFICIENTS = MOST_CLASSES
_TIMES = {"year", "yr", "month", "week", "day", "hour", "time"}


def default_time(others: pd.DataFrame) -> Any:
    """Return the label of the column that best dates the rows, or None."""

    def is_time(column: "pd.Series[Any]") -> bool:
        name = str(column.name)
        if column.dtype.kind in "iuf" and named_for(name) and _TIMES.intersection(words_of(name)):
            return True
        try:
            return read_dates(column) is not None
        except ValueError:  # The dates are ambiguous.
            return False

    times = [
        c for _, c in others.items() if c.count() > len(c) / 2 and c.nunique() > 2 and is_time(c)
    ]
    return max(times, key=lambda column: column.nunique()).name if times else None


def of_groups_and_time(
    samples: Samples, groups: "pd.Series[Any] | None", time: Any, subject: Any, level: float
) -> Analysis:
    """Regress on the groups and on the time, or on the groups alone if the time is in their way."""
    terms = [] if time is None else [f"`{time}`"]
    if groups is not None:
        if terms and groups[samples.column(time).notna()].nunique() < groups.nunique():
            terms = []
        name, classes = "group" if groups.name is None else groups.name, pd.Categorical(groups)
        if len(classes.categories) == 2:  # The first is compared with the second, as by `compare`.
            classes = classes.reorder_categories(classes.categories[::-1])
        others = samples.others.drop(columns=[name], errors="ignore")
        others = pd.concat([others, pd.Series(classes, name=name)], axis=1)
        samples, terms = replace(samples.without([name]), others=others), [f"C(`{name}`)", *terms]
    design = Design.of(samples, " + ".join(terms))
    if len(terms) > 1 and (design.collinear or len(design.basis) < 2 * design.basis.shape[1]):
        design = Design.of(samples, terms[0])
    return analyse(samples, design, subject=subject, level=level)


def describe(found: Analysis) -> dict[str, Any]:
    """Return what findings.html needs."""
    terms, subjects = found.design.terms, found.fit.subjects
    tables = found.by_term()
    panels = max(MOST_PANELS // max(sum(len(term.variables) == 1 for term in terms), 1), 4)
    described = [_term(found, tables, term, panels) for term in terms]
    limited = found.changing_limits.sum(axis=1) > 0
    return found.facts | {
        "terms": described,
        "rate": FALSE_DISCOVERIES,
        "rows": int(found.design.rows.sum()),
        "left_out": int(np.sum(~found.design.rows)),
        "subjects": subjects.count if subjects else None,
        "normalized": found.normalized,
        "borrowed": found.columns[found.borrowed].tolist(),
        "changing_limits": found.columns[limited].tolist(),
        "resting_on": list(found.resting_on),
    }


def _term(
    found: Analysis, tables: dict[str, pd.DataFrame], term: Term, panels: int
) -> dict[str, Any]:
    kind, levels = _kind(found, term)
    own = tables[term.name if len(term.coefficients) > 1 else term.coefficients[0]]
    parts = [tables[name] for name in term.coefficients[:MOST_COEFFICIENTS]]
    order = np.argsort(own["p_value"].to_numpy(), kind="stable")[: own["p_value"].count()]
    is_wide, count = len(own) > MOST_LISTED, int(np.sum(own["q_value"] < FALSE_DISCOVERIES))
    listed = order[:MOST_LISTED] if is_wide else np.arange(len(own))
    rises = ((own["estimate"] > 0) | (own["upper"] == np.inf)).to_numpy()[order[:count]]

    curves = dict(zip(listed, _curves(found, term, listed), strict=True))
    lines = dict(
        zip(listed, own.iloc[listed].reset_index(names="name").to_dict("records"), strict=True)
    )
    for col, line in lines.items():
        line["parts"] = []
        if kind == "groups" and not np.isnan(line["p_value"]):
            known = ~found.fit.outcomes.missing[col]
            classes = found.design.variables[term.variables[0]][known]
            line["highest"] = classes.iloc[curves[col][known].argmax()]
    for part in parts:
        for line, effect in zip(lines.values(), part.iloc[listed].to_dict("records"), strict=True):
            line["parts"].append(effect)

    def with_effects(cols: Any) -> list[dict[Any, Any]]:
        return [lines.get(col, {"name": found.columns[col]}) for col in cols]

    steps = _steps(found, term) if kind == "trend" else {"brief_step": (None, 1)}
    labels = [f"per {steps['per']}"] if kind == "trend" else _labels(term, levels)
    rest = [name for name in found.design.variables if name not in term.variables]
    pictured = order[: min(max(count, 4), panels)] if len(term.variables) == 1 else ()
    return {
        "kind": kind,
        "title": term.name if kind == "other" else term.variables[0],
        "levels": levels,
        **steps,
        "coefficients": term.coefficients[:MOST_COEFFICIENTS],
        "adjusted": rest,
        "is_collinear": term.name in found.design.collinear,
        "tested": len(order),
        "untested": own.index[own["p_value"].isna()].tolist(),
        "discoveries": with_effects(order[:count]),
        "up": with_effects(order[:count][rises]),
        "down": with_effects(order[:count][~rises]),
        "lines": list(lines.values()),
        "is_wide": is_wide,
        "overviews": _overviews(parts, labels, is_wide) if len(order) else [],
        "panels": [(lines[col], panel(found, term, col, curves[col])) for col in pictured],
    }


def _kind(found: Analysis, term: Term) -> tuple[str, list[Any]]:
    """Return "pair", "groups", "trend" or "other", and the term's classes."""
    if len(term.variables) == 1:
        variable = found.design.variables[term.variables[0]]
        if isinstance(variable.dtype, pd.CategoricalDtype):
            levels = variable.cat.categories.tolist()
            if np.array_equal(term.matrix, np.eye(len(levels))[variable.cat.codes, 1:]):
                return "pair" if len(levels) == 2 else "groups", levels
        elif np.array_equal(term.matrix, variable.to_numpy()[:, None]):
            return "trend", []
    return "other", []


def _steps(found: Analysis, term: Term) -> dict[str, Any]:
    """Return a trend's step in words, and the step and its length for the brief.

    A year's change would overstate a trend that was seen for only a few months.
    """
    (name,) = term.variables
    if read_dates(found.samples.column(name)) is not None:
        brief = ("year", 1) if np.ptp(term.matrix) > 2 else ("month", 1 / 12)
        return {"per": "year", "brief_step": brief}
    words = [word for word in words_of(name) if word in _TIMES - {"time", "yr"}]
    per = words[0] if words and named_for(str(name)) else f"unit of {name}"
    return {"per": per, "brief_step": (per, 1)}


def _labels(term: Term, levels: list[Any]) -> list[str]:
    """Return what each coefficient compares, for an axis."""
    if levels:
        return [
            f"{plot.canvas.shorten(each)} against {plot.canvas.shorten(levels[0])}"
            for each in levels[1:]
        ]
    return [f"for a step of 1 in {plot.canvas.shorten(each)}" for each in term.coefficients]


def _curves(found: Analysis, term: Term, cols: Any) -> Floats:
    """Return these columns' fitted values, with all other terms held at a typical value."""
    fitted, terms = found.fit.fitted[cols], found.design.terms
    matrix = np.hstack([term.matrix, *(each.matrix for each in terms if each is not term)])
    matrix = (matrix - matrix.mean(axis=0)) / np.maximum(np.ptp(matrix, axis=0), 1e-300)
    size = len(term.coefficients)
    own = (fitted @ np.linalg.pinv(matrix, 1e-9).T)[:, :size] @ matrix[:, :size].T
    measured = found.fit.outcomes.two_sided[cols]  # A fully censored group's level is arbitrary.
    rest = np.sum((fitted - own) * measured, axis=1) / np.maximum(measured.sum(axis=1), 1)
    curves: Floats = own + rest[:, None]
    return curves


def _overviews(parts: list[pd.DataFrame], labels: list[str], is_wide: bool) -> list[str]:
    """Return pictures of all columns' effects: volcano plots, or one coefficient's intervals."""

    def draw(kind: Any, part: pd.DataFrame, label: str, ax: Any) -> None:
        measure = "Ratio" if kind is plot.comparison or part["ratio"].count() else "Difference"
        kind(part, ax=ax).set_xlabel(f"{measure}, {label}", parse_math=False)

    if is_wide:
        size = (7, 4.6) if len(parts) == 1 else (4.8, 3.6)
        shown = list(zip(parts, labels, strict=False))[:MOST_VOLCANOES]
        return [picture(partial(draw, plot.volcano, *each), *size) for each in shown]
    ratios = parts[0]["ratio"].count() if len(parts) == 1 else 0
    return list(
        filter(None, [listing(partial(draw, plot.comparison, parts[0], labels[0]), ratios)])
    )

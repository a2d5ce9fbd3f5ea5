"""Differences between groups of rows: a regression on one factor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ivmf._inputs.labels import first_few
from ivmf._typing import Floats, Integers
from ivmf.analysis.imputations import Imputations
from ivmf.analysis.pooling import About, check_interval, pooled
from ivmf.analysis.regression import Analysis, analyse, q_values
from ivmf.analysis.regression.design import Design
from ivmf.analysis.samples import Samples
from ivmf.analysis.statistics import seen_in, warn_if_unknown

_ENDS = "", "_lower", "_upper"


def compare(
    model: Any,
    by: Any,
    *,
    groups: Sequence[Any] | None = None,
    subject: Any = "auto",
    level: float = 0.9,
    about: About = "population",
) -> pd.DataFrame:
    """Compare each column's mean in two or more groups of rows, as `regress` does with one factor.

    Parameters
    ----------
    model : fitted completion model or DataFrame
    by : label or array_like
        A column of classes, which may be a measurement such as a 0/1 column, or a group for each
        row. Rows with no group are left out.
    groups : sequence of labels, optional
        The groups to compare, by default all in sorted order. Other rows are left out.
    subject, level
        As for `regress`.
    about : {"population", "samples"}, default="population"
        With "samples", the difference is that between two groups of these very rows, in which only
        the hidden cells are in doubt. It comes from the draws of a Bayesian model.

    Returns
    -------
    DataFrame
        By column: its `scale`; the `difference` on that scale, first group less second; for a log
        scale, the `ratio` of geometric means; the ``_lower`` and ``_upper`` of both; the `p_value`;
        and the `q_value`, which allows for the number of columns. Three or more groups get only the
        test that all are alike: name two of them to get a difference. ``attrs["groups"]`` has the
        groups, and ``attrs["subject"]`` and ``attrs["robust"]`` are as in `regress`.

    Examples
    --------
    >>> import ivmf
    >>> table, _ = ivmf.datasets.make_laboratory(random_state=0)
    >>> result = compare(table, "site", groups=("downstream", "upstream"))
    >>> bool(result.loc["Cd", "ratio_lower"] > 1)
    True
    """
    check_interval(level, about)
    samples = Samples.of(model)
    classes = samples.groups(by)
    present = pd.factorize(classes, sort=True)[1].tolist()
    labels = present if groups is None else list(groups)
    if len(set(labels)) < max(len(labels), 2) or not set(labels) <= set(present):
        raise ValueError(
            f"a comparison needs two of the groups or more, which are {first_few(present, 8)}"
        )
    codes = pd.Index(labels, dtype=object, tupleize_cols=False).get_indexer(
        pd.Index(classes, dtype=object)
    )
    if about == "samples":
        frame = _of_samples(Imputations.of(model), classes, codes, level)
        frame.attrs = {"subject": None, "robust": []}
    else:
        found = analyse(
            samples, Design.of_groups(classes.name, codes), subject=subject, level=level
        )
        frame = _of_population(found.warn())
        frame.attrs = {"subject": found.subject, "robust": found.robust}
    frame.attrs["groups"] = tuple(labels)
    return frame


def _frame(
    columns: "pd.Index[Any]", log: Any, ends: Sequence[Floats], p_value: Floats
) -> pd.DataFrame:
    found: dict[str, Any] = {"scale": np.where(log, "log", "linear")}
    found |= {f"difference{end}": x for end, x in zip(_ENDS, ends, strict=True)}
    with np.errstate(over="ignore"):
        found |= {
            f"ratio{end}": np.exp(np.where(log, found[f"difference{end}"], np.nan)) for end in _ENDS
        }
    return pd.DataFrame(
        found | {"p_value": p_value, "q_value": q_values(p_value[:, None])[:, 0]}, columns
    )


def _of_population(found: Analysis) -> pd.DataFrame:
    effects = found.effects[:, 0]
    return _frame(
        found.columns, found.log, (effects.estimate, effects.lower, effects.upper), effects.p_value
    )


def _of_samples(
    table: Imputations, classes: "pd.Series[Any]", codes: Integers, level: float
) -> pd.DataFrame:
    if codes.max() > 1:
        raise ValueError("about='samples' compares two groups: name them in groups=")
    warn_if_unknown(table, classes)
    first, second = np.flatnonzero(codes == 0), np.flatnonzero(codes == 1)
    differences = table.scaled[:, first].mean(axis=1) - table.scaled[:, second].mean(axis=1)
    differences[:, ~(seen_in(table, first) & seen_in(table, second))] = np.nan
    found = pooled(differences, np.zeros_like(differences), np.inf, level, "samples")
    return _frame(
        table.columns, table.log, (found.estimate, found.lower, found.upper), found.p_value
    )

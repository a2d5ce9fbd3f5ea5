"""One self-contained page about a fit: what was read, what was found, and how far to trust it."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from sklearn.utils.validation import check_is_fitted

from ivmf import __version__
from ivmf._runtime.atomic import atomic_write
from ivmf._runtime.iteration import tell
from ivmf.analysis.pooling import check_interval
from ivmf.analysis.regression import Analysis
from ivmf.completion.estimators.base import CompletionModel
from ivmf.io.report import Report
from ivmf.report import completion, decomposition, figures, findings, wording

__all__ = ["write_report"]


def write_report(
    model: Any,
    path: str | os.PathLike[str],
    *,
    X: Any = None,
    by: Any = None,
    subject: Any = "auto",
    title: str = "A table",
    read: Report | None = None,
    warnings: Iterable[str] = (),
    level: float = 0.9,
    standardize: bool = True,
    self_check: bool = True,
    verbose: bool = False,
) -> None:
    """Write a report as one HTML file, atomically. It has no script, and loads nothing.

    Parameters
    ----------
    model : fitted estimator
        A table's `BayesianImputer` or `BayesianMF` gets all of `ivmf.analysis`. Other completion
        models, and tables of over 1,000 columns, get the tests and an account of the fit.
    path : path
    X : IntervalArray, array or DataFrame, optional
        For `ISVD`, `IntervalPCA` and `IntervalNMF`, the table that was fitted.
    by : label, optional
        The column that sorts the rows into groups. By default the first that has a few classes.
        If a column dates the rows, there is a trend too, and each is adjusted for the other.
    subject : "auto", label or None, default="auto"
        What was sampled repeatedly, as for `ivmf.analysis.regress`.
    title : str, optional
    read : Report, optional
        What `read_table` passed to its `report`.
    warnings : iterable of str, optional
        To show on the page.
    level : float, default=0.9
        Of all the intervals.
    standardize : bool, default=True
        As for `ivmf.analysis.pca`.
    self_check : bool, default=True
        Run `ivmf.analysis.validate`, which takes three more fits.
    verbose : bool, default=False
        Name each stage on standard error as it starts.

    Examples
    --------
    >>> import tempfile, ivmf
    >>> model = ivmf.BayesianMF(ceiling=5, random_state=0).fit([[1, 2], [2, 4], [3, 5]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ivmf.write_report(model, f"{folder}/report.html", title="Three samples")
    """
    check_is_fitted(model)
    check_interval(level)

    def stage(name: str) -> None:
        if verbose:
            tell(f"report: {name}")

    with figures.style():
        if isinstance(model, CompletionModel):
            template, facts = completion.describe(
                model, X, by, subject, level, standardize, self_check, stage
            )
        elif X is None:
            raise ValueError(f"a report on {type(model).__name__} needs its table: pass X=")
        else:
            template, facts = "decomposition.html", decomposition.describe(model, X, by)
    stage("the page")
    given = {"title": title, "read": read, "warnings": list(warnings), "model": model}
    _write(path, template, facts | given, model.units_, level)


def write_regression_report(
    found: Analysis,
    formula: str,
    path: str | os.PathLike[str],
    *,
    title: str,
    read: Report,
    warnings: Iterable[str],
) -> None:
    """Write the page of ``ivmf regress``."""
    with figures.style():
        facts: dict[str, Any] = {
            "found": findings.describe(found),
            "formula": formula,
            "model": None,
        }
    facts |= {
        "logs": found.columns[found.log].tolist(),
        "linear": found.columns[~found.log].tolist(),
        "shape": read.shape,
        "counts": {kind: getattr(read, kind) for kind in completion.KINDS},
    }
    given = {"title": title, "read": read, "warnings": list(warnings)}
    _write(path, "regression.html", facts | given, read.units, found.level)


def _write(
    path: str | os.PathLike[str],
    template: str,
    facts: dict[str, Any],
    units: Mapping[Any, str],
    level: float,
) -> None:
    pages = wording.TEMPLATES.overlay()
    pages.filters = pages.filters | {"with_unit": partial(wording.with_unit, units)}
    page = pages.get_template(template).render(facts, version=__version__, sure=f"{100 * level:g}%")
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))

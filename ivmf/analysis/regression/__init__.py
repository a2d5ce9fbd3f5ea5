"""Censored regression of every column on one design.

samples.py reads the table, design.py the formula, and subjects.py finds what was sampled
repeatedly. `analyse` then runs the stages, each of which has a file, round likelihood.py's fit.
"""

from dataclasses import dataclass
from itertools import compress
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from ivmf._inputs.labels import first_few
from ivmf._runtime.threads import blas_threads
from ivmf._runtime.warn import warn
from ivmf._typing import Floats, Mask
from ivmf.analysis.pooling import check_interval
from ivmf.analysis.regression.borrowing import borrow
from ivmf.analysis.regression.design import Design
from ivmf.analysis.regression.detection import Detection
from ivmf.analysis.regression.leverage import confirm_without_one
from ivmf.analysis.regression.likelihood import Effects, Outcomes, Regression
from ivmf.analysis.regression.limits import confirm
from ivmf.analysis.regression.moderation import with_shared_variance
from ivmf.analysis.regression.normalisation import normalised
from ivmf.analysis.regression.sandwich import make_robust
from ivmf.analysis.regression.subjects import find_subjects
from ivmf.analysis.samples import Samples

FALSE_DISCOVERIES = 0.05  # The q-value under which a report or a plot shows a discovery.


@dataclass(frozen=True)
class Analysis:
    """What was found in each column, and how."""

    samples: Samples  # The whole table.
    columns: "pd.Index[Any]"  # Those of its measurements that are outcomes.
    log: Mask
    design: Design
    fit: Regression
    effects: Effects  # for all the design's hypotheses
    level: float
    normalized: bool
    borrowed: Mask  # by column
    changing_limits: Mask  # by column and hypothesis
    robust: list[str]  # The terms whose tests allow for errors that contradict the model.
    resting_on: dict[str, Any]  # The effects that one sample carries, each with its row's label.

    def warn(self) -> Self:
        """Warn of results that the design leaves NaN, or to one sample."""
        hypotheses = self.design.hypotheses
        if lost := self.design.collinear:
            warn(f"{_collinear(lost)}, so its results are NaN")
        if (hidden := self.changing_limits & np.isnan(self.effects.p_value)).any():
            names = self.columns[hidden.sum(axis=1) > 0].tolist()
            warn(
                f"the limits of {first_few(names, 20)} change with "
                f"{hypotheses[hidden.any(axis=0).argmax()].term}, and too few values lie beyond "
                "the highest limit to tell a real effect from that change, so the results are NaN"
            )
        if self.resting_on:
            name, row = next(iter(self.resting_on.items()))
            unit = f"the subject of row {row!r}" if self.subject else f"row {row!r}"
            warn(f"the effect of {name} rests on {unit}, so a finding must also hold without it")
        return self

    @property
    def subject(self) -> Any:
        """The name of the subject, or None."""
        return self.fit.subjects.name if self.fit.subjects else None

    @property
    def facts(self) -> dict[str, Any]:
        """What was chosen by default."""
        outcomes = self.fit.outcomes
        return {
            "subject": self.subject,
            "robust": self.robust,
            "blanks": "faint" if outcomes.blank.any() else "random",
            "prior_df": float(outcomes.prior_df.max()),
        }

    def table(self) -> pd.DataFrame:
        """Return what `regress` does."""
        effects, outcomes = self.effects, self.fit.outcomes
        known = np.sum(~outcomes.missing, axis=1, keepdims=True)
        censored = known - outcomes.two_sided.sum(axis=1, keepdims=True)
        log = self.log[:, None]
        names = "estimate", "std_error", "lower", "upper"
        columns: dict[str, Any] = {"scale": np.where(log, "log", "linear")}
        columns |= {name: getattr(effects, name) for name in names}
        ratios = {
            "ratio": effects.estimate,
            "ratio_lower": effects.lower,
            "ratio_upper": effects.upper,
        }
        with np.errstate(over="ignore", invalid="ignore"):
            columns |= {name: np.exp(np.where(log, x, np.nan)) for name, x in ratios.items()}
            columns |= {"p_value": effects.p_value, "q_value": q_values(effects.p_value)}
            columns |= {"n": known, "bounded": censored / known}
        shape, terms = effects.p_value.shape, [each.name for each in self.design.hypotheses]
        codes, labels = (
            self.columns.to_flat_index().infer_objects().factorize(use_na_sentinel=False)
        )
        levels: Any = [terms, labels]
        places: Any = [np.repeat(range(len(terms)), shape[0]), np.tile(codes, len(terms))]
        index = pd.MultiIndex(levels, places, names=["term", "column"])
        table = pd.DataFrame(
            {k: np.broadcast_to(x, shape).T.ravel() for k, x in columns.items()}, index
        )
        table.attrs.update(self.facts)
        return table

    def by_term(self) -> dict[str, pd.DataFrame]:
        """Return each term's part of the `table`, by column."""
        parts = self.table().groupby(level="term", sort=False)
        return {str(term): part.droplevel("term") for term, part in parts}


def q_values(p_values: Floats) -> Floats:
    """Adjust each column of p-values by Benjamini and Hochberg's method, leaving out NaN."""
    order = np.argsort(p_values, axis=0)  # with NaN last
    ranks = np.arange(1, len(order) + 1)[:, None]
    scaled = np.take_along_axis(p_values, order, 0) * np.sum(~np.isnan(p_values), axis=0) / ranks
    adjusted = np.empty_like(p_values)
    np.put_along_axis(adjusted, order, np.fmin.accumulate(scaled[::-1])[::-1], 0)
    return adjusted


def analyse(
    samples: Samples,
    design: Design,
    *,
    subject: Any = "auto",
    level: float = 0.9,
    log: Any = "auto",
    blanks: str = "auto",
    normalize: bool = False,
) -> Analysis:
    """Regress every measurement that is no part of the design."""
    check_interval(level)
    if blanks not in ("auto", "random"):
        raise ValueError(f"blanks must be 'auto' or 'random', not {blanks!r}")
    testable = _testable(design)
    subjects = find_subjects(samples, design, subject)
    explained = samples.without([*design.variables, *([subjects.name] if subjects else [])])
    with blas_threads(1):
        lo, hi, logs = explained.on_scales(log)
        outcomes = Outcomes.of(lo.compress(design.rows, axis=1), hi.compress(design.rows, axis=1))
        alike = logs == (logs.mean() > 0.5)
        if normalize:
            outcomes = normalised(outcomes, alike, design.basis)
        outcomes = with_shared_variance(outcomes, alike, design.basis, subjects)
        units = samples.units.values()
        detection = Detection.of(outcomes, alike, design.basis, units) if blanks == "auto" else None
        if detection:
            outcomes = detection.censor(outcomes, detection.shifts)
        fit = Regression(
            outcomes, design.basis, subjects, list(compress(design.hypotheses, testable))
        )
        found = fit.effects(level)
        borrowed = borrow(fit, found, level)
        changing = confirm(fit, found, level)
        resting_on = confirm_without_one(fit, found, level)
        if detection:
            detection.confirm(fit, design.variables, found)
        robust = compress(fit.hypotheses, make_robust(samples, design, fit, found, level))
    effects = Effects.unknown(len(logs), len(testable))
    changing_limits = np.zeros(effects.df.shape, bool)
    effects[:, testable], changing_limits[:, testable] = found, changing
    return Analysis(
        samples,
        explained.columns,
        logs,
        design,
        fit,
        effects,
        level,
        normalize,
        borrowed,
        changing_limits,
        list(dict.fromkeys(each.term for each in robust)),
        {name: samples.rows[design.rows].tolist()[row] for name, row in resting_on.items()},
    )


def _collinear(terms: list[str]) -> str:
    return f"the terms are collinear: the effect of {first_few(terms)} cannot be told from the rest"


def _testable(design: Design) -> Mask:
    """Say which hypotheses the design can test, and refuse it if there are none."""
    n, rank = design.basis.shape
    if n <= rank:
        raise ValueError(
            f"the design has as many coefficients as there are rows to use ({n}), which leaves "
            "nothing to measure chance by: use fewer terms, or more samples"
        )
    testable = np.array([len(each.contrasts) > 0 for each in design.hypotheses])
    if not testable.any():
        raise ValueError(f"{_collinear(design.collinear)}. Leave one of them out")
    return testable


def regress(
    data: Any,
    formula: str,
    *,
    subject: Any = "auto",
    level: float = 0.9,
    log: Any = "auto",
    blanks: Literal["auto", "random"] = "auto",
    normalize: bool = False,
) -> pd.DataFrame:
    """Estimate and test the terms of a linear model in every column, from its censored likelihood.

    Nothing is imputed or sampled. Without censoring, the results are those of least squares, of a
    linear mixed model where there is a subject, and of limma's moderated t where columns are many.

    Parameters
    ----------
    data : DataFrame or fitted completion model
        A table as `ivmf.read_table` gives it, or a model, whose cells, limits and scales are used.
        Every measurement that the formula does not name is an outcome.
    formula : str
        A right-hand side in formulaic's language, such as ``"site + year"``, ``"treatment * time"``
        or ``"bs(depth, df=4)"``. A date counts in years. Rows that lack a variable are left out.
        A formula is evaluated as Python, so take none from a source that you do not trust.
    subject : "auto", label or None, default="auto"
        What was sampled repeatedly, such as a well or a patient. It gets a random intercept. By
        default that is repeated row labels, or a column of ids outside the formula: one whose
        classes are nested in a variable, pair the rows, or are named like ``patient_id``.
    level : float, default=0.9
        Of the confidence intervals.
    log : "auto", bool or list of column labels, default="auto"
        The columns to analyse by their natural logarithms: by default those that a completion model
        would choose.
    blanks : {"auto", "random"}, default="auto"
        In a table of many columns whose faint ones have more missing values, "auto" takes those as
        too faint to detect. "random" leaves them out.
    normalize : bool, default=False
        First remove each sample's overall intensity. Most columns must be unaffected by the terms,
        and must be logarithms or be analysed as such.

    Returns
    -------
    DataFrame
        By term and column: the column's `scale`; the `estimate` on that scale, with its `std_error`
        and the `lower` and `upper` ends of its interval; for a log scale, the same as a `ratio`,
        `ratio_lower` and `ratio_upper`; the `p_value`; the `q_value`, which is Benjamini and
        Hochberg's within the term; the number `n` of cells used, and the share of them that is
        `bounded`, or censored. A term with several coefficients also has rows under its own name,
        with only their joint test. Where a whole group is censored, one end of the interval is
        infinite. Where the data cannot tell, the results are NaN.

        ``attrs["subject"]`` is the subject or None. ``attrs["robust"]`` lists the terms whose
        residuals are less even or less independent than the model's, and which so got robust tests.
        ``attrs["blanks"]`` is "faint" or "random", and ``attrs["prior_df"]`` is how many degrees of
        freedom the columns lent to each variance.

    Examples
    --------
    >>> import ivmf
    >>> table, _ = ivmf.datasets.make_laboratory(random_state=0)
    >>> effects = regress(table, "site + pH")
    >>> effects.loc[("site[T.upstream]", "Cd"), "scale"]
    'log'
    >>> bool(effects.loc[("site[T.upstream]", "Cd"), "ratio_upper"] < 1)
    True
    """
    samples = Samples.of(data)
    design = Design.of(samples, formula)
    found = analyse(
        samples, design, subject=subject, level=level, log=log, blanks=blanks, normalize=normalize
    )
    return found.warn().table()

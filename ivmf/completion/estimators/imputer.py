"""Bayesian imputation of dense tables."""

import os
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from ivmf._runtime.advice import worded
from ivmf.completion.choices.sampling import POOLED_RUN_LENGTHS, decide_imputer
from ivmf.completion.data import Reading, read
from ivmf.completion.estimators.base import CompletionModel, Solution
from ivmf.completion.estimators.bayesian import BayesianMixin
from ivmf.completion.mixture_model import sample_imputer


@dataclass(eq=False, repr=False)
class BayesianImputer(BayesianMixin, CompletionModel):
    """Estimates, credible intervals and multiple imputations for censored and missing cells.

    Rows are drawn from a mixture of multivariate t distributions, shifted by their covariates.
    Where rows are few for the number of columns, that gives way to the factor model of
    `BayesianMF`. There is nothing to tune. `predict` and its kin give a cell's distribution given
    the other cells of its row.

    Parameters
    ----------
    floor, ceiling : float, array_like or mapping, optional
        A cell that reaches a limit is censored there. Give one limit, one for each column (in
        order, or by label) or one for each cell, with NaN for none.
    log : "auto", bool or list of column labels, default="auto"
        The columns to model by their logarithms: by default those that logs explain better, and
        then a column with two ends takes logits. Limits and results stay in the original units.
    support : "auto", (lo, hi), mapping by column or None, default="auto"
        The values that are possible at all, inside which every prediction lies. By default that is
        ``(0, inf)`` for a table's columns with nothing negative, and ends at 100 for percentages
        and at 1 for fractions. Measured cells are never altered.
    discrete : "auto", False or list of column labels, default="auto"
        The columns on a scale of steps, such as 0 and 1, grades or small counts. Their draws and
        intervals are values that occur, and their estimates are means. By default those of a table
        that have up to 20 values, which recur. False also reads a pile of zeros as plain values.
    blanks : {"auto", "random"}, default="auto"
        In a table whose columns share one scale, and whose fainter columns clearly have more
        missing cells, "auto" takes those as too faint to detect. It learns a detection curve, and
        `complete`, `transform`, their intervals and `sample` follow it. "random" assumes that
        being blank says nothing of a value.
    outliers : bool, default=True
        Set aside measured cells that the rest of the table makes very unlikely. With False, every
        cell informs the fit.
    covariates : "auto", list of labels or None, default="auto"
        The columns of a DataFrame that inform the fit, and are passed through unfilled. By
        default those are text or categories with few distinct values, and numbers named like a
        year, a date, a depth or a coordinate.
    measurements : list of labels, optional
        The columns of a DataFrame to fit and fill, whatever their names. By default those of
        numbers that are no covariates or ids.
    n_chains : int, default=4
        Independent runs of the sampler, whose draws are pooled.
    max_iter : int, optional
        The sweeps of each chain. By default that depends on the table's size, and grows until the
        chains agree.
    random_state : int or RandomState, optional
        One seed gives one result, at any number of threads.
    n_jobs : int, optional
        Threads; by default all that are available.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    mixture_weight_ : float
        The share of the draws that come from the mixture. The rest are the factor model's.
    r_hat_, effective_size_ : float
        The rank-normalised split R-hat, and the lesser of the bulk and tail effective sample sizes,
        that two in three of each model's predictions beat, or nine in ten without a mixture.
    r_hat_percentile_ : int
        The share of the predictions, in percent, that those two figures are for.
    max_r_hat_ : float
        The largest R-hat of any prediction.
    converged_ : bool
        Whether `r_hat_` is at most 1.1 and `effective_size_` at least 20. If not, `fit` warns.
    detection_curve_ : DetectionCurve or None
        Each row's threshold, and the slope, if blanks mean "too faint". ``reasons_["blanks"]`` says
        why they do or do not.
    wild_cells_ : DataFrame
        The `row` and `col` of each measured cell that was set aside as an outlier.
    n_draws_, n_iter_ : int
        The number of kept draws, and of sweeps in a chain.
    loss_history_ : ndarray of shape (n_iter_,)
        The residual variance after each sweep, on a standardised scale.
    columns_ : DataFrame
        By column: its role, scale and support, and how many cells of each kind it has.
    row_labels_, col_labels_ : ndarray or None
    undetermined_rows_, undetermined_cols_ : ndarray
        Those with no measured or ranged cell.

    Examples
    --------
    >>> import numpy as np, ivmf
    >>> random = np.random.default_rng(0)
    >>> truth = random.lognormal(np.outer(random.normal(size=200), [1, 2, 1, 2]), 0.3)
    >>> model = ivmf.BayesianImputer(floor=0.3, random_state=0).fit(np.maximum(truth, 0.3))
    >>> lo, hi = model.complete_interval(0.9)
    >>> bool(np.mean(((lo <= truth) & (truth <= hi))[truth < 0.3]) > 0.85)
    True
    """

    _: KW_ONLY
    floor: Any = None
    ceiling: Any = None
    log: Any = "auto"
    support: Any = "auto"
    discrete: Any = "auto"
    blanks: Literal["auto", "random"] = "auto"
    outliers: bool = True
    covariates: Any = "auto"
    measurements: Any = None
    n_chains: int = 4
    max_iter: int | None = None
    random_state: Any = None
    n_jobs: int | None = None
    verbose: bool = False

    _stored = (*BayesianMixin._stored, "mixture_weight_")

    @property
    def _reading(self) -> Reading:
        named = self.covariates
        if isinstance(named, str):
            named = None if named == "auto" else [named]
        elif pd.api.types.is_list_like(named):
            named = list(named)
        elif named in (None, False):
            named = []
        else:
            raise ValueError(f"covariates must be 'auto', None or labels, not {named!r}")
        filled = self.measurements
        if filled is not None:
            filled = list(filled) if pd.api.types.is_list_like(filled) else [filled]
        roles = {"covariates": named, "measurements": filled}
        return Reading(self.log, self.floor, self.ceiling, takes_covariates=True, **roles)

    def _write(self, path: str | os.PathLike[str], **instead: Any) -> None:
        """A limit for each cell tells of the rows, so without those it is saved with no rows."""
        model, m = copy(self), self._fit.cols.size
        for name in ("floor", "ceiling") if instead["_fit"].training is None else ():
            limit = getattr(self, name)
            if not isinstance(limit, pd.Series) and np.shape(limit) not in ((), (m,)):
                setattr(model, name, np.empty((0, m)))
        CompletionModel._write(model, path, **instead)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : Observations, IntervalArray, array_like, DataFrame or sparse matrix
            In a dense matrix NaN is missing; in a sparse one, an absent entry is.
        y : None
            Ignored.

        Examples
        --------
        >>> import ivmf
        >>> ivmf.BayesianImputer(random_state=0).fit([[1, 2], [2, 4], [3, float("nan")]])
        BayesianImputer(random_state=0)
        """
        self._check_number("n_chains", 1, integer=True)
        if self.max_iter is not None:
            self._check_number("max_iter", 1, integer=True)
        data = read(X, y, self._reading, has_row_factors=False)
        with self._fitting(data) as settings:
            problem, choices = decide_imputer(
                data,
                self._with_own(settings, data.cols),
                n_chains=self.n_chains,
                max_iter=self.max_iter,
            )
            imputation, run = sample_imputer(problem, choices, self.n_chains)
        self.mixture_weight_ = choices.mixture_weight
        longer = max(3 * len(run.losses), POOLED_RUN_LENGTHS[1])
        remedy = worded("raise ", {"max_iter": None}, f" to {longer}")
        solution = Solution(imputation, run.losses, self._report(data, run, remedy))
        # With the rank as 1, one measured cell determines a row.
        self._keep(data, problem, replace(choices, rank=1), solution)
        return self

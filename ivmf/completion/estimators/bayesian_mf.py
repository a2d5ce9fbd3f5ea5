"""Bayesian matrix factorization."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, Self

from ivmf._runtime.advice import worded
from ivmf.completion.choices.sampling import RUN_LENGTHS, decide_factor_model
from ivmf.completion.data import Reading, read
from ivmf.completion.data.evidence import Interpretation
from ivmf.completion.estimators.base import CompletionModel, Solution
from ivmf.completion.estimators.bayesian import BayesianMixin
from ivmf.completion.estimators.factorization import FactorsMixin
from ivmf.completion.factor_model import sample_factors
from ivmf.completion.posterior import LEAST_EFFECTIVE_SIZE


@dataclass(eq=False, repr=False)
class BayesianMF(BayesianMixin, FactorsMixin, CompletionModel):
    """Estimates and credible intervals for any mix of measured, censored, ranged and missing cells.

    Each cell is ``row bias + column bias + p·q + noise``, known to lie in its interval. Gibbs
    sampling draws the factors, the scales of their priors, and a noise level for each column and
    row that is shrunk toward a shared one. There is nothing to tune: components that are not needed
    are switched off, and columns may be in different units.

    Parameters
    ----------
    n_components : int, optional
        The most components: by default 10, or fewer if the matrix is smaller.
    floor, ceiling : float, array_like or mapping, optional
        A cell that reaches a limit is censored there. Give one limit, one for each column (in
        order, or by label) or one for each cell, with NaN for none.
    log : "auto", bool or list of column labels, default="auto"
        The columns to model by their logarithms: by default those that logs explain better. Limits
        and results stay in the original units.
    support : "auto", (lo, hi), mapping by column or None, default="auto"
        The values that are possible at all, inside which every prediction lies. By default that is
        ``(0, inf)`` for a table's columns with nothing negative. Measured cells are never altered.
    resolution : float, optional
        The step of a discrete scale. With 1, a rating of 4 is read as lying in [3.5, 4.5].
    pattern : bool or "auto", default="auto"
        Let the prior of each row and column depend on which cells it has. "auto" does so unless
        most cells are known, they look missing at random, or the data are a narrow table.
    max_iter : int, optional
        The number of sweeps, of which the first third is burn-in. By default 600, tripled up to
        three times until the chain has mixed, as long as cells times sweeps stay under 5e8.
    draw_memory : float, optional
        Megabytes for the kept draws: by default 256, or for a table of up to 64 columns 32 or the
        size of 64 draws. They are thinned to fit, to between 20 and 250 draws of
        ``4 * (rows + columns) * (rank + 2)`` bytes.
    random_state : int or RandomState, optional
        One seed gives one result, at any number of threads.
    n_jobs : int, optional
        Threads; by default all that are available.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    r_hat_, effective_size_ : float
        The rank-normalised split R-hat, and the lesser of the bulk and tail effective sample
        sizes, that nine in ten predictions meet or beat.
    converged_ : bool
        Whether those are at most 1.1 and at least 20. If not, `fit` warns.
    wild_cells_ : DataFrame
        The `row` and `col` of each measured cell that was set aside as an outlier.
    pattern_ : bool
        Whether the pattern was used.
    row_factors_, col_factors_ : ndarray of shape (n, rank) and (m, rank)
        Posterior means, with the draws aligned: orthogonal components, the largest first.
    row_biases_, col_biases_, col_scales_ : ndarray of shape (n,), (m,) and (m,)
        The factors' product plus the biases nearly gives `predict`. In each column, the rows'
        biases are multiplied by its entry of `col_scales_`.
    n_draws_ : int
    noise_ : ndarray of shape (m,)
        Each column's noise, as a standard deviation for a typical row; of logs, with `log`.
    loss_history_ : ndarray of shape (n_steps,)
        The mean squared residual of each sweep, on a standardised scale.
    n_components_, n_iter_ : int
        The rank, and the number of sweeps.
    columns_ : DataFrame
        By column: its role, scale and support, and how many cells of each kind it has.
    row_labels_, col_labels_ : ndarray or None
    undetermined_rows_, undetermined_cols_ : ndarray
        Those with fewer measured or ranged cells than the rank, whose estimates rest on the prior.

    Examples
    --------
    >>> import numpy as np, ivmf
    >>> random = np.random.default_rng(0)
    >>> truth = random.lognormal(np.outer(random.normal(size=40), [1, 2, 1, 2]), 0.2)
    >>> model = ivmf.BayesianMF(floor=0.5, log=True, random_state=0).fit(np.maximum(truth, 0.5))
    >>> lo, hi = model.complete_interval(0.9)
    >>> bool(np.mean(((lo <= truth) & (truth <= hi))[truth < 0.5]) > 0.8)
    True
    """

    n_components: int | None = None
    _: KW_ONLY
    floor: Any = None
    ceiling: Any = None
    log: Any = "auto"
    support: Any = "auto"
    resolution: float | None = None
    pattern: bool | Literal["auto"] = "auto"
    max_iter: int | None = None
    draw_memory: float | None = None
    random_state: Any = None
    n_jobs: int | None = None
    verbose: bool = False

    _stored = (*BayesianMixin._stored, "pattern_", "noise_")

    @property
    def _reading(self) -> Reading:
        return Reading(self.log, self.floor, self.ceiling)

    def _check_settings(self) -> None:
        for name in ("n_components", "max_iter"):
            if getattr(self, name) is not None:
                self._check_number(name, 1, integer=True)
        if self.resolution is not None:
            self._check_number("resolution", 0)
        if self.draw_memory is not None:
            self._check_number("draw_memory", 0)
        self._check_choice("pattern", (True, False, "auto"))

    def fit(
        self, X: Any, y: Any = None, *, row_features: Any = None, col_features: Any = None
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : Observations, IntervalArray, array_like, DataFrame or sparse matrix
            In a dense matrix NaN is missing; in a sparse one, an absent entry is.
        y : None
            Ignored.
        row_features, col_features : DataFrame, matrix or (matrix, ids), optional
            Numbers, dates and classes by id. A matrix may be sparse, and without ids has a row for
            each position. Ids may be left out. One that `X` lacks joins it as an empty row or
            column, and is predicted from its features.

        Examples
        --------
        >>> import pandas as pd, ivmf
        >>> dose = pd.DataFrame({"dose": range(30)})
        >>> response = pd.DataFrame({"A": range(29), "B": range(1, 30)})
        >>> model = ivmf.BayesianMF(random_state=0).fit(response, row_features=dose)
        >>> bool(model.predict(29, "A") > 25)
        True
        """
        self._check_settings()
        data = read(X, y, self._reading, row_features=row_features, col_features=col_features)
        with self._fitting(data) as settings:
            problem, choices = decide_factor_model(
                data,
                replace(settings, interpretation=Interpretation(resolution=self.resolution)),
                n_components=self.n_components,
                pattern=self.pattern,
                max_iter=self.max_iter,
                megabytes=self.draw_memory,
            )
            draws, run = sample_factors(problem, choices)
        self.pattern_ = any(choices.pattern_vectors)
        self.noise_ = (run.noise * choices.transform.spread)[:-1]
        longer = f" to {max(3 * len(run.losses), RUN_LENGTHS[0])}, or lower "
        remedy = worded("raise ", {"max_iter": None}, longer, {"n_components": None})
        if (count := choices.draws_per_chain) < 2.5 * LEAST_EFFECTIVE_SIZE:
            holds = f", which holds only {count} draws, or "
            remedy = worded("raise ", {"draw_memory": None}, holds, remedy)
        solution = Solution(draws, run.losses, self._report(data, run, remedy))
        self._keep(data, problem, choices, solution)
        return self

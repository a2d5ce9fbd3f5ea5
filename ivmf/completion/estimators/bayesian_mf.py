"""Bayesian matrix factorization."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Literal, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ivmf._runtime.advice import Advice, worded
from ivmf._runtime.warn import warn
from ivmf._typing import Floats
from ivmf.completion.choices import DEFAULT_RANK
from ivmf.completion.choices.pilot_plan import decide_factor_model
from ivmf.completion.choices.sampling import RUN_LENGTHS
from ivmf.completion.choices.warm_start import with_reasons_of
from ivmf.completion.cold_start import Pairs
from ivmf.completion.data import Reading, read
from ivmf.completion.data.dataset import Dataset
from ivmf.completion.data.evidence import Interpretation
from ivmf.completion.estimators.base import CompletionModel, Solution
from ivmf.completion.estimators.bayesian import BayesianMixin, Ends, equal_tailed
from ivmf.completion.estimators.factorization import FactorsMixin
from ivmf.completion.factor_model.draws import FactorDraws
from ivmf.completion.factor_model.feature_prior import FeaturePrior
from ivmf.completion.factor_model.matrix import Earlier, Settled, continue_matrix, sample_matrix
from ivmf.completion.posterior import LEAST_EFFECTIVE_SIZE, Convergence
from ivmf.completion.predictions import Fit
from ivmf.completion.probabilities import Window, of_steps
from ivmf.observations import Observations


@dataclass(eq=False, repr=False)
class BayesianMF(BayesianMixin, FactorsMixin, CompletionModel):
    """Estimates and credible intervals for any mix of measured, censored, ranged and missing cells.

    Each cell is ``row bias + column bias + p·q + noise``, known to lie in its interval. Gibbs
    sampling draws the factors, the scales of their priors, and a noise level for each column and
    row that is shrunk toward a shared one. There is nothing to tune, and columns may be in
    different units. Held-out cells choose the rank and, for ratings and assays, calibrate the
    probabilities.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The rank, which is at most the matrix's smaller side. "auto" doubles it from 10 while
        all components are in use, unless they are weak and held-out cells do not gain. The budget
        is about 300 seconds on one core, and `draw_memory`. If either stops the rank, `fit` warns.
    floor, ceiling : float, array_like or mapping, optional
        A cell that reaches a limit is censored there. Give one limit, one for each column (in
        order, or by label) or one for each cell, with NaN for none.
    log : "auto", bool or list of column labels, default="auto"
        The columns to model by their logarithms: by default those that logs explain better, and
        then a column with two ends takes logits. Limits and results stay in the original units.
    support : "auto", (lo, hi), mapping by column or None, default="auto"
        The values that are possible at all, inside which every prediction lies. By default that is
        ``(0, inf)`` for a table's columns with nothing negative, and ends at 100 for percentages
        and at 1 for fractions. A rating scale is its own support. Measured cells are never altered.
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
    resolution : float, optional
        The step of a discrete scale. With 1, a rating of 4 is read as lying in [3.5, 4.5].
    pattern : bool or "auto", default="auto"
        Let the prior of each row and column depend on which cells it has. "auto" does so unless
        most cells are known, they look missing at random, or the data are a narrow table.
    max_iter : int, optional
        The sweeps of the run whose draws are kept, of which about a third is burn-in. By default
        400 follow the burn-in, and the run is tripled up to three times until it has mixed, as long
        as cells times sweeps stay under 5e8. Under 100, or under 300 with a given rank,
        there is no pilot run, and so no calibration.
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
    reasons_ : dict
        Each automatic choice and why it was made, by topic, such as "rank".
    columns_ : DataFrame
        By column: its role, scale and support, and how many cells of each kind it has.
    row_labels_, col_labels_ : ndarray or None
    undetermined_rows_, undetermined_cols_ : ndarray
        Those with fewer measured or ranged cells than the rank, or than 10 if a higher rank was
        chosen. Their estimates rest on the prior.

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

    n_components: int | Literal["auto"] | None = "auto"
    _: KW_ONLY
    floor: Any = None
    ceiling: Any = None
    log: Any = "auto"
    support: Any = "auto"
    discrete: Any = "auto"
    blanks: Literal["auto", "random"] = "auto"
    outliers: bool = True
    resolution: float | None = None
    pattern: bool | Literal["auto"] = "auto"
    max_iter: int | None = None
    draw_memory: float | None = None
    random_state: Any = None
    n_jobs: int | None = None
    verbose: bool = False

    _stored = (
        *BayesianMixin._stored,
        *("pattern_", "noise_", "_settled_cells", "_settled", "_feature_priors"),
    )

    @property
    def _reading(self) -> Reading:
        return Reading(self.log, self.floor, self.ceiling)

    def _check_settings(self) -> None:
        if self.n_components not in ("auto", None):
            self._check_number("n_components", 1, integer=True)
        if self.max_iter is not None:
            self._check_number("max_iter", 1, integer=True)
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
        self._fit_to(data, None)
        return self

    def partial_fit(
        self, X: Any, y: Any = None, *, row_features: Any = None, col_features: Any = None
    ) -> Self:
        """Add cells, rows and columns to the training data, and go on from the fitted draws.

        The run is a seventh as long as a fit. It keeps that fit's rank, calibration and
        figures of convergence, until the cells have grown by half: then the model is fitted afresh.

        Parameters
        ----------
        X : Observations, IntervalArray, array_like, DataFrame or sparse matrix
            Cells that meet the fitted ones by label, or by position. All `Observations` are added.
            A matrix may repeat the training cells, but not contradict them: a plain array that
            does, or that has fewer rows, is taken as new rows.
        y : None
            Ignored.
        row_features, col_features : DataFrame, matrix or (matrix, ids), optional
            As for `fit`, for the ids that have none yet.

        Examples
        --------
        >>> import ivmf
        >>> model = ivmf.BayesianMF(random_state=0).fit([[1, 2], [2, 4], [3, 6], [4, 8]])
        >>> model.partial_fit([[5, float("nan")]]).complete().shape
        (5, 2)
        """
        if not hasattr(self, "_fit"):
            return self.fit(X, row_features=row_features, col_features=col_features)
        return self._fit_more(X, (row_features, col_features))

    def _fit_to(self, data: Dataset, last: Fit | None) -> None:
        with self._fitting(data) as common:
            settings = self._with_own(common, data.cols)
            problem, choices = decide_factor_model(
                data,
                replace(settings, interpretation=Interpretation(resolution=self.resolution)),
                n_components=None if self.n_components == "auto" else self.n_components,
                pattern=self.pattern,
                max_iter=self.max_iter,
                megabytes=self.draw_memory,
            )
            continued = last and continue_matrix(problem, choices, self._earlier(last))
            found = continued or sample_matrix(problem, choices)
        run, choices = found.run, found.choices
        self.pattern_ = any(each is not None for each in choices.pattern)
        self.noise_ = (run.noise * choices.transform.spread)[:-1]
        self._settled: Settled = found.settled
        self._feature_priors: list[FeaturePrior | None] = found.feature_priors
        longer = f" to {max(3 * len(run.losses), RUN_LENGTHS[0])}"
        remedy = worded("raise ", {"max_iter": None}, longer)
        if (count := choices.draws_per_chain) < 2.5 * LEAST_EFFECTIVE_SIZE:
            holds = f", which holds only {count} draws, or "
            remedy = worded("raise ", {"draw_memory": None}, holds, remedy)
        if last and continued:  # Such short chains have mixed as well as the draws they start from.
            figures = self.r_hat_, self.effective_size_, self.r_hat_percentile_, self.max_r_hat_
            run = run._replace(mixing=Convergence(*figures))
            choices = with_reasons_of(choices, last.reasons)
        else:
            self._settled_cells = data.cells.size
        advice = self._report(data, run, remedy)
        # The further components of a chosen rank are weak, so a line does well without them.
        needed = min(choices.rank, DEFAULT_RANK) if self.n_components in ("auto", None) else None
        solved = Solution(found.draws, run.losses, advice, found.calibration, needed)
        self._keep(data, problem, choices, solved)
        if found.is_capped:
            what = f"the rank is {choices.reasons['rank']}, and a higher one might fit better"
            warn(Advice(what, "to try one, pass {}", {"n_components": 2 * choices.rank}))

    def _earlier(self, last: Fit) -> Earlier:
        draws = cast("FactorDraws", last.model)
        return Earlier(draws, last.transform, last.calibration, self._settled)

    def _pairs_by(self, rows: Any, cols: ArrayLike | None, *features: Any) -> Pairs:
        predictor = self._predictor()
        if cols is None and not isinstance(rows, Observations):
            raise TypeError("give the ids as rows and cols, or as Observations")
        ids = (rows.rows, rows.cols) if cols is None else (rows, cols)
        return Pairs.of(predictor, self._feature_priors, ids, (features[0], features[1]))

    def predict(
        self,
        rows: Any,
        cols: ArrayLike | None = None,
        *,
        row_features: Any = None,
        col_features: Any = None,
    ) -> Floats:
        """Return the posterior mean, or under logs the median, for each (row, column) pair.

        Parameters
        ----------
        rows, cols : array_like
            Labels if the model was fitted on labelled data, and otherwise positions. They
            broadcast against each other. A label never seen gets the prior's prediction.
            Without `cols`, `rows` is what scikit-learn passes: `Observations`, whose cells are the
            pairs, or a matrix of new rows, each of whose measurements gets a value.
        row_features, col_features : DataFrame, matrix or (matrix, ids), optional
            The fit's features, for ids that it had neither cells nor features of. Each such id
            gets the answer that it would have had if it had been listed in the fit.

        Examples
        --------
        >>> import pandas as pd, ivmf
        >>> dose = pd.DataFrame({"dose": range(30)})
        >>> response = pd.DataFrame({"A": range(29), "B": range(1, 30)})
        >>> model = ivmf.BayesianMF(random_state=0).fit(response, row_features=dose[:29])
        >>> bool(model.predict(29, "A", row_features=dose[29:]) > 25)
        True
        """
        if row_features is None and col_features is None:
            return super().predict(rows, cols)
        pairs = self._pairs_by(rows, cols, row_features, col_features)
        return pairs.ask(lambda predictor, cells, _: predictor.predict(cells))

    def predict_interval(
        self,
        rows: ArrayLike,
        cols: ArrayLike,
        level: float = 0.9,
        *,
        row_features: Any = None,
        col_features: Any = None,
    ) -> Ends:
        """Return the equal-tailed posterior predictive interval for a new measurement of each cell.

        On a rating scale its ends are steps, so it holds at least the `level`.

        Parameters
        ----------
        rows, cols, row_features, col_features
            As for `predict`.
        level : float, default=0.9
            The probability inside the interval.

        Returns
        -------
        lo, hi : ndarray
            As a named tuple.

        Examples
        --------
        >>> import ivmf
        >>> model = ivmf.BayesianMF(random_state=0).fit([[1, 2], [2, 5], [3, 5]])
        >>> lo, hi = model.predict_interval([0], [1])
        >>> bool(lo < model.predict([0], [1]) < hi)
        True
        """
        if row_features is None and col_features is None:
            return super().predict_interval(rows, cols, level)
        pairs = self._pairs_by(rows, cols, row_features, col_features)
        ends = equal_tailed(level, pairs.predictor.threads)
        return Ends(*pairs.ask(lambda predictor, cells, _: predictor.predict(cells, ends), 2))

    def predict_proba(
        self,
        rows: Any,
        cols: ArrayLike | None = None,
        *,
        above: ArrayLike | None = None,
        below: ArrayLike | None = None,
        row_features: Any = None,
        col_features: Any = None,
    ) -> Floats:
        """Return the probability that a new measurement of each cell passes a threshold.

        Parameters
        ----------
        rows, cols, row_features, col_features
            As for `predict`.
        above, below : array_like
            The value is to be strictly above the one, below the other, or both. Each is a number,
            or one for each pair, in the data's units. For `Observations` or a matrix of new rows,
            without features, `above` defaults to each cell's own value, limit or midpoint, and a
            missing cell then gets NaN.

        Examples
        --------
        >>> import ivmf
        >>> model = ivmf.BayesianMF(random_state=0).fit([[1, 2], [2, 5], [3, 5]])
        >>> model.predict_proba([0], [1], below=100).round(1)
        array([1.])
        """
        if row_features is None and col_features is None:
            return super().predict_proba(rows, cols, above=above, below=below)
        if (window := Window.of(above, below)) is None:
            raise TypeError("with features, predict_proba needs the threshold above= or below=")
        pairs = self._pairs_by(rows, cols, row_features, col_features)
        pairs = pairs if window.is_one else pairs[window.over(pairs.shape)]
        thresholds = partial(window.flat, pairs.shape)
        return pairs.ask(lambda predictor, cells, run: thresholds(run).chances(predictor, cells))

    def predict_levels(
        self,
        rows: Any,
        cols: ArrayLike | None = None,
        *,
        row_features: Any = None,
        col_features: Any = None,
    ) -> pd.DataFrame:
        """Return the probability of each step of a rating scale.

        Parameters
        ----------
        rows, cols, row_features, col_features
            As for `predict`, but not a matrix of new rows.

        Returns
        -------
        DataFrame
            A line for each pair, in order, and a column for each step. With a `ceiling`, the top
            step stands for all that reaches it, and likewise with a `floor`.

        Examples
        --------
        >>> import numpy as np, ivmf
        >>> stars = 1 + np.add.outer(np.arange(20) % 3, np.arange(9) % 3)
        >>> stars[0, 0] = 2
        >>> chances = ivmf.BayesianMF(random_state=0).fit(stars).predict_levels([2], [2])
        >>> chances.columns.tolist(), int(chances.loc[0].idxmax())
        ([1, 2, 3, 4, 5], 5)
        """
        pairs, calibration = (
            self._pairs_by(rows, cols, row_features, col_features),
            self._fit.calibration,
        )
        if calibration is None or not calibration.is_discrete:
            raise ValueError(
                "this model found no rating scale, whose values take up to 21 even steps, or is "
                "from version 0.2.0 or before: use predict_proba, or fit it again"
            )
        steps = calibration.steps
        found = pairs.ask(lambda predictor, cells, _: of_steps(steps, predictor, cells), len(steps))
        labels = steps if np.any(steps % 1) else steps.astype(int)
        return pd.DataFrame(found.reshape(len(steps), -1).T, columns=labels)

"""What the models with a posterior add: credible intervals, probabilities and draws."""

from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ivmf._runtime.advice import Advice, worded
from ivmf._runtime.memory import require_memory
from ivmf._runtime.warn import warn
from ivmf._typing import Floats, Integers
from ivmf.completion.choices import Settings
from ivmf.completion.data.dataset import Axis, Dataset
from ivmf.completion.estimators.base import CompletionModel
from ivmf.completion.estimators.detection_curve import DetectionCurve
from ivmf.completion.posterior import Posterior, Sampled
from ivmf.completion.predictions import Statistic
from ivmf.completion.probabilities import Window, exceeds_own_value
from ivmf.observations import Observations

if TYPE_CHECKING:  # At run time, a mixin adds no level to an estimator's classes.
    _Host = CompletionModel
else:
    _Host = object

_MOST_NAMED = 3


class Ends(NamedTuple):
    """The lower and the upper ends of some intervals."""

    lo: Any
    hi: Any


def check_level(level: float) -> None:
    """Refuse a level that no interval can have."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level!r}")


def _named(places: Integers, rows: Axis, cols: Axis) -> pd.DataFrame:
    return pd.DataFrame({"row": rows.names[places[:, 0]], "col": cols.names[places[:, 1]]})


def equal_tailed(level: float, threads: int) -> Statistic:
    """Return the statistic that gives both ends of an equal-tailed interval."""
    check_level(level)
    levels = np.array([[1 - level], [1 + level]], float) / 2
    return lambda posterior, cells: posterior.quantiles(cells, levels, threads)


class BayesianMixin(_Host):
    """For a `CompletionModel` whose solver returns a `Posterior`."""

    discrete: Any
    blanks: Literal["auto", "random"]
    outliers: bool
    max_iter: int | None
    _stored: ClassVar[tuple[str, ...]] = (
        *CompletionModel._stored,
        "r_hat_",
        "effective_size_",
        "r_hat_percentile_",
        "max_r_hat_",
        "_outliers",
    )

    def _with_own(self, settings: Settings, cols: Axis) -> Settings:
        """Add the settings that both samplers have."""
        self._check_choice("outliers", (True, False))
        self._check_choice("blanks", ("auto", "random"))
        units = frozenset(getattr(self, "_units", {}).values())
        settings = replace(settings, faint_blanks=self.blanks == "auto", units=units)
        named = self.discrete
        if isinstance(named, str):
            discrete = None if named == "auto" else cols.named([named], "discrete")[:-1]
        elif pd.api.types.is_list_like(named) or named in (None, False):
            discrete = cols.named(named if np.iterable(named) else (), "discrete")[:-1]
        else:
            raise ValueError(f"discrete must be 'auto', False or labels, not {named!r}")
        return replace(settings, discrete=discrete, outliers=self.outliers)

    def _report(self, data: Dataset, run: Sampled, remedy: Advice) -> Advice | None:
        """Keep what a run showed, and warn of its outliers. Return advice unless it converged."""
        self.r_hat_, self.effective_size_, self.r_hat_percentile_, self.max_r_hat_ = run.mixing
        self._outliers = run.outliers
        if count := len(run.outliers):
            first = _named(run.outliers[:_MOST_NAMED], data.rows, data.cols).itertuples(index=False)
            names = "; ".join(f"row {row!r}, column {col!r}" for row, col in first)
            what = (
                f"the rest of the table makes {count:,} of the measured cells very unlikely "
                f"({names}{'; ...' * (count > _MOST_NAMED)}): they are kept as they are, and "
                "inform no other estimate"
            )
            check = "check these outliers for mistakes or, if they are right, pass {}"
            warn(Advice(what, check, {"outliers": False}))
        sweeps = {"max_iter": self.max_iter} if self.max_iter else f"{len(run.losses):,}"
        advice = worded("after ", sweeps, f" sweeps, {run.mixing}; ", remedy)
        return None if run.mixing.ok else advice

    @property
    def _posterior(self) -> Posterior:
        check_is_fitted(self)
        return cast("Posterior", self._fit.model)

    @property
    def wild_cells_(self) -> pd.DataFrame:
        """The `row` and `col` of each measured cell that the fit set aside as an outlier."""
        check_is_fitted(self)
        return _named(self._outliers, self._fit.rows.whole, self._fit.cols)

    @property
    def detection_curve_(self) -> DetectionCurve | None:
        """How the chance of a blank depends on its value, or None if blanks fall at random."""
        check_is_fitted(self)
        return DetectionCurve.of(self._fit)

    @property
    def n_draws_(self) -> int:
        """How many draws were kept."""
        return self._posterior.n_draws

    def predict_interval(self, rows: ArrayLike, cols: ArrayLike, level: float = 0.9) -> Ends:
        """Return the equal-tailed posterior predictive interval for a new measurement of each cell.

        Parameters
        ----------
        rows, cols : array_like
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
        predictor, (pairs, shape) = self._predictor(), self._pairs(rows, cols)
        ends = predictor.predict(pairs, equal_tailed(level, predictor.threads))
        return Ends(*(end.reshape(shape) for end in ends))

    def predict_proba(
        self,
        rows: Any,
        cols: ArrayLike | None = None,
        *,
        above: ArrayLike | None = None,
        below: ArrayLike | None = None,
    ) -> Floats:
        """Return the probability that a new measurement of each cell passes a threshold.

        Parameters
        ----------
        rows, cols : array_like
            As for `predict`.
        above, below : array_like
            The value is to be strictly above the one, below the other, or both. Each is a number,
            or one for each pair, in the data's units. For `Observations` or a matrix of new rows,
            `above` defaults to each cell's own value, limit or midpoint, and a missing cell then
            gets NaN.

        Examples
        --------
        >>> import ivmf
        >>> model = ivmf.BayesianMF(random_state=0).fit([[1, 2], [2, 5], [3, 5]])
        >>> model.predict_proba([0], [1], above=100).round(1)
        array([0.])
        """
        predictor, window = self._predictor(), Window.of(above, below)
        if cols is None and not isinstance(rows, Observations):
            if window and not window.is_one:
                raise ValueError("for new rows, a threshold must be one number, or be left out")
            chances = window.chances if window else exceeds_own_value
            return predictor.predict_new(chances, self._read_new(rows)[0])
        pairs, shape = self._pairs(*((rows.rows, rows.cols) if cols is None else (rows, cols)))
        if window is None:
            if cols is not None:
                raise TypeError("predict_proba(rows, cols) needs the threshold above= or below=")
            return exceeds_own_value(predictor, replace(pairs, lo=rows.lo, hi=rows.hi))
        numbers = window.over(shape)
        found = window.flat(numbers.shape, slice(None)).chances(predictor, pairs[numbers.ravel()])
        return found.reshape(numbers.shape)

    def complete_interval(self, level: float = 0.9) -> Ends:
        """Return the equal-tailed credible interval for each value of the fitted matrix.

        A measured cell's interval is its value, and a censored cell's lies beyond its limit.

        Parameters
        ----------
        level : float, default=0.9

        Returns
        -------
        lo, hi : ndarray of shape (n, m), or DataFrame if the input had labels
            As a named tuple.

        Examples
        --------
        >>> import ivmf
        >>> model = ivmf.BayesianMF(ceiling=5, random_state=0).fit([[1, 2], [2, 4], [3, 5]])
        >>> lo, hi = model.complete_interval()
        >>> bool(5 <= lo[2, 1] < hi[2, 1])
        True
        """
        predictor = self._predictor()
        return Ends(*predictor.complete(equal_tailed(level, predictor.threads)))

    def transform_interval(self, X: Any, level: float = 0.9) -> Ends:
        """Return the credible interval for each value of new rows, as `complete_interval` does.

        Parameters
        ----------
        X : Observations, IntervalArray, array_like, DataFrame or sparse matrix
            As for `transform`.
        level : float, default=0.9

        Returns
        -------
        lo, hi : ndarray of shape (rows, m), or DataFrame if `X` has labels
            As a named tuple.

        Examples
        --------
        >>> import ivmf
        >>> model = ivmf.BayesianMF(random_state=0).fit([[1, 2], [2, 4], [3, 6], [4, 8]])
        >>> lo, hi = model.transform_interval([[2.5, float("nan")]])
        >>> bool(lo[0, 1] < 5 < hi[0, 1])
        True
        """
        predictor = self._predictor()
        ends = equal_tailed(level, predictor.threads)
        return Ends(*predictor.complete_new(*self._read_new(X), ends))

    def sample(self, n: int, *, random_state: Any = None) -> Floats | list[pd.DataFrame]:
        """Draw `n` completions of the fitted matrix, for multiple imputation.

        Parameters
        ----------
        n : int
        random_state : int or Generator, optional
            By default the seed of the fit.

        Returns
        -------
        ndarray of shape (n, rows, columns), or a list of DataFrames if the input had labels

        Examples
        --------
        >>> import ivmf
        >>> model = ivmf.BayesianMF(ceiling=5, random_state=0).fit([[1, 2], [2, 4], [3, 5]])
        >>> bool((model.sample(20)[:, 2, 1] > 5).all())
        True
        """
        return self._predictor().labelled(self._draw(n, random_state))

    def _draw(self, n: int, random_state: Any) -> Floats:
        """Return completions of the measurements, as (draws, rows, columns)."""
        predictor = self._predictor()
        if not isinstance(n, Integral) or n < 1:
            raise ValueError(f"n must be at least 1, and a whole number, not {n!r}")
        size = 16 * n * self._fit.training_rows().n_rows * self._fit.cols.size
        require_memory(size, f"sample({n})", "draw fewer at once")
        random = np.random.default_rng(
            self._posterior.seed if random_state is None else random_state
        )
        slots = np.resize(random.permutation(self.n_draws_), n)
        return predictor.matrices(
            lambda posterior, cells: posterior.draw(cells, slots, random, predictor.threads), n
        )

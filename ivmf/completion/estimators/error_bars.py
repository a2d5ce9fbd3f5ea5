"""The answers that a model with a posterior adds."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ivmf._runtime.checks import check_array
from ivmf._runtime.memory import require_memory
from ivmf._runtime.warn import warn
from ivmf._typing import Floats, Integers
from ivmf.completion.answers import Answers, Question
from ivmf.completion.preparing.inputs import censor
from ivmf.completion.values.cells import Cells
from ivmf.completion.values.problem import Posterior, Solution
from ivmf.observations import Observations

if TYPE_CHECKING:
    from ivmf.completion.estimators.base import CompletionModel as _Host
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


def _ends(answers: Answers, level: float) -> Question:
    """Return the question whose two answers are the ends of a central interval."""
    check_level(level)
    levels = np.array([1 - level, 1 + level], float) / 2
    return lambda fitted, cells: fitted.quantiles(cells, levels, answers.threads)


def _exceeds(answers: Answers, cells: Cells, above: Any) -> Floats:
    """Return the chance of a value over `above` or, without it, over each cell's stand-in."""
    with np.errstate(invalid="ignore"):
        limits = np.broadcast_to(cells.stand_ins() if above is None else above, len(cells))
    thresholds = answers.transform.standardize(replace(cells, lo=limits, hi=limits))
    chances = cast("Posterior", answers.fitted).exceeds(thresholds, answers.threads)
    unknown = np.isnan(answers.transform.lowest[cells.cols]) | (above is None) & ~np.isfinite(
        limits
    )
    return np.where(unknown, np.nan, chances)


class ErrorBarsMixin(_Host):
    """For a `CompletionModel` whose solver returns a `Posterior`."""

    floor: Any
    ceiling: Any
    _fitted: Posterior
    _wild: Integers
    _also_stored = ("r_hat_", "effective_size_", "_wild")

    def _interpret(self, observations: Observations) -> Observations:
        return censor(observations, self.floor, self.ceiling)

    def _name_cells(self, places: Integers) -> pd.DataFrame:
        return pd.DataFrame(
            {"row": self._rows.whole.names[places[:, 0]], "col": self._cols.names[places[:, 1]]}
        )

    def _reported(self, solution: Solution) -> Solution:
        """Warn of the wild cells that a solver found."""
        if len(wild := self._name_cells(solution.details["_wild"])):
            first = wild[:_MOST_NAMED].itertuples(index=False)
            names = "; ".join(f"row {row!r}, column {col!r}" for row, col in first)
            warn(
                f"the rest of the table makes {len(wild):,} of the measured cells very unlikely "
                f"({names}{'; ...' * (len(wild) > _MOST_NAMED)}): they are kept as they are, and "
                "inform no other estimate. Check them for slips"
            )
        return solution

    def _check_loaded(self) -> None:
        super()._check_loaded()
        check_array("the wild cells", self._wild, (None, 2), "i")
        self._name_cells(self._wild)  # or raises

    @property
    def wild_cells_(self) -> pd.DataFrame:
        """The `row` and `col` of each measured cell that the fit set aside as far out of line."""
        check_is_fitted(self)
        return self._name_cells(self._wild)

    @property
    def n_draws_(self) -> int:
        """How many draws were kept."""
        check_is_fitted(self)
        return self._fitted.n_draws

    def predict_interval(self, rows: ArrayLike, cols: ArrayLike, level: float = 0.9) -> Ends:
        """Return the central interval for a new measurement of each cell, noise included.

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
        answers, (pairs, shape) = self._answers(), self._pairs(rows, cols)
        return Ends(*(end.reshape(shape) for end in answers.ask(_ends(answers, level), pairs)))

    def predict_proba(
        self, rows: Any, cols: ArrayLike | None = None, *, above: ArrayLike | None = None
    ) -> Floats:
        """Return the probability that a new measurement of each cell exceeds `above`.

        Parameters
        ----------
        rows, cols : array_like
            As for `predict`.
        above : array_like
            One threshold, or one for each pair, in the data's units. For `Observations` or a
            matrix of new rows it defaults to each cell's own value, limit or midpoint, and a gap
            then gets NaN.

        Examples
        --------
        >>> import ivmf
        >>> model = ivmf.BayesianMF(random_state=0).fit([[1, 2], [2, 5], [3, 5]])
        >>> model.predict_proba([0], [1], above=100).round(1)
        array([0.])
        """
        answers = self._answers()
        if above is not None and np.isnan(np.asarray(above, dtype=float)).any():
            raise ValueError("above holds NaN: give a threshold for every pair")
        if cols is None and not isinstance(rows, Observations):
            if above is not None and np.ndim(above):
                raise ValueError("for new rows, above must be one number, or be left out")
            return answers.predict_new(partial(_exceeds, above=above), self._new_rows(rows)[0])
        if cols is None:
            pairs, shape = self._pairs(rows.rows, rows.cols)
            return _exceeds(answers, replace(pairs, lo=rows.lo, hi=rows.hi), above)
        if above is None:
            raise TypeError("predict_proba(rows, cols) needs the threshold above=")
        pairs, shape = self._pairs(rows, cols)
        thresholds = np.asarray(above, dtype=float)
        try:
            numbers, limits = np.broadcast_arrays(np.arange(len(pairs)).reshape(shape), thresholds)
        except ValueError:
            raise ValueError(f"above has shape {thresholds.shape}, and the pairs {shape}") from None
        return _exceeds(answers, pairs[numbers.ravel()], limits.ravel()).reshape(numbers.shape)

    def complete_interval(self, level: float = 0.9) -> Ends:
        """Return the central interval for each cell of the fitted matrix, given what it holds.

        A measured cell's interval is its value, and a bounded cell's lies inside its bounds.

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
        answers = self._answers()
        return Ends(*answers.fill(_ends(answers, level), self._training_rows(), count=2))

    def transform_interval(self, X: Any, level: float = 0.9) -> Ends:
        """Return the central interval for each cell of new rows, as `complete_interval` does.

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
        answers = self._answers()
        return Ends(*answers.fill_new(_ends(answers, level), *self._new_rows(X), count=2))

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
        answers, sheet = self._answers(), self._training_rows()
        if n < 1:
            raise ValueError(f"n must be at least 1, not {n!r}")
        size = 16 * n * self._rows.size * self._cols.size
        require_memory(size, f"sample({n})", "draw fewer at once")
        random = np.random.default_rng(self._fitted.seed if random_state is None else random_state)

        def draw(slot: int, fitted: Posterior, cells: Cells) -> Floats:
            return fitted.draw(cells, slot, random, answers.threads)

        slots = np.resize(random.permutation(self.n_draws_), n).tolist()
        tables: list[Any] = [answers.fill(partial(draw, slot), sheet)[0] for slot in slots]
        return tables if isinstance(tables[0], pd.DataFrame) else np.stack(tables)

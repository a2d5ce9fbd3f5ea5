"""Completion with error bars."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri
from sklearn.utils.validation import check_is_fitted

from ivmf import _core
from ivmf._runtime.memory import require_memory
from ivmf._runtime.threads import thread_count
from ivmf._typing import Floats, Integers
from ivmf.completion import posterior
from ivmf.completion.base import CompletionModel
from ivmf.completion.cells import Cells, Units
from ivmf.completion.column_units import column_units
from ivmf.completion.convergence import LEAST_EFFECTIVE_SIZE, MOST_R_HAT
from ivmf.completion.gibbs import Sampler
from ivmf.completion.inputs import censor
from ivmf.observations import Observations


class Ends(NamedTuple):
    """The lower and the upper ends of some intervals."""

    lo: Any
    hi: Any


def _tails(level: float) -> tuple[float, float]:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level!r}")
    return (1 - level) / 2, (1 + level) / 2


class BayesianMF(CompletionModel):
    """Estimates with error bars for any mix of measured, clipped, ranged and missing cells.

    Each cell is ``row bias + column bias + p·q + noise``, known to lie in its interval. Gibbs
    sampling draws the factors, the scales of their priors, and a noise level for each column and
    row that is shrunk toward a shared one. There is nothing to tune: components that are not needed
    are switched off, and columns may be in different units.

    Parameters
    ----------
    n_components : int, optional
        The most components: by default 10, or fewer if the matrix is smaller.
    floor, ceiling : float, array_like or mapping, optional
        Cells that reach a limit lie anywhere beyond it. As for `Observations.censor`.
    log : bool, default=False
        Model the logarithms. Limits, intervals and draws are in the original units, and estimates
        are medians.
    resolution : float, optional
        The step of a discrete scale. With 1, a rating of 4 is read as lying in [3.5, 4.5].
    max_iter : int, optional
        The number of sweeps, of which the first third is burn-in. By default 600, tripled up to
        three times until the chain has mixed, as long as cells times sweeps stay under 5e8.
    draw_memory : float, default=256
        Megabytes for the kept draws. They are thinned to fit, to between 20 and 250 draws of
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
        The split R-hat and the effective sample size that nine in ten predictions meet or beat.
    converged_ : bool
        Whether those are at most 1.1 and at least 20. If not, `fit` warns.
    n_draws_ : int
    noise_ : ndarray of shape (m,)
        Each column's noise, as a standard deviation for a typical row; of logs, with `log`.
    loss_history_ : ndarray of shape (n_iter_,)
        The mean squared residual of each sweep, on a standardised scale.
    n_components_, n_iter_, row_labels_, col_labels_, undetermined_rows_, undetermined_cols_
        As for `CMC`.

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

    _stored = (*CompletionModel._stored, "r_hat_", "effective_size_", "_row_priors", "_seed")

    def __init__(
        self,
        n_components: int | None = None,
        *,
        floor: Any = None,
        ceiling: Any = None,
        log: bool = False,
        resolution: float | None = None,
        max_iter: int | None = None,
        draw_memory: float = 256,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.floor = floor
        self.ceiling = ceiling
        self.log = log
        self.resolution = resolution
        self.max_iter = max_iter
        self.draw_memory = draw_memory
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_settings(self) -> None:
        if self.max_iter is not None:
            self._check_number("max_iter", 1, integer=True)
        if self.resolution is not None:
            self._check_number("resolution", 0)
        self._check_number("draw_memory", 0)

    def _interpret(self, observations: Observations) -> Observations:
        return censor(observations, self.floor, self.ceiling)

    def _evidence(self, cells: Cells) -> Cells:
        if not self.resolution:
            return cells
        half = np.float64(self.resolution / 2)
        widened = replace(cells, lo=cells.lo - half, hi=cells.hi + half)
        return widened[(widened.lo > 0) | (widened.hi < np.inf)] if self.log else widened

    def _choose_units(self, cells: Cells) -> Units:
        return column_units(cells, self.log)

    def _factor_bytes(self, shape: tuple[int, int]) -> float:
        rank = self._rank(shape)
        draws = posterior.draw_count(shape, rank, self.draw_memory)
        return super()._factor_bytes(shape) + 4 * draws * sum(shape) * (rank + 2)

    def _fit(self, cells: Cells, seed: int) -> str | None:
        self.n_components_, self._seed = self._rank(cells.shape), seed
        sampler = Sampler(cells, self.n_components_, seed, thread_count(self.n_jobs))
        count = posterior.draw_count(cells.shape, self.n_components_, self.draw_memory)
        run = posterior.sample_posterior(sampler, self.max_iter, count, self.verbose)
        self._row_factors, self._col_factors = run.draws
        self._row_priors = run.row_priors
        self.n_iter_, self.loss_history_ = run.iteration, np.array(run.losses)
        mixing = posterior.check_mixing(sampler, run)
        self.r_hat_, self.effective_size_ = mixing
        if mixing.ok:
            return None
        longer = max(3 * run.iteration, posterior.RUN_LENGTHS[0])
        remedy = f"raise max_iter to {longer}, or lower n_components"
        if count < 2.5 * LEAST_EFFECTIVE_SIZE:
            remedy = f"raise draw_memory, which holds only {count} draws, or {remedy}"
        return (
            f"R-hat is {mixing.r_hat:.2f} (at most {MOST_R_HAT} is wanted) and the effective "
            f"sample size is {mixing.effective_size:.0f} (at least {LEAST_EFFECTIVE_SIZE:.0f}); "
            f"{remedy}"
        )

    @property
    def n_draws_(self) -> int:
        """How many draws were kept."""
        check_is_fitted(self)
        return len(self._row_priors)

    @property
    def noise_(self) -> Floats:
        """Each column's noise."""
        check_is_fitted(self)
        typical_row = np.median(self._row_factors[:, :, -1], axis=0)
        noise: Floats = (self._col_factors[:, :, -1] * typical_row).mean(axis=1) * self._units.scale
        return noise[:-1]

    def _fold_in(self, cells: Cells) -> Floats:
        threads = thread_count(self.n_jobs)
        return posterior.fold_in(cells, self._col_factors, self._row_priors, self._seed, threads)

    def _values(self, row_factors: Floats, rows: Integers, cols: Integers) -> Floats:
        threads = thread_count(self.n_jobs)
        return _core.predict(row_factors, self._col_factors, rows, cols, threads, posterior=True)

    def _quantile(self, level: float, row_factors: Floats, cells: Cells) -> Floats:
        return _core.posterior_quantile(
            *(row_factors, self._col_factors, cells.rows, cells.cols, cells.lo, cells.hi),
            *(thread_count(self.n_jobs), level, ndtri(level)),
        )

    def _estimate(self, row_factors: Floats, cells: Cells) -> Floats:
        values = self._values(row_factors, cells.rows, cells.cols)
        bounded = np.isfinite(cells.lo) | np.isfinite(cells.hi)
        part = cells[bounded]
        if self.log:
            values[bounded] = self._quantile(0.5, row_factors, part)
        else:
            values[bounded] = _core.posterior_mean(
                *(row_factors, self._col_factors, part.rows, part.cols, part.lo, part.hi),
                thread_count(self.n_jobs),
            )
        return values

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
        pairs, shape = self._pairs(rows, cols)
        pairs = replace(pairs, lo=pairs.lo.copy(), hi=pairs.hi.copy())
        ends = (self._quantile(tail, self._row_factors, pairs) for tail in _tails(level))
        return Ends(*(self._units.restore(end, pairs.cols).reshape(shape) for end in ends))

    def predict_proba(self, rows: ArrayLike, cols: ArrayLike, *, above: ArrayLike) -> Floats:
        """Return the probability that a new measurement of each cell exceeds `above`.

        Parameters
        ----------
        rows, cols : array_like
            As for `predict`.
        above : array_like
            One threshold, or one for each pair, in the data's units.

        Examples
        --------
        >>> import ivmf
        >>> model = ivmf.BayesianMF(random_state=0).fit([[1, 2], [2, 5], [3, 5]])
        >>> model.predict_proba([0], [1], above=100).round(1)
        array([0.])
        """
        thresholds = np.asarray(above, dtype=float)
        if np.isnan(thresholds).any():
            raise ValueError("above holds NaN: give a threshold for every pair")
        pairs, shape = self._pairs(rows, cols)
        try:
            numbers, limits = np.broadcast_arrays(np.arange(len(pairs)).reshape(shape), thresholds)
        except ValueError:
            raise ValueError(f"above has shape {thresholds.shape}, and the pairs {shape}") from None
        pairs, shape, limits = pairs[numbers.ravel()], numbers.shape, limits.ravel()
        pairs = self._units.standardize(replace(pairs, lo=limits, hi=limits))
        chances = np.empty(len(pairs))
        for start in range(0, len(pairs), 256):
            part = pairs[start : start + 256]
            mean, noise = posterior.moments(
                self._row_factors, self._col_factors, part.rows, part.cols
            )
            chances[start : start + 256] = ndtr((mean - part.lo[:, None]) / noise).mean(axis=1)
        return chances.reshape(shape)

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
        return Ends(*(self._fill_fitted(partial(self._quantile, tail)) for tail in _tails(level)))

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
        check_is_fitted(self)
        if n < 1:
            raise ValueError(f"n must be at least 1, not {n!r}")
        require_memory(
            16 * n * self._shape[0] * self._shape[1], f"sample({n})", "draw fewer at once"
        )
        random = np.random.default_rng(self._seed if random_state is None else random_state)

        def draw(slot: int, row_factors: Floats, cells: Cells) -> Floats:
            p, q = row_factors[:, slot, None], self._col_factors[:, slot, None]
            mean, noise = (part[:, 0] for part in posterior.moments(p, q, cells.rows, cells.cols))
            ends = (cells.lo - mean) / noise, (cells.hi - mean) / noise
            values: Floats = mean + noise * _core.truncated_normals(
                *ends, int(random.integers(2**63))
            )
            return values

        slots = np.resize(random.permutation(self.n_draws_), n).tolist()
        tables: list[Any] = [self._fill_fitted(partial(draw, slot)) for slot in slots]
        return tables if isinstance(tables[0], pd.DataFrame) else np.stack(tables)

"""The interval SVD as a scikit-learn transformer."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from scipy.linalg import polar

from ivmf._runtime.threads import at_most_threads, thread_count
from ivmf.decomposition.base import Decomposer
from ivmf.decomposition.checking import defining_arrays
from ivmf.decomposition.factors import Ends, Target, midpoint, repaired_rows
from ivmf.decomposition.interval_operator import IntervalOperator, operators_of
from ivmf.decomposition.joint import MAX_ITER, TOL
from ivmf.decomposition.operators import Array, Operator
from ivmf.decomposition.pipelines import Alignment
from ivmf.decomposition.preparation import Rank
from ivmf.decomposition.standardize import Moments
from ivmf.decomposition.svd import Method, Settings
from ivmf.interval import IntervalArray


class ISVD(Decomposer):
    """Reduce rows of ranges to a few coordinates for each end, by the interval SVD.

    Parameters
    ----------
    n_components : int or "auto", default=2
        The rank. "auto" takes the one, up to 50, that best predicts held-out cells.
    method, target, alignment, max_iter, tol, verbose
        As in :func:`ivmf.isvd`.
    standardize : bool, default=False
        Centre each column on the mean of its midpoints, and divide it by their standard deviation.
    support : (lo, hi) or mapping by column, optional
        The lowest and the highest possible value. They close open ends, such as "70 or more", and
        bound the ranges that missing cells get.
    random_state : int or RandomState, optional
        Has no effect, since nothing in the fit is random.
    n_jobs : int, optional
        The most threads that the fit uses; by default all.

    Attributes
    ----------
    decomposition_ : Decomposition
        The factors of the fitted matrix: with `standardize`, of ``(X - mean_) / scale_``.
    components_ : ndarray of shape (n_components, n_features)
        The orthonormal rows that are nearest to the columns of the midpoint of ``V``. Those
        beyond the rank of the data are zero.
    mean_, scale_ : ndarray of shape (n_features,)
        What is subtracted from each column, and what it is then divided by.
    n_iter_ : int
        The steps that "joint" took; 1 for the other methods.

    Examples
    --------
    >>> from ivmf import ISVD, IntervalArray
    >>> X = IntervalArray([[3, 4], [6, 8]], [[6, 8], [12, 16]])
    >>> ISVD(1).fit_transform(X).round(6)
    array([[ 5., 10.],
           [10., 20.]])
    """

    _stored = ("decomposition_", "components_", "n_iter_", "mean_", "scale_", "_columns", "_filler")

    def __init__(
        self,
        n_components: Rank = 2,
        *,
        method: Method = "joint",
        target: Target = "b",
        alignment: Alignment = "optimal",
        standardize: bool = False,
        support: Any = None,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.target = target
        self.alignment = alignment
        self.standardize = standardize
        self.support = support
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Decompose `X`, of shape (n_rows, n_features), with finite or missing cells."""
        with nullcontext() if self.n_jobs is None else at_most_threads(thread_count(self.n_jobs)):
            return self._fit(X)

    def _fit(self, X: Any) -> Self:
        settings = Settings(
            self.method, self.target, self.alignment, self.max_iter, self.tol, self.verbose
        )
        self._check_choice("standardize", [False, True])
        matrix = self._read_to_fit(X)
        self._begin_fit(*defining_arrays(matrix.cells))
        matrix, rank = self._prepare(matrix, self.n_components)
        self.mean_, self.scale_ = np.zeros(matrix.shape[1]), np.ones(matrix.shape[1])
        if self.standardize:
            moments = Moments.of(matrix)
            mean, scale = moments.mean, moments.scale(matrix.unit)
            self.mean_, self.scale_ = mean * matrix.unit, scale * matrix.unit
            matrix = matrix.standardized(mean, scale)
        self.decomposition_, self.n_iter_ = settings.decompose(settings.spectra(matrix, rank), rank)
        W = _nearest_orthonormal(midpoint(self.decomposition_.V))
        self.components_ = matrix.processes.broadcast(W.T)
        return self

    def _h_mean_of_fit(self, X: Any) -> float:
        """Score `decomposition_` against the matrix that was fitted."""
        matrix = IntervalOperator.of(X, self.support)
        if self.standardize:
            matrix = matrix.standardized(self.mean_ / matrix.unit, self.scale_ / matrix.unit)
        return self.decomposition_._h_mean(matrix)

    def _as_fitted(self, X: Operator, unit: float = 1.0) -> Operator:
        return X.centred(self.mean_ / unit, self.scale_ / unit) if self.standardize else X

    def transform(self, X: Any) -> Array:
        """Return ``[lo @ W, hi @ W]``, of shape (n_rows, 2 n_components); W is `components_`.T.

        Euclidean distance between these rows is the interval distance between the projected rows.
        """
        return np.hstack(
            [self._as_fitted(end) @ self.components_.T for end in operators_of(self._read(X))]
        )

    def transform_interval(self, X: Any) -> Any:
        """Enclose ``x @ W`` for every point x of each row's box; shape (n_rows, n_components).

        The IntervalArray keeps a DataFrame's labels, as ``index`` and ``columns`` and in
        ``to_frame()``. After ``set_output(transform="pandas")`` it is that frame.
        """
        return self._enclose_scores(X)

    def inverse_transform(self, X: Any) -> IntervalArray:
        """Take the output of `transform` back to ranges. Ends that cross meet at their mean."""
        scores, axes = Ends(*np.hsplit(self._read_scores(X), 2)), self.components_ * self.scale_
        return repaired_rows(
            lambda span: scores.map(lambda end: end[span] @ axes + self.mean_),
            (len(scores.lo), self.n_features_in_),
        )

    @property
    def _n_features_out(self) -> int:
        return 2 * len(self.components_)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Name the columns of `transform`: ``isvd0_lo``, ``isvd1_lo``, ..., ``isvd0_hi``, ..."""
        stems = super().get_feature_names_out(input_features)[: len(self.components_)]
        return np.concatenate([stems + "_lo", stems + "_hi"])


def _nearest_orthonormal(V: Array) -> Array:
    """Return the polar factor of the columns that are not zero, and zeros for those that are."""
    W, live = np.zeros_like(V), V.any(axis=0)
    if live.any():
        W[:, live] = polar(V[:, live])[0]
    return W

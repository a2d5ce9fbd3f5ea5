"""Non-negative factorization of ranges, as a scikit-learn transformer."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any, Literal, Self

import numpy as np
from scipy.optimize import nnls
from sklearn.exceptions import ConvergenceWarning

from ivmf._runtime import communicator
from ivmf._runtime.advice import still_improving
from ivmf._runtime.threads import at_most_threads, thread_count
from ivmf._runtime.warn import warn
from ivmf.decomposition.base import Decomposer
from ivmf.decomposition.checking import Matrix, defining_arrays, first_cell, stored_cells
from ivmf.decomposition.factors import Ends, repaired_rows
from ivmf.decomposition.interval_operator import operators_of
from ivmf.decomposition.nmf_solvers import SOLVERS, factorize
from ivmf.decomposition.operators import Array
from ivmf.decomposition.preparation import Rank
from ivmf.interval import IntervalArray


class IntervalNMF(Decomposer):
    """Write each row of ranges as a non-negative mix of a few non-negative parts.

    This minimises ``‖lo - U V_lo‖² + ‖hi - U V_hi‖²``, with one `U` for both ends: the I-NMF of
    Li et al. On points it is ordinary NMF.

    Parameters
    ----------
    n_components : int or "auto", default=2
        The number of parts. "auto" takes the rank, up to 50, that best predicts held-out cells.
    solver : {"hals", "mu"}, default="hals"
        Hierarchical alternating least squares with extrapolation, or the slower multiplicative
        updates of Li et al.
    support : (lo, hi) or mapping by column, optional
        The lowest and the highest possible value. They close open ends, such as "70 or more", and
        bound the ranges that missing cells get.
    max_iter : int, default=2000
        The most steps to take. It warns if they were too few.
    tol : float, default=1e-5
        Stop at a step that gains less than this share of the loss.
    random_state : int or RandomState, optional
        Seeds the starting factors.
    n_jobs : int, optional
        The most threads that the fit uses; by default all.
    verbose : bool, default=False
        Show progress.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The mean of the two ends' parts. Rows have unit length, so that `U` is in the data's units,
        and the part that contributes most comes first.
    components_lo_, components_hi_ : ndarray of shape (n_components, n_features)
        ``V_lo`` and ``V_hi``. The loss does not order them, so single entries may cross.
    loss_history_ : ndarray of shape (n_steps,)
        The loss after each step, as a share of the data's sum of squares.
    n_iter_ : int

    References
    ----------
    Li, Di Mauro, Candan and Sapino, "Matrix Factorization with Interval-Valued Data",
    IEEE TKDE, doi:10.1109/TKDE.2019.2942310.

    Examples
    --------
    >>> from ivmf import IntervalArray, IntervalNMF
    >>> X = IntervalArray([[2, 3], [4, 6]], [[4, 5], [8, 10]])
    >>> nmf = IntervalNMF(1, random_state=0).fit(X)
    >>> nmf.components_, nmf.transform(X).ravel()
    (array([[0.6, 0.8]]), array([ 5., 10.]))
    >>> nmf.inverse_transform([[15]])
    IntervalArray([[[6, 12], [9, 15]]], shape=(1, 2))
    """

    _stored = (
        "components_",
        "components_lo_",
        "components_hi_",
        "loss_history_",
        "n_iter_",
        "_columns",
        "_filler",
    )

    def __init__(
        self,
        n_components: Rank = 2,
        *,
        solver: Literal["hals", "mu"] = "hals",
        support: Any = None,
        max_iter: int = 2000,
        tol: float = 1e-5,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.solver = solver
        self.support = support
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the parts of `X`, of shape (n_rows, n_features), non-negative or missing."""
        if communicator.current().size > 1:
            raise ValueError("IntervalNMF runs in one process: fit it without MPI, or use ISVD")
        self._check_choice("solver", SOLVERS)
        self._check_number("max_iter", 1, integer=True)
        self._check_number("tol", 0)
        threads = thread_count(self.n_jobs)
        matrix = self._read_to_fit(X)
        random = np.random.default_rng(self._begin_fit(*defining_arrays(matrix.cells)))
        matrix, rank = self._prepare(matrix, self.n_components)
        with (
            nullcontext() if self.n_jobs is None else at_most_threads(threads),
            matrix.lo.limit_threads(),
        ):
            V, state = factorize(
                matrix, rank, self.solver, self.max_iter, self.tol, random, self.verbose
            )
        self.components_lo_, self.components_hi_, self.components_ = V.lo, V.hi, V.mid
        self.loss_history_, self.n_iter_ = np.array(state.losses), state.iteration
        if not state.converged:
            warn(still_improving("IntervalNMF", self.max_iter), ConvergenceWarning)
        return self

    def _check_signs(self, cells: Matrix, source: Any) -> None:
        lo = stored_cells(cells).lo
        if (is_negative := (lo < 0) & np.isfinite(lo)).any():
            place, cell = first_cell(cells, is_negative, source)
            raise ValueError(
                f"Negative values in data: {place} reaches down to {cell.lo:g}. Shift or clip the "
                "cells, or use ISVD, which takes any sign"
            )

    def transform(self, X: Any) -> Array:
        """Return `U`, of shape (n_rows, n_components): each row's best non-negative weights."""
        lo, hi = operators_of(self._read(X))
        # With [V_lo V_hi]' = QR, a row's problem shrinks to min |R u - Q'x| over u >= 0.
        Q, R = np.linalg.qr(np.vstack([self.components_lo_.T, self.components_hi_.T]))
        Q_lo, Q_hi = np.vsplit(Q, 2)
        U = lo @ Q_lo + hi @ Q_hi
        for row, size in zip(U, np.abs(U).max(axis=1), strict=True):
            if size:
                row[:] = size * nnls(R, row / size, maxiter=100 * len(R))[0]
        return U

    def inverse_transform(self, X: Any) -> IntervalArray:
        """Take weights back to ranges. Ends that cross meet at their mean."""
        U, parts = self._read_scores(X), Ends(self.components_lo_, self.components_hi_)
        return repaired_rows(
            lambda span: parts.map(lambda V: U[span] @ V), (len(U), self.n_features_in_)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

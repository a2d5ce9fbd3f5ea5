"""Principal components of rows that are boxes."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np

from ivmf.decomposition.base import Decomposer
from ivmf.decomposition.eigen import leading_eigenpairs
from ivmf.decomposition.factors import reciprocal
from ivmf.decomposition.interval_operator import operators_of
from ivmf.decomposition.operators import Array, Operator
from ivmf.decomposition.spectra import truncated_svd
from ivmf.decomposition.standardize import Moments

# The variance inside a cell, as a share of its squared radius.
_INNER_VARIANCE = {"centers": 0.0, "vertices": 1.0, "complete": 1 / 3}


class IntervalPCA(Decomposer):
    """Principal component analysis of ranges, with orthogonal axes.

    Parameters
    ----------
    n_components : int, float or "auto", default=2
        The number of axes or, between 0 and 1, a share of the variance that they must exceed.
        "auto" takes the number, up to 50, that best predicts held-out cells.
    method : {"centers", "vertices", "complete"}, default="centers"
        What a row stands for: its midpoint, the corners of its box, or a uniform spread through
        the box. On points all three are ordinary PCA.
    standardize : bool, default=False
        Divide each column by its standard deviation under that method, with divisor ``n_rows``.
    support : (lo, hi) or mapping by column, optional
        The lowest and the highest possible value. They close open ends, such as "70 or more", and
        bound the ranges that missing cells get.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal axes. As in scikit-learn, the largest entry of each is positive.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The variance along each axis, with divisor ``n_rows - 1``, and its share of the total.
    loadings_ : ndarray of shape (n_features, n_components)
        The correlation of each column with each component.
    mean_, scale_ : ndarray of shape (n_features,)
        What is subtracted from each column, and what it is then divided by.

    Examples
    --------
    >>> from ivmf import IntervalArray, IntervalPCA
    >>> X = IntervalArray([[0, 1], [4, 1]], [[2, 1], [6, 1]])
    >>> pca = IntervalPCA(1).fit(X)
    >>> pca.transform(X)
    array([[-2.],
           [ 2.]])
    >>> pca.transform_interval(X)
    IntervalArray([[[-3, -1]],
                   [[1, 3]]], shape=(2, 1))
    """

    _stored = (
        "components_",
        "explained_variance_",
        "explained_variance_ratio_",
        "loadings_",
        "mean_",
        "scale_",
        "_columns",
        "_filler",
    )

    def __init__(
        self,
        n_components: float | Literal["auto"] = 2,
        *,
        method: Literal["centers", "vertices", "complete"] = "centers",
        standardize: bool = False,
        support: Any = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.standardize = standardize
        self.support = support

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the axes of `X`, of shape (n_rows, n_features), with finite or missing cells."""
        self._check_choice("method", _INNER_VARIANCE)
        self._check_choice("standardize", [False, True])
        matrix, wanted = self._read_to_fit(X), self.n_components
        n_rows = matrix.shape[0]
        share = float(wanted) if isinstance(wanted, Real) and 0 < float(wanted) < 1 else None
        if not (share or isinstance(wanted, Integral) or wanted == "auto"):
            raise ValueError(
                'n_components must be an integer, "auto", or a share of the variance above 0 and '
                f"below 1, not {wanted!r}"
            )
        matrix, rank = self._prepare(matrix, 1 if share else wanted)
        if n_rows == 1:
            raise ValueError("1 sample has no variance: IntervalPCA needs at least 2 rows")

        mean, deviation, within = moments = Moments.of(matrix, _INNER_VARIANCE[self.method])
        scale = moments.scale(matrix.unit) if self.standardize else None
        divisor, unit = (1.0, matrix.unit) if scale is None else (scale, 1.0)
        centred, within = matrix.mid.centred(mean, scale), within / divisor / divisor
        spread = deviation / divisor
        total = n_rows * float(spread @ spread)
        with centred.limit_threads():
            if share:
                squares, V = _axes_exceeding(centred, within, share * total)
            else:
                squares, V = _axes(centred, within, rank)

        self.components_ = V.T
        self.explained_variance_ = squares / (n_rows - 1) * unit * unit
        self.explained_variance_ratio_ = squares / (total or np.inf)
        self.loadings_ = V * np.sqrt(squares / n_rows) * reciprocal(spread)[:, None]
        self.mean_ = mean * matrix.unit
        self.scale_ = np.ones_like(mean) if scale is None else scale * matrix.unit
        return self

    def _as_fitted(self, X: Operator, unit: float = 1.0) -> Operator:
        return X.centred(self.mean_ / unit, self.scale_ / unit if self.standardize else None)

    def transform(self, X: Any) -> Array:
        """Return the scores of the rows' midpoints, of shape (n_rows, n_components)."""
        lo, hi = operators_of(self._read(X))
        return self._as_fitted(lo.half_sum(hi)) @ self.components_.T

    def transform_interval(self, X: Any) -> Any:
        """Enclose the scores of every point of each row's box; shape (n_rows, n_components).

        The IntervalArray keeps a DataFrame's labels, as ``index`` and ``columns`` and in
        ``to_frame()``. After ``set_output(transform="pandas")`` it is that frame.
        """
        return self._enclose_scores(X)

    def inverse_transform(self, X: Any) -> Array:
        """Take scores back to points in the original columns."""
        return np.asarray(self._read_scores(X) @ (self.components_ * self.scale_) + self.mean_)


def _axes(X: Operator, within: Array, rank: int) -> tuple[Array, Array]:
    """Return the leading eigenpairs of ``X.T @ X + diag(within)``."""
    if within.any():
        scatter = X.gram().plus_diagonal(within)
        squares, V = leading_eigenpairs(scatter, rank, approximate=X.is_costly)
    else:
        s, V = truncated_svd(X, rank, approximate=X.is_costly)
        # Axes without variance come back as zeros, which QR replaces with orthonormal ones.
        squares, V = s**2, V if s.all() else np.linalg.qr(V)[0]
    # The first of the largest entries decides, so that rounding does not break a tie.
    sizes = np.abs(V.T, order="C")
    deciding = (sizes >= (1 - 1e-9) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    V *= np.sign(V[deciding, np.arange(rank)])
    return X.processes.broadcast((np.maximum(squares, 0), V))


def _axes_exceeding(X: Operator, within: Array, least: float) -> tuple[Array, Array]:
    """Return the fewest axes whose eigenvalues add up to more than `least`."""
    most = X.shape[1] if within.any() else min(X.shape)
    # All axes of a formed Gram matrix cost little more than a few.
    rank = 16 if X.is_sparse or X.is_costly or most > X.shape[0] else most
    while True:
        squares, V = _axes(X, within, rank := min(rank, most))
        if squares.sum() > least or rank == most or not squares[-1]:
            count = 1 + int(np.count_nonzero(np.cumsum(squares[squares > 0])[:-1] <= least))
            return squares[:count], V[:, :count].copy()
        # No further axis adds more than the last one did.
        rank += max(rank, math.ceil((least - squares.sum()) / squares[-1]))

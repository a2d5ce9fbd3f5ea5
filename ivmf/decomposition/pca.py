"""Principal components of rows that are boxes."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np

from ivmf._runtime.memory import require_memory
from ivmf.decomposition.base import Decomposer
from ivmf.decomposition.eigen import leading_eigenpairs, leading_eigenpairs_of_sum
from ivmf.decomposition.factors import reciprocal
from ivmf.decomposition.rows import Array, Rows
from ivmf.decomposition.spectra import require_gram_memory, truncated_svd
from ivmf.decomposition.standardize import Moments, centred
from ivmf.decomposition.svd import check_rank
from ivmf.interval import IntervalArray

# The variance inside a cell, as a share of its squared radius.
_INNER_VARIANCE = {"centers": 0.0, "vertices": 1.0, "complete": 1 / 3}


class IntervalPCA(Decomposer):
    """Principal component analysis of ranges, with orthogonal axes.

    Parameters
    ----------
    n_components : int or float, default=2
        The number of axes or, between 0 and 1, a share of the variance that they must exceed.
    method : {"centers", "vertices", "complete"}, default="centers"
        What a row stands for: its midpoint, the corners of its box, or a uniform spread through
        the box. On points all three are ordinary PCA.
    standardize : bool, default=False
        Divide each column by its standard deviation under that method, with divisor ``n_rows``.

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

    mean_: Array
    scale_: Array

    def __init__(
        self,
        n_components: float = 2,
        *,
        method: Literal["centers", "vertices", "complete"] = "centers",
        standardize: bool = False,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.standardize = standardize

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the axes of `X`, of shape (n_rows, n_features), with finite or missing cells."""
        self._check_choice("method", _INNER_VARIANCE)
        self._check_choice("standardize", [False, True])
        rows, wanted = self._read_to_fit(X), self.n_components
        n_rows, n_features = rows.shape
        is_share = isinstance(wanted, Real) and 0 < float(wanted) < 1
        if not (is_share or isinstance(wanted, Integral)):
            raise ValueError(
                "n_components must be an integer, or a share of the variance above 0 and below 1, "
                f"not {wanted!r}"
            )
        rank = 1 if is_share else check_rank("n_components", wanted, rows.shape)
        if n_rows == 1:
            raise ValueError("1 sample has no variance: IntervalPCA needs at least 2 rows")
        rows = self._learn_gaps(rows, rank)

        mean, deviation, within = moments = Moments.of(rows, _INNER_VARIANCE[self.method])
        scale = moments.scale(rows.unit) if self.standardize else None
        divisor = 1.0 if scale is None else scale
        if is_share:
            rank = n_features if within.any() else min(rows.shape)
        squares, V = _axes(centred(rows.mid, mean, scale), within / divisor / divisor, rank)
        spread, unit = deviation / divisor, rows.unit if scale is None else 1.0
        shares = squares / (n_rows * float(spread @ spread) or np.inf)
        if is_share:
            rank = 1 + int(np.count_nonzero(np.cumsum(shares[shares > 0])[:-1] <= wanted))
            squares, shares, V = squares[:rank], shares[:rank], V[:, :rank].copy()

        self.components_ = V.T
        self.explained_variance_ = squares / (n_rows - 1) * unit * unit
        self.explained_variance_ratio_ = shares
        self.loadings_ = V * np.sqrt(squares / n_rows) * reciprocal(spread)[:, None]
        self.mean_ = mean * rows.unit
        self.scale_ = np.ones_like(mean) if scale is None else scale * rows.unit
        return self

    @property
    def n_components_(self) -> int:
        """The number of axes that were kept."""
        return len(self.components_)

    def transform(self, X: Any) -> Array:
        """Return the scores of the rows' midpoints, of shape (n_rows, n_components)."""
        return self._transform(self._read(X))

    def _transform(self, cells: IntervalArray) -> Array:
        mid = Rows.of(cells.lo).mean_with(Rows.of(cells.hi))
        return centred(mid, self.mean_) @ (self.components_ / self.scale_).T

    def transform_interval(self, X: Any) -> Any:
        """Enclose the scores of every point of each row's box; shape (n_rows, n_components).

        The IntervalArray keeps a DataFrame's labels, as ``index`` and ``columns`` and in
        ``to_frame()``. After ``set_output(transform="pandas")`` it is that frame.
        """
        return self._labelled((self._read(X) - self.mean_) @ (self.components_ / self.scale_).T, X)

    def inverse_transform(self, X: Any) -> Array:
        """Take scores back to points in the original columns."""
        return np.asarray(self._read_scores(X) @ (self.components_ * self.scale_) + self.mean_)


def _axes(X: Rows, within: Array, rank: int) -> tuple[Array, Array]:
    """Return the leading eigenpairs of ``X.T @ X + diag(within)``."""
    if within.any():
        squares, V = _axes_of_boxes(X, within, rank)
    else:
        s, V = truncated_svd(X, rank)
        # Axes without variance come back as zeros, which QR replaces with orthonormal ones.
        squares, V = s**2, V if s.all() else np.linalg.qr(V)[0]
    # The first of the largest entries decides, so that rounding does not break a tie.
    is_largest = np.abs(V) >= (1 - 1e-9) * np.abs(V).max(axis=0)
    signs = np.sign(V[is_largest.argmax(axis=0), np.arange(rank)])
    return X.processes.broadcast((np.maximum(squares, 0), V * signs))


def _axes_of_boxes(X: Rows, within: Array, rank: int) -> tuple[Array, Array]:
    """Work on the rows themselves if they are far smaller than their Gram matrix."""
    (n, m), remedy = X.shape, "use the method of centers, which does not need it"
    if 4 * n <= m:
        require_memory(3 * 8 * n * m, "a copy of the midpoints", remedy)
        found = leading_eigenpairs_of_sum(X.processes.concatenate(X[:]), within, rank)
        if found := X.processes.broadcast(found):
            return found
    require_gram_memory(m, 6, remedy)
    scatter = X.gram()
    scatter[np.diag_indices_from(scatter)] += within
    return leading_eigenpairs(scatter, rank)

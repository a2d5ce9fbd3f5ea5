"""Principal components, pooled over draws."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import eigh
from scipy.sparse.linalg import svds

from ivmf._runtime.threads import blas_threads
from ivmf._typing import Floats, Integers
from ivmf.analysis.correlations import standardized
from ivmf.analysis.imputations import Imputations
from ivmf.analysis.pooling import About, check_interval

_REPLICATES, _MOST_REPLICATED_CELLS = 200, 5e7
_LARGEST_GRAM = 500


@dataclass(frozen=True)
class Components:
    """What `pca` returns. The first three have intervals, such as `scores_lower`, `scores_upper`.

    Attributes
    ----------
    loadings : DataFrame of shape (columns, components)
        The axes times the roots of their variances: correlations, if the columns were standardised.
        A column that is constant, empty or wholly beyond a limit has NaN.
    scores : DataFrame of shape (rows, components)
        Their intervals come from the row's own hidden cells, so a measured row's is a point.
    explained_variance_ratio, explained_variance : Series

    Examples
    --------
    >>> import ivmf
    >>> pca(ivmf.BayesianMF(random_state=0).fit([[1, 2], [2, 4], [3, 5]]), 1).scores.shape
    (3, 1)
    """

    loadings: pd.DataFrame
    loadings_lower: pd.DataFrame
    loadings_upper: pd.DataFrame
    scores: pd.DataFrame
    scores_lower: pd.DataFrame
    scores_upper: pd.DataFrame
    explained_variance_ratio: "pd.Series[float]"
    explained_variance_ratio_lower: "pd.Series[float]"
    explained_variance_ratio_upper: "pd.Series[float]"
    explained_variance: "pd.Series[float]"


def _of_covariance(covariance: Floats, count: int) -> tuple[Floats, Floats]:
    """Return the leading loadings, and the share of the trace that each has."""
    m, trace = len(covariance), np.trace(covariance) or 1
    variances, axes = eigh(covariance, subset_by_index=(m - count, m - 1), check_finite=False)
    variances = np.maximum(variances[::-1], 0)
    return axes[:, ::-1] * np.sqrt(variances), variances / trace


def _leading(x: Floats, count: int) -> tuple[Floats, Floats]:
    """Likewise for the covariance ``xᵀx``, which is not formed if it would be large."""
    side = min(x.shape)
    if side > max(_LARGEST_GRAM, 4 * count):
        _, roots, axes = svds(x, count, v0=np.cos(np.arange(side)))
        loadings = (axes.T * roots)[:, np.argsort(roots)]
    elif side == x.shape[1]:
        return _of_covariance(x.T @ x, count)
    else:
        loadings = x.T @ eigh(x @ x.T, subset_by_index=(side - count, side - 1))[1]
    loadings = loadings[:, ::-1]
    return loadings, (loadings**2).sum(axis=0) / (np.vdot(x, x) or 1)


def _resampled(x: Floats, rows: Integers, count: int, standardize: bool) -> tuple[Floats, Floats]:
    """Likewise for some rows of `x`, once they are centred and perhaps standardised again."""
    n, m = x.shape
    weights = np.bincount(rows, minlength=n).astype(float)
    weighted, means = x * np.sqrt(weights)[:, None], weights @ x / n
    squares = np.einsum("ij,ij->j", weighted, weighted)
    left = squares - n * means**2  # It is rounding error if the rows share one value.
    units = np.sqrt(np.where(left > 1e-12 * squares, left if standardize else 1, np.inf))
    if m <= min(n, _LARGEST_GRAM):
        covariance = weighted.T @ weighted - n * np.outer(means, means)
        return _of_covariance(covariance / np.outer(units, units), count)
    return _leading((x[rows] - means) / units, count)


def _around(estimate: Floats, replicates: Floats, level: float) -> tuple[Floats, Floats]:
    """Return an interval that lies about the estimate as the replicates do about their median."""
    low, middle, high = np.quantile(replicates, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0)
    return estimate + (low - middle), estimate + (high - middle)


def pca(
    model: Any,
    n_components: int = 2,
    *,
    standardize: bool = True,
    level: float = 0.9,
    about: About = "population",
) -> Components:
    """Return the principal components of the mean of the draws' covariances.

    Each column is on the model's scale. For the intervals of the loadings, each draw's own are
    first rotated onto the pooled ones, so they show the columns' places relative to one another.

    Parameters
    ----------
    model : fitted BayesianImputer or BayesianMF
    n_components : int, default=2
    standardize : bool, default=True
        Give each column a variance of 1.
    level, about
        As for `summary`. For the population, each draw's rows are resampled as well.

    Returns
    -------
    Components

    Examples
    --------
    >>> import ivmf
    >>> table, _ = ivmf.datasets.make_laboratory(random_state=0)
    >>> model = ivmf.BayesianImputer(random_state=0).fit(table)
    >>> pca(model).loadings.columns.tolist()
    ['component_1', 'component_2']
    """
    check_interval(level, about)
    table = Imputations.of(model)
    draws = table.of_varying()
    count, n, m = draws.shape
    if not isinstance(n_components, Integral) or not 1 <= n_components <= min(n - 1, m):
        raise ValueError(
            f"n_components={n_components} is out of range: {n} rows and {m} columns that vary have "
            f"{min(n - 1, m)} components"
        )

    centres = draws.mean(axis=1, keepdims=True)
    prepared = standardized(draws) if standardize else draws - centres
    prepared /= (n if standardize else n - 1) ** 0.5
    random, rotated, explained = np.random.default_rng(table.seed), [], []
    wanted = int(np.clip(_MOST_REPLICATED_CELLS / (n * m), count, _REPLICATES))
    with blas_threads(1):  # The products are small, and SciPy's idle threads spin against NumPy's.
        loadings, shares = _leading(np.vstack(list(prepared)), n_components)
        loadings *= np.where(loadings.max(axis=0) < -loadings.min(axis=0), -1, 1) / count**0.5
        for k in range(wanted if about == "population" else count):
            rows = random.integers(n, size=n) if about == "population" else np.arange(n)
            own, own_shares = _resampled(prepared[k % count], rows, n_components, standardize)
            left, _, right = np.linalg.svd(own.T @ loadings)  # Procrustes' rotation
            rotated.append(own @ (left @ right))
            explained.append(own_shares)
    variances = (loadings**2).sum(axis=0)
    largest = 1 if standardize else np.inf
    loading_ends = np.clip(_around(loadings, np.array(rotated), level), -largest, largest)
    share_ends = np.clip(_around(shares, np.array(explained), level), 0, 1)

    units = np.sqrt(draws.var(axis=1, ddof=1).mean(axis=0))[:, None] if standardize else 1
    axes = loadings / np.sqrt(np.where(variances > 0, variances, 1)) / units
    scores = draws @ axes - centres.mean(axis=0) @ axes
    tails = [(1 - level) / 2, 0.5, (1 + level) / 2]
    low, middle, high = np.quantile(np.sort(scores, axis=0), tails, axis=0, method="weibull")

    names = pd.Index([f"component_{k + 1}" for k in range(n_components)], name="component")
    by_column = np.full((3, len(table.columns), n_components), np.nan)
    by_column[:, table.varying] = loadings, *loading_ends
    fields: list[Any] = [pd.DataFrame(each, table.columns, names) for each in by_column]
    fields += [pd.DataFrame(each, table.rows, names) for each in (middle, low, high)]
    fields += [pd.Series(each, names) for each in (shares, *share_ends, variances)]
    return Components(*fields)

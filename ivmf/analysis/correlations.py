"""Correlations between columns."""

from itertools import combinations_with_replacement
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.polynomial import Chebyshev
from scipy.special import stdtrit

from ivmf._runtime.memory import require_memory
from ivmf._runtime.threads import blas_threads
from ivmf._typing import Floats
from ivmf.analysis.imputations import FEWEST_DRAWS, Imputations
from ivmf.analysis.pooling import About, Estimate, check_interval, rubin

_LARGEST = 1 - 1e-15  # keeps Fisher's z finite
_TILE = 160  # The pairs of this many columns with as many others stay in the cache.


def standardized(values: Floats) -> Floats:
    """Give each column of each table a mean of 0 and a mean square of 1, unless it is constant."""
    centred = values - values.mean(axis=-2, keepdims=True)
    spans = np.ptp(centred, axis=-2, keepdims=True)
    centred /= np.where(spans > 0, spans, np.inf)  # so that no square overflows
    squares = np.einsum("...ij,...ij->...j", centred, centred)[..., None, :]
    centred /= np.sqrt(np.where(spans > 0, squares, 1) / values.shape[-2])
    scores: Floats = centred
    return scores


def _pearson(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return Fisher's z of each standardised column of `x` with each of `y`, and its variance.

    That is 1 / (n - 3) for normal data. Heavy tails raise it, by the mean square of each row's
    influence, ``xy - r (x² + y²) / 2``, over that of normal data, ``(1 - r²)²``.
    """
    n, xx, yy = len(x), x * x, y * y
    r = np.clip(x.T @ y / n, -_LARGEST, _LARGEST)
    even, odd = xx.T @ yy, (xx * x).T @ y + x.T @ (yy * y)
    fourths = np.add.outer(*(np.einsum("ij,ij->j", each, each) for each in (xx, yy)))
    influence = (even - r * odd + r**2 * (fourths / 4 + even / 2)) / n
    return np.arctanh(r), np.clip(influence / (1 - r**2) ** 2, 1, n) / (n - 3)


def _ranks(values: Floats) -> Floats:
    from scipy.stats import rankdata  # slow to import

    return np.asarray(rankdata(values, axis=1))


def _spearman(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Likewise for ranks, with the variance of Bonett and Wright (2000)."""
    r = np.clip(x.T @ y / len(x), -_LARGEST, _LARGEST)
    return np.arctanh(r), (1 + r**2 / 2) / (len(x) - 3)


def correlation(
    model: Any,
    *,
    method: Literal["pearson", "spearman"] = "pearson",
    level: float = 0.9,
    about: About = "population",
) -> Estimate:
    """Return the correlation of each pair of columns, with its interval.

    Parameters
    ----------
    model : fitted BayesianImputer or BayesianMF
    method : {"pearson", "spearman"}, default="pearson"
        Pearson's is taken on the model's scales: of the logarithms, where a column has those.
    level, about
        As for `summary`.

    Returns
    -------
    Estimate
        Three square DataFrames. A column that is constant, empty or wholly beyond a limit has NaN.

    Examples
    --------
    >>> import ivmf
    >>> table, _ = ivmf.datasets.make_laboratory(random_state=0)
    >>> model = ivmf.BayesianImputer(random_state=0).fit(table)
    >>> bool(correlation(model).lower.loc["Cd", "Zn"] > 0.5)
    True
    """
    check_interval(level, about)
    methods = {"pearson": _pearson, "spearman": _spearman}
    if method not in methods:
        raise ValueError(f"method must be 'pearson' or 'spearman', not {method!r}")
    table = Imputations.of(model)
    n, m = table.lo.shape
    if n < 4:
        raise ValueError(f"a correlation's interval needs at least 4 rows, and the table has {n}")
    require_memory(40 * m * m, f"correlating {m:,} columns", "fit fewer of them")
    draws = table.of_varying()
    draws = standardized(_ranks(draws) if method == "spearman" else draws)
    # Each pair has its own degrees of freedom, and a t quantile is a smooth function of 1 / df.
    quantile = Chebyshev.interpolate(
        lambda inverse: stdtrit(1 / inverse, (1 + level) / 2), 12, [0, 1 / (FEWEST_DRAWS - 1)]
    )
    varying, found = np.flatnonzero(table.varying), np.full((3, m, m), np.nan)
    tiles = [slice(start, start + _TILE) for start in range(0, len(varying), _TILE)]
    for a, b in combinations_with_replacement(tiles, 2):
        pairs = (methods[method](draw[:, a], draw[:, b]) for draw in draws)
        with blas_threads(1):
            z, error, df = rubin(pairs, np.inf, about)
        reach = error * quantile(1 / df)
        r = np.tanh([z, z - reach, z + reach])
        rows, cols = np.ix_(varying[a], varying[b])
        found[:, rows, cols] = found[:, cols, rows] = (r + r.swapaxes(1, 2)) / 2 if a == b else r
    found[:, varying, varying] = 1
    return Estimate(*(pd.DataFrame(r, table.columns, table.columns, copy=False) for r in found))

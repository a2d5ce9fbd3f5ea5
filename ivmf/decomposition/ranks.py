"""The accuracy of the interval SVD at several ranks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ivmf._runtime.threads import within_quota
from ivmf.decomposition.factors import Target
from ivmf.decomposition.interval_operator import IntervalOperator
from ivmf.decomposition.pipelines import Alignment
from ivmf.decomposition.preparation import check_rank, prepare
from ivmf.decomposition.svd import Method, Settings


@within_quota()
def h_mean_by_rank(
    X: Any,
    ranks: Iterable[int] | None = None,
    *,
    method: Method = "joint",
    target: Target = "b",
    alignment: Alignment = "optimal",
    support: Any = None,
) -> dict[int, float]:
    """Compute the H-mean of :func:`ivmf.isvd` at several ranks.

    The singular vectors are computed once, for the highest rank. The H-mean rises with the rank,
    and depends on the data's origin, so to choose a rank use ``isvd(X, "auto")``.

    Parameters
    ----------
    X : IntervalArray, SparseIntervalArray, array or DataFrame of shape (n_rows, n_columns)
    ranks : iterable of int, optional
        By default 1 to 10, or as many as the matrix allows.
    method, target, alignment, support
        As in :func:`ivmf.isvd`.

    Returns
    -------
    dict
        The H-mean of each rank, in rising order of rank.

    Examples
    --------
    >>> from ivmf import IntervalArray, h_mean_by_rank
    >>> X = IntervalArray([[4, 0], [0, 3]], [[8, 0], [0, 6]])
    >>> {rank: round(score, 3) for rank, score in h_mean_by_rank(X).items()}
    {1: 0.4, 2: 1.0}
    """
    settings, matrix = Settings(method, target, alignment), IntervalOperator.of(X, support)
    if ranks is None:
        ranks = range(1, min(10, *matrix.shape) + 1)
    if not isinstance(ranks, Iterable):
        raise TypeError(f"ranks must list the ranks to try, as in range(1, 6), not be {ranks!r}")
    checked = sorted({check_rank("each rank", rank, matrix.shape) for rank in ranks})
    highest = max(checked, default=1)
    spectra = settings.spectra(prepare(matrix, highest, "rank").matrix, highest)
    return {rank: settings.decompose(spectra, rank)[0]._h_mean(matrix) for rank in checked}

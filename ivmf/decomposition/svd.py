"""The interval SVD as a function: check the arguments, then run one of the pipelines."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args

from ivmf._runtime.threads import within_quota
from ivmf.decomposition import pipelines
from ivmf.decomposition.factors import Decomposition, Target
from ivmf.decomposition.interval_operator import IntervalOperator
from ivmf.decomposition.joint import MAX_ITER, TOL, joint
from ivmf.decomposition.pipelines import Alignment
from ivmf.decomposition.preparation import Rank, prepare
from ivmf.decomposition.spectra import Spectra

Method = Literal["joint", "isvd0", "isvd1", "isvd2", "isvd3", "isvd4", "lp"]


@within_quota()
def isvd(
    X: Any,
    rank: Rank,
    *,
    method: Method = "joint",
    target: Target = "b",
    alignment: Alignment = "optimal",
    support: Any = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    verbose: bool = False,
) -> Decomposition:
    """Factor a matrix of ranges as ``U diag(S) Vᵀ``.

    On a matrix of points every method gives the truncated SVD.

    Parameters
    ----------
    X : IntervalArray, SparseIntervalArray, array, sparse matrix or DataFrame
        Of shape (n_rows, n_columns), with finite or missing cells. A missing one first gets the
        range that the rest of its row predicts. An array of shape (n_rows, n_columns, 2) holds
        lower and upper ends. A memory map without gaps is read in blocks. A sparse matrix, whose
        absent cells are zeros, is never made dense.
    rank : int or "auto"
        From 1 to ``min(n_rows, n_columns)``. "auto" takes the number of components, up to 50, that
        best predicts held-out midpoints, whatever the columns' origins and units.
    method : {"joint", "isvd0", "isvd1", "isvd2", "isvd3", "isvd4", "lp"}, default="joint"
        "joint" fits both ends at once, with oblique factors, and suits data of any sign. On
        non-negative data its H-mean is at least that of "isvd4". The others are as in [1]_:
        "isvd0" decomposes the midpoint, "isvd1" to "isvd4" suit non-negative data, and "lp" small
        matrices of narrow ranges.
    target : {"a", "b", "c"}, default="b"
        Which factors are intervals: all three, only `S`, or none. "joint" has only "b".
    alignment : {"optimal", "stable", "greedy"}, default="optimal"
        How "isvd1" to "isvd4" pair the two ends' vectors; see :func:`ivmf.linalg.align`.
    support : (lo, hi) or mapping by column, optional
        The lowest and the highest possible value, either of which may be None. They close open
        ends, so that "70 or more" becomes ``[70, hi]``, and the ranges of missing cells lie
        between them. Finite cells are never altered.
    max_iter : int, default=5000
        The most steps that "joint" takes. It warns if they were too few.
    tol : float, default=1e-5
        "joint" stops at a step that gains less than this share of its residual.
    verbose : bool, default=False
        Show the progress of "joint".

    Returns
    -------
    Decomposition
        In float64. Signs are fixed so that the columns of `V` sum to at least zero; for the methods
        of [1]_, the upper end's eigenvectors do. A singular value under 1e-11 of the largest counts
        as zero, and so do its vectors.

    References
    ----------
    .. [1] Li, Di Mauro, Candan and Sapino, "Matrix Factorization with Interval-Valued Data",
       IEEE TKDE, doi:10.1109/TKDE.2019.2942310.

    Examples
    --------
    >>> from ivmf import IntervalArray, isvd
    >>> X = IntervalArray([[3, 0], [0, 1]], [[4, 0], [0, 2]])
    >>> S = isvd(X, 2).S
    >>> S.lo.round(6), S.hi.round(6)
    (array([3., 1.]), array([4., 2.]))
    """
    settings = Settings(method, target, alignment, max_iter, tol, verbose)
    matrix, rank, _ = prepare(IntervalOperator.of(X, support), rank, "rank")
    return settings.decompose(settings.spectra(matrix, rank), rank)[0]


@dataclass(frozen=True)
class Settings:
    """The options of `isvd`, checked."""

    method: Method = "joint"
    target: Target = "b"
    alignment: Alignment = "optimal"
    max_iter: int = MAX_ITER
    tol: float = TOL
    verbose: bool = False

    def __post_init__(self) -> None:
        for name, kind in {"method": Method, "target": Target, "alignment": Alignment}.items():
            if (value := getattr(self, name)) not in get_args(kind):
                choices = ", ".join(map(repr, get_args(kind)))
                raise ValueError(f"{name} must be one of {choices}, not {value!r}")
        if self.method == "joint" and self.target != "b":
            raise ValueError(
                f"method 'joint' has only target 'b': for target {self.target!r}, choose one of "
                "the methods 'isvd0' to 'isvd4'"
            )
        if not (isinstance(self.max_iter, Integral) and self.max_iter >= 1):
            raise ValueError(f"max_iter must be an integer of at least 1, not {self.max_iter!r}")
        if not (isinstance(self.tol, Real) and self.tol >= 0):
            raise ValueError(f"tol must be a number of at least 0, not {self.tol!r}")

    def spectra(self, X: IntervalOperator, max_rank: int) -> Spectra:
        """Prepare the first step. "joint" needs only a good subspace, and not each vector in it."""
        return Spectra(X, max_rank, approximate=self.method == "joint" and X.lo.is_costly)

    def decompose(self, spectra: Spectra, rank: int) -> tuple[Decomposition, int]:
        """Return the factors and the number of steps taken, which is 1 for a direct method."""
        with spectra.X.lo.limit_threads():
            if self.method == "joint":
                return joint(spectra, rank, self.alignment, self.max_iter, self.tol, self.verbose)
            return getattr(pipelines, self.method)(spectra, rank, self.target, self.alignment), 1

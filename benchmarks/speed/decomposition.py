"""The decompositions against their scalar counterparts on the midpoints."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import blas, eigh
from scipy.sparse.linalg import svds
from sklearn.base import clone
from sklearn.decomposition import NMF, PCA
from sklearn.utils.extmath import randomized_svd

from benchmarks.realdata import data_folder, users_by_items
from benchmarks.speed.harness import Contest
from ivmf import (
    CMC,
    ISVD,
    Decomposition,
    IntervalArray,
    IntervalNMF,
    IntervalPCA,
    Observations,
    SparseIntervalArray,
    isvd,
)
from ivmf.datasets import make_uniform

RANK = 20


def gram_and_eigh(X: np.ndarray) -> np.ndarray:
    """Compute a scalar truncated SVD as fast as SciPy can, and return its singular values.

    That is one triangle of the smaller Gram matrix, only the leading eigenpairs, and one BLAS.
    """
    tall = X.shape[0] >= X.shape[1]
    gram = blas.dsyrk(1.0, X.T, trans=not tall, lower=True)
    wanted = (len(gram) - RANK, len(gram) - 1)
    values, vectors = eigh(gram, subset_by_index=wanted, check_finite=False, overwrite_a=True)
    blas.dgemm(1.0, X.T, vectors / np.sqrt(values), trans_a=tall)
    return np.sqrt(values[::-1])


def make_structured(n_rows: int, n_cols: int) -> IntervalArray:
    """Draw non-negative ranges whose singular values fall like 1 / k, as those of images do."""
    rng, k = np.random.default_rng(0), np.arange(1, 201)
    mid, rad = (
        (rng.standard_normal((n_rows, len(k))) / k) @ rng.standard_normal((len(k), n_cols))
        for _ in range(2)
    )
    return IntervalArray(mid - mid.min(), mid - mid.min() + np.abs(rad))


def _svd_contests(name: str, X: IntervalArray) -> Iterator[Contest]:
    mid = X.mid

    def same_scale(ours: Decomposition, peer: np.ndarray) -> tuple[bool, str]:
        # The two solve one problem only on points, so that is where they must be equal.
        on_points = np.allclose(isvd(mid, RANK, method="isvd4").S.mid, peer, rtol=1e-9)
        return bool(on_points and ours.S.contains(peer)[0]), "equal on the midpoints"

    def no_worse(ours: Decomposition, peer: Decomposition) -> tuple[bool, str]:
        scores = ours.h_mean(X), peer.h_mean(X)
        return scores[0] >= scores[1] - 1e-12, "H-mean {:.3f} / {:.3f}".format(*scores)

    def isvd4(_: int) -> Decomposition:
        return isvd(X, RANK, method="isvd4")

    size = "{} x {}".format(*X.shape)
    scalar = {"Gram and eigh": lambda _: gram_and_eigh(mid)}
    yield Contest(f"ISVD4-b {size}, {name}", isvd4, scalar, same_scale)
    yield Contest(f"Joint {size}, {name}", lambda _: isvd(X, RANK), {"ISVD4-b": isvd4}, no_worse)


def interval_svd(quick: bool) -> Iterator[Contest]:
    """Rank 20 of non-negative matrices, with a flat spectrum and with a falling one."""
    for shape in [(1000, 250)] if quick else [(1000, 250), (4000, 1000), (400, 4096)]:
        yield from _svd_contests("uniform", make_uniform(*shape, random_state=0))
        yield from _svd_contests("structured", make_structured(*shape))


def large_dense(quick: bool) -> Iterator[Contest]:
    """The default calls on both ends, against a randomized SVD of one."""
    for shape in [(600, 600)] if quick else [(600, 600), (6000, 6000), (10_000, 4000)]:
        for name, make in {
            "uniform": partial(make_uniform, random_state=0),
            "structured": make_structured,
        }.items():
            yield from _randomized_contests("{} x {}, {}".format(*shape, name), make(*shape))


def _randomized_contests(name: str, X: IntervalArray) -> Iterator[Contest]:
    def randomized(matrix: np.ndarray) -> tuple[np.ndarray, ...]:
        return randomized_svd(matrix, RANK, random_state=0)

    def as_accurate(ours: Decomposition, _: object) -> tuple[bool, str]:
        U, s, Vt = randomized(X.mid)
        scores = ours.h_mean(X), Decomposition(U, s, Vt.T).h_mean(X)
        return scores[0] >= scores[1], "H-mean {:.4f} / {:.4f} of the midpoints' SVD".format(
            *scores
        )

    def as_much_variance(ours: IntervalPCA, _: object) -> tuple[bool, str]:
        theirs = PCA(RANK, svd_solver="randomized", random_state=0).fit(X.mid).explained_variance_
        ratio = np.min(ours.explained_variance_ / theirs)
        return bool(ratio > 1 - 1e-6), f"each variance at least {ratio:.4f} of the peer's"

    peer = {"randomized_svd": lambda _: randomized(X.hi)}
    yield Contest(f"Default isvd {name}", lambda _: isvd(X, RANK), peer, as_accurate)
    yield Contest(f"IntervalPCA {name}", lambda _: IntervalPCA(RANK).fit(X), peer, as_much_variance)


def make_ratings(n_rows: int, n_cols: int, n_cells: int) -> SparseIntervalArray:
    """Draw ranges around 1 to 5, in rows and columns whose popularity follows a power law."""
    random = np.random.default_rng(0)
    rows, cols = (
        side * random.random(n_cells) ** power for side, power in ((n_rows, 2), (n_cols, 3))
    )
    lo = random.integers(1, 6, n_cells) - random.random(n_cells)
    return Observations.from_positions(
        rows.astype(int),
        cols.astype(int),
        lo,
        lo + 2 * random.random(n_cells),
        shape=(n_rows, n_cols),
    ).to_sparse()


def sparse_svd(quick: bool) -> Iterator[Contest]:
    """Rank 20 of sparse, non-negative ranges, against ARPACK on one end."""
    yield from _sparse_contests("100,000 made-up cells", make_ratings(2000, 5000, 10**5))
    if not quick:
        if data := data_folder():
            yield from _sparse_contests("Epinions", users_by_items(data, "epinions"))
        yield from _sparse_contests(
            "10 million made-up cells", make_ratings(200_000, 100_000, 10**7)
        )


def _sparse_contests(name: str, X: SparseIntervalArray) -> Iterator[Contest]:
    def same_values(ours: Decomposition, peer: tuple[np.ndarray, ...]) -> tuple[bool, str]:
        is_equal = np.allclose(isvd(X.hi, RANK).S.hi, np.sort(peer[1])[::-1], rtol=1e-9)
        arrays = [
            getattr(end, part) for end in (X.lo, X.hi) for part in ("data", "indices", "indptr")
        ]
        sizes = (sum(each.nbytes for each in group) / 1e6 for group in (arrays, (ours.U, ours.V)))
        return bool(is_equal), "equal on one end; input {:.0f} MB, factors {:.0f}".format(*sizes)

    for method in ("isvd4", "joint"):
        yield Contest(
            f"Sparse {method}, {name}",
            lambda _, method=method: isvd(X, RANK, method=method),
            {"svds": lambda _: svds(X.hi, RANK, random_state=0)},
            same_values,
        )


def interval_pca(quick: bool) -> Iterator[Contest]:
    """The cheapest method and the dearest."""
    X = make_uniform(2000 if quick else 10_000, 200, random_state=0)
    mid = X.mid
    for method in ("centers", "vertices"):

        def check(ours: IntervalPCA, peer: PCA, method: str = method) -> tuple[bool, str]:
            excess = ours.explained_variance_ / peer.explained_variance_ - 1
            if method == "centers":
                return bool(np.abs(excess).max() < 1e-9), "the same variances"
            return bool(excess.min() > 0), "larger variances, by the widths"

        yield Contest(
            f"IntervalPCA {len(X)} x 200, {method}",
            lambda _, method=method: IntervalPCA(RANK, method=method).fit(X),
            {"scikit-learn": lambda _: PCA(RANK).fit(mid)},
            check,
        )


def wide_pca(quick: bool) -> Iterator[Contest]:
    """The corners of a few boxes in many dimensions, whose scatter matrix has full rank."""
    for shape in [(20, 3000)] if quick else [(20, 3000), (100, 20_000)]:
        X = make_structured(*shape)
        yield Contest(
            "IntervalPCA {} x {}, vertices".format(*shape),
            lambda _, X=X: IntervalPCA(5, method="vertices").fit(X).explained_variance_,
            {"scikit-learn": lambda _, mid=X.mid: PCA(5).fit(mid).explained_variance_},
            lambda ours, peer: (bool(np.all(ours > peer)), "larger variances, by the widths"),
        )


def reconstruction(quick: bool) -> Iterator[Contest]:
    """Multiplying out rank 5, against the product for the middle of the core."""
    for shape in [(1000, 100)] if quick else [(1000, 100), (100_000, 30)]:
        factors = isvd(make_structured(*shape), 5)
        yield Contest(
            "Reconstruct {} x {}".format(*shape),
            lambda _, f=factors: f.reconstruct(),
            {"NumPy": lambda _, f=factors: (f.U * f.S.mid) @ f.V.T},
            lambda ours, peer: (bool(np.allclose(ours.mid, peer)), "the same midpoints"),
        )


def interval_nmf(quick: bool) -> Iterator[Contest]:
    """Rank 10 of noisy parts. scikit-learn fits the same model, to ``[L H]``."""
    random = np.random.default_rng(0)
    for n, m in [(200, 20)] if quick else [(200, 20), (3000, 300)]:
        U = random.gamma(0.5, size=(n, 10))
        lo = U @ random.gamma(0.5, size=(10, m)) + random.random((n, m))
        X = IntervalArray(lo, lo + U @ random.gamma(0.1, size=(10, m)))
        both = np.hstack([X.lo, X.hi])

        def check(ours: IntervalNMF, peer: NMF, both: np.ndarray = both) -> tuple[bool, str]:
            losses = ours.loss_history_[-1], peer.reconstruction_err_**2 / np.vdot(both, both)
            return losses[0] <= 1.001 * losses[1], "loss {:.5f} / {:.5f}".format(*losses)

        yield Contest(
            f"IntervalNMF {n} x {m}",
            lambda _, X=X: IntervalNMF(10, random_state=0).fit(X),
            {"scikit-learn": lambda _, X=both: NMF(10, max_iter=2000, random_state=0).fit(X)},
            check,
        )


def one_row(quick: bool) -> Iterator[Contest]:
    """Transforming one row of a DataFrame, against the same row without labels.

    Nothing about a frame is remembered between calls.
    """
    for m in (30, 3000):
        X, names = make_uniform(50, m, random_state=0), [f"x{j}" for j in range(m)]
        for kind, cells, frame in (
            ("numbers", IntervalArray(X.lo), pd.DataFrame(X.lo, columns=names)),
            ("intervals", X, X.to_frame(columns=names)),
        ):
            for model in (ISVD(5), CMC(2, random_state=0))[: 1 if quick else 2]:
                labelled, plain = clone(model).fit(frame), clone(model).fit(cells)
                yield Contest(
                    f"{type(model).__name__}, one row of {m} columns of {kind}",
                    lambda _, model=labelled, row=frame[:1]: model.transform(row),
                    {"IntervalArray": lambda _, model=plain, row=cells[:1]: model.transform(row)},
                    lambda ours, peer: (bool(np.allclose(ours, peer)), "the same answer"),
                    threads=(1,),
                )

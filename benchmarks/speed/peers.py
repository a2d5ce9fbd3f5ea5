"""Other implementations of the completion models. Each returns a function that predicts cells."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ivmf import Observations

Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]


def libmf(triples: np.ndarray, rank: int, epochs: int, threads: int) -> Predictor:
    """Run PyPI's libmf with a step and a penalty of 0.05. On two threads it sometimes deadlocks."""
    from libmf.mf import MF

    penalties = {"lambda_p1": 0, "lambda_q1": 0, "lambda_p2": 0.05, "lambda_q2": 0.05}
    model = MF(k=rank, nr_iters=epochs, nr_threads=threads, eta=0.05, quiet=True, **penalties)
    model.fit(triples)
    # Its predictions are silently wrong unless the pairs are in Fortran order.
    return lambda rows, cols: model.predict(np.asfortranarray(np.column_stack([rows, cols])))


def smurff(
    train: Observations,
    test: Observations,
    rank: int,
    sweeps: int,
    threads: int,
    col_features: np.ndarray | None = None,
) -> np.ndarray:
    """Run smurff's BPMF, or with features Macau, with adaptive noise. Return its predictions."""
    import smurff

    mean = train.lo.mean()
    fitted, scored = (
        sparse.coo_matrix((c.lo - mean, (c.row_positions, c.col_positions)), shape=c.matrix_shape)
        for c in (train, test)
    )
    session = smurff.TrainSession(
        priors=["normal", "normal" if col_features is None else "macau"],
        num_latent=rank,
        burnin=sweeps // 3,
        nsamples=sweeps - sweeps // 3,
        num_threads=threads,
        seed=0,
        verbose=0,
    )
    session.addTrainAndTest(fitted, scored, smurff.AdaptiveNoise())
    if col_features is not None:
        session.addSideInfo(1, col_features)
    predictions = {tuple(p.coords): p.pred_avg for p in session.run()}
    cells = zip(test.row_positions.tolist(), test.col_positions.tolist(), strict=True)
    return mean + np.array([predictions[cell] for cell in cells])


def myfm(
    train: Observations,
    test: Observations,
    rank: int,
    sweeps: int,
    col_features: np.ndarray,
    *,
    pattern: bool,
) -> np.ndarray:
    """Run myfm's Gibbs sampler in its fast form, with relation blocks. Return its predictions."""
    from myfm import MyFMRegressor, RelationBlock

    n, m = train.matrix_shape
    known = sparse.csr_matrix((np.ones(len(train)), (train.rows, train.cols)), (n, m))
    groups = [[sparse.eye(n)], [sparse.eye(m), sparse.csr_matrix(col_features)]]
    for side, matrix in zip(groups, (known, known.T), strict=True) if pattern else ():
        side.append(sparse.diags(np.maximum(matrix.getnnz(axis=1), 1) ** -0.5) @ matrix)

    def blocks(cells: Observations) -> list:
        sides = zip((cells.rows, cells.cols), groups, strict=True)
        return [RelationBlock(at, sparse.hstack(side, "csr")) for at, side in sides]

    model = MyFMRegressor(rank=rank, random_seed=0).fit(
        None,
        train.lo,
        X_rel=blocks(train),
        n_iter=sweeps,
        n_kept_samples=sweeps - sweeps // 3,
        group_shapes=[group.shape[1] for side in groups for group in side],
    )
    return model.predict(None, blocks(test))


def implicit_als(
    liked: sparse.csr_matrix, seen: sparse.csr_matrix, rank: int, weight: float
) -> np.ndarray:
    """Run implicit's ALS, and return each row's best ten of the columns that it has not seen."""
    from implicit.cpu.als import AlternatingLeastSquares

    liked.eliminate_zeros()
    model = AlternatingLeastSquares(rank, regularization=weight, num_threads=1, random_state=0)
    model.fit(liked, show_progress=False)
    return model.recommend(np.arange(seen.shape[0]), seen, N=10)[0]


def numpy_als(X: np.ndarray, ceiling: float, rank: int, truth: np.ndarray) -> np.ndarray:
    """Run Fro-CMC in batched NumPy, with the weight lowered geometrically.

    All rows' normal equations come from one matrix product and are solved in one call. It is told
    the `truth`, so that it can stop at the very sweep that reaches a relative error of 1e-6.
    """
    known = ~np.isnan(X)
    targets, measured = np.where(known, X, 0), known & (ceiling > X)
    random = np.random.default_rng(0)
    factors = [random.normal(scale=0.1, size=(size, rank)) for size in X.shape]
    alpha, upper = np.nanstd(X) * np.sqrt(X.shape).sum(), np.triu_indices(rank)
    estimate = factors[0] @ factors[1].T
    for _ in range(1000):
        for axis in (0, 1):
            active = (measured | (known & (estimate < ceiling))).astype(float)
            active, right = (active, targets) if axis == 0 else (active.T, targets.T)
            other, grams = factors[1 - axis], np.empty((X.shape[axis], rank, rank))
            triangles = active @ (other[:, upper[0]] * other[:, upper[1]])
            grams[:, upper[0], upper[1]] = grams[:, upper[1], upper[0]] = triangles
            grams += alpha * np.eye(rank)
            factors[axis] = np.linalg.solve(grams, ((active * right) @ other)[..., None])[..., 0]
            estimate = factors[0] @ factors[1].T
        if np.linalg.norm(estimate - truth) <= 1e-6 * np.linalg.norm(truth):
            break
        alpha *= 0.4  # The fastest of the rates that were tried.
    return estimate

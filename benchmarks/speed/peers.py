"""Other implementations of the completion models. Each returns a function that predicts cells."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ivmf import Observations

Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]


def libmf(triples: np.ndarray, rank: int, epochs: int, threads: int) -> Predictor:
    """Run PyPI's libmf with a step and a penalty of 0.05."""
    from libmf.mf import MF

    penalties = {"lambda_p1": 0, "lambda_q1": 0, "lambda_p2": 0.05, "lambda_q2": 0.05}
    model = MF(k=rank, nr_iters=epochs, nr_threads=threads, eta=0.05, quiet=True, **penalties)
    model.fit(triples)
    # Its predictions are silently wrong unless the pairs are in Fortran order.
    return lambda rows, cols: model.predict(np.asfortranarray(np.column_stack([rows, cols])))


def smurff(
    train: Observations, test: Observations, rank: int, sweeps: int, threads: int
) -> np.ndarray:
    """Run smurff's BPMF with adaptive noise, and return its predictions for `test`."""
    import smurff

    mean = train.lo.mean()
    fitted, scored = (
        sparse.coo_matrix((c.lo - mean, (c.row_positions, c.col_positions)), shape=c.matrix_shape)
        for c in (train, test)
    )
    session = smurff.TrainSession(
        priors=["normal", "normal"],
        num_latent=rank,
        burnin=sweeps // 3,
        nsamples=sweeps - sweeps // 3,
        num_threads=threads,
        seed=0,
        verbose=0,
    )
    session.addTrainAndTest(fitted, scored, smurff.AdaptiveNoise())
    predictions = {tuple(p.coords): p.pred_avg for p in session.run()}
    cells = zip(test.row_positions.tolist(), test.col_positions.tolist(), strict=True)
    return mean + np.array([predictions[cell] for cell in cells])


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

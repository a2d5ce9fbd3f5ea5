"""Both eigensolvers, against LAPACK."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag, circulant

from ivmf._runtime.communicator import SERIAL
from ivmf.decomposition import lanczos
from ivmf.decomposition.eigen import leading_eigenpairs
from ivmf.decomposition.operators import Symmetric

SIZE, RANK = 420, 20


def symmetric_matrices():
    rng = np.random.default_rng(0)
    noise, thin = rng.random((900, SIZE)), rng.standard_normal((SIZE, RANK))
    decaying = noise / np.arange(1, SIZE + 1)
    gram = decaying.T @ decaying
    return {
        "flat": noise.T @ noise,
        "decaying": gram,
        "tiny": 1e-60 * gram,
        "every value twice": block_diag(*[gram[:210, :210]] * 2),
        "more copies than a block": block_diag(*[gram[:30, :30]] * 14),
        "circulant": circulant(np.exp(-np.minimum(np.arange(SIZE), np.arange(SIZE, 0, -1)) / 5)),
        "indefinite": noise[:SIZE] + noise[:SIZE].T - 1.2,
        "negative": -(noise - 0.5).T @ (noise - 0.5),
        "exactly the rank": thin @ thin.T,
        "below the rank": thin[:, :3] @ thin[:, :3].T,
        "three values": np.diag(np.repeat([3.0, 2, 1], [10, 200, 210])),
        "one entry": np.diag(np.eye(SIZE)[7]),
        "identity": np.eye(SIZE),
        "zero": np.zeros((SIZE, SIZE)),
    }


MATRICES = symmetric_matrices()


def unformed(A):
    return Symmetric(len(A), A.__matmul__, SERIAL)


@pytest.mark.parametrize(("is_formed", "residual"), [(True, 1e-13), (False, 1e-8)])
@pytest.mark.parametrize("name", MATRICES)
def test_leading_eigenpairs_are_those_of_a_dense_solver(name, is_formed, residual):
    A = MATRICES[name]
    matrix, exact = Symmetric.of(A, SERIAL) if is_formed else unformed(A), np.linalg.eigvalsh(A)
    (values, V), norm = leading_eigenpairs(matrix, RANK), np.abs(exact).max()
    assert_allclose(values, exact[::-1][:RANK], rtol=0, atol=1e-12 * norm)
    assert_allclose(A @ V, V * values, rtol=0, atol=residual * norm)
    assert_allclose(V.T @ V, np.eye(RANK), atol=1e-12)
    assert_array_equal(leading_eigenpairs(matrix, RANK)[1], V)


def test_an_approximate_search_is_exact_for_what_stands_out_and_close_for_noise():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((900, 3)) @ rng.standard_normal((3, 900)) + rng.standard_normal(
        (900, 900)
    )
    values, V = leading_eigenpairs(unformed(X.T @ X), 10, approximate=True)
    _, s, Vt = np.linalg.svd(X)
    assert_allclose(np.abs(Vt[:3] @ V[:, :3]), np.eye(3), atol=1e-10)
    assert_allclose(values, s[:10] ** 2, rtol=0.05)


def test_a_search_that_runs_out_of_steps_says_so(monkeypatch):
    monkeypatch.setattr(lanczos, "_MOST_STEPS", 13)
    with pytest.warns(RuntimeWarning, match="had not converged after 13 passes"):
        values, _ = leading_eigenpairs(unformed(MATRICES["flat"]), RANK)
    assert values[0] == pytest.approx(np.linalg.norm(MATRICES["flat"], 2))

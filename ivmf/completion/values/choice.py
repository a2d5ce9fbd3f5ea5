"""How likely a row is to take up a column, judged by the rows that have taken up the same ones.

The pattern ``X`` is rebuilt as ``X V diag(s² / (s² + shrinkage)) Vᵀ``, from leading singular
vectors. Their number and the shrinkage are those that best find a held-out share of the cells.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy import sparse

from ivmf import _core
from ivmf._typing import Floats, Integers
from ivmf.completion.values.pattern import unit_rows
from ivmf.completion.values.subspace import leading_subspace, principal_axes, times

# Shrinkages are shares of the largest s². The first of equally good settings is taken.
COUNTS, SHRINKAGES = (128, 64, 32, 16), (0.1, 0.3, 0.03, 0.01)
# A column is divided by this power of its count, so that popular ones do not take all the vectors.
DAMPING = 0.25
# One cell in so many is held out, and looked for in lists of this length.
HELD_ONE_IN, LIST_LENGTH = 8, 10
# The rows that judge have about this many places in all, within these counts.
JUDGED_PLACES, FEWEST_JUDGES, MOST_JUDGES = 1 << 22, 100, 2000
# Where the pattern says nothing, a column's popularity decides. It has this weight.
POPULARITY = 1e-3


def best(scores: Floats, had: sparse.csr_array, n: int, threads: int, top: int = 0) -> Integers:
    """Return each row's `n` best columns, and then -1, leaving out those that it has `had`.

    The rows are those of that pattern from `top` on. Scores that are left out become NaN.
    """
    starts = had.indptr[top : top + len(scores) + 1].astype(np.int64)
    cols = had.indices[starts[0] : starts[-1]].astype(np.int32, copy=False)
    return _core.best(scores, starts - starts[0], cols, n, threads)


@dataclass(frozen=True)
class Choice:
    """A rebuilt pattern is ``pattern @ into @ back.T``. `shares` of the rows have each column."""

    into: Floats
    back: Floats
    shares: Floats

    @classmethod
    def of(cls, pattern: sparse.csr_array, threads: int) -> Self:
        """Learn from a matrix of 0 and 1."""
        n, m = pattern.shape
        random, held = np.random.default_rng(0), pattern.copy()
        held.data = (random.integers(HELD_ONE_IN, size=pattern.nnz) == 0) * 1.0
        held.eliminate_zeros()
        rest = pattern - held
        judges = random.permutation(np.flatnonzero(np.diff(held.indptr)))
        judges = judges[: np.clip(JUDGED_PLACES // m, FEWEST_JUDGES, MOST_JUDGES)]
        known, hidden = rest[judges], held[judges].astype(bool).toarray()
        trial = _Spectrum(rest, threads)

        def found(setting: tuple[int, float]) -> float:
            into, back = trial.filter(*setting)
            scores = (known @ into).astype(np.float32) @ back.T
            chosen = best(scores, known, LIST_LENGTH, threads)
            return float((np.take_along_axis(hidden, chosen, 1) & (chosen >= 0)).sum())

        setting = max(product(COUNTS, SHRINKAGES), key=found)
        return cls(*_Spectrum(pattern, threads).filter(*setting), pattern.sum(axis=0) / n)

    def chances(self, pattern: sparse.csr_array, cols: Integers | slice) -> Floats:
        """Return, for rows with this pattern, a weight that grows with the chance of each column.

        A row with no cell gets the share of all rows that have the column.
        """
        rebuilt: Floats = (pattern @ self.into).astype(np.float32) @ self.back[cols].T
        rebuilt[np.diff(pattern.indptr) == 0] = self.shares[cols]
        floor = POPULARITY * (self.shares[cols] + POPULARITY)
        return np.maximum(rebuilt, floor.astype(np.float32), out=rebuilt)


class _Spectrum:
    """The leading singular vectors of a pattern whose rows and columns are evened out."""

    def __init__(self, pattern: sparse.csr_array, threads: int) -> None:
        self.weights = np.maximum(pattern.sum(axis=0), 1) ** -DAMPING
        evened = (unit_rows(pattern) @ sparse.diags_array(self.weights)).tocsr()
        is_wide = pattern.shape[1] > pattern.shape[0]
        tall = evened.T if is_wide else evened  # whose basis is quicker to keep orthogonal
        basis = leading_subspace(tall, min(max(COUNTS), *pattern.shape), threads)
        self.squares, axes = principal_axes(image := times(tall, basis, threads))
        self.vectors = image @ (axes / np.sqrt(self.squares)) if is_wide else basis @ axes

    def filter(self, count: int, shrinkage: float) -> tuple[Floats, Floats]:
        squares, vectors = self.squares[-count:], self.vectors[:, -count:]
        kept = squares / (squares + shrinkage * squares.max(initial=0))
        back = (vectors * kept / self.weights[:, None]).astype(np.float32)
        return np.ascontiguousarray(vectors * self.weights[:, None]), back

"""Implicit feedback: how likely a row is to take up a column, judged by rows with like ones.

The pattern ``X`` is rebuilt as ``X V diag(s² / (s² + shrinkage)) Vᵀ``, from leading singular
vectors. Their number and the shrinkage are those that best find a held-out share of the cells.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
from scipy import sparse

from ivmf import _core
from ivmf._runtime.threads import blas_threads
from ivmf._typing import Floats, Integers
from ivmf.completion.choices.layout import choose_layout
from ivmf.completion.choices.transform import logarithms
from ivmf.completion.data.cells import Cells
from ivmf.completion.subspace import leading_subspace, principal_axes, times, unit_rows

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
# In a fuller matrix, the cells that a row has were not its choice.
MOST_DENSITY = 0.5
LEAST_ONES = 0.2


def best(scores: Floats, had: sparse.csr_array, n: int, threads: int, top: int = 0) -> Integers:
    """Return each row's `n` best columns, and then -1, leaving out those that it has `had`.

    The rows are those of that pattern from `top` on. Scores that are left out become NaN.
    """
    starts = had.indptr[top : top + len(scores) + 1].astype(np.int64)
    cols = had.indices[starts[0] : starts[-1]].astype(np.int32, copy=False)
    return _core.best(scores, starts - starts[0], cols, n, threads)


@dataclass(frozen=True)
class ImplicitFeedback:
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
        size = tall.shape[1], min(max(COUNTS), *pattern.shape)
        basis = leading_subspace(tall, np.random.default_rng(0).standard_normal(size), threads)
        self.squares, axes = principal_axes(image := times(tall, basis, threads))
        self.vectors = image @ (axes / np.sqrt(self.squares)) if is_wide else basis @ axes

    def filter(self, count: int, shrinkage: float) -> tuple[Floats, Floats]:
        squares, vectors = self.squares[-count:], self.vectors[:, -count:]
        kept = squares / (squares + shrinkage * squares.max(initial=0))
        back = (vectors * kept / self.weights[:, None]).astype(np.float32)
        return np.ascontiguousarray(vectors * self.weights[:, None]), back


class History:
    """The cells that rows have had, and what follows from them, each found when first needed."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self._feedback: ImplicitFeedback | None = None
        self._usual: dict[bool, tuple[float, float]] = {}

    @cached_property
    def _pattern(self) -> sparse.csr_array:
        n, m = self.cells.shape
        return replace(self.cells, shape=(n + 1, m)).pattern()

    @cached_property
    def only_value(self) -> float | None:
        """The value of every cell, if they are all one measurement."""
        lo, hi = self.cells.lo, self.cells.hi
        return float(lo[0]) if len(lo) > 1 and lo.min() == hi.max() else None

    @cached_property
    def shows_choices(self) -> bool:
        """Whether rows took up a few columns each, and gave them ratings, clicks or counts."""
        cells = self.cells
        if self.only_value is not None:
            return True
        if not len(cells) or len(cells) > MOST_DENSITY * math.prod(cells.occupied()):
            return False
        are_whole = cells.all_exact() and cells.lo.min() == 1 and not np.any(cells.lo % 1)
        # Of counts, 1 is the commonest. Potencies in whole nanomoles seldom are that.
        are_counts = are_whole and np.mean(cells.lo == 1) >= LEAST_ONES
        return bool(choose_layout(cells)[0].is_ratings or are_counts)

    def usual(self, *, logs: bool) -> tuple[float, float]:
        """Return the mean and the standard deviation of the values, or of their logarithms."""
        if logs not in self._usual:
            cells = logarithms(self.cells.informative(logs), np.full(self.cells.shape[1], logs))
            self._usual[logs] = cells.mean(), cells.spread()
        return self._usual[logs]

    def of_rows(self, rows: Integers) -> sparse.csr_array:
        """Return the pattern of these rows. The unseen one has no cell."""
        return self._pattern[rows]

    def feedback(self, threads: int) -> ImplicitFeedback:
        """Return the model of which columns a row takes up."""
        if self._feedback is None:
            with blas_threads(1):  # so that rounding picks the same setting on any machine
                self._feedback = ImplicitFeedback.of(self._pattern[:-1], threads)
        return self._feedback

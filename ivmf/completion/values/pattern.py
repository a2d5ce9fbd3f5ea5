"""The pattern of a matrix: which of its cells are known, whatever they hold."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from ivmf._runtime.checks import check_values
from ivmf._runtime.communicator import SERIAL, Communicator
from ivmf._typing import Floats
from ivmf.completion.values.cells import Cells


def pattern_of(cells: Cells, axis: int = 0) -> sparse.csr_array:
    """Return a matrix of 0 and 1, with a row for each row (axis 0) or column."""
    places, shape = (
        (cells.along(axis), cells.along(1 - axis)),
        (cells.shape[axis], cells.shape[1 - axis]),
    )
    listed = sparse.coo_array((np.ones(len(cells), bool), places), shape)
    # Grouping by column and then by row puts the cells in order, several times faster than a sort.
    listed.has_canonical_format = True  # or SciPy would sort
    pattern: sparse.csr_array = listed.tocsc().tocsr()
    pattern.sum_duplicates()
    pattern.data = np.ones(pattern.nnz)  # A repeated cell counts once.
    return pattern


def unit_rows(pattern: sparse.csr_array, over_cols: Communicator = SERIAL) -> sparse.csr_array:
    """Divide each row by the root of its count, so that the fullest rows do not decide all."""
    counts = np.diff(pattern.indptr)
    values = np.repeat(np.maximum(over_cols.sum(counts), 1) ** -0.5, counts)
    return sparse.csr_array((values, pattern.indices, pattern.indptr), pattern.shape)


@dataclass(frozen=True)
class PatternPrior:
    """The prior of a new row's factors, in each kept draw, given which cells the row has."""

    vectors: Floats  # (columns, vectors). A row's scores are its unit pattern times these.
    effects: Floats  # (draws, vectors, width): of each score on each factor's mean.
    priors: Floats  # (draws, 2, width): the means at scores of 0, over the precisions.

    def scores(self, cells: Cells) -> Floats:
        """Return each row's scores."""
        scores: Floats = unit_rows(pattern_of(cells)) @ self.vectors
        return scores

    def given(self, scores: Floats, plain: Floats) -> Floats:
        """Return, by draw, each row's means over its precisions. An empty row's are `plain`."""
        priors = self.priors[:, None].repeat(len(scores), axis=1)
        priors[:, :, 0] += scores @ self.effects
        priors[:, ~scores.any(axis=1)] = plain[:, None]
        return priors

    def pick(self, slots: Any) -> Self:
        """Return only these draws."""
        return replace(self, effects=self.effects[slots], priors=self.priors[slots])

    def check(self, n_cols: int, n_draws: int, width: int) -> None:
        """Refuse a prior from a file unless it has these sizes."""
        check_values("the pattern's vectors", self.vectors, n_cols, None)
        check_values("the pattern's effects", self.effects, n_draws, self.vectors.shape[1], width)
        check_values("the pattern's priors", self.priors, n_draws, 2, width, dtype=np.float64)

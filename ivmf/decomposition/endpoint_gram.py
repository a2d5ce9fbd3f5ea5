"""Both ends of ``endpoint_matmul(X.T, X)``: the cell-wise extremes of L'L, L'H, H'L and H'H.

For non-negative data they are L'L and H'H. Negative cells make them functions of all four products,
which then have to be formed. Each is summed over the processes before they are compared.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ivmf._runtime.communicator import SERIAL, Communicator
from ivmf._runtime.memory import require_memory
from ivmf._typing import Integers
from ivmf.decomposition.eigen import require_gram_memory
from ivmf.decomposition.interval_operator import IntervalOperator
from ivmf.decomposition.operators import Array, Symmetric
from ivmf.decomposition.sparse_operator import SparseOperator

_REMEDY = "with negative cells, use the method joint or isvd1, which do not form it"
_TERMS_PER_STRIP = 2**21


def endpoint_gram(X: IntervalOperator) -> tuple[Symmetric, Symmetric]:
    """Return the lower and the upper end."""
    if isinstance(X.lo, SparseOperator) and isinstance(X.hi, SparseOperator) and X.lo.mean is None:
        return _of_sparse(X.lo, X.hi)
    require_gram_memory(X.shape[1], 8, _REMEDY)
    cross = X.lo.cross_product(X.hi)
    lo, hi = np.minimum(cross, cross.T), np.maximum(cross, cross.T)
    for end in (X.lo, X.hi):
        gram = end.cross_product(end)
        np.minimum(lo, gram, out=lo)
        np.maximum(hi, gram, out=hi)
    return Symmetric.of(lo, X.processes), Symmetric.of(hi, X.processes)


def _of_sparse(lo: SparseOperator, hi: SparseOperator) -> tuple[Symmetric, Symmetric]:
    """Store only the differences from L'L and H'H, which lie in columns with a negative cell."""
    from scipy.sparse import vstack

    processes = lo.processes
    L, H = (end.stored.T.tocsr() if end.is_transposed else end.stored for end in (lo, hi))
    is_signed = processes.sum(np.bincount(L.indices[L.data < 0], minlength=L.shape[1])) > 0
    # The correction is R + R', where R has rows for the signed columns. Both hold a signed pair.
    shares = np.where(is_signed, 0.5, 1.0)
    transposes = L.T.tocsr(), H.T.tocsr()
    strips: tuple[list[Any], list[Any]] = [], []
    for columns in _strips(L, np.flatnonzero(is_signed), processes):
        LL, LH, HL, HH = (
            reduce(add, processes.gather(left[columns] @ right))
            for left in transposes
            for right in (L, H)
        )
        corrections = LH.minimum(HL).minimum(HH) - LL, LH.maximum(HL).maximum(LL) - HH
        for parts, correction, extreme in zip(
            strips, corrections, (np.minimum, np.maximum), strict=True
        ):
            correction.data = extreme(correction.data, 0) * shares[correction.indices]
            correction.eliminate_zeros()
            parts.append(correction.copy())
        entries = sum(part.nnz for parts in strips for part in parts)
        require_memory(36 * entries, "the Gram matrix", _REMEDY)

    def corrected(end: SparseOperator, parts: list[Any]) -> Symmetric:
        gram, matrix = end.gram(), vstack(parts, "csr")
        parts.clear()
        R = SparseOperator(matrix.shape, range(matrix.shape[0]), SERIAL, matrix, False)

        def times(W: Array) -> Array:
            product = gram.times(W) + R.transpose_times(W[is_signed])
            product[is_signed] += R @ W
            return product

        return replace(gram, times=times)

    return corrected(lo, strips[0]), corrected(hi, strips[1])


def _strips(matrix: Any, columns: Integers, processes: Communicator) -> list[Integers]:
    """Group `columns` so that each group's rows of the Gram matrix take a bounded memory."""
    lengths = np.diff(matrix.indptr)
    terms = processes.sum(np.bincount(matrix.indices, np.repeat(lengths, lengths), matrix.shape[1]))
    groups = np.cumsum(terms[columns]) // _TERMS_PER_STRIP
    return np.split(columns, np.flatnonzero(np.diff(groups)) + 1)

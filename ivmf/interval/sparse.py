"""Sparse matrices of intervals."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any, NoReturn

import numpy as np

from ivmf import _core
from ivmf._inputs.ends import checked_ends, keeps_subnormals, name_place, round_toward
from ivmf._runtime.memory import require_memory
from ivmf._typing import Floats
from ivmf.interval.arithmetic import check_product
from ivmf.interval.array import IntervalArray, is_sparse


class SparseIntervalArray:
    """A matrix of intervals in which every absent cell is ``[0, 0]``.

    The decompositions take it without making it dense. If an absent cell is unknown, and not zero,
    use `Observations` and a completion model instead.

    Indexing selects rows and columns as in SciPy, and always gives a matrix. ``@`` takes a dense
    operand on either side, and encloses the product.

    Parameters
    ----------
    lo, hi : SciPy sparse matrix or array of shape (n_rows, n_columns)
        The ends, in any format. An entry that only one of them stores is zero in the other.
        Repeated entries add up, as in SciPy. Without `hi` the cells are points. CSR matrices of
        floats that store the same entries, in order, are not copied.

    Attributes
    ----------
    lo, hi : scipy.sparse.csr_array
        The ends. They store the same entries.

    Examples
    --------
    >>> from scipy.sparse import csr_array
    >>> from ivmf import SparseIntervalArray
    >>> X = SparseIntervalArray(csr_array([[1, 0], [0, 0]]), csr_array([[2, 0], [0, 3]]))
    >>> X
    <SparseIntervalArray: 2 stored cells of a 2 x 2 matrix>
    >>> X @ [1, -1]
    IntervalArray([[1, 2], [-3, 0]], shape=(2,))
    """

    lo: Any
    hi: Any

    ndim = 2
    __array_ufunc__ = None  # So that NumPy leaves ``dense @ X`` to __rmatmul__.

    @keeps_subnormals
    def __init__(self, lo: Any, hi: Any = None) -> None:
        if isinstance(lo, SparseIntervalArray) and hi is None:
            lo, hi = lo.lo, lo.hi
        hi = lo if hi is None else hi
        if not (hasattr(lo, "tocoo") and hasattr(hi, "tocoo")):
            raise TypeError("lo and hi must be SciPy sparse matrices: for arrays use IntervalArray")
        if lo.ndim != 2 or lo.shape != hi.shape:
            raise ValueError(
                f"lo and hi must be matrices of one shape, not {lo.shape} and {hi.shape}"
            )
        dtype = np.float32 if lo.dtype == hi.dtype == np.float32 else np.float64
        lower, upper = _on_same_entries(_as_csr(lo, dtype, -1), _as_csr(hi, dtype, 1))
        self.lo = lower  # So that a faulty cell can be located.
        ends = checked_ends(lower.data, upper.data, place=lambda at: name_place(self._locate(*at)))
        self.lo, self.hi = _ends_like(lower, *ends)

    @staticmethod
    def _of(lo: Any, hi: Any) -> SparseIntervalArray:
        """Wrap valid ends that store the same entries."""
        self = object.__new__(SparseIntervalArray)
        self.lo, self.hi = lo, hi
        return self

    def _map(self, rearrange: Callable[[Any], Any]) -> SparseIntervalArray:
        lo = rearrange(self.lo)
        return self._of(*_ends_like(lo, lo.data, rearrange(self.hi).data))

    @property
    def _stored(self) -> IntervalArray:
        """The stored cells, as a vector."""
        return IntervalArray._of((self.lo.data, self.hi.data))

    def _with_stored(self, cells: IntervalArray) -> SparseIntervalArray:
        """Return the matrix with other cells in the stored places."""
        return self._of(*_ends_like(self.lo, cells.lo, cells.hi))

    def _locate(self, entry: int) -> tuple[int, int]:
        """Return the row and the column of a stored cell."""
        return int(np.searchsorted(self.lo.indptr, entry, "right")) - 1, int(self.lo.indices[entry])

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return int(self.lo.shape[0]), int(self.lo.shape[1])

    @property
    def nnz(self) -> int:
        """The number of stored cells."""
        return int(self.lo.nnz)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision, float32 or float64."""
        return self._stored.dtype

    @property
    def is_point(self) -> bool:
        """Whether every cell has zero width."""
        return self._stored.is_point

    @property
    def mid(self) -> Any:
        """The midpoints, as a ``csr_array``."""
        return with_entries(self.lo, self._stored.mid)

    @property
    def T(self) -> SparseIntervalArray:
        """The transpose."""
        return self._map(lambda end: end.T.tocsr())

    def toarray(self) -> IntervalArray:
        """Return the dense matrix.

        Examples
        --------
        >>> from scipy.sparse import eye_array
        >>> SparseIntervalArray(eye_array(2), 3 * eye_array(2))[0].toarray()
        IntervalArray([[[1, 3], [0, 0]]], shape=(1, 2))
        """
        n, m = self.shape
        what = f"making the sparse {n:,} x {m:,} matrix dense"
        require_memory(2 * self.dtype.itemsize * n * m, what, "select some rows first")
        return IntervalArray(self.lo.toarray(), self.hi.toarray())

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> SparseIntervalArray:
        keys = key if isinstance(key, tuple) else (key, ...)
        rows, cols = (
            slice(None) if k is ... else [k] if isinstance(k, Integral) else k for k in keys
        )
        return self._map(lambda end: end[rows][:, cols].sorted_indices())

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "a SparseIntervalArray is not an array of numbers: use its .lo, .hi or .mid"
        )

    def __repr__(self) -> str:
        n, m = self.shape
        return f"<SparseIntervalArray: {self.nnz:,} stored cells of a {n:,} x {m:,} matrix>"

    @keeps_subnormals
    def __matmul__(self, other: Any) -> IntervalArray:
        """Split both operands by sign, so that each end of the product is a sum of plain products.

        That gives the narrowest enclosure, apart from terms whose two factors both straddle zero.
        """
        dense = _dense_operand(other)
        check_product(self.shape, dense.shape)
        dtype = np.result_type(self.dtype, dense.dtype)
        cells, dense = self._stored.astype(dtype), dense.astype(dtype)

        def part(sign: np.ufunc, end: Floats) -> Any:
            matrix = with_entries(self.lo, sign(end, 0)).copy()
            matrix.eliminate_zeros()  # or 0 * inf would be NaN
            return matrix

        def end_of_product(direction: int) -> Floats:
            # A term's end comes from the `outer` end of a factor whose partner is positive, and
            # from the `inner` end of one whose partner is negative.
            inner, outer = (cells.lo, cells.hi)[::direction]
            dense_inner, dense_outer = (dense.lo, dense.hi)[::direction]
            terms = [
                (part(np.maximum, outer), np.maximum(dense_outer, 0)),
                (part(np.maximum, inner), np.minimum(dense_outer, 0)),
                (part(np.minimum, outer), np.maximum(dense_inner, 0)),
                (part(np.minimum, inner), np.minimum(dense_inner, 0)),
            ]
            with np.errstate(over="ignore", invalid="ignore"):
                # An open end times a dense zero gives NaN, which leaves this end open.
                end = _core.rounded(direction, lambda: np.sum([a @ b for a, b in terms], axis=0))
            return np.asarray(end)

        return IntervalArray(end_of_product(-1), end_of_product(1))

    def __rmatmul__(self, other: Any) -> IntervalArray:
        dense = _dense_operand(other)
        check_product(dense.shape, self.shape)
        return (self.T @ dense.T).T


def with_entries(matrix: Any, values: Floats) -> Any:
    """Return a CSR matrix that stores `values` in the places of the entries of `matrix`."""
    from scipy.sparse import csr_array  # slow to import

    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _ends_like(matrix: Any, lo: Floats, hi: Floats) -> tuple[Any, Any]:
    lower = with_entries(matrix, lo)
    return lower, lower if hi is lo else with_entries(matrix, hi)


def _as_csr(matrix: Any, dtype: type, direction: int) -> Any:
    """Sort the entries and add up repeats, rounding down (-1) or up (1)."""
    from scipy.sparse import coo_array

    if matrix.format == "csr" and matrix.has_canonical_format:
        return with_entries(matrix, round_toward(matrix.data, dtype, direction * np.inf))
    entries = matrix.tocoo()
    values = round_toward(entries.data, dtype, direction * np.inf)
    return _core.rounded(direction, coo_array((values, entries.coords), entries.shape).tocsr)


def _on_same_entries(lo: Any, hi: Any) -> tuple[Any, Any]:
    """Store a zero in each matrix wherever only the other has an entry."""
    from scipy.sparse import coo_array

    if np.array_equal(lo.indptr, hi.indptr) and np.array_equal(lo.indices, hi.indices):
        return lo, hi
    places = tuple(np.hstack([lo.tocoo().coords, hi.tocoo().coords]))
    lower, upper = (
        coo_array((np.concatenate(values), places), lo.shape).tocsr()
        for values in ([lo.data, np.zeros_like(hi.data)], [np.zeros_like(lo.data), hi.data])
    )
    return lower, upper


def _dense_operand(other: Any) -> IntervalArray:
    if is_sparse(other):
        raise TypeError("@ needs one dense operand: use the toarray() of the smaller matrix")
    return IntervalArray(other)

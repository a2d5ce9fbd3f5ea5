"""Arrays of intervals, with arithmetic that encloses the exact result."""

from ivmf import _core
from ivmf.interval.array import IntervalArray
from ivmf.interval.matrices import as_matrix, as_table
from ivmf.interval.sparse import SparseIntervalArray

__all__ = ["IntervalArray", "SparseIntervalArray", "as_matrix", "as_table"]

try:
    _core.require_outward_rounding()
except RuntimeError as fault:
    raise ImportError(fault) from None

"""The array type. Its arithmetic, printing and NumPy's protocols each have a module beside it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ivmf import _core
from ivmf._inputs.ends import (
    as_numbers,
    censored_ends,
    check_labels,
    check_limit,
    checked_ends,
    keeps_subnormals,
    name_place,
    round_toward,
    threads_for,
)
from ivmf._inputs.frames import as_pandas, frame_ends, interval_column, is_frame, measurements
from ivmf._typing import Floats, Mask
from ivmf.interval import arithmetic
from ivmf.interval.printing import describe

if TYPE_CHECKING:
    import pandas as pd

_Axes = int | tuple[int, ...] | None


def is_sparse(X: Any) -> bool:
    """Say whether `X` is a sparse matrix, SciPy's or ours, without importing SciPy."""
    return hasattr(type(X), "nnz")


@dataclass(init=False, repr=False, eq=False)
class IntervalArray:
    """An array whose cells are closed intervals ``[lo, hi]``; either end may be infinite.

    ``+``, ``-``, ``*``, ``/``, ``@`` and whole powers round outward, so every result contains the
    exact one. Plain arrays and numbers mix in as points, and ``0 * inf`` is 0. ``==`` compares
    ends, cell by cell. A NumPy or SciPy function gives the interval result or raises `TypeError`,
    as `numpy.asarray` does. `to_numpy` gives the ends as one array.

    Parameters
    ----------
    lo, hi : array_like
        The ends, of one shape. Without `hi` the cells are points. A NaN opens its own end. The
        precision is float32 if both are, and otherwise float64. As with `numpy.asarray`, arrays
        of that precision are not copied, so a memory map stays on disk. Two DataFrames must have
        the same labels, and one alone may hold intervals.

    Attributes
    ----------
    lo, hi : ndarray
        Read-only views of the ends.

    Examples
    --------
    >>> from ivmf import IntervalArray
    >>> X = IntervalArray([[1, 1]], [[2, 2]])
    >>> X @ [[1], [-1]]
    IntervalArray([[[-1, 1]]], shape=(1, 1))
    """

    lo: Floats
    hi: Floats

    __pandas_priority__ = 5000  # Above a DataFrame's, so that `frame + intervals` calls __radd__.

    def __init__(self, lo: ArrayLike, hi: ArrayLike | None = None) -> None:
        if isinstance(lo, IntervalArray) and hi is None:
            self.lo, self.hi = lo.lo, lo.hi
        elif isinstance(lo, IntervalArray) or isinstance(hi, IntervalArray):
            raise TypeError("lo and hi must be numbers: to span two IntervalArrays, use a.hull(b)")
        elif hi is not None:
            lo, hi = as_pandas(lo), as_pandas(hi)
            check_labels(lo, hi, "lo and hi")
            self.lo, self.hi = checked_ends(lo, hi)
        elif is_frame(lo := as_pandas(lo)):
            self.lo, self.hi = frame_ends(measurements(lo))
        else:
            self.lo, self.hi = checked_ends(lo, None)

    @staticmethod
    def _of(ends: tuple[Floats, Floats]) -> IntervalArray:
        """Wrap valid ends that are read-only already, as the core returns them."""
        self = object.__new__(IntervalArray)
        self.lo, self.hi = ends
        return self

    @classmethod
    def _trusted(cls, lo: Floats, hi: Floats) -> IntervalArray:
        """Wrap ends that are known to be valid, and that nobody else holds."""
        lower = np.asarray(lo)
        upper = lower if hi is lo else np.asarray(hi)
        lower.setflags(write=False)
        upper.setflags(write=False)
        return cls._of((lower, upper))

    def _map(self, rearrange: Callable[[Floats], Floats]) -> IntervalArray:
        lo = np.asarray(rearrange(self.lo))
        return self._trusted(lo, lo if self.hi is self.lo else rearrange(self.hi))

    @classmethod
    @keeps_subnormals
    def from_midrad(cls, mid: ArrayLike, rad: ArrayLike) -> IntervalArray:
        """Return intervals that enclose ``mid ± rad``.

        Examples
        --------
        >>> IntervalArray.from_midrad([4, 6], 0.5)
        IntervalArray([[3.5, 4.5], [5.5, 6.5]], shape=(2,))
        """
        check_labels(as_pandas(mid), as_pandas(rad), "mid and rad")
        if np.any(np.less(rad, 0)):
            raise ValueError(f"rad must not be negative, but holds {np.nanmin(np.asarray(rad))}")
        centre = IntervalArray(mid)
        reach = IntervalArray(np.float32(0), rad).hi
        spread = cls._trusted(-reach, reach)
        return centre + (spread.astype(centre.dtype) if type(rad) in (int, float) else spread)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> IntervalArray:
        """Convert a DataFrame whose columns hold numbers or intervals.

        Columns such as ``a_min`` and ``a_max`` become one, as in `read_table`. Those that
        ``frame.attrs["roles"]`` declares not to be measurements are left out.

        Examples
        --------
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"age": [pd.Interval(30, 39, "both")], "height": [1.5]})
        >>> IntervalArray.from_frame(frame)
        IntervalArray([[[30, 39], [1.5, 1.5]]], shape=(1, 2))
        """
        return IntervalArray(frame)

    def to_numpy(self) -> Floats:
        """Return a new array with the lower and upper ends on a last axis of length 2.

        Examples
        --------
        >>> IntervalArray([1, 3], [2, 5]).to_numpy()
        array([[1., 2.],
               [3., 5.]])
        """
        return np.stack([self.lo, self.hi], axis=-1)

    @keeps_subnormals
    def to_frame(self, *, index: Any = None, columns: Any = None) -> pd.DataFrame:
        """Return a DataFrame of ``interval[float64, both]`` columns, with missing cells as NA.

        Examples
        --------
        >>> IntervalArray([[1, 3]], [[2, 3]]).to_frame(columns=["a", "b"])
                    a           b
        0  [1.0, 2.0]  [3.0, 3.0]
        """
        import pandas as pd

        if self.ndim not in (1, 2):
            raise ValueError(f"a DataFrame needs 1 or 2 dimensions, not shape {self.shape}")
        matrix = self if self.ndim == 2 else self[:, None]
        # pandas takes ten times as long to check a new column as to slice one that it has checked.
        (n, m), cells = matrix.shape, interval_column(matrix.lo.ravel("F"), matrix.hi.ravel("F"))
        parts = {j: cells[j * n : (j + 1) * n] for j in range(m)}
        frame = pd.DataFrame(parts, range(n) if index is None else index, copy=False)
        return frame if columns is None else frame.set_axis(columns, axis="columns")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of either end."""
        return self.lo.shape

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self.lo.ndim

    @property
    def size(self) -> int:
        """The number of cells."""
        return self.lo.size

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision, float32 or float64."""
        return self.lo.dtype

    @property
    def T(self) -> IntervalArray:
        """The transpose, as a view."""
        return self._map(np.transpose)

    @property
    @keeps_subnormals
    def is_point(self) -> bool:
        """Whether every cell has zero width."""
        return self.hi is self.lo or np.array_equal(self.lo, self.hi)

    @property
    @keeps_subnormals
    def mid(self) -> Floats:
        """The midpoints: infinite for a half-open cell, and NaN for a missing one."""
        if self.hi is self.lo:
            return self.lo.copy()
        with np.errstate(invalid="ignore", under="ignore"):
            return np.clip(0.5 * self.lo + 0.5 * self.hi, self.lo, self.hi)

    @property
    def rad(self) -> Floats:
        """The radii, rounded up so that ``mid ± rad`` encloses each cell."""
        radii: Floats = np.abs(abs(self - np.nan_to_num(self.mid, posinf=0, neginf=0)).hi)
        return radii

    @property
    def width(self) -> Floats:
        """``hi - lo``, rounded up."""
        return np.abs((self - self).hi)

    def astype(self, dtype: DTypeLike) -> IntervalArray:
        """Return the narrowest enclosure in float32 or float64.

        Examples
        --------
        >>> bool(IntervalArray(0.1).astype("float32").contains(0.1))
        True
        """
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
        return (
            self if self.dtype == dtype else self._trusted(*checked_ends(self.lo, self.hi, dtype))
        )

    @keeps_subnormals
    def contains(self, x: ArrayLike | IntervalArray) -> Mask:
        """Say, cell by cell, whether the number or the whole interval `x` lies inside.

        Examples
        --------
        >>> IntervalArray([0, 2], [1, 3]).contains(1)
        array([ True, False])
        """
        if isinstance(x, IntervalArray):
            lo, hi = x.lo, x.hi
        else:
            lo = hi = as_numbers(x)
            if lo.dtype.kind != "f":  # NumPy would compare the nearest float.
                lo, hi = round_toward(lo, np.float64, -np.inf), round_toward(hi, np.float64, np.inf)
        return (self.lo <= lo) & (hi <= self.hi)

    def censor(
        self, floor: ArrayLike | None = None, ceiling: ArrayLike | None = None
    ) -> IntervalArray:
        """Read the cells that reach a limit as lying anywhere beyond it.

        A ceiling ``c`` turns a cell with ``lo >= c`` into ``[c, inf]``, and one with
        ``lo < c <= hi`` into ``[lo, inf]``. A floor mirrors that, and missing cells stay missing.

        Parameters
        ----------
        floor, ceiling : array_like, optional
            One limit, one per column or one per cell; NaN means none. They are cast to the
            precision of the cells first. Limits by name are refused, since the cells have no names.

        Examples
        --------
        >>> IntervalArray([0, 3, 9]).censor(floor=1, ceiling=7)
        IntervalArray([[-inf, 1], [3, 3], [7, inf]], shape=(3,))
        """
        for name, limit in {"floor": floor, "ceiling": ceiling}.items():
            axes = getattr(limit, "axes", ())
            if isinstance(limit, dict) or any(list(a) != list(range(len(a))) for a in axes):
                raise ValueError(
                    f"{name} has labels, but an IntervalArray has none to match them with: give "
                    f"plain numbers in the columns' order, as in {name}[frame.columns].to_numpy()"
                )
        shapes = {"column": self.shape[-1:], "cell": self.shape}
        limits = check_limit("floor", floor, shapes), check_limit("ceiling", ceiling, shapes)
        return IntervalArray(*censored_ends(self.lo, self.hi, *limits))

    @keeps_subnormals
    def hull(self, other: ArrayLike | IntervalArray) -> IntervalArray:
        """Return the narrowest intervals that contain both operands' cells.

        Examples
        --------
        >>> IntervalArray(0, 1).hull(3)
        IntervalArray([0, 3], shape=())
        """
        a, b = self._with(other)
        return self._trusted(np.minimum(a.lo, b.lo), np.maximum(a.hi, b.hi))

    @keeps_subnormals
    def intersect(self, other: ArrayLike | IntervalArray) -> IntervalArray:
        """Return what the cells have in common. No interval is empty, so they must all meet.

        Examples
        --------
        >>> IntervalArray(0, 2).intersect(IntervalArray(1, 3))
        IntervalArray([1, 2], shape=())
        """
        a, b = self._with(other)
        lo, hi = np.maximum(a.lo, b.lo), np.minimum(a.hi, b.hi)
        if (apart := lo > hi).any():
            raise ValueError(
                f"{name_place(tuple(np.argwhere(apart)[0].tolist()))} has no number in both "
                "operands: first select the cells where (a.lo <= b.hi) & (b.lo <= a.hi)"
            )
        return self._trusted(lo, hi)

    def sqrt(self) -> IntervalArray:
        """Enclose the square roots of each cell's non-negative part, which must not be empty.

        Examples
        --------
        >>> IntervalArray(-1, 4).sqrt()
        IntervalArray([0, 2], shape=())
        """
        return self._of(arithmetic.evaluate(_core.sqrt, self.lo, self.hi))

    def exp(self) -> IntervalArray:
        """Enclose the exponentials.

        Examples
        --------
        >>> IntervalArray(0, 1).exp()
        IntervalArray([1, 2.7182819], shape=())
        """
        return self._of(arithmetic.evaluate(_core.exp, self.lo, self.hi))

    def log(self) -> IntervalArray:
        """Enclose the natural logarithms of each cell's positive part, which must not be empty.

        Examples
        --------
        >>> IntervalArray(0, 1).log()
        IntervalArray([-inf, 0], shape=())
        """
        return self._of(arithmetic.evaluate(_core.log, self.lo, self.hi))

    def sum(self, axis: _Axes = None, *, keepdims: bool = False) -> IntervalArray:
        """Enclose the sum along `axis`, or of all cells.

        Examples
        --------
        >>> IntervalArray([1, 2], [4, 3]).sum()
        IntervalArray([3, 7], shape=())
        """
        return self._add_up(lambda end: end.sum(axis, keepdims=keepdims))

    def mean(self, axis: _Axes = None, *, keepdims: bool = False) -> IntervalArray:
        """Enclose the mean along `axis`, or of all cells.

        Examples
        --------
        >>> IntervalArray([1, 2], [4, 3]).mean()
        IntervalArray([1.5, 3.5], shape=())
        """
        total = self.sum(axis, keepdims=keepdims)
        if total.size and not self.size:
            raise ValueError(f"an array of shape {self.shape} has no cells to take the mean of")
        return total / (self.size // (total.size or 1))

    @keeps_subnormals
    def min(self, axis: _Axes = None, *, keepdims: bool = False) -> IntervalArray:
        """Enclose the least value along `axis`, or of all cells.

        Examples
        --------
        >>> IntervalArray([1, 2], [4, 3]).min()
        IntervalArray([1, 3], shape=())
        """
        return self._map(lambda end: end.min(axis, keepdims=keepdims))

    @keeps_subnormals
    def max(self, axis: _Axes = None, *, keepdims: bool = False) -> IntervalArray:
        """Enclose the greatest value along `axis`, or of all cells.

        Examples
        --------
        >>> IntervalArray([1, 2], [4, 3]).max()
        IntervalArray([2, 4], shape=())
        """
        return self._map(lambda end: end.max(axis, keepdims=keepdims))

    def reshape(self, *shape: Any, order: str = "C") -> IntervalArray:
        """Return the cells in another shape, read by rows ("C") or by columns ("F").

        Examples
        --------
        >>> IntervalArray([1, 2]).reshape(1, -1)
        IntervalArray([[[1, 1], [2, 2]]], shape=(1, 2))
        """
        if order not in ("C", "F"):  # The two ends may lie differently in memory.
            raise ValueError(f"order must be 'C' or 'F', not {order!r}")
        return self._map(lambda end: end.reshape(*shape, order="C" if order == "C" else "F"))

    def ravel(self, order: str = "C") -> IntervalArray:
        """Return the cells as a vector.

        Examples
        --------
        >>> IntervalArray([[1], [2]]).ravel()
        IntervalArray([[1, 1], [2, 2]], shape=(2,))
        """
        return self.reshape(-1, order=order)

    def copy(self) -> IntervalArray:
        """Return the same cells in new memory, which later changes to `lo` and `hi` do not reach.

        Examples
        --------
        >>> IntervalArray(1, 2).copy()
        IntervalArray([1, 2], shape=())
        """
        return self._map(np.copy)

    def __len__(self) -> int:
        return len(self.lo)

    def __getitem__(self, key: Any) -> IntervalArray:
        return self._map(lambda end: end[key])

    def __iter__(self) -> Iterator[IntervalArray]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, x: ArrayLike | IntervalArray) -> bool:
        """Say whether one value lies in some cell, or an array's values each in their own."""
        inside = self.contains(x)
        return bool(inside.all() if np.ndim(x) else inside.any())

    @keeps_subnormals
    def __eq__(self, other: Any) -> Any:
        if other is None or isinstance(other, str):
            return NotImplemented
        b = IntervalArray(other)
        return (self.lo == b.lo) & (self.hi == b.hi)

    def __ne__(self, other: Any) -> Any:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else ~equal

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        """Refuse, since the library that asks would compute on the ends as if they were an axis."""
        raise TypeError(
            "an IntervalArray is not an array of numbers: use its .lo, .hi or .mid, or .to_numpy() "
            "for both ends on a last axis. Join IntervalArrays with numpy.stack, and write "
            "sparse @ X as ivmf.SparseIntervalArray(sparse) @ X"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        from ivmf.interval.protocols import call_ufunc

        return call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        from ivmf.interval.protocols import call_function

        return call_function(function, arguments, options)

    def __reduce__(self) -> tuple[Any, ...]:
        return IntervalArray, (self.lo, self.hi)

    def __repr__(self) -> str:
        return describe(self.lo, self.hi)

    def _operand(self, other: Any) -> IntervalArray:
        """Convert the other operand. As in NumPy, a Python number does not raise the precision."""
        if isinstance(other, IntervalArray):
            return other
        if type(other) in (int, float):
            if 2**-126 < abs(other) < 2**127 or (type(other) is int and other == 0):
                end = np.array(other, self.lo.dtype)
                if end.item() == other:
                    return self._trusted(end, end)
            return IntervalArray(other).astype(self.dtype)
        if is_sparse(other):
            raise TypeError("an IntervalArray and a sparse matrix have only @: use its toarray()")
        return IntervalArray(other)

    def _with(self, other: Any) -> tuple[IntervalArray, IntervalArray]:
        """Return both operands, in one precision."""
        b = self._operand(other)
        if self.lo.itemsize == b.lo.itemsize:
            return self, b
        return self.astype(np.float64), b.astype(np.float64)

    def _combine(self, operator: arithmetic.Operator, other: Any) -> IntervalArray:
        a, b = self._with(other)
        return self._of(arithmetic.combine(operator, a.lo, a.hi, b.lo, b.hi))

    def _add_up(self, sums: Callable[[Floats], Any]) -> IntervalArray:
        with np.errstate(over="ignore"):
            return self._trusted(*arithmetic.add_up(sums, self.lo, self.hi))

    def __pos__(self) -> IntervalArray:
        return self

    def __neg__(self) -> IntervalArray:
        return 0 - self

    def __abs__(self) -> IntervalArray:
        return self._of(arithmetic.evaluate(_core.absolute, self.lo, self.hi))

    def __add__(self, other: ArrayLike | IntervalArray) -> IntervalArray:
        return self._combine(_core.add, other)

    def __sub__(self, other: ArrayLike | IntervalArray) -> IntervalArray:
        return self._combine(_core.subtract, other)

    def __mul__(self, other: ArrayLike | IntervalArray) -> IntervalArray:
        if isinstance(other, np.matrix):
            raise TypeError("* is ambiguous with a numpy.matrix: use @, or numpy.asarray of it")
        return self._combine(_core.multiply, other)

    def __truediv__(self, other: ArrayLike | IntervalArray) -> IntervalArray:
        return self._combine(_core.divide, other)

    def __pow__(self, exponent: float) -> IntervalArray:
        whole = isinstance(exponent, Real) and abs(exponent) < 2**63 and exponent == int(exponent)
        if not whole:
            raise TypeError(
                "the exponent must be one whole number: for others use x.sqrt() or "
                "(y * x.log()).exp()"
            )
        if exponent == 0:
            return IntervalArray(np.ones(self.shape, self.dtype))
        ends = arithmetic.evaluate(_core.power, self.lo, self.hi, abs(int(exponent)))
        return self._of(ends) if exponent > 0 else 1 / self._of(ends)

    def __matmul__(self, other: Any) -> IntervalArray:
        if is_sparse(other):
            from ivmf.interval.sparse import SparseIntervalArray

            if other.ndim == 1:
                return self.__matmul__(other.reshape((-1, 1)))[..., 0]
            return SparseIntervalArray(other).__rmatmul__(self)
        a, b = self._with(other)
        arithmetic.check_product(a.lo.shape, b.lo.shape)
        terms = a.lo.size * b.lo.size // (len(b.lo) or 1)
        return self._of(_core.matmul(a.lo, a.hi, b.lo, b.hi, threads_for(4 * terms)))

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: ArrayLike) -> IntervalArray:
        return self._operand(other) - self

    def __rtruediv__(self, other: ArrayLike) -> IntervalArray:
        return self._operand(other) / self

    def __rmatmul__(self, other: Any) -> IntervalArray:
        return self._operand(other) @ self

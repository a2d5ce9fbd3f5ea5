"""Dense arrays of intervals, with arithmetic that encloses the exact result."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ivmf import _core
from ivmf._ends import censored_ends, check_labels, check_limit, checked_ends, frame_ends
from ivmf._runtime.threads import thread_count
from ivmf._typing import Floats, Mask

if TYPE_CHECKING:
    import pandas as pd

_Operation = Callable[[Floats, Floats, Floats, Floats, int], tuple[Floats, Floats]]


@dataclass(init=False, repr=False, eq=False)
class IntervalArray:
    """An array whose cells are closed intervals ``[lo, hi]``; either end may be infinite.

    ``+``, ``-``, ``*`` and ``@`` round outward, so every result contains the exact one. Plain
    arrays and numbers mix in as points, and ``0 * inf`` is 0.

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

    __array_ufunc__ = None  # Makes `array + intervals` call __radd__.
    __pandas_priority__ = 5000  # Likewise for a DataFrame, whose own is 4000.

    def __init__(self, lo: ArrayLike, hi: ArrayLike | None = None) -> None:
        if isinstance(lo, IntervalArray) and hi is None:
            self.lo, self.hi = lo.lo, lo.hi
        elif hasattr(lo, "columns") and hasattr(lo, "iloc") and hi is None:
            self.lo, self.hi = frame_ends(lo)
        else:
            check_labels(lo, hi, "lo and hi")
            self.lo, self.hi = checked_ends(lo, hi)

    @classmethod
    def _trusted(cls, lo: Floats, hi: Floats) -> IntervalArray:
        """Wrap ends that are known to be valid, and that nobody else holds."""
        self = cls.__new__(cls)
        self.lo, self.hi = np.asarray(lo), np.asarray(hi)
        self.lo.flags.writeable = self.hi.flags.writeable = False
        return self

    def _map(self, rearrange: Callable[[Floats], Floats]) -> IntervalArray:
        lo = np.asarray(rearrange(self.lo))
        return self._trusted(lo, lo if self.hi is self.lo else rearrange(self.hi))

    @classmethod
    def from_midrad(cls, mid: ArrayLike, rad: ArrayLike) -> IntervalArray:
        """Return intervals that enclose ``mid ± rad``.

        Examples
        --------
        >>> IntervalArray.from_midrad([4, 6], 0.5)
        IntervalArray([[3.5, 4.5], [5.5, 6.5]], shape=(2,))
        """
        check_labels(mid, rad, "mid and rad")
        if np.any(np.less(rad, 0)):
            raise ValueError(f"rad must not be negative, but holds {np.nanmin(np.asarray(rad))}")
        centre = cls(mid)
        reach = cls(np.float32(0), rad).hi
        spread = cls._trusted(-reach, reach)
        return centre + (spread.astype(centre.dtype) if type(rad) in (int, float) else spread)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> IntervalArray:
        """Convert a DataFrame whose columns hold numbers or intervals.

        Examples
        --------
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"age": [pd.Interval(30, 39, "both")], "height": [1.8]})
        >>> IntervalArray.from_frame(frame)
        IntervalArray([[[30, 39], [1.8, 1.8]]], shape=(1, 2))
        """
        return cls._trusted(*frame_ends(frame))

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
        missing = np.isinf(matrix.lo) & np.isinf(matrix.hi)
        lo, hi = (np.where(missing, np.nan, e).astype(float).T for e in (matrix.lo, matrix.hi))
        cells = (pd.arrays.IntervalArray.from_arrays(*e, "both") for e in zip(lo, hi, strict=True))
        frame = pd.DataFrame(dict(enumerate(cells)), range(len(self)) if index is None else index)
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
    def dtype(self) -> np.dtype[Any]:
        """The precision, float32 or float64."""
        return self.lo.dtype

    @property
    def T(self) -> IntervalArray:
        """The transpose, as a view."""
        return self._map(np.transpose)

    @property
    def is_point(self) -> bool:
        """Whether every cell has zero width."""
        return self.hi is self.lo or np.array_equal(self.lo, self.hi)

    @property
    def mid(self) -> Floats:
        """The midpoints: infinite for a half-open cell, and NaN for a missing one."""
        if self.hi is self.lo:
            return self.lo.copy()
        with np.errstate(invalid="ignore", under="ignore"):
            return np.clip(0.5 * self.lo + 0.5 * self.hi, self.lo, self.hi)

    @property
    def rad(self) -> Floats:
        """The radii, rounded up so that ``mid ± rad`` encloses each cell."""
        offsets = self - np.nan_to_num(self.mid, posinf=0, neginf=0)
        return np.maximum(np.abs(offsets.lo), np.abs(offsets.hi))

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

    def contains(self, x: ArrayLike | IntervalArray) -> Mask:
        """Say, cell by cell, whether the number or the whole interval `x` lies inside.

        Examples
        --------
        >>> IntervalArray([0, 2], [1, 3]).contains(1)
        array([ True, False])
        """
        lo, hi = (x.lo, x.hi) if isinstance(x, IntervalArray) else (np.asarray(x),) * 2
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

    def __len__(self) -> int:
        return len(self.lo)

    def __getitem__(self, key: Any) -> IntervalArray:
        return self._map(lambda end: end[key])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Floats:
        """Stack the ends on a last axis of length 2."""
        if copy is False:
            raise ValueError("an IntervalArray cannot become one array without a copy")
        return np.stack([self.lo, self.hi], axis=-1, dtype=dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return IntervalArray, (self.lo, self.hi)

    def __repr__(self) -> str:
        options = np.get_printoptions()
        digits = options["precision"] - (self.dtype == np.float32)
        # Drop the middle of a large array first, but for one cell where NumPy will put its dots.
        edge, abridged = options["edgeitems"], self.lo.size > options["threshold"]
        kept = (np.r_[-n : edge + 1 - n, -edge:0] if n > 2 * edge else range(n) for n in self.shape)
        shown = self[np.ix_(*kept)] if abridged else self

        def cell(flat: Any) -> str:
            return f"[{shown.lo.flat[flat]:.{digits}g}, {shown.hi.flat[flat]:.{digits}g}]"

        # Cell numbers stand in for the cells, so that NumPy lays out the array.
        body = np.array2string(
            np.arange(shown.lo.size).reshape(shown.shape),
            separator=", ",
            prefix="IntervalArray(",
            formatter={"int": cell},
            threshold=0 if abridged else None,
        )
        precision = ", dtype=float32" if self.dtype == np.float32 else ""
        return f"IntervalArray({body}, shape={self.shape}{precision})"

    def _operand(self, other: Any) -> IntervalArray:
        """Convert the other operand. As in NumPy, a Python number does not raise the precision."""
        converted = IntervalArray(other)
        return converted.astype(self.dtype) if type(other) in (int, float) else converted

    def _apply(self, operation: _Operation, other: IntervalArray) -> IntervalArray:
        dtype = np.result_type(self.dtype, other.dtype)
        a, b = self.astype(dtype), other.astype(dtype)
        return self._trusted(*operation(a.lo, a.hi, b.lo, b.hi, thread_count()))

    def _elementwise(self, operation: _Operation, other: IntervalArray) -> IntervalArray:
        shape = np.broadcast_shapes(self.shape, other.shape)

        def as_2d(end: Floats) -> Floats:
            whole = np.broadcast_to(end, shape)
            return whole if len(shape) == 2 else whole.reshape(1, -1)

        result = self._map(as_2d)._apply(operation, other._map(as_2d))
        return result._map(lambda end: end.reshape(shape))

    def __neg__(self) -> IntervalArray:
        return self._trusted(0 - self.hi, 0 - self.lo)

    def __add__(self, other: ArrayLike | IntervalArray) -> IntervalArray:
        return self._elementwise(_core.add, self._operand(other))

    def __sub__(self, other: ArrayLike | IntervalArray) -> IntervalArray:
        return self._elementwise(_core.subtract, self._operand(other))

    def __mul__(self, other: ArrayLike | IntervalArray) -> IntervalArray:
        return self._elementwise(_core.multiply, self._operand(other))

    def __matmul__(self, other: ArrayLike | IntervalArray) -> IntervalArray:
        right = self._operand(other)
        if {self.ndim, right.ndim} - {1, 2} or self.shape[-1] != right.shape[0]:
            raise ValueError(
                f"cannot multiply shapes {self.shape} and {right.shape}: @ needs matrices or "
                "vectors whose inner sizes agree"
            )
        a = self if self.ndim == 2 else self[None]
        b = right if right.ndim == 2 else right[:, None]
        shape = self.shape[:-1] + right.shape[1:]
        return a._apply(_core.matmul, b)._map(lambda end: end.reshape(shape))

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: ArrayLike) -> IntervalArray:
        return self._operand(other) - self

    def __rmatmul__(self, other: ArrayLike) -> IntervalArray:
        return self._operand(other) @ self


def as_matrix(X: Any) -> IntervalArray:
    """Convert an IntervalArray, a plain array, an ``(n, m, 2)`` array or a DataFrame."""
    if hasattr(X, "tocoo") or hasattr(X, "matrix_shape"):
        raise TypeError(
            "sparse input is not supported here: use X.toarray() if absent cells are zeros, or a "
            "completion model such as BayesianMF if they are missing"
        )
    if hasattr(X, "columns") and hasattr(X, "iloc"):
        return IntervalArray.from_frame(X)
    if not isinstance(X, IntervalArray):
        array = np.asanyarray(X)
        paired = array.ndim == 3 and array.shape[2] == 2
        X = IntervalArray(array[..., 0], array[..., 1]) if paired else IntervalArray(array)
    matrix: IntervalArray = X
    if matrix.ndim != 2:
        raise ValueError(
            f"expected a matrix, not shape {matrix.shape}. Reshape your data to (rows, columns), "
            "or to (rows, columns, 2) for lower and upper ends"
        )
    return matrix

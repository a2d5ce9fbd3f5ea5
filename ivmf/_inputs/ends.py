"""Turning what users hold into the two ends of valid intervals, without losing any value."""

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ivmf import _core
from ivmf._runtime.threads import thread_count
from ivmf._typing import Floats

Place = Callable[[tuple[int, ...]], str]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
# Unlike NumPy's integers, Python's compare exactly with a float.
_python_numbers = np.frompyfunc(lambda x: int(x) if isinstance(x, np.integer) else x, 1, 1)


def keeps_subnormals(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Run NumPy's casts and comparisons with flush-to-zero off, whichever library has set it."""

    @functools.wraps(function)
    def guarded(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        return _core.rounded(0, lambda: function(*arguments, **options))

    return guarded


def threads_for(steps: int) -> int:
    """Return the threads to offer the core. Counting them takes longer than a small job."""
    return thread_count() if steps > 2**17 else 1


def name_place(index: tuple[int, ...]) -> str:
    """Name a cell by its position."""
    if len(index) == 2:
        return f"row {index[0]}, column {index[1]}"
    return f"cell {', '.join(map(str, index))}" if index else "the interval"


def check_labels(first: Any, second: Any, names: str, *, rows: bool = True) -> None:
    """Refuse to pair two pandas objects by position if their labels say otherwise."""
    axes = (reversed(getattr(each, "axes", ())) for each in (first, second))
    for ours, theirs in list(zip(*axes, strict=False))[: 2 if rows else 1]:
        if ours.equals(theirs):
            continue
        for at, (a, b) in enumerate(zip(ours.tolist(), theirs.tolist(), strict=False)):
            if not ours[at : at + 1].equals(theirs[at : at + 1]):
                raise ValueError(
                    f"{names} are labelled differently, with {a!r} and {b!r} at position {at}: "
                    "reorder one with reindex_like or, to pair them as they stand, relabel it "
                    "with set_axis"
                )


def round_toward(values: NDArray[Any], dtype: DTypeLike, direction: float) -> Floats:
    """Cast to `dtype`, moving a value that does not fit one step toward `direction`."""
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported: the ends of an interval are real")
    if values.dtype.kind not in "biufO":
        raise ValueError(f"the ends must be numbers, not {values.dtype}: read_table parses text")
    if values.dtype.kind == "O" and (text := {v for v in values.flat if isinstance(v, str)}):
        raise ValueError(f"the ends must be numbers, not {min(text)!r}: read_table parses text")
    if values.dtype.kind == "O" and (pd := sys.modules.get("pandas")):
        values = np.where(pd.isna(values), np.nan, values)  # NumPy only knows None as NaN
    if values.dtype == dtype and values.flags.aligned:
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        if values.dtype == np.float64:  # The processor's own cast follows the rounding mode.
            return _core.rounded(1 if direction > 0 else -1, lambda: values.astype(dtype))
        cast: Floats = values.astype(dtype)
        if values.dtype.kind == "O":
            values = np.where(np.isnan(cast), np.nan, np.asarray(_python_numbers(values), object))
        elif values.dtype.kind in "iu" and np.abs(cast).max(initial=0) >= 2**53:
            values = values.astype(object)
        elif np.can_cast(values.dtype, dtype):
            return cast
        short = cast < values if direction > 0 else cast > values
        return np.nextafter(cast, direction, out=cast, where=short)


def as_numbers(values: Any) -> NDArray[Any]:
    """Return an array, with NaN for masked cells, and of objects if floats would round integers."""
    if type(values) is np.ndarray:
        return values
    numbers = _unmasked(values)
    if numbers.dtype != np.float64 or getattr(getattr(values, "dtype", None), "kind", "") == "f":
        return numbers
    sizes = np.abs(numbers)
    if not ((sizes >= 2**53) & (sizes <= 2**64)).any():
        return numbers
    return _unmasked(values.astype(object) if hasattr(values, "astype") else values, object)


def _unmasked(values: Any, dtype: type | None = None) -> NDArray[Any]:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, np.nan, values.data)
    return np.asarray(values, dtype)


def survey(lo: Floats, hi: Floats) -> _core.Survey:
    """Say whether all cells are valid, finite, points and non-negative, in one pass."""
    if lo.ndim > 2:
        lo, hi = lo.reshape(-1), hi.reshape(-1)
    return _core.survey(lo, hi, threads_for(lo.size))


def _read_only(array: Floats) -> Floats:
    view = array.view()
    view.flags.writeable = False
    return view


@keeps_subnormals
def checked_ends(
    lo: ArrayLike, hi: ArrayLike | None, dtype: DTypeLike | None = None, place: Place = name_place
) -> tuple[Floats, Floats]:
    """Return read-only ends of one shape and precision: the same array twice for points.

    Arrays that already qualify are not copied. An invalid cell is reported at ``place(index)``.
    """
    given = [as_numbers(end) for end in ([lo] if hi is None or hi is lo else [lo, hi])]
    if dtype is None:
        single = all(end.dtype.kind == "f" and end.itemsize <= 4 for end in given)
        dtype = np.float32 if single else np.float64
    lower, upper = round_toward(given[0], dtype, -np.inf), round_toward(given[-1], dtype, np.inf)
    if lower.shape != upper.shape:
        if lower.ndim and upper.ndim:
            raise ValueError(f"lo has shape {lower.shape} and hi {upper.shape}: they must agree")
        lower, upper = np.broadcast_arrays(lower, upper)
    facts = survey(lower, upper)
    if not facts.valid:
        lower = np.where(np.isnan(lower), -np.inf, lower)
        upper = np.where(np.isnan(upper), np.inf, upper)
        if len(faults := np.argwhere((lower > upper) | (lower == np.inf) | (upper == -np.inf))):
            index = tuple(faults[0].tolist())
            raise ValueError(f"{place(index)}: {_fault(lower[index], upper[index])}")
    lower = _read_only(lower)
    return lower, lower if facts.point else _read_only(upper)


def _fault(lo: float, hi: float) -> str:
    if lo > hi:
        return f"lower bound {lo} is above upper bound {hi}; swap them or correct the cell"
    return f"[{lo}, {hi}] holds no number; use NaN for a missing cell, or give one finite end"


@keeps_subnormals
def censored_ends(lo: Floats, hi: Floats, floor: Any, ceiling: Any) -> tuple[Floats, Floats]:
    """Open each end that reaches its limit. The limits broadcast against the cells; NaN is none."""
    with np.errstate(over="ignore"):
        floor = np.asarray(np.nan if floor is None else floor, dtype=lo.dtype)
        ceiling = np.asarray(np.nan if ceiling is None else ceiling, dtype=lo.dtype)
    if np.any(floor >= ceiling):
        raise ValueError("floor must be below ceiling: were they swapped?")
    # A comparison with NaN is false, and fmin and fmax ignore it.
    lower, upper = np.asarray(np.fmin(lo, ceiling)), np.asarray(np.fmax(hi, floor))
    np.copyto(lower, -np.inf, where=lo <= floor)
    np.copyto(upper, np.inf, where=hi >= ceiling)
    return lower, upper


def check_limit(name: str, limit: Any, shapes: dict[str, tuple[int, ...]]) -> NDArray[Any] | None:
    """Return `limit` as an array, if it is one number or has one of the described `shapes`."""
    if limit is None:
        return None
    values = np.asarray(limit, dtype=np.float64)
    if values.ndim and values.shape not in shapes.values():
        options = " or ".join(f"one per {what}, of shape {shape}" for what, shape in shapes.items())
        raise ValueError(f"{name} has shape {values.shape}: give one number, or {options}")
    return values


def check_support(pair: Any, what: str) -> tuple[float, float]:
    """Return the lowest and the highest possible value. None, for either or both, is no limit."""
    try:
        lo, hi = (None, None) if pair is None else pair
        lo, hi = -np.inf if lo is None else float(lo), np.inf if hi is None else float(hi)
    except (TypeError, ValueError):
        lo = hi = np.nan
    if isinstance(pair, str) or not lo < hi:
        raise ValueError(
            f"{what} must be a pair (lo, hi) with lo below hi, such as (0, 100) or (0, None), "
            f"not {pair!r}"
        )
    return lo, hi

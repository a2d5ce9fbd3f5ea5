"""What NumPy's functions do with an `IntervalArray`: give the interval result, or a TypeError."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ivmf._inputs.ends import keeps_subnormals
from ivmf.interval.array import IntervalArray

_Handler = Callable[..., Any]

# These would write elsewhere, round, or bring in numbers of their own.
_UNSAFE_OPTIONS = {"out", "dtype", "casting", "initial", "where"}
_INSTEAD = {"solve": "ivmf.linalg.solve", "inv": "ivmf.linalg.inv"}


def _refuse(name: str) -> NoReturn:
    remedy = _INSTEAD.get(name.rpartition(".")[2], "its .lo, .hi or .mid")
    raise TypeError(f"{name} has no interval form for an IntervalArray: use {remedy}")


def _binary(method: str) -> _Handler:
    def apply(a: Any, b: Any) -> Any:
        return getattr(a if isinstance(a, IntervalArray) else b._operand(a), method)(b)

    return apply


def _of_each_end(function: _Handler, arity: int = 1) -> _Handler:
    """Suits what only moves cells, or never falls when one rises. Later arguments are options."""

    @keeps_subnormals
    def apply(*arguments: Any, **options: Any) -> Any:
        cells, rest = _alike(arguments[:arity]), arguments[arity:]
        if len(cells) < arity or _has_intervals([*rest, *options.values()]):
            _refuse(f"numpy.{function.__name__}, called this way,")
        lo = function(*(each.lo for each in cells), *rest, **options)
        if all(each.hi is each.lo for each in cells):
            return _wrap(lo, lo)
        return _wrap(lo, function(*(each.hi for each in cells), *rest, **options))

    return apply


def _wrap(lo: Any, hi: Any) -> Any:
    if isinstance(lo, list | tuple):
        return type(lo)(map(IntervalArray._trusted, lo, hi))
    return IntervalArray._trusted(lo, hi)


def _has_intervals(values: list[Any]) -> bool:
    return any(isinstance(value, IntervalArray) for value in values)


def _alike(operands: Any) -> list[IntervalArray]:
    model = next((each for each in operands if isinstance(each, IntervalArray)), None)
    return list(map(IntervalArray if model is None else model._operand, operands))


def _joining(function: _Handler) -> _Handler:
    def join(arrays: Any, *axis: int, **options: Any) -> Any:
        if len(axis) > 1:
            _refuse(f"numpy.{function.__name__} with out")
        parts = list(arrays)
        return _of_each_end(lambda *ends: function(ends, *axis, **options), len(parts))(*parts)

    return join


def _method(name: str) -> _Handler:
    return lambda a, *arguments, **options: getattr(IntervalArray(a), name)(*arguments, **options)


def _where(condition: Any, x: Any, y: Any) -> Any:
    if isinstance(condition, IntervalArray):
        _refuse("the condition of numpy.where")
    return _of_each_end(lambda a, b: np.where(condition, a, b), 2)(x, y)


def _take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    return _of_each_end(np.take)(a, indices, axis, mode=mode)


def _clip(a: Any, a_min: Any, a_max: Any) -> Any:
    raised = a if a_min is None else np.maximum(a, a_min)
    return raised if a_max is None else np.minimum(raised, a_max)


def _dot(a: Any, b: Any) -> Any:
    left, right = _alike((a, b))
    if max(left.ndim, right.ndim) > 2:
        _refuse("numpy.dot, beyond two dimensions,")
    return left @ right if left.ndim and right.ndim else left * right


def _outer(a: Any, b: Any) -> IntervalArray:
    return IntervalArray(a).reshape(-1, 1) * IntervalArray(b).ravel()


def _cumsum(a: IntervalArray, axis: int | None = None) -> IntervalArray:
    return a._add_up(lambda end: np.cumsum(end, axis))


def _trace(a: IntervalArray, offset: int = 0, axis1: int = 0, axis2: int = 1) -> IntervalArray:
    return a._add_up(lambda end: np.trace(end, offset, axis1, axis2))


def _reshape(a: IntervalArray, shape: Any, order: str = "C") -> IntervalArray:
    return a.reshape(shape, order=order)


def _array_equal(a1: Any, a2: Any) -> bool:
    a, b = IntervalArray(a1), IntervalArray(a2)
    return a.shape == b.shape and bool(np.all(a == b))


def _shares_memory(function: _Handler) -> _Handler:
    def ends(x: Any) -> tuple[Any, ...]:
        return (x.lo, x.hi) if isinstance(x, IntervalArray) else (x,)

    return lambda a, b: any(function(x, y) for x in ends(a) for y in ends(b))


def _saving(function: _Handler) -> _Handler:
    """Write the ``(..., 2)`` array of ends, which the readers take back."""

    def plain(value: Any) -> Any:
        return value.to_numpy() if isinstance(value, IntervalArray) else value

    return lambda *args, **named: function(
        *map(plain, args), **{name: plain(value) for name, value in named.items()}
    )


_UFUNCS: dict[Any, _Handler] = {
    np.add: _binary("__add__"),
    np.subtract: _binary("__sub__"),
    np.multiply: _binary("__mul__"),
    np.divide: _binary("__truediv__"),
    np.matmul: _binary("__matmul__"),
    np.power: _binary("__pow__"),
    np.equal: _binary("__eq__"),
    np.not_equal: _binary("__ne__"),
    np.minimum: _of_each_end(np.minimum, 2),
    np.maximum: _of_each_end(np.maximum, 2),
    np.negative: operator.neg,
    np.positive: operator.pos,
    np.absolute: abs,
    np.fabs: abs,
    np.square: lambda x: x**2,
    np.reciprocal: lambda x: 1 / x,
    np.sqrt: IntervalArray.sqrt,
    np.exp: IntervalArray.exp,
    np.log: IntervalArray.log,
}

_MOVING: list[_Handler] = [
    np.array_split, np.broadcast_to, np.copy, np.delete, np.diag, np.diagonal, np.expand_dims,
    np.flip, np.fliplr, np.flipud, np.hsplit, np.matrix_transpose, np.moveaxis, np.repeat, np.roll,
    np.rot90, np.sort, np.split, np.squeeze, np.swapaxes, np.take_along_axis, np.tile,
    np.transpose, np.tril, np.triu, np.vsplit,
]  # fmt: skip
_JOINING: list[_Handler] = [
    np.column_stack, np.concatenate, np.dstack, np.hstack, np.stack, np.vstack
]  # fmt: skip
_FUNCTIONS: dict[Any, _Handler] = {
    **{function: _of_each_end(function) for function in _MOVING},
    **{function: _joining(function) for function in _JOINING},
    **{function: _saving(function) for function in (np.save, np.savez, np.savez_compressed)},
    **{function: _shares_memory(function) for function in (np.may_share_memory, np.shares_memory)},
    **{getattr(np, name): _method(name) for name in ("sum", "mean", "min", "max", "ravel")},
    np.amin: _method("min"),
    np.amax: _method("max"),
    np.append: _of_each_end(np.append, 2),
    np.atleast_1d: lambda a: a._map(np.atleast_1d),
    np.atleast_2d: lambda a: a._map(np.atleast_2d),
    np.array_equal: _array_equal,
    np.clip: _clip,
    np.cumsum: _cumsum,
    np.dot: _dot,
    np.iscomplexobj: lambda x: False,
    np.ndim: lambda a: a.ndim,
    np.outer: _outer,
    np.reshape: _reshape,
    np.shape: lambda a: a.shape,
    np.size: lambda a, axis=None: np.size(a.lo, axis),
    np.take: _take,
    np.trace: _trace,
    np.where: _where,
}


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    """Answer ``__array_ufunc__``."""
    if "out" in options and ufunc in _UFUNCS:
        raise TypeError("an interval result cannot be written into an array: use a = a + b, not +=")
    if method != "__call__" or options or ufunc not in _UFUNCS:
        _refuse(".".join([ufunc.__name__, method]).removesuffix(".__call__"))
    return _UFUNCS[ufunc](*inputs)


def call_function(function: _Handler, arguments: Any, options: dict[str, Any]) -> Any:
    """Answer ``__array_function__``."""
    name = f"{function.__module__}.{function.__name__}"
    if function not in _FUNCTIONS:
        _refuse(name)
    for option in _UNSAFE_OPTIONS.intersection(options):
        if options[option] is not None:
            _refuse(f"{name} with {option}=")
    given = {option: value for option, value in options.items() if option not in _UNSAFE_OPTIONS}
    return _FUNCTIONS[function](*arguments, **given)

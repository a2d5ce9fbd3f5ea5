"""The terms in which a schema says what a file must hold. ivmf/io/schema.py is written in them.

A `Spec` checks one value and returns it, with any records in it built. It raises a ValueError that
names the place and the fault. A size is a number, or a name such as ``"m"`` or ``"m+1"``: the
first value that has a name gives its size, and all later ones must agree.
"""

from collections.abc import Callable
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from ivmf._runtime.archive import Record

Sizes: TypeAlias = dict[str, int]
# Takes the value, where it is, and the sizes that are known so far.
Spec: TypeAlias = Callable[[Any, str, Sizes], Any]


def require(condition: Any, fault: str) -> None:
    """Raise unless the condition holds."""
    if not condition:
        raise ValueError(fault)


def _agrees(found: int, wanted: int | str, sizes: Sizes) -> bool:
    if isinstance(wanted, int):
        return found == wanted
    name, _, more = wanted.partition("+")
    size = found - int(more or 0)
    return size >= 0 and sizes.setdefault(name, size) == size


def instance(*types: type) -> Spec:
    """A value of one of these types."""

    def check(value: Any, where: str, sizes: Sizes) -> Any:
        require(isinstance(value, types), f"{where} has the type {type(value).__name__}")
        return value

    return check


def count(size: int | str | None = None) -> Spec:
    """A whole number that is not negative, and may be a size."""

    def check(value: Any, where: str, sizes: Sizes) -> Any:
        require(isinstance(value, Integral) and int(value) >= 0, f"{where} is not a count")
        require(size is None or _agrees(value, size, sizes), f"{where} does not suit the shapes")
        return value

    return check


def array(*shape: int | str, kinds: str = "") -> Spec:
    """An array of this shape, with one of these kinds of dtype if any are given."""

    def check(value: Any, where: str, sizes: Sizes) -> Any:
        instance(np.ndarray)(value, where, sizes)
        require(not kinds or value.dtype.kind in kinds, f"{where} has the type {value.dtype}")
        pairs = zip(value.shape, shape, strict=False)
        fits = value.ndim == len(shape) and all(_agrees(*pair, sizes) for pair in pairs)
        require(fits, f"{where} has the shape {value.shape}, which does not suit the rest")
        return value

    return check


def floats(*shape: int | str, core: type | None = None) -> Spec:
    """Floats without NaN. Those that the `core` reads have its type, and are in row-major order."""

    def check(value: Any, where: str, sizes: Sizes) -> Any:
        array(*shape, kinds="f")(value, where, sizes)
        allowed = (core,) if core else (np.float32, np.float64)
        require(value.dtype in allowed, f"{where} has the type {value.dtype}")
        require(not core or value.flags.c_contiguous, f"{where} is not in row-major order")
        require(not np.isnan(value).any(), f"{where} holds NaN")
        return value

    return check


def such_that(spec: Spec, holds: Callable[[Any], Any], fault: str) -> Spec:
    """What `spec` accepts, if it also `holds`. Otherwise `fault` ends the message."""

    def check(value: Any, where: str, sizes: Sizes) -> Any:
        value = spec(value, where, sizes)
        require(np.all(holds(value)), f"{where} {fault}")
        return value

    return check


def optional(spec: Spec) -> Spec:
    """What `spec` accepts, or None."""
    return lambda value, where, sizes: None if value is None else spec(value, where, sizes)


def list_of(spec: Spec) -> Spec:
    """A list of any length. Sizes that an item is the first to name are its own."""

    def check(value: Any, where: str, sizes: Sizes) -> Any:
        items = enumerate(instance(list)(value, where, sizes))
        return [spec(item, f"{where}[{at}]", sizes.copy()) for at, item in items]

    return check


def dict_of(keys: Spec, values: Spec) -> Spec:
    """A dict with any keys."""

    def check(value: Any, where: str, sizes: Sizes) -> Any:
        items = instance(dict)(value, where, sizes).items()
        return {keys(k, where, sizes): values(v, f"{where}[{k!r}]", sizes) for k, v in items}

    return check


def fields(**specs: Spec) -> Spec:
    """A dict with just these keys, which are checked in this order."""

    def check(value: Any, where: str, sizes: Sizes) -> Any:
        for name in instance(dict)(value, where, sizes).keys() ^ specs.keys():
            raise ValueError(
                f"{where} lacks {name!r}" if name in specs else f"{where} has no {name!r}"
            )
        return {name: spec(value[name], f"{where}.{name}", sizes) for name, spec in specs.items()}

    return check


def record(kind: type, /, **specs: Spec) -> Spec:
    """A dataclass with these fields. These are all that a file can make a reader construct."""

    def check(value: Any, where: str, sizes: Sizes) -> Any:
        is_one = isinstance(value, Record) and value.kind == kind.__name__
        require(is_one, f"{where} is not a {kind.__name__}")
        return kind(**fields(**specs)(value.fields, where, sizes))

    return check

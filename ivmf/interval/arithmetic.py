"""Outward-rounded arithmetic on pairs of ends of one precision: the shapes around the core."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ivmf import _core
from ivmf._inputs.ends import name_place, threads_for
from ivmf._typing import Floats

Bounds = tuple[Floats, Floats]
Operator = Callable[[Floats, Floats, Floats, Floats, int], Bounds]
Function = Callable[[Floats, Floats, int, int], Bounds | None]


def _as_rows(end: Floats, shape: tuple[int, ...]) -> Floats:
    return np.broadcast_to(end, shape).reshape(-1, shape[-1] or 1)


def combine(operator: Operator, a_lo: Floats, a_hi: Floats, b_lo: Floats, b_hi: Floats) -> Bounds:
    """Apply an operator cell by cell, with broadcasting."""
    cells = a_lo if a_lo.shape == b_lo.shape or not b_lo.ndim else np.broadcast(a_lo, b_lo)
    if cells.ndim <= 2:
        return operator(a_lo, a_hi, b_lo, b_hi, threads_for(cells.size))
    rows = (_as_rows(end, cells.shape) for end in (a_lo, a_hi, b_lo, b_hi))
    lo, hi = combine(operator, *rows)
    return lo.reshape(cells.shape), hi.reshape(cells.shape)


def evaluate(function: Function, lo: Floats, hi: Floats, exponent: int = 1) -> Bounds:
    """Apply a function to the part of each cell that lies in its domain."""
    ends = (lo, hi) if lo.ndim <= 2 else (_as_rows(lo, lo.shape), _as_rows(hi, lo.shape))
    result = function(*ends, threads_for(lo.size), exponent)
    if result is None:
        index = tuple(map(int, np.unravel_index(hi.argmin(), hi.shape)))
        raise ValueError(
            f"{name_place(index)}: {function.__name__} is defined nowhere in "
            f"[{lo[index]:g}, {hi[index]:g}]; leave the cell out, or replace it with numpy.where"
        )
    return result if lo.ndim <= 2 else (result[0].reshape(lo.shape), result[1].reshape(lo.shape))


def add_up(sums: Callable[[Floats], Any], lo: Floats, hi: Floats) -> Bounds:
    """Enclose a NumPy function that only adds. In any order, sums rounded one way err that way."""
    return _core.rounded(-1, lambda: sums(lo)), _core.rounded(1, lambda: sums(hi))


def check_product(left: tuple[int, ...], right: tuple[int, ...]) -> None:
    """Refuse shapes that ``@`` cannot multiply."""
    if not (0 < len(left) < 3 and 0 < len(right) < 3 and left[-1] == right[0]):
        raise ValueError(
            f"cannot multiply shapes {left} and {right}: @ needs matrices or vectors whose inner "
            "sizes agree"
        )

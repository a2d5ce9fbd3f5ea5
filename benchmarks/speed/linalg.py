"""Interval arithmetic and verified solves against NumPy on points, and assignment."""

import operator
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from benchmarks.speed.harness import Contest
from ivmf import IntervalArray
from ivmf.linalg import linear_assignment, solve


def intervals(shape: tuple[int, int], kind: str, dtype: str, seed: int) -> IntervalArray:
    """Draw cells with normal lower ends and uniform widths; "non-negative" takes magnitudes."""
    random = np.random.default_rng(seed)
    lo, width = random.normal(size=shape).astype(dtype), random.random(shape).astype(dtype)
    lo = np.abs(lo) if kind == "non-negative" else lo
    return IntervalArray(lo) if kind == "point" else IntervalArray(lo, lo + width)


def product_contest(shape: tuple[int, int, int], kind: str, dtype: str) -> Contest:
    """Time ``A @ B`` against the product of one matrix inside each."""
    A = intervals(shape[:2], kind, dtype, 0)
    B = intervals(shape[1:], "mixed signs" if kind == "point" else kind, dtype, 1)
    a, b = A.mid, B.mid
    return Contest(
        f"Product {' x '.join(map(str, shape))}, {kind}, {dtype}",
        lambda _: A @ B,
        {"dgemm" if dtype == "float64" else "sgemm": lambda _: a @ b},
        lambda ours, peer: (bool(ours.contains(peer).all()), "encloses the peer's"),
    )


def product(quick: bool) -> Iterator[Contest]:
    """Square products on each path. Four products, or two, are the least that they can cost.

    To time the AVX2 kernels on an AVX-512 processor, against OpenBLAS's own, set
    ``IVMF_KERNEL=avx2 OPENBLAS_CORETYPE=Haswell``.
    """
    for side in (300,) if quick else (300, 1500):
        for dtype in ("float64", "float32"):
            for kind in ("mixed signs", "non-negative", "point"):
                yield product_contest((side, side, side), kind, dtype)


def awkward_products(quick: bool) -> Iterator[Contest]:
    """Thin, odd-sized and tiny products."""
    long = 1001 if quick else 4001
    for shape in (
        *((101, 997, 1), (long, 997, 1), (1, 997, long), (50 * long, 3, 1)),
        *((1, length, 1) for length in (100, 1000, 10**4, 10**5, 10**6, 1000 * long)),
        *((13, 401, 13), (13, 10 * long, 13), (long, 997, 13), (997, 5, 997), (3, 3, 3)),
    ):
        yield product_contest(shape, "mixed signs", "float64")


def elementwise(quick: bool) -> Iterator[Contest]:
    """Each operation reads and writes two ends, so twice NumPy's time is the least for most."""
    operations: dict[str, Callable[[Any, Any], Any]] = {
        "+": operator.add,
        "*": operator.mul,
        "/": operator.truediv,
        "** 2": lambda a, _: a**2,
        "sqrt": lambda _, b: np.sqrt(b),
        "exp": lambda a, _: np.exp(a),
        "log": lambda _, b: np.log(b),
        "sum": lambda a, _: a.sum(axis=0),
    }
    for side in (10, 300) if quick else (10, 300, 1000, 2000):
        A, B = (intervals((side, side), kind, "float64", 0) for kind in ("mixed", "non-negative"))
        for name, operation in operations.items() if side > 10 else [("+", operator.add)]:
            yield Contest(
                f"{name} on {side} x {side}",
                lambda _, f=operation, a=A, b=B: f(a, b),
                {"NumPy": lambda _, f=operation, a=A.mid, b=B.mid: f(a, b)},
                lambda ours, peer: (bool(ours.contains(peer).all()), "encloses the peer's"),
            )


def conversions(quick: bool) -> Iterator[Contest]:
    """To single precision, and to and from a DataFrame, against pandas' public ways."""

    def by_columns(X: IntervalArray) -> pd.DataFrame:
        build, ends = pd.arrays.IntervalArray.from_arrays, zip(X.lo.T, X.hi.T, strict=True)
        return pd.DataFrame({j: build(lo, hi, "both") for j, (lo, hi) in enumerate(ends)})

    def left_ends(frame: pd.DataFrame) -> np.ndarray:
        return np.column_stack([column.array.left for _, column in frame.items()])

    for shape in [(100, 30)] if quick else [(100, 30), (300, 3000)]:
        X, size = intervals(shape, "mixed signs", "float64", 0), "{} x {}".format(*shape)
        yield Contest(
            f"To float32, {size}",
            lambda _, X=X: X.astype(np.float32),
            {"NumPy": lambda _, a=X.mid: a.astype(np.float32)},
            lambda ours, peer: (bool(ours.contains(peer).all()), "encloses the peer's"),
            threads=(1,),
        )
        yield Contest(
            f"To a DataFrame, {size}",
            lambda _, X=X: X.to_frame(),
            {"pandas": lambda _, X=X: by_columns(X)},
            lambda ours, peer: (ours.equals(peer), "equal"),
            threads=(1,),
        )
        frame = X.to_frame()
        yield Contest(
            f"From a DataFrame, {size}",
            lambda _, frame=frame: IntervalArray.from_frame(frame),
            {"pandas, one end": lambda _, frame=frame: left_ends(frame)},
            lambda ours, peer: (np.array_equal(ours.lo, peer), "equal"),
            threads=(1,),
        )


def verified_solve(quick: bool) -> Iterator[Contest]:
    """A Gaussian point system, against LAPACK's unverified answer and against Arb's enclosure."""

    def check(ours: IntervalArray, peer: np.ndarray) -> tuple[bool, str]:
        width = np.max(ours.width / np.abs(ours.mid))
        return bool(np.allclose(ours.mid, peer, 1e-6)), f"relative width {width:.0e}"

    def arb(A: np.ndarray, b: np.ndarray) -> np.ndarray:
        matrix = import_module("flint").arb_mat
        x = matrix(A.tolist()).solve(matrix(b[:, None].tolist()), algorithm="precond")
        return np.array([float(entry.mid()) for entry in x.entries()])

    for n, name, peer in (
        (30, "LAPACK", np.linalg.solve),
        (300 if quick else 1000, "LAPACK", np.linalg.solve),
        (100 if quick else 300, "python-flint", arb),
    ):
        random = np.random.default_rng(0)
        system = random.normal(size=(n, n)), random.normal(size=n)
        yield Contest(
            f"Verified solve {n}, against {name}",
            lambda _, system=system: solve(*system),
            {name: lambda _, system=system, peer=peer: peer(*system)},
            check,
            needs={name: "flint"} if peer is arb else {},
        )


def assignment(quick: bool) -> Iterator[Contest]:
    """Uniform costs, and the cosine costs that alignment has. Every solver uses one thread."""
    n, random = 400 if quick else 1000, np.random.default_rng(0)
    a, b = (x / np.linalg.norm(x, axis=0) for x in random.normal(size=(2, 64, n)))
    for kind, cost in (("uniform", random.random((n, n))), ("cosine", 1 - np.abs(a.T @ b))):

        def check(ours: np.ndarray, peer: np.ndarray, cost: np.ndarray = cost) -> tuple[bool, str]:
            totals = [cost[np.arange(n), cols].sum() for cols in (ours, peer)]
            return bool(np.isclose(*totals, rtol=1e-9)), "the same total cost"

        yield Contest(
            f"Assignment {n}, {kind} costs",
            lambda _, c=cost: linear_assignment(c)[1],
            {
                "SciPy": lambda _, c=cost: linear_sum_assignment(c)[1],
                "lap": lambda _, c=cost: import_module("lap").lapjv(c)[1],
                "lapjv": lambda _, c=cost: import_module("lapjv").lapjv(c, force_doubles=True)[0],
            },
            check,
            needs={"lap": "lap", "lapjv": "lapjv"},
            threads=(1,),
        )

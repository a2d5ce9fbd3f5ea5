"""Verified solutions of square linear systems.

The method is Krawczyk's operator with epsilon-inflation (Rump, "Verification methods", 2010). For
any R and x, let Z enclose R (b - A x) and C bound |I - R A|. If Z ± C y lies strictly inside ±y,
then every matrix in A is regular and every solution lies in x + Z ± C y. LAPACK only proposes R, x
and y.

That is narrow to the last digits for points, and too wide for wide cells. For those it is cut down
to the hull of the system ``R A x = R b`` and, if A is an M-matrix, to that of the system itself.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from ivmf._inputs.ends import check_labels, keeps_subnormals, name_place, survey
from ivmf._runtime.memory import require_memory
from ivmf._runtime.threads import blas_threads
from ivmf._typing import Floats, Integers, Mask
from ivmf.interval import IntervalArray, as_table
from ivmf.linalg.m_matrices import MMatrix, hansen_bliek_rohn

_EPS = float(np.finfo(np.float64).eps)
_INFLATIONS, _REFINEMENTS, _CONTRACTIONS = 4, 10, 20
# Gives a point an interior. The system is of moderate size, and products with this stay normal.
_TINY = 2.0**-500
# Krawczyk's enclosure exceeds the hull by about the norm of C. Under this, that is negligible.
_NARROW = 1e-9


@keeps_subnormals
def solve(A: Any, b: Any) -> IntervalArray:
    """Enclose the solution of ``A x = b`` for every matrix and right-hand side inside `A` and `b`.

    Parameters
    ----------
    A : IntervalArray, array or DataFrame of shape (n, n)
    b : IntervalArray or array_like of shape (n,) or (n, k)
        Both finite.

    Returns
    -------
    IntervalArray of the shape of `b`
        In float64. Unless it is empty, it proves every matrix inside `A` regular.

    Raises
    ------
    numpy.linalg.LinAlgError
        If no enclosure could be proved: `A` holds a singular matrix, or comes too near one.

    Examples
    --------
    >>> solve([[3, 0], [1, 2]], [1, 1])
    IntervalArray([[0.33333333, 0.33333334], [0.33333333, 0.33333334]], shape=(2,))
    """
    (matrix, source), sides = as_table(A), IntervalArray(b)
    n = len(matrix)
    if matrix.shape != (n, n):
        raise ValueError(f"A must be square, not of shape {matrix.shape}")
    if sides.shape[:1] != (n,) or sides.ndim > 2:
        raise ValueError(f"b must have shape ({n},) or ({n}, k) to match A, not {sides.shape}")
    if hasattr(source, "iloc") and hasattr(b, "iloc"):
        check_labels(source.iloc[:, :0].T, b.index.to_series(), "the rows of A and b", rows=False)
    for name, cells in {"A": matrix, "b": sides}.items():
        if not survey(cells.lo, cells.hi).finite:
            index = tuple(np.argwhere(np.isinf(cells.width))[0].tolist())
            raise ValueError(
                f"{name}, {name_place(index)} is missing or open-ended: give it finite ends"
            )
    if not sides.size:
        return sides.astype(np.float64)
    require_memory(8 * (12 * n * n + 20 * sides.size), "a verified solve", "solve a smaller system")
    columns = sides.astype(np.float64).reshape(n, -1)
    # Idle BLAS threads spin against the core's, for longer than a small system takes.
    threads = blas_threads(1) if n < 2000 else nullcontext()
    with threads, np.errstate(all="ignore"):  # A proposal may overflow, and is then not verified.
        return _solve_scaled(matrix.astype(np.float64), columns).reshape(sides.shape)


def inv(A: Any) -> IntervalArray:
    """Enclose the inverse of every matrix inside `A`, as ``solve(A, identity)`` does.

    Parameters
    ----------
    A : IntervalArray, array or DataFrame of shape (n, n)

    Returns
    -------
    IntervalArray of shape (n, n)

    Examples
    --------
    >>> inv([[2, 1], [0, 4]])[0]
    IntervalArray([[0.5, 0.5], [-0.125, -0.125]], shape=(2,))
    """
    matrix = as_table(A)[0]
    return solve(matrix, np.eye(len(matrix)))


def _solve_scaled(A: IntervalArray, B: IntervalArray) -> IntervalArray:
    """Bring rows and columns to one size by powers of two, so that units do not matter."""
    A, rows = _balanced(A, axis=1)
    A, columns = _balanced(A, axis=0)
    B, sides = _balanced(B * rows, axis=0)
    return _enclose(A, B) * columns.T / sides


def _exponents(X: IntervalArray, axis: int | None) -> Integers:
    """Return the powers of two that the cells along `axis` stay under."""
    size = np.maximum(X.hi.max(axis, keepdims=True), -X.lo.min(axis, keepdims=True))
    return np.asarray(np.frexp(size)[1])


def _balanced(X: IntervalArray, axis: int) -> tuple[IntervalArray, Floats]:
    """Return `X` with lines of like and moderate sizes, and what they were multiplied by."""
    exponents = _exponents(X, axis)
    if np.ptp(exponents) <= 2 and np.abs(exponents).max() < 64:
        return X, np.ones(exponents.shape)
    scale = np.ldexp(1.0, np.minimum(-exponents, 1023))
    return X * scale, scale


def _enclose(A: IntervalArray, B: IntervalArray) -> IntervalArray:
    mid = A.lo if A.is_point else A.mid
    R = IntervalArray(_approximate_inverse(mid))
    C, residual = _distance_from_identity(R @ A), _residuals(A, mid, B)

    x = _finite(R.lo @ B.mid)
    Z = R @ residual(x)
    for _ in range(_REFINEMENTS):
        # The error of x widens the result by C times itself.
        if np.all(C.hi @ np.abs(Z.mid) <= (_EPS * np.abs(x) + Z.width) / 4 + _TINY):
            break
        x = _finite(x + Z.mid)
        Z = R @ residual(x)

    error = _verified_error(Z, C)
    for _ in range(_CONTRACTIONS):
        before, error = error, error.intersect(_image(Z, C, abs(error).hi))
        if np.all(before.width - error.width <= 0.01 * (error.width + _EPS * np.abs(x))):
            break
    X = error + x
    if not A.is_point and C.hi.sum(axis=1).max() > _NARROW:
        for hull in (hansen_bliek_rohn(C, R @ B), _hull_of_m_matrix(A, B)):
            X = X if hull is None else X.intersect(hull)
    nonzero: Mask = np.any(B != 0, axis=0)
    return X * nonzero  # A is regular, so a column of zeros gives exactly zeros.


def _hull_of_m_matrix(A: IntervalArray, B: IntervalArray) -> IntervalArray | None:
    """Return the hull if `A` is an M-matrix, once the rows with a negative diagonal are negated."""
    signs = np.copysign(1, np.diag(A.hi))[:, None]
    verified = MMatrix.verify(A * signs)
    return None if verified is None else verified.hull(B * signs)


def _distance_from_identity(M: IntervalArray) -> IntervalArray:
    """Return points that bound ``|I - M|``."""
    bound = np.negative(M.lo)
    np.maximum(bound, M.hi, out=bound)
    np.fill_diagonal(bound, abs(1 - M._map(np.diagonal)).hi)
    return IntervalArray(_finite(bound))


def _image(Z: IntervalArray, C: IntervalArray, reach: Floats) -> IntervalArray:
    """Apply Krawczyk's operator to ``[-reach, reach]``."""
    radius = (C @ _finite(reach)).hi
    return Z + IntervalArray(-radius, radius)


def _approximate_inverse(A: Floats) -> Floats:
    """Unlike NumPy's inverse, this one makes R A, and not A R, nearest to I. It is also faster."""
    from scipy.linalg import lapack  # slow to import

    factors, pivots, singular = lapack.dgetrf(A)
    if singular:
        raise _unverified()
    return _finite(lapack.dgetri(factors, pivots, lwork=64 * len(A), overwrite_lu=True)[0])


def _residuals(
    A: IntervalArray, mid: Floats, B: IntervalArray
) -> Callable[[Floats], IntervalArray]:
    """Return a function that encloses ``B - A x`` some 28 bits more tightly than one product does.

    The leading bits of A and x multiply without rounding, and those are the products that cancel
    (Ozaki's splitting). The enclosure would hold for any other split.
    """
    third = (53 - len(A).bit_length()) // 3  # of the bits that a sum has room for

    def leading(values: Floats, exponents: Integers, bits: int) -> IntervalArray:
        shift = np.ldexp(1.5, exponents + 52 - bits)
        head = values + shift
        head -= shift
        return IntervalArray(_finite(head))

    A_head = leading(mid, _exponents(A, None), 2 * third)
    A_tail = A - A_head

    def residual(x: Floats) -> IntervalArray:
        total, rest = B, IntervalArray(x)
        for _ in range(2):
            piece = leading(rest.lo, _exponents(rest, axis=0), third)
            total, rest = total - A_head @ piece, rest - piece
        return total - A_head @ rest - A_tail @ x

    return residual


def _verified_error(Z: IntervalArray, C: IntervalArray) -> IntervalArray:
    """Find a box that Krawczyk's operator maps into its interior, and return its image."""
    image = Z
    for attempt in range(_INFLATIONS + 1):
        reach = 1.1 * abs(image).hi + _TINY
        if attempt == _INFLATIONS:
            # Where C barely contracts, inflation outruns it. Solve y = |Z| + C y, with room.
            target = 1.1 * abs(Z).hi + 1e-6 * reach
            reach = np.abs(_approximate_inverse(np.eye(len(C)) - C.hi) @ target)
        image = _image(Z, C, reach)
        if np.all(abs(image).hi < reach):
            return image
    raise _unverified()


def _finite(proposal: Floats) -> Floats:
    if not np.isfinite(proposal).all():
        raise _unverified()
    return proposal


def _unverified() -> LinAlgError:
    return LinAlgError(
        "no enclosure could be verified: A holds a singular matrix, or is too near one for its "
        "widths and for float64. Narrow its cells, or see its singular_value_bounds"
    )

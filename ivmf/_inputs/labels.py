"""Row and column labels, and their positions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ivmf._typing import Integers, Labels

MAX_SIDE = 2**31 - 1


def first_few(
    labels: Labels | Sequence[object], most: int = 3, show: Callable[[object], str] = repr
) -> str:
    """Name the first few labels, for a message."""
    first = labels[:most].tolist() if isinstance(labels, np.ndarray) else labels[:most]
    return ", ".join(map(show, first)) + ", ..." * (len(labels) > most)


def as_labels(values: ArrayLike, name: str) -> Labels:
    """Return `values` as an integer array, or as an object array of strings or of huge integers."""
    labels = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
    if labels.dtype.kind in "UT":
        return labels.astype(object)
    if labels.dtype == object:
        kinds = set(map(type, labels.flat))
        if kinds and all(issubclass(kind, str) for kind in kinds):
            return labels
        if all(issubclass(kind, int | np.integer) for kind in kinds):
            fits = not labels.size or (labels.min() >= -(2**63) and labels.max() < 2**63)
            return labels.astype(np.int64) if fits else labels
        if all(issubclass(kind, int | float | np.number) for kind in kinds):
            labels = labels.astype(float)
    if labels.dtype.kind in "iu":
        return labels
    # Whole numbers turn into floats when they share an array with the values.
    if labels.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            whole = labels.astype(np.int64)
        limit = 2 ** min(np.finfo(labels.dtype).nmant + 1, 63)
        exact = (labels == whole) & (-limit < whole) & (whole < limit)
        if exact.all():
            return whole
        found = f"{labels[~exact].flat[0]} at position {np.argmin(exact)}"
    else:
        found = " and ".join(sorted({type(label).__name__ for label in labels.flat}))
    raise ValueError(
        f"{name} must be all integers or all strings, with none missing, but holds {found}: "
        "convert them, for instance with .astype(str)"
    )


def factorize(labels: Labels) -> tuple[Labels, Integers]:
    """Return the distinct labels, sorted, and each label's position among them."""
    if labels.dtype == object:
        distinct = sorted(set(labels.tolist()))
        position = {label: index for index, label in enumerate(distinct)}
        positions = np.fromiter(map(position.get, labels.tolist()), np.int32, len(labels))
        return np.array(distinct, dtype=object), positions
    if labels.size and labels.min() >= 0 and labels.max() < 4 * labels.size:
        # Ids as they usually come are small enough to index a table, which saves a sort.
        present = np.zeros(int(labels.max()) + 1, dtype=bool)
        present[labels] = True
        return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[labels]
    known, inverse = np.unique(labels, return_inverse=True)
    return known, inverse.astype(np.int32)


def factorize_ids(values: Any, name: str) -> tuple[Labels, Integers]:
    """Check and `factorize` a user's ids. Text that pandas keeps packed is never made objects."""
    dtype = getattr(values, "dtype", None)
    if str(dtype) == "category" or getattr(dtype, "storage", None) == "pyarrow":
        codes, distinct = values.factorize(use_na_sentinel=False)
        if np.asarray(distinct).dtype == object:
            labels, positions = factorize(as_labels(distinct, name))
            return labels, positions[codes]
    return factorize(as_labels(values, name))


def as_positions(values: ArrayLike, size: int, what: str) -> Integers:
    """Return `values` as 32-bit positions below `size`."""
    positions = as_labels(values, f"{what} positions")
    if positions.dtype == object:
        raise TypeError(f"{what} positions must be integers, not {positions.flat[0]!r}")
    if positions.size and not 0 <= positions.min() <= positions.max() < size:
        outside = positions[(positions < 0) | (positions >= size)].flat[0]
        raise IndexError(f"{what} position {outside} is outside 0 to {size - 1}")
    return positions.astype(np.int32, copy=False)

"""From what users pass to cells and positions."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from ivmf._labels import as_positions
from ivmf._runtime import communicator
from ivmf._typing import Integers, Labels
from ivmf.completion.cells import Cells
from ivmf.interval import as_matrix
from ivmf.observations import Observations

_LONG_HEADER = re.compile(r"user[_ ]?(id)?,(item|movie|product)[_ ]?(id)?,", re.IGNORECASE)


def as_observations(X: Any) -> Observations:
    """Convert any input that the completion models accept."""
    if isinstance(X, Observations):
        return X
    if sparse.issparse(X):
        return Observations.from_sparse(X)
    if _LONG_HEADER.match(",".join(map(str, getattr(X, "columns", ())[:3]))):
        raise ValueError(
            f"columns {list(X.columns[:3])} look like a list of ratings, not a matrix: pass "
            "Observations(rows, cols, values), or X.to_numpy() if it is a matrix"
        )
    return Observations._from_dense(as_matrix(X), X if isinstance(X, pd.DataFrame) else None)


def require_cells(observations: Observations) -> None:
    """Refuse a matrix with no columns or, unless it is one rank's shard, no rows."""
    shape = observations.matrix_shape
    if not all(shape) and communicator.current().size == 1:
        raise ValueError(
            f"found 0 {'feature' if shape[0] else 'sample'}(s) (shape={shape}) while a minimum "
            "of 1 is required."
        )


def censor(observations: Observations, floor: Any, ceiling: Any) -> Observations:
    """Apply a model's limits. One for each column is just that, however many cells there are."""

    def by_column(limit: Any) -> Any:
        plain = isinstance(limit, list | tuple | np.ndarray)
        if plain and np.shape(limit) == observations.matrix_shape[1:]:
            return np.broadcast_to(np.asarray(limit, dtype=float), observations.matrix_shape)
        return limit

    return observations.censor(by_column(floor), by_column(ceiling))


def known_cells(observations: Observations, *, log: bool) -> Cells:
    """Return the cells that say something: on the log scale, ``[0, inf]`` does not."""
    lo, hi = observations.lo, observations.hi
    if log and len(hi) and hi.min() <= 0:
        first = int(np.argmax(hi <= 0))
        raise ValueError(
            f"{observations._name(first)}: log=True needs positive values, not {hi[first]}. If "
            "that stands for a value below a detection limit, pass the limit as floor="
        )
    rows, cols = observations.row_positions, observations.col_positions
    cells = Cells(
        np.ascontiguousarray(rows), np.ascontiguousarray(cols), lo, hi, observations.matrix_shape
    )
    if hi is lo:
        return cells
    known = (lo > (0 if log else -np.inf)) | (hi < np.inf)
    return cells if known.all() else cells[known]


def _kind(labels: "pd.Index[Any]") -> str:
    kind = labels.inferred_type
    return {"integer": "numbers", "floating": "numbers", "string": "strings"}.get(kind, kind)


def locate(wanted: ArrayLike, labels: Labels | None, size: int, what: str) -> Integers:
    """Return the positions of `wanted`: labels, where a new one gets `size`, or else positions."""
    if labels is None:
        return as_positions(wanted, size, what)
    given = np.asarray(wanted, dtype=None if hasattr(wanted, "dtype") else object)
    known, asked = pd.Index(labels), pd.Index(given.ravel()).infer_objects()
    if not known.is_unique:
        raise ValueError(
            f"the {what} label {known[known.duplicated()][0]!r} is not unique: use complete(), or "
            "fit on a table whose labels are"
        )
    positions = known.get_indexer(asked)
    new = asked[positions < 0].infer_objects()
    if new.hasnans:
        raise ValueError(f"a {what} label is missing (NaN or None): drop or fill in that pair")
    if len(new) and _kind(new) != _kind(known) and not _kind(known).startswith("mixed"):
        raise TypeError(
            f"the model's {what} labels are {_kind(known)}, such as {known[:1].tolist()[0]!r}, but "
            f"it was asked for {_kind(new)}, such as {new[:1].tolist()[0]!r}: convert their type"
        )
    return np.where(positions < 0, size, positions).astype(np.int32).reshape(given.shape)

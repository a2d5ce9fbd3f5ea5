"""What reading gives: a matrix's cells, its labels, and what else is known of its lines."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ivmf._inputs.labels import as_positions
from ivmf._inputs.roles import Role
from ivmf._typing import Integers, Labels, Mask
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.distributed import Partition
from ivmf.completion.data.encoding import Encoder
from ivmf.completion.data.evidence import EXACT, KINDS

# Up to this many labels are looked up one by one.
FEW_LABELS = 64


def _kind(labels: pd.Index[Any]) -> str:
    kind = labels.inferred_type
    return {"integer": "numbers", "floating": "numbers", "string": "strings"}.get(kind, kind)


@dataclass(frozen=True)
class Axis:
    """The rows, or the columns: `size` of them, known by their labels or else their positions."""

    size: int
    labels: Labels | None
    has_features: Mask | None = None

    @property
    def names(self) -> Labels:
        """The labels, or the positions."""
        return np.arange(self.size) if self.labels is None else self.labels

    @property
    def whole(self) -> Axis:
        """The axis of the whole matrix."""
        return self

    def part(self, span: slice) -> AxisPart:
        """Return the run of these lines that one process keeps."""
        arrays = (None if each is None else each[span] for each in (self.labels, self.has_features))
        labels, has_features = arrays
        return AxisPart(span.stop - span.start, labels, has_features, of=self, first=span.start)

    @cached_property
    def index(self) -> pd.Index[Any]:
        """The names, ready for look-ups."""
        return pd.Index(self.names, dtype=object if self.names.dtype == object else None)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        """By name, if the names are distinct. For a few names this is far quicker than `index`."""
        positions = {name: at for at, name in enumerate(self.names.tolist())}
        return positions if len(positions) == self.size and self.names.dtype.kind != "M" else {}

    def locate(self, wanted: ArrayLike, what: str) -> Integers:
        """Return the positions of `wanted`. A new label gets the one past the last."""
        given = np.asarray(wanted, dtype=None if hasattr(wanted, "dtype") else object)
        if given.size <= FEW_LABELS and self.labels is not None:
            with suppress(KeyError, TypeError):
                found = [self._positions[name] for name in given.ravel().tolist()]
                return np.array(found, np.int32).reshape(given.shape)
        if self.labels is None:
            return as_positions(given, self.size, what)
        known, asked = self.index, pd.Index(given.ravel()).infer_objects()
        if not known.is_unique:
            raise ValueError(
                f"the {what} label {known[known.duplicated()].tolist()[0]!r} is not unique: use "
                "complete(), or fit on a table whose labels are"
            )
        positions = known.get_indexer(asked)
        new = asked[positions < 0].infer_objects()
        if new.hasnans:
            raise ValueError(f"a {what} label is missing (NaN or None): drop or fill in that pair")
        if len(new) and _kind(new) != _kind(known) and not _kind(known).startswith("mixed"):
            raise TypeError(
                f"the model's {what} labels are {_kind(known)}, such as {known[:1].tolist()[0]!r}, "
                f"but it was asked for {_kind(new)}, such as {new[:1].tolist()[0]!r}: convert "
                "their type"
            )
        return np.where(positions < 0, self.size, positions).astype(np.int32).reshape(given.shape)

    def __getstate__(self) -> dict[str, Any]:
        # A pickle needs no look-up table.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def named(self, labels: Iterable[Any], setting: str) -> Mask:
        """Mark the columns that a setting names. The unseen one is never among them."""
        wanted, names = list(labels), self.names.tolist()
        for label in set(wanted).difference(names):
            raise ValueError(
                f"{setting} names {label!r}, which is not a column of measurements: they are "
                f"labelled like {names[0]!r}"
            )
        return np.append(self.index.isin(wanted), False)


@dataclass(frozen=True, kw_only=True)
class AxisPart(Axis):
    """One process's run `of` an axis. Its positions count from the line `first`."""

    of: Axis
    first: int

    @property
    def whole(self) -> Axis:  # noqa: D102
        return self.of

    @property
    def names(self) -> Labels:  # noqa: D102
        return super().names + self.first if self.labels is None else self.labels

    def locate(self, wanted: ArrayLike, what: str) -> Integers:
        """Return the positions of `wanted`, none of which may be another process's."""
        found = self.of.locate(wanted, what)
        new, own = found == self.of.size, found - np.int32(self.first)
        if (foreign := ~new & ((own < 0) | (own >= self.size))).any():
            raise ValueError(
                f"another rank keeps the {what} {self.of.names[found[foreign][:1]].tolist()[0]!r}: "
                "ask only about own_rows_, or save the model and load it"
            )
        return np.where(new, np.int32(self.size), own)


@dataclass(frozen=True)
class Columns:
    """All the columns of the input, of which a model fits those that are measurements."""

    others: dict[int, tuple[Any, Role]]  # By position, the label and role of each of the rest.
    counts: Integers  # For each measurement: its exact, ranged, censored and missing cells.

    @classmethod
    def of(cls, cells: Cells, others: dict[int, tuple[Any, Role]]) -> Self:
        """Count the cells. Each repeat of a cell counts."""
        n, m = cells.shape
        counts = np.zeros((m, len(KINDS) + 1), np.int64)
        if cells.all_exact():
            counts[:, EXACT] = cells.count(1)
        else:
            kinds = cells.kinds()
            counts[:, :-1] = np.transpose([cells.count(1, kinds == kind) for kind in KINDS])
        counts[:, -1] = np.maximum(n - counts.sum(axis=1), 0)
        return cls(others, counts)

    def roles(self, cols: Axis) -> pd.Series[str]:
        """Return the role of each column, by its name."""
        names, roles = cols.names.tolist(), ["measurement"] * cols.size
        for at, (name, role) in self.others.items():
            names.insert(at, name)
            roles.insert(at, role)
        return pd.Series(roles, pd.Index(names, tupleize_cols=False))

    def describe(self, cols: Axis, chosen: dict[str, Any]) -> pd.DataFrame:
        """Return a line for each column, with what was `chosen` for each measurement."""
        roles, kinds = self.roles(cols), ["measured", "ranged", "bounded", "missing"]
        places = np.delete(np.arange(len(roles)), list(self.others))
        counts = np.zeros((len(roles), len(kinds)), self.counts.dtype)
        counts[places] = self.counts
        table = pd.DataFrame(chosen, places).reindex(range(len(roles)))
        table.insert(0, "role", roles.tolist())
        table[kinds] = counts
        return table.set_axis(roles.index)


@dataclass(frozen=True, eq=False)
class DataRows:
    """The rows from `first` up to `last` as they were recorded: training data, or new rows.

    `others` has the columns of a DataFrame that are no measurements, by their position in it.
    """

    cells: Cells
    first: int
    last: int
    others: dict[int, pd.Series[Any]] = field(default_factory=dict)
    features: tuple[Features | None, ...] = (None, None)  # Of all rows, and of the columns.

    @property
    def n_rows(self) -> int:
        """How many rows it holds."""
        return self.last - self.first

    def covariates(self, columns: Columns) -> pd.DataFrame | None:
        """Return those of the `others` that are covariates, if any."""
        chosen = [each for at, each in self.others.items() if columns.others[at][1] == "covariate"]
        return pd.concat(chosen, axis=1) if chosen else None


@dataclass(frozen=True)
class Features:
    """The terms of a regression, dense or sparse: a row for each line, and 0 unless `known`."""

    terms: Any
    known: Mask
    encoder: Encoder


@dataclass(frozen=True)
class Dataset:
    """What a model is fitted to, in the data's units."""

    source: Any  # The input itself, whose columns scikit-learn records.
    cells: Cells  # Those that this process solves for, by the `partition`.
    partition: Partition
    rows: Axis
    cols: Axis
    columns: Columns
    training: DataRows  # The rows that this process completes after the fit.
    features: tuple[Features | None, ...]  # Of the rows, and of the columns.
    swallowed: str | None  # Names a signed column that a limit has censored whole.
    units: dict[Any, str]  # By label, of the columns that have one.

    @property
    def covariates(self) -> pd.DataFrame | None:
        """The covariates of the `training` rows, if there are any."""
        return self.training.covariates(self.columns)

    def kept_rows(self) -> tuple[Axis, DataRows]:
        """Return the fitted model's rows and its training data, which are numbered alike."""
        if (kept := self.partition.kept) is None:
            return self.rows, self.training
        rows, cells = self.rows.part(kept.span(0)), kept.local(self.training.cells)
        return rows, replace(self.training, cells=cells, first=0, last=rows.size)

    def arrays(self) -> Iterable[NDArray[Any]]:
        """Yield all that a fit depends on, by which a checkpoint knows it."""
        cells = self.cells
        yield from (cells.rows, cells.cols, cells.lo, cells.hi, np.array(cells.shape))
        yield np.array([*map(str, self.units.items())])
        yield from map(np.asarray, (self.rows.labels, self.cols.labels, self.covariates))
        for each in self.features:
            if each is None:
                yield np.empty(0)
            elif isinstance(terms := each.terms, np.ndarray):
                yield from (each.known, terms)
            else:
                yield from (each.known, terms.data, terms.indices, terms.indptr)


@dataclass(frozen=True)
class Problem:
    """What a solver is given: the standardised evidence, and how to run."""

    cells: Cells
    partition: Partition
    seed: int
    threads: int
    verbose: bool = False
    covariates: pd.DataFrame | None = None  # Of all rows, for a model that uses them.
    features: tuple[Features | None, ...] = (None, None)

    def with_unseen(self) -> Self:
        """Add an unseen row and column, which have no cells."""
        partition = self.partition.with_unseen()
        return replace(self, cells=replace(self.cells, shape=partition.shape), partition=partition)

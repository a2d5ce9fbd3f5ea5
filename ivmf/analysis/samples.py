"""A table as a regression needs it: each cell's two ends, and what else is known of each row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ivmf._inputs.frames import as_pandas, interval_column, is_frame
from ivmf._inputs.labels import first_few
from ivmf._inputs.roles import MOST_CLASSES, roles_of
from ivmf._runtime.advice import Advice
from ivmf._runtime.memory import require_memory
from ivmf._runtime.threads import thread_count
from ivmf._runtime.units import units_of
from ivmf._typing import Floats, Mask
from ivmf.analysis.imputations import Imputations
from ivmf.completion.choices import DEFAULT_RANK
from ivmf.completion.choices.layout import FEW_COLUMNS, choose_layout, open_loose_ends
from ivmf.completion.choices.scale import choose_scale, zeros_as_non_detects
from ivmf.completion.choices.steps import look_discrete
from ivmf.completion.choices.transform import logarithms
from ivmf.completion.data import Reading, as_observations
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Axis
from ivmf.completion.estimators.base import CompletionModel

_BYTES_PER_CELL = 160


@dataclass(frozen=True)
class Samples:
    """The measurements of a table or of a fitted model, and the columns that describe its rows."""

    cells: Cells  # in the data's units, and at most one for each place
    rows: "pd.Index[Any]"
    columns: "pd.Index[Any]"
    others: pd.DataFrame  # The columns that are no measurements, with rows by position.
    units: Mapping[Any, str]
    log: Mask | None = None  # The columns of which a model took logs.

    @classmethod
    def of(cls, data: Any) -> Self:
        """Read a DataFrame, or the training cells of a fitted model."""
        if isinstance(data, cls):
            return data
        if isinstance(data, Imputations):
            data = data.model
        if isinstance(data, CompletionModel):
            return cls._of_model(data)
        if not is_frame(data := as_pandas(data)):
            raise TypeError(
                "pass a DataFrame, such as read_table returns, or a fitted completion model, and "
                f"not a {type(data).__name__}"
            )
        measured = np.array([role == "measurement" for role in roles_of(data, by_name=True)], bool)
        if not measured.any():
            raise ValueError("the table has no column of measurements")
        cells = Cells.of(as_observations(data.iloc[:, measured]))
        others = data.iloc[:, ~measured].reset_index(drop=True)
        others.attrs = {}  # pandas would copy them at every step.
        return cls(cells, data.index, data.columns[measured], others, units_of(data))

    @classmethod
    def _of_model(cls, model: CompletionModel) -> Self:
        predictor = model._predictor()
        fit, training = predictor.fit, predictor.fit.training_rows()
        if training.n_rows < fit.rows.size:
            raise ValueError("this process holds only some of the rows: fit the table without MPI")
        _require_memory(training.cells.shape)
        others = pd.concat(
            [pd.DataFrame(index=range(fit.rows.size)), *training.others.values()], axis=1
        )
        cells = predictor.every_place(training.cells).informative(False)
        return cls(
            cells, fit.rows.index, fit.cols.index, others, model.units_, fit.transform.log[:-1]
        )

    @property
    def labels(self) -> list[Any]:
        """Of all that `column` can return: the columns, and the named levels of the row labels."""
        levels = [name for name in self.rows.names if name is not None]
        return [*self.others.columns, *self.columns, *levels]

    def column(self, label: Any) -> "pd.Series[Any]":
        """Return a column, with its rows by position. A measurement comes as intervals."""
        if (count := [*self.others.columns, *self.columns].count(label)) > 1:
            raise ValueError(f"{count} columns are named {label!r}: rename all but one")
        if label in self.others.columns:
            column: pd.Series[Any] = self.others[label]
            return column
        if label not in self.columns:
            return pd.Series(self.rows.get_level_values(label), name=label)
        own = self.cells[(self.columns == label)[self.cells.cols]]
        lo, hi = np.full((2, len(self.rows)), [[-np.inf], [np.inf]])
        lo[own.rows], hi[own.rows] = own.lo, own.hi
        return pd.Series(interval_column(lo, hi), name=label)

    def groups(self, by: Any) -> "pd.Series[Any]":
        """Return each row's group, given a column's label or a value for each row."""
        if not isinstance(by, tuple) and pd.api.types.is_list_like(by):
            if len(by) != len(self.rows):
                raise ValueError(f"by has {len(by)} entries, and the table {len(self.rows)} rows")
            if isinstance(by, pd.Series) and by.index.is_unique and self.rows.isin(by.index).all():
                by = by.reindex(self.rows)
            groups = pd.Series(by).reset_index(drop=True)
        elif by not in self.labels:
            raise ValueError(
                f"the table has no column {by!r}: those that describe its rows are "
                f"{first_few(self.others.columns.tolist(), 8) or 'none'}"
            )
        else:
            groups = self._classes(by) if by in self.columns else self.column(by)
        groups = groups.mask(groups.isin([""]))
        if not groups.count():
            raise ValueError("by names no row's group: all its values are missing")
        return groups

    def _classes(self, label: Any) -> "pd.Series[Any]":
        """Return a measurement that takes a few values, such as 0 and 1."""
        cells = pd.arrays.IntervalArray(self.column(label))
        if (cells.length > 0).any() or len(cells.left.unique()) > MOST_CLASSES:
            raise ValueError(
                f"{label!r} is a measurement that is censored or has many values, and so makes no "
                "groups: use analysis.regress or analysis.correlation"
            )
        return pd.Series(cells.left, name=label).convert_dtypes()

    def without(self, labels: list[Any]) -> Self:
        """Leave out the measurements that have these labels."""
        kept = ~self.columns.isin(labels)
        if kept.all():
            return self
        if not kept.any():
            raise ValueError("every measurement is part of the design, so none is left to explain")
        cells = self.cells[kept[self.cells.cols]].renumbered(np.ones(len(self.rows), bool), kept)
        log = None if self.log is None else self.log[kept]
        return replace(self, cells=cells, columns=self.columns[kept], log=log)

    def on_scales(self, log: Any = "auto") -> tuple[Floats, Floats, Mask]:
        """Return the cells' ends as (columns, rows), each column on its scale, and which has logs.

        `log` is as for the estimators. Left to choose, a model's scales stand.
        """
        _require_memory(self.cells.shape)
        recorded = self.cells
        asked = Reading(log).logs(Axis(len(self.columns), self.columns.to_numpy()))
        logs = self.log if asked is None else asked
        if asked is not None:
            self._refuse_logs_of_zero(asked)
        if not len(recorded):
            raise ValueError("every measurement is missing, so there is nothing to analyse")
        cells = open_loose_ends(recorded, by_column=True)
        if logs is None:
            layout, rank = choose_layout(recorded)[0], min(DEFAULT_RANK, *cells.shape)
            cells, logs, _ = choose_scale(cells, recorded, layout, rank, thread_count())
            if len(logs) > FEW_COLUMNS and logs.mean() > 0.5 and len(set(self.units.values())) < 2:
                # These are one quantity, also in a column too narrow or too empty to show it.
                logs = logs | ((cells.count(1, cells.hi <= 0) == 0) & ~look_discrete(cells))
        else:
            cells = zeros_as_non_detects(cells, logs)
        scaled = logarithms(cells, logs)
        lo, hi = (np.full(cells.shape[::-1], end) for end in (-np.inf, np.inf))
        lo[cells.cols, cells.rows], hi[cells.cols, cells.rows] = scaled.lo, scaled.hi
        return lo, hi, logs

    def _refuse_logs_of_zero(self, log: Mask) -> None:
        cells = self.cells
        if (wrong := log[cells.cols] & (cells.hi <= 0)).any():
            first = int(wrong.argmax())
            (row,), (column,) = self.rows[[cells.rows[first]]], self.columns[[cells.cols[first]]]
            raise ValueError(
                Advice(
                    f"row {row!r}, column {column!r}: logarithms need positive values, not "
                    f"{cells.hi[first]:g}",
                    "leave out {}, or name the columns to take logs of",
                    {"log": True},
                )
            )


def _require_memory(shape: tuple[int, int]) -> None:
    n, m = shape
    require_memory(_BYTES_PER_CELL * n * m, f"analysing {n:,} x {m:,} cells", "use fewer columns")

"""``ivmf transform``: new rows, filled in by a saved model."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from ivmf.cli.complete import filled_tables
from ivmf.cli.job import Job, MakeTable, Writer
from ivmf.cli.options import DEFAULT_LEVEL
from ivmf.cli.reading import reader_options
from ivmf.cli.saved import open_model
from ivmf.completion.estimators.bayesian import BayesianMixin
from ivmf.io.inputs import read_any
from ivmf.io.source import STACK
from ivmf.observations import Observations


class TransformJob(Job):
    """Each row is filled from its own cells, and the model stays as it is."""

    def __init__(self, options: Namespace) -> None:
        super().__init__(options, open_model(options.saved, options.level), (), "a saved model")
        self.has_intervals = isinstance(self.model, BayesianMixin)
        self.level: float = options.level or DEFAULT_LEVEL
        self.roles: pd.Series[str] = self.model.columns_["role"]

    def read(self) -> None:
        """Read the table with the model's measurements, which a few new rows might not show."""
        expected = list(self.model.col_labels_) if self.is_named else None
        self.data = read_any(replace(reader_options(self.options), expected=expected), "table")
        if isinstance(self.data.cells, Observations):
            raise ValueError(
                f"{self.options.input} is sparse: pass a table, with its missing cells empty"
            )

    @property
    def is_named(self) -> bool:
        """Whether the model's columns are found by name, and not by position."""
        return hasattr(self.model, "feature_names_in_")

    @cached_property
    def _rows(self) -> Any:
        """The table's columns, in the model's order."""
        frame = self.data.whole
        if not self.is_named or not isinstance(frame, pd.DataFrame):
            return frame
        if frame.index.name in self.roles.index.difference(frame.columns):
            frame = frame.reset_index()  # In a few rows, a covariate can look like their labels.
        # The names of stacked files may be a covariate, which a single new file lacks.
        needed = self.roles.index[self.roles != "ignored"].difference([STACK])
        if self.data.report.layout == "long":  # It has no line for what was not measured.
            needed = needed.difference(self.roles.index[self.roles == "measurement"])
        if len(absent := needed.difference(frame.columns)):
            raise ValueError(
                f"{self.options.input} has no column {absent[0]!r}, which the model uses: add it, "
                "with empty cells if it is not known"
            )
        return frame.reindex(columns=self.roles.index)

    def _as_read(self, table: Any) -> Any:
        return (
            table.reindex(columns=self.data.columns) if self.is_named and self.data.table else table
        )

    def fit(self) -> None:
        """Fill in the rows."""
        self.completed = self._as_read(self.model.transform(self._rows))
        if self.has_intervals:
            ends = self.model.transform_interval(self._rows, self.level)
            self.ends = [self._as_read(end) for end in ends]

    def tables(self) -> dict[str, MakeTable]:  # noqa: D102
        ends = (lambda: self.ends) if self.has_intervals else None
        return filled_tables(self.data, lambda: self.completed, ends)

    def pictures(self) -> dict[str, Callable[..., object]]:  # noqa: D102
        return {}

    def writers(self) -> dict[str, Writer]:  # noqa: D102
        return {name: write for name, write in super().writers().items() if name != "model.npz"}

    def describe(self) -> tuple[dict[str, Any], list[str]]:  # noqa: D102
        scales = self.model.columns_["scale"][self.roles == "measurement"].items()
        columns = {str(name): {"role": "measurement", "scale": scale} for name, scale in scales}
        facts, lines = {"columns": columns}, [f"model: {self.options.saved}"]
        if not self.has_intervals:
            return facts, lines
        return facts | {"level": self.level}, [*lines, f"intervals: {100 * self.level:g}%"]

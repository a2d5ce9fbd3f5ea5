"""What the two fitting commands have in common."""

from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

import ivmf
from ivmf._inputs.labels import first_few
from ivmf._runtime.atomic import atomic_write
from ivmf.cli.options import given
from ivmf.io.inputs import Input
from ivmf.io.labels import position, positions
from ivmf.io.writing import Fields, write_table

Writer: TypeAlias = Callable[[Path], object]
MakeTable: TypeAlias = Callable[[], pd.DataFrame | Fields]
REPORT = "report.html"
_MOST_NAMED = 12


def logs_line(scales: "pd.Series[str]") -> str:
    """Say which columns got logs or, if that is shorter, which did not."""
    logged, others = scales.index[scales == "log"].tolist(), scales.index[scales != "log"].tolist()
    if not logged or not others:
        return "all columns" if logged else "none"
    names = min(logged, others, key=len) if len(logged) > _MOST_NAMED else logged
    listed = first_few(names, _MOST_NAMED, str)
    return listed if names is logged else f"all columns but {listed}"


class Job(ABC):
    """One fit: made from the options, it then reads, fits, and describes and writes its results.

    `names` are the options that set parameters of the model, and `by` is how the user chose it.
    """

    data: Input
    warned: Sequence[str] = ()  # The warnings shown so far.

    def __init__(self, options: Namespace, model: Any, names: tuple[str, ...], by: str) -> None:
        accepted = model.get_params()
        settings = given(options, names, accepted, by)
        # A script can pass these to every model, also to those that have no use for them.
        usual = {"random_state": options.random_state, "max_iter": options.max_iter}
        settings |= {k: v for k, v in usual.items() if k in accepted and v is not None}
        self.options, self.model = options, model.set_params(**settings)

    @abstractmethod
    def read(self) -> None:
        """Set `data`, and any settings of the model that depend on it."""

    def suited(self) -> "Job":
        """Return this job, or another that better suits the cells that it has read."""
        return self

    def training_data(self) -> Any:
        """Return what the model is given."""
        return self.data.cells

    def side_information(self) -> dict[str, Any]:
        """Return what else the model's `fit` is given."""
        return {}

    def fit(self) -> None:
        """Fit the model."""
        iterative = "verbose" in self.model.get_params()
        if iterative:
            self.model.verbose = not self.options.quiet
        self.model.fit(self.training_data(), **self.side_information())
        if iterative:
            self.model.verbose = False  # Whoever loads the model has not asked for progress.

    @abstractmethod
    def tables(self) -> dict[str, MakeTable]:
        """Name the result tables, before the fit. Each function is called after it."""

    @abstractmethod
    def pictures(self) -> dict[str, Callable[..., object]]:
        """Name the plots likewise. Each function takes ``ax=``."""

    @abstractmethod
    def describe(self) -> tuple[dict[str, Any], list[str]]:
        """Return what the fit found: as entries of summary.json, and as lines to print."""

    def writers(self) -> dict[str, Writer]:
        """Return, by name, a function that writes each result file to a given path."""
        writers = {f"{name}.csv": _table_writer(make) for name, make in self.tables().items()}
        if self.options.plot:
            writers |= {f"{name}.png": _plot_writer(draw) for name, draw in self.pictures().items()}
        if self.options.report:
            writers[REPORT] = partial(self.write_report, by=self._groups())
        return writers | {"model.npz": self.model.save}

    def _groups(self) -> Any:
        """Return the label that ``--by`` names. A model must know the groups to keep them apart."""
        if (name := self.options.by) is None:
            return None
        labels = list(self.data.report.columns)
        label = labels[position(name, labels, "by")]
        if self.data.report.columns[label] != "covariate":
            raise ValueError(f"--by needs a covariate, and {name!r} is not: add it to --covariates")
        return label

    def logs(self) -> bool | list[Any]:
        """Return the columns that ``--log`` or ``--no-log`` asks logs of."""
        return "" in self.options.log or self.labels("log") or False

    def labels(self, option: str) -> list[Any]:
        """Return the columns that an option names."""
        labels, names = self.data.columns.tolist(), getattr(self.options, option)
        return [labels[at] for at in positions(names, list(map(str, labels)), option)]

    def subject(self) -> Any:
        """Return what ``--subject`` or ``--no-subject`` says: a label, None, or "auto"."""
        if not (name := self.options.subject):
            return "auto" if name is None else None
        rows = getattr(self.data.whole, "index", pd.Index([])).name
        labels = [*self.data.report.columns, *([] if rows is None else [rows])]
        return labels[position(name, labels, "subject")]

    def write_report(self, path: Path, **settings: Any) -> None:
        """Write the page about the fit."""
        about: Any = {"title": Path(self.options.input).name, "read": self.data.report}
        about["verbose"] = not self.options.quiet
        ivmf.write_report(
            self.model, path, X=self.data.whole, warnings=self.warned, **about, **settings
        )


def _table_writer(make: MakeTable) -> Writer:
    return lambda path: write_table(make(), path)


def _plot_writer(draw: Callable[..., object]) -> Writer:
    def write(path: Path) -> None:
        from matplotlib.figure import Figure  # Unlike pyplot, it needs no display.

        figure = Figure(figsize=(7.5, 5), layout="constrained")
        draw(ax=figure.subplots())
        with atomic_write(path) as file:
            figure.savefig(file, format="png", dpi=150)

    return write

"""``ivmf complete``: estimates for the bounded and the missing cells of a matrix."""

import math
from argparse import Namespace
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ivmf
from ivmf._inputs.labels import first_few
from ivmf._runtime import communicator
from ivmf._runtime.memory import require_memory
from ivmf.cli.job import Job, MakeTable, Writer, logs_line
from ivmf.cli.options import DEFAULT_LEVEL, FEATURES, flag, given
from ivmf.cli.reading import read_input
from ivmf.cli.saved import ROWS, write_rows
from ivmf.completion.choices import BYTES_PER_CELL
from ivmf.completion.choices.sampling import LEAST_DENSITY_FOR_OUTLIERS
from ivmf.completion.estimators.bayesian import BayesianMixin
from ivmf.completion.estimators.bayesian_mf import BayesianMF
from ivmf.completion.estimators.cmc import CMC
from ivmf.completion.estimators.imputer import BayesianImputer
from ivmf.completion.estimators.pmf import PMF
from ivmf.io.by_id import read_features
from ivmf.io.cells.limits import per_column
from ivmf.io.inputs import Input, read_any
from ivmf.io.limit_files import load_limit
from ivmf.io.writing import for_r, write_table
from ivmf.observations import Observations

_MODELS = {"imputer": BayesianImputer, "bayes": BayesianMF, "cmc": CMC, "pmf": PMF}
_SETTINGS = (
    *("n_components", "floor", "ceiling", "support", "resolution", "draw_memory", "pattern"),
    *("penalty", "solver", "alpha", "biases", "learning_rate", "tol", "discrete", "outliers"),
    "blanks",
)
# Any of these chooses bayes.
_OF_FACTORS = ("n_components", "resolution", "draw_memory", "pattern", *FEATURES)
_MOST_SHOWN, _MOST_RECORDED = 5, 1000
_MOST_CELLS_OF_A_LONG_FILE = 250_000  # to write as a table


def _load_limit(name: str, options: Namespace) -> float | dict[str, float]:
    text = getattr(options, name)
    try:
        return load_limit(text, options.encoding)
    except FileNotFoundError:
        raise ValueError(
            f"{flag(name)} takes a number or a file of limits, and {Path(text)} is neither"
        ) from None


def filled_tables(
    data: Input, completed: Callable[[], Any], ends: Callable[[], Any] | None
) -> dict[str, MakeTable]:
    """Name the tables of estimates and of the ends of their intervals, if there are any."""
    tables: dict[str, MakeTable] = {
        "completed": lambda: data.filled(completed()),
        "estimated": lambda: data.estimated(completed()),
    }
    if ends:
        tables["lower"] = lambda: data.filled(ends()[0])
        tables["upper"] = lambda: data.filled(ends()[1])
    return tables


class CompletionJob(Job):
    """A fitted model and, unless the input is sparse, its tables."""

    def __init__(self, options: Namespace) -> None:
        asks_for_factors = any(getattr(options, name) is not None for name in _OF_FACTORS)
        self.kind: str = options.model or ("bayes" if asks_for_factors else "imputer")
        by = f"--model {self.kind}"
        super().__init__(options, _MODELS[self.kind](), _SETTINGS, by)
        self.feature_files = given(options, FEATURES, FEATURES if self.kind == "bayes" else (), by)
        self.has_intervals = isinstance(self.model, BayesianMixin)
        if not self.has_intervals:
            given(options, ("level", "draws"), (), by)
        self.level: float = options.level or DEFAULT_LEVEL
        named = (name for name in ("floor", "ceiling") if getattr(options, name) is not None)
        self.limits = {name: _load_limit(name, options) for name in named}

    def read(self) -> None:  # noqa: D102
        form = "suited" if self.kind == "imputer" else "cells"
        self.data = read_input(self.options, partial(read_any, form=form))
        if self.options.model is None and self.kind == "imputer" and not self._is_table():
            settings = self.model.get_params()
            shared = settings.keys() & BayesianMF().get_params().keys()
            self.kind, self.model = "bayes", BayesianMF(**{name: settings[name] for name in shared})
        ids = dict(zip(FEATURES, (self._row_ids, self.data.columns), strict=True))
        self.features = {
            name: read_features(path, np.asarray(ids[name]), self.options.encoding)
            for name, path in self.feature_files.items()
        }
        self._refuse_swapped_features()
        for name, limit in self.limits.items():
            setattr(self.model, name, limit if isinstance(limit, float) else self._by_label(name))
        if self.options.log is not None:
            self.model.log = self.logs()
        if self.options.discrete is not None:
            self.model.discrete = self.labels("discrete") or False
        if tables := len(self.tables()):
            n, m = self.data.report.shape
            whole = BYTES_PER_CELL * (n * m - self.data.report.missing) + 8 * tables * n * m
            require_memory(
                whole * min(len(self.data.cells) / max(n, 1), 1),
                f"completing a dense {n:,} x {m:,} table",
                "pass its known cells as a long file, and use `ivmf predict`",
            )

    @property
    def _row_ids(self) -> Any:
        cells = self.data.cells
        labels = (
            cells.index if isinstance(cells, pd.DataFrame) else getattr(cells, "row_labels", None)
        )
        return range(self.data.report.shape[0]) if labels is None else labels

    def _refuse_swapped_features(self) -> None:
        """Users and films are often both numbered from 1, so only the header tells them apart."""
        for name, other in (("row_features", "col"), ("col_features", "row")):
            table, path = self.features.get(name), self.feature_files.get(name)
            key = table.index.name if isinstance(table, pd.Series | pd.DataFrame) else None
            is_shared = path == self.feature_files.get(f"{other}_features")
            if f"{other}s from column {key!r}" in self.data.report.roles and not is_shared:
                raise ValueError(
                    f"{path} starts with {key!r}, which holds the input's {other} ids: pass it as "
                    f"--{other}-features"
                )

    def _as_input(self, table: Any) -> Any:
        """Leave out of a result the ids that have only features."""
        if not self.features or not isinstance(table, pd.DataFrame):
            return table
        if isinstance(whole := self.data.whole, pd.DataFrame):
            return table.iloc[: len(whole), : whole.shape[1]]
        return table.loc[self._row_ids, self.data.columns]

    def _is_table(self) -> bool:
        report = self.data.report
        if self.data.table and report.layout == "long":
            return True
        is_dense = report.missing <= (1 - LEAST_DENSITY_FOR_OUTLIERS) * math.prod(report.shape)
        return is_dense and not isinstance(self.data.cells, Observations)

    def training_data(self) -> Any:  # noqa: D102
        return self.data.whole

    def side_information(self) -> dict[str, Any]:  # noqa: D102
        return self.features

    def writers(self) -> dict[str, Writer]:  # noqa: D102
        self.subject()  # A wrong name is refused before the fit.
        keep = self.options.keep_data
        if keep and self.kind == "imputer" and communicator.current().parts:
            raise ValueError("--keep-data needs the whole input in one process: leave out --mpi")
        writers = super().writers() | {"model.npz": partial(self.model.save, data=keep)}
        if self.kind == "imputer" and not keep:
            writers[ROWS] = partial(write_rows, self.model)
        if self.options.draws:
            if not self.tables():
                raise ValueError("--draws needs a table, and this input is large or sparse")
            writers["draws.csv"] = self._write_draws
        return writers

    def _write_draws(self, path: Path) -> None:
        write_table(for_r(ivmf.analysis.stack_draws(self.model, self.options.draws)), path)

    def write_report(self, path: Path, **settings: Any) -> None:  # noqa: D102
        super().write_report(path, level=self.level, subject=self.subject(), **settings)

    def _by_label(self, name: str) -> dict[Any, float]:
        labels = self.data.columns.tolist()
        limits = zip(labels, per_column(name, self.limits[name], labels).tolist(), strict=True)
        return {label: limit for label, limit in limits if not math.isnan(limit)}

    @cached_property
    def _completed(self) -> Any:
        return self.model.complete()

    @cached_property
    def _ends(self) -> Any:
        return self.model.complete_interval(self.level)

    def tables(self) -> dict[str, MakeTable]:  # noqa: D102
        data = self.data
        if isinstance(data.cells, Observations):
            is_modest = math.prod(data.report.shape) <= _MOST_CELLS_OF_A_LONG_FILE
            if data.row_name is None or not is_modest or communicator.current().size > 1:
                return {}
        ends = (lambda: [*map(self._as_input, self._ends)]) if self.has_intervals else None
        return filled_tables(data, lambda: self._as_input(self._completed), ends)

    def pictures(self) -> dict[str, Callable[..., object]]:  # noqa: D102
        from ivmf import plot

        def estimates(ax: Any) -> None:
            """Draw the column with the most estimates, since columns differ in their units."""
            columns = self.model.columns_
            at = (columns["ranged"] + columns["bounded"] + columns["missing"]).argmax()
            tables = (pd.DataFrame(table) for table in (self._completed, *self._ends))
            values, lo, hi = (table.iloc[:, at].to_numpy(float) for table in tables)
            unknown = lo < hi
            if columns["scale"].iloc[at] == "log" and unknown.any():
                ax.set_yscale("log")
            plot.estimates(values[unknown], (lo[unknown], hi[unknown]), ax=ax)
            ax.set_ylabel(plot.canvas.shorten(columns.index[at]), parse_math=False)

        pictures: dict[str, Callable[..., object]] = {"cells": partial(plot.cells, self.model)}
        pictures["convergence"] = partial(plot.convergence, self.model)
        return pictures | ({"estimates": estimates} if "lower" in self.tables() else {})

    def _describe_blanks(self, facts: dict[str, Any]) -> list[str]:
        """Add to the `facts` what blanks were taken to mean, and return that in words."""
        curve, reason = self.model.detection_curve_, self.model.reasons_.get("blanks")
        facts["blanks"] = "faint" if curve else "random"
        lines = [f"blanks: {reason}"] if reason and self.model.columns_["missing"].any() else []
        if not curve:
            return lines
        low, median, high = curve.thresholds.quantile([0, 0.5, 1]).tolist()
        facts["detection_curve"] = {
            "threshold": {"least": low, "median": median, "greatest": high},
            **{name: getattr(curve, name) for name in ("slope", "random_share", "log")},
        }
        return [*lines, f"detection threshold: {median:.3g}, from {low:.3g} to {high:.3g} by row"]

    def describe(self) -> tuple[dict[str, Any], list[str]]:  # noqa: D102
        model, lines, columns = self.model, [], self.model.columns_
        columns = columns[columns["role"] == "measurement"]
        facts: dict[str, Any] = {}
        if self.limits:
            facts["bounded"] = int(columns["bounded"].sum())
            lines.append(f"censored, with the limits: {facts['bounded']:,} cells")
        if self.tables():
            facts["columns"] = {
                str(name): {"role": "measurement", "scale": scale}
                for name, scale in columns["scale"].items()
            }
        facts["logs"] = logs_line(columns["scale"])
        capped = (self.options.n_components or 0) > min(self.data.report.shape)
        lines.append(f"logs: {facts['logs']}")
        for scale, title in (("logit", "logits"), ("discrete", "discrete")):
            if named := columns.index[columns["scale"] == scale].tolist():
                lines.append(f"{title}: {first_few(named, _MOST_SHOWN, str)}")
        for parts in model._fit.sums:
            names = first_few(columns.index[parts.cols].tolist(), _MOST_SHOWN, str)
            lines.append(f"constant sum of {parts.total:.4g}: {names}")
        if self.has_intervals:
            lines += self._describe_blanks(facts)
        lines.append(f"model: {self.kind}")
        if self.kind == "imputer":
            used = [str(each.label) for each in model._fit.model.design.covariates]
            facts |= {"mixture_weight": model.mixture_weight_, "covariates": used}
            lines.append(f"covariates used: {', '.join(used) or 'none'}")
        else:
            facts["rank"] = rank = model.n_components_
            is_grown = self.kind == "bayes" and self.options.n_components is None
            shown = model.reasons_["rank"] if is_grown else rank
            lines.append(f"rank: {shown}" + " (capped at the matrix's size)" * capped)

        facts["convergence"] = {"converged": model.converged_, "steps": model.n_iter_}
        outcome = f"converged: {'yes' if model.converged_ else 'no'}, after {model.n_iter_:,} steps"
        if self.has_intervals:
            figures = ("r_hat", "r_hat_percentile", "max_r_hat", "effective_size")
            facts["convergence"] |= {name: getattr(model, f"{name}_") for name in figures}
            facts["wild_cells"] = model.wild_cells_[:_MOST_RECORDED].to_dict("records")
            outcome += (
                f"; R-hat {model.r_hat_:.3f} at the {model.r_hat_percentile_}th percentile and "
                f"{model.max_r_hat_:.3f} at most, effective sample size {model.effective_size_:.0f}"
            )
        else:
            facts |= {"alpha": model.alpha_, "biases": model.biases_}
            lines.append(f"alpha: {model.alpha_:.4g}, {'with' if model.biases_ else 'no'} biases")
        lines.append(outcome)
        if self.kind == "bayes":
            facts["pattern"] = model.pattern_
            lines += ["the pattern of known cells informs the priors"] * model.pattern_
        sizes = zip(
            (model._fit.rows.size, model._fit.cols.size), self.data.report.shape, strict=True
        )
        for what, (fitted, read) in zip(("rows", "columns"), sizes, strict=True):
            if self.features and fitted > read:
                lines.append(f"with only features: {fitted - read:,} {what}, for `ivmf predict`")

        sides = {"rows": model.undetermined_rows_, "columns": model.undetermined_cols_}
        for (what, labels), features in zip(sides.items(), FEATURES, strict=True):
            first = labels[:_MOST_RECORDED].tolist()
            facts[f"undetermined_{what}"] = {"count": len(labels), "labels": first}
            if features not in self.features:  # which stand in for the cells that a line lacks
                names = first_few(first, _MOST_SHOWN)
                lines.append(f"undetermined {what}: {len(labels):,}" + f" ({names})" * bool(first))
        if "lower" in self.tables():
            facts["level"] = self.level
            lines.append(f"intervals: {100 * self.level:g}%")
        elif not self.tables():
            shared = communicator.current().size > 1
            cause = "long or sparse input under --mpi" if shared else "large or sparse input"
            lines.append(f"no table for {cause}: `ivmf predict` gives the cells that you name")
        return facts, lines

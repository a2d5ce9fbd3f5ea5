"""``ivmf decompose``: the interval SVD or interval PCA of a table."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ivmf
from ivmf._inputs.frames import interval_column
from ivmf._runtime import communicator
from ivmf.cli.job import Job, MakeTable, logs_line
from ivmf.cli.options import PCA_METHODS
from ivmf.cli.reading import reader_options
from ivmf.decomposition.interval_operator import IntervalOperator
from ivmf.decomposition.pca import IntervalPCA
from ivmf.decomposition.rank_choice import choose_rank
from ivmf.decomposition.svd_estimator import ISVD
from ivmf.interval import IntervalArray, SparseIntervalArray, as_matrix
from ivmf.io import parts
from ivmf.io.arrays import is_array_file
from ivmf.io.inputs import Input, read_any, read_to_decompose
from ivmf.observations import Observations

_SETTINGS = ("n_components", "target", "alignment", "tol", "standardize", "support")


def _frame(values: Any, **labels: Any) -> pd.DataFrame:
    if isinstance(values, IntervalArray):
        return values.to_frame(**labels)
    return pd.DataFrame(values, copy=False, **labels)


def _explained(shares: list[float]) -> str:
    return f"explained variance: {', '.join(f'{share:.1%}' for share in shares)}"


def _with_zeros(data: Input, cells: Observations) -> Input:
    """Take the cells that a sparse file leaves out as zeros."""
    matrix: Any = cells.to_sparse()
    missing = cells[np.isinf(cells.lo) & np.isinf(cells.hi)]
    if len(missing):  # Only a dense matrix can have gaps.
        gaps = np.zeros(cells.matrix_shape, bool)
        gaps[missing.row_positions, missing.col_positions] = True
        matrix = np.where(gaps, np.nan, matrix.toarray())
    roles = [role for role in data.report.roles if not role.startswith("absent")]
    report = replace(
        data.report,
        measured=data.report.measured + data.report.missing - len(missing),
        missing=len(missing),
        roles=[*roles, "absent entries as zeros"],
    )
    return replace(data, cells=matrix, report=report)


class _Decompose(Job):
    """The part that the SVD and PCA share."""

    def __init__(self, options: Namespace, model: Any, names: tuple[str, ...] = _SETTINGS) -> None:
        super().__init__(options, model, names, f"--method {options.method}")
        self.rank: int = options.n_components
        self._rows: pd.Index | None = None  # A sparse matrix has no labels of its own.

    def read(self) -> None:
        options, reader = reader_options(self.options), read_to_decompose
        if self.options.sparse and not is_array_file(self.options.input):
            options, reader = replace(options, layout="long"), partial(read_any, form="cells")
        self.data = parts.read(options, reader)
        self._columns = self.data.columns
        if isinstance(cells := self.data.cells, Observations):
            if self.data.parts and communicator.current().size > 1:
                raise ValueError("cells in parts are not shared out by row: leave out --mpi")
            self.data = _with_zeros(self.data, cells)
            if communicator.current().rank > 0:  # The first process has read all the rows.
                self.data = replace(self.data, cells=self.data.cells[:0])
            elif cells.row_labels is not None:
                self._rows = pd.Index(cells.row_labels, name=self.data.row_name)

    def suited(self) -> Job:
        if self.options.n_components is None:  # The files to write depend on the rank.
            self.rank = choose_rank(IntervalOperator.of(self.data.cells, self.model.support))
            self.model.n_components = self.rank
        return self

    @property
    def _components(self) -> pd.Index:
        return pd.Index([f"component_{k + 1}" for k in range(self.rank)], name="component")

    def _by_row(self, values: Any) -> Any:
        return self.data.beside(_frame(values, index=self._rows, columns=self._components))

    def _by_column(self, values: Any) -> pd.DataFrame:
        return _frame(values, index=self._columns, columns=self._components)

    def tables(self) -> dict[str, MakeTable]:
        def completed() -> Any:
            cells = self.model.fill_gaps(self.data.cells)
            return self.data.beside(
                _frame(as_matrix(cells), index=self._rows, columns=self._columns)
            )

        return {"completed": completed} if self.data.report.missing else {}

    def pictures(self) -> dict[str, Callable[..., object]]:
        from ivmf import plot

        if self.rank == 1:
            return {}
        classes = self._classes()
        return {
            "scores": partial(plot.scores, self.model, self.data.cells, classes=classes),
            "loadings": partial(plot.loadings, self.model, labels=self._columns),
        }

    def _classes(self) -> Any:
        from ivmf.plot.canvas import default_classes

        table = self.data.table
        return table and default_classes(table.frame[list(table.report.set_aside)])

    def _findings(self, *found: str, **facts: Any) -> tuple[dict[str, Any], list[str]]:
        method = self.options.method
        how = ", chosen by held-out cells" if self.options.n_components is None else ""
        lines = [f"method: {method}", f"rank: {self.rank}{how}", *found]
        if "completed" in self.tables():
            gaps = self.data.report.missing
            lines.append(f"missing cells: {gaps:,}, given ranges in completed.csv")
        return {"method": method, "rank": self.rank} | facts, lines


class SVDJob(_Decompose):
    """The factors of ``X ≈ U diag(S) Vᵀ``."""

    def __init__(self, options: Namespace) -> None:
        super().__init__(options, ISVD(method=options.method))

    def _as_fitted(self) -> Any:
        """Return the cells, closed and in the units of the factors."""
        model = self.model
        cells = IntervalOperator.of(self.data.cells, model.support).cells
        return (cells - model.mean_) / model.scale_ if model.standardize else cells

    def tables(self) -> dict[str, MakeTable]:  # noqa: D102
        model = self.model
        return super().tables() | {
            "U": lambda: self._by_row(model.decomposition_.U),
            "S": lambda: _frame(model.decomposition_.S, index=self._components, columns=["core"]),
            "V": lambda: self._by_column(model.decomposition_.V),
        }

    def pictures(self) -> dict[str, Callable[..., object]]:  # noqa: D102
        from ivmf import plot

        pictures = super().pictures()
        if isinstance(self.data.cells, SparseIntervalArray):
            return pictures
        if not self.data.report.missing:  # A gap leaves its bounds on singular values infinite.
            pictures["scree"] = lambda ax: plot.scree(self._as_fitted(), ax=ax)
        if self.model.method in ("isvd1", "isvd2", "isvd3", "isvd4"):
            draw = partial(plot.alignment, rank=self.rank, method=self.model.alignment)
            pictures["alignment"] = lambda ax: draw(self._as_fitted(), ax=ax)
        return pictures

    def describe(self) -> tuple[dict[str, Any], list[str]]:  # noqa: D102
        factors, steps = self.model.decomposition_, self.model.n_iter_
        core = IntervalArray(factors.S).to_numpy().tolist()
        entries = (f"{lo:.6g}" if lo == hi else f"[{lo:.6g}, {hi:.6g}]" for lo, hi in core)
        converged = self.model.method != "joint" or steps < self.model.max_iter
        h_mean = self.model._h_mean_of_fit(self.data.cells)
        return self._findings(
            f"core: {', '.join(entries)}",
            f"H-mean: {h_mean:.3f}",
            h_mean=h_mean,
            core=core,
            convergence={"converged": converged, "steps": steps},
        )


class PCAJob(_Decompose):
    """Score intervals, variances and axes."""

    def __init__(self, options: Namespace) -> None:
        method: Any = PCA_METHODS[options.method]
        super().__init__(options, IntervalPCA(method=method))

    def suited(self) -> Job:  # noqa: D102
        is_censored = self.data.report.bounded and not (self.options.support or self.options.sparse)
        if self.options.method == "pca" and is_censored and not self.data.parts:
            return PooledPCAJob(self.options, self.data)
        return super().suited()

    def tables(self) -> dict[str, MakeTable]:  # noqa: D102
        model = self.model
        return super().tables() | {
            "U": lambda: self._by_row(model.transform_interval(self.data.cells)),
            "S": lambda: pd.DataFrame(
                {"variance": model.explained_variance_, "share": model.explained_variance_ratio_},
                self._components,
            ),
            "V": lambda: self._by_column(model.components_.T),
            "loadings": lambda: self._by_column(model.loadings_),
        }

    def describe(self) -> tuple[dict[str, Any], list[str]]:  # noqa: D102
        shares = self.model.explained_variance_ratio_.tolist()
        return self._findings(
            _explained(shares),
            explained_variance_ratio=shares,
            convergence={"converged": True, "steps": 1},
        )


class PooledPCAJob(_Decompose):
    """The PCA of a table with limits, pooled over plausible completions of it."""

    def __init__(self, options: Namespace, data: Input) -> None:
        super().__init__(options, ivmf.BayesianImputer(), ())
        self.data, self._columns = data, data.columns
        self.standardize = options.standardize is not False  # Logs and plain units do not compare.

    def training_data(self) -> Any:  # noqa: D102
        return self.data.whole

    def fit(self) -> None:  # noqa: D102
        super().fit()
        if self.options.n_components is None:
            scales = self.model.columns_["scale"].dropna()
            draw = pd.DataFrame(self.model.sample(1)[0])[scales.index].to_numpy(float, copy=True)
            np.log(draw, out=draw, where=(scales == "log").to_numpy() & (draw > 0).all(axis=0))
            with communicator.using(communicator.SERIAL):
                self.rank = max(choose_rank(IntervalOperator.of(draw)), self._least_rank)

    @property
    def _least_rank(self) -> int:
        """The rank that was given, or else the two components of a biplot if there is room."""
        n, m = self.data.report.shape
        return int(self.options.n_components or min(2, n - 1, m))

    @cached_property
    def _found(self) -> "ivmf.analysis.Components":
        return ivmf.analysis.pca(self.model, self.rank, standardize=self.standardize)

    def tables(self) -> dict[str, MakeTable]:  # noqa: D102
        def variances() -> pd.DataFrame:
            found = self._found
            ends = found.explained_variance_ratio_lower, found.explained_variance_ratio_upper
            table = {"variance": found.explained_variance, "share": found.explained_variance_ratio}
            return pd.DataFrame(table).assign(interval=interval_column(*np.array(ends)))

        return {
            "U": lambda: self._by_row(self._found.scores.to_numpy()),
            "U_lower": lambda: self._by_row(self._found.scores_lower.to_numpy()),
            "U_upper": lambda: self._by_row(self._found.scores_upper.to_numpy()),
            "S": variances,
            "V": lambda: self._found.loadings / self._found.explained_variance**0.5,
            "loadings": lambda: self._found.loadings,
            "loadings_lower": lambda: self._found.loadings_lower,
            "loadings_upper": lambda: self._found.loadings_upper,
        }

    def pictures(self) -> dict[str, Callable[..., object]]:  # noqa: D102
        def biplot(ax: Any) -> None:
            ivmf.plot.biplot(self._found, classes=self._classes(), ax=ax)

        return {"biplot": biplot} if self._least_rank > 1 else {}

    def write_report(self, path: Path, **settings: Any) -> None:  # noqa: D102
        super().write_report(path, standardize=self.standardize, **settings)

    def describe(self) -> tuple[dict[str, Any], list[str]]:  # noqa: D102
        model, shares = self.model, self._found.explained_variance_ratio.tolist()
        scales = model.columns_["scale"].dropna()
        return self._findings(
            f"pooled over draws, {'' if self.standardize else 'not '}standardised",
            f"logs: {logs_line(scales)}",
            _explained(shares),
            "intervals: 90%; of loadings, for the population",
            explained_variance_ratio=shares,
            standardize=self.standardize,
            columns={str(k): {"role": "measurement", "scale": x} for k, x in scales.items()},
            convergence={"converged": model.converged_, "steps": model.n_iter_},
        )

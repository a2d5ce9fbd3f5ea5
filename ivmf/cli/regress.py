"""``ivmf regress``: the effects of a formula's terms on every measurement."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator

from ivmf._inputs.labels import first_few
from ivmf.analysis.regression import FALSE_DISCOVERIES, analyse
from ivmf.analysis.regression.design import Design
from ivmf.analysis.samples import Samples
from ivmf.cli.job import REPORT, Job, MakeTable, Writer, logs_line
from ivmf.cli.options import DEFAULT_LEVEL
from ivmf.cli.reading import read_input
from ivmf.io.inputs import read_any
from ivmf.io.writing import for_r, write_table

_MOST_NAMED, _MOST_TERMS = 8, 20


@dataclass(eq=False, repr=False)
class CensoredRegression(BaseEstimator):  # type: ignore[misc]
    """The options of `ivmf.analysis.regress`, in the form in which a job records its settings."""

    subject: Any = "auto"
    level: float = DEFAULT_LEVEL
    log: Any = "auto"
    blanks: str = "auto"
    normalize: bool = False


class RegressionJob(Job):
    """Nothing is imputed, and no model is kept."""

    def __init__(self, options: Namespace) -> None:
        super().__init__(options, CensoredRegression(), ("level", "blanks", "normalize"), "regress")

    def read(self) -> None:  # noqa: D102
        self.data = read_input(self.options, partial(read_any, form="table"))
        if self.data.table is None:
            raise ValueError(f"{self.options.input} is an array: a formula needs named columns")
        self.model.subject = self.subject()
        if self.options.log is not None:
            self.model.log = self.logs()

    def fit(self) -> None:  # noqa: D102
        samples = Samples.of(self.data.whole)
        design = Design.of(samples, self.options.formula)
        self.found = analyse(samples, design, **self.model.get_params()).warn()

    def tables(self) -> dict[str, MakeTable]:  # noqa: D102
        return {}

    def _effects(self) -> pd.DataFrame:
        """Return the effects by term, with each column's unit if any has one."""
        table = self.found.table().reset_index()
        if units := self.data.report.units:
            table.insert(2, "unit", [units.get(name, "") for name in table["column"]])
        return table

    def pictures(self) -> dict[str, Callable[..., object]]:  # noqa: D102
        return {}

    def writers(self) -> dict[str, Writer]:  # noqa: D102
        writers: dict[str, Writer] = {
            "effects.csv": lambda path: write_table(for_r(self._effects()), path)
        }
        return writers | ({REPORT: self.write_report} if self.options.report else {})

    def write_report(self, path: Path, **_: Any) -> None:  # noqa: D102
        from ivmf.report import write_regression_report

        about: Any = {"title": Path(self.options.input).name, "read": self.data.report}
        write_regression_report(
            self.found, self.options.formula, path, warnings=self.warned, **about
        )

    def describe(self) -> tuple[dict[str, Any], list[str]]:  # noqa: D102
        found, subjects, used = self.found, self.found.fit.subjects, self.found.design.rows
        scales = pd.Series(found.log, found.columns).map({True: "log", False: "linear"})
        facts = found.facts | {
            "columns": {str(k): {"role": "measurement", "scale": x} for k, x in scales.items()},
            "formula": self.options.formula,
            "rows_used": int(used.sum()),
            "level": self.model.level,
        }
        lines = [f"logs: {logs_line(scales)}"]
        if not used.all():
            lines.append(f"left out: {len(used) - used.sum():,} rows that lack a variable")
        lines.append(
            f"subject: {subjects.name} ({subjects.count:,} of them)"
            if subjects
            else "subject: none, so all rows count as independent (see --subject)"
        )
        if found.robust:
            why = "the residuals have unequal variances or are correlated"
            lines.append(f"robust tests of {', '.join(found.robust)}: {why}")
        lines += ["blanks: taken as too faint to detect"] * (facts["blanks"] == "faint")
        lines.append(f"discoveries, at a false discovery rate of {FALSE_DISCOVERIES:.0%}:")
        terms = list(found.by_term().items())
        for term, effects in terms[:_MOST_TERMS]:
            tested = effects.dropna(subset="p_value").sort_values("p_value")
            names = tested.index[tested["q_value"] < FALSE_DISCOVERIES].tolist()
            listed = f": {first_few(names, _MOST_NAMED, str)}" * bool(names)
            lines.append(f"  {term}: {len(names):,} of {len(tested):,} tested{listed}")
        lines += [f"  and {len(terms) - _MOST_TERMS} more terms"] * (len(terms) > _MOST_TERMS)
        return facts, lines

"""``ivmf inspect``: how a file is read, before anything is fitted."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ivmf._inputs.labels import first_few
from ivmf._typing import Floats
from ivmf.cli.messages import say
from ivmf.cli.reading import reader_options, warn_of_doubts
from ivmf.io.files import expand
from ivmf.io.inputs import read_any
from ivmf.io.results import Table
from ivmf.io.tidy import write_tidy

_MOST_ANALYTES, _MOST_LABELS = 200, 8


def inspect(options: Namespace) -> None:
    """Print the reading, and write the table if asked."""
    how = reader_options(options)
    inputs = [*expand(how.path), how.samples, how.below, how.above]
    if options.output and options.output.exists():
        for path in (Path(name) for name in inputs if isinstance(name, str)):
            if path.exists() and path.samefile(options.output):
                raise ValueError(f"{path} is an input, and would be overwritten: correct -o")
    data = read_any(how)
    if options.output and not data.table and data.row_name:
        data = read_any(how, "table")
    if data.table:
        say("\n".join(_describe(data.table)))
    else:
        say(str(data.report))
    warn_of_doubts(data, options)
    if options.output:
        if not data.table:
            raise ValueError(f"{options.input} is an array, which is tidy already: leave out -o")
        write_tidy(data.table, options.output)
        say(f"wrote {options.output}")


def _describe(table: Table) -> Iterator[str]:
    frame, report, analytes = table.frame, table.report, table.measurements
    yield f"layout: {report.layout}"
    yield from str(replace(report, layout="", columns={}, set_aside=())).splitlines()
    samples = frame.index.unique()
    replicates = f", in {len(frame):,} rows with their replicates" * (len(samples) < len(frame))
    yield f"samples: {first_few(samples[: _MOST_LABELS + 1].tolist(), _MOST_LABELS)}{replicates}"
    for name in (name for name in report.set_aside if report.columns.get(name) == "covariate"):
        yield f"covariate {name!r}: {_values(frame[name])}"
    if ignored := [n for n in report.set_aside if report.columns.get(n) != "covariate"]:
        yield f"not in the model: {', '.join(map(repr, ignored))}"

    rows = [["analyte", "unit", "measured", "ranged", "censored", "missing", "values", "limits"]]
    for name in analytes[:_MOST_ANALYTES]:
        cells: Any = frame[name].array
        lo, hi = cells.left.to_numpy(), cells.right.to_numpy()
        below, above, finite = lo == -np.inf, hi == np.inf, np.isfinite(lo) & np.isfinite(hi)
        n_censored, n_known = int(np.sum(below | above)), int(np.sum(~np.isnan(lo)))
        rows.append(
            [
                " ".join(str(name).split()),
                report.units.get(name, ""),
                f"{np.sum(lo == hi):,}",
                f"{np.sum(finite & (lo < hi)):,}",
                f"{n_censored:,} ({n_censored / n_known:.0%})" if n_censored else "0",
                f"{len(lo) - n_known:,}",
                _span("", np.concatenate([lo[finite], hi[finite]])),
                ", ".join(filter(None, (_span("<", hi[below]), _span(">", lo[above])))),
            ]
        )
    yield ""
    yield from _aligned(rows)
    if len(analytes) > _MOST_ANALYTES:
        yield f"These are the first {_MOST_ANALYTES} of {len(analytes):,} analytes. -o writes all."


def _span(sign: str, values: Floats) -> str:
    ends = dict.fromkeys((values.min(), values.max())) if len(values) else ()
    return " to ".join(f"{sign}{end:.8g}" for end in ends)


def _values(column: "pd.Series[Any]") -> str:
    if column.dtype.kind == "f":
        return _span("", column.dropna().to_numpy())
    counts = column.value_counts(sort=False)
    return first_few([f"{name} ({n:,})" for name, n in counts.items()], _MOST_LABELS, str)


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, "<<>>>><<", widths, strict=True)
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip()

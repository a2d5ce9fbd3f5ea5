"""Write a table that was read as a wide file which reads back, with no options, to the same."""

import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import pandas as pd

from ivmf._runtime.units import split_unit
from ivmf.io.errors import InputError
from ivmf.io.files import FilePath
from ivmf.io.inputs import read_any
from ivmf.io.options import Options
from ivmf.io.results import Table
from ivmf.io.writing import write_with_rows


def write_tidy(table: Table, path: FilePath) -> None:
    """Write a row of units if the names do not give them, and one of roles if it is needed."""
    frame, units, rows = table.frame, table.report.units, {}
    if any(split_unit(str(name))[1] != unit for name, unit in units.items()):
        rows["unit"] = [units.get(name, "") for name in frame.columns]
    with tempfile.TemporaryDirectory() as folder:
        write_with_rows(frame, rows, trial := Path(folder, "trial.csv"))
        if not _reads_as(trial, frame):
            rows["role"] = [table.report.columns[name] for name in frame.columns]
    write_with_rows(frame, rows, path)


def _reads_as(path: Path, frame: pd.DataFrame) -> bool:
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        again = read_any(Options(path)).whole
        return (
            isinstance(again, pd.DataFrame) and again.equals(frame) and again.attrs == frame.attrs
        )
    return False

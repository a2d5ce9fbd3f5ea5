"""What every command that reads a table does with the options, and says of the result."""

from argparse import Namespace
from dataclasses import fields, replace
from typing import Any

from ivmf._runtime.warn import warn
from ivmf.io import parts
from ivmf.io.inputs import Input
from ivmf.io.options import Options, listed


def reader_options(options: Namespace, files: list[str] | None = None) -> Options:
    """Pick the options that say how to read the input, or these `files`."""
    settings: Any = {field.name: getattr(options, field.name, None) for field in fields(Options)}
    files = files or [options.input, *getattr(options, "more_files", ())]
    return Options(**settings | {"path": files, "report": None})


def read_input(options: Namespace, reader: parts.Reader) -> Input:
    """Read the input of a fit. The labels that ``--by`` names become a covariate."""
    data = parts.read(how := reader_options(options), reader)
    roles = {str(name).casefold(): role for name, role in data.report.columns.items()}
    if options.by is None or roles.get(options.by.casefold(), "ignored") != "ignored":
        return data
    return parts.read(replace(how, covariates=[*listed(how.covariates), options.by]), reader)


def warn_of_doubts(data: Input, options: Namespace) -> None:
    """Point out what was read as measured but may not be, unless a floor settles that."""
    for remark in data.report.remarks if getattr(options, "floor", None) is None else ():
        warn(remark)
    if data.table and (empty := data.table.empty_columns):
        warn(f"columns with no value are left as they are: {', '.join(map(repr, empty))}")

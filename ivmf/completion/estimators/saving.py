"""What a file keeps of a fit, which may be spread over processes."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ivmf._runtime import communicator
from ivmf._runtime.parts import write_in_parts
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import AxisPart, DataRows
from ivmf.completion.mixture_model.imputation import Imputation
from ivmf.completion.predictions import NOT_HELD, Fit


def save(path: str | os.PathLike[str], fit: Fit, data: bool, write: Callable[[Fit], None]) -> None:
    """Have `write` put the whole fit at `path`, with its training cells only if `data`."""
    if isinstance(fit.rows, AxisPart):
        _save_parts(path, fit, fit.rows, data, write)
    elif not data:
        model = fit.model.with_rows(None) if isinstance(fit.model, Imputation) else fit.model
        write(replace(fit, model=model, training=None))
    elif fit.training_rows().n_rows < fit.rows.size:
        raise ValueError(NOT_HELD)
    else:
        write(fit)


def _save_parts(
    path: str | os.PathLike[str], fit: Fit, rows: AxisPart, data: bool, write: Callable[[Fit], None]
) -> None:
    """Write, with all processes, what one would have written for the whole model."""
    group, shape = communicator.current(), (rows.whole.size, fit.cols.size)
    if group.sum(rows.size) != shape[0]:
        raise ValueError(
            "this model has only one rank's rows: call save on all ranks, inside ivmf.mpi.world"
        )
    model: Any = fit.model  # It has factors of the rows, and every part ends with the unseen one.
    own = slice(None if group.rank == group.size - 1 else -1)
    arrays, others = [model.rows[own]], {}
    if curve := fit.curve:
        curve = replace(curve, thresholds=group.concatenate(curve.thresholds[own]))
        model = replace(model, curve=curve)
    if data:
        training = fit.training_rows()
        cells = training.cells.as_doubles()
        arrays += [cells.rows + np.int32(rows.first), cells.cols, cells.lo]
        arrays += [] if group.min(cells.hi is cells.lo) else [cells.hi]
        others = {at: pd.concat(group.gather(column)) for at, column in training.others.items()}

    def write_joined(joined: list[Any]) -> None:
        whole = replace(fit, model=replace(model, rows=joined[0]), rows=rows.whole, training=None)
        if data:
            cells = Cells(joined[1], joined[2], shape, lo=joined[3], hi=joined[-1])
            whole = replace(whole, training=DataRows(cells, 0, shape[0], others, training.features))
        write(whole)

    write_in_parts(path, arrays, write_joined)

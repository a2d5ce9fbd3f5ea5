"""Reading an input that comes in parts: several long files, or one part for each rank."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from ivmf._inputs.labels import as_labels, factorize
from ivmf._runtime import checkpoint, communicator
from ivmf._typing import Integers, Labels
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.distributed import Partition, shared_cell, unite
from ivmf.io.arrays import is_array_file
from ivmf.io.errors import InputError
from ivmf.io.files import expand, file_digest
from ivmf.io.inputs import Input, read_any, read_to_decompose
from ivmf.io.options import Options, listed
from ivmf.io.report import Report
from ivmf.io.roles.fields import ROLES
from ivmf.io.source import NO_ROWS, STACK
from ivmf.observations import Observations

Reader = Callable[[Options], Input]


def read(options: Options, reader: Reader = read_any) -> Input:
    """Return this rank's part of the input, with a report on the whole.

    Several files of cells are parts. Other files are tables or samples, and are stacked.
    """
    group, files = communicator.current(), expand(options.path, parts=True)
    if files[1:] and reader is not read_to_decompose and _are_parts(files[0], options, reader):
        return _read_files(files, options)
    if group.size == 1:
        return reader(options)
    if files[1:] or not files[0].lower().endswith(".npy"):
        return _read_on_rank_0(options, reader)
    found = [reader(replace(options, duplicates="keep"))]
    digests = _digests_of_ranks(found[0].cells)
    if isinstance(found[0].cells, Observations):
        return _joined(found, digests, options.duplicates)
    (data,) = found
    reports = group.gather(data.report)
    shape = sum(report.shape[0] for report in reports), data.report.shape[1]
    return Input(data.cells, _total(reports, shape), parts=digests)


def _are_parts(first: str, options: Options, reader: Reader) -> bool:
    """Whether a file holds cells with their own row and column ids, or may."""
    if is_array_file(first):
        return True
    if options.layout in ("wide", "transposed") or STACK in listed(options.row):
        return False
    try:
        with communicator.using(communicator.SERIAL), warnings.catch_warnings(action="ignore"):
            cells = reader(
                replace(options, path=first, duplicates=options.duplicates and "keep")
            ).cells
    except InputError as error:
        return error.problems[0].what == NO_ROWS or error.options.get("layout") == "long"
    return isinstance(cells, Observations)


def _digests_of_ranks(cells: Any) -> dict[str, str | None]:
    arrays = [cells.lo, cells.hi] + ([cells.rows, cells.cols] if hasattr(cells, "rows") else [])
    digests = communicator.current().gather(checkpoint.digest(arrays))
    return {f"rank {rank}": digest for rank, digest in enumerate(digests)}


def _total(reports: list[Report], shape: tuple[int, int]) -> Report:
    kinds = ("measured", "bounded", "ranged", "repeats")
    counts: dict[str, Any] = {
        kind: sum(getattr(report, kind) for report in reports) for kind in kinds
    }
    missing = shape[0] * shape[1] - sum(math.prod(each.shape) - each.missing for each in reports)
    return replace(reports[0], shape=shape, missing=missing, **counts)


def _read_on_rank_0(options: Options, reader: Reader) -> Input:
    """A file that cannot be cut is rank 0's shard, and the other ranks' shards are empty."""
    group = communicator.current()
    if group.rank > 0:
        return cast(Input, group.broadcast(None))
    with communicator.using(communicator.SERIAL):
        data = reader(options)
    cells = data.cells
    nothing = cells.iloc[:0] if isinstance(cells, pd.DataFrame) else cells[:0]
    group.broadcast(Input(nothing, data.report, row_name=data.row_name))
    return data


def _read_part(name: str, options: Options) -> Input | None:
    try:
        with communicator.using(communicator.SERIAL):
            data = read_any(replace(options, path=name, duplicates="keep"), "cells")
    except InputError as error:
        if error.problems[0].what == NO_ROWS:
            return None
        raise
    if not isinstance(data.cells, Observations):
        raise ValueError(f"{name} is a matrix: pass --long if it has one cell on each line")
    skipped = [f"{name}, {line}" for line in data.report.skipped]
    return replace(data, report=replace(data.report, skipped=skipped))


def _read_files(files: list[str], options: Options) -> Input:
    group = communicator.current()
    mine = {name: _read_part(name, options) for name in files[group.share_of(len(files))]}
    found = [data for data in mine.values() if data]
    roles = {name: _roles(data.report) for name, data in mine.items() if data}
    digests = {name: file_digest(Path(name)) for name in mine}
    mine.clear()
    for theirs, their_digests in group.gather((roles, digests)):
        roles, digests = roles | theirs, digests | their_digests
    if not (names := [name for name in files if name in roles]):
        raise ValueError(f"{NO_ROWS} in any file")
    for name in (name for name in names if roles[name] != roles[names[0]]):
        raise ValueError(
            f"{names[0]} has its {roles[names[0]]}, but {name} its {roles[name]}: give all files "
            "the same header, or none"
        )
    return _joined(found, {name: digests[name] for name in files}, options.duplicates)


def _roles(report: Report) -> str:
    return ", ".join(role for role in report.roles if role.startswith(tuple(ROLES)))


def _one_axis(parts: list[tuple[Labels | None, Integers, int]]) -> tuple[Labels, Integers]:
    """Return the labels of several files, and their cells' positions among them."""
    labels = [np.arange(size) if names is None else names for names, _, size in parts]
    # As in one file, a single id that is not a plain integer makes strings of them all.
    if communicator.current().max(any(names.dtype == object for names in labels)):
        labels = [np.array([str(name) for name in names.tolist()], object) for names in labels]
    everyone = np.concatenate(labels) if labels else np.empty(0, np.int64)
    united, places = factorize(as_labels(everyone, "the ids of the files"))
    starts = np.cumsum([0, *map(len, labels)])
    moved = [places[start:][at] for start, (_, at, _) in zip(starts, parts, strict=False)]
    return united, _stack(moved, np.int32)


def _stack(arrays: list[Any], dtype: type) -> Any:
    return np.concatenate([np.empty(0, dtype), *arrays])


def _joined(found: list[Input], digests: dict[str, str | None], rule: str | None) -> Input:
    """Make one matrix of the ranks' files, with repeats merged as if they stood in one file."""
    group = communicator.current()
    reports = [report for part in group.gather([data.report for data in found]) for report in part]
    row_name = found[0].row_name if found else None
    cells = unite(_concatenated(found))
    held = Cells.of(cells)
    if shared_cell(cells):
        held = Partition.by_work(held, 0).send(held)
    cells = Observations.from_positions(
        held.rows, held.cols, held.lo, held.hi, shape=held.shape, row_labels=cells.row_labels,
        col_labels=cells.col_labels, duplicates=rule,
    )  # fmt: skip
    counted = _total(group.gather(Report.of_cells(cells)), held.shape)
    skipped = [line for report in reports for line in report.skipped]
    notes: dict[str, Any] = {
        "roles": reports[0].roles,
        "set_aside": reports[0].set_aside,
        "layout": reports[0].layout,
    }
    return Input(cells, replace(counted, skipped=skipped, **notes), None, digests, row_name)


def _concatenated(found: list[Input]) -> Observations:
    """Return the cells of `found`, which is emptied so that they are not held twice."""
    parts: list[Any] = [data.cells for data in found]
    found.clear()
    row_labels, rows = _one_axis(
        [(p.row_labels, p.row_positions, p.matrix_shape[0]) for p in parts]
    )
    col_labels, cols = _one_axis(
        [(p.col_labels, p.col_positions, p.matrix_shape[1]) for p in parts]
    )
    # Single precision is kept, because limits are cast to the data's precision.
    dtype = (
        np.float32 if communicator.current().min(all(p.lo.itemsize == 4 for p in parts)) else float
    )
    lo, hi = _stack([p.lo for p in parts], dtype), _stack([p.hi for p in parts], dtype)
    return Observations.from_positions(
        rows, cols, lo, hi, row_labels=row_labels, col_labels=col_labels, duplicates="keep"
    )

"""What a user can say about a file."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from ivmf._inputs.grammar import Kind, parse
from ivmf._inputs.roles import Role
from ivmf.io.errors import refusal
from ivmf.io.files import FilePath, Paths

Layout: TypeAlias = Literal["auto", "wide", "transposed", "long"]
Column: TypeAlias = int | str | None
Columns: TypeAlias = int | str | Iterable[int | str] | None
Runs: TypeAlias = int | str | Iterable[int | str] | None
Limit: TypeAlias = float | Mapping[Any, float] | FilePath | None
Tokens: TypeAlias = float | str | Iterable[float | str] | None
Conditions: TypeAlias = str | Iterable[str] | Mapping[Any, Any] | None

ROLE_OPTIONS: dict[str, Role] = {
    "measurements": "measurement",
    "covariates": "covariate",
    "ignore": "ignored",
}
_REPEATABLE = (
    *("measurements", "covariates", "ignore", "text", "flag", "limit", "unit", "drop"),
    *("stand_in", "missing", "measured", "skip"),
)


def listed(items: Any) -> list[Any]:
    """An option that takes one item or several, as a list."""
    if items is None:
        return []
    return [items] if isinstance(items, str) or not np.iterable(items) else list(items)


def split_tokens(tokens: Tokens) -> tuple[list[float], list[str]]:
    """Numbers, which match by value, and words, which match in any letter case."""
    texts = np.array([str(item).strip().lower() for item in listed(tokens)], object)
    lo, hi, kind, _ = parse(texts)
    is_number = (kind == Kind.VALUE) & (lo == hi)
    return lo[is_number].tolist(), texts[~is_number].tolist()


def _run(lines: object, option: str) -> range:
    """Return the lines that `7`, `7-12` or `7-` names."""
    if match := re.fullmatch(r"\s*(\d{1,12})\s*(?:(-)\s*(\d{1,12})?\s*)?", str(lines)):
        first, dash, last = match.groups()
        if run := range(int(first), int(last or (10**12 if dash else first)) + 1):
            return run
    raise refusal(f"{lines!r} is no line or run of lines, as 7-12 is", "correct {}", {option: ...})


@dataclass
class Options:
    """The arguments of `read_table`, `read_observations` and `read_array`."""

    path: Paths
    layout: Layout | None = None
    samples: FilePath | None = None
    samples_in_order: bool | None = None
    drop: Conditions = None
    lines: str | tuple[int, int] | range | None = None
    index_col: int | str | bool | None = None
    measurements: Columns = None
    covariates: Columns = None
    ignore: Columns = None
    text: Columns = None
    pairs: bool | None = None
    row: Columns = None
    col: Columns = None
    value: Column = None
    flag: Columns = None
    limit: Columns = None
    unit: Columns = None
    duplicates: str | None = None
    convert_units: bool | None = None
    below: Limit = None
    above: Limit = None
    stand_in: Tokens = None
    missing: Tokens = None
    measured: Tokens = None
    header: bool | None = None
    header_row: int | None = None
    skip: Runs = None
    gap_at: Column = None
    sep: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    variable: str | None = None
    report: Callable[[Any], object] | None = None
    expected: list[Any] | None = None  # the analytes of a model that is to be given the rows
    proposed: Mapping[str, Any] | None = None  # the part of these options that is our remedy

    def __post_init__(self) -> None:
        if isinstance(self.drop, Mapping):
            self.drop = [f"{key}={each}" for key in self.drop for each in listed(self.drop[key])]
        for name in _REPEATABLE:
            setattr(self, name, listed(getattr(self, name)) or None)  # an iterator serves once
        if self.layout not in (None, *get_args(Layout)):
            raise ValueError(f"layout must be one of {get_args(Layout)}, not {self.layout!r}")
        self.layout = None if self.layout == "auto" else self.layout

    @cached_property
    def words(self) -> dict[str, Kind]:
        """What the words among `stand_in` and `missing` mean."""
        beyond, absent = split_tokens(self.stand_in)[1], split_tokens(self.missing)[1]
        return dict.fromkeys(filter(None, beyond), Kind.BEYOND) | dict.fromkeys(
            absent, Kind.MISSING
        )

    @cached_property
    def block(self) -> range:
        """The lines to read."""
        if isinstance(self.lines, range):
            return self.lines
        return _run("-".join(map(str, listed(self.lines))) or "1-", "lines")

    @cached_property
    def _skipped(self) -> list[range]:
        return [_run(run, "skip") for runs in listed(self.skip) for run in str(runs).split(",")]

    def skips(self, lines: Any) -> Any:
        """Say whether a line is to be left out, or which of an array of them."""
        skipped = np.zeros(np.shape(lines), bool)
        for run in self._skipped:
            skipped |= (run.start <= lines) & (lines < run.stop)
        return skipped

    def given(self, names: Container[str]) -> list[str]:
        """Return those of `names` that have a value."""
        return [
            name
            for name in self.__dataclass_fields__
            if name in names and getattr(self, name) is not None
        ]

    def refuse(self, names: Container[str], kind: str) -> None:
        """Refuse the options `names`, which mean nothing for this `kind` of file."""
        for name in self.given(names):
            raise refusal("", "{} does not apply to " + kind, {name: ...})

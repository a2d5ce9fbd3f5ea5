"""In a transposed file: which columns are samples, and which rows describe them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from ivmf._inputs.grammar import Kind, is_measurement
from ivmf._inputs.roles import named_for
from ivmf._runtime.units import is_unit
from ivmf._typing import Mask
from ivmf.io.checks.blocks import wordy_rows
from ivmf.io.errors import refusal
from ivmf.io.fields.grid import Record, grid_of
from ivmf.io.labels import distinct_names, is_known, position, positions
from ivmf.io.layout.heading import is_part, spanning
from ivmf.io.names import (
    ANALYTE,
    ANNOTATION,
    OF_IDS,
    OF_THE_LABORATORY,
    SAMPLE,
    SHORT_SUMMARY,
    SUMMARY,
    is_guideline,
    says,
    says_only,
)
from ivmf.io.options import listed
from ivmf.io.roles.companions import Companion, find_companions
from ivmf.io.roles.pairs import Variable, pair_up
from ivmf.io.source import Source

_MOST_LEADING = 20  # rows of numbers, such as depths, that describe the samples


class Plan(NamedTuple):
    """The file's rows of `analytes`, named in column `labels`, and a line `about` each sample."""

    analytes: Source
    is_analyte: Mask  # of all the file's rows
    labels: int
    samples: list[Variable]
    companions: list[Companion]
    about: Source  # whose first column names the samples, and whose lines count them

    def columns(self) -> set[int]:
        """The file's columns that are read."""
        used = (each.at for each in self.companions if each.what != "error")
        return {self.labels, *used, *(at for each in self.samples for at in (each.lo, each.hi))}

    def of_samples(self, about: Source) -> "Plan":
        """The plan for the samples that are left in `about`."""
        samples = [self.samples[line - 1] for line in about.grid.lines]
        return self._replace(
            samples=samples, companions=_about_any(self.companions, samples), about=about
        )


def _about_any(companions: Sequence[Companion], samples: Sequence[Variable]) -> list[Companion]:
    owners = {None, *samples}
    return [each for each in companions if each.owner in owners]


def plan(source: Source) -> Plan:
    """Decide what can be decided before the numbers are read."""
    is_analyte, kind = ~wordy_rows(source), source.cells.kind
    n_numbers = is_measurement(source.cells)[:, is_analyte].sum(1)
    is_text = (kind[:, is_analyte] > Kind.GARBLED).sum(1) > n_numbers
    labels = _labels(source, is_text)
    leading = source.grid.texts(labels)[:_MOST_LEADING].to_pylist()
    purposes = (named_for(name) in ("code", "setting") for name in leading)
    for row, _ in enumerate(takewhile(any, zip(purposes, ~is_analyte, strict=False))):
        is_analyte[row] = False
    if not is_analyte.any():
        raise refusal(
            "no row holds measurements",
            "pass {} if each row is a sample",
            {"layout": "wide"},
            ask=True,
        )
    analytes = source if is_analyte.all() else replace(source, grid=source.grid.take(is_analyte))

    ignored, chosen = (set(own_columns(source, option)) for option in ("ignore", "measurements"))
    free = [at for at in range(len(source.names)) if at != labels and at not in ignored]
    with_numbers = [at for at in free if n_numbers[at] and (not is_text[at] or at in chosen)]
    numbers = pair_up(
        source.distinct_header, with_numbers, by_name=source.options.pairs is not False
    )
    companions = find_companions(
        analytes, numbers, (at for at in free if is_text[at]), "transposed"
    )
    taken = {each.at for each in companions}
    samples = [each for each in numbers if each.lo not in taken]
    if chosen:
        samples = [each for each in samples if each.lo in chosen]
    else:
        # Numbers about the analytes stand among the text to the left of the samples.
        texts = (
            [at for at in free if is_text[at] and at not in taken and at < samples[-1].lo - 1]
            if samples
            else []
        )
        start = (
            max([labels, *texts])
            if 2 * sum(v.lo > max(texts, default=0) for v in samples) > len(samples)
            else labels
        )
        samples = _without_annotations(source, [v for v in samples if v.lo > start] or samples)
    if not samples:
        raise refusal(
            "no column holds a sample's values", "name them with {}", {"measurements": ...}
        )
    companions = _about_any(companions, samples)
    about = _about(source, np.flatnonzero(~is_analyte).tolist(), labels, samples, companions)
    return Plan(analytes, is_analyte, labels, samples, companions, about)


def own_columns(source: Source, option: str) -> list[int]:
    """The file's columns that an option names. Its other keys name analytes or covariates."""
    keys = [key for key in listed(getattr(source.options, option)) if is_known(key, source.names)]
    return positions(keys, source.names, option)


def _labels(source: Source, is_text: Mask) -> int:
    """The column that names the analytes: by its name, or as the first that tells most apart."""
    if (asked := source.options.index_col) is not None and asked is not False:
        return position(asked, source.names, "index_col")
    texts: list[int] = np.flatnonzero(is_text)[:_MOST_LEADING].tolist()
    counts = {at: len(source.top.grid.distinct(at)[1]) for at in texts}
    telling = [at for at in texts if counts[at] > 0.7 * max(counts.values())]
    if not telling or 2 * counts[telling[0]] < len(source.top.grid):
        return 0
    named = [at for at in telling if says(source.names[at], "|".join(ANALYTE))]
    return (named or telling)[0]


def _without_annotations(source: Source, numbers: Sequence[Variable]) -> list[Variable]:
    """Leave out masses, guidelines and means, and columns that the rows about samples pass over."""
    upper = [record.fields for record in source.heading[:-1]]
    described = {at for _, at, _ in numbers if any(row[at] for row in upper)}
    first = min(described) if 2 * len(described) > len(numbers) else 0

    def is_annotation(name: str) -> bool:
        is_summary = (
            re.fullmatch(f"{SUMMARY}|{SHORT_SUMMARY}", name, re.IGNORECASE) and len(name) > 2
        )
        is_place = says_only(name, "lat|long?|latitude|longitude")
        is_about = says_only(name, f"{ANNOTATION}|row|average|min|max")
        return bool(is_summary or is_guideline(name) or is_place or is_about)

    means = {each for each in numbers if says(each.name, "mean|avg|average|median")}
    if 2 * len(means) < len(numbers):  # They stand beside their replicates.
        numbers = [each for each in numbers if each not in means]
    edges = {*numbers[:_MOST_LEADING], *numbers[-_MOST_LEADING:]}
    return [v for v in numbers if v.lo >= first and not (v in edges and is_annotation(str(v.name)))]


def _about(
    source: Source,
    rows: Sequence[int],
    labels: int,
    samples: Sequence[Variable],
    companions: Sequence[Companion],
) -> Source:
    """Turn the heading, and those `rows` of the data that describe samples, into a table."""
    first, described = min(each.lo for each in samples), list[tuple[str, list[str]]]()
    flag_of = {each.owner.lo: each.at for each in companions if each.owner}
    for k, cells in enumerate([*(r.fields for r in source.heading), *map(source.grid.row, rows)]):
        left = [cell for cell in cells[:first] or [cells[labels]] if cell]
        label = left[-1] if left and k < len(source.heading) else cells[labels]
        if k == len(source.heading) - 1 and (left[1:] or says(label, "|".join(ANALYTE))):
            label = ""  # These name the columns on the left, and not the row.
        texts = [cells[at] or cells[flag_of.get(at, at)] for _, at, _ in samples]
        if not label and k < len(source.heading) - 1:  # A group is written once, over its samples.
            texts = spanning(texts)
        if not all(is_part(text) or is_unit(text) for text in set(texts) - {""}):
            described.append((label.rstrip(": ") or "group", texts))

    def names_samples(label: str, texts: list[str]) -> bool:
        is_id = says_only(label, SAMPLE) or (says(label, SAMPLE) and says(label, OF_IDS))
        return is_id and not says(label, OF_THE_LABORATORY) and len(set(texts)) == len(texts)

    written = [
        (source.header or source.names)[at] if at == hi else name for name, at, hi in samples
    ]
    by_row = (each for each in described if names_samples(*each))
    title, ids = next(by_row, ("sample", [str(name).removeprefix("'") for name in written]))
    described = [(title, _shortened(source, ids)), *(each for each in described if each[1] != ids)]
    lines = [
        Record(k + 1, cells) for k, cells in enumerate(zip(*(t for _, t in described), strict=True))
    ]
    header = distinct_names([label for label, _ in described])
    return Source(header, grid_of(lines, len(header)), source.options, source.sep)


def _shortened(source: Source, ids: list[str]) -> list[str]:
    """Samples that were chosen by `LFQ intensity *` are named by what stands for the star."""
    for key in listed(source.options.measurements)[:1]:
        parts = re.fullmatch(r"(|[^*]+[ .:])\*(|[ .:][^*]+)", str(key))
        if parts and all(each.startswith(parts[1]) and each.endswith(parts[2]) for each in ids):
            return [each.removeprefix(parts[1]).removesuffix(parts[2]) for each in ids]
    return ids

"""Columns are analytes, each of them once. If rows are, the file is transposed."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import compress, groupby, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from ivmf._inputs.grammar import TEXT, Cells, Kind, is_measurement, parse
from ivmf._inputs.pairs import find_pairs
from ivmf._inputs.roles import words_of
from ivmf._runtime.units import is_unit
from ivmf._typing import Floats, Mask
from ivmf.io.errors import refusal
from ivmf.io.fields.grid import HEAD
from ivmf.io.labels import shapes_of
from ivmf.io.names import (
    ANALYTE,
    LIMIT_ROW,
    MASS,
    PEAK,
    SAMPLE,
    SOURCE,
    VALUE,
    are_analytes,
    companion_role,
    says,
    says_only,
)
from ivmf.io.source import Source

_FAR_MORE = 3  # times the spread
_MANY_ROWS = 100
_ENOUGH_TO_CORRELATE = 20  # analytes
_EDGE = 10  # columns on either side, among which those about the rows are looked for
_UNLIKE = np.log(1000)  # No sample is so far above or below the others in most analytes.
_LEAST_ANALYTES = 8  # to compare the samples by


def _sizes(lo: Floats, hi: Floats) -> Floats:
    """Logs of values and limits. Signed data are on such a scale already."""
    values = np.where(np.isfinite(hi), hi, np.where(np.isfinite(lo), lo, np.nan))
    if np.count_nonzero(values < 0) > 0.1 * np.count_nonzero(values > 0):
        return np.asarray(values.clip(-1e100, 1e100))
    return np.log(np.where(values > 0, values, np.nan))


def _medians(sizes: Floats, axis: int) -> Floats:
    """As ``np.nanmedian``, which is slow for small arrays and warns of empty lines."""
    ordered, known = np.sort(sizes, axis), np.count_nonzero(~np.isnan(sizes), axis, keepdims=True)
    middle = (np.take_along_axis(ordered, at, axis) for at in ((known - 1) // 2, known // 2))
    return np.asarray(sum(middle) / 2).squeeze(axis)


def _spread_of_rows(sizes: Floats) -> float:
    """How many times as far apart the rows' levels are as the columns'. `sizes` is by column."""
    rows = _medians(sizes, 0)
    columns = _medians(sizes - rows, 1)
    with warnings.catch_warnings(action="ignore"):
        of_rows, of_columns = (np.diff(np.nanquantile(x, [0.2, 0.8]))[0] for x in (rows, columns))
        return float(of_rows / of_columns)


class _Evidence:
    """What a table's names suggest about its rows, and the `spread` of its values."""

    def __init__(self, source: Source, header: list[str], numeric: Mask) -> None:
        top, kind = source.top, source.top.cells.kind
        peaks = [at for at, name in enumerate(header[: 2 * _EDGE]) if _is_of_peaks(name)]
        columns = np.setdiff1d(np.flatnonzero(numeric), peaks).tolist() or peaks
        columns = columns[:: max(1, len(columns) // HEAD)]
        lead = range(min(int(numeric[1:].argmax()) + 1, _EDGE))
        texts = np.flatnonzero(~numeric & kind.any(1))[:_EDGE].tolist()
        texts = [at for at in texts if at in lead] or texts
        distinct = {at: top.grid.distinct(at)[1].to_pylist() for at in texts}
        # The columns of text that could name the rows, and what stands above them.
        self.labels = [each for each in distinct.values() if 4 * len(each) > 3 * len(top.grid)]
        self.titles = [row.fields[at] for row in source.heading for at in (*lead, *texts)]
        self.titles = (self.titles or header[: len(lead)]) if self.labels else []
        self.names = [header[at] for at in columns]
        self.spread = _spread_of_rows(_sizes(top.cells.lo[columns], top.cells.hi[columns]))

        units = {source.unit(at) for at in columns if not companion_role(header[at])} - {""}
        self.columns_are_analytes = (
            are_analytes(self.names)
            or (len(units) > 1 and "unit" not in source.stated)
            or bool(find_pairs(header[:HEAD], range(len(header[:HEAD]))))
        )
        self.titled_samples = says(header[0], f"{SAMPLE}|{SOURCE}")
        self.titled_analytes = any(says(title, ANALYTE[0]) for title in self.titles)
        self.named_as_analytes = any(map(are_analytes, self.labels))
        edges = {*header[:_EDGE], *header[-_EDGE:]}
        self.have_own_limits = any(re.fullmatch(f"(?i){LIMIT_ROW}|[dr]l", name) for name in edges)
        self.have_own_limits |= any(sum(map(is_unit, each)) > 1 for each in distinct.values())
        self.have_groups = "description" in source.skipped.values()
        self.are_peaks = len(peaks) > 1 or says_only(header[0], MASS)


def _is_of_peaks(name: str) -> bool:
    return says(name, PEAK) and says_only(name, f"{PEAK}|row|average")


def is_transposed(source: Source) -> bool:
    """Weigh what the rows and the columns are called against the way that the values vary."""
    cells = source.top.cells
    numeric = is_measurement(cells).sum(1) > (cells.kind > Kind.GARBLED).sum(1)
    if source.header is None or "role" in source.stated or numeric[1:].sum() < 2:
        return False
    rows = _Evidence(source, source.header, numeric)
    differ = rows.spread > _FAR_MORE
    if rows.are_peaks and rows.names[2:] and (differ or not rows.titled_samples):
        return True
    if rows.columns_are_analytes:
        return False
    if rows.titled_samples and not (rows.titled_analytes or rows.have_groups or differ):
        return False
    if rows.titled_analytes or rows.named_as_analytes or (rows.have_own_limits and rows.names[2:]):
        n_signs = rows.titled_analytes + rows.named_as_analytes + rows.have_own_limits
        is_small = rows.titled_analytes and len(rows.names) < _LEAST_ANALYTES
        least = 1 / _FAR_MORE if is_small else 0 if rows.titled_analytes else 1
        if n_signs == 1 and rows.spread < least:
            _ask("the rows look like analytes, but the columns differ more", sure=False)
        return True
    if not differ or source.limits:
        return False
    if rows.have_groups:
        return True
    what = "the rows differ far more than the columns do, as analytes would"
    if any(says(title, "|".join(ANALYTE)) for title in rows.titles):
        _ask(what, sure=False)
    if not rows.labels or (parse(rows.names).kind < Kind.TEXT).all():  # Years are no samples.
        return False
    # Samples are numbered in one series, or as replicates in a few. Analytes have their own names.
    series = [stem for stem, times in _stems(rows.names).items() if times > 1]
    have_names = any(len(_stems(each)) > 3 for each in rows.labels)
    if len(source.grid) >= _MANY_ROWS and not rows.titled_samples and (series[1:] or have_names):
        _ask(what, sure=True)
    if have_names and any(says_only(stem, f"s|{SAMPLE}|{SOURCE}") for stem in series):
        _ask(what, sure=False)
    return False


def _stems(labels: Sequence[str]) -> Counter[str]:
    return Counter(re.sub(r"\d+", "", label) for label in labels)


def _ask(what: str, *, sure: bool) -> None:
    remedy = "pass {} if each column is a sample, or {} if each row is"
    raise refusal(what, remedy, {"layout": "transposed"}, {"layout": "wide"}, ask=not sure)


def require_samples(names: Sequence[str], cells: Cells) -> None:
    """Refuse the columns of a transposed file unless all hold one quantity. Cells are by column.

    Samples have one order of size, and agree on which analytes are abundant. A count of peptides
    or a retention time does not, and neither do two quantities that are given for each sample.
    """
    families = Counter(family for name in names for family in _families(name))
    several = [family for family, size in families.most_common() if 1 < size < len(names)]
    quantities = [family for family in several if says(family, "|".join(VALUE))]
    odd = _unlike_samples(names, cells.take(np.s_[:, :HEAD]))
    if quantities:
        what = f"only some columns are named like {quantities[0]!r}"
        choices = [{"measurements": [family]} for family in quantities[:2]]
    elif ending := _ending_of_twins(names):
        what = f"columns come in pairs, one of each ending in {ending!r}"
        choices = [{"measurements": [f"*{ending}"]}, {"ignore": [f"*{ending}"]}]
    elif odd:
        what = f"column {odd[0]!r} is unlike the others"
        runs = [list(run) for is_odd, run in groupby(names, odd.__contains__) if not is_odd]
        choices = [{"measurements": [f"{run[0]}:{run[-1]}"]} for run in runs if run[1:]]
        choices = [{"ignore": odd}] if len(odd) <= _EDGE else choices[:2]
    else:
        return
    raise refusal(
        f"each row seems to be an analyte, but {what}, so not every column may be a sample",
        "choose the samples' columns, as with " + "{} or " * len(choices) + "{} for all of them, "
        "or pass {} if each row is a sample",
        *choices,
        {"measurements": ["*"]},
        {"layout": "wide"},
        ask=True,
    )


def _unlike_samples(names: Sequence[str], cells: Cells) -> list[str]:
    """The columns that are unlike the others. One that has a non-detect is a sample."""
    if len(names) < 3:
        return []
    lo, hi, kind, _ = cells
    sizes, is_odd = _sizes(lo, hi), np.zeros(len(names), bool)
    usual, n_analytes = _medians(sizes, 0), sizes.shape[1]
    offsets = np.abs(_medians(sizes - usual, 1))
    if n_analytes >= _LEAST_ANALYTES:
        is_odd |= offsets > _UNLIKE
    if n_analytes >= _ENOUGH_TO_CORRELATE:
        with warnings.catch_warnings(action="ignore"):
            correlations = pd.DataFrame(sizes.T).corrwith(pd.Series(usual)).to_numpy()
            alike = np.arctanh(correlations.clip(-0.99, 0.99))  # with an error of about 1/sqrt(n)
            is_odd |= alike < min(np.nanmedian(alike) - 4 / np.sqrt(n_analytes), 0.4)
            far = max(min(1, np.nanstd(usual)), 30 * np.nanmedian(offsets))
        is_odd |= np.isnan(offsets) | (offsets > far)
    shapes = shapes_of(pa.array(names, TEXT))
    times = Counter(shapes)
    is_odd &= [2 * times[shape] <= len(names) for shape in shapes]
    is_odd &= ~((kind > Kind.MISSING) & (kind <= Kind.BEYOND) & np.isinf(lo)).any(1)
    odd = compress(names, is_odd | are_guidelines(lo, hi))
    return [name for name in odd if not says(name, r"blank\w*|qc\w*")]


def are_guidelines(lo: Floats, hi: Floats) -> Mask:
    """Which lines of cells hold round numbers above the usual ones, where other lines do not."""
    sizes = _sizes(lo, hi)
    is_measured = (lo == hi) & (lo > 0)
    with np.errstate(all="ignore"):
        halves = 2 * lo / 10 ** np.floor(np.log10(lo))  # 0.05, 15 and 250 are round.
        n_round = np.count_nonzero(is_measured & np.isclose(halves, halves.round()), 1)
    n_high = np.count_nonzero(is_measured & (sizes > _medians(sizes, 0)), 1)
    n_known, are_round = np.isfinite(hi).sum(1), 2 * n_round > is_measured.sum(1)
    stand_out = 2 * are_round.sum() < len(lo) and 2 * n_round.sum() < is_measured.sum()
    return np.asarray(stand_out & are_round & (n_known >= 4) & (n_high >= 0.8 * n_known))


def _ending_of_twins(names: Sequence[str]) -> str:
    """The ending that makes half of the names from the other half, as in `A` and `A_LFQ`."""
    known = set(names)
    parts = (re.fullmatch(r"(.+)([ _.]\D[^ _.]*)", name) for name in names)
    endings = Counter(part[2] for part in parts if part and part[1] in known)
    return next((end for end, n in endings.items() if n > 1 and n > 0.4 * len(names)), "")


def _families(name: str) -> list[str]:
    """The patterns that a name such as `LFQ intensity A1` may share with other samples'."""
    cuts = [gap.start() for gap in re.finditer(r"[ _.:]", name)]
    return [f"{name[: at + 1]}*" for at in cuts[:2]] + [f"*{name[at:]}" for at in cuts[-2:]]


def require_distinct(names: Sequence[str], lo: Floats) -> None:
    """Refuse an analyte in several columns: as area and retention time, or raw and substituted."""
    parts = [re.fullmatch(r"(.+)([ _.][^ _.]+)", name) for name in names[:HEAD]]
    stems, ends = (Counter(part[k] for part in parts if part) for k in (1, 2))
    kinds = {part[2] for part in parts if part and stems[part[1]] > 1 and ends[part[2]] > 1}
    if len(kinds) > 1 and (named := sorted(end for end in kinds if says(end, "|".join(VALUE)))):
        raise refusal(
            f"each analyte seems to have several columns, ending in {sorted(kinds)}",
            "choose one kind, as with {}, or pass {} to keep all",
            {"measurements": [f"*{named[0]}"]},
            {"measurements": ["*"]},
            ask=True,
        )
    twin = _ending_of_twins(names)
    what = f"columns come in pairs, one of each ending in {twin!r}"
    for k, (first, second) in enumerate(pairwise(names)):
        short, long = sorted((first, second), key=len)
        if long.startswith(short) and words_of(ending := long.removeprefix(short)):
            both = np.isfinite(lo[k]) & np.isfinite(lo[k + 1])
            if len(np.unique(lo[k, both & (lo[k] == lo[k + 1])])) > max(4, both.sum() / 3):
                twin, what = ending, f"columns {first!r} and {second!r} mostly hold the same values"
                break
    if twin:
        raise refusal(
            what,
            "keep one kind, as with {} or {}, or pass {} to keep both",
            *({"measurements": [f"*{twin}"]}, {"ignore": [f"*{twin}"]}, {"measurements": ["*"]}),
            ask=True,
        )

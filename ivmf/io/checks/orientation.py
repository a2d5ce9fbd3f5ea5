"""Columns are analytes, each of them once. If rows are, the file is transposed."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import compress, pairwise

import numpy as np
import pandas as pd

from ivmf._inputs.roles import words_of
from ivmf._inputs.units import is_unit
from ivmf._typing import Floats
from ivmf.io.errors import refusal
from ivmf.io.fields.grid import HEAD
from ivmf.io.grammar import Kind, is_measurement, parse
from ivmf.io.names import (
    ANALYTE,
    ANNOTATION,
    LIMIT_ROW,
    SAMPLE,
    SOURCE,
    VALUE,
    companion_role,
    says,
    says_only,
    shape_of,
    share_of_analytes,
)
from ivmf.io.source import Source

_FAR_MORE = 3  # times the spread
_MANY_NAMES = 0.3  # as a share
_MANY_ROWS = 100
_UNLIKE = np.log(1000)  # No sample is so far above or below the others in most analytes.
_LEAST_ANALYTES = 8  # to compare the samples by


def _sizes(lo: Floats, hi: Floats) -> Floats:
    """Logs of values and limits. Signed data are on such a scale already."""
    values = np.where(np.isfinite(hi), hi, np.where(np.isfinite(lo), lo, np.nan))
    if np.count_nonzero(values < 0) > 0.1 * np.count_nonzero(values > 0):
        return np.asarray(values.clip(-1e100, 1e100))
    return np.log(np.where(values > 0, values, np.nan))


def _medians(sizes: Floats, axis: int) -> Floats:
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(np.nanmedian(sizes, axis))


def _spread_of_rows(sizes: Floats) -> float:
    """How many times as far apart the rows' levels are as the columns'. `sizes` is by column."""
    rows = _medians(sizes, 0)
    columns = _medians(sizes - rows, 1)
    with warnings.catch_warnings(action="ignore"):
        of_rows, of_columns = (np.diff(np.nanquantile(x, [0.2, 0.8]))[0] for x in (rows, columns))
        return float(of_rows / of_columns)


def is_transposed(source: Source) -> bool:
    """Weigh what the rows and the columns are called against the way that the values vary."""
    top, header = source.top, source.header
    kind = top.cells.kind
    numeric = is_measurement(top.cells).sum(1) > (kind > Kind.GARBLED).sum(1)
    if header is None or "role" in source.stated or numeric[1:].sum() < 2:
        return False
    columns = np.flatnonzero(numeric)[:: max(1, numeric.sum() // HEAD)].tolist()
    names, lead = [header[at] for at in columns], range(min(int(numeric[1:].argmax()) + 1, 10))
    texts = [at for at in lead if not numeric[at] and kind[at].any()]
    labels = [top.grid.distinct(at)[1].to_pylist() for at in texts]
    labels = [each for each in labels if 4 * len(each) > 3 * len(top.grid)]
    corners = [row.fields[at] for row in source.heading for at in lead] or header[: len(lead)]
    units = {source.unit(at) for at in columns if not companion_role(header[at])} - {""}
    if share_of_analytes(names) >= _MANY_NAMES or (len(units) > 1 and "unit" not in source.stated):
        return False

    spread = _spread_of_rows(_sizes(top.cells.lo[columns], top.cells.hi[columns]))
    is_sample = says(header[0], f"{SAMPLE}|{SOURCE}")
    has_own = any(re.fullmatch(LIMIT_ROW + "|[dr]l", name, re.I) for name in header[:10])
    has_own |= any(len(set(filter(is_unit, top.grid.texts(at).to_pylist()))) > 1 for at in texts)
    described = [row for row in source.heading if source.skipped.get(row.line) == "description"]
    is_titled = bool(labels) and any(says(corner, ANALYTE[0]) for corner in corners)
    is_named = any(share_of_analytes(each) >= _MANY_NAMES for each in labels)
    if is_named and is_sample and not described and not spread > _FAR_MORE:
        return False
    if has_own and (is_titled or is_named or (not is_sample and len(columns) > 2 and spread > 1)):
        return True
    if is_titled or is_named:
        is_contradicted = spread < 1 / _FAR_MORE and len(columns) < _LEAST_ANALYTES
        if (is_contradicted and not (is_titled and is_named)) or not (is_titled or spread > 1):
            _ask("the rows are named like analytes, but the columns differ more", sure=False)
        return True
    if not spread > _FAR_MORE or source.limits:
        return False
    annotated = any(says_only(name.removeprefix("row "), ANNOTATION) for name in header[:20])
    if described or annotated or has_own:
        return True
    if labels and any(says(corner, "|".join(ANALYTE)) for corner in corners):
        _ask("the rows differ far more than the columns do, as analytes would", sure=False)
    # Samples are often numbered in one series, and so are their replicates, in one series each.
    is_series = all(len(_stems(each)) < 4 for each in labels)
    is_series &= not labels or sum(times > 1 for times in _stems(names).values()) < 2
    is_scale = (parse(names).kind < Kind.TEXT).all()
    if len(top.grid) >= _MANY_ROWS and not (is_series or is_scale or is_sample):
        _ask("the rows differ far more than the columns do, as analytes would", sure=True)
    return False


def _stems(labels: Sequence[str]) -> Counter[str]:
    return Counter(re.sub(r"\d+", "", label) for label in labels)


def _ask(what: str, *, sure: bool) -> None:
    remedy = "pass {} if each column is a sample, or {} if each row is"
    raise refusal(what, remedy, {"layout": "transposed"}, {"layout": "wide"}, ask=not sure)


def require_samples(names: Sequence[str], lo: Floats, hi: Floats) -> None:
    """Refuse the columns of a transposed file unless all hold one quantity. Arrays are by column.

    Samples have one order of size, and agree on which analytes are abundant. A count of peptides
    or a retention time does not, and neither do two quantities that are given for each sample.
    """
    families = Counter(family for name in names for family in _families(name))
    several = [family for family, size in families.most_common() if 1 < size < len(names)]
    quantities = [family for family in several if says(family, "|".join(VALUE))]
    odd = _unlike_samples(names, _sizes(lo[:, : 10 * HEAD], hi[:, : 10 * HEAD]))
    if odd or quantities:
        what = f"column {odd[0]!r} is unlike the others" if odd else "only some columns are named"
        what += "" if odd else f" like {quantities[0]!r}"
        choices = [{"measurements": [family]} for family in (quantities or several)[:2]]
        choices = [{"ignore": odd}, *choices] if 0 < len(odd) < 4 else choices
        raise refusal(
            f"each row seems to be an analyte, but {what}, so not every column may be a sample",
            "choose the samples' columns, as with "
            + "{} or " * len(choices)
            + "{} for all of them, "
            "or pass {} if each row is a sample",
            *choices,
            {"measurements": ["*"]},
            {"layout": "wide"},
            ask=True,
        )


def _unlike_samples(names: Sequence[str], sizes: Floats) -> list[str]:
    """The columns that are unlike the others, in their values and in their names."""
    if sizes.shape[1] < _LEAST_ANALYTES or len(names) < 3:
        return []
    usual = _medians(sizes, 0)
    offsets = np.abs(_medians(sizes - usual, 1))
    is_odd = offsets > _UNLIKE
    if len(usual) >= _MANY_ROWS:  # So many analytes show much smaller differences.
        with warnings.catch_warnings(action="ignore"):
            alike = pd.DataFrame(sizes.T).corrwith(pd.Series(usual)).to_numpy()
            is_odd |= (alike < 0.2) & (np.nanmedian(alike) > 0.6)
            is_odd |= np.isnan(offsets) | (offsets > max(1, 30 * np.nanmedian(offsets)))
    shapes = Counter(map(shape_of, names))
    odd = (name for name in compress(names, is_odd) if not says(name, r"blank\w*|qc\w*"))
    return [name for name in odd if 2 * shapes[shape_of(name)] <= len(names)]


def _families(name: str) -> list[str]:
    """The patterns that a name such as `LFQ intensity A1` may share with other samples'."""
    cuts = [gap.start() for gap in re.finditer(r"[ _.:]", name)]
    return [f"{name[: at + 1]}*" for at in cuts[:2]] + [f"*{name[at:]}" for at in cuts[-2:]]


def require_distinct(names: Sequence[str | int], lo: Floats) -> None:
    """Refuse neighbours that hold one analyte twice, such as its raw and its substituted values."""
    for k, (first, second) in enumerate(pairwise(map(str, names))):
        short, long = sorted((first, second), key=len)
        if not long.startswith(short):
            continue
        both = np.isfinite(lo[k]) & np.isfinite(lo[k + 1])
        same = lo[k, both & (lo[k] == lo[k + 1])]
        if words_of(long[len(short) :]) and len(np.unique(same)) > max(4, both.sum() / 3):
            pattern = f"*{long[len(short) :]}"
            raise refusal(
                f"columns {first!r} and {second!r} mostly hold the same values",
                "keep one of them, as with {} or {}, or pass {} to keep both",
                *({"measurements": [pattern]}, {"ignore": [pattern]}, {"measurements": ["*"]}),
                ask=True,
            )

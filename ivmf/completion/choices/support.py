"""Each column's support: the values that it can have at all."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ivmf._inputs.ends import check_support
from ivmf._inputs.roles import words_of
from ivmf._typing import Floats, Mask
from ivmf.completion.choices.layout import SAMPLE, Layout, are_of_one_size, sample_columns
from ivmf.completion.choices.marginals import Curves, fit_normals
from ivmf.completion.choices.ratings import scale_ends
from ivmf.completion.choices.scale import DOUBT
from ivmf.completion.choices.standardisation import depth_below_zero
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Dataset

# By the greatest value that they allow, the words for a share in a column's name or unit.
_SHARES = {
    100: re.compile(r"%|\b(?:percent(?:age|ile)?|per cent|pct|perc)\b"),
    1: re.compile(r"\b(?:fraction|frac|proportion|probability|share)\b"),
}


class Support(NamedTuple):
    """For each column and an unseen one, as in a `Transform`."""

    lowest: Floats
    highest: Floats
    attained: Mask

    def curves(self, cells: Cells) -> Curves:
        """Return logits for the columns that lie between two ends, and logs for the rest.

        Far under its upper end, a share's logit is its logarithm, which is easier to interpret.
        """
        least, greatest = cells.extent()
        two_ends = np.isfinite(self.highest - self.lowest)
        two_ends &= (least >= self.lowest) & (greatest <= self.highest)
        two_ends &= (self.lowest != 0) | (4 * greatest > self.highest)
        bottom, top = np.where(two_ends, self.lowest, 0), np.where(two_ends, self.highest, np.inf)
        return Curves(bottom[:-1], top[:-1])


def _has(cells: Cells, chosen: Mask) -> Mask:
    """Say which columns, and the unseen one, have one of the `chosen` cells."""
    counts = cells.count(1, chosen)
    return np.append(counts, counts.sum()) > 0


def _least_of_amounts(cells: Cells) -> Floats:
    """Return a floor for each column that is barely negative, and else minus infinity.

    It is the next power of ten under the least value, which a saved model must not give away.
    """
    depths = depth_below_zero(cells)
    floors: Floats = -(10 ** np.floor(1 + np.log10(np.where(depths > 0, depths, np.inf))))
    return floors


def _usual_lowest(cells: Cells, layout: Layout) -> Floats:
    """Return 0 for the columns of amounts, and otherwise minus infinity."""
    unbounded = np.full(cells.shape[1] + 1, -np.inf)
    if not layout.is_full and (layout.is_ratings or cells.all_exact()):
        return unbounded
    signed, limited = _has(cells, cells.signed()), _has(cells, np.isinf(cells.lo))
    # Many columns of one quantity share its sign, which one of them may not happen to show.
    if not layout.is_full or (signed[-1] and not layout.is_narrow and are_of_one_size(cells)):
        signed |= signed[-1] or not limited[-1]
    is_mixed = signed[-1] and layout.is_narrow
    return np.where(signed, _least_of_amounts(cells) if is_mixed else unbounded, 0.0)


def _usual_highest(data: Dataset, amounts: Mask) -> Floats:
    """Return 100 for percentages and 1 for fractions, unless a value is above that."""
    cells, highest = data.cells, np.full(len(amounts), np.inf)
    # A value over a limit of 100 is over 100.
    greatest = cells.extreme(
        np.maximum, np.where(np.isinf(cells.hi), np.nextafter(cells.lo, np.inf), cells.hi), -np.inf
    )
    texts = _texts(data, (amounts & (greatest <= max(_SHARES)))[:-1])
    for top, words in _SHARES.items():
        possible, named = amounts & (greatest <= top), np.zeros_like(amounts)
        named[[at for at, text in texts.items() if words.search(text)]] = True
        near = (possible & ~named & (greatest >= 0.9 * top))[:-1]
        highest[(possible & named) | np.append(_stop_at(cells, top, near), False)] = top
    return highest


def _texts(data: Dataset, columns: Mask) -> dict[int, str]:
    """Return the words of these columns' names and units, by position. A number has none."""
    if data.cols.names.dtype.kind in "iuf" and not data.units:
        return {}
    places = np.flatnonzero(columns).tolist()
    names = [f"{name} {data.units.get(name, '')}" for name in data.cols.names[columns].tolist()]
    texts = (" ".join(words_of(name)) + "%" * ("%" in name) for name in names)
    return dict(zip(places, texts, strict=True))


def _stop_at(cells: Cells, top: float, columns: Mask) -> Mask:
    """Say which of these columns pile up at `top`, or are clearly best fitted by logits."""
    if not columns.any():
        return columns
    logs = Curves.logs(len(columns))
    logits = logs._replace(top=np.full(len(columns), top))
    piled = columns & (cells.count(1, cells.lo == top) > 1)
    if not len(some := logits.inside(sample_columns(cells, columns * SAMPLE))):
        return piled
    rival = np.maximum(fit_normals(some).log_likelihood, logs.fit(some).log_likelihood)
    return piled | (logits.fit(some).log_likelihood > rival + DOUBT)


def choose_support(setting: Any, data: Dataset, layout: Layout) -> Support:
    """Apply the setting `support`. Columns that a mapping leaves out are as for "auto"."""
    cells, cols, is_mapping = data.cells, data.cols, isinstance(setting, Mapping)
    ends = np.full((cols.size + 1, 2), np.inf)
    if is_mapping or (isinstance(setting, str) and setting == "auto"):
        ends[:, 0] = _usual_lowest(cells, layout)
        if layout.is_table:
            ends[:, 1] = _usual_highest(data, np.isfinite(ends[:, 0]))
        elif layout.is_ratings:
            ends[:] = np.where(np.isinf(scale := scale_ends(cells)), ends, scale)
    else:
        ends[:] = check_support(
            setting, 'support, unless it is "auto", None or a mapping by column,'
        )
    for label, pair in setting.items() if is_mapping else ():
        ends[cols.named([label], "support")] = check_support(pair, f"the support of {label!r}")
    lowest, highest = ends.T.copy()
    attained = np.zeros(len(ends), bool)
    if layout.is_ratings and cells.all_exact():  # as below, without a pass over the cells
        attained |= np.isfinite(ends).any()
    elif np.isfinite(ends).any():
        attained = _has(cells, (cells.hi <= lowest[cells.cols]) | (cells.lo >= highest[cells.cols]))
        if layout.is_ratings:  # Their values stay the model's own, short of the support's ends.
            attained |= ~_has(cells, np.isinf(cells.lo)) | np.isinf(lowest)
    return Support(lowest, highest, attained)

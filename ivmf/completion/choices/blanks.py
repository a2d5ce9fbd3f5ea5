"""Whether a table's blanks mean "too faint", and which of its columns share the scale for that.

Only columns of one quantity can share a row's threshold, and only their different levels show where
it lies. So the curve is for a table in which fainter columns clearly have more blanks. The slope is
then learned, with the rest of the curve, by the sampler.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ivmf._runtime.advice import Advice
from ivmf._runtime.warn import warn
from ivmf._typing import Floats, Mask
from ivmf.completion.choices import Choices, Settings, decide
from ivmf.completion.choices.columns import Standardiser
from ivmf.completion.choices.layout import Layout
from ivmf.completion.choices.transform import Transform, logarithms
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Dataset, Problem
from ivmf.completion.detection import Curve

# Fainter columns must have more blanks by this many standard errors, with the column as the unit.
EVIDENCE = 4.0
# The brightest fifth of the columns show how many blanks have other causes, which may be at most
# this share of all. In an assay, whose blanks nobody tested, a slight trend passes the test above.
MOST_AT_RANDOM = 0.5
# A table in which more of the known cells are censored states its limits, so its blanks mean more.
MOST_CENSORED = 0.01
# Columns are on no common scale if the brightest are this many times as wide as the fainter, and
# one column is another quantity if it is this many times as wide, or as far out, as the table is.
UNLIKE = 4.0
# Counts have true zeros. A typical column of them has a positive value under this.
LEAST_INTENSITY = 10
# Where the sampler starts, in standard deviations of the table.
FIRST_SLOPE, FIRST_SHARE, FIRST_SPREAD = 3.0, 0.02, 0.2


class Profile(NamedTuple):
    """What each of some columns shows, on the scale that they would share."""

    least: Floats
    means: Floats
    spreads: Floats  # Mean absolute deviations.
    blank: Floats  # The share of its cells.

    @classmethod
    def of(cls, cells: Cells) -> "Profile":
        """Describe the two-sided cells. A column with none has NaN."""
        blank = 1 - np.minimum(cells.count(1) / max(cells.occupied()[0], 1), 1)
        cells = cells[cells.two_sided()]
        values, means = cells.stand_ins(), column_means(cells)
        deviations = np.abs(values - means[cells.cols])
        spreads = column_means(replace(cells, lo=deviations, hi=deviations))
        return cls(cells.extreme(np.minimum, values, np.inf)[:-1], means, spreads, blank)

    def only(self, columns: Mask) -> "Profile":
        """Return the profile of these columns."""
        return Profile(*(each[columns] for each in self))

    def spreads_follow_sizes(self) -> bool:
        """Say whether the columns are like intensities of which no logs were taken."""
        varied = self.only(self.spreads > 0)
        if len(varied.spreads) < 2:
            return False
        spreads = varied.spreads[np.argsort(varied.means, kind="stable")]
        return bool(
            np.median(_last_fifth(spreads)) > UNLIKE * np.median(spreads[: len(spreads) // 2])
        )


def column_means(cells: Cells) -> Floats:
    """Return the mean of each column's values and limits, or NaN."""
    m = cells.shape[1]
    sums = cells.total(lambda part: np.bincount(part.cols, part.stand_ins(), m).astype(float))
    with np.errstate(invalid="ignore"):
        means: Floats = sums / cells.count(1)
    return means


def judge_blanks(columns: Profile, censored: float, units: Iterable[str]) -> tuple[bool, str]:
    """Say whether the blanks of these columns mean "too faint", and why.

    `censored` is the share of their known cells that are, and `units` are any that they state.
    """
    if not columns.blank.any():
        return False, "no measurement is blank"
    if len(set(units)) > 1:
        return False, "the columns are in unlike units"
    if censored > MOST_CENSORED:
        return False, "the table states its limits"
    if len(columns.blank) <= EVIDENCE**2:
        return False, "the columns are too few to show a detection curve"
    # A column that one group lacks can pass for bright by its mean, or by its least value.
    orders = (np.argsort(each, kind="stable") for each in (columns.means, columns.least))
    bright = min(_last_fifth(columns.blank[order]).mean() for order in orders)
    overall, levels = columns.blank.mean(), columns.means + columns.least
    found = f"{overall:.0%} of the cells are blank, and {bright:.0%} in the brightest columns"
    if bright >= MOST_AT_RANDOM * overall or _trend(levels, columns.blank) > -EVIDENCE:
        return False, found
    if columns.spreads_follow_sizes():
        return False, "the columns' spreads follow their sizes, so they share no scale"
    return True, found


def _last_fifth(values: Floats) -> Floats:
    return values[len(values) * 4 // 5 :]


def _trend(levels: Floats, shares: Floats) -> float:
    """Return the rank correlation, in standard errors."""
    correlation = pd.DataFrame(np.column_stack([levels, shares])).corr("spearman").to_numpy()[0, 1]
    return float(np.nan_to_num(correlation) * np.sqrt(len(levels)))


def _of_one_quantity(profile: Profile, candidates: Mask) -> Mask:
    """Leave out the empty columns, and any that stands apart, such as an age among intensities."""
    candidates = candidates & ~np.isnan(profile.means)
    if not candidates.any():
        return candidates
    low, middle, high = np.quantile(profile.means[candidates], [0.16, 0.5, 0.84])
    reach = UNLIKE * np.hypot((high - low) / 2, np.median(profile.spreads[candidates]))
    alike: Mask = (
        candidates & (profile.spreads <= reach) & (abs(profile.means - middle) <= 2 * reach)
    )
    return alike


def choose_faint_columns(
    data: Dataset, settings: Settings, transform: Transform
) -> tuple[Mask, bool, str]:
    """Return a table's columns with faint blanks, whether they take logs, and the reason."""
    recorded, given_logs, units = data.cells, settings.log, settings.units
    if not settings.faint_blanks:
        return np.zeros(recorded.shape[1], bool), False, "missing at random, as asked"
    m, continuous = recorded.shape[1], ~transform.stepped[:-1]
    curved = (transform.log | transform.logit)[:-1]
    log = bool(2 * (curved & continuous).sum() > continuous.sum())
    if given_logs is None and not log and recorded.least(recorded.hi) >= 0:
        # Among close replicates, each column looks normal without logs.
        log = Profile.of(recorded).spreads_follow_sizes()
    candidates = continuous & (True if given_logs is None else given_logs == log)
    if log:
        candidates &= recorded.count(1, recorded.hi <= 0) == 0
    cells = logarithms(recorded, np.full(m, log)).informative(False)
    profile = Profile.of(cells)
    columns = _of_one_quantity(profile, candidates)
    censored = cells.count(1, ~cells.two_sided())[columns].sum() / max(cells.size, 1)
    are_faint, reason = judge_blanks(profile.only(columns), censored, units)
    _point_out_zeros(recorded, units)
    # An empty column was too faint in every row, unless it is only there for its features.
    featured = data.cols.has_features
    columns |= (recorded.count(1) == 0) & (True if featured is None else ~featured)
    taken = "too faint to detect" if are_faint else "missing at random"
    return columns & are_faint, log, f"{taken}, as {reason}"


def _point_out_zeros(recorded: Cells, units: Iterable[str]) -> None:
    """Warn of a table of intensities whose zeros would pass for faint blanks."""
    zeros = recorded.exact() & (recorded.lo == 0)
    counts = recorded.count(1, zeros)
    if not counts.any() or recorded.least(recorded.hi) < 0:
        return
    rest = recorded[~zeros]
    fractional = rest.count(1, rest.exact() & (rest.hi != rest.hi.round())).any()
    # Values that are logs already, with 0 for a blank, keep their order and a like spread.
    profile = Profile.of(logarithms(rest, np.ones(rest.shape[1], bool)).informative(False))
    profile = profile._replace(blank=counts / recorded.shape[0]).only(~np.isnan(profile.means))
    censored = rest.count(1, ~rest.two_sided()).sum() / max(rest.size, 1)
    if judge_blanks(profile, censored, units)[0] and (
        fractional or np.median(profile.least) > np.log(LEAST_INTENSITY)
    ):
        what = (
            f"{counts.sum() / recorded.size:.0%} of the values are 0, mostly in faint columns, "
            "and were fitted as measured"
        )
        remedy = 'if they stand for "not detected", make them blank: read the file with {}'
        warn(Advice(what, remedy, {"missing": [0]}))


def decide_with_curve(
    data: Dataset,
    settings: Settings,
    first: Choices,
    columns: Mask,
    log: bool,
    standardise: Standardiser,
) -> tuple[Problem, Choices]:
    """Make the `first` decisions again, with these `columns` on one scale and under a curve."""
    transform, why = first.transform, dict(first.reasons)
    settings = replace(settings, log=np.where(columns, log, transform.log[:-1]))
    if not transform.stepped.any():  # which saves a second search
        settings = replace(settings, discrete=transform.discrete[:-1])
    problem, choices = decide(data, settings, first.rank, _on_one_scale(standardise, columns))
    why["scale"] = f"{'logs' if log else 'linear'} for the columns with faint blanks"
    why["standardisation"] = choices.reasons["standardisation"]

    transform, marked = choices.transform, np.append(columns, False)
    if why.pop("empty columns", None):  # The curve says what size they have.
        ends = np.array([transform.lowest, transform.highest])
        widest = [[np.nanmin(ends[0, marked])], [np.nanmax(ends[1, marked])]]
        lowest, highest = np.where(marked & np.isnan(ends), widest, ends)
        transform = replace(transform, lowest=lowest, highest=highest)
    curve = _first_curve(problem.cells, marked)
    return problem, replace(choices, transform=transform, reasons=why, curve=curve)


def _on_one_scale(standardise: Standardiser, columns: Mask) -> Standardiser:
    """Give these columns one centre and spread, so that their levels have one prior too."""

    def shared(cells: Cells, log: Mask, layout: Layout) -> tuple[Transform, str]:
        reason = "one for the columns with faint blanks"
        alike = cells if columns.all() else cells[columns[cells.cols]]
        size = len(columns) + 1
        common = Transform.of(np.full(size, alike.mean()), np.full(size, alike.spread()), log)
        if columns.all():
            return common, reason
        own, chosen = standardise(cells, log, layout)[0], np.append(columns, True)
        centre, spread = np.where(chosen, [common.centre, common.spread], [own.centre, own.spread])
        return replace(own, centre=centre, spread=spread), reason

    return shared


def _first_curve(cells: Cells, columns: Mask) -> Curve:
    """Return the curve that the sampler starts from, for standardised cells."""
    profile, counts = Profile.of(cells), cells.count(0, columns[cells.cols])
    profile = profile.only(columns[:-1] & ~np.isnan(profile.means))
    centre = float(np.average(profile.least, weights=profile.blank))
    thresholds = np.append(np.where(counts > 0, centre, np.nan), np.nan)
    variation = float(np.sqrt(np.pi / 2 * np.mean(profile.spreads**2)))  # as if they were normal
    return Curve(columns, thresholds, FIRST_SLOPE, FIRST_SHARE, centre, FIRST_SPREAD, variation)

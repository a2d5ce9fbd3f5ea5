"""One column's values against one variable, with what the regression made of them."""

from typing import Any

import matplotlib.dates
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ivmf._typing import Floats
from ivmf.analysis.regression import Analysis
from ivmf.analysis.regression.design import Term
from ivmf.analysis.regression.variables import read_dates
from ivmf.plot import canvas
from ivmf.plot.canvas import BLUE, INK
from ivmf.plot.findings import ESTIMATED
from ivmf.report.figures import address

_MOST_POINTS, _MOST_LEVEL_NAMES = 600, 16


def panel(found: Analysis, term: Term, col: int, curve: Floats) -> str:
    """Return a picture of the points and the fitted `curve`. A censored cell is at its limit."""
    figure = Figure((3.2, 2.1))
    variable = found.design.variables[term.variables[0]]
    outcomes = found.fit.outcomes
    lo, hi, two_sided = outcomes.lo[col], outcomes.hi[col], outcomes.two_sided[col]
    known = ~outcomes.missing[col]
    ax = canvas.prepare(figure.add_axes((0.19, 0.14, 0.78, 0.83)), "", "")
    if isinstance(variable.dtype, pd.CategoricalDtype):
        x = _by_class(ax, variable, np.where(known, curve, np.nan))
    else:
        x = _along(ax, found.samples.column(variable.name)[found.design.rows], variable, curve)

    y = np.where(two_sided, outcomes.midpoints[col], np.where(np.isfinite(hi), hi, lo))
    shown = known & (np.random.default_rng(0).permutation(len(y)) < _MOST_POINTS)
    size = 3.6 if shown.sum() < 150 else 2.4
    kinds = (two_sided, "o", BLUE), (np.isinf(lo), "v", ESTIMATED), (np.isinf(hi), "^", ESTIMATED)
    for own, marker, colour in kinds:
        ax.plot(
            x[own & shown], y[own & shown], marker, color=colour, markersize=size, mew=0, alpha=0.75
        )
    heights = np.append(y[known], curve[two_sided])
    low, high = heights.min(), heights.max()
    margin = (high - low) / 10 or 1
    ax.set_ylim(low - 2 * margin, high + margin)
    if found.log[col]:
        canvas.log_ticks(ax.yaxis, *ax.get_ylim())
    else:
        ax.yaxis.set_major_locator(canvas.round_ticks())
    return address(figure)


def _by_class(ax: Axes, classes: "pd.Series[str]", curve: Floats) -> Floats:
    """Draw each class's level, and return places for the points."""
    names, codes = classes.cat.categories, classes.cat.codes.to_numpy()
    levels = pd.Series(curve).groupby(codes).mean()
    ax.hlines(levels, levels.index - 0.38, levels.index + 0.38, INK, linewidth=1.4, zorder=3)
    ax.set_xlim(-0.6, len(names) - 0.4)
    texts = [canvas.shorten(name) for name in names] * (len(names) <= _MOST_LEVEL_NAMES)
    if is_crowded := max(map(len, texts), default=0) * len(texts) > 28:
        texts = [text if len(text) < 14 else f"{text[:6]}…{text[-6:]}" for text in texts]
        ax.set_position((0.19, 0.3, 0.78, 0.67))
    turned: dict[str, Any] = {
        "rotation": 50,
        "ha": "right",
        "rotation_mode": "anchor",
        "fontsize": 7,
    }
    ax.set_xticks(range(len(texts)), texts, parse_math=False, **(turned if is_crowded else {}))
    places: Floats = codes + np.random.default_rng(0).uniform(-0.25, 0.25, len(codes))
    return places


def _along(
    ax: Axes, recorded: "pd.Series[str]", numbers: "pd.Series[float]", curve: Floats
) -> Floats:
    """Draw the curve along numbers or dates, and return places for the points."""
    if (dates := read_dates(recorded)) is None:
        x = numbers.to_numpy(float)
        ax.xaxis.set_major_locator(canvas.round_ticks())
        ax.ticklabel_format(axis="x", useOffset=False)
    else:
        calendar: Any = matplotlib.dates  # It has no annotations.
        x = calendar.date2num(dates.dt.tz_localize(None).to_numpy())
        locator = calendar.AutoDateLocator(minticks=3, maxticks=6)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(calendar.ConciseDateFormatter(locator, show_offset=False))
    order = np.argsort(x)
    ax.plot(x[order], curve[order], color=INK, linewidth=1.4, zorder=3)
    return np.asarray(x)

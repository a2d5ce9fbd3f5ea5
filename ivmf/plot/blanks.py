"""The picture of a detection curve."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ivmf.analysis.imputations import Imputations
from ivmf.plot import canvas
from ivmf.plot.canvas import BLUE, INK, RED

_BINS, _TALLEST_BAR = 60, 0.6


def detection(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the chance that a value is left blank, over histograms of the table's values.

    The line is for the median row, and the band spans the middle 90% of the rows. The blanks'
    histogram is of one draw.

    Parameters
    ----------
    model : fitted BayesianImputer or BayesianMF with a ``detection_curve_``
    ax : Axes, optional

    Examples
    --------
    >>> import ivmf
    >>> table, _ = ivmf.datasets.make_intensities(random_state=0)
    >>> detection(ivmf.BayesianImputer(random_state=0).fit(table))
    <Axes: xlabel='Value', ylabel='Chance of a blank'>
    """
    table = Imputations.of(model)
    if (curve := table.model.detection_curve_) is None:
        reason = table.model.reasons_.get("blanks", "missing at random")
        raise ValueError(f"this model has no detection curve: its blanks are {reason}")
    values = table.sample(1)[0][:, table.under_curve]
    missing = table.missing[:, table.under_curve]
    least = float(np.quantile(values, 0.005))  # A few blanks are drawn very deep.
    edges = (np.geomspace if curve.log else np.linspace)(least, values.max(), _BINS + 1)
    detected, blank = (np.histogram(values[each], edges)[0] for each in (~missing, missing))
    height = _TALLEST_BAR / (detected + blank).max()

    ax = canvas.prepare(ax, "Value", "Chance of a blank")
    under = detected * height
    bars = [
        ax.stairs(under, edges, fill=True, color=BLUE, alpha=0.45),
        ax.stairs(under + blank * height, edges, baseline=under, fill=True, color=RED, alpha=0.45),
    ]
    low, median, high = curve.chance(edges, curve.thresholds.quantile([0.05, 0.5, 0.95]).to_frame())
    band = ax.fill_between(edges, low, high, color=INK, alpha=0.15, linewidth=0)
    (line,) = ax.plot(edges, median, color=INK)
    ax.set_xscale("log" if curve.log else "linear")
    ax.set_ylim(0, 1.02)
    names = ["median row", "90% of rows", "measured values", "blanks, as imputed"]
    canvas.legend(ax, [line, band, *bars], names)
    return ax

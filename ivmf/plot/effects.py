"""Plots of what `ivmf.analysis.regress` and `ivmf.analysis.compare` find."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ivmf.analysis.regression import FALSE_DISCOVERIES
from ivmf.plot import canvas
from ivmf.plot.canvas import BLUE, GREY, INK, RED

_MOST_AS_VECTORS, _MOST_NAMED = 500, 10


def _effects(result: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Return one term's effects under the names that `regress` uses, and what they compare."""
    if result.index.nlevels > 1 and result.index.names[0] == "term":
        terms = result.index.unique("term").tolist()
        if len(terms) > 1:
            raise ValueError(
                f"these are several terms' effects: pass one, as effects.loc[[{terms[0]!r}]]"
            )
        return result.droplevel("term"), f", {canvas.shorten(terms[0])}"
    if len(groups := result.attrs.get("groups", ())) > 2:
        raise ValueError("these groups have only a joint test: name two of them in groups=")
    names = {"difference": "estimate", "difference_lower": "lower", "difference_upper": "upper"}
    return result.rename(columns=names), ", " * bool(groups) + " / ".join(
        map(canvas.shorten, groups)
    )


def comparison(result: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the ratio between two groups, with its interval, for each column on a log scale.

    The other columns' differences are in units of their own, and are left out. An interval with an
    infinite end runs to the edge.

    Parameters
    ----------
    result : DataFrame
        From `ivmf.analysis.compare`, or one term's rows from `ivmf.analysis.regress`.
    ax : Axes, optional

    Examples
    --------
    >>> import ivmf
    >>> table, _ = ivmf.datasets.make_laboratory(30, random_state=0)
    >>> comparison(ivmf.analysis.compare(table, "site"))
    <Axes: xlabel='Ratio of geometric means, downstream / upstream'>
    """
    effects, about = _effects(result)
    logs = effects[effects["ratio"].notna()].sort_values("ratio", ascending=False)
    ax, heights = canvas.listing(ax, logs.index, f"Ratio of geometric means{about}")
    middle, lower, upper = ends = logs[["estimate", "lower", "upper"]].to_numpy().T
    shown = np.append(ends[np.isfinite(ends)], 0)
    margin = np.ptp(shown) / 20 or 1
    left, right = shown.min() - margin, shown.max() + margin
    colours = np.where((lower > 0) | (upper < 0), BLUE, GREY).tolist()
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.hlines(heights, lower.clip(left), upper.clip(None, right), colours, linewidth=1.5)
    ax.scatter(middle, heights, s=22, c=colours, zorder=3)
    canvas.log_ticks(ax.xaxis, left, right)
    return ax


def volcano(result: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw each column's p-value against its effect, in colour where its q-value is under 0.05.

    Only the columns on the commoner scale are drawn, and the clearest ten are named.

    Parameters
    ----------
    result : DataFrame
        From `ivmf.analysis.compare`, or one term's rows from `ivmf.analysis.regress`.
    ax : Axes, optional

    Examples
    --------
    >>> import ivmf
    >>> table, _ = ivmf.datasets.make_laboratory(30, random_state=0)
    >>> volcano(ivmf.analysis.regress(table, "site"))
    <Axes: xlabel='Ratio, site[T.upstream]', ylabel='−log10 p'>
    """
    effects, about = _effects(result)
    log = effects["scale"] == "log"
    is_log = log.mean() > 0.5
    shown = effects[log == is_log].dropna(subset=["estimate", "p_value"]).sort_values("p_value")
    x, y = shown["estimate"].to_numpy(), -np.log10(shown["p_value"].to_numpy().clip(1e-300))
    found = shown["q_value"].to_numpy() < FALSE_DISCOVERIES
    ax = canvas.prepare(ax, ("Ratio" if is_log else "Difference") + about, "−log10 p")
    is_many = len(x) > _MOST_AS_VECTORS
    for own, colour in (~found, GREY), (found & (x < 0), BLUE), (found & (x > 0), RED):
        size = 3 if is_many else 4.5
        ax.plot(
            x[own],
            y[own],
            "o",
            color=colour,
            markersize=size,
            mew=0,
            alpha=0.65,
            rasterized=is_many,
        )
    reach = 1.08 * np.abs(x).max(initial=0) or 1
    ax.axvline(0, color=INK, linewidth=0.6, zorder=0)
    ax.set(xlim=(-reach, reach), ylim=(0, 1.1 * y.max(initial=2)))
    if is_log:
        canvas.log_ticks(ax.xaxis, -reach, reach)
    if named := min(int(found.sum()), _MOST_NAMED):
        canvas.name_points(ax, np.column_stack([x, y])[:named], shown.index[:named].tolist(), 2)
    return ax

"""Plots of what `ivmf.analysis` finds."""

from collections.abc import Iterable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array
from matplotlib.patches import Patch, StepPatch
from matplotlib.ticker import MaxNLocator
from scipy.cluster.hierarchy import leaves_list, linkage

from ivmf.analysis import Components, Estimate
from ivmf.analysis.imputations import Imputations
from ivmf.plot import canvas
from ivmf.plot.canvas import BLUE, GREY, INK, MOST_LISTED, RED
from ivmf.plot.histogram import Histogram

MOST_RAYS = 16
ESTIMATED = "#f0a868"
_MOST_ROWS, _MOST_WRITTEN = 1500, 14


def distribution(model: Any, column: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a column's histogram, with its limits, and the estimated part on top of the measured.

    The estimated part is the mean over draws, so it has the spread that single estimates lack.

    Parameters
    ----------
    model : fitted BayesianImputer or BayesianMF
    column : label or position
    ax : Axes, optional

    Examples
    --------
    >>> import ivmf
    >>> table, _ = ivmf.datasets.make_laboratory(30, random_state=0)
    >>> distribution(ivmf.BayesianImputer(random_state=0).fit(table), "Cd")
    <Axes: xlabel='Cd (log scale)', ylabel='Samples'>
    """
    table = Imputations.of(model)
    col = table.position(column)
    if not table.seen[col]:
        raise ValueError(f"column {column!r} has too few measured values to show its shape")
    edges, known, total, limits = histogram = Histogram.of(table, col)
    name = canvas.shorten(table.columns[col]) + " (log scale)" * bool(table.log[col])
    ax = canvas.prepare(ax, name, "Samples")
    # As artists, since the Axes would otherwise trace each outline to find limits that we know.
    ax.add_artist(StepPatch(total, edges, color=ESTIMATED, linewidth=0, label="estimated"))
    ax.add_artist(StepPatch(known, edges, color=BLUE, linewidth=0, label="measured"))
    for limit in limits:
        ax.axvline(limit, color=INK, linestyle=(0, (3, 2)), linewidth=1)
    ax.set(xlim=histogram.span, ylim=(0, 1.05 * total.max()))
    ax.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    if table.log[col]:
        canvas.log_ticks(ax.xaxis, *ax.get_xlim())
    else:
        ax.xaxis.set_major_locator(canvas.round_ticks())
    return ax


def correlations(result: Estimate, *, ax: Axes | None = None) -> Axes:
    """Draw a map of correlations, with like columns together. A dot marks an interval that holds 0.

    Parameters
    ----------
    result : Estimate
        From `ivmf.analysis.correlation`. Up to 14 columns have their values written in, and up to
        100 their names.
    ax : Axes, optional

    Examples
    --------
    >>> import ivmf
    >>> table, _ = ivmf.datasets.make_laboratory(30, random_state=0)
    >>> correlations(ivmf.analysis.correlation(ivmf.BayesianImputer(random_state=0).fit(table)))
    <Axes: >
    """
    order = np.flatnonzero(np.diag(result.estimate) == 1)
    if len(order) < 2:
        raise ValueError("a map of correlations needs two columns that vary")
    distances = 1 - result.estimate.to_numpy()[np.ix_(order, order)]
    tree = linkage(distances[np.triu_indices(len(order), 1)], "average")
    order = order[leaves_list(tree)]
    r, lower, upper = (each.to_numpy()[np.ix_(order, order)] for each in result)
    unclear = (lower <= 0) & (upper >= 0)

    ax = canvas.prepare(ax, "", "")
    colours = LinearSegmentedColormap.from_list("", [RED, "#ffffff", BLUE])
    image = ax.imshow(r, cmap=colours, vmin=-1, vmax=1, interpolation="none", aspect="auto")
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.6, aspect=25, pad=0.03, label="Correlation")
    bar.set_ticks([-1, -0.5, 0, 0.5, 1])
    if len(order) <= _MOST_WRITTEN:
        for i, j in combinations(range(len(r)), 2):
            colour = "white" if abs(r[i, j]) > 0.75 else INK
            ax.text(i, j, f"{r[i, j]:z.2f}", ha="center", va="center", size=7.5, color=colour)
        unclear = np.triu(unclear)
    if len(order) <= MOST_LISTED:
        ax.plot(*np.nonzero(unclear.T), ".", color=GREY, markersize=min(5, 120 / len(order)))
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    for axis in (ax.xaxis, ax.yaxis):
        canvas.name_ticks(axis, result.estimate.index[order], MOST_LISTED)
    return ax


def biplot(
    result: Components,
    *,
    classes: Iterable[Any] | None = None,
    components: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """Draw rows as points with a cross for their intervals, and columns as rays with a box.

    The rays are the loadings, stretched alike to fill the picture. The 16 longest are drawn.

    Parameters
    ----------
    result : Components
        From `ivmf.analysis.pca`. Past 1,500 rows, a sample of that many is drawn.
    classes : iterable with an entry for each row, optional
        Colours the rows. Past seven classes, the rarest share grey.
    components : pair of int, default=(0, 1)
    ax : Axes, optional

    Examples
    --------
    >>> import ivmf
    >>> table, _ = ivmf.datasets.make_laboratory(30, random_state=0)
    >>> result = ivmf.analysis.pca(ivmf.BayesianImputer(random_state=0).fit(table))
    >>> biplot(result, classes=table["site"])
    <Axes: xlabel='Component 1 (...%)', ylabel='Component 2 (...%)'>
    """
    pair = canvas.check_pair(components, result.scores.shape[1])
    shares = result.explained_variance_ratio.to_numpy()
    groups = canvas.one_each("classes", classes, len(result.scores))
    ax = canvas.prepare(ax, *(f"Component {k + 1} ({shares[k]:.1%})" for k in pair))
    shown = np.random.default_rng(0).permutation(len(result.scores))[:_MOST_ROWS]
    colours = canvas.colour_classes(ax, groups, len(result.scores))[shown]
    scores = result.scores, result.scores_lower, result.scores_upper
    points, lo, hi = (each.to_numpy()[shown][:, pair] for each in scores)
    ink = min(1, 150 / len(shown)) ** 0.4
    arms = [
        np.stack([np.where(way, lo, points), np.where(way, hi, points)], 1) for way in np.eye(2)
    ]
    for colour in np.unique(colours, axis=0):  # One broken line is far smaller than many lines.
        own = (colours == colour).all(axis=1)
        breaks = np.pad(np.vstack([arm[own] for arm in arms]), [(0, 0), (0, 1), (0, 0)], "edge")
        breaks[:, 2] = np.nan
        ax.plot(*breaks.reshape(-1, 2).T, color=colour, alpha=0.45 * ink, linewidth=0.8, zorder=1)
        ax.plot(*points[own].T, "o", color=colour, alpha=0.8 * ink, markersize=4.5 * ink, mew=0)

    lengths = np.hypot(*result.loadings.to_numpy()[:, pair].T)
    used = np.argsort(-lengths, kind="stable")[: min(MOST_RAYS, np.isfinite(lengths).sum())]
    loadings = result.loadings, result.loadings_lower, result.loadings_upper
    rays = np.array([each.to_numpy()[used][:, pair] for each in loadings])
    reach = np.quantile(np.abs(points), 0.99, axis=0) / np.maximum(np.abs(rays[0]).max(0), 1e-300)
    tips, lo, hi = rays * (reach[reach > 1e-6 * reach.max()].min(initial=reach.max()) or 1)
    lines = list(np.stack([0 * tips, tips], axis=1))
    ax.add_collection(LineCollection(lines, colors=INK, linewidths=0.8, alpha=0.7, zorder=3))
    fill = to_rgba_array(INK, 0.12 / max(1, len(tips) / 4) ** 0.7)
    ax.add_collection(PolyCollection(canvas.rectangles(lo, hi), facecolors=fill, zorder=0))
    ax.margins(0.08)
    names = result.loadings.index[used].tolist()
    canvas.name_points(ax, tips, names, lifts=3)
    return ax


def self_check(result: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw each column's error as a share of substitution's.

    Parameters
    ----------
    result : DataFrame
        From `ivmf.analysis.validate`.
    ax : Axes, optional

    Examples
    --------
    >>> import ivmf
    >>> table, _ = ivmf.datasets.make_laboratory(30, random_state=0)
    >>> self_check(ivmf.analysis.validate(ivmf.BayesianImputer(random_state=0).fit(table)))
    <Axes: xlabel="The model's error, as a share of substitution's">
    """
    checked = result[result["cells"] > 0]
    ax, heights = canvas.listing(
        ax, checked.index, "The model's error, as a share of substitution's"
    )
    ratios = (checked["rmse"] / checked["substitution_rmse"]).to_numpy()
    edge = 1.1 * np.clip(np.nanmax(ratios, initial=1), 1, 3)
    ax.barh(heights, ratios.clip(0, edge), 0.65, color=np.where(checked["flagged"], RED, BLUE))
    ax.axvline(1, color=INK, linewidth=1)
    ax.set_xlim(0, edge)
    canvas.legend(ax, [Patch(color=BLUE), Patch(color=RED)], ["passed", "flagged"])
    return ax

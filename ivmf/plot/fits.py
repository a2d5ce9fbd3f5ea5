"""Plots of what is known about a matrix, what a model makes of it, and how the fit went."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from ivmf.completion.data import as_observations
from ivmf.completion.estimators.base import CompletionModel
from ivmf.interval import IntervalArray
from ivmf.observations import Observations
from ivmf.plot import canvas
from ivmf.plot.canvas import BLUE, GREEN, GREY, MOST_NAMES, RED

_KINDS = {"measured": BLUE, "ranged": GREEN, "bounded": RED, "missing": "#f2f2f2"}
_MOST_BLOCKS = 300
_MOST_ESTIMATES = 1000


def _training_cells(model: CompletionModel) -> Observations:
    known = model._fit.training_rows().cells
    labelled = Observations.from_positions(
        known.rows, known.cols, known.lo, known.hi, shape=known.shape, duplicates="keep"
    )
    labelled.row_labels, labelled.col_labels = model.row_labels_, model.col_labels_
    return labelled


def cells(X: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a map of the cells that are measured, ranged, bounded on one side, or missing.

    Past 300 rows or columns, neighbours merge into blocks. A block mixes the colours of its known
    cells, and is paler the fewer of them it has beside the fullest block.

    Parameters
    ----------
    X : IntervalArray, array, DataFrame, Observations, sparse matrix or fitted completion model
        Sparse input is never made dense. A model gives its cells past its floor and ceiling.
    ax : Axes, optional

    Examples
    --------
    >>> from ivmf import IntervalArray
    >>> cells(IntervalArray([[1, 2], [5, float("nan")]]).censor(ceiling=5))
    <Axes: xlabel='Column', ylabel='Row'>
    """
    known = _training_cells(X) if isinstance(X, CompletionModel) else as_observations(X)
    (n, m), lo, hi = known.matrix_shape, known.lo, known.hi
    kinds = (lo != hi).astype(np.int8) + np.isinf(lo) + np.isinf(hi)  # in the order of _KINDS
    height, width = min(n, _MOST_BLOCKS), min(m, _MOST_BLOCKS)
    rows = known.row_positions.astype(np.int64) * height // n
    cols = known.col_positions.astype(np.int64) * width // m
    counts = np.bincount((rows * width + cols) * 4 + kinds, minlength=height * width * 4)
    counts = counts.reshape(height, width, 4)[..., :3]

    colours = to_rgba_array(list(_KINDS.values()))[:, :3]
    filled = counts.sum(axis=2, keepdims=True)
    # Block k holds the positions from ceil(k n / height) on, so block sizes differ by one.
    sides = (np.diff(-(-np.arange(k + 1) * size // k)) for k, size in ((height, n), (width, m)))
    density = filled / np.outer(*sides)[..., None]
    strength = np.sqrt(density / (density.max() or 1))
    image = strength * (counts @ colours[:3]) / np.maximum(filled, 1) + (1 - strength) * colours[3]

    ax = canvas.prepare(ax, "Column", "Row")
    extent = (-0.5, m - 0.5, n - 0.5, -0.5)
    ax.imshow(image.clip(0, 1), aspect="auto", interpolation="nearest", extent=extent)
    canvas.name_ticks(ax.xaxis, known.col_labels)
    canvas.name_ticks(ax.yaxis, known.row_labels)
    totals = counts.sum(axis=(0, 1)).tolist()
    totals.append(max(0, n * m - sum(totals)))
    names = [f"{kind}: {total:,}" for kind, total in zip(_KINDS, totals, strict=True)]
    canvas.legend(ax, [Patch(facecolor=c, edgecolor=GREY) for c in _KINDS.values()], names)
    return ax


def estimates(
    values: ArrayLike,
    intervals: Any,
    *,
    truth: ArrayLike | None = None,
    labels: Iterable[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw estimates in rising order, each with its interval.

    Past 1,000 of them, that many are drawn, evenly spaced in that order.

    Parameters
    ----------
    values : array-like
        Such as the result of ``predict`` or ``complete``.
    intervals : IntervalArray, or tuple (lo, hi), of the same shape
        Such as the result of ``predict_interval`` or ``complete_interval``. An open end runs to the
        edge of the plot.
    truth : array-like of the same shape, optional
        True values to mark. The legend says how many of them lie inside their intervals.
    labels : iterable, optional
        A name for each estimate, shown if there are at most 40.
    ax : Axes, optional

    Examples
    --------
    >>> from ivmf import IntervalArray
    >>> estimates([3, 1], IntervalArray([2, 0], [5, 2]), truth=[4, 3])
    <Axes: xlabel='Cells, in order of estimate', ylabel='Value'>
    """
    if not isinstance(intervals, IntervalArray | tuple):
        raise TypeError("intervals must be an IntervalArray, or a tuple (lo, hi) of their ends")
    ranges = intervals if isinstance(intervals, IntervalArray) else IntervalArray(*intervals)
    centres = np.asarray(values, dtype=float)
    actual = np.full(centres.shape, np.nan) if truth is None else np.asarray(truth, dtype=float)
    for name, shape in {"intervals": ranges.shape, "truth": actual.shape}.items():
        if shape != centres.shape:
            raise ValueError(f"{name} must have the shape of values, {centres.shape}, not {shape}")
    count = centres.size
    names = canvas.one_each("labels", labels, count)
    places = np.linspace(0, count - 1, min(count, _MOST_ESTIMATES)).round().astype(int)
    shown = np.argsort(centres, axis=None, kind="stable")[places]
    lo, hi, centre, true = (a.ravel()[shown] for a in (ranges.lo, ranges.hi, centres, actual))

    ax = canvas.prepare(ax, "Cells, in order of estimate", "Value")
    few = count <= MOST_NAMES
    dots = ax.plot(places, centre, "o", color=BLUE, markersize=5 if few else 2, zorder=3)[0]
    handles: dict[str, Artist] = {"estimate": dots}
    if (is_known := ~np.isnan(actual)).any():
        inside = ranges.contains(actual)[is_known].mean()
        marks = ax.plot(places, true, "x" if few else ".", color=RED, markersize=5 if few else 2.5)
        handles[f"truth, {inside:.0%} inside"] = marks[0]
    ax.update_datalim(np.column_stack([np.tile(places, 2), np.append(lo, hi)]))  # skips infinities
    ax.autoscale_view()
    bottom, top = ax.set_ylim(ax.get_ylim())
    lo, hi = np.clip([lo, hi], bottom, top)
    handles["interval"] = ax.vlines(places, lo, hi, "#a6cde4", linewidth=3 if few else 1, zorder=1)
    canvas.name_ticks(ax.xaxis, [names[i] for i in shown] if names and few else None)
    canvas.legend(ax, list(handles.values()), handles)
    return ax


def convergence(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the loss after each step of a fit, on a log scale if it spans a factor of ten.

    Parameters
    ----------
    model : fitted estimator with ``loss_history_``
    ax : Axes, optional

    Examples
    --------
    >>> from ivmf import IntervalNMF
    >>> convergence(IntervalNMF(1, random_state=0).fit([[1, 2], [3, 4]]))
    <Axes: xlabel='Step', ylabel='Loss'>
    """
    if not hasattr(model, "loss_history_"):
        raise ValueError(
            f"this {type(model).__name__} has no loss_history_: pass a fitted IntervalNMF or "
            "completion model"
        )
    losses = np.asarray(model.loss_history_)
    ax = canvas.prepare(ax, "Step", "Loss")
    ax.plot(np.arange(len(losses)) + 1, losses, ".-" if len(losses) <= 50 else "-", color=BLUE)
    positive = losses[losses > 0]
    if len(positive) and losses.min() >= 0 and positive.max() > 10 * positive.min():
        ax.set_yscale("log")
    canvas.name_ticks(ax.xaxis)
    return ax

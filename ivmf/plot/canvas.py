"""The look that the plots share, and the placing of users' text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator
from matplotlib.transforms import Bbox

from ivmf._inputs.roles import MOST_CLASSES
from ivmf._typing import Floats

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
BLUE, RED, GREEN = PALETTE[:3]
GREY, INK = "#999999", "#333333"
MOST_NAMES, MOST_LISTED = 40, 100

# Keeps a "$" in a name from being read as mathematics.
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_LEADER = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0, "patchA": None}
_NAME_POINTS = 8
_LONGEST_NAME = 28
_SIGNS_AN_INCH = 10


def prepare(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    """Label `ax`, or the Axes of a new figure."""
    if ax is None:
        from matplotlib import pyplot  # A caller with its own Figure needs no backend.

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set_xlabel(xlabel, **_LITERAL)
    ax.set_ylabel(ylabel, **_LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def one_each(name: str, values: Any, count: int) -> list[Any] | None:
    """Return any `values` as a list, if there are `count` of them."""
    if values is None:
        return None
    listed = list(values)
    if len(listed) != count:
        raise ValueError(f"{name} must have {count} entries, one for each drawn, not {len(listed)}")
    return listed


def check_pair(components: tuple[int, int], count: int) -> list[int]:
    """Return the positions of two of `count` components."""
    if len(components) != 2 or not all(k in range(count) for k in components):
        raise ValueError(
            f"components must be two positions from 0 to {count - 1}, not {components!r}: the "
            f"model has {count} component(s)"
        )
    return list(components)


def rectangles(lo: Floats, hi: Floats) -> list[Floats]:
    """Return the corners of each rectangle, given its lower left and its upper right."""
    (left, bottom), (right, top) = lo.T, hi.T
    corners = [[left, bottom], [right, bottom], [right, top], [left, top]]
    return list(np.transpose(corners, (2, 0, 1)))


def shorten(name: Any) -> str:
    """Return a name as one short line, without the control characters that SVG forbids."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"


def legend(ax: Axes, handles: Sequence[Artist], names: Iterable[Any]) -> None:
    """Put a legend to the right of `ax`, where it hides nothing."""
    texts = [shorten(name) for name in names]
    box = ax.legend(handles, texts, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text in box.get_texts():
        text.set(fontsize="small", **_LITERAL)


def default_classes(frame: pd.DataFrame) -> "pd.Series[Any] | None":
    """Return the column that best sorts rows into a few classes: text first, and few enough."""
    columns = [column for _, column in frame.items()]
    fit = [c for c in columns if 1 < c.nunique() <= min(MOST_CLASSES, c.count() - 1)]
    return min(fit, key=lambda c: (c.dtype.kind in "fM", c.nunique() > len(PALETTE)), default=None)


def colour_classes(ax: Axes, classes: list[Any] | None, count: int) -> Floats:
    """Return a colour for each of `count` rows, and add a legend. The rarest classes share grey."""
    if classes is None:
        return to_rgba_array([BLUE] * count)
    names = [str(name) if pd.notna(name) is not False else "none" for name in classes]
    counts = Counter(names)
    kept = dict(counts.most_common(len(PALETTE)))
    colours = dict(zip((name for name in counts if name in kept), PALETTE, strict=False))
    entries = [*colours.items(), *[("other", GREY)] * (len(counts) > len(colours))]
    legend(ax, [Patch(color=colour) for _, colour in entries], [name for name, _ in entries])
    return to_rgba_array([colours.get(name, GREY) for name in names])


def name_ticks(axis: Axis, names: Iterable[Any] | None = None, most: int = MOST_NAMES) -> None:
    """Name the positions 0, 1, ... if there is room, and otherwise mark whole numbers."""
    listed = [] if names is None else list(names)
    if not 0 < len(listed) <= most:
        axis.set_major_locator(
            MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
        )
        return
    upright = axis.axis_name == "x"  # type: ignore[attr-defined]
    size = _NAME_POINTS if len(listed) <= 25 * most / MOST_NAMES else 6
    texts = [shorten(name) for name in listed]
    axis.set_ticks(range(len(texts)), texts, rotation=90 * upright, fontsize=size, **_LITERAL)


def round_ticks() -> MaxNLocator:
    """Return a locator of a few round values."""
    return MaxNLocator(5, steps=[1, 2, 5, 10])


def round_values(
    low: float, high: float, log: bool, room: float, width: int = 0
) -> dict[float, str]:
    """Return places for ticks, and their texts, on an axis that may be of natural logarithms.

    The axis has `room` for so many signs, of which a tick takes `width`, or the longest text's.
    """
    ends = np.exp(np.clip([low, high], -700, 700)) if log else (low, high)
    decades = (high - low) / np.log(10) * log
    steps = (1, 2, 5) if 14 * decades < room else (1, 3) if 10 * decades < room else (1,)
    locator = LogLocator(subs=steps, numticks=20) if decades > 0.8 else round_ticks()
    ticks = {x: f"{x:zg}" for x in locator.tick_values(*ends) if ends[0] <= x <= ends[1]}
    width = width or max(map(len, ticks.values()), default=0)
    shown = list(ticks)[:: -(int(np.ceil(len(ticks) * width / room)) or 1)]
    return {np.log(x) if log else x: ticks[x] for x in shown}


def log_ticks(axis: Axis, low: float, high: float) -> None:
    """Mark round values on an axis of natural logarithms, which runs from `low` to `high`."""
    ax, is_across = axis.axes, axis is axis.axes.xaxis
    room = (ax.bbox.width if is_across else 2 * ax.bbox.height) / ax.figure.dpi * _SIGNS_AN_INCH
    ticks = round_values(low, high, True, room, 0 if is_across else 4)
    axis.set_ticks(list(ticks), list(ticks.values()))
    (ax.set_xlim if is_across else ax.set_ylim)(low, high)


def listing(ax: Axes | None, names: "pd.Index[Any]", xlabel: str) -> tuple[Axes, Floats]:
    """Return Axes with a line for each name, from the top down, and their heights."""
    ax = prepare(ax, xlabel, "")
    name_ticks(ax.yaxis, names, MOST_LISTED)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    return ax, np.arange(len(names), dtype=float)


def name_points(ax: Axes, points: Floats, names: Sequence[Any], lifts: int = 0) -> None:
    """Name points from the outermost inward, leaving out a name that would cover another.

    First it may move up or down by so many `lifts` of one line.
    """
    ax.autoscale_view()
    figure = ax.figure.figure  # the root, if `ax` is in a subfigure
    if layout := figure.get_layout_engine():
        layout.execute(figure)
    ax.apply_aspect()
    # Sizes are in typographic points. A name's width is estimated from its length.
    places = ax.transData.transform(points) * 72 / ax.figure.dpi
    frame = Bbox(ax.bbox.get_points() * 72 / ax.figure.dpi)
    offsets = places - np.median(places, axis=0)
    taken: list[Bbox] = []
    for i in np.argsort(-np.hypot(*offsets.T))[: MOST_NAMES if len(points) <= MOST_NAMES else 12]:
        text, (x, y) = shorten(names[i]), places[i]
        width, height = 0.65 * _NAME_POINTS * len(text), 1.2 * _NAME_POINTS
        outward = np.where(offsets[i] < 0, -1, 1)
        corners = outward * [(1, 1), (1, -1), (-1, 1), (-1, -1)]
        for lift, (right, up) in product(height * np.arange(lifts + 1), corners):
            base = y + up * lift
            box = Bbox(np.sort([[x, base], [x + right * width, base + up * height]], axis=0))
            box = box.padded(-0.1)
            if frame.x0 <= box.x0 and box.x1 <= frame.x1 and not box.count_overlaps(taken):
                taken.append(box)
                leader = _LEADER | {"relpos": (right < 0, 0.5)}
                ax.annotate(
                    text,
                    tuple(points[i]),
                    (right * (6 if lift else 2), up * (1 + lift)),
                    textcoords="offset points",
                    arrowprops=leader if lift else None,
                    ha="left" if right > 0 else "right",
                    va="bottom" if up > 0 else "top",
                    fontsize=_NAME_POINTS,
                    zorder=4,
                    **_LITERAL,
                )
                break

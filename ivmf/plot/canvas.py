"""The look that the plots share, and the placing of users' text."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox

from ivmf._typing import Floats

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
BLUE, RED, GREEN = PALETTE[:3]
GREY = "#999999"
MOST_NAMES = 40

# Keeps a "$" in a name from being read as mathematics.
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_NAME_POINTS = 8
_LONGEST_NAME = 28


def prepare(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    """Label `ax`, or the Axes of a new figure."""
    if ax is None:
        from matplotlib import pyplot  # A caller with its own Figure needs no backend.

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def one_each(name: str, values: Any, count: int) -> list[Any]:
    """Return `values` as a list, if there are `count` of them."""
    listed = list(values)
    if len(listed) != count:
        raise ValueError(f"{name} must have {count} entries, one for each drawn, not {len(listed)}")
    return listed


def _shorten(name: Any) -> str:
    text = str(name)
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"


def legend(ax: Axes, handles: Sequence[Artist], names: Iterable[Any]) -> None:
    """Put a legend to the right of `ax`, where it hides nothing."""
    texts = [_shorten(name) for name in names]
    box = ax.legend(handles, texts, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text in box.get_texts():
        text.set(fontsize="small", **_LITERAL)


def name_ticks(axis: Axis, names: Iterable[Any] | None = None) -> None:
    """Name the positions 0, 1, ... if there is room, and otherwise mark whole numbers."""
    listed = [] if names is None else list(names)
    if not 0 < len(listed) <= MOST_NAMES:
        axis.set_major_locator(
            MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
        )
        return
    upright = axis.axis_name == "x"  # type: ignore[attr-defined]
    size = _NAME_POINTS if len(listed) <= 25 else 6
    texts = [_shorten(name) for name in listed]
    axis.set_ticks(range(len(texts)), texts, rotation=90 * upright, fontsize=size, **_LITERAL)


def name_points(ax: Axes, points: Floats, names: Sequence[Any]) -> None:
    """Name points from the outermost inward, leaving out a name that would cover another."""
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
        text, (x, y) = _shorten(names[i]), places[i]
        width, height = 0.65 * _NAME_POINTS * len(text), 1.2 * _NAME_POINTS
        outward = np.where(offsets[i] < 0, -1, 1)
        for right, up in outward * [(1, 1), (1, -1), (-1, 1), (-1, -1)]:
            box = Bbox(np.sort([[x, y], [x + right * width, y + up * height]], axis=0)).padded(-0.1)
            if frame.x0 <= box.x0 and box.x1 <= frame.x1 and not box.count_overlaps(taken):
                taken.append(box)
                ax.annotate(
                    text,
                    tuple(points[i]),
                    (2 * right, up),
                    textcoords="offset points",
                    ha="left" if right > 0 else "right",
                    va="bottom" if up > 0 else "top",
                    fontsize=_NAME_POINTS,
                    **_LITERAL,
                )
                break

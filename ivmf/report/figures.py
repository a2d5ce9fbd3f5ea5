"""Plots as pictures inside the page."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

_MOST_LINES = 60
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",  # The browser sets the text, in any script that it has a font for.
    "svg.hashsalt": "ivmf",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Helvetica", "Arial"],
    "savefig.dpi": 150,  # of the layers that have too many points for vectors
    "font.size": 8.5,
    "axes.edgecolor": "#888888",
    "xtick.color": "#888888",
    "ytick.color": "#888888",
    "xtick.labelcolor": "#333333",
    "ytick.labelcolor": "#333333",
}


@contextmanager
def style() -> Iterator[None]:
    """Draw alike whatever the user's settings for matplotlib are."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def address(figure: Figure) -> str:
    """Return a data URL. An SVG that is shown as an image can run and load nothing."""
    file = io.BytesIO()
    figure.savefig(
        file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def picture(draw: Callable[..., object], width: float, height: float) -> str:
    """Return what ``draw(ax=...)`` draws, at this size in inches."""
    figure = Figure((width, height), layout="constrained")
    draw(ax=figure.add_subplot())
    return address(figure)


def listing(draw: Callable[..., object], count: int) -> str | None:
    """Likewise, for a plot with a line for each of `count` columns, if they are not too many."""
    height = 0.8 + count * (0.2 if count <= 25 else 0.135)
    return picture(draw, 6.4, height) if 0 < count <= _MOST_LINES else None


def thumbnail(draw: Callable[..., object]) -> str:
    """Likewise, for a small plot that the page itself names. Fixed margins halve the time."""
    figure = Figure((2.3, 1.2))
    ax = figure.add_axes((0.08, 0.2, 0.84, 0.78))
    draw(ax=ax)
    ax.set_xlabel("")
    ax.yaxis.set_visible(False)
    ax.spines["left"].set_visible(False)
    return address(figure)

"""Plots as pictures inside the page."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from ivmf.plot import canvas
from ivmf.plot.findings import ESTIMATED
from ivmf.plot.histogram import Histogram
from ivmf.report.wording import TEMPLATES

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


def _data_url(svg: bytes) -> str:
    """An SVG that is shown as an image can run and load nothing."""
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def address(figure: Figure) -> str:
    """Return a figure as a data URL."""
    file = io.BytesIO()
    figure.savefig(
        file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    return _data_url(file.getvalue())


def picture(draw: Callable[..., object], width: float, height: float) -> str:
    """Return what ``draw(ax=...)`` draws, at this size in inches."""
    figure = Figure((width, height), layout=(layout := ConstrainedLayoutEngine()))
    draw(ax=figure.add_subplot())
    layout.execute(figure)
    figure.set_layout_engine(None)  # With one, saving draws everything twice.
    return address(figure)


def listing(draw: Callable[..., object], count: int) -> str | None:
    """Likewise, for a plot with a line for each of `count` columns, if they are not too many."""
    height = 0.8 + count * (0.2 if count <= 25 else 0.135)
    return picture(draw, 6.4, height) if 0 < count <= _MOST_LINES else None


def thumbnail(histogram: Histogram, log: bool) -> str:
    """Return a small histogram. A page has up to 120, and matplotlib would take 10 ms for each."""
    low, high = histogram.span

    def across(places: Any) -> list[float]:
        return [round(140 * float((x - low) / (high - low)), 1) for x in places]

    ticks = canvas.round_values(low, high, log, room=19)
    heights = 66 / histogram.total.max() * np.array([histogram.total, histogram.measured])
    drawing = TEMPLATES.get_template("thumbnail.svg").render(
        edges=across(histogram.edges),
        bars=zip((ESTIMATED, canvas.BLUE), heights.round(1).tolist(), strict=True),
        limits=across(histogram.limits),
        ticks=list(zip(across(ticks), ticks.values(), strict=True)),
    )
    return _data_url(drawing.encode())

"""Numbers and names as the page shows them, and the templates that use them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from ivmf._runtime.units import split_unit

_NOTHING = "–"
_MOST_NAMED = 8


def number(value: float, digits: int = 3) -> str:
    """Round to significant digits, and use an exponent only for the very large or small."""
    if math.isnan(value):
        return _NOTHING
    if math.isinf(value) or not 1e-5 <= abs(value) < 1e9:
        text = f"{value:z.{digits}g}".replace("inf", "∞")
    else:
        rounded = float(f"{value:.{digits}g}")
        text = f"{rounded:,.{max(digits - 1 - math.floor(math.log10(abs(rounded))), 0)}f}"
    return text.replace("-", "−")


def exact(value: float, most: int = 10) -> str:
    """Write a value from the table with the digits that it had, up to the `most`."""
    return f"{float(f'{value:.{most}g}'):,.10g}".replace("-", "−")


def fixed(value: float) -> str:
    """Write a correlation, a loading or an error to two places."""
    return _NOTHING if math.isnan(value) else f"{value:z.2f}".replace("-", "−")


def percent(share: float) -> str:
    """Write a share. Only none is 0%, and only all is 100%."""
    if math.isnan(share):
        return _NOTHING
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def chance(probability: float) -> str:
    """Write a p value."""
    if math.isnan(probability):
        return _NOTHING
    return "<0.001" if probability < 0.001 else f"{probability:.3f}"


def counted(count: int, noun: str) -> str:
    """Write ``1 row`` or ``1,200 rows``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def label(name: Any) -> str:
    """Write a user's label."""
    return (
        " ".join(map(str, name)) if isinstance(name, tuple) else "" if pd.isna(name) else str(name)
    )


def with_unit(units: Mapping[Any, str], name: Any) -> str:
    """Write a column's label, and its unit unless the label ends with one."""
    text = label(name)
    return f"{text} ({units[name]})" if name in units and not split_unit(text)[1] else text


def effect(line: Mapping[str, Any]) -> str:
    """Write an effect of `regress`: a ratio as ``×2.50``, and a difference with its sign."""
    if math.isnan(line["estimate"]):
        return _NOTHING
    if line["scale"] == "log":
        return f"×{number(line['ratio'])}"
    return "+" * bool(line["estimate"] > 0) + number(line["estimate"])


def size(line: Mapping[str, Any], factor: float, per: str | None) -> str:
    """Word an effect, times `factor`: how much higher a group is, or a trend `per` step."""
    ends = sorted(factor * line[end] for end in ("lower", "upper"))
    is_open = math.isinf(ends[1] - ends[0])  # A whole group is censored.
    value = min(ends, key=abs) if is_open else factor * line["estimate"]
    if line["scale"] != "log":
        text = f"{'+' * (value > 0)}{number(value, 2)}" if per else f"by {number(value, 2)}"
    elif per and abs(value) < math.log(2):
        text = f"{'+' * (value > 0)}{number(100 * math.expm1(value), 2)}%"
    else:
        text = f"×{number(math.exp(min(value, 700)), 2 if abs(value) > 0.2 else 3)}"
    return text + " or more" * is_open + (f" per {per}" if per else "")


def listed(names: Iterable[Any]) -> str:
    """Write ``a, b and c``, or the first few of many."""
    texts = [label(name) for name in names]
    if len(texts) > _MOST_NAMED:
        texts[_MOST_NAMED - 1 :] = [f"{len(texts) - _MOST_NAMED + 1:,} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


TEMPLATES = Environment(
    loader=PackageLoader("ivmf.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {
    each.__name__: each
    for each in (number, exact, fixed, percent, chance, counted, label, listed, effect, size)
}

"""Units of measurement as laboratories write them, and the powers of ten between them."""

import html
import re
from functools import lru_cache
from typing import Any

_PREFIXES = {"f": -15, "p": -12, "n": -9, "u": -6, "m": -3, "c": -2, "d": -1, "": 0, "k": 3}
_SHARES = {"%": -2, "‰": -3, "ppm": -6, "ppb": -9}  # ppt is per thousand or per trillion
_PREFIX = "[fpnumcdk]?"
_AMOUNT = "g|mol|eq|bq|ci|s|iu|u"
_SCALED = re.compile(
    rf"(?P<above>{_PREFIX})(?P<amount>{_AMOUNT}|m)(?P<of>[a-z]{{0,2}}?)"
    rf"(?:/(?P<below>{_PREFIX})(?P<per>[lg]|m(?![23]))|(?=/)|$)(?P<rest>.*)"
)
_ALONE = (
    r"pp[mbt]v?|%|‰|per ?mil|[fpnum]m|[°º][cf]|deg ?[cf]|[nf][tn]u|psu|min|k?g|[mun]g|[mu]l|[ck]?m"
)
_RATIO = rf"(?:{_PREFIX}(?:{_AMOUNT}|m\d?|l|ekv)|cfu|mpn|cells|copies|counts?|n?)"
_UNIT = re.compile(
    rf"(?:(?:wt\.? ?)?(?:{_ALONE})"
    rf"|{_RATIO}(?:[ -]?[a-z]{{1,3}}\d?)? ?/ ?\d* ?(?:{_PREFIX}[lgms]\d?)"
    rf"|{_RATIO}[ .]{_PREFIX}[lgm]-[123])(?:[ -](?:as .*|[dwfl]\.?[wms]\.?|dry.*|wet.*|[nspc]))?"
)
_AT_THE_END = re.compile(r"[(\[]([^()\[\]]+)[)\]]\s*$|[ _,.]([^ _,(\[]+)$")
_GLUED = re.compile(r"(?i)[ _.]([pnuµμm]g|[pnuµμm]?mol)[_.]?(?:per[_.])?([mdk]?[lg])$")


def _plain(text: str) -> str:
    text = html.unescape(text).strip("()[] ").replace("µ", "u").replace("μ", "u").lower()
    return text.replace("mcg", "ug").replace("³", "3").replace("⁻¹", "-1")


def is_unit(text: str) -> bool:
    """Say whether all of `text` is a unit, such as `mg/l as N`."""
    return 0 < len(text) < 30 and bool(_UNIT.fullmatch(_plain(text)))


def split_unit(name: str) -> tuple[str, str]:
    """Split a column's name from the unit at its end, which is empty if there is none.

    Examples
    --------
    >>> [split_unit(name) for name in ("Pb (µg/l)", "Pb_ug_l", "Pb (total)")]
    [('Pb', 'µg/l'), ('Pb', 'ug/l'), ('Pb (total)', '')]
    """
    if glued := _GLUED.search(name):
        return name[: glued.start()], "/".join(glued.groups())
    end = _AT_THE_END.search(name)
    # Without brackets, a letter or two is more often an element or a group.
    if end and is_unit(unit := end[1] or end[2]) and (end[1] or len(unit) > 2 or unit == "%"):
        return name[: end.start()].rstrip(), unit
    return name, ""


def units_of(X: Any) -> dict[Any, str]:
    """Return the units that a DataFrame declares for its columns. Other input has none."""
    declared = X.attrs.get("units") if hasattr(X, "columns") and hasattr(X, "attrs") else None
    if not isinstance(declared, dict):
        return {}
    return {label: str(declared[label]) for label in X.columns.tolist() if declared.get(label)}


@lru_cache(maxsize=1024)
def _dimension(unit: str) -> tuple[str, int]:
    """Return what a unit measures, and its power of ten."""
    unit = re.sub(r"[ .](\w+)-1", r"/\1", _plain(unit)).replace(" ", "")
    if unit in _SHARES:
        return "g/g", _SHARES[unit]
    if not (parts := _SCALED.fullmatch(unit)):
        return unit, 0
    per = f"/{parts['per']}" if parts["per"] else ""
    power = _PREFIXES[parts["above"]] - _PREFIXES[parts["below"] or ""]
    return parts["amount"] + parts["of"] + per + parts["rest"], power


def power_between(unit: str, target: str) -> int | None:
    """Return the power of ten that converts from `unit` to `target`, or None if there is none.

    Examples
    --------
    >>> power_between("µg/L", "mg/l"), power_between("ng/ml", "ug/l"), power_between("mM", "mg/l")
    (-3, 0, None)
    """
    (what, power), (wanted, target_power) = _dimension(unit), _dimension(target)
    return power - target_power if what == wanted else None

"""What each column of a table is for.

A *measurement* informs a fit and is filled. A *covariate* informs a model that takes covariates,
and is never filled. An *ignored* column is only carried along.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from ivmf._typing import Floats

if TYPE_CHECKING:
    import pandas as pd

Role = Literal["measurement", "covariate", "ignored"]
# What numbers can be instead: where or when a sample was taken, or the code of it or of its class.
Purpose = Literal["setting", "code"]

# In a feature with this share of numbers, the other cells are gaps and not classes.
LEAST_NUMBERS = 0.8
MOST_CLASSES = 30  # A column with more distinct values than this stands for no groups.
_LEAST_GRID_COORDINATE = 10_000  # metres from the origin of a map projection

# A name counts only if all its words are known: "Secchi depth" and "Day 7" are measurements.
PLACE = r"depth|elev(?:ation)?|altitude|lat(?:itude?)?|lon(?:g|gitude?)?|easting|northing"
_SETTING = re.compile(
    rf"year|yr|month|day|doy|hour|date|time|datetime|timestamp|duration|{PLACE}|lng"
    r"|dil(?:ution)?|df|utm[xyen]?|coord(?:inate)?s?|[xy](?:coo|coord|loc|pos|utm)|yyyy(?:mm)?(?:dd)?"
)
_OF_SETTING = re.compile(
    r"sampl(?:e|ed|ing)|collect(?:ed|ion)|site|station|start|end|top|bottom|base|upper|lower|mid"
    r"|location|from|to|of|min|max|range|julian|gps|dec|decimal|dd|deg|degrees|wgs\d*|nad\d*|84|83|27"
    r"|[ck]?m|ft|mbsf|masl|[xyzenswh]|east|north|factor"
)
_CODE = re.compile(
    r"(?:sample|serial|lab|subject|patient|specimen|isolate|record|row|obs|case|site|station|well"
    r"|hole|plot|batch|plate|run|rep|replicate|class|category|group|cluster|label|type|region"
    r"|zone|sex|gender|species|treatment|object|visit|donor|animal|participant|injection)(?:id|no|nr|num|number)?"
    r"|id|fid|seqn?|idx|index|unnamed|zip|zipcode|postcode|fips|phone"
)
_OF_CODE = re.compile(r"no|nr|num|number|name|utm|0")
_SERIAL = re.compile(r"#|.*\bN[or]\.?|S[lr]?[./] ?No?\.?|.*_cd")  # by case: NO, Sn and Cd are not
_WORD = re.compile(r"[^\W_]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
# Most names in a wide table fail this one quick search.
_MAY_BE_KNOWN = re.compile(
    rf"{_SETTING.pattern}|{_CODE.pattern}|code|key|from|_cd|\bn[or]\b|^(?:#|s[lr]?[./]|[xyz]\b|m?to|point)"
)


def words_of(name: object) -> list[str]:
    """Split `userID`, `user_id` or `User Id` into `["user", "id"]`."""
    return _WORD.findall(_HUMP.sub(" ", str(name)).casefold())


def named_for(name: str) -> Purpose | Literal["axis"] | None:
    """What numbers under this name would be. An axis, `x` or `y`, may be a place or not."""
    if not _MAY_BE_KNOWN.search(name.lower()):
        return None
    words = words_of(re.sub(r"(?<=.)[(\[].*[)\]]", "", name)) or [""]

    def says(core: re.Pattern[str], rest: re.Pattern[str]) -> bool:
        others = [word for word in words if not core.fullmatch(word)]
        return len(others) < len(words) and all(map(rest.fullmatch, others))

    if words[-1] in ("id", "code", "key") or _SERIAL.fullmatch(name) or says(_CODE, _OF_CODE):
        return "code"
    if says(_SETTING, _OF_SETTING) or (len(words) == 2 and words[1] in ("date", "year")):
        return "setting"
    if {"from", "to"} & set(words) and all(map(_OF_SETTING.fullmatch, words)):
        return "setting"  # the depths of a piece of core
    return "axis" if words[-1] in ("x", "y", "z") and words[:-1] in ([], ["point"]) else None


def purposes(
    names: Sequence[object], ends: Callable[[int], tuple[Floats, Floats]]
) -> dict[int, Purpose]:
    """Find, by position, the columns of numbers whose names say that they are no measurements.

    `ends` gives a column's cells, which must agree: one with a bound is a measurement.
    """
    named = {at: what for at, name in enumerate(names) if (what := named_for(str(name)))}
    found: dict[int, Purpose] = {}
    axes: dict[int, str] = {}
    for at, what in named.items():
        lo, hi = ends(at)
        known = np.isfinite(lo) | np.isfinite(hi)
        lo, hi = lo[known], hi[known]
        if _has_ranges(lo, hi):
            # In a table of ranges, a range of depths is one more measurement.
            others = (ends(other) for other in range(min(len(names), 20)) if other != at)
            if what != "axis" and not any(_has_ranges(*other) for other in others):
                found[at] = what
        elif (lo < hi).any():
            continue
        elif what == "axis":
            letter = words_of(names[at])[-1]
            axes[at] = letter
            on_a_map = len(lo) and lo.min() >= max(_LEAST_GRID_COORDINATE, hi.max() / 3)
            if on_a_map and letter != "z" and (names[at] != "Y" or hi.max() > 1e6):
                found[at] = "setting"
        elif what == "setting" or (lo == lo.round()).all():
            found[at] = what
    # X beside Y is a place, and not yttrium, unless the table names its columns by letters.
    if sum(len(str(name)) > 1 for at, name in enumerate(names[:50]) if at not in named) > 1:
        for at in (at for at in axes if (axes[at], axes.get(at + 1)) == ("x", "y")):
            found |= dict.fromkeys(range(at, at + 2 + (axes.get(at + 2) == "z")), "setting")
    return found if len(found) < len(names) else {}


def _has_ranges(lo: Floats, hi: Floats) -> bool:
    return bool(((lo < hi) & np.isfinite(lo) & np.isfinite(hi)).any())


def role_of_labels(distinct: int, filled: int) -> Role:
    """Labels are a covariate if they sort the rows into a few classes."""
    few = 1 < distinct < filled and distinct <= min(MOST_CLASSES, max(4, filled // 3))
    return "covariate" if few else "ignored"


def as_dates(column: pd.Series[Any]) -> pd.Series[Any] | None:
    """Return a column of text as dates, if all of it is ISO 8601. Other forms are ambiguous."""
    import pandas as pd

    if column.dtype.kind != "O" or not column.dropna().astype(str).str.match(r"\d{4}-\d\d-").all():
        return None
    dates = pd.to_datetime(column.astype(str), format="ISO8601", errors="coerce", utc=True)
    return dates if 0 < dates.count() == column.count() else None


def roles_of(frame: pd.DataFrame, *, by_name: bool, refuse: bool = True) -> list[Role]:
    """Return each column's role: as ``frame.attrs["roles"]`` declares it, or by what it holds.

    With `by_name`, numbers named like a year, a date, a depth or a coordinate are covariates, and
    those named like an id or a class count as labels. A first column that may hold ids or ranges
    is an error if `refuse`.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"Year": [2010, 2014, 2012], "Y": [3, 8, 5], "soil": list("aab")})
    >>> roles_of(frame, by_name=True)
    ['covariate', 'measurement', 'covariate']
    """
    import pandas as pd

    declared = frame.attrs.get("roles", {})
    for label, role in declared.items():
        if role not in get_args(Role):
            raise ValueError(f"column {label!r} has the role {role!r}: use one of {get_args(Role)}")
    labels, dtypes = frame.columns.tolist(), frame.dtypes.tolist()
    roles: list[Role] = ["measurement"] * len(labels)
    numbers = []
    for at, dtype in enumerate(dtypes):
        if dtype.kind in "iufc" or isinstance(dtype, pd.IntervalDtype):
            numbers.append(at)
        elif labels[at] not in declared:
            roles[at] = _role_by_cells(frame.iloc[:, at])
            if refuse and at == 0 and roles[at] == "measurement":
                _refuse_ranges_like_ids(frame.iloc[:, at])
    if "measurement" not in roles:  # a matrix of yes and no
        roles = ["measurement" if d.kind == "b" else r for d, r in zip(dtypes, roles, strict=True)]

    def ends(at: int) -> tuple[Floats, Floats]:
        cells: Any = frame.iloc[:, numbers[at]].array
        lo, hi = (getattr(cells, end, cells) for end in ("left", "right"))
        return lo.to_numpy(float, na_value=np.nan), hi.to_numpy(float, na_value=np.nan)

    for at, purpose in purposes([labels[at] for at in numbers], ends).items() if by_name else ():
        column = frame.iloc[:, numbers[at]]
        of_codes = role_of_labels(column.nunique(), column.count())
        roles[numbers[at]] = "covariate" if purpose == "setting" else of_codes
    return [declared.get(label, role) for label, role in zip(labels, roles, strict=True)]


def _refuse_ranges_like_ids(column: pd.Series[Any]) -> None:
    """In a first column, `21-1001` is as likely a sample's id as a range."""
    if column.is_unique and column.astype(str).str.fullmatch(r"\d+-\d+").all():
        raise ValueError(
            f"the first column, {column.name!r}, holds ranges that are all different: use "
            f"frame.set_index({column.name!r}) if they label the rows, or read the file with "
            "read_table and index_col=False if they are data"
        )


def _role_by_cells(column: pd.Series[Any]) -> Role:
    """Text such as `<5` is a measurement. A few bands such as `30-39` and `70+` are classes."""
    import pandas as pd

    from ivmf._inputs.grammar import HAS_COMMA, HAS_PLUS, Kind, parse

    if column.dtype.kind in "mM":
        return "ignored"
    distinct = column.dropna().unique().tolist()
    as_labels = role_of_labels(len(distinct), column.count())
    if isinstance(column.dtype, pd.CategoricalDtype):
        is_measured = isinstance(column.dtype.categories, pd.IntervalIndex)
    else:
        some = distinct[:1000]
        lo, hi, kind, marks = parse([str(c) for c in some if not isinstance(c, pd.Interval)])
        is_number = (kind == Kind.VALUE) | (marks & HAS_COMMA > 0)
        is_range = (lo < hi) & np.isfinite(lo) & np.isfinite(hi)
        are_few = as_labels == "covariate" or len(distinct) == 1
        is_band = (marks & HAS_PLUS > 0) | (is_range & are_few)
        n_labels = int(np.sum(is_band | (~is_number & (kind > Kind.BEYOND))))
        n_numbers = int(np.sum(is_number & ~is_band)) + len(some) - len(kind)
        is_text = any(isinstance(cell, str) for cell in some)
        is_label = is_text and named_for(str(column.name)) in ("code", "setting")
        is_measured = n_numbers >= max(n_labels, is_text) and not is_label
    return "measurement" if is_measured else as_labels

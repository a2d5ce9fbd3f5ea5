"""Nested state in a versioned ``.npz`` without pickles. docs/files.md describes the file.

In its header, what JSON has no form for is an object with one of these keys:

    array       the name of a member of the file
    objects     [shape, items] of an array of objects, such as string labels
    float       "inf", "-inf" or "nan"
    scalar      [dtype, value] of a NumPy number
    tuple       its items
    dict        [[key, value], ...]
    record      [class name, fields] of a dataclass, as ivmf/io/schema.py lists them
    sparse      [data, indices, indptr, shape] of a CSR matrix
    index       [values, name]
    series      [values, index, name]
    frame       [values, index, columns]
    interval    [left, right, closed]
    period      [ordinal, frequency]
    timestamp   [ISO text], as for date
    na          []
"""

import dataclasses
import datetime
import json
import math
import operator
import os
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ivmf import __version__
from ivmf._runtime.atomic import atomic_write

VERSION = 3
HEADER = "header.json"

# By name, what makes a kind of record from its fields. Any other kind is read as a `Record`.
Records: TypeAlias = Mapping[str, Callable[..., Any]]


@dataclasses.dataclass
class Record:
    """The name and the fields of a dataclass, as a file has them: nothing is built or checked."""

    kind: str
    fields: dict[str, Any]


def _encode(value: Any, arrays: dict[int, tuple[str, NDArray[Any]]]) -> Any:
    """Return `value` as JSON, with its arrays moved to `arrays`, each once."""

    def each(*items: Any) -> list[Any]:
        return [_encode(item, arrays) for item in items]

    match value:
        case np.generic() if value.dtype.kind in "biuf":  # Its type decides later promotions.
            return {"scalar": each(value.dtype.name, value.item())}
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | int() | float() | str():
            return value
        case list() | range():
            return each(*value)
        case tuple():
            return {"tuple": each(*value)}
        case Mapping():
            return {"dict": [each(*item) for item in value.items()]}
        case np.ndarray() if value.dtype.hasobject:
            return {"objects": each(list(value.shape), value.ravel().tolist())}
        case np.ndarray():
            return {"array": arrays.setdefault(id(value), (f"{len(arrays)}.npy", value))[0]}
        case _ if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
            fields = {name: _encode(getattr(value, name), arrays) for name in names}
            return {"record": [type(value).__name__, fields]}
    kind, *parts = _take_apart(value)
    return {kind: each(*parts)}


def _take_apart(value: Any) -> tuple[Any, ...]:
    """Name the kind of a value that came from pandas or SciPy, and give its parts."""
    import pandas as pd
    from scipy import sparse

    match value:
        case sparse.csr_array():
            return "sparse", value.data, value.indices, value.indptr, value.shape
        case pd.Index():
            return "index", value.to_numpy(), value.name
        case pd.Series():
            return "series", value.to_numpy(), value.index, value.name
        case pd.DataFrame():
            return "frame", value.to_numpy(), value.index, value.columns
        case pd.Interval():
            return "interval", value.left, value.right, value.closed
        case pd.Period():
            return "period", value.ordinal, value.freqstr
        case datetime.datetime():
            return "timestamp", value.isoformat()
        case datetime.date():
            return "date", value.isoformat()
        case _ if value is pd.NA:
            return ("na",)
    raise TypeError(
        f"cannot save {value!r}, a {type(value).__name__}: use numbers, strings or dates for "
        "labels, and numbers, strings, arrays or pandas objects for settings"
    )


def _put_together(kind: str, parts: list[Any]) -> Any:
    import pandas as pd
    from scipy import sparse

    makers: dict[str, Callable[..., Any]] = {
        "sparse": lambda *arrays: sparse.csr_array(arrays[:3], arrays[3]),
        "index": lambda values, name: pd.Index(values, name=name, copy=False),
        "series": lambda values, index, name: pd.Series(values, index, name=name, copy=False),
        "frame": lambda values, index, columns: pd.DataFrame(values, index, columns, copy=False),
        "interval": pd.Interval,
        "period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
        "timestamp": lambda text: pd.Timestamp(text),
        "date": datetime.date.fromisoformat,
        "na": lambda: pd.NA,
    }
    # Given a scalar, pandas would repeat it over all of index x columns.
    if kind in ("index", "series", "frame") and not np.ndim(parts[0]):
        raise ValueError(f"a {kind} has no values")
    return makers[kind](*parts)


def _decode(node: Any, arrays: dict[str, NDArray[Any]], records: Records) -> Any:
    def decode(child: Any) -> Any:
        return _decode(child, arrays, records)

    match node:
        case list():
            return [decode(item) for item in node]
        case {"scalar": [dtype, item]} if np.dtype(dtype).kind in "biuf":
            return np.dtype(dtype).type(decode(item))
        case {"float": text}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(decode(items))
        case {"dict": list(items)}:
            return dict(decode(items))
        case {"objects": [shape, list(items)]}:
            return np.fromiter(decode(items), dtype=object).reshape(shape)
        case {"array": name}:
            return arrays[name]
        case {"record": [name, fields]}:
            fields = {key: decode(item) for key, item in fields.items()}
            return records[name](**fields) if name in records else Record(name, fields)
        case dict():
            [(kind, parts)] = node.items()
            return _put_together(kind, decode(parts))
    return node


def write_archive(path: str | os.PathLike[str], kind: str, content: Any) -> None:
    """Write `content`, a nest of containers, scalars, arrays and dataclasses, atomically."""
    arrays: dict[int, tuple[str, NDArray[Any]]] = {}
    header = {"format": f"ivmf {kind}", "version": VERSION, "written_by": __version__}
    text = json.dumps(header | {"content": _encode(content, arrays)})
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), text)
        for name, array in arrays.values():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _read_header(archive: zipfile.ZipFile, size: int, kind: str) -> Any:
    if HEADER not in archive.namelist():
        raise ValueError(f"it has no {HEADER}")
    # Members are stored as they are, so a small file cannot unpack into a large one.
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("its members are compressed")
    if sum(member.file_size for member in members) > size:
        raise ValueError("its members are larger than the file")
    header = json.loads(archive.read(HEADER))
    if header["format"] != f"ivmf {kind}":
        raise ValueError(f"it says that it is {header['format']!r}")
    return header


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as member:
        array: NDArray[Any] = np.lib.format.read_array(member, allow_pickle=False)
        # Reaching the end is also what verifies the checksum.
        if member.read(1) or not array.itemsize:
            raise ValueError(f"{name} is not as long as its array")
    return array


def read_archive(path: str | os.PathLike[str], kind: str, records: Records) -> tuple[Any, int]:
    """Return what `write_archive` wrote, and its format. Only `records` are ever constructed."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                header = _read_header(archive, os.fstat(file.fileno()).st_size, kind)
                if (version := operator.index(header["version"])) <= VERSION:
                    names = set(archive.namelist()) - {HEADER}
                    arrays = {name: _read_array(archive, name) for name in names}
                    return _decode(header["content"], arrays, records), version
        except Exception as error:  # A damaged file can make zipfile, json or NumPy raise anything.
            reason = f"unknown or absent {error}" if isinstance(error, KeyError) else str(error)
            raise ValueError(
                f"{path} is not an ivmf {kind}, or is truncated or damaged ({reason[:200]}): "
                f"check the path, or copy or save the {kind} again"
            ) from error
    raise ValueError(
        f"{path} is in format version {version}, and this ivmf ({__version__}) reads up "
        f"to version {VERSION}: upgrade ivmf"
    )

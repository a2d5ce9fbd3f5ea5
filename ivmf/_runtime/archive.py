"""Nested state in a versioned ``.npz`` that holds no pickle. docs/saved-models.md has the format."""

import dataclasses
import json
import math
import os
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ivmf import __version__
from ivmf._runtime.atomic import atomic_write

VERSION = 1
_HEADER = "header.json"


def _encode(value: Any, arrays: dict[int, tuple[str, NDArray[Any]]]) -> Any:
    """Return `value` as JSON, with its arrays moved to `arrays`, each once."""
    if isinstance(value, np.bool_ | np.integer | np.floating):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": [_encode(list(item), arrays) for item in value.items()]}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": _encode(value.tolist(), arrays)}
    if isinstance(value, np.ndarray):
        name, _ = arrays.setdefault(id(value), (f"{len(arrays)}.npy", value))
        return {"array": name}
    if dataclasses.is_dataclass(value):
        fields = {
            f.name: _encode(getattr(value, f.name), arrays) for f in dataclasses.fields(value)
        }
        return {"record": [type(value).__name__, fields]}
    raise TypeError(
        f"cannot save {value!r}, a {type(value).__name__}: use numbers or strings for labels and "
        "numbers, strings or arrays for settings"
    )


def _decode(node: Any, arrays: dict[str, NDArray[Any]], records: dict[str, type]) -> Any:
    def decode(child: Any) -> Any:
        return _decode(child, arrays, records)

    match node:
        case list():
            return [decode(item) for item in node]
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(decode(items))
        case {"dict": items}:
            return dict(decode(items))
        case {"objects": items}:
            return np.fromiter(decode(items), dtype=object)
        case {"array": name}:
            return arrays[name]
        case {"record": [name, fields]}:
            return records[name](**{key: decode(item) for key, item in fields.items()})
        case dict():
            raise ValueError("unknown entry")
    return node


def write_archive(path: str | os.PathLike[str], kind: str, content: Any) -> None:
    """Write `content`, a nest of containers, scalars, arrays and dataclasses, atomically."""
    arrays: dict[int, tuple[str, NDArray[Any]]] = {}
    header = {"format": f"ivmf {kind}", "version": VERSION, "written_by": __version__}
    text = json.dumps(header | {"content": _encode(content, arrays)})
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        for name, array in arrays.values():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _read_members(archive: zipfile.ZipFile, size: int) -> dict[str, Any]:
    # Members are stored uncompressed, so a small file cannot unpack into a large one.
    if sum(member.file_size for member in archive.infolist()) > size:
        raise ValueError("its members are larger than the file")
    members = {_HEADER: json.loads(archive.read(_HEADER))}
    for name in set(archive.namelist()) - {_HEADER}:
        with archive.open(name) as member:
            members[name] = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1):  # Reaching the end is also what verifies the checksum.
                raise ValueError(f"{name} is longer than its array")
    return members


def read_archive(path: str | os.PathLike[str], kind: str, records: Iterable[type] = ()) -> Any:
    """Read what `write_archive` wrote. Only the dataclasses in `records` are ever constructed."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = _read_members(archive, os.fstat(file.fileno()).st_size)
            header = members.pop(_HEADER)
            if header["format"] != f"ivmf {kind}":
                raise ValueError(f"it says that it is {header['format']!r}")
            if header["version"] <= VERSION:
                return _decode(header["content"], members, {r.__name__: r for r in records})
        except Exception as error:  # A damaged file can make zipfile, json or NumPy raise anything.
            raise ValueError(
                f"{path} is not an ivmf {kind}, or is truncated or damaged ({error}): "
                f"check the path, or copy or save the {kind} again"
            ) from error
    raise ValueError(
        f"{path} is in format version {header['version']}, and this ivmf ({__version__}) reads up "
        f"to version {VERSION}: upgrade ivmf"
    )

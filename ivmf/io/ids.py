"""The ids of a long file's lines, as positions among sorted labels."""

import unicodedata
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ivmf._inputs.grammar import TEXT, Kind, parse
from ivmf._typing import Integers, Labels
from ivmf.io.errors import refusal
from ivmf.io.labels import as_ids
from ivmf.io.roles.fields import Field
from ivmf.io.source import Source

_LOST = (Kind.MISSING, Kind.INFINITE, Kind.GARBLED)
_MOST_TYPED_IDS = 10_000  # More are a machine's, and may well differ in case alone.


def ids_of(source: Source, columns: Sequence[Field], text: bool = False) -> tuple[Integers, Labels]:
    """Each line's position among the sorted ids that some columns make, and those ids."""
    codes, texts = source.grid.distinct(at := columns[0].lo)
    for other in columns[1:]:
        more, words = source.grid.distinct(other.lo)
        codes, pairs = pd.factorize(codes * np.int64(len(words)) + more)
        parts = (
            texts.take(pairs // len(words)),
            words.take(pairs % len(words)),
            pa.scalar(" | ", TEXT),
        )
        joined = pc.ascii_trim(pc.binary_join_element_wise(*parts), " |").dictionary_encode()
        codes, texts = joined.indices.to_numpy()[codes], joined.dictionary
    ids = texts if text else as_ids(texts)
    if ids.type == TEXT:
        # NA can be a name, but not among numbers.
        is_word, lost = ~np.asarray(pc.ascii_is_decimal(texts)), np.asarray(pc.equal(texts, ""))
        if not is_word.all() and np.isin(parse(texts.filter(is_word)[:20]).kind, _LOST).all():
            lost = is_word
        if lost.any():
            rows = np.flatnonzero(lost[codes])
            id_, lines = texts[codes[rows[0]]].as_py(), source.grid.lines[rows].tolist()
            raise refusal(
                f"the id is {repr(id_) if id_ else 'empty'}",
                "correct it, or leave it out with {}",
                {"skip": lines if len(lines) <= 50 and not source.stacked else ...},
                place=source.place(rows[0], at),
                count=len(rows),
                ask=True,
            )
        _warn_of_twins(texts, source.names[at])
    order = pc.sort_indices(ids).to_numpy()
    return np.argsort(order).astype(np.int32)[codes], np.array(ids.take(order))


def _warn_of_twins(ids: pa.Array, name: object) -> None:
    """`Pb`, `PB` and `Pb.` are probably one analyte, but `Co` and `CO` are two."""
    seen: dict[str, str] = {}
    for id_ in ids.to_pylist() if len(ids) <= _MOST_TYPED_IDS else ():
        twin = seen.setdefault(unicodedata.normalize("NFKC", id_).casefold().rstrip("."), id_)
        if twin != id_:
            message = f"column {name!r} has both {twin!r} and {id_!r}, which are read as two ids"
            warnings.warn(message, stacklevel=1)
            return

"""Damaged files give a result, a ValueError or an OSError, in little memory."""

import gzip
import io
import os
import random
import re
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from ivmf import read_observations, read_table
from ivmf.io.arrays import is_array_file, read_array
from ivmf.io.by_id import read_pairs

ROUNDS = int(os.environ.get("IVMF_FUZZ_ROUNDS", "60"))
TABLE = b"Title\nid,x_lo,x_hi,y,y flag,z\n,g,g,%,,\n"
TABLE += b'a,1,2,3.5,<,"[1, 2]"\nb,-3,4e1,BDL,,>5\nc,,7,2,=,1-2\n'
LONG = b"user;item;rating\n1;10;4,5\n1;9;>=5\n2;10;<1\n3;9;2-3\n"
PIECES = [*(bytes([c]) for c in b",;\t \n\r\"'\0\xff-.<e0"), "±".encode(), b"1e999", b"9" * 30]
PIECES += [b"$I", b"Total", b"inf", b"::", b"\n\n", b",,,,", b"min", b"1e308", b"\xff\xff\xff\x7f"]
SPARSE = scipy.sparse.csc_array(np.eye(3))
FRAME = pd.DataFrame({"a": ["p", "q"], "b": [1, 2], "c": ["<1", "3"], "d": [0.5, None]})


def saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


SEEDS = {
    "table.csv": lambda: TABLE,
    "long.csv": lambda: LONG,
    "matrix.txt": lambda: b"1 2 7\n4 5 6\n",
    "long.csv.gz": lambda: gzip.compress(LONG, mtime=0),
    "t.xlsx": lambda: saved(FRAME.to_excel),
    "t.parquet": lambda: saved(FRAME.to_parquet),
    "x.npy": lambda: saved(lambda file: np.save(file, np.ones((2, 2, 2)))),
    "x.npz": lambda: saved(lambda file: np.savez(file, lo=np.eye(2), hi=np.eye(2))),
    "sparse.npz": lambda: saved(lambda file: scipy.sparse.save_npz(file, SPARSE)),
    "x.mat": lambda: saved(lambda file: scipy.io.savemat(file, {"X": np.eye(3)})),
    "sparse.mat": lambda: saved(lambda file: scipy.io.savemat(file, {"X": SPARSE})),
    "x.mtx": lambda: saved(lambda file: scipy.io.mmwrite(file, np.eye(2))),
    "sparse.mtx": lambda: saved(lambda file: scipy.io.mmwrite(file, SPARSE)),
}


def damage(content, rng):
    if content.startswith(b"PK") and rng.random() < 0.7:  # inside, or the checksum finds it all
        file = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w") as new:
            target = rng.choice(old.namelist())
            for name in old.namelist():
                new.writestr(
                    name, damage(old.read(name), rng) if name == target else old.read(name)
                )
        return file.getvalue()
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(content) + 1)
        piece = rng.choice([rng.choice(PIECES), rng.choice(PIECES), rng.randbytes(1), b""])
        content[at : at + rng.choice([0, 1, len(piece), len(piece), rng.randrange(20)])] = piece
    return bytes(content)


@pytest.mark.parametrize("name", SEEDS)
def test_damage_gives_only_clean_errors(tmp_path, name):
    rng, path, content = random.Random(name), tmp_path / name, SEEDS[name]()
    readers = [read_array] if is_array_file(name) else [read_table, read_observations, read_pairs]
    options = {
        read_array: {"duplicates": "mean", "report": str},
        read_table: {"below": 1, "report": str},
        read_observations: {"below": 1, "duplicates": "mean", "report": str},
        read_pairs: {"row_labels": ["a"]},
    }
    for _ in range(ROUNDS // 10 if name.endswith(".mat") else ROUNDS):  # which starts a process
        path.unlink(missing_ok=True)
        path.write_bytes(damage(content, rng))
        read = rng.choice(readers)
        try:
            read(path, **options[read])
        except (ValueError, OSError) as error:
            assert re.fullmatch(f"{re.escape(str(path))}: .+", str(error), re.DOTALL)


HUGE = {
    "wide.csv": lambda: b"1\n" * 20_000 + b"1," * 20_000 + b"\n",
    "short.csv": lambda: (b"1," * 500 + b"1\n") * 60 + b"1\n" * 100_000,
    "x.npy": lambda: SEEDS["x.npy"]().replace(b"(2, 2, 2), }     ", b"(99999, 99999), }"),
    "x.mat": lambda: SEEDS["x.mat"]().replace(b"\3\0\0\0\3\0\0\0", b"\0\0\1\0\0\0\1\0"),
}


@pytest.mark.parametrize("name", HUGE)
def test_a_small_file_that_spans_a_huge_matrix_is_refused_in_little_memory(tmp_path, name):
    (tmp_path / name).write_bytes(HUGE[name]())
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=name):
            (read_array if is_array_file(name) else read_table)(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()

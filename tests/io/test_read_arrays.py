import pickle

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from ivmf.io.arrays import read_array

LO = np.arange(6.0).reshape(3, 2)
SPARSE = scipy.sparse.coo_array(([0.0, 7.0], ([0, 2], [1, 0])), shape=(3, 4))


@pytest.mark.parametrize("array", [LO.astype(np.float32), np.stack([LO, LO + 1], axis=2)])
def test_npy_is_mapped_and_not_copied(tmp_path, array):
    np.save(tmp_path / "x.npy", array)
    X = read_array(tmp_path / "x.npy")
    assert np.array_equal(X.lo, LO)
    np.load(tmp_path / "x.npy", mmap_mode="r+")[0, 0] = -1
    assert (X.lo[0, 0], X.hi[0, 0]) == (-1, -1)


@pytest.mark.parametrize(
    ("name", "save"),
    [("x.npz", lambda path, arrays: np.savez(path, **arrays)), ("x.mat", scipy.io.savemat)],
)
def test_an_archive_gives_its_only_matrix_or_its_ends(tmp_path, name, save):
    path = tmp_path / name
    save(path, {"X": LO, "classes": np.arange(3)})
    assert np.array_equal(read_array(path).hi, LO)
    save(path, {"lo": LO, "hi": LO + 1})
    assert np.array_equal(read_array(path).hi, LO + 1)
    save(path, {"A": LO, "B": LO + 1})
    with pytest.raises(ValueError, match=r"'A' \(3, 2\).*variable="):
        read_array(path)
    assert np.array_equal(read_array(path, variable="B").lo, LO + 1)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("x.npz", lambda path: scipy.sparse.save_npz(path, SPARSE.tocsr())),
        ("x.mat", lambda path: scipy.io.savemat(path, {"X": SPARSE})),
        ("x.mtx", lambda path: scipy.io.mmwrite(path, SPARSE)),
    ],
)
def test_a_sparse_matrix_keeps_its_shape_and_its_stored_zero(tmp_path, name, save):
    save(tmp_path / name)
    reports = []
    cells = read_array(tmp_path / name, report=reports.append)
    assert sorted(zip(cells.rows, cells.cols, cells.lo, strict=True)) == [(0, 1, 0), (2, 0, 7)]
    assert (reports[0].shape, reports[0].measured, reports[0].missing) == ((3, 4), 2, 10)


@pytest.mark.parametrize("matrix", [LO, LO @ LO.T, np.eye(3, k=1) - np.eye(3, k=-1)])
def test_matrix_market_agrees_with_scipy_in_every_symmetry(tmp_path, matrix):
    scipy.io.mmwrite(tmp_path / "x.mtx", matrix)
    assert np.array_equal(read_array(tmp_path / "x.mtx").lo, matrix)
    scipy.io.mmwrite(tmp_path / "x.mtx", scipy.sparse.coo_array(matrix))
    cells = read_array(tmp_path / "x.mtx")
    assert np.array_equal(cells.lo, matrix[cells.rows, cells.cols])
    assert len(cells) == np.count_nonzero(matrix)


def test_a_mistyped_matrix_market_entry_is_refused(tmp_path):
    (tmp_path / "x.mtx").write_text("%%MatrixMarket matrix array real general\n1 1\n1O.5\n")
    with pytest.raises(ValueError, match=r"1O\.5"):
        read_array(tmp_path / "x.mtx")


def test_a_matlab_file_that_crashes_scipy_is_refused(tmp_path):
    scipy.io.savemat(tmp_path / "x.mat", {"X": LO})
    content = (tmp_path / "x.mat").read_bytes()
    (tmp_path / "x.mat").write_bytes(content.replace(b"\x09\0\0\0\x30", b"\x0e\0\0\0\x30"))
    with pytest.raises(ValueError, match="'X' is damaged"):
        read_array(tmp_path / "x.mat")


def test_nothing_is_unpickled(tmp_path, monkeypatch):
    objects = np.array([[{}, {}], [{}, {}]])
    np.save(tmp_path / "x.npy", objects)
    np.savez(tmp_path / "x.npz", X=objects)
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("unpickled"))
    for name in ("x.npy", "x.npz"):
        with pytest.raises(ValueError, match="cannot be read"):
            read_array(tmp_path / name)


@pytest.mark.parametrize(
    "header",
    ["array real general\n100000 100000", "coordinate real general\n2000000000 5 1",
     "coordinate real general\n5 5 9000000000"],
)  # fmt: skip
def test_a_tiny_file_cannot_declare_a_huge_matrix(tmp_path, header):
    (tmp_path / "x.mtx").write_text(f"%%MatrixMarket matrix {header}\n1 1 1\n")
    with pytest.raises(ValueError, match="limit for a file of its size"):
        read_array(tmp_path / "x.mtx")


def test_real_matlab_files_open(data):
    assert read_array(data / "orl/ORL_32x32.mat", variable="X").shape == (400, 1024)
    ciao = read_array(data / "ciao/rating.mat", long=True, value=3, duplicates="last")
    assert (ciao.matrix_shape, ciao.n_duplicates) == ((7375, 105114), 1436)

"""What `ivmf decompose` does without a rank, with a support, and with sparse files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_allclose
from scipy import sparse

import ivmf
from ivmf.cli import main
from tests.decomposition.test_rank_choice import noisy_table


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def decompose(arguments):
    assert main(f"decompose {arguments} -o out".split()) == 0
    return json.loads(Path("out/summary.json").read_text())


@pytest.mark.parametrize("method", ["joint", "pca"])
def test_the_rank_is_chosen_by_held_out_cells(method, capsys):
    np.save("X.npy", noisy_table(3))
    assert decompose(f"X.npy --method {method}")["rank"] == 3
    assert "rank: 3, chosen by held-out cells" in capsys.readouterr().out
    assert ivmf.load("out/model.npz").n_components_ == 3


def test_a_table_with_limits_gets_its_rank_from_a_draw():
    amounts = pd.DataFrame(np.exp(noisy_table(3).mid / 2)).add_prefix("x")
    amounts.map(lambda x: "<0.3" if x < 0.3 else f"{x:.4f}").to_csv("lab.csv", index=False)
    assert decompose("lab.csv --method pca --max-iter 60")["rank"] == 3


@pytest.mark.parametrize("options", ["", "--method pca", "--standardize --plot --report"])
def test_a_support_closes_an_open_top_class(options):
    rows = "id,age,pay\na,30-39,10-20\nb,{},40-50\nc,50-59,30-40\nd,20-29,0-10\n"
    Path("closed.csv").write_text(rows.format("70-100"))
    Path("open.csv").write_text(rows.format(">=70"))
    decompose(f"closed.csv {options}")
    expected = Path("out/U.csv").read_text()
    decompose(f"open.csv --support 0,100 {options}")
    assert Path("out/U.csv").read_text() == expected


@pytest.mark.parametrize("options", ["", "--method pca --plot", "--standardize --plot --report"])
def test_a_long_file_of_ranges_is_a_sparse_matrix_with_its_labels(options):
    Path("long.csv").write_text("user,item,rating\nbo,y,2-3\nann,x,4-5\ncy,x,1\ncy,z,3-5\n")
    Path("wide.csv").write_text("user,x,y,z\nann,4-5,0,0\nbo,0,2-3,0\ncy,1,0,3-5\n")
    found = {}
    for name in ("wide.csv", "long.csv --sparse"):
        summary = decompose(f"{name} --rank 2 {options}")
        assert [summary["input"][kind] for kind in ("measured", "ranged", "missing")] == [6, 3, 0]
        found[name] = [ivmf.read_table(f"out/{factor}.csv") for factor in "UV"]
    for ours, theirs in zip(*found.values(), strict=True):
        assert ours.index.tolist() == theirs.index.tolist()
        ends = (ivmf.IntervalArray(table).to_numpy() for table in (ours, theirs))
        assert_allclose(*ends, atol=1e-5)


def test_a_sparse_file_too_large_to_be_dense_is_decomposed():
    places = [0, 5, 99_999], [7, 0, 199_999]
    scipy.io.mmwrite("X.mtx", sparse.coo_array(([3.0, 12, 4], places)))
    assert decompose("X.mtx --rank 1")["h_mean"] == pytest.approx(1 - 5 / 13)


def test_a_nan_in_a_sparse_file_is_a_missing_cell():
    sparse.save_npz("X.npz", sparse.csr_array([[1, 2, 0], [2, 4, 0], [3, np.nan, 0], [4, 8, 0]]))
    assert decompose("X.npz --rank 1")["input"]["missing"] == 1
    assert "completed.csv" in {path.name for path in Path("out").iterdir()}

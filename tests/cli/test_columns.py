"""`ivmf complete` with no option, and its options for logs, support and the saved cells."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ivmf
from ivmf.cli import main

pytestmark = pytest.mark.filterwarnings("default")


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(40, 1)) + 0.2 * rng.normal(size=(40, 3))
    table = pd.DataFrame(np.exp(latent[:, :2]) * [1, 30], columns=["Cd", "Zn"])
    table = table.assign(d18O=latent[:, 2] - 6).round(3)
    table["Cd"] = table["Cd"].astype(str).mask(table["Cd"] < 0.5, "<0.5")
    table.rename(index="S{}".format).to_csv("lab.csv", index_label="id")


def scales(command):
    assert main(f"complete {command} -q -o out".split()) == 0
    columns = json.loads(Path("out/summary.json").read_text())["columns"]
    return [columns[name]["scale"] for name in ("Cd", "Zn", "d18O")]


def test_the_summary_names_the_columns_that_got_logs(capsys):
    assert scales("lab.csv") == ["log", "log", "linear"]
    assert "logs: Cd, Zn\n" in capsys.readouterr().out
    assert scales("lab.csv --log Zn") == ["linear", "log", "linear"]
    assert scales("lab.csv --no-log") == ["linear"] * 3
    assert pd.read_csv("out/lower.csv")["Cd"].min() >= 0


def test_log_before_the_file_still_means_all_columns():
    assert scales("--log lab.csv --ignore d18O") == ["log", "log", None]


def test_a_support_may_start_with_a_minus_sign():
    scales("lab.csv --no-log --support -0.01,inf --model cmc")
    assert pd.read_csv("out/completed.csv")["Cd"].min() >= -0.01
    assert ivmf.load("out/model.npz").support == (-0.01, np.inf)


@pytest.mark.parametrize("model", ["", "--model bayes", "--model cmc"])
def test_the_model_keeps_its_cells_only_on_request_and_predicts_either_way(model, capsys):
    Path("pairs.csv").write_text("row,col\nS3,Zn\n")
    scales(f"lab.csv {model}")
    with pytest.raises(ValueError, match="--keep-data"):
        ivmf.load("out/model.npz").complete()
    capsys.readouterr()
    assert main(["predict", "out/model.npz", "pairs.csv"]) == 0
    printed = float(capsys.readouterr().out.splitlines()[1].split(",")[2])
    scales(f"lab.csv {model} --keep-data")
    kept = ivmf.load("out/model.npz")
    assert kept.complete().shape == (40, 3)
    assert printed == pytest.approx(kept.predict("S3", "Zn"), rel=0.05)


def test_a_rank_past_the_tables_size_is_capped(capsys):
    scales("lab.csv --model cmc --rank 1000")
    assert "rank: 3 (capped" in capsys.readouterr().out

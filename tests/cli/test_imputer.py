"""The command line's default for tables, and `ivmf transform`."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ivmf
from ivmf.cli import main

METALS = ["Cu", "Zn", "Pb"]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A folder with a laboratory's table, and the results of completing it."""
    folder, rng = tmp_path_factory.mktemp("imputer"), np.random.default_rng(0)
    logs = rng.normal(size=(90, 1)) + rng.normal(0, 0.3, (90, 3)) + np.tile([[0], [1]], (45, 1))
    index = pd.Index([f"s{i}" for i in range(90)], name="sample")
    table = pd.DataFrame(np.exp(logs).round(3), index, METALS).astype(str)
    table.loc[logs[:, 0] < -0.7, "Cu"] = "<0.5"
    table.iloc[1::9, 1] = ""
    table.insert(1, "soil", ["sand", "clay"] * 45)
    table.assign(Year=2010 + np.arange(90) % 7).to_csv(folder / "lab.csv")
    assert main(["complete", str(folder / "lab.csv"), "-q", "-o", str(folder / "out")]) == 0
    return folder


@pytest.fixture
def run(fitted, tmp_path, monkeypatch, capsys):
    """Run a command in a copy of that folder, check its exit code, and return what it printed."""
    monkeypatch.chdir(shutil.copytree(fitted, tmp_path / "copy"))

    def run(command, code=0):
        capsys.readouterr()
        found, printed = main(command.split()), capsys.readouterr()
        assert found == code, printed.err
        return printed.err if code else printed.out

    return run


def result(name, folder="out"):
    return pd.read_csv(f"{folder}/{name}.csv", index_col="sample")


def summary(folder="out"):
    return json.loads(Path(folder, "summary.json").read_text())


def test_a_table_gets_the_imputer_with_its_covariates(run):
    assert summary()["model"] == "BayesianImputer"
    assert summary()["covariates"] == ["soil", "Year"]
    lower, completed, upper = (result(name)[METALS] for name in ("lower", "completed", "upper"))
    assert ((lower > 0) & (lower <= completed) & (completed <= upper)).all(axis=None)


@pytest.mark.parametrize("arguments", ["lab.csv --rank 2", "long.csv --long", "sparse.npy"])
def test_a_rank_or_a_sparse_input_gets_the_factor_model(run, arguments):
    result("completed")[METALS].stack().to_csv("long.csv", header=False)
    np.save("sparse.npy", np.where(np.eye(40), np.arange(40), np.nan))
    assert "model: bayes" in run(f"complete {arguments} --max-iter 30 -q -o other")


def test_predict_gives_the_tables_answers_from_the_folder(run):
    Path("pairs.csv").write_text("row,col\ns1,Zn\ns10,Zn\n")
    printed = pd.read_csv(io.StringIO(run("predict out/model.npz pairs.csv")))
    for column, name in {"prediction": "completed", "lower": "lower", "upper": "upper"}.items():
        np.testing.assert_allclose(printed[column], result(name)["Zn"][["s1", "s10"]], rtol=1e-5)


def test_predict_says_what_a_model_away_from_its_folder_needs(run):
    Path("pairs.csv").write_text("row,col\ns1,Zn\n")
    shutil.copy("out/model.npz", "alone.npz")
    assert "--keep-data" in run("predict alone.npz pairs.csv", 2)
    run("complete lab.csv --no-log --max-iter 30 -q -o other")
    shutil.copy("other/rows.npz", "rows.npz")
    assert "from another fit" in run("predict alone.npz pairs.csv", 2)
    run("complete lab.csv --keep-data --max-iter 30 -q -o other")
    assert not Path("other/rows.npz").exists()
    assert "s1,Zn" in run("predict other/model.npz pairs.csv")


@pytest.mark.parametrize("rows", [["s1"], ["s1", "s10"], ["s10", "s3", "s2", "s19"]])
def test_transform_fills_a_few_rows_as_complete_did_in_any_order_of_columns(run, rows):
    table = pd.read_csv("lab.csv", index_col="sample", dtype=str).loc[rows]
    table[["Year", "Pb", "soil", "Zn", "Cu"]].to_csv("new.csv")
    run("transform out/model.npz new.csv -o new")
    assert set(summary("new")["files"]) == {
        "completed.csv",
        "estimated.csv",
        "lower.csv",
        "upper.csv",
    }
    for name in ("completed", "lower", "upper"):
        found = result(name, "new")
        assert found.columns.tolist() == ["Year", "Pb", "soil", "Zn", "Cu"]
        np.testing.assert_allclose(found[METALS], result(name).loc[rows, METALS], rtol=1e-5)


@pytest.mark.parametrize("absent", ["soil", "Pb"])
def test_transform_names_a_column_that_is_absent(run, absent):
    pd.read_csv("lab.csv").drop(columns=absent).to_csv("new.csv", index=False)
    assert f"'{absent}'" in run("transform out/model.npz new.csv -o new", 2)
    assert not Path("new").exists()


def test_transform_does_not_replace_the_model_that_it_reads(run):
    assert "choose another folder" in run("transform out/model.npz lab.csv -o out", 2)


def test_transform_takes_any_completion_model_and_arrays(run):
    X = np.outer(np.arange(1.0, 9), [1, 2, 3])
    ivmf.CMC(1).fit(X).save("cmc.npz")
    np.save("new.npy", [[2.5, 5, np.nan]])
    run("transform cmc.npz new.npy -o new")
    assert ivmf.read_table("new/completed.csv").iloc[0, -1].mid == pytest.approx(7.5, rel=0.01)
    assert "--level needs" in run("transform cmc.npz new.npy --level 0.5 -o new", 2)


def test_a_folder_of_results_stands_for_its_model(run):
    Path("pairs.csv").write_text("sample,analyte\ns1,Zn\n")
    assert run("predict out pairs.csv") == run("predict out/model.npz pairs.csv")


def test_stacked_files_are_groups_that_a_new_file_need_not_name(run):
    header, *lines = Path("lab.csv").read_text().splitlines(keepends=True)
    Path("north.csv").write_text("".join([header, *lines[:45]]))
    Path("south.csv").write_text("".join([header, *lines[45:]]))
    assert "covariates used: file, soil" in run("complete north.csv south.csv -o both")
    run("transform both lab.csv -o new")
    assert result("completed", "new")[METALS].notna().all(axis=None)


def test_r_hat_is_named_for_its_percentile_in_the_summary_and_the_report(run):
    printed = run("complete lab.csv -q --report -o out")
    found = json.loads(Path("out/summary.json").read_text())["convergence"]
    assert found["r_hat_percentile"] == 67 and found["r_hat"] < found["max_r_hat"]
    assert f"at the 67th percentile and {found['max_r_hat']:.3f} at most" in printed
    assert "at the 67th percentile" in Path("out/report.html").read_text(encoding="utf-8")


def test_a_model_that_ignores_the_covariates_says_so(run):
    run("complete lab.csv -q --rank 2 --max-iter 30 -o out")
    warnings = json.loads(Path("out/summary.json").read_text())["warnings"]
    assert any("ignores the covariates ('soil', 'Year')" in each for each in warnings)
    assert any("use --model imputer" in each for each in warnings)


def test_columns_can_be_named_as_discrete_and_outliers_kept(run):
    assert "discrete: Zn" in run("complete lab.csv -q --discrete Zn --no-outliers -o out")
    model = ivmf.load("out/model.npz")
    assert (model.discrete, model.outliers) == (["Zn"], False)

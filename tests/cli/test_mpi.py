"""The command line on several files and under mpiexec, against one process on one file."""

import contextlib
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ivmf
from ivmf.cli import main
from ivmf.cli.saved import ROWS, restore_rows
from ivmf.datasets import make_uniform
from ivmf.interval import as_matrix
from tests.mpi_ranks import findings, mpiexec, ratings

ALS = "--model cmc --rank 2 --alpha 1 --biases --ceiling 4"
BAYES = "--rank 2 --max-iter 12 --ceiling 4"
# By name: the command, and the input in parts if it is not the same.
AGREEING = {
    "isvd": ("decompose ranges.npy --rank 2 --method isvd4 --target a", None),
    "two-rows": ("decompose two.npy --rank 1", None),
    "pca": ("decompose ranges.npy --rank 2 --method pca-vertices", None),
    "csv": ("decompose ranges.csv --rank 2 --plot", None),
    "sparse": ("decompose long.csv --sparse", None),
    "gaps": (f"complete gaps.npy {BAYES}", None),
    "imputer": ("complete gaps.npy --max-iter 24 --ceiling 4", None),
    "covariate": ("complete depths.csv --max-iter 24 --ceiling 4", None),
    "gaps-csv": (f"complete gaps.csv {ALS}", None),
    "one-long": (f"complete long.csv {ALS}", None),
    "long-npy": (f"complete long.npy --long {ALS}", None),
    "folder": (f"complete long.csv {BAYES}", "long"),
    "large": (f"complete long.csv {ALS} --keep-data", "long"),
    "pattern": (f"complete messy.csv {ALS}", "messy/part-*.csv"),
    "last": (f"complete messy.csv {ALS} --duplicates last", "messy/part-0.csv messy/part-1.csv"),
}
REFUSED = {
    "decompose ranges.npy --rank two": "expected a whole number",
    "decompose long --sparse": "not shared out by row",
    "decompose absent.npy --rank 2": "No such file",
    "decompose crossed.npy --rank 2": "with row 20 counted as row 0: row 9, column 1",
    "decompose ranges.npy --rank 2 --plot": "leave out --plot or --mpi",
    "complete long.csv --report": "leave out --report or --mpi",
    "complete messy --duplicates error": "repeat an earlier one",
    "complete long.csv headless.csv": "give all files the same header",
    "complete long.csv ./long.csv": "named twice",
    "complete long.csv --model cmc --penalty trace": "runs in one process",
}


def write_inputs(folder):
    X = make_uniform(30, 5, random_state=0)
    ends = np.stack([X.lo, X.hi], axis=2)
    np.save("ranges.npy", ends)
    np.save("two.npy", ends[:2])
    ends[29, 1] = 2, 1
    np.save("crossed.npy", ends)
    X.to_frame(index=[f"r{i}" for i in range(30)], columns=list("abcde")).to_csv("ranges.csv")
    table = ratings()[0]
    rows, cols = np.nonzero(~np.isnan(table))
    np.save("gaps.npy", table)
    named = pd.DataFrame(table).add_prefix("c").add_prefix("r", axis=0)
    named.to_csv("gaps.csv")
    named.assign(depth=np.arange(90) % 7).to_csv("depths.csv")
    lines = pd.DataFrame({"user": rows, "item": cols, "rating": table[rows, cols]})
    np.save("long.npy", pd.concat([lines, lines[:9].assign(rating=1)]).to_numpy())
    lines[:5].to_csv("headless.csv", header=False, index=False)
    # The second part repeats cells of the first, and has the only id that is not an integer.
    extra = pd.DataFrame({"user": ["007"], "item": [3], "rating": [2.0]})
    messy = [lines[:900], pd.concat([lines[900:], lines[:9].assign(rating=1), extra])]
    even = [lines[start : start + 500] for start in range(0, len(lines), 500)]
    for name, parts in {"long": even, "messy": messy}.items():
        pd.concat(parts).to_csv(f"{name}.csv", index=False)
        (folder / name).mkdir()
        (folder / name / "_SUCCESS").touch()
        for number, part in enumerate(parts):
            part.to_csv(f"{name}/part-{number}.csv", index=False)


def in_parts(name, output):
    command, parts = AGREEING[name]
    verb, whole, *rest = command.split()
    return [verb, *(parts or whole).split(), *rest, "-q", "-o", f"{output}/{name}"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    pytest.importorskip("matplotlib")
    folder = tmp_path_factory.mktemp("commands")
    with contextlib.chdir(folder):
        write_inputs(folder)
        for name, (command, _) in AGREEING.items():
            assert main([*command.split(), "-q", "-o", f"serial/{name}"]) == 0
    return folder


@pytest.fixture(scope="module")
def ranks(folder):
    commands = {name: in_parts(name, "ranks") for name in AGREEING}
    commands |= {command: [*command.split(), "-q", "-o", "refused"] for command in REFUSED}
    (folder / "commands.json").write_text(json.dumps(commands))
    return findings(3, "commands", folder)


def contents(path):
    """Return the labels and the numbers of a result."""
    if path.suffix == ".csv":
        table = ivmf.read_table(path)
        return [table.index.tolist(), table.columns.tolist()], as_matrix(table).to_numpy()
    model = ivmf.load(path)
    restore_rows(model, path)
    if isinstance(model, ivmf.ISVD):
        return None, model.decomposition_.reconstruct().to_numpy()
    if isinstance(model, ivmf.IntervalPCA):
        return None, model.components_
    rows = np.arange(90) if model.row_labels_ is None else model.row_labels_
    cols = np.arange(40) if model.col_labels_ is None else model.col_labels_
    return [rows.tolist(), cols.tolist()], model.predict(rows[:, None], cols)


def assert_same_results(found, expected):
    summaries = [json.loads((each / "summary.json").read_text()) for each in (found, expected)]
    names = list(summaries[1]["files"])
    is_long = "values from" in str(summaries[0]["input"]["roles"])
    if summaries[0]["ranks"] > 1 and is_long and summaries[0]["command"] == "complete":
        names = ["model.npz"]  # No rank holds the table of a long file.
    assert [name for name in summaries[0]["files"] if not name.startswith("part-")] == names
    for path in (expected / name for name in names if not name.endswith((".png", ROWS))):
        (labels, numbers), wanted = contents(found / path.name), contents(path)
        assert labels == wanted[0]
        assert_allclose(numbers, wanted[1], rtol=0, atol=1e-5)
    for key in ("shape", "measured", "ranged", "missing", "repeats"):
        assert summaries[0]["input"][key] == summaries[1]["input"][key]
    for key in ("bounded", "h_mean"):
        assert summaries[0].get(key) == pytest.approx(summaries[1].get(key))
    assert len(summaries[0]["warnings"]) == len(summaries[1]["warnings"])


@pytest.mark.parametrize("name", AGREEING)
def test_three_ranks_write_the_serial_results_and_one_speaks(folder, ranks, name):
    status, printed, errors = ranks[0][name]
    assert status == 0, [rank[name] for rank in ranks]
    assert "wrote to" in printed and len(set(errors.splitlines())) == errors.count("\n")
    assert [rank[name] for rank in ranks[1:]] == [(0, "", "")] * 2
    assert_same_results(folder / "ranks" / name, folder / "serial" / name)


@pytest.mark.parametrize("name", [name for name, (_, parts) in AGREEING.items() if parts])
def test_one_process_reads_several_files_as_one(folder, name):
    with contextlib.chdir(folder):
        assert main(in_parts(name, "parts")) == 0
    assert_same_results(folder / "parts" / name, folder / "serial" / name)


def test_a_small_long_file_is_told_that_mpi_is_why_it_gets_no_table(ranks):
    assert "no table for long or sparse input under --mpi" in ranks[0]["one-long"][1]


def test_each_rank_writes_its_part_of_a_large_model(folder, ranks):
    files = json.loads((folder / "ranks/large/summary.json").read_text())["files"]
    assert {path.name for path in (folder / "ranks/large").glob("*.npz")} == set(files)
    found, expected = (ivmf.load(folder / each / "large/model.npz") for each in ("ranks", "serial"))
    assert len(files) == 4
    pd.testing.assert_frame_equal(found.recommend(), expected.recommend())


@pytest.mark.parametrize("command", REFUSED)
def test_a_mistake_ends_all_ranks_with_one_line(folder, ranks, command):
    statuses, _, errors = zip(*(rank[command] for rank in ranks), strict=True)
    (line,) = "".join(errors).splitlines()
    assert set(statuses) == {2} and REFUSED[command] in line
    assert not (folder / "refused").exists()


def test_mpiexec_passes_on_the_code_for_requeueing(folder):
    saving = ["--checkpoint", folder / "saved", "--time-limit", "0", "-o", folder / "late", "-q"]
    job = mpiexec(2, "-m", "ivmf", "complete", folder / "long", "--mpi", *saving)
    assert (job.returncode, job.stderr.count("\n")) == (75, 1)
    assert any((folder / "saved").rglob("checkpoint.npz"))

import gc
import hashlib
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

import ivmf
from ivmf._runtime import memory
from ivmf.cli import batch, job, main
from ivmf.cli.options import duration
from ivmf.io import parts

_random = np.random.default_rng(0)
VALUES = (np.outer(np.arange(1, 13), [1, 2, 3, 4]) * _random.uniform(0.95, 1.05, (12, 4))).round(2)
NAMES = ["=1+1", *"bcdefghijkl"]
DECOMPOSE = "decompose ranges.csv --rank 2 -o out"
COMPLETE = "complete lab.csv --rank 2 --max-iter 30 -o out"


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(VALUES, pd.Index(NAMES, name="well"), list("wxyz"))
    ranges, lab = table.map(lambda x: f"{x} to {x + 1:.2f}"), table.astype(str)
    lab.iloc[0, 0], lab.iloc[5, 1], lab.iloc[11, 3] = "<2", "", ">40"
    for name, frame in {"ranges.csv": ranges, "lab.csv": lab}.items():
        frame.insert(1, "county", ["Kent", "Essex"] * 6)
        frame.to_csv(name)
    lines = (f"{i:03} {10**12 * (j + 1)} {x}\n" for (i, j), x in np.ndenumerate(VALUES))
    Path("long.txt").write_text("".join(lines))


@pytest.fixture
def run(capsys):
    """Run the command, check its exit code, and return what it printed."""

    def run(command, code=0):
        try:
            found = main(command.split())
        except SystemExit as stop:
            found = stop.code
        printed = capsys.readouterr()
        assert found == code, printed.err
        return printed

    return run


def summary(folder="out"):
    return json.loads(Path(folder, "summary.json").read_text(), parse_constant=pytest.fail)


def contents(folder="out"):
    return {path.name: path.is_file() and path.read_bytes() for path in Path(folder).iterdir()}


def cells(path):
    return ivmf.IntervalArray.from_frame(
        ivmf.read_table(path).drop(columns="county", errors="ignore")
    )


def test_china_temp_gives_the_known_h_mean(run, data):
    path = data / "china-temp" / "ChinaTemp.csv"
    assert "H-mean: 0.625" in run(f"decompose {path} --rank 2 --method isvd4 -o out").out
    U = pd.read_csv("out/U.csv", index_col=0)
    assert (len(U), U.index[0], U["GeoReg"].iloc[0]) == (899, "AnQing_1974", "East")


def test_the_written_factors_multiply_back_to_the_printed_h_mean(run):
    printed = run(DECOMPOSE)
    U, S, V = (cells(f"out/{name}.csv") for name in "USV")
    ends = [(U.lo * end[:, 0]) @ V.lo.T for end in (S.lo, S.hi)]
    product = ivmf.IntervalArray(np.minimum(*ends), np.maximum(*ends))
    assert f"H-mean: {ivmf.metrics.h_mean(cells('ranges.csv'), product):.3f}" in printed.out
    assert "covariates: 'county'" in printed.out
    assert "step" in printed.err and not run(f"{DECOMPOSE} --quiet").err
    assert Path("out/U.csv").read_text().splitlines()[1].startswith("'=1+1,")


def test_pca_scores_enclose_those_of_the_midpoints(run):
    run(f"{DECOMPOSE} --method pca")
    centred = cells("ranges.csv").mid - cells("ranges.csv").mid.mean(axis=0)
    squares = np.linalg.svd(centred, compute_uv=False) ** 2
    np.testing.assert_allclose(summary()["explained_variance_ratio"], squares[:2] / squares.sum())
    assert cells("out/U.csv").contains(centred @ cells("out/V.csv").lo).all()


def test_completed_tables_keep_the_layout_and_honour_the_cells(run):
    printed = run(f"{COMPLETE} --log")
    assert "45 measured, 2 censored, 0 ranged, 1 missing" in printed.out and "R-hat" in printed.out
    lower, completed, upper = (cells(f"out/{n}.csv").lo for n in ("lower", "completed", "upper"))
    assert cells("lab.csv").contains(ivmf.IntervalArray(lower, upper)).all()
    assert ((lower <= completed) & (completed <= upper)).all() and (lower < upper).sum() == 3
    written, given = (ivmf.read_table(path) for path in ("out/completed.csv", "lab.csv"))
    assert list(written) == list(given) and written["county"].equals(given["county"])


def test_dates_saved_as_numbers_are_not_fitted(run):
    table = pd.read_csv("lab.csv").assign(
        date=range(45362, 45374), sales_to_date=VALUES[:, 0] * 1e5
    )
    table.to_csv("lab.csv", index=False)
    run(COMPLETE)
    assert summary()["input"]["set_aside"] == ["county", "date"]
    assert pd.read_csv("out/completed.csv", dtype=str)["date"][0] == "45362"


def test_the_summary_records_the_run_and_a_rerun_repeats_it(run):
    printed = run(f"{COMPLETE} --max-iter 2 --threads 1 -q").err.splitlines()
    first = summary()
    assert printed == [f"ivmf: warning: {warning}" for warning in first["warnings"]]
    assert first["input"]["sha256"] == hashlib.sha256(Path("lab.csv").read_bytes()).hexdigest()
    assert (first["seed"], first["threads"], first["settings"]["max_iter"]) == (0, 1, 2)
    assert first["versions"]["numpy"] == np.__version__ and first["seconds"]["total"] > 0
    assert not first["convergence"]["converged"] and "--max-iter" in first["warnings"][-1]
    for seed, same in ((0, True), (1, False)):
        run(f"{COMPLETE} --max-iter 2 --seed {seed}")
        assert (summary()["files"] == first["files"]) == same


def test_limits_come_from_a_file_by_column(run):
    Path("limits.csv").write_text("W,x,y,z\n3.5,0,0,9\n")
    run(f"{COMPLETE} --floor limits.csv")
    assert ivmf.load("out/model.npz").floor == {"w": 3.5, "z": 9}
    assert summary()["bounded"] == (VALUES <= [3.5, 0, 0, 9]).sum() + 1


def test_long_files_give_a_model_that_predicts_by_id(run):
    run("complete long.txt --long --model cmc --rank 1 -o out")
    assert contents().keys() == {"completed.csv", "estimated.csv", "model.npz", "summary.json"}
    Path("pairs.csv").write_text(f"user,item\n011,{10**12}\n=A1,{2 * 10**12}\n")
    printed = run("predict out/model.npz pairs.csv")
    answers = pd.read_csv(io.StringIO(printed.out), dtype={"row": str})
    assert answers["row"].tolist() == ["011", "'=A1"] and "1 of 2 pairs" in printed.err
    assert answers["prediction"][0] == pytest.approx(12, rel=0.1)


def test_predictions_have_intervals_at_the_level_asked_for(run):
    run(COMPLETE)
    Path("pairs.csv").write_text("f,x\n")
    line = run("predict out/model.npz pairs.csv --level 0.5").out.splitlines()[1]
    ends = ivmf.load("out/model.npz").predict_interval("f", "x", 0.5)
    assert line.endswith(f",{ends.lo},{ends.hi}")


def test_a_header_can_say_that_a_file_is_long(run):
    lines = Path("long.txt").read_text().replace("4000000000000", "4b")
    Path("named.txt").write_text("sample analyte result\n" + lines)
    assert "12 rows x 4 columns" in run("complete named.txt --max-iter 9 -o out").out
    assert "48 rows x 2 columns" in run("complete long.txt --table --max-iter 9 -o out").out


@pytest.mark.parametrize("name", ["X.npy", "X.npz", "X.mat", "X.mtx", "sparse.mtx"])
def test_array_files_serve_both_commands(name, run):
    X = np.where(np.eye(12, 4), 0, VALUES)
    np.save("X.npy", X)
    np.savez("X.npz", lo=X, hi=X)
    scipy.io.savemat("X.mat", {"X": X})
    scipy.io.mmwrite("X.mtx", X)
    scipy.io.mmwrite("sparse.mtx", scipy.sparse.coo_array(X))
    run(f"decompose {name} --rank 2 -o out")
    np.testing.assert_allclose(cells("out/S.csv").lo[:, 0], np.linalg.svd(X)[1][:2], rtol=1e-6)
    run(f"complete {name} --max-iter 9 -o out")
    assert summary()["input"]["missing"] == (4 if name == "sparse.mtx" else 0)
    assert ("completed.csv" in contents()) == (name != "sparse.mtx")


@pytest.mark.parametrize(
    ("command", "pictures"),
    [
        (f"{DECOMPOSE} --method isvd4", "alignment loadings scores scree"),
        (f"{COMPLETE} --log", "cells convergence estimates"),
    ],
)
def test_plot_writes_the_pictures_that_fit(command, pictures, run):
    run(f"{command} --plot")
    drawn = sorted(name[:-4] for name, content in contents().items() if content[1:4] == b"PNG")
    assert drawn == pictures.split()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required: command"),
        ("decompose lab.csv -o out", "Close it with --support,"),
        ("decompose absent.csv --rank 1 -o out", "absent.csv: No such file"),
        ("decompose lab.csv --rank 1 -o out", "use a completion model"),
        (f"{DECOMPOSE} --rank 5 -q", "--rank must be an integer from 1 to 4"),
        (f"{DECOMPOSE} --method pca --target a", "--target does not apply to --method pca"),
        (f"{DECOMPOSE} --variable X", "--variable does not apply to a table"),
        (f"{DECOMPOSE} -o lab.csv/out", "cannot write results to lab.csv/out"),
        (f"{COMPLETE} --model pmf --ceiling 3", "--ceiling does not apply to --model pmf"),
        (f"{COMPLETE} --model cmc --penalty trace --solver sgd", "needs --penalty frobenius"),
        (f"{COMPLETE} --stand-in 0", "--stand-in needs the limit that it stands for; pass --below"),
        (f"{COMPLETE} --floor 1O", "--floor takes a number or a file"),
        (f"{COMPLETE} --time-limit 1h", "needs --checkpoint"),
        (f"{COMPLETE} --checkpoint c --time-limit 1:30", "expected a duration"),
        ("predict lab.csv lab.csv", "not an ivmf model"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(command, message, run):
    error = run(command, 2).err
    assert error.startswith("ivmf: error: ") and error.count("\n") == 1 and message in error
    assert not Path("out").exists()


def test_messages_name_real_options_but_quote_the_users_text(run):
    Path("max_iter.csv").write_text("age,x\n20-29,1\n30-39,2\n")
    error = run("decompose max_iter.csv --rank 1 -o out", 2).err
    assert "max_iter.csv: " in error and "--index-col 0" in error and "--no-index-col" in error
    assert "x 2 columns" in run("decompose max_iter.csv --rank 1 -o out --no-index-col").out
    Path("typo.csv").write_text("x,stand_in\n5,1\n2,2\n9,1O\n")
    assert "column 'stand_in'" in run("complete typo.csv -o out", 2).err


def test_a_job_too_large_for_memory_is_refused_with_the_estimate(run, monkeypatch):
    Path("big.mtx").write_text(
        "%%MatrixMarket matrix coordinate real general\n50000 50000 1\n1 1 2\n"
    )
    monkeypatch.setattr(memory, "memory_limit", lambda *_: 1e9)
    assert "needs about 120.0 GB" in run("decompose big.mtx --rank 9000 -o out", 2).err


def test_another_models_results_go_and_the_users_files_stay(run):
    run(COMPLETE)
    Path("out/notes.txt").write_text("mine")
    Path("out/lower.csv").write_text("edited")
    run(f"{COMPLETE} --model cmc")
    assert contents().keys() == {*summary()["files"], "summary.json", "notes.txt", "lower.csv"}
    assert summary()["files"].keys() == {"completed.csv", "estimated.csv", "model.npz"}


@pytest.mark.parametrize("name", ["U.csv", "summary.json"])
def test_a_users_file_of_the_same_name_is_refused_before_the_fit(name, run):
    Path("out").mkdir()
    Path("out", name).write_text("{}")
    assert run(DECOMPOSE, 2).err.startswith(f"ivmf: error: out/{name} is not ivmf's")
    assert contents() == {name: b"{}"}


def test_an_earlier_result_that_is_now_the_input_survives(run):
    run(COMPLETE)
    before = contents()
    assert "the input" in run("decompose out/completed.csv --rank 1 -o out", 2).err
    assert contents() == before


def test_earlier_results_survive_a_full_disk(run, monkeypatch):
    def fail(*_, **options):
        raise OSError(28, "No space left on device")

    run(DECOMPOSE)
    before = contents()
    monkeypatch.setattr(ivmf.BayesianMF, "save", fail)
    assert "out/model.npz: No space left" in run(COMPLETE, 2).err
    assert contents() == before


@pytest.mark.parametrize("killed", [False, True])
def test_earlier_results_survive_a_failure_at_any_move(killed, run, monkeypatch):
    run(f"{DECOMPOSE} --method isvd0")
    before, rename = contents(), Path.rename
    for moves in range(11):  # five files move out, and six move in

        def fail_once(path, target, calls=iter(range(99)), moves=moves):  # noqa: B008
            call = next(calls)
            if call == moves or (killed and call > moves):  # Nothing is undone after a kill.
                raise OSError(5, "Input/output error")
            return rename(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", fail_once)
            run(f"{DECOMPOSE} --method pca", 2)
        if killed:
            assert ("summary.json" in contents()) == (moves == 0)
            run("decompose absent.csv --rank 1 -o out", 2)
        assert contents() == before


def test_a_requeued_job_ends_with_the_same_files(run):
    run(f"{COMPLETE} --max-iter 4 -o plain")
    command = f"{COMPLETE} --max-iter 4 --checkpoint progress --time-limit 0"
    for _ in range(3):
        assert "at the time limit" in run(command, 75).err
    assert "--seed was 0 and is now 1" in run(f"{command} --seed 1", 2).err
    run(command)
    assert summary()["files"] == summary("plain")["files"]


def test_the_time_limit_counts_from_the_start_of_the_command(run, monkeypatch):
    start = batch.run
    monkeypatch.setattr(batch, "run", lambda *a, started, **k: start(*a, started=started - 61, **k))
    run(f"{COMPLETE} --checkpoint progress --time-limit 1m", 75)


def test_durations_are_read_as_schedulers_write_them():
    texts = ["90", "90s", "1.5m", "2h", "1:30:00", "1-00:00:05"]
    assert list(map(duration, texts)) == [90, 90, 90, 7200, 5400, 86405]


@pytest.mark.parametrize(
    ("place", "number", "options", "code"),
    [
        ((parts, "read"), signal.SIGTERM, "--checkpoint progress", 75),
        ((parts, "read"), signal.SIGUSR1, "--checkpoint progress", 75),
        ((parts, "read"), signal.SIGTERM, "", 143),
        ((job.Job, "fit"), signal.SIGUSR1, "--checkpoint progress", 75),
        ((job, "write_table"), signal.SIGTERM, "--checkpoint progress", 0),
        ((job, "write_table"), signal.SIGINT, "--checkpoint progress", 130),
    ],
)
def test_signals_give_the_documented_codes(place, number, options, code, run, monkeypatch):
    step = getattr(*place)
    monkeypatch.setattr(*place, lambda *a, **k: signal.raise_signal(number) or step(*a, **k))
    error = run(f"{COMPLETE} --model cmc --ignore county --max-iter 1000 -q {options}", code).err
    assert error.count("\n") == (code == 75)
    assert Path("out").exists() == (code == 0)


def test_a_closed_pipe_is_quiet(run):
    run("complete long.txt --long --max-iter 9 -o out")
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "ivmf", "predict", "out/model.npz", "long.txt"]
    finished = subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE)
    os.close(write_end)
    assert (finished.returncode, finished.stderr) == (141, b"")


def test_help_loads_no_heavy_package():
    command = [sys.executable, "-X", "importtime", "-m", "ivmf", "complete", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split()[-1] for line in finished.stderr.splitlines()}
    assert "--ceiling" in finished.stdout and "ivmf.cli.options" in loaded
    assert not loaded & {"sklearn", "pandas", "matplotlib", "numpy"}


@pytest.mark.parametrize(
    ("command", "others"),
    [
        (DECOMPOSE, {"ivmf.cli.complete", "ivmf.completion.estimators"}),
        (COMPLETE, {"ivmf.cli.decompose", "ivmf.decomposition", "ivmf.analysis"}),
        ("decompose lab.csv --rank 2 --method pca --max-iter 10 -o out", {"sklearn.covariance"}),
        ("predict fitted long.txt", {"ivmf.cli.job", "ivmf.decomposition.nmf"}),
    ],
)
def test_a_small_job_loads_only_what_it_needs(command, others, run):
    run("complete long.txt --long --model cmc --rank 1 --alpha 0.1 -o fitted")
    script = (
        "import gc, sys, ivmf.cli; assert ivmf.cli.program() == 0 and gc.isenabled(); "
        "print(*(name for name, module in sys.modules.items() if type(module) is type(sys)))"
    )  # A module has another type until it is first used.
    printed = subprocess.check_output([sys.executable, "-c", script, *command.split()], text=True)
    loaded = set(printed.split())
    needless = {"matplotlib", "jinja2", "openpyxl", "pyarrow.parquet", "asyncio"}
    needless |= {"scipy.io", "scipy.stats", "numpy.f2py"}
    assert "ivmf.io.options" in loaded and not loaded & (needless | others)


def test_a_deferred_module_runs_when_it_is_used():
    Path("late.py").write_text("print('run'); answer = 42")
    script = """if True:
        from ivmf.cli import startup
        startup._DEFERRED.add("late")
        with startup.quick_imports():
            import late
        print("imported")
        from late import answer
        print(answer)
    """
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["imported", "run", "42"]


def test_main_leaves_its_callers_imports_and_collector_alone(run):
    finders = [*sys.meta_path]
    run(DECOMPOSE)
    assert (sys.meta_path, gc.isenabled(), gc.get_freeze_count()) == (finders, True, 0)


def test_info_says_when_the_build_is_serial(run, monkeypatch):
    monkeypatch.setattr("ivmf._core.openmp", False)
    printed = run("info").out
    assert "serial build" in printed and f"kernel path: {ivmf._core.kernel_path()}" in printed


@pytest.mark.parametrize("options", ["", "--standardize --method isvd4 --plot", "--method pca"])
def test_a_table_with_gaps_is_decomposed_and_completed(run, options):
    rows = [f'r{k},"[{k}, {2 * k}]","[{3 * k}, {6 * k}]",{k},{2 * k}' for k in range(1, 9)]
    Path("gaps.csv").write_text("\n".join(["id,a,b,c_min,c_max", *rows, 'r9,"[9, 18]",,9,18']))
    assert "missing cells: 1, given" in run(f"decompose gaps.csv --rank 1 -o out {options}").out
    row = cells("out/completed.csv")[8].to_numpy()
    np.testing.assert_allclose(row, [[9, 18], [27, 54], [9, 18]], 1e-4)
    assert summary().get("h_mean", 1) > 0.3


def test_pca_prints_no_h_mean_since_it_ignores_width(run):
    assert "H-mean" not in run(f"{DECOMPOSE} --method pca --standardize").out

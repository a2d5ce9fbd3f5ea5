import json
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import ivmf
from ivmf._runtime.checkpoint import Checkpoint
from tests.convergence import cut_short

pytestmark = [
    cut_short,
    pytest.mark.filterwarnings("ignore:the joint fit", "ignore:IntervalNMF was still improving"),
]

_random = np.random.default_rng(0)
POINTS = _random.uniform(1, 2, (30, 2)) @ _random.uniform(1, 2, (2, 8)) + _random.random((30, 8))
RANGES = ivmf.IntervalArray(POINTS, POINTS + _random.random(POINTS.shape))
GAPS = pd.DataFrame(np.where(_random.random(POINTS.shape) < 0.2, np.nan, POINTS))
SHORT = {"max_iter": 12, "random_state": 0}
FITS = {
    "als": (ivmf.CMC(2, ceiling=6, **SHORT), GAPS),
    "sgd": (ivmf.CMC(2, ceiling=6, solver="sgd", **SHORT), GAPS),
    "aligned pmf": (ivmf.PMF(2, align=True, **SHORT), RANGES),
    "trace": (ivmf.CMC(penalty="trace", ceiling=6, **SHORT), GAPS),
    "double trace": (ivmf.CMC(penalty="double_trace", ceiling=6, alpha=1, **SHORT), GAPS),
    "exact": (ivmf.CMC(penalty="exact", **SHORT), GAPS),
    "imputer": (ivmf.BayesianImputer(ceiling=6, n_chains=2, max_iter=24, random_state=0), GAPS),
    "gibbs": (ivmf.BayesianMF(2, ceiling=6, max_iter=30, random_state=0), GAPS),
    "nmf": (ivmf.IntervalNMF(2, **SHORT), RANGES),
    "joint": (ivmf.ISVD(3, max_iter=12), RANGES),
}
GIBBS = FITS["gibbs"][0]


def saved_bytes(model, folder):
    model.save(folder / "model.npz")
    return (folder / "model.npz").read_bytes()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def stop_after_a_step(model, X, folder):
    with pytest.raises(ivmf.Interrupted), ivmf.checkpointing(folder, time_limit=0):
        clone(model).fit(X)


def fit_a_step_at_a_time(model, X, folder):
    for runs in range(1, 500):
        try:
            with ivmf.checkpointing(folder, time_limit=0):
                return clone(model).fit(X), runs
        except ivmf.Interrupted:
            pass
    raise AssertionError("the fit makes no progress")


@contextmanager
def files_up_to(size):
    """Make longer writes fail, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", FITS)
def test_stopping_after_every_step_changes_no_bit(name, tmp_path):
    model, X = FITS[name]
    expected = saved_bytes(clone(model).fit(X), tmp_path)
    resumed, runs = fit_a_step_at_a_time(model, X, tmp_path / "progress")
    assert runs > 3
    assert saved_bytes(resumed, tmp_path) == expected
    again, runs = fit_a_step_at_a_time(model, X, tmp_path / "progress")
    assert runs == 1
    assert saved_bytes(again, tmp_path) == expected


def test_the_last_step_is_not_interrupted(tmp_path):
    assert fit_a_step_at_a_time(clone(GIBBS).set_params(max_iter=9), GAPS, tmp_path)[1] == 9


def test_a_finished_fit_takes_no_step_when_run_again(tmp_path, capsys):
    for expected in (True, False):
        with ivmf.checkpointing(tmp_path):
            clone(GIBBS).set_params(verbose=True).fit(GAPS)
        assert ("step" in capsys.readouterr().err) == expected


def test_an_unseeded_fit_keeps_its_first_seed(tmp_path):
    model = clone(GIBBS).set_params(random_state=None, max_iter=9)
    first, second = (fit_a_step_at_a_time(model, GAPS, tmp_path)[0] for _ in range(2))
    assert first.sample(1)[0].equals(second.sample(1)[0])


def test_each_step_of_a_pipeline_resumes(tmp_path):
    pipeline = make_pipeline(FITS["als"][0], FITS["nmf"][0])
    resumed, _ = fit_a_step_at_a_time(pipeline, GAPS, tmp_path)
    np.testing.assert_array_equal(resumed[1].components_, clone(pipeline).fit(GAPS)[1].components_)


def test_a_later_loop_does_not_resume_an_estimators_state(tmp_path):
    other = RANGES * RANGES
    with ivmf.checkpointing(tmp_path, every=0):
        ivmf.ISVD(2).fit(RANGES)
        before, inside = contents(tmp_path), ivmf.isvd(other, 2)
    np.testing.assert_array_equal(inside.V, ivmf.isvd(other, 2).V)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("settings", "X", "reason"),
    [
        ({"n_components": 3}, GAPS, "n_components was 2 and is now 3"),
        ({"random_state": 1}, GAPS, "random_state was 0"),
        ({"ceiling": pd.Series({0: 6})}, GAPS, "ceiling was 6"),
        ({}, GAPS + 1e-9, "the data differ"),
        ({}, GAPS.set_axis(range(1, 31)), "the data differ"),
        ({}, GAPS.set_axis(list("abcdefgh"), axis=1), "the data differ"),
    ],
)
def test_another_fits_checkpoint_is_refused_and_left_alone(settings, X, reason, tmp_path):
    stop_after_a_step(GIBBS, GAPS, tmp_path)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=reason), ivmf.checkpointing(tmp_path, every=0):
        clone(GIBBS).set_params(**settings).fit(X)
    assert contents(tmp_path) == before


def test_a_damaged_checkpoint_says_how_to_start_afresh(tmp_path):
    stop_after_a_step(GIBBS, GAPS, tmp_path)
    next(tmp_path.rglob("checkpoint.npz")).write_bytes(b"PK")
    with pytest.raises(ValueError, match="remove that folder"), ivmf.checkpointing(tmp_path):
        clone(GIBBS).fit(GAPS)


def on_each_step(monkeypatch, action):
    after_step = Checkpoint.after_step
    monkeypatch.setattr(Checkpoint, "after_step", lambda *a, **k: (action(), after_step(*a, **k)))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_saves_and_stops(number, tmp_path, monkeypatch):
    handler = signal.getsignal(number)
    on_each_step(monkeypatch, lambda: signal.raise_signal(number))
    with pytest.raises(ivmf.Interrupted, match="by a signal"), ivmf.checkpointing(tmp_path):
        clone(GIBBS).fit(GAPS)
    assert [path.name for path in contents(tmp_path)] == ["checkpoint.npz"]
    assert signal.getsignal(number) is handler


def test_two_running_fits_cannot_share_a_folder(tmp_path, monkeypatch):
    def start_another():
        with ivmf.checkpointing(tmp_path):
            clone(GIBBS).fit(GAPS)

    on_each_step(monkeypatch, start_another)
    with pytest.raises(ValueError, match="another running job"):
        start_another()


def test_a_full_disk_loses_neither_the_checkpoint_nor_the_fit(tmp_path):
    folder, expected = tmp_path / "progress", clone(GIBBS).fit(GAPS).complete()
    stop_after_a_step(GIBBS, GAPS, folder)
    before = contents(folder)
    with files_up_to(3000):
        with pytest.raises(OSError, match="too large"), ivmf.checkpointing(folder, time_limit=0):
            clone(GIBBS).fit(GAPS)
        with pytest.warns(RuntimeWarning, match="fit goes on"), ivmf.checkpointing(folder, every=0):
            model = clone(GIBBS).fit(GAPS)
    assert contents(folder) == before
    assert model.complete().equals(expected)


# Each run is a fork, which spares it the imports. Every other one dies inside a write.
KILLER = """
import contextlib, io, json, os, pathlib, random, signal, sys, time
import ivmf.cli.batch
from ivmf.cli import main

def results(folder):
    return json.loads(pathlib.Path(folder, "summary.json").read_text())["files"]

def die_in_write(count, sync=os.fsync):
    calls = iter(range(count))
    os.fsync = lambda fd: os.kill(os.getpid(), 9) if next(calls, None) is None else sync(fd)

random.seed(0)
outcome = {}
for name, model in json.loads(sys.argv[1]).items():
    command = ["complete", "X.npy", "-q", "--rank", "2", "--ceiling", "6", *model.split()]
    with contextlib.redirect_stdout(io.StringIO()):
        assert main([*command, "-o", "plain"]) == 0
        kills, torn, status = -1, 0, -signal.SIGKILL
        while status == -signal.SIGKILL:
            kills += 1
            if not (child := os.fork()):
                if kills % 2:
                    die_in_write(random.randrange(2, 14))
                options = ["--checkpoint", name, "--checkpoint-every", "0", "-o", name]
                os._exit(main([*command, *options, "--threads", random.choice("12")]))
            if kills % 2 == 0:
                time.sleep(random.uniform(0, 0.03 + 0.004 * kills))
                os.kill(child, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            torn += any(pathlib.Path(name).rglob("*.partial"))
    same = status == 0 and results(name) == results("plain")
    left = [path.name for path in pathlib.Path(name).rglob("*partial")]
    outcome[name] = {"same": same, "kills": kills, "torn": torn, "left": left}
print(json.dumps(outcome))
"""


def test_a_command_killed_at_random_moments_ends_with_the_same_bytes(tmp_path):
    np.save(tmp_path / "X.npy", GAPS.to_numpy())
    models = {
        "sgd": "--model cmc --solver sgd --max-iter 10",
        "als": "--model cmc --max-iter 10",
        "gibbs": "--max-iter 30",
    }
    command = [sys.executable, "-c", KILLER, json.dumps(models)]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    for name, outcome in json.loads(run.stdout).items():
        assert outcome["same"] and not outcome["left"], (name, outcome)
        assert outcome["kills"] > 3 and outcome["torn"], (name, outcome)

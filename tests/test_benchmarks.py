"""The benchmark's bookkeeping. Nothing here depends on how long anything takes."""

import json
import pkgutil

import pytest

import ivmf
from benchmarks import ablation
from benchmarks.__main__ import JOBS
from benchmarks.speed import harness, report


def contest(**changes):
    fields = {
        "name": "sum",
        "ours": lambda _: sum(range(10**5)),
        "peers": {"closed form": lambda _: 10**5 * (10**5 - 1) // 2},
        "check": lambda ours, peer: (ours == peer, "equal"),
    }
    return harness.Contest(**fields | changes)


def test_a_peer_that_is_not_installed_is_shown_as_missing():
    result = harness.hold(contest(needs={"closed form": "no_such_module"}), 1, 1)
    assert result["ratio"] is None
    assert "closed form missing" in report.row(result)


def test_a_peer_with_another_answer_is_flagged():
    result = harness.hold(contest(peers={"wrong": lambda _: sum(range(10**4))}), 1, 1)
    assert "DISAGREE" in report.row(result)


def test_untimed_seconds_are_taken_from_our_side_alone():
    seconds = harness.hold(contest(untimed=lambda: 1e6), 1, 1)["seconds"]
    assert seconds["ivmf"][0] < 0 <= seconds["closed form"][0]


def test_a_run_is_written_and_can_be_compared(tmp_path):
    result = harness.hold(contest(peers={"same": contest().ours}), 1, 1) | {"ratio": 2.0}
    report.write({"machine": harness.machine(), "quick": False, "results": [result]}, tmp_path)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".md", ".png"]
    before = json.loads((tmp_path / "results.json").read_text())
    after = before | {"results": [result | {"ratio": 1.5}]}
    assert "| sum | 1 | 2 | 1.5 | -25% |" in report.comparison(before, after)


@pytest.mark.parametrize("job", JOBS)
def test_every_contest_is_built_and_the_first_of_a_job_runs(job):
    for at, built in enumerate(JOBS[job](True)):
        assert built.needs.keys() <= built.peers.keys()
        if at == 0:
            built.ours(1)


@pytest.mark.parametrize("job", ["intervals", "threads"])
def test_our_answers_are_those_of_the_peers(job):
    for built in JOBS[job](True):
        for peer in built.peers.values():
            agrees, how = built.check(built.ours(2), peer(2))
            assert agrees, f"{built.name}: {how}"


@pytest.mark.parametrize("heuristic", ablation.HEURISTICS)
def test_every_heuristic_has_suites_and_a_switch_that_exists(heuristic):
    suites, names = ablation.HEURISTICS[heuristic]
    assert set(suites) <= ablation.SUITES.keys()
    with ablation.replacing(names):
        assert all(pkgutil.resolve_name(f"ivmf.completion.{name}") is names[name] for name in names)


def test_the_ablation_sees_that_logs_matter(data):
    trial = dict(ablation.tables(data, ivmf.CMC, ("cens60",)))["kola_moss cens60"]
    usual = trial(0).error
    with ablation.replacing(ablation.HEURISTICS["logs"][1]):
        assert trial(0).error > 1.2 * usual

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ivmf
from benchmarks.calibration import intensities, names, table_of
from ivmf.cli import main

ROWS = np.arange(72)
WELL, YEAR = ROWS % 12, 2015 + ROWS // 12


@pytest.fixture(autouse=True)
def _wells(tmp_path, monkeypatch):
    """In wells.csv the first analyte falls by a third each year, and the second differs by zone."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    logs = random.normal(random.normal(0, 0.4, (12, 3))[WELL], 0.4)
    logs += np.column_stack([-0.4 * (YEAR - 2018), 2.0 * (WELL % 3 == 1), 0 * ROWS])
    dates = [f"{year}-03-{1 + well:02}" for year, well in zip(YEAR, WELL, strict=True)]
    table = table_of(logs, -0.4, well_id=names(WELL), zone=names(WELL % 3), date=dates)
    table = table.rename(columns={"y0": "Pb (ug/l)", "y1": "=Zn (ug/l)", "y2": "<b>Cu"})
    ivmf.write_table(table, "wells.csv", index=False)


def run(*words):
    assert main([*words, "-q", "-o", "out"]) == 0
    return json.loads(Path("out/summary.json").read_text())


def text_of(path="out/report.html"):
    page = Path(path).read_text("utf-8")
    return " ".join(re.sub("<[^>]*>", "", page[page.index("<body") :]).split())


def test_the_command_writes_what_the_library_returns(capsys):
    summary = run("regress", "wells.csv", "--formula", "zone + date", "--level", "0.8", "--log")
    expected = ivmf.analysis.regress(
        ivmf.read_table("wells.csv"), "zone + date", level=0.8, log=True
    )
    found = pd.read_csv("out/effects.csv")
    assert found.columns.tolist() == ["term", "column", "unit", *expected.columns]
    assert found["column"][:3].tolist() == ["Pb (ug/l)", "'=Zn (ug/l)", "<b>Cu"]
    assert_allclose(found.iloc[:, 4:], expected.iloc[:, 1:])
    assert (summary["subject"], list(summary["files"])) == ("well_id", ["effects.csv"])
    printed = capsys.readouterr().out
    assert "subject: well_id (12 of them)" in printed
    count = np.sum(expected.loc["date", "q_value"] < 0.05)
    assert f"date: {count} of 3 tested: Pb (ug/l)" in printed


@pytest.mark.parametrize("command", [["regress", "--formula", "zone + date"], ["complete"]])
def test_the_report_has_adjusted_findings_every_group_and_the_trend(command):
    run(*command, "wells.csv", "--report", "--log")
    text = text_of()
    assert "By zone, adjusted for date. The 3 groups differ in =Zn (ug/l) (highest in c01)." in text
    assert re.search(
        r"Trend with date, adjusted for zone. Falling: Pb \(ug/l\) \(−3\d% per year", text
    )
    assert "The 72 rows were taken as repeated samples of 12 subjects, by well_id." in text
    assert not re.search(r"\['|\bnan\b|\bNone\b", text)
    page = Path("out/report.html").read_text("utf-8")
    assert "<b>Cu" not in page.replace("<b>&lt;b&gt;Cu", "")
    assert 'alt="Pb (ug/l) against date"' in page


@pytest.mark.parametrize("command", [["regress", "--formula", "date"], ["complete"]])
def test_the_subject_can_be_named_or_switched_off(command):
    run(*command, "wells.csv", "--report", "--no-subject")
    assert "Each of the 72 rows was taken as an independent sample" in text_of()
    run(*command, "wells.csv", "--report", "--subject", "WELL_ID")
    assert "12 subjects, by well_id" in text_of()


@pytest.mark.parametrize(
    "command", [["regress", "--formula", "group", "--normalize"], ["complete", "--max-iter", "8"]]
)
def test_a_very_wide_table_gets_findings_and_a_volcano_plot(command):
    table = intensities(10, True, np.random.default_rng(0), 1200)[0].set_index("group")
    np.exp(table).add_prefix("protein ").to_csv("wide.csv")
    run(*command, "wide.csv", "--table", "--no-index-col", "--report")
    assert re.search(r"Higher in c01: protein \d+0 \(×", text_of())
    assert "censored by a probit detection curve" in text_of()
    assert 'alt="A volcano plot"' in Path("out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--formula", "Zone"], "did you mean 'zone'"),
        (["--formula", "zone", "--subject", "patient"], "'well_id'"),
        (["--formula", "well_id", "--subject", "well_id"], "pass --no-subject"),
        (["--formula", "zone", "--normalize"], "leave out --normalize"),
    ],
)
def test_a_mistake_is_named_in_the_commands_words_and_writes_nothing(words, message, capsys):
    assert main(["regress", "wells.csv", *words, "-o", "out"]) == 2
    assert message in capsys.readouterr().err
    assert not Path("out").exists()

import base64
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from playwright.sync_api import sync_playwright

import ivmf
from ivmf.cli import main
from ivmf.report import wording

EXAMPLES = Path(__file__).parents[2] / "examples"
LAB, WINE = str(EXAMPLES / "lab.csv"), str(EXAMPLES / "wine.csv")
MARKUP = "<img src=x onerror=alert(1)>"
AWKWARD = ["</table><b>Zn", "$\\frac{$ & {{ 7*7 }}", "鉛\x07 µg/L"]
MISPLACED_HEADERS = """[...document.querySelectorAll("table")].flatMap(table =>
    [...table.rows[0].cells].filter((head, k) => head.colSpan > 1 ||
        getComputedStyle(head).textAlign !=
        getComputedStyle(table.rows[1].cells[k] ?? head).textAlign
    ).map(head => head.textContent))"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words):
    assert main([*words, "-q", "-o", "out"]) == 0


def sections(path="out/report.html"):
    return re.findall(r'<section[^>]* id="(\w+)"', Path(path).read_text("utf-8"))


@pytest.fixture
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.mark.filterwarnings("ignore:the rest of the table makes", "ignore:covariates are not")
def test_a_browser_shows_the_report_with_labels_as_text_and_loads_nothing(browser):
    table = ivmf.datasets.make_laboratory(60, random_state=0)[0][["site", "Zn", "Cd", "Pb", "Cu"]]
    table = table.set_axis(["site", *AWKWARD, "Cu"], axis=1).replace({"upstream": MARKUP})
    table.iloc[6, 1] *= 100
    table.iloc[9, 0] = None
    table = table.rename(index={"S007": "<script>alert(2)</script>"})
    model = ivmf.BayesianImputer(random_state=0).fit(table)
    ivmf.write_report(model, "report.html", title=f"</title>{MARKUP}", warnings=[MARKUP])

    page, events = browser.new_page(), []
    for event in ("request", "console", "dialog", "pageerror"):
        page.on(event, events.append)
    page.goto(address := Path("report.html").resolve().as_uri())
    assert [getattr(event, "url", event) for event in events] == [address]
    assert page.title() == page.inner_text("h1") == f"</title>{MARKUP}"
    assert page.locator("#columns tbody th").all_text_contents() == [*AWKWARD, "Cu"]
    assert MARKUP in page.inner_text("#groups thead")
    assert page.evaluate(MISPLACED_HEADERS) == []
    assert page.locator("#suspects tbody th").first.inner_text() == "<script>alert(2)</script>"
    assert page.locator("script, [onerror]").count() == 0
    images = page.evaluate("[...document.images].map(i => [i.naturalWidth, i.src])")
    assert len(images) == 12
    assert all(width > 200 for width, _ in images)
    biplot = ElementTree.fromstring(base64.b64decode(images[-1][1].partition(",")[2]))
    assert {MARKUP, "downstream", AWKWARD[0]} <= set(biplot.itertext())
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 400


def test_a_run_that_is_stopped_during_the_report_keeps_its_tables(monkeypatch, capsys):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    words = ["complete", LAB, "--max-iter", "10", "--report", "-o", "out"]
    with monkeypatch.context() as patch:
        patch.setattr(ivmf.analysis, "validate", interrupt)
        with pytest.raises(KeyboardInterrupt):
            main(words)
    assert "report: the self-check" in capsys.readouterr().err
    listed = json.loads(Path("out/summary.json").read_text())["files"]
    assert "completed.csv" in listed
    assert {path.name for path in Path("out").iterdir()} == {*listed, "summary.json"}
    assert main(words) == 0
    assert json.loads(Path("out/summary.json").read_text())["files"].keys() == {
        *listed,
        "report.html",
    }


def test_the_command_writes_a_report_and_draws_that_agree_with_the_library():
    run("complete", LAB, "--report", "--draws", "3", "--keep-data", "--level", "0.8")
    expected = "columns groups check correlations components suspects read methods"
    assert sections() == expected.split()
    model, page = ivmf.load("out/model.npz"), Path("out/report.html").read_text("utf-8")
    ratio = ivmf.analysis.compare(model, "site", level=0.8).loc["Cd"]
    assert f"{ratio['ratio_lower']:.2f} to {ratio['ratio_upper']:.2f}" in page
    assert "line 1 (title)" in page
    draws = pd.read_csv("out/draws.csv")
    pd.testing.assert_frame_equal(draws, ivmf.analysis.stack_draws(model, 3), check_dtype=False)


def test_draws_keep_formulas_as_text():
    Path("t.csv").write_text("id,=a,b\n" + "".join(f"@{k},{k},{2 * k}\n" for k in range(1, 9)))
    run("complete", "t.csv", "--draws", "1")
    assert Path("out/draws.csv").read_text().startswith(".imp,.id,.label,'=a,b\n0,1,'@1,1,2\n")


def test_pca_of_a_table_with_limits_is_pooled():
    run("decompose", LAB, "--method", "pca", "--rank", "2", "--plot")
    truth = ivmf.datasets.make_laboratory(random_state=0)[1].drop(columns="site")
    variances, axes = np.linalg.eigh(np.log(truth).assign(pH=truth["pH"]).corr())
    first = {
        name: pd.read_csv(f"out/{name}.csv", index_col=0)["component_1"]
        for name in ("loadings", "loadings_lower", "V", "U", "U_upper")
    }
    assert_allclose(first["loadings"].abs(), np.abs(axes[:, -1]) * variances[-1] ** 0.5, atol=0.08)
    assert np.linalg.norm(first["V"]) == pytest.approx(1)
    assert (first["loadings_lower"] < first["loadings"]).all()
    assert (first["U"] <= first["U_upper"]).all()
    summary = json.loads(Path("out/summary.json").read_text())
    assert (summary["columns"]["Cd"]["scale"], "biplot.png" in summary["files"]) == ("log", True)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["decompose", WINE, "--rank", "2"], "rows components"),
        (["decompose", WINE, "--rank", "1"], "components"),
        (["decompose", WINE, "--rank", "2", "--method", "pca"], "rows components"),
        (["complete", LAB, "--model", "cmc"], "warnings groups cells fit"),
    ],
)
def test_each_kind_of_fit_has_a_report(words, expected):
    run(*words, "--report")
    assert sections() == [*expected.split(), "read", "methods"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "cells", [[[1.0]], [[1], [2], [0], [4], [7]], [[0, 5], [0, 5], [0, 5], [0, np.nan]]], ids=len
)
def test_a_table_that_shows_next_to_nothing_still_has_a_report(cells):
    model = ivmf.BayesianImputer(floor=0.5, max_iter=20, random_state=0).fit(cells)
    ivmf.write_report(model, "report.html")
    assert sections("report.html") == ["columns", "check", "suspects", "read", "methods"]
    assert not re.search(r">[^<]*\bnan\b", Path("report.html").read_text("utf-8"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--report", "--by", "place"], "'site'"),
        (["--report", "--by", "pH"], "add it to --covariates"),
        (["--model", "cmc", "--draws", "5"], "--draws does not apply"),
    ],
)
def test_a_wrong_option_is_refused_before_the_fit(words, message, capsys):
    assert main(["complete", LAB, *words, "-o", "out"]) == 2
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def test_numbers_are_rounded_as_a_reader_expects():
    values = [0, 0.09996, 2, -12345.6, 1.234e-7, np.inf, np.nan]
    expected = ["0", "0.100", "2.00", "−12,300", "1.23e−07", "∞", "–"]
    assert list(map(wording.number, values)) == expected
    assert list(map(wording.percent, [0, 0.001, 0.999, 1])) == ["0%", "<1%", ">99%", "100%"]

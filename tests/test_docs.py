"""The examples of the README and the manual run, and give what they show."""

import re
import runpy
import sys
from pathlib import Path

import pytest

import ivmf
from tests.manual import PAGES, ROOT, run

NUMBER = re.compile(r"(?<![\w.])-?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?")


def words(text):
    return re.findall(r"[^\W\d]+", NUMBER.sub("", text))


def numbers(text):
    """Those of a text, apart from its timings."""
    found = NUMBER.findall(re.sub(r"[\d.]+ s(?:econds)?\b", "", text))
    return [float(number.replace(",", "")) for number in found]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_give_what_it_shows(page, tmp_path):
    for block, printed in run(page, tmp_path):
        assert words(printed) == words(block["output"])
        # Another processor rounds differently, and a sampler then takes another path.
        assert numbers(printed) == pytest.approx(numbers(block["output"]), rel=0.2, abs=0.1)


def test_every_public_name_has_a_place_in_the_api_pages():
    pages = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/api/*.rst"))
    assert set(re.findall(r":: ivmf\.(\w+)", pages)) == {*ivmf.__all__, "mpi", "plot"}


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_file_is_what_its_script_makes(script, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [script.name, str(tmp_path)])
    runpy.run_path(script)
    made = {path.name: path.read_text("utf-8") for path in tmp_path.iterdir()}
    assert made
    assert made == {name: Path(ROOT, "examples", name).read_text("utf-8") for name in made}

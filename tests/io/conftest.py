import shlex

import pytest

from ivmf.cli import main


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def twice(capsys):
    """Run a command that is refused, then the one that it prints, and return the refusal."""

    def twice(*words):
        assert main(list(map(str, words))) == 2
        refusal = capsys.readouterr().err
        program, *pasted = shlex.split(refusal.splitlines()[-1])
        assert (program, main(pasted)) == ("ivmf", 0), capsys.readouterr().err
        return refusal

    return twice

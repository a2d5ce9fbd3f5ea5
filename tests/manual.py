"""Runs the examples of the manual. ``python -m tests.manual [PAGE ...]`` renews what they show.

The blocks of a page run in order, in a folder that has a copy of examples/. A text block that
directly follows one is its output, and a picture that one saves is shown from docs/images/.
"""

import io
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

from matplotlib import pyplot

from ivmf.cli import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(
    r"^```(?P<language>python|sh)\n(?P<code>.*?)^```$(?:\n\n```text\n(?P<output>.*?)^```$)?",
    re.DOTALL | re.MULTILINE,
)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]
# These install, measure or need a cluster. CI's stages and the MPI tests cover them.
NOT_RUN = {"python3", "pip", "pytest", "sphinx-build", "python", "mpiexec", "sbatch"}


def run_commands(script):
    for command in re.split(r"\n|&&", script.replace("\\\n", "").strip()):
        program, *arguments = shlex.split(command, comments=True)
        if Path(program).name == "ivmf":  # In this process, which saves the imports.
            assert main(arguments) == 0, command
        elif Path(program).name not in NOT_RUN:
            print(subprocess.check_output(command, shell=True, encoding="utf-8"), end="")


def run(page, folder):
    """Return each block of the page that shows its output, with what it printed."""
    pyplot.switch_backend("agg")
    shutil.copytree(ROOT / "examples", folder / "examples")
    text, names, outputs = page.read_text("utf-8"), {"__name__": "__main__"}, []
    for block in BLOCK.finditer(text):
        with chdir(folder), redirect_stdout(io.StringIO()) as printed:
            if block["language"] == "sh":
                run_commands(block["code"])
            else:
                # With these blank lines, a traceback points at the right line of the page.
                code = "\n" * text.count("\n", 0, block.start("code")) + block["code"]
                exec(compile(code, page, "exec"), names)
        if block["output"] is not None:
            outputs.append((block, printed.getvalue()))
    pyplot.close("all")
    return outputs


def renew(page):
    """Put what the examples give today in the page and in docs/images/."""
    text = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder:
        for block, printed in reversed(run(page, Path(folder))):
            start, end = block.span("output")
            text = text[:start] + re.sub(r" +\n", "\n", printed) + text[end:]
        for picture in Path(folder).glob("*.png"):
            if f"images/{picture.name}" in text:
                shutil.copy(picture, ROOT / "docs/images")
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    for each in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        renew(each)

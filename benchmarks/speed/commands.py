"""Whole commands, apart from their fits, against a process that does the least with pandas.

Both sides run from cached byte code, as installed packages do. Their memory is not measured.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.speed.analysis import laboratory
from benchmarks.speed.harness import Contest, Entrant
from benchmarks.speed.reading import write_tables
from ivmf import write_table

IMPORT = "import numpy, pandas"
COPY = f"{IMPORT}, sys; pandas.read_csv(sys.argv[1]).to_csv(sys.stdout)"


def _python(folder: Path, threads: int, *words: str | Path) -> bytes:
    """Run Python, and return what it prints."""
    variables = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(folder / "cache"),
        "OMP_NUM_THREADS": str(threads),
        "OPENBLAS_NUM_THREADS": str(threads),
    }
    command = [sys.executable, *words]
    return subprocess.run(command, env=variables, capture_output=True, check=True).stdout


def _contests(folder: Path, shape: tuple[int, int], *, copying: bool) -> Iterator[Contest]:
    censored, plain = write_tables(folder, shape, 4)
    n, m = shape
    pairs, model = folder / "pairs.csv", folder / "complete"
    cells = np.random.default_rng(0).integers(shape, size=(5 * n, 2))
    np.savetxt(pairs, cells, "s%d,v%d", header="row,col", comments="")

    def contest(words: list[str | Path], source: Path, lines: int, table: str = "") -> Contest:
        """The command prints a header and `lines` lines or, in a folder, writes them to `table`."""
        output = folder / words[0]

        def ours(threads: int) -> bytes:
            printed = _python(folder, threads, "-m", "ivmf", *words, *["-o", output] * bool(table))
            return (output / table).read_bytes() if table else printed

        def fit_seconds() -> float:
            return json.loads((output / "summary.json").read_bytes())["seconds"]["fit"]

        peer, script = ("read_csv and to_csv", COPY) if copying else (IMPORT, IMPORT)
        return Contest(
            f"ivmf {words[0]}, {n:,} x {m}",
            ours,
            {peer: lambda threads: _python(folder, threads, "-c", script, source)},
            lambda found, _: (found.count(b"\n") == 1 + lines, f"{lines:,} lines"),
            untimed=fit_seconds if words[0] in ("complete", "decompose") else None,
        )

    yield contest(["complete", censored, "--max-iter", "10"], plain, n, "completed.csv")
    yield contest(["decompose", plain, "--rank", "3"], plain, n, "U.csv")
    yield contest(["predict", model, pairs], pairs, 5 * n)


def commands(quick: bool) -> Iterator[Contest]:
    """A small table against the imports alone, and a larger one against a copy of its file."""
    with tempfile.TemporaryDirectory() as folder:
        yield from _contests(Path(folder), (100, 10), copying=False)
        yield from _contests(Path(folder), (1_000 if quick else 10_000, 30), copying=True)


def _report(folder: Path, n: int, m: int) -> Contest:
    write_table(laboratory(n, m), source := folder / f"{n}x{m}.csv", index=False)

    def complete(output: Path, *options: str) -> Entrant:
        def run(threads: int) -> Path:
            _python(folder, threads, "-m", "ivmf", "complete", source, "-o", output, *options)
            return output

        return run

    def same_tables(*outputs: Path) -> tuple[bool, str]:
        first, second = ((each / "completed.csv").read_bytes() for each in outputs)
        return first == second and (outputs[0] / "report.html").exists(), "the same estimates"

    return Contest(
        f"ivmf complete --report, {n:,} x {m}",
        complete(folder / "reported", "--report"),
        {"the command without it": complete(folder / "plain")},
        same_tables,
    )


def reports(quick: bool) -> Iterator[Contest]:
    """The whole command with a report, fits and all."""
    with tempfile.TemporaryDirectory() as folder:
        for shape in [(60, 5)] if quick else [(120, 10), (200, 100), (2000, 20), (20_000, 10)]:
            yield _report(Path(folder), *shape)

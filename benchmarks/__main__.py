"""Time ivmf against its peers: python -m benchmarks [--quick] [jobs] [-o FOLDER].

Each job and its peers run in turns at equal threads, and their answers are compared. The results go
to results.json, results.md and results.png. `pip install ".[bench]"` installs the peers; one that
is absent is shown as missing. Without IVMF_DATA, made-up ratings stand in for MovieLens-1M.
"""

import argparse
import json
from pathlib import Path

from benchmarks.speed import (
    analysis,
    answers,
    commands,
    completion,
    decomposition,
    harness,
    imputer,
    linalg,
    reading,
    regression,
    report,
)

JOBS = {
    "product": linalg.product,
    "elementwise": linalg.elementwise,
    "conversions": linalg.conversions,
    "solve": linalg.verified_solve,
    "assignment": linalg.assignment,
    "isvd": decomposition.interval_svd,
    "large": decomposition.large_dense,
    "sparse": decomposition.sparse_svd,
    "pca": decomposition.interval_pca,
    "wide": decomposition.wide_pca,
    "reconstruct": decomposition.reconstruction,
    "nmf": decomposition.interval_nmf,
    "row": decomposition.one_row,
    "pmf": completion.pmf,
    "sgd": completion.sgd,
    "bayes": completion.bayes,
    "imputer": imputer.fits,
    "sample": imputer.samples,
    "als": completion.als,
    "empty": completion.empty_lines,
    "complete": answers.complete,
    "recommend": answers.recommend,
    "intervals": answers.intervals,
    "transform": answers.transform,
    "predict": answers.predict,
    "threads": completion.two_threads,
    "growth": completion.growth,
    "reading": reading.reading,
    "ids": reading.string_ids,
    "analysis": analysis.analyses,
    "after": analysis.after_the_fit,
    "report": commands.reports,
    "regression": regression.regressions,
    "commands": commands.commands,
    "shapes": linalg.awkward_products,
}


def main() -> None:
    """Run the jobs that the command line names, or compare two runs."""
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(JOBS)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="small sizes, and no outside data")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=2, help="turns that each entrant gets")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--compare", type=Path, nargs=2, metavar="RUN", help="a folder or its JSON")
    options = parser.parse_args()
    if options.compare:
        files = (path / "results.json" if path.is_dir() else path for path in options.compare)
        print(report.comparison(*(json.loads(file.read_text()) for file in files)))
        return
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"there is no job {unknown.pop()!r}: choose from {', '.join(JOBS)}")

    options.output.mkdir(parents=True, exist_ok=True)
    run = {"machine": harness.machine(), "quick": options.quick, "results": []}
    print(report.heading(run), flush=True)
    for job in options.jobs or JOBS:
        for contest in JOBS[job](options.quick):
            for threads in contest.threads or options.threads:
                run["results"].append(harness.hold(contest, threads, options.rounds))
                print(report.row(run["results"][-1]), flush=True)
    report.write(run, options.output)
    if not all(result["agree"] for result in run["results"]):
        parser.exit(1, "some answers disagree\n")


if __name__ == "__main__":
    main()

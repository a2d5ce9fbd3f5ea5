"""``log="auto"`` beside the two fixed choices: the RMSE of hidden cells, and the time to choose.

python -m benchmarks.log_choice
"""

import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from benchmarks.realdata import data_folder
from ivmf import CMC, BayesianMF, IntervalArray, read_table
from ivmf.completion.choices import columns
from ivmf.datasets import make_clipped


class Task(NamedTuple):
    """What a model sees, with which settings, and the `error` of a completed matrix."""

    name: str
    seen: Any
    settings: dict[str, Any]
    error: Callable[[np.ndarray], float]


def _hide(name: str, cells: IntervalArray, scale: Callable, **limits: float) -> Task:
    """Hide a tenth of the cells, and score the distance to their intervals on the `scale`."""
    read = cells.censor(**limits)
    hidden = np.isfinite(cells.hi) & (np.random.default_rng(0).random(cells.shape) < 0.1)
    seen = IntervalArray(*(np.where(hidden, np.nan, end) for end in (cells.lo, cells.hi)))

    def error(filled: np.ndarray) -> float:
        filled = filled.clip(limits.get("floor"), limits.get("ceiling"))  # as the assay reports it
        gaps = scale(filled[hidden]) - scale(np.clip(filled, read.lo, read.hi)[hidden])
        return float(np.sqrt(np.mean(gaps**2)))

    return Task(name, seen, limits, error)


def tasks(data: Path) -> Iterator[Task]:
    """Yield the data sets. Kd and titres are scored by logs, of at least their least value."""
    kd = np.loadtxt(next((data / "davis").glob("drug-target*")))
    pkd = 9 - np.log10(kd)
    yield _hide("Davis, Kd", IntervalArray(kd), lambda x: np.log10(x.clip(kd.min())), ceiling=1e4)
    yield _hide("Davis, pKd", IntervalArray(pkd), np.asarray, floor=5)
    limits = {"floor": 5, "ceiling": 7}
    yield Task(
        "pKd above 7", pkd, limits, lambda x: float(np.sqrt(np.mean((x - pkd)[pkd > 7] ** 2)))
    )
    titres = IntervalArray.from_frame(read_table(data / "h3n2-hi/h3map2004_hitable.csv"))
    yield _hide("H3N2", titres, lambda x: np.log2(x.clip(2.5)))
    cells, truth, top = make_clipped(200, 300, rank=8, clipped_share=0.3, random_state=0)
    settings = {"ceiling": top, "n_components": 8}
    yield Task("make_clipped", cells, settings, lambda x: float(np.sqrt(np.mean((x - truth) ** 2))))


def share_of_choosing(model: Any, seen: Any) -> float:
    """Fit the model, and return the share of that time which went to choosing logs."""
    choose, spent = columns.choose_scale, []

    def timed(*arguments: Any, **options: Any) -> Any:
        start = time.process_time()
        chosen = choose(*arguments, **options)
        spent.append(time.process_time() - start)
        return chosen

    start = time.process_time()
    with mock.patch.object(columns, "choose_scale", timed):
        model.fit(seen)
    return sum(spent) / (time.process_time() - start)


def main() -> None:
    """Print a line for each data set and model, at one thread."""
    if (data := data_folder()) is None:
        raise SystemExit("set IVMF_DATA to the folder of real data sets")
    warnings.simplefilter("ignore")
    print(f"{'':26}{'True':>10}{'False':>10}{'auto':>10}  choosing")
    for task in tasks(data):
        for kind in (BayesianMF, CMC):
            errors = ""
            for log in (True, False, "auto"):
                model = kind(log=log, max_iter=600, random_state=0, n_jobs=1, **task.settings)
                share = share_of_choosing(model, task.seen)
                errors += f"{task.error(np.asarray(model.complete())):10.3g}"
            print(f"{task.name:14}{kind.__name__:12}{errors}  {share:.1%}", flush=True)


if __name__ == "__main__":
    main()

"""Time the readers against pandas.read_csv on the same files.

python benchmarks/reading.py [--scale 0.1] [--repeats 3] [ratings] [rounded] [distinct]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ivmf import read_observations, read_table


def write_ratings(path: Path, scale: float) -> None:
    """Ten million shuffled ratings by 70,000 users of 10,000 items, the ends of the scale open."""
    rng = np.random.default_rng(0)
    n, n_items = int(10_000_000 * scale), 10_000
    users, items = np.divmod(rng.choice(70 * n, n, replace=False), n_items)
    ratings = np.array(["<=1", "2", "2.5", "3", "3.5", "4", ">=5"], object)[rng.integers(7, size=n)]
    with path.open("w") as file:
        file.write("user,item,rating\n")
        file.writelines(map("{},{},{}\n".format, users.tolist(), items.tolist(), ratings))


def write_censored(path: Path, scale: float, digits: int) -> None:
    """A 2,000 x 2,000 table in which about a fifth of the cells lie beyond a limit."""
    rng = np.random.default_rng(0)
    side = int(2000 * scale**0.5)
    with path.open("w") as file:
        file.write("sample," + ",".join(f"v{j}" for j in range(side)) + "\n")
        for i in range(side):
            row = rng.lognormal(size=side).tolist()
            cells = ("<0.3" if x < 0.3 else ">4" if x > 4 else f"{x:.{digits}g}" for x in row)
            file.write(f"s{i}," + ",".join(cells) + "\n")


def seconds(read: Callable[[Path], object], path: Path) -> float:
    """The time of one read."""
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def main() -> None:
    """Print each reader's best time beside that of pandas."""
    as_text = partial(pd.read_csv, dtype=str)
    cases = {
        "ratings": (write_ratings, read_observations, pd.read_csv, 2),
        "rounded": (partial(write_censored, digits=3), read_table, as_text, 3),
        "distinct": (partial(write_censored, digits=17), read_table, as_text, 3),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--scale", type=float, default=1.0, help="share of the full size")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    print(f"{'file':10}{'ivmf':>8}{'pandas':>8}{'ratio':>7}{'limit':>7}")
    for name in options.cases:
        write, *readers, limit = cases[name]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "data.csv")
            write(path, options.scale)
            times = [[seconds(read, path) for read in readers] for _ in range(options.repeats)]
        ours, peer = np.min(times, axis=0)
        print(f"{name:10}{ours:7.2f}s{peer:7.2f}s{ours / peer:7.2f}{limit:7}", flush=True)


if __name__ == "__main__":
    main()

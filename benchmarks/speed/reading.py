"""The readers against pandas.read_csv on the same files."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed.harness import Contest
from ivmf import IntervalArray, Observations, read_observations, read_table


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


def _same_cells(ours: Observations, peer: pd.DataFrame) -> tuple[bool, str]:
    pairs = (
        (ours.rows, peer.user),
        (ours.cols, peer.item),
        (ours.hi == np.inf, peer.rating == ">=5"),
    )
    return all(np.array_equal(*pair) for pair in pairs), "the same ids and bounds"


def _same_bounds(ours: pd.DataFrame, peer: pd.DataFrame) -> tuple[bool, str]:
    above = IntervalArray.from_frame(ours).hi == np.inf
    return np.array_equal(above, peer.iloc[:, 1:] == ">4"), "the same bounds"


def reading(quick: bool) -> Iterator[Contest]:
    """The table is written twice: rounded, and with so many digits that no cell repeats."""
    scale = 0.03 if quick else 1
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        write_ratings(path, scale)
        yield Contest(
            f"Reading {int(10_000_000 * scale):,} ratings with bounds",
            lambda _: read_observations(path),
            {"read_csv": lambda _: pd.read_csv(path)},
            _same_cells,
            target=2,
            threads=(2,),  # pandas does not heed thread limits.
        )
        for digits in (3, 17):
            write_censored(path, scale, digits)
            yield Contest(
                f"Reading a censored table of side {int(2000 * scale**0.5):,}, {digits} digits",
                lambda _: read_table(path),
                {"read_csv as text": lambda _: pd.read_csv(path, dtype=str)},
                _same_bounds,
                target=3,
                threads=(2,),
            )

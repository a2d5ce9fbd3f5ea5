"""The readers and the writer against pandas."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed.harness import Contest
from ivmf import IntervalArray, Observations, read_observations, read_table, write_table


def write_ratings(path: Path, scale: float) -> None:
    """Ten million shuffled ratings by 70,000 users of 10,000 items, the ends of the scale open."""
    rng = np.random.default_rng(0)
    n, n_items = int(10_000_000 * scale), 10_000
    users, items = np.divmod(rng.choice(70 * n, n, replace=False), n_items)
    ratings = np.array(["<=1", "2", "2.5", "3", "3.5", "4", ">=5"], object)[rng.integers(7, size=n)]
    with path.open("w") as file:
        file.write("user,item,rating\n")
        file.writelines(map("{},{},{}\n".format, users.tolist(), items.tolist(), ratings))


def write_tables(folder: Path, shape: tuple[int, int], digits: int) -> tuple[Path, Path]:
    """A lognormal table, with the lowest ninth of its cells as `<0.3` and as plain numbers."""
    values = np.random.default_rng(0).lognormal(size=shape)
    header = ",".join(["sample", *(f"v{j}" for j in range(shape[1]))])
    lines = [
        f"s{i}," + ",".join(f"{x:.{digits}g}" if x > 0.3 else "<0.3" for x in row)
        for i, row in enumerate(values.tolist())
    ]
    text = "\n".join([header, *lines, ""])
    (folder / "censored.csv").write_text(text)
    (folder / "plain.csv").write_text(text.replace("<", ""))
    return folder / "censored.csv", folder / "plain.csv"


def write_results(path: Path, n_samples: int) -> None:
    """A laboratory's long file: 20 analytes for each sample, with its site, flags and limits."""
    sample, analyte = np.divmod(np.arange(20 * n_samples), 20)
    values = np.random.default_rng(0).lognormal(size=len(sample)).round(3)
    lines = {
        "sample": "S" + pd.Series(sample).astype(str),
        "site": "W" + pd.Series(sample % 25).astype(str),
        "analyte": "A" + pd.Series(analyte).astype(str),
        "result": np.maximum(values, 0.3),
        "unit": "mg/l",
        "flag": np.where(values < 0.3, "U", ""),
        "MDL": 0.3,
    }
    pd.DataFrame(lines).to_csv(path, index=False)


def _same_results(ours: pd.DataFrame, peer: pd.DataFrame) -> tuple[bool, str]:
    cells = IntervalArray(ours.drop(columns="site"))
    same = np.allclose(cells.hi.ravel(), peer["result"], rtol=1e-12, atol=0)
    return same and np.array_equal(
        np.isinf(cells.lo).ravel(), peer["flag"] == "U"
    ), "the same cells"


def _same_cells(ours: Observations, peer: pd.DataFrame) -> tuple[bool, str]:
    pairs = (
        (ours.rows, peer.user),
        (ours.cols, peer.item),
        (ours.hi == np.inf, peer.rating == ">=5"),
    )
    return all(np.array_equal(*pair) for pair in pairs), "the same ids and bounds"


def _same_numbers(ours: pd.DataFrame, peer: pd.DataFrame) -> tuple[bool, str]:
    # pandas' own conversion can be off in the last place.
    same = np.allclose(IntervalArray.from_frame(ours).hi, peer.iloc[:, 1:], rtol=1e-12, atol=0)
    return same, "the same numbers"


def _same_files(ours: Path, peer: Path) -> tuple[bool, str]:
    return pd.read_csv(ours).equals(pd.read_csv(peer)), "the files read back alike"


def _tables(folder: Path, shape: tuple[int, int], digits: int) -> Iterator[Contest]:
    censored, plain = write_tables(folder, shape, digits)
    what = f"{shape[0]:,} x {shape[1]:,} cells of {digits} digits"
    yield Contest(
        f"Reading {what}, with bounds",
        lambda _: read_table(censored),
        {"read_csv without them": lambda _: pd.read_csv(plain)},
        _same_numbers,
        threads=(2,),  # read_csv takes both cores, and heeds no limit.
    )
    frame, ours, theirs = pd.read_csv(plain, index_col=0), folder / "a.csv", folder / "b.csv"
    yield Contest(
        f"Writing {what}",
        lambda _: (write_table(frame, ours), ours)[1],
        {"to_csv": lambda _: (frame.to_csv(theirs), theirs)[1]},
        _same_files,
    )


def reading(quick: bool) -> Iterator[Contest]:
    """Ratings, a long file, a tall table that is rounded or not, and a wide one."""
    scale = 0.03 if quick else 1
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        write_ratings(path, scale)
        yield Contest(
            f"Reading {int(10_000_000 * scale):,} ratings with bounds",
            lambda _: read_observations(path),
            {"read_csv": lambda _: pd.read_csv(path)},
            _same_cells,
            threads=(2,),
        )
        write_results(results := Path(folder, "results.csv"), int(50_000 * scale))
        yield Contest(
            f"Making a table of {int(1_000_000 * scale):,} lines of results",
            lambda _: read_table(results),
            {"read_csv": lambda _: pd.read_csv(results)},
            _same_results,
            threads=(2,),
        )
        for digits in (4, 17):
            yield from _tables(Path(folder), (int(100_000 * scale), 30), digits)
        yield from _tables(Path(folder), (50, int(20_000 * scale)), 4)


def _ids(n: int) -> Contest:
    rng = np.random.default_rng(0)
    users, items = ("id" + pd.Series(rng.integers(k, size=n)).astype(str) for k in (n // 10, 3000))
    ratings = rng.normal(size=n)
    return Contest(
        f"Observations from {n:,} pairs of string ids",
        lambda _: Observations(users, items, ratings),
        {"factorize": lambda _: [ids.factorize(sort=True)[0] for ids in (users, items)]},
        lambda ours, peer: (
            np.array_equal([ours.row_positions, ours.col_positions], peer),
            "the same positions",
        ),
    )


def string_ids(quick: bool) -> Iterator[Contest]:
    """A DataFrame's columns of text, made into positions."""
    return map(_ids, (10_000,) if quick else (10_000, 2_000_000))

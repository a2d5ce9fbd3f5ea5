"""How often held-out cells find the rank of a noisy table: python -m benchmarks.rank_choice.

A table is a product of Gaussian factors of rank 2 to 8, plus Gaussian noise whose standard
deviation is the given share of the product's. Each column then gets a unit from 1e-3 to 1e3 and an
origin of its own. The ranges are about as wide as the noise.
"""

import numpy as np
import pandas as pd

from ivmf import IntervalArray, IntervalPCA

SHAPES = (40, 20), (100, 20), (300, 12), (1000, 50), (25, 200)
RANKS, REPEATS = range(2, 9), 6
CASES = {
    "noise 0.1": {"noise": 0.1},
    "noise 0.3": {"noise": 0.3},
    "noise 0.5": {"noise": 0.5},
    "0.3, unequal by column": {"noise": 0.3, "unequal": 1},
    "0.3, a fifth missing": {"noise": 0.3, "missing": 0.2},
}


def make_table(
    shape: tuple[int, int],
    rank: int,
    seed: int,
    noise: float,
    unequal: float = 0,
    missing: float = 0,
) -> IntervalArray:
    """Draw a table. With `unequal`, the columns' noise varies by up to that power of e."""
    (n, m), random = shape, np.random.default_rng([1, rank, seed])
    spread = noise * np.sqrt(rank) * np.exp(random.uniform(-unequal, unequal, m))
    mid = random.normal(size=(n, rank)) @ random.normal(size=(rank, m))
    mid += spread * random.normal(size=shape) + 100 * random.normal(size=m)
    mid[random.random(shape) < missing] = np.nan
    return IntervalArray.from_midrad(mid, spread * random.random(shape)) * 10 ** random.uniform(
        -3, 3, m
    )


def share_found(shape: tuple[int, int], **settings: float) -> float:
    """Return the share of tables whose rank is found exactly."""
    found = [
        IntervalPCA("auto").fit(make_table(shape, rank, seed, **settings)).n_components_ == rank
        for rank in RANKS
        for seed in range(REPEATS)
    ]
    return float(np.mean(found))


def main() -> None:
    """Print that share for each case and shape."""
    table = {
        "{} x {}".format(*shape): {name: share_found(shape, **case) for name, case in CASES.items()}
        for shape in SHAPES
    }
    print(pd.DataFrame(table).to_string(float_format="{:.0%}".format))


if __name__ == "__main__":
    main()

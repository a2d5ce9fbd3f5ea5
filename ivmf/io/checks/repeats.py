"""Nothing distinct is merged: lines are replicates only if no column tells their samples apart."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

from ivmf._typing import Integers
from ivmf.io.fields.grid import Grid


class Keys:
    """How the columns of a long file group its lines."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.n_lines = grid, len(grid)
        self._grouped = cache(self._group)

    def _group(self, columns: tuple[int, ...]) -> tuple[Integers, int]:
        if not columns:
            return np.zeros(self.n_lines, np.int32), 1
        codes, distinct = self.grid.distinct(columns[-1])
        if not columns[:-1]:
            return codes, len(distinct)
        first, count = self._grouped(columns[:-1])
        last = np.zeros(count, codes.dtype)
        last[first] = codes
        if np.array_equal(last[first], codes):  # The new column says nothing more.
            return first, count
        key, size = first * np.int64(len(distinct)) + codes, count * len(distinct)
        if size > 8 * self.n_lines:
            joined, combinations = pd.factorize(key)
            return joined, len(combinations)
        occurs = np.zeros(size, bool)
        occurs[key] = True
        return (np.cumsum(occurs, dtype=np.int32) - 1)[key], int(occurs.sum())

    def count(self, *columns: int) -> int:
        """How many different combinations these columns hold."""
        return self._grouped(columns)[1]

    def follows(self, at: int, key: Sequence[int]) -> bool:
        """Whether lines that agree in the `key` agree in column `at` too."""
        return self.count(*key, at) == self.count(*key)

    def splits(self, at: int, key: Sequence[int], other: Sequence[int]) -> int:
        """How many repeated cells column `at` tells apart, if it belongs in the `key` of one axis.

        It does if each id that it adds accounts for a repeat. A plate's well or a time stamp would
        scatter the lines of one sample over many.
        """
        told_apart = self.count(*key, *other, at) - self.count(*key, *other)
        return (
            told_apart
            if told_apart and told_apart >= self.count(*key, at) - self.count(*key)
            else 0
        )

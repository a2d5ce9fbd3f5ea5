"""The ranks that `BayesianMF` may grow through, within its budgets of time and memory."""

from typing import NamedTuple

import numpy as np

from ivmf.completion.data.cells import Cells

# The budget of time. It is counted in operations, so that one seed gives one result on any machine.
SECONDS, OPERATIONS_PER_SECOND = 300, 3e10
# The room for the factors' draws. A narrow table's would dwarf its cells, so it keeps just enough.
MEGABYTES, TABLE_MEGABYTES = 256, 32
FEWEST_DRAWS, ENOUGH_DRAWS, MOST_DRAWS = 20, 64, 250


class Ladder(NamedTuple):
    """The ranks to try in turn, each with the number of draws to keep."""

    draws: dict[int, int]
    budget: str  # In words.
    binds: bool  # Whether the budget ends the ladder, and not the data.


def draws_within(megabytes: float, lines: int, rank: int) -> int:
    """Return how many draws of so many lines to keep."""
    fitting = megabytes * 1e6 // (4 * (lines + 2) * (rank + 2))
    return int(np.clip(fitting, FEWEST_DRAWS, MOST_DRAWS))


def sweeps_within_budget(cells: Cells, rank: int) -> float:
    """Return how many sweeps take about `SECONDS` on one core."""
    operations = (cells.size + sum(cells.shape) * rank / 3) * (rank + 10) ** 2
    return SECONDS * OPERATIONS_PER_SECOND / operations


def choose_ladder(
    cells: Cells, first: int, sweeps: int, *, terms: int, megabytes: float | None, is_narrow: bool
) -> Ladder:
    """Double the rank while the cells outnumber the factors, and so many `sweeps` are affordable.

    The effects of each of the features' `terms` take as much room as a line.
    """
    room, lines = MEGABYTES if megabytes is None else megabytes, sum(cells.shape) + terms

    def draws(rank: int) -> int:
        count = draws_within(room, lines, rank)
        if megabytes is None and is_narrow:
            return min(count, max(ENOUGH_DRAWS, draws_within(TABLE_MEGABYTES, lines, rank)))
        return count

    def determined(rank: int) -> int:
        return sum(int(np.minimum(cells.count(axis), rank).sum()) for axis in (0, 1))

    time, memory = f"about {SECONDS} seconds on one core", f"{room:g} MB for the draws"
    found, rank, most = {first: draws(first)}, first, min(cells.occupied())
    while rank < most and determined(rank) < cells.size:
        rank = min(2 * rank, most)
        if sweeps_within_budget(cells, rank) < sweeps:
            return Ladder(found, time, binds=True)
        if draws(rank) < ENOUGH_DRAWS:
            return Ladder(found, memory, binds=True)
        found[rank] = draws(rank)
    return Ladder(found, f"{time} and {memory}", binds=False)

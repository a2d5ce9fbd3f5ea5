"""What comes before every decomposition: its rank is settled, and its gaps are filled."""

from __future__ import annotations

from numbers import Integral
from typing import Any, Literal, NamedTuple

from ivmf._runtime.advice import worded
from ivmf.decomposition.gaps import GapFiller
from ivmf.decomposition.interval_operator import IntervalOperator
from ivmf.decomposition.rank_choice import choose_rank
from ivmf.interval import IntervalArray

Rank = int | Literal["auto"]


class Prepared(NamedTuple):
    """A matrix without gaps, its rank, and what filled the gaps if it had any."""

    matrix: IntervalOperator
    rank: int
    filler: GapFiller | None


def prepare(X: IntervalOperator, rank: Any, name: str) -> Prepared:
    """Check or choose the `rank`, which the user knows by this `name`, and fill the gaps of `X`."""
    is_auto = isinstance(rank, str) and rank == "auto"
    rank = choose_rank(X) if is_auto else check_rank(name, rank, X.shape)
    if not (X.has_gaps and isinstance(X.cells, IntervalArray)):
        return Prepared(X, rank, None)
    filler = GapFiller.of(X, rank)
    return Prepared(IntervalOperator.of(filler.fill(X.cells)), rank, filler)


def check_rank(name: str, rank: Any, shape: tuple[int, int]) -> int:
    """Return `rank`, if a matrix of this shape can have it."""
    if not isinstance(rank, Integral) or not 1 <= int(rank) <= min(shape):
        raise ValueError(
            worded(
                {name: None},
                f" must be an integer from 1 to {min(shape)} for a matrix of {shape[0]} "
                f"sample(s) (rows) and {shape[1]} feature(s) (columns), not {rank!r}",
            )
        )
    return int(rank)

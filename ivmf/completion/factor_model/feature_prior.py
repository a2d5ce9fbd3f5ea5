"""Rows and columns that the fit never saw, predicted from their features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Features
from ivmf.completion.data.encoding import Encoder
from ivmf.completion.data.features import FeatureTable
from ivmf.completion.factor_model.draws import FactorDraws

# New lines are drawn in runs of about this many numbers.
NUMBERS_AT_ONCE = 1 << 23


@dataclass(frozen=True)
class FeaturePrior:
    """The prior of a line with no cell, in each kept draw, given its features."""

    encoder: Encoder
    effects: Floats  # (terms, draws, width), as float32: of each term on each factor's mean.
    priors: Floats  # (draws, 2, width): the means at terms of 0, over the precisions.
    informed: Mask  # The fitted lines that had cells or features.

    @classmethod
    def of(cls, features: Features, regression: Floats, counts: Integers) -> Self:
        """Take the draws of a regression, for lines that have these `counts` of cells."""
        priors = regression[:2].swapaxes(0, 1).astype(float, "C")
        return cls(features.encoder, regression[2:], priors, features.known | (counts > 0))

    def draw(self, terms: Any, unseen: Floats, seed: list[int]) -> Floats:
        """Draw lines as `FactorDraws` holds them, with the noise of the `unseen` line.

        All use the same random numbers, so none depends on its neighbours. Those come in opposite
        pairs, which nearly cancel in a mean.
        """
        count, width = self.effects.shape[1:]
        shocks = np.random.default_rng(seed).standard_normal((count, width))
        shocks[1::2] = -shocks[: count - 1 : 2]
        means = terms.astype(np.float32) @ self.effects.reshape(-1, count * width)
        lines = np.empty((len(means), count, width + 1), np.float32)
        at_zero = self.priors[:, 0] + shocks / np.sqrt(self.priors[:, 1])
        np.add(means.reshape(-1, count, width), at_zero.astype(np.float32), out=lines[..., :-1])
        lines[..., -1] = unseen[:, -1]
        return lines


class Side(NamedTuple):
    """The row, or the column, of each of some pairs: a fitted one, or else a row of a `table`."""

    positions: Integers
    places: Integers  # In the table, or -1.
    table: FeatureTable | None
    prior: FeaturePrior | None

    def map(self, convert: Callable[[Integers], Integers]) -> Self:
        """Apply a function to the positions and the places."""
        return self._replace(positions=convert(self.positions), places=convert(self.places))


@dataclass(frozen=True, kw_only=True)
class PairDraws(FactorDraws):
    """Draws for a list of pairs. A cell's row is the number of its pair, whatever its column."""

    pairs: Integers  # (2, pairs): the lines of `rows`, and of `cols`.

    def values(self, rows: Integers, cols: Integers, threads: int) -> Floats:  # noqa: D102
        return super().values(self.pairs[0, rows], self.pairs[1, rows], threads)

    def normals(self, cells: Cells, threads: int) -> tuple[Floats, Floats]:  # noqa: D102
        lines = replace(cells, rows=self.pairs[0, cells.rows], cols=self.pairs[1, cells.rows])
        return super().normals(lines, threads)


def in_runs(draws: FactorDraws, sides: list[Side]) -> Iterator[tuple[Integers, PairDraws]]:
    """Yield the numbers of some pairs, and the draws for those."""
    height, keys = 1 + NUMBERS_AT_ONCE // draws.cols[0].size, np.zeros(len(sides[0].places), int)
    for side in sides:  # The fitted lines are run 0.
        distinct, at = np.unique(np.append(side.places, -1), return_inverse=True)
        keys = keys * (len(distinct) + 1) + (at[:-1] + height - 1) // height
    order = np.argsort(keys, kind="stable")
    for run in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        factors, pairs = [draws.rows, draws.cols], np.empty((2, len(run)), np.int32)
        for axis, (positions, places, table, prior) in enumerate(sides):
            pairs[axis] = positions[run]
            if table and prior and (places[run] >= 0).any():
                distinct, pairs[axis] = np.unique(places[run], return_inverse=True)
                terms, unseen = table.terms_at(distinct), factors[axis][-1]
                factors[axis] = prior.draw(terms, unseen, [draws.seed, axis])
        own = {each.name: getattr(draws, each.name) for each in fields(draws)}
        yield run, replace(PairDraws(**own, pairs=pairs), rows=factors[0], cols=factors[1])

"""What a solver is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.homes import Homes
from ivmf.completion.values.cells import Cells
from ivmf.completion.values.features import Features
from ivmf.completion.values.transform import Transform


@dataclass(frozen=True)
class Problem:
    """The cells to learn from, as `transform` standardised them, and how to run."""

    cells: Cells
    transform: Transform
    seed: int
    threads: int
    verbose: bool = False
    narrow: bool = False  # Whether it is a table with each column in units of its own.
    covariates: pd.DataFrame | None = None  # A table's covariate columns, as they came.
    features: tuple[Features | None, ...] = (None, None)  # Of the rows, and of the columns.
    parts: Homes | None = None  # The rows that each rank's model is to keep, if not all.
    counts_as_read: tuple[Integers, Integers] | None = None  # By line, if cells were left out.

    def in_units(self, choose: Callable[[Cells, Mask], Transform]) -> Self:
        """Return the same problem with the centres and scales that `choose` gives its cells."""
        cells = self.transform.unscaled(self.cells)
        new = choose(cells, self.transform.log[:-1])
        transform = replace(self.transform, centre=new.centre, scale=new.scale)
        return replace(self, cells=new.rescale(cells), transform=transform)


class Fitted(Protocol):
    """A fitted model, in the solvers' units. Positions one past the last are for an unseen id."""

    def values(self, rows: Integers, cols: Integers, threads: int) -> Floats:
        """Return the model's value at each place."""

    def block(self, rows: Integers, cols: Integers | slice, threads: int) -> Floats:
        """Return a new matrix, perhaps float32, of these rows' values in these fitted columns."""

    def estimate(self, cells: Cells, medians: Mask, threads: int) -> Floats:
        """Return the best guess inside each cell: a median in those columns, and else a mean."""

    def fold_in(self, cells: Cells, covariates: pd.DataFrame | None, threads: int) -> Self:
        """Return the model of new rows that have these cells, with the columns held fixed."""

    def check(self, shape: tuple[int, int]) -> None:
        """Refuse a model from a file unless it is sound, and suits a matrix of this shape."""


class Posterior(Fitted, Protocol):
    """A fitted model that gives each cell a distribution, truncated to the cell's interval."""

    @property
    def seed(self) -> int:
        """The seed of the fit."""

    @property
    def n_draws(self) -> int:
        """How many draws were kept."""

    def quantiles(self, cells: Cells, levels: Floats, threads: int) -> Floats:
        """Return, as (levels, cells), the value under which a cell lies with each probability."""

    def exceeds(self, thresholds: Cells, threads: int) -> Floats:
        """Return the probability that a new measurement at each place is above its `lo`."""

    def draw(self, cells: Cells, slot: int, random: np.random.Generator, threads: int) -> Floats:
        """Draw each cell, given the kept draw number `slot`."""


class Solution(NamedTuple):
    """A fitted model in the units of `transform`. `advice` is None if the fit converged."""

    fitted: Fitted
    transform: Transform
    details: dict[str, Any]  # The estimator's attributes, such as `n_iter_`, by name.
    advice: str | None

"""Each line's own prior, from its features and from the pattern of its cells.

A line's prior is the regression on what is known about it. Leaving a covariate out, where setting
it to its mean would not, hands its effect to those that it goes with and widens the prior by the
rest. So an unrated film gets the whole effect of its genre, though rated films show theirs through
who rated them.
"""

from typing import Any, Literal, TypeAlias

import numpy as np

from ivmf._runtime import communicator
from ivmf._typing import Floats, Integers
from ivmf.completion.homes import Homes
from ivmf.completion.solvers.regression import Parameters, Regression
from ivmf.completion.values.cells import Cells
from ivmf.completion.values.features import Features
from ivmf.completion.values.pattern import pattern_of, unit_rows
from ivmf.completion.values.subspace import leading_subspace, principal_axes, times

UsePattern: TypeAlias = bool | Literal["auto"]

# With this many vectors for each cell of a mean line, they cost a fixed share of a sweep.
BASE_VECTORS, VECTORS_PER_CELL, MOST_VECTORS = 16, 1.2, 128
# Far fewer vectors than lines, so that they summarise the pattern and do not copy it.
LINES_PER_VECTOR = 4
# "auto" leaves out the pattern of a fuller matrix than this, and one whose largest eigenvalue is
# not this many times what cells missing at random would give.
MOST_DENSITY, LEAST_STRUCTURE = 0.5, 1.3
TRIAL_VECTORS = 6  # are enough to find that eigenvalue, at a small share of the cost.


def find_pattern(
    cells: Cells, homes: Homes, axis: int, counts: list[Integers], use: UsePattern, threads: int
) -> tuple[Floats, Floats] | None:
    """Return the vectors of the rows' (axis 0) or columns' pattern, and this rank's scores.

    The `cells` are at home, and the vectors have a row for each of this rank's other lines.
    """
    size, (lines, length) = (
        counts[0].sum(),
        (int(np.count_nonzero(counts[a])) for a in (axis, 1 - axis)),
    )
    wanted = BASE_VECTORS + VECTORS_PER_CELL * size / (lines + length)
    count = int(min(wanted, MOST_VECTORS, min(lines, length) // LINES_PER_VECTOR))
    if not use or not count:
        return None
    pattern, across = pattern_of(homes.local(cells), axis), homes.over_lines(1 - axis)
    density = communicator.current().sum(pattern.nnz) / (lines * length)
    if use == "auto" and density > MOST_DENSITY:
        return None
    pattern = unit_rows(pattern, across)

    def leading(count: int) -> tuple[Floats, Floats]:
        vectors = leading_subspace(pattern, count, threads, homes.transposed if axis else homes)
        return vectors, across.reduce_scatter(times(pattern, vectors, threads))

    if use == "auto":
        scores = leading(min(count, TRIAL_VECTORS))[1]
        centre = communicator.current().sum(scores.sum(axis=0)) / lines
        largest = principal_axes(scores, None, centre, lines)[0].max(initial=0)
        # The upper edge of the Marchenko-Pastur law.
        if largest < LEAST_STRUCTURE * (1 - density) * (1 + np.sqrt(lines / length)) ** 2:
            return None
    return leading(count)


class SideInformation:
    """The priors of the lines of one side that this rank has."""

    def __init__(
        self,
        homes: Homes,
        axis: int,
        counts: Integers,
        features: Features | None,
        scores: Floats | None,
    ) -> None:
        # Where all ranks have all the lines, each still learns from only a run of them.
        self.across, span, seen = homes.over_lines(1 - axis), homes.span(axis), counts > 0
        self.run = self.across.share_of(span.stop - span.start)
        own = slice(span.start + self.run.start, span.start + self.run.stop)
        known, terms = np.zeros(len(counts), bool), []
        if features is not None:
            known[:-1], terms = features.known, [features.of_lines(own)]
        pattern: list[Any] = [] if scores is None else [scores]
        # How much each line says about one with no cell. Where the pattern matters, a line that is
        # asked about is likelier a full one than a line picked at random. The root of the count
        # serves both an error by cell and an error by line.
        self.shares = np.sqrt(counts) / np.sqrt(counts[seen]).mean() if pattern else seen * 1.0

        # Each is the covariates, the weights to learn with, and the lines that it is the prior of.
        plans: list[tuple[list[Any], Any, Any]] = (
            [(pattern, seen, seen & ~known)] if pattern else []
        )
        if terms and pattern:
            plans.append((terms + pattern, seen & known, seen & known))
        if terms and (left := known & ~seen if pattern else known).any():
            shares = self.shares * known
            plans.append((terms, shares * shares.sum() / (shares**2).sum(), left))
        self.regressions = [Regression(blocks, weights[own] * 1.0) for blocks, weights, _ in plans]
        # For each line, which of those is its prior. The one after the last is the plain prior.
        self.choices = np.argmax([*(lines for *_, lines in plans), np.ones_like(seen)], axis=0)
        self.choices = self.choices[own].copy()

    def start(self, plain: Floats) -> list[Parameters]:
        """Return the parameters of each regression, before the first draw."""
        return [regression.start(plain) for regression in self.regressions]

    def draw(
        self, factor: Floats, last: list[Parameters], random: np.random.Generator
    ) -> list[Parameters]:
        """Draw the parameters of each regression."""
        pairs = zip(self.regressions, last, strict=True)
        return [regression.draw(factor[self.run], each, random) for regression, each in pairs]

    def priors(self, drawn: list[Parameters], plain: Floats) -> Floats:
        """Return each line's means over its precisions: `plain` where nothing is known of it."""
        table = np.array([*(each["prior"] for each in drawn), plain])
        priors: Floats = table.take(self.choices, 0)
        for at, (regression, each) in enumerate(zip(self.regressions, drawn, strict=True)):
            if (chosen := self.choices[:, None] == at).any():
                np.copyto(priors[:, 0], regression.means(each), where=chosen)
        return self.across.concatenate(priors)

    def of_new_line(self, drawn: list[Parameters]) -> Floats:
        """Return the means at pattern scores of 0, the precisions, and the scores' effects."""
        (mean, precision), (effects,) = drawn[0]["prior"], drawn[0]["effects"]
        return np.vstack(
            [mean - self.regressions[0].blocks[0].centre @ effects, precision, effects]
        )

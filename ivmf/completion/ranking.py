"""The best columns for each row, found a block of rows at a time."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from ivmf._runtime.threads import blas_threads
from ivmf._typing import Floats, Integers
from ivmf.completion.answers import Answers
from ivmf.completion.values.cells import Cells
from ivmf.completion.values.choice import best
from ivmf.completion.values.history import History

# A block has enough rows for an efficient product, unless that takes more cells than this.
BLOCK_ROWS, BLOCK_CELLS = 512, 1 << 24


class Lists(NamedTuple):
    """For each row, the positions of its columns, best first and then -1, and their scores."""

    cols: Integers
    scores: Floats


@dataclass(frozen=True)
class Ranking:
    """A request for `n` of the columns `among`: by value or, given a history, by `choice`."""

    n: int
    among: Integers
    ascending: bool
    choice: History | None

    def lists(self, answers: Answers, rows: Integers, had: sparse.csr_array) -> Lists:
        """Rank for these rows, leaving out the columns that each has `had`."""
        n, everything = min(self.n, len(self.among)), len(self.among) == answers.cols.size
        found = Lists(np.empty((len(rows), n), np.int32), np.empty((len(rows), n)))
        cols = slice(0, answers.cols.size) if everything else self.among
        barred = had if everything else had[:, self.among]
        height = min(BLOCK_ROWS, 1 + BLOCK_CELLS // answers.cols.size)
        # Only products are threaded: BLAS's idle threads spin, and would stall the core's.
        for top in range(0, len(rows) if n else 0, height):
            span = slice(top, top + height)
            scores = self._scores(answers, rows, cols, had, span)
            chosen = best(scores, barred, n, 1, top)
            found.cols[span] = np.where(chosen < 0, -1, self.among[chosen])
            found.scores[span] = np.take_along_axis(scores, chosen, 1)
        if self.choice:
            return found
        return self._predicted(replace(answers, threads=1), rows, found.cols)

    def _scores(
        self,
        answers: Answers,
        rows: Integers,
        cols: Integers | slice,
        had: sparse.csr_array,
        span: slice,
    ) -> Floats:
        if self.choice is None:
            values = self._values(answers, rows[span], cols)
            return np.negative(values, out=values) if self.ascending else values
        choice = self.choice.choice(answers.threads)
        with blas_threads(answers.threads):
            chances = choice.chances(had[span], cols)
        if self.choice.only_value is None:
            mean, spread = self.choice.usual(logs=bool(answers.transform.log.all()))
            values = self._values(answers, rows[span], cols)
            values -= mean
            values /= -spread if self.ascending else spread
            chances *= ndtr(values, out=values)
        return chances

    def _values(self, answers: Answers, rows: Integers, cols: Integers | slice) -> Floats:
        """Return values that the support has not cut, as logs if every column has those."""
        fitted, transform = answers.fitted, answers.transform
        if len(rows) > 1:
            values = fitted.block(rows, cols, answers.threads)
        else:  # A product would only copy the columns.
            values = fitted.values(rows.repeat(len(self.among)), self.among, answers.threads)[None]
        mixed = transform.log.any() and not transform.log.all()
        if self.choice or mixed or np.ptp(transform.scale) or np.ptp(transform.centre):
            values = values * transform.scale[cols]  # in double precision
            values += transform.centre[cols]
        return np.exp(values, out=values, where=transform.log[cols]) if mixed else values

    def _predicted(self, answers: Answers, rows: Integers, cols: Integers) -> Lists:
        """Score the chosen columns exactly as `predict` does, and order them so."""
        at, scores = np.nonzero(cols >= 0), np.full(cols.shape, np.nan)
        shape = answers.rows.size, answers.cols.size
        scores[at] = answers.predict(Cells.missing(rows[at[0]], cols[at], shape))
        order = np.argsort(scores if self.ascending else -scores, axis=1, kind="stable")
        return Lists(np.take_along_axis(cols, order, 1), np.take_along_axis(scores, order, 1))

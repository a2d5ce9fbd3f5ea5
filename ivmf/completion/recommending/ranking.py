"""The best columns for each row, found a block of rows at a time."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from ivmf._runtime.threads import blas_threads
from ivmf._typing import Floats, Integers
from ivmf.completion.data.cells import Cells
from ivmf.completion.predictions import Predictor
from ivmf.completion.probabilities import Window
from ivmf.completion.recommending.implicit_feedback import History, best

# A block has enough rows for an efficient product, unless that takes more cells than this.
BLOCK_ROWS, BLOCK_CELLS = 512, 1 << 24


class Lists(NamedTuple):
    """For each row, the positions of its columns, best first and then -1, and their scores."""

    cols: Integers
    scores: Floats


@dataclass(frozen=True)
class Ranking:
    """A request for `n` of the columns `among`: by choice, by probability, or else by value."""

    n: int
    among: Integers
    ascending: bool
    by: History | Window | None

    def lists(self, predictor: Predictor, rows: Integers, had: sparse.csr_array) -> Lists:
        """Rank for these rows, leaving out the columns that each has `had`."""
        n, everything = min(self.n, len(self.among)), len(self.among) == predictor.fit.cols.size
        found = Lists(np.empty((len(rows), n), np.int32), np.empty((len(rows), n)))
        cols = slice(0, predictor.fit.cols.size) if everything else self.among
        barred = had if everything else had[:, self.among]
        height = min(BLOCK_ROWS, 1 + BLOCK_CELLS // predictor.fit.cols.size)
        # Only products are threaded: BLAS's idle threads spin, and would stall the core's.
        for top in range(0, len(rows) if n else 0, height):
            span = slice(top, top + height)
            scores = self._scores(predictor, rows, cols, had, span)
            chosen = best(scores, barred, n, 1, top)
            found.cols[span] = np.where(chosen < 0, -1, self.among[chosen])
            found.scores[span] = np.take_along_axis(scores, chosen, 1)
        if self.by:
            return found
        return self._predicted(replace(predictor, threads=1), rows, found.cols)

    def _scores(
        self,
        predictor: Predictor,
        rows: Integers,
        cols: Integers | slice,
        had: sparse.csr_array,
        span: slice,
    ) -> Floats:
        if isinstance(self.by, Window):
            return self._chances(predictor, rows[span], had[span], self.by)
        if self.by is None:
            values = self._values(predictor, rows[span], cols)
            return np.negative(values, out=values) if self.ascending else values
        feedback = self.by.feedback(predictor.threads)
        with blas_threads(predictor.threads):
            chances = feedback.chances(had[span], cols)
        if self.by.only_value is None:
            mean, spread = self.by.usual(logs=bool(predictor.fit.transform.log.all()))
            values = self._values(predictor, rows[span], cols)
            values -= mean
            values /= -spread if self.ascending else spread
            chances *= ndtr(values, out=values)
        return chances

    def _chances(
        self, predictor: Predictor, rows: Integers, had: sparse.csr_array, window: Window
    ) -> Floats:
        at, scores = (
            np.nonzero(had[:, self.among].toarray() == 0),
            np.zeros((len(rows), len(self.among))),
        )
        shape = predictor.fit.rows.size, predictor.fit.cols.size
        scores[at] = window.chances(predictor, Cells.missing(rows[at[0]], self.among[at[1]], shape))
        return scores

    def _values(self, predictor: Predictor, rows: Integers, cols: Integers | slice) -> Floats:
        """Return values that the support has not cut, as logs if every column has those."""
        model, transform = predictor.fit.model, predictor.fit.transform
        if len(rows) > 1:
            values = model.block(rows, cols, predictor.threads)
        else:  # A product would only copy the columns.
            values = model.values(rows.repeat(len(self.among)), self.among, predictor.threads)[None]
        mixed = transform.log.any() and not transform.log.all()
        if self.by or mixed or np.ptp(transform.spread) or np.ptp(transform.centre):
            values = values * transform.spread[cols]  # in double precision
            values += transform.centre[cols]
        return np.exp(values, out=values, where=transform.log[cols]) if mixed else values

    def _predicted(self, predictor: Predictor, rows: Integers, cols: Integers) -> Lists:
        """Score the chosen columns exactly as `predict` does, and order them so."""
        at, scores = np.nonzero(cols >= 0), np.full(cols.shape, np.nan)
        shape = predictor.fit.rows.size, predictor.fit.cols.size
        scores[at] = predictor.predict(Cells.missing(rows[at[0]], cols[at], shape))
        order = np.argsort(scores if self.ascending else -scores, axis=1, kind="stable")
        return Lists(np.take_along_axis(cols, order, 1), np.take_along_axis(scores, order, 1))

"""A fitted table and plausible completions of it: all that the analyses know of a model."""

import warnings
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, logsumexp
from sklearn.base import clone

from ivmf._inputs.frames import interval_column
from ivmf._inputs.roles import MOST_CLASSES
from ivmf._typing import Floats, Integers, Mask
from ivmf.completion.data.cells import Cells
from ivmf.completion.estimators.bayesian import BayesianMixin

# A larger table gets fewer draws: about this many cells in all.
DRAWN_CELLS, FEWEST_DRAWS, MOST_DRAWS = 1e6, 20, 100
FEWEST_ALIKE = 5
# While a model of up to this many cells lives, its analyses share one set of draws.
_MOST_SHARED = 500_000
_SHARED: "WeakKeyDictionary[Any, Imputations]" = WeakKeyDictionary()
_FEWEST_SWEEPS = 40


def long_axis_first(draws: Floats) -> Floats:
    """Lay out tables so that their longer axis runs first in memory, as NumPy's inner loops do."""
    _, n, m = draws.shape
    return np.ascontiguousarray(draws.swapaxes(1, 2)).swapaxes(1, 2) if n > m else draws


class Imputations:
    """The measurements of a fitted model, with each cell between `lo` and `hi`.

    A column's *scale* is its natural logarithms if the model took those, and otherwise its values.
    A zero has no logarithm, and there counts as half of the column's least positive value or limit.
    """

    def __init__(self, model: Any) -> None:
        if not isinstance(model, BayesianMixin):
            raise TypeError(
                "this needs a model with credible intervals, such as BayesianImputer().fit(table), "
                f"and not a {type(model).__name__}"
            )
        predictor = model._predictor()
        self.model = copy(model)  # The original is free to be fitted again, or deleted.
        self._fit, self._training = predictor.fit, predictor.fit.training_rows()
        self.rows, self.columns = self._fit.rows.index, self._fit.cols.index
        self._roles = self._fit.columns.roles(self._fit.cols)
        if self._training.n_rows < len(self.rows):
            raise ValueError("this process holds only some of the rows: fit the table without MPI")
        transform = self._fit.transform
        self.log: Mask = transform.log[:-1]
        self.lowest, self.highest = transform.lowest[:-1], transform.highest[:-1]
        self.seed: int = model._posterior.seed
        cells = predictor.every_place(self._training.cells)
        self.lo, self.hi = cells.lo.reshape(cells.shape), cells.hi.reshape(cells.shape)
        self.measured: Mask = self.lo == self.hi
        # A range that starts at the end of the support, such as [0, 0.5], is a bound too.
        down, up = ~(self.lo > self.lowest), ~(self.hi < self.highest)
        self.below: Mask = down & ~up & ~self.measured
        self.above: Mask = up & ~down & ~self.measured
        self.missing: Mask = down & up & ~self.measured
        self.bounded: Mask = self.below | self.above
        curve = self._fit.curve
        self.under_curve: Mask = curve.columns[:-1] if curve else np.zeros(len(self.columns), bool)
        # Each column's least and greatest known value or limit, on its scale.
        ends = np.where([~down | self.measured, ~up | self.measured], [self.lo, self.hi], np.nan)
        ends[self.log & (ends <= 0)] = np.nan
        self._zeros = np.fmin.reduce(ends, (0, 1)) / 2
        self._least, self._most = (
            self.to_scale(f.reduce(ends, (0, 1))) for f in (np.fmin, np.fmax)
        )
        # A column is `seen` if its cells show a spread, and `varying` too, or clearly have none.
        inside = (~self.bounded & ~self.missing).sum(axis=0)
        two_sided = self.below.any(axis=0) & self.above.any(axis=0)
        self.varying: Mask = (self._least < self._most) & ((inside > 0) | two_sided)
        constant = ~self.bounded.any(axis=0) & (inside >= min(FEWEST_ALIKE, len(self.rows)))
        self.seen: Mask = self.varying | constant

    @staticmethod
    def of(model: Any) -> "Imputations":
        """Return the imputations of a model, which are made once for each fit."""
        if isinstance(model, Imputations):
            return model
        table = _SHARED.get(model) if isinstance(model, BayesianMixin) else None
        if table is None or table._fit is not model._predictor().fit:
            table = Imputations(model)
            if table.lo.size <= _MOST_SHARED:
                _SHARED[model] = table
        return table

    @cached_property
    def others(self) -> pd.DataFrame:
        """The columns that are no measurements."""
        others = list(self._training.others.values())
        return pd.concat(others, axis=1) if others else pd.DataFrame(index=range(len(self.rows)))

    @cached_property
    def covariates(self) -> pd.DataFrame | None:
        """Those of the `others` that informed the fit."""
        informed = "covariates" in self.model.get_params()
        return self._training.covariates(self._fit.columns) if informed else None

    def sample(self, count: int, random_state: Any = None) -> Floats:
        """Return completed tables, as (draws, rows, columns), in the data's units."""
        return self.model._draw(count, random_state)

    @cached_property
    def draws(self) -> Floats:
        """The sample that the analyses share, with NaN in a column that is not `seen`."""
        if self.measured.all():
            return long_axis_first(np.stack([self.lo, self.lo]))
        count = int(np.clip(DRAWN_CELLS / self.lo.size, FEWEST_DRAWS, MOST_DRAWS))
        draws = long_axis_first(self.sample(count))
        draws[..., ~self.seen] = np.nan
        return draws

    @cached_property
    def scaled(self) -> Floats:
        """The draws, with each column on its scale."""
        return self.to_scale(self.draws)

    def of_varying(self) -> Floats:
        """Return the `scaled` draws of the `varying` columns, which the caller must not change."""
        return (
            self.scaled if self.varying.all() else long_axis_first(self.scaled[..., self.varying])
        )

    def whole(self, columns: Iterable[Any], copies: int = 1) -> pd.DataFrame:
        """Return these measurements among the other columns, which are repeated `copies` times."""
        ordered = list(map(pd.Series, columns))
        for at, other in self._training.others.items():
            ordered.insert(at, pd.concat([other] * copies, ignore_index=True))
        return pd.concat(ordered, axis=1).set_axis(self._roles.index, axis=1)

    def position(self, column: Any) -> int:
        """Return the place of a column among the measurements."""
        return int(self._fit.cols.named([column], "column").argmax())

    def to_scale(self, values: ArrayLike, cols: Any = slice(None)) -> Floats:
        """Put values in the columns `cols` on their scales. An open end stays open."""
        out, log = np.array(values, float), self.log[cols]
        if (is_low := log & (out <= 0)).any():
            np.copyto(out, self._zeros[cols], where=is_low & np.isfinite(out))
            log = log & (out > 0)
        np.log(out, out=out, where=log)
        return out

    def from_scale(self, values: ArrayLike, cols: Any = slice(None)) -> Floats:
        """Undo `to_scale`, inside the support."""
        out = np.array(values, float)
        with np.errstate(over="ignore"):
            np.exp(out, out=out, where=self.log[cols])
        inside: Floats = np.clip(out, self.lowest[cols], self.highest[cols])
        return inside

    def informed_by(self, groups: "pd.Series[Any]") -> bool:
        """Say whether the covariates settle these groups, so that the draws keep them apart."""
        if self.covariates is None:
            return False
        return any(
            groups.groupby(column, dropna=False, observed=True).nunique().max() <= 1
            and (column.dtype.kind not in "fM" or column.nunique() <= MOST_CLASSES)
            for _, column in self.covariates.items()
        )

    def refit(self, lo: Floats, hi: Floats, rows: Any = slice(None)) -> Self:
        """Fit a model with the same settings and covariates to some `rows` of these cells instead.

        It runs half of the chains, for a third as long, which is as accurate on real tables.
        """
        frame = self.whole(map(interval_column, lo.T, hi.T)).iloc[rows]
        frame.attrs["roles"] = self._roles.to_dict()
        frame.attrs["units"] = self.model.units_
        model = clone(self.model).set_params(floor=None, ceiling=None, verbose=False)
        model.set_params(random_state=self.seed % 2**32)
        model.set_params(blanks="auto" if self.under_curve.any() else "random")
        if chains := model.get_params().get("n_chains"):
            model.set_params(n_chains=(chains + 1) // 2)
        # The fit's scales stand, unless `log=` cannot ask for them: it allows no logits or zeros.
        if not self._fit.transform.logit.any() and (hi[:, self.log] > 0).all():
            model.set_params(log=self.columns[self.log].tolist())
        sweeps = self.model.n_iter_
        model.set_params(max_iter=max(sweeps // 3, min(sweeps, _FEWEST_SWEEPS)))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # The first fit has given them.
            return type(self)(model.fit(frame))

    def surprise(self, rows: Integers, cols: Integers, lo: Floats, hi: Floats) -> Floats:
        """Return the log of the two-sided tail probability of values for gaps, and the medians."""
        transform, posterior = self._fit.transform, self.model._posterior
        gaps = Cells.missing(
            rows.astype(np.int32), cols.astype(np.int32), self._training.cells.shape
        )
        posterior, own = posterior.about(gaps)
        centres, spreads = posterior.normals(own, self.model._predictor().threads)
        asked = transform.standardize(transform.onto_scale(replace(gaps, lo=lo, hi=hi)))
        tails = log_ndtr([asked.hi[:, None] - centres, centres - asked.lo[:, None]] / spreads)
        chances = logsumexp(tails, axis=2).min(axis=0) + np.log(2 / centres.shape[1])
        return np.array([chances, transform.restore(np.median(centres, axis=1), gaps.cols)])


def stack_draws(model: Any, n: int, *, random_state: Any = None) -> pd.DataFrame:
    """Return the table and `n` draws of it, one under another, as R's ``mice::as.mids`` reads them.

    Parameters
    ----------
    model : fitted BayesianImputer or BayesianMF
    n : int
    random_state : int or Generator, optional
        By default the seed of the fit.

    Returns
    -------
    DataFrame
        ``.imp`` numbers the draws from 1, and is 0 for the table itself, in which every cell that
        was not measured is NaN. ``.id`` numbers the rows from 1. Any row labels come next.

    Examples
    --------
    >>> import ivmf
    >>> model = ivmf.BayesianMF(ceiling=5, random_state=0).fit([[1, 2], [2, 4], [3, 5]])
    >>> stack_draws(model, 5).iloc[1:4]
       .imp  .id    0    1
    1     0    2  2.0  4.0
    2     0    3  3.0  NaN
    3     1    1  1.0  2.0
    """
    table = Imputations(model)
    tables = np.where(table.measured, table.lo, np.nan), *table.sample(n, random_state)
    stacked = table.whole(np.vstack(tables).T, len(tables))
    numbers, rows = np.divmod(np.arange(len(stacked)), len(table.rows))
    keys = pd.DataFrame({".imp": numbers, ".id": rows + 1})
    if not table.rows.equals(pd.RangeIndex(len(table.rows))):
        keys[".label"] = table.rows[rows].to_flat_index()
    return pd.concat([keys, stacked], axis=1)

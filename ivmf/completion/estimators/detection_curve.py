"""A fitted detection curve as users see it: in the data's units, and by label."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr

from ivmf._typing import Floats
from ivmf.completion.predictions import Fit


@dataclass(frozen=True, eq=False)
class DetectionCurve:
    """The chance that a value is left blank: a fitted model's ``detection_curve_``.

    With a value ``y`` and its row's threshold ``t``, both as natural logarithms if `log`, that is
    ``random_share + (1 - random_share) * Φ(slope * (t - y))``.

    Attributes
    ----------
    thresholds : Series
        By row, in the data's units: the value at which detection fails half of the time. It is NaN
        for a row with no value, whose blanks are taken as missing at random.
    slope : float
        The curve falls from 84% to 16% over ``2 / slope``.
    random_share : float
        The share of values that are blank whatever their size.
    log : bool
    columns : Index
        The columns that it applies to.

    Examples
    --------
    >>> import ivmf
    >>> table, _ = ivmf.datasets.make_intensities(random_state=0)
    >>> curve = ivmf.BayesianImputer(random_state=0).fit(table).detection_curve_
    >>> curve.chance([1, curve.thresholds.median(), 1e9]).round(1)
    array([1. , 0.5, 0. ])
    """

    thresholds: "pd.Series[float]"
    slope: float
    random_share: float
    log: bool
    columns: pd.Index

    @classmethod
    def of(cls, fit: Fit) -> Self | None:
        """Return the curve of a fit, if it has one."""
        if (curve := fit.curve) is None:
            return None
        transform, col = fit.transform, curve.columns.argmax()
        log, spread = bool(transform.log[col]), float(transform.spread[col])
        scaled = transform.centre[col] + spread * curve.thresholds[:-1]
        thresholds = pd.Series(np.exp(scaled) if log else scaled, fit.rows.index, name="threshold")
        columns = fit.cols.index[curve.columns[:-1]]
        return cls(thresholds, curve.slope / spread, curve.share, log, columns)

    def chance(self, values: ArrayLike, thresholds: ArrayLike | None = None) -> Floats:
        """Return the chance that each value would be left blank.

        Parameters
        ----------
        values : array_like
        thresholds : array_like, optional
            They broadcast against the values. By default the rows' median.

        Examples
        --------
        >>> curve = DetectionCurve(pd.Series([20.0]), 1.0, 0.0, False, pd.Index(["A"]))
        >>> curve.chance([19, 20, 21]).round(2)
        array([0.84, 0.5 , 0.16])
        """
        t = np.asarray(self.thresholds.median() if thresholds is None else thresholds, float)
        y = np.asarray(values, float)
        with np.errstate(divide="ignore"):
            faint = ndtr(self.slope * (np.log(t / np.maximum(y, 0)) if self.log else t - y))
        chances: Floats = self.random_share + (1 - self.random_share) * faint
        return chances

"""Probabilistic matrix factorization, of points and of ranges."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from ivmf._typing import Floats
from ivmf.completion.choices.candidates import decide_penalised
from ivmf.completion.data import Reading, read
from ivmf.completion.data.dataset import Dataset
from ivmf.completion.estimators.base import CompletionModel
from ivmf.completion.estimators.factorization import PenalisedMixin
from ivmf.completion.penalised.factors import Factors
from ivmf.completion.predictions import Fit


@dataclass(eq=False, repr=False)
class PMF(PenalisedMixin, CompletionModel):
    """Probabilistic matrix factorization by stochastic gradient descent.

    On points this is PMF. On ranges both ends are data: each has its own column factor, the row
    factor is shared, and `predict` gives the midpoint of the fitted ends. That is I-PMF or, with
    `align`, the AI-PMF of Li et al. (IEEE TKDE, doi:10.1109/TKDE.2019.2942310). For censored cells
    use `CMC` or `BayesianMF`.

    With the default steps, a table of points with up to 64 columns is solved by alternating least
    squares, which reaches the same objective's minimum more exactly.

    Parameters
    ----------
    n_components : int, optional
        The rank, which is at most the matrix's smaller side. By default 10; under ten columns,
        held-out cells choose it.
    align : bool, default=False
        Align the lower column factor to the upper one between epochs. That suits narrow ranges
        only: a component that sets the widths has opposite signs at the two ends, and is lost.
    biases : bool or "auto", default=True
        Add a bias for each row and column. "auto" does so if held-out cells favour it.
    alpha : float or "auto", default="auto"
        The weight, in the data's units, in ``½ Σ error² + ½ alpha (‖P‖² + ‖Q‖²)``. "auto" chooses
        it on held-out cells.
    learning_rate : float or "auto", default="auto"
        The first step, for data scaled to unit variance. "auto" is 0.1, and is shortened at cells
        whose large values would make it unstable.
    adaptive : bool, default=True
        Shrink each row's and each column's step as its errors add up.
    early_stopping : bool, default=True
        Stop when held-out cells no longer gain, then finish on all cells. The papers' plain form
        has a fixed `alpha`, and `biases`, `adaptive` and `early_stopping` off.
    log : "auto", bool or list of column labels, default="auto"
        The columns to model by their logarithms: by default those that logs explain better. Limits
        and results stay in the original units. Ranges get logs only on request.
    support : "auto", (lo, hi), mapping by column or None, default="auto"
        The values that are possible at all, inside which every prediction lies. By default that is
        ``(0, inf)`` for a table's columns with nothing negative, and the ends of a rating scale.
        Measured cells are never altered.
    max_iter : int, default=1000
        The most epochs in the search for `alpha`, and in the final fit.
    tol : float, default=1e-4
        Stop when an epoch lowers the objective by less than this share. Without `early_stopping`,
        0 runs `max_iter` epochs.
    random_state : int or RandomState, optional
        One seed gives one result, at any number of threads.
    n_jobs : int, optional
        Threads; by default all that are available.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    component_ends_ : ndarray of shape (2, rank, m)
        The column factors of the lower and of the upper ends. `components_` is their mean.
    row_factors_, components_ : ndarray of shape (n, rank) and (rank, m)
    row_biases_, col_biases_, col_scales_ : ndarray of shape (n,), (m,) and (m,)
        The model, or its logarithm in a column with logs, is the factors' product plus the biases.
        In each column, the rows' biases are multiplied by its entry of `col_scales_`.
    alpha_, biases_, n_components_
        The settings that were used.
    n_iter_, converged_, loss_history_
        The steps of the final fit, whether they converged, and the objective after each.
    columns_ : DataFrame
        By column: its role, scale and support, and how many cells of each kind it has.
    row_labels_, col_labels_ : ndarray or None
    undetermined_rows_, undetermined_cols_ : ndarray
        Those with fewer cells than the rank, whose estimates rest on the penalty.

    Examples
    --------
    >>> import numpy as np, ivmf
    >>> truth = np.outer(np.arange(1.0, 21), np.arange(1.0, 11))
    >>> X = truth.copy()
    >>> X[4, 4] = np.nan
    >>> model = ivmf.PMF(1, biases=False, random_state=0).fit(X)
    >>> model.predict(4, 4).round()
    np.float64(25.0)
    """

    n_components: int | None = None
    _: KW_ONLY
    align: bool = False
    biases: bool | Literal["auto"] = True
    alpha: float | Literal["auto"] = "auto"
    learning_rate: float | Literal["auto"] = "auto"
    adaptive: bool = True
    early_stopping: bool = True
    log: Any = "auto"
    support: Any = "auto"
    max_iter: int = 1000
    tol: float = 1e-4
    random_state: Any = None
    n_jobs: int | None = None
    verbose: bool = False

    _stored = (*PenalisedMixin._stored, "component_ends_", "_column_radii")

    @property
    def _reading(self) -> Reading:
        return Reading(self.log, takes_censored=False)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : Observations, IntervalArray, array_like, DataFrame or sparse matrix
            In a dense matrix NaN is missing; in a sparse one, an absent entry is.
        y : None
            Ignored.

        Examples
        --------
        >>> import ivmf
        >>> ivmf.PMF(1).fit([[1, 2], [2, 4], [3, float("nan")]])
        PMF(n_components=1)
        """
        self._check_settings()
        self._fit_to(read(X, y, self._reading, in_bands=self._in_bands), None)
        return self

    @property
    def _in_bands(self) -> bool:
        return True

    def _fit_to(self, data: Dataset, last: Fit | None) -> None:
        with self._fitting(data) as settings:
            problem, choices = decide_penalised(
                data,
                settings,
                n_components=self.n_components,
                solver="sgd",
                biases=self.biases,
                is_plain=self.alpha != "auto",
                usual_steps=self._usual_steps,
                both_ends=True,
            )
            steps = {"learning_rate": self.learning_rate, "adaptive": self.adaptive}
            options = steps | {"both_ends": True, "aligned": self.align}
            method = self._method(options, early_stopping=self.early_stopping)
            if choices.solver == "als":
                method = self._method({}, early_stopping=False)
            found = self._minimise(problem, choices, method, last)
        cols, self._column_radii = found.factors.cols, found.column_radii
        ends = np.array([cols - found.column_radii, cols + found.column_radii])[:, :-1, :-1]
        self.component_ends_ = found.choices.transform.restore_components(ends.mT)
        self._keep_minimum(
            data, problem, found._replace(factors=replace(found.factors, midpoints=True))
        )

    def predict_range(self, rows: ArrayLike, cols: ArrayLike) -> tuple[Floats, Floats]:
        """Return the fitted lower and upper end for each (row, column) pair.

        They estimate the range that the cell would hold, and are no measure of uncertainty. Ends
        that cross meet at the value of `predict`, as both do if the data were points. Each end is
        then held inside the column's support.

        Parameters
        ----------
        rows, cols : array_like
            As for `predict`.

        Returns
        -------
        lo, hi : ndarray

        Examples
        --------
        >>> import numpy as np, ivmf
        >>> lo = np.add.outer(np.arange(30.0), np.arange(20.0))
        >>> lo[4, 5] = np.nan
        >>> model = ivmf.PMF(1, random_state=0).fit(ivmf.IntervalArray(lo, lo + 4))
        >>> np.round(model.predict_range(4, 5))
        array([ 9., 13.])
        """
        predictor, (pairs, shape) = self._predictor(), self._pairs(rows, cols)
        factors, radii = predictor.fit.model, self._column_radii
        if radii is None:
            raise ValueError("a model from before ivmf 0.3 lacks its ends' biases: fit it again")
        assert isinstance(factors, Factors)

        def predict(cols: Floats) -> Floats:
            fit = replace(predictor.fit, model=replace(factors, cols=cols))
            return replace(predictor, fit=fit).predict(pairs).reshape(shape)

        mid = predict(factors.cols)
        lo, hi = predict(factors.cols - radii), predict(factors.cols + radii)
        return np.minimum(lo, mid), np.maximum(hi, mid)

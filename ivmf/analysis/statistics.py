"""Each column's mean, geometric mean and quartiles, and its share above a standard."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv, chdtri, stdtrit

from ivmf._inputs.labels import first_few
from ivmf._runtime.warn import warn
from ivmf._typing import Floats, Integers, Mask
from ivmf.analysis.imputations import Imputations
from ivmf.analysis.pooling import About, Estimate, check_interval, mixture
from ivmf.analysis.quantities import Quantities
from ivmf.analysis.regression.design import Design, Hypothesis
from ivmf.analysis.regression.likelihood import Outcomes, Regression
from ivmf.analysis.regression.subjects import Subjects, find_subjects
from ivmf.analysis.samples import Samples

_QUANTILES = {"q25": 0.25, "median": 0.5, "q75": 0.75}
# A lognormal's upper limit can be astronomical, so it stops at this multiple of the largest value.
# Twenty values miss a mean by so much less than once in a hundred, up to a log-SD of 3.
_FARTHEST_MEAN = 10


@dataclass(frozen=True)
class _Sample:
    """Some rows of the quantities, how they were sampled, and what their intervals are about."""

    of: Quantities
    subjects: Subjects | None
    level: float
    about: About

    @property
    def n(self) -> int:
        return len(self.of.lo)

    @property
    def df(self) -> float:
        """NaN for a single row or subject, which shows no variance."""
        return (self.subjects.count if self.subjects else self.n) - 1 or np.nan

    def moments(self, draws: Iterable[Floats]) -> tuple[Floats, Floats, Floats]:
        """Return each draw's column means, their variances, and each column's design effect.

        That is the variance of a mean, as a multiple of that of independent rows. It comes from the
        scatter of the subjects' totals. If nothing varies, it is the worst case.
        """
        sizes = np.bincount(self.subjects.codes) if self.subjects else np.ones(self.n)
        found = []
        with np.errstate(divide="ignore", invalid="ignore"):
            for draw in draws:  # One at a time stays in the cache.
                centred = draw - (mean := draw.mean(axis=0))
                between = squares = np.einsum("ij,ij->j", centred, centred)
                if self.subjects:
                    # A large subject pulls the mean toward itself, which hides some distance.
                    weights = (self.n - 1) / (self.n - sizes)
                    between = weights @ self.subjects.totals(centred, axis=0) ** 2
                found.append([mean, squares, between])
            means, squares, between = np.swapaxes(found, 0, 1)
            effect = between.sum(axis=0) / squares.sum(axis=0)
            effect = np.where(np.isfinite(effect), np.maximum(effect, 1), sizes @ sizes / self.n)
            return means, effect * squares / self.n / (self.n - 1), effect

    def pooled(
        self, values: Floats, variances: Floats, back: Callable[[Floats], Floats]
    ) -> Estimate:
        """Pool each draw's values. `variances` may have a middle axis, with one for each side."""
        sides = variances.reshape(len(values), -1, values.shape[1])
        result = mixture(values[:, None], sides, self.df, self.level, self.about)
        with np.errstate(over="ignore"):
            return Estimate(*map(back, (result.estimate[0], result.lower[0], result.upper[-1])))

    @cached_property
    def lognormal(self) -> Mask:
        """The columns with logs that hold no zero."""
        found: Mask = self.of.log & ~(self.of.draws.min(axis=(0, 1)) <= 0)
        return found

    def mean(self) -> Estimate:
        # A mean of skewed values is nearer to normal in logs, where its variance is relative.
        of = self.of
        means = of.draws.mean(axis=1)
        variances = self.moments(map(np.divide, of.draws, np.where(of.log, means, of.unit)))[1]
        found = self.pooled(of.to_scale(means), variances, of.from_scale)
        if self.about == "samples" or not self.lognormal.any() or np.isnan(self.df):
            return found
        # A small sample of a skewed column seldom holds the high values that make up its mean.
        skewed = np.full(len(of.log), np.nan)
        skewed[self.lognormal] = self._lognormal_limit()
        most = _FARTHEST_MEAN * of.draws.max(axis=1).mean(axis=0)
        limit = of.from_scale(skewed)
        if (is_cut := (limit > most) & (found.upper < most)).any():
            warn(
                f"{self.df + 1:.0f} independent samples are too few to bound the skewed mean of "
                f"{first_few(of.names[is_cut].tolist(), 20)}, so mean_upper is only "
                f"{_FARTHEST_MEAN} times the largest value: report a geometric mean or a quantile"
            )
        return found._replace(upper=np.fmax(found.upper, np.minimum(limit, most)))

    def _lognormal_limit(self) -> Floats:
        """Return the upper confidence limit of μ + σ² / 2, which is the log of a lognormal mean.

        It joins the limits of the two parts, from the censored likelihood, by Zou and Donner's
        (2008) recovery of variance estimates. Without censoring that is close to Land's H limit.
        """
        of, n, tail = self.of, self.n, (1 - self.level) / 2
        outcomes = Outcomes.of(*(of.to_scale(end).T[self.lognormal] for end in (of.lo, of.hi)))
        intercept = Hypothesis("mean", "mean", np.ones((1, 1)), n**-0.5)
        fit = Regression(outcomes, np.full((n, 1), n**-0.5), self.subjects, [intercept])
        mu, df, half_variance = fit.estimates()[:, 0], fit.total_df, fit.total**2 / 2
        by_mu = stdtrit(mu.df, 1 - tail) * mu.std_error
        by_sigma = half_variance * (df / chdtri(df, 1 - tail) - 1)
        with np.errstate(divide="ignore", invalid="ignore"):  # A column may have no spread.
            correlation = fit.covariance[:, 0] / mu.std_error * np.sqrt(2 * df)
        reach = np.sqrt(by_mu**2 + by_sigma**2 + 2 * correlation * by_mu * by_sigma)
        limit: Floats = outcomes.means + mu.estimate + half_variance + reach
        return limit

    def geometric_mean(self) -> Estimate:
        sign = np.where(self.of.draws.min(axis=(0, 1)) > 0, 1, np.nan)
        return self.pooled(*self.moments(np.log(sign * each) for each in self.of.draws)[:2], np.exp)

    def quantile(self, share: float, ordered: Floats) -> Estimate:
        """Each side's variance comes from the ranks two standard errors out (Woodruff, 1952)."""
        error = np.sqrt(share * (1 - share) / self.n)
        low, high = np.clip([share - 2 * error, share + 2 * error], 0, 1)
        ranks, parts = np.divmod((self.n - 1) * np.array([low, share, high]), 1)
        before, after = (ordered[:, np.minimum(ranks.astype(int) + k, self.n - 1)] for k in (0, 1))
        values = before + parts[:, None] * (after - before)
        scales = replace(self.of, log=self.lognormal)
        below, value, above = scales.to_scale(values.swapaxes(0, 1))
        slopes = np.stack([(value - below) / (share - low), (above - value) / (high - share)], 1)
        variances = (error * slopes) ** 2
        if self.subjects:
            variances *= self.moments(self.of.draws > values[:, 1:2])[2]
        return self.pooled(value, variances, scales.from_scale)

    def exceeding(self, standards: Floats) -> Estimate:
        """Return the share above each standard, with Clopper and Pearson's interval.

        Subjects and hidden cells lower the effective number of rows (Korn and Graubard, 1998).
        """
        above, tail = 1.0 * (self.of.filled() > standards), (1 - self.level) / 2
        shares = above.mean(axis=1)
        share = shares.mean(axis=0)
        if self.about == "samples":
            lower, upper = np.quantile(shares, [tail, 1 - tail], axis=0)
        else:
            hidden = shares.var(axis=0, ddof=1) / np.maximum(share * (1 - share), 1e-300)
            n = 1 / (self.moments(above)[2] / self.n + hidden)
            n *= (stdtrit(self.n - 1, tail) / stdtrit(self.df, tail)) ** 2
            lower = np.where(share > 0, betaincinv(n * share, n * (1 - share) + 1, tail), 0)
            upper = np.where(share < 1, betaincinv(n * share + 1, n * (1 - share), 1 - tail), 1)
        share[~self.of.seen & (np.ptp(shares, axis=0) > 0)] = np.nan  # The limits hide the answer.
        unknown = np.isnan(standards) | self.of.missing.all(axis=0)
        return Estimate(*np.where(unknown, np.nan, [share, lower, upper]))

    def table(self, standards: Floats | None) -> pd.DataFrame:
        """Return all the statistics."""
        of, ordered = self.of, np.sort(self.of.draws, axis=1)
        found: dict[str, tuple[Estimate, Callable[[Floats], Any]]] = {
            "mean": (self.mean(), np.mean),
            "geometric_mean": (self.geometric_mean(), lambda x: np.exp(np.log(x).mean())),
        }
        for name, share in _QUANTILES.items():
            found[name] = (
                self.quantile(share, ordered),
                partial(np.quantile, q=share, method="nearest"),
            )

        columns: dict[str, Any] = {"n": self.n}
        columns |= {"bounded": of.bounded.mean(axis=0), "missing": of.missing.mean(axis=0)}
        seen = of.seen & ~of.missing.all(axis=0)
        for name, (estimate, statistic) in found.items():
            ends = np.where(seen, estimate[1:], of.by_bounds(statistic))
            columns[name] = np.where(seen, estimate.estimate, np.nan)
            columns[f"{name}_lower"], columns[f"{name}_upper"] = ends
        if standards is not None:
            names = "standard", "exceeding", "exceeding_lower", "exceeding_upper"
            columns |= dict(zip(names, (standards, *self.exceeding(standards)), strict=True))
        return pd.DataFrame(columns, of.names)


def seen_in(table: Imputations, rows: Integers) -> Mask:
    """Return the columns with estimates here. Rows with only missing values would echo the rest."""
    seen: Mask = table.seen & ~table.missing[rows].all(axis=0)
    return seen


def warn_if_unknown(table: Imputations, groups: "pd.Series[Any]") -> None:
    """Warn if the draws were made without regard to these groups."""
    if not (table.informed_by(groups) or table.measured.all() or groups.name in table.columns):
        warn(
            "the model did not know these groups, so its estimates pull them together and "
            "differences come out too small: fit BayesianImputer with the groups among its "
            "covariates"
        )


def summary(
    model: Any,
    by: Any = None,
    *,
    standards: Mapping[Any, float] | None = None,
    totals: Mapping[Any, Sequence[Any]] | None = None,
    subject: Any = "auto",
    level: float = 0.9,
    about: About = "population",
) -> pd.DataFrame:
    """Return each column's mean, geometric mean and quartiles, with intervals.

    Parameters
    ----------
    model : fitted BayesianImputer or BayesianMF
    by : label or array_like, optional
        A column of classes, or a group for each row. Rows with no group are left out.
    standards : mapping from column or total to number, optional
        Also give the share of values above each standard, such as ``{"Pb": 10}``.
    totals : mapping from name to list of columns, optional
        Also summarise each of these sums, such as ``{"PFAS": ["PFOA", "PFOS"]}``.
    subject : "auto", label or None, default="auto"
        As for `regress`. The intervals then count subjects, and not rows, as independent.
    level : float, default=0.9
        The upper end of a 90% interval is the 95% upper confidence limit.
    about : {"population", "samples"}, default="population"
        Whether the intervals are for the population of which the rows are a random sample, or for
        these very rows, in which only the hidden cells are in doubt.

    Returns
    -------
    DataFrame
        By column or, with `by`, by group and column: `n`; the shares `bounded` and `missing`; and
        `mean`, `geometric_mean`, `q25`, `median` and `q75` in the data's units, each with its
        ``_lower`` and ``_upper``. With `standards`, also the `standard` and the share `exceeding`
        it, with its ends. A column with no measured value but its limit has no estimates, and its
        intervals are what the limits allow. A group with only missing values in a column has
        neither. ``attrs["subject"]`` is the subject or None.

    Examples
    --------
    >>> import ivmf
    >>> table, _ = ivmf.datasets.make_laboratory(random_state=0)
    >>> model = ivmf.BayesianImputer(random_state=0).fit(table)
    >>> summary(model, by="site").loc[("upstream", "Zn"), ["n", "bounded"]].tolist()
    [60.0, 0.0]
    >>> found = summary(model, totals={"Cd + Pb": ["Cd", "Pb"]}, standards={"Cd + Pb": 2})
    >>> bool(0 < found.loc["Cd + Pb", "exceeding_lower"] < 0.5)
    True
    """
    check_interval(level, about)
    table = Imputations.of(model)
    samples, quantities = Samples.of(table), Quantities.of(table, totals or {})
    limits = None if standards is None else quantities.by_name(standards, "standards")
    groups = pd.Series(0, range(len(table.rows))) if by is None else samples.groups(by)
    codes, labels = pd.factorize(groups, sort=True)
    if by is not None:
        warn_if_unknown(table, groups)
    subjects = find_subjects(samples, Design.of_groups(groups.name, codes), subject)
    parts = {}
    for k, label in enumerate(labels):
        own = subjects and Subjects.of(subjects.name, subjects.codes[codes[codes >= 0] == k])
        repeated = own if own and own.count < len(own.codes) else None
        parts[label] = _Sample(quantities.rows(codes == k), repeated, level, about).table(limits)
    found = parts[0] if by is None else pd.concat(parts, names=[groups.name, None])
    found.attrs["subject"] = subjects and subjects.name
    return found

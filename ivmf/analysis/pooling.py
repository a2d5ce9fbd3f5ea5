"""One answer from the analyses of several draws."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from ivmf._typing import Floats
from ivmf.completion.estimators.bayesian import check_level

About: TypeAlias = Literal["population", "samples"]

_MOST_STEPS, _TOLERANCE = 40, 1e-5  # of the range of the draws' own quantiles


class Estimate(NamedTuple):
    """An `estimate`, and the `lower` and `upper` ends of its interval.

    Examples
    --------
    >>> Estimate(0.5, 0.3, 0.6).lower
    0.3
    """

    estimate: Any
    lower: Any
    upper: Any


@dataclass(frozen=True)
class Pooled:
    """What `pool` returns. Each field has the shape of one draw's estimate.

    Attributes
    ----------
    estimate, lower, upper
        The mean of the estimates, and its interval.
    standard_error, df
        Those of the t distribution behind the interval.
    p_value
        Two-sided, against a true value of 0.

    Examples
    --------
    >>> float(pool([2, 2], [9, 9]).standard_error)
    3.0
    """

    estimate: Any
    lower: Any
    upper: Any
    standard_error: Any
    df: Any
    p_value: Any


def check_interval(level: float, about: str = "population") -> None:
    """Refuse a request for an interval that means nothing."""
    check_level(level)
    if about not in ("population", "samples"):
        raise ValueError(f"about must be 'population' or 'samples', not {about!r}")


def rubin(
    draws: Iterable[tuple[Floats, Floats]], df: Any, about: About
) -> tuple[Floats, Floats, Floats]:
    """Pool each draw's estimates and variances into the centre, scale and freedom of a t.

    One draw is held at a time. A statistic of these very samples has no sampling variance: only
    the draws differ.
    """
    count = 0
    mean = squares = within = np.zeros(())
    for count, (estimate, variance) in enumerate(draws, 1):
        step = estimate - mean
        mean = mean + step / count
        squares, within = squares + step * (estimate - mean), within + variance
    between = (1 + 1 / count) * squares / (count - 1)
    total = between + within / count if about == "population" else between
    with np.errstate(divide="ignore", invalid="ignore"):
        hidden = np.where(total > 0, between / total, 0)
        # Barnard and Rubin (1999): 1/df = hidden² / (count - 1) + 1/observed.
        observed = df * (1 - hidden) / (1 + 2 / (np.asarray(df) + 1))
        exact = np.isinf(df) | (hidden == 1)
        freedom = 1 / (hidden**2 / (count - 1) + np.where(exact, 0, 1 / observed))
    return mean, np.sqrt(total), freedom


def pooled(estimates: Floats, variances: Floats, df: Any, level: float, about: About) -> Pooled:
    """Apply Rubin's rules along the first axis."""
    mean, error, freedom = rubin(zip(estimates, variances, strict=True), df, about)
    with np.errstate(divide="ignore", invalid="ignore"):
        p_value = 2 * stdtr(freedom, -np.abs(mean) / error)
    reach = error * stdtrit(freedom, (1 + level) / 2)
    return Pooled(mean, mean - reach, mean + reach, error, freedom, p_value)


def mixture(estimates: Floats, variances: Floats, df: Any, level: float, about: About) -> Estimate:
    """Return an estimate, with an interval from the mixture of the draws' own.

    Where a limit hides nearly all of a group, its draws trail off on one side only, and Rubin's
    symmetric interval reaches far past the limit. The mixture does not (Zhou and Reiter, 2010).
    """
    if about == "samples":
        found = pooled(estimates, variances, df, level, about)
        return Estimate(found.estimate, found.lower, found.upper)
    mean, tail = estimates.mean(axis=0), (1 - level) / 2
    # A few draws understate the spread of them all.
    centres = mean + (estimates - mean) * np.sqrt(1 + 3 / len(estimates))
    # Normals with the same intervals as the t distributions are much quicker to search.
    widths = np.sqrt(variances) * stdtrit(df, tail) / ndtri(tail)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return Estimate(mean, *(_quantile(centres, widths, share) for share in (tail, 1 - tail)))


def _quantile(centres: Floats, widths: Floats, share: float) -> Floats:
    """Return a quantile of each mixture of normals, by Newton's method inside a bracket."""
    own = centres + widths * ndtri(share)
    shape, own = own.shape[1:], own.reshape(len(own), -1)
    centres, widths = (
        np.broadcast_to(each, (len(own), *shape)).reshape(own.shape) for each in (centres, widths)
    )
    lo, hi, x = own.min(axis=0), own.max(axis=0), own.mean(axis=0)
    tolerance, at = _TOLERANCE * (hi - lo), np.flatnonzero(lo < hi)
    for _ in range(_MOST_STEPS):
        if not len(at):
            break
        z = np.nan_to_num((x[at] - centres[:, at]) / widths[:, at])
        excess = ndtr(z).mean(axis=0) - share
        density = np.mean(np.exp(-z * z / 2) / widths[:, at], axis=0) / np.sqrt(2 * np.pi)
        lo[at], hi[at] = np.where(excess > 0, lo[at], x[at]), np.where(excess > 0, x[at], hi[at])
        new = x[at] - excess / density
        new = np.where((lo[at] <= new) & (new <= hi[at]), new, (lo[at] + hi[at]) / 2)
        moves, x[at] = np.abs(new - x[at]), new
        at = at[moves > tolerance[at]]
    return np.asarray(x.reshape(shape))


def pool(
    estimates: ArrayLike, variances: ArrayLike, *, level: float = 0.95, df: ArrayLike = np.inf
) -> Pooled:
    """Combine one analysis of several draws, by Rubin's rules.

    Parameters
    ----------
    estimates, variances : array_like of shape (draws, ...)
        Each draw's estimates, and their squared standard errors.
    level : float, default=0.95
    df : float or array_like, default=inf
        The degrees of freedom that the analysis would have with no hidden cell, such as the rows
        less the coefficients of a regression. Give it when the rows are few.

    Returns
    -------
    Pooled

    References
    ----------
    Barnard and Rubin (1999), Small-sample degrees of freedom with multiple imputation, Biometrika.

    Examples
    --------
    >>> result = pool([1.1, 0.9, 1.0, 1.2, 0.8], [0.04] * 5, df=58)
    >>> print(f"{result.estimate:.2f} ({result.lower:.2f} to {result.upper:.2f})")
    1.00 (0.43 to 1.57)
    """
    check_interval(level)
    values, spreads, freedom = (np.asarray(each, float) for each in (estimates, variances, df))
    if values.shape != spreads.shape:
        raise ValueError(
            f"estimates has shape {values.shape} and variances {spreads.shape}: give one variance "
            "for each estimate"
        )
    if values.ndim == 0 or len(values) < 2:
        raise ValueError("pooling needs at least two draws, along the first axis")
    if (spreads < 0).any():
        raise ValueError("variances holds a negative number: give squared standard errors")
    if not (freedom > 0).all():
        raise ValueError(f"df must be positive, not {df!r}")
    return pooled(values, spreads, freedom, level, "population")

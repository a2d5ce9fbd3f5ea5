"""A mixture of factor analysers, which predicts the gaps of a row from the rest of it.

One analyser says that a row is ``mean + loadings @ t + noise``, with standard normal t and
independent noise. It is fitted by variational EM, with a prior that switches off the factors that
the data do not support (Bishop, "Variational principal components", 1999). Nothing is random.

Rows come as an array of shape (n, m, 2), since a cell's two numbers are known or missing together.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ivmf._typing import Integers, Mask
from ivmf.decomposition.eigen import eigenpairs_of_array
from ivmf.decomposition.operators import Array, evenly_spread

# Columns have unit variance, of which noise keeps at least the first share.
_LEAST_NOISE, _FIRST_NOISE = 1e-10, 0.1
_MOST_STEPS, _MOST_ANALYSERS = 100, 16
_ROWS_PER_FACTOR = 5  # that an analyser needs, counting its mean and noise as two more
_HELD_OUT = 0.1  # the share of the known cells that decide how many analysers to have
_POOLED_ROWS = 2  # A column's noise is drawn toward that of all columns with the weight of these.
_LEAST_CERTAIN = 0.05  # A factor goes when this little of its loadings' size is more than doubt.
_TOLERANCE = 1e-3  # the gain in log-likelihood for each known number at which a fit stops


class Gappy(NamedTuple):
    """Rows with zeros in their gaps. Those with the same gaps share a pattern, and a solve."""

    values: Array
    known: Array  # (n, m): 1 or 0
    patterns: Array
    pattern_of: Integers
    varies: Mask  # (m, 2): a constant column is all zeros

    @classmethod
    def of(cls, values: Array, known: Mask) -> Gappy:
        """Group the rows."""
        packed = np.ascontiguousarray(np.packbits(known, axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, first, pattern_of = np.unique(keys, return_index=True, return_inverse=True)
        ones = known.astype(np.float64)
        values = np.where(known[..., None], values, 0)
        return cls(values, ones, ones[first], pattern_of, np.any(values, axis=0))


class _Posterior(NamedTuple):
    """Each row's factors, their covariance for each pattern, and the row's log-likelihood."""

    factors: Array
    covariance: Array
    evidence: Array


class _Doubt(NamedTuple):
    """How uncertain the loadings are, while they are being fitted."""

    precision: Array | float = 0.0  # (m, q, q): what that adds to the precision of a row's factors
    variance: Array | float = 0.0  # (q,): summed over each factor's loadings


@dataclass(frozen=True, eq=False)
class Analyser:
    """One Gaussian of low rank, and its share of the rows."""

    share: float
    mean: Array  # (m, 2)
    loadings: Array  # (m, 2, q)
    noise: Array  # (m, 2): variances

    def infer(self, rows: Gappy, doubt: Array | float = 0.0) -> _Posterior:
        """Condition on the known cells. `doubt` is what uncertain loadings add to a precision."""
        (n, m), q = rows.known.shape, self.loadings.shape[2]
        weighted = self.loadings / self.noise[..., None]
        by_column = (weighted.mT @ self.loadings + doubt).reshape(m, -1)
        precision = (rows.patterns @ by_column).reshape(len(rows.patterns), q, q) + np.eye(q)
        covariance = np.asarray(np.linalg.inv(precision), np.float64)
        offsets = (rows.values - self.mean).reshape(n, -1) * np.repeat(rows.known, 2, axis=1)
        pull = offsets @ weighted.reshape(2 * m, q)
        factors = np.einsum("ijk,ik->ij", covariance[rows.pattern_of], pull)
        volume = rows.patterns @ np.log(self.noise).sum(axis=1) + np.linalg.slogdet(precision)[1]
        distance = offsets**2 @ (1 / self.noise.ravel()) - np.einsum("ij,ij->i", pull, factors)
        evidence = np.log(self.share) - (distance + volume[rows.pattern_of]) / 2
        return _Posterior(factors, covariance, evidence)

    def rows_at(self, factors: Array) -> Array:
        """Return the rows that `factors` give, without noise."""
        flat = factors @ self.loadings.reshape(self.mean.size, -1).T + self.mean.ravel()
        return flat.reshape(len(factors), *self.mean.shape)


def predict(mixture: list[Analyser], rows: Gappy) -> Array:
    """Return the expectation of every cell, without its own noise, given its row's known cells."""
    posteriors = [analyser.infer(rows) for analyser in mixture]
    total = np.zeros_like(rows.values)
    for analyser, posterior, weights in zip(
        mixture, posteriors, _memberships(posteriors)[0], strict=True
    ):
        total += weights[:, None, None] * analyser.rows_at(posterior.factors)
    return total


def _memberships(posteriors: list[_Posterior]) -> tuple[Array, float]:
    """Return each analyser's probability for each row, and the log-likelihood of all rows."""
    evidence = np.array([posterior.evidence for posterior in posteriors])
    top = evidence.max(axis=0)
    odds = np.exp(evidence - top)
    total = odds.sum(axis=0)
    return odds / total, float((top + np.log(total)).sum())


def principal_analyser(values: Array, most_factors: int) -> Analyser:
    """Return probabilistic PCA of centred rows without gaps, which has a closed form."""
    flat = values.reshape(len(values), -1)
    (n, d), varying = flat.shape, int(np.count_nonzero(flat.any(axis=0)))
    q = max(1, min(most_factors, n // 2, varying - 1))
    squares, vectors = eigenpairs_of_array(flat.T @ flat if n >= d else flat @ flat.T, q)
    variances = np.maximum(squares / n, _LEAST_NOISE)
    axes = vectors if n >= d else flat.T @ vectors / np.sqrt(n * variances)
    rest = max((np.vdot(flat, flat) / n - variances.sum()) / max(varying - q, 1), _LEAST_NOISE)
    loadings = axes * np.sqrt(np.maximum(variances - rest, _LEAST_NOISE))
    noise = np.full(values.shape[1:], rest)
    return Analyser(1.0, np.zeros_like(noise), loadings.reshape(*noise.shape, q), noise)


def fit_mixture(values: Array, known: Mask, most_factors: int) -> list[Analyser]:
    """Fit one analyser, then split each in two for as long as that predicts held-out cells better.

    The likelihood cannot judge that. It rewards an analyser for rows with tied values, such as
    ratings without width, however little those say about the gaps.
    """
    held_out = known & (evenly_spread(np.arange(known.size)).reshape(known.shape) < _HELD_OUT)
    held_out &= known.sum(axis=0) * _HELD_OUT > 2  # A column with few cells needs them all.
    rows, rest = Gappy.of(values, known), Gappy.of(values, known & ~held_out)

    def errors(mixture: list[Analyser]) -> Array:
        return np.asarray(((predict(mixture, rest) - values)[held_out] ** 2).sum(axis=1))

    first = principal_analyser(rest.values, most_factors)
    # Without noise, EM would never leave its start.
    mixture = _improve([replace(first, noise=first.noise + _FIRST_NOISE)], rest)
    while 2 * len(mixture) <= _MOST_ANALYSERS:
        needed = 2 * _ROWS_PER_FACTOR * sum(each.loadings.shape[2] + 2 for each in mixture)
        if len(values) < needed:
            break
        larger = _improve([half for each in mixture for half in _split(each)], rest)
        gains = errors(mixture) - errors(larger)
        if len(larger) <= len(mixture) or gains.sum() <= np.linalg.norm(gains):  # a standard error
            break
        mixture = larger
    return _improve(mixture, rows)


def _split(analyser: Analyser) -> list[Analyser]:
    """Cut an analyser across its strongest factor, into halves with a half-normal's moments."""
    step, loadings = np.sqrt(2 / np.pi) * analyser.loadings[..., 0], analyser.loadings.copy()
    loadings[..., 0] *= np.sqrt(1 - 2 / np.pi)
    means = analyser.mean - step, analyser.mean + step
    return [Analyser(analyser.share / 2, mean, loadings, analyser.noise) for mean in means]


def _improve(mixture: list[Analyser], rows: Gappy) -> list[Analyser]:
    """Run EM."""
    states = [(analyser, _Doubt()) for analyser in mixture]
    before, tolerance = -np.inf, _TOLERANCE * 2 * rows.known.sum()
    for _ in range(_MOST_STEPS):
        posteriors = [analyser.infer(rows, doubt.precision) for analyser, doubt in states]
        memberships, evidence = _memberships(posteriors)
        if abs(evidence - before) < tolerance:
            break
        before = evidence
        states = [
            _update(analyser, doubt, rows, posterior, weights)
            for (analyser, doubt), posterior, weights in zip(
                states, posteriors, memberships, strict=True
            )
            if weights.sum() > 0.5
        ]
    return [analyser for analyser, _ in states]


def _update(
    old: Analyser, doubt: _Doubt, rows: Gappy, posterior: _Posterior, weights: Array
) -> tuple[Analyser, _Doubt]:
    """Regress each column on the factors of the rows that know it."""
    (n, m), q, count = rows.known.shape, old.loadings.shape[2], weights.sum()
    design = np.column_stack([posterior.factors, np.ones(n)])
    weighted = design * weights[:, None]
    outer = np.einsum("ij,ik->ijk", weighted, design).reshape(n, -1)
    normal = (rows.known.T @ outer).reshape(m, q + 1, q + 1)
    in_pattern = np.bincount(rows.pattern_of, weights, len(rows.patterns))
    spread = in_pattern[:, None] * posterior.covariance.reshape(len(in_pattern), -1)
    normal[:, :q, :q] += (rows.patterns.T @ spread).reshape(m, q, q)
    flat = rows.values.reshape(n, -1)
    cross = (flat.T @ weighted).reshape(m, 2, q + 1)

    # A factor's loadings share a prior variance, which shrinks to nothing if they are not needed.
    sizes = (old.loadings**2).sum(axis=(0, 1)) + doubt.variance
    ridge = np.append(max(rows.varies.sum(), 1) / (sizes + 1e-30), 1.0)
    inverse = np.linalg.inv(normal[:, None] / old.noise[..., None, None] + np.diag(ridge))
    inverse[~rows.varies] = 0
    fitted = np.einsum("jeab,jeb->jea", inverse, cross) / old.noise[..., None]
    moments = inverse + fitted[..., None] * fitted[..., None, :]
    errors = (weights @ flat**2).reshape(m, 2) - 2 * (fitted * cross).sum(axis=2)
    errors += np.einsum("jeab,jab->je", moments, normal)
    counts = normal[:, q, q, None]
    pooled = errors.sum(axis=0) / counts.sum()
    noise = (errors + _POOLED_ROWS * pooled) / (counts + _POOLED_ROWS)
    noise = np.maximum(noise * rows.varies, _LEAST_NOISE)

    # Making the factors standard again, and their loadings orthogonal, saves most of EM's steps.
    centre = weighted[:, :q].sum(axis=0) / count
    scatter = (weighted[:, :q].T @ posterior.factors + spread.sum(axis=0).reshape(q, q)) / count
    root = np.linalg.cholesky(scatter - np.outer(centre, centre))
    sizes, axes = np.linalg.eigh(root.T @ moments[..., :q, :q].sum(axis=(0, 1)) @ root)
    sizes, turn = sizes[::-1], root @ axes[:, ::-1]
    certain = ((fitted[..., :q] @ turn) ** 2).sum(axis=(0, 1))
    keep = (certain > _LEAST_CERTAIN * sizes) | (np.arange(q) == 0)
    turn, mean = turn[:, keep], fitted[..., q] + fitted[..., :q] @ centre
    precision = turn.T @ (inverse[..., :q, :q] / noise[..., None, None]).sum(axis=1) @ turn
    new = Analyser(float(count / n), mean, fitted[..., :q] @ turn, noise)
    return new, _Doubt(precision, np.maximum(sizes - certain, 0)[keep])

"""ISVD0 to ISVD4 and their linear-programming competitor, as published.

Li, Di Mauro, Candan and Sapino, "Matrix Factorization with Interval-Valued Data", IEEE TKDE,
doi:10.1109/TKDE.2019.2942310. The input is ``X = [L, H]``. Products are the paper's endpoint
products: with one real operand, the cell-wise minimum and maximum of the two ends' products.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from ivmf._runtime.advice import Advice
from ivmf._runtime.warn import warn
from ivmf.decomposition.factors import Decomposition, Ends, Target, reciprocal, to_target
from ivmf.decomposition.interval_operator import IntervalOperator
from ivmf.decomposition.operators import Array, Operator
from ivmf.decomposition.spectra import Spectra, Spectrum
from ivmf.linalg import align

Alignment = Literal["optimal", "stable", "greedy"]

_SMALLEST_INVERTED = 0.1


def isvd0(spectra: Spectra, rank: int, target: Target, alignment: Alignment) -> Decomposition:
    """Average, then decompose."""
    X, spectrum = spectra.X, spectra.of_midpoint.leading(rank)
    V = spectrum.vectors()
    U = (X.mid @ V.mid) * reciprocal(spectrum.S.mid)
    return to_target(X, Ends(U, U), spectrum.S, V, target)


def isvd1(spectra: Spectra, rank: int, target: Target, alignment: Alignment) -> Decomposition:
    """Decompose each end, then align."""
    X = spectra.X
    aligned = _align(X, spectra.of_ends.leading(rank), alignment)
    return to_target(X, _project_each_end(X, aligned), aligned.S, _V(aligned, target), target)


def isvd2(spectra: Spectra, rank: int, target: Target, alignment: Alignment) -> Decomposition:
    """Decompose the Gram matrix, align, and find U end by end."""
    X = spectra.X
    aligned = _align(X, spectra.of_gram.leading(rank), alignment)
    return to_target(X, _project_each_end(X, aligned), aligned.S, _V(aligned, target), target)


def isvd3(spectra: Spectra, rank: int, target: Target, alignment: Alignment) -> Decomposition:
    """Decompose the Gram matrix, align, and solve for U."""
    X = _operand(spectra.X, target)
    aligned = _align(X, spectra.of_gram.leading(rank), alignment)
    return to_target(X, _solve_for_U(X, aligned), aligned.S, _V(aligned, target), target)


def isvd4(spectra: Spectra, rank: int, target: Target, alignment: Alignment) -> Decomposition:
    """Decompose the Gram matrix, align, solve for U, and solve again for V."""
    X = _operand(spectra.X, target)
    aligned = _align(X, spectra.of_gram.leading(rank), alignment)
    U = _solve_for_U(X, aligned)
    return to_target(X, U, aligned.S, _solve_for_V(X, U, aligned.S), target)


def lp(spectra: Spectra, rank: int, target: Target, alignment: Alignment) -> Decomposition:
    """Bound the Gram matrix's eigenpairs, which leaves nothing to align, and find U end by end."""
    X, bounds = spectra.X, spectra.of_linear_programs.leading(rank)
    V = bounds.vectors()
    if not X.is_point and (count := np.count_nonzero(((V.hi == 1) & (V.lo <= 0)).all(axis=0))):
        warn(
            Advice(
                f"{count} of {rank} components are undetermined, because the ranges are too wide "
                "for method 'lp' to tell their eigenvalues apart",
                "use {}",
                {"method": "joint"},
            ),
            RuntimeWarning,
        )
    return to_target(X, _project_each_end(X, bounds), bounds.S, V, target)


def _align(X: IntervalOperator, spectrum: Spectrum, alignment: Alignment) -> Spectrum:
    """Reorder and flip the lower end's vectors to match the upper end's."""
    S, V, basis = spectrum
    if V.lo is V.hi:
        return spectrum
    order, signs = X.processes.broadcast(align(V.lo, V.hi, method=alignment))
    return Spectrum(Ends(S.lo[order], S.hi), _fill_in(Ends(V.lo[:, order] * signs, V.hi)), basis)


def _fill_in(V: Ends) -> Ends:
    """Give an end that has run out of rank the other's vectors, which its zero core cancels."""
    return Ends(np.where(V.lo.any(axis=0), V.lo, V.hi), np.where(V.hi.any(axis=0), V.hi, V.lo))


def _project_each_end(X: IntervalOperator, spectrum: Spectrum) -> Ends:
    """U_lo = L V_lo / s_lo and U_hi = H V_hi / s_hi."""
    S, V, basis = spectrum
    lo = X.lo @ (basis @ (V.lo * reciprocal(S.lo)))
    hi = X.hi @ (basis @ (V.hi * reciprocal(S.hi)))
    lo[:, S.lo == 0], hi[:, S.hi == 0] = hi[:, S.lo == 0], lo[:, S.hi == 0]  # as in _fill_in
    return Ends(lo, hi)


def _solve_for_U(X: IntervalOperator, spectrum: Spectrum) -> Ends:
    """U = X inverse(V)' inverse(S)."""
    S, V, basis = spectrum.S.mid, spectrum.V.mid, spectrum.basis
    weights = basis @ (V @ _inverse_of_gram(V.T @ V) * reciprocal(S))
    return _endpoint_product(X, lambda end: end @ weights)


def _solve_for_V(X: IntervalOperator, U: Ends, S: Ends) -> Ends:
    """V = X' inverse(U)' inverse(S)."""
    U_mid = U.mid
    weights = U_mid @ (_inverse_of_gram(X.processes.sum(U_mid.T @ U_mid)) * reciprocal(S.mid))
    return _endpoint_product(X, lambda end: end.transpose_times(weights))


def _inverse_of_gram(gram: Array) -> Array:
    """Given F'F, return the W for which F W is the transposed, truncated pseudo-inverse of F."""
    values, vectors = np.linalg.eigh(gram)
    kept = values >= _SMALLEST_INVERTED**2
    return np.asarray((vectors[:, kept] / values[kept]) @ vectors[:, kept].T)


def _endpoint_product(X: IntervalOperator, product: Callable[[Operator], Array]) -> Ends:
    lo = product(X.lo)
    return Ends(lo, lo if X.is_point else product(X.hi)).sorted()


def _operand(X: IntervalOperator, target: Target) -> IntervalOperator:
    """Targets b and c keep only a product's midpoint, which is the product of the midpoint."""
    return X if target == "a" else replace(X, lo=X.mid, hi=X.mid)


def _V(spectrum: Spectrum, target: Target) -> Ends:
    """Return the vectors or, for targets b and c, just their midpoints."""
    mid = spectrum.V.mid
    return (spectrum if target == "a" else spectrum._replace(V=Ends(mid, mid))).vectors()

"""From a table of features to the terms of a regression, by a rule that later tables follow too."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ivmf._inputs.roles import LEAST_NUMBERS
from ivmf._runtime.advice import worded
from ivmf._typing import Floats, Integers
from ivmf.completion.data.covariates import Covariate
from ivmf.completion.subspace import principal_axes

# A number's deviation is made that of an even indicator, so that one prior suits both.
NUMBER_SCALE = 0.5
# Terms of which a larger share is not 0 are multiplied faster as a dense array.
DENSE_SHARE = 0.15
# The terms' Gram matrix is decomposed, so of more terms and lines only the most varied terms stay.
MOST_FEATURES = 2048


def _classes(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Return classes by row number. A list, or text such as ``Drama|War``, holds several."""
    split = [each.split("|") if isinstance(each, str) else each for each in column.tolist()]
    names = pd.Series(split, dtype=object).explode().dropna().astype(str)
    return names.str.strip().str.removesuffix(".0")  # A code stays the same when a NaN joins it.


def _as_numbers(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Convert truth values, and numbers that one stray word has made pandas read as text."""
    if column.dtype.kind == "b":
        return column.astype(float)
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.IntervalDtype):
        return column
    numbers = pd.to_numeric(column.astype(str), errors="coerce").astype(float)
    return numbers if numbers.count() >= LEAST_NUMBERS * column.count() else column


def _learn(column: "pd.Series[Any]") -> Covariate:
    """Return a column's centre and spread, or the classes that recur in it."""
    is_text = pd.api.types.is_string_dtype(column.dtype)
    are_codes = is_text and column.dropna().astype(str).duplicated(keep=False).mean() > 0.5
    if not are_codes and not isinstance(column.dtype, pd.CategoricalDtype):
        column = _as_numbers(column)
    if column.dtype.kind in "iuf":
        values = column.to_numpy(float, na_value=np.nan)
        if ((values == 0) | (values == 1)).all():  # Its term is then the value itself.
            return Covariate(column.name, [], 0.0, NUMBER_SCALE)
    elif column.dtype.kind not in "mM" and not isinstance(column.dtype, pd.IntervalDtype):
        counts = _classes(column).value_counts()
        return Covariate(column.name, sorted(counts.index[counts > 1]))
    return Covariate.of(column)


def _terms_of(column: "pd.Series[Any]", feature: Covariate) -> sparse.csc_array:
    if feature.centre is not None:
        return sparse.csc_array(NUMBER_SCALE * feature.terms(_as_numbers(column)))
    classes = _classes(column)
    codes = pd.Index(feature.levels, dtype=object).get_indexer(pd.Index(classes))
    places = classes.index.to_numpy()[codes >= 0], codes[codes >= 0]
    return sparse.csc_array((np.ones(len(places[0]), bool), places), (len(column), feature.size))


def _as_fastest(terms: Any) -> Any:
    return terms.toarray() if terms.nnz > DENSE_SHARE * np.prod(terms.shape) else terms


@dataclass(frozen=True)
class Encoder:
    """Each column of a DataFrame gives some terms, and each of a sparse matrix is one.

    Those that are `kept` are multiplied by their `scales`. If they outnumber the fitted ids, they
    are then projected on a `basis` that keeps those ids' inner products.
    """

    features: list[Covariate] | None  # None for a sparse matrix.
    width: int  # The number of columns.
    kept: Integers
    scales: Floats
    basis: Floats | None

    @property
    def size(self) -> int:
        """The number of terms in the regression."""
        return len(self.kept) if self.basis is None else self.basis.shape[1] + 1

    @classmethod
    def learn(cls, table: Any, name: str) -> tuple[Self, sparse.csr_array]:
        """Return the rule for a table, and the table's terms. None of them has only one line."""
        features = None
        if isinstance(table, pd.DataFrame):
            features = [_learn(column) for _, column in table.infer_objects().items()]
        terms = _all_terms(table, features, name)
        kept = np.flatnonzero(np.diff(terms.indptr) > 1)
        if not len(kept):
            what = " says nothing that two ids share: give numbers that vary, or classes that recur"
            raise ValueError(worded({name: None}, what))
        terms = terms[:, kept]
        scales = np.ones(len(kept)) if features else 1 / abs(terms).max(axis=0).toarray().ravel()
        terms = (terms @ sparse.diags_array(scales)).tocsr()
        if min(terms.shape) > MOST_FEATURES:
            variances = terms.power(2).mean(axis=0) - terms.mean(axis=0) ** 2
            varied = np.sort(np.argsort(-variances, kind="stable")[:MOST_FEATURES])
            kept, scales, terms = kept[varied], scales[varied], terms[:, varied]
        encoder = cls(features, table.shape[1], kept, scales, None)
        if terms.shape[1] > terms.shape[0]:
            squares, axes = principal_axes(_as_fastest(terms).T)
            encoder = replace(encoder, basis=terms.T @ (axes / np.sqrt(squares)))
        return encoder, terms

    def terms(self, table: Any, name: str) -> sparse.csr_array:
        """Return a later table's terms. Its columns meet the fitted ones by name, or in order."""
        labels = [each.label for each in self.features or ()]
        is_frame = isinstance(table, pd.DataFrame)
        are_named = is_frame and labels and labels != list(range(self.width))
        if are_named and not isinstance(table.columns, pd.RangeIndex):
            for label in pd.Index(labels).difference(table.columns, sort=False):
                what = f" has no column {label!r}, which the fit had: add it, empty if not known"
                raise ValueError(worded({name: None}, what))
            table = table if table.columns.tolist() == labels else table[labels]
        if table.shape[1] != self.width:
            what = f" has {table.shape[1]:,} columns, and the fit's had {self.width:,}: give those"
            raise ValueError(worded({name: None}, what))
        if self.features and not is_frame:
            table = pd.DataFrame(table.toarray())
        terms = _all_terms(table, self.features, name)[:, self.kept]
        return sparse.csr_array(terms @ sparse.diags_array(self.scales))

    def project(self, terms: sparse.csr_array) -> Any:
        """Return the terms of the regression, dense or sparse.

        After a projection, the last is the length that it lost. That is 0 for a fitted id, so its
        effect keeps the prior, as the effects of the lost directions would have.
        """
        if self.basis is None:
            return _as_fastest(terms)
        projected, lengths = terms @ self.basis, terms.power(2).sum(axis=1)
        lost = lengths - np.vecdot(projected, projected)
        return np.column_stack([projected, np.sqrt(lost * (lost > 1e-8 * lengths))])


def _all_terms(table: Any, features: list[Covariate] | None, name: str) -> sparse.csc_array:
    if features is not None:
        columns = (column for _, column in table.infer_objects().items())
        return sparse.hstack(list(map(_terms_of, columns, features)), "csc", float)
    terms = sparse.csc_array(table, dtype=float, copy=True)
    terms.sum_duplicates()
    terms.eliminate_zeros()
    if not np.isfinite(terms.data).all():
        raise ValueError(f"{name} holds NaN or infinity: give a DataFrame, which may have gaps")
    return terms

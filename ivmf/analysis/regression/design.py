"""From a formula to a design, and to the hypotheses that can be tested in it."""

import difflib
import keyword
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ivmf._inputs.labels import first_few
from ivmf._typing import Floats, Integers, Mask
from ivmf.analysis.regression.variables import as_variable
from ivmf.analysis.samples import Samples

MOST_COEFFICIENTS = 300
# With columns of unit length, a singular value under this is a dependence among them.
_COLLINEAR = 1e-9


@dataclass(frozen=True)
class Hypothesis:
    """That a coefficient is 0, or all those of a term are: ``contrasts @ coordinates == 0``.

    The coordinates are those of the mean in the design's basis. The contrasts are orthonormal, and
    there are none if other terms can explain all that this one does. A coefficient is `unit` times
    its contrast. A joint hypothesis has no unit.
    """

    name: str
    term: str
    contrasts: Floats
    unit: float = np.nan

    @property
    def is_joint(self) -> bool:
        """Whether it is about several coefficients, and so has no estimate."""
        return bool(np.isnan(self.unit))


@dataclass(frozen=True)
class Design:
    """A linear model of the `rows` in which every variable is known."""

    rows: Mask
    variables: pd.DataFrame  # by their labels in the table
    basis: Floats  # orthonormal columns that span the model matrix
    hypotheses: list[Hypothesis]

    @classmethod
    def of(cls, samples: Samples, formula: str) -> Self:
        """Return the design that a formula makes of a table's columns."""
        if not isinstance(formula, str):
            raise TypeError(f"formula must be text, such as 'site + year', not {formula!r}")
        labels = {str(label): label for label in samples.labels}
        quoted, names = _quote_names(formula.strip().removeprefix("~"), labels)
        as_classes = set(re.findall(r"\bC\(\s*`?(.+?)`?\s*[,)]", quoted))
        variables = pd.DataFrame(index=range(len(samples.rows)))
        for name in names:
            variables[name] = as_variable(samples.column(labels[name]), name in as_classes)
        rows = variables.notna().all(axis=1).to_numpy()
        variables = _varying(variables[rows].reset_index(drop=True))
        matrix, terms, coefficients = _model_matrix(quoted, variables, list(labels))
        if len(wrong := np.argwhere(~np.isfinite(matrix))):
            (row, column), *_ = wrong
            raise ValueError(
                f"row {samples.rows[rows].tolist()[row]!r}: {coefficients[column]} is "
                f"{matrix[row, column]}, and a design needs finite numbers"
            )
        variables.columns = pd.Index([labels[name] for name in names], tupleize_cols=False)
        return cls._of_matrix(rows, variables, matrix, terms, coefficients)

    @classmethod
    def of_groups(cls, name: Any, codes: Integers) -> Self:
        """Return the design of one factor, whose only hypothesis is that the groups are alike.

        Of two groups, it estimates the first less the second. A negative code leaves a row out.
        """
        rows, count = codes >= 0, int(codes.max())
        _refuse_too_many(count)
        matrix = np.equal.outer(codes[rows], np.arange(count)).astype(float)
        term = "group" if name is None else str(name)
        variables = pd.DataFrame({name: codes[rows]} if count else {}, range(len(matrix)))
        design = cls._of_matrix(rows, variables, matrix, {term: list(range(count))}, [term] * count)
        return replace(design, hypotheses=design.hypotheses[:1])

    @classmethod
    def _of_matrix(
        cls,
        rows: Mask,
        variables: pd.DataFrame,
        matrix: Floats,
        terms: Mapping[str, list[int]],
        coefficients: list[str],
    ) -> Self:
        """Return the design of an intercept and a `matrix`, whose columns belong to the `terms`."""
        n = len(matrix)
        sizes = np.abs(matrix).max(axis=0, initial=1e-300)
        centred = matrix / sizes - (matrix / sizes).mean(axis=0)
        lengths = np.linalg.norm(centred, axis=0)
        lengths[lengths < 1e-13 * np.sqrt(n)] = np.inf  # a constant column
        basis, singular, axes = np.linalg.svd(centred / lengths, full_matrices=False)
        rank = np.count_nonzero(singular > _COLLINEAR)
        coordinates = singular[:rank, None] * axes[:rank]  # of each column

        def beyond_the_rest(own: list[int]) -> Floats:
            """Return the directions that only these columns reach."""
            directions, reach, _ = np.linalg.svd(np.delete(coordinates, own, axis=1))
            return directions.T[np.count_nonzero(reach > _COLLINEAR) :]

        def hypotheses() -> Iterator[Hypothesis]:
            for term, own in terms.items():
                if len(own) > 1:
                    yield Hypothesis(term, term, np.pad(beyond_the_rest(own), [(0, 0), (1, 0)]))
                for k in own:
                    # A coefficient is estimable if no dependence among the columns involves it.
                    estimable = axes[:rank, k] @ axes[:rank, k] > 1 - _COLLINEAR
                    contrast = np.append(0, axes[:rank, k] / singular[:rank])
                    length = np.linalg.norm(contrast) if estimable else 1
                    unit = float(length / lengths[k] / sizes[k])
                    contrasts = contrast[None][: int(estimable)] / length
                    yield Hypothesis(coefficients[k], term, contrasts, unit)

        basis = np.column_stack([np.full(n, n**-0.5), basis[:, :rank]])
        return cls(rows, variables, basis, list(hypotheses()))


def _quote_names(formula: str, labels: Mapping[str, Any]) -> tuple[str, list[str]]:
    """Return the formula with backticks round the names that need them, and the names in it.

    So ``Depth (m) + site`` means what it says. A name that is a number must come with backticks.
    """
    present = [name for name in labels if name in formula and re.search(r"[^\d\s.]", name)]
    bare = "|".join(map(re.escape, sorted(present, key=len, reverse=True))) or "(?!)"
    # Text in quotes, the name of a function and the name of an argument are no columns.
    pattern = (
        rf"""`([^`]*)`|Q\(["'](.*?)["']\)|"[^"]*"|'[^']*'|(?<![\w.])({bare})(?![\w.(]|\s*=[^=])"""
    )
    names: dict[str, None] = {}

    def quote(match: re.Match[str]) -> str:
        if (name := match[1] or match[2] or match[3]) in labels:
            names[name] = None
        is_plain = not match[3] or (name.isidentifier() and not keyword.iskeyword(name))
        return match[0] if is_plain else f"`{name}`"

    return re.sub(pattern, quote, formula), list(names)


def _varying(variables: pd.DataFrame) -> pd.DataFrame:
    """Drop the classes that no row has, and refuse a variable with nothing to compare."""
    if not len(variables):
        raise ValueError(f"no row has a value for all of {first_few(variables.columns.to_numpy())}")
    for name, column in variables.items():
        if column.nunique() < 2:
            raise ValueError(
                f"{name!r} is {column.tolist()[0]!r} in every row that can be used, so its effect "
                "cannot be estimated: leave it out of the formula"
            )
        if isinstance(column.dtype, pd.CategoricalDtype):
            _refuse_too_many(column.nunique())
            variables[name] = column.cat.remove_unused_categories()
    return variables


def _refuse_too_many(coefficients: int) -> None:
    if coefficients > MOST_COEFFICIENTS:
        raise ValueError(
            f"the formula has {coefficients:,} coefficients or more, and the limit is "
            f"{MOST_COEFFICIENTS}: make a column of ids the subject, and not a term"
        )


def _model_matrix(
    formula: str, variables: pd.DataFrame, known: list[str]
) -> tuple[Floats, dict[str, list[int]], list[str]]:
    """Return the model matrix without its intercept, each term's columns, and their names."""
    from formulaic import Formula, SimpleFormula  # slow to import
    from formulaic.errors import FormulaicError

    try:
        parsed = Formula(formula)
        if not isinstance(parsed, SimpleFormula):
            raise ValueError(
                f"the formula {formula!r} must be a right-hand side alone, such as 'site + year': "
                "every measurement that it does not name is an outcome"
            )
        for name in sorted(parsed.required_variables - set(known)):
            if not any(each.startswith(f"{name}.") for each in variables):
                close = difflib.get_close_matches(name, known, 1)
                hint = (
                    f"did you mean {close[0]!r}?"
                    if close
                    else f"it has {first_few(np.array(known))}"
                )
                raise ValueError(f"the formula names {name!r}, which the table lacks: {hint}")
        with warnings.catch_warnings(action="ignore"):  # Values that are not finite are refused.
            # With an empty context, the formula sees only these columns and formulaic's functions.
            matrix = parsed.get_model_matrix(variables, {}, output="numpy", na_action="ignore")
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"cannot use the formula {formula!r}: {reason}") from None
    spec = matrix.model_spec
    terms = {str(term): [k - 1 for k in own] for term, own in spec.term_indices.items()}
    if terms.pop("1", None) is None:
        raise ValueError(f"the formula {formula!r} removes the intercept, which every model needs")
    if not terms:
        raise ValueError(f"the formula {formula!r} has no term to test: name a column")
    _refuse_too_many(matrix.shape[1])
    return np.asarray(matrix, float)[:, 1:], terms, list(spec.column_names[1:])

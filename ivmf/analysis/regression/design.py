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
class Term:
    """Some columns of the model matrix: their names, and the table's columns that make them."""

    name: str
    coefficients: list[str]
    matrix: Floats
    variables: list[Any]


@dataclass(frozen=True)
class Design:
    """A linear model of the `rows` in which every variable is known."""

    rows: Mask
    variables: pd.DataFrame  # by their labels in the table
    terms: list[Term]
    basis: Floats  # orthonormal columns that span the model matrix
    hypotheses: list[Hypothesis]

    @classmethod
    def of(cls, samples: Samples, formula: str) -> Self:
        """Return the design that a formula makes of a table's columns."""
        if not isinstance(formula, str):
            raise TypeError(f"formula must be text, such as 'site + year', not {formula!r}")
        labels = {str(label): label for label in samples.labels}
        quoted, names = _quote_names(formula.strip().removeprefix("~"), labels)
        if re.search(r"[~|]", re.sub(r"`.*?`|'.*?'|\".*?\"|\{.*?\}|I\(.*\)", "", quoted)):
            raise ValueError(
                f"the formula {formula!r} must be a right-hand side alone, such as 'site + year': "
                "every other measurement is an outcome, and the subject gets a random intercept"
            )
        as_classes = {a or b for a, b in re.findall(r"\bC\(\s*(?:`([^`]*)`|(\w+))", quoted)}
        variables = pd.DataFrame(index=range(len(samples.rows)))
        for name in names:
            variables[name] = as_variable(samples.column(labels[name]), name in as_classes)
        rows = variables.notna().all(axis=1).to_numpy()
        variables = _varying(variables[rows].reset_index(drop=True))
        terms = _terms(quoted, variables, labels)
        for term in terms:
            for row, k in np.argwhere(~np.isfinite(term.matrix))[:1]:
                raise ValueError(
                    f"row {samples.rows[rows].tolist()[row]!r}: {term.coefficients[k]} is "
                    f"{term.matrix[row, k]}, and a design needs finite numbers"
                )
        variables.columns = pd.Index([labels[name] for name in names], tupleize_cols=False)
        return cls._of_terms(rows, variables, terms)

    @property
    def collinear(self) -> list[str]:
        """The terms of which nothing can be tested, as the others explain all that they do."""
        tested = {each.term for each in self.hypotheses if len(each.contrasts)}
        return [term.name for term in self.terms if term.name not in tested]

    @classmethod
    def of_groups(cls, name: Any, codes: Integers) -> Self:
        """Return the design of one factor, whose only hypothesis is that the groups are alike.

        Of two groups, it estimates the first less the second. A negative code leaves a row out.
        """
        rows, count = codes >= 0, int(codes.max())
        _refuse_too_many(count)
        matrix = np.equal.outer(codes[rows], np.arange(count)).astype(float)
        title = "group" if name is None else str(name)
        variables = pd.DataFrame(
            {name: pd.Categorical(codes[rows])} if count else {}, range(len(matrix))
        )
        design = cls._of_terms(rows, variables, [Term(title, [title] * count, matrix, [name])])
        return replace(design, hypotheses=design.hypotheses[:1])

    @classmethod
    def _of_terms(cls, rows: Mask, variables: pd.DataFrame, terms: list[Term]) -> Self:
        """Return the design of an intercept and these terms."""
        n, matrix = len(variables), np.hstack([term.matrix for term in terms])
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
            places = iter(range(matrix.shape[1]))
            for term in terms:
                own = [next(places) for _ in term.coefficients]
                if len(own) > 1:
                    joint = np.pad(beyond_the_rest(own), [(0, 0), (1, 0)])
                    yield Hypothesis(term.name, term.name, joint)
                for k, name in zip(own, term.coefficients, strict=True):
                    # A coefficient is estimable if no dependence among the columns involves it.
                    estimable = axes[:rank, k] @ axes[:rank, k] > 1 - _COLLINEAR
                    contrast = np.append(0, axes[:rank, k] / singular[:rank])
                    length = np.linalg.norm(contrast) if estimable else 1
                    unit = float(length / lengths[k] / sizes[k])
                    contrasts = contrast[None][: int(estimable)] / length
                    yield Hypothesis(name, term.name, contrasts, unit)

        basis = np.column_stack([np.full(n, n**-0.5), basis[:, :rank]])
        return cls(rows, variables, terms, basis, list(hypotheses()))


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


def _terms(formula: str, variables: pd.DataFrame, labels: Mapping[str, Any]) -> list[Term]:
    """Return all terms but the intercept. `labels` has the table's columns, by their names."""
    from formulaic import Formula  # slow to import
    from formulaic.errors import FormulaicError

    try:
        parsed = Formula(formula)
        for name in sorted(parsed.required_variables - set(labels)):
            # Of a name such as Conc.1, formulaic gives only the part before the dot.
            if not any(str(each).startswith(f"{name}.") for each in variables):
                close = difflib.get_close_matches(name, labels, 1)
                hint = (
                    f"did you mean {close[0]!r}?"
                    if close
                    else f"it has {first_few(list(labels), 8)}"
                )
                raise ValueError(f"the formula names {name!r}, which the table lacks: {hint}")
        with warnings.catch_warnings(action="ignore"):  # Values that are not finite are refused.
            # With an empty context, the formula sees only these columns and formulaic's functions.
            matrix = parsed.get_model_matrix(variables, {}, output="numpy", na_action="ignore")
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"cannot use the formula {formula!r}: {reason}") from None
    _refuse_too_many(matrix.shape[1])
    spec, values = matrix.model_spec, np.asarray(matrix, float)
    places = {str(term): list(own) for term, own in spec.term_indices.items() if own}
    if places.pop("1", None) is None:
        raise ValueError(f"the formula {formula!r} removes the intercept, which every model needs")
    if not places:
        raise ValueError(f"the formula {formula!r} has no term to test: name a column")
    used = {name: labels[name] for name in map(str, variables)}
    return [
        Term(
            name,
            [spec.column_names[k] for k in own],
            values[:, own],
            [used[each] for each in ([name] if name in used else _quote_names(name, used)[1])],
        )
        for name, own in places.items()
    ]

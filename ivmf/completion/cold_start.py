"""Stage 4 for ids that the fit never saw, and that come with features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ivmf._inputs.labels import MAX_SIDE, as_positions, first_few
from ivmf._runtime import communicator
from ivmf._runtime.advice import worded
from ivmf._runtime.threads import blas_threads
from ivmf._runtime.warn import warn
from ivmf._typing import Floats, Integers
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Axis
from ivmf.completion.data.features import FeatureTable
from ivmf.completion.factor_model.draws import FactorDraws
from ivmf.completion.factor_model.feature_prior import FeaturePrior, Side, in_runs
from ivmf.completion.predictions import Predictor


@dataclass(frozen=True)
class Pairs:
    """The rows and the columns of some pairs, whose arrays all have one shape."""

    predictor: Predictor
    sides: list[Side]

    @classmethod
    @communicator.using(communicator.SERIAL)
    def of(
        cls,
        predictor: Predictor,
        priors: list[FeaturePrior | None],
        ids: tuple[ArrayLike, ArrayLike],
        features: tuple[Any, Any],
    ) -> Self:
        """Find each id among the fitted ones or, failing that, in the `features`."""
        axes, names = (predictor.fit.rows, predictor.fit.cols), ("row", "column")
        sides = list(map(_side, axes, names, ids, features, priors))
        shapes = [side.positions.shape for side in sides]
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            raise ValueError("rows has shape {} and cols {}: give pairs".format(*shapes)) from None
        return cls(predictor, [side.map(lambda x: np.broadcast_to(x, shape)) for side in sides])

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the pairs."""
        return self.sides[0].positions.shape

    def __getitem__(self, numbers: Integers) -> Self:
        return replace(self, sides=[side.map(lambda x: x.ravel()[numbers]) for side in self.sides])

    def ask(self, answer: Callable[[Predictor, Cells, Integers], Floats], *size: int) -> Floats:
        """Gather ``answer(predictor, cells, their numbers)``, which gives `size` for each cell."""
        fit, sides = self.predictor.fit, [side.map(np.ravel) for side in self.sides]
        found = np.empty((*size, len(sides[0].positions)))
        with blas_threads(1):
            for run, draws in in_runs(cast("FactorDraws", fit.model), sides):
                numbers, shape = np.arange(len(run), dtype=np.int32), (len(run), fit.cols.size)
                cells = Cells.missing(numbers, sides[1].positions[run], shape)
                predictor = replace(self.predictor, fit=replace(fit, model=draws))
                found[..., run] = answer(predictor, cells, run)
        return found.reshape((*size, *self.shape))


def _side(axis: Axis, what: str, ids: ArrayLike, features: Any, prior: FeaturePrior | None) -> Side:
    if features is None:
        positions = axis.locate(ids, what)
        return Side(positions, np.full(positions.shape, -1), None, None)
    name = f"{what[:3]}_features"
    if prior is None:
        raise ValueError(
            worded("this model does not hold the effects of ", {name: None}, ": fit it with those")
        )
    names, labels = np.asarray(ids, dtype=None if hasattr(ids, "dtype") else object), axis.labels
    if labels is not None and labels.dtype.kind in "iu":  # which may count a matrix's rows
        labels = np.append(labels, pd.Index(names.ravel()).infer_objects())
    table = FeatureTable.of(features, name, labels, prior.encoder)
    if table.ids is None and table.terms.shape[0] < axis.whole.size:
        raise ValueError(
            f"{name} has no ids, and too few rows to go by position: pass a DataFrame indexed by "
            "id, or the pair (matrix, ids)"
        )
    if axis.labels is None:
        names = as_positions(names, MAX_SIDE, what)
        whole = np.minimum(names, axis.whole.size)
    else:
        whole = axis.whole.locate(names, what)
    is_new = ~np.append(prior.informed, False)[whole]
    positions, is_fitted = np.full(names.shape, axis.size, np.int32), whole < axis.whole.size
    positions[is_fitted] = axis.locate(names[is_fitted], what)

    new, places = pd.Index(names[is_new]).infer_objects(), np.full(names.shape, -1)
    places[is_new] = found = table.places(new)
    table.check_keys(new.unique(), new[found >= 0].nunique())
    if len(lacking := new[found < 0].unique()):
        few = first_few(lacking.tolist())
        what_then = (
            f" lacks {len(lacking):,} of the new ids ({few}), which count as a typical {what}"
        )
        warn(worded({name: None}, what_then))
    return Side(positions, places, table, prior)

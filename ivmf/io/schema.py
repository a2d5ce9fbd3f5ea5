"""All that a saved model holds in the present format, and what must be true of it.

Whatever passes is safe to hand to the core. A change to what is stored is made here, with a step in
migrations.py. The sizes are ``n`` rows, ``m`` columns of measurements, and the ``rank``. A
completion model's arrays have one more line, for an unseen label.
"""

from numbers import Real
from typing import Any, get_args

import numpy as np
import pandas as pd
from scipy import sparse

from ivmf._inputs.roles import Role
from ivmf._runtime.archive import Record
from ivmf._runtime.checks import (
    Sizes,
    Spec,
    array,
    count,
    dict_of,
    fields,
    floats,
    instance,
    list_of,
    optional,
    record,
    require,
    such_that,
)
from ivmf.completion.choices.steps import Levels, Piles
from ivmf.completion.choices.sums import Sum
from ivmf.completion.choices.tails import Tails
from ivmf.completion.choices.transform import Transform
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.covariates import Covariate, Design
from ivmf.completion.data.dataset import Axis, Columns, DataRows, Features
from ivmf.completion.data.encoding import Encoder
from ivmf.completion.data.evidence import Interpretation
from ivmf.completion.detection import Curve
from ivmf.completion.factor_model.calibration import NORMAL, Calibration
from ivmf.completion.factor_model.draws import FactorDraws, PatternPrior
from ivmf.completion.factor_model.feature_prior import FeaturePrior
from ivmf.completion.factor_model.matrix import Settled
from ivmf.completion.mixture_model.imputation import (
    COMPONENTS,
    LARGEST,
    WITNESSES,
    DenseRows,
    Imputation,
    Mixtures,
)
from ivmf.completion.penalised.factors import Factors
from ivmf.completion.predictions import Fit
from ivmf.decomposition.analysers import Analyser
from ivmf.decomposition.factors import Decomposition
from ivmf.decomposition.gaps import GapFiller
from ivmf.interval import IntervalArray

_ANY, _TEXT, _FLAG, _NUMBER = (
    instance(object),
    instance(str),
    instance(bool, np.bool_),
    instance(Real),
)
_LOSSES = array("steps", kinds="f")


def _positive(spec: Spec) -> Spec:
    return such_that(spec, lambda value: value > 0, "is not positive")


def _finite(*shape: int | str) -> Spec:
    return such_that(floats(*shape, core=np.float64), np.isfinite, "is not finite")


def _hashable(spec: Spec) -> Spec:
    def can_be_looked_up(labels: Any) -> bool:
        return pd.api.types.is_hashable(tuple(labels.tolist()))

    return such_that(spec, can_be_looked_up, "holds what is no label")


# Decomposition


def _factor(*shape: str) -> Spec:
    points, intervals = floats(*shape), record(IntervalArray, lo=floats(*shape), hi=floats(*shape))
    return lambda value, *place: (intervals if isinstance(value, Record) else points)(value, *place)


def _index(value: Any, where: str, sizes: Sizes) -> Any:
    _hashable(array("m"))(instance(pd.Index)(value, where, sizes).to_numpy(), where, sizes)
    return value


_ANALYSER = record(
    Analyser,
    share=_positive(_NUMBER),
    mean=floats("m", 2),
    loadings=floats("m", 2, "factors"),
    noise=_positive(floats("m", 2)),
)
_GAP_FILLER = record(
    GapFiller,
    centre=floats("m", 2),
    scale=floats("m", 2),
    bounds=floats(2, "m"),
    mixture=such_that(list_of(_ANALYSER), len, "is empty"),
)
_DECOMPOSITION = {
    "n_features_in_": count("m"),
    "components_": floats("rank", "m"),
    "_columns": optional(_index),
    "_filler": optional(_GAP_FILLER),
}
_STANDARDIZED = {"mean_": floats("m"), "scale_": floats("m")}

# Completion


def _axis(size: str) -> Spec:
    labels, marks = _hashable(array(size)), array(size, kinds="b")
    return record(
        Axis, size=_positive(count(size)), labels=optional(labels), has_features=optional(marks)
    )


def _is_other_column(entry: Any) -> bool:
    return len(entry) == 2 and entry[1] in set(get_args(Role)) - {"measurement"}


def _lie_inside(cells: Cells) -> bool:
    inside = (
        (at >= 0) & (at < size)
        for at, size in zip((cells.rows, cells.cols), cells.shape, strict=True)
    )
    return all(map(np.all, inside))


def _is_whole(fit: Fit) -> bool:
    """Training data are all the rows of the fitted matrix, with each of its other columns."""
    if (rows := fit.training) is None:
        return True
    heights = {len(other) for other in rows.others.values()} | {fit.rows.size}
    has_others = rows.others.keys() == fit.columns.others.keys() and len(heights) == 1
    return has_others and rows.cells.shape == (fit.rows.size, fit.cols.size)


def _ordered(spec: Spec) -> Spec:
    return such_that(
        spec, lambda evidence: evidence.lo <= evidence.hi, "has ends that have crossed"
    )


_COVARIATE = record(
    Covariate,
    label=_ANY,
    levels=list_of(_TEXT),
    centre=optional(such_that(_NUMBER, np.isfinite, "is not finite")),
    spread=_positive(_NUMBER),
)


def _encoder(value: Any, where: str, sizes: Sizes) -> Encoder:
    encoder: Encoder = record(
        Encoder,
        features=optional(list_of(_COVARIATE)),
        width=count(),
        kept=array("kept", kinds="i"),
        scales=_finite("kept"),
        basis=optional(floats("kept", "projected")),
    )(value, where, sizes)
    features, kept = encoder.features, encoder.kept
    terms = encoder.width if features is None else sum(each.size for each in features)
    require(np.all((kept >= 0) & (kept < terms)), f"{where} keeps a term that it lacks")
    require(features is None or len(features) == encoder.width, f"{where} has the wrong width")
    sizes["terms"] = encoder.size
    return encoder


def _terms(value: Any, where: str, sizes: Sizes) -> Any:
    if not isinstance(value, sparse.csr_array):
        return floats("lines", "terms")(value, where, sizes)
    value.check_format()  # or raises
    floats("entries")(value.data, where, sizes)
    require(value.shape == (sizes["lines"], sizes["terms"]), f"{where} has the wrong shape")
    return value


def _by_side(kind: type, spec: Spec) -> Spec:
    """What the rows and the columns may each have, of which there are so many "lines"."""

    def check(value: Any, where: str, sizes: Sizes) -> Any:
        sides = enumerate(zip(instance(kind)(value, where, sizes), "nm", strict=True))
        return kind(
            optional(spec)(each, f"{where}[{at}]", sizes | {"lines": sizes[size]})
            for at, (each, size) in sides
        )

    return check


_LINES = array("lines", kinds="b")
_POSITIONS, _ENDS = array("cells", kinds="i"), floats("cells")
_CELLS = record(Cells, lo=_ENDS, hi=_ENDS, rows=_POSITIONS, cols=_POSITIONS, shape=instance(tuple))
_TRAINING = record(
    DataRows,
    cells=such_that(_ordered(_CELLS), _lie_inside, "has a cell outside the matrix"),
    first=count(0),
    last=count("n"),
    others=dict_of(count(), instance(pd.Series)),
    features=_by_side(tuple, record(Features, encoder=_encoder, known=_LINES, terms=_terms)),
)
_COLUMNS = record(
    Columns,
    others=dict_of(count(), such_that(instance(tuple), _is_other_column, "has no role")),
    counts=array("m", 4, kinds="i"),
)
_LEVELS = such_that(
    record(Levels, cuts=floats("cuts", "m+1"), values=array("cuts+1", "m+1", kinds="f")),
    lambda levels: np.isfinite(levels.values) == levels.columns,
    "has a level that is no number",
)
_PILES = record(
    Piles,
    edges=floats(2, "m+1"),
    shares=such_that(floats(2, "m+1"), lambda x: (x >= 0) & (x.sum(axis=0) < 1), "is out of range"),
)
_TRANSFORM = record(
    Transform,
    centre=floats("m+1"),
    spread=_positive(floats("m+1")),
    log=array("m+1", kinds="b"),
    lowest=array("m+1", kinds="f"),
    highest=array("m+1", kinds="f"),
    attained=array("m+1", kinds="b"),
    logit=array("m+1", kinds="b"),
    levels=optional(_LEVELS),
    piles=optional(_PILES),
)
_TAILS = record(
    Tails,
    width=such_that(floats("m+1"), lambda width: (width >= 0) & (width <= 1), "is out of range"),
    edges=floats(2, "m+1"),
    extremes=floats(2, "m+1"),
    softness=_positive(floats(2, "m+1")),
    lowest=floats("m+1"),
    highest=floats("m+1"),
    fully_censored=array("m+1", kinds="b"),
    dilution_series=array("m+1", kinds="b"),
    caution=such_that(_NUMBER, lambda caution: 0 <= caution <= 1, "is out of range"),
)
_FACTORS = record(
    Factors,
    rows=floats("n+1", "rank+1", core=np.float64),
    cols=floats("m+1", "rank+1", core=np.float64),
    ridge=such_that(_NUMBER, lambda ridge: ridge >= 0, "is negative"),
    row_biases=_FLAG,
    midpoints=_FLAG,
)
_CURVE = record(
    Curve,
    columns=such_that(array("m+1", kinds="b"), np.any, "is empty"),
    thresholds=such_that(array("n+1", kinds="f"), lambda t: ~np.isinf(t), "is infinite"),
    slope=such_that(_NUMBER, lambda slope: 0 < slope < np.inf, "is out of range"),
    share=such_that(_NUMBER, lambda share: 0 < share < 1, "is out of range"),
    centre=such_that(_NUMBER, np.isfinite, "is not finite"),
    spread=_positive(_NUMBER),
    variation=such_that(_NUMBER, lambda variation: 0 <= variation < np.inf, "is out of range"),
)


def _factor_draws(rows: int | str) -> Spec:
    pattern = record(
        PatternPrior,
        vectors=floats("m", "vectors"),
        effects=floats("draws", "vectors", "factors+1"),
        priors=floats("draws", 2, "factors+1", core=np.float64),
    )
    return record(
        FactorDraws,
        rows=floats(rows, "draws", "factors+2", core=np.float32),
        cols=floats("m+1", "draws", "factors+2", core=np.float32),
        row_priors=such_that(floats("draws", 3, "factors+1"), len, "is empty"),
        seed=count(),
        tails=_TAILS,
        outliers=_FLAG,
        pattern=optional(pattern),
        plausible=_NUMBER,
        curve=optional(_CURVE),
    )


def _are_precisions(parameters: dict[str, Any]) -> bool:
    m = parameters["means"].shape[1]
    lower, matrices = np.tril_indices(m), np.zeros((COMPONENTS, m, m))
    for packed in parameters["precisions"]:
        matrices[:, *lower] = packed.T
        np.linalg.cholesky(matrices)  # or raises
    return len(parameters["precisions"]) > 0 and parameters["precisions"].shape[1] == len(lower[0])


def _design(value: Any, where: str, sizes: Sizes) -> Design:
    design: Design = record(Design, covariates=list_of(_COVARIATE))(value, where, sizes)
    sizes["terms"] = design.size
    return design


def _has_draws(model: Imputation) -> bool:
    """The factors must be more than the covariates' terms, which are their first coordinates."""
    factors = model.factors
    return model.n_draws > 0 and (factors is None or factors.cols.shape[2] > model.design.size + 2)


def _restarts_suit(model: Imputation) -> bool:
    if model.restarts is None:
        return True
    return model.rows is not None and model.restarts.shape[1] == model.rows.intervals().sum()


_PARAMETERS = fields(
    means=_finite("mixtures", "m", COMPONENTS),
    precisions=_finite("mixtures", "triangle", COMPONENTS),
    log_weights=_finite("mixtures", 1, COMPONENTS),
    freedom=such_that(_finite("mixtures", 1), lambda freedom: freedom >= 2, "is under 2"),
    effects=_finite("mixtures", "terms", "m"),
)
_TABLE = floats("n+1", "m", core=np.float64)
DENSE_ROWS = such_that(
    _ordered(record(DenseRows, lo=_TABLE, hi=_TABLE, terms=_finite("n+1", "terms"))),
    lambda rows: (rows.lo <= LARGEST) & (rows.hi >= -LARGEST),
    "has a value that is too large",
)
_IMPUTATION = record(
    Imputation,
    design=_design,
    mixtures=optional(
        record(
            Mixtures,
            parameters=such_that(_PARAMETERS, _are_precisions, "is incomplete"),
            witnesses=such_that(count(), WITNESSES.__contains__, "is unknown"),
        )
    ),
    factors=optional(_factor_draws(1)),
    tails=_TAILS,
    pulls=floats("m+1"),
    row_steps=such_that(count(), lambda steps: 1 <= steps <= 16, "is out of range"),
    seed=count(),
    rows=optional(DENSE_ROWS),
    restarts=optional(
        such_that(floats("mixtures", "intervals", core=np.float32), np.isfinite, "is not finite")
    ),
)


def _sum(value: Any, where: str, sizes: Sizes) -> Any:
    def lie_inside(cols: Any) -> Any:
        return (cols >= 0) & (cols < sizes["m"])

    cols = such_that(array("parts", kinds="i"), lie_inside, "lie outside the matrix")
    slack = such_that(_NUMBER, lambda slack: slack >= 0, "is negative")
    return record(Sum, cols=cols, total=_positive(_NUMBER), slack=slack)(value, where, sizes)


def _suits_its_model(fit: Fit) -> bool:
    """Only a posterior can answer for steps, and logits need two ends."""
    transform = fit.transform
    has_ends = np.isfinite([transform.lowest, transform.highest])[:, transform.logit].all()
    return bool(has_ends) and not (isinstance(fit.model, Factors) and transform.stepped.any())


_CALIBRATION = record(
    Calibration,
    values=such_that(_finite("knots"), lambda v: len(v) and np.diff(v) >= 0, "do not rise"),
    cuts=_finite("knots"),
    weights=_finite("knots", len(NORMAL)),
    unit=_positive(_NUMBER),
    log=_FLAG,
    is_discrete=_FLAG,
)
_FEATURE_PRIOR = record(
    FeaturePrior,
    encoder=_encoder,
    effects=floats("terms", "draws", "factors+1", core=np.float32),
    priors=such_that(_finite("draws", 2, "factors+1"), lambda p: p[:, 1] > 0, "is not positive"),
    informed=_LINES,
)
_NONE = instance(type(None))


def _completion(model: Spec, calibration: Spec = _NONE) -> dict[str, Spec]:
    rules = get_args(Interpretation.__annotations__["censored"])
    censored = such_that(_TEXT, rules.__contains__, "is unknown")
    fit = record(
        Fit,
        rows=_axis("n"),
        cols=_axis("m"),
        columns=_COLUMNS,
        interpretation=record(
            Interpretation, resolution=optional(_NUMBER), censored=censored, merges_repeats=_FLAG
        ),
        transform=such_that(_TRANSFORM, lambda t: ~(t.lowest >= t.highest), "has an empty support"),
        model=model,
        training=optional(_TRAINING),
        reasons=dict_of(_TEXT, _TEXT),
        sums=list_of(_sum),
        calibration=calibration,
    )
    fit = such_that(fit, _suits_its_model, "has a scale that it cannot use")

    def with_all_columns(value: Any, where: str, sizes: Sizes) -> Any:
        whole: Fit = such_that(fit, _is_whole, "has other rows' training data")(value, where, sizes)
        sizes["features"] = whole.cols.size + len(others := whole.columns.others)
        require(
            max(others, default=0) < sizes["features"], f"{where} has a column outside the table"
        )
        return whole

    return {
        "_fit": with_all_columns,
        "n_features_in_": count("features"),
        "n_components_": count("rank"),
        "n_iter_": count(),
        "converged_": _FLAG,
        "loss_history_": _LOSSES,
        "undetermined_rows_": array("undetermined rows"),
        "undetermined_cols_": array("undetermined columns"),
    }


def _outliers(value: Any, where: str, sizes: Sizes) -> Any:
    def lie_inside(places: Any) -> Any:
        return (places >= 0) & (places < [sizes["n"], sizes["m"]])

    spec = such_that(array("outliers", 2, kinds="i"), lie_inside, "lie outside the matrix")
    return spec(value, where, sizes)


_PENALISED = _completion(_FACTORS) | {
    "alpha_": _NUMBER,
    "biases_": _FLAG,
    "_settled_cells": count(),
}
_SAMPLED = {
    "r_hat_": _NUMBER,
    "effective_size_": _NUMBER,
    "r_hat_percentile_": count(),
    "max_r_hat_": _NUMBER,
    "_outliers": _outliers,
}

# By the name of an estimator, its stored attributes.
MODELS: dict[str, dict[str, Spec]] = {
    "ISVD": {
        **_DECOMPOSITION,
        **_STANDARDIZED,
        "n_iter_": count(),
        "decomposition_": record(
            Decomposition, U=_factor("n", "rank"), S=_factor("rank"), V=_factor("m", "rank")
        ),
    },
    "IntervalPCA": {
        **_DECOMPOSITION,
        **_STANDARDIZED,
        "explained_variance_": floats("rank"),
        "explained_variance_ratio_": floats("rank"),
        "loadings_": floats("m", "rank"),
    },
    "IntervalNMF": {
        **_DECOMPOSITION,
        "components_lo_": floats("rank", "m"),
        "components_hi_": floats("rank", "m"),
        "n_iter_": count(),
        "loss_history_": _LOSSES,
    },
    "CMC": {**_PENALISED, "alpha_clip_": _NUMBER},
    "PMF": {
        **_PENALISED,
        "component_ends_": floats(2, "rank", "m"),
        "_column_radii": optional(floats("m+1", "rank+1", core=np.float64)),
    },
    "BayesianMF": {
        **_completion(_factor_draws("n+1"), optional(_CALIBRATION)),
        **_SAMPLED,
        "pattern_": _FLAG,
        "noise_": floats("m"),
        "_settled_cells": count(),
        "_settled": record(
            Settled,
            noise_levels=such_that(instance(tuple), lambda pair: len(pair) == 2, "is no pair"),
            sweeps=count(),
        ),
        "_feature_priors": _by_side(list, _FEATURE_PRIOR),
    },
    "BayesianImputer": {
        **_completion(
            such_that(
                such_that(_IMPUTATION, _has_draws, "has too few draws or factors"),
                _restarts_suit,
                "has values for other intervals than its rows have",
            )
        ),
        **_SAMPLED,
        "mixture_weight_": _NUMBER,
    },
}


def check(model: str, fitted: dict[str, Any]) -> dict[str, Any]:
    """Return an estimator's attributes with their records built, or raise ValueError."""
    require(model in MODELS, f"there is no model {model!r}")
    specs = MODELS[model]
    if "feature_names_in_" in fitted:  # Only a DataFrame has names.
        names = array(fitted.get("n_features_in_", 0), kinds="O")
        are_text = such_that(
            names, lambda each: pd.api.types.infer_dtype(each) == "string", "is not text"
        )
        specs = specs | {"feature_names_in_": are_text}
    if "_units" in fitted:
        specs = specs | {"_units": dict_of(_ANY, _TEXT)}
    checked: dict[str, Any] = fields(**specs)(fitted, model, {})
    return checked

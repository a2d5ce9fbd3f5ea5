"""Bring a saved model of an earlier format up to the present one, a step for each format.

A step works on the file's own records, and uses none of today's classes, so it never has to change.
The schema checks the result.
"""

from typing import Any

import numpy as np
import pandas as pd

from ivmf._runtime.archive import Record
from ivmf._runtime.checks import require
from ivmf.completion.mixture_model.imputation import ALL_CELLS

_COMPLETION = ("BayesianImputer", "BayesianMF", "CMC", "PMF")


def _record(kind: str, **fields: Any) -> Record:
    return Record(kind, fields)


def _counts_by_kind(cells: dict[str, Any], m: int) -> Any:
    """Count each column's exact, ranged, censored and missing cells."""
    lo, hi, counts = cells["lo"], cells["hi"], np.zeros((m, 4), np.int64)
    np.add.at(counts, (cells["cols"], np.add(lo < hi, np.isinf(lo) | np.isinf(hi), dtype=int)), 1)
    counts[:, -1] = np.maximum(cells["shape"][0] - counts.sum(axis=1), 0)
    return counts


def _from_format_1(model: str, settings: dict[str, Any], fitted: dict[str, Any]) -> None:
    """Gather a completion model's arrays into records, and give a decomposition what it lacks."""
    if model not in _COMPLETION:
        names, m = fitted.get("feature_names_in_"), fitted["components_"].shape[1]
        fitted["_columns"] = None if names is None else pd.Index(names)
        fitted["_filler"] = None
        if model == "ISVD":
            fitted.update(mean_=np.zeros(m), scale_=np.ones(m))
        return
    units, cells, whole_rows = (
        fitted.pop("_units").fields,
        fitted.pop("_cells"),
        fitted.pop("_whole_rows"),
    )
    require(units["log"] == settings["log"], "_units does not match log")
    (n, m), zeros = cells.fields["shape"], np.zeros(len(units["centre"]))
    free, no = {"lowest": zeros - np.inf, "highest": zeros + np.inf}, zeros.astype(bool)
    standardised = {
        "centre": units["centre"],
        "scale": units["scale"],
        "log": no | bool(units["log"]),
    }
    settings["support"] = None
    fitted["_transform"] = _record("Transform", **standardised, **free, attained=no)
    fitted["_rows"] = _record("Axis", size=n, labels=fitted.pop("row_labels_"), described=None)
    fitted["_cols"] = _record("Axis", size=m, labels=fitted.pop("col_labels_"), described=None)
    counts = _counts_by_kind(cells.fields, len(zeros) - 1)
    fitted["_columns"], fitted["_data"] = _record("Columns", others={}, counts=counts), None
    if whole_rows is not None:
        first, last = whole_rows
        fitted["_data"] = _record("Sheet", cells=cells, first=first, last=last, others={})
    rows, cols = fitted.pop("_row_factors"), fitted.pop("_col_factors")
    if model == "BayesianMF":
        draws = {"rows": rows, "cols": cols, "row_priors": fitted.pop("_row_priors")}
        tails = _record("Tails", width=zeros, **free, blind=no, panel=no)
        later = {"tails": tails, "robust": False, "pattern": None, "whole_noise": None}
        fitted["_fitted"] = _record("Draws", **draws, seed=fitted.pop("_seed"), **later)
        settings["pattern"] = fitted["pattern_"] = False
        fitted["_wild"] = np.empty((0, 2), np.int32)
        return
    ridge = (fitted["alpha_"] + fitted.get("alpha_clip_", 0)) / float(units["scale"][-1])
    fitted["_fitted"] = _record(
        "Factors",
        rows=np.squeeze(rows, 1),
        cols=np.squeeze(cols, 1),
        ridge=1e-8 if settings.get("penalty") == "exact" else ridge,
        row_biases=fitted["biases_"],
        midpoints=model == "PMF",
    )


# By a record's name in format 2: its name in format 3, and its fields' new names. None drops one.
_RENAMED_IN_3: dict[str, tuple[str, dict[str, str | None]]] = {
    "Axis": ("Axis", {"described": "has_features"}),
    "Covariate": ("Covariate", {"scale": "spread"}),
    "Draws": ("FactorDraws", {"robust": "outliers", "whole_noise": None}),
    "Imputation": ("Imputation", {"steps": "row_steps"}),
    "Sheet": ("DataRows", {}),
    "Tails": ("Tails", {"blind": "fully_censored", "panel": "dilution_series"}),
    "Transform": ("Transform", {"scale": "spread"}),
}
_ADDED_IN_3: dict[str, dict[str, Any]] = {
    "DataRows": {"features": (None, None)},
    "FactorDraws": {"plausible": 0.0, "curve": None},
    "Imputation": {"restarts": None},
}


def _renamed(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_renamed, value))
    if not isinstance(value, Record):
        return value
    kind, names = _RENAMED_IN_3.get(value.kind, (value.kind, {}))
    fields = {names.get(name, name): _renamed(each) for name, each in value.fields.items()}
    kept = {name: each for name, each in fields.items() if name}
    return Record(kind, kept | _ADDED_IN_3.get(kind, {}))


def _add_in_format_3(fit: dict[str, Any]) -> None:
    """Add what format 2 lacks, so that every estimate stays as it was."""
    transform, model = fit["transform"].fields, fit["model"].fields
    transform.update(logit=np.zeros_like(transform["log"]), levels=None, piles=None)
    if model.get("mixtures"):
        model["mixtures"].fields["witnesses"] = ALL_CELLS
    # What the columns showed was not kept. So each cell is stretched from its own limit, and the
    # pull starts four standard deviations out.
    outward = np.outer([-1.0, 1.0], np.ones(len(transform["log"])))
    softness = np.where(transform["log"] & (outward > 0), 0.5 / transform["spread"], 2)
    for draws in filter(None, (fit["model"], model.get("factors"))):
        if tails := draws.fields.get("tails"):
            tails.fields.update(edges=-np.inf * outward, extremes=4 * outward, softness=softness)
            tails.fields["caution"] = 0.0


def _from_format_2(model: str, settings: dict[str, Any], fitted: dict[str, Any]) -> None:
    """Gather a completion model's records into one `Fit`, under new names.

    A decomposition's filler kept each column to one side of zero, and now keeps it between bounds.
    """
    if model not in _COMPLETION:
        if filler := fitted["_filler"]:
            signs = filler.fields.pop("signs")
            filler.fields["bounds"] = np.where([signs > 0, signs < 0], 0, [[-np.inf], [np.inf]])
        return
    parts = {"model": "_fitted", "training": "_data"}
    parts |= {name: f"_{name}" for name in ("transform", "rows", "cols", "columns")}
    fit = {name: _renamed(fitted.pop(attribute)) for name, attribute in parts.items()}
    read_as = {
        "resolution": settings.get("resolution"),
        "censored": settings.get("clipped", "hinge"),
        "merges_repeats": model == "BayesianImputer",
    }
    _add_in_format_3(fit)
    fitted["_fit"] = _record(
        "Fit",
        **fit,
        interpretation=_record("Interpretation", **read_as),
        reasons={},
        sums=[],
        calibration=None,
    )
    if model != "BayesianImputer":
        fitted["_settled_cells"] = int(fit["columns"].fields["counts"][:, :-1].sum())
    if model.startswith("Bayesian"):
        settings["blanks"] = "random"
        fitted["_outliers"] = fitted.pop("_wild")
        fitted["r_hat_percentile_"] = 67 if fitted.get("mixture_weight_") else 90
        fitted["max_r_hat_"] = np.nan
    if model == "PMF":  # The biases of two different ends were not saved.
        is_point = np.array_equal(*fitted["component_ends_"])
        fitted["_column_radii"] = np.zeros_like(fit["model"].fields["cols"]) if is_point else None
    if model == "BayesianMF":
        rows, cols = (fit["model"].fields[side][:, :, -1] for side in ("rows", "cols"))
        noise = (cols * np.median(rows, axis=0)).mean(axis=1)
        fitted["noise_"] = (noise * fit["transform"].fields["spread"])[:-1]
        fitted["_settled"] = _record("Settled", noise_levels=(True, True), sweeps=fitted["n_iter_"])
        fitted["_feature_priors"] = [None, None]


_STEPS = [_from_format_1, _from_format_2]


def migrate(content: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the `content` of a file, which is changed in place, in the present format."""
    require(version >= 1, f"there is no format {version}")
    for step in _STEPS[version - 1 :]:
        step(**content)
    return content

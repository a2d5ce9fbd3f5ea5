"""Frames whose columns hold text such as `<2.5`."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest

import ivmf


def test_text_such_as_read_csv_leaves_is_read_as_a_files_cells_are():
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=(30, 3)).round(2)
    cells = np.where(values < 0.5, "<0.5", values.astype(str))
    frame = pd.DataFrame(cells, columns=["Pb", "Zn", "Cu"]).assign(site=list("ab") * 15)
    frame.loc[0, "Zn"] = None
    expected = frame.copy()
    for k, name in enumerate(["Pb", "Zn", "Cu"]):
        hi = np.where(frame[name].isna(), np.nan, np.maximum(values[:, k], 0.5))
        lo = np.where(frame[name] == "<0.5", -np.inf, hi)
        expected[name] = pd.arrays.IntervalArray.from_arrays(lo, hi, "both")
    model = ivmf.BayesianImputer(max_iter=20, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        assert model.fit(frame).complete().equals(model.fit(expected).complete())
    assert ivmf.analysis.regress(frame, "site").equals(ivmf.analysis.regress(expected, "site"))


@pytest.mark.parametrize("cell", ["BDL", "1,5", "-", "2+", "007", "4 mg"])
def test_text_that_needs_a_readers_options_is_refused(cell):
    with pytest.raises(
        ValueError, match=f"row 1, column 'Pb' holds '{re.escape(cell)}'.*read_table"
    ):
        ivmf.IntervalArray(pd.DataFrame({"Pb": ["<2.5", cell, "4"]}))


@pytest.mark.parametrize("form", ["{}-{}", "[{}, {}]", "{} to {}"])
def test_ranges_as_text_are_measurements_unless_they_are_a_few_bands_or_ids(form):
    lo = np.arange(1.0, 13)
    ranges, bands = ([form.format(k, k + 2) for k in starts] for starts in (lo, [10, 20] * 6))
    frame = pd.DataFrame({"wind": ranges, "rain": lo**0.5, "age": bands, "sample": ranges})
    with warnings.catch_warnings(action="ignore"):
        model = ivmf.BayesianImputer(max_iter=20, random_state=0).fit(frame)
    assert model.columns_["role"].tolist() == ["measurement", "measurement", "covariate", "ignored"]
    assert model.complete()["wind"].between(lo, lo + 2).all()


def test_a_first_column_that_could_be_ids_or_ranges_is_refused():
    frame = pd.DataFrame({"a": [f"21-{1001 + k}" for k in range(12)], "b": np.arange(12.0) ** 0.5})
    with pytest.raises(ValueError, match=r"first column, 'a'.*set_index\('a'\).*index_col=False"):
        ivmf.CMC().fit(frame)


@pytest.mark.parametrize(
    ("named", "role"),
    [
        ({"measurements": ["a", "b", "c"]}, "measurement"),
        ({"measurements": ["b", "c"]}, "ignored"),
    ],
)
def test_such_a_column_is_not_refused_once_the_measurements_are_named(named, role):
    k = np.arange(1, 13)
    frame = pd.DataFrame({"a": [f"{lo}-{lo + 2}" for lo in k], "b": k**0.5, "c": k**0.7})
    with warnings.catch_warnings(action="ignore"):
        model = ivmf.BayesianImputer(max_iter=20, random_state=0, **named).fit(frame)
    assert model.columns_["role"]["a"] == role

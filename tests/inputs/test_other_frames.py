"""Frames of polars and Arrow give what the pandas frame with the same columns gives."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ivmf

pytestmark = pytest.mark.parametrize(
    "convert",
    [pl.from_pandas, pa.table, lambda frame: frame.convert_dtypes(dtype_backend="pyarrow")],
    ids=["polars", "Arrow", "pandas on Arrow"],
)


def samples(n=40):
    random = np.random.default_rng(0)
    values = np.outer(random.uniform(1, 9, n), [1, 2, 3]) + random.normal(0, 0.1, (n, 3))
    values[::7, 1] = np.nan
    return pd.DataFrame(values, columns=["Zn", "Pb", "Cu"])


def test_ends_are_paired(convert):
    frame = samples().dropna().reset_index(drop=True).set_axis(["a_min", "a_max", "b"], axis=1)
    cells = ivmf.IntervalArray(convert(frame))
    np.testing.assert_array_equal(cells.lo, frame[["a_min", "b"]])
    np.testing.assert_array_equal(cells.hi, frame[["a_max", "b"]])
    model = ivmf.IntervalPCA(1).fit(convert(frame))
    assert model.feature_names_in_.tolist() == ["a", "b"]
    pd.testing.assert_frame_equal(model.fill_gaps(convert(frame)), model.fill_gaps(frame))
    np.testing.assert_array_equal(ivmf.isvd(convert(frame), 1).V, ivmf.isvd(frame, 1).V)


def test_dates_and_text_are_not_imputed(convert):
    frame = samples().assign(taken=pd.date_range("2020", periods=40), soil=["clay", "sand"] * 20)
    ours, theirs = (ivmf.BayesianImputer(random_state=0).fit(X) for X in (convert(frame), frame))
    assert ours.columns_["role"].tolist() == [*["measurement"] * 3, "ignored", "covariate"]
    np.testing.assert_array_equal(ours.complete()["Pb"], theirs.complete()["Pb"])
    np.testing.assert_array_equal(
        ours.transform(convert(frame))["Pb"], theirs.transform(frame)["Pb"]
    )


def test_three_columns_of_measurements_fit(convert):
    ours, theirs = (
        ivmf.CMC(1, random_state=0).fit(X).complete() for X in (convert(samples()), samples())
    )
    np.testing.assert_array_equal(ours, theirs)


def test_a_list_of_ratings_is_no_matrix(convert):
    ratings = pd.DataFrame({"user": [1, 1, 2, 3], "item": [7, 8, 7, 8], "rating": [4, 2, 5, 1]})
    with pytest.raises(ValueError, match="look like a list of ratings"):
        ivmf.BayesianMF().fit(convert(ratings))


def test_limits_meet_their_columns_by_name(convert):
    limits = pd.DataFrame({"Cu": 9.0, "Pb": 0.0, "Zn": 0.0}, index=range(40))
    counts = ivmf.CMC(1, floor=convert(limits)).fit(samples()).columns_["bounded"]
    assert counts.tolist() == [0, 0, (samples()["Cu"] <= 9).sum()]


def test_a_table_is_written(convert):
    ivmf.write_table(convert(pd.DataFrame({"a": [1.5], "b": ["x"]})), text := io.StringIO())
    assert text.getvalue() == ",a,b\n0,1.5,x\n"

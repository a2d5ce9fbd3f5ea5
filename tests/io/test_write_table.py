import csv
import io
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ivmf import read_table
from ivmf.io.writing import write_table


def intervals(lo, hi):
    return pd.arrays.IntervalArray.from_arrays(lo, hi, closed="both")


def round_trip(frame, path):
    write_table(frame, path)
    return read_table(path)


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz"])
def test_every_kind_of_cell_reads_back(tmp_path, name):
    cells = intervals([1, -np.inf, 0.1, -2, np.nan], [2, 1e-300, np.inf, -2, np.nan])
    notes = ["=SUM(A1)", "007", "NA", None, 'a,\t"b"\nc']
    frame = pd.DataFrame({"x": cells, "note": notes}, index=pd.Index(list("abcde"), name="site"))
    pd.testing.assert_frame_equal(round_trip(frame, tmp_path / name), frame)


@pytest.mark.filterwarnings("ignore:.* of the values are 0")
@given(st.sampled_from([32, 64]), st.data())
def test_ends_read_back_bit_for_bit(tmp_path, width, data):
    floats = st.floats(allow_nan=False, allow_infinity=False, width=width)
    ends = np.sort(data.draw(st.lists(st.tuples(floats, floats), min_size=1, max_size=5)))
    lo, hi = ends.astype(f"float{width}").T
    table = round_trip(pd.DataFrame({"x": intervals(lo, hi), "y": lo}), tmp_path / "t.csv")
    assert np.array_equal([table["x"].array.left, table["x"].array.right], [lo, hi])
    assert np.array_equal([table["y"].array.left, table["y"].array.right], [lo, lo])


TRICKY = [
    "30-39",
    "007",
    "1-2",
    "=SUM(A1)",
    "'=x",
    "'t Hart",
    " a",
    "NA",
    "Total",
    "-x",
    "@a",
    "<5",
]
TRICKY += ["x_min", "x_max", "1.5", "2001", "mg/l", "min", "max", "a;b", "a b c", "$I", "#x", "id"]
texts = st.sampled_from(TRICKY) | st.text(st.characters(exclude_categories=["C"]), min_size=1).map(
    lambda text: unicodedata.normalize("NFKC", text)
)


@settings(max_examples=150)
@given(
    st.lists(texts, min_size=1, max_size=3), st.lists(texts, min_size=1, max_size=3, unique=True)
)
def test_labels_and_names_read_back_unchanged(tmp_path, labels, names):
    table = round_trip(pd.DataFrame(1.5, index=labels, columns=names), tmp_path / "t.csv")
    assert (list(map(str, table.index)), list(table.columns)) == (labels, names)


@pytest.mark.parametrize("columns", [[0, 1, 2], [2001, 2002], [5, 3], [0]])
@pytest.mark.parametrize("index", [[0, 1], [9, 4], ["a", "b"], ["30-39", "40-49"]])
def test_numbers_as_names_are_still_a_header(tmp_path, index, columns):
    frame = pd.DataFrame(2.0, index=pd.Index(index, name="group"), columns=columns)
    table = round_trip(frame, tmp_path / "t.csv")
    assert (table.index.tolist(), list(table.columns)) == (index, list(map(str, columns)))


def test_a_spreadsheet_sees_no_formula_and_no_date():
    frame = pd.DataFrame(
        {"+x": intervals([1, -3], [2, -3]), "t": ["@a", "-b"]}, index=["=SUM(A1)", "1-2"]
    )
    stream = io.StringIO()
    write_table(frame, stream)
    assert list(csv.reader(stream.getvalue().splitlines())) == [
        ["", "'+x", "t"],
        ["'=SUM(A1)", "[1, 2]", "'@a"],
        ["'1-2", "-3", "'-b"],
    ]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(UnicodeError):
        write_table(pd.DataFrame({"x": ["\ud800"]}, dtype=object), tmp_path / "t.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_names_like_half_a_pair_and_labels_like_a_note_read_back(tmp_path):
    column = intervals([1, np.nan], [2, np.nan])
    frame = pd.DataFrame({"temp_min": column, "temp_mx": column}, ["A", "Source: B"])
    assert round_trip(frame, tmp_path / "t.csv").equals(frame)

import numpy as np
import pandas as pd
import pytest

from ivmf._inputs.roles import roles_of

M, C, X = "measurement", "covariate", "ignored"
METALS = {"Cu": [1.5, 2, 3, 4, 5, 6], "Zn": [7.0, 3, 9, 4, 2, 8]}


def role(name, cells, by_name=True):
    return roles_of(pd.DataFrame({name: cells} | METALS), by_name=by_name)[0]


ANALYTES = "Y N P S K Na In I U V W No2 NO no Sn SN ALT pH Temp E D".split()  # noqa: SIM905
ANALYTES += ["Secchi depth", "Day 7", "sales_to_date", "UV index", "Iodine number", "Lipid"]


@pytest.mark.parametrize("name", ANALYTES)
def test_an_analyte_is_never_taken_for_a_place_or_an_id(name):
    assert role(name, [1, 2, 3, 4, 5, 6]) == role(name, range(20_000, 20_006)) == M


@pytest.mark.parametrize(
    "name", ["Year", "SamplingDate", "Depth (m)", "top_depth_cm", "LATITUDE", "XCOO", "UTM_E", "x"]
)
def test_numbers_that_say_where_or_when_are_covariates_only_by_name(name):
    cells = np.arange(6) + 498_794.5
    assert (role(name, cells), role(name, cells, by_name=False)) == (C, M)


@pytest.mark.parametrize("name", ["Serial No", "Lab ID", "No.", "site", "Unnamed: 0", "class"])
def test_codes_are_labels(name):
    assert (role(name, range(6)), role(name, [1, 2] * 3)) == (X, C)


def test_x_and_y_are_a_place_only_beside_named_measurements():
    place = {"X": range(6), "Y": range(6)}
    assert roles_of(pd.DataFrame(place | METALS), by_name=True) == [C, C, M, M]
    assert roles_of(pd.DataFrame(np.eye(4), columns=list("wxyz")), by_name=True) == [M] * 4


def test_a_column_with_a_bound_is_a_measurement_whatever_its_name():
    assert role("depth", pd.arrays.IntervalArray.from_arrays([1.0] * 6, [np.inf] * 6)) == M


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (list("aabbab"), C),
        (list("abcdef"), X),
        ([True, False] * 3, C),
        (pd.Categorical([1, 2] * 3), C),
        (pd.date_range("2024-01-01", periods=6), X),
        (pd.cut(range(6), 2), M),
        (np.array([1, 2.5, pd.NA, None, 3, 4], object), M),
        (["<5", "7", "8", "BDL", "9", "7"], M),
    ],
)
def test_other_columns_go_by_what_they_hold(cells, expected):
    assert role("a", cells) == expected


def test_declared_roles_win():
    frame = pd.DataFrame({"Year": range(6)} | METALS)
    frame.attrs["roles"] = {"Year": M, "Zn": X, "absent": C}
    assert roles_of(frame, by_name=True) == [M, M, X]
    frame.attrs["roles"] = {"Zn": "label"}
    with pytest.raises(ValueError, match="'Zn' has the role 'label'"):
        roles_of(frame, by_name=True)

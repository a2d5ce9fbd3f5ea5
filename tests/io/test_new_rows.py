"""A fitted model reads new rows in the units, and with the classes, of its own table."""

import numpy as np
import pandas as pd
import pytest

import ivmf
from ivmf.cli import main
from tests.io.files import QUICK, read, save

pytestmark = pytest.mark.usefixtures("folder")


def in_unit(unit):
    return f"sample,Zn,Pb / unit,mg/l,{unit} / a,1,2 / b,2,4.1 / c,3,5.9 / d,4,"


@pytest.mark.parametrize("model", [ivmf.CMC(1), ivmf.IntervalPCA(1)], ids=["CMC", "PCA"])
def test_a_saved_model_refuses_rows_in_another_unit(model):
    model.fit(read(in_unit("µg/L"))).save("model.npz")
    loaded = ivmf.load("model.npz")
    assert loaded.units_ == {"Zn": "mg/l", "Pb": "µg/L"}
    np.testing.assert_array_equal(*(loaded.transform(read(in_unit(u))) for u in ("ng/ml", "ug/l")))
    with pytest.raises(ValueError, match=r"'Pb' is in mg/l, but .* in µg/L: .* by 1000,"):
        loaded.transform(read(in_unit("mg/l")))
    assert model.fit(np.eye(2)).units_ == {}


def test_the_command_refuses_rows_in_another_unit(capsys):
    assert main(["complete", save(in_unit("mg/l")), *QUICK]) == 0
    assert main(["transform", "out/model.npz", save(in_unit("ug/l")), "-o", "new"]) == 2
    assert "'Pb' is in ug/l, but the model was fitted in mg/l" in capsys.readouterr().err


def test_a_class_meets_its_level_in_any_case_and_a_new_one_is_pointed_out():
    noise = np.random.default_rng(0).normal(size=(60, 2))
    table = pd.DataFrame(noise + [[0], [10]] * 30, columns=["Zn", "Pb"])
    model = ivmf.BayesianImputer(random_state=0).fit(table.assign(site=["farm", "mine"] * 30))

    def lead_at(site):
        return model.transform(pd.DataFrame({"Zn": np.nan, "Pb": np.nan, "site": [site]}))["Pb"][0]

    assert lead_at("Mine ") == lead_at("mine") == pytest.approx(10, abs=1)
    with pytest.warns(UserWarning, match="classes that the fit had not .*quarry"):
        lead_at("quarry")


def test_the_dates_of_a_long_file_give_a_trend():
    days = pd.date_range("2020", periods=80, freq="10D").strftime("%Y-%m-%d")
    noise = np.random.default_rng(0).normal(size=(80, 2))
    lines = [
        f"W{k % 2},{day},{analyte},{50 + trend * k + noise[k, trend]:.2f},mg/l"
        for k, day in enumerate(days)
        for trend, analyte in enumerate(["Zn", "Pb"])
    ]
    table = read(" / ".join(["site,date,analyte,result,unit", *lines]))
    assert table.attrs["roles"] == {"site": "covariate", "date": "covariate"}
    model = ivmf.BayesianImputer(log=False, random_state=0).fit(table)
    new = table.iloc[[5, 70]].assign(Pb=np.nan)
    np.testing.assert_allclose(model.transform(new)["Pb"], [55, 120], atol=3)

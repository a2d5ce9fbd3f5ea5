"""Wide, transposed and long files give one table, with its covariates and units."""

from math import inf
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ivmf
from ivmf.cli import main
from tests.io.files import QUICK, ends, read, refused, save, summary, written

pytestmark = pytest.mark.usefixtures("folder")

ROWS = "S2,up,30,<0.5 / S1,up,41,0.7 / S4,down,<9,2 / S3,down,55,"
WIDE = f"sample,site,Zn,Pb / unit,,mg/l,ug/l / {ROWS}"
SITES = "site,,up,up,down,down"
LAYOUTS = {
    "transposed": f"sample,,S2,S1,S4,S3 / {SITES} / Zn,mg/l,30,41,<9,55 / Pb,ug/l,<0.5,0.7,2,",
    "limits beside the analytes": ",site,,up,up,down,down / Analyte,Units,DL,S2,S1,S4,S3"
    " / Zn,mg/l,9,30,41,BDL,55 / Pb,ug/l,0.5,ND,0.7,2,",
    "values and flags": "Sample ID,,S2,,S1,,S4,,S3, / site,,up,,up,,down,,down,"
    " / Lab no.,,7,,9,,8,,4, / Parameter,Unit,Result,Q,Result,Q,Result,Q,Result,Q / Metals,,,,,,,,,"
    " / Zn,mg/l,30,,41,J,9,U,55, / Pb,ug/l,0.5,U,0.7,,2,,, /  / U = not detected here,,,,,,,,,",
    "flags under spanning names": "sample,site,Zn (mg/l),,Pb (ug/l), / ,,Flag,Result,Flag,Result"
    " / S2,up,,30,<,0.5 / S1,up,,41,,0.7 / S4,down,<,9,,2 / S3,down,,55,,",
    "long": "site,sample,analyte,result,unit / up,S2,Zn,30,mg/l / up,S2,Pb,<0.5,ug/l"
    " / up,S1,Zn,41,mg/l / up,S1,Pb,0.7,ug/l / down,S4,Zn,<9,mg/l / down,S4,Pb,2,ug/l"
    " / down,S3,Zn,55,mg/l",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_wide_table(layout):
    table, expected = read(LAYOUTS[layout]), read(WIDE)
    table.columns = [name.split(" (")[0] for name in table.columns]
    pd.testing.assert_frame_equal(table[expected.columns], expected, check_names=False)
    assert table.attrs["roles"]["site"] == "covariate"
    assert list(table.attrs["units"].values()) == ["mg/l", "ug/l"]


numbers = st.floats(0.01, 1e4).map("{:.3g}".format)
rows = st.lists(
    numbers | numbers.map("<{}".format) | numbers.map(">{}".format), min_size=3, max_size=3
)


@given(st.lists(rows, min_size=2, max_size=5))
def test_any_cells_read_alike_in_the_three_layouts_and_from_the_tidy_file(cells):
    samples = pd.Index([f"s{k}" for k in range(len(cells))], name="sample")
    wide = pd.DataFrame(cells, samples, pd.Index(["Zn", "Pb", "Cd"], name="analyte"))
    wide.to_csv("wide.csv"), wide.T.to_csv("transposed.csv")
    wide.stack().rename("result").to_csv("long.csv")
    expected = ivmf.read_table("wide.csv")
    for layout in ("transposed", "long"):
        pd.testing.assert_frame_equal(ivmf.read_table(f"{layout}.csv"), expected)
        assert main(["inspect", f"{layout}.csv", "-o", "tidy.csv"]) == 0
        pd.testing.assert_frame_equal(ivmf.read_table("tidy.csv"), expected)


def intensities(n_rows, names, label="F{}_{}".format):
    """Features that differ by orders of magnitude, in samples that are much alike."""
    rng = np.random.default_rng(0)
    values = np.exp(rng.normal(12, 2, (n_rows, 1)) + rng.normal(0, 0.3, (n_rows, len(names))))
    labels = [label(k, "".join(rng.choice(list("abcdef"), 3))) for k in range(n_rows)]
    return pd.DataFrame(values.round(), labels, names)


def test_a_row_of_groups_becomes_a_covariate():
    groups = "Sample,c1,c2,t1,t2 / Label,ctrl,ctrl,drug,drug"
    table = read(f"{groups} / m1,310,280,402,433 / m2,22,26,14, / m3,1.1,1.2,1.3,1.2")
    assert (table.shape, table["Label"].tolist()) == ((4, 4), ["ctrl", "ctrl", "drug", "drug"])


def test_many_unnamed_rows_that_differ_as_analytes_do_are_proposed_as_such():
    content = intensities(120, ["a1", "a2", "b1", "b2"]).to_csv()
    assert refused(content, "rows differ far more").options == {"layout": "transposed"}
    assert read(content, layout="wide").shape == (120, 4)


@pytest.mark.parametrize("corner", ["sample", "country"])
def test_rows_that_differ_are_still_samples_under_such_a_name_or_over_years(corner):
    names = list("abcd") if corner == "sample" else [2001, 2002, 2003, 2004]
    assert read(intensities(120, names).rename_axis(corner).to_csv()).shape == (120, 4)


def test_numbers_about_the_analytes_are_no_samples():
    table = intensities(30, [f"LFQ intensity {run}" for run in ("A1", "A2", "B1", "B2")])
    table.insert(0, "Peptides", np.arange(30) % 7 + 1)
    content = table.assign(Reverse=["+"] + [""] * 29).rename_axis("Protein IDs").to_csv()
    assert not refused(content, r"only some.*measurements=\['LFQ intensity \*'\]").options
    found = read(content, measurements="LFQ intensity *", drop="Reverse=+")
    assert (found.index.tolist(), found.shape[1]) == (["A1", "A2", "B1", "B2"], 29)


def test_guidelines_and_means_beside_the_samples_are_left_out_and_named():
    reports = []
    table = read("Analyte,Guideline,A,B,Mean / Pb,10,1,3,2 / Zn,90,40,60,50", report=reports.append)
    assert table.index.tolist() == ["A", "B"]
    assert reports[0].skipped == ["column 'Guideline'", "column 'Mean'"]


def test_lists_within_cells_do_not_hide_the_tabs():
    lines = [f"P{k}\t{';'.join('12345678'[: 6 + k % 2])};1;2\t{k}" for k in range(9)]
    assert list(read(" / ".join(["id\tpeptides\tx", *lines]), text="peptides")) == ["peptides", "x"]


def test_a_transposed_file_comes_back_as_it_was_with_its_estimates():
    assert main(["complete", save(LAYOUTS["transposed"].replace(",", "\t")), *QUICK]) == 0
    rows = [line.split("\t") for line in Path("out/completed.csv").read_text().splitlines()]
    assert rows[1] == SITES.split(",") and rows[2][:4] == ["Zn", "mg/l", "30", "41"]
    assert float(rows[2][4]) <= 9 and float(rows[3][5]) > 0
    assert Path("out/estimated.csv").read_text().splitlines()[3] == "Pb\tug/l\t1\t0\t0\t1"
    assert (summary()["input"]["shape"], summary()["input"]["bounded"]) == ([4, 2], 2)


def test_transposed_files_are_stacked_by_their_samples():
    paths = [
        save(f"Analyte,Unit,{k}1,{k}2 / Pb,ug/l,1,<2 / Zn,mg/l,30,41", f"{k}.csv") for k in "ab"
    ]
    table = ivmf.read_table(paths)
    assert (table.index.tolist(), table["file"].tolist()) == (
        ["a1", "a2", "b1", "b2"],
        list("aabb"),
    )
    assert ends(table["Pb"]) == [(1, 1), (-inf, 2)] * 2


def test_a_laboratorys_long_file_gets_the_imputer_and_ratings_a_factor_model():
    words = ["--max-iter", "20", "-q", "-o", "out"]
    assert main(["complete", save(LAYOUTS["long"]), "--report", "--by", "site", *words]) == 0
    assert (summary()["model"], list(written())) == (
        "BayesianImputer",
        ["sample", "site", "Zn", "Pb"],
    )
    assert "ug/l" in Path("out/report.html").read_text("utf-8")
    assert main(["complete", save("user,item,rating / 1,7,4 / 1,8,2 / 2,7,5"), *words]) == 0
    assert summary()["model"] == "BayesianMF"


def test_a_non_detect_may_have_its_condition_and_limit_in_other_columns():
    header = "ActivityIdentifier,DetectionCondition,CharacteristicName,ResultMeasureValue,Precision"
    lines = "a,,Lead,0.7,0.1,1 / b,Not Detected,Lead,,,0.5 / c,,Zinc,9,0.3,1 / d,,Zinc,8,0.2,1"
    assert ends(read(f"{header},QuantitationLimit / {lines}")["Lead"])[:2] == [
        (0.7, 0.7),
        (-inf, 0.5),
    ]


def test_a_constant_column_holds_no_analytes():
    lines = [f"C{k},IC50,{k + j + 1},T{j}" for k in range(3) for j in range(2)]
    path = save(" / ".join(["Molecule ID,Standard Type,Standard Value,Target ID", *lines]))
    assert ivmf.read_observations(path).col_labels.tolist() == ["T0", "T1"]


def test_a_list_of_pairs_is_no_table():
    refused("user,item / 1,7 / 1,15 / 2,7 / 3,9", "add a column of ones")


def test_replicates_keep_their_rows_unless_a_rule_merges_them():
    lines = [f"{w},{s},{t},{w}" for w, (s, t, _) in enumerate(np.ndindex(2, 2, 3), 20)]
    content, reports = " / ".join(["Well,Sample,Target,Ct", *lines]), []
    table = read(content, report=reports.append)
    assert (table.index.tolist(), reports[0].shape) == ([0, 0, 0, 1, 1, 1], (2, 2))
    assert [lo for lo, _ in ends(table[1])] == [23, 24, 25, 29, 30, 31]
    assert ends(read(content, duplicates="mean")[1]) == [(24, 24), (30, 30)]


def test_titles_above_groups_of_rows_become_a_covariate():
    table = read("id,Pb,Zn / Upstream,, / A1,1,2 / A2,2,3 / Downstream,, / A3,5,6 / A4,, / A5,7,9")
    assert table["section"].tolist() == ["Upstream"] * 2 + ["Downstream"] * 3


@pytest.mark.parametrize("content", [WIDE, LAYOUTS["transposed"], LAYOUTS["long"]])
def test_a_sample_sheet_is_joined_by_id_and_samples_are_dropped_by_any_column(content):
    save("age,run,kind / 31,S1,real / 52,S2,real / 40,S3,real / 47,S4,blank", "sheet.csv")
    table = read(content, samples="sheet.csv", drop="kind=bl*")
    assert (table["age"].to_dict(), table.attrs["roles"]["age"]) == (
        {"S2": 52, "S1": 31, "S3": 40},
        "covariate",
    )
    assert read(content, drop={"site": "up"}).index.tolist() == ["S4", "S3"]
    refused(content, "no cell of 'site' is 'mid'", drop="site=mid")
    refused(content, "'place' names no column", drop="place=up")


def test_a_sample_sheet_that_does_not_fit_is_refused():
    save("run,age / S1,31 / S2,52 / S3,40", "short.csv")
    assert not refused(WIDE, "no row for 'S4'", samples="short.csv").options
    save("run,age / a,31 / b,52 / c,40 / d,9", "other.csv")
    assert not refused(WIDE, "samples_in_order=True", samples="other.csv").options
    assert read(WIDE, samples="other.csv", samples_in_order=True)["age"].tolist() == [31, 52, 40, 9]


def test_runs_are_matched_by_the_names_of_their_files():
    save("run,group / a,x / b,y", "sheet.csv")
    table = read(r"Protein,D:\raw\b.d,D:\raw\a.d / p,10,12 / q,500,400", samples="sheet.csv")
    assert table["group"].tolist() == ["y", "x"]


def test_columns_can_be_named_for_their_flags_limits_and_units():
    content = "s,p,x,k,g,m / A,Pb,0.1,2,0.5,ppm / A,Zn,7,1,1,ppm / B,Pb,3,1,0.5,ppm"
    table = read(content, row="s", col="p", value="x", flag="k=2", limit="g", unit="m")
    assert (ends(table["Pb"]), table.attrs["units"]["Zn"]) == ([(-inf, 0.5), (3, 3)], "ppm")


def test_limits_can_differ_by_the_kind_of_sample():
    save("matrix,kind,Pb / soil,LOD,2 / water,LOD,0.1 / soil,LOQ,6 / water,LOQ,0.3", "limits.csv")
    content, options = (
        "id,matrix,Pb / A,water,0 / B,soil,0 / C,soil,9",
        {"stand_in": 0, "below": "limits.csv"},
    )
    refused(content, "several rows for one kind", **options)
    assert ends(read(content, drop="kind=LOQ", **options)["Pb"]) == [(-inf, 0.1), (-inf, 2), (9, 9)]


def test_an_empty_cell_can_stand_for_a_non_detect_but_not_for_a_depth():
    table = read("id,depth,Pb,Zn / A,,,NA / B,0,2,5 / C,3,4,0", stand_in=["", 0], below="min")
    assert (ends(table["Pb"])[0], ends(table["Zn"])) == ((-inf, 2), [None, (5, 5), (-inf, 5)])
    assert table["depth"].tolist()[1:] == [0, 3]


def test_lines_are_chosen_and_skipped_by_runs():
    content = " / ".join(["junk", "id,a", *(f"s{k},{k}" for k in range(3, 30))])
    assert read(content, lines="2-4").index.tolist() == ["s3", "s4"]
    assert read(content, skip=["4-28", 1]).index.tolist() == ["s3", "s29"]
    refused(content, "no line or run", lines="9-2")


def test_inspect_names_everything_that_it_leaves_out(capsys):
    notes = [f"note{k}" for k in range(30)]
    lines = [
        f"id,Pb (ug/l),{','.join(notes)}",
        *(f"{s},{x},{','.join([s] * 30)}" for s, x in zip("abcd", ("<1", "<2", 5, 7), strict=True)),
    ]
    assert main(["inspect", save(" / ".join(lines))]) == 0
    shown = capsys.readouterr().out
    assert all(repr(name) in shown for name in notes)
    assert " ".join(shown.split()).endswith("Pb (ug/l) ug/l 2 0 2 (50%) 0 5 to 7 <1 to <2")
    assert main(["inspect", "lab.csv", "-o", "lab.csv"]) == 2


def test_the_tidy_file_keeps_units_and_the_roles_that_options_gave():
    path = save("id,dose,Pb,Zn / ,,ug/l,mg/l / A,1.5,<1,4 / B,2.5,3,")
    assert main(["inspect", path, "--covariates", "dose", "-o", "tidy.csv"]) == 0
    expected, again = ivmf.read_table(path, covariates="dose"), ivmf.read_table("tidy.csv")
    pd.testing.assert_frame_equal(again, expected)
    assert again.attrs == expected.attrs and "A,1.5,<1,4" in Path("tidy.csv").read_text()


def test_a_saved_model_fills_rows_in_another_layout():
    assert main(["complete", save(WIDE), "--max-iter", "20", "-q", "-o", "fit"]) == 0
    path = save("sample,site,analyte,result / N1,up,Pb,<1 / N2,down,Pb,2", "new.csv")
    assert main(["transform", "fit", path, "-q", "-o", "out"]) == 0
    assert 0 < float(written()["Pb"][0]) < 1


def test_draws_are_written_for_r():
    path = save("id,kg,site,a,b / A,75.1,up,1,2 / B,80,,<2,4 / C,61,up,3,5 / D,70,down,4,9")
    assert (
        main(
            [
                "complete",
                path,
                "--ignore",
                "kg",
                "--draws",
                "1",
                "--max-iter",
                "20",
                "-q",
                "-o",
                "out",
            ]
        )
        == 0
    )
    draws = written("draws")
    assert (draws["kg"][0], draws["site"][1]) == ("75.1", "NA")


@pytest.mark.parametrize("name", ["WellName", "sample"])
def test_the_groups_of_a_report_may_be_the_first_column(name):
    lines = [f"MW-{k // 4},{k + 1},{(k * 7) % 12 + 1}" for k in range(12)]
    path = save(" / ".join([f"{name},benzene,toluene", *lines]))
    assert (
        main(["complete", path, "--report", "--by", name, "--max-iter", "20", "-q", "-o", "out"])
        == 0
    )
    assert summary()["columns"][name]["role"] == "covariate"

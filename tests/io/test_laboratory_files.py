"""Files as laboratories export them: right at once, or by the command that the first prints."""

from math import inf
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ivmf
from ivmf.cli import main
from tests.io.files import QUICK, ends, save, summary, written

pytestmark = pytest.mark.usefixtures("folder")


def cells(observations):
    parts = (observations.rows, observations.cols, observations.lo, observations.hi)
    return list(zip(*(part.tolist() for part in parts), strict=True))


def roles():
    return {name: column["role"] for name, column in summary()["columns"].items()}


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("lead_cen", "TRUE FALSE"), ("LeadCen", "1 0"), ("lead.nd", "Y N"), ("D_lead", "0 1"),
        ("lead detected", "no yes"), ("lead_qual", "U J"), ("lead Q", "UJ ="),
        ("lead flag", "ND -"), ("lead_rmk", "lt nc"),
    ],
)  # fmt: skip
def test_a_flag_column_makes_bounds(name, flags):
    below, measured = flags.split()
    table = ivmf.read_table(save(f"id,zinc,lead,{name} / A,7,0.5,{below} / B,8,3,{measured}"))
    assert list(table) == ["zinc", "lead"]
    assert (ends(table["lead"]), ends(table["zinc"])) == ([(-inf, 0.5), (3, 3)], [(7, 7), (8, 8)])


def test_the_flags_of_a_column_that_is_left_out_go_to_no_other():
    path = save("id,Pb,Pb flag,Zn / A,1,<,7 / B,2,,8")
    for options in ({"ignore": "Pb"}, {"measurements": "Zn"}):
        assert ends(ivmf.read_table(path, **options)["Zn"]) == [(7, 7), (8, 8)]
    assert ends(ivmf.read_table(path, measurements="Pb:Zn")["Pb"]) == [(-inf, 1), (2, 2)]


@pytest.mark.parametrize("name", ["qualifier", "anything"])
def test_a_long_files_flags_make_bounds(name):
    path = save(f"sample,analyte,result,{name} / A,Pb,0.5,U / A,Zn,3,")
    assert cells(ivmf.read_observations(path)) == [("A", "Pb", -inf, 0.5), ("A", "Zn", 3, 3)]


def test_an_unknown_flag_is_refused_until_it_is_explained():
    path = save("sample,analyte,result,qualifier / A,Pb,0.5,K / A,Zn,3,")
    with pytest.raises(ivmf.InputError, match="line 2, column 'qualifier': 'K'"):
        ivmf.read_observations(path)
    assert ivmf.read_observations(path, stand_in="K").lo.tolist() == [-inf, 3]
    assert ivmf.read_observations(path, missing="K").lo.tolist() == [0.5, 3]


def test_a_word_takes_the_limit_that_the_file_states():
    long = save("sample,analyte,result,flag,MDL / A,Pb,,U,0.2 / B,Pb,ND,,0.4 / C,Pb,3,,0.2")
    assert ivmf.read_observations(long).hi.tolist() == [0.2, 0.4, 3]
    for content in (
        "id,Pb,Zn / LOD,0.2,1 / A,BDL,5 / B,3,6",
        "id,Pb,Pb_LOD,Zn / A,BDL,0.2,5 / B,3,1,6",
    ):
        assert ends(ivmf.read_table(save(content))["Pb"]) == [(-inf, 0.2), (3, 3)]


def test_below_min_is_each_columns_least_positive_value():
    table = ivmf.read_table(save("id,a,b / A,BDL,7 / B,0,ND / C,0.3,-1 / D,2,9"), below="min")
    assert (ends(table["a"])[0], ends(table["b"])[1]) == ((-inf, 0.3), (-inf, 7))


def test_two_units_for_one_analyte_are_refused_or_converted():
    path = save(
        "sample,analyte,result,unit / A,Pb,5,ug/l / B,Pb,<0.002,mg/l / C,Pb,7,µg/L / A,Zn,3,mg/l"
    )
    with pytest.raises(ivmf.InputError, match=r"line 3.*'Pb' is in 'mg/l' here, and in '.g/.'"):
        ivmf.read_observations(path)
    assert ivmf.read_observations(path, convert_units=True).hi.tolist() == [5, 2, 7, 3]
    with pytest.raises(ivmf.InputError, match="'mg/l' here, and in 'ug/l'"):
        ivmf.read_table(save("id,Pb,unit / A,5,ug/l / B,1,mg/l / C,7,ug/l"))


def test_of_two_drugs_the_first_is_read_but_a_titre_is_no_pair_of_drugs():
    path = save("isolate,amp,coamox / A,<=2,<=2/2 / B,>8,>32/2 / C,4,8/2 / D,8,16/2")
    assert ends(ivmf.read_table(path)["coamox"]) == [(-inf, 2), (32, inf), (8, 8), (16, 16)]
    for column in (("<1/10", "1/40"), ("120/80", "135/85"), ("1:40", "1:160"), ("1.5*", "2.5 (a)")):
        with pytest.raises(ivmf.InputError, match="line 2, row 'A', column 'b'"):
            ivmf.read_table(save("id,a,b / A,1,{} / B,2,{}".format(*column)))


@pytest.mark.parametrize("cell", ["ND<0.5", "ND (<0.5)", "nd(0.5)", "0.5 U", "<0.5U", "<LOD (0.5)"])
def test_a_word_with_its_limit_is_a_bound(cell):
    assert ends(ivmf.read_table(save(f"id,a,b / A,{cell},1 / B,{cell},2"))["a"])[0] == (-inf, 0.5)


def test_years_and_coordinates_are_never_invented():
    path = save(
        "id,Year,x,Cu,Zn / A,2010,498794,<1,2 / B,,498801,3,9 / C,2014,,5,12 / D,2012,498822,2,6"
    )
    assert main(["complete", path, *QUICK]) == 0
    assert written()["Year"].tolist() == ["2010", "", "2014", "2012"]
    assert written()["x"].tolist() == ["498794", "498801", "", "498822"]
    measured = dict.fromkeys(["Cu", "Zn"], "measurement")
    assert roles() == {"id": "ignored", "Year": "covariate", "x": "covariate"} | measured


def test_roles_can_be_given_by_names_lists_and_runs():
    path = save("id,depth,Au,As,Zr,pH,site / A,1,2,3,4,5,1 / B,3,1,5,2,7,2 / C,4,4,1,1,6,1")
    reports = []
    options = {"measurements": ["Au:Zr,depth"], "ignore": "As", "covariates": "site"}
    table = ivmf.read_table(path, report=reports.append, **options)
    measured = [name for name, role in reports[0].columns.items() if role == "measurement"]
    assert measured == ["depth", "Au", "Zr"]
    declared = {"depth": "measurement", "As": "ignored", "pH": "ignored", "site": "covariate"}
    assert table.attrs["roles"] == declared


def test_results_look_like_the_input():
    lines = [
        "sample,x,Na,K,note",
        "A,498794.9,5.00,2,=SUM(A1)",
        "A,498801.2,7,<1,µ",
        ",498810.5,,3,007",
    ]
    path = save(" / ".join([*lines, "D,498822.0,6e0,2.50,-"]))
    assert main(["complete", path, "--text", "x", *QUICK]) == 0
    assert Path("out/completed.csv").read_bytes().startswith("\ufeffsample,x,Na,K,note\n".encode())
    given, marks = pd.read_csv(path, dtype=str, keep_default_na=False), written("estimated")
    given.loc[0, "note"] = "'=SUM(A1)"
    assert np.argwhere(written() != given).tolist() == [[1, 3], [2, 2]]
    assert np.argwhere(marks == "1").tolist() == [[1, 3], [2, 2]]
    assert marks["sample"].equals(given["sample"]) and float(written()["K"][1]) <= 1


def test_a_decimal_comma_comes_back_and_an_estimate_loses_its_flag():
    assert (
        main(["complete", save("id;a;a flag;b / A;1,50;;2 / B;0,5;<;1 / C;3;;4,25"), *QUICK]) == 0
    )
    lines = Path("out/completed.csv").read_text().splitlines()
    assert (lines[1], lines[3]) == ("A;1,50;;2", "C;3;;4,25")
    (estimate, same) = ends(ivmf.read_table("out/completed.csv")["a"])[1]
    assert estimate == same <= 0.5


def test_a_column_with_no_value_stays_empty(capsys):
    assert main(["complete", save("id,a,b,c / A,1,,2 / B,2,,4 / C,3,,"), *QUICK]) == 0
    assert written()["b"].tolist() == [""] * 3 and ": 'b'" in capsys.readouterr().err


def test_one_refusal_lists_every_problem_and_a_command_that_settles_them(twice):
    rows = "A,BDL,n.s.,5 / B,2,3,-999 / C,BDL,lost,6 / D,4,5,7 / E,3,4,8"
    refusal = twice("complete", save(f"id,a,b,d / {rows} / the end"), *QUICK)
    assert "3 problems" in refusal and "line 2, row 'A', column 'a': 'BDL'" in refusal
    assert "below a limit (and 1 more)" in refusal
    assert (summary()["input"]["missing"], summary()["input"]["bounded"]) == (3, 2)


def test_the_error_carries_places_and_options():
    path = save("id,a,b / A,BDL,lost / B,2,3 / C,1,4")
    with pytest.raises(ivmf.InputError) as caught:
        ivmf.read_table(path)
    assert [problem.place[-3:] for problem in caught.value.problems] == ["'b'", "'a'"]
    assert caught.value.options == {"missing": ["lost"], "below": "min"}
    assert ivmf.read_table(path, **caught.value.options).shape == (3, 2)


@pytest.mark.parametrize(
    "names", ["JAN.1 JAN.2 JUL.1 JUL.2", "JAN JAN.1 JUL JUL.1", "JAN JAN JUL JUL"]
)
def test_ordered_neighbours_that_are_named_alike_ask_for_pairs(names, twice):
    path = save(f"{names} category / -4 4 10 20 2 / 6 12 22 32 2 / 13 19 29 36 1")
    assert "--pairs" in twice("decompose", path, "--rank", 1, "--method", "pca", "-o", "out")
    assert roles() == {"JAN": "measurement", "JUL": "measurement", "category": "covariate"}
    assert ends(ivmf.read_table(path, pairs=True)["JUL"]) == [(10, 20), (22, 32), (29, 36)]
    assert ivmf.read_table(path, pairs=False).shape == (3, 5)


def test_class_codes_beside_ranges_are_a_covariate():
    table = ivmf.read_table(save("id,a,b,k / A,1-2,3-5,1 / B,2-4,1-2,2 / C,0-1,4-7,1"))
    assert table.attrs["roles"] == {"k": "covariate"}


def test_rsdas_sets_are_ignored():
    path = save("$I;a;a;$S;F;e;g;$C;b / r1;$I;1;2;$S;2;1;0;$C;5.5 / r2;$I;3;4;$S;2;0;1;$C;7")
    table = ivmf.read_table(path)
    assert [name for name in table if name not in table.attrs["roles"]] == ["a", "b"]


def test_a_long_file_with_many_columns_is_not_fitted_as_a_table(twice):
    lines = ["virus,strain,virusYear,serum,serumStrain,serumYear,titer,source"]
    lines += [
        f"v{i},A/{i},{1990 + i // 2},s{j},B/{j},{1991 + j // 2},{10 * 2 ** (i + j)},lab"
        for i in range(4)
        for j in range(3)
    ]
    assert "--row virus --col serum --value titer" in twice(
        "complete", save(" / ".join(lines[:-1])), *QUICK
    )
    assert list(written()) == ["virus", "s0", "s1", "s2"] and written()["s1"][2] == "80"
    assert np.argwhere(written("estimated") == "1").tolist() == [[3, 3]]


def test_a_sample_can_be_a_place_on_a_date():
    lines = [
        f"W{i},2024-0{d}-01,{a},{i + d + k}"
        for i in (1, 2)
        for d in (1, 2)
        for k, a in enumerate(["Pb", "Zn"])
    ]
    assert main(["complete", save(" / ".join(["sample,date,analyte,result", *lines])), *QUICK]) == 0
    assert written().iloc[3].tolist() == ["W2 | 2024-02-01", "4", "5"]


def test_repeats_that_are_kept_leave_the_true_count_of_missing_cells():
    reports, path = [], save("a,x,1 / a,x,2 / a,x,3 / a,y,1 / a,y,2 / b,x,4 / b,y,")
    ivmf.read_observations(path, duplicates="keep", report=reports.append)
    assert (reports[0].measured, reports[0].missing) == (6, 1)


def test_rows_of_limits_and_statistics_are_no_samples():
    reports = []
    rows = (
        "id,a,b / LOD,0.1,0.2 / A,1,2 / id,a,b / B,3,4 / Mean,2,3 / SD,1.4,1.4 / ND = not detected"
    )
    assert ivmf.read_table(save(rows), report=reports.append).index.tolist() == ["A", "B"]
    assert [line[5] for line in reports[0].skipped] == list("24678")
    assert len(ivmf.read_table(save("state,a / NY,1 / SD,2 / TX,3"))) == 3


def test_the_header_can_be_named_by_its_line():
    path = save("one,two,three / x,1,2 / id,400,410 / A,3,4 / B,5,7")
    table = ivmf.read_table(path, header_row=3)
    assert (list(table), table.index.tolist()) == (["400", "410"], ["A", "B"])


def test_rows_that_slipped_by_a_column_are_refused_and_put_back(twice):
    sizes = [1, 5, 300, 0.1, 40, 2000, 3, 90]
    rows = [[f"{size * (1 + i / 20):g}" for size in sizes] for i in range(8)]
    lines = [[f"S{i}", *(row if i < 4 else [row[0], *row[2:], ""])] for i, row in enumerate(rows)]
    path = save(" / ".join(map(",".join, [["id", *"abcdefgh"], *lines])))
    assert "line 6" in twice("complete", path, *QUICK)
    assert written()["h"].tolist() == [row[-1] for row in rows]
    assert written("estimated")["b"].tolist() == list("00001111")


@pytest.mark.parametrize("content", ["Pb,Zn / {},{}", "analyte,result / Pb,{} / Zn,{}"])
def test_one_file_for_each_sample_is_stacked(content):
    Path("runs").mkdir()
    for k in (1, 2, 3):
        save(content.format(k, f"<{k}0"), f"runs/s{k}.csv")
    assert main(["complete", "runs", *QUICK]) == 0
    assert written().iloc[:, :2].to_numpy().tolist() == [["s1", "1"], ["s2", "2"], ["s3", "3"]]


def test_one_sheet_for_each_sample_is_stacked(twice):
    with pd.ExcelWriter("runs.xlsx") as book:
        for k in (1, 2, 3):
            sheet = pd.DataFrame({"Element": ["Pb", "Zn"], "Conc": [k, 2 * k], "RSD": [1.5, 2.5]})
            sheet.to_excel(book, sheet_name=f"s{k}", index=False)
    assert "--sheet '*'" in twice("complete", "runs.xlsx", *QUICK)
    assert written().to_numpy().tolist() == [[f"s{k}", f"{k}", f"{2 * k}"] for k in (1, 2, 3)]


def test_a_workbook_is_read_as_a_person_sees_it():
    import openpyxl

    page = openpyxl.Workbook().active
    for row in (["id", "a", "b"], ["A", 0.5, 7], ["B", 2, None], ["old", 9, 9], ["C", -3, 1]):
        page.append(row)
    page["B2"].number_format, page["B5"].number_format = '"<"0.0', "0.0;\\<0.0"
    page.merge_cells("C2:C3")
    page.row_dimensions[4].hidden = True
    page["Z1048576"].number_format = "0.0"
    page.parent.save("t.xlsx")
    reports = []
    table = ivmf.read_table("t.xlsx", report=reports.append)
    assert ends(table["a"]) == [(-inf, 0.5), (2, 2), (-inf, 3)]
    assert (ends(table["b"]), reports[0].skipped) == ([(7, 7), (7, 7), (1, 1)], ["line 4 (hidden)"])


def test_the_zero_that_xlsxwriter_stores_for_a_formula_is_no_value():
    import xlsxwriter

    with xlsxwriter.Workbook("t.xlsx") as book:
        page = book.add_worksheet()
        for at, row in enumerate((["id", "a", "b"], ["A", 1, "=B2+1"], ["B", 2, 3])):
            page.write_row(at, 0, row)
    with pytest.raises(ivmf.InputError, match="cell C2 holds a formula that was never computed"):
        ivmf.read_table("t.xlsx")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8"])
def test_excels_encodings_are_read_and_reported(encoding):
    Path("t.txt").write_bytes("id\tPb µg/l\tT °C\r\nMünchen\t1±0.5\t2\r\n".encode(encoding))
    reports = []
    assert ends(ivmf.read_table("t.txt", report=reports.append)["Pb µg/l"]) == [(0.5, 1.5)]
    assert (encoding.replace("-", "_") in str(reports[0])) == (encoding != "utf-8")


def test_parquet_keeps_huge_ids_and_comes_in_parts():
    ids = pd.array([2**53 + 1, 2**53, None], "Int64")
    pd.DataFrame({"id": ids, "a": [1.0, 2, 3]}).to_parquet("t.parquet")
    assert ivmf.read_table("t.parquet").index.tolist() == [str(2**53 + 1), str(2**53), ""]
    lines = pd.DataFrame({"user": [1, 1, 2, 2], "item": [7, 8, 7, 8], "rating": [1.0, 2, 2, 4]})
    lines.to_parquet("by-item", partition_cols=["item"])
    Path("parts").mkdir()
    for k, part in enumerate([lines[:0], lines[:2], lines[2:]]):
        part.to_parquet(f"parts/{k}.parquet")
    for folder in ("by-item", "parts"):
        assert sorted(cells(ivmf.read_observations(folder)))[1] == (1, 8, 2, 2)
        assert main(["complete", folder, *QUICK]) == 0 and summary()["input"]["measured"] == 4


def test_quotes_follow_rfc_4180_and_a_no_break_space_is_a_space():
    assert ivmf.read_table(save('id,a / "5"" ,x",1 / "b" ,2')).index.tolist() == ['5" ,x', "b"]
    assert ivmf.read_observations(save("W 1,a,1 / W\u00a01,b,2")).row_labels.tolist() == ["W 1"]


def test_real_exports_need_two_commands_at_most(data, twice):
    assert main(["complete", str(data / "exports/phoenix-mics.csv"), *QUICK]) == 0
    assert (roles()["coa_mic"], written()["coa_mic"][4]) == ("measurement", "16")
    twice("complete", data / "exports/stream-chemistry.csv", *QUICK)
    assert (written()["O18"][0], written()["Mn_f"][0]) == ("-6.02", "BDL")
    twice("complete", data / "exports/trench-assays.csv", *QUICK)
    assert (roles()["Serial No"], roles()["Au.1"], roles()["Y"]) == (
        "ignored",
        *["measurement"] * 2,
    )
    assert written().iloc[-1][["Cu", "Zn", "Zr"]].tolist() == ["1395", "144", "2.1"]


def test_negative_codes_are_refused_until_they_are_explained():
    path = save("a,b,c / -5,-0.1,-999 / -5,-0.1,3 / 7,0.4,4 / 30,0.1,5")
    with pytest.raises(ivmf.InputError) as caught:
        ivmf.read_table(path)
    assert caught.value.options == {"missing": ["-999"], "stand_in": ["negative"]}
    assert ends(ivmf.read_table(path, **caught.value.options).iloc[0]) == [
        (-inf, 5),
        (-inf, 0.1),
        None,
    ]
    assert ends(ivmf.read_table(path, missing="NA")["c"])[0] == (-999, -999)
    with pytest.raises(ivmf.InputError, match="'-200' looks like a code"):
        ivmf.read_table(save("a,b,c / -200,-200,-200 / 1,2,3 / -200,-200,-200 / 4,5,6"))


def test_elements_are_not_taken_for_what_their_symbols_spell():
    table = ivmf.read_table(
        save("id,Zn,Nd_ppm,Se,Se Error,D / A,1,BDL,2,0.1,0 / B,2,BDL,3,0.2,1"), below=1
    )
    assert (ends(table["Zn"])[0], table.attrs["roles"]) == ((1, 1), {"Se Error": "ignored"})


def test_the_value_of_a_long_file_is_not_its_depth():
    lines = [
        f"S{i},{1 + i / 2},Pb,{part},{i + k}"
        for i in range(3)
        for k, part in enumerate(["all", "filtered"])
    ]
    lines += [f"S{i},{1 + i / 2},pH,,7" for i in range(3)]
    header = "Activity,DepthValue,CharacteristicName,Fraction,ResultMeasureValue"
    assert main(["complete", save(" / ".join([header, *lines])), *QUICK]) == 0
    assert written().iloc[2].to_dict() == {
        "Activity": "S2",
        "Pb | all": "2",
        "Pb | filtered": "3",
        "pH": "7",
    }


def test_ids_that_differ_only_in_how_they_were_typed_are_named():
    with pytest.warns(UserWarning, match="both 'Pb' and 'PB'"):
        assert ivmf.read_observations(save("A,Pb,1 / B,PB,2")).matrix_shape == (2, 2)


@pytest.mark.parametrize("flag", ["Pbcen", "Pb<LOD", "Pb_below_LOD", "Pb_LOD", "Pb cen"])
def test_ones_and_zeros_named_after_a_column_are_its_flags(flag):
    table = ivmf.read_table(save(f"id,Pb_ppm,Zn_ppm,{flag} / A,1,5,1 / B,2,6,0"))
    assert (list(table), ends(table["Pb_ppm"])) == (["Pb_ppm", "Zn_ppm"], [(-inf, 1), (2, 2)])


@pytest.mark.parametrize("flag", ["censored", "Pb_flag"])
def test_ones_and_zeros_of_unclear_meaning_are_refused(flag):
    with pytest.raises(ivmf.InputError, match=flag):
        ivmf.read_table(save(f"id,Pb,Zn,{flag} / A,1,5,1 / B,2,6,0"))


def test_the_depths_of_a_core_are_a_covariate():
    table = ivmf.read_table(save("Hole,From,To,Au,Cu / D1,0,1.5,0.1,5 / D1,1.5,,<0.01,7"))
    assert table.attrs["roles"] == {"value": "covariate"}


def long_file(header, line):
    """Three samples of three analytes. `line` makes one from their numbers."""
    return save(" / ".join([header, *(line(i, j) for i in range(3) for j in range(3))]))


def test_a_long_file_is_known_by_its_ids_whatever_its_values_are_called():
    path = long_file(
        "SampleID,Assay,MissingFreq,NPX", lambda i, j: f"s{i},p{j},0.{j + 1},{i + j / 4 - 1}"
    )
    assert main(["complete", path, *QUICK]) == 0
    assert written()["p1"].tolist() == ["-0.75", "0.25", "1.25"]


def test_of_two_columns_named_like_ids_the_more_telling_is_taken():
    path = long_file("Well,Target,Fluor,Sample,Cq", lambda i, j: f"A{i}{j},,d{j},s{i},{20 + i}")
    assert ivmf.read_observations(path).col_labels.tolist() == ["d0", "d1", "d2"]


def test_the_concentrations_of_standards_are_not_taken_for_the_results():
    path = long_file(
        "Sample,Assay,Detection Range,Concentration,Calc. Concentration",
        lambda i, j: f"s{i},p{j},In Detection Range,50,{i + j + 0.5}",
    )
    assert main(["complete", path, *QUICK]) == 0
    assert written()["p0"].tolist() == ["0.5", "1.5", "2.5"]


def test_a_flag_on_made_up_values_is_found_by_its_cells():
    path = save("id,cd,cdLC,smokes / a,0.025,1,0 / b,0.21,0,1 / c,0.04,0,1 / d,0.025,1,0 / e,,,1")
    with pytest.raises(ivmf.InputError, match="below='min'"):
        ivmf.read_table(path)
    table = ivmf.read_table(path, below="min")
    assert list(table) == ["cd", "smokes"]
    assert ends(table["cd"]) == [(-inf, 0.04), (0.21, 0.21), (0.04, 0.04), (-inf, 0.04), None]


def test_words_for_out_of_range_have_their_side():
    table = ivmf.read_table(save("id,x / a,OOR < / b,2 / c,OOR >"), below=1, above=9)
    assert ends(table["x"]) == [(-inf, 1), (2, 2), (9, inf)]


def test_a_code_for_no_answer_is_not_an_answer():
    path = save("id,q,age / a,1,30 / b,99,97 / c,4,41 / d,4,30 / e,98,52")
    with pytest.raises(ivmf.InputError, match="row 'b', column 'q': '99' looks like a code") as e:
        ivmf.read_table(path)
    assert e.value.options == {"missing": ["98", "99"]}


@pytest.mark.parametrize(
    "header",
    ["id,Metals,,Anions / ,Cu,Zn,Cl", "id,Metals,,Anions / ,Cu,Zn,Cl / ,mg/l,ppm,%",
     "'id','Cu','Zn','Cl'"],
)  # fmt: skip
def test_names_are_found_under_their_groups_and_within_quotes(header):
    table = ivmf.read_table(save(f"{header} / a,1,2,3 / b,<1,4,5 / c,3,,9"))
    assert (table.index.name, *table, len(table)) == ("id", "Cu", "Zn", "Cl", 3)


def test_units_that_follow_a_column_show_that_it_holds_the_analytes(capsys):
    units = ["mg/dL", "mmol/L", "g/L"]
    path = long_file(
        "USUBJID,LBTESTCD,LBORRES,LBORRESU,LBSTNRHI",
        lambda i, j: f"s{i},t{j},{i + j / 4},{units[j]},{j + 5}",
    )
    assert main(["inspect", path]) == 2
    # No command follows, as only the owner knows which of the numbers is the result.
    last_line = capsys.readouterr().err.splitlines()[-1]
    assert "--row USUBJID --col LBTESTCD --value LBORRES if so, or --table" in last_line


def test_an_amount_is_a_likelier_value_than_a_retention_time():
    path = long_file("Sample,Compound,RT,Amount", lambda i, j: f"s{i},c{j},{j}.0{i},{i + j}")
    assert main(["complete", path, *QUICK]) == 0
    assert written()["c1"].tolist() == ["1", "2", "3"]


def test_a_long_file_with_decimal_commas_gets_a_table_with_them():
    path = long_file("sample;analyte;result", lambda i, j: f"s.{i};p{j};{i + j},5")
    assert main(["complete", path, *QUICK]) == 0
    lines = Path("out/completed.csv").read_text().splitlines()
    assert lines[:2] == ["sample;p0;p1;p2", "s.0;0,5;1,5;2,5"]


def test_rows_of_words_are_skipped_at_the_top_but_not_where_a_table_may_start():
    rows = "a,1,2 / b,2,5 / c,3,6"
    reports, path = [], save(f"id,Q1,Q4 / Respondent,How happy?,How sad? / {rows}")
    assert len(ivmf.read_table(path, report=reports.append)) == 3
    assert reports[0].skipped == ["line 2 (description)"]
    with pytest.raises(ivmf.InputError, match="several tables, on the lines 1-4, 5-8") as error:
        ivmf.read_table(save(f"id,Cu,Zn / {rows} / id,Pb,Cd / {rows}"))
    assert error.value.options == {}


def test_names_below_a_preamble_of_numbers_are_proposed_as_the_header(twice):
    path = save("Plate 1,8,12 / Plate 2,8,12 / id,Cu,Zn / a,1,2 / b,2,5 / c,3,6 / d,4,7")
    assert "--header-row 3" in twice("complete", path, *QUICK)
    assert written()["Cu"].tolist() == ["1", "2", "3", "4"]


def test_precisions_dates_and_guidelines_are_no_data():
    path = save(
        "id,YYYYMMDD,zip,Cu [ppb],Cu RSD,Zn / LOR,,,0.1,,0.5 / Guideline,,,9,,90"
        " / a,20200101,10001,ND,3.1,2 / b,20200301,94110,2,1.5,4 / CV%,,,4,,7"
    )
    assert main(["complete", path, *QUICK]) == 0
    assert [name for name, role in roles().items() if role == "measurement"] == ["Cu [ppb]", "Zn"]
    assert written()["id"].tolist() == ["a", "b"]
    assert float(written()["Cu [ppb]"][0]) <= 0.1


@pytest.mark.parametrize(
    ("word", "option"), [("BDL", {"below": "min"}), ("TNTC", {"above": "max"})]
)
def test_words_in_a_column_with_no_value_for_a_limit_are_missing(word, option):
    with pytest.warns(UserWarning, match="no measured value"):
        table = ivmf.read_table(save(f"id,x,y / a,{word},1 / b,<3,2"), **option)
    assert ends(table["x"]) == [None, (-inf, 3)]

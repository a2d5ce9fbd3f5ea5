import gzip
from math import inf

import numpy as np
import pandas as pd
import pytest

from ivmf import read_table

CLEAN = "sample,lead,zinc,site\nA,<10,2.5,North\nB,12.5,>32,South\nC,,1200.5,North\n"
ROWS = [line.split(",") for line in CLEAN.splitlines()]


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


def ends(column):
    return [(cell.left, cell.right) if isinstance(cell, pd.Interval) else None for cell in column]


def test_measurements_become_intervals_and_text_stays_text(read):
    table = read(CLEAN)
    assert (table.index.name, table.index.tolist()) == ("sample", ["A", "B", "C"])
    assert table["lead"].dtype == "interval[float64, both]"
    assert ends(table["lead"]) == [(-inf, 10), (12.5, 12.5), None]
    assert ends(table["zinc"]) == [(2.5, 2.5), (32, inf), (1200.5, 1200.5)]
    assert table["site"].tolist() == ["North", "South", "North"]


SAVED = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "padded": CLEAN.replace(",", " , "),
    "aligned": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "quoted": "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in ROWS),
    "title": "Soil survey, spring\n\n" + CLEAN,
    "padded title": "Soil survey,,,\nExported:,2024-01-15,,\nRows,3,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "units": CLEAN.replace("site\n", "site\n,mg/kg,ppm,\n"),
    "no units": CLEAN.replace("site\n", "site\n,-,-,\n"),
    "groups": ",Metals,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\nB", "\n\n  \n,,,\nB") + ",,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("h\n", "h,\n"),
    "totals": CLEAN + "Total,12.5,,\n",
}


@pytest.mark.parametrize("how", SAVED)
def test_the_way_a_file_was_saved_does_not_matter(read, how):
    pd.testing.assert_frame_equal(read(SAVED[how]), read(CLEAN))


def test_gzip_parquet_and_other_encodings_give_the_same_table(read, tmp_path):
    clean = read(CLEAN)
    pd.testing.assert_frame_equal(read(gzip.compress(CLEAN.encode()), "T.CSV.GZ"), clean)
    pd.testing.assert_frame_equal(read(CLEAN.encode("utf-16"), encoding="utf-16"), clean)
    for frame in (clean, pd.DataFrame(ROWS[1:], columns=ROWS[0])):
        frame.to_parquet(tmp_path / "table.parquet")
        pd.testing.assert_frame_equal(read_table(tmp_path / "table.parquet"), clean)


def workbook(path, **sheets):
    book = pytest.importorskip("openpyxl").Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_is_found_among_notes_and_beside_a_margin(read, tmp_path):
    rows = [["Survey"], [], *([None, *row] for row in ROWS)][1:]
    rows[2][3] = 2.5
    path = workbook(tmp_path / "t.xlsx", notes=[["See the next sheet"]], data=rows)
    pd.testing.assert_frame_equal(read_table(path), read(CLEAN))


def test_stored_numbers_mix_with_typed_decimal_commas(tmp_path):
    path = workbook(tmp_path / "t.xlsx", a=[["id", "x"], [7, 1.234], [9, "<0,5"]])
    assert ends(read_table(path)["x"]) == [(1.234, 1.234), (-inf, 0.5)]


def test_a_workbook_with_two_tables_or_an_error_cell_is_refused(tmp_path):
    path = workbook(tmp_path / "t.xlsx", a=ROWS, b=[*ROWS, ["D", "#DIV/0!", 1, "x"]])
    with pytest.raises(ValueError, match="sheets 'a', 'b'; pass sheet="):
        read_table(path)
    with pytest.raises(ValueError, match="line 5, row 'D', column 'lead': '#DIV/0!'"):
        read_table(path, sheet="b")


@pytest.mark.parametrize(
    "names",
    ["x_l,x_u", "x_lo,x_hi", "LB_x,UB_x", "x.min,x.max", "x MIN,x Max", "x (min),x (max)",
     "xmin,xmax", "x,\n,min,max"],
)  # fmt: skip
def test_a_pair_of_columns_is_one_interval_column(read, names):
    table = read(f"id,{names}\na,1,2\nb,5,\nc,-inf,3\n")
    assert list(table) == ["x"]
    assert ends(table["x"]) == [(1, 2), (5, inf), (-inf, 3)]


@pytest.mark.parametrize(
    "content",
    ["id,q,x\na,<,1\nb,=,2\nc,>,3\n", "id,x,x flag,y\na,1,<,5\nb,2,,5\nc,3,'>=',5\n",
     "id,p,x,q,y\na,<,1,=,5\nb,,2,<,5\nc,>,3,=,5\n"],
)  # fmt: skip
def test_a_qualifier_column_makes_bounds(read, content):
    assert ends(read(content)["x"]) == [(-inf, 1), (2, 2), (3, inf)]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("n,x\n5,1\n6,2\n7,4\n", [5, 6, 7]),
        ("n,x\n007,1\n7,2\n", ["007", "7"]),
        ("sample_id,x\n50,1\n6,2\n", [50, 6]),
        (",x\n30-39,1\n40-49,2\n", ["30-39", "40-49"]),
        ("x\ty\nNA\t1\t2\nb\t3\t4\n", ["NA", "b"]),
        ("country,2001,2002\nPeru,1,2\nChad,3,4\n", ["Peru", "Chad"]),
        ("S1,1,2\nS2,3,4\n", ["S1", "S2"]),
        ("n,x\n5,1\n9,2\n", [0, 1]),
        ("age,x\n30-39,1\n30-39,2\n", [0, 1]),
    ],
)
def test_the_first_column_is_labels_only_for_a_reason(read, content, labels):
    assert read(content).index.tolist() == labels


@pytest.mark.parametrize(
    ("content", "message", "options", "cell"),
    [
        ('id,x\na,"1,5"\nb,"2,7"\n', "ambiguous.*decimal=','", {"decimal": ","}, (1.5, 1.5)),
        ('id,x\na,"1,5"\nb,"2,7"\n', "decimal='.' for a range", {"decimal": "."}, (1, 5)),
        ('id,x\na,"1,500"\nb,7\n', "thousands=','", {"thousands": ","}, (1500, 1500)),
        ("id;x\na;1.500\nb;7\n", "thousands point", {"decimal": ","}, (1500, 1500)),
        ("id;x\na;1,5\nb;2.5\n", "does not fit", {"decimal": "."}, (1, 5)),
        ("x\n1,5\n2,5\n", "sep=';'", {"sep": ";", "decimal": ","}, (1.5, 1.5)),
        ("x,y\n30-39,1\n40-49,2\n", "index_col=0", {"index_col": False}, (30, 39)),
        ("x,y\n30-39,1\n40-49,2\n", "index_col=0", {"index_col": 0}, (1, 1)),
        ("nm,400,415\nleaf,7,2\nbark,3,4\n", "header=True", {"header": True}, (7, 7)),
        ("0,1,2\n7,2,5\n3,4,4\n", "header=True", {"header": False}, (0, 0)),
        ("id,x\na,BDL\nb,2\n", "row 'a', column 'x'.*below=", {"below": 1}, (-inf, 1)),
        ("id,x\na,Undetermined\nb,2\n", "above=", {"above": 40}, (40, inf)),
        ("id,x\na,tr\nb,tr\nc,2\n", "stand_in=", {"stand_in": "TR", "below": 1}, (-inf, 1)),
        ("id,x\na,lost\nb,2\n", "missing=", {"missing": "lost"}, None),
        ("id,x\né,1\n".encode("utf-16-le"), "encoding=", {"encoding": "utf-16-le"}, (1, 1)),
    ],
)  # fmt: skip
def test_what_is_ambiguous_names_the_option_that_settles_it(read, content, message, options, cell):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert ends(read(content, **options).iloc[:, 0])[0] == cell


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("12.5", "1O.5"), "line 3, row 'B', column 'lead': '1O.5'"),
        ("id,x\na,1O.5\nb,2\nc,3\n", "line 2, row 'a', column 'x'"),
        ("1O.5,3\n2,7\n5,1\n", "line 1, column 0"),
        (CLEAN.replace("12.5", "inf"), "'inf' is not a number"),
        (CLEAN.replace("12.5", "9-3"), "row 'B', column 'lead'.*lower bound 9 .* upper bound 3"),
        ("id,x_l,x_u\na,82,80\n", "row 'a'.*lower bound 82"),
        ("id,x,y\na,1 mg,2\nb,3 mg,4\n", "'1 mg'.*ignore=..x."),
        ("id,x,y\na,(5),2\nb,6-,4\n", "'.5.' is not a number"),
        ("id,x,y\na,5,2\nb,6*,4\nc,7*,4\n", "'6.' is not a number"),
        ("id,x,y\na,[1, 2],5\nb,[3, 4],6\n", r"split at its comma"),
        (CLEAN + "D,1", "line 5 has 2 field"),
        (CLEAN + "D,1,2,x,y\n", "line 5 has 5 field"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "line 1 has 2 fields"),
        (CLEAN.replace("South", '"South'), "line 3 has a stray quote"),
        (CLEAN.replace("12.5", "12\0.5"), "line 3 holds a NUL"),
        (CLEAN + "Total,99,99,\n", "labelled as a total"),
        ("id,x,q,y\na,1,<,2\n", "column 'q' holds qualifiers"),
        ("id,x,q\na,1,<\nb,2,X\n", "'X' is not a known qualifier"),
        ("id,x\n", "no rows of data"),
        ("\n", "no rows of data"),
    ],
)
def test_a_fault_is_named_with_its_place(read, content, message):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read(content)


def test_a_first_row_without_values_is_not_taken_for_units(read):
    table = read("id,x,y\nA/Texas,n/a,BDL\nb,1,2\nc,3,4\n", below=1)
    assert table.index.tolist() == ["A/Texas", "b", "c"]


def test_sodium_and_neodymium_are_column_names(read):
    assert list(read("site,Na,Nd\na,1,2\nb,2,3\n")) == ["Na", "Nd"]


def test_a_stand_in_touches_no_other_cell(read, tmp_path):
    (tmp_path / "row.csv").write_text("x,y\n2,0\n")
    (tmp_path / "list.csv").write_text("element,limit\nx,2\ny,0\n")
    for below in ({"X": 2}, tmp_path / "row.csv", str(tmp_path / "list.csv")):
        table = read("x,y\n0.0,0\n1.5,3\n0-1,-999\n", stand_in=0, below=below, missing=-999)
        assert ends(table["x"]) == [(-inf, 2), (1.5, 1.5), (0, 1)]
        assert ends(table["y"]) == [(0, 0), (3, 3), None]


def test_stand_ins_go_to_their_own_side(read):
    table = read("x\n0\n5\n999\nND\nTNTC\n", stand_in=[0, 999], below=1, above=100)
    assert ends(table["x"]) == [(-inf, 1), (5, 5), (100, inf), (-inf, 1), (100, inf)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stand_in": 0}, "pass below= or above="),
        ({"stand_in": 0, "below": {"x": 1, "why": 1}}, "'why', which is no column"),
        ({"stand_in": 5, "below": 1, "above": 9}, "either limit"),
        ({"index_col": "z"}, "names no column"),
        ({"decimal": ",", "thousands": ","}, "decimal="),
    ],
)
def test_options_that_cannot_work_are_refused(read, options, message):
    with pytest.raises(ValueError, match=message):
        read("x,y\n0,0\n5,3\n", **options)


def test_the_report_says_what_was_understood(read):
    reports = []
    read("Survey\n" + SAVED["units"].replace(",2.5", ",2-3"), report=reports.append)
    assert str(reports[0]).splitlines() == [
        "3 rows x 2 columns: 2 measured, 2 censored, 1 ranged, 1 missing",
        "read: row labels from column 'sample'",
        "measurements: 'lead', 'zinc'",
        "covariates: 'site'",
        "skipped: line 1 (title), line 3 (units)",
    ]


ANQING = (0.6729806773120997, 14.8270193226879)
DAVIS = "davis/drug-target_interaction_affinities_Kd__Davis_et_al.2011v1.txt"


@pytest.mark.parametrize(
    ("name", "shape", "label", "cell"),
    [
        ("oils/oils.csv", (8, 4), "Linseed oil", (0.93, 0.935)),
        ("faces/Face_interval.csv", (27, 6), "FRA1", (155, 157)),
        ("faces/face_iGAP.csv", (27, 6), "FRA1", (155, 157)),
        ("abalone/abalone.csv", (24, 7), 1, (0.275, 0.66)),
        ("cars/Cars.csv", (27, 5), "Alfa145", (27806, 33596)),
        ("china-temp/ChinaTemp.csv", (899, 5), "AnQing_1974", ANQING),
        ("h3n2-hi/h3map2004_hitable.csv", (273, 79), "BI/15793/68", (354, 354)),
        ("la-paloma/LPdata.csv", (96, 15), 0, (33.3, 33.3)),
        (DAVIS, (68, 442), 0, (43, 43)),
    ],
)  # fmt: skip
def test_real_tables_open_as_they_lie(data, name, shape, label, cell):
    table = read_table(data / name)
    assert (table.shape, table.index[0], ends(table.iloc[:, 0])[0]) == (shape, label, cell)


def test_real_censored_tables_have_their_published_counts(data):
    reports = []
    limits = data / "la-paloma/detection_limits.csv"
    read_table(data / "la-paloma/LPdata.csv", stand_in=0, below=limits, report=reports.append)
    read_table(data / DAVIS, stand_in=10000, above=10000, report=reports.append)
    read_table(data / "h3n2-hi/h3map2004_hitable.csv", report=reports.append)
    counts = [(report.bounded, report.missing) for report in reports]
    assert np.array_equal(counts, [(88, 0), (20931, 0), (937, 17352)])


UNREAD = ["{}-20%", "{}%-20%", "{}-9 kg", "{}-9kg", "[{}:9]", "{}~9", "${}-$9", "{}-9°C", "~{}"]
UNREAD += ["{} (0-9)", "{}±0.5 mg/l", "[{} 9]", "{}kg", "under {}", "1:{}0"]


@pytest.mark.parametrize("form", UNREAD)
def test_a_column_in_a_notation_that_is_not_read_is_refused_unless_named_as_text(read, form):
    content = "city,a,b\n" + "".join(f"c{k},{form.format(k)},3-5\n" for k in (1, 2, 3))
    with pytest.raises(ValueError, match=r"line 2, row 'c1', column 'a'.*ignore=..a."):
        read(content)
    assert read(content, text="a")["a"].iloc[0] == form.format(1)


@pytest.mark.parametrize("form", ["S1{}", "A-{}", "2024-03-0{}", "{}/3/2024", "10:3{}"])
def test_codes_and_dates_stay_text(read, form):
    content = "city,a,b\n" + "".join(f"c{k},{form.format(k)},3-5\n" for k in (1, 2, 3))
    assert read(content)["a"].iloc[0] == form.format(1)


def test_a_formula_without_a_saved_value_is_refused(tmp_path):
    rows = [["id", "x_lo", "x_hi"], ["A", 1, "=B2+1"], ["B", 2, 3]]
    path = workbook(tmp_path / "t.xlsx", data=rows, clean=[rows[0], ["A", 1, None], rows[2]])
    with pytest.raises(ValueError, match=r"cell C2 holds a formula.*save it"):
        read_table(path, sheet="data")
    assert ends(read_table(path, sheet="clean")["x"]) == [(1, inf), (2, 3)]


def test_a_range_that_a_spreadsheet_made_a_date_is_named_as_such(tmp_path):
    rows = [["id", "x"], ["A", pd.Timestamp("2024-01-02")], ["B", "20-30"], ["C", "30-40"]]
    with pytest.raises(ValueError, match=r"row 'A', column 'x'.* is a date"):
        read_table(workbook(tmp_path / "t.xlsx", data=rows), sheet="data")


@pytest.mark.parametrize("groups", [list("AABB"), [7, 7, 9, 9]])
def test_the_groups_that_pandas_writes_read_back(read, groups):
    frame = pd.DataFrame({"g": groups, "a": [1, 2, 3, 5], "b": [0, 4, 6, 7]})
    table = read(frame.groupby("g").agg(["min", "max"]).to_csv())
    assert (table.index.name, table.index.tolist()) == ("g", groups[::2])
    assert (list(table), ends(table["a"])) == (["a", "b"], [(1, 2), (3, 5)])


def test_notes_under_the_table_are_skipped_but_an_empty_row_is_kept(read):
    reports = []
    table = read(CLEAN + "D,,,\nSource: WHO,,,\n* in spring,,,\n", report=reports.append)
    assert table.index.tolist() == ["A", "B", "C", "D"]
    assert reports[0].skipped == ["line 6 (note)", "line 7 (note)"]


@pytest.mark.parametrize(
    "names", ["temp_min,tmep_max,a", "temp_min,temp_mx,a", "temp_min,h_min,h_max"]
)
def test_half_a_pair_is_refused(read, names):
    with pytest.raises(ValueError, match=r"'temp_min' is named like one end.*'temp_max'"):
        read(f"id,{names}\nA,1,2,3\n")


@pytest.mark.parametrize(
    ("names", "columns"),
    [
        ("min_age,max_speed,ca_mg_l", ["min_age", "max_speed", "ca_mg_l"]),
        ("'time_min,h_min,h_max", ["time_min", "h"]),
        ("albumin,x_from,x_to", ["albumin", "x"]),
    ],
)
def test_a_name_with_the_word_for_an_end_may_stand_alone(read, names, columns):
    assert list(read(f"id,{names}\nA,1,2,3\n")) == columns


def test_swapped_ends_are_not_taken_for_text(read):
    with pytest.raises(ValueError, match=r"correct it, or swap the two ends$"):
        read("city,t_min,t_max\nA,5,4\nB,1,8\n")


@pytest.mark.parametrize(
    "rows",
    ["A,[1,2],[3,5]\n", "A,[1, 2],[3, 5]\nB,[1, 2],[3, 5]\n", "A,1,2\n" * 70 + "B,[1,2],3\n"],
)
def test_a_range_split_at_its_comma_asks_for_quotes(read, rows):
    with pytest.raises(ValueError, match=r'in quotes, as "\[1,2\]"'):
        read("city,a,b\n" + rows)


def grouped(name, cells):
    return f"{name},lead,zinc\n" + "".join(f"{c},<{i + 1},{i}.5\n" for i, c in enumerate(cells))


@pytest.mark.parametrize("name", ["site", "Species", "Sample type", "Site ID", "station", "soil"])
def test_a_first_column_of_groups_is_a_covariate(read, name):
    groups = ["North", "South", "East"] * 4
    table = read(grouped(name, groups))
    assert (table[name].tolist(), table.attrs["roles"]) == (groups, {name: "covariate"})
    assert table.index.tolist() == list(range(12))
    assert read(grouped(name, groups), index_col=0).index.tolist() == groups


def test_numbered_groups_are_a_covariate_too(read):
    table = read(grouped("site_id", ["01", "02"] * 6))
    assert (table["site_id"][0], table.attrs["roles"]) == ("01", {"site_id": "covariate"})


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        *((name, list("ABC") * 4) for name in ["sample", "Lab ID", "isolate", "name", ""]),
        ("site", list("AAB")),
        ("site", list("AAAA")),
    ],
)
def test_replicates_and_names_that_form_no_groups_stay_labels(read, name, labels):
    table = read(grouped(name, labels))
    assert (table.index.tolist(), list(table)) == (labels, ["lead", "zinc"])


def test_the_ids_after_a_column_of_groups_are_the_labels(read):
    table = read(grouped("site,sample", ["N,a", "N,b", "S,c", "S,d"]))
    assert (table.index.tolist(), table.attrs["roles"]) == (list("abcd"), {"site": "covariate"})


def test_the_names_of_stacked_tables_are_their_groups(tmp_path):
    for name, ids in {"north": "ab", "south": "cd"}.items():
        (tmp_path / f"{name}.csv").write_text(grouped("sample", ids))
    table = read_table(tmp_path)
    assert (table.index.tolist(), table.attrs["roles"]) == (list("abcd"), {"file": "covariate"})

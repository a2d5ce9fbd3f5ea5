"""The checks that decide whether a reading stands, and whether a remedy is printed."""

from decimal import Decimal
from math import inf

import numpy as np
import pandas as pd
import pytest

import ivmf
from ivmf.cli import main
from tests.io.files import ends, read, refused, save

pytestmark = pytest.mark.usefixtures("folder")


class TestMarks:
    def test_a_column_of_marks_that_is_not_read_is_refused(self):
        lines = "A,Pb,0.4,ND (see note) / A,Zn,3,3.0 / B,Pb,2,2.0 / B,Zn,0.1,<1"
        error = refused(
            f"sample,analyte,result,printed / {lines}", "'<1' marks a limit", value="result"
        )
        assert not error.options

    @pytest.mark.parametrize("word", ["<0.1 mg", "n.b.", "trace", "1O.5", "nd*"])
    def test_no_remedy_reads_what_may_be_a_result_as_missing(self, word, capsys):
        assert main(["inspect", save(f"id,a,b / A,2,5 / B,{word},6 / C,3,7")]) == 2
        assert not capsys.readouterr().err.splitlines()[-1].strip().startswith("ivmf inspect")

    def test_no_remedy_skips_a_line_with_a_mark(self):
        total = "id,a,b / A,1,2 / B,3,4 / Total,{},99"
        assert refused(total.format(9), "labelled as a total").options == {"skip": [4]}
        assert not refused(total.format("<9"), "labelled as a total").options

    def test_limits_typed_with_a_point_among_decimal_commas_are_read(self):
        assert ends(read("id;a / A;1,5 / B;<0.1 / C;2,25")["a"])[1] == (-inf, 0.1)
        assert not refused("id;a / A;0,5 / B;<0.1 / C;1.250", "does not fit").options

    def test_a_filler_beside_a_flag_gives_way_to_the_limit(self):
        lines = "A,PFOA,0.4,ND,4,N / A,PFOS,4,4.0,4,Y / B,PFOA,,ND,4,N / B,PFOS,9,9,4,Y"
        table = read(f"Sample,Analyte,Result,Result Text,RDL,Detected / {lines}")
        assert (ends(table["PFOA"]), ends(table["PFOS"])[0]) == ([(-inf, 4)] * 2, (4, 4))

    def test_a_mark_takes_the_limit_that_it_names(self):
        rows = "A,<LOD,1 / B,<LOQ,1 / C,ND,1 / D,5,1"
        assert [hi for _, hi in ends(read(f"id,a,b / LOD,1,0.1 / LOQ,3,0.3 / {rows}")["a"])] == [
            1,
            3,
            3,
            5,
        ]
        refused(f"id,a,b / LOD,1,0.1 / {rows}", "'<LOQ' means below a limit")

    def test_readings_beside_a_status_are_no_limits(self):
        rows = "P,310,Valid,0.02,< LOD / Q,280,Valid,0.41,Valid / R,355,Valid,0.01,< LOD"
        content = f"Sample,Ala,Ala Status,Dopa,Dopa Status / {rows}"
        table = read(content, **refused(content, "below a limit").options)
        assert (list(table), ends(table["Dopa"])[::2]) == (["Ala", "Dopa"], [(-inf, 0.41)] * 2)
        assert ends(read(content.replace("0.01", "0.02"))["Dopa"])[0] == (-inf, 0.02)

    def test_codes_of_status_are_refused_until_one_is_named(self):
        content = "date,NO3,NO3_status / d1,0.05,2 / d2,0.8,1 / d3,1.3,1"
        assert not refused(content, "flag=.'NO3_status=2'").options
        assert ends(read(content, flag="*_status=2")["NO3"])[:2] == [(-inf, 0.05), (0.8, 0.8)]

    def test_left_and_right_are_sides(self):
        content = "id,conc,censored,TP / A,120,none,1 / B,2400,right,2 / C,10,left,1.5"
        refused(content, "of which column is unclear")
        assert ends(read(content, flag="censored")["conc"]) == [(120, 120), (2400, inf), (-inf, 10)]

    def test_an_unknown_flag_is_proposed_as_measured_only_if_its_numbers_vary_as_measurements(self):
        rows = "id,x,x_flag / a,1,U / b,4, / c,{},P / d,{},P / e,{},P"
        assert refused(rows.format(3, 7, 5), "'P' is not a known").options == {"measured": ["P"]}
        assert not refused(rows.format(2, 2, 2), "'P' is not a known").options

    def test_flags_on_a_number_leave_it_measured(self):
        table = read("id,a / A,8.59 H / B,*4 / C,5* / D,2 UB", measured="*")
        assert ends(table["a"]) == [(8.59, 8.59), (4, 4), (5, 5), (-inf, 2)]

    def test_columns_of_ones_and_zeros_that_mark_low_values_are_no_analytes(self):
        rows = "1.8,1,40,0,2.6,1 / 17,0,1.1,1,21,0 / 1.2,1,14,0,39,0"
        content = f"Xa,Da,Xb,Db,Xc,Dc / {rows}"
        assert not refused(content, "such as 'Da' marks the low values").options
        assert ends(read(content, flag="D*=1")["Xa"]) == [(-inf, 1.8), (17, 17), (-inf, 1.2)]

    def test_a_named_flag_adds_to_the_usual_ones(self):
        content = "sample,param,value,QFLAG,sample_flag / A,Pb,1,Q,N / B,Pb,2,<,Y / C,Pb,3,,N"
        refused(content, "'Q' is not a known qualifier")
        assert ends(read(content, flag="QFLAG=Q")["Pb"]) == [(-inf, 1), (-inf, 2), (3, 3)]

    def test_an_error_beside_a_non_detect_may_be_its_limit(self):
        content = "id,U,U Error / A,4.1,2.2 / B,< LOD,3.4"
        assert not refused(content, "limit=.'U Error'").options
        assert ends(read(content, limit="* Error")["U"]) == [(4.1, 4.1), (-inf, 3.4)]

    def test_selenium_is_no_standard_error(self):
        table = read("id,top_cd,top_se,Pb,Pb_se / A,4.1,<0.2,5,0.1 / B,9,0.3,6,0.2")
        assert [table.attrs["roles"].get(name) for name in ("top_se", "Pb_se")] == [None, "ignored"]

    def test_censored_neighbours_are_no_ends_of_a_range(self):
        table = read("id,serum 1,serum 2 / a,<0.25,4 / b,2,>32 / c,*,8")
        assert list(table) == ["serum 1", "serum 2"]


class TestRepeats:
    LINES = " / ".join(
        f"W{w},{a},2021-0{d + 1}-01,{w + d}" for w, d in np.ndindex(3, 4) for a in "pq"
    )

    @pytest.mark.parametrize("place", ["WellName", "Piezometer"])
    def test_a_place_and_a_date_make_a_sample(self, place):
        table = read(f"{place},Constituent,SampleDate,Result / {self.LINES}", duplicates="mean")
        assert table.index.nunique() == 12
        assert table.attrs["roles"] == {place: "covariate", "SampleDate": "covariate"}

    def test_ids_that_merge_samples_are_refused(self):
        content, ids = f"well,param,date,result / {self.LINES}", {"row": "date", "col": "param"}
        assert refused(content, "differ in column 'well'", **ids).options["row"] == ["well"]
        assert read(content, **ids, duplicates="keep").index.nunique() == 4

    def test_the_peptides_of_a_protein_are_analytes_and_no_samples(self):
        lines = [f"P{k // 2},pep{k},r{run},{k + run + 1}" for k, run in np.ndindex(4, 3)]
        assert read(" / ".join(["Protein,Sequence,Run,Intensity", *lines])).shape == (3, 4)

    def test_a_time_stamp_does_not_split_a_user(self):
        lines = [f"{u},{i},3,{100 + 7 * u + i}" for u, i in np.ndindex(4, 4)]
        path = save(" / ".join(["user,item,rating,timestamp", *lines, "0,0,5,999"]))
        assert ivmf.read_observations(path).matrix_shape == (4, 4)

    def test_replicates_that_differ_in_a_column_are_pointed_out(self):
        lines = [f"S{s},{a},{s + 1},{a if s else 'b'}{s % 2}" for s in range(6) for a in "xyz"]
        with pytest.warns(UserWarning, match="replicates differ in column 'vial'"):
            read(" / ".join(["sample,analyte,result,vial", *lines, "S0,x,4,x1"]))


class TestLimits:
    def test_a_limit_above_every_count_of_cycles_is_a_ceiling(self):
        table = read("sample,N1,N2 / A,24,25 / B,Undetermined,38 / C,31,32 / LOD,40,40")
        assert ends(table["N1"])[1] == (40, inf)

    def test_a_flag_on_the_greatest_values_has_no_side_until_it_is_given_one(self):
        content = "id,FC,FC_cen / A,120,FALSE / B,2400,TRUE / C,300,FALSE / D,40,FALSE"
        assert not refused(content, "above every measured value").options
        assert ends(read(content, above="max")["FC"])[1] == (2400, inf)
        assert ends(read(content, below="min")["FC"])[1] == (-inf, 2400)

    @pytest.mark.parametrize(
        "content",
        [
            "id,Pb (mg/l),Pb_MDL (ug/l) / A,ND,5 / B,0.012,5",
            "id,Pb / ,mg/l / LOD (µg/L),5 / A,ND / B,0.012",
            "Analyte,Unit,DL (ug/l),A,B / Pb,mg/l,5,ND,0.012 / Zn,mg/l,5,1,2",
            "sample,analyte,result,unit,DL,DL_unit / A,Pb,ND,,5,ug/l / B,Pb,0.012,mg/l,5,ug/l",
        ],
    )
    def test_a_limit_is_brought_to_the_unit_of_its_values(self, content):
        assert ends(read(content).iloc[:, 0])[0] == (-inf, 0.005)

    def test_a_limit_in_another_unit_is_refused_whether_or_not_that_is_said(self):
        refused("id,Pb (mg/kg),Pb_MDL (ug/l) / A,ND,5 / B,2,5", "is in 'ug/l', and its values")
        refused("id,Pb,Pb_MDL / A,ND,5 / B,0.012,5", "as if in another unit")

    def test_each_stacked_file_keeps_its_own_limits_and_all_share_a_unit(self):
        paths = [save(f"id,Pb,Zn / ,mg/l,% / LOD,{k},1 / s{k},ND,4", f"{k}.csv") for k in (1, 2)]
        assert ends(ivmf.read_table(paths)["Pb"]) == [(-inf, 1), (-inf, 2)]
        with pytest.raises(ivmf.InputError, match="'Pb' is in 'mg/l' in 1, and in 'ug/l' in 3"):
            ivmf.read_table([*paths, save("id,Pb,Zn / ,ug/l,% / s3,4,4", "3.csv")])


class TestPiles:
    @pytest.mark.parametrize("filler", [4, 2, 2.83, 0])
    def test_many_values_at_their_limit_are_non_detects(self, filler):
        values = [filler, 7, filler, 9, filler]
        lines = [f"S{k},TNF,{value},4" for k, value in enumerate(values)]
        table = read(" / ".join(["sample,analyte,value,LOD", *lines]))
        assert ends(table["TNF"])[:2] == [(-inf, 4), (7, 7)]

    def test_readings_under_a_limit_are_named_with_the_option_that_censors_them(self):
        footer = ",, / LOD,1.5,1.1 / Missing freq.,0.3,0"
        content = f"Assay,a,b / A1,3.1,2.2 / A2,0.4,2.9 / A3,4.2,0.7 / {footer}"
        with pytest.warns(UserWarning, match="row 'A2'.*under the limit.*1 more.*under-limit"):
            assert len(read(content)) == 3
        assert ends(read(content, stand_in="under-limit")["a"])[1] == (-inf, 1.5)

    def test_many_zeros_are_pointed_out_unless_they_are_counts(self):
        rows = "id,a,b / A,0,0 / B,0,{} / C,0,0 / D,{},0"
        with pytest.warns(UserWarning, match="75% of the values are 0"):
            read(rows.format(1.5, 0.2))
        assert len(read(rows.format(1, 2))) == 4

    def test_a_pile_at_the_least_value_is_pointed_out(self):
        with pytest.warns(UserWarning, match="many values of 'a' are the least"):
            read(" / ".join(map(str, ["a", *[0.05] * 6, 0.3, 1.2, 0.8, 2.5, 0.4])))

    def test_an_analyte_of_nothing_but_stand_ins_is_missing(self):
        with pytest.warns(UserWarning, match="'T2'.*no measured value"):
            table = read("id,a,T2 / A,0,0 / B,2,0", stand_in=0, below="min")
        assert table["T2"].isna().all()


class TestAnalytes:
    def test_one_analyte_in_two_columns_is_refused(self):
        content = " / ".join(
            ["id,Pb,PbRaw", *(f"s{k},{k}.5,{k}.5" for k in range(8)), "t,0.1,<0.2"]
        )
        assert not refused(content, "mostly hold the same values").options
        assert ends(read(content, measurements="*Raw")["PbRaw"])[-1] == (-inf, 0.2)

    def test_several_quantities_of_each_analyte_are_refused(self):
        content = "Sample,Ala,,Gly, / Name,RT,Area,RT,Area / a,3.4,71,5.1,51 / b,3.5,22,5.2,29"
        assert not refused(content, "several columns, ending in").options
        assert list(read(content, measurements="* Area").select_dtypes("interval")) == [
            "Ala Area",
            "Gly Area",
        ]

    def test_rows_with_a_mass_and_a_retention_time_are_analytes(self):
        table = read(
            "row ID,row m/z,row retention time,a,b,c / 1,123.1,1.2,10,11,12 / 2,245.1,3.4,50,48,52"
        )
        assert table.index.tolist() == ["a", "b", "c"]

    def test_a_dose_among_the_labels_and_a_constant_range_are_not_fitted(self):
        rows = [f"s{k},{k * 10},ab,0-5,{k}.1,{k}.2,{k}.3,{k}.4" for k in range(3)]
        roles = read(" / ".join(["id,dose,feed,layer,p,q,r,s", *rows])).attrs["roles"]
        assert roles == {"dose": "covariate", "feed": "ignored", "layer": "ignored"}


class TestSummaries:
    DATA = "id,a,b / S1,1,20 / S2,2,50 / S3,4,10 / S4,9,40"

    @pytest.mark.parametrize(
        "labels", ["Good Average Poor " * 3, "N NE E SE S SW W NW", "E SE " * 3]
    )
    def test_a_label_among_the_data_is_a_class(self, labels):
        rows = [f"{label},{k * k + 1},{50 - 3 * k * k}" for k, label in enumerate(labels.split())]
        assert len(read(" / ".join(["kind,a,b", *rows]))) == len(rows)

    @pytest.mark.parametrize(
        "label", ["n", "SEM", "Geomean", "95th percentile", "Range", "Mean ± SD"]
    )
    def test_a_statistic_under_the_data_is_skipped(self, label):
        assert len(read(f"{self.DATA} / {label},4,4")) == 4

    def test_a_mean_is_known_in_any_language(self):
        assert len(read(f"{self.DATA} / Mittelwert,4,30")) == 4
        assert len(read(f"{self.DATA} / Brunnen,4,31")) == 5

    def test_each_groups_mean_is_skipped(self):
        table = read("id,a,b / A,1,5 / B,3,9 / Mean,2,7 / C,10,1 / D,20,2 / Mean,15,1.5")
        assert table.index.tolist() == list("ABCD")


class TestBlocks:
    FIRST = "Concentration [uM],, / Sample,Ala,Gly / P1,310,220 / P2,280,260"

    @pytest.mark.parametrize(
        "between",
        ["Intensity [cps],,", "Sample,Ser,Thr", "Sample,Ala,Gly / ,mg/l,mg/l", "Peak areas"],
    )
    def test_a_second_table_is_never_stacked_on_the_first(self, between):
        content = f"{self.FIRST} / {between} / P1,540000,310000 / P2,498000,365000"
        assert not refused(content, "several tables, on the lines 1-4, [56]-").options
        assert ends(read(content, lines=(1, 4))["Ala"]) == [(310, 310), (280, 280)]


@pytest.mark.parametrize(
    ("value", "number_format", "cell"),
    [
        (0.5, '0.0" U"', (-inf, 0.5)),
        (0, '0.0;-0.0;"ND"', (-inf, 0.3)),
        (0, '"<0.1"', (-inf, 0.1)),
        (0.052, "0.0%", (5.2, 5.2)),
        (1234.5, '#,##0.00 "kg";[Red]-0', (1234.5, 1234.5)),
    ],
)
def test_a_workbooks_number_is_what_its_format_shows(value, number_format, cell):
    import openpyxl

    page = openpyxl.Workbook().active
    for row in (["id", "a"], ["A", value], ["B", "<0.5"], ["C", 7]):
        page.append(row)
    page["B2"].number_format = number_format
    page.parent.save("t.xlsx")
    assert ends(ivmf.read_table("t.xlsx", below=0.3)["a"])[0] == cell


def test_a_stored_decimal_has_no_notation():
    pd.DataFrame({"a": [Decimal("1.234"), None], "b": ["<0,5", "1,25"]}).to_parquet("t.parquet")
    assert ends(ivmf.read_table("t.parquet")["a"]) == [(1.234, 1.234), None]


@pytest.mark.parametrize(
    "content",
    [
        "id,A,MRL,Qualifiers,B,MRL,Qualifiers / x,0.5,0.5,U,1.7,0.4, / y,3.1,0.5,,2.2,0.4,",
        "id,A,MRL,MDL,Qualifiers,B,MRL,MDL,Qualifiers"
        " / x,0.5,0.5,,U,1.7,0.4,,J / y,3.1,0.5,,,2.2,0.4,,",
        "id,B,Signe A,A / x,1.7,<,0.5 / y,2.2,=,3.1",
    ],
)
def test_a_flag_finds_its_values_past_their_limits_or_by_their_name(content):
    table = read(content, layout="wide")
    assert ends(table["A"]) == [(-inf, 0.5), (3.1, 3.1)]
    assert ends(table["B"]) == [(1.7, 1.7), (2.2, 2.2)]
    assert "covariate" not in table.attrs["roles"].values()


def test_each_named_column_of_limits_serves_its_own_analyte():
    table = read("id,A,B,A.lab,B.lab / x,,,2.4,1.2 / y,3.4,5.1,,", limit="*.lab", stand_in="")
    assert [ends(table[name])[0] for name in "AB"] == [(-inf, 2.4), (-inf, 1.2)]


def test_a_limit_that_was_rounded_to_zero_is_no_limit():
    content = "id,Cd,Pb / a,0.024,<0.000 / b,0.03,0.247 / c,0.005,0.89"
    assert refused(content, "'<0.000' means below a limit").options == {"below": "min"}
    assert ends(read(content, below="min")["Pb"])[0] == (-inf, 0.247)
    assert ends(read(content.replace("0.247", "-0.2"))["Pb"])[0] == (-inf, 0)


def test_negated_limits_that_differ_are_pointed_out():
    values = [0.031, -0.023, 0.036, -0.025, 0.046, -0.018]
    with pytest.warns(UserWarning, match=r"negative values of 'Hg'.*stand_in=\['negative'\]"):
        read(" / ".join(["id,Hg,Zn", *(f"s{k},{x},{k + 4}.5" for k, x in enumerate(values))]))


@pytest.mark.parametrize(
    ("content", "shape"),
    [
        (
            "HoleID,From_m,To_m,Au_ppm,Cu_ppm / K1,0,1,0.07,12 / K1,1,2,0.01,40 / K1,2,3,5.3,33",
            (3, 2),
        ),
        ("mz,KO1,KO2,WT1 / 146.09,29932,34067,146411 / 148.70,17055,74631,147788", (3, 2)),
        (
            "analyte,a_1,a_2,a_3,a_avg,a_std / F,0.08,0.13,0.11,0.11,0.03"
            " / Cl,19.2,19,19.1,19.1,0.1",
            (3, 2),
        ),
        ("id,Sex,ALB,ALT / A,m,38.5,7.7 / B,m,46.9,18 / C,m,43.2,36.2", (3, 2)),
    ],
)
def test_depths_masses_means_and_a_sex_are_no_data_and_no_units(content, shape):
    table = read(content)
    assert ivmf.IntervalArray(table).shape == shape
    assert "m" not in table.attrs.get("units", {}).values()


def test_the_command_points_out_zeros_once(capsys):
    rng = np.random.default_rng(0)
    values = np.exp(rng.normal(12, 2, 300) + rng.normal(0, 0.4, (8, 300)))
    pd.DataFrame(np.where(values < 4e4, 0, values)).add_prefix("p").to_csv("zeros.csv")
    assert main(["complete", "zeros.csv", "--max-iter", "10", "-q", "-o", "out"]) == 0
    assert capsys.readouterr().err.count("of the values are 0") == 1


def as_file(columns):
    return pd.DataFrame(columns).to_csv(index=False)


class TestWhatTheValuesShow:
    METALS = ("As", "Cd", "Cr", "Cu", "Pb", "Zn")
    VALUES = (np.random.default_rng(0).lognormal(size=(6, 24)) * 3.0 ** np.c_[:6]).round(3)
    LIMITS = np.quantile(VALUES, 0.3, axis=1, keepdims=True).round(2)
    IDS = tuple(f"S{k}" for k in range(24))

    def wide(self, cells=VALUES, **before):
        return as_file({"id": self.IDS} | before | dict(zip(self.METALS, cells, strict=True)))

    def long(self, code, values):
        analyte, sample = np.repeat(self.METALS, 24), np.tile(self.IDS, 6)
        return as_file({"sample": sample, "analyte": analyte, "result": values, "x": code})

    def proteins(self, n=40, **before):
        rng = np.random.default_rng(0)
        levels = rng.normal(22, 2, n)
        samples = {f"run{k}": (levels + rng.normal(0, 0.4, n)).round(2) for k in range(6)}
        return as_file({"Protein": [f"P{10_000 + k}" for k in range(n)]} | before | samples)

    def test_an_unknown_code_beside_recurring_low_values_is_refused(self):
        code = np.where(self.VALUES < self.LIMITS, "K", "").ravel()
        content = self.long(code, np.maximum(self.VALUES, self.LIMITS).ravel())
        assert not refused(content, "'K' in column 'x' marks low values").options
        assert ivmf.IntervalArray(read(content, flag="x=K")).lo.T.ravel()[code == "K"].max() == -inf
        assert read(self.long(code, self.VALUES.ravel())).shape == (24, 6)

    def test_an_unknown_code_beside_each_analyte_is_refused(self):
        columns = {}
        for name, values, limit in zip(self.METALS, self.VALUES, self.LIMITS, strict=True):
            columns |= {
                name: np.fmax(values, limit),
                f"{name}_x": np.where(values < limit, "L", ""),
            }
        assert not refused(as_file(columns), "'L' in columns such as 'As_x'").options
        assert ivmf.IntervalArray(read(as_file(columns), flag="*_x=L")).lo.min() == -inf

    def test_dashes_are_missing_only_where_non_detects_are_written_otherwise(self):
        cells = np.where(self.VALUES < self.LIMITS, "-", self.VALUES)
        assert not refused(self.wide(cells), "'-' could be a non-detect").options
        n_dashes = np.count_nonzero(cells == "-")
        assert read(self.wide(cells), missing="-").isna().sum().sum() == n_dashes
        assert not read(self.wide(cells), stand_in="-", below="min").isna().any().any()
        cells[0, np.argmax(self.VALUES[0])] = "<9"
        assert read(self.wide(cells)).isna().sum().sum() == n_dashes

    def test_a_plus_under_another_is_a_grade(self):
        content = "id,protein,age / a,0,34 / b,1+,70+ / c,3+,70+"
        assert refused(content, "'1.' looks like a grade").options == {"measured": ["+"]}
        assert ends(read(content, ignore="protein")["age"])[1] == (70, inf)

    @pytest.mark.parametrize(
        ("name", "cells", "role"),
        [
            ("Water depth", VALUES[0], "covariate"),
            ("Weighed (g)", VALUES[0], "covariate"),
            ("Tiefe", np.arange(24) * 2.5, "covariate"),
            ("Rechtswert", np.repeat([5341.5, 5290.1, 5402.8], 8), "covariate"),
            ("Secchi depth (m)", VALUES[0], None),
            ("Turbidity", VALUES[0], None),
            ("Water depth", [None, *VALUES[0, 1:]], None),
        ],
    )
    def test_numbers_that_describe_the_sampling_are_no_analytes(self, name, cells, role):
        assert read(self.wide(**{name: cells})).attrs["roles"].get(name) == role

    def test_a_score_beside_logged_samples_is_no_sample(self):
        content = self.proteins(Score=np.random.default_rng(1).uniform(10, 40, 40).round(1))
        assert not refused(content, "'Score' is unlike the others").options
        assert read(content, ignore="Score").shape == (6, 40)

    def test_a_second_quantity_for_each_column_is_refused_in_either_layout(self):
        twins = {f"run{k}_LFQ": np.arange(40) + 9.5 for k in range(6)}
        assert not refused(self.proteins(**twins), "ending in '_LFQ'").options
        twins = {f"{name}_norm": self.VALUES[k] / 2 for k, name in enumerate(self.METALS)}
        assert not refused(self.wide(**twins), "ending in '_norm'").options

    def test_a_guideline_is_no_sample_in_either_layout(self):
        guideline = (5, 10, 50, 150, 500, 2000)
        samples = dict(zip(self.IDS, self.VALUES.T, strict=True))
        refused(as_file({"Analyte": self.METALS, "WHO": guideline} | samples), "'WHO' is unlike")
        content = self.wide() + ",".join(map(str, ["WHO", *guideline]))
        assert not refused(content, "line 26, 'WHO', looks like a guideline").options

    def test_few_rows_with_names_and_levels_of_their_own_are_not_taken_for_samples(self):
        names = ["TNFa", "IFNg", "MCP1", "VEGF", "RANTES", "Eotaxin"]
        content = as_file({"": names} | dict(zip(self.IDS, self.VALUES.T, strict=True)))
        assert not refused(content, "rows differ far more").options
        oxides = ["SiO2", "TiO2", "Al2O3", "MnO", "MgO", "K2O"]
        content = as_file({"Sample": oxides} | dict(zip(self.IDS, self.VALUES.T, strict=True)))
        assert list(read(content)) == oxides

    def test_a_long_file_in_another_language_is_not_read_as_a_table(self, capsys):
        lines = {"Stelle": np.tile(np.arange(24) * 3, 6), "Stoff": np.repeat(self.METALS, 24)}
        lines |= {"Wert": self.VALUES.ravel(), "Einheit": "mg/l", "BG": self.LIMITS.repeat(24)}
        assert main(["inspect", save(as_file(lines))]) == 2
        assert "each line looks like one result" in capsys.readouterr().err.splitlines()[-1]

    def test_depths_may_stand_between_the_samples_names_and_the_analytes_title(self):
        heading = ",Sample,A1,A2,A3 / ,Depth (m),0.5,1,2 / Analyte,Unit,,,"
        table = read(f"{heading} / Lead,mg/kg,<5,7,9 / Zinc,mg/kg,30,41,22 / Tin,mg/kg,3,2,<1")
        assert (table["Depth (m)"].tolist(), ends(table["Lead"])[0]) == ([0.5, 1, 2], (-inf, 5))

    @pytest.mark.parametrize("label", ["WHO guideline", "MCL", "Limit", "LCS % Recovery"])
    def test_a_row_named_like_a_guideline_is_no_sample(self, label):
        content = f"id,As,Pb / {label},11,13 / B1,2.1,<1 / B2,<1,3.4 / B3,14.2,<1 / B4,3.3,12.5"
        assert not refused(content, "line 2, .* looks like a guideline").options
        assert len(read(content, skip=2)) == 4

    def test_numbered_columns_of_a_screening_or_a_recovery_are_samples(self):
        names = [f"{stage}_{k}" for stage in ("Screening", "Treated", "Recovery") for k in range(8)]
        columns = dict(zip(names, self.VALUES.T, strict=True))
        assert read(as_file({"Analyte": self.METALS} | columns)).index.tolist() == names

    def test_no_remedy_guesses_the_side_of_a_stand_in(self):
        content = self.wide(np.where(self.VALUES < self.LIMITS, "-", self.VALUES))
        assert not refused(content, "below='min' if .* above='max'", stand_in="-").options

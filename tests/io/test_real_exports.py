"""One command reads each real export as its listed reading has it, and writes its report."""

import json
import math
import shlex
import warnings
from pathlib import Path

import numpy as np
import pytest

import ivmf
from ivmf.cli import main
from tests.io.files import summary

STATUSES = ("STD/QC > Limit", "STD/QC < Limit", "ISTD Out of Range", "No Intercept")
COMMANDS = {
    "als-runoff.csv": "",
    "biocrates-metidq.txt": "--lines 1-27 --below min --above max --missing=-Infinity "
    + " ".join(f"--measured '{status}'" for status in STATUSES),
    "bioplex-cytokines.xlsx": "--below min --above max",
    "chembl-herg.csv": "--row mol_chembl_id --col assay_type --value standard_value "
    "--duplicates keep",
    "diann-plaque.tsv": "--samples {}/diann-plaque-samples.xlsx --samples-in-order",
    "eider-hbcd.xlsx": "",
    "garden-water-metals.csv": "--ignore '*Raw' --below min",
    "groundwater-wells-long.csv": "",
    "harbor-pesticides.csv": "--measured P --measured IP --measured I",
    "icp-lab-sheet.csv": "--skip 45",
    "limed-rivers-norway.xlsx": "",
    "luminex-xponent.csv": "--lines 356-452 --index-col Sample --ignore 'Total Events'",
    "maxquant-lfq-ups1.txt": "--measurements 'LFQ intensity *' --missing 0 "
    "--drop 'Potential contaminant=+'",
    "metaboanalyst-blood.csv": "--missing 0 --drop Label=QC",
    "monkey-cytokines-long.csv": "",
    "mycotoxins.xlsx": "--stand-in 0 --below {}/mycotoxins-limits.xlsx --drop cutoff=LOQ",
    "olink-npx.xlsx": "--stand-in under-limit",
    "pfas-river-long.csv": "",
    "qpcr-triplicates.csv": "--above 40",
    "soil-elements.csv": "",
    "water-quality-portal-long.csv": "",
}


def holds(table, cell):
    columns = (ivmf.IntervalArray(table[[name]]) for name in table if cell["analyte"] in name)
    lo, hi = (
        sign * math.inf if cell[end] is None else cell[end] for end, sign in (("lo", -1), ("hi", 1))
    )
    return any((np.isclose(column.lo, lo) & np.isclose(column.hi, hi)).any() for column in columns)


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("name", COMMANDS)
def test_an_export_is_read_right_and_reported(data, name):
    exports = data / "exports"
    reading = json.loads((exports / "readings.json").read_text())[name]
    words = [str(exports / name), *shlex.split(COMMANDS[name].replace("{}", str(exports)))]
    assert main(["inspect", *words, "-o", "tidy.csv"]) == 0
    with warnings.catch_warnings(action="ignore"):
        table = ivmf.read_table("tidy.csv").select_dtypes("interval")
    known = [cell for cell in reading["cells"] if (cell["lo"], cell["hi"]) != (None, None)]
    assert [cell for cell in known if not holds(table, cell)] == []

    assert main(["complete", *words, "--report", "--max-iter", "20", "-q", "-o", "out"]) == 0
    found = *summary()["input"]["shape"], summary()["input"]["bounded"]
    for count, what in zip(found, ("samples", "analytes", "censored"), strict=True):
        assert np.min(reading[what]) <= count <= np.max(reading[what]), what
    assert Path("out/report.html").exists()

"""Write wells.csv: six years of a simulated groundwater programme, one result on each line.

No value in it is real. Six of its twelve wells lie downgradient of a landfill. The truth is in
ANALYTES. The laboratory lowered its reporting limits in 2022. Usage: python wells.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

ANALYTES = pd.DataFrame(
    {
        "Arsenic": ["µg/L", 1.2, 3.0, 1.0, 2.0, 1.0],
        "Lead": ["µg/L", 0.7, 1.0, 1.0, 1.0, 0.3],
        "TCE": ["µg/L", 0.9, 5.0, 0.8, 1.0, 0.5],
        "Nitrate": ["mg/L", 2.0, 1.0, 1.0, 0.5, 0.5],
        "Chloride": ["mg/L", 30.0, 2.5, 1.0, 1.0, 1.0],
    },
    index=["unit", "median", "downgradient ratio", "yearly ratio", "old limit", "new limit"],
)
WELL_SD, VISIT_SD, RESIDUAL_SD = 0.3, 0.3, 0.4  # of the natural logarithms

rng = np.random.default_rng(0)
dates = [pd.Timestamp(year, month, 15) for year in range(2019, 2025) for month in (4, 10)]
lines = []
for number in range(1, 13):
    is_downgradient = number > 6
    well = {"Well": f"MW-{number:02}", "Position": ["upgradient", "downgradient"][is_downgradient]}
    well_effects = dict(zip(ANALYTES, rng.normal(0, WELL_SD, ANALYTES.shape[1]), strict=True))
    for date in dates:
        years, visit_effect = (date - dates[0]).days / 365.25, rng.normal(0, VISIT_SD)
        for name, truth in ANALYTES.items():
            value = truth["median"] * truth["yearly ratio"] ** years
            value *= truth["downgradient ratio"] ** is_downgradient
            value *= np.exp(well_effects[name] + visit_effect + rng.normal(0, RESIDUAL_SD))
            limit = truth["old limit" if date.year < 2022 else "new limit"]
            result = {
                "Date": date.date(),
                "Analyte": name,
                "Result": f"{max(value, limit):.3g}",
                "Qualifier": "U" if value < limit else "",
                "Reporting limit": f"{limit:g}",
                "Unit": truth["unit"],
            }
            lines.append(well | result)

folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
pd.DataFrame(lines).to_csv(folder / "wells.csv", index=False)

"""Write proteins.tsv and its sample sheet, runs.csv: a simulated mass-spectrometry experiment.

No value in it is real. Treatment triples the first 20 proteins and cuts the next 20 to a third. A
faint protein is often not detected, and its cell is then empty. Usage: python proteins.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

PROTEINS, RUNS, CHANGED = 400, 16, 20

rng = np.random.default_rng(0)
is_treated, in_second_batch = np.arange(RUNS) >= RUNS // 2, np.arange(RUNS) % 2 == 1
change = np.zeros(PROTEINS)
change[:CHANGED], change[CHANGED : 2 * CHANGED] = np.log2(3), -np.log2(3)

log2_intensity = (
    rng.normal(20, 2, (PROTEINS, 1))
    + np.outer(change, is_treated)
    + np.outer(rng.normal(0, 0.3, PROTEINS), in_second_batch)
    + rng.normal(0, 0.25, RUNS)  # how much of each sample was loaded
    + rng.normal(0, 0.5, (PROTEINS, RUNS))
)
is_detected = log2_intensity > rng.normal(18, 0.8, log2_intensity.shape)

runs = [f"S{number:02}" for number in range(1, RUNS + 1)]
table = pd.DataFrame(
    np.where(is_detected, 2**log2_intensity, np.nan),
    index=pd.Index([f"P{number:03}" for number in range(1, PROTEINS + 1)], name="Protein"),
    columns=runs,
)
sheet = {
    "Run": runs,
    "Group": np.where(is_treated, "treated", "control"),
    "Batch": np.where(in_second_batch, "B", "A"),
}

folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
table.dropna(how="all").to_csv(folder / "proteins.tsv", sep="\t", float_format="%.0f")
pd.DataFrame(sheet).to_csv(folder / "runs.csv", index=False)

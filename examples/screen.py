"""Write screen.csv and compounds.csv: a simulated screen of compounds against kinases.

No value in it is real. A fifth of the pairs of the first 300 compounds were measured, as pKd, and
the assay reports anything weaker than 5 as "<5". A compound's descriptors explain most of how it
binds. The last ten compounds have descriptors, and no result. Usage: python screen.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

SCREENED, UNTESTED, KINASES, RANK, DESCRIPTORS, FLOOR = 300, 10, 60, 4, 8, 5

rng = np.random.default_rng(0)
descriptors = rng.normal(size=(SCREENED + UNTESTED, DESCRIPTORS)).round(2)
loadings = rng.normal(0, DESCRIPTORS**-0.5, (DESCRIPTORS, RANK))
compound_factors = descriptors @ loadings + rng.normal(0, 0.4, (len(descriptors), RANK))
affinity = 5.3 + compound_factors @ rng.normal(0, 0.5, (RANK, KINASES))
affinity += rng.normal(0, 0.3, KINASES) + rng.normal(0, 0.3, affinity.shape)

compounds = pd.Index([f"C{number:03}" for number in range(1, len(affinity) + 1)], name="compound")
rows, cols = np.nonzero(rng.random((SCREENED, KINASES)) < 0.2)
results = {
    "compound": compounds[rows],
    "target": [f"K{number + 1:02}" for number in cols],
    "pKd": [f"{value:.2f}" if value >= FLOOR else f"<{FLOOR}" for value in affinity[rows, cols]],
}

folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
pd.DataFrame(results).to_csv(folder / "screen.csv", index=False)
names = [f"d{number}" for number in range(1, DESCRIPTORS + 1)]
pd.DataFrame(descriptors, compounds, names).to_csv(folder / "compounds.csv")

"""Write wine.csv, a table of ranges: python wine.py [FOLDER].

The 178 wines that ship with scikit-learn are grouped by cultivar and by strength, and each cell is
the range of the middle half of a group. The data are the Wine data set of Forina et al., from the
UCI Machine Learning Repository: https://archive.ics.uci.edu/ml/machine-learning-databases/wine
"""

import sys
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_wine

import ivmf

wines, cultivar = load_wine(return_X_y=True, as_frame=True)
strength = wines["alcohol"].groupby(cultivar).rank(pct=True)
groups = wines.groupby(
    [cultivar + 1, pd.cut(strength, 3, labels=["light", "medium", "strong"])], observed=True
)
lo, hi = groups.quantile(0.25).round(4), groups.quantile(0.75).round(4)

names = pd.Index([f"{name} {number}" for number, name in lo.index], name="wines")
table = ivmf.IntervalArray(lo, hi).to_frame(index=names, columns=wines.columns)
table["class"] = [f"cultivar {number}" for number, _ in lo.index]
folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
ivmf.write_table(table, folder / "wine.csv")

"""Draw the README's picture: ``python examples/plot_scores.py [FILE]``.

The 178 wines that ship with scikit-learn (Forina et al., UCI Machine Learning Repository) are
grouped by cultivar and strength, and each group is described by its quartiles in 13 measurements.
"""

import sys

import pandas as pd
from matplotlib import pyplot
from sklearn.datasets import load_wine

import ivmf

wines, cultivar = load_wine(return_X_y=True, as_frame=True)
strength = wines["alcohol"].groupby(cultivar).rank(pct=True)
groups = wines.groupby([cultivar, pd.cut(strength, 3, labels=["light", "medium", "strong"])])
lo, hi = groups.quantile(0.25), groups.quantile(0.75)
X = ivmf.IntervalArray(lo, hi)

pca = ivmf.IntervalPCA(standardize=True).fit(X)
figure, ax = pyplot.subplots(figsize=(7, 3.8), layout="constrained")
ivmf.plot.scores(
    pca,
    X,
    classes=[f"cultivar {number + 1}" for number, _ in lo.index],
    labels=[name for _, name in lo.index],
    ax=ax,
)
ax.set_title("Nine groups of wines, each a box in 13 dimensions", loc="left")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "scores.png", dpi=110)

"""Write a small saved model of each kind, and its answers, for later versions to reproduce.

Once a format has been released its files stay as they are: raise the format's version, and this
script writes a new set beside them.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import ivmf
from ivmf._runtime.archive import VERSION

ROWS, COLUMNS = list("abcdefgh"), ["w", "x", "y", "z"]
_MIDPOINTS = np.outer(np.arange(1, 9), [1, 2, 1, 3]) + np.arange(32).reshape(8, 4) % 5 / 4
RANGES = ivmf.IntervalArray(_MIDPOINTS, 1.25 * _MIDPOINTS).to_frame(index=ROWS, columns=COLUMNS)
GAPS = pd.DataFrame(_MIDPOINTS, ROWS, COLUMNS).mask(np.arange(32).reshape(8, 4) % 7 == 3)


def fit_all():
    """Return a fitted model of each kind, by name."""
    seeded = {"random_state": 0}
    return {
        "isvd": ivmf.ISVD(2).fit(RANGES),
        "isvd-target-a": ivmf.ISVD(2, method="isvd4", target="a").fit(RANGES),
        "pca": ivmf.IntervalPCA(2, method="vertices", standardize=True).fit(RANGES),
        "nmf": ivmf.IntervalNMF(1, **seeded).fit(RANGES),
        "pmf": ivmf.PMF(1, **seeded).fit(RANGES),
        "cmc": ivmf.CMC(1, ceiling={"z": 20}, **seeded).fit(GAPS),
        "cmc-trace": ivmf.CMC(penalty="trace", alpha=0.5, **seeded).fit(GAPS),
        "imputer": ivmf.BayesianImputer(max_iter=300, n_chains=3, **seeded).fit(GAPS),
        "bayes": ivmf.BayesianMF(1, floor=pd.Series({"w": 1.5}), log=True, **seeded).fit(GAPS),
    }


def answers(model):
    """Return what the model says, as lists."""
    if not hasattr(model, "complete"):
        scores = model.transform(RANGES)
        back = model.inverse_transform(scores)
        back = back.to_numpy() if isinstance(back, ivmf.IntervalArray) else back
        found = {"transform": scores, "inverse_transform": back}
    else:
        pairs = ["a", "h", "new"], ["z", "w", "x"]
        found = {"predict": model.predict(*pairs), "complete": model.complete()}
        if hasattr(model, "predict_interval"):
            found["predict_interval"] = model.predict_interval(*pairs)
        else:
            found["transform"] = model.transform(GAPS[:2])
    return {name: np.asarray(values).tolist() for name, values in found.items()}


if __name__ == "__main__":
    folder = Path(__file__).parent / f"version-{VERSION}"
    folder.mkdir(exist_ok=True)
    for name, model in fit_all().items():
        model.save(folder / f"{name}.npz", **({"data": True} if hasattr(model, "complete") else {}))
        (folder / f"{name}.json").write_text(json.dumps(answers(model)) + "\n")

"""Kinase assays with default settings: errors, expected hits, and compounds that were never tested.

python -m benchmarks.assays [kiba features unseen davis]

Times are CPU seconds on one thread.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.recommending import Lines, bayes, run_tasks, timed
from ivmf import BayesianMF, Observations

# A KIBA score over the first is a hit, and so is a pKd over the second.
KIBA_HIT, DAVIS_HIT = 12.1, 7.0
DAVIS_FOLDS, KERNEL_RIDGE = 6, 0.1


def _cells(scores: pd.DataFrame) -> Observations:
    return Observations(scores["compound"], scores["target"], scores["score"])


def kiba_split(data: Path) -> tuple[Observations, Observations]:
    """Load the scores of Tang et al. (2014), in the folds of Öztürk et al. (2018)."""
    scores = pd.read_csv(data / "kiba/scores.csv.gz")
    return _cells(scores[scores["test"] == 0]), _cells(scores[scores["test"] == 1])


def fingerprints(data: Path) -> sparse.csr_array:
    """Load the Morgan fingerprint of each of KIBA's compounds."""
    return sparse.csr_array(sparse.load_npz(data / "kiba/fingerprints.npz"))


def davis_cells(data: Path) -> Observations:
    """Load the pKd of Davis et al. (2011) as published, with 5 for no binding."""
    pkd = 9 - np.log10(np.loadtxt(next((data / "davis").glob("drug-target*"))))
    return Observations.from_positions(*np.indices(pkd.shape).reshape(2, -1), pkd.ravel())


def calibration(chances: np.ndarray, hits: np.ndarray) -> dict[str, float]:
    """Compare expected and seen hits, in all and in the tenth of probability where they are worst.

    That gap's standard error is what sampling alone would make of it.
    """
    tenths = pd.DataFrame({"gap": chances - hits, "variance": chances * (1 - chances)})
    tenths = tenths.groupby(np.minimum(10 * chances, 9).astype(int))
    worst = tenths.get_group(tenths["gap"].mean().abs().idxmax())
    return {
        "expected hits": chances.sum(),
        "seen": hits.sum(),
        "worst tenth": abs(worst["gap"].mean()),
        "its standard error": np.sqrt(worst["variance"].sum()) / len(worst),
    }


def _judge(model: BayesianMF, test: Observations, **features: object) -> dict[str, float]:
    pairs = test.rows, test.cols
    lo, hi = model.predict_interval(*pairs, **features)
    chances = model.predict_proba(*pairs, above=KIBA_HIT, **features)
    return {
        "MSE": np.mean((model.predict(*pairs, **features) - test.lo) ** 2),
        "coverage": np.mean((lo <= test.lo) & (test.lo <= hi)),
        **calibration(chances, test.lo > KIBA_HIT),
        "rank": model.n_components_,
        "sweeps": model.n_iter_,
        "converged": model.converged_,
        "outliers": len(model.wild_cells_),
    }


def kiba(data: Path, *, with_features: bool = False) -> Lines:
    """Score the published test fold."""
    (train, test), features = kiba_split(data), fingerprints(data) if with_features else None
    model, seconds = timed(bayes().fit, train, row_features=features)
    yield "BayesianMF", _judge(model, test) | {"seconds": seconds}


def _kernel_ridge(bits: sparse.csr_array, train: pd.DataFrame, test: pd.DataFrame) -> float:
    """Return the MSE of a ridge regression for each target, with the Tanimoto kernel."""
    shared = (bits.astype(float) @ bits.T).toarray()
    kernel = shared / (np.add.outer(*[shared.diagonal()] * 2) - shared)
    found = pd.Series(train["score"].mean(), test.index)
    for target, known in train.groupby("target"):
        asked, mean = test[test["target"] == target], known["score"].mean()
        similar = kernel[:, known["compound"]]
        ridged = similar[known["compound"]] + KERNEL_RIDGE * np.eye(len(known))
        weights = np.linalg.solve(ridged, known["score"] - mean)
        found[asked.index] = mean + similar[asked["compound"]] @ weights
    return float(np.mean((found - test["score"]) ** 2))


def unseen(data: Path) -> Lines:
    """Leave a fifth of the compounds out, and score them in the fit or after it."""
    scores, bits = pd.read_csv(data / "kiba/scores.csv.gz"), fingerprints(data)
    is_new = np.random.default_rng(0).random(bits.shape[0]) < 0.2
    train, test = (scores[is_new[scores["compound"]] == side] for side in (False, True))
    yield "kernel ridge", {"MSE": _kernel_ridge(bits, train, test)}

    every, old = (bits, np.arange(len(is_new))), (bits[~is_new], np.flatnonzero(~is_new))
    listed, seconds = timed(bayes().fit, _cells(train), row_features=every)
    yield "listed in the fit", _judge(listed, _cells(test)) | {"seconds": seconds}
    later = bayes().fit(_cells(train), row_features=old)
    yield "scored after the fit", _judge(later, _cells(test), row_features=every)

    pairs = test["compound"], test["target"]
    reseeded = bayes(random_state=1).fit(_cells(train), row_features=every)
    others = {
        "after": later.predict(*pairs, row_features=every),
        "reseeded": reseeded.predict(*pairs),
    }
    gaps = {name: np.std(each - listed.predict(*pairs)) for name, each in others.items()}
    yield "RMS distance from the listed", gaps


def davis(data: Path) -> Lines:
    """Pool the folds of a cross-validation, since one has too few hits to fill ten tenths."""
    cells = davis_cells(data)
    folds = np.random.default_rng(0).permutation(len(cells)) % DAVIS_FOLDS
    values, chances = np.empty((2, len(cells)))
    for held in (folds == fold for fold in range(DAVIS_FOLDS)):
        model = bayes().fit(cells[~held])
        values[held] = model.predict(cells[held])
        chances[held] = model.predict_proba(cells[held], above=DAVIS_HIT)
    figures = calibration(chances, cells.lo > DAVIS_HIT)
    yield "BayesianMF", {"MSE": np.mean((values - cells.lo) ** 2), **figures}


TASKS: dict[str, Callable[[Path], Lines]] = {
    "kiba": kiba,
    "features": lambda data: kiba(data, with_features=True),
    "unseen": unseen,
    "davis": davis,
}

if __name__ == "__main__":
    run_tasks(TASKS, __doc__)

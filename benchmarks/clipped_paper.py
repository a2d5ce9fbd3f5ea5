"""Print our results on the experiments of Teshima et al., and the PMF experiment of Li et al.

    python -m benchmarks.clipped_paper [part]

All parts but "rates" and "recovery" need IVMF_DATA. Every fit has one thread and the seed 0.

recovery, rates
    A non-negative factorization of random integers from 1 to 15, with 80% of its cells observed.
    The slides' own 5 x 5 example shows why the trace norm fails on it: the truth's norm is 49.69,
    and the least that fits is 43.48.
f1
    The ratings are split 80/10/10 into training, validation and test cells, and FilmTrust's are
    doubled to run from 1 to 8. The slides' methods have no biases, and say yes where the estimate
    reaches the top minus 0.5. Their settings are the candidates with the best validation F1. The
    baseline and BayesianMF have default settings, and a threshold chosen on the validation cells.
    The MC methods take a clipped rating as measured, and cross the threshold mostly by overfitting,
    so their F1 depends on the candidates, which the slides do not give. DTr-CMC has both
    weights at 1.5. Its F1 rises and falls along its path, so the validation cells choose its number
    of steps.
pmf
    Each range is a training rating plus or minus one standard deviation. The plain form has no
    biases, and 60 epochs at a fixed step of 0.01. Its weight of 8 was chosen at rank 40, on a tenth
    of the training ratings.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score, precision_recall_curve

import ivmf
from benchmarks.ratings import filmtrust, movielens_100k, movielens_u1
from benchmarks.realdata import data_folder
from ivmf import Observations
from ivmf.completion.estimators.base import CompletionModel
from ivmf.datasets import make_clipped, ranges_from_ratings

PUBLISHED = Path(__file__).parent / "published"
CMC = partial(ivmf.CMC, random_state=0, n_jobs=1)
PMF = partial(ivmf.PMF, random_state=0, n_jobs=1)
RANKS = (10, 20, 30)


def predict(model: CompletionModel, cells: Observations) -> np.ndarray:
    """Return the model's values in some cells."""
    return model.predict(cells.rows, cells.cols)


def rmse(model: CompletionModel, cells: Observations) -> float:
    """Return the error of the predictions, which are not clipped to the scale of the ratings."""
    return -model.score(cells)


def with_values(cells: Observations, values: np.ndarray) -> Observations:
    """Return the same cells of the same matrix, by position, with other values."""
    positions = cells.row_positions, cells.col_positions
    return Observations.from_positions(*positions, values, shape=cells.matrix_shape)


def show(title: str, table: pd.DataFrame, number: str = "{:.3f}") -> None:
    """Print a table under its title."""
    print(f"\n{title}\n{table.to_string(float_format=number.format, na_rep='')}", flush=True)


@dataclass(frozen=True)
class TopRatings:
    """The task of saying which unseen ratings are the highest possible."""

    train: Observations
    validation: Observations
    test: Observations
    top: float
    ceiling: float

    @classmethod
    def load(cls, data: Path, dataset: str, experiment: str) -> "TopRatings":
        """Split 80/10/10. FilmTrust's half stars are doubled, so that all steps are 1."""
        ratings, unit = (
            (filmtrust(data), 2) if dataset == "filmtrust" else (movielens_100k(data), 1)
        )
        train, rest = with_values(ratings, unit * ratings.lo).split(0.2, random_state=0)
        top = float(train.lo.max())
        ceiling = top if experiment == "as rated" else top - 1
        train = with_values(train, np.minimum(train.lo, ceiling))
        return cls(train, *rest.split(0.5, random_state=0), top, ceiling)

    def f1(self, model: CompletionModel, cells: Observations, threshold: float) -> float:
        """Score saying yes wherever the estimate reaches the threshold."""
        return float(f1_score(cells.lo == self.top, predict(model, cells) >= threshold))

    def best_threshold(self, model: CompletionModel) -> float:
        """Return the threshold with the highest F1 on the validation cells."""
        wanted, estimates = self.validation.lo == self.top, predict(model, self.validation)
        precision, recall, thresholds = precision_recall_curve(wanted, estimates)
        return float(thresholds[np.argmax(precision * recall / (precision + recall + 1e-12))])

    def contest(self, models: Iterable[CompletionModel], *, tuned: bool = False) -> float:
        """Fit each model, and return the test F1 of the one with the best validation F1."""
        entries = []
        for model in models:
            model.fit(self.train)
            threshold = self.best_threshold(model) if tuned else self.top - 0.5
            entries.append((self.f1(model, self.validation, threshold), model, threshold))
        _, model, threshold = max(entries, key=lambda entry: entry[0])
        print("  chosen:", " ".join(repr(model).split()), f"at {threshold:.2f}", flush=True)
        return self.f1(model, self.test, threshold)


def frobenius(task: TopRatings, clipped: str) -> float:
    """Score Fro-CMC or Fro-MC as the slides have them, with no biases."""
    make = partial(CMC, biases=False, clipped=clipped, ceiling=task.ceiling, tol=1e-3)
    return task.contest(make(rank, alpha=alpha) for rank in RANKS for alpha in (0.03, 0.3))


def trace(task: TopRatings, clipped: str) -> float:
    """Score Tr-CMC or Tr-MC."""
    make = partial(CMC, penalty="trace", clipped=clipped, ceiling=task.ceiling, max_iter=300)
    return task.contest(make(rank, alpha=0.1) for rank in RANKS)


def double_trace(task: TopRatings) -> float:
    """Score DTr-CMC at the number of steps with the best validation F1."""
    model = CMC(penalty="double_trace", alpha=1.5, ceiling=task.ceiling, tol=0)
    entries = []
    with tempfile.TemporaryDirectory() as folder:
        for steps in range(4, 81, 4):
            with ivmf.checkpointing(folder):  # Each fit goes on from the last.
                model.set_params(max_iter=steps).fit(task.train)
            scores = [
                task.f1(model, cells, task.top - 0.5) for cells in (task.validation, task.test)
            ]
            entries.append((scores[0], steps, scores[1]))
            if scores[0] < max(entries)[0] - 0.02:
                break
    _, steps, score = max(entries)
    print(f"  chosen: DTr-CMC after {steps} steps", flush=True)
    return score


def always_yes(task: TopRatings) -> float:
    """Score calling every rating the highest."""
    return float(f1_score(task.test.lo == task.top, np.ones(len(task.test), bool)))


F1_METHODS: dict[str, Callable[[TopRatings], float]] = {
    "dtr_cmc": double_trace,
    "fro_cmc": partial(frobenius, clipped="hinge"),
    "fro_mc": partial(frobenius, clipped="as_exact"),
    "tr_cmc": partial(trace, clipped="hinge"),
    "tr_mc": partial(trace, clipped="as_exact"),
    "always_yes": always_yes,
    # These two are not on the slides. The first knows of no ceiling.
    "fair_baseline": lambda task: task.contest([CMC(biases=True, support=None)], tuned=True),
    "bayesian": lambda task: task.contest(
        [ivmf.BayesianMF(ceiling=task.ceiling, random_state=0, n_jobs=1)], tuned=True
    ),
}


def f1_tables(data: Path, methods: Iterable[str], datasets: Iterable[str]) -> None:
    """Print the test F1 of finding top ratings, in both of the slides' experiments."""
    published = pd.read_csv(PUBLISHED / "teshima-f1.csv", index_col=["experiment", "dataset"])
    cells = {}
    for (experiment, dataset), theirs in published.iterrows():
        if dataset in datasets:
            print(f"{dataset}, {experiment}")
            task = TopRatings.load(data, dataset, experiment)
            cells[experiment, dataset] = {
                name: f"{F1_METHODS[name](task):.3f}"
                + (f" ({theirs[name]:.2f})" if name in theirs else "")
                for name in methods
            }
    show("F1 for the top rating: ours (published)", pd.DataFrame(cells).T)


def relative_error(model: CompletionModel, truth: np.ndarray) -> float:
    """Return the Frobenius error of the model's own values in all cells, over the truth's norm."""
    return float(np.linalg.norm(model.predict(*np.indices(truth.shape)) - truth)) / float(
        np.linalg.norm(truth)
    )


def rates() -> None:
    """Print every method's error against the share of cells clipped, with default settings."""
    families = {
        "Fro": partial(CMC, 5),
        "Tr": partial(CMC, penalty="trace"),
        "Exact": partial(CMC, penalty="exact"),
    }
    readings = {"CMC": "hinge", "MC": "as_exact", "MCi": "ignore"}
    methods = {
        f"{family}-{name}": partial(make, clipped=clipped)
        for family, make in families.items()
        for name, clipped in readings.items()
    }
    methods["DTr-CMC"] = partial(CMC, penalty="double_trace")
    methods["Fro-CMC by SGD"] = partial(CMC, 5, solver="sgd")
    methods["BayesianMF"] = partial(ivmf.BayesianMF, 5, random_state=0, n_jobs=1)
    errors = {}
    for share in (0.1, 0.3, 0.5, 0.7, 0.9):
        observed, truth, ceiling = make_clipped(
            100, 160, rank=5, clipped_share=share, random_state=0
        )
        models = {name: make(ceiling=ceiling).fit(observed) for name, make in methods.items()}
        errors[f"{share:.0%}"] = {
            name: f"{relative_error(model, truth):.1e}{' ' if model.converged_ else '*'}"
            for name, model in models.items()
        }
    title = "Relative error against clipping: 100 x 160, rank 5, 80% observed (* did not converge)"
    show(title, pd.DataFrame(errors))


def recovery() -> None:
    """Print the errors on the slides' problem, for which they report about 1e-2."""
    observed, truth, ceiling = make_clipped(clipped_share=0.7, random_state=0)
    models = {
        "Fro-CMC": CMC(30, ceiling=ceiling),
        "Fro-CMC, tol=1e-8": CMC(30, ceiling=ceiling, tol=1e-8),
        "Tr-CMC": CMC(penalty="trace", ceiling=ceiling),
        "Tr-CMC, rank at most 45": CMC(45, penalty="trace", ceiling=ceiling),
        "Tr-CMC, rank at most 30": CMC(30, penalty="trace", ceiling=ceiling),
        "Exact": CMC(penalty="exact", ceiling=ceiling),
    }
    results = {}
    for name, model in models.items():
        start = time.process_time()
        error = relative_error(model.fit(observed), truth)
        results[name] = {
            "relative error": f"{error:.1e}",
            "converged": model.converged_,
            "CPU seconds": time.process_time() - start,
        }
    for steps in (100, 300):  # Without its second norm, DTr-CMC is Tr-CMC from a high start.
        start = time.process_time()
        model = CMC(penalty="double_trace", alpha=1, alpha_clip=0, ceiling=ceiling, max_iter=steps)
        results[f"Tr-CMC from above the ceiling, {steps} steps"] = {
            "relative error": f"{relative_error(model.fit(observed), truth):.1e}",
            "converged": model.converged_,
            "CPU seconds": time.process_time() - start,
        }
    show("500 x 800, rank 30, 80% observed, 70% clipped", pd.DataFrame(results).T, "{:.1f}")


def pmf(data: Path) -> None:
    """Print the RMSE of PMF, I-PMF and AI-PMF against rank, on MovieLens-100K u1."""
    train, test = movielens_u1(data)
    tuning, validation = train.split(0.1, random_state=0)
    plain = partial(
        PMF,
        biases=False,
        adaptive=False,
        early_stopping=False,
        learning_rate=0.01,
        max_iter=60,
        tol=0,
    )
    methods = {"PMF": (False, False), "I-PMF": (True, False), "AI-PMF": (True, True)}
    ranges = ranges_from_ratings(train)
    errors: dict[tuple[str, str], dict[int, float]] = {}
    for name, (ranged, align) in methods.items():
        # One weight for all ranks, chosen at a middling one.
        part = ranges_from_ratings(tuning) if ranged else tuning
        trials = {a: plain(40, align=align, alpha=a).fit(part) for a in (1, 2, 4, 8, 16)}
        alpha = min(trials, key=lambda a: rmse(trials[a], validation))
        print(f"{name}: the plain form has alpha={alpha}")
        for form, make in (("plain", partial(plain, alpha=alpha)), ("default", PMF)):
            errors[form, name] = {
                rank: rmse(make(rank, align=align).fit(ranges if ranged else train), test)
                for rank in (5, 10, 20, 40, 60, 80, 100)
            }
    table = pd.DataFrame(errors).rename_axis("rank")[["plain", "default"]]
    show("RMSE on MovieLens-100K u1", table, "{:.4f}")


def defaults(data: Path) -> None:
    """Print the RMSE of default settings on MovieLens-100K u1."""
    train, test = movielens_u1(data)
    models = {"PMF()": PMF(), "CMC()": CMC(), 'CMC(penalty="trace")': CMC(penalty="trace")}
    results = {}
    for name, model in models.items():
        start = time.process_time()
        error = rmse(model.fit(train), test)
        results[name] = {"RMSE": error, "CPU seconds": time.process_time() - start}
    show("Defaults on MovieLens-100K u1", pd.DataFrame(results).T)


def main() -> None:
    """Print one part, or all."""
    synthetic, real = {"rates": rates, "recovery": recovery}, {"pmf": pmf, "defaults": defaults}
    datasets = ["filmtrust", "movielens-100k"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=[*synthetic, *real, "f1"])
    parser.add_argument(
        "--methods", nargs="+", choices=F1_METHODS, default=F1_METHODS, help="of f1"
    )
    parser.add_argument("--datasets", nargs="+", choices=datasets, default=datasets, help="of f1")
    arguments = parser.parse_args()
    real["f1"] = partial(f1_tables, methods=arguments.methods, datasets=arguments.datasets)
    warnings.filterwarnings("ignore", ".*(nearly all censored|did not converge)")
    for part in [arguments.part] if arguments.part else [*synthetic, *real]:
        if part in synthetic:
            synthetic[part]()
        elif data := data_folder():
            real[part](data)
        else:
            print(f"\n{part} is left out: IVMF_DATA is not set.")


if __name__ == "__main__":
    main()

"""Print Figures 3, 5, 6 and 8 and Table 3 of Li et al. from our code, beside their numbers.

    python -m benchmarks.interval_figures [PART ...] [--repeats 100]

Figure 8 and Table 3 need IVMF_DATA. The paper draws Figures 3, 5, 6, 8(b) and 8(c) without numbers.

Figure 8(a)
    ISVD0 is the truncated SVD of the pixels, and depends on no choice of ours. Its gap from the
    published error suggests another copy of the images, or another way of averaging. NMF runs 200
    steps. The multiplicative updates pass the published errors after 75 to 88, so the paper's fits
    probably stopped early. For I-NMF, the 12% of lower ends that are negative are raised to 0.
Figures 8(b) and 8(c)
    1-NN trains on half of each person's images, and its macro F1 is averaged over 5 splits. The NMI
    of k-means with 40 clusters is averaged over 10 seeds. The "U S" rows use target b of all 400
    images. That averages the two ends' U, which for ISVD1 and ISVD2 come from different bases, and
    so loses information. The other rows are pipelines, whose factors never see a test image.
Table 3
    Our NMIs are about 0.08 higher even on plain pixels, so that gap is not the decomposition's.
    Negative lower ends make ISVD2 form a Gram matrix of all the pixels, which takes most of its
    time.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.io import loadmat
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import normalized_mutual_info_score, root_mean_squared_error
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks.interval_paper import PUBLISHED, mean_score
from benchmarks.realdata import data_folder
from ivmf import ISVD, Decomposition, IntervalArray, IntervalNMF, isvd
from ivmf.datasets import make_uniform, ranges_from_images
from ivmf.decomposition import pipelines
from ivmf.decomposition.factors import Ends
from ivmf.decomposition.interval_operator import IntervalOperator
from ivmf.decomposition.spectra import Spectra
from ivmf.linalg import align

RANK = 20
ISVDS = ("isvd0", "isvd1", "isvd2", "isvd3", "isvd4")
NMF_STEPS = 200
SEEDS = range(10)


def cosines(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Return the absolute cosine between each pair of columns."""
    return np.abs((A * B).sum(axis=0)) / np.linalg.norm(A, axis=0) / np.linalg.norm(B, axis=0)


def figures_3_and_5(repeats: int) -> pd.DataFrame:
    """Average the cosine between the two ends of each factor, over default uniform matrices."""
    runs = []
    for seed in range(repeats):
        X = make_uniform(random_state=seed)
        V_lo, V_hi = (np.linalg.svd(end, full_matrices=False)[2][:RANK].T for end in (X.lo, X.hi))
        factors = isvd(X, RANK, method="isvd4", target="a")
        columns = {
            "3(a) V": cosines(V_lo, V_hi),
            "3(b), 5(a) V aligned": cosines(V_lo[:, align(V_lo, V_hi)[0]], V_hi),
            "5 U solved for": cosines(factors.U.lo, factors.U.hi),
            "5(b) V solved for": cosines(factors.V.lo, factors.V.hi),
        }
        runs.append(pd.DataFrame(columns, index=range(1, RANK + 1)))
    table = sum(runs) / repeats
    return pd.concat([table, table.mean().to_frame("mean").T])


def figure_6(repeats: int) -> pd.DataFrame:
    """Score and time the methods on default uniform matrices."""
    matrices = [make_uniform(random_state=seed) for seed in range(repeats)]
    table_2 = pd.read_csv(PUBLISHED / "li-table2-uniform.csv")
    published = table_2.query("part == 'a' and interval_density == 1").iloc[0]
    table = {}
    for method in (*ISVDS, "joint"):
        targets = "b" if method == "joint" else "abc"
        table[method] = {target: mean_score(matrices, RANK, method, target) for target in targets}
        table[method]["Table 2"] = published.get(f"{method}_b", published.get(f"{method}_c"))
        start = time.perf_counter()
        for X in matrices:
            isvd(X, RANK, method=method)
        table[method]["ms"] = 1000 * (time.perf_counter() - start) / repeats
    return pd.DataFrame.from_dict(table, orient="index")


def figure_6_lp() -> pd.DataFrame:
    """Score and time linear programming on one such matrix. The targets share the programs."""
    X, start = make_uniform(random_state=0), time.perf_counter()
    spectra = Spectra(IntervalOperator.of(X), RANK)
    row = {target: pipelines.lp(spectra, RANK, target, "optimal").h_mean(X) for target in "abc"}
    return pd.DataFrame(row | {"paper, at most": 0.01, "s": time.perf_counter() - start}, ["lp"])


def faces(data: Path, side: int = 32) -> tuple[np.ndarray, IntervalArray, np.ndarray]:
    """Load ORL's pixels, their ranges, and the person in each image."""
    content = loadmat(data / "orl" / f"ORL_{side}x{side}.mat")
    pixels = content["X" if side == 32 else "fea"].astype(float)
    return pixels, ranges_from_images(pixels.reshape(-1, side, side)), content["gnd"].ravel()


def cut_at_zero(X: IntervalArray) -> IntervalArray:
    """Drop the part of each range that lies below black, which NMF cannot take."""
    return IntervalArray(np.maximum(X.lo, 0), X.hi)


def figure_8a(data: Path) -> pd.DataFrame:
    """Measure the RMSE between the pixels and the midpoint of each reconstruction."""
    pixels, X, _ = faces(data)

    def error(rank: int, method: str, target: str, solver: str = "mu") -> float:
        if method in ISVDS:
            estimate = isvd(X, rank, method=method, target=target).reconstruct()
        else:
            nmf = IntervalNMF(rank, solver=solver, max_iter=NMF_STEPS, random_state=0)
            cells = pixels if method == "nmf" else cut_at_zero(X)
            estimate = nmf.inverse_transform(nmf.fit_transform(cells))
        return root_mean_squared_error(pixels.ravel(), estimate.mid.ravel())

    table = pd.read_csv(PUBLISHED / "li-fig8a-orl.csv").fillna("mu")
    table = pd.concat([table, table[table["target"] == "mu"].assign(target="hals")])
    table["cell"] = [
        f"{error(row.rank, row.method, row.target, row.target):.1f} ({row.rmse})"
        for row in table.itertuples()
    ]
    return table.pivot(index=["method", "target"], columns="rank", values="cell")


def figure_8a_signs(data: Path) -> pd.DataFrame:
    """Repeat Figure 8(a)'s ISVD4-a with unsorted ends, and each sign of the first eigenvector."""
    pixels, X, _ = faces(data)
    spectra = Spectra(IntervalOperator.of(X), 200)

    def error(rank: int, first_sign: int) -> float:
        spectrum = spectra.of_gram.leading(rank)
        V_lo, V_hi = spectrum.vectors()
        order, signs = align(V_lo, V_hi)
        S, V = Ends(spectrum.S.lo[order], spectrum.S.hi), (V_lo[:, order] * signs + V_hi) / 2
        V[:, 0] *= first_sign

        def solve(ends: Ends, factor: np.ndarray) -> Ends:
            inverse = np.linalg.pinv(factor, rtol=0.1 / np.linalg.norm(factor, 2))
            return ends.map(lambda end: end @ inverse.T / S.mid)

        U = solve(Ends(X.lo, X.hi), V)
        factors = (each.repaired() for each in (U, S, solve(Ends(X.lo.T, X.hi.T), U.mid)))
        estimate = Decomposition(*factors).reconstruct()
        return root_mean_squared_error(pixels.ravel(), estimate.mid.ravel())

    published = pd.read_csv(PUBLISHED / "li-fig8a-orl.csv").query(
        "method == 'isvd4' and target == 'a'"
    )
    table = {
        row.rank: {
            "positive": error(row.rank, 1),
            "negative": error(row.rank, -1),
            "paper": row.rmse,
        }
        for row in published.itertuples()
    }
    return pd.DataFrame(table).sort_index(axis="columns")


def f1(features: Any, X: Any, people: np.ndarray) -> float:
    """Score 1-NN on half of each person's images, with `features` fitted on the other half."""
    halves = StratifiedShuffleSplit(5, test_size=0.5, random_state=0)
    model = make_pipeline(features, KNeighborsClassifier(1))
    return cross_val_score(model, X, people, cv=halves, scoring="f1_macro").mean()


def nmi(features: Any, X: Any, people: np.ndarray) -> float:
    """Score k-means with a cluster for each person, averaged over its seeds."""
    model = make_pipeline(features, KMeans(len(set(people)))).fit(X)
    rows = model[:-1].transform(X)
    found = [model[-1].set_params(random_state=seed).fit_predict(rows) for seed in SEEDS]
    return float(np.mean([normalized_mutual_info_score(people, labels) for labels in found]))


def weighted_U(X: IntervalArray, rank: int, method: str) -> np.ndarray:
    """Return ``[U S_lo, U S_hi]`` of target b, from the factors of all the images."""
    factors = isvd(X, rank, method=method)
    return np.hstack([factors.U * factors.S.lo, factors.U * factors.S.hi])


def each_ends_U(X: IntervalArray) -> np.ndarray:
    """Return ISVD2's ``[U_lo S_lo, U_hi S_hi]``, before target b averages the two U."""
    V = Spectra(IntervalOperator.of(X), RANK).of_gram.vectors()
    return np.hstack([X.lo @ V.lo, X.hi @ V.hi])


def figure_8bc(data: Path) -> pd.DataFrame:
    """Recognise and cluster faces from each method's features."""
    pixels, X, people = faces(data)
    table: dict[str, dict[tuple[str, int], float]] = {}
    for rank in (10, 20, 30):
        nmf = IntervalNMF(rank, solver="mu", max_iter=NMF_STEPS, random_state=0)
        inputs = {f"{m}, U S": ("passthrough", weighted_U(X, rank, m)) for m in ISVDS}
        inputs |= {f"{m}, pipeline": (ISVD(rank, method=m), X) for m in ("isvd2", "isvd4", "joint")}
        inputs |= {"nmf, pipeline": (nmf, pixels), "i-nmf, pipeline": (nmf, cut_at_zero(X))}
        for name, (features, cells) in inputs.items():
            for title, score in {"1-NN F1": f1, "k-means NMI": nmi}.items():
                table.setdefault(name, {})[title, rank] = score(features, cells, people)
    return pd.DataFrame.from_dict(table, orient="index").sort_index(axis="columns")


def table_3(data: Path) -> pd.DataFrame:
    """Cluster pixels, whole interval vectors, and their rank-20 ISVD2-b."""
    published = pd.read_csv(PUBLISHED / "li-table3-orl-clustering.csv", index_col="resolution")
    table = {}
    for side, paper in published.iterrows():
        pixels, X, people = faces(data, side)
        both_ends = FunctionTransformer(lambda cells: np.hstack([cells.lo, cells.hi]))
        factors = FunctionTransformer(partial(weighted_U, rank=RANK, method="isvd2"))
        inputs = {
            "pixels": ("scalar", "passthrough", pixels),
            "interval vectors": ("interval", both_ends, X),
            "isvd2, U S": ("isvd2_b_rank20", factors, X),
            "isvd2, each end's U S": ("isvd2_b_rank20", FunctionTransformer(each_ends_U), X),
            "isvd2, pipeline": ("isvd2_b_rank20", ISVD(RANK, method="isvd2"), X),
        }
        for name, (column, features, cells) in inputs.items():
            start = time.perf_counter()
            make_pipeline(features, KMeans(len(set(people)), random_state=0)).fit(cells)
            seconds = time.perf_counter() - start
            table[side, name] = {
                "NMI": nmi(features, cells, people),
                "paper's NMI": paper[f"nmi_{column}"],
                "s": seconds,
                "paper's s": paper[f"seconds_{column}"],
            }
    return pd.DataFrame.from_dict(table, orient="index")


def main() -> None:
    """Print the parts asked for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="of 3-5, 6, lp, 8a, signs, 8bc, table3")
    parser.add_argument("--repeats", type=int, default=100, help="random matrices per setting")
    options, data = parser.parse_args(), data_folder()
    parts: dict[str, tuple[str, Callable[..., pd.DataFrame], tuple[Any, ...]]] = {
        "3-5": ("Figures 3 and 5, cosines by component", figures_3_and_5, (options.repeats,)),
        "6": ("Figure 6, H-mean by target, and time", figure_6, (options.repeats,)),
        "lp": ("Figure 6, linear programming", figure_6_lp, ()),
        "8a": ("Figure 8(a), RMSE by rank: ours (published)", figure_8a, (data,)),
        "signs": ("Figure 8(a), ISVD4-a by the first eigenvector's sign", figure_8a_signs, (data,)),
        "8bc": ("Figures 8(b) and 8(c), by rank", figure_8bc, (data,)),
        "table3": ("Table 3, k-means", table_3, (data,)),
    }
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"no part {min(unknown)!r}: choose from {', '.join(parts)}")
    warnings.simplefilter("ignore", ConvergenceWarning)  # NMF has a fixed budget of steps here.
    for name in options.parts or parts:
        title, compute, arguments = parts[name]
        if None in arguments:
            print(f"\n{title}: left out, as IVMF_DATA is not set.")
        else:
            print(f"\n{title}\n{compute(*arguments).round(3).to_string(na_rep='')}", flush=True)


if __name__ == "__main__":
    main()

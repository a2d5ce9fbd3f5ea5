"""Hide a tenth of a table's ranges, and estimate them: python -m benchmarks.gaps."""

import time
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from benchmarks.realdata import data_folder, interval_table, rating_ranges
from ivmf import ISVD, IntervalArray, isvd


def impute_ends(X: IntervalArray) -> IntervalArray:
    """Run scikit-learn's imputer on the two ends as columns."""
    ends = np.hstack([X.lo, X.hi])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        lo, hi = np.hsplit(
            IterativeImputer().fit_transform(np.where(np.isinf(ends), np.nan, ends)), 2
        )
    return IntervalArray(lo).hull(hi)


def column_means(X: IntervalArray) -> IntervalArray:
    """Give every cell the means of its column's known ends."""
    means = (np.mean(end, axis=0, where=np.isfinite(end)) for end in (X.lo, X.hi))
    return np.broadcast_to(IntervalArray(*means), X.shape)


METHODS = {
    "`isvd(X, 3).reconstruct()`": lambda X: isvd(X, 3).reconstruct(),
    "`fill_gaps`": lambda X: ISVD(3).fit(X).fill_gaps(X),
    "scikit-learn's `IterativeImputer` on both ends": impute_ends,
    "column means": column_means,
}


def compare(title: str, X: IntervalArray, draws: int) -> None:
    """Print each method's errors, averaged over some draws of the hidden cells."""
    print(f"\n| {title} | RMSE of midpoints | Width over true width | Lowest | Highest | Seconds |")
    print("|---|---|---|---|---|---|")
    for name, method in METHODS.items():
        results = []
        for chances in np.random.default_rng(1).random((draws, *X.shape)):
            hidden, start = (chances < 0.1) & np.isfinite(X.lo), time.process_time()
            true, estimate = X[hidden], method(np.where(hidden, np.nan, X))[hidden]
            error = np.sqrt(np.mean((estimate.mid - true.mid) ** 2))
            widths, seconds = estimate.width.mean() / true.width.mean(), time.process_time() - start
            results.append([error, widths, estimate.lo.min(), estimate.hi.max(), seconds])
        print(f"| {name} | {' | '.join(f'{mean:.3f}' for mean in np.mean(results, axis=0))} |")


def main() -> None:
    """Compare the methods on a smooth table, and on one that is mostly gaps and noise."""
    if (data := data_folder()) is None:
        raise SystemExit("set IVMF_DATA to the folder of data sets")
    compare("China temperatures, °C", interval_table(data, "china-temp"), 10)
    compare("Epinions, users by category", rating_ranges(data, "epinions", "missing"), 1)


if __name__ == "__main__":
    main()

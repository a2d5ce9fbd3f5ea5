"""Loaders of the real data sets, which are not shipped: IVMF_DATA names their folder."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat

from ivmf import IntervalArray, Observations, SparseIntervalArray
from ivmf.datasets import ranges_by_group, ranges_from_ratings

INTERVAL_TABLES = {
    "oils": "oils/oils.csv",
    "faces": "faces/Face_interval.csv",
    "abalone": "abalone/abalone.csv",
    "cars": "cars/Cars.csv",
    "china-temp": "china-temp/ChinaTemp.csv",
}


def data_folder() -> Path | None:
    """Return the folder that IVMF_DATA names, if it is set."""
    return Path(os.environ["IVMF_DATA"]) if "IVMF_DATA" in os.environ else None


def interval_table(data: Path, name: str) -> IntervalArray:
    """Load one of `INTERVAL_TABLES`, in all of which the numbers alternate between the ends."""
    separator = ";" if name in ("faces", "abalone") else ","
    table = pd.read_csv(
        data / INTERVAL_TABLES[name], sep=separator, header=None, skiprows=1, index_col=0
    )
    numbers = table.select_dtypes("number").to_numpy()
    return IntervalArray(numbers[:, 0::2], numbers[:, 1::2])


def rating_ranges(data: Path, name: str, empty: str = "zero") -> IntervalArray:
    """Load each user's lowest and highest rating by genre or category, by default [0, 0] for none.

    `name` is "movielens-100k", "ciao" or "epinions".
    """
    if name == "movielens-100k":
        users, films, ratings, _ = np.loadtxt(data / name / "u.data.gz", dtype=int).T
        catalogue = pd.read_csv(data / name / "u.item", sep="|", header=None, encoding="latin-1")
        rated, groups = np.nonzero(catalogue.iloc[:, 5:].to_numpy()[films - 1])
        users, ratings = users[rated], ratings[rated]
    else:
        users, _, groups, ratings = loadmat(data / name / "rating.mat")["rating"][:, :4].T
    return IntervalArray.from_frame(ranges_by_group(users, groups, ratings, empty=empty))


def users_by_items(data: Path, name: str) -> SparseIntervalArray:
    """Load "ciao" or "epinions" with each rating widened as Li et al. do, but not below zero."""
    users, items, _, ratings = loadmat(data / name / "rating.mat")["rating"][:, :4].T
    X = ranges_from_ratings(Observations(users, items, ratings)).to_sparse()
    return SparseIntervalArray(X.lo.maximum(0), X.hi)

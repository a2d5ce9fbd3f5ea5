"""Closing open ends, and keeping filled gaps on the scale."""

import numpy as np
import pytest

import ivmf
from benchmarks.realdata import rating_ranges
from ivmf import ISVD, IntervalArray, IntervalNMF, IntervalPCA, isvd
from tests.ends import assert_allclose, assert_array_equal

inf = np.inf
OPEN = IntervalArray(
    [[30, -inf], [70, 20], [50, 10], [70, 30]], [[39, 10], [inf, 30], [59, 20], [inf, 40]]
)
CLOSED = IntervalArray(
    [[30, 0], [70, 20], [50, 10], [70, 30]], [[39, 10], [100, 30], [59, 20], [100, 40]]
)


def test_the_function_closes_open_ends():
    factors, expected = isvd(OPEN, 1, support=(0, 100)), isvd(CLOSED, 1)
    assert_array_equal(factors.reconstruct(), expected.reconstruct())
    assert factors.h_mean(OPEN, support=(0, 100)) == expected.h_mean(CLOSED)
    assert ivmf.h_mean_by_rank(OPEN, support={0: (None, 100), 1: (0, None)}) == ivmf.h_mean_by_rank(
        CLOSED
    )


@pytest.mark.parametrize("model", [ISVD, IntervalPCA, IntervalNMF])
def test_a_saved_model_closes_new_rows_by_column(model, tmp_path):
    given, closed = (X.to_frame(columns=["age", "pay"]) for X in (OPEN, CLOSED))
    model(1, support={"age": (18, 100), "pay": (0, inf)}).fit(given).save(tmp_path / "m.npz")
    loaded = ivmf.load(tmp_path / "m.npz")
    assert_allclose(loaded.transform(given), model(1).fit_transform(closed), rtol=1e-3)
    assert loaded.fill_gaps(given).equals(closed)


def test_gaps_stay_inside_the_support_and_finite_cells_are_kept():
    X, row = np.outer(np.arange(1, 9), [1, 10]), [[15, np.nan], [-1, np.nan]]
    assert_allclose(ISVD(1).fit(X).fill_gaps(row).hi, [[15, 150], [-1, 0]], atol=1e-6)
    assert_allclose(ISVD(1, support=(-5, 100)).fit(X).fill_gaps(row).hi, [[15, 100], [-1, -5]])


def test_gaps_stay_between_the_values_at_which_a_column_piles_up():
    x = np.linspace(-1, 7, 100)
    model = ISVD(1).fit(np.column_stack([x, np.clip(x, 1, 5)]))
    assert_array_equal(model.fill_gaps([[-20, np.nan], [20, np.nan]]).mid[:, 1], [1, 5])


@pytest.mark.parametrize(
    ("support", "message"),
    [
        (None, r"row 0, column 1: \[-inf, 10\] is open-ended.*support="),
        ((0, None), r"row 1, column 0: \[70, inf\] is open-ended"),
        ((0, 60), r"row 1, column 0: \[70, inf\].*outside"),
        ((5, 1), "lo below hi"),
        ("auto", "must be a pair"),
        ({"age": (0, 100)}, "'age', which is not a column"),
    ],
)
def test_what_cannot_be_closed_is_refused(support, message):
    with pytest.raises(ValueError, match=message):
        isvd(OPEN, 1, support=support)


def test_hidden_ranges_of_epinions_ratings_beat_column_means_and_stay_on_the_scale(data):
    X = rating_ranges(data, "epinions", "missing")
    hidden = np.isfinite(X.lo) & (np.random.default_rng(1).random(X.shape) < 0.1)
    gappy = np.where(hidden, np.nan, X)
    filled = ISVD().fit(gappy).fill_gaps(gappy)
    ours, means = ((mid - X.mid)[hidden] for mid in (filled.mid, np.nanmean(gappy.mid, axis=0)))
    assert np.linalg.norm(ours) < 0.995 * np.linalg.norm(means)
    assert (filled.lo.min(), filled.hi.max()) == (1, 5)

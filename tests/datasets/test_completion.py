import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ivmf import Observations
from ivmf.datasets import make_clipped, ranges_from_ratings


@pytest.mark.parametrize("share", [0, 0.3, 0.7])
def test_make_clipped_has_the_rank_and_the_shares_asked_for(share):
    observed, truth, ceiling = make_clipped(60, 50, rank=4, clipped_share=share, random_state=0)
    assert observed.matrix_shape == truth.shape == (60, 50)
    assert np.linalg.matrix_rank(truth) == 4
    assert truth.min() > 0
    assert truth.mean() == pytest.approx(8, abs=0.3)
    assert (truth > ceiling).mean() == pytest.approx(share, abs=1e-3)
    assert len(observed) / truth.size == pytest.approx(0.8, abs=0.03)
    assert np.array_equal(observed.lo, np.minimum(truth, ceiling)[observed.rows, observed.cols])
    censored = observed.censor(ceiling=ceiling)
    assert np.isinf(censored.hi).sum() == (truth[observed.rows, observed.cols] >= ceiling).sum()


def test_one_seed_gives_one_problem_at_any_clipping():
    low, high = (make_clipped(9, 8, rank=2, clipped_share=s, random_state=3) for s in (0.1, 0.9))
    assert np.array_equal(low[1], high[1])
    assert np.array_equal(low[0].cols, high[0].cols)


@pytest.mark.parametrize("bad", [{"rank": 9}, {"clipped_share": 70}, {"observed_share": -1}])
def test_make_clipped_names_a_bad_option(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        make_clipped(8, 8, **{"rank": 2} | bad)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(1, 5)), min_size=1),
    st.sampled_from([0, 0.5, 2]),
    st.sampled_from([0, 1e9]),
)
def test_a_range_is_the_deviation_of_its_row_and_column_together(cells, alpha, offset):
    rows, cols, values = np.array(cells).T
    ratings = Observations(rows, cols, values + offset, duplicates="keep")
    ranges = ranges_from_ratings(ratings, alpha=alpha)
    radii = np.array([alpha * values[(rows == i) | (cols == j)].std() for i, j, _ in cells])
    assert ranges.lo - offset == pytest.approx(values - radii, abs=1e-6)
    assert ranges.hi - offset == pytest.approx(values + radii, abs=1e-6)
    assert np.array_equal(ratings.hi, values + offset)


def test_labels_and_missing_ratings_are_kept():
    ranges = ranges_from_ratings(Observations(["a", "a", "a"], [7, 8, 9], [1, np.nan, 3]))
    assert ranges.cols.tolist() == [7, 8, 9]
    assert (ranges.lo.tolist(), ranges.hi.tolist()) == ([0, -np.inf, 2], [2, np.inf, 4])


def test_ratings_that_are_already_bounds_are_refused():
    with pytest.raises(ValueError, match=r"row 'b', column 7: \[5.0, inf\] is already"):
        ranges_from_ratings(Observations(["a", "b"], [7, 7], [1, 5]).censor(ceiling=5))

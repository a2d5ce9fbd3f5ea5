"""Observations: ids, repeats, limits and splits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import coo_array
from sklearn.model_selection import KFold, train_test_split

from ivmf import IntervalArray, Observations

inf, nan = np.inf, np.nan
METALS = Observations(["p", "p", "q"], ["Ni", "Cu", "Ni"], [1, 2, 3])
GRID = Observations(*np.divmod(np.arange(20), 4), np.arange(20))


def cells(observations):
    fields = (getattr(observations, name).tolist() for name in ("rows", "cols", "lo", "hi"))
    return list(zip(*fields, strict=True))


@pytest.mark.parametrize(
    "ids", [["007", "7"], [2**40, 3], [-1, 0], [2**70, 2**70 + 1], [2**53 + 1, 2**53], ["é", ""]]
)
def test_distinct_ids_stay_distinct_and_take_one_row_each(ids):
    observations = Observations(ids, [0, 0], [1, 2])
    assert observations.matrix_shape == (2, 1)
    assert observations.rows.tolist() == ids
    assert observations.row_labels.tolist() == sorted(ids)


def test_columns_of_a_frame_or_of_a_float_array_serve_as_ids():
    frame = pd.DataFrame({"who": pd.Categorical(["b", "a"]), "what": [7.0, 9.0], "x": [1, 2]})
    assert cells(Observations(frame.who, frame.what, frame.x)) == [("b", 7, 1, 1), ("a", 9, 2, 2)]


@pytest.mark.parametrize("ids", [[1, "1"], ["a", None], [1, nan], [1, 1.5]])
def test_mixed_or_missing_ids_are_refused(ids):
    with pytest.raises(ValueError, match="all integers or all strings"):
        Observations(ids, [0, 0], [1, 2])


def test_bad_cells_are_named():
    with pytest.raises(ValueError, match="row 'Camellia', column 'iodine': lower bound 82"):
        Observations(["Olive", "Camellia"], ["iodine"] * 2, [79, 82], [90, 80])
    with pytest.raises(ValueError, match="one length"):
        Observations([1, 2], [1], [1, 2])
    with pytest.raises(IndexError, match="row position 3 is outside 0 to 2"):
        Observations.from_positions([3], [0], [1], shape=(3, 3))
    with pytest.raises(ValueError, match="more than the limit"):
        Observations.from_positions([0], [0], [1], shape=(2**31, 1))


def test_the_largest_matrix_costs_no_more_than_its_cells():
    last = 2**31 - 2
    corners = Observations.from_positions([0, last, last], [last, 0, last], [1, 2, 3])
    assert (corners.matrix_shape, corners.n_duplicates) == ((last + 1, last + 1), 0)


def test_a_stored_zero_is_a_cell_and_an_absent_entry_is_not():
    observations = Observations.from_sparse(coo_array(([0, 7], ([0, 1], [1, 0])), shape=(3, 4)))
    assert cells(observations) == [(0, 1, 0, 0), (1, 0, 7, 7)]
    assert observations.matrix_shape == (3, 4)


RULES = {
    "mean": np.mean,
    "first": lambda ends, axis: ends[0],
    "last": lambda ends, axis: ends[-1],
    "hull": lambda ends, axis: (np.min(ends), np.max(ends)),
}


@pytest.mark.parametrize("rule", RULES)
@given(st.lists(st.tuples(*[st.integers(0, 2)] * 2, *[st.integers(0, 9)] * 2), min_size=1))
def test_repeats_merge_by_the_rule_where_the_first_stood(rule, entries):
    entries = [(i, j, lo, lo + width) for i, j, lo, width in entries]
    groups = {}
    for i, j, *ends in entries:
        groups.setdefault((i, j), []).append(ends)
    merged = Observations(*zip(*entries, strict=True), duplicates=rule)
    assert cells(merged) == [(*place, *RULES[rule](ends, axis=0)) for place, ends in groups.items()]
    assert merged.n_duplicates == len(entries) - len(groups)


@pytest.mark.parametrize("rule", RULES)
def test_a_missing_repeat_never_replaces_a_value(rule):
    merged = Observations([1] * 3, [1] * 3, [nan, 4, nan], duplicates=rule)
    assert cells(merged) == [(1, 1, 4, 4)]


def test_repeats_are_separate_observations_unless_asked():
    given_twice = ["a", "a"], ["x", "x"], [1, 2]
    assert cells(Observations(*given_twice)) == [("a", "x", 1, 1), ("a", "x", 2, 2)]
    with pytest.raises(ValueError, match="row 'a', column 'x'"):
        Observations(*given_twice, duplicates="error")
    assert len(Observations(*given_twice, duplicates="keep")) == 2


def test_the_mean_of_readings_at_the_ceiling_is_still_at_the_ceiling():
    merged = Observations([1] * 3, [1] * 3, [0.7] * 3, duplicates="mean")
    assert cells(merged.censor(ceiling=0.7)) == [(1, 1, 0.7, inf)]


@pytest.mark.parametrize(
    "ceiling",
    [
        {"Cu": 2},
        pd.Series({"Ni": 9, "Cu": 2}),
        [2, nan],
        [9, 2, 9],
        [[2, 9], [0, 9]],
        pd.DataFrame({"Cu": [2, 0], "Ni": [9, 9]}, index=["p", "q"]),
    ],
)
def test_limits_go_by_column_by_observation_or_by_cell(ceiling):
    assert_array_equal(METALS.censor(ceiling=ceiling).hi, [1, inf, 3])
    assert_array_equal(METALS.hi, [1, 2, 3])


def test_limits_that_fit_no_column_or_two_readings_are_refused():
    with pytest.raises(ValueError, match="'Zn', which is not a column"):
        METALS.censor(floor={"Zn": 1})
    with pytest.raises(ValueError, match="one per column or one per observation"):
        METALS[:2].censor(floor=[1, 2])


def test_censoring_agrees_with_the_dense_matrix():
    dense = IntervalArray(GRID.lo.reshape(5, 4)).censor(floor=3, ceiling=[9, 12, nan, 19])
    sparse = GRID.censor(floor=3, ceiling=[9, 12, nan, 19])
    assert_array_equal((sparse.lo, sparse.hi), (dense.lo.ravel(), dense.hi.ravel()))


@pytest.mark.parametrize(
    "split",
    [
        lambda seed: GRID.split(0.25, random_state=seed),
        lambda seed: GRID.split(5, random_state=seed),
        lambda seed: train_test_split(GRID, test_size=0.25, random_state=seed),
        lambda seed: [GRID[i] for i in next(KFold(4, shuffle=True, random_state=seed).split(GRID))],
    ],
)
def test_a_split_deals_out_the_cells_by_its_seed_and_keeps_the_matrix(split):
    train, test = split(0)
    assert (len(train), len(test)) == (15, 5)
    assert sorted(cells(train) + cells(test)) == cells(GRID)
    assert train.matrix_shape == test.matrix_shape == (5, 4)
    assert cells(split(0)[1]) == cells(test) != cells(split(1)[1])


@pytest.mark.parametrize("test_size", [0, 1.0, 20, -0.1])
def test_a_split_with_an_empty_side_is_refused(test_size):
    with pytest.raises(ValueError, match="empty"):
        GRID.split(test_size)


def test_it_pickles_and_counts_its_kinds_of_cell():
    mixed = Observations([1, 1, 2], ["a", "b", "a"], [1, 2, 3], [1, 5, inf])
    restored = pickle.loads(pickle.dumps(mixed))
    assert cells(restored) == cells(mixed)
    assert repr(restored) == (
        "<Observations: 3 cells of a 2 x 2 matrix; 1 measured, 1 censored, 1 ranged>"
    )


def test_a_table_of_limits_is_matched_by_label():
    cells = Observations(["r", "r", "s", "s"], ["a", "b", "a", "b"], [5, 5, 5, 5])
    limits = pd.DataFrame([[9, 9], [5, 9]], index=["s", "r"], columns=["b", "a"])
    assert cells.censor(ceiling=limits).hi.tolist() == [5, np.inf, 5, 5]
    with pytest.raises(ValueError, match="each of the data's row labels"):
        cells.censor(ceiling=limits.reset_index(drop=True))


@pytest.mark.parametrize("side", [30, 1000, 2**31 - 1])
def test_repeats_are_counted_as_sorting_counts_them(side):
    rows, cols = np.random.default_rng(0).integers(side, size=(2, 300_000))
    cells = Observations.from_positions(rows, cols, rows, duplicates="keep")
    assert cells.n_duplicates == len(rows) - len(np.unique(rows * side + cols))


@pytest.mark.parametrize("holder", [pd.Series, pd.Index, pd.array])
@pytest.mark.parametrize("dtype", ["category", "string[pyarrow]", "string[python]", object])
def test_text_ids_are_sorted_however_pandas_keeps_them(holder, dtype):
    ids = ["b", "é", "a", "b", "", "B", "unused"]
    cells = Observations(holder(ids, dtype=dtype)[:-1], range(6), range(6))
    assert cells.row_labels.tolist() == sorted(set(ids[:-1]))
    assert cells.rows.tolist() == ids[:-1]
    with pytest.raises(ValueError, match="none missing"):
        Observations(holder(["a", None], dtype=dtype), [1, 2], [1, 2])

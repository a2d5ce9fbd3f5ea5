"""IntervalArray as a container. Its arithmetic is in test_product.py."""

import copy
import pickle
import re
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.sparse import eye_array
from sklearn.model_selection import train_test_split

from ivmf import IntervalArray
from ivmf._inputs.ends import survey
from ivmf.interval import as_matrix
from tests.ends import assert_array_equal

inf, nan = np.inf, np.nan
X = IntervalArray([[1, 2, -inf], [4, nan, 6]], [[1, 3, 0], [inf, nan, 7]])


@pytest.mark.parametrize(
    "mix",
    [
        lambda big: [big, 0.5],
        lambda big: [np.int64(big), 0.5],
        lambda big: [np.array([big]), np.array([0.5])],
        lambda big: [big, None],
        lambda big: np.ma.array([big, 0], mask=[False, True]),
        lambda big: pd.Series([big, None], dtype="Int64"),
        lambda big: pd.DataFrame({"a": [big, None]}, dtype="Int64"),
        lambda big: pd.DataFrame({"a": [big, 0.5]}, dtype=object),
        lambda big: pd.DataFrame({"a": [big], "b": [0.5]}),
    ],
)
def test_an_integer_that_no_float_equals_is_enclosed_among_floats(mix):
    values = mix(2**53 + 1)
    for cells in (IntervalArray(values), IntervalArray(values, values)):
        assert_array_equal(cells.ravel()[0], [2**53, 2**53 + 2])


def test_a_nan_or_a_mask_opens_its_own_end():
    assert_array_equal(
        IntervalArray([5, nan, nan], [nan, 5, nan]), [[5, inf], [-inf, 5], [-inf, inf]]
    )
    assert_array_equal(IntervalArray(np.ma.array([1, 2], mask=[0, 1])), [[1, 1], [-inf, inf]])


@pytest.mark.parametrize("gap", [None, pd.NA, pd.NaT])
def test_the_missing_values_of_python_and_pandas_are_missing_cells(gap):
    cells, expected = (
        np.array([[1, gap], [gap, 2.5]], object),
        IntervalArray([[1, nan], [nan, 2.5]]),
    )
    for given_as in (cells, cells.tolist(), pd.DataFrame(cells), pd.DataFrame(cells, dtype=object)):
        assert_array_equal(as_matrix(given_as), expected)
    assert_array_equal(IntervalArray(cells, cells.copy()), expected)
    assert_array_equal(IntervalArray(pd.Series([1, gap], dtype=object)), expected[0])
    mixed = pd.DataFrame({"a": [pd.Interval(1, 2), gap], "b": [gap, gap]})
    assert_array_equal(
        as_matrix(mixed), IntervalArray([[1, nan], [nan, nan]], [[2, nan], [nan] * 2])
    )


@pytest.mark.parametrize(
    ("ends", "message"),
    [
        (([[0, 2]], [[1, 1]]), "row 0, column 1: lower bound 2.0 is above upper bound 1.0"),
        (([0, inf],), r"cell 1: \[inf, inf\] holds no number"),
        (([1, 2], [1, 2, 3]), r"shape \(2,\) and hi \(3,\)"),
        (([1j],), "Complex"),
        ((["<5"],), "read_table"),
        ((np.array([1, "<5"], object),), "read_table"),
        ((np.array([1, "5"], object),), "read_table"),
    ],
)
def test_what_is_no_interval_is_refused(ends, message):
    with pytest.raises(ValueError, match=message):
        IntervalArray(*ends)


@pytest.mark.parametrize(
    "number", [2**53 + 1, -(2**63) + 1, 10**30, Fraction(1, 3), Decimal("0.1")]
)
def test_a_number_that_no_float_equals_is_enclosed(number):
    cell = IntervalArray([number])[0]
    assert float(cell.lo) < number < float(cell.hi) == np.nextafter(cell.lo, inf)


@given(st.floats(allow_nan=False, allow_infinity=False))
@example(1e-320)
@example(-1e-40)
@example(1e300)
def test_single_precision_encloses_double_narrowly(number):
    for numbers in (np.array(number), np.full(35, number), np.full(70, number)[::2]):
        single = IntervalArray(numbers).astype(np.float32)
        assert single.contains(numbers).all()
        with np.errstate(over="ignore"):
            assert np.all(np.nextafter(single.lo, inf) > numbers)
            assert np.all(np.nextafter(single.hi, -inf) < numbers)


def test_precision_follows_numpys_rules():
    single = IntervalArray(np.ones(2, np.float32))
    assert (single * 0.1).dtype == (2 - single).dtype == np.float32
    assert (single * 0.1).contains(0.1).all()
    assert (single + np.ones(2)).dtype == IntervalArray([1]).dtype == np.float64


def test_every_kind_of_array_gives_the_same_result_and_is_left_unchanged(tmp_path):
    values = np.arange(-6.0, 6).reshape(3, 4)
    np.save(tmp_path / "values.npy", values)
    packed = np.zeros((3, 4), [("flag", "i1"), ("value", "f8")])
    packed["value"] = values
    for array in (
        values.astype(np.float32),
        values.astype(np.int16),
        values.astype(">f8"),
        np.asfortranarray(values),
        np.repeat(values, 2, axis=1)[:, ::2],
        np.broadcast_to(values, (3, 4)),
        np.load(tmp_path / "values.npy", mmap_mode="r"),
        packed["value"],
    ):
        writeable, A = array.flags.writeable, IntervalArray(array)
        assert_array_equal(A @ (A * A - A).T, IntervalArray(values @ (values**2 - values).T))
        assert_array_equal(array, values)
        assert array.flags.writeable == writeable


def test_ends_are_read_only_views_of_what_was_given():
    lo, hi = np.zeros((2, 2)), np.ones((2, 2))
    A = IntervalArray(lo, hi)
    assert np.shares_memory(A.lo, lo)
    assert np.shares_memory(A.T.hi, hi)
    assert not any(B.lo.flags.writeable or B.hi.flags.writeable for B in (A, A[[0]], A + A, -A))


def test_arrays_and_numbers_mix_in_on_either_side_and_broadcast():
    A = IntervalArray([1, 2], [3, 4])
    assert_array_equal(10 - A, [[7, 9], [6, 8]])
    assert_array_equal(-A, [[-3, -1], [-4, -2]])
    assert_array_equal(np.array([[1], [-1]]) * A, [[[1, 3], [2, 4]], [[-3, -1], [-4, -2]]])
    assert_array_equal(np.array([[1, -1]]) @ A, [[-3, 1]])
    assert_array_equal(A @ A, [5, 25])
    assert (np.zeros((4, 3, 2)) + A).shape == (4, 3, 2)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2))
def test_the_midpoint_and_radius_enclose_the_cell(ends):
    cell = IntervalArray(*sorted(ends))
    assert cell.contains(cell.mid)
    assert IntervalArray.from_midrad(cell.mid, cell.rad).contains(cell)
    assert float(cell.width) >= Fraction(max(ends)) - Fraction(min(ends))


def test_open_cells_have_infinite_widths():
    assert_array_equal(X.mid, [[1, 2.5, -inf], [inf, nan, 6.5]])
    assert_array_equal(X.width, [[0, 1, inf], [inf, inf, 1]])
    assert_array_equal(X.rad, X.width / 2)


def test_a_radius_may_be_unknown_or_infinite_but_not_negative():
    assert_array_equal(IntervalArray.from_midrad(1, [2, inf, nan]), [[-1, 3], *[[-inf, inf]] * 2])
    assert IntervalArray.from_midrad(np.float32([1]), 0.5).dtype == np.float32
    with pytest.raises(ValueError, match="negative"):
        IntervalArray.from_midrad(1, -1)


def test_a_ceiling_and_a_floor_open_the_cells_that_reach_them():
    A = IntervalArray([9, 7, 5, 3, nan, 8], [9, 7, 8, 4, nan, inf])
    expected = IntervalArray([7, 7, 5, 3, -inf, 7], [inf, inf, inf, 4, inf, inf])
    assert_array_equal(A.censor(ceiling=7), expected)
    assert_array_equal((-A).censor(floor=-7), -expected)


def test_limits_go_by_column_or_by_cell_in_the_precision_of_the_data():
    A = IntervalArray(np.full((2, 2), 0.7, np.float32))
    assert_array_equal(np.isinf(A.censor(ceiling=[0.7, nan]).hi), [[1, 0], [1, 0]])
    assert_array_equal(np.isinf(A.censor(floor=np.eye(2)).lo), np.eye(2))
    with pytest.raises(ValueError, match=r"one per column, of shape \(2,\)"):
        A.censor(ceiling=[1, 2, 3])
    with pytest.raises(ValueError, match="swapped"):
        A.censor(floor=2, ceiling=1)


def test_a_frame_keeps_every_kind_of_cell_and_the_labels():
    frame = X.to_frame(index=["p", "q"], columns=["a", "b", "a"])
    assert frame.loc["p", "b"] == pd.Interval(2, 3, "both")
    assert pd.isna(frame.loc["q", "b"])
    assert_array_equal(IntervalArray.from_frame(frame), X)


def test_a_frame_may_mix_intervals_numbers_and_missing_values():
    frame = pd.DataFrame(
        {
            "band": pd.cut([35, nan], [30, 40]),
            "count": pd.array([3, None], "Int64"),
            "flag": [True, False],
            "mixed": [pd.Interval(1, 2), 5],
        }
    )
    expected = IntervalArray([[30, 3, 1, 1], [nan, nan, 0, 5]], [[40, 3, 1, 2], [nan, nan, 0, 5]])
    assert_array_equal(IntervalArray.from_frame(frame), expected)


@pytest.mark.parametrize("rows", [np.s_[:], np.s_[::-2], np.s_[:0]])
def test_a_frames_columns_keep_their_order_however_pandas_stores_them(rows):
    lo = np.arange(24.0).reshape(4, 6)
    A = IntervalArray(lo, lo + np.array([0, 1, 0, 0, 2, 0]))
    frame = pd.concat([pd.DataFrame(lo)[[5, 0, 3]], A.to_frame()[[4, 1]]], axis="columns")
    frame[2] = lo[:, 2]
    for order in ([0, 1, 2, 3, 4, 5], [4, 3, 3, 1, 0], [5, 0], [1]):
        assert_array_equal(as_matrix(frame[order].iloc[rows]), A[rows][:, order])


def test_columns_that_are_not_float64_are_rounded_outward():
    frame = IntervalArray([[1, 5], [2, 6]], [[3, 7], [4, 8]]).to_frame(columns=["a", "b"])
    frame.insert(1, "count", [2**53 + 1, 9])
    frame["whole"] = pd.arrays.IntervalArray.from_breaks([0, 1, 2])
    frame["swapped"] = np.array([0.5, 1.5], ">f8")
    lo, hi = (
        [[1, 2**53, 5, 0, 0.5], [2, 9, 6, 1, 1.5]],
        [[3, 2**53 + 2, 7, 1, 0.5], [4, 9, 8, 2, 1.5]],
    )
    assert_array_equal(as_matrix(frame), IntervalArray(lo, hi))


@pytest.mark.parametrize("order", "CF")
def test_a_cell_written_into_a_frame_changes_nothing_else(order):
    lo = np.arange(6.0).reshape(2, 3).copy(order)
    A = IntervalArray(lo, lo + 1)
    frame = A.to_frame()
    frame.iloc[1, 1] = pd.Interval(8, 9, "both")
    assert_array_equal(as_matrix(frame).lo, [[0, 1, 2], [3, 8, 5]])
    assert_array_equal(A.lo, [[0, 1, 2], [3, 4, 5]])


def test_faults_in_a_frame_are_named_by_label():
    with pytest.raises(ValueError, match="column 'name' holds"):
        IntervalArray.from_frame(pd.DataFrame({"x": [1], "name": ["oak"]}))
    with pytest.raises(ValueError, match="row 'oak', column 'x'"):
        IntervalArray.from_frame(pd.DataFrame({"x": [inf]}, index=["oak"]))


def test_every_accepted_input_becomes_the_same_matrix():
    for given_as in (X, X.to_numpy(), X.to_numpy().tolist(), X.to_frame()):
        assert_array_equal(as_matrix(given_as), X)
    with pytest.raises(ValueError, match="Reshape"):
        as_matrix([1, 2])
    with pytest.raises(TypeError, match="toarray"):
        as_matrix(eye_array(2))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda A: pickle.loads(pickle.dumps(A))])
def test_copies_keep_cells_and_precision(clone):
    for A in (X, X.astype(np.float32), X[0, 0], X[:0]):
        assert_array_equal(clone(A), A, strict=True)


def test_scikit_learn_splits_rows():
    A = IntervalArray(np.arange(20).reshape(10, 2), np.arange(20).reshape(10, 2) + 1)
    train, _, rows, _ = train_test_split(A, np.arange(10), random_state=0)
    assert isinstance(train, IntervalArray)
    assert_array_equal(train.hi[:, 0], 2 * rows + 1)


def test_it_prints_as_a_table_of_cells():
    assert repr(X) == (
        "IntervalArray([[[1, 1], [2, 3], [-inf, 0]],\n"
        "               [[4, inf], [-inf, inf], [6, 7]]], shape=(2, 3))"
    )
    single = IntervalArray(np.float32(0.1))
    assert repr(single) == "IntervalArray([0.1, 0.1000001], shape=(), dtype=float32)"


@given(st.floats(allow_nan=False, allow_infinity=False), st.integers(1, 20))
def test_what_is_printed_encloses_the_cell_to_the_last_digit(number, digits):
    with np.printoptions(precision=digits):
        lo, hi = map(Fraction, re.search(r"\[(.*), (.*)\]", str(IntervalArray(number))).groups())
    assert lo <= Fraction(number) <= hi
    assert hi - lo <= abs(Fraction(number)) / 10 ** (digits - 1)


def test_equality_goes_cell_by_cell():
    A = IntervalArray([1, 2], [2, 3])
    assert_array_equal(IntervalArray([1, 2], [2, 3]) == A, [True, True])
    assert_array_equal(IntervalArray(1, 2) != A, [False, True])
    assert_array_equal(np.array([1, 6]) == IntervalArray([1, 6], [1, 7]), [True, False])
    assert A != "text"
    with pytest.raises(TypeError):
        assert A < 5


def test_a_number_is_in_some_cell_and_an_array_in_every_one():
    A = IntervalArray([1, 5], [2, 6])
    assert [x in A for x in (1.5, 3, IntervalArray(5, 6), [1, 6], [1, 1])] == [1, 0, 1, 1, 0]


def test_the_hull_spans_and_the_intersection_must_not_be_empty():
    A, B = IntervalArray([0, 5], [2, inf]), IntervalArray([1, 3], [4, 5])
    assert_array_equal(A.hull(B), [[0, 4], [3, inf]])
    assert_array_equal(A.intersect(B), [[1, 2], [5, 5]])
    with pytest.raises(ValueError, match="cell 1 has no number in both"):
        A.intersect(1)
    with pytest.raises(TypeError, match="hull"):
        IntervalArray(A, B)


def test_a_copy_does_not_follow_the_array_that_it_was_made_from():
    lo = np.zeros(2)
    A = IntervalArray(lo, lo + 1).copy()
    lo[0] = 1
    assert_array_equal(A, [[0, 1], [0, 1]])


def test_columns_that_name_two_ends_become_one():
    frame = pd.DataFrame({"a_max": [2, 4], "n": [7, 8], "a_min": pd.array([1, None], "Int64")})
    assert_array_equal(IntervalArray.from_frame(frame), [[[1, 2], [7, 7]], [[-inf, 4], [8, 8]]])
    assert as_matrix(frame).shape == (2, 3)
    with pytest.raises(ValueError, match=r"row 0, columns 'a_min' and 'a_max' .*rename.* above"):
        IntervalArray(frame.assign(a_min=3))


def test_a_large_array_prints_only_its_edges():
    with np.printoptions(edgeitems=1):
        assert repr(IntervalArray(np.arange(2000))) == (
            "IntervalArray([[0, 0], ..., [1999, 1999]], shape=(2000,))"
        )
    enormous = X[0, 0]._map(lambda end: np.broadcast_to(end, (10**7, 10**7)))
    assert repr(enormous).count("[1, 1]") == 36


LOW = pd.DataFrame({"a": [1, 2], "b": [3, 4]})


@pytest.mark.parametrize("build", [IntervalArray, IntervalArray.from_midrad])
def test_frames_are_paired_only_if_their_labels_agree(build):
    assert build(LOW, LOW + 4).contains(LOW).all()
    assert build(LOW["a"], LOW["b"]).contains(LOW["a"]).all()
    with pytest.raises(ValueError, match="'a' and 'b' at position 0"):
        build(LOW, LOW[["b", "a"]] + 4)
    with pytest.raises(ValueError, match="0 and 1 at position 0"):
        build(LOW, LOW.iloc[::-1] + 4)


@pytest.mark.parametrize("floor", [pd.Series({"b": 3, "a": 0}), pd.Series({1: 3, 0: 0}), {"b": 3}])
def test_limits_by_name_are_not_applied_by_position(floor):
    with pytest.raises(ValueError, match="floor has labels"):
        IntervalArray(LOW).censor(floor=floor)


def test_a_frame_of_intervals_converts_and_mixes_into_arithmetic():
    cells = IntervalArray(LOW, LOW + 1)
    assert_array_equal(IntervalArray(cells.to_frame()), cells)
    assert_array_equal(LOW + cells, IntervalArray(2 * LOW, 2 * LOW + 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", [np.s_[:], np.s_[::-1, ::2], np.s_[:, :1], np.s_[:1, :19]])
def test_one_odd_cell_is_found_wherever_it_lies(kernel, dtype, layout):
    lo, hi = (np.ones((3, 2063), dtype)[layout] for _ in range(2))
    odd = {
        (1, 2): (True, True, False, True),
        (-1, -1): (True, True, True, False),
        (1, inf): (True, False, False, True),
        (-inf, 1): (True, False, False, False),
        (2, 1): (False, False, False, True),
        (inf, inf): (False, False, True, True),
        (-inf, -inf): (False, False, True, False),
        (1, nan): (False, False, False, True),
    }
    for at in (0, lo.size // 2, lo.size - 1):
        for (lo.flat[at], hi.flat[at]), expected in odd.items():
            facts = survey(lo, hi)
            assert (facts.valid, facts.finite, facts.point, facts.non_negative) == expected
        lo.flat[at] = hi.flat[at] = 1


def test_contains_is_exact_for_integers_that_no_float_equals():
    cells = IntervalArray(2.0**53, [2.0**53, 2.0**53 + 2])
    assert cells.contains(2**53 + 1).tolist() == [False, True]
    assert cells.contains(2**53).all()

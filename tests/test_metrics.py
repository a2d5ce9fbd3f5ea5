import numpy as np
import pytest
from numpy.testing import assert_allclose

from ivmf import IntervalArray
from ivmf.metrics import h_mean, interval_distances

X = IntervalArray([[3, 4]], [[6, 8]])


@pytest.mark.parametrize("unit", [1, 1e200, 1e-200])
def test_h_mean_is_the_harmonic_mean_of_both_accuracies(unit):
    estimate = IntervalArray([[3, 3]], [[6, 3]])  # accuracies 0.8 and 0.5
    assert h_mean(X * unit, estimate * unit) == pytest.approx(2 / (1 / 0.8 + 1 / 0.5))


def test_an_end_with_an_error_above_its_size_scores_zero():
    assert h_mean(X, IntervalArray([[-9, -9]], X.hi)) == 0


def test_an_all_zero_end_is_measured_against_the_other():
    data, estimate = IntervalArray([[0]], [[4]]), IntervalArray([[2]], [[4]])
    assert h_mean(data, estimate) == pytest.approx(2 / 3)
    assert (h_mean([[0]], [[0]]), h_mean([[0]], [[1]])) == (1, 0)


@pytest.mark.parametrize("unit", [1, 1e200, 1e-200])
def test_distances_count_both_ends(unit):
    others = IntervalArray([[3, 4], [2, 2]], [[6, 8], [8, 12]])
    assert_allclose(interval_distances(X * unit, others * unit) / unit, [[0, 5]], atol=1e-12)


@pytest.mark.parametrize("metric", [h_mean, interval_distances])
def test_other_shapes_and_missing_cells_are_refused(metric):
    with pytest.raises(ValueError, match=r"has .*2.* but .* has .*3"):
        metric(X, [[1, 2, 3]])
    with pytest.raises(ValueError, match="row 0, column 1"):
        metric(X, [[1, np.nan]])


def test_frames_in_another_order_are_refused():
    frame = IntervalArray([[1, 2], [3, 5]]).to_frame(index=["x", "y"], columns=["a", "b"])
    with pytest.raises(ValueError, match="'x' and 'y' at position 0"):
        h_mean(frame, frame.iloc[::-1])
    with pytest.raises(ValueError, match="'a' and 'b' at position 0"):
        interval_distances(frame, frame[["b", "a"]])
    assert_allclose(np.diag(interval_distances(frame, frame.iloc[::-1])), 26**0.5)

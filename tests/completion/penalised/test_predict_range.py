"""Both fitted ends of PMF."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ivmf
from ivmf import PMF, IntervalArray, Observations

random = np.random.default_rng(0)
U = random.uniform(1, 2, (120, 2))
LO = U @ random.uniform(1, 2, (2, 80))
# The width has a level for each column, which only the ends' biases can hold, and a low-rank part.
HI = LO + random.uniform(1, 3, 80) + U @ random.uniform(0, 0.5, (2, 80))
HIDDEN = random.random(LO.shape) < 0.4


@pytest.mark.parametrize("unit", [1, 1e4])
def test_the_hidden_ends_of_a_low_rank_matrix_come_back(unit, tmp_path):
    PMF(2, random_state=0).fit(np.where(HIDDEN, np.nan, IntervalArray(LO, HI) * unit)).save(
        tmp_path / "model.npz"
    )
    model, places = ivmf.load(tmp_path / "model.npz"), np.nonzero(HIDDEN)
    lo, hi = model.predict_range(*places)
    assert np.abs([lo / unit - LO[HIDDEN], hi / unit - HI[HIDDEN]]).mean() < 0.05
    assert_allclose((lo + hi) / 2, model.predict(*places))


def test_labels_broadcast_and_an_unseen_column_gets_the_typical_width():
    rows, cols = np.nonzero(~HIDDEN)
    cells = Observations(rows, [f"c{j}" for j in cols], LO[~HIDDEN], HI[~HIDDEN])
    lo, hi = PMF(2, random_state=0).fit(cells).predict_range([[3], [5]], ["c7", "new"])
    widths = (HI - LO)[[3, 5]]
    assert_allclose(hi - lo, np.column_stack([widths[:, 7], widths.mean(axis=1)]), atol=0.2)


def test_the_ends_never_cross_and_those_of_points_are_the_prediction():
    places = np.indices(LO.shape)
    is_range = random.random(LO.shape) < 0.02
    lo, hi = PMF(2, random_state=0).fit(IntervalArray(LO, LO + is_range)).predict_range(*places)
    assert np.all(lo <= hi)
    model = PMF(2, random_state=0).fit(LO)
    assert_array_equal(model.predict_range(*places), [model.predict(*places)] * 2)


def test_a_model_of_ranges_in_an_earlier_format_asks_to_be_fitted_again():
    model = ivmf.load(Path(__file__).parents[2] / "saved" / "version-2" / "pmf.npz")
    with pytest.raises(ValueError, match="fit it again"):
        model.predict_range("a", "w")

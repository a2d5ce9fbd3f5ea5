"""What a cell says about its value, in both of the samplers' layouts."""

import numpy as np
import pytest
from scipy import stats

from ivmf.completion.data.cells import Cells
from ivmf.completion.data.evidence import CENSORED, EXACT, RANGED, Evidence, Interpretation
from ivmf.completion.mixture_model.imputation import DenseRows

INF = np.inf
CELLS = Cells(
    np.zeros(4, np.int32),
    np.arange(4, dtype=np.int32),
    (1, 5),
    lo=np.array([2, 1, -INF, 4]),
    hi=np.array([2, 3, 1, INF]),
)


def test_a_table_of_cells_holds_the_same_evidence_and_marks_the_rest_missing():
    rows = DenseRows.of(CELLS, np.empty((1, 0)))
    assert rows.known().tolist() == [[True, True, True, True, False]]
    for evidence in (CELLS, rows.select(rows.known())):
        assert evidence.kinds().tolist() == [EXACT, RANGED, CENSORED, CENSORED]
        assert evidence.stand_ins().tolist() == [2, 2, 1, 4]


@pytest.mark.parametrize(
    ("interpretation", "lo", "hi"),
    [
        (Interpretation(), [2, 1, -INF, 4], [2, 3, 1, INF]),
        (Interpretation(resolution=1), [1.5, 0.5, -INF, 3.5], [2.5, 3.5, 1.5, INF]),
        (Interpretation(censored="as_exact"), [2, 1, 1, 4], [2, 3, 1, 4]),
        (Interpretation(censored="ignore"), [2, 1], [2, 3]),
    ],
)
def test_an_interpretation_gives_the_ends(interpretation, lo, hi):
    evidence = interpretation.apply(CELLS)
    assert (evidence.lo.tolist(), evidence.hi.tolist()) == (lo, hi)
    assert evidence.cols.tolist() == list(range(len(lo)))


def test_a_censored_value_is_drawn_from_the_truncated_normal():
    ones = np.ones(4000)
    draws = Evidence(lo=-INF * ones, hi=ones).draw(2 * ones, 3 * ones, np.random.default_rng(0))
    assert stats.kstest(draws, stats.truncnorm(-INF, -1 / 3, 2, 3).cdf).pvalue > 0.01

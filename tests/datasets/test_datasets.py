import numpy as np
import pytest

from benchmarks.realdata import rating_ranges
from ivmf import IntervalArray
from ivmf.datasets import make_anonymized, make_uniform, ranges_by_group
from tests.ends import assert_allclose, assert_array_equal


def test_uniform_matrices_have_the_shares_asked_for():
    X = make_uniform(200, 200, zero_share=0.5, interval_density=0.25, intensity=0.4, random_state=0)
    filled, ranged = X.hi > 0, X.hi > X.lo
    assert (filled.mean(), ranged[filled].mean()) == pytest.approx((0.5, 0.25), abs=0.01)
    growth = X.hi[ranged] / X.lo[ranged] - 1
    assert (growth.mean(), growth.max()) == pytest.approx((0.2, 0.4), abs=0.01)


@pytest.mark.parametrize(
    ("privacy", "shares"),
    [("high", [0.1, 0.2, 0.3, 0.4]), ("medium", [0.25] * 4), ("low", [0.4, 0.3, 0.2, 0.1])],
)
def test_anonymized_cells_are_whole_bins_in_the_stated_shares(privacy, shares):
    X = make_anonymized(200, 200, privacy=privacy, random_state=0)
    assert_allclose(
        [np.isclose(X.width, 1 / n).mean() for n in (100, 50, 20, 5)], shares, atol=0.01
    )
    assert_allclose(X.lo / X.width, np.rint(X.lo / X.width), atol=1e-9)


@pytest.mark.parametrize("make", [make_uniform, make_anonymized])
def test_a_seed_fixes_the_matrix(make):
    assert_array_equal(make(random_state=1), make(random_state=1))
    assert not np.array_equal(make(random_state=1), make(random_state=2))


@pytest.mark.parametrize(("empty", "gap"), [("missing", [-np.inf, np.inf]), ("zero", [0, 0])])
def test_groups_span_their_lowest_and_highest_value(empty, gap):
    table = ranges_by_group(list("baaab"), [7, 7, 7, 9, 9], [1, 5, 2, 3, np.nan], empty=empty)
    assert (list(table.index), list(table.columns)) == (["a", "b"], [7, 9])
    assert_array_equal(IntervalArray.from_frame(table), [[[2, 5], [3, 3]], [[1, 1], gap]])


def test_epinions_has_the_density_and_widths_that_the_paper_reports(data):
    X = rating_ranges(data, "epinions")
    filled, ranged = X.hi > 0, X.hi > X.lo
    figures = (filled.mean(), ranged[filled].mean(), X.width[ranged].mean())
    assert figures == pytest.approx((0.26, 0.49, 2.44), abs=0.005)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: make_uniform(zero_share=50), "zero_share"),
        (lambda: make_uniform(intensity=-1), "intensity"),
        (lambda: make_anonymized(privacy="none"), "privacy"),
        (lambda: ranges_by_group(["a"], ["x"], [1], empty="drop"), "empty"),
        (lambda: ranges_by_group(["a", None], ["x", "x"], [1, 2]), "value 1 has no row"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()

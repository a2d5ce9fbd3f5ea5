"""The paper's pipelines, and what every method promises."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from benchmarks import interval_paper
from benchmarks.realdata import interval_table
from ivmf import IntervalArray, h_mean_by_rank, isvd
from ivmf.datasets import make_uniform
from ivmf.metrics import h_mean
from tests.ends import assert_allclose, assert_array_equal

PUBLISHED = ["isvd0", "isvd1", "isvd2", "isvd3", "isvd4"]
METHODS = ["joint", *PUBLISHED]
VARIANTS = [("joint", "b"), *((method, target) for method in PUBLISHED for target in "abc")]


def ends(factor):
    return IntervalArray(factor).to_numpy()


def matrix(shape, shift=0.0):
    return make_uniform(*shape, random_state=0) + shift


def hull(products):
    return np.min(products, axis=0), np.max(products, axis=0)


def repair(lo, hi):
    return [np.where(lo > hi, (lo + hi) / 2, end) for end in (lo, hi)]


def as_printed(X, rank, method, target):
    """Algorithms 8 to 14 of the paper, line by line on dense matrices: the reconstruction."""
    M = (X.lo, X.hi)
    grams = [m.T @ m for m in M] if method == "isvd1" else hull([a.T @ b for a in M for b in M])
    pairs = [np.linalg.eigh(gram) for gram in grams]
    S = [np.sqrt(values[::-1][:rank]) for values, _ in pairs]
    V = [vectors[:, ::-1][:, :rank] for _, vectors in pairs]
    V[1] = V[1] * np.sign(V[1].sum(axis=0))
    cosines = V[1].T @ V[0]
    upper, order = linear_sum_assignment(np.abs(cosines), maximize=True)
    S[0], V[0] = S[0][order], V[0][:, order] * np.sign(cosines[upper, order])

    def solve(sides, F):
        F = (F[0] + F[1]) / 2
        inverse = np.linalg.pinv(F, rcond=0.1 / np.linalg.norm(F, 2))
        return hull([side @ inverse.T * 2 / (S[0] + S[1]) for side in sides])

    if method in ("isvd1", "isvd2"):
        U = [m @ v / s for m, v, s in zip(M, V, S, strict=True)]
    else:
        U = solve(M, V)
    if method == "isvd4":
        V = solve([m.T for m in M], U)
    U, S, V = repair(*U), repair(*S), repair(*V)
    if target == "a":
        return hull([t @ v.T for t in hull([u * s for u in U for s in S]) for v in V])
    S = S if target == "b" else [(S[0] + S[1]) / 2] * 2
    return repair(*((U[0] + U[1]) / 2 * s @ (V[0] + V[1]).T / 2 for s in S))


@pytest.mark.parametrize("shift", [0.0, -0.3], ids=["non-negative", "signed"])
@pytest.mark.parametrize("shape", [(30, 9), (9, 30)])
@pytest.mark.parametrize(("method", "target"), VARIANTS[4:])
def test_pipelines_equal_the_printed_algorithms(method, target, shape, shift):
    X = matrix(shape, shift)
    ours = isvd(X, 4, method=method, target=target).reconstruct()
    assert_allclose([ours.lo, ours.hi], as_printed(X, 4, method, target), atol=1e-9)


@given(
    st.sampled_from([*VARIANTS, ("lp", "b")]),
    st.tuples(st.integers(1, 12), st.integers(1, 12)),
    st.data(),
)
def test_points_give_the_truncated_svd(variant, shape, data):
    rank = data.draw(st.integers(1, min(shape)))
    X = np.random.default_rng(data.draw(st.integers(0, 99))).standard_normal(shape)
    factors = isvd(X, rank, method=variant[0], target=variant[1])
    U, s, Vt = np.linalg.svd(X)
    assert_allclose(ends(factors.S), ends(s[:rank]), rtol=1e-9)
    expected = U[:, :rank] * s[:rank] @ Vt[:rank]
    assert_allclose(ends(factors.reconstruct()), ends(expected), atol=1e-9)


@pytest.mark.parametrize(("method", "target"), VARIANTS)
def test_the_target_says_which_factors_are_intervals(method, target):
    X = matrix((8, 5))
    factors = isvd(X, 3, method=method, target=target)
    triple = (factors.U, factors.S, factors.V)
    assert [f.shape for f in triple] == [(8, 3), (3,), (5, 3)]
    assert [isinstance(f, IntervalArray) for f in triple] == [
        target == "a",
        target != "c",
        target == "a",
    ]
    assert factors.h_mean(X) == pytest.approx(h_mean(X, factors.reconstruct()))
    if target != "a":
        assert_allclose([np.linalg.norm(f, axis=0) for f in (factors.U, factors.V)], 1)


@pytest.mark.parametrize("unit", [1e3, 1e-6, 1e150, 1e-170])
@pytest.mark.parametrize("shift", [0.0, -0.5])
@pytest.mark.parametrize("method", METHODS)
def test_only_the_core_changes_with_the_units(method, shift, unit):
    X = matrix((12, 6), shift)
    plain, scaled = isvd(X, 3, method=method), isvd(X * unit, 3, method=method)
    assert_allclose(ends(scaled.S) / unit, ends(plain.S), rtol=1e-7)
    assert_allclose(scaled.U, plain.U, atol=1e-7)
    assert_allclose(scaled.V, plain.V, atol=1e-7)
    assert scaled.h_mean(X * unit) == pytest.approx(plain.h_mean(X))


@pytest.mark.parametrize("method", METHODS)
def test_signs_do_not_depend_on_the_order_of_rows_or_columns(method):
    X = matrix((12, 6), -0.4)
    flipped = isvd(X[::-1, ::-1], 3, method=method)
    assert_allclose(flipped.V[::-1], isvd(X, 3, method=method).V, atol=1e-7)


@pytest.mark.parametrize("shape", [(7, 5), (5, 7)])
@pytest.mark.parametrize(("method", "target"), VARIANTS)
def test_components_beyond_the_true_rank_are_zero(method, target, shape):
    lo = np.outer(np.arange(1, shape[0] + 1), np.arange(1, shape[1] + 1)) / 7
    for X, true_rank in [(IntervalArray(lo, 3 * lo), 1), (np.zeros(shape), 0)]:
        factors = isvd(X, 4, method=method, target=target)
        assert np.isfinite(ends(factors.U)).all() and np.isfinite(ends(factors.V)).all()
        assert_array_equal(ends(factors.S).any(axis=1), np.arange(4) < true_rank)


@pytest.mark.parametrize("method", ["joint", *PUBLISHED[1:]])
def test_ranges_that_all_start_at_zero_keep_their_upper_end(method):
    X = IntervalArray(np.zeros((9, 4)), matrix((9, 4)).hi)
    assert isvd(X, 4, method=method).h_mean(X) == pytest.approx(1)


@pytest.mark.parametrize(("offset", "dtype"), [(1013, np.float32), (1e8, np.float64)])
@pytest.mark.parametrize("shape", [(200, 6), (6, 200)])
@pytest.mark.parametrize("method", METHODS)
def test_small_singular_values_survive_a_large_offset(method, shape, offset, dtype):
    X = (offset + matrix(shape).lo).astype(dtype)
    exact = np.linalg.svd(X.astype(float), compute_uv=False)
    assert_allclose(isvd(X, 6, method=method).S.hi, exact, rtol=1e-6)


@pytest.mark.parametrize("method", ["joint", "isvd4"])
@pytest.mark.parametrize("form", ["float32", "fortran", "strided", "map", "int", "pairs", "frame"])
def test_every_form_of_input_gives_the_same_factors_and_is_left_unchanged(form, method, tmp_path):
    pairs = np.sort(np.random.default_rng(0).integers(0, 50, (20, 6, 2)), axis=-1)
    lo, hi = pairs[..., 0].astype(float), pairs[..., 1].astype(float)
    np.save(tmp_path / "X.npy", [lo, hi])
    X = {
        "float32": IntervalArray(lo.astype("f"), hi.astype("f")),
        "fortran": IntervalArray(np.asfortranarray(lo), np.asfortranarray(hi)),
        "strided": IntervalArray(lo.repeat(3, axis=1), hi.repeat(3, axis=1))[:, ::3],
        "map": IntervalArray(*np.load(tmp_path / "X.npy", mmap_mode="r")),
        "int": pairs.copy(),
        "pairs": pairs.astype(float),
        "frame": IntervalArray(lo, hi).to_frame(),
    }[form]
    expected = isvd(IntervalArray(lo, hi), 3, method=method).reconstruct()
    assert_allclose(ends(isvd(X, 3, method=method).reconstruct()), ends(expected), atol=1e-7)
    assert_array_equal(IntervalArray.from_frame(X) if form == "frame" else X, pairs)


@pytest.mark.parametrize("method", METHODS)
def test_h_mean_by_rank_equals_separate_fits(method):
    X = matrix((15, 6), -0.2)
    expected = {rank: h_mean(X, isvd(X, rank, method=method).reconstruct()) for rank in range(1, 7)}
    assert h_mean_by_rank(X, method=method) == pytest.approx(expected)


@pytest.mark.parametrize("unit", [1, 1e-20, 1e150])
def test_the_lp_method_reconstructs_narrow_ranges(unit):
    X = make_uniform(8, 4, intensity=1e-4, random_state=0) * unit
    assert isvd(X, 4, method="lp").h_mean(X) > 0.99


def test_wide_non_negative_input_never_needs_the_larger_gram_matrix():
    X = make_uniform(2, 400_000, random_state=0)
    assert isvd(X, 2, method="isvd4").h_mean(X) > 0.8
    with pytest.raises(MemoryError, match=r"400000 x 400000 Gram matrix.*method joint"):
        isvd(-X, 2, method="isvd4")
    assert isvd(-X, 2).h_mean(-X) > 0.8


@pytest.mark.parametrize(
    ("X", "rank", "options", "message"),
    [
        (IntervalArray([[1], [np.nan]], [[2], [4]]), 1, {}, r"row 1, column 0.*ivmf\.CMC"),
        (
            IntervalArray([[1]], np.inf).to_frame(index=["y"], columns=["a"]),
            1,
            {},
            "row 'y', column 'a'",
        ),
        (IntervalArray([[1, 5]], [[2, np.inf]]), 1, {}, r"column 1: \[5, inf\]"),
        (np.ones((0, 3)), 1, {}, "0 sample"),
        (np.ones((4, 3)), 4, {}, "rank must be an integer from 1 to 3"),
        (np.ones((4, 3)), 1.5, {}, "rank must be an integer"),
        (np.ones((4, 3)), 1, {"method": "isvd5"}, "method must be one of"),
        (np.ones((4, 3)), 1, {"alignment": "best"}, "alignment must be one of"),
        (np.ones((4, 3)), 1, {"target": "a"}, "only target 'b'"),
        (np.ones((4, 3)), 1, {"max_iter": 0}, "max_iter"),
        (np.ones((4, 3)), 1, {"tol": np.nan}, "tol"),
    ],
)
def test_bad_input_is_refused_with_its_cause(X, rank, options, message):
    with pytest.raises(ValueError, match=message):
        isvd(X, rank, **options)


def test_isvd_loads_neither_scikit_learn_nor_pandas():
    script = "import sys, ivmf; ivmf.isvd([[[1, 2], [3, 5]]], 1); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"sklearn", "pandas", "matplotlib"} & set(loaded)


def test_table_2_is_reproduced():
    table = interval_paper.table_2(repeats=3, parts="ce")
    assert_allclose(table["ours"], table["paper"], atol=0.015)


def test_figure_9_is_reproduced_for_targets_b_and_c(data):
    table = interval_paper.figure_9(data, ["movielens-100k", "ciao"]).query("target != 'a'")
    assert_allclose(table["ours"], table["paper"], atol=0.003)


def test_isvd4_loses_width_on_signed_temperatures(data):
    scores = h_mean_by_rank(interval_table(data, "china-temp"), [2, 3, 4], method="isvd4")
    assert scores == pytest.approx({2: 0.625, 3: 0.619, 4: 0.399}, abs=5e-4)

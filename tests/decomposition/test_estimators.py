"""ISVD and IntervalPCA as scikit-learn transformers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

from ivmf import ISVD, IntervalArray, IntervalNMF, IntervalPCA, isvd, read_table
from ivmf._runtime.threads import thread_count
from ivmf.datasets import make_uniform
from ivmf.metrics import interval_distances
from tests.ends import assert_allclose

X = make_uniform(20, 4, random_state=0) - 0.3
FRAME = X.to_frame(index=list("abcdefghijklmnopqrst"), columns=list("wxyz"))
each_model = pytest.mark.parametrize("model", [ISVD, IntervalPCA])


@parametrize_with_checks([ISVD(), IntervalPCA()])
def test_scikit_learn_conventions_hold(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (ISVD, ["isvd0_lo", "isvd1_lo", "isvd0_hi", "isvd1_hi"]),
        (IntervalPCA, ["intervalpca0", "intervalpca1"]),
    ],
)
@pytest.mark.parametrize("table", [FRAME, X], ids=["frame", "intervals"])
def test_pandas_output_has_named_columns_and_the_same_numbers(model, names, table):
    fitted = model().set_output(transform="pandas").fit(table)
    scores = fitted.transform(table)
    assert list(scores.columns) == names
    assert list(scores.index) == list(getattr(table, "index", range(20)))
    assert_allclose(scores, model().fit_transform(X))
    assert fitted.score(table) == pytest.approx(model().fit(X).score(X))


@each_model
def test_columns_in_another_order_are_refused(model):
    with pytest.raises(ValueError, match="same order"):
        model().fit(FRAME).transform_interval(FRAME[list("zyxw")])


@each_model
def test_an_open_ended_cell_in_new_rows_is_named(model):
    gappy = FRAME.copy()
    gappy.loc["c", "y"] = pd.Interval(0, np.inf, "both")
    with pytest.raises(ValueError, match=r"row 'c', column 'y'.*completion"):
        model().fit(FRAME).transform(gappy)


@each_model
@pytest.mark.parametrize("verb", ["transform_interval", "inverse_transform", "score"])
def test_nothing_is_answered_before_a_fit(model, verb):
    with pytest.raises(NotFittedError):
        getattr(model(), verb)(X)


@each_model
def test_scores_of_the_wrong_width_are_refused(model):
    with pytest.raises(ValueError, match="as transform returns them"):
        model().fit(X).inverse_transform(np.ones((2, 3)))


@pytest.mark.parametrize(("method", "target"), [("joint", "b"), ("isvd4", "a"), ("isvd0", "c")])
def test_at_full_rank_isvd_keeps_interval_distances_and_inverts(method, target):
    model = ISVD(4, method=method, target=target)
    scores = model.fit_transform(X)
    assert_allclose(cdist(scores, scores), interval_distances(X), atol=1e-12)
    assert_allclose(model.inverse_transform(scores), X, atol=1e-12)


def test_isvd_encloses_the_projection_of_every_point_of_a_box():
    model = ISVD(3).fit(X)
    boxes = model.transform_interval(X)
    for share in np.random.default_rng(0).random((20, *X.shape)):
        assert boxes.contains((X.lo + share * (X.hi - X.lo)) @ model.components_.T).all()


def test_isvd_repairs_ends_that_cross():
    model = ISVD(1).fit([[1.0], [2.0]])
    assert_allclose(model.inverse_transform([[3, 1]]), IntervalArray([[2.0]]))


def test_n_jobs_limits_the_threads_of_a_fit_and_the_seed_changes_nothing():
    seen = []

    class Watched:
        def __array__(self, dtype=None, copy=None):
            numpys = (pool for pool in threadpool_info() if "numpy" in pool["filepath"])
            seen.extend([thread_count(), *(pool["num_threads"] for pool in numpys)])
            return X.to_numpy()

    model = ISVD(n_jobs=1, random_state=1).fit(Watched())
    assert set(seen) == {1}
    assert_allclose(model.components_, ISVD(random_state=2).fit(X).components_)


@pytest.mark.parametrize("method", ["fit", "fit_transform"])
@pytest.mark.parametrize("model", [ISVD, IntervalNMF])
def test_a_warning_points_at_the_line_that_asked_for_the_fit(model, method):
    with pytest.warns(Warning, match="still improving") as caught:
        getattr(model(max_iter=1, random_state=0), method)(X + 1)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("model", [ISVD, IntervalPCA, IntervalNMF])
def test_integer_labels_in_another_order_are_refused(model):
    frame = abs(X).to_frame()
    with pytest.raises(ValueError, match="labelled differently, with 0 and 3"):
        model().fit(frame).transform(frame.iloc[:, ::-1])


@each_model
def test_the_two_ends_of_a_frames_columns_are_paired(model):
    samples = pd.DataFrame(np.random.default_rng(0).random((40, 3)), columns=list("abc"))
    grouped = samples.groupby(np.arange(40) // 5)
    ranges, both = IntervalArray(grouped.min(), grouped.max()), grouped.agg(["min", "max"])
    expected = model().fit_transform(ranges)
    for frame in (both, both.set_axis(map("_".join, both.columns), axis="columns")):
        fitted = model().fit(frame)
        assert fitted.feature_names_in_.tolist() == ["a", "b", "c"]
        assert_allclose(fitted.transform(frame), expected)
        assert isvd(frame, 2).h_mean(frame) == pytest.approx(isvd(ranges, 2).h_mean(ranges))


@each_model
def test_columns_that_a_frame_declares_to_be_no_measurements_are_left_out(model):
    frame = FRAME.assign(year=2000, site="a")
    frame.attrs["roles"] = {"year": "covariate", "site": "ignored"}
    assert_allclose(model().fit(frame).transform(frame), model().fit_transform(FRAME))


@each_model
def test_score_intervals_keep_the_labels(model):
    frame = FRAME.set_axis([f"row {i}" for i in range(len(FRAME))])
    fitted, names = model().fit(frame), [f"{model.__name__.lower()}{k}" for k in range(2)]
    boxes = pickle.loads(pickle.dumps(fitted.transform_interval(frame)))
    table = fitted.set_output(transform="pandas").transform_interval(frame)
    assert (table.index.tolist(), table.columns.tolist()) == (frame.index.tolist(), names)
    assert boxes.to_frame().equals(table)
    assert (IntervalArray(table) == boxes[:]).all()


def test_a_standardized_svd_is_that_of_the_standard_scores():
    moved = X * [1, 1e6, 1e-6, 1] + [0, 0, 0, 100]
    standard = (X - X.mid.mean(axis=0)) / X.mid.std(axis=0)
    model, plain = ISVD(3, standardize=True).fit(moved), ISVD(3).fit(standard)
    assert_allclose(model.transform(moved), plain.transform(standard), atol=1e-7)
    assert_allclose(model.transform_interval(moved), plain.transform_interval(standard), atol=1e-7)
    full = ISVD(4, standardize=True).fit(moved)
    assert_allclose(full.inverse_transform(full.transform(moved)), moved, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("share", [0.01, 0.5, 0.8, 0.999])
def test_a_share_of_variance_keeps_as_many_axes_as_in_scikit_learn(share):
    ours, theirs = IntervalPCA(share).fit(X), PCA(share).fit(X.mid)
    assert ours.n_components_ == theirs.n_components_
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)
    assert IntervalPCA(share, method="vertices").fit(X[:2]).explained_variance_ratio_.sum() > share


def test_the_ends_of_groups_from_a_file_are_paired(tmp_path):
    (file := tmp_path / "t.csv").write_text(
        "lake,year,zn\na,2001,1\na,2002,3\nb,2001,2\nb,2002,7\n"
    )
    table = read_table(file)
    for frame in (
        table.groupby("lake")[["zn"]].agg(["min", "max"]),
        table.groupby("lake").agg(zn_min=("zn", "min"), zn_max=("zn", "max")),
        table.pivot_table(index="lake", aggfunc=["min", "max"]),
    ):
        assert_allclose(IntervalArray(frame), [[[1, 3]], [[2, 7]]])


def test_columns_of_ranges_are_not_the_ends_of_another():
    assert IntervalArray(X[:, :2].to_frame(columns=["t_min", "t_max"])).shape == (20, 2)


ENDS = pd.DataFrame(
    X.to_numpy().reshape(20, 8), columns=[f"{c}_{end}" for c in "wxyz" for end in ("min", "max")]
)


@each_model
def test_ends_kept_as_objects_are_paired_and_none_is_missing(model):
    fitted = model().fit(ENDS.astype(object))
    assert_allclose(fitted.transform(ENDS), model().fit_transform(X))
    nones, nans = (ENDS.assign(w_min=gap, w_max=gap) for gap in (None, np.nan))
    assert_allclose(fitted.transform(nones), fitted.transform(nans))


@each_model
def test_a_column_transformer_names_the_scores_of_paired_columns(model):
    both = make_column_transformer((model(), list(ENDS))).set_output(transform="pandas")
    names = [name.partition("__")[2] for name in both.fit_transform(ENDS)]
    assert names == model().fit(X).get_feature_names_out().tolist()
    with pytest.raises(ValueError, match="input_features"):
        model().fit(ENDS).get_feature_names_out(ENDS.columns[::-1])


@each_model
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_standardizing_does_not_blow_up_the_rounding_of_a_constant_midpoint(model, dtype):
    tolerance = np.arange(1, 21)[:, None] * 0.7
    lo, hi = (np.round(0.3 + sign * tolerance, 1) for sign in (-1, 1))
    table = IntervalArray(*(np.hstack(ends).astype(dtype) for ends in ([lo, X.lo], [hi, X.hi])))
    assert_allclose(model(standardize=True).fit(table).scale_, [1, *X.mid.std(axis=0)], rtol=1e-5)


def test_a_share_of_one_is_told_what_a_share_is():
    with pytest.raises(ValueError, match="share of the variance above 0 and below 1"):
        IntervalPCA(1.0).fit(X)

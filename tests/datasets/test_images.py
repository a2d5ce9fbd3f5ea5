import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import root_mean_squared_error

from benchmarks.interval_figures import each_ends_U, faces, nmi
from ivmf import ISVD, isvd
from ivmf.datasets import ranges_from_images


@given(st.integers(1, 6), st.integers(1, 6), st.integers(0, 8), st.sampled_from([1, 1e-200, 1e200]))
def test_a_range_is_the_pixel_plus_or_minus_its_neighbours_deviation(height, width, radius, unit):
    images = 1e6 + np.random.default_rng(0).random((2, height, width))
    deviation = np.empty_like(images)
    for k, i, j in np.ndindex(images.shape):
        rows, cols = (slice(max(0, c - radius), c + radius + 1) for c in (i, j))
        deviation[k, i, j] = images[k, rows, cols].std()
    X = ranges_from_images(images * unit, radius=radius, alpha=2)
    assert_allclose(X.mid / unit, images.reshape(2, -1), rtol=1e-15)
    assert_allclose(X.rad / unit, 2 * deviation.reshape(2, -1), atol=1e-7)


def test_bytes_do_not_wrap_around():
    X = ranges_from_images(np.array([[[0, 255]]], dtype=np.uint8), alpha=1)
    assert_allclose([X.lo, X.hi], [[[-127.5, 127.5]], [[127.5, 382.5]]])


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        (np.ones((4, 9)), {}, "reshape rows"),
        ([[[1, np.nan]]], {}, "image 0, row 0, column 1"),
        ([[[1]]], {"radius": 1.5}, "radius must"),
        ([[[1]]], {"alpha": -1}, "alpha must"),
    ],
)
def test_bad_input_is_named(images, options, message):
    with pytest.raises(ValueError, match=message):
        ranges_from_images(images, **options)


@pytest.mark.parametrize(
    ("method", "target", "published"),
    [("isvd0", "c", [21.2, 8.7, 4.5]), ("isvd4", "b", [21.6, 9.2, 5.0])],
)
def test_faces_are_reconstructed_as_in_figure_8a(data, method, target, published):
    pixels, X, _ = faces(data)
    estimates = [isvd(X, r, method=method, target=target).reconstruct() for r in (10, 100, 200)]
    errors = [root_mean_squared_error(pixels.ravel(), e.mid.ravel()) for e in estimates]
    assert_allclose(errors, published, rtol=0.1)


def test_rank_20_clusters_faces_as_well_as_the_whole_interval_vectors(data):
    _, X, people = faces(data)
    whole = nmi("passthrough", np.hstack([X.lo, X.hi]), people)
    assert nmi("passthrough", each_ends_U(X), people) == pytest.approx(whole, abs=0.02)
    assert nmi(ISVD(20, method="isvd2"), X, people) == pytest.approx(whole, abs=0.02)

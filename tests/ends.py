"""NumPy's assertions, which here compare an IntervalArray by its ends."""

import numpy as np

from ivmf import IntervalArray


def ends(value):
    return value.to_numpy() if isinstance(value, IntervalArray) else value


def assert_allclose(actual, desired, **options):
    np.testing.assert_allclose(ends(actual), ends(desired), **options)


def assert_array_equal(actual, desired, **options):
    np.testing.assert_array_equal(ends(actual), ends(desired), **options)

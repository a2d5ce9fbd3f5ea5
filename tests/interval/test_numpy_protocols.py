"""NumPy and SciPy give the interval result or raise TypeError, and never a wrong number."""

import io
import itertools
import operator
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.special
import scipy.stats
from numpy.testing import overrides
from scipy import sparse
from sklearn.decomposition import PCA

from ivmf import IntervalArray
from tests.ends import assert_array_equal

for module in ("fft", "linalg", "polynomial", "strings", "lib.recfunctions", "lib.scimath"):
    import_module(f"numpy.{module}")  # NumPy lists only what has been imported.

# Sides of 2 let a function that takes the ends for an axis succeed.
A = IntervalArray([[1, -2], [3, 5]], [[2, 4], [3, 9]])
B = IntervalArray(np.asfortranarray([[4.0, 1], [-6, 2]]), [[8, 1], [-4, 4]])
v = IntervalArray([1, 2], [2, 4])
POINTS, INDEX = np.array([[1.0, -1], [2, 4]]), np.array([[1, 0], [0, 0]])
CALLS = [
    (A,), (v,), (A[None],), (A, B), (A, v), (POINTS, A), (A, POINTS), ([1, -1], v), ([A, B],),
    ([POINTS, A], 1), (A, 0), (A, 1), (A, 2), (A, -1), (A, (2, 2)), (A, 0, 1), (A, INDEX, 1),
    (POINTS > 0, A, B), (POINTS > 0, 7, v), (A, v, 4),
]  # fmt: skip
# What these say is not about the numbers inside the cells. They have tests of their own.
ABOUT_THE_ARRAY = {
    np.equal, np.not_equal, np.array_equal, np.may_share_memory, np.shares_memory, np.save,
    np.savez, np.savez_compressed,
}  # fmt: skip


def inside(value, random):
    """Puts a random corner in the place of each IntervalArray."""
    if isinstance(value, IntervalArray):
        return np.where(random.random(value.shape) < 0.5, value.lo, value.hi)
    if isinstance(value, list | tuple):
        return type(value)(inside(each, random) for each in value)
    return value


def assert_holds_for_points_inside(function, arguments, result):
    random = np.random.default_rng(0)
    for _ in range(20):
        with np.errstate(all="ignore"):
            expected = function(*inside(arguments, random))
        many = isinstance(result, list)
        for ours, theirs in zip(*(x if many else [x] for x in (result, expected)), strict=True):
            if isinstance(ours, IntervalArray):
                assert ours.shape == np.shape(theirs), (function, arguments)
                assert np.all(ours.contains(theirs) | np.isnan(theirs)), (function, arguments)
            else:
                assert_array_equal(ours, theirs, err_msg=f"{function} of {arguments}")


def outcomes(function, calls):
    """Checks every call that answers, and counts them."""
    answered = 0
    for arguments in calls:
        try:
            result = function(*arguments)
        except TypeError:
            continue
        except Exception as error:
            with pytest.raises((type(error), TypeError)):  # Points fail too.
                function(*inside(arguments, np.random.default_rng(0)))
            continue
        assert_holds_for_points_inside(function, arguments, result)
        answered += 1
    return answered


class Spy:
    """Stands where an IntervalArray would, to learn whether NumPy asks it."""

    def __array_function__(self, *_):
        raise LookupError


def is_asked(function, arguments):
    def spied(value):
        if isinstance(value, list | tuple):
            return type(value)(map(spied, value))
        return Spy() if isinstance(value, IntervalArray) else value

    try:
        function(*spied(arguments))
    except Exception as error:
        return type(error) is LookupError
    return False


@pytest.mark.filterwarnings("ignore")
def test_every_overridable_function_is_right_or_refused():
    # Those that only dispatch on like= make arrays, as numpy.asarray does.
    functions = [
        function
        for function in overrides.get_overridable_numpy_array_functions() - ABOUT_THE_ARRAY
        if getattr(np, function.__name__, function) is function or function.__module__ != "numpy"
    ]
    working = {
        function.__name__
        for function in functions
        if outcomes(function, [call for call in CALLS if is_asked(function, call)])
    }
    assert len(functions) > 250
    assert working >= {"dot", "transpose", "cumsum", "roll", "where", "stack", "mean", "reshape"}
    assert not working & {"det", "solve", "median", "isclose"}


def test_every_ufunc_and_each_of_its_methods_is_right_or_refused():
    working = set()
    for ufunc in overrides.get_overridable_numpy_ufuncs() - ABOUT_THE_ARRAY:
        operands = itertools.product([abs(A), B, POINTS, 2], repeat=ufunc.nin)
        calls = [x for x in operands if any(isinstance(each, IntervalArray) for each in x)]
        if ufunc in (np.sqrt, np.log):
            calls = [(A,)]
        if outcomes(ufunc, calls):
            working.add(ufunc.__name__)
        for method, arguments in (("reduce", (A,)), ("accumulate", (A,)), ("outer", (v, v))):
            with pytest.raises((TypeError, ValueError, RuntimeError)):
                getattr(ufunc, method)(*arguments)
    assert working >= {"add", "divide", "matmul", "power", "sqrt", "exp", "log", "absolute"}


def test_the_results_are_the_hull_and_no_wider():
    assert_array_equal(np.dot([1, -1], v), [-3, 0])
    assert_array_equal(np.cumsum(v), [[1, 2], [3, 6]])
    assert_array_equal(np.transpose(A[:1]), [[[1, 2]], [[-2, 4]]])
    assert_array_equal(np.where([True, False], v, 0), [[1, 2], [0, 0]])
    assert_array_equal(np.concatenate([v, [7]], axis=0), [[1, 2], [2, 4], [7, 7]])
    assert_array_equal(np.max(A, axis=1, keepdims=True), [[[1, 4]], [[5, 9]]])
    assert_array_equal(np.ravel(B, order="F")[1], [-6, -4])


def test_questions_about_the_array_are_answered():
    assert np.array_equal(A, A.copy())
    assert not np.array_equal(v, v.to_numpy())
    assert np.shares_memory(A.T, A.hi)
    assert not np.may_share_memory(A, A.copy())
    np.save(file := io.BytesIO(), A)
    assert_array_equal(np.load(io.BytesIO(file.getvalue())), [[[1, 2], [-2, 4]], [[3, 3], [5, 9]]])


@pytest.mark.parametrize(
    "call",
    [
        lambda: np.asarray(A),
        lambda: np.ones(2).dot(A),
        lambda: np.exp([v, v]),
        lambda: operator.setitem(np.empty((2, 2)), slice(None), v),
        lambda: PCA().fit(A[:, 0]),
        lambda: pd.DataFrame(v),
        lambda: np.add(A, A, out=np.empty((2, 2))),
        lambda: operator.iadd(POINTS.copy(), A),
        lambda: np.sum(A, dtype=np.float32),
        lambda: np.max(A, 0, np.empty(2)),
        lambda: np.max(A, initial=0),
        lambda: np.concatenate([v, v], 0, np.empty(4)),
        lambda: np.stack([v, v], dtype=int),
        lambda: np.take(POINTS, v),
        lambda: np.roll(A, shift=v),
        lambda: np.where(A, 1, 0),
        lambda: POINTS[None].sum(where=A),
        lambda: np.sum([v, v]),
        lambda: np.linalg.det([v, v]),
        lambda: np.full(2, v[0]),
        lambda: IntervalArray([v[0], v[1]]),
        lambda: v + [v[0], v[1]],  # noqa: RUF005
        lambda: np.ma.mean(A),
        lambda: np.matrix(v),
        lambda: np.matrix(POINTS) * A,
        lambda: A * np.matrix(POINTS),
        lambda: v.contains([v[0], v[1]]),
        lambda: np.polynomial.Polynomial(v),
        lambda: pd.DataFrame(POINTS) @ v,
        lambda: scipy.linalg.det(v),
        lambda: scipy.linalg.norm(A),
        lambda: scipy.linalg.solve(POINTS, v),
        lambda: scipy.special.erf(A),
        lambda: scipy.stats.zscore(A),
        lambda: np.ma.array(POINTS) + v,
        lambda: sparse.csr_array(POINTS) + v,
        lambda: sparse.csr_matrix(POINTS) * v,
        lambda: sparse.csr_array(POINTS) / v,
        lambda: v * sparse.csr_array(POINTS),
        lambda: sparse.linalg.aslinearoperator(POINTS) @ v,
    ],
)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_other_ways_to_a_wrong_answer_are_refused(call):
    with pytest.raises(TypeError):
        call()


def test_the_star_of_a_sparse_array_is_refused():
    with pytest.raises((TypeError, AttributeError)):  # SciPy 1.13 fails before it asks us.
        sparse.csr_array(POINTS) * v


def test_a_refusal_names_the_function_and_what_to_use():
    with pytest.raises(TypeError, match=r"numpy.linalg.solve has no .* use ivmf.linalg.solve"):
        np.linalg.solve(A, v)

"""Lists of cells, as scikit-learn's tools and hurried users pass them."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

from ivmf import CMC, IntervalArray, Observations

PAIRS = np.array(list(itertools.product(range(6), range(5))))
VALUES = np.random.default_rng(0).normal(7, 1, len(PAIRS))


def long_frame(name):
    return pd.DataFrame(
        {"drug": map(name, PAIRS[:, 0]), "kinase": map(name, PAIRS[:, 1]), "pKd": VALUES}
    )


@pytest.mark.parametrize(
    "arguments",
    [
        (long_frame("id{}".format),),
        (long_frame(int),),
        (np.column_stack([PAIRS, VALUES]),),
        (PAIRS, VALUES),
        (long_frame("id{}".format).iloc[:, :2], VALUES),
    ],
)
def test_a_list_of_cells_is_not_taken_for_a_matrix(arguments):
    with pytest.raises(ValueError, match="Observations"):
        CMC(1).fit(*arguments)


def test_a_table_of_small_whole_numbers_is_still_a_table():
    answers = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (40, 3)), columns=list("abc"))
    assert CMC(1).fit(answers).complete().shape == (40, 3)
    assert CMC(1).fit(IntervalArray(np.column_stack([PAIRS, VALUES]))).complete().shape == (30, 3)


def sorted_cells(transposed=False):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3)) @ rng.normal(size=(3, 30)) + rng.normal(0, 0.1, (60, 30))
    rows, cols = np.indices(X.shape).reshape(2, -1)
    return Observations(*((cols, rows) if transposed else (rows, cols)), X.ravel())


def test_folds_of_cells_sorted_by_row_score_like_shuffled_ones():
    plain, shuffled = (
        GridSearchCV(CMC(random_state=0), {"n_components": [1, 3]}, cv=folds, refit=False)
        .fit(sorted_cells())
        .cv_results_["mean_test_score"]
        for folds in (3, KFold(3, shuffle=True, random_state=0))
    )
    np.testing.assert_allclose(plain, shuffled, rtol=0.2)


def test_folds_of_cells_sorted_by_column_are_refused():
    search = GridSearchCV(CMC(random_state=0), {"n_components": [1]}, cv=3, error_score="raise")
    with pytest.raises(ValueError, match="shuffle"):
        search.fit(sorted_cells(transposed=True))


def test_a_pipeline_predicts_every_cell_of_a_matrix_and_the_listed_cells_of_observations():
    truth = np.outer(np.arange(1.0, 9), [1, 2, 4])
    pipeline = make_pipeline(CMC(1, random_state=0)).fit(truth)
    np.testing.assert_allclose(pipeline.predict([[3, np.nan, 12]]), [[3, 6, 12]], rtol=1e-3)
    np.testing.assert_allclose(pipeline.predict(Observations([1, 4], [2, 0], [0, 0])), [8, 5], 1e-3)

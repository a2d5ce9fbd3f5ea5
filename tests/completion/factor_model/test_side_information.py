"""Priors from the pattern of the cells and from features, against made-up truths."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import expit

import ivmf
from ivmf import BayesianMF, Observations
from ivmf.completion import subspace
from ivmf.completion.factor_model import side_information
from tests.convergence import cut_short

pytestmark = cut_short

N, M, NOISE = 300, 120, 0.5
_random = np.random.default_rng(0)
P, Q = _random.normal(size=(N, 2)), _random.normal(size=(M, 2))
VALUES = P @ Q.T + _random.normal(0, NOISE, (N, M))
NAMES = np.array([f"c{k}" for k in range(N)], object)
TRAITS = pd.DataFrame(P @ [[3, 1], [-1, 2]] + _random.normal(0, 0.3, (N, 2)) + 50, NAMES)
COLD = np.arange(N) % 5 == 4


def fit(X, rank=2, pattern="auto", **features):
    return BayesianMF(rank, pattern=pattern, max_iter=120, random_state=0).fit(X, **features)


def rmse(estimates, truth):
    return np.sqrt(np.mean((estimates - truth) ** 2))


def cells(known, values=VALUES):
    rows, cols = np.nonzero(known)
    return Observations(NAMES[rows], cols, values[rows, cols])


def at_random(share, seed=1):
    return np.random.default_rng(seed).random((N, M)) < share


def by_taste():
    """Rows take the columns that they like, and their values are too noisy to say much."""
    random = np.random.default_rng(2)
    values = P @ Q.T + random.normal(0, 2, (N, M))
    taken = random.random((N, M)) < expit(2 * P @ Q.T - 3)
    held = random.random((N, M)) < 0.3
    return values, taken & ~held, taken & held


def cold_error(model):
    return rmse(model.predict(NAMES[COLD, None], np.arange(M)), VALUES[COLD])


@pytest.mark.parametrize("n_blocks", [1, 2])
def test_the_regression_has_the_posterior_of_the_closed_form(n_blocks, monkeypatch):
    monkeypatch.setattr(side_information, "GAINS", np.array([0.1, 3.0]))
    random, n = np.random.default_rng(0), 14
    blocks = [random.normal(1, 1, (n, 3)), sparse.csr_array(random.random((n, 2)))][:n_blocks]
    y = blocks[0] @ [1, 0, 0.5] + random.normal(size=n)
    centred = [sparse.csr_array(block).toarray() for block in blocks]
    kernels = [(z := b - b.mean(axis=0)) @ z.T * n / (z**2).sum() for b in centred]
    odds, means, precisions = [], [], []
    for gains in (
        np.array(np.meshgrid(*[side_information.GAINS] * n_blocks)).reshape(n_blocks, -1).T
    ):
        prior = 1 + np.tensordot(gains, kernels, 1)
        solved = np.linalg.solve(prior + np.eye(n), y)
        odds.append(stats.multivariate_t(shape=prior + np.eye(n), df=0.5).pdf(y))
        means.append(prior @ solved)
        precisions.append((0.25 + n / 2) / (0.25 + y @ solved / 2))

    model, lines = side_information.Regression(blocks, np.ones(n)), np.tile(y[:, None], 20_000)
    drawn = model.start(np.ones((2, 20_000)))
    for _ in range(15):
        drawn = model.draw(lines, drawn, random)
    assert_allclose(model.means(drawn).mean(axis=1), np.average(means, 0, odds), atol=0.02)
    assert_allclose(drawn["prior"][1].mean(), np.average(precisions, 0, odds), rtol=0.015)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("shape", [(0, 3, 2), (4, 0, 2), (5, 7, 1), (300, 200, 16), (200, 300, 53)])
def test_the_sparse_product_is_numpys_at_any_number_of_threads(kernel, kind, shape):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=shape[:2]) * (rng.random(shape[:2]) < 0.3)
    dense = rng.normal(size=shape[:0:-1]).T
    one, two = (subspace.times(kind(matrix), dense, threads) for threads in (1, 2))
    np.testing.assert_allclose(one, matrix @ dense, atol=1e-12)
    np.testing.assert_array_equal(one, two)


def test_the_leading_subspace_holds_the_first_singular_vectors():
    start = np.random.default_rng(0).normal(size=(M, 5))
    basis = subspace.leading_subspace(sparse.csr_array(VALUES), start, 2)
    assert_allclose(np.linalg.norm(np.linalg.svd(VALUES)[2][:2] @ basis, axis=1), 1, rtol=1e-9)


def test_of_too_many_terms_the_most_varied_stay(monkeypatch):
    monkeypatch.setattr("ivmf.completion.data.encoding.MOST_FEATURES", 100)
    rare = sparse.csr_array(np.random.default_rng(5).random((N, 900)) < 0.02)
    features = sparse.hstack([rare, _fingerprints(100)]), NAMES
    model = fit(cells(at_random(0.2) & ~COLD[:, None]), row_features=features)
    assert cold_error(model) < 0.5 * VALUES[COLD].std()


def test_the_pattern_helps_where_rows_choose_their_cells():
    values, train, test = by_taste()
    with_it, without = (fit(cells(train, values), pattern=use) for use in ("auto", False))
    assert (with_it.pattern_, without.pattern_) == (True, False)
    truth = cells(test, P @ Q.T)
    assert -with_it.score(truth) < 0.95 * -without.score(truth)


def test_a_new_row_gets_its_prior_from_its_own_cells(tmp_path):
    values, train, test = by_taste()
    table = np.where(train, values, np.nan)
    errors = {}
    for use in (False, True):
        model = fit(table[~COLD], pattern=use)
        filled = model.transform(table[COLD])
        errors[use] = rmse(filled[test[COLD]], (P @ Q.T)[COLD][test[COLD]])
    assert errors[True] < 0.95 * errors[False]
    model.save(tmp_path / "model.npz")
    assert_array_equal(ivmf.load(tmp_path / "model.npz").transform(table[COLD]), filled)
    assert_allclose(model.transform(table[COLD][3:4]), filled[3:4], atol=1e-5)


@pytest.mark.parametrize("known", [at_random(0.15), np.add.outer(P[:, 0], Q[:, 0]) < 2])
def test_the_pattern_is_left_out_if_it_is_random_or_nearly_full(known):
    auto, without = (fit(cells(known), pattern=use) for use in ("auto", False))
    assert not auto.pattern_
    assert_array_equal(auto.predict(NAMES, 3), without.predict(NAMES, 3))


def test_a_pattern_that_says_nothing_of_the_values_does_no_harm():
    groups = np.add.outer(np.arange(N), np.arange(M)) % 3 == 0
    known = np.where(groups, at_random(0.2), at_random(0.02))
    with_it, without = (fit(cells(known), 4, use) for use in ("auto", False))
    assert with_it.pattern_
    assert -with_it.score(cells(~known)) < 1.02 * -without.score(cells(~known))


@pytest.mark.parametrize("pattern", [False, True])
def test_ids_with_only_features_are_predicted_with_wider_intervals_that_cover(pattern):
    model = fit(cells(at_random(0.2) & ~COLD[:, None]), pattern=pattern, row_features=TRAITS)
    assert cold_error(model) < 1.15 * NOISE
    lo, hi = model.predict_interval(np.append(NAMES, "unknown")[:, None], np.arange(M))
    assert 0.87 < ((lo[:-1] <= VALUES) & (hi[:-1] >= VALUES))[COLD].mean() < 0.95
    widths = (hi - lo).mean(axis=1)
    assert widths[:-1][~COLD].mean() < widths[:-1][COLD].mean() < 0.6 * widths[-1]
    assert -model.score(cells(COLD[:, None] & at_random(2))) == pytest.approx(cold_error(model))


def test_useless_features_leave_the_intervals_wide():
    junk = pd.DataFrame(np.random.default_rng(3).normal(size=(N, 400)), NAMES)
    train = cells(at_random(0.2) & ~COLD[:, None])
    models = fit(train, row_features=junk), fit(train)
    assert cold_error(models[0]) < 1.03 * cold_error(models[1])
    widths = [np.ptp(m.predict_interval(NAMES[COLD, None], np.arange(M)), 0).mean() for m in models]
    assert widths[0] == pytest.approx(widths[1], rel=0.06)


def test_ids_without_features_are_not_shrunk_as_if_they_had_average_ones():
    known = at_random(0.1)
    test = cells(~known & COLD[:, None])
    partly, plain = fit(cells(known), row_features=TRAITS[~COLD]), fit(cells(known))
    assert -partly.score(test) < 1.02 * -plain.score(test)


def _fingerprints(width):
    random = np.random.default_rng(4)
    return sparse.csr_array(P @ random.normal(size=(2, width)) > random.uniform(1, 3, width))


_CLASSES = pd.DataFrame(np.char.add("k", np.clip(P * 2, -4, 4).round().astype(str)), NAMES)
FORMS = {
    "classes": _CLASSES.astype({0: "category"}),
    "several in a cell": _CLASSES[0] + "|x" + _CLASSES[1],
    "gaps, a slip and a title": TRAITS.mask(at_random(0.02)[:, :2]).assign(
        title=NAMES, slip=np.where(np.arange(N) == 3, 1e9, np.arange(N))
    ),
    "dates": TRAITS.assign(day=pd.to_datetime(TRAITS[0], unit="D")).drop(columns=0),
    "array and ids": (TRAITS.to_numpy()[::-1], NAMES[::-1]),
    "sparse": (_fingerprints(200), NAMES),
    "sparse and wide": (_fingerprints(5000), NAMES),
    "sparse frame": pd.DataFrame.sparse.from_spmatrix(_fingerprints(200).astype(int), NAMES),
}


@pytest.mark.parametrize("form", FORMS)
def test_features_of_every_form_predict_new_ids(form):
    model = fit(cells(at_random(0.2) & ~COLD[:, None]), row_features=FORMS[form])
    assert cold_error(model) < 0.5 * VALUES[COLD].std()


def test_columns_with_only_features_join_a_frame_of_bounded_cells(tmp_path):
    frame = pd.DataFrame(np.maximum(VALUES, -0.5)[~COLD].T, columns=NAMES[~COLD])
    before = frame.copy(), TRAITS.copy()
    model = BayesianMF(2, floor=-0.5, max_iter=90, random_state=0).fit(frame, col_features=TRAITS)
    assert frame.equals(before[0])
    assert TRAITS.equals(before[1])
    model.save(tmp_path / "model.npz", data=True)
    model = ivmf.load(tmp_path / "model.npz")
    for filled in (model.complete(), model.transform(frame)):
        assert filled.columns.tolist() == [*NAMES[~COLD], *NAMES[COLD]]
        assert rmse(filled[NAMES[COLD]].to_numpy(), VALUES[COLD].T) < 1.2 * NOISE
    test = Observations(np.zeros(COLD.sum(), int), NAMES[COLD], VALUES[COLD, 0])
    assert -model.score(test) < 1.5 * NOISE


def test_new_rows_with_more_features_than_rows_get_honest_intervals():
    random = np.random.default_rng(1)
    bits = random.random((N, 1000)) < 0.05
    factors = stats.zscore(bits @ random.normal(size=(1000, 2)))
    values = factors @ Q.T + random.normal(0, NOISE, (N, M))
    X = cells(at_random(0.2) & ~COLD[:, None], values)
    model = fit(X, row_features=(sparse.csr_array(bits), NAMES))
    lo, hi = model.predict_interval(NAMES[COLD, None], np.arange(M))
    assert 0.84 < np.mean((lo < values[COLD]) & (values[COLD] < hi)) < 0.95


@pytest.mark.parametrize("size", [N, N // 2])
def test_ids_left_in_a_column_are_not_mistaken_for_line_numbers(size):
    rows, cols = np.nonzero(at_random(0.2)[:size])
    X = Observations(rows + 1, cols, VALUES[rows, cols])
    table = TRAITS.reset_index(drop=True).assign(compound=np.arange(N) + 1)
    with pytest.raises(ValueError, match=r"\.set_index\('compound'\)"):
        fit(X, row_features=table)
    assert len(fit(X, row_features=table.set_index("compound")).row_labels_) == N


def test_ids_that_seldom_meet_get_a_warning():
    with pytest.warns(UserWarning, match="only 2 of the 300 ids of row_features"):
        fit(cells(at_random(0.2)), row_features=TRAITS.set_axis([*NAMES[:2], *NAMES[2:] + " "]))


def test_numbers_that_were_read_as_text_are_numbers():
    numbers = TRAITS.round(3)
    numbers.iloc[0, 0] = np.nan
    X, texts = (
        cells(at_random(0.2) & ~COLD[:, None]),
        numbers.astype(str).mask(numbers.isna(), "unknown"),
    )
    found, expected = (fit(X, row_features=each).predict(NAMES, 0) for each in (texts, numbers))
    assert_allclose(found, expected, atol=1e-4)


def test_a_matrix_without_ids_goes_by_position():
    rows, cols = np.nonzero(known := at_random(0.2) & ~COLD[:, None])
    listed = fit(Observations(rows, cols, VALUES[known]), row_features=TRAITS.to_numpy())
    matrix = fit(sparse.coo_array(VALUES * known), row_features=TRAITS.to_numpy())
    assert rmse(matrix.predict(N - 1, np.arange(M)), VALUES[-1]) < 1.5 * NOISE
    assert_array_equal(listed.predict(np.arange(N), 0), matrix.predict(np.arange(N), 0))


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (TRAITS.reset_index(drop=True), "such as 299, do not match the data's, such as 'c"),
        (TRAITS.rename(str.upper), "such as 'C299', do not match the data's, such as 'c"),
        (TRAITS.iloc[[0, 1, 1]], "the id 'c1' more than once"),
        (TRAITS.to_numpy(), r"has no ids.*\(matrix, ids\)"),
        ((TRAITS.to_numpy(), NAMES[1:]), "300 rows and 299 ids"),
        (pd.Series(NAMES, NAMES), "nothing that two ids share"),
        ((sparse.csr_array([[np.nan], [1]]), NAMES[:2]), "NaN or infinity"),
        ("features.csv", "must be a DataFrame"),
    ],
)
def test_features_that_cannot_be_matched_are_refused(features, message):
    with pytest.raises(ValueError, match=message):
        fit(cells(at_random(0.2)), row_features=features)


def test_features_by_position_need_a_row_for_each():
    with pytest.raises(ValueError, match="col_features has 119 rows for 120 ids"):
        fit(VALUES, col_features=Q[1:])


def test_threads_and_checkpoints_change_no_bit(tmp_path):
    values, train, _ = by_taste()
    X, features = cells(train & ~COLD[:, None], values), TRAITS[10:]

    def answers(n_jobs, features=features):
        model = BayesianMF(2, ceiling=3, max_iter=30, random_state=0, n_jobs=n_jobs)
        model.fit(X, row_features=features, col_features=Q)
        return model.predict(NAMES, 1), model.transform(X[:30])

    resumed = None
    while resumed is None:
        with suppress(ivmf.Interrupted), ivmf.checkpointing(tmp_path, time_limit=0):
            resumed = answers(2)
    predicted, filled = answers(1)
    assert_array_equal(resumed[0], predicted)
    assert_allclose(resumed[1], filled, atol=1e-5)  # which ends in a product by threaded BLAS
    with pytest.raises(ValueError, match="data"), ivmf.checkpointing(tmp_path):
        answers(1, features**2)


def test_the_mean_factors_are_the_svd_of_the_predictions():
    """The matrix is too sparse for a table, whose extreme predictions would be pulled in."""
    model = fit(10 * np.where(at_random(0.25), VALUES, np.nan) + 7, rank=4)
    means = model.predict(*np.indices((N, M)))
    biases = np.outer(model.row_biases_, model.col_scales_) + model.col_biases_
    u, s, vt = np.linalg.svd((means - biases) / model.col_scales_, full_matrices=False)
    assert model.row_factors_.shape == (N, 4)
    best = (u * s)[:, :4] @ vt[:4] * model.col_scales_ + biases
    assert rmse(model.row_factors_ @ model.col_factors_.T + biases, best) < 0.01 * means.std()
    assert_allclose(abs(model.row_factors_[:, :2]), abs(u * s**0.5)[:, :2], atol=0.01)
    assert_allclose(
        abs(model.col_factors_[:, :2]),
        abs(vt.T * s**0.5 * model.col_scales_[:, None])[:, :2],
        atol=0.01,
    )

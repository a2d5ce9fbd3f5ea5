"""The compiled SGD epochs, row solves and posterior summaries against slow, obvious references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from ivmf import _core
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Problem
from ivmf.completion.data.distributed import Partition
from ivmf.completion.penalised.sgd_grid import Grid

INF = np.inf


def random_cells(rng, n, m, density=0.7):
    """Cells of all kinds: measured, above a limit, below one, and ranged."""
    rows, cols = (a.astype(np.int32) for a in np.nonzero(rng.random((n, m)) < density))
    value, kind = rng.normal(size=len(rows)), rng.integers(4, size=len(rows))
    lo = np.where(kind == 2, -INF, value)
    hi = np.select([kind == 1, kind == 3], [INF, value + 0.5], value)
    return rows, cols, lo, hi


def line_objective(x, other, lo, hi, precision, mean):
    values = other[:, :-1] @ x[:-1] + x[-1] + other[:, -1]
    gaps = values - np.clip(values, lo, hi)
    gradient = np.append(gaps @ other[:, :-1], gaps.sum()) + precision * (x - mean)
    return (gaps @ gaps + precision @ (x - mean) ** 2) / 2, gradient


@pytest.mark.parametrize(("rank", "m"), [(1, 5), (3, 2), (6, 40), (7, 150), (15, 300), (37, 90)])
def test_row_solves_reach_the_minimum_that_scipy_finds(kernel, rank, m):
    rng = np.random.default_rng(rank)
    rows, cols, lo, hi = random_cells(rng, 3, m)
    own, other = rng.normal(size=(4, rank + 1)), rng.normal(size=(m, rank + 1))
    prior = rng.uniform(0.1, 2, rank + 1), rng.normal(size=rank + 1)
    lines = _core.Lines(rows, cols, lo, hi, None, 4, m, 2)
    objectives = _core.solve_lines(lines, own, other, True, *prior, 1.0, 100, 2)
    for i in range(4):
        args = other[cols[rows == i]], lo[rows == i], hi[rows == i], *prior
        best = optimize.minimize(line_objective, np.zeros(rank + 1), args, jac=True, tol=1e-10)
        assert line_objective(own[i], *args)[0] == pytest.approx(objectives[i], abs=1e-9)
        assert objectives[i] == pytest.approx(best.fun, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("biases", [False, True])
def test_a_step_on_measured_cells_is_the_ridge_solution_at_every_rank(kernel, biases):
    rng, m = np.random.default_rng(0), 77
    rows, cols, values = np.zeros(m, np.int32), np.arange(m, dtype=np.int32), rng.normal(size=m)
    lines = _core.Lines(rows, cols, values, values, None, 1, m, 1)
    for rank in range(1, 66):
        own, other = np.zeros((1, rank + 1)), rng.normal(size=(m, rank + 1))
        prior = np.ones(rank + 1), np.zeros(rank + 1)
        _core.solve_lines(lines, own, other, biases, *prior, 1.0, 1, 1)
        Z = np.column_stack([other[:, :-1], np.full(m, biases)])
        expected = np.linalg.solve(Z.T @ Z + np.eye(rank + 1), Z.T @ (values - other[:, -1]))
        np.testing.assert_allclose(own[0], expected, atol=1e-10)


@pytest.mark.parametrize("rank", [10, 37])
@pytest.mark.parametrize("size", [1, 64, 65, 128, 500])
def test_a_factor_too_large_for_the_cache_gives_the_answer_of_its_used_rows(kernel, rank, size):
    rng = np.random.default_rng(size)
    rows, cols, lo, hi = random_cells(rng, 2, size, density=1)
    hi[:size] = lo[:size] = rng.normal(size=size)
    used, prior = rng.normal(size=(size, rank + 1)), (np.ones(rank + 1), np.zeros(rank + 1))

    def solved(other):
        own = np.zeros((2, rank + 1))
        lines = _core.Lines(rows, cols, lo, hi, None, 2, len(other), 1)
        _core.solve_lines(lines, own, other, True, *prior, 1.0, 5, 1)
        return own

    np.testing.assert_allclose(
        solved(np.pad(used, ((0, 50_000), (0, 0)))), solved(used), atol=1e-12
    )


@pytest.mark.parametrize("side", [3, 320])
def test_moments_put_each_bound_as_near_the_centre_as_it_allows(kernel, side):
    rows, cols, lo, hi = random_cells(np.random.default_rng(1), side, side)
    cells = Cells(rows, cols, (side, side), lo=lo, hi=hi)
    two_sided = np.isfinite(cells.hi - cells.lo)
    mids = (cells.lo + cells.hi) / 2

    def near(centre):
        return np.where(two_sided, mids, np.clip(centre, cells.lo, cells.hi))

    mean = near(mids[two_sided].mean()).mean()
    assert cells.mean() == pytest.approx(mean, abs=1e-14)
    assert cells.spread() == pytest.approx(np.sqrt(np.mean((near(mean) - mean) ** 2)))
    assert cells.largest(9.0) == np.abs(near(9.0) - 9).max()
    expected = np.bincount(cells.cols[two_sided], minlength=side)
    np.testing.assert_array_equal(cells.count(1, cells.two_sided()), expected)


@given(st.integers(0, 10**6), st.integers(1, 9), st.sampled_from([0, 1e-9, 1e-3, 1]))
def test_one_stretched_step_never_raises_a_rows_objective(kernel, seed, rank, alpha):
    rng = np.random.default_rng(seed)
    rows, cols, lo, hi = random_cells(rng, 6, 12)
    own, other = rng.normal(size=(6, rank + 1)), rng.normal(size=(12, rank + 1))
    prior = np.full(rank + 1, float(alpha)), np.zeros(rank + 1)

    def objectives():
        parts = [(other[cols[rows == i]], lo[rows == i], hi[rows == i]) for i in range(6)]
        return np.array([line_objective(own[i], *parts[i], *prior)[0] for i in range(6)])

    before = objectives()
    lines = _core.Lines(rows, cols, lo, hi, None, 6, 12, 2)
    _core.solve_lines(lines, own, other, True, *prior, 1.9, 1, 1)
    assert (objectives() <= before * (1 + 1e-9)).all()


@pytest.mark.parametrize("relaxation", [1.0, 1.7])
def test_line_draws_have_the_closed_form_posterior(kernel, relaxation):
    rng, n, m = np.random.default_rng(0), 20_000, 7
    other, values, noise = rng.normal(size=(m, 3)), rng.normal(size=m), rng.uniform(0.5, 2, m)
    precision, mean = np.array([1.0, 2, 3]), np.array([0.5, -1, 0])
    rows, cols = (a.ravel().astype(np.int32) for a in np.indices((n, m)))
    lines = _core.Lines(rows, cols, values[cols], values[cols], None, n, m, 2)
    own = np.zeros((n, 3))
    for seed in range(1 if relaxation == 1 else 20):
        weights = np.full(n, 4.0)
        settings = precision, mean, relaxation, 1.5, weights, noise, [(0.5, seed)], False, 2
        squares = _core.draw_lines(lines, own, other, *settings)
    design, targets = np.column_stack([other[:, :2], np.ones(m)]), values - other[:, 2]
    covariance = np.linalg.inv(2 * design.T * noise @ design + np.diag(precision))
    centre = covariance @ (2 * design.T * noise @ targets + precision * mean)
    white = (own - centre) @ np.linalg.cholesky(np.linalg.inv(covariance))
    np.testing.assert_allclose(white.mean(axis=0), 0, atol=0.03)
    np.testing.assert_allclose(np.cov(white.T), np.eye(3), atol=0.04)
    np.testing.assert_allclose(squares, (own @ design.T - targets) ** 2 @ noise, rtol=1e-9)
    assert stats.kstest(weights * (1.5 + squares / 4), stats.gamma(1.5 + m / 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize("rank", [1, 7, 10, 20])
def test_steps_in_one_call_are_those_of_separate_calls_on_each_line_alone(kernel, rank):
    rng, n, m = np.random.default_rng(0), 19, 40
    rows, cols = (a.ravel().astype(np.int32) for a in np.indices((n, m)))
    lo = rng.normal(size=n * m) + 30 * ((rows % 3 == 1) & (cols == 5))  # a wild cell
    hi = np.where((rows % 3 == 2) & (cols < 9), INF, lo)
    other, prior = rng.normal(0, 0.3, (m, rank + 1)), (np.ones(rank + 1), np.zeros(rank + 1))
    steps = [(0.01, 1), (0.01, 2), (1.0, 3), (0.01, 4), (1.0, 5)]

    def draw(first, count, plans):
        at = slice(first * m, (first + count) * m)
        lines = _core.Lines(rows[at] - first, cols[at], lo[at], hi[at], None, count, m, 1)
        own, weights = np.zeros((count, rank + 1)), np.ones(count)
        for plan in plans:
            settings = 1.5, 9.0, weights, np.ones(m), plan, False, 2, 8.0
            _core.draw_lines(lines, own, other, *prior, *settings, first=first)
        return np.column_stack([own, weights])

    alone = [draw(line, 1, [[step] for step in steps]) for line in range(n)]
    np.testing.assert_array_equal(draw(0, n, [steps]), np.vstack(alone))


BOUNDS = [(0, 2), (-INF, INF), (-0.3, 0.2), (-1, 3), (-INF, -2), (0.4, 0.9), (3, 4), (40, INF)]


@pytest.mark.parametrize(("lo", "hi"), [*BOUNDS, (-1001, -1000), (50, 50.001)])
def test_truncated_normal_draws_follow_scipys_distribution(lo, hi):
    draws = _core.truncated_normals(np.full(40_000, float(lo)), np.full(40_000, float(hi)), 1)
    assert ((lo < draws) & (draws < hi)).all()
    assert stats.kstest(draws, stats.truncnorm(lo, hi).cdf).pvalue > 1e-3


def test_draws_bounded_to_0_2_have_mean_0_723():
    draws = _core.truncated_normals(np.zeros(400_000), np.full(400_000, 2.0), 0)
    assert draws.mean() == pytest.approx(0.723, abs=0.003)


LEVELS = np.array([[0.001], [0.05], [0.5], [0.95]])


@pytest.mark.parametrize(("lo", "hi"), [*BOUNDS, (-INF, -60), (1, 1 + 1e-9)])
def test_posterior_means_and_quantiles_match_a_mixture_of_scipys(kernel, lo, hi):
    centres, spreads = np.array([-1, 0.5, 2]), np.array([0.5, 1, 0.25])
    cell = centres[None], spreads[None], np.float64([lo]), np.float64([hi])
    parts = stats.truncnorm((lo - centres) / spreads, (hi - centres) / spreads, centres, spreads)
    if hi - lo < 1e-6:
        assert lo <= _core.posterior_mean(*cell, 1)[0] <= hi
        return
    mean, _ = integrate.quad(lambda level: parts.ppf(level).mean(), 0, 1, epsabs=1e-6)
    assert _core.posterior_mean(*cell, 1)[0] == pytest.approx(mean, abs=1e-5)
    unstretched = np.array([[-INF], [INF]]), np.zeros(1, np.int32), np.ones((1, 3))
    found = _core.posterior_quantiles(*cell, unstretched, LEVELS, stats.norm.ppf(LEVELS), 1)
    assert parts.cdf(found).mean(axis=1) == pytest.approx(LEVELS[:, 0], abs=3e-4)
    above = _core.posterior_above(*cell, unstretched, found, 1)
    assert above[:, 0] == pytest.approx(parts.sf(found).mean(axis=1), abs=1e-5)


@pytest.mark.parametrize("side", [-1, 1])
def test_a_stretched_posterior_is_the_mixture_of_its_stretched_normals(kernel, side):
    centres, spreads, factors = np.array([[-1, 0.5, 2], [0.5, 1, 0.25], [0.5, 1, 3]])
    cell = centres[None], spreads[None], np.float64([-INF]), np.float64([INF])
    edges = np.array([[0.2], [INF]] if side < 0 else [[-INF], [0.2]])
    stretches = edges, np.zeros(1, np.int32), factors[None].copy()
    found = _core.posterior_quantiles(*cell, stretches, LEVELS, stats.norm.ppf(LEVELS), 1)
    before = np.where(side * (found - 0.2) > 0, 0.2 + (found - 0.2) / factors, found)
    assert stats.norm.cdf(before, centres, spreads).mean(1) == pytest.approx(LEVELS[:, 0], abs=3e-4)


@pytest.mark.parametrize("rank", [0, 1, 4, 7, 8, 10, 16, 21])
@pytest.mark.parametrize("count", [1, 19])
def test_a_cells_normals_and_mean_are_those_of_its_draws(kernel, rank, count):
    p, q = np.random.default_rng(rank).normal(size=(2, 3, count, rank + 2)).astype(np.float32)
    rows, cols = np.indices((3, 3), np.int32).reshape(2, -1)
    a, b = p[rows].astype(float), q[cols].astype(float)
    values = (a * b)[..., :rank].sum(axis=2) + (a + b)[..., rank]
    centres, spreads = _core.cell_normals(p, q, rows, cols, 1)
    assert centres == pytest.approx(values, abs=1e-13)
    assert (spreads == (a * b)[..., -1]).all()
    assert _core.cell_means(p, q, rows, cols, 1) == pytest.approx(values.mean(axis=1), abs=1e-13)


@pytest.mark.parametrize("step", [1, 100_000])  # which suit a map of the matrix, and hashing
def test_repeats_are_the_cells_beyond_the_distinct_ones(step):
    places = np.random.default_rng(0).integers([[70], [33]], size=(2, 2000), dtype=np.int32) * step
    assert _core.count_repeats(*places, 2) == 2000 - np.unique(places, axis=1).shape[1]


def test_clamping_moves_entries_into_their_cells_and_no_others():
    matrix = np.array([[0, 5, 9], [np.nan, np.nan, 7]])
    rows, cols = np.int32([0, 0, 0, 1, 1]), np.int32([2, 1, 0, 0, 1])
    _core.clamp(matrix, rows, cols, np.array([-INF, 4, 1, 2, 2]), np.array([8, 6, INF, 2, 3]))
    np.testing.assert_array_equal(matrix, [[1, 5, 8], [2, np.nan, 7]])


@pytest.mark.parametrize("width", [16, 32, 48, 64])
@pytest.mark.parametrize("both_ends", [False, True])
@pytest.mark.parametrize("capped", [False, True])
def test_an_sgd_epoch_takes_the_textbook_step(kernel, width, both_ends, capped):
    """No two cells share a line here, so their order cannot matter."""
    rng, n, ends = np.random.default_rng(width), 9, 1 + both_ends
    rows, cols = np.arange(n, dtype=np.int32), rng.permutation(n).astype(np.int32)
    lo = rng.normal(size=n)
    hi = lo + rng.random(n)
    p, q = (rng.normal(0, 0.2, (size, width)).astype(np.float32) for size in (n, n * ends))
    p[:3] *= 10
    p_lines, q_lines = (rng.uniform(0, 0.1, (len(f), 6)).astype(np.float32) for f in (p, q))
    p0, q0 = p.copy(), q.reshape(n, ends, width)[cols]
    a, b = p_lines.copy(), q_lines.reshape(n, ends, 6)[cols]
    cells = Cells(rows, cols, (n, n), lo=lo + 3, hi=hi + 3)
    grid = Grid(Problem(cells, Partition.by_bands(cells), 0, 1), None, 3.0, ends)
    grid.run_epoch((p, p_lines), (q, q_lines), 0, capped=capped)

    values = np.einsum("ik,iek->ie", p0, q0) + a[:, :1] + b[..., 0]
    targets = np.stack([lo, hi], axis=1) if both_ends else np.clip(values, lo[:, None], hi[:, None])
    errors = targets - values
    reach = a[:, 3:4] * (q0**2).sum(axis=2) + b[..., 3] * (p0**2).sum(axis=1, keepdims=True)
    assert reach.min() < 1 < reach.max()
    moves = errors / np.maximum(reach, 1) if capped else errors
    new_p = a[:, 2:3] * p0 + a[:, 3:4] * (moves[..., None] * q0).mean(axis=1)
    new_q = b[..., 2:3] * q0 + b[..., 3:4] * moves[..., None] * p0[:, None]
    new_bias = b[..., 4] * b[..., 0] + b[..., 5] * errors
    np.testing.assert_allclose(p, new_p, atol=1e-6)
    np.testing.assert_allclose(q.reshape(n, ends, width)[cols], new_q, atol=1e-6)
    np.testing.assert_allclose(q_lines.reshape(n, ends, 6)[cols][..., 0], new_bias, atol=1e-6)
    np.testing.assert_allclose(p_lines[:, 1], a[:, 1] + (errors**2).mean(axis=1), atol=1e-5)


def test_an_epoch_over_many_blocks_visits_each_kept_cell_once(kernel):
    rng = np.random.default_rng(0)
    rows, cols = (rng.zipf(1.5, 200_000) % 300).astype(np.int32), rng.integers(0, 70, 200_000, "i4")
    ones, keep = np.ones(len(rows)), rng.random(len(rows)) < 0.9
    p, q = np.zeros((300, 16), np.float32), np.zeros((70, 16), np.float32)
    p_lines, q_lines = np.zeros((300, 6), np.float32), np.zeros((70, 6), np.float32)
    cells = Cells(rows, cols, (300, 70), lo=ones, hi=ones)
    grid = Grid(Problem(cells, Partition.by_bands(cells), 0, 2), keep, 0.0, 1)
    grid.run_epoch((p, p_lines), (q, q_lines), 0, capped=False)
    np.testing.assert_array_equal(p_lines[:, 1], np.bincount(rows[keep], minlength=300))
    np.testing.assert_array_equal(q_lines[:, 1], np.bincount(cols[keep], minlength=70))


def test_the_bindings_refuse_what_would_corrupt_memory():
    one, value = np.ones(1, np.int32), np.ones(1)
    with pytest.raises(ValueError, match="out of range"):
        _core.Lines(one, one, value, value, None, 1, 2, 2)
    with pytest.raises(ValueError, match="out of range"):
        _core.predict(np.ones((2, 2)), np.ones((2, 2)), -one, one, 1)
    lines, prior = _core.Lines(one, one, value, value, None, 2, 2, 2), (np.ones(2), np.ones(2))
    with pytest.raises(ValueError, match="element type"):
        _core.solve_lines(
            lines, np.ones((2, 2), np.float32), np.ones((2, 2)), True, *prior, 1.0, 1, 1
        )
    with pytest.raises(ValueError, match="shape"):
        _core.solve_lines(lines, np.ones((2, 2)), np.ones((1, 2)), True, *prior, 1.0, 1, 1)

"""The convergence diagnostics, against closed forms and ArviZ."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from ivmf.completion.posterior import check_mixing, diagnose


def autoregression(rho, chains=4, draws=1000, quantities=30):
    shocks = np.random.default_rng(0).normal(size=(chains, draws + 200, quantities))
    return signal.lfilter([1], [1, -rho], shocks, axis=1)[:, 200:]


@pytest.mark.parametrize("rho", [0, 0.5, 0.9])
def test_the_effective_size_of_an_autoregression_is_the_closed_form(rho):
    r_hat, bulk, _ = diagnose(autoregression(rho))
    assert np.median(bulk) == pytest.approx(4000 * (1 - rho) / (1 + rho), rel=0.12)
    assert r_hat.max() < 1.06


@pytest.mark.parametrize("shift", [0, 1])
def test_the_figures_are_those_of_arviz(shift):
    traces = np.exp(autoregression(0.7, draws=400, quantities=8))
    traces[0] += shift
    axes = {"chain_axis": 0, "draw_axis": 1}
    r_hat, bulk, tail = diagnose(traces)
    np.testing.assert_allclose(r_hat, array_stats.rhat(traces, **axes), rtol=1e-4)
    np.testing.assert_allclose(bulk, array_stats.ess(traces, **axes), rtol=0.1)
    expected = array_stats.ess(traces, method="tail", prob=(0.05, 0.95), **axes)
    np.testing.assert_allclose(tail, expected, rtol=0.1)


def test_a_spread_that_changes_fivefold_half_way_is_seen():
    traces = autoregression(0, chains=2, draws=4000)
    traces[:, 2000:] *= 5
    assert np.median(diagnose(traces)[0]) == pytest.approx(1.35, abs=0.04)
    assert not check_mixing(traces[:1]).ok


def test_the_largest_r_hat_shows_one_quantity_that_the_percentile_hides():
    traces = autoregression(0)
    traces[0, :, 0] += 3
    mixing = check_mixing(traces)
    assert mixing.ok and mixing.percentile == 90
    assert mixing.largest_r_hat == diagnose(traces)[0][0] > 1.4


def test_chains_that_are_steady_but_apart_do_not_pass():
    traces = autoregression(0)
    assert check_mixing(traces).ok
    traces[0] += 2
    assert not check_mixing(traces).ok

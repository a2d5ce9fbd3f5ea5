"""Lognormal columns get logs however they are censored, and no count is a cliff."""

import numpy as np
import pandas as pd
import pytest

import ivmf
from ivmf import BayesianImputer, BayesianMF, IntervalArray
from tests.completion.choices.simulated import gaps, latent
from tests.convergence import cut_short

NAN = np.nan
pytestmark = [cut_short, pytest.mark.filterwarnings("ignore:.*nearly all censored")]


def scales(X, model=BayesianImputer, **settings):
    fitted = model(max_iter=1, random_state=0, outliers=False, **settings).fit(X)
    return fitted.columns_["scale"].to_numpy()


@pytest.mark.parametrize("n", [20, 50, 200])
@pytest.mark.parametrize(("side", "quantile"), [("floor", 0.5), ("floor", 0.8), ("ceiling", 0.2)])
def test_lognormal_columns_get_logs_under_heavy_censoring(n, side, quantile):
    found = []
    for seed in range(9):
        logs = latent(n, 6, correlation=(0, 0.5, 0.9)[seed % 3], seed=seed)
        X = np.exp((0.5, 1, 2)[seed // 3] * logs + np.arange(6))
        found.extend(scales(X, **{side: np.quantile(X, quantile, axis=0)}))
    assert np.mean(np.equal(found, "log")) >= 0.95


@pytest.mark.parametrize("n", [30, 200])
def test_the_geometric_mean_of_a_column_that_is_mostly_under_its_limit_is_unbiased(n):
    errors = []
    for seed in range(6):
        X = np.exp(latent(n, 6, seed=seed))
        model = BayesianImputer(floor=np.quantile(X[:, :3], 0.8, axis=0).tolist() + [NAN] * 3)
        filled = model.set_params(max_iter=100, random_state=seed).fit(X).complete()
        errors.append(np.log(filled / X)[:, :3].mean())
    assert np.exp(np.mean(errors)) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("model", [BayesianImputer, BayesianMF])
def test_a_column_that_is_mostly_over_a_ceiling_keeps_its_level(model):
    errors = []
    for seed in range(4):
        X = 10 * np.exp(0.8 * latent(100, 4, seed=seed))
        fitted = model(ceiling={0: np.quantile(X[:, 0], 0.25)}, max_iter=150, random_state=seed)
        assert fitted.fit(X).columns_["scale"][0] == "log"
        errors.append(np.log(fitted.complete() / X)[:, 0].mean())
    assert np.exp(np.mean(errors)) == pytest.approx(1, abs=0.2)


def test_atrazine_in_streams_gets_logs(data):
    model = BayesianImputer(random_state=0).fit(ivmf.read_table(data / "nada/Recon.csv"))
    assert model.columns_["scale"]["AtraConc"] == "log"
    # On its own, its censored lognormal fit has a geometric mean of 0.065.
    assert np.log(model.complete()["AtraConc"]).mean() == pytest.approx(np.log(0.065), abs=0.4)


@pytest.mark.parametrize("spread", [0.1, 0.5])
def test_a_few_samples_of_many_proteins_get_logs_and_their_logs_do_not(spread):
    rng = np.random.default_rng(0)
    noise = spread * rng.lognormal(0, 0.4, 1000) * rng.normal(size=(6, 1000))
    logs = np.where(gaps(noise.shape, 0.1), NAN, rng.normal(20, 2, 1000) + noise)
    assert np.mean(scales(np.exp(logs)) == "log") > 0.99
    assert set(scales(logs)) == {"linear"}


def test_steady_proteins_get_logs_beside_spiked_ones():
    spreads = np.where(np.arange(120) < 45, 1.5, 0.1)
    X = np.exp(spreads * latent(27, 120, correlation=0.2) + np.linspace(15, 25, 120))
    assert np.mean(scales(X) == "log") > 0.95


@pytest.mark.parametrize("odd", ["constant range", "signed", "0 and 1", "constant", "zeros"])
def test_one_odd_column_changes_no_others_scale(odd):
    X = np.exp(latent(40, 6))
    ends = {
        "constant range": (0.0, 5.0),
        "signed": (np.log(X[:, 0]),) * 2,
        "0 and 1": (X[:, 0] > 1,) * 2,
        "constant": (7.0, 7.0),
        "zeros": (X[:, 0] * (X[:, 0] > 2),) * 2,
    }[odd]
    lo, hi = (np.column_stack([X, np.broadcast_to(end, len(X))]) for end in ends)
    assert set(scales(IntervalArray(lo, hi))[:-1]) == {"log"}


def test_one_more_zero_changes_little():
    X, hidden = np.exp(latent(100, 5, correlation=0.8)), np.arange(100) >= 85
    errors = []
    for count in (8, 9, 10, 20):
        seen = X.copy()
        seen[np.argsort(X[:85, 0])[:count], 0], seen[hidden, 0] = 0, NAN
        model = BayesianImputer(max_iter=100, random_state=0).fit(seen)
        assert model.columns_["scale"][0] == "log"
        errors.append(np.abs(model.complete() - X)[hidden, 0].mean())
    assert max(errors) < 1.15 * min(errors)


@pytest.mark.parametrize("m", [64, 65])
def test_a_ph_stays_linear_beside_any_number_of_concentrations(m):
    logs = latent(80, m)
    X = np.column_stack([7 + 0.4 * logs[:, 0], np.exp(logs[:, 1:])])
    assert scales(X).tolist() == ["linear"] + ["log"] * (m - 1)


def test_a_mostly_censored_concentration_gets_logs_among_normal_columns():
    X = 10 + latent(50, 6, correlation=0)
    X[:, 0] = np.exp(X[:, 0] - 10)
    assert scales(X, floor={0: np.quantile(X[:, 0], 0.8)}).tolist() == ["log"] + ["linear"] * 5


def test_a_few_unlike_columns_with_few_cells_each_have_scales_of_their_own():
    logs = latent(200, 8)
    table = pd.DataFrame(np.exp(logs) * 10.0 ** np.arange(8), columns=[*"abcdefgh"]).assign(
        d18O=logs[:, 0] - 1
    )
    assert scales(table.mask(gaps(table.shape, 0.93))).tolist() == ["log"] * 8 + ["linear"]

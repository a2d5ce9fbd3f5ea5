"""Each automatic decision has a reason, which a verbose fit prints and a saved model keeps."""

import numpy as np
import pytest
from sklearn.base import clone

import ivmf

_random = np.random.default_rng(0)
AMOUNTS = np.exp(_random.normal(size=(80, 1)) + _random.normal(0, 0.3, (80, 4)))
KNOWN = np.nonzero(_random.random((200, 100)) < 0.05)
RATINGS = ivmf.Observations(*KNOWN, _random.integers(1, 6, len(KNOWN[0])))


@pytest.mark.parametrize(
    ("model", "X", "lines"),
    [
        (
            ivmf.BayesianImputer(),
            AMOUNTS,
            ["layout: a narrow table", "scale: logs or logits for 4", "models: a mixture of"],
        ),
        (
            ivmf.BayesianMF(2),
            RATINGS,
            [
                "layout: ratings",
                "rank: up to 2, as given",
                "outliers: not sought",
                "missing at random",
            ],
        ),
        (
            ivmf.CMC(2, alpha=3, biases=False),
            AMOUNTS,
            ["penalty: 3 at rank 2 without biases, as given"],
        ),
        (ivmf.PMF(), AMOUNTS, ["solver: ALS", "on held-out cells"]),
    ],
)
def test_a_verbose_fit_says_what_it_chose_and_why(model, X, lines, capsys, tmp_path):
    model = clone(model).set_params(verbose=True, random_state=0).fit(X)
    printed = capsys.readouterr().err
    for line in lines:
        assert line in printed
    model.save(tmp_path / "model.npz")
    reasons = ivmf.load(tmp_path / "model.npz")._fit.reasons
    assert printed.endswith("".join(f"{topic}: {why}\n" for topic, why in reasons.items()))
    assert "layout" in reasons

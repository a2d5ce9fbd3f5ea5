"""A simulated table from mass spectrometry, in which faint values are left blank."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

# In natural logs: the usual level and its spread among features, and the samples' thresholds.
_LEVEL, _LEVEL_SPREAD, _THRESHOLD, _THRESHOLD_SPREAD = 14.0, 1.5, 12.8, 0.3
# The spreads of each hidden factor's loadings. The first factor is the group.
_LOADINGS, _NOISE = (0.4, 0.3, 0.2), 0.4


def make_intensities(
    n_samples: int = 24,
    n_features: int = 200,
    *,
    slope: float = 2.0,
    random_share: float = 0.0,
    random_state: int | np.random.Generator | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Simulate the intensities of proteins in two groups of samples, of which a quarter are blank.

    A value is blank with the chance ``Φ(slope * log(threshold / value))``, where each sample has
    its own threshold.

    Parameters
    ----------
    n_samples, n_features : int, default 24 and 200
    slope : float, default=2
    random_share : float, default=0
        The share of values that also go missing whatever their size.
    random_state : int or Generator, optional

    Returns
    -------
    table, truth : DataFrame
        With NaN for a blank, and with every value known. Both start with `group`.
        ``truth.attrs["thresholds"]`` lists the samples' thresholds.

    Examples
    --------
    >>> table, truth = make_intensities(random_state=0)
    >>> table.shape, table["group"].unique().tolist()
    ((24, 201), ['control', 'treated'])
    """
    import pandas as pd

    random, shape = np.random.default_rng(random_state), (n_samples, n_features)
    treated = np.arange(n_samples) % 2
    factors = random.normal(size=(n_samples, len(_LOADINGS)))
    factors[:, 0] = 2 * treated - 1
    loadings = random.normal(0, _LOADINGS, (n_features, len(_LOADINGS)))
    levels = random.normal(_LEVEL, _LEVEL_SPREAD, n_features)
    logs = random.normal(levels + factors @ loadings.T, _NOISE)
    thresholds = random.normal(_THRESHOLD, _THRESHOLD_SPREAD, n_samples)
    blank = random.normal(size=shape) < slope * (thresholds[:, None] - logs)
    blank |= random.random(shape) < random_share

    index = pd.Index([f"S{k + 1:02}" for k in range(n_samples)], name="sample")
    truth = pd.DataFrame(np.exp(logs).round(), index, [f"P{k + 1:04}" for k in range(n_features)])
    table = truth.mask(blank)
    for each in (table, truth):
        each.insert(0, "group", np.array(["control", "treated"])[treated])
    truth.attrs["thresholds"] = np.exp(thresholds).tolist()
    return table, truth

"""Tables whose truth is known."""

import numpy as np


def latent(n, m, *, correlation=0.5, seed=0):
    """Return standard normal columns, of which any two have this correlation."""
    rng = np.random.default_rng(seed)
    shared, own = rng.normal(size=(n, 1)), rng.normal(size=(n, m))
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own


def gaps(shape, share, seed=0):
    """Mark cells at random, with other random numbers than `latent` has."""
    return np.random.default_rng([seed, 1]).random(shape) < share

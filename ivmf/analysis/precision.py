"""The inverse of a shrunk covariance, in no more numbers than the table has."""

import numpy as np

from ivmf._typing import Floats

_NEGLIGIBLE = 1e-15  # of the greatest variance


class Precision:
    """The pseudo-inverse of Ledoit and Wolf's (2004) covariance of centred rows.

    Shrinkage adds one variance in all directions, so that is all there is off the rows' own axes.
    """

    def __init__(self, centred: Floats) -> None:
        n, m = centred.shape
        _, roots, self._axes = np.linalg.svd(centred, full_matrices=False)
        variances = roots**2 / n
        mean, size = variances.sum() / m, variances @ variances
        spread, noise = size - m * mean**2, (np.mean((centred**2).sum(axis=1) ** 2) - size) / n
        share = np.clip(noise / spread, 0, 1) if spread > 0 else 0
        shrunk = (1 - share) * np.append(variances, 0) + share * mean
        inverses = 1 / np.where(shrunk > _NEGLIGIBLE * shrunk[0], shrunk, np.inf)
        self._off_axes = inverses[-1] if n < m else 0
        self._gains = inverses[:-1] - self._off_axes
        self.diagonal: Floats = self._off_axes + self._gains @ self._axes**2

    def pulls(self, rows: Floats) -> Floats:
        """Return the product of these rows with the matrix."""
        pulls: Floats = self._off_axes * rows + (rows @ self._axes.T * self._gains) @ self._axes
        return pulls

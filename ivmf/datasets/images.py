"""Interval matrices made from images."""

from __future__ import annotations

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from ivmf._typing import Floats
from ivmf.interval import IntervalArray


def ranges_from_images(images: ArrayLike, *, radius: int = 5, alpha: float = 2.5) -> IntervalArray:
    """Widen each pixel by how much its neighbourhood varies, to allow for misaligned images.

    A cell is the pixel plus or minus `alpha` standard deviations of the square around it, as far
    as that lies inside the image. The ends may pass the range of the grey levels, and 0.

    Parameters
    ----------
    images : array-like of shape (n_images, height, width)
    radius : int, default 5
        The square has ``2 * radius + 1`` pixels a side.
    alpha : float, default 2.5

    Returns
    -------
    IntervalArray of shape (n_images, height * width)
        One image a row.

    Examples
    --------
    >>> ranges_from_images([[[2, 4]]], radius=1, alpha=1)
    IntervalArray([[[1, 3], [3, 5]]], shape=(1, 2))
    """
    from scipy.ndimage import uniform_filter  # slow to import

    pixels = np.asarray(images, dtype=np.float64)
    if pixels.ndim != 3 or not pixels.size:
        raise ValueError(
            f"images must have shape (n_images, height, width), not {pixels.shape}: reshape rows "
            "of pixels, and average colour channels"
        )
    for image, row, column in np.argwhere(~np.isfinite(pixels))[:1]:
        raise ValueError(f"image {image}, row {row}, column {column} is not finite: fill it in")
    if not isinstance(radius, Integral) or radius < 0:
        raise ValueError(f"radius must be an integer of at least 0, not {radius!r}")
    if not 0 <= alpha < np.inf:
        raise ValueError(f"alpha must be finite and at least 0, not {alpha!r}")

    def padded_mean(values: Floats) -> Floats:
        side = 2 * min(radius, max(pixels.shape[1:])) + 1
        return uniform_filter(values, (1, side, side), mode="constant")

    # Centred and scaled, the two moments neither cancel nor overflow.
    centred = pixels - pixels.mean(axis=(1, 2), keepdims=True)
    unit = np.abs(centred).max() or 1.0
    centred /= unit
    inside = padded_mean(np.ones_like(pixels[:1]))
    variance = padded_mean(centred**2) / inside - (padded_mean(centred) / inside) ** 2
    spread = alpha * unit * np.sqrt(np.maximum(variance, 0))
    return IntervalArray(*(end.reshape(len(end), -1) for end in (pixels - spread, pixels + spread)))

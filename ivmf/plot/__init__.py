"""Pictures of interval data and of fitted models.

Each function draws on the Axes `ax`, or on a new figure, and returns the Axes.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("plots need matplotlib: run `pip install 'ivmf[plot]'`") from error

from ivmf.plot.factors import alignment, loadings, scores, scree
from ivmf.plot.fits import cells, convergence, estimates

__all__ = ["alignment", "cells", "convergence", "estimates", "loadings", "scores", "scree"]

"""Pictures of interval data, of fitted models, and of what `ivmf.analysis` finds.

Each function draws on the Axes `ax`, or on a new figure, and returns the Axes.
"""

from ivmf.plot.blanks import detection
from ivmf.plot.effects import comparison, volcano
from ivmf.plot.factors import alignment, loadings, scores, scree
from ivmf.plot.findings import biplot, correlations, distribution, self_check
from ivmf.plot.fits import cells, convergence, estimates

__all__ = [
    "alignment",
    "biplot",
    "cells",
    "comparison",
    "convergence",
    "correlations",
    "detection",
    "distribution",
    "estimates",
    "loadings",
    "scores",
    "scree",
    "self_check",
    "volcano",
]

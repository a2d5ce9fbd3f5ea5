"""Conclusions from a table with censored and missing cells, and checks on the model behind them.

`regress` and `compare` test each column on its own censored likelihood. The other functions take a
fitted `BayesianImputer` or `BayesianMF`, and pool their results over its draws: estimates vary less
than true values do, so statistics of a completed table mislead.
"""

from ivmf.analysis.comparison import compare
from ivmf.analysis.components import Components, pca
from ivmf.analysis.correlations import correlation
from ivmf.analysis.imputations import stack_draws
from ivmf.analysis.pooling import Estimate, Pooled, pool
from ivmf.analysis.regression import regress
from ivmf.analysis.statistics import summary
from ivmf.analysis.suspects import outliers
from ivmf.analysis.validation import validate

__all__ = [
    "Components",
    "Estimate",
    "Pooled",
    "compare",
    "correlation",
    "outliers",
    "pca",
    "pool",
    "regress",
    "stack_draws",
    "summary",
    "validate",
]

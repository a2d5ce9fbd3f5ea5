"""Marks for fits that warn that they did not converge. Any other such warning fails its test."""

import pytest

# A test that lowers `max_iter` for speed expects no convergence. The penalised models' default is
# 1000, and a sampler's warning names `max_iter` only if it was given.
cut_short = pytest.mark.filterwarnings(
    r"ignore:.*after max_iter=(?!1000 ):sklearn.exceptions.ConvergenceWarning"
)
# For data on which even a fit of the default length does not converge.
does_not_converge = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

"""Stage 3 of `BayesianImputer`: sampling its models, and pooling their draws.

A mixture of multivariate t needs many rows for each column, and gives way to the factor model where
they are few. choices/sampling.py decides each model's share of the draws.
"""

from dataclasses import replace

import numpy as np

from ivmf._typing import Integers
from ivmf.completion.choices.sampling import ImputerChoices
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Problem
from ivmf.completion.factor_model import sample_factors
from ivmf.completion.factor_model.draws import ROW_STEPS
from ivmf.completion.mixture_model.imputation import Imputation
from ivmf.completion.mixture_model.t_mixture import sample_mixtures
from ivmf.completion.posterior import Convergence, Sampled, reported_outliers


def sample_imputer(
    problem: Problem, choices: ImputerChoices, n_chains: int
) -> tuple[Imputation, Sampled]:
    """Run `n_chains` of the mixture, and the factor model's share of those, if they have weight."""
    design, tails, weight = choices.design, choices.tails, choices.mixture_weight
    model = Imputation(None, None, design, tails, choices.pulls, ROW_STEPS, problem.seed)
    model = model.fold_in(problem.cells.gathered(), problem.covariates, problem.threads)
    seeds = np.random.default_rng(problem.seed).integers(2**63, size=n_chains).tolist()
    rows, runs = model.known_rows()[:-1], list[tuple[float, Sampled]]()
    if weight > 0:
        mixtures, values, run = sample_mixtures(rows, problem, choices, seeds)
        slots = _evenly(choices.mixture_draws, len(mixtures))
        restarts = values[slots] if values.size else None
        model = replace(model, mixtures=mixtures[slots], restarts=restarts)
        i, j = np.ascontiguousarray(run.outliers.T, np.int32)
        suspects = Cells(i, j, problem.cells.shape, lo=rows.lo[i, j], hi=rows.hi[i, j])
        deviations = model.deviations(suspects, problem.threads)
        outliers = reported_outliers(suspects, deviations, problem.cells)
        runs.append((weight, run._replace(outliers=outliers)))
    if weight < 1:
        draws, run = sample_factors(problem, choices, seeds[: choices.factor_chains], rows.terms)
        count = choices.factor_draws if weight else min(choices.factor_draws, draws.n_draws)
        without_rows = replace(draws, rows=draws.rows[-1:])
        model = replace(model, factors=without_rows.pick(_evenly(count, draws.n_draws)))
        runs.append((1 - weight, run))

    pooled = _pooled(runs)
    if problem.covariates is not None:  # A missing covariate can make a sound cell look odd.
        used = problem.covariates[[each.label for each in design.covariates]]
        has_all = used.notna().all(axis=1).to_numpy()
        pooled = pooled._replace(outliers=pooled.outliers[has_all[pooled.outliers[:, 0]]])
    return replace(model, tails=tails.given_noise(pooled.noise)), pooled


def _evenly(count: int, among: int) -> Integers:
    return ((np.arange(count) + 0.5) * among / max(count, 1)).astype(np.intp)


def _pooled(runs: list[tuple[float, Sampled]]) -> Sampled:
    """Return what the models' runs, which have these weights, showed together.

    The outliers are those of the model with the most weight.
    """
    r_hats, sizes, percentiles, largest = zip(*(run.mixing for _, run in runs), strict=True)
    return Sampled(
        max((run.losses for _, run in runs), key=len),
        Convergence(max(r_hats), min(sizes), min(percentiles), max(largest)),
        max(runs, key=lambda run: run[0])[1].outliers,
        np.sum([weight * run.noise for weight, run in runs], axis=0),
    )

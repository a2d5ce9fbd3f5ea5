"""Stage 2: every automatic decision of a fit, each with its reason.

`decide` makes those that all models share. sampling.py adds the Bayesian models' decisions, and
candidates.py those of the penalised ones. A ``choose_`` function returns a value and its reason.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from ivmf._runtime.advice import worded
from ivmf._runtime.memory import require_memory
from ivmf._runtime.warn import warn
from ivmf._typing import Mask
from ivmf.completion.choices.layout import Layout, choose_layout, open_loose_ends
from ivmf.completion.choices.scale import choose_scale
from ivmf.completion.choices.standardisation import are_of_one_size, with_support
from ivmf.completion.choices.transform import Transform, logarithms
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Dataset, Problem
from ivmf.completion.data.evidence import Interpretation

DEFAULT_RANK = 10
BYTES_PER_CELL = 48

# Given cells that are logs in some columns, returns their centres and spreads, and the reason.
Standardiser: TypeAlias = Callable[[Cells, Mask, Layout], tuple[Transform, str]]


@dataclass(frozen=True)
class Settings:
    """The settings that all models have. `log` is None if it is left to `decide`."""

    log: Mask | None
    support: Any
    seed: int
    threads: int
    verbose: bool = False
    interpretation: Interpretation = field(default_factory=Interpretation)


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What was decided. `reasons` says what and why in words, by topic, and `verbose` prints it."""

    layout: Layout
    interpretation: Interpretation
    transform: Transform  # Each column's scale, centre, spread and support.
    rank: int
    reasons: dict[str, str]


def choose_rank(wanted: int | None, shape: tuple[int, int]) -> tuple[int, str]:
    """Return the rank, which is at most the matrix's smaller side, and the reason."""
    rank = min(wanted or DEFAULT_RANK, *shape)
    if (wanted or 0) > max(rank, DEFAULT_RANK):
        n, m = shape
        capped = f" is capped at {rank}, the rank of a {n} x {m} matrix"
        warn(worded({"n_components": wanted}, capped))
    if rank == min(shape):
        return rank, f"up to {rank}, the matrix's smaller side"
    return rank, f"up to {rank}, {'as given' if wanted else 'the default'}"


def decide(
    data: Dataset, settings: Settings, n_components: int | None, standardiser: Standardiser
) -> tuple[Problem, Choices]:
    """Return the standardised evidence in the data, and the choices that led to it."""
    recorded, why = data.cells, dict[str, str]()
    cells = settings.interpretation.apply(recorded)
    if not cells.size:
        raise ValueError("every cell is missing or ignored, so there is nothing to fit")
    layout, why["layout"] = choose_layout(recorded)
    if layout.is_table and data.swallowed:
        raise ValueError(f"{data.swallowed}. Give a limit for each column that has one")
    rank, why["rank"] = choose_rank(n_components, cells.shape)
    n_lines = sum(span.stop - span.start for span in map(data.partition.span, (0, 1)))
    require_memory(
        BYTES_PER_CELL * (len(cells) + n_lines * (rank + 8)),
        f"fitting {len(cells):,} cells of a {data.rows.size:,} x {data.cols.size:,} matrix",
        "lower the rank, or spread the cells over more nodes with MPI",
    )

    cells = open_loose_ends(cells, by_column=layout.is_table)
    if (log := settings.log) is None:
        cells, log, why["scale"] = choose_scale(cells, recorded, layout, rank, settings.threads)
    cells = cells.informative(log)
    scaled = logarithms(cells, log)
    transform, why["standardisation"] = standardiser(scaled, log, layout)
    transform = with_support(transform, settings.support, recorded, layout, data.cols)
    empty = np.append(recorded.count(1) == 0, False)
    if empty.any() and layout.is_table and not are_of_one_size(cells):
        lowest, highest = np.where(empty, np.nan, [transform.lowest, transform.highest])
        transform = replace(transform, lowest=lowest, highest=highest)
        why["empty columns"] = "left empty, as the other columns are of unlike sizes"

    evidence = transform.standardize_scaled(scaled)
    running = settings.seed, settings.threads, settings.verbose
    problem = Problem(evidence, data.partition, *running, features=data.features)
    return problem, Choices(
        layout=layout,
        interpretation=settings.interpretation,
        transform=transform,
        rank=rank,
        reasons=why,
    )

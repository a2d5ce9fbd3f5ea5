"""Stage 2: every automatic decision of a fit, each with its reason.

`decide` makes those that all models share. sampling.py adds the Bayesian models' decisions, and
candidates.py those of the penalised ones. A ``choose_`` function returns a value and its reason.
"""

from dataclasses import dataclass, field

from ivmf._runtime.advice import worded
from ivmf._runtime.memory import require_memory
from ivmf._runtime.warn import warn
from ivmf.completion.choices.columns import Kinds, Standardiser, choose_transform
from ivmf.completion.choices.layout import Layout, choose_layout
from ivmf.completion.choices.sums import Sum
from ivmf.completion.choices.transform import Transform
from ivmf.completion.data.dataset import Dataset, Problem
from ivmf.completion.data.evidence import Interpretation
from ivmf.completion.detection import Curve

DEFAULT_RANK = 10
BYTES_PER_CELL = 48


@dataclass(frozen=True, kw_only=True)
class Settings(Kinds):
    """The settings that all models have."""

    seed: int
    threads: int
    verbose: bool = False
    outliers: bool = True  # Whether a sampler may set measured cells aside.
    faint_blanks: bool = False  # Whether it may find that blanks mean "too faint".
    units: frozenset[str] = frozenset()  # Those that the columns state.
    interpretation: Interpretation = field(default_factory=Interpretation)


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What was decided. `reasons` says what and why in words, by topic, and `verbose` prints it."""

    layout: Layout
    interpretation: Interpretation
    transform: Transform  # Each column's scale, centre, spread and support.
    rank: int
    reasons: dict[str, str]
    sums: list[Sum] = field(default_factory=list)
    curve: Curve | None = None  # The detection curve that a sampler starts from.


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

    transform, evidence, reasons = choose_transform(
        data,
        cells,
        settings,
        layout,
        standardiser,
        rank=rank,
        threads=settings.threads,
        merges_repeats=settings.interpretation.merges_repeats,
    )
    running = settings.seed, settings.threads, settings.verbose
    problem = Problem(evidence, data.partition, *running, features=data.features)
    return problem, Choices(
        layout=layout,
        interpretation=settings.interpretation,
        transform=transform,
        rank=rank,
        reasons=why | reasons,
    )

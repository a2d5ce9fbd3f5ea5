"""Each column's support, scale, steps and spread, which together make the `Transform`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from ivmf._runtime.advice import Advice
from ivmf._typing import Integers, Mask
from ivmf.completion.choices.layout import Layout, are_of_one_size, inliers, open_loose_ends
from ivmf.completion.choices.marginals import Curves
from ivmf.completion.choices.scale import choose_scale, zeros_as_non_detects
from ivmf.completion.choices.standardisation import by_column
from ivmf.completion.choices.steps import Levels, Piles, look_discrete
from ivmf.completion.choices.support import choose_support
from ivmf.completion.choices.transform import Transform
from ivmf.completion.data.cells import Cells
from ivmf.completion.data.dataset import Dataset

# Given cells that are logs in some columns, returns their centres and spreads, and the reason.
Standardiser: TypeAlias = Callable[[Cells, Mask, Layout], tuple[Transform, str]]


@dataclass(frozen=True)
class Kinds:
    """The settings that say what the columns are. `log` is None if it is left open."""

    log: Mask | None
    support: Any
    # A sampler can take logits, and read a step as an interval of a latent value.
    latent: bool = False
    discrete: Mask | None = None  # As `log`.
    grades: bool = False  # Whether a full matrix of ratings is a table of discrete columns.


def choose_transform(
    data: Dataset,
    cells: Cells,
    kinds: Kinds,
    layout: Layout,
    standardiser: Standardiser,
    *,
    rank: int,
    threads: int,
    merges_repeats: bool,
) -> tuple[Transform, Cells, dict[str, str]]:
    """Return the transform, the evidence in these `cells` under it, and the reasons."""
    m, why = cells.shape[1], dict[str, str]()
    cells = open_loose_ends(cells, by_column=layout.is_table)
    support = choose_support(kinds.support, data, layout)
    if merges_repeats:
        cells = cells.merged(support.lowest, support.highest)
    if _is_assay(cells, layout):  # Its columns get one scale, as those of a sparse matrix do.
        layout = replace(layout, is_full=False)
    discrete, none = _choose_discrete(cells, kinds, layout), np.zeros(m, bool)
    curves = support.curves(cells) if kinds.latent and layout.is_table else Curves.logs(m)
    if kinds.log is None:
        ruled_out = discrete if kinds.latent else None
        _, curved, why["scale"] = choose_scale(
            cells, data.cells, layout, rank, threads, discrete=ruled_out, curves=curves
        )
        log, logit = curved & np.isinf(curves.top), curved & np.isfinite(curves.top)
    else:
        log, logit = kinds.log & ~discrete, none
    if (log & (support.highest[:-1] <= 0)).any():
        what = "a support that ends at or under 0 has no logarithms"
        raise ValueError(Advice(what, "pass {}", {"log": False}))
    transform = Transform.of(np.zeros(m + 1), np.ones(m + 1), log)
    transform = replace(transform, logit=np.append(logit, False), **support._asdict())

    cells = cells.informative(log)
    may_pile = kinds.latent and layout.is_table and (kinds.discrete is None or discrete.any())
    piles = _count_piles(cells, transform, discrete) if may_pile else np.zeros((2, m + 1), int)
    cells = zeros_as_non_detects(cells, log & (piles[0, :-1] == 0))
    if piles.any() or (discrete | logit).any():
        transform, why["standardisation"] = _with_steps(
            transform, cells, discrete, piles, lambda c, log: standardiser(c, log, layout)
        )
        why["steps"] = f"{discrete.sum()} discrete columns, {piles.any(axis=0).sum()} with piles"
        evidence = transform.standardize(transform.onto_scale(cells)).informative(False)
    else:
        scaled = transform.scale(cells)
        units, why["standardisation"] = standardiser(scaled, log, layout)
        transform = replace(transform, centre=units.centre, spread=units.spread)
        evidence = transform.standardize_scaled(scaled)

    empty = np.append(data.cells.count(1) == 0, False)
    if empty.any() and layout.is_table and not are_of_one_size(cells):
        lowest, highest = np.where(empty, np.nan, [transform.lowest, transform.highest])
        transform = replace(transform, lowest=lowest, highest=highest)
        why["empty columns"] = "left empty, as the other columns are of unlike sizes"
    return transform, evidence, why


def _is_assay(cells: Cells, layout: Layout) -> bool:
    """Say whether most columns of a wide table pile up at one limit, written as a plain number."""
    if not layout.is_table or layout.is_narrow:
        return False
    limits = cells.least(cells.hi), -cells.least(-cells.lo)
    piles = (cells.count(1, cells.exact() & (cells.lo == limit)) for limit in limits if limit)
    return any(np.median(counts) > 1 for counts in piles)


def _choose_discrete(cells: Cells, kinds: Kinds, layout: Layout) -> Mask:
    """Return the discrete columns. One that is to have logs is not, unless it is named as such."""
    if kinds.discrete is not None:
        named: Mask = kinds.discrete & (cells.count(1) > 0)
        return named
    if not kinds.latent or not (layout.is_full if kinds.grades else layout.is_table):
        return np.zeros(cells.shape[1], bool)
    return look_discrete(cells) & (True if kinds.log is None else ~kinds.log)


def _count_piles(cells: Cells, transform: Transform, discrete: Mask) -> Integers:
    """Count the values on each continuous column's lower and upper end, if they make a pile.

    Beside non-detects that are as low as any measured value, zeros are only more of those.
    """
    down, up = transform.on_ends(cells)
    counts = np.pad([cells.count(1, down), cells.count(1, up)], [(0, 0), (0, 1)])
    if (counts < 2).all():
        return 0 * counts
    between = cells[~down & ~up]
    edges = between.extent()
    is_measured = (edges == between[between.exact()].extent()) & np.isfinite(edges)
    # A given support may leave out measured values, which are then no pile.
    is_end = np.equal(cells.extent(), [transform.lowest, transform.highest])
    is_end[0] |= transform.log
    return np.where((counts > 1) & is_measured & is_end & ~np.append(discrete, True), counts, 0)


def _with_steps(
    transform: Transform,
    cells: Cells,
    discrete: Mask,
    counts: Integers,
    standardise: Callable[[Cells, Mask], tuple[Transform, str]],
) -> tuple[Transform, str]:
    """Standardise the values that are on no step, and add the levels, and piles of these counts."""
    piled, curved = counts.any(axis=0), (transform.log | transform.logit)[:-1]
    on_end = transform.on_ends(cells) & ((counts > 0) | transform.logit)[:, cells.cols]
    between = transform.scale(cells[~on_end.any(axis=0) & ~discrete[cells.cols]]).informative(False)
    units, reason = standardise(between, curved) if between.size else (transform, "none needed")
    centre, spread = units.centre, units.spread
    if piled.any():  # The bend takes a column's values for a standard normal.
        own = by_column(between[inliers(between)], curved)
        centre, spread = np.where(piled, [own.centre, own.spread], [centre, spread])
    centre, spread = np.where(np.append(discrete, False), [[0], [1]], [centre, spread])
    transform = replace(transform, centre=centre, spread=spread)

    levels = Levels.of(cells, discrete) if discrete.any() else None
    piles = None
    if piled.any():
        every = np.arange(len(centre), dtype=np.int32)
        ends = Cells(every, every, cells.shape, lo=transform.lowest, hi=transform.highest)
        ends = transform.standardize(ends)
        piles = Piles.of(
            transform.standardize_scaled(between), counts, np.array([ends.lo, ends.hi])
        )
    return transform.with_steps(levels, piles), reason

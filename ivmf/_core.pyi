from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.floating[Any]]
_Ends = tuple[_Floats, _Floats]
_Result = TypeVar("_Result")

openmp: bool
compiler: str
c_api: object

def available_threads() -> int: ...
def kernel_paths() -> list[str]: ...
def kernel_path() -> str: ...
def use_kernel_path(name: str) -> None: ...

class Survey:
    @property
    def valid(self) -> bool: ...
    @property
    def finite(self) -> bool: ...
    @property
    def point(self) -> bool: ...
    @property
    def non_negative(self) -> bool: ...

def survey(lo: _Floats, hi: _Floats, threads: int) -> Survey: ...
def add(a_lo: _Floats, a_hi: _Floats, b_lo: _Floats, b_hi: _Floats, threads: int) -> _Ends: ...
def subtract(a_lo: _Floats, a_hi: _Floats, b_lo: _Floats, b_hi: _Floats, threads: int) -> _Ends: ...
def multiply(a_lo: _Floats, a_hi: _Floats, b_lo: _Floats, b_hi: _Floats, threads: int) -> _Ends: ...
def divide(a_lo: _Floats, a_hi: _Floats, b_lo: _Floats, b_hi: _Floats, threads: int) -> _Ends: ...
def matmul(a_lo: _Floats, a_hi: _Floats, b_lo: _Floats, b_hi: _Floats, threads: int) -> _Ends: ...
def absolute(lo: _Floats, hi: _Floats, threads: int, exponent: int = 1) -> _Ends | None: ...
def sqrt(lo: _Floats, hi: _Floats, threads: int, exponent: int = 1) -> _Ends | None: ...
def exp(lo: _Floats, hi: _Floats, threads: int, exponent: int = 1) -> _Ends | None: ...
def log(lo: _Floats, hi: _Floats, threads: int, exponent: int = 1) -> _Ends | None: ...
def power(lo: _Floats, hi: _Floats, threads: int, exponent: int = 1) -> _Ends | None: ...
def rounded(direction: int, compute: Callable[[], _Result]) -> _Result: ...
def require_outward_rounding() -> None: ...
def squared_norms(
    lo: _Floats, hi: _Floats, fitted_lo: _Floats, fitted_hi: _Floats
) -> NDArray[np.float64]: ...
def assign(costs: NDArray[np.float64]) -> NDArray[np.int64] | None: ...

_Positions = NDArray[np.integer[Any]]
_Mask = NDArray[np.bool_]

sgd_padding: int

class SgdLayout:
    def __init__(self, row_counts: _Positions, col_counts: _Positions, cells: int) -> None: ...
    @property
    def side(self) -> int: ...
    def row_start(self, band: int) -> int: ...
    def col_start(self, band: int) -> int: ...

class SgdGrid:
    def __init__(
        self,
        rows: _Positions,
        cols: _Positions,
        lo: _Floats,
        hi: _Floats,
        keep: _Mask | None,
        centre: float,
        layout: SgdLayout,
        first_band: int,
        end_band: int,
        seed: int,
        threads: int,
    ) -> None: ...
    def run_epoch(
        self,
        both_ends: bool,
        p: _Floats,
        p_lines: _Floats,
        q: _Floats,
        q_lines: _Floats,
        capped: bool,
        seed: int,
        threads: int,
        prepare: Callable[[int], None] | None,
    ) -> None: ...

class Lines:
    def __init__(
        self,
        lines: _Positions,
        others: _Positions,
        lo: _Floats,
        hi: _Floats,
        keep: _Mask | None,
        count: int,
        length: int,
        threads: int,
    ) -> None: ...
    def overwrite_last(self, lines: _Positions, values: _Floats) -> None: ...

class Regressions:
    def __init__(
        self,
        lo: _Floats,
        hi: _Floats,
        basis: _Floats,
        covariate: _Floats | None,
        blank: _Mask,
        blur: _Floats,
        starts: NDArray[np.int64] | None,
        prior_df: _Floats,
        prior_variance: _Floats,
        least_sigma: float,
    ) -> None: ...
    def fit(
        self, contrasts: _Floats, starts: NDArray[np.int64], threads: int
    ) -> tuple[_Floats, _Floats, _Floats]: ...
    def profile(self, contrasts: _Floats, limits: _Floats, threads: int) -> _Floats: ...

def solve_lines(
    lines: Lines,
    own: _Floats,
    other: _Floats,
    biases: bool,
    precision: _Floats,
    mean: _Floats,
    relaxation: float,
    steps: int,
    threads: int,
    group: object = None,
) -> _Floats: ...
def draw_lines(
    lines: Lines,
    own: _Floats,
    other: _Floats,
    precision: _Floats,
    mean: _Floats,
    relaxation: float,
    shape: float,
    own_noise: _Floats,
    other_noise: _Floats,
    steps: list[tuple[float, int]],
    one_stream: bool,
    threads: int,
    suspect: float = ...,
    pinned: int = 0,
    own_priors: _Floats | None = None,
    first: int = 0,
    group: object = None,
    plausible: float = 0.0,
    full: int = 0,
) -> _Floats: ...
def draw_blanks(
    starts: NDArray[np.int64],
    cols: _Positions,
    expected: tuple[_Floats, _Floats, _Floats, _Floats],
    thresholds: _Floats,
    slope: float,
    share: float,
    seed: int,
    first: tuple[int, int],
    one_row: bool,
    threads: int,
    last: _Floats | None = None,
) -> _Floats: ...
def score_curve(
    starts: NDArray[np.int64],
    cols: _Positions,
    expected: tuple[_Floats, _Floats, _Floats, _Floats],
    thresholds: _Floats,
    slope: float,
    share: float,
    value_starts: NDArray[np.int64],
    values: _Floats,
    threads: int,
) -> _Floats: ...
def given_blank(
    margins: _Floats, spreads: _Floats, levels: _Floats, slope: float, share: float, threads: int
) -> None: ...
def best(
    scores: _Floats, starts: NDArray[np.int64], cols: _Positions, count: int, threads: int
) -> NDArray[np.int32]: ...
def predict(
    p: _Floats, q: _Floats, rows: _Positions, cols: _Positions, threads: int
) -> _Floats: ...
def clamp(
    matrix: _Floats, rows: _Positions, cols: _Positions, lo: _Floats, hi: _Floats
) -> None: ...
def cell_means(
    p: _Floats, q: _Floats, rows: _Positions, cols: _Positions, threads: int
) -> _Floats: ...
def cell_normals(
    p: _Floats, q: _Floats, rows: _Positions, cols: _Positions, threads: int
) -> tuple[_Floats, _Floats]: ...
def posterior_mean(
    centres: _Floats, spreads: _Floats, lo: _Floats, hi: _Floats, threads: int
) -> _Floats: ...
def posterior_quantiles(
    centres: _Floats,
    spreads: _Floats,
    lo: _Floats,
    hi: _Floats,
    stretches: tuple[_Floats, _Positions, _Floats],
    levels: _Floats,
    deviations: _Floats,
    threads: int,
) -> _Floats: ...
def posterior_above(
    centres: _Floats,
    spreads: _Floats,
    lo: _Floats,
    hi: _Floats,
    stretches: tuple[_Floats, _Positions, _Floats],
    thresholds: _Floats,
    threads: int,
) -> _Floats: ...

mixture_components: int

def sweep_mixture(
    lo: _Floats,
    hi: _Floats,
    covariates: _Floats,
    witnesses: int,
    groups: _Positions,
    rounding: _Floats,
    chains: Sequence[dict[str, NDArray[Any]]],
    seeds: Sequence[int],
    number: int,
    warming: bool,
    threads: int,
) -> None: ...
def condition_rows(
    lo: _Floats,
    hi: _Floats,
    covariates: _Floats,
    witnesses: int,
    draws: Sequence[dict[str, _Floats]],
    seed: int,
    threads: int,
) -> tuple[_Floats, _Floats]: ...
def draw_rows(
    lo: _Floats,
    hi: _Floats,
    covariates: _Floats,
    witnesses: int,
    draws: Sequence[dict[str, _Floats]],
    restarts: _Floats | None,
    steps: int,
    seed: int,
    threads: int,
) -> tuple[_Floats, _Floats, _Floats]: ...
def truncated_normals(lo: _Floats, hi: _Floats, seed: int) -> _Floats: ...
def count_cells(
    lines: _Positions, keep: NDArray[np.bool_] | None, count: int
) -> NDArray[np.int64]: ...
def tally(lo: _Floats, hi: _Floats, centre: float, unit: float) -> tuple[float, ...]: ...
def kind_sums(cols: _Positions, lo: _Floats, hi: _Floats, unit: float, count: int) -> _Floats: ...
def scatter_sums(
    cols: _Positions,
    lo: _Floats,
    hi: _Floats,
    unit: float,
    centres: _Floats,
    best: NDArray[np.intp],
) -> _Floats: ...
def times_dense(
    starts: NDArray[np.int64],
    places: _Positions,
    values: _Floats,
    by_column: bool,
    rows: int,
    dense: _Floats,
    threads: int,
) -> _Floats: ...
def gram_times_dense(
    starts: NDArray[np.int64], places: _Positions, values: _Floats, dense: _Floats, threads: int
) -> _Floats: ...
def count_repeats(rows: _Positions, cols: _Positions, threads: int) -> int: ...
def release_freed_memory() -> None: ...
def route(
    lines: _Positions,
    others: _Positions,
    lo: _Floats,
    hi: _Floats | None,
    owners: _Positions,
    ranks: int,
) -> list[NDArray[Any]]: ...
def assign_folds(
    rows: _Positions, cols: _Positions, folds: int, seed: int, threads: int = 1
) -> NDArray[np.uint8]: ...
def read_plain(
    text: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    meanings: NDArray[np.uint8],
    lo: _Floats,
    hi: _Floats,
    kind: NDArray[np.uint8],
    marks: NDArray[np.uint8],
) -> None: ...

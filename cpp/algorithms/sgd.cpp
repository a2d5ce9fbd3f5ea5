#include "algorithms/sgd.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/counting_sort.h"
#include "base/random.h"
#include "kernels/dispatch.h"

namespace ivmf {
namespace {

// Blocks of at least this many cells repay a barrier, and the side caps the useful threads.
constexpr Index kBlockCells = 1 << 13, kLargestSide = 256, kStripRows = 256;

Index grid_side(Index cells) {
  const auto side = static_cast<std::uint64_t>(std::sqrt(1.0 * cells / kBlockCells));
  return std::clamp<Index>(std::bit_floor(side), 1, kLargestSide);
}

// Cuts the lines into `side` runs with about equal numbers of cells.
std::vector<std::int32_t> bands(std::span<const Index> counts, Index side) {
  const Index total = std::reduce(counts.begin(), counts.end());
  std::vector<std::int32_t> band(counts.size());
  Index before = 0;
  for (std::size_t line = 0; line < counts.size(); before += counts[line++]) {
    band[line] = (before + counts[line] / 2) * side / (total + 1);
  }
  return band;
}

}  // namespace

// A block is worked through in strips of rows, few enough to stay in the nearest cache.
SgdLayout::SgdLayout(std::span<const Index> row_counts, std::span<const Index> col_counts,
                     Index cells)
    : side(grid_side(cells)),
      strips(ceil_div(row_counts.size() + 1, side * kStripRows)),
      row_strips(bands(row_counts, side * strips)),
      col_bands(bands(col_counts, side)) {}

Index SgdLayout::row_start(Index band) const {
  return std::ranges::lower_bound(row_strips, band * strips) - row_strips.begin();
}

Index SgdLayout::col_start(Index band) const {
  return std::ranges::lower_bound(col_bands, band) - col_bands.begin();
}

SgdGrid::SgdGrid(Cells cells, const bool* keep, double centre, const SgdLayout& layout,
                 Index first_band, Index end_band, std::uint64_t seed, int threads)
    : rows_(layout.row_start(end_band) - layout.row_start(first_band)),
      cols_(layout.col_bands.size()),
      side_(layout.side),
      first_band_(first_band),
      bands_(end_band - first_band),
      cells_(cells.size + kSgdLookahead) {
  const Index first = first_band * layout.strips, height = bands_ * layout.strips;
  const std::int32_t *row_strips = layout.row_strips.data() + layout.row_start(first_band),
                     *col_bands = layout.col_bands.data();
  const auto strip = [=](Index c) {
    return keep && !keep[c] ? -1
                            : col_bands[cells.cols[c]] * height + row_strips[cells.rows[c]] - first;
  };
  CountingSort sort(cells.size, side_ * height, strip, threads);
  const std::vector<Index>& starts = sort.starts();
  for (Index b = 0; b <= side_ * bands_; ++b) block_starts_.push_back(starts[b * layout.strips]);
  std::fill_n(&cells_[starts.back()], kSgdLookahead, SgdCell{});
  sort.place([&](Index at) { __builtin_prefetch(&cells_[at], 1); },
             [&](Index c, Index at) {
               cells_[at] = {cells.rows[c], cells.cols[c], float(cells.lo[c] - centre),
                             float(cells.hi[c] - centre)};
             });

  // In random order, neighbouring steps are independent and the processor overlaps them.
#pragma omp parallel for schedule(dynamic) num_threads(team_size(threads, 4.0 * starts.back()))
  for (Index s = 0; s < side_ * height; ++s) {
    const Index in_whole_grid = s / height * side_ * layout.strips + first + s % height;
    Random(seed, 1 + in_whole_grid).shuffle(cells_.data() + starts[s], starts[s + 1] - starts[s]);
  }
}

void SgdGrid::run_epoch(SgdLoss loss, SgdFactor p, SgdFactor q, Index width, bool capped,
                        std::uint64_t seed, int threads,
                        const std::function<void(Index)>& prepare) const {
  const SgdKernel descend = kernels().sgd[loss];
  std::vector<Index> diagonals(side_);
  std::iota(diagonals.begin(), diagonals.end(), 0);
  Random(seed, 0).shuffle(diagonals.data(), side_);
  for (const Index diagonal : diagonals) {
    prepare(diagonal);
#pragma omp parallel for schedule(dynamic) num_threads(std::clamp<Index>(bands_, 1, threads))
    for (Index band = 0; band < bands_; ++band) {
      const Index* start = &block_starts_[(first_band_ + band + diagonal) % side_ * bands_ + band];
      descend(cells_.data() + start[0], start[1] - start[0], p, q, width, capped);
    }
  }
}

}  // namespace ivmf

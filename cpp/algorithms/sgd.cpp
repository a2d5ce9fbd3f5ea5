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
std::vector<std::int32_t> bands(const std::vector<Index>& counts, Index total, Index side) {
  std::vector<std::int32_t> band(counts.size());
  Index before = 0;
  for (std::size_t line = 0; line < counts.size(); before += counts[line++]) {
    band[line] = (before + counts[line] / 2) * side / (total + 1);
  }
  return band;
}

}  // namespace

SgdGrid::SgdGrid(Cells cells, const bool* keep, double centre, Index rows, Index cols,
                 std::uint64_t seed, int threads)
    : row_counts_(rows), col_counts_(cols), side_(grid_side(cells.size)), cells_(cells.size) {
#pragma omp parallel for num_threads(team_size(std::min(threads, 2), cells.size))
  for (int axis = 0; axis < 2; ++axis) {
    count_cells(axis ? cells.cols : cells.rows, cells.size, keep,
                (axis ? col_counts_ : row_counts_).data());
  }
  const Index total = std::reduce(row_counts_.begin(), row_counts_.end());
  // A block is worked through in strips of rows, few enough to stay in the nearest cache.
  const Index strips = ceil_div(rows + 1, side_ * kStripRows);
  const auto row_band = bands(row_counts_, total, side_ * strips);
  const auto col_band = bands(col_counts_, total, side_);
  const auto block = [&](Index c) {
    return keep && !keep[c] ? -1
                            : col_band[cells.cols[c]] * side_ * strips + row_band[cells.rows[c]];
  };
  CountingSort sort(cells.size, side_ * side_ * strips, block, threads);
  const std::vector<Index>& starts = sort.starts();
  for (Index b = 0; b <= side_ * side_; ++b) block_starts_.push_back(starts[b * strips]);
  sort.place([&](Index at) { __builtin_prefetch(&cells_[at], 1); },
             [&](Index c, Index at) {
               cells_[at] = {cells.rows[c], cells.cols[c], float(cells.lo[c] - centre),
                             float(cells.hi[c] - centre)};
             });

  // In random order, neighbouring steps are independent and the processor overlaps them.
#pragma omp parallel for schedule(dynamic) num_threads(team_size(threads, 4.0 * total))
  for (std::size_t s = 1; s < starts.size(); ++s) {
    Random(seed, s).shuffle(cells_.data() + starts[s - 1], starts[s] - starts[s - 1]);
  }
}

void SgdGrid::run_epoch(SgdLoss loss, SgdFactor p, SgdFactor q, Index width, float bias_decay,
                        std::uint64_t seed, int threads, const Poll& poll) const {
  const SgdKernel descend = kernels().sgd[loss];
  std::vector<Index> diagonals(side_);
  std::iota(diagonals.begin(), diagonals.end(), 0);
  Random(seed, 0).shuffle(diagonals.data(), side_);
  for (const Index diagonal : diagonals) {
#pragma omp parallel for schedule(dynamic) num_threads(std::min<Index>(threads, side_))
    for (Index band = 0; band < side_; ++band) {
      const Index* start = &block_starts_[(band + diagonal) % side_ * side_ + band];
      descend(cells_.data() + start[0], start[1] - start[0], p, q, width, bias_decay);
    }
    poll();
  }
}

}  // namespace ivmf

#include "algorithms/sgd.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/random.h"
#include "kernels/dispatch.h"

namespace ivmf {
namespace {

// Blocks of at least this many cells repay a barrier, and the side caps the useful threads.
constexpr Index kBlockCells = 1 << 13, kLargestSide = 256;

Index grid_side(Index cells) {
  const auto side = static_cast<std::uint64_t>(std::sqrt(1.0 * cells / kBlockCells));
  return std::clamp<Index>(std::bit_floor(side), 1, kLargestSide);
}

// Cuts the lines into `side` runs with about equal numbers of cells.
std::vector<std::uint8_t> bands(const std::vector<Index>& counts, Index total, Index side) {
  std::vector<std::uint8_t> band(counts.size());
  Index before = 0;
  for (std::size_t line = 0; line < counts.size(); before += counts[line++]) {
    band[line] = (before + counts[line] / 2) * side / (total + 1);
  }
  return band;
}

}  // namespace

SgdGrid::SgdGrid(Cells cells, const bool* keep, double centre, Index rows, Index cols,
                 std::uint64_t seed, int threads)
    : row_counts_(rows),
      col_counts_(cols),
      side_(grid_side(cells.size)),
      block_starts_(side_ * side_ + 1),
      cells_(cells.size) {
  const auto for_each_kept = [&](auto visit) {
    for (Index c = 0; c < cells.size; ++c) {
      if (!keep || keep[c]) visit(c, cells.rows[c], cells.cols[c]);
    }
  };
  Index total = 0;
  for_each_kept([&](Index, Index i, Index j) { ++row_counts_[i], ++col_counts_[j], ++total; });
  const auto row_band = bands(row_counts_, total, side_),
             col_band = bands(col_counts_, total, side_);
  const auto block = [&](Index i, Index j) { return row_band[i] * side_ + col_band[j]; };

  for_each_kept([&](Index, Index i, Index j) { ++block_starts_[block(i, j) + 1]; });
  std::partial_sum(block_starts_.begin(), block_starts_.end(), block_starts_.begin());
  std::vector<Index> next = block_starts_;
  for_each_kept([&](Index c, std::int32_t i, std::int32_t j) {
    cells_[next[block(i, j)]++] = {i, j, float(cells.lo[c] - centre), float(cells.hi[c] - centre)};
  });

  // In random order, neighbouring steps are independent and the processor overlaps them.
#pragma omp parallel for schedule(dynamic) num_threads(team_size(threads, 4.0 * total))
  for (Index b = 0; b < side_ * side_; ++b) {
    Random(seed, b).shuffle(cells_.data() + block_starts_[b],
                            block_starts_[b + 1] - block_starts_[b]);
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
      const Index* start = &block_starts_[band * side_ + (band + diagonal) % side_];
      descend(cells_.data() + start[0], start[1] - start[0], p, q, width, bias_decay);
    }
    poll();
  }
}

}  // namespace ivmf

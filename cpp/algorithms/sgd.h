// Reproducible parallel SGD (after Gemulla et al., KDD 2011).
//
// The matrix is cut into a square grid of blocks that depends on the data alone. A round runs one
// diagonal of the grid, whose blocks share no row or column, so threads never meet.
#pragma once

#include <cstdint>
#include <vector>

#include "base/buffer.h"
#include "base/cells.h"
#include "base/threads.h"
#include "kernels/table.h"

namespace ivmf {

class SgdGrid {
 public:
  // Copies the cells, or those where `keep` is true if it is not null, less `centre`.
  SgdGrid(Cells cells, const bool* keep, double centre, Index rows, Index cols, std::uint64_t seed,
          int threads);

  // Visits every cell once. `seed` sets the order of the rounds.
  void run_epoch(SgdLoss loss, SgdFactor p, SgdFactor q, Index width, float bias_decay,
                 std::uint64_t seed, int threads, const Poll& poll) const;

  // The number of cells in each row, and in each column.
  const std::vector<Index>& row_counts() const { return row_counts_; }
  const std::vector<Index>& col_counts() const { return col_counts_; }

 private:
  std::vector<Index> row_counts_, col_counts_;
  Index side_;
  std::vector<Index> block_starts_;
  Buffer<SgdCell> cells_;
};

}  // namespace ivmf

// Reproducible parallel SGD (after Gemulla et al., KDD 2011).
//
// The matrix is cut into a square grid of blocks that depends on the data alone. A round runs one
// diagonal of the grid, whose blocks share no row or column, so threads never meet.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "base/cells.h"
#include "base/threads.h"
#include "kernels/table.h"

namespace ivmf {

// Where the grid is cut. A band is a run of rows, or of columns, with an equal share of the cells.
struct SgdLayout {
  // The counts are of each line's cells, less any that are held out, which `cells` includes.
  SgdLayout(std::span<const Index> row_counts, std::span<const Index> col_counts, Index cells);

  // The first row, or column, of a band.
  Index row_start(Index band) const;
  Index col_start(Index band) const;

  Index side, strips;  // the bands along each side, and the strips in a band of rows
  std::vector<std::int32_t> row_strips, col_bands;  // of each line
};

// The blocks in some bands of rows: all of them, or one rank's. Rows count from the first of these.
class SgdGrid {
 public:
  // Copies the cells, or those where `keep` is true if it is not null, less `centre`.
  SgdGrid(Cells cells, const bool* keep, double centre, const SgdLayout& layout, Index first_band,
          Index end_band, std::uint64_t seed, int threads);

  // Visits every cell once. `seed` sets the order of the diagonals, and each goes to `prepare`
  // before its round. That may throw to stop the epoch.
  void run_epoch(SgdLoss loss, SgdFactor p, SgdFactor q, Index width, bool capped,
                 std::uint64_t seed, int threads, const std::function<void(Index)>& prepare) const;

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }

 private:
  Index rows_, cols_, side_, first_band_, bands_;
  std::vector<Index> block_starts_;
  Buffer<SgdCell> cells_;
};

}  // namespace ivmf

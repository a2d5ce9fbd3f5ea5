// Cells grouped by row, or by column: the layout that row solves read. Either is called a line.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "base/cells.h"
#include "base/evidence.h"

namespace ivmf {

class Lines {
 public:
  // One line's cells. `others` are their positions along it.
  struct Measured {
    std::span<const std::int32_t> others;
    const double* values;
    Index stand_ins;  // So many at the end have values from overwrite_last.
  };
  struct Intervals {
    std::span<const std::int32_t> others;
    const double *lo, *hi;

    Evidence evidence(Index c) const { return {lo[c], hi[c]}; }
  };

  // Groups by cells.rows, which lie in [0, count), keeping the cells' order. If `keep`
  // is not null, only the cells where it is true are copied.
  Lines(Cells cells, const bool* keep, Index count, Index length, int threads);

  Index count() const { return count_; }
  Index length() const { return length_; }

  Index intervals_before(Index line) const { return starts_[count_ + line] - starts_[count_]; }
  Index cells_before(Index line) const { return starts_[line] + intervals_before(line); }
  Measured measured(Index line) const {
    return {others(line), &lo_[starts_[line]], stand_ins_.empty() ? 0 : stand_ins_[line]};
  }
  Intervals intervals(Index line) const {
    const Index group = count_ + line, start = starts_[group];
    return {others(group), &lo_[start], &hi_[start - starts_[count_]]};
  }

  // Gives new values to the last `size` cells that this was made from, which were measured, and lay
  // in these `lines`.
  void overwrite_last(const std::int32_t* lines, const double* values, Index size);

  // The most intervals in any line.
  Index most_intervals() const { return most_intervals_; }

 private:
  std::span<const std::int32_t> others(Index group) const {
    return {&others_[starts_[group]], &others_[starts_[group + 1]]};
  }

  Index count_, length_, most_intervals_ = 0;
  // Every line's measured cells come first, and then every line's intervals, which have a `hi`.
  std::vector<Index> starts_, stand_ins_;
  Buffer<std::int32_t> others_;
  Buffer<double> lo_, hi_;
};

}  // namespace ivmf

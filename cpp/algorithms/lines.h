// Cells grouped by row, or by column: the layout that row solves read. Either is called a line.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/cells.h"

namespace ivmf {

class Lines {
 public:
  // One line's cells. `others` are their positions along it.
  struct Measured {
    std::span<const std::int32_t> others;
    const double* values;
  };
  struct Bounded {
    std::span<const std::int32_t> others;
    const double *lo, *hi;
  };

  // Groups by cells.rows, which lie in [first, first + count), keeping the cells' order. If `keep`
  // is not null, only the cells where it is true are copied.
  Lines(Cells cells, const bool* keep, Index first, Index count, Index length);

  Index first() const { return first_; }
  Index count() const { return measured_.starts.size() - 1; }
  Index length() const { return length_; }

  // These number the lines from 0.
  Index cells_before(Index line) const { return measured_.starts[line] + bounded_.starts[line]; }
  Measured measured(Index line) const {
    return {measured_.others_of(line), measured_.lo.data() + measured_.starts[line]};
  }
  Bounded bounded(Index line) const {
    const Index start = bounded_.starts[line];
    return {bounded_.others_of(line), bounded_.lo.data() + start, bounded_.hi.data() + start};
  }

  // The most bounded cells in any line.
  Index most_bounded() const { return most_bounded_; }

 private:
  struct Part {
    std::vector<Index> starts;
    std::vector<std::int32_t> others;
    std::vector<double> lo, hi;  // measured cells need no hi

    std::span<const std::int32_t> others_of(Index line) const {
      return {others.data() + starts[line], others.data() + starts[line + 1]};
    }
  };

  Index first_, length_, most_bounded_ = 0;
  Part measured_, bounded_;
};

}  // namespace ivmf

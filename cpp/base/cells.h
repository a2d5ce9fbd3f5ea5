// The known cells of a sparse interval matrix, in any order.
#pragma once

#include <cstdint>

#include "base/view.h"

namespace ivmf {

struct Cells {
  Index size;
  const std::int32_t *rows, *cols;
  const double *lo, *hi;
};

// Adds 1 to the count of each cell's line, or only where `keep` is true if it is not null.
inline void count_cells(const std::int32_t* lines, Index size, const bool* keep, Index* counts) {
  for (Index c = 0; c < size; ++c) counts[lines[c]] += !keep || keep[c];
}

}  // namespace ivmf

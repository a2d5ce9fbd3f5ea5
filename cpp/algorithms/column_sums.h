// The sums that give each column a centre and a spread. They add up over chunks and over ranks.
#pragma once

#include <algorithm>
#include <cmath>

#include "base/cells.h"

namespace ivmf {

// As in ivmf/completion/values/cells.py, from the most exact to the least.
enum Kind { kMeasuredCell, kRangedCell, kBoundedCell, kKinds };

inline Kind kind_of(double lo, double hi) {
  return std::isinf(lo) || std::isinf(hi) ? kBoundedCell : lo < hi ? kRangedCell : kMeasuredCell;
}

// A cell's midpoint, or its finite end.
inline double stand_in(double lo, double hi) {
  return (std::isinf(lo) ? hi : lo) / 2 + (std::isinf(hi) ? lo : hi) / 2;
}

// Adds to `sums`, which is column x kind x 2, the number of cells and their stand-ins / unit.
inline void sum_by_kind(Cells cells, double unit, double* sums) {
  for (Index c = 0; c < cells.size; ++c) {
    double* sum = sums + 2 * (cells.cols[c] * Index{kKinds} + kind_of(cells.lo[c], cells.hi[c]));
    sum[0] += 1, sum[1] += stand_in(cells.lo[c], cells.hi[c]) / unit;
  }
}

// Adds to `sums`, which is column x 2, the number of cells that show the column's spread, and their
// squared offsets from its centre, in units. A two-sided cell of the column's `best` kind shows it
// by its midpoint. A less exact one does only if it excludes the centre, by its nearer end.
inline void sum_scatter(Cells cells, double unit, const double* centres, const Index* best,
                        double* sums) {
  for (Index c = 0; c < cells.size; ++c) {
    const Index col = cells.cols[c];
    const double lo = cells.lo[c], hi = cells.hi[c], centre = centres[col];
    if (best[col] == kBoundedCell) continue;
    const bool exact = kind_of(lo, hi) == best[col];
    const double value = exact ? lo / 2 + hi / 2 : std::min(std::max(centre * unit, lo), hi);
    const double offset = value / unit - centre;
    const double shows = exact | (std::abs(offset) > 1e-12 * std::abs(centre));
    sums[2 * col] += shows, sums[2 * col + 1] += shows * offset * offset;
  }
}

}  // namespace ivmf

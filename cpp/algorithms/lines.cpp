#include "algorithms/lines.h"

#include <algorithm>

#include "base/counting_sort.h"

namespace ivmf {

Lines::Lines(Cells cells, const bool* keep, Index first, Index count, Index length, int threads)
    : first_(first), count_(count), length_(length) {
  const auto group = [=](Index c) {
    return keep && !keep[c] ? -1 : cells.rows[c] - first + count * (cells.lo[c] != cells.hi[c]);
  };
  CountingSort sort(cells.size, 2 * count, group, threads);
  starts_ = sort.starts();
  const Index measured = starts_[count], size = starts_.back();
  others_ = Buffer<std::int32_t>(size);
  lo_ = Buffer<double>(size), hi_ = Buffer<double>(size - measured);
  sort.place([&](Index c, Index at) {
    others_[at] = cells.cols[c];
    lo_[at] = cells.lo[c];
    if (at >= measured) hi_[at - measured] = cells.hi[c];
  });
  for (Index line = first; line < end(); ++line) {
    most_bounded_ = std::max(most_bounded_, std::ssize(bounded(line).others));
  }
}

}  // namespace ivmf

#include "algorithms/lines.h"

#include <algorithm>
#include <stdexcept>

#include "base/counting_sort.h"

namespace ivmf {

Lines::Lines(Cells cells, const bool* keep, Index count, Index length, int threads)
    : count_(count), length_(length) {
  const auto group = [=](Index c) {
    return keep && !keep[c] ? -1 : cells.rows[c] + count * (cells.lo[c] != cells.hi[c]);
  };
  CountingSort sort(cells.size, 2 * count, group, threads);
  starts_ = sort.starts();
  const Index measured = starts_[count], size = starts_.back();
  others_ = Buffer<std::int32_t>(size);
  lo_ = Buffer<double>(size), hi_ = Buffer<double>(size - measured);
  // A measured cell's ends share a place, which spares a branch.
  const auto hi = [&](Index at) { return at >= measured ? &hi_[at - measured] : &lo_[at]; };
  sort.place(
      [&](Index at) {
        __builtin_prefetch(&others_[at], 1);
        __builtin_prefetch(&lo_[at], 1);
        __builtin_prefetch(hi(at), 1);
      },
      [&](Index c, Index at) {
        others_[at] = cells.cols[c];
        lo_[at] = cells.lo[c];
        *hi(at) = cells.hi[c];
      });
  for (Index line = 0; line < count; ++line) {
    most_intervals_ = std::max(most_intervals_, std::ssize(intervals(line).others));
  }
}

void Lines::overwrite_last(const std::int32_t* lines, const double* values, Index size) {
  stand_ins_.assign(count_, 0);
  for (Index c = size - 1; c >= 0; --c) {
    const Index line = lines[c], at = starts_[line + 1] - stand_ins_[line] - 1;
    if (at < starts_[line]) throw std::invalid_argument("a line has fewer measured cells");
    lo_[at] = values[c], ++stand_ins_[line];
  }
}

}  // namespace ivmf

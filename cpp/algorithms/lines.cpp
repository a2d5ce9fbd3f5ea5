#include "algorithms/lines.h"

#include <algorithm>
#include <numeric>

namespace ivmf {

// A counting sort. starts[line + 1] begins as the line's start and is its cursor while it fills.
Lines::Lines(Cells cells, const bool* keep, Index first, Index count, Index length)
    : first_(first), length_(length) {
  const auto for_each_kept = [&](auto visit) {
    for (Index c = 0; c < cells.size; ++c) {
      if (keep && !keep[c]) continue;
      visit(c, cells.rows[c] - first, cells.lo[c] == cells.hi[c] ? measured_ : bounded_);
    }
  };
  for (Part* part : {&measured_, &bounded_}) part->starts.resize(count + 2);
  for_each_kept([](Index, Index line, Part& part) { ++part.starts[line + 2]; });
  most_bounded_ = *std::max_element(bounded_.starts.begin(), bounded_.starts.end());
  for (Part* part : {&measured_, &bounded_}) {
    std::partial_sum(part->starts.begin(), part->starts.end(), part->starts.begin());
    part->others.resize(part->starts.back());
    part->lo.resize(part->starts.back());
    part->starts.pop_back();
  }
  bounded_.hi.resize(bounded_.lo.size());
  for_each_kept([&](Index c, Index line, Part& part) {
    const Index at = part.starts[line + 1]++;
    part.others[at] = cells.cols[c];
    part.lo[at] = cells.lo[c];
    if (&part == &bounded_) part.hi[at] = cells.hi[c];
  });
}

}  // namespace ivmf

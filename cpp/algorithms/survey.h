// One pass over an interval matrix that learns what validation and the choice of a path need.
#pragma once

#include <cstdlib>
#include <limits>

#include "base/threads.h"
#include "base/view.h"

namespace ivmf {

// Each holds for every cell.
struct Survey {
  bool valid;  // lo <= hi, lo < inf and hi > -inf, so no NaN
  bool finite;
  bool point;
  bool non_negative;
};

template <class T>
Survey survey(IntervalView<const T> x, int threads) {
  constexpr T inf = std::numeric_limits<T>::infinity();
  if (std::abs(x.lo.col_stride) > std::abs(x.lo.row_stride)) x = x.transposed();
  bool valid = true, finite = true, point = true, non_negative = true;
#pragma omp parallel for num_threads(team_size(threads, 1.0 * x.rows() * x.cols())) \
    reduction(& : valid, finite, point, non_negative)
  for (Index i = 0; i < x.rows(); ++i) {
    for (Index j = 0; j < x.cols(); ++j) {
      const T lo = x.lo(i, j), hi = x.hi(i, j);
      point &= lo == hi;
      non_negative &= lo >= 0;
      if (-inf < lo && lo <= hi && hi < inf) [[likely]] {
        continue;
      }
      finite = false;
      valid &= lo <= hi && lo < inf && -inf < hi;
    }
  }
  return {valid, finite, point, non_negative};
}

}  // namespace ivmf

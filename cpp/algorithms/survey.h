// One pass over an interval matrix that learns what validation and the choice of a path need.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "base/threads.h"
#include "kernels/dispatch.h"

namespace ivmf {

template <class T>
Survey survey(IntervalView<const T> x, int threads) {
  constexpr Index kRun = 1024;
  if (x.cols() == 1 || (x.rows() > 1 && std::abs(x.lo.col_stride) > std::abs(x.lo.row_stride))) {
    x = x.transposed();
  }
  const auto kernel = kernels_for<T>().survey;
  bool valid = true, finite = true, point = true, non_negative = true;
#pragma omp parallel for collapse(2) num_threads(team_size(threads, 0.25 * x.rows() * x.cols())) \
    reduction(& : valid, finite, point, non_negative)
  for (Index i = 0; i < x.rows(); ++i) {
    for (Index j = 0; j < x.cols(); j += kRun) {
      const Index count = std::min(kRun, x.cols() - j);
      const auto contiguous = [&](View<const T> end, T* copy) -> const T* {
        if (end.col_stride == 1) return &end(i, j);
        for (Index k = 0; k < count; ++k) copy[k] = end(i, j + k);
        return copy;
      };
      T lo[kRun], hi[kRun];
      const Survey run = kernel(contiguous(x.lo, lo), contiguous(x.hi, hi), count);
      valid &= run.valid, finite &= run.finite, point &= run.point;
      non_negative &= run.non_negative;
    }
  }
  return {valid, finite, point, non_negative};
}

}  // namespace ivmf

// Cell-by-cell interval arithmetic, rounded outward.
#pragma once

#include "base/interval.h"
#include "base/rounding.h"
#include "base/threads.h"
#include "base/view.h"

namespace ivmf {

// out = operation(a, b), for three matrices of one shape.
template <class T, class Operation>
void elementwise(IntervalView<const T> a, IntervalView<const T> b, IntervalView<T> out,
                 Operation operation, int threads) {
#pragma omp parallel num_threads(team_size(threads, 1.0 * out.rows() * out.cols()))
  {
    const RoundUpward rounding;
#pragma omp for collapse(2)
    for (Index i = 0; i < out.rows(); ++i) {
      for (Index j = 0; j < out.cols(); ++j) {
        const Interval<T> cell =
            operation(Interval<T>{a.lo(i, j), a.hi(i, j)}, Interval<T>{b.lo(i, j), b.hi(i, j)});
        out.lo(i, j) = cell.lo;
        out.hi(i, j) = cell.hi;
      }
    }
  }
}

}  // namespace ivmf

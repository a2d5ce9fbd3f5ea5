// A sparse matrix times a dense one. Each entry fetches a row of the dense matrix at random, so
// that is taken in panels of columns that are narrow enough for the cache, one to a thread.
#pragma once

#include <algorithm>

#include "base/buffer.h"
#include "base/threads.h"
#include "kernels/dispatch.h"

namespace ivmf {

// out = A in, or Aᵀ in.
inline void sparse_product(SparseRows a, bool transposed, View<const double> in, View<double> out,
                           int threads) {
  const int team = team_size(threads, 1.0 * a.starts[a.rows] * in.cols);
  share_out(ceil_div(in.cols, kSparsePanel), team, [&](Index panel, Index end) {
    const Buffer<double> from(in.rows * kSparsePanel), to(out.rows * kSparsePanel);
    for (; panel < end; ++panel) {
      const Index left = panel * kSparsePanel, width = std::min(kSparsePanel, in.cols - left);
      for (Index i = 0; i < in.rows; ++i) {
        for (Index k = 0; k < kSparsePanel; ++k)
          from[i * kSparsePanel + k] = k < width ? in(i, left + k) : 0;
      }
      std::fill_n(to.data(), out.rows * kSparsePanel, 0.0);
      kernels().sparse_times_panel(a, transposed, from.data(), to.data());
      for (Index i = 0; i < out.rows; ++i) {
        for (Index k = 0; k < width; ++k) out(i, left + k) = to[i * kSparsePanel + k];
      }
    }
  });
}

}  // namespace ivmf

// A sparse matrix times a dense one. Each entry reaches a row of a dense matrix at random, so that
// is taken in panels whose rows are one cache line.
//
// Threads take runs of the sparse rows. Each run has sums of its own, and the runs depend on the
// matrix alone, so the result does not depend on the threads.
#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "base/buffer.h"
#include "base/threads.h"
#include "kernels/dispatch.h"

namespace ivmf {

// Returns run `run` of `runs`, which have about as many entries each, and the row where it begins.
inline std::pair<SparseRows, Index> run_of_rows(SparseRows a, Index run, Index runs) {
  const auto first_row = [&](Index r) {
    const Index entry = a.starts[a.rows] * r / runs;
    return r == runs ? a.rows : std::lower_bound(a.starts, a.starts + a.rows, entry) - a.starts;
  };
  const Index first = first_row(run);
  return {{first_row(run + 1) - first, a.starts + first, a.cols, a.values}, first};
}

// out = A in, Aᵀ in or AᵀA in.
inline void sparse_product(SparseForm form, SparseRows a, View<const double> in, View<double> out,
                           int threads) {
  constexpr Index kEntriesPerSum = 16, kMostRuns = 64;  // or adding the runs' sums costs too much
  const bool gathers = form != kTransposedProduct, scatters = form != kPlainProduct;
  const Index entries = a.starts[a.rows], cols = gathers ? in.rows : out.rows;
  const Index size = cols * kSparsePanel;
  const std::uint64_t affordable = entries / (kEntriesPerSum * cols + 1);
  const Index runs =
      scatters ? std::clamp<Index>(std::bit_floor(affordable), 2, kMostRuns) : threads;
  const int team = team_size(threads, 1.0 * entries * kSparsePanel);
  const Buffer<double> panel(gathers ? size : 0), sums(scatters ? runs * size : 0);
  // The kernel only reads this, unless it is `out`.
  const View<double> by_row = gathers ? out
                                      : View<double>{const_cast<double*>(in.data), in.rows, in.cols,
                                                     in.row_stride, in.col_stride};

  for (Index left = 0; left < in.cols; left += kSparsePanel) {
    const Index width = std::min(kSparsePanel, in.cols - left);
    share_out(gathers ? cols : 0, team, [&](Index j, Index end) {
      for (; j < end; ++j) {
        for (Index k = 0; k < kSparsePanel; ++k)
          panel[j * kSparsePanel + k] = k < width ? in(j, left + k) : 0;
      }
    });
    share_out(runs, team, [&](Index run, Index end) {
      for (; run < end; ++run) {
        const auto [rows, first] = run_of_rows(a, run, runs);
        SparsePanels panels{.in = panel.data(), .sums = nullptr, .by_row = {}};
        if (scatters) std::fill_n(panels.sums = &sums[run * size], size, 0.0);
        if (form != kGramProduct) panels.by_row = by_row.block(first, left, rows.rows, width);
        kernels().sparse_times_panel[form](rows, panels);
      }
    });
    share_out(scatters ? cols : 0, team, [&](Index j, Index end) {
      for (; j < end; ++j) {
        double total[kSparsePanel] = {};
        for (Index run = 0; run < runs; ++run) {
          for (Index k = 0; k < kSparsePanel; ++k)
            total[k] += sums[run * size + j * kSparsePanel + k];
        }
        for (Index k = 0; k < width; ++k) out(j, left + k) = total[k];
      }
    });
  }
}

}  // namespace ivmf

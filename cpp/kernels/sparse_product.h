// A sparse matrix A, its transpose or both, times one panel of a dense matrix.
#pragma once

#include "kernels/simd.h"

namespace ivmf {
namespace {

template <SparseForm kForm>
void sparse_times_panel(SparseRows a, SparsePanels panels) {
  constexpr int kStep = kLanes<double>, kVectors = kSparsePanel / kStep;
  const auto line = [](auto* panel, Index j, int v) {
    return panel + j * kSparsePanel + v * kStep;
  };
  const View<double> by_row = panels.by_row;
  for (Index i = 0; i < a.rows; ++i) {
    const Index first = a.starts[i], end = a.starts[i + 1];
    Vector<double> own[kVectors] = {};  // Row i of A in, or of the matrix that Aᵀ multiplies.
    double numbers[kSparsePanel] = {};

    if constexpr (kForm == kTransposedProduct) {
      for (Index k = 0; k < by_row.cols; ++k)
        numbers[k] = by_row.data[i * by_row.row_stride + k * by_row.col_stride];
      IVMF_UNROLL for (int v = 0; v < kVectors; ++v) own[v] = load(line(numbers, 0, v));
    } else {
      const auto add = [&](Index c, Vector<double>* sums) IVMF_INLINE_LAMBDA {
        IVMF_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] +=
            a.values[c] * load(line(panels.in, a.cols[c], v));
      };
      Vector<double> odd[kVectors] = {};  // Two sums run side by side.
      Index c = first;
      for (; c + 1 < end; c += 2) add(c, own), add(c + 1, odd);
      if (c < end) add(c, own);
      IVMF_UNROLL for (int v = 0; v < kVectors; ++v) own[v] += odd[v];
    }

    if constexpr (kForm == kPlainProduct) {
      IVMF_UNROLL for (int v = 0; v < kVectors; ++v) store(line(numbers, 0, v), own[v]);
      for (Index k = 0; k < by_row.cols; ++k)
        by_row.data[i * by_row.row_stride + k * by_row.col_stride] = numbers[k];
    } else {
      for (Index c = first; c < end; ++c) {
        const Index j = a.cols[c];
        const double value = a.values[c];
        IVMF_UNROLL for (int v = 0; v < kVectors; ++v)
            store(line(panels.sums, j, v), load(line(panels.sums, j, v)) + value * own[v]);
      }
    }
  }
}

}  // namespace
}  // namespace ivmf

// A sparse matrix, or its transpose, times one panel of a dense matrix.
#pragma once

#include "kernels/simd.h"

namespace ivmf {
namespace {

void sparse_times_panel(SparseRows a, bool transposed, const double* in, double* out) {
  constexpr int kStep = kLanes<double>, kVectors = kSparsePanel / kStep;
  const auto line = [](auto* panel, Index i, int v) {
    return panel + i * kSparsePanel + v * kStep;
  };
  for (Index i = 0; i < a.rows; ++i) {
    Vector<double> own[kVectors] = {};
    if (transposed) {
      IVMF_UNROLL for (int v = 0; v < kVectors; ++v) own[v] = load(line(in, i, v));
      for (Index c = a.starts[i], end = a.starts[i + 1]; c < end; ++c) {
        const Index j = a.cols[c];
        const double value = a.values[c];
        IVMF_UNROLL for (int v = 0; v < kVectors; ++v)
            store(line(out, j, v), load(line(out, j, v)) + value * own[v]);
      }
    } else {
      for (Index c = a.starts[i]; c < a.starts[i + 1]; ++c) {
        IVMF_UNROLL for (int v = 0; v < kVectors; ++v) own[v] +=
            a.values[c] * load(line(in, a.cols[c], v));
      }
      IVMF_UNROLL for (int v = 0; v < kVectors; ++v) store(line(out, i, v), own[v]);
    }
  }
}

}  // namespace
}  // namespace ivmf

// Stochastic gradient steps on one block of cells. For a cell with error e at each of its ends,
//
//   p += step * (mean of e q over the ends - decay p)       q += step * (e p - decay q)
#pragma once

#include "kernels/simd.h"

namespace ivmf {
namespace {

IVMF_INLINE void prefetch_line(SgdFactor factor, Index line, Index width) {
  for (Index k = 0; k < width; k += kSgdPadding)
    __builtin_prefetch(factor.rows + line * width + k, 1);
  __builtin_prefetch(factor.lines + line, 1);
}

// kWidth is the width where that is known at compile time, and otherwise 0.
template <SgdLoss loss, Index kWidth>
void descend(const SgdCell* cells, Index count, SgdFactor left, SgdFactor right, Index any_width,
             float bias_decay) {
  constexpr int kEnds = loss == kBothEnds ? 2 : 1, kStep = kLanes<float>;
  constexpr Index kRowLookahead = 32, kColLookahead = 8;
  const Index width = kWidth ? kWidth : any_width;
  for (const SgdCell* next = cells; next < cells + count; ++next) {
    // In a large matrix, rows come from far memory and columns from the second-level cache.
    const Index to_last = cells + count - 1 - next;
    prefetch_line(left, next[min(kRowLookahead, to_last)].row, width);
    prefetch_line(right, Index{next[min(kColLookahead, to_last)].col} * kEnds, width);

    const SgdCell cell = *next;
    float* __restrict p = left.rows + cell.row * width;
    float* __restrict q = right.rows + Index{cell.col} * kEnds * width;
    SgdLine* __restrict row = left.lines + cell.row;
    SgdLine* __restrict cols = right.lines + Index{cell.col} * kEnds;

    float errors[kEnds];
    IVMF_UNROLL for (int end = 0; end < kEnds; ++end) {
      Vector<float> products = load(p) * load(q + end * width);
      for (Index k = kStep; k < width; k += kStep)
        products += load(p + k) * load(q + end * width + k);
      const float estimate = sum_lanes<float>(products) + (row->bias + cols[end].bias);
      const float target = loss == kDistance ? min(max(estimate, cell.lo), cell.hi)
                           : end == 0        ? cell.lo
                                             : cell.hi;
      errors[end] = target - estimate;
    }

    for (Index k = 0; k < width; k += kStep) {
      const Vector<float> old_p = load(p + k);
      Vector<float> new_p = (1 - row->step * row->decay) * old_p;
      IVMF_UNROLL for (int end = 0; end < kEnds; ++end) {
        const SgdLine& col = cols[end];
        const Vector<float> old_q = load(q + end * width + k);
        new_p += row->step / kEnds * errors[end] * old_q;
        store(q + end * width + k,
              (1 - col.step * col.decay) * old_q + col.step * errors[end] * old_p);
      }
      store(p + k, new_p);
    }

    const auto learn = [bias_decay](SgdLine& line, float error, float share) {
      line.bias += share * line.bias_step * (error - bias_decay * line.decay * line.bias);
      line.squared_error += share * error * error;
    };
    IVMF_UNROLL for (int end = 0; end < kEnds; ++end) {
      learn(*row, errors[end], 1.0f / kEnds);
      learn(cols[end], errors[end], 1);
    }
  }
}

template <SgdLoss loss>
void sgd(const SgdCell* cells, Index count, SgdFactor p, SgdFactor q, Index width,
         float bias_decay) {
  const SgdKernel unrolled = width == 16   ? descend<loss, 16>
                             : width == 32 ? descend<loss, 32>
                             : width == 64 ? descend<loss, 64>
                                           : descend<loss, 0>;
  unrolled(cells, count, p, q, width, bias_decay);
}

}  // namespace
}  // namespace ivmf

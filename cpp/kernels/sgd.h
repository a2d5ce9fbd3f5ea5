// Stochastic gradient steps on one block of cells. For a cell with error e at each of its ends,
//
//   p = keep p + step * (mean of e q over the ends)       q = keep q + step * e p
#pragma once

#include "kernels/simd.h"

namespace ivmf {
namespace {

IVMF_INLINE void prefetch_line(SgdFactor factor, Index line, Index width) {
  for (Index k = 0; k < width; k += kSgdPadding)
    __builtin_prefetch(factor.rows + line * width + k, 1);
  __builtin_prefetch(factor.lines + line, 1);
}

// Returns the share of a cell's error that a step removes, to first order.
IVMF_INLINE float reach(const float* p, float p_step, const float* q, float q_step, Index width) {
  Vector<float> p_squares = {}, q_squares = {};
  for (Index k = 0; k < width; k += kLanes<float>) {
    p_squares += load(p + k) * load(p + k);
    q_squares += load(q + k) * load(q + k);
  }
  return sum_lanes<float>(p_step * q_squares + q_step * p_squares);
}

// kWidth is the width where that is known at compile time, and otherwise 0.
template <SgdLoss loss, Index kWidth>
void descend(const SgdCell* cells, Index count, SgdFactor left, SgdFactor right, Index any_width,
             bool capped) {
  constexpr int kEnds = loss == kBothEnds ? 2 : 1, kStep = kLanes<float>;
  const Index width = kWidth ? kWidth : any_width;
  for (const SgdCell* next = cells; next < cells + count; ++next) {
    // In a large matrix, rows come from far memory and columns from the second-level cache.
    prefetch_line(left, next[kSgdLookahead].row, width);
    prefetch_line(right, Index{next[kSgdLookahead / 2].col} * kEnds, width);

    const SgdCell cell = *next;
    float* __restrict p = left.rows + cell.row * width;
    float* __restrict q = right.rows + Index{cell.col} * kEnds * width;
    SgdLine *row_line = left.lines + cell.row, *col_lines = right.lines + Index{cell.col} * kEnds;
    // Copies, or each store to a factor would make the compiler read them again.
    const SgdLine row = *row_line, cols[] = {col_lines[0], col_lines[kEnds - 1]};

    float errors[kEnds], moves[kEnds];
    IVMF_UNROLL for (int end = 0; end < kEnds; ++end) {
      Vector<float> products = load(p) * load(q + end * width);
      for (Index k = kStep; k < width; k += kStep)
        products += load(p + k) * load(q + end * width + k);
      const float estimate = sum_lanes<float>(products) + (row.bias + cols[end].bias);
      const float target = loss == kDistance ? min(max(estimate, cell.lo), cell.hi)
                           : end == 0        ? cell.lo
                                             : cell.hi;
      moves[end] = errors[end] = target - estimate;
      if (capped) {
        const float share = reach(p, row.step, q + end * width, cols[end].step, width);
        if (share > 1) moves[end] /= share;
      }
    }

    for (Index k = 0; k < width; k += kStep) {
      const Vector<float> old_p = load(p + k);
      Vector<float> new_p = row.keep * old_p;
      IVMF_UNROLL for (int end = 0; end < kEnds; ++end) {
        const Vector<float> old_q = load(q + end * width + k);
        new_p += row.step / kEnds * moves[end] * old_q;
        store(q + end * width + k, cols[end].keep * old_q + cols[end].step * moves[end] * old_p);
      }
      store(p + k, new_p);
    }

    const auto learn = [](const SgdLine& line, float error, float square, SgdLine& to) {
      to.bias = line.bias_keep * line.bias + line.bias_step * error;
      to.squared_error = line.squared_error + square;
    };
    const auto mean = [](const float* x) { return kEnds == 1 ? x[0] : (x[0] + x[kEnds - 1]) / 2; };
    float squares[kEnds];
    IVMF_UNROLL for (int end = 0; end < kEnds; ++end) {
      squares[end] = errors[end] * errors[end];
      learn(cols[end], errors[end], squares[end], col_lines[end]);
    }
    learn(row, mean(errors), mean(squares), *row_line);
  }
}

template <SgdLoss loss>
void sgd(const SgdCell* cells, Index count, SgdFactor p, SgdFactor q, Index width, bool capped) {
  const SgdKernel unrolled = width == 16   ? descend<loss, 16>
                             : width == 32 ? descend<loss, 32>
                             : width == 64 ? descend<loss, 64>
                                           : descend<loss, 0>;
  unrolled(cells, count, p, q, width, capped);
}

}  // namespace
}  // namespace ivmf

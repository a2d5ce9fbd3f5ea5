// The last stage of the interval product: one tile, held in registers.
//
// For a = [al, ah] and b = [bl, bh], the largest product is max(al * b, ah * b), where each end of
// a takes bh if it is non-negative and bl otherwise. Packing has already made that choice, so the
// loop has no branch.
#pragma once

#include "kernels/simd.h"

namespace ivmf {
namespace {

// sum + max(p * x, q * y)
template <ProductForm form, class T>
IVMF_INLINE Vector<T> add_larger(Vector<T> sum, T p, Vector<T> x, T q, Vector<T> y) {
  if constexpr (form == kUnbounded) {
    const Vector<T> px = p * x, qy = q * y, zero{};
    return sum + max(px == px ? px : zero, qy == qy ? qy : zero);
  } else {
    return max(sum + p * x, sum + q * y);
  }
}

template <class T, ProductForm form, int Rows, int Vectors>
void add_terms(Index depth, const T* left, const std::uint8_t* planes, const T* right, T* minus_lo,
               T* hi, Index row_stride) {
  constexpr int kCols = Vectors * kLanes<T>;
  Vector<T> down[Rows][Vectors], up[Rows][Vectors];
  IVMF_UNROLL for (int i = 0; i < Rows; ++i) {
    IVMF_UNROLL for (int v = 0; v < Vectors; ++v) {
      down[i][v] = load(minus_lo + i * row_stride + v * kLanes<T>);
      up[i][v] = load(hi + i * row_stride + v * kLanes<T>);
    }
  }
  for (Index k = 0; k < depth; ++k, left += 2 * Rows, planes += 2 * Rows, right += 2 * kCols) {
    IVMF_UNROLL for (int i = 0; i < Rows; ++i) {
      const T p = left[2 * i], q = left[2 * i + 1];
      const Index p_up = planes[2 * i], q_up = planes[2 * i + 1];
      IVMF_UNROLL for (int v = 0; v < Vectors; ++v) {
        const T* b = right + v * kLanes<T>;
        if constexpr (form == kPairedEnds) {
          down[i][v] += p * load(b);
          up[i][v] += q * load(b + kCols);
        } else if constexpr (form == kPointLeft) {
          down[i][v] += p * load(b + kCols - p_up);
          up[i][v] += p * load(b + p_up);
        } else {
          down[i][v] =
              add_larger<form>(down[i][v], p, load(b + kCols - p_up), q, load(b + kCols - q_up));
          up[i][v] = add_larger<form>(up[i][v], p, load(b + p_up), q, load(b + q_up));
        }
      }
    }
  }
  IVMF_UNROLL for (int i = 0; i < Rows; ++i) {
    IVMF_UNROLL for (int v = 0; v < Vectors; ++v) {
      store(minus_lo + i * row_stride + v * kLanes<T>, down[i][v]);
      store(hi + i * row_stride + v * kLanes<T>, up[i][v]);
    }
  }
}

// Three quarters of the registers hold the tile. Paired ends reuse each vector of the right operand
// down a tall tile; the other forms reload it for every row, and do better with a wide one.
template <class T, ProductForm form>
constexpr ProductKernel<T> product_kernel() {
  constexpr int kVectors = form == kPairedEnds ? 2 : kRegisters == 32 ? 4 : 3;
  constexpr int kRows = kRegisters * 3 / 4 / (2 * kVectors);
  return {kRows, kVectors * kLanes<T>, add_terms<T, form, kRows, kVectors>};
}

}  // namespace
}  // namespace ivmf

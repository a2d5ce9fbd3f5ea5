// The contract between the algorithms, which are compiled once, and the vector kernels, which are
// compiled per instruction set. It holds plain data only: see simd.h for the reason.
#pragma once

#include <cstdint>

#include "base/view.h"

namespace ivmf {

// What is known about the operands of a product, from cheapest to dearest.
enum ProductForm {
  kPairedEnds,  // lower ends meet lower ends and upper meet upper: 2 FMAs a term
  kPointLeft,   // the left operand has no width: 2 FMAs
  kAnySigns,    // 4 FMAs and 2 maxima
  kUnbounded,   // as kAnySigns, with 0 * inf = 0
  kProductForms
};

// Adds `depth` terms to one tile of upper bounds on -lo and on hi. Rounding must be upward.
//
//   right   depth x 2 x cols    the planes -lo and hi of the right operand
//   left    depth x rows x 2    the ends of the left operand: as they are for kPairedEnds,
//                               otherwise their magnitudes
//   planes  depth x rows x 2    for each of those ends, the offset (0 or cols) of the plane that
//                               makes its product largest; the other makes it smallest
template <class T>
struct ProductKernel {
  Index rows, cols;
  void (*add_terms)(Index depth, const T* left, const std::uint8_t* planes, const T* right,
                    T* minus_lo, T* hi, Index row_stride);
};

// The state of a shortest-path search over the columns of a cost matrix.
struct Frontier {
  Index size;
  const double* price;  // -inf once a column is settled
  const double* taken;  // inf for an assigned column and 0 for a free one
  double* distance;     // inf once a column is settled
  Index* previous_row;
};

// Relaxes the frontier through `row`, whose reduced costs are costs - price + shift, and returns a
// nearest column: a free one if there is a tie, and -1 if none is reachable.
using RelaxKernel = Index (*)(const Frontier& frontier, Index row, const double* costs,
                              double shift);

template <class T>
struct TypedKernels {
  ProductKernel<T> product[kProductForms];
};

struct Kernels {
  TypedKernels<float> f32;
  TypedKernels<double> f64;
  RelaxKernel relax;
};

extern const Kernels baseline_kernels, avx2_kernels, avx512_kernels;

}  // namespace ivmf

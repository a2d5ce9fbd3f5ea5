// The part of the kernels' contract that does linear algebra for all components of a mixture at
// once, one in each lane of a vector. Like table.h, it holds plain data only.
#pragma once

#include "base/view.h"

namespace ivmf {

constexpr int kComponents = 8;

// One number for each component.
struct Lanes {
  double of[kComponents];
};

// Symmetric and triangular matrices are packed: row i of the lower triangle starts here.
static constexpr Index triangle(Index i) { return i * (i + 1) / 2; }

// What is left of a normal distribution without some of its variables.
struct Marginal {
  Lanes* factor;    // L, where LᵀL is their block of the precision
  Lanes* shift;     // L⁻ᵀ times their part of the pull
  Lanes* log_root;  // log det L
  Lanes* distance;  // loses the squared length of `shift`, which is due to their present values
};

// All matrices are n x n, and L, T and G are lower triangular.
struct LaneKernels {
  // y = A (x - centre), for one x in all lanes. Writes x - centre to `offset`, and its product with
  // y to `distance`.
  void (*pull)(const Lanes* a, Index n, const double* x, const Lanes* centre, Lanes* offset,
               Lanes* y, Lanes* distance);
  // Overwrites A with L, where A = LᵀL.
  void (*factor)(Lanes* a, Index n);
  // x becomes L⁻¹x, or L⁻ᵀx.
  void (*solve)(const Lanes* l, Index n, Lanes* x);
  void (*solve_transposed)(const Lanes* l, Index n, Lanes* x);
  // T becomes L⁻¹T.
  void (*divide)(const Lanes* l, Index n, Lanes* t);
  // A = GGᵀ.
  void (*square)(const Lanes* g, Index n, Lanes* a);
  // Writes log det L.
  void (*log_determinant)(const Lanes* l, Index n, Lanes* out);
  // Integrates n variables, whose numbers are the rising `picks`, out of the normal distribution
  // with precision A, at a point where `pull` gave y.
  void (*marginalise)(const Lanes* a, const Lanes* y, const Index* picks, Index n, Marginal out);
  // out = exp(log_weight - log_root - power log(freedom + distance) - top), where `top`, which is
  // returned, makes the greatest lane 1.
  double (*odds)(const Lanes* log_weight, const Lanes* log_root, double power, double freedom,
                 const Lanes* distance, Lanes* out);
};

}  // namespace ivmf

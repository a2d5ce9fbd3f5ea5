// A cell's value and noise in each posterior draw. The draws are floats, and their sums doubles.
#pragma once

#include "kernels/approximate.h"

namespace ivmf {
namespace {

IVMF_INLINE Doubles widen(const float* from) {
  Doubles v;
  for (int i = 0; i < kLanes<double>; ++i) v[i] = from[i];
  return v;
}

// Returns a vector whose lanes add up to the value in one draw. It reads into the next few draws.
IVMF_INLINE Doubles value_terms(const CellDraws& cell, Index draw) {
  const float *p = cell.row + draw * cell.width, *q = cell.col + draw * cell.width;
  const Index rank = cell.width - 2, whole = rank & -kLanes<double>;
  Doubles numbers;
  for (int i = 0; i < kLanes<double>; ++i) numbers[i] = i;
  const Doubles a = widen(p + whole), b = widen(q + whole), bias = splat<double>(rank - whole);
  Doubles sum = numbers < bias ? a * b : numbers == bias ? a + b : Doubles{};
  for (Index k = 0; k < whole; k += kLanes<double>) sum += widen(p + k) * widen(q + k);
  return sum;
}

// So many draws at the end are too near it for value_terms.
constexpr Index kLastDraws = kLanes<double> / 2;

IVMF_INLINE double value(const CellDraws& cell, Index draw) {
  const float *p = cell.row + draw * cell.width, *q = cell.col + draw * cell.width;
  const Index rank = cell.width - 2;
  double sum = double{p[rank]} + q[rank];
  for (Index k = 0; k < rank; ++k) sum += double{p[k]} * q[k];
  return sum;
}

double mean_value(CellDraws cell) {
  Doubles terms = {};
  Index d = 0;
  for (; d + kLastDraws < cell.count; ++d) terms += value_terms(cell, d);
  double sum = sum_lanes<double>(terms);
  for (; d < cell.count; ++d) sum += value(cell, d);
  return sum / cell.count;
}

void list_normals(CellDraws cell, double* centres, double* spreads) {
  Index d = 0;
  for (; d + kLastDraws < cell.count; ++d) centres[d] = sum_lanes<double>(value_terms(cell, d));
  for (; d < cell.count; ++d) centres[d] = value(cell, d);
  for (d = 0; d < cell.count; ++d) {
    const Index noise = (d + 1) * cell.width - 1;
    spreads[d] = double{cell.row[noise]} * cell.col[noise];
  }
}

}  // namespace
}  // namespace ivmf

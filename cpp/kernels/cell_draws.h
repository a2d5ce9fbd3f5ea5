// A cell's value and noise in each posterior draw. The draws are floats, and their sums doubles.
#pragma once

#include "kernels/approximate.h"

namespace ivmf {
namespace {

// Loads floats as doubles, of which only `left` may be read.
IVMF_INLINE Doubles widen(const float* from, Index left) {
  Doubles v = {};
  if (left >= kLanes<double>) [[likely]] {
    for (int i = 0; i < kLanes<double>; ++i) v[i] = from[i];
  } else {
    for (int i = 0; i < left; ++i) v[i] = from[i];
  }
  return v;
}

// Returns a vector whose lanes add up to the cell's value in one draw.
IVMF_INLINE Doubles value_terms(const CellDraws& cell, Index draw) {
  const Index rank = cell.width - 2, size = cell.count * cell.width;
  Doubles sum = {};
  Index at = draw * cell.width, left = rank;
  const auto row = [&] { return widen(cell.row + at, size - at); };
  const auto col = [&] { return widen(cell.col + at, size - at); };
  for (; left >= kLanes<double>; left -= kLanes<double>, at += kLanes<double>) sum += row() * col();
  Doubles numbers;
  for (int i = 0; i < kLanes<double>; ++i) numbers[i] = i;
  const double bias = rank % kLanes<double>;
  return sum + (numbers < bias ? row() * col() : numbers == bias ? row() + col() : Doubles{});
}

double mean_value(CellDraws cell) {
  Doubles sum = {};
  for (Index d = 0; d < cell.count; ++d) sum += value_terms(cell, d);
  return sum_lanes<double>(sum) / cell.count;
}

void list_normals(CellDraws cell, double* centres, double* spreads) {
  for (Index d = 0; d < cell.count; ++d) {
    const Index noise = (d + 1) * cell.width - 1;
    centres[d] = sum_lanes<double>(value_terms(cell, d));
    spreads[d] = double{cell.row[noise]} * cell.col[noise];
  }
}

}  // namespace
}  // namespace ivmf

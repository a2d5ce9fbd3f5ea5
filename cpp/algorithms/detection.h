// The factor model's blanks under a detection curve: draws of their values, and the curve's scores.
#pragma once

#include <cstdint>

#include "kernels/dispatch.h"

namespace ivmf {

// A matrix's blanks, and what one state of the sampler expects of them.
struct Blanks {
  Index rows;
  const Index* starts;  // Row i has the blanks from starts[i] up to starts[i + 1].
  const std::int32_t* cols;
  const double *row_factors, *col_factors;  // as in row_solve.h
  Index rank;
  const double *row_noise, *col_noise;  // A cell's standard deviation is their product.
  const double* thresholds;             // one for each row
  DetectionCurve curve;
};

// A blank's random stream is keyed by the seed and its place in the whole matrix, in which these
// rows and columns start here. If `one_row` is set, all rows have the same streams.
struct BlankStreams {
  std::uint64_t seed;
  Index first_row, first_col;
  bool one_row;
};

// Draws each blank's value, given that it is blank.
//
// Values far under the threshold follow the factors, and would then hold them in place. So if the
// `last` values are not null, those take an overrelaxed step from there, which carries both along.
void draw_blanks(const Blanks& blanks, BlankStreams streams, const double* last, double* out,
                 int threads);

// Writes each row's scores. Its detected `values` start at `starts`, as its blanks do.
void score_curve(const Blanks& blanks, const Index* starts, const double* values, CurveScores* out,
                 int threads);

}  // namespace ivmf

// Half a sweep of ALS or of Gibbs sampling: every line of one factor, given the other factor.
//
// A factor has one row for each line, holding `rank` numbers and then a bias. The model's value for
// a cell is p·q plus both biases. Lines are independent, so threads do not change the result.
#pragma once

#include <cstdint>
#include <span>

#include "algorithms/lines.h"
#include "algorithms/processes.h"
#include "base/threads.h"

namespace ivmf {

struct HalfSweep {
  const Lines& lines;
  double* own;          // their factor, updated in place
  const double* other;  // length x (rank + 1)
  Index length, rank;
  bool biases;                     // otherwise the biases are left as they are
  const double *precision, *mean;  // rank + 1 each: the ridge, or the Gaussian prior
  double relaxation;  // in [1, 2): each move is stretched by this, which speeds both up
  double* out;        // one number for each line
  int threads;
  const Poll& poll;
  // If not null, each of these has some cells of every line, and gets every line's result.
  const Ranks* ranks;
};

// Lowers, for each line x,
//
//   ½ Σ distance(value, cell)² + ½ Σ precision (x - mean)²
//
// by up to `steps` Newton steps with a line search, and writes that objective to `out`. The last
// step is stretched only where that still lowers the objective.
void solve_lines(const HalfSweep& sweep, int steps);

// A cell's noise has the precision level * own[line] * other[position]. A priori, a line's weight
// is Gamma(shape, rate = shape).
struct Noise {
  double shape;
  double* own;
  const double* other;
  // A measured cell may be an outlier, as base/evidence.h says, if it is `suspect` deviations from
  // its expected value, unless its own size is under `plausible`.
  double suspect, plausible;
};

// How lines' priors differ from the sweep's.
struct LinePriors {
  // This many first numbers of a line are their own prior mean, so a huge precision holds them.
  Index pinned;
  const double* own;  // if not null, each line's means and then its precisions
};

// A line's random stream is keyed by the step's seed and its number in the whole matrix, in which
// line 0 is `first`. If `one` is set, all have the same, so a draw does not depend on where it
// stands.
struct Streams {
  Index first;
  bool one;
};

// A step's `level` scales all precisions of the noise.
struct GibbsStep {
  double level;
  std::uint64_t seed;
};

// For each line and step, draws the value in each interval or outlier, then the line, and then its
// noise.own. The sum of the squared residuals, weighted by noise.other, goes to `out`.
//
// If `full` is not 0, all lines with so many measured cells have them at the same positions. Their
// equations then differ only in the right sides, which saves most of the work.
void draw_lines(const HalfSweep& sweep, Noise noise, LinePriors priors, Streams streams,
                std::span<const GibbsStep> steps, Index full);

}  // namespace ivmf

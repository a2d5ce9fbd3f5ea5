// What a cell says about its true value: the likelihood of both samplers. Its Python side is
// ivmf/completion/data/evidence.py.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/random.h"

namespace ivmf {

// The value lies between the ends. A censored one has one open end, and a missing one has two.
struct Evidence {
  double lo, hi;

  bool is_exact() const { return lo == hi; }
  bool is_missing() const { return std::isinf(lo) & std::isinf(hi); }
  bool is_interval() const { return !is_exact() & !is_missing(); }
  double nearest(double value) const { return std::clamp(value, lo, hi); }

  // The same evidence about f(value), for a rising linear f.
  template <class Linear>
  Evidence map(Linear f) const {
    return {f(lo), f(hi)};
  }

  // Draws a value that is standard normal but for this evidence.
  double draw(Random& random) const { return random.truncated_normal(lo, hi); }
};

// An exact cell may be an outlier: a mistake, such as a misplaced decimal point, that says nothing
// of the true value. Those are few, so a line with more strange cells than this is itself unusual.
constexpr bool may_be_outliers(Index outliers, Index measured) {
  return 3 * outliers <= measured && outliers <= 2 + measured / 50;
}

// Draws whether a standardised value is an outlier, which has a broad Cauchy distribution, given
// the log of the density that it has if it is sound.
inline bool draw_outlier(double value, double log_density, Random& random) {
  constexpr double kShare = 1e-4, kWidth = 5;
  const double density = kShare * kWidth / std::numbers::pi / (kWidth * kWidth + value * value);
  return random.uniform() * (density + std::exp(log_density)) <= density;
}

}  // namespace ivmf

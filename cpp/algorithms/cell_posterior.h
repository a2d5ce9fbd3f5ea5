// The posterior of one cell: an even mixture of normals, one for each kept draw, each truncated to
// the cell's interval. What lies beyond an edge is then stretched, by a factor for each draw, as
// ivmf/completion/choices/tails.py describes.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/dispatch.h"

namespace ivmf {

// With infinite edges nothing is stretched, and the factors are not read.
struct Stretch {
  double low = -INFINITY, high = INFINITY;
  const double* factors = nullptr;
};

class CellPosterior {
 public:
  CellPosterior(const CellNormals& cell, const Stretch& stretch)
      : cell_(cell), stretch_(stretch), moments_(kernels_.truncate(cell)) {}

  // Before the stretch, whose factors have a median of 1.
  double mean() const { return std::clamp(moments_.mean, cell_.lo, cell_.hi); }

  double above(double x) const {
    return x <= cell_.lo ? 1 : x >= cell_.hi ? 0 : std::clamp(1 - at(x).below, 0.0, 1.0);
  }

  // Newton's method inside Cantelli's bounds, from the normal with these moments, whose quantile
  // is `deviations` from its mean.
  double quantile(double level, double deviations) const {
    const double mean = this->mean(), spread = std::sqrt(moments_.variance);
    double low = std::max(cell_.lo, least(mean - spread * std::sqrt((1 - level) / level)));
    double high = std::min(cell_.hi, most(mean + spread * std::sqrt(level / (1 - level))));
    double x = mean + deviations * spread;
    while (high - low > 1e-6 * spread + 1e-15 * std::abs(mean)) {
      if (!(low < x && x < high)) x = (low + high) / 2;
      const auto [below, density] = at(x);
      (below < level ? low : high) = x;
      const double step = (level - below) / density;
      x += step;
      if (std::abs(step) < 3e-3 * spread) break;  // the error left is about its square
    }
    return std::clamp(x, cell_.lo, cell_.hi);
  }

 private:
  Local at(double x) const {
    if (stretch_.low <= x && x <= stretch_.high) return kernels_.at(cell_, x);
    const bool down = x < stretch_.low;
    const double edge = down ? stretch_.low : stretch_.high, end = down ? cell_.lo : cell_.hi;
    const Stretched place{edge, x - edge, (x - edge) / (end - edge), stretch_.factors};
    return kernels_.at_stretched(cell_, place);
  }

  // Bounds on where any draw's stretch takes x.
  double least(double x) const {
    return x < stretch_.low ? farthest(x, stretch_.low) : std::min(x, stretch_.high);
  }
  double most(double x) const {
    return x > stretch_.high ? farthest(x, stretch_.high) : std::max(x, stretch_.low);
  }
  double farthest(double x, double edge) const {
    const double factor = *std::max_element(stretch_.factors, stretch_.factors + cell_.count);
    return edge + (x - edge) * std::max(factor, 1.0);
  }

  PosteriorKernels kernels_ = kernels().posterior;
  CellNormals cell_;
  Stretch stretch_;
  Moments moments_;
};

}  // namespace ivmf

// The posterior of one cell: an even mixture of normals, one for each kept draw, each truncated to
// the cell's interval.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

namespace ivmf {

// A normal distribution truncated to [lo, hi], accurate however far in a tail that lies.
class TruncatedNormal {
 public:
  TruncatedNormal() = default;
  TruncatedNormal(double centre, double spread, double lo, double hi)
      : centre_(centre), spread_(centre - lo > hi - centre ? -spread : spread) {
    // A negative spread mirrors the axis, so that the bulk of [a, b] is always on the right.
    a_ = standardise(spread_ > 0 ? lo : hi);
    b_ = standardise(spread_ > 0 ? hi : lo);
    edge_ = std::max(a_, 0.0);
    tail_a_ = tail(a_);
    mass_ = tail_a_ - tail(b_);
  }

  struct Moments {
    double mean, variance;
  };
  Moments moments() const {
    const auto moment = [&](double z) { return std::isinf(z) ? 0 : z * density(z); };
    const double mean = flat() ? (a_ + b_) / 2 : (density(a_) - density(b_)) / mass_;
    const double variance = flat() ? 0 : 1 + (moment(a_) - moment(b_)) / mass_ - mean * mean;
    return {centre_ + spread_ * mean, spread_ * spread_ * std::max(variance, 0.0)};
  }

  struct Local {
    double below, density;
  };
  Local at(double x) const {
    const double z = std::clamp(standardise(x), a_, b_);
    const double share = flat() ? (z - a_) / (b_ - a_) : (tail_a_ - tail(z)) / mass_;
    const double height = flat() ? 1 / (b_ - a_) : density(z) / mass_;
    return {spread_ > 0 ? share : 1 - share, height / std::abs(spread_)};
  }

 private:
  static constexpr double kPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

  double standardise(double x) const { return (x - centre_) / spread_; }
  bool flat() const { return (b_ - a_) * (1 + edge_) < 1e-6; }

  // The density and the upper tail, both times exp(edge² / 2), so that neither underflows.
  double density(double z) const {
    return std::isinf(z) ? 0 : kPeak * std::exp((edge_ - z) * (edge_ + z) / 2);
  }
  double tail(double z) const {
    if (std::isinf(z)) return z < 0;
    if (z < 25) {
      const double plain = std::erfc(z / std::numbers::sqrt2) / 2;
      return edge_ == 0 ? plain : plain * std::exp(edge_ * edge_ / 2);
    }
    return density(z) / (z + 1 / (z + 2 / (z + 3 / (z + 4 / (z + 5 / z)))));  // Laplace's fraction
  }

  double centre_, spread_, a_, b_, edge_, tail_a_, mass_;
};

class Mixture {
 public:
  Mixture(std::span<const TruncatedNormal> parts, double lo, double hi)
      : parts_(parts), lo_(lo), hi_(hi) {}

  TruncatedNormal::Moments moments() const {
    double mean = 0, scatter = 0, count = 0;
    for (const TruncatedNormal& part : parts_) {
      const auto one = part.moments();
      const double step = one.mean - mean;
      mean += step / ++count;
      scatter += one.variance + step * (one.mean - mean);
    }
    return {std::clamp(mean, lo_, hi_), scatter / count};
  }

  TruncatedNormal::Local at(double x) const {
    TruncatedNormal::Local sum{};
    for (const TruncatedNormal& part : parts_) {
      const auto one = part.at(x);
      sum.below += one.below, sum.density += one.density;
    }
    return {sum.below / parts_.size(), sum.density / parts_.size()};
  }

  // Newton's method inside Cantelli's bounds, from the normal with these moments, whose quantile
  // is `deviations` from its mean.
  double quantile(double level, double deviations) const {
    const auto [mean, variance] = moments();
    const double spread = std::sqrt(variance);
    double low = std::max(lo_, mean - spread * std::sqrt((1 - level) / level));
    double high = std::min(hi_, mean + spread * std::sqrt(level / (1 - level)));
    double x = mean + deviations * spread;
    while (high - low > 1e-6 * spread + 1e-15 * std::abs(mean)) {
      if (!(low < x && x < high)) x = (low + high) / 2;
      const auto [below, density] = at(x);
      (below < level ? low : high) = x;
      const double step = (level - below) / density;
      x += step;
      if (std::abs(step) < 3e-3 * spread) break;  // the error left is about its square
    }
    return std::clamp(x, lo_, hi_);
  }

 private:
  std::span<const TruncatedNormal> parts_;
  double lo_, hi_;
};

}  // namespace ivmf

// Random streams that depend on a key alone, and so not on which thread or rank draws them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <utility>

#include "base/view.h"

namespace ivmf {

// SplitMix64 (Steele, Lea and Flood, OOPSLA 2014).
class Random {
 public:
  Random(std::uint64_t seed, std::uint64_t stream) : state_(mix(mix(seed) + kGolden * stream)) {}

  std::uint64_t bits() { return mix(state_ += kGolden); }

  // In [0, size).
  Index below(Index size) { return static_cast<unsigned __int128>(bits()) * size >> 64; }

  // In (0, 1).
  double uniform() { return (static_cast<std::int64_t>(bits() >> 12) + 0.5) * 0x1p-52; }

  // Marsaglia's polar method, which makes two at a time.
  double normal() {
    if (std::exchange(has_spare_, !has_spare_)) return spare_;
    double pair[2];
    fill_pairs(pair, 1);
    spare_ = pair[1];
    return pair[0];
  }

  // Writes the next values of normal(), times `spread`.
  void normals(std::span<double> out, double spread) {
    const Index first = has_spare_ && !out.empty(), pairs = (out.size() - first) / 2;
    if (first) out.front() = normal();
    fill_pairs(out.data() + first, pairs);
    if (first + 2 * pairs < std::ssize(out)) out.back() = normal();
    for (double& z : out) z *= spread;
  }

  // A standard normal given that it lies in [lo, hi], by rejection (Robert, Statistics and
  // Computing 5, 1995), which is exact at any depth in the tail. Each branch accepts over a
  // quarter of its proposals.
  double truncated_normal(double lo, double hi) {
    if (!(lo < hi)) return lo;
    if (-lo > hi) return -truncated_normal(-hi, -lo);
    const double mode = std::max(lo, 0.0);
    const double rate = mode > 1e9 ? mode : mode / 2 + std::sqrt(mode * mode / 4 + 1);
    while (true) {
      if ((hi - lo) * rate < 2) {
        const double x = lo + (hi - lo) * uniform();
        if (accept((x - mode) * (x / 2 + mode / 2))) return x;
      } else if (lo < 0) {
        const double x = normal();
        if (lo <= x && x <= hi) return x;
      } else {
        const double step = -std::log(uniform()) / rate, excess = step - 1 / rate;
        if (lo + step <= hi && accept(excess * excess / 2)) return lo + step;
      }
    }
  }

  // Marsaglia and Tsang's method (ACM TOMS 26, 2000), for a shape of at least 1 and a rate of 1.
  double gamma(double shape) {
    const double d = shape - 1.0 / 3, c = 1 / std::sqrt(9 * d);
    while (true) {
      const double x = normal(), root = 1 + c * x, v = root * root * root;
      if (root <= 0) continue;
      const double u = uniform(), squeeze = 1 - 0.0331 * (x * x) * (x * x);
      if (u <= squeeze || std::log(u) <= x * x / 2 - d * (v - 1 - std::log(v))) return d * v;
    }
  }

  template <class T>
  void shuffle(T* items, Index size) {
    for (Index i = size - 1; i > 0; --i) std::swap(items[i], items[below(i + 1)]);
  }

 private:
  static constexpr std::uint64_t kGolden = 0x9e3779b97f4a7c15;

  static std::uint64_t mix(std::uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

  // Finding all points in the disc first leaves no branch to mispredict between the logarithms.
  void fill_pairs(double* out, Index pairs) {
    const auto radius2 = [](const double* p) { return p[0] * p[0] + p[1] * p[1]; };
    for (double* p = out; p < out + 2 * pairs; p += 2 * (radius2(p) < 1))
      p[0] = 2 * uniform() - 1, p[1] = 2 * uniform() - 1;
    for (double* p = out; p < out + 2 * pairs; p += 2) {
      const double stretch = std::sqrt(-2 * std::log(radius2(p)) / radius2(p));
      p[0] *= stretch, p[1] *= stretch;
    }
  }

  // True with probability exp(-cost), which is at least 1 - cost.
  bool accept(double cost) {
    const double u = uniform();
    return u <= 1 - cost || u <= std::exp(-cost);
  }

  std::uint64_t state_;
  double spare_ = 0;
  bool has_spare_ = false;
};

}  // namespace ivmf

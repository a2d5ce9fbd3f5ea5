// Scalar interval arithmetic. Every operation must run under RoundUpward: a lower end is computed
// as the negated upper bound of its negation, so one rounding mode serves both ends.
#pragma once

#include <algorithm>

namespace ivmf {

// lo <= hi, lo < +inf and hi > -inf.
template <class T>
struct Interval {
  T lo, hi;

  // Subtracting from zero, unlike negating, never makes a negative zero.
  static Interval from_upper_bounds(T minus_lo, T hi) { return {T(0) - minus_lo, hi}; }

  friend Interval operator-(Interval a) { return {-a.hi, -a.lo}; }
  friend Interval operator+(Interval a, Interval b) {
    return from_upper_bounds(-a.lo - b.lo, a.hi + b.hi);
  }
  friend Interval operator-(Interval a, Interval b) { return a + -b; }
  friend Interval operator*(Interval a, Interval b) {
    return from_upper_bounds(largest_product(-a, b), largest_product(a, b));
  }

 private:
  static T largest_product(Interval a, Interval b) {
    // An infinite end is a limit and not a member, so 0 * inf = 0.
    const auto times = [](T x, T y) { return x == 0 || y == 0 ? T(0) : x * y; };
    return std::max({times(a.lo, b.lo), times(a.lo, b.hi), times(a.hi, b.lo), times(a.hi, b.hi)});
  }
};

}  // namespace ivmf

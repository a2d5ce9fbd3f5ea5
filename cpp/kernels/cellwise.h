// Passes over contiguous cells that only gather a few numbers.
#pragma once

#include "kernels/simd.h"

namespace ivmf {
namespace {

template <class T>
Survey survey_cells(const T* lows, const T* highs, Index count) {
  constexpr T inf = kInfinity;
  const Vector<T> yes = splat<T>(1), no = {};
  Vector<T> valid = yes, finite = yes, point = yes, non_negative = yes;
  const auto visit = [&](Vector<T> lo, Vector<T> hi) {
    valid = lo <= hi ? valid : no, valid = lo < inf ? valid : no, valid = hi > -inf ? valid : no;
    finite = lo > -inf ? finite : no, finite = hi < inf ? finite : no;
    point = lo == hi ? point : no;
    non_negative = lo >= 0 ? non_negative : no;
  };
  for_each_vector(count, T{0}, visit, lows, highs);
  const auto all = [](Vector<T> v) { return min_lane<T>(v) != 0; };
  return {all(valid), all(valid * finite), all(point), all(non_negative)};
}

Tally tally(const double* lows, const double* highs, Index count, double centre, double unit) {
  using V = Vector<double>;
  const V zero = {}, one = splat(1.0), centres = splat(centre);
  V two_sided = {}, stand_ins = {}, midpoints = {}, offsets = {}, squares = {}, farthest = {};
  const auto visit = [&](V lo, V hi) {
    const auto has_lo = lo > -kInfinity, has_hi = hi < kInfinity, both = has_lo & has_hi;
    const V stand_in = both ? lo / 2 + hi / 2 : has_lo ? lo : has_hi ? hi : zero;
    const V offset = (both ? stand_in : min(hi, max(lo, centres))) - centres,
            scaled = offset / unit;
    two_sided += both ? one : zero;
    stand_ins += stand_in;
    midpoints += both ? stand_in : zero;
    offsets += offset;
    squares += scaled * scaled;
    farthest = max(farthest, max(offset, -offset));
  };
  for_each_vector(count, __builtin_nan(""), visit, lows, highs);  // NaN fails every test above.
  const auto sum = [](V v) { return sum_lanes<double>(v); };
  return {sum(two_sided), sum(stand_ins), sum(midpoints),
          sum(offsets),   sum(squares),   -min_lane<double>(-farthest)};
}

void squared_norms(const double* lows, const double* highs, const double* fitted_lows,
                   const double* fitted_highs, Index count, double* out) {
  using V = Vector<double>;
  V sums[4] = {};
  const auto visit = [&](V lo, V hi, V fitted_lo, V fitted_hi) {
    const V mid = 0.5 * (fitted_lo + fitted_hi);
    const V terms[] = {min(fitted_lo, mid) - lo, max(fitted_hi, mid) - hi, lo, hi};
    IVMF_UNROLL for (int i = 0; i < 4; ++i) sums[i] += terms[i] * terms[i];
  };
  for_each_vector(count, 0.0, visit, lows, highs, fitted_lows, fitted_highs);
  for (int i = 0; i < 4; ++i) out[i] = sum_lanes<double>(sums[i]);
}

}  // namespace
}  // namespace ivmf

// Passes over contiguous cells that only gather a few numbers.
#pragma once

#include "kernels/simd.h"

namespace ivmf {
namespace {

// Calls visit(vectors...) along arrays of `count` numbers. The last vectors are padded with zeros.
template <class Visit, class... T>
IVMF_INLINE void for_each_vector(Index count, Visit visit, const T*... arrays) {
  constexpr Index kStep = (kLanes<T> | ...);
  Index at = 0;
  for (; at + kStep <= count; at += kStep) visit(load(arrays + at)...);
  const auto rest = [&](const auto* array) {
    decltype(load(array)) v = {};
    for (Index lane = 0; at + lane < count; ++lane) v[lane] = array[at + lane];
    return v;
  };
  if (at < count) visit(rest(arrays)...);
}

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
  for_each_vector(count, visit, lows, highs);
  const auto all = [](Vector<T> v) { return min_lane<T>(v) != 0; };
  return {all(valid), all(valid * finite), all(point), all(non_negative)};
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
  for_each_vector(count, visit, lows, highs, fitted_lows, fitted_highs);
  for (int i = 0; i < 4; ++i) out[i] = sum_lanes<double>(sums[i]);
}

}  // namespace
}  // namespace ivmf

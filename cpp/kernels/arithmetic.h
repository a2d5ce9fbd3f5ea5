// Interval arithmetic on runs of cells. Rounding must be upward: a lower end is computed as an
// upper bound on its negation, so that one rounding mode serves both ends.
#pragma once

#include "kernels/elementary.h"
#include "kernels/simd.h"

namespace ivmf {
namespace {

// A vector of intervals, held as -lo and hi. Neither is ever -inf.
template <class T>
struct Intervals {
  using V = Vector<T>;
  V down, up;

  IVMF_INLINE Intervals operator-() const { return {up, down}; }
  IVMF_INLINE Intervals operator+(Intervals b) const { return {down + b.down, up + b.up}; }
  IVMF_INLINE Intervals operator*(Intervals b) const {
    return {largest_product(-b), largest_product(b)};
  }
  IVMF_INLINE Intervals operator/(Intervals b) const {
    // A divisor that is nowhere positive changes sign, and the dividend with it.
    const auto flip = b.up <= 0;
    const Intervals a{flip ? up : down, flip ? down : up};
    const V minus_least = flip ? b.up : b.down, most = flip ? b.down : b.up;
    const auto unbounded = (most == 0) | ((minus_least > 0) & (max(down, up) > 0));
    const auto largest = [&](V end) IVMF_INLINE_LAMBDA {
      return unbounded ? splat<T>(kInfinity) : end / (end > 0 ? abs<T>(minus_least) : most);
    };
    return {largest(a.down), largest(a.up)};
  }

 private:
  // Each end takes the end of b that suits its sign. An infinite end is a limit and not a member,
  // so 0 * inf = 0. Only the second product needs that said: if the first is NaN, the second is at
  // least 0, and max returns it.
  IVMF_INLINE V largest_product(Intervals b) const {
    const V first = down * (down > 0 ? b.down : -b.up), second = up * (up >= 0 ? b.up : -b.down);
    return max(first, second == second ? second : V{});
  }
};

// Calls visit(at, lanes, intervals...) along the runs, and fills up the last vector with `padding`.
template <class T, class Visit, class... Runs>
IVMF_INLINE void for_each_interval(Index count, T padding, Visit visit, Runs... runs) {
  Index at = 0;
  for (; at + kLanes<T> <= count; at += kLanes<T>) {
    visit(at, kLanes<T>, Intervals<T>{-load_once(runs.lo + at), load_once(runs.hi + at)}...);
  }
  if (const int lanes = count - at) {
    visit(at, lanes,
          Intervals<T>{-load_first(runs.lo + at, lanes, padding),
                       load_first(runs.hi + at, lanes, padding)}...);
  }
}

template <class T, class Operation, class... Runs>
IVMF_INLINE void map_intervals(Output<T> out, Index count, Operation operation, Runs... runs) {
  const auto visit = [&](Index at, int lanes, auto... cells) IVMF_INLINE_LAMBDA {
    const Intervals<T> result = operation(cells...);
    // Zeros lose their sign. 0 - down would do that too, but could be fused with a product before
    // it, and then be rounded the wrong way.
    const Vector<T> lo = result.down == 0 ? Vector<T>{} : -result.down, hi = result.up + 0;
    if (out.streamed && lanes == kLanes<T>) {
      stream(out.lo + at, lo), stream(out.hi + at, hi);
    } else {
      store_first(out.lo + at, lanes, lo), store_first(out.hi + at, lanes, hi);
    }
  };
  for_each_interval(count, T{1}, visit, runs...);
}

template <class T, Operator operation>
void apply_operator(Output<T> out, Index count, Run<const T> left, Run<const T> right) {
  const auto apply = [](Intervals<T> a, Intervals<T> b) IVMF_INLINE_LAMBDA {
    if constexpr (operation == kAdd) return a + b;
    if constexpr (operation == kSubtract) return a + -b;
    if constexpr (operation == kMultiply) return a * b;
    if constexpr (operation == kDivide) return a / b;
  };
  map_intervals(out, count, apply, left, right);
}

template <class T, Function function>
bool apply_function(Output<T> out, Index count, Run<const T> cells, Index exponent) {
  using V = Vector<T>;
  V least_hi = splat<T>(1);
  const auto apply = [&](Intervals<T> x) IVMF_INLINE_LAMBDA -> Intervals<T> {
    const Intervals<T> size{min(min(x.down, x.up), V{}), max(x.down, x.up)};
    const V lo = -x.down;
    least_hi = min(least_hi, x.up);
    if constexpr (function == kAbs) return size;
    if constexpr (function == kSqrt) return {-sqrt_below<T>(max(lo, V{})), sqrt<T>(x.up)};
    if constexpr (function == kExp) return {exp_above<T, -1>(lo), exp_above<T, 1>(x.up)};
    if constexpr (function == kLog) return {log_above<T, -1>(lo), log_above<T, 1>(x.up)};
    if constexpr (function == kPower) {
      if (exponent % 2 == 0) x = size;
      return {signed_power_above<T>(x.down, exponent), signed_power_above<T>(x.up, exponent)};
    }
  };
  map_intervals(out, count, apply, cells);
  const T least = min_lane<T>(least_hi);
  return function == kSqrt ? least >= 0 : function != kLog || least > 0;
}

template <class T>
void dot(Run<T> sum, Index count, Run<const T> left, Run<const T> right) {
  Intervals<T> total{};
  const auto visit = [&](Index at, int, Intervals<T> a, Intervals<T> b) IVMF_INLINE_LAMBDA {
    const Index later = at + 4096 / sizeof(T);  // The hardware looks no further than its page.
    __builtin_prefetch(left.lo + later), __builtin_prefetch(left.hi + later);
    __builtin_prefetch(right.lo + later), __builtin_prefetch(right.hi + later);
    total = total + a * b;
  };
  for_each_interval(count, T{0}, visit, left, right);
  *sum.lo += sum_lanes<T>(total.down), *sum.hi += sum_lanes<T>(total.up);
}

// Adds the multiples of rows k + kRow... in one pass over the sums.
template <class T, int... kRow>
IVMF_INLINE void add_rows(Run<T> sums, IntervalView<const T> x, Run<const T> factors, Index k) {
  const Intervals<T> by[] = {{splat(-factors.lo[k + kRow]), splat(factors.hi[k + kRow])}...};
  const auto visit = [&](Index at, int, auto... rows) IVMF_INLINE_LAMBDA {
    const auto total =
        Intervals<T>{load(sums.lo + at), load(sums.hi + at)} + (... + (by[kRow] * rows));
    store(sums.lo + at, total.down), store(sums.hi + at, total.up);
  };
  for_each_interval(x.lo.cols, T{0}, visit,
                    Run<const T>{x.lo.data + (k + kRow) * x.lo.row_stride,
                                 x.hi.data + (k + kRow) * x.hi.row_stride}...);
}

template <class T>
void add_multiples(Run<T> sums, IntervalView<const T> x, Run<const T> factors) {
  Index k = 0;
  for (; k + 4 <= x.lo.rows; k += 4) add_rows<T, 0, 1, 2, 3>(sums, x, factors, k);
  for (; k < x.lo.rows; ++k) add_rows<T, 0>(sums, x, factors, k);
}

}  // namespace
}  // namespace ivmf

// The log likelihood of one cell, and its derivatives in η and h (see regression_table.h).
#pragma once

#include "kernels/cell_posterior.h"

namespace ivmf {
namespace {

// `e` stands for η.
struct CellTerms {
  Doubles value, e, h, ee, eh, hh;
};

// log h - (hy - η)² / 2
IVMF_INLINE CellTerms exact_terms(Doubles y, Doubles eta, double h, double log_h) {
  const Doubles error = h * y - eta;
  return {log_h - error * error / 2, error, 1 / h - y * error, splat(-1.0), y,
          -1 / (h * h) - y * y};
}

// log(Φ(h hi - η) - Φ(h lo - η)). Unless some lane is `ranged`, each must have an infinite end.
IVMF_INLINE CellTerms interval_terms(Doubles lo, Doubles hi, Doubles eta, Doubles h, bool ranged) {
  // The axis is mirrored so that the bulk of [a, b] is on the right, where Tail is accurate.
  const auto mirror = eta - h * lo > h * hi - eta;
  const Doubles sign = mirror ? splat(-1.0) : splat(1.0), near = mirror ? -hi : lo;
  const Doubles a = h * near - sign * eta, edge = max(a, Doubles{});
  const Tail at_a(a, edge);
  Doubles mass = at_a.above, far = near, b = a, density_b = {};
  if (ranged) {
    const auto closed = hi - lo < kInfinity;
    far = closed ? (mirror ? -lo : hi) : near, b = h * far - sign * eta;
    const Tail at_b(b, edge);
    mass -= closed ? at_b.above : Doubles{}, density_b = closed ? at_b.density : Doubles{};
  }
  const Doubles inverse = 1 / mass, rate_a = at_a.density * inverse, rate_b = density_b * inverse;
  const Doubles by_eta = rate_a - rate_b, by_h = far * rate_b - near * rate_a;
  const Doubles bend_a = a * rate_a, bend_b = b * rate_b;
  return {logarithm(mass) - edge * edge / 2,
          sign * by_eta,
          by_h,
          bend_a - bend_b - by_eta * by_eta,
          sign * (far * bend_b - near * bend_a - by_eta * by_h),
          near * near * bend_a - far * far * bend_b - by_h * by_h};
}

// Likewise where the limit is itself normal, with the standard deviation `blur`. That widens the
// error, so η and h both shrink by g = 1 / sqrt(1 + h² blur²). The rest is the chain rule.
IVMF_INLINE CellTerms blurred_terms(Doubles lo, Doubles hi, Doubles blur, Doubles eta, double h,
                                    bool ranged) {
  const Doubles g = 1 / sqrt<double>(1 + h * h * blur * blur), cube = g * g * g;
  const Doubles g_h = -h * blur * blur * cube, g_hh = g_h * (1 / h + 3 * g_h / g);
  const CellTerms f = interval_terms(lo, hi, g * eta, g * h, ranged);
  const Doubles drift = g_h * eta;  // of gη with h. That of gh is g³.
  const Doubles e_h = f.ee * drift + f.eh * cube, h_h = f.eh * drift + f.hh * cube;
  return {f.value,
          g * f.e,
          f.e * drift + f.h * cube,
          g * g * f.ee,
          g * e_h + g_h * f.e,
          e_h * drift + h_h * cube + f.e * g_hh * eta + 3 * f.h * g * g * g_h};
}

// Returns `if_true` in the lanes of `mask`, and `if_false` in the others.
IVMF_INLINE CellTerms choose(Integers mask, const CellTerms& if_true, const CellTerms& if_false) {
  return {mask ? if_true.value : if_false.value, mask ? if_true.e : if_false.e,
          mask ? if_true.h : if_false.h,         mask ? if_true.ee : if_false.ee,
          mask ? if_true.eh : if_false.eh,       mask ? if_true.hh : if_false.hh};
}

}  // namespace
}  // namespace ivmf

// Blanks under a detection curve. A margin m ~ N(centre, spread²) is too faint if slope m + e < 0,
// where e is standard normal. That sum, standardised, is the latent variable.
#pragma once

#include "kernels/cell_posterior.h"

namespace ivmf {
namespace {
namespace detection {

// The standard normal's quantile, for a level in (0, 1/2].
IVMF_INLINE Doubles lower_quantile(Doubles level) {
  // With t = sqrt(-2 log level), Chebyshev's interpolant, good to 3e-6, of the quantile plus t in
  // 5 / (t + 1.3) - 1.
  constexpr double kExcess[] = {
      0.6284535993566986,    0.5229153656079978,     -0.012740278692503349,   0.03376320436450159,
      -0.012431739762943806, 0.007664305836148486,   -0.00010970414330359161, 0.010840520966700965,
      -0.023526670800209832, -0.0038308468614953713, 0.03094402176308743,     -0.002923718813890573,
      -0.02305653884509702,  0.010824939976013623};
  const Doubles t = sqrt<double>(-2 * logarithm(max(level, splat(1e-300))));
  return series(5 / (t + 1.3) - 1, kExcess) - t;
}

// The quantile that has these shares below and above it, of which the lesser is accurate.
IVMF_INLINE Doubles quantile(Doubles below, Doubles above) {
  const Doubles lower = lower_quantile(min(below, above));
  return below < above ? lower : -lower;
}

// Calls visit(at, size) for each vector's worth of `count` numbers.
template <class Visit>
IVMF_INLINE void for_each_run(Index count, Visit visit) {
  Index at = 0;
  for (; at + kLanes<double> <= count; at += kLanes<double>) visit(at, kLanes<double>);
  if (at < count) visit(at, count - at);
}

IVMF_INLINE Doubles read(const double* from, int size) {
  return size == kLanes<double> ? load(from) : load_first(from, size, 0.5);
}

// A margin's chance of a blank.
struct Blank {
  Doubles shrink;  // 1 over the standard deviation of slope m + e
  Doubles z;       // The value is too faint if the latent variable is under -z.
  Tail faint;
  Doubles chance;

  IVMF_INLINE Blank(DetectionCurve curve, Doubles centre, Doubles spread)
      : shrink(1 / sqrt<double>(1 + curve.slope * curve.slope * spread * spread)),
        z(curve.slope * centre * shrink),
        faint(z, Doubles{}),
        chance(curve.share + (1 - curve.share) * faint.above) {}
};

// Given a blank, the latent variable has the normal's density under -z, and `share` times it above.
void given_blank(DetectionCurve curve, double* margins, double* spreads, const double* levels,
                 Index count) {
  for_each_run(count, [&](Index at, int size) IVMF_INLINE_LAMBDA {
    const Doubles centre = read(margins + at, size), spread = read(spreads + at, size);
    const Blank blank(curve, centre, spread);
    const Doubles mass = read(levels + at, size) * blank.chance;
    const Doubles rest = (blank.chance - mass) * (1 / curve.share);
    const auto is_faint = mass < blank.faint.above;
    const Doubles latent = quantile(is_faint ? mass : 1 - rest, is_faint ? 1 - mass : rest);
    const Doubles left = spread * blank.shrink;
    store_first(margins + at, size, centre + curve.slope * spread * left * latent);
    store_first(spreads + at, size, left);
  });
}

void add_noise(double* values, const double* spreads, const double* levels, Index count) {
  for_each_run(count, [&](Index at, int size) IVMF_INLINE_LAMBDA {
    const Doubles level = read(levels + at, size);
    const Doubles noise = read(spreads + at, size) * quantile(level, 1 - level);
    store_first(values + at, size, read(values + at, size) + noise);
  });
}

void reflect(DetectionCurve curve, double* margins, const double* centres, const double* spreads,
             const double* levels, const double* tests, Index count) {
  constexpr double kReflected = 0.8, kFresh = 0.6;  // Their squares sum to 1.
  const auto chance = [&](Doubles margin) IVMF_INLINE_LAMBDA {
    return curve.share + (1 - curve.share) * Tail(curve.slope * margin, Doubles{}).above;
  };
  for_each_run(count, [&](Index at, int size) IVMF_INLINE_LAMBDA {
    const Doubles last = read(margins + at, size), centre = read(centres + at, size);
    const Doubles level = read(levels + at, size);
    const Doubles noise = read(spreads + at, size) * quantile(level, 1 - level);
    const Doubles next = centre - kReflected * (last - centre) + kFresh * noise;
    const auto is_taken = read(tests + at, size) * chance(last) < chance(next);
    store_first(margins + at, size, is_taken ? next : last);
  });
}

// Adds up the scores that score(at, size, out) writes for each run of cells.
template <class Score>
IVMF_INLINE void add_scores(Index count, CurveScores& total, Score score) {
  constexpr int kCount = CurveScores::kParameters;
  Doubles sums[kCount] = {}, products[kCount][kCount] = {}, lanes;
  for (int i = 0; i < kLanes<double>; ++i) lanes[i] = i;
  for_each_run(count, [&](Index at, int size) IVMF_INLINE_LAMBDA {
    Doubles own[kCount];
    score(at, size, own);
    IVMF_UNROLL for (int i = 0; i < kCount; ++i) {
      sums[i] += own[i] = lanes < double(size) ? own[i] : Doubles{};
      IVMF_UNROLL for (int j = 0; j <= i; ++j) products[i][j] += own[i] * own[j];
    }
  });
  for (int i = 0; i < kCount; ++i) {
    total.sums[i] += sum_lanes<double>(sums[i]);
    for (int j = 0; j <= i; ++j)
      total.products[j][i] = total.products[i][j] += sum_lanes<double>(products[i][j]);
  }
}

void score_detected(DetectionCurve curve, double threshold, const double* values, Index count,
                    CurveScores& scores) {
  // With this chance any value is detected, so a few far under the threshold cannot drag it there.
  constexpr double kStray = 1e-4;
  add_scores(count, scores, [&](Index at, int size, Doubles* out) IVMF_INLINE_LAMBDA {
    const Doubles z = curve.slope * (read(values + at, size) - threshold);
    const Tail detected(-z, Doubles{});
    const Doubles by_z = detected.density / (detected.above + kStray);
    out[0] = -curve.slope * by_z, out[1] = z * by_z, out[2] = splat(-curve.share);
  });
}

void score_blank(DetectionCurve curve, const double* margins, const double* spreads, Index count,
                 CurveScores& scores) {
  add_scores(count, scores, [&](Index at, int size, Doubles* out) IVMF_INLINE_LAMBDA {
    const Blank blank(curve, read(margins + at, size), read(spreads + at, size));
    const Doubles rest = (1 - curve.share) / blank.chance, by_z = -rest * blank.faint.density;
    out[0] = -curve.slope * blank.shrink * by_z;
    out[1] = blank.z * blank.shrink * blank.shrink * by_z;
    out[2] = curve.share * rest * (1 - blank.faint.above);
  });
}

}  // namespace detection

constexpr DetectionKernels kDetectionKernels = {detection::given_blank, detection::add_noise,
                                                detection::reflect, detection::score_detected,
                                                detection::score_blank};

}  // namespace
}  // namespace ivmf

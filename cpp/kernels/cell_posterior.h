// Sums over the normal distributions that make up a cell's posterior, each truncated to the cell's
// interval. They are accurate however far in a tail that lies.
#pragma once

#include "kernels/approximate.h"

namespace ivmf {
namespace {

// The standard normal's density and upper tail, both times exp(edge² / 2) so that neither
// underflows. `edge` is at most z, or else 0.
struct Tail {
  Doubles density, above;

  IVMF_INLINE Tail(Doubles z, Doubles edge) {
    // Chebyshev's interpolant, good to 1e-13, of (z + 4) times Mills's ratio in (z - 4) / (z + 4).
    constexpr double kMills[] = {
        1.8932190633084482,      -1.5237709108199795,     0.9704095548750004,
        -0.4675409629992497,     0.15139176206592744,     -0.01890045082743761,
        -0.008722292079301041,   0.00408785521867685,     0.00033422345531164405,
        -0.0005792662402086536,  -4.7020082092785735e-06, 8.808429033706489e-05,
        1.6036567103583363e-06,  -1.481764120399021e-05,  -1.2887896446045483e-06,
        2.5337445549666887e-06,  4.0694576455280167e-07,  -3.7232530303299454e-07,
        -5.6799035519361493e-08, 3.296881914138794e-08};
    const Doubles inverse = 1 / (abs<double>(z) + 4);
    density = 0.3989422804014327 * exponential((edge - z) * (edge + z) / 2);
    const Doubles outer = density * inverse * series(1 - 8 * inverse, kMills);
    above = z < 0 ? 1 - outer : outer;
  }
};

// A vector's worth of truncated normals, in standard units from `a` to `b`. A negative `rate`
// mirrors the axis, so that the bulk of [a, b] is always on the right.
struct Truncated {
  Doubles centre, rate, a, b, above_a, mass;
  Doubles weight;  // 0 for a lane past the last normal

  IVMF_INLINE Doubles edge() const { return max(a, Doubles{}); }
  IVMF_INLINE auto flat() const { return (b - a) * (1 + edge()) < 1e-6; }
};
static_assert(sizeof(Truncated) == kPosteriorScratch * sizeof(Doubles));

Moments truncate_normals(const CellNormals& cell) {
  Truncated* part = reinterpret_cast<Truncated*>(cell.scratch);
  const bool open_below = cell.lo == -kInfinity, open_above = cell.hi == kInfinity;
  Doubles means = {}, squares = {}, numbers;
  for (int i = 0; i < kLanes<double>; ++i) numbers[i] = i;
  double origin = 0;
  const auto add = [&](Doubles centre, Doubles spread) {
    const auto mirror = centre - cell.lo > cell.hi - centre;
    spread = mirror ? -spread : spread;
    Truncated own = {centre, 1 / spread, {}, {}, splat(1.0), splat(1.0), {}};
    own.a = ((mirror ? splat(cell.hi) : splat(cell.lo)) - centre) * own.rate;
    own.b = ((mirror ? splat(cell.lo) : splat(cell.hi)) - centre) * own.rate;
    own.weight = numbers < double(cell.count) ? splat(1.0 / cell.count) : Doubles{};
    Doubles first = {}, second = {};
    if (!open_below || !open_above) {
      const Tail tail(own.a, own.edge());
      own.mass = own.above_a = tail.above, first = tail.density, second = own.a * tail.density;
    }
    if (!open_below && !open_above) {
      const Tail tail(own.b, own.edge());
      own.mass -= tail.above, first -= tail.density, second -= own.b * tail.density;
    }
    const Doubles shift = own.flat() ? (own.a + own.b) / 2 : first / own.mass;
    const Doubles variance = own.flat() ? Doubles{} : 1 + second / own.mass - shift * shift;
    if (numbers[0] == 0) origin = centre[0] + spread[0] * shift[0];
    const Doubles mean = centre + spread * shift - origin;
    means += own.weight * mean;
    squares += own.weight * (mean * mean + spread * spread * max(variance, Doubles{}));
    *part++ = own, numbers += double{kLanes<double>};
  };
  for_each_vector(cell.count, 1.0, add, cell.centres, cell.spreads);
  const double mean = sum_lanes<double>(means);
  return {origin + mean, max(sum_lanes<double>(squares) - mean * mean, 0.0)};
}

// Adds the share of each normal that lies under its `x`, and its density there times `slope`.
IVMF_INLINE void add_local(const Truncated& part, Doubles x, Doubles slope, Doubles& below,
                           Doubles& density) {
  const Doubles z = min(max((x - part.centre) * part.rate, part.a), part.b);
  const Tail tail(z, part.edge());
  const auto flat = part.flat();
  const Doubles inverse = 1 / (flat ? part.b - part.a : part.mass);
  const Doubles share = (flat ? z - part.a : part.above_a - tail.above) * inverse;
  below += part.weight * (part.rate > 0 ? share : 1 - share);
  density +=
      part.weight * (flat ? inverse : tail.density * inverse) * abs<double>(part.rate) * slope;
}

Local posterior_at(const CellNormals& cell, double x) {
  const Truncated* part = reinterpret_cast<const Truncated*>(cell.scratch);
  Doubles below = {}, density = {};
  for (Index done = 0; done < cell.count; done += kLanes<double>) {
    add_local(*part++, splat(x), splat(1.0), below, density);
  }
  return {sum_lanes<double>(below), sum_lanes<double>(density)};
}

Local posterior_at_stretched(const CellNormals& cell, const Stretched& x) {
  const Truncated* part = reinterpret_cast<const Truncated*>(cell.scratch);
  Doubles below = {}, density = {};
  const auto add = [&](Doubles factor) {
    const Doubles shrink = 1 / (factor + x.used * (1 - factor));
    add_local(*part++, x.edge + x.depth * shrink, factor * shrink * shrink, below, density);
  };
  for_each_vector(cell.count, 1.0, add, x.factors);
  return {sum_lanes<double>(below), sum_lanes<double>(density)};
}

}  // namespace
}  // namespace ivmf
